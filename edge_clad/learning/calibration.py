"""Set and keep each product's scale of scores, always through the graphs that will inspect."""

from collections.abc import Iterable, Sequence
from functools import cache, partial

import numpy as np

from edge_clad.imaging.files import read_image
from edge_clad.inference.graphs import Encoder, Floats, Network, load_adapter
from edge_clad.inference.recognition import fit_look
from edge_clad.inference.scoring import encode_tiles, map_score, score_tiles
from edge_clad.learning.memory import Recalled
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

    def scores(self, photos: Sequence[Photo], network: Digest, adapter: Digest, tiles: int) -> dict[str, float]:
        """Of originals, since a stored copy scores differently from a camera's frame."""
        run, weights = self._network(network), self._adapter(adapter)

        def score(photo: Photo) -> tuple[str, float]:
            image = read_image(photo.source)
            features = encode_tiles(image, tiles, self._encoder, self._bench.settings)
            _, raw = score_tiles(features, partial(run, adapter=weights), image.shape[0], image.shape[1], tiles)
            return photo.fingerprint, raw

        return dict(self._bench.stream("Calibrating", score, photos))

    def carried_over(self, product: Product, checks: Iterable[Recalled], network: Digest) -> Product:
        """Another product on the new network, or as it was if the guard objects."""
        ratios = self._log_ratios(product, checks, network, product.adapter)
        if not len(ratios):
            unchecked = not (self._bench.settings.guard or self._bench.settings.check_samples)
            return product.model_copy(update={"network": network}) if unchecked else product
        rise = float(np.exp(ratios.mean()))
        holds = len(ratios) > 1 and rise <= _MAX_RISE and ratios.std() <= _MAX_SCATTER
        if self._bench.settings.guard and not holds:
            return product
        return product.model_copy(update={"network": network, "unit": product.unit * rise})

    def relearned(self, product: Product, checks: Iterable[Recalled], network: Digest, adapter: Digest) -> Product:
        """A known product with its new adapter.

        It has just been trained on stored copies, so copies now score lower where originals do not.
        A fall in their scores is therefore not believed.
        """
        ratios = self._log_ratios(product, checks, network, adapter)
        rise = max(1.0, float(np.exp(ratios.mean()))) if len(ratios) else 1.0
        return product.model_copy(update={"network": network, "adapter": adapter, "unit": product.unit * rise})

    def _log_ratios(self, product: Product, checks: Iterable[Recalled], network: Digest, adapter: Digest) -> Floats:
        """How the score of each stored check sample changes from the product's present models to these."""
        before = partial(self._network(product.network), adapter=self._adapter(product.adapter))
        after = partial(self._network(network), adapter=self._adapter(adapter))

        def ratio(check: Recalled) -> float:
            features = self._encoder(check.view).features
            return map_score(after(features)) / map_score(before(features))

        return np.log(list(ordered_map(ratio, checks, self._bench.threads)))
