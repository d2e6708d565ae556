"""The paper's Inpaint: hide grid cells, paint them back, and compare the gradients of the two pictures."""

from collections.abc import Mapping, Sequence

import numpy as np
import safetensors.torch
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from edge_clad.imaging.files import Pixels
from edge_clad.inference.graphs import Encoder, Network
from edge_clad.learning.blur import blur
from edge_clad.learning.export import export_graph, load_weights, require_parity, save_weights
from edge_clad.learning.loop import train
from edge_clad.learning.pixels.pix2pix import Generator, Pix2Pix, to_tensor
from edge_clad.learning.workbench import Workbench
from edge_clad.settings import PIX2PIX_SIDE_PX

CELLS_PX = (2, 4, 8, 16)
_SETS = 3
_SCALES = 4
_STABILISER = 0.0026
_SIGMA_PX = 7


def grid_masks(cell_px: int, rng: np.random.Generator) -> Tensor:
    """(3, 1, side, side) bool: disjoint sets of cells that together hide every pixel."""
    cells = PIX2PIX_SIDE_PX // cell_px
    sets = (rng.permutation(cells**2) % _SETS).reshape(cells, cells).repeat(cell_px, 0).repeat(cell_px, 1)
    return torch.from_numpy(sets == np.arange(_SETS)[:, None, None, None])


def gradient_distance(images: Tensor, restored: Tensor) -> Tensor:
    """One minus gradient-magnitude similarity, on grey, averaged over four scales."""
    across = torch.tensor([[1.0, 0, -1]] * 3) / 3
    prewitt = torch.stack([across, across.T])[:, None]
    greys = [(each.mean(1, keepdim=True) + 1) / 2 for each in (images, restored)]
    distances = []
    for scale in range(_SCALES):
        a, b = (
            F.conv2d(F.pad(F.avg_pool2d(grey, 2**scale), (1,) * 4, mode="replicate"), prewitt)
            .square()
            .sum(1, keepdim=True)
            .sqrt()
            for grey in greys
        )
        distances.append(
            F.interpolate((a - b).square() / (a**2 + b**2 + _STABILISER), PIX2PIX_SIDE_PX, mode="bilinear")
        )
    return torch.stack(distances).mean(0)


class _Inspecting(nn.Module):
    masks: Tensor

    def __init__(self, generator: Generator) -> None:
        super().__init__()
        self.generator = generator
        # Fixed masks: a photo gets the same score every time.
        self.register_buffer("masks", torch.stack([grid_masks(cell, np.random.default_rng(0)) for cell in CELLS_PX]))

    def forward(self, features: Tensor) -> Tensor:
        image, masks = features.permute(0, 3, 1, 2), self.masks.float()
        painted = self.generator((image * (1 - masks)).flatten(0, 1)).view(len(CELLS_PX), _SETS, *image.shape[1:])
        distances = gradient_distance(image, (painted * masks).sum(1))
        weights = torch.tensor(CELLS_PX).square().view(-1, 1, 1, 1)
        return blur((distances * (weights / weights.sum())).sum(0, keepdim=True), _SIGMA_PX)[0, 0]


class _PixelEncoder(nn.Module):
    """The features are the pixels. The descriptor is a soft histogram of each colour, and a 4x4 thumbnail."""

    def forward(self, view: Tensor) -> tuple[Tensor, Tensor]:
        features = view[None].float() / 127.5 - 1
        small = F.avg_pool2d(features.permute(0, 3, 1, 2), 4)
        histograms = (1 - (small.view(3, -1, 1) - torch.linspace(-1, 1, 9)).abs() * 4).relu().mean(1)
        return features, torch.cat([histograms.flatten(), F.avg_pool2d(small, PIX2PIX_SIDE_PX // 16).flatten() / 7])


def build_pixel_encoder(view: Pixels) -> bytes:
    module, tensor = _PixelEncoder(), torch.tensor(view)
    graph = export_graph(module, {"view": tensor}, ["features", "descriptor"])
    for exported, reference in zip(Encoder(graph, 1)(view), module(tensor), strict=True):
        require_parity("encoder", exported, reference)
    return graph


class PixelDetector:
    def __init__(self, encoder: Encoder, checkpoint: bytes | None, bench: Workbench) -> None:
        self._encoder, self._bench, self._network = encoder, bench, Pix2Pix(bench)
        if checkpoint:
            load_weights(self._network, checkpoint)

    def learn(self, task: str, views: Sequence[Pixels], replay: Mapping[str, Sequence[Pixels]]) -> None:
        train(self, views, replay, self._bench.settings.steps, "Training", self._bench)

    def step(self, batch: Sequence[Pixels], rate: float) -> None:
        rng, images = self._bench.rng, to_tensor(batch, self._bench.device)
        hidden = torch.stack([grid_masks(rng.choice(CELLS_PX), rng)[0] for _ in batch]).to(images.device)
        self._network.step(images * ~hidden, images, rate)

    def export(self, task: str, view: Pixels) -> tuple[bytes, bytes]:
        model, features = _Inspecting(self._network.generator).cpu(), self._encoder(view).features
        graph = export_graph(model, {"features": torch.from_numpy(features)}, ["anomaly_map"])
        with torch.no_grad():
            require_parity(
                "inpainter", Network(graph, self._bench.threads)(features, {}), model(torch.from_numpy(features))
            )
        return graph, safetensors.torch.save({})

    def checkpoint(self) -> bytes:
        return save_weights(self._network)
