"""The paper's anomaly-detection module, as an update sees it."""

from collections.abc import Mapping, Sequence
from typing import Protocol

from torch import Tensor

from edge_clad.imaging.files import Pixels


class Detector(Protocol):
    """One network for all products. It is exported as two graphs: see `inference.graphs`."""

    def learn(self, task: str, views: Sequence[Pixels], replay: Mapping[str, Sequence[Pixels]]) -> None:
        """Learn `task` from its views, which come in random order, while replaying the other products."""
        ...

    def gradient(self, task: str, view: Pixels) -> Tensor:
        """Of the view's training loss, by the last shared layer's weights. GSS selects by it."""
        ...

    def export(self, task: str, view: Pixels) -> tuple[bytes, bytes]:
        """The network's graph and the product's adapter, once they agree with PyTorch on `view`."""
        ...

    def checkpoint(self) -> bytes: ...
