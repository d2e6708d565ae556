"""One `learn`, from photos to the saved station."""

import time
from collections.abc import Sequence

from edge_clad.devices.profiles import Profile
from edge_clad.imaging.files import Source
from edge_clad.inference.status import read_task
from edge_clad.inference.thresholds import threshold_of
from edge_clad.learning.calibrate import calibrate
from edge_clad.learning.commit import commit
from edge_clad.learning.draft import Draft
from edge_clad.learning.plan import fit_to_machine
from edge_clad.learning.prepare import prepare
from edge_clad.learning.train import train
from edge_clad.results import Lesson
from edge_clad.work import Workers


def learn(
    draft: Draft, task: str, photos: Sequence[Source], backbone: str, profile: Profile, workers: Workers
) -> Lesson:
    """The draft holds the product already: as it stands, or untrained if it is new."""
    started = time.perf_counter()
    threshold_before = threshold_of(draft.before.product(task)) if task in draft.before.names else None
    plan, workers = fit_to_machine(draft, task, photos, profile, workers)

    batch = prepare(draft, task, photos, backbone, workers)
    checks = train(draft, batch, workers)
    calibrate(draft, workers, batch, checks)
    commit(draft, f"{'Learned' if threshold_before is None else 'Updated'} {task}", workers.threads)

    return Lesson(
        task=read_task(draft.stored, task),
        photos_used=len(batch.photos),
        patch_px=batch.patch_px,
        seconds=time.perf_counter() - started,
        left_out=tuple(batch.left_out),
        left_out_because=dict(batch.left_out),
        threshold_before=threshold_before,
        planned_peak_bytes=plan.peak_bytes,
        shrunk_to_fit=plan.is_shrunk,
    )
