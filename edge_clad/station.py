"""The one object that the commands, the server and other programs call."""

import logging
import os
import warnings
from collections.abc import Callable, Iterable, Iterator, Mapping, Sized
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

from edge_clad.devices.profiles import Profile, load_profile
from edge_clad.errors import EdgeCladError, ImageError, StorageError, require_extra
from edge_clad.imaging.files import Pixels, Source, name_of, path_of, read_image
from edge_clad.imaging.folders import photos_of
from edge_clad.imaging.masks import encode_ignored
from edge_clad.inference.live import LiveInspector
from edge_clad.inference.status import read_status
from edge_clad.inference.thresholds import threshold_changes
from edge_clad.parts import Found
from edge_clad.results import Change, Inspection, Lesson, Status, Storage
from edge_clad.settings import DEFAULT_BACKBONE
from edge_clad.sizes import parse_size
from edge_clad.storage.database import FILE_NAME, Writer, read_blob, reading
from edge_clad.storage.files import find_home
from edge_clad.storage.manifest import Manifest
from edge_clad.work import Progress, Workers, default_threads, ordered_map, silent

# What inspection does not need is imported where it is used, since `edge-clad inspect` must start quickly.
if TYPE_CHECKING:
    from edge_clad.evaluation.evaluate import Evaluation
    from edge_clad.records.changes import Action
    from edge_clad.records.history import History

PathLike = str | os.PathLike[str]


class Station:
    """The products that one machine knows. It holds no open file, and threads may share it.

    Each change is one transaction. Each inspection uses the newest state, whichever process made it.
    """

    def __init__(self, home: Path, device: Profile, threads: int) -> None:
        self.home, self.device, self.threads = home, device, threads
        self._live = LiveInspector(home, device, threads)
        self._live_on_one_core = self._live if threads == 1 else LiveInspector(home, device, 1)

    @classmethod
    def open(
        cls,
        home: PathLike | None = None,
        *,
        threads: int | None = None,
        device: PathLike | None = None,
        provider: str | None = None,
    ) -> "Station":
        """The station in `home`, else in `EDGE_CLAD_HOME`, else in the user's data folder.

        `device` is a board's name or a profile's file. With `provider`, no other is ever used.
        """
        if threads is not None and threads < 1:
            raise EdgeCladError(f"threads cannot be {threads}: give 1 or more")
        profile = load_profile(device, provider)
        return cls(find_home(home), profile, threads or default_threads(profile.threads))

    def inspect(
        self, image: Source, task: str | None = None, *, serial: str | None = None, lot: str | None = None
    ) -> Inspection:
        """Inspect a file, its bytes, or an RGB uint8 array. With `task`, no other product is ever good.

        The result carries `serial` and `lot`. Raises `ImageError` for a file that cannot be read.
        """
        return replace(self._live.inspect(image, task), serial=serial, lot=lot)

    def find_parts(self, image: Source, task: str | None = None) -> list[Found]:
        """All that lies in a frame, without judging it. It needs located products, and takes a few milliseconds."""
        return self._live.newest().find_parts(image, task)

    def inspect_part(
        self, image: Source, found: Found, task: str | None = None, *, serial: str | None = None, lot: str | None = None
    ) -> Inspection:
        """Inspect one of the things that `find_parts` found in this image, whatever else lies in it."""
        return replace(self._live.inspect(image, task, found), serial=serial, lot=lot)

    def inspect_many(
        self, images: Iterable[Source], task: str | None = None, *, serial: str | None = None, lot: str | None = None
    ) -> Iterator[Inspection]:
        """Inspect in order, one image to a core. A bad file gets the verdict `error`, and the rest go on."""
        live = self._live if isinstance(images, Sized) and len(images) == 1 else self._live_on_one_core

        def inspect_one(image: Source) -> Inspection:
            try:
                return replace(live.inspect(image, task), serial=serial, lot=lot)
            except ImageError as error:
                return Inspection("error", image=path_of(image), task=task, error=str(error), serial=serial, lot=lot)

        return ordered_map(inspect_one, images, self.threads)

    def learn(
        self,
        task: str,
        images: Source | Iterable[Source],
        *,
        locate: Literal["auto", "on", "off"] = "auto",
        empty: Source | Iterable[Source] = (),
        defects: Source | Iterable[Source] = (),
        preset: str | None = None,
        replay: str | None = None,
        budget: int | str | None = None,
        tiles: int | None = None,
        ignore: Source | None = None,
        roi: Source | None = None,
        settings: Mapping[str, Any] | None = None,
        backbone: PathLike | None = None,
        progress: Progress = silent,
    ) -> Lesson:
        """Learn a product from good parts, or update a known one. `images` are files, folders or arrays.

        `empty` are photos of the scene with no part, and `defects` of bad parts. Both are optional.
        The first call fixes `preset`, `replay`, `settings` and `backbone` (a hub name or a folder).
        """
        from edge_clad.learning import requests
        from edge_clad.learning.draft import Draft
        from edge_clad.learning.learn import learn
        from edge_clad.learning.prepare import Request

        requests.check_name(task)
        requests.require_learning(self.device)
        photos, mask = photos_of(images), _mask(ignore, roi)
        changes = {**(settings or {}), **({} if replay is None else {"replay": replay})}
        source = os.fspath(backbone or os.environ.get("EDGE_CLAD_BACKBONE") or DEFAULT_BACKBONE)
        request = Request(
            task, photos, source, locate, photos_of(empty, are_good=False), photos_of(defects, are_good=False)
        )
        with self._changing("learn", task) as stored:
            manifest = requests.with_models(self._with_budget(stored.manifest(), budget), preset, changes, self.device)
            draft = Draft(stored, requests.with_product(manifest, task, tiles))
            if mask:
                draft.change_product(task, ignore=stored.add_blob(mask))
            return learn(draft, request, self.device, Workers(self.threads, progress))

    def preview(
        self,
        images: Source | Iterable[Source],
        *,
        locate: Literal["auto", "on", "off"] = "auto",
        empty: Source | Iterable[Source] = (),
    ) -> tuple[str, Pixels]:
        """What `learn` would decide about a new product's parts, and a contact sheet of them. Nothing is learned."""
        from edge_clad.learning.locating import preview

        return preview(photos_of(images), photos_of(empty, are_good=False), locate, self.threads)

    def aligned(self, image: Source, task: str) -> Pixels:
        """The most central part of a located product, in its pose. A mask for `set(on_part=True)` is drawn on it."""
        if not (parts := [found for found in self.find_parts(image, task) if found.kind == "part"]):
            raise ImageError(f"no whole part of {task!r} is found in {name_of(image, 'the image')}")
        depth_bits = self._live.newest().manifest.product(task).depth_bits
        return parts[0].cut(read_image(image, depth_bits), *parts[0].size_px)

    def correct(
        self,
        task: str,
        images: Source | Iterable[Source],
        verdict: Literal["good", "defect"],
        progress: Progress = silent,
    ) -> list[Inspection]:
        """Say what these parts really were, and get their verdicts from then on.

        The detector learns to excuse what alarmed in good ones, and to look out for what is wrong with defects.
        """
        from edge_clad.learning.corrections import confirm_defects, excuse_false_alarms
        from edge_clad.learning.draft import Draft

        if verdict not in ("good", "defect"):
            raise EdgeCladError(f"a part cannot be {verdict!r}: say good or defect")
        photos, workers = photos_of(images, are_good=verdict == "good"), Workers(self.threads, progress)
        with self._changing("correct good" if verdict == "good" else "correct defect", task) as stored:
            draft = Draft(stored, stored.manifest())
            if verdict == "defect":
                confirm_defects(draft, task, photos, workers)
            else:
                excuse_false_alarms(draft, task, photos, self.device, workers)
        return [self.inspect(photo, task) for photo in photos]

    def set(
        self,
        *,
        budget: int | str | None = None,
        limit: int | str | None = None,
        task: str | None = None,
        threshold: float | Literal["auto"] | None = None,
        false_rejects: float | None = None,
        ignore: Source | Literal[False] | None = None,
        roi: Source | None = None,
        on_part: bool = False,
    ) -> None:
        """Change the replay budget, the limit on all that is stored, or one product's threshold or mask.

        `limit="none"` lifts the limit. A lower one evicts the oldest records at once.
        `threshold="auto"` goes back to the product's false-reject rate, and `ignore=False` removes the mask.
        A mask is fixed to the frame or, with `on_part`, to the part as `aligned` shows it. A product may have both.
        """
        from edge_clad.learning.adjustments import adjust
        from edge_clad.learning.draft import Draft

        changes: dict[str, Any] = threshold_changes(threshold, false_rejects)
        mask = _mask(None if ignore is False else ignore, roi)
        field = "part_ignore" if on_part else "ignore"
        changes |= {field: None} if mask or ignore is False else {}
        if bool(changes) != (task is not None) or not (changes or (budget, limit) != (None, None)):
            raise EdgeCladError("give --budget or --limit, or --task with --threshold, --false-rejects or a mask")
        with self._changing("set", task) as stored:
            draft = Draft(stored, _with_limit(self._with_budget(stored.manifest(), budget), limit))
            if on_part and not (field in changes and task and draft.manifest.product(task).located):
                raise EdgeCladError("--on-part needs a mask, and a product whose parts are located")
            changes |= {field: stored.add_blob(mask)} if mask else {}
            adjust(draft, task, changes, Workers(self.threads, silent))

    def forget(self, task: str) -> None:
        """Erase a product, its samples and its pictures in the log and the history for good."""
        with self._changing("forget", task) as stored:
            manifest = stored.manifest()
            gone = manifest.product(task)
            rest = tuple(product for product in manifest.products if product is not gone)
            changes = {"products": rest, "models": manifest.models if rest else None}
            stored.save(manifest.model_copy(update=changes), undoable=False)

    def rollback(self, change: str | None = None) -> Change:
        """Undo the last change, and say which it was. Samples that it evicted stay evicted.

        With `change`, the id of `Status.last_change`, it raises `ConflictError` rather than undo any other.
        """
        with self._changing("rollback") as stored:
            return stored.roll_back(change)

    def status(self, *, prove: bool = True) -> Status:
        """With `prove`, the models are loaded, to tell which provider really runs them."""
        with reading(self.home) as stored:
            status = read_status(stored, self.home, self.device.name)
        if not (prove and status.tasks):
            return status
        engine = self._live.newest().engine
        return replace(status, provider=engine.provider, precision=engine.precision, passed_over=engine.passed_over)

    def storage(self) -> Storage:
        """What takes the room in the station's folder, and the limit on all of it."""
        from edge_clad.storage.room import read_storage

        return read_storage(self.home)

    def prove(self) -> None:
        """Load every product's models now, and check them against their reference scores."""
        self._live.newest().prove()

    def evaluate(self, dataset: PathLike, task: str | None = None, progress: Progress = silent) -> "Evaluation":
        """Score the station on one product in MVTec's layout, or on a folder of them."""
        from edge_clad.evaluation.evaluate import evaluate

        manifest = self._live_on_one_core.newest().manifest
        task = None if task is None else manifest.product(task).name
        return evaluate(self.inspect_many, Path(dataset), manifest.names, task, progress)

    def export(self, path: PathLike, *, with_replay: bool = False) -> None:
        """Write a bundle. It holds photos only `with_replay`."""
        from edge_clad.storage.bundle import write_bundle

        with reading(self.home) as stored:
            manifest, samples = stored.manifest(), stored.all_samples() if with_replay else {}
        write_bundle(manifest, partial(read_blob, self.home), samples, self._outside(path))

    def export_onnx(self, path: PathLike, task: str | None = None) -> None:
        """Write one product as a graph that plain onnxruntime runs. `task` is needed if there are several."""
        require_extra("learn", "export --onnx", "onnx")
        from edge_clad.inference.standalone import write_standalone

        with reading(self.home) as stored:
            manifest = stored.manifest()
        write_standalone(manifest, partial(read_blob, self.home), self._outside(path), task)

    def import_bundle(
        self, path: PathLike, *, replace: bool = False, warn: Callable[[str], None] = warnings.warn
    ) -> None:
        """Become the station in a bundle, once all of it has been checked and has run here.

        `warn` is told beforehand of any samples that `rollback` could not bring back.
        """
        from edge_clad.learning.commit import commit_bundle

        with self._changing("import") as stored:
            commit_bundle(stored, Path(path), replace, self.device, self.threads, warn)

    @property
    def history(self) -> "History":
        """The line's results, and the changes that were made to the station."""
        from edge_clad.records.history import History

        return History(self.home, self.device.history_budget)

    @contextmanager
    def _changing(self, action: "Action", task: str | None = None) -> Iterator[Writer]:
        from edge_clad.records.changes import changing
        from edge_clad.storage.limit import require_fit
        from edge_clad.storage.room import make_room

        with changing(self.home, action, task) as stored:
            yield stored
            if action not in ("forget", "rollback"):  # These only ever free room, and must always be possible.
                require_fit(stored)
        try:
            make_room(self.home)
        except (StorageError, OSError) as error:  # To raise would say that the change had failed.
            logging.getLogger(__name__).warning("the station is changed, but its records are over the limit: %s", error)

    def _outside(self, path: PathLike) -> Path:
        if Path(path).resolve() == (self.home / FILE_NAME).resolve():
            raise StorageError(f"{path} is the station itself: export to another file")
        return Path(path)

    def _with_budget(self, manifest: Manifest, budget: int | str | None) -> Manifest:
        """A station that has never been given a budget takes its device's."""
        if budget is None and "budget_bytes" not in manifest.model_fields_set:
            budget = self.device.replay_budget
        return manifest if budget is None else manifest.model_copy(update={"budget_bytes": parse_size(budget)})


def _with_limit(manifest: Manifest, limit: int | str | None) -> Manifest:
    limit_bytes = manifest.limit_bytes if limit is None else None if limit == "none" else parse_size(limit)
    return manifest if limit_bytes == manifest.limit_bytes else manifest.model_copy(update={"limit_bytes": limit_bytes})


def _mask(ignore: Source | None, roi: Source | None) -> bytes | None:
    if ignore is not None and roi is not None:
        raise EdgeCladError("give --ignore or --roi, not both")
    marks = roi if ignore is None else ignore
    return None if marks is None else encode_ignored(marks, is_region_of_interest=ignore is None)
