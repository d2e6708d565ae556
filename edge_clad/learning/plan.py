"""Fit a `learn` into a RAM budget before it starts. Nothing here imports torch.

The estimate is an upper bound, with constants fitted to `python -m benchmarks.ram` on x86-64.
"""

import os
import sys
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from edge_clad.detectors.interface import MB, Workload
from edge_clad.detectors.pixels.detector import pix2pix_bytes
from edge_clad.detectors.registry import detector_for
from edge_clad.devices.governor import Governor, ram_budget_bytes, resident_bytes
from edge_clad.devices.profiles import Profile
from edge_clad.errors import BudgetError, EdgeCladError
from edge_clad.imaging.files import Source, decode_file, path_of
from edge_clad.learning.draft import Draft
from edge_clad.settings import PRESETS, Settings
from edge_clad.sizes import format_size
from edge_clad.work import Workers

_TORCH_BYTES = 240 * MB
"""What importing torch and onnx adds to a process that can inspect."""
_MARGIN = 1.06

# Of the photos, drawn defects and replayed samples that the settings ask for. With less, accuracy falls away.
_SHARES = (1, 0.8, 0.6, 0.45, 0.3)


@dataclass(frozen=True)
class Job:
    photos: int
    photo_bytes: int
    """What decoding the largest takes."""
    tiles: int
    stored_samples: int
    stored_bytes: int
    """Of the replay store, now and once the product is in it."""
    resident_bytes: int
    """What the process holds already."""
    is_update: bool = False
    has_torch: bool = False


@dataclass(frozen=True)
class Plan:
    settings: Settings
    threads: int
    peak_bytes: int
    is_shrunk: bool


def fit_to_machine(
    draft: Draft, task: str, photos: Sequence[Source], profile: Profile, workers: Workers, locate: str = "auto"
) -> tuple[Plan, Workers]:
    """Lowers the draft's settings as the plan needs. The workers that come back keep to the board's limits."""
    settings, is_update = draft.settings, task in draft.store.samples
    is_update &= locate != ("off" if draft.manifest.product(task).located else "on")  # Which starts it afresh.
    if settings.replay_images and is_update and not draft.store.of_role(task, "replay"):
        raise EdgeCladError(
            f"{task!r} has no replay samples here, so an update would forget it: "
            "import a bundle made with --with-replay, or forget it and learn it anew"
        )
    sizes = [len(sample.data) for each in draft.store.samples.values() for sample in each]
    new_bytes = min(draft.manifest.budget_bytes, settings.max_photos * 3 * draft.detector.view_px**2)
    job = Job(
        photos=len(photos),
        photo_bytes=photo_bytes(photos),
        tiles=draft.manifest.product(task).tiles,
        stored_samples=len(sizes),
        stored_bytes=sum(sizes) + new_bytes,
        resident_bytes=resident_bytes(),
        is_update=is_update,
        has_torch="torch" in sys.modules,
    )
    plan = plan_learning(settings, workers.threads, job, ram_budget_bytes(profile))
    draft.settings = plan.settings
    return plan, Workers(plan.threads, Governor(profile, workers.progress))


def photo_bytes(photos: Sequence[Source]) -> int:
    """The largest file is taken to be the largest picture. The governor catches the rare one that is not."""

    def size(photo: Source) -> int:
        if (path := path_of(photo)) is None:
            return len(photo) if isinstance(photo, bytes) else getattr(photo, "nbytes", 0)
        return os.path.getsize(path) if os.path.isfile(path) else 0

    largest = max(photos, key=size, default=np.empty(0))
    if isinstance(largest, np.ndarray):
        return largest.nbytes
    decoded = decode_file(largest)
    return size(largest) + decoded.nbytes + 3 * decoded.shape[0] * decoded.shape[1]


def plan_learning(settings: Settings, threads: int, job: Job, budget_bytes: int) -> Plan:
    """The fullest plan that fits. Caches shrink first, then the threads that decode, then the batch."""
    plans = list(candidate_plans(settings, threads, job))
    if plan := next((plan for plan in plans if plan.peak_bytes <= budget_bytes), None):
        return plan
    fitting = [
        name
        for name, preset in PRESETS.items()
        if any(plan.peak_bytes <= budget_bytes for plan in candidate_plans(preset, threads, job))
    ]
    raise BudgetError(
        f"learning would need about {format_size(plans[-1].peak_bytes)} of RAM, and the budget is "
        f"{format_size(budget_bytes)}: raise ram_budget in the device's profile, "
        + (f"or start a station with --preset {' or '.join(fitting)}" if fitting else "or learn elsewhere and import")
    )


def candidate_plans(settings: Settings, threads: int, job: Job) -> Iterator[Plan]:
    def shrunk(share: float, batch_size: int) -> Settings:
        least = {"max_photos": 32, "drawn_defects": 32, "replay_images": 16}
        counts = {key: (getattr(settings, key), floor) for key, floor in least.items()}
        changes = {key: min(count, max(floor, round(share * count))) for key, (count, floor) in counts.items()}
        return settings.model_copy(update=changes | {"batch_size": batch_size})

    options = [(shrunk(share, settings.batch_size), threads) for share in _SHARES]
    options += [(options[-1][0], fewer) for fewer in range(threads - 1, 0, -1)]
    for chosen, workers in [*options, (shrunk(_SHARES[-1], 2), 1)]:
        yield Plan(chosen, workers, _peak_bytes(chosen, workers, job), (chosen, workers) != (settings, threads))


def _peak_bytes(settings: Settings, threads: int, job: Job) -> int:
    detector = detector_for(settings)
    view, is_tiled = 3 * detector.view_px**2, job.tiles > 1
    photos = min(job.photos, settings.max_photos)
    # Few photos are stretched with copies, and an update may learn its replayed views as if they were new.
    taught = max(80, 12 + (settings.max_photos + 32 if is_tiled else photos), settings.replay_images * job.is_update)
    replayed = min(job.stored_samples, settings.replay_images * (1 + job.is_update)) * (
        2 if settings.augmentation else 1
    )
    views = view * (taught + photos * is_tiled + replayed + min(job.stored_samples, 48))
    decoding = threads * (job.photo_bytes + is_tiled * job.tiles**2 * view)

    codec_bytes = pix2pix_bytes(settings) if settings.replay == "scale" else 0
    tiles = is_tiled * threads * job.tiles**2
    work = detector.learning_bytes(
        Workload(threads, taught + replayed, taught, tiles, decoding, codec_bytes, job.stored_samples > 0)
    )
    return job.resident_bytes + _TORCH_BYTES * (not job.has_torch) + job.stored_bytes + round(_MARGIN * (views + work))
