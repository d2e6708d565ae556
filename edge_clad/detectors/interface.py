"""What a detector is to the rest of the station. A `Detector` needs no torch; the `Trainer` that it makes does."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Protocol

from edge_clad.imaging.files import Pixels
from edge_clad.imaging.masks import Watched
from edge_clad.runtime.graphs import Encoder, Floats
from edge_clad.settings import Settings

if TYPE_CHECKING:
    from edge_clad.training.run import Run

MB = 10**6


@dataclass(frozen=True)
class Curriculum:
    """What one `learn` teaches."""

    task: str
    views: Sequence[Pixels]
    """The task's, in random order."""
    replay: Mapping[str, Sequence[Pixels]] = field(default_factory=dict)
    """The other products' views."""
    turns: Mapping[str, int] = field(default_factory=dict)
    """How often each known product is replayed, beside the others. The default is once."""
    masks: Mapping[str, bytes] = field(default_factory=dict)
    """Of the products that have one."""


@dataclass(frozen=True)
class Workload:
    """What the memory of a `learn` depends on, beside the settings."""

    threads: int
    views: int
    """Those trained on, new and replayed."""
    tiles: int
    """How many the threads hold at once. 0 for a product that has none."""
    decoding_bytes: int
    codec_bytes: int
    """What training the replay codec takes."""
    has_replay: bool


class Trainer(Protocol):
    """Trains one network for all products, and an adapter for each."""

    def learn(self, curriculum: Curriculum) -> None: ...

    def gradient(self, task: str, view: Pixels) -> Floats:
        """Of the view's training loss, by the last shared layer's weights. GSS selects by it."""
        ...

    def export(self, task: str, view: Pixels) -> tuple[bytes, bytes]:
        """The network's graph and the product's adapter, once they agree with PyTorch on `view`."""
        ...

    def checkpoint(self) -> bytes: ...


@dataclass(frozen=True)
class Detector(ABC):
    """It is exported as two graphs: see `runtime.graphs`."""

    settings: Settings

    @property
    @abstractmethod
    def view_px(self) -> int:
        """The side of a square photo's view."""

    @property
    @abstractmethod
    def patch_px(self) -> int:
        """The side, in the view, of the smallest area that it judges."""

    @property
    @abstractmethod
    def view_grid(self) -> tuple[int, int, int]:
        """For the standalone graph: a view is made of cells of this side, about this many, and at most this many."""

    @property
    @abstractmethod
    def outlier_limits(self) -> tuple[float, float]:
        """An outlier's neighbours are so many times further away than is usual, and at least so far."""

    @abstractmethod
    def view(self, image: Pixels) -> Pixels:
        """The picture as the encoder takes it."""

    def small_view(self, image: Pixels) -> Pixels:
        """A view that the encoder takes in a few milliseconds."""
        return self.view(image)

    def describe(self, view: Pixels, encoder: Encoder, watched: Watched | None) -> Floats:
        """A quick descriptor, by which the photos of a batch are compared."""
        return encoder(self.small_view(view)).descriptor

    @abstractmethod
    def learning_bytes(self, load: Workload) -> int:
        """An upper bound on the memory of a `learn`, without the views themselves."""

    @abstractmethod
    def build_encoders(self, backbone: str, views: Sequence[Pixels], run: Run) -> tuple[bytes, bytes]:
        """The encoder's graph to use, and the float one."""

    @abstractmethod
    def trainer(self, encoder: Encoder, checkpoint: bytes | None, adapters: Mapping[str, bytes], run: Run) -> Trainer:
        """`adapters` are the known products'."""
