"""A Gaussian blur that exports to ONNX."""

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor


def blur(maps: Tensor, sigma: float) -> Tensor:
    """Over (batch, 1, rows, columns). The border does not fade, so a defect there scores as it would elsewhere."""
    reach = round(2.5 * sigma)
    taps = np.exp(-(np.arange(-reach, reach + 1, dtype=np.float32) ** 2) / (2 * sigma**2))
    taps = (taps / taps.sum())[None, None, None]
    maps = F.pad(maps, (reach,) * 4, mode="replicate")
    return F.conv2d(F.conv2d(maps, torch.tensor(taps)), torch.tensor(taps.swapaxes(2, 3)))
