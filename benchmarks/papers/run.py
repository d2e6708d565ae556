"""One cell: learn the products in turn, and measure detector and memory after each."""

import math
import tempfile
from collections.abc import Sequence
from dataclasses import replace
from functools import cache, partial
from pathlib import Path
from statistics import fmean
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from benchmarks.papers.cells import CODEC_DETECTORS, Cell, compression_cells
from benchmarks.papers.data import view_of
from benchmarks.papers.fid import frechet_distance, inception_features
from benchmarks.papers.modules import CellModules, learn_views, open_network
from benchmarks.papers.sizes import Size
from edge_clad import BudgetError, Station
from edge_clad.detectors.pixels.pix2pix import Pix2Pix, to_pixels, to_tensor
from edge_clad.detectors.pixels.trainer import Inspecting
from edge_clad.evaluation.datasets import labelled_photos
from edge_clad.evaluation.evaluate import Scores, combine, score_product
from edge_clad.evaluation.metrics import forgetting
from edge_clad.imaging.files import Pixels
from edge_clad.imaging.folders import list_images
from edge_clad.learning.draft import Draft
from edge_clad.learning.requests import with_product
from edge_clad.replay.codecs import Codec
from edge_clad.settings import PRESETS
from edge_clad.storage.database import Reader, reading, writing
from edge_clad.storage.manifest import Models
from edge_clad.training.export import load_weights
from edge_clad.training.run import Run

_REAL_PER_MADE = 4


def run_cell(cell: Cell, size: Size, folders: Sequence[Path], threads: int) -> dict[str, Any]:
    with tempfile.TemporaryDirectory() as scratch:
        try:
            return _CellRun(cell, size, Path(scratch), threads).over(folders)
        except BudgetError as error:
            return {"refused": str(error)}


class _CellRun:
    def __init__(self, cell: Cell, size: Size, scratch: Path, threads: int) -> None:
        self._cell, self._size, self._scratch, self._threads = cell, size, scratch, threads
        self._settings = cell.settings(size)
        self._run = Run.seeded(self._settings, 0, threads)
        self._open = cache(partial(Station.open, threads=threads))

    def over(self, folders: Sequence[Path]) -> dict[str, Any]:
        cell = self._cell
        f1: list[list[float]] = []
        fid: list[list[float]] = []
        for count, folder in enumerate(folders, start=1):
            self._learn(folder)
            is_last, known = count == len(folders), folders[:count]
            f1.append([self._scores(each, self._size.matrix_photos).pixel_f1 or 0.0 for each in known])
            # A memory's FID does not depend on the detector that it serves, so Inpaint's cells get no curve.
            if cell.detector in CODEC_DETECTORS or (is_last and cell in compression_cells()):
                fid.append([self._fid(each) for each in known])
        final = [self._scores(folder, None) for folder in folders]
        overall = combine(final)
        statuses = [self._open(home).status() for home in dict.fromkeys(map(self._home, folders))]
        samples = sum(task.samples for status in statuses for task in status.tasks)
        replay_bytes = sum(status.replay.used_bytes for status in statuses)
        view_bytes = self._training_views(folders[0])[0].size
        return {
            "f1": fmean(scores.pixel_f1 or 0.0 for scores in final),
            "image_auroc": fmean(scores.image_auroc or 0.0 for scores in final),
            "false_rejects": overall.false_rejects / overall.good,
            "missed": overall.missed_defects / overall.defective,
            "forgetting": forgetting(f1),
            "fid": fmean(fid[-1]) if fid else None,
            "fid_forgetting": -forgetting(fid, best=min) if len(fid) > 1 else None,
            "samples": samples,
            "replay_bytes": replay_bytes,
            "compression": view_bytes * samples / replay_bytes if samples else None,
            "model_bytes": sum(status.model_bytes for status in statuses),
            "f1_by_product": [scores.pixel_f1 for scores in final],
            "f1_matrix": f1,
            "fid_matrix": fid,
        }

    def _home(self, folder: Path) -> Path:
        return self._scratch / folder.name if self._cell.memory == "single" else self._scratch

    def _training_views(self, folder: Path) -> list[Pixels]:
        return [view_of(path, self._settings) for path in list_images(folder / "train/good")]

    def _learn(self, folder: Path) -> None:
        cell, views = self._cell, self._training_views(folder)
        budget_bytes = {"unlimited": 2**40, "forty": 40 * views[0].size}.get(cell.memory, cell.budget_bytes)
        with writing(self._home(folder)) as stored:
            before, old = stored.manifest(), self._codec(stored)
            models = before.models or Models(preset=cell.preset(self._size), settings=self._settings)
            manifest = before.model_copy(update={"budget_bytes": budget_bytes, "models": models})
            draft = Draft(stored, with_product(manifest, folder.name, None))
            learn_views(draft, folder.name, views, CellModules(cell), self._threads)
            if cell.memory in ("cae", "vae", "degenerative"):
                # A latent means nothing to a decoder that has moved on, so the picture is stored anew.
                new = self._codec(stored)
                renewed = {
                    product.name: [
                        replace(sample, data=new.encode(old.decode(sample.data)))
                        for sample in stored.samples(product.name)
                    ]
                    for product in before.products
                }
                stored.save(stored.manifest(), renewed)

    def _codec(self, stored: Reader) -> Codec:
        models = stored.manifest().models
        weights = stored.blob(models.restorer) if models and models.restorer else None
        return CellModules(self._cell).codec(weights, self._run)

    def _scores(self, folder: Path, limit: int | None) -> Scores:
        photos = labelled_photos(folder)
        photos = photos[:: math.ceil(len(photos) / limit) if limit else 1]
        views = [view_of(photo.path, self._settings) for photo in photos]
        results = list(self._open(self._home(folder)).inspect_many(views, folder.name))
        maps = [result.coarse_map for result in results if result.coarse_map is not None]
        scores = [result.score for result in results if result.score is not None]
        return score_product(folder.name, photos, maps, scores, [each.verdict == "good" for each in results], 0)

    def _fid(self, folder: Path) -> float:
        made = self._handed_back(folder)
        real = _real_features(folder, _REAL_PER_MADE * self._size.fid_photos, self._run.device)
        return frechet_distance(real, inception_features(made, self._run.device))

    def _handed_back(self, folder: Path) -> list[Pixels]:
        """The memory's samples or, where it has no codec to judge, the detector's own restoration of photos."""
        cell, count, run = self._cell, self._size.fid_photos, self._run
        with reading(self._home(folder)) as stored:
            if cell.memory not in ("single", "none", "unlimited", "forty"):
                codec = self._codec(stored)
                return [codec.decode(sample.data) for sample in stored.samples(folder.name)[:count]]
            models = stored.manifest().models
            checkpoint = stored.blob(models.checkpoint) if models else b""
        views = self._training_views(folder)
        views = [views[index] for index in np.random.default_rng(1).permutation(len(views))[:count]]
        if cell.detector in CODEC_DETECTORS:
            network = open_network(cell.detector, checkpoint, run)
            return [network.decode(network.encode(view)) for view in views]
        load_weights(inpainter := Pix2Pix(run), checkpoint)
        model = Inspecting(inpainter.generator).eval().to(run.device)
        with torch.no_grad():
            return [to_pixels(model.painted(to_tensor([view], run.device)).mean(0, keepdim=True)) for view in views]


@cache
def _real_features(folder: Path, count: int, device: torch.device) -> NDArray[Any]:
    paths = list_images(folder / "train/good")
    chosen = np.random.default_rng(0).permutation(len(paths))[:count]
    return inception_features([view_of(paths[index], PRESETS["paper"]) for index in chosen], device)
