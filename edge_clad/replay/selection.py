"""Orders of merit among samples, each given as a row of numbers. The store evicts from the end."""

from typing import Any

import numpy as np
from numpy.typing import NDArray


def herding_order(descriptors: NDArray[Any]) -> list[int]:
    """iCaRL's: each next sample brings the mean of those chosen closest to the mean of all."""
    centred = descriptors - descriptors.mean(axis=0)
    products = centred @ centred.T
    cost, order = products.diagonal().copy(), []
    for _ in descriptors:
        order.append(best := int(cost.argmin()))
        cost += 2 * products[best]
        cost[best] = np.inf
    return order


def gss_order(gradients: NDArray[Any]) -> list[int]:
    """GSS-greedy's: a sample is worth less the higher its cosine with the gradient of any that is kept."""
    products = gradients @ gradients.T
    lengths = np.sqrt(products.diagonal()) + 1e-12
    cosines = products / np.outer(lengths, lengths)
    nearest, order = np.full(len(gradients), -1.0), []
    for _ in gradients:
        order.append(best := int(nearest.argmin()))
        nearest = np.maximum(nearest, cosines[best])
        nearest[best] = np.inf
    return order
