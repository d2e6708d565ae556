"""What `status` and `learn` answer."""

from dataclasses import dataclass
from pathlib import Path

from edge_clad.inference.thresholds import false_reject_bound, missed_defects, threshold_of
from edge_clad.storage.database import Reader
from edge_clad.storage.manifest import Manifest, Product, find_task


@dataclass(frozen=True)
class TaskStatus:
    name: str
    photos: int
    tiles: int
    threshold: float
    false_rejects: float | None
    """The rate that the threshold aims at. None when the threshold was set by hand."""
    calibration_photos: int
    false_rejects_at_most: float
    """What those photos alone prove of the threshold, with 95% confidence."""
    samples: int
    replay_bytes: int
    on_newest_network: bool
    confirmed_defects: int
    missed_defects: int
    """Confirmed defects that the threshold would pass."""
    has_mask: bool


@dataclass(frozen=True)
class ReplayStatus:
    codec: str | None
    budget_bytes: int
    used_bytes: int


@dataclass(frozen=True)
class Status:
    home: str
    device: str
    preset: str | None
    precision: str | None
    tasks: tuple[TaskStatus, ...]
    replay: ReplayStatus
    model_bytes: int
    """Every network that inspection or replay runs, with each product's adapter."""
    spare_model_bytes: int
    """The float backbone, the weights from which training goes on, and what `rollback` would need."""
    can_roll_back: bool
    provider: str | None = None
    """The one that really runs the models."""
    passed_over: tuple[str, ...] = ()
    """The providers before it, each with the reason."""

    def task(self, name: str) -> TaskStatus:
        return find_task(name, {task.name: task for task in self.tasks})


@dataclass(frozen=True)
class Lesson:
    task: TaskStatus
    photos_used: int
    """Fewer than were given when some were copies or left out, or there were more than `max_photos`."""
    patch_px: float
    """How many source pixels, across, one cell of the detector covers."""
    seconds: float
    left_out: tuple[str, ...]
    """Photos that stand far out from the rest, or are confirmed defects."""
    planned_peak_bytes: int
    shrunk_to_fit: bool
    """Whether the RAM budget allowed fewer photos, drawn defects or replayed samples than the settings ask for."""


def read_task(stored: Reader, name: str) -> TaskStatus:
    manifest = stored.manifest()
    return _task_status(manifest, manifest.product(name), stored.sample_sizes().get(name, []))


def read_status(stored: Reader, home: Path, device: str) -> Status:
    manifest, samples, blobs = stored.manifest(), stored.sample_sizes(), stored.blob_sizes()
    models = manifest.models
    in_use = manifest.inspection_blobs() | {models.restorer if models else None}
    model_bytes = sum(size for digest, size in blobs.items() if digest in in_use)
    return Status(
        home=str(home),
        device=device,
        preset=models.preset if models else None,
        precision=("fp32" if models.encoder == models.float_encoder else "int8") if models else None,
        tasks=tuple(_task_status(manifest, each, samples.get(each.name, [])) for each in manifest.products),
        replay=ReplayStatus(
            models.settings.replay if models else None, manifest.budget_bytes, sum(map(sum, samples.values()))
        ),
        model_bytes=model_bytes,
        spare_model_bytes=sum(blobs.values()) - model_bytes,
        can_roll_back=stored.can_roll_back(),
    )


def _task_status(manifest: Manifest, product: Product, sample_sizes: list[int]) -> TaskStatus:
    return TaskStatus(
        name=product.name,
        photos=product.photos,
        tiles=product.tiles,
        threshold=threshold_of(product),
        false_rejects=product.false_rejects if product.fixed_threshold is None else None,
        calibration_photos=len(product.good_scores),
        false_rejects_at_most=false_reject_bound(product),
        samples=len(sample_sizes),
        replay_bytes=sum(sample_sizes),
        on_newest_network=product.network == manifest.require_models().network,
        confirmed_defects=len(product.defect_scores),
        missed_defects=len(missed_defects(product)),
        has_mask=product.ignore is not None,
    )
