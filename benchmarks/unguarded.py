"""What replay alone leaves of a stream: its station again, with every product on the newest network.

The guard only chooses among networks and never affects training, so nothing has to be learned twice.
"""

import argparse
import shutil
import tempfile
from pathlib import Path
from statistics import fmean

from benchmarks.measure import DATA, load, save
from edge_clad import Station
from edge_clad.inference.reference import with_reference
from edge_clad.storage.database import writing


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("name", help="of the stream's result")
    parser.add_argument("home", type=Path, help="the station that it left")
    parser.add_argument("--data", type=Path, default=DATA / "mvtec")
    arguments = parser.parse_args()

    with tempfile.TemporaryDirectory() as scratch:
        home = Path(shutil.copytree(arguments.home, scratch, dirs_exist_ok=True))
        with writing(home) as stored:
            manifest = stored.manifest()
            if not manifest.models:
                raise SystemExit(f"{arguments.home} knows no product")
            moved = [product.on_models(manifest.models.network, product.adapter) for product in manifest.products]
            stored.save(with_reference(stored, manifest.with_products(moved), threads=1))
        tasks = [Station.open(home).evaluate(arguments.data / product.name).overall for product in manifest.products]
    f1 = [scores.pixel_f1 or 0.0 for scores in tasks]
    just_learned = [row[-1] for row in load(arguments.name)["f1_matrix"]]
    result = {
        "pixel_f1": fmean(f1),
        "image_auroc": fmean(scores.image_auroc or 0.0 for scores in tasks),
        "forgetting": fmean(1 - now / then for now, then in zip(f1[:-1], just_learned[:-1], strict=True)),
        "f1": f1,
    }
    save(f"{arguments.name}-unguarded", result)
    print(result)


if __name__ == "__main__":
    main()
