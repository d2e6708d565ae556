"""One `learn`, from photos to the saved station."""

import time
from collections.abc import Sequence

from edge_clad.devices.profiles import Profile
from edge_clad.imaging.files import Source
from edge_clad.inference.status import read_task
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
    plan, workers = fit_to_machine(draft, task, photos, profile, workers)

    batch = prepare(draft, task, photos, backbone, workers)
    checks = train(draft, batch, workers)
    calibrate(draft, workers, batch, checks)
    commit(draft, workers.threads)

    status, seconds = read_task(draft.stored, task), time.perf_counter() - started
    return Lesson(status, len(batch.photos), batch.patch_px, seconds, batch.left_out, plan.peak_bytes, plan.is_shrunk)
