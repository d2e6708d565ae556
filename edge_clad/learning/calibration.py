"""Set and keep each product's scale of scores, always through the graphs that will inspect."""

from collections.abc import Iterable, Sequence
from functools import cache

import numpy as np

from edge_clad.imaging.files import Pixels, read_image
from edge_clad.inference.graphs import Encoder, Network, load_adapter
from edge_clad.inference.recognition import fit_look
from edge_clad.inference.scoring import encode_tiles, map_score, score_tiles
from edge_clad.learning.photos import Batch, Photo
from edge_clad.learning.workbench import Workbench
from edge_clad.parallel import ordered_map
from edge_clad.storage.database import Reader
from edge_clad.storage.manifest import Digest, Look, Product

_LOOK_PHOTOS = 24

# The guard moves a product to a new network only if its check samples score no higher on average,
# and none moves far from the rest: either would change verdicts on a running line.
_MAX_RISE = 1.01
_MAX_SCATTER = 0.01


class Calibrator:
    def __init__(self, stored: Reader, encoder: Encoder, bench: Workbench) -> None:
        self._encoder, self._bench = encoder, bench
        self._network = cache(lambda digest: Network(stored.blob(digest), 1))
        self._adapter = lambda digest: load_adapter(stored.blob(digest))

    def look(self, batch: Batch) -> Look:
        views = [photo.view for photo in (batch.training + batch.check)[:_LOOK_PHOTOS]]
        return fit_look([each.descriptor for each in ordered_map(self._encoder, views, self._bench.threads)])

    def scores(self, photos: Sequence[Photo], network: Digest, adapter: Digest, tiles: int) -> list[float]:
        """Of originals, since a stored copy scores differently from a camera's frame."""
        run, weights = self._network(network), self._adapter(adapter)

        def score(photo: Photo) -> float:
            image = read_image(photo.source)
            features = encode_tiles(image, tiles, self._encoder, self._bench.settings)
            return score_tiles(
                features, lambda tile: run(tile, weights), image.shape[0], image.shape[1], tiles
            )[1]

        return self._bench.each("Calibrating", score, photos)

    def moved(
        self, product: Product, checks: Iterable[Pixels], network: Digest, adapter: Digest, guard: bool
    ) -> Product:
        """The product on a newer network, its unit moved by as much as the scores of its check samples moved."""
        versions = [
            (self._network(n), self._adapter(a))
            for n, a in ((product.network, product.adapter), (network, adapter))
        ]

        def log_ratio(view: Pixels) -> float:
            features = self._encoder(view).features
            before, after = (map_score(run(features, weights)) for run, weights in versions)
            return float(np.log(after / before))

        ratios = np.array(list(ordered_map(log_ratio, checks, self._bench.threads)))
        rise = float(np.exp(ratios.mean())) if len(ratios) else 1.0
        if guard and not (len(ratios) > 1 and rise <= _MAX_RISE and ratios.std() <= _MAX_SCATTER):
            return product
        return product.model_copy(
            update={"network": network, "adapter": adapter, "unit": product.unit * rise}
        )
