"""Everything about a station but its bulk: models stand here as the SHA-256 of their blobs."""

from collections.abc import Iterable, Mapping
from typing import TypeVar

from pydantic import ConfigDict, PositiveFloat

from edge_clad.errors import EdgeCladError
from edge_clad.settings import DEFAULT_BUDGET_BYTES, Frozen, Settings

Digest = str
Found = TypeVar("Found")

DEFAULT_FALSE_REJECTS = 0.01


def find_task(name: str, tasks: Mapping[str, Found]) -> Found:
    if name not in tasks:
        known = ", ".join(map(repr, tasks)) or "none yet"
        raise EdgeCladError(f"there is no task {name!r}: this station knows {known}")
    return tasks[name]


class Look(Frozen):
    """Where one batch of a product's photos lies among image descriptors."""

    model_config = ConfigDict(ser_json_bytes="base64", val_json_bytes="base64")

    centre: bytes
    """Little-endian float16."""
    radius: float


class Product(Frozen):
    name: str
    photos: int
    tiles: int
    looks: tuple[Look, ...]

    network: Digest
    """The version of the shared network that inspects it: the newest, unless the guard held it back."""
    adapter: Digest
    """Its own inputs to that network."""

    unit: PositiveFloat
    """The network's score for a typical good part. Scores are divided by it, so thresholds outlive updates."""
    good_scores: dict[str, float]
    """Of original photos that training never saw, by fingerprint: a photo given twice counts once."""
    false_rejects: float = DEFAULT_FALSE_REJECTS
    fixed_threshold: float | None = None


class Models(Frozen):
    """What the products share."""

    preset: str
    settings: Settings
    encoder: Digest
    """View to features and descriptor, in the precision that is in use."""
    float_encoder: Digest
    network: Digest
    checkpoint: Digest
    """The newest network's weights, from which the next `learn` goes on."""
    restorer: Digest | None = None
    """The weights of SCALE's network."""


class Manifest(Frozen):
    budget_bytes: int = DEFAULT_BUDGET_BYTES
    models: Models | None = None
    products: tuple[Product, ...] = ()

    def product(self, name: str) -> Product:
        return find_task(name, {product.name: product for product in self.products})

    def with_products(self, changed: Iterable[Product]) -> "Manifest":
        """Replace products by name, and append those that are new."""
        products = {product.name: product for product in (*self.products, *changed)}
        return self.model_copy(update={"products": tuple(products.values())})

    def inspection_blobs(self) -> set[Digest]:
        own = {digest for product in self.products for digest in (product.network, product.adapter)}
        return own | {self.models.encoder} if self.models else own

    def blobs(self) -> set[Digest]:
        if not (models := self.models):
            return set()
        spare = (models.float_encoder, models.network, models.checkpoint, models.restorer)
        return self.inspection_blobs() | {digest for digest in spare if digest}
