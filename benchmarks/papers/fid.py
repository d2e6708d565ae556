"""Fréchet Inception Distance. Inception-v3 is written out here, since timm cannot be had without torchvision."""

from collections.abc import Sequence
from functools import cache
from typing import Any

import numpy as np
import safetensors.torch
import torch
import torch.nn.functional as F
from huggingface_hub import hf_hub_download
from numpy.typing import NDArray
from torch import Tensor

from edge_clad.detectors.pixels.pix2pix import to_tensor
from edge_clad.imaging.files import Pixels
from edge_clad.imaging.views import resize
from edge_clad.training.optimiser import fast_precision

_SIDE_PX = 299
_BATCH = 4


def frechet_distance(real: NDArray[Any], made: NDArray[Any]) -> float:
    """Between two sets of rows. Exact also for fewer rows than columns, where a matrix square root is not."""
    a, b = ((rows - rows.mean(axis=0, dtype=float)) / max(1, len(rows) - 1) ** 0.5 for rows in (real, made))
    shift = real.mean(axis=0, dtype=float) - made.mean(axis=0, dtype=float)
    return float(shift @ shift + np.square(a).sum() + np.square(b).sum() - 2 * np.linalg.norm(a @ b.T, "nuc"))


def inception_features(images: Sequence[Pixels], device: torch.device) -> NDArray[Any]:
    """(images, 2048)."""
    resized = [resize(image, _SIDE_PX, _SIDE_PX) for image in images]
    with torch.no_grad(), fast_precision(device):
        batches = [_inception(to_tensor(resized[at : at + _BATCH], device)) for at in range(0, len(images), _BATCH)]
    return torch.cat(batches).cpu().numpy()


@cache
def _layers(device: torch.device) -> dict[str, tuple[Tensor, Tensor]]:
    """Each convolution's weight and bias, with its batch norm folded in."""
    stored = safetensors.torch.load_file(hf_hub_download("timm/inception_v3.tv_in1k", "model.safetensors"), str(device))
    layers = {}
    for name in (key.removesuffix(".conv.weight") for key in stored if key.endswith(".conv.weight")):
        gain = stored[f"{name}.bn.weight"] * (stored[f"{name}.bn.running_var"] + 1e-3).rsqrt()
        weight = (stored[f"{name}.conv.weight"] * gain.view(-1, 1, 1, 1)).contiguous(memory_format=torch.channels_last)
        layers[name] = weight, stored[f"{name}.bn.bias"] - gain * stored[f"{name}.bn.running_mean"]
    return layers


def _inception(x: Tensor) -> Tensor:
    layers = _layers(x.device)

    def convolve(x: Tensor, name: str, stride: int = 1, padded: bool = True) -> Tensor:
        weight, bias = layers[name]
        padding = [side // 2 for side in weight.shape[2:]] if padded and stride == 1 else 0
        return F.conv2d(x, weight, bias, stride, padding).relu_()

    def branch(x: Tensor, prefix: str, stride: int) -> Tensor:
        """A branch's layers follow in the order of their names. Those that end in a and b stand side by side."""
        names = sorted(name for name in layers if name == prefix or name.startswith(f"{prefix}_"))
        forks = [name for name in names if name[-1] in "ab"]
        for name in (name for name in names if name not in forks):
            x = convolve(x, name, stride if name == names[-1] else 1)
        return torch.cat([convolve(x, name) for name in forks], 1) if forks else x

    x = convolve(convolve(convolve(x, "Conv2d_1a_3x3", 2), "Conv2d_2a_3x3", padded=False), "Conv2d_2b_3x3")
    x = F.max_pool2d(convolve(convolve(F.max_pool2d(x, 3, 2), "Conv2d_3b_1x1"), "Conv2d_4a_3x3", padded=False), 3, 2)
    for blocks, branches in (
        ("5b 5c 5d", "1x1 5x5 3x3dbl"),
        ("6a", "3x3 3x3dbl"),
        ("6b 6c 6d 6e", "1x1 7x7 7x7dbl"),
        ("7a", "3x3 7x7x3"),
        ("7b 7c", "1x1 3x3 3x3dbl"),
    ):
        for block in blocks.split():
            prefix, halves = f"Mixed_{block}.branch", block.endswith("a")
            pooled = F.max_pool2d(x, 3, 2) if halves else convolve(F.avg_pool2d(x, 3, 1, 1), f"{prefix}_pool")
            x = torch.cat([*(branch(x, prefix + each, 2 if halves else 1) for each in branches.split()), pooled], 1)
    return x.float().mean((2, 3))
