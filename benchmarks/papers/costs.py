"""Time and memory for a headline cell, through the `edge-clad` command. Nothing else may run meanwhile."""

import json
import tempfile
from collections.abc import Sequence
from pathlib import Path
from statistics import median

from benchmarks.measure import run_command
from benchmarks.papers.cells import Cell
from benchmarks.papers.sizes import Size
from edge_clad import Station
from edge_clad.evaluation.datasets import labelled_photos
from edge_clad.imaging.files import read_image


def measure_costs(cell: Cell, size: Size, folders: Sequence[Path]) -> dict[str, float]:
    """Of learning the second product while replaying the first, and of inspecting it from a decoded photo."""
    with tempfile.TemporaryDirectory() as home:
        config = Path(home, "settings.toml")
        settings = cell.settings(size).model_dump(exclude_none=True)
        config.write_text("".join(f"{key} = {json.dumps(value)}\n" for key, value in settings.items()))
        options = ["--home", home, "--config", str(config), "--budget", str(cell.budget_bytes)]
        for folder in folders[:2]:
            cost = run_command("learn", "--task", folder.name, *options, folder)
        station = Station.open(home)
        images = [read_image(photo.path) for photo in labelled_photos(folder)[:30]]
        return cost | {"latency_ms": median(station.inspect(image).latency_ms for image in images)}
