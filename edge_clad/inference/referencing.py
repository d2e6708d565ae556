"""Work out the reference that `inference.reference` holds providers to."""

from functools import cache

import numpy as np
import safetensors.numpy

from edge_clad.imaging.drawn import Part
from edge_clad.inference.graphs import Encoder, Network, small_view
from edge_clad.inference.reference import Reference
from edge_clad.inference.scoring import Scorer
from edge_clad.settings import Settings
from edge_clad.storage.database import Writer
from edge_clad.storage.manifest import Digest, Manifest, Product


def add_reference(stored: Writer, float_encoder: Digest, settings: Settings, threads: int) -> Digest:
    view = small_view(Part(1).photo(np.random.default_rng(0))[0], settings)
    features = Encoder(stored.blob(float_encoder), threads)(view).features
    return stored.add_blob(safetensors.numpy.save({"view": view, "features": features.astype(np.float16)}))


def with_reference_scores(stored: Writer, manifest: Manifest, threads: int) -> Manifest:
    """Fill in what is missing: the scores of products whose models changed, and all of a format 1 station's."""
    if not (models := manifest.models):
        return manifest
    digest = models.reference or add_reference(stored, models.float_encoder, models.settings, threads)
    features = Reference.load(stored.blob(digest)).features
    network = cache(lambda network: Network(stored.blob(network), threads))

    def scored(product: Product) -> Product:
        score = Scorer.load(product, network(product.network), stored.blob).of_reference(features)
        return product.model_copy(update={"reference_score": score})

    manifest = manifest.model_copy(update={"models": models.model_copy(update={"reference": digest})})
    return manifest.with_products(scored(each) for each in manifest.products if each.reference_score is None)
