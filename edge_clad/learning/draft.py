"""A change to the station that is being worked out. Nothing is stored until it is committed."""

from functools import cached_property
from typing import Any

from edge_clad.detectors.registry import detector_for
from edge_clad.inference.engine import Engine
from edge_clad.inference.inspector import Inspector
from edge_clad.replay.store import ReplayStore
from edge_clad.runtime.graphs import Encoder
from edge_clad.storage.database import Writer
from edge_clad.storage.manifest import Manifest, Models


class Draft:
    def __init__(self, stored: Writer, manifest: Manifest) -> None:
        """`manifest` is the station's, with the budget and, for a first `learn`, the models that were asked for."""
        self.stored, self.before, self.manifest = stored, stored.manifest(), manifest
        self.settings = manifest.settings
        """The settings that every stage reads. A plan may lower their counts, for this change alone."""
        self.detector = detector_for(self.settings)
        self.store = self._store_before = ReplayStore(stored.all_samples(), manifest.budget_bytes, self.settings)

    @property
    def models(self) -> Models:
        return self.manifest.require_models()

    @cached_property
    def encoder(self) -> Encoder:
        """On one core, since photos are spread over the cores."""
        return Encoder(self.stored.blob(self.models.encoder), threads=1)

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
        return old == new and self.store.samples == self._store_before.samples

    def change_models(self, **changes: Any) -> None:
        self.manifest = self.manifest.model_copy(update={"models": self.models.model_copy(update=changes)})

    def change_product(self, task: str, **changes: Any) -> None:
        self.manifest = self.manifest.with_products([self.manifest.product(task).model_copy(update=changes)])
