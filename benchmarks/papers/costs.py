"""Time and memory for a headline cell, through the `edge-clad` command. Nothing else may run meanwhile."""

import tempfile
from collections.abc import Sequence
from pathlib import Path
from statistics import median

from benchmarks.measure import run_command
from benchmarks.papers.cells import Cell
from benchmarks.papers.data import view_of
from benchmarks.papers.modules import learn_views
from benchmarks.papers.sizes import Size
from edge_clad import Station
from edge_clad.evaluation.datasets import labelled_photos
from edge_clad.imaging.files import read_image
from edge_clad.imaging.folders import list_images
from edge_clad.learning.draft import Draft
from edge_clad.learning.requests import with_product
from edge_clad.learning.train import Modules
from edge_clad.storage.database import writing
from edge_clad.storage.manifest import Manifest, Models
from edge_clad.work import default_threads

_UNTRAINED = {"steps": 1, "scale_steps": 1, "outliner_steps": 1, "drawn_defects": 16}


def measure_costs(cell: Cell, size: Size, folders: Sequence[Path]) -> dict[str, float]:
    """Of learning the second product while replaying the first, and of inspecting it from a decoded photo."""
    first, second = folders[:2]
    settings = cell.settings(size)
    with tempfile.TemporaryDirectory() as home:
        # The first only has to be there, so it is stored with hardly any training.
        views = [view_of(path, settings) for path in list_images(first / "train/good")]
        manifest = Manifest(budget_bytes=cell.budget_bytes, models=Models(preset=cell.preset(size), settings=settings))
        with writing(Path(home)) as stored:
            draft = Draft(stored, with_product(manifest, first.name, None))
            draft.settings = settings.changed(_UNTRAINED)
            learn_views(draft, first.name, views, Modules(), default_threads())
        cost = run_command("learn", "--home", home, "--task", second.name, second)
        station = Station.open(home)
        images = [read_image(photo.path) for photo in labelled_photos(second)[:20]]
        return cost | {"latency_ms": median(station.inspect(image).latency_ms for image in images)}
