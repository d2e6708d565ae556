"""The one object that the commands, and other programs, call."""

import importlib.util
import math
import os
import threading
import time
import unicodedata
from collections.abc import Iterable, Iterator, Mapping, Sized
from pathlib import Path
from typing import Any

import platformdirs

from edge_clad.errors import EdgeCladError, ImageError
from edge_clad.evaluation.evaluate import Evaluation, evaluate
from edge_clad.imaging.files import Source, good_photos
from edge_clad.inference.inspection import Inspection
from edge_clad.inference.inspector import Inspector, path_of
from edge_clad.parallel import default_threads, ordered_map
from edge_clad.progress import Progress, silent
from edge_clad.reports import Lesson, Status, read_status
from edge_clad.settings import DEFAULT_BACKBONE, DEFAULT_PRESET, Settings, preset_settings
from edge_clad.sizes import parse_size
from edge_clad.storage.database import reading, writing
from edge_clad.storage.manifest import Manifest, Models

MAX_NAME_LENGTH = 100
MAX_TILES = 16


class Station:
    """The products that one machine knows. It holds no open file, and threads may share it.

    Each change is one transaction. Each inspection uses the newest state, whichever process made it.
    """

    def __init__(self, home: Path, threads: int) -> None:
        self.home = home
        self.threads = threads
        self._lock = threading.Lock()
        self._loaded_json = b""
        self._inspectors: dict[int, Inspector] = {}

    @classmethod
    def open(cls, home: str | os.PathLike[str] | None = None, *, threads: int | None = None) -> "Station":
        """The station in `home`, else in `EDGE_CLAD_HOME`, else in the user's data folder."""
        if threads is not None and threads < 1:
            raise EdgeCladError(f"threads cannot be {threads}: give 1 or more")
        folder = home or os.environ.get("EDGE_CLAD_HOME") or platformdirs.user_data_dir("edge-clad")
        return cls(Path(folder).expanduser().absolute(), threads or default_threads())

    def learn(
        self,
        task: str,
        images: Source | Iterable[Source],
        *,
        preset: str | None = None,
        replay: str | None = None,
        budget: int | str | None = None,
        tiles: int | None = None,
        settings: Mapping[str, Any] | None = None,
        backbone: str | os.PathLike[str] | None = None,
        progress: Progress = silent,
    ) -> Lesson:
        """Learn a product from good parts, or update a known one. `images` are files, folders or arrays.

        The first call fixes `preset`, `replay`, `settings` and `backbone` (a hub name or a folder).
        """
        started = time.perf_counter()
        _check_name(task)
        if tiles is not None and not 1 <= tiles <= MAX_TILES:
            raise EdgeCladError(f"tiles cannot be {tiles}: give 1 to {MAX_TILES}")
        if not all(map(importlib.util.find_spec, ("torch", "onnx", "huggingface_hub"))):
            raise EdgeCladError("learning needs PyTorch: pip install 'edge-clad[learn]'")
        photos = good_photos(images)
        changes = {**(settings or {}), **({} if replay is None else {"replay": replay})}
        with writing(self.home) as stored:
            manifest = _with_budget(stored.manifest(), budget)
            preset, chosen = _choose_settings(manifest.models, preset, changes)
            from edge_clad.learning.update import Order, learn_product  # Imports torch.

            source = os.fspath(backbone or os.environ.get("EDGE_CLAD_BACKBONE") or DEFAULT_BACKBONE)
            order = Order(task, photos, tiles, preset, chosen, source)
            photos_used, patch_px = learn_product(stored, manifest, order, self.threads, progress)
            learned = read_status(stored, self.home).task(task)
        return Lesson(learned, photos_used, patch_px, time.perf_counter() - started)

    def inspect(self, image: Source, task: str | None = None) -> Inspection:
        """Inspect a file or an RGB uint8 array. With `task`, no other product is ever good.

        Raises `ImageError` for a file that cannot be read.
        """
        return self._inspector(self.threads).inspect(image, task)

    def inspect_many(self, images: Iterable[Source], task: str | None = None) -> Iterator[Inspection]:
        """Inspect in order, one image to a core. A bad file gets the verdict `error`, and the rest go on."""
        threads = self.threads if isinstance(images, Sized) and len(images) == 1 else 1

        def inspect_one(image: Source) -> Inspection:
            try:
                return self._inspector(threads).inspect(image, task)
            except ImageError as error:
                return Inspection("error", image=path_of(image), task=task, error=str(error))

        return ordered_map(inspect_one, images, self.threads)

    def evaluate(
        self, dataset: str | os.PathLike[str], task: str | None = None, progress: Progress = silent
    ) -> Evaluation:
        """Score the station on one product in MVTec's layout, or on a folder of them."""
        manifest = self._inspector(1).manifest
        known = [product.name for product in manifest.products]
        task = None if task is None else manifest.product(task).name
        return evaluate(self.inspect_many, Path(dataset), known, task, progress)

    def status(self) -> Status:
        with reading(self.home) as stored:
            return read_status(stored, self.home)

    def set(
        self,
        *,
        budget: int | str | None = None,
        task: str | None = None,
        threshold: float | None = None,
        false_rejects: float | None = None,
    ) -> None:
        """Change the replay budget, which may evict samples, or one product's threshold. Nothing is relearned."""
        changes = _threshold_changes(threshold, false_rejects)
        if bool(changes) != (task is not None) or not (changes or budget is not None):
            raise EdgeCladError("give --budget, or --task with --threshold or --false-rejects")
        with writing(self.home) as stored:
            manifest = _with_budget(stored.manifest(), budget)
            if task is not None:
                manifest = manifest.with_products([manifest.product(task).model_copy(update=changes)])
            stored.save(manifest)

    def forget(self, task: str) -> None:
        """Erase a product and its samples for good. The others are not touched."""
        with writing(self.home) as stored:
            manifest = stored.manifest()
            gone = manifest.product(task)
            rest = tuple(product for product in manifest.products if product is not gone)
            stored.save(manifest.model_copy(update={"products": rest, "models": manifest.models if rest else None}))

    def _inspector(self, threads: int) -> Inspector:
        with self._lock, reading(self.home) as stored:
            if (current := stored.manifest_json()) != self._loaded_json:
                self._loaded_json, self._inspectors = current, {}
            if threads not in self._inspectors:
                self._inspectors[threads] = Inspector(stored, threads)
            return self._inspectors[threads]


def _check_name(task: str) -> None:
    if not task.strip() or len(task) > MAX_NAME_LENGTH or any(unicodedata.category(c) in ("Cc", "Cs") for c in task):
        raise EdgeCladError(f"{task!r} cannot name a task: use 1 to {MAX_NAME_LENGTH} printable characters")


def _with_budget(manifest: Manifest, budget: int | str | None) -> Manifest:
    return manifest if budget is None else manifest.model_copy(update={"budget_bytes": parse_size(budget)})


def _choose_settings(models: Models | None, preset: str | None, changes: Mapping[str, Any]) -> tuple[str, Settings]:
    if models is None:
        preset = DEFAULT_PRESET if preset is None else preset
        return preset, preset_settings(preset).changed(changes)
    have = {"preset": models.preset, **models.settings.model_dump()}
    wanted = {"preset": preset or models.preset, **models.settings.changed(changes).model_dump()}
    for key, value in wanted.items():
        if value != have[key]:
            raise EdgeCladError(
                f"this station's {key} is {have[key]!r}, not {value!r}: "
                "leave the option out, or start another station with --home"
            )
    return models.preset, models.settings


def _threshold_changes(threshold: float | None, false_rejects: float | None) -> dict[str, float | None]:
    if threshold is not None and false_rejects is not None:
        raise EdgeCladError("give --threshold or --false-rejects, not both")
    if threshold is not None:
        if not 0 < threshold < math.inf:
            raise EdgeCladError(f"the threshold cannot be {threshold}: give a number above 0, such as 1.3")
        return {"fixed_threshold": float(threshold)}
    if false_rejects is not None:
        if not 1e-6 <= false_rejects <= 0.5:
            raise EdgeCladError(
                f"the false-reject rate cannot be {false_rejects}: give 0.000001 to 0.5, where 0.01 is 1%"
            )
        return {"fixed_threshold": None, "false_rejects": float(false_rejects)}
    return {}
