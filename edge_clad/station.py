"""The one object that the commands, the server and other programs call."""

import os
from collections.abc import Iterable, Iterator, Mapping, Sized
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

from edge_clad.devices.profiles import Profile, load_profile
from edge_clad.errors import EdgeCladError, ImageError, StorageError, require_extra
from edge_clad.imaging.files import Source, path_of
from edge_clad.imaging.folders import photos_of
from edge_clad.imaging.masks import encode_ignored
from edge_clad.inference.live import LiveInspector
from edge_clad.inference.status import read_status
from edge_clad.inference.thresholds import threshold_changes
from edge_clad.results import Inspection, Lesson, Status
from edge_clad.settings import DEFAULT_BACKBONE
from edge_clad.sizes import parse_size
from edge_clad.storage.database import FILE_NAME, reading, writing
from edge_clad.storage.files import find_home
from edge_clad.storage.manifest import Manifest
from edge_clad.work import Progress, Workers, default_threads, ordered_map, silent

# What inspection does not need is imported where it is used, since `edge-clad inspect` must start quickly.
if TYPE_CHECKING:
    from edge_clad.evaluation.evaluate import Evaluation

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

        The first call fixes `preset`, `replay`, `settings` and `backbone` (a hub name or a folder).
        """
        from edge_clad import teaching
        from edge_clad.learning.draft import Draft
        from edge_clad.learning.learn import learn

        teaching.check_name(task)
        teaching.require_learning(self.device)
        photos, mask = photos_of(images), _mask(ignore, roi)
        changes = {**(settings or {}), **({} if replay is None else {"replay": replay})}
        source = os.fspath(backbone or os.environ.get("EDGE_CLAD_BACKBONE") or DEFAULT_BACKBONE)
        with writing(self.home) as stored:
            manifest = teaching.with_models(self._with_budget(stored.manifest(), budget), preset, changes, self.device)
            draft = Draft(stored, teaching.with_product(manifest, task, tiles))
            if mask:
                draft.change_product(task, ignore=stored.add_blob(mask))
            return learn(draft, task, photos, source, self.device, Workers(self.threads, progress))

    def correct(
        self,
        task: str,
        images: Source | Iterable[Source],
        verdict: Literal["good", "defect"],
        progress: Progress = silent,
    ) -> list[Inspection]:
        """Say what these parts really were, and get their verdicts from then on.

        Good ones are learned, which takes as long as a `learn`. Defects never are: they move the threshold.
        """
        from edge_clad.learning.corrections import confirm_defects, learn_false_alarms
        from edge_clad.learning.draft import Draft
        from edge_clad.teaching import require_learning

        if verdict not in ("good", "defect"):
            raise EdgeCladError(f"a part cannot be {verdict!r}: say good or defect")
        photos, workers = photos_of(images, are_good=verdict == "good"), Workers(self.threads, progress)
        with writing(self.home) as stored:
            draft, inspector = Draft(stored, stored.manifest()), self._live.newest()
            if verdict == "defect":
                confirm_defects(draft, inspector, task, photos, workers)
            else:
                require_learning(self.device)
                learn_false_alarms(draft, inspector, task, photos, self.device, workers)
        return [self.inspect(photo, task) for photo in photos]

    def set(
        self,
        *,
        budget: int | str | None = None,
        task: str | None = None,
        threshold: float | None = None,
        false_rejects: float | None = None,
        ignore: Source | Literal[False] | None = None,
        roi: Source | None = None,
    ) -> None:
        """Change the replay budget, or one product's threshold or mask. `ignore=False` removes the mask."""
        from edge_clad.learning.calibrate import calibrate
        from edge_clad.learning.commit import commit
        from edge_clad.learning.draft import Draft

        changes: dict[str, Any] = threshold_changes(threshold, false_rejects)
        mask = _mask(None if ignore is False else ignore, roi)
        changes |= {"ignore": None} if mask or ignore is False else {}
        if bool(changes) != (task is not None) or not (changes or budget is not None):
            raise EdgeCladError("give --budget, or --task with --threshold, --false-rejects or a mask")
        with writing(self.home) as stored:
            draft = Draft(stored, self._with_budget(stored.manifest(), budget))
            if task is not None:
                draft.change_product(task, **changes | ({"ignore": stored.add_blob(mask)} if mask else {}))
            calibrate(draft, Workers(self.threads, silent))
            commit(draft, self.threads)

    def forget(self, task: str) -> None:
        """Erase a product, its samples and its logged pictures for good. The others are not touched."""
        from edge_clad.storage.log import erase_pictures

        with writing(self.home) as stored:
            manifest = stored.manifest()
            gone = manifest.product(task)
            rest = tuple(product for product in manifest.products if product is not gone)
            changes = {"products": rest, "models": manifest.models if rest else None}
            stored.save(manifest.model_copy(update=changes), undoable=False)
        erase_pictures(self.home, task)

    def rollback(self) -> None:
        """Undo the last change. Samples that it evicted stay evicted."""
        with writing(self.home) as stored:
            stored.roll_back()

    def status(self, *, prove: bool = True) -> Status:
        """With `prove`, the models are loaded, to tell which provider really runs them."""
        with reading(self.home) as stored:
            status = read_status(stored, self.home, self.device.name)
        if not (prove and status.tasks):
            return status
        engine = self._live.newest().engine
        return replace(status, provider=engine.provider, precision=engine.precision, passed_over=engine.passed_over)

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
            write_bundle(stored, self._outside(path), with_replay)

    def export_onnx(self, path: PathLike, task: str | None = None) -> None:
        """Write one product as a graph that plain onnxruntime runs. `task` is needed if there are several."""
        require_extra("learn", "export --onnx", "onnx")
        from edge_clad.inference.standalone import write_standalone

        with reading(self.home) as stored:
            write_standalone(stored, self._outside(path), task)

    def import_bundle(self, path: PathLike, *, replace: bool = False) -> None:
        """Become the station in a bundle, once all of it has been checked and has run here."""
        from edge_clad.learning.commit import commit_bundle

        with writing(self.home) as stored:
            commit_bundle(stored, Path(path), replace, self.device, self.threads)

    def _outside(self, path: PathLike) -> Path:
        if Path(path).resolve() == (self.home / FILE_NAME).resolve():
            raise StorageError(f"{path} is the station itself: export to another file")
        return Path(path)

    def _with_budget(self, manifest: Manifest, budget: int | str | None) -> Manifest:
        """A station that has never been given a budget takes its device's."""
        if budget is None and "budget_bytes" not in manifest.model_fields_set:
            budget = self.device.replay_budget
        return manifest if budget is None else manifest.model_copy(update={"budget_bytes": parse_size(budget)})


def _mask(ignore: Source | None, roi: Source | None) -> bytes | None:
    if ignore is not None and roi is not None:
        raise EdgeCladError("give --ignore or --roi, not both")
    marks = roi if ignore is None else ignore
    return None if marks is None else encode_ignored(marks, is_region_of_interest=ignore is None)
