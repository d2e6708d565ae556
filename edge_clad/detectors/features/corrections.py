"""Teach a product its confirmed defects and false alarms, without training and without torch.

Both are kept as directions among the residuals. A patch scores higher the further it goes in a defect's
direction, beyond what any good sample does. A patch that is like a false alarm has that much taken off.
"""

from collections.abc import Sequence

import numpy as np

from edge_clad.detectors.interface import ADAPTER_PREFIX, Case
from edge_clad.imaging.regions import map_score
from edge_clad.imaging.views import resize
from edge_clad.runtime.graphs import Adapter, Floats, Network, Reading

_DEFECTS, _FLOORS, _EXCUSES = (ADAPTER_PREFIX + name for name in ("defects", "defect_floors", "excuses"))

_WORST_PATCHES = 2
# The good samples are among the exemplars, so a new good part goes further than they do.
_FLOOR_MARGIN = 1.15
_LEAST_FLOOR = 0.25
_EXCUSE_ROUNDS = 12


def corrected_tables(
    network: Network,
    adapter: Adapter,
    defects: Sequence[Case],
    false_alarms: Sequence[Case],
    good: Sequence[Case],
    limit: float,
    top_share: float,
) -> Adapter:
    """The adapter's three tables, worked out afresh. A false alarm is excused until it scores under `limit`."""
    tables = {name: np.zeros_like(adapter[name][:1]) for name in (_DEFECTS, _FLOORS, _EXCUSES)}
    channels = tables[_DEFECTS].shape[1]

    def read(case: Case) -> Reading:
        return network.read(case.encoded, {**adapter, **tables}, case.watched, with_residuals=True)

    if defects:
        worst = np.array([_worst(each, 0, channels).mean(axis=0)[:channels] for each in map(read, defects)])
        sizes = np.linalg.norm(worst, axis=1) + 1e-6
        directions = worst / sizes[:, None]
        reached = [
            (read(case).residuals[..., :channels] @ directions.T).max(axis=(0, 1)) for case in (*good, *false_alarms)
        ]
        tables |= {
            _DEFECTS: directions,
            _FLOORS: np.max([_LEAST_FLOOR * sizes, *(_FLOOR_MARGIN * each for each in reached)], 0),
        }

    for case in false_alarms:
        for _ in range(_EXCUSE_ROUNDS):
            reading = read(case)
            if map_score(reading.anomaly_map, top_share) <= limit:
                break
            kind = int(reading.evidence.max(axis=(1, 2)).argmax())
            tables[_EXCUSES] = np.concatenate([tables[_EXCUSES], _worst(reading, kind, channels)])
    return tables


def _worst(reading: Reading, kind: int, channels: int) -> Floats:
    """The residuals of the patches that this kind of evidence finds worst, with the other kinds' channels zero."""
    rows, columns, width = reading.residuals.shape
    patches = np.argsort(resize(reading.evidence[kind], rows, columns), axis=None)[-_WORST_PATCHES:]
    kinds = np.searchsorted([channels, channels + 3], np.arange(width), side="right")
    return reading.residuals.reshape(-1, width)[patches] * (kinds == kind)
