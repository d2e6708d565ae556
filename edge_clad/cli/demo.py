"""The whole job on drawn parts, in a station of its own."""

import tempfile
from dataclasses import replace
from pathlib import Path

import numpy as np

from edge_clad.cli import terminal
from edge_clad.cli.inputs import inspect_files
from edge_clad.cli.outputs import Outputs
from edge_clad.imaging.drawn import DEFECTS, Part
from edge_clad.imaging.files import encode_image
from edge_clad.station import Station

_PRODUCTS = {"gear": Part(0), "board": Part(1)}
_PHOTOS = 30


def run_demo(out: Path) -> None:
    rng = np.random.default_rng(0)
    out.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory() as folder:
        station = Station.open(folder)
        truths = {}
        for name, part in _PRODUCTS.items():
            terminal.say(f"Drawing and learning {_PHOTOS} good photos of the {name}")
            with terminal.progress_bars() as progress:
                station.learn(name, [part.photo(rng)[0] for _ in range(_PHOTOS)], progress=progress)
            for defect in (None, *DEFECTS):
                path = Path(folder, f"{name}-{defect or 'good'}.png")
                path.write_bytes(encode_image(part.photo(rng, defect)[0], ".png"))
                truths[path] = (name, "defect" if defect else "good")

        right = 0
        results = Outputs(out, None).write_all(inspect_files(station, map(str, truths), None), station.threads)
        for (path, truth), (result, written) in zip(truths.items(), results, strict=True):
            terminal.say(terminal.describe(replace(result, image=path.name), written))
            right += (result.task, result.verdict) == truth
    terminal.say(f"{right} of {len(truths)} verdicts are right. The overlays are in {out}")
