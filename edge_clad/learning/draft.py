"""A change to the station that is being worked out. Nothing is stored until it is committed."""

from functools import cache, cached_property, lru_cache
from itertools import islice
from typing import Any

import numpy as np

from edge_clad.detectors.registry import detector_for
from edge_clad.imaging.files import Pixels
from edge_clad.imaging.masks import Watched
from edge_clad.inference.engine import Engine
from edge_clad.inference.framing import Framing
from edge_clad.inference.inspector import Inspector
from edge_clad.inference.scoring import Scorer
from edge_clad.replay.store import ReplayStore
from edge_clad.runtime.graphs import Encoded, Encoder, Network, load_adapter
from edge_clad.storage.database import Writer
from edge_clad.storage.manifest import Manifest, Models, Product


class RememberingEncoder(Encoder):
    """Encodes a batch's views only once, though several stages need their features."""

    def __init__(self, graph: bytes) -> None:
        super().__init__(graph, threads=1)  # Photos are spread over the cores.
        self._remembered: dict[int, tuple[Pixels, Encoded]] = {}

    def __call__(self, view: Pixels, footprint: Watched | None = None) -> Encoded:
        return self._remembered[id(view)][1] if id(view) in self._remembered else super().__call__(view, footprint)

    def remember(self, view: Pixels, footprint: Watched | None) -> Encoded:
        """Its features are kept in float16."""
        encoded = self(view, footprint)
        self._remembered[id(view)] = view, encoded._replace(features=encoded.features.astype(np.float16, copy=False))
        return self._remembered[id(view)][1]


class Draft:
    def __init__(self, stored: Writer, manifest: Manifest) -> None:
        """`manifest` is the station's, with the budget and, for a first `learn`, the models that were asked for."""
        self.stored, self.before, self.manifest = stored, stored.manifest(), manifest
        self.settings = manifest.settings
        """The settings that every stage reads. A plan may lower their counts, for this change alone."""
        self.detector = detector_for(self.settings)
        self.store = self.store_before = ReplayStore(stored.all_samples(), manifest.budget_bytes, self.settings)
        self._can_resume = cache(lambda digest: self.detector.can_resume(load_adapter(stored.blob(digest))))
        self._network = lru_cache(2)(lambda digest: Network(stored.blob(digest), 1))

    @property
    def models(self) -> Models:
        return self.manifest.require_models()

    @cached_property
    def encoder(self) -> RememberingEncoder:
        return RememberingEncoder(self.stored.blob(self.models.encoder))

    def framing(self, task: str) -> Framing:
        return Framing.load(self.manifest.product(task), self.detector, self.stored.blob)

    def scorer(self, product: Product) -> Scorer:
        framing = Framing.load(product, self.detector, self.stored.blob)
        return Scorer.load(framing, self._network(product.network), self.stored.blob)

    def can_resume(self, product: Product) -> bool:
        """Whether it has an adapter that fits the network that is trained today."""
        return bool(product.adapter) and self._can_resume(product.adapter)

    def is_settled(self, task: str) -> bool:
        """Whether so many other products rely on the shared network that it no longer learns.

        From then on a `learn` leaves their models alone, and its cost does not grow with their number.
        """
        if not self.detector.can_settle or self.settings.strategy == "gdumb":
            return False
        others = (each for each in self.manifest.products if each.name != task and self.can_resume(each))
        return any(islice(others, self.settings.settles_at - 1, None))

    def inspector(self) -> Inspector:
        """Of the products that have been learned, as they stand in the draft."""
        learned = tuple(product for product in self.manifest.products if product.network)
        return Inspector(self.manifest.model_copy(update={"products": learned}), Engine(self.encoder), self.stored.blob)

    def trained_on(self, task: str) -> set[str]:
        """The photos' fingerprints."""
        digest = self.manifest.product(task).trained
        return set(self.stored.blob(digest).decode().split()) if digest else set()

    def is_unchanged(self) -> bool:
        """What a station has never been given, such as its budget, counts as changed once it is."""
        old, new = (each.model_dump(exclude_unset=True) for each in (self.before, self.manifest))
        return old == new and self.store.samples == self.store_before.samples

    def change_models(self, **changes: Any) -> None:
        self.manifest = self.manifest.model_copy(update={"models": self.models.model_copy(update=changes)})

    def change_product(self, task: str, **changes: Any) -> None:
        self.manifest = self.manifest.with_products([self.manifest.product(task).model_copy(update=changes)])

    def change_located(self, task: str, **changes: Any) -> None:
        located = self.manifest.product(task).located
        self.change_product(task, located=located and located.model_copy(update=changes))
