"""What a detector is to the rest of the station. A `Detector` needs no torch; the `Trainer` that it makes does."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import cycle, islice
from typing import TYPE_CHECKING, ClassVar, NamedTuple, Protocol

from edge_clad.imaging.damage import Freedom, jitter
from edge_clad.imaging.files import Pixels
from edge_clad.imaging.masks import Watched
from edge_clad.runtime.graphs import Adapter, Encoded, Encoder, Floats, Network
from edge_clad.settings import Settings

if TYPE_CHECKING:
    from edge_clad.training.run import Run

MB = 10**6
ADAPTER_PREFIX = "adapter."

_MAX_REPEATS = 6
_COPIES_PER_CORRECTION = 8


@dataclass(frozen=True)
class Curriculum:
    """What one `learn` teaches."""

    task: str
    views: Sequence[Pixels]
    """The task's new ones, in random order."""
    groups: Sequence[int | None] = ()
    """For each view, the number of the physical part that it shows. None if the product has learned it before."""
    earlier: Sequence[Pixels] = ()
    """The task's own, replayed."""
    earlier_parts: int = 0
    """How many the task has learned before."""
    corrections: Sequence[Pixels] = ()
    """False alarms, which must pass from now on."""
    freedom: Freedom = "frame"
    replay: Mapping[str, Sequence[Pixels]] = field(default_factory=dict)
    """The other products' views."""
    turns: Mapping[str, int] = field(default_factory=dict)
    """How often each known product is replayed, beside the others. The default is once."""
    masks: Mapping[str, Watched] = field(default_factory=dict)
    """What counts of a product's view, where that is not all of it."""
    footprints: Mapping[str, Watched] = field(default_factory=dict)
    """Of located products: the patches that are encoded."""
    is_settled: bool = False
    """If so, the shared network stays as it is, only the task's adapter learns, and there is no `replay`."""

    def mixed(self, run: Run) -> list[Pixels]:
        """All of the task's views in one list, for a trainer that treats them alike."""
        views = list(self.earlier if run.settings.strategy == "gdumb" and self.earlier else self.views)
        if self.earlier and run.settings.strategy != "gdumb":
            # A handful of new views are repeated, lest the product's replayed ones drown them.
            views = [*views * min(max(1, len(self.earlier) // max(1, len(views))), _MAX_REPEATS), *self.earlier]
        # Each is one odd photo among many. Exact copies see that it passes, and shifted ones that its like do.
        count = max(len(self.corrections), min(_COPIES_PER_CORRECTION * len(self.corrections), len(views) // 2))
        copies = list(islice(cycle(self.corrections), count))
        return [*views, *copies, *(jitter(view, run.rng) for view in copies)]


@dataclass(frozen=True)
class Taught:
    """What a trainer that cross-fits has found out."""

    odd: frozenset[int] = frozenset()
    """Groups that stand far out from the rest, and were not learned."""
    held_out: Callable[[int], Adapter] | None = None
    """For a group, an adapter that has never seen it."""


class Case(NamedTuple):
    """A stored sample, ready for the network."""

    encoded: Encoded
    watched: Watched | None


@dataclass(frozen=True)
class Workload:
    """What the memory of a `learn` depends on, beside the settings."""

    threads: int
    views: int
    """Those trained on, new and replayed."""
    new_views: int
    tiles: int
    """How many the threads hold at once. 0 for a product that has none."""
    decoding_bytes: int
    codec_bytes: int
    """What training the replay codec takes."""
    has_replay: bool


class Trainer(Protocol):
    """Trains one network for all products, and an adapter for each."""

    def learn(self, curriculum: Curriculum) -> Taught: ...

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

    can_settle: ClassVar[bool] = False
    """Whether an adapter alone can learn a product, so that the shared network need not change."""
    cross_fits: ClassVar[bool] = False
    """Whether its trainer can score a photo that it learned as if it had not. If not, some photos are set aside."""
    same_part_distance: ClassVar[float] = 0.36
    """Photos whose features lie further apart, as a share of their length, never show one and the same part."""
    top_share: ClassVar[float] = 0.001
    """A score is the mean of this share of the map, where that is highest."""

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

    def part_view_shape(self, height: int, width: int, filled: float) -> tuple[int, int]:
        """Of the view of a part's crop, of which the part may fill this share."""
        return self.view_px, self.view_px

    def can_resume(self, adapter: Adapter) -> bool:
        """Whether training can go on from a stored adapter. If not, an update starts afresh from the replay store."""
        return True

    def corrected_tables(
        self,
        network: Network,
        adapter: Adapter,
        defects: Sequence[Case],
        false_alarms: Sequence[Case],
        good: Sequence[Case],
        limit: float,
    ) -> Adapter:
        """Changes to an adapter that make these defects stand out, and bring these false alarms under `limit`."""
        return {}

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
