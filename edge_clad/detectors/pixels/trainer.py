"""The paper's Inpaint: hide grid cells, paint them back, and compare the gradients of the two pictures."""

import copy
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import safetensors.torch
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from edge_clad.detectors.interface import Curriculum, Taught
from edge_clad.detectors.pixels.pix2pix import Generator, Pix2Pix, to_tensor
from edge_clad.imaging.files import Pixels
from edge_clad.imaging.masks import Watched
from edge_clad.runtime.graphs import Encoder, Floats, Network
from edge_clad.settings import PIX2PIX_SIDE_PX
from edge_clad.training.blur import blur
from edge_clad.training.export import export_graph, load_weights, require_parity, save_weights
from edge_clad.training.loop import train
from edge_clad.training.run import Run, watched_cells

CELLS_PX = (2, 4, 8, 16)
_SETS = 3
_SCALES = 4
_FRAME_PX = 2
_STABILISER = 0.0026
SIGMA_PX = 7


def grid_masks(cell_px: int, rng: np.random.Generator, side_px: int = PIX2PIX_SIDE_PX) -> Tensor:
    """(3, 1, side, side) bool: disjoint sets of cells that together hide every pixel."""
    cells = side_px // cell_px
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


class Inspecting(nn.Module):
    masks: Tensor

    def __init__(self, generator: Generator) -> None:
        super().__init__()
        self.generator = generator
        # Fixed masks: a photo gets the same score every time.
        self.register_buffer("masks", torch.stack([grid_masks(cell, np.random.default_rng(0)) for cell in CELLS_PX]))

    def painted(self, image: Tensor) -> Tensor:
        """For each size of cell, the image stitched from the parts that were hidden."""
        # One size at a time: all twelve passes at once would not stay in the cache.
        painted = torch.stack([(self.generator(image * (1 - masks)) * masks).sum(0) for masks in self.masks.float()])
        # A transposed convolution draws a frame around its picture, which would read as an edge.
        return F.pad(painted[..., _FRAME_PX:-_FRAME_PX, _FRAME_PX:-_FRAME_PX], (_FRAME_PX,) * 4, mode="replicate")

    def forward(self, features: Tensor) -> Tensor:
        image = features.permute(0, 3, 1, 2)
        distances = gradient_distance(image, self.painted(image))
        weights = torch.tensor(CELLS_PX).square().view(-1, 1, 1, 1)
        return blur((distances * (weights / weights.sum())).sum(0, keepdim=True), SIGMA_PX)[0, 0]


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
    for exported, reference in zip(Encoder(graph, 1)(view)[:2], module(tensor), strict=True):
        require_parity("encoder", exported, reference)
    return graph


def export_network(model: nn.Module, encoder: Encoder, view: Pixels, threads: int) -> tuple[bytes, bytes]:
    """The graph of a detector that works on pixels, and its adapter, which is empty."""
    features = torch.from_numpy((encoded := encoder(view)).features)
    graph = export_graph(model.cpu(), {"features": features}, ["anomaly_map"])
    with torch.no_grad():
        require_parity("detector", Network(graph, threads)(encoded, {}), model(features))
    return graph, safetensors.torch.save({})


class _Example(NamedTuple):
    view: Pixels
    is_replayed: bool
    mask: Watched | None


class PixelTrainer:
    def __init__(self, encoder: Encoder, checkpoint: bytes | None, run: Run) -> None:
        self._encoder, self._run, self.network = encoder, run, Pix2Pix(run)
        if checkpoint:
            load_weights(self.network, checkpoint)
        self._previous = copy.deepcopy(self.network.generator).eval() if run.settings.distils else None

    def learn(self, curriculum: Curriculum) -> Taught:
        mask_of = curriculum.masks.get
        old = {name: [_Example(view, True, mask_of(name)) for view in own] for name, own in curriculum.replay.items()}
        new = [_Example(view, False, mask_of(curriculum.task)) for view in curriculum.mixed(self._run)]
        train(self, new, old, self._run.settings.steps, "Training", self._run, curriculum.turns)
        return Taught()

    def step(self, batch: Sequence[_Example], rate: float) -> None:
        rng, targets = self._run.rng, to_tensor([each.view for each in batch], self._run.device)
        hidden = torch.stack([grid_masks(rng.choice(CELLS_PX), rng)[0] for _ in batch]).to(targets.device)
        inputs, replayed = targets * ~hidden, [index for index, each in enumerate(batch) if each.is_replayed]
        if self._previous and replayed:
            with torch.no_grad():
                targets[replayed] = self._previous(inputs[replayed])
        watched = torch.stack([watched_cells(each.mask, hidden.shape[2:], hidden.device)[..., 0] for each in batch])
        self.network.step(inputs, targets, rate, wanted=hidden & (watched > 0))

    def gradient(self, task: str, view: Pixels) -> Floats:
        generator, image = self.network.generator.eval(), to_tensor([view], self._run.device)
        hidden = grid_masks(CELLS_PX[-1], np.random.default_rng(0))[0].to(image.device)
        loss = F.l1_loss(generator(image * ~hidden), image)
        return torch.autograd.grad(loss, next(generator.up[-1].parameters()))[0].cpu().numpy()

    def export(self, task: str, view: Pixels) -> tuple[bytes, bytes]:
        return export_network(Inspecting(self.network.generator), self._encoder, view, self._run.threads)

    def checkpoint(self) -> bytes:
        return save_weights(self.network)
