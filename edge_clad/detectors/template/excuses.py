"""Make a product's false alarms pass, without training and without torch."""

from collections.abc import Sequence

import numpy as np

from edge_clad.detectors.interface import ADAPTER_PREFIX, Case
from edge_clad.runtime.graphs import Adapter, Network

EXCUSES = f"{ADAPTER_PREFIX}excuses"

_MOST_EXCUSES = 1536
_PER_ROUND = 16
_ROUNDS = 12


def excuses_for(network: Network, adapter: Adapter, false_alarms: Sequence[Case], limit: float) -> Adapter:
    """The table, worked out afresh. It takes in a false alarm's worst cells until none lies over `limit`."""
    table = np.zeros_like(adapter[EXCUSES][:1])
    for case in false_alarms:
        for _ in range(_ROUNDS):
            reading = network.read(case.encoded, {**adapter, EXCUSES: table}, case.watched, with_residuals=True)
            worst = np.argsort(reading.anomaly_map, axis=None)[-_PER_ROUND:]
            worst = worst[reading.anomaly_map.flat[worst] > limit]
            if not len(worst) or len(table) + len(worst) > _MOST_EXCUSES:
                break
            table = np.concatenate([table, reading.residuals.reshape(-1, table.shape[1])[worst]])
    return {EXCUSES: table}
