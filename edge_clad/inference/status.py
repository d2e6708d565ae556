"""A station's status, read from its file."""

import hashlib
from pathlib import Path

from edge_clad.inference.thresholds import expected_false_rejects, false_reject_bound, missed_defects, threshold_of
from edge_clad.results import ReplayStatus, Status, TaskStatus
from edge_clad.storage.database import Reader
from edge_clad.storage.manifest import Manifest, Product


def model_id(manifest: Manifest, product: Product) -> str:
    """Short, and the same on every station that gives the product's parts the same verdicts."""
    # The threshold is worked out here, so its last digits may depend on the machine.
    parts = manifest.require_models().encoder, product.scoring_models, product.typical_score, product.least_sharpness
    return hashlib.sha256(f"{parts} {threshold_of(product):.6g}".encode()).hexdigest()[:10]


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
            models.settings.replay if models else None,
            manifest.budget_bytes,
            sum(map(sum, samples.values())),
            stored.displaced_bytes(),
        ),
        model_bytes=model_bytes,
        spare_model_bytes=sum(blobs.values()) - model_bytes,
        can_roll_back=stored.can_roll_back(),
        last_change=stored.last_change(),
    )


def _task_status(manifest: Manifest, product: Product, sample_sizes: list[int]) -> TaskStatus:
    return TaskStatus(
        name=product.name,
        photos=product.photos,
        tiles=product.tiles,
        threshold=threshold_of(product),
        false_rejects=product.false_rejects if product.fixed_threshold is None else None,
        expected_false_rejects=expected_false_rejects(product),
        calibration_photos=len(product.good_scores),
        false_rejects_at_most=false_reject_bound(product),
        samples=len(sample_sizes),
        replay_bytes=sum(sample_sizes),
        on_newest_network=product.network == manifest.require_models().network,
        confirmed_defects=len(product.defect_scores),
        missed_defects=len(missed_defects(product)),
        has_mask=bool(product.ignore or product.part_ignore),
        located=product.located is not None,
        model=model_id(manifest, product),
    )
