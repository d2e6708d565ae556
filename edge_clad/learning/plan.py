"""Fit a `learn` into a RAM budget before it starts. Nothing here imports torch.

The estimate is an upper bound, with constants fitted to `python -m benchmarks.ram` on x86-64.
"""

import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from edge_clad.errors import BudgetError
from edge_clad.imaging.files import Source, decode_file, path_of
from edge_clad.settings import PATCH_PX, PRESETS, Settings
from edge_clad.sizes import format_size

_MB = 10**6
_TORCH_BYTES = 240 * _MB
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
        yield Plan(chosen, workers, _peak_bytes(chosen, workers, job))


def _peak_bytes(settings: Settings, threads: int, job: Job) -> int:
    view, is_tiled = 3 * settings.view_px**2, job.tiles > 1
    photos = min(job.photos, settings.max_photos)
    # An update repeats its new views, or its corrections, up to the number of those replayed.
    taught = max(64, settings.max_photos if is_tiled else photos, settings.replay_images * job.is_update)
    replayed = min(job.stored_samples, settings.replay_images * (1 + job.is_update)) * (
        2 if settings.augmentation else 1
    )
    views = view * (taught + photos * is_tiled + replayed + min(job.stored_samples, 48))
    decoding = threads * (job.photo_bytes + is_tiled * job.tiles**2 * view)

    pix2pix, width = 0, settings.pix2pix_width
    if settings.detector == "pixels" or settings.replay == "scale":
        pix2pix = 60 * _MB + 3 * _MB * width * settings.batch_size + 350_000 * width**2
    if settings.detector == "pixels":
        scoring = threads * 13 * _MB * max(8, width) * (2 if job.stored_samples else 1)
        tiles = is_tiled * threads * job.tiles**2 * 6 * view  # Each as floats, with its map.
        work = 130 * _MB + max(pix2pix, scoring + decoding + tiles)
    else:
        depth, patches = max(map(max, settings.blocks)), (settings.side_px // PATCH_PX) ** 2
        features, grid = 4 * patches * 384 * len(settings.blocks), 2 * patches * settings.directions
        fitting = 64 * features // 2
        training = (taught + replayed) * grid + 30 * settings.batch_size * patches * settings.width
        outlining = settings.drawn_defects * (grid + 64 * patches) + 128 * grid
        teaching = 100 * _MB + threads * 40_000 * patches + max(fitting, training, outlining, pix2pix)
        calibrating = 40 * _MB + decoding + is_tiled * threads * job.tiles**2 * features
        encoder = 15 * _MB * depth + threads * 30_000 * patches
        building = 30 * _MB + 27 * _MB * depth + 60_000 * patches
        work = max(building, encoder + max(teaching, calibrating))
    return job.resident_bytes + _TORCH_BYTES * (not job.has_torch) + job.stored_bytes + round(_MARGIN * (views + work))
