"""One `learn`, from photos to the saved station."""

import time

from edge_clad.devices.profiles import Profile
from edge_clad.inference.status import read_task
from edge_clad.inference.thresholds import threshold_of
from edge_clad.learning.calibrate import calibrate
from edge_clad.learning.commit import commit
from edge_clad.learning.corrections import add_defects
from edge_clad.learning.draft import Draft
from edge_clad.learning.locating import contact_sheet
from edge_clad.learning.plan import fit_to_machine
from edge_clad.learning.prepare import Request, prepare
from edge_clad.learning.sensitivity import measure_sensitivity
from edge_clad.learning.train import train
from edge_clad.results import Lesson
from edge_clad.work import Workers, release_memory


def learn(draft: Draft, request: Request, profile: Profile, workers: Workers) -> Lesson:
    """The draft holds the product already: as it stands, or untrained if it is new."""
    started, task = time.perf_counter(), request.task
    threshold_before = threshold_of(draft.before.product(task)) if task in draft.before.names else None
    plan, workers = fit_to_machine(draft, task, request.photos, profile, workers, request.locate)

    trained = train(draft, prepare(draft, request, workers), workers)
    calibrate(draft, workers, trained)
    confirmed = add_defects(draft, task, request.defects, workers)
    sensitivity = measure_sensitivity(draft, trained, workers)
    batch = trained.batch
    del trained, draft.encoder  # Saving copies the models, which needs the room.
    release_memory()
    commit(draft, f"{'Learned' if threshold_before is None else 'Updated'} {task}", workers.threads, confirmed)

    return Lesson(
        task=read_task(draft.stored, task),
        photos_used=len(batch.photos),
        patch_px=batch.patch_px,
        seconds=time.perf_counter() - started,
        left_out=tuple(batch.left_out),
        left_out_because=dict(batch.left_out),
        threshold_before=threshold_before,
        finding=batch.finding,
        sensitivity=str(sensitivity),
        caught=sensitivity.caught,
        is_blind=sensitivity.is_blind,
        sheet=contact_sheet([photo.view for photo in batch.photos]),
        planned_peak_bytes=plan.peak_bytes,
        shrunk_to_fit=plan.is_shrunk,
    )
