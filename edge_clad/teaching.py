"""From a request to learn, to an update that fits the machine. torch is imported only once all is in order."""

import sys
import time
import unicodedata
from collections.abc import Mapping, Sequence
from typing import Any

from edge_clad.devices.governor import Governor, ram_budget_bytes, resident_bytes
from edge_clad.devices.profiles import Profile
from edge_clad.errors import EdgeCladError, require_extra
from edge_clad.inference.status import read_task
from edge_clad.learning.order import Order
from edge_clad.learning.plan import Job, photo_bytes, plan_learning
from edge_clad.replay.samples import Sample
from edge_clad.results import Lesson
from edge_clad.settings import Settings, preset_settings
from edge_clad.storage.database import Samples, Writer
from edge_clad.storage.manifest import Manifest, Models
from edge_clad.work import Progress

MAX_NAME_LENGTH = 100
MAX_TILES = 16


def require_learning(profile: Profile) -> None:
    if not profile.learns:
        raise EdgeCladError(f"the device {profile.name} only inspects: learn elsewhere, then export and import")
    require_extra("learn", "learning", "torch", "onnx", "huggingface_hub")


def check_name(task: str) -> None:
    if not task.strip() or len(task) > MAX_NAME_LENGTH or any(unicodedata.category(c) in ("Cc", "Cs") for c in task):
        raise EdgeCladError(f"{task!r} cannot name a task: use 1 to {MAX_NAME_LENGTH} printable characters")


def choose_settings(
    models: Models | None, preset: str | None, changes: Mapping[str, Any], profile: Profile
) -> tuple[str, Settings]:
    if models is None:
        preset = profile.preset if preset is None else preset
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


def choose_tiles(manifest: Manifest, task: str, tiles: int | None) -> int:
    if tiles is not None and not 1 <= tiles <= MAX_TILES:
        raise EdgeCladError(f"tiles cannot be {tiles}: give 1 to {MAX_TILES}")
    known = next((product.tiles for product in manifest.products if product.name == task), None)
    if known and tiles and tiles != known:
        raise EdgeCladError(f"{task!r} was learned with --tiles {known}: to change that, forget it first")
    return tiles or known or 1


def teach(
    stored: Writer,
    manifest: Manifest,
    samples: Samples,
    order: Order,
    profile: Profile,
    threads: int,
    progress: Progress,
) -> Lesson:
    started = time.perf_counter()
    if order.settings.replay_images and order.task in samples and not _has_replay(samples[order.task]):
        raise EdgeCladError(
            f"{order.task!r} has no replay samples here, so an update would forget it: "
            "import a bundle made with --with-replay, or forget it and learn it anew"
        )
    sizes = [len(sample.data) for each in samples.values() for sample in each]
    new_bytes = min(manifest.budget_bytes, order.settings.max_photos * 3 * order.settings.view_px**2)
    job = Job(
        photos=len(order.photos),
        photo_bytes=photo_bytes(order.photos),
        tiles=order.tiles,
        stored_samples=len(sizes),
        stored_bytes=sum(sizes) + new_bytes,
        resident_bytes=resident_bytes(),
        is_update=order.task in samples,
        has_torch="torch" in sys.modules,
    )
    plan = plan_learning(order.settings, threads, job, ram_budget_bytes(profile))

    from edge_clad.learning.modules import Modules
    from edge_clad.learning.update import learn_product
    from edge_clad.learning.workbench import Workbench

    stream = sum(product.photos for product in manifest.products)
    bench = Workbench.seeded(plan.settings, stream, plan.threads, Governor(profile, progress))
    photos_used, left_out, patch_px = learn_product(stored, manifest, samples, order, Modules(), bench)
    task = read_task(stored, order.task)
    shrunk = (plan.settings, plan.threads) != (order.settings, threads)
    return Lesson(task, photos_used, patch_px, time.perf_counter() - started, left_out, plan.peak_bytes, shrunk)


def _has_replay(samples: Sequence[Sample]) -> bool:
    return any(sample.role == "replay" for sample in samples)
