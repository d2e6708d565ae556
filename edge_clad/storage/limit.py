"""The one limit on all that a station stores. Its file takes what it needs, and the records share the rest."""

import math
from collections.abc import Sequence
from contextlib import suppress
from functools import lru_cache
from pathlib import Path
from typing import Literal

from edge_clad.errors import BudgetError, StorageError
from edge_clad.sizes import format_size
from edge_clad.storage.database import FILE_NAME, Writer, reading
from edge_clad.storage.files import size_of
from edge_clad.storage.manifest import Manifest

OUTBOX_NAME = "mqtt-unsent.json"

Records = Literal["history", "log", "outbox"]
_SHARES: dict[Records, float] = {"history": 0.7, "log": 0.15, "outbox": 0.1}
"""The rest is for the line's small files, and for the history's newest write before the oldest make room."""
_LEAST_RECORDS_BYTES = 2_000_000

# Before training, new models and samples are taken to be a little larger than those that are there.
_MARGIN = 1.1
_FIRST_MODELS_BYTES = 8_000_000
_PAGE_WASTE_BYTES = 2048
_MANIFEST_GROWTH_BYTES = 65_536


def allowed(home: Path, kind: Records, own_bytes: int) -> int:
    """How many bytes such records may take now: their own budget, or their share of the limit if that is less."""
    with suppress(OSError, StorageError):  # A station that is missing or damaged has no limit.
        file = (home / FILE_NAME).stat()
        if (limit_bytes := _limit_of(home, file.st_mtime_ns, file.st_size)) is not None:
            left_bytes = limit_bytes - file.st_size
            # Results that wait for the broker since before the limit was set are not thrown away.
            room_bytes = min(left_bytes, (left_bytes - size_of(home / OUTBOX_NAME)) / (1 - _SHARES["outbox"]))
            return min(own_bytes, int(_SHARES[kind] * max(room_bytes, _LEAST_RECORDS_BYTES)))
    return own_bytes


def require_fit(stored: Writer) -> None:
    """Refuse what has been saved, and is not yet committed, if it leaves the records too little of the limit."""
    _require(stored, stored.manifest(), stored.file_bytes())


def require_room_to_train(stored: Writer, manifest: Manifest, sample_sizes: Sequence[int]) -> None:
    """The same beforehand, by an estimate, for one more set of models and for samples of about these sizes."""
    sizes, models = stored.blob_sizes() | stored.unsaved_sizes(), manifest.require_models()
    kept = manifest.blobs() | stored.manifest().blobs()
    shared = sum(sizes.get(digest or "", 0) for digest in (models.network, models.checkpoint, models.restorer))
    own = max(sizes.get(product.adapter, 0) for product in manifest.products)
    free_bytes = max(
        0, manifest.budget_bytes - sum(map(sum, stored.sample_sizes().values())) - stored.displaced_bytes()
    )
    kept_share = min(1, free_bytes / max(1, sum(sample_sizes)))
    sample_bytes = kept_share * sum(size + _PAGE_WASTE_BYTES for size in sample_sizes)
    new_bytes = (shared + own if own else _FIRST_MODELS_BYTES) + sample_bytes + _MANIFEST_GROWTH_BYTES
    blob_growth = sum(sizes.get(digest, 0) for digest in kept) - sum(stored.blob_sizes().values())
    _require(stored, manifest, stored.file_bytes() + round(1.01 * blob_growth + _MARGIN * new_bytes))


def _require(stored: Writer, manifest: Manifest, file_bytes: int) -> None:
    outbox_excess = max(0, size_of(stored.home / OUTBOX_NAME) - _SHARES["outbox"] * _LEAST_RECORDS_BYTES)
    needed_bytes = file_bytes + _LEAST_RECORDS_BYTES + outbox_excess
    if manifest.limit_bytes is not None and needed_bytes > manifest.limit_bytes:
        enough_mb = math.ceil((needed_bytes + _MANIFEST_GROWTH_BYTES) / 1e6)
        raise BudgetError(
            f"nothing was changed, since a limit of {format_size(manifest.limit_bytes)} is too small for "
            f"{format_size(file_bytes)} of models and samples, and the newest records: "
            f"run `edge-clad set --limit {enough_mb}MB`, lower --budget, or forget a product"
        )


@lru_cache(8)
def _limit_of(home: Path, *version: int) -> int | None:
    """It is asked for at every result, so the file is read only when its `version` differs."""
    with reading(home) as stored:
        return stored.manifest().limit_bytes
