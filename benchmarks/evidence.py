"""What each kind of evidence adds, and what each false-reject rate gives, on a station that has been taught."""

import argparse
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.measure import DATA, save, verdict_counts
from edge_clad import Station
from edge_clad.evaluation.datasets import labelled_photos
from edge_clad.imaging.files import read_image
from edge_clad.inference.inspector import Inspector
from edge_clad.inference.live import LiveInspector
from edge_clad.inference.thresholds import quantile_of
from edge_clad.parts import Frame
from edge_clad.storage.manifest import Product
from edge_clad.work import ordered_map

KINDS = ("surface", "colour", "layout", "shape")
RATES = (0.005, 0.01, 0.05)
_NOT_FOUND = 1e3


def scores_by_kind(inspector: Inspector, product: Product, path: Path) -> list[float]:
    """A photo in which no whole part is found is a reject by any evidence."""
    scorer, frame = inspector.scorer(product), Frame(read_image(path))
    found = next((each for each in scorer.framing.find(frame) if each.kind == "part"), None)
    if product.located and not found:
        return [_NOT_FOUND] * len(KINDS)
    encoded = inspector.encoder(scorer.framing.view(frame, found), scorer.framing.footprint)
    alone = scorer.of_part(frame, found, encoded, inspector.encoder).by_evidence
    return [alone.get(kind, 0) / product.typical_score for kind in KINDS]


def summary(products: list[tuple[Product, Any, Any]], kinds: list[str], rate: float) -> dict[str, Any]:
    """The threshold stays as it was set with all the evidence."""
    columns = [KINDS.index(kind) for kind in kinds]
    return verdict_counts(
        (alone[:, columns].max(axis=1), bad, quantile_of(each, 1 - rate)) for each, alone, bad in products
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("name", help="of the run that left the station")
    parser.add_argument("home", type=Path)
    parser.add_argument("--data", type=Path, default=DATA / "mvtec")
    arguments = parser.parse_args()

    station = Station.open(arguments.home)
    inspector, products = LiveInspector(station.home, station.device, 1).newest(), []
    for product in inspector.manifest.products:
        photos = labelled_photos(arguments.data / product.name)
        jobs = [(inspector, product, photo.path) for photo in photos]
        alone = np.array(list(ordered_map(lambda job: scores_by_kind(*job), jobs, station.threads)))
        products.append((product, alone, np.array([photo.defective for photo in photos])))
    choices = {"all": list(KINDS), "surface alone": ["surface"]}
    choices |= {f"without {kind}": [each for each in KINDS if each != kind] for kind in KINDS[1:]}
    result = {
        "evidence": {name: summary(products, kinds, 0.01) for name, kinds in choices.items()},
        "rates": {str(rate): summary(products, list(KINDS), rate) for rate in RATES},
    }
    save(f"{arguments.name}-evidence", result)
    print(result)


if __name__ == "__main__":
    main()
