"""Muon for matrices and AdamW for the rest. It gets as far as AdamW alone in far fewer steps."""

from collections import defaultdict
from collections.abc import Iterable
from typing import Any

import torch
from torch import Tensor, nn
from torch.optim.adamw import adamw

_MOMENTUM = 0.9
_ADAM_RATE = 4e-3


def fast_precision(device: torch.device) -> torch.autocast:
    """bfloat16 where the hardware has it. Where it is emulated it is far slower than float32."""
    native = torch.cuda.is_bf16_supported(False) if device.type == "cuda" else torch.cpu._is_avx512_bf16_supported()
    return torch.autocast(device.type, torch.bfloat16, enabled=native)


class Adam:
    """Through torch's function, since its optimiser classes import the compiler: 90 MB, and a second."""

    def __init__(self, parameters: Iterable[nn.Parameter], peak_rate: float, beta1: float, decay: float) -> None:
        self._peak_rate, self._beta1, self._decay = peak_rate, beta1, decay
        self._state = {
            each: (torch.zeros_like(each), torch.zeros_like(each), each.new_zeros(())) for each in parameters
        }

    def step(self, loss: Tensor, rate: float) -> None:
        for each in self._state:
            each.grad = None
        loss.backward()
        rows = [(each, each.grad, *state) for each, state in self._state.items() if each.grad is not None]
        weights, gradients, means, squares, steps = map(list, zip(*rows, strict=True))
        options: dict[str, Any] = {
            "beta1": self._beta1,
            "beta2": 0.999,
            "eps": 1e-8,
            "amsgrad": False,
            "maximize": False,
        }
        with torch.no_grad():
            adamw(
                *(weights, gradients, means, squares, [], steps),
                fused=True,
                lr=self._peak_rate * rate,
                weight_decay=self._decay,
                **options,
            )


class Optimiser:
    """torch.optim.Muon would do, but it is missing from Jetson builds and always works in bfloat16."""

    def __init__(self, parameters: Iterable[nn.Parameter], matrix_rate: float) -> None:
        self._rate = matrix_rate
        by_shape: dict[tuple[int, ...], list[nn.Parameter]] = defaultdict(list)
        for parameter in parameters:
            is_matrix = parameter.ndim > 1 and min(parameter.shape[:2]) > 3
            by_shape[tuple(_wide(parameter).shape) if is_matrix else ()].append(parameter)
        self._adam = Adam(by_shape.pop(()), _ADAM_RATE, beta1=0.9, decay=0.01)
        self._matrices = [(group, group[0].new_zeros(len(group), *shape)) for shape, group in by_shape.items()]

    def step(self, loss: Tensor, rate: float) -> None:
        self._adam.step(loss, rate)
        with torch.no_grad():
            for group, momentum in self._matrices:
                gradients = torch.stack([_wide(_gradient(each)) for each in group])
                momentum.mul_(_MOMENTUM).add_(gradients)
                for matrix, update in zip(group, _orthogonalise(gradients + _MOMENTUM * momentum), strict=True):
                    tallness = len(matrix) / len(update)
                    update = (update.T if tallness > 1 else update).reshape(matrix.shape)
                    matrix.sub_(update, alpha=self._rate * rate * tallness**0.5)
                    matrix.grad = None


def _gradient(weight: Tensor) -> Tensor:
    """A batch may hold no example of the product that a weight belongs to."""
    return torch.zeros_like(weight) if weight.grad is None else weight.grad


def _wide(weight: Tensor) -> Tensor:
    """A convolution's kernel counts as a matrix too."""
    matrix = weight.flatten(1)
    return matrix.T if matrix.shape[0] > matrix.shape[1] else matrix


def _orthogonalise(matrices: Tensor) -> Tensor:
    """Newton-Schulz steps, with Keller Jordan's coefficients, push every singular value towards 1."""
    x = matrices / (matrices.norm(dim=(1, 2), keepdim=True) + 1e-7)
    with fast_precision(x.device):
        for _ in range(4):
            gram = x @ x.mT
            x = torch.baddbmm(x, torch.baddbmm(gram, gram, gram, beta=-4.775, alpha=2.0315), x, beta=3.4445)
    return x
