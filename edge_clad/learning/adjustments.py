"""What `set` changes without training: the budget, the limit, a threshold, a mask."""

from collections.abc import Mapping
from typing import Any

from edge_clad.inference.thresholds import threshold_of
from edge_clad.learning.calibrate import calibrate
from edge_clad.learning.commit import commit
from edge_clad.learning.draft import Draft
from edge_clad.sizes import format_size
from edge_clad.work import Workers


def adjust(draft: Draft, task: str | None, changes: Mapping[str, Any], workers: Workers) -> None:
    """`changes` are to the product's fields. The draft has the new budget and limit already."""
    if task is not None:
        draft.change_product(task, **changes)
    calibrate(draft, workers)
    commit(draft, _summary(draft, task), workers.threads)


def _summary(draft: Draft, task: str | None) -> str:
    done = []
    if (old_bytes := draft.before.budget_bytes) != (new_bytes := draft.manifest.budget_bytes):
        done.append(f"the budget from {old_bytes:,} to {new_bytes:,} bytes")
    if (limits := (draft.before.limit_bytes, draft.manifest.limit_bytes))[0] != limits[1]:
        done.append("the limit from {} to {}".format(*(format_size(each) if each else "none" for each in limits)))
    if task is not None:
        old, new = draft.before.product(task), draft.manifest.product(task)
        if old.masks != new.masks:
            done.append(f"{task}'s mask")
        if (old.fixed_threshold, old.false_rejects) != (new.fixed_threshold, new.false_rejects):
            done.append(f"{task}'s threshold from {threshold_of(old):.2f} to {threshold_of(new):.2f}")
    return f"Changed {' and '.join(done) or 'the budget'}"
