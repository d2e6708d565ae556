"""The whole job on drawn parts that lie anywhere on a drawn belt, in a station of its own."""

import tempfile
from dataclasses import replace
from pathlib import Path

import numpy as np

from edge_clad.cli import terminal
from edge_clad.cli.inputs import inspect_files
from edge_clad.cli.outputs import Outputs
from edge_clad.imaging.drawn import DEFECTS, Defect
from edge_clad.imaging.files import encode_image
from edge_clad.parts.drawn_belt import Belt, drawn_cutout
from edge_clad.station import Station

_DESIGNS = {"gear": 0, "board": 1}
_PHOTOS = 20
_PART_PX = 300

# Each scene's name, and the parts in it with their defects.
_SCENES: dict[str, list[tuple[str, Defect | None]]] = {
    **{f"{name}-{defect or 'good'}": [(name, defect)] for name in _DESIGNS for defect in (None, *DEFECTS)},
    "three-parts": [("gear", None), ("board", "stain"), ("gear", "missing")],
    "empty-belt": [],
}


def run_demo(out: Path) -> None:
    rng, belt = np.random.default_rng(0), Belt("rubber", 720, 1280)
    out.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory() as folder:
        station = Station.open(folder)
        for name, design in _DESIGNS.items():
            terminal.say(f"Drawing and learning {_PHOTOS} photos of a good {name}, anywhere on a belt")
            photos = [belt.still([drawn_cutout(design, rng, side_px=_PART_PX)], rng) for _ in range(_PHOTOS)]
            with terminal.progress_bars() as progress:
                terminal.say(station.learn(name, photos, progress=progress).finding)

        paths, right = [Path(folder, f"{scene}.png") for scene in _SCENES], 0
        for path, parts in zip(paths, _SCENES.values(), strict=True):
            cutouts = [drawn_cutout(_DESIGNS[name], rng, defect, _PART_PX) for name, defect in parts]
            path.write_bytes(encode_image(belt.still(cutouts, rng), ".png"))
        results = Outputs(out, None).write_all(inspect_files(station, map(str, paths), None), station.threads)
        for path, parts, (result, written) in zip(paths, _SCENES.values(), results, strict=True):
            terminal.say(terminal.describe(replace(result, image=path.name), written))
            truth = sorted((name, "defect" if defect else "good") for name, defect in parts)
            right += sorted((each.task or "", each.verdict) for each in result.parts) == truth
    terminal.say(f"{right} of {len(_SCENES)} verdicts are right. The overlays are in {out}")
