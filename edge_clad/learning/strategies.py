"""What a detector is taught in one update, and which of the new views the store should keep longest."""

from collections.abc import Mapping, Sequence
from itertools import cycle, islice

import numpy as np

from edge_clad.imaging.damage import jitter
from edge_clad.imaging.files import Pixels
from edge_clad.inference.graphs import Encoder
from edge_clad.learning.detector import Detector
from edge_clad.learning.memory import Memory, Recalled
from edge_clad.learning.photos import Batch
from edge_clad.learning.workbench import Workbench
from edge_clad.replay.augmentation import augment
from edge_clad.replay.codecs import Codec
from edge_clad.replay.selection import gss_order, herding_order
from edge_clad.work import tracked

_MAX_REPEATS = 6
_COPIES_PER_CORRECTION = 8


def curriculum(
    task: str, batch: Batch, replay: Mapping[str, Sequence[Recalled]], memory: Memory, codec: Codec, bench: Workbench
) -> tuple[list[Pixels], dict[str, list[Pixels]]]:
    """The task's views, and those of each other product."""
    others = {name: [each.view for each in recalled] for name, recalled in replay.items()}
    views, old = batch.training_views, others.pop(task, [])
    if bench.settings.strategy == "gdumb":
        kept = memory.admit(views, batch.check_views)
        views = [codec.decode(sample.data) for sample in kept if sample.role == "replay"][: bench.settings.max_photos]
    elif old:
        # A handful of new views are repeated, lest the product's replayed ones drown them.
        views = views * min(max(1, len(old) // max(1, len(views))), _MAX_REPEATS) + old
    if corrections := [*batch.corrections, *memory.corrections()]:
        # Each is one odd photo among many. Exact copies see that it passes, and shifted ones that its like do.
        count = max(len(corrections), min(_COPIES_PER_CORRECTION * len(corrections), len(views) // 2))
        copies = list(islice(cycle(corrections), count))
        views = [*views, *copies, *(jitter(view, bench.rng) for view in copies)]
    if old or corrections:
        views = [views[index] for index in bench.rng.permutation(len(views))]
    if kind := bench.settings.augmentation:
        others = {name: own + [augment(view, kind, bench.rng) for view in own] for name, own in others.items()}
    return views, others


def by_merit(task: str, views: list[Pixels], encoder: Encoder, detector: Detector, bench: Workbench) -> list[Pixels]:
    """`views` come in random order, which is all that random selection needs."""
    if not views:
        return views
    if bench.settings.selection == "herding" or bench.settings.strategy == "icarl":
        order = herding_order(np.array(bench.each("Selecting", lambda view: encoder(view).descriptor, views)))
    elif bench.settings.selection == "gss":
        gradients = (detector.gradient(task, view).flatten().cpu().numpy() for view in views)
        order = gss_order(np.array(list(tracked(gradients, "Selecting", len(views), bench.progress))))
    else:
        return views
    return [views[index] for index in order]
