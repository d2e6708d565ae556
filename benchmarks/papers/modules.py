"""The detectors and memories that no station would run, plugged into the product's `learn`."""

import copy
from collections.abc import Mapping, Sequence

import numpy as np
from torch import Tensor, nn

from benchmarks.papers.autoencoders import GenerativeCodec, LatentCodec
from benchmarks.papers.cells import CODEC_DETECTORS, Cell
from edge_clad.detectors.interface import Curriculum, Taught, Trainer
from edge_clad.detectors.pixels.pix2pix import Pix2Pix
from edge_clad.detectors.pixels.scale import ScaleCodec
from edge_clad.detectors.pixels.trainer import SIGMA_PX, export_network
from edge_clad.detectors.registry import detector_for
from edge_clad.imaging.files import Pixels
from edge_clad.learning.calibrate import calibrate
from edge_clad.learning.commit import commit
from edge_clad.learning.draft import Draft
from edge_clad.learning.prepare import Request, prepare
from edge_clad.learning.train import Modules, train
from edge_clad.replay.codecs import Codec, Recalled, ThumbnailCodec
from edge_clad.runtime.graphs import Encoder, Floats
from edge_clad.settings import PIX2PIX_SIDE_PX
from edge_clad.training.blur import blur
from edge_clad.training.run import Run
from edge_clad.work import Workers, silent

NETWORK_OF = {"cae": "cae", "vae": "vae", "generative": "vae", "scale": "sr", "degenerative": "sr"}
"""For each memory that has a network, the detector that is made of the same."""


class PlainCodec:
    """Three bytes a pixel and no header, so that the paper's budget holds exactly 40 of its images."""

    def __init__(self, side_px: int) -> None:
        self._side_px = side_px

    def encode(self, view: Pixels) -> bytes:
        return view.tobytes()

    def decode(self, data: bytes) -> Pixels:
        return np.frombuffer(data, np.uint8).reshape(self._side_px, self._side_px, 3)


def open_network(kind: str, weights: bytes | None, run: Run) -> LatentCodec | ScaleCodec:
    return ScaleCodec(weights, run) if kind == "sr" else LatentCodec(kind == "vae", weights, run)


def learn_views(draft: Draft, task: str, views: Sequence[Pixels], modules: Modules, threads: int) -> None:
    """The station's four stages, with these modules, no RAM plan, and whole frames as in the paper."""
    workers = Workers(threads, silent)
    batch = prepare(draft, Request(task, views, locate="off"), workers)
    calibrate(draft, workers, train(draft, batch, workers, modules))
    commit(draft, f"Learned {task}", threads)


class CellModules(Modules):
    """For one `learn`. Where memory and detector are the same kind of network they are one, as in the paper."""

    def __init__(self, cell: Cell) -> None:
        self._cell = cell
        self._shared: LatentCodec | ScaleCodec | None = None

    def codec(self, weights: bytes | None, run: Run) -> Codec:
        memory, settings = self._cell.memory, run.settings
        if memory in NETWORK_OF:
            network = open_network(NETWORK_OF[memory], weights, run)
            network = GenerativeCodec(True, weights, run) if memory == "generative" else network
            self._shared = network if NETWORK_OF[memory] == self._cell.detector else None
            return network
        if memory == "forty":
            return PlainCodec(detector_for(settings).view_px)
        return ThumbnailCodec(settings.thumbnail_px) if memory == "thumbnails" else super().codec(weights, run)

    def trainer(self, encoder: Encoder, checkpoint: bytes | None, adapters: Mapping[str, bytes], run: Run) -> Trainer:
        if self._cell.detector not in CODEC_DETECTORS:
            return super().trainer(encoder, checkpoint, adapters, run)
        codec = self._shared or open_network(self._cell.detector, checkpoint, run)
        return _CodecTrainer(codec, self._shared is not None, encoder, run)


class _CodecTrainer:
    """CAE, VAE and SR flag what their network does not hand back."""

    def __init__(self, codec: LatentCodec | ScaleCodec, has_learned: bool, encoder: Encoder, run: Run) -> None:
        self._codec, self._has_learned, self._encoder, self._run = codec, has_learned, encoder, run

    def learn(self, curriculum: Curriculum) -> Taught:
        if not self._has_learned:
            old = {
                name: [Recalled(self._codec.encode(view), view) for view in own]
                for name, own in curriculum.replay.items()
            }
            self._codec.learn(curriculum.views, old, curriculum.turns)
        return Taught()

    def gradient(self, task: str, view: Pixels) -> Floats:
        raise NotImplementedError("GSS is only measured with the Inpaint detectors")

    def export(self, task: str, view: Pixels) -> tuple[bytes, bytes]:
        model = _Difference(copy.deepcopy(self._codec.network), self._run.settings.thumbnail_px)
        return export_network(model, self._encoder, view, self._run.threads)

    def checkpoint(self) -> bytes:
        return self._codec.weights()


class _Difference(nn.Module):
    def __init__(self, network: nn.Module, thumbnail_px: int) -> None:
        super().__init__()
        self.network = network
        if isinstance(network, Pix2Pix):
            enlarge = nn.Upsample(PIX2PIX_SIDE_PX, mode="bicubic")
            self.network = nn.Sequential(nn.AvgPool2d(PIX2PIX_SIDE_PX // thumbnail_px), enlarge, network.generator)

    def forward(self, features: Tensor) -> Tensor:
        image = features.permute(0, 3, 1, 2)
        return blur((image - self.network(image)).square().mean(1, keepdim=True), SIGMA_PX)[0, 0]
