"""Everything about a station but its bulk: models stand here as the SHA-256 of their blobs."""

from collections.abc import Callable, Iterable
from typing import Literal

from pydantic import ConfigDict, Field, PositiveFloat

from edge_clad.errors import EdgeCladError, find_task
from edge_clad.settings import DEFAULT_BUDGET_BYTES, Frozen, Settings

Digest = str
ReadBlob = Callable[[Digest], bytes]
Tile = tuple[int, int, int]
"""A photo's height and width, and the number of one of its tiles."""
Placement = tuple[float, ...]
"""A 2x3 matrix, row by row, from a part's crop to its frame, both taken as one pixel large."""

DEFAULT_FALSE_REJECTS = 0.01
UNTRAINED: Digest = ""
"""In place of a model that the `learn` under way has yet to make. It is never stored."""


class Cluster(Frozen):
    """Where one batch of a product's photos lies among image descriptors."""

    model_config = ConfigDict(ser_json_bytes="base64", val_json_bytes="base64")

    centre: bytes
    """Little-endian float16."""
    radius: float


class Origin(Frozen):
    """Where in its photo a sample lay."""

    tile: Tile | None = None
    placement: Placement | None = None


class Defect(Origin):
    """What is known of a confirmed defect, beside its score."""

    name: str
    silhouette: Digest | None = None
    """A PNG of a located part's outline, which its sample does not give."""


class Located(Frozen):
    """How a product's parts are found and cut out."""

    locator: Digest
    view_shape: tuple[int, int]
    shape: Digest = UNTRAINED
    """The model of its outline."""
    shape_gain: float = 0.0
    """It brings the outline's deviation to the scale of the network's scores."""
    placement: Placement | None = None
    """Where its parts lie, if they keep to one place."""


class Product(Frozen):
    name: str
    photos: int = 0
    tiles: int
    depth_bits: Literal[12, 16] | None = None
    """How many bits of its 16-bit files are in use. None until it has been learned from such files."""
    trained: Digest | None = None
    """The fingerprints of the photos that it was trained on, one a line. None if there is no record."""
    clusters: tuple[Cluster, ...] = ()
    glances: tuple[Cluster, ...] = ()
    """Where its whole frames lie among tiny thumbnails. Empty if that is not known of every batch."""
    located: Located | None = None
    """None if whole frames are judged."""
    least_sharpness: float = 0.0
    """Below it, a picture is too blurred to judge."""

    network: Digest = UNTRAINED
    """The version of the shared network that inspects it: the newest, unless the guard held it back."""
    adapter: Digest = UNTRAINED
    """Its own inputs to that network."""

    top_share: float = 0.001
    """A score is the mean of this share of the map, where that is highest."""
    typical_score: PositiveFloat = 1.0
    """The network's score for a typical good part. Scores are divided by it, so thresholds outlive updates."""
    good_scores: dict[str, float] = Field(default_factory=dict)
    """One for each good part, by fingerprint, from models that had not seen it."""
    is_cross_fitted: bool = False
    """Whether every part gave such a score. If not, only a few that were set aside did."""
    false_rejects: float = DEFAULT_FALSE_REJECTS
    fixed_threshold: float | None = None
    defect_scores: dict[str, float] = Field(default_factory=dict)
    """Of confirmed defects, by fingerprint."""
    defects: dict[str, Defect] = Field(default_factory=dict)
    ignore: Digest | None = None
    """A PNG, white where the frame is not inspected."""
    part_ignore: Digest | None = None
    """The same over the aligned part."""
    reference_score: float | None = None
    """The network's raw score for the reference features."""

    @property
    def masks(self) -> tuple[Digest | None, Digest | None]:
        return self.ignore, self.part_ignore

    @property
    def scoring_models(self) -> tuple[object, ...]:
        """All that its raw scores depend on, beside the encoder."""
        return self.network, self.adapter, self.masks, self.tiles, self.top_share, self.located

    def own_blobs(self) -> set[Digest]:
        """What inspects it, beside the encoder and the network."""
        finders = (self.located.locator, self.located.shape) if self.located else ()
        return {digest for digest in (self.adapter, *self.masks, *finders) if digest}

    def on_models(self, network: Digest, adapter: Digest) -> "Product":
        return self.model_copy(update={"network": network, "adapter": adapter, "reference_score": None})


class Models(Frozen):
    """What the products share."""

    preset: str
    settings: Settings
    encoder: Digest = UNTRAINED
    """View to features and descriptor, in the precision that is in use."""
    float_encoder: Digest = UNTRAINED
    network: Digest = UNTRAINED
    checkpoint: Digest = UNTRAINED
    """The newest network's weights, from which the next `learn` goes on."""
    restorer: Digest | None = None
    """The weights of SCALE's network."""
    reference: Digest | None = None
    """A drawn view and its features, by which a provider is proved."""


class Manifest(Frozen):
    budget_bytes: int = DEFAULT_BUDGET_BYTES
    limit_bytes: int | None = None
    """On all that the station stores. It belongs to the machine, so no bundle carries it."""
    models: Models | None = None
    products: tuple[Product, ...] = ()

    @property
    def settings(self) -> Settings:
        return self.models.settings if self.models else Settings()

    @property
    def names(self) -> list[str]:
        return [product.name for product in self.products]

    def require_models(self) -> Models:
        if not self.models:
            raise EdgeCladError("this station knows no product yet: run `edge-clad learn --task NAME FOLDER`")
        return self.models

    def product(self, name: str) -> Product:
        return find_task(name, {product.name: product for product in self.products})

    def with_products(self, changed: Iterable[Product]) -> "Manifest":
        """Replace products by name, and append those that are new."""
        products = {product.name: product for product in (*self.products, *changed)}
        return self.model_copy(update={"products": tuple(products.values())})

    def inspection_blobs(self) -> set[Digest]:
        shared = (self.models.encoder, self.models.reference) if self.models else ()
        own = (digest for each in self.products for digest in (each.network, *each.own_blobs()))
        return {digest for digest in (*shared, *own) if digest}

    def blobs(self) -> set[Digest]:
        if not (models := self.models):
            return set()
        spare = (
            models.float_encoder,
            models.network,
            models.checkpoint,
            models.restorer,
            *(each.trained for each in self.products),
            *(defect.silhouette for each in self.products for defect in each.defects.values()),
        )
        return self.inspection_blobs() | {digest for digest in spare if digest}

    def describe(self, digest: Digest) -> str:
        """A blob's name, for people."""
        owners = (
            [(f" of {each.name!r}", each) for each in self.products]
            + [(f" of {each.name!r}", each.located or ()) for each in self.products]
            + [("", self.models or ())]
        )
        parts = (f"the {key.replace('_', ' ')}{of}" for of, owner in owners for key, value in owner if value == digest)
        return next(parts, f"the earlier model {digest[:12]}")
