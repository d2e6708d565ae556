"""Live through fifty products and a hundred updates and corrections, for each codec and replay budget."""

import argparse
import tempfile
import time
from dataclasses import asdict, replace
from itertools import product as each_pair
from pathlib import Path

import tomli

from benchmarks.life.living import Life, Size, events
from benchmarks.life.products import Camera, catalogue
from benchmarks.life.shortcuts import shortcuts
from benchmarks.measure import DATA, RESULTS, save
from edge_clad.sizes import parse_size

# The views are those of `fast`, so the samples are as large as real ones. All else is cut down.
# A threshold from eight photos is so loose that no verdict could flip, unless more false rejects are allowed.
_SMALL = {
    "blocks": [[4, 6]],
    "directions": 32,
    "width": 16,
    "exemplars": 256,
    "steps": 8,
    "drawn_defects": 2,
    "outliner_steps": 2,
    "pix2pix_width": 2,
    "pix2pix_levels": 3,
    "scale_steps": 2,
}
SIZES = {
    "small": Size(
        "fast",
        first_photos=8,
        update_photos=5,
        test_photos=3,
        most_px=320,
        locate="off",
        false_rejects=0.05,
        settings=_SMALL,
    ),
    "fast": Size("fast", first_photos=20, update_photos=10, test_photos=5, most_px=1024),
    "balanced": Size("balanced", first_photos=20, update_photos=10, test_photos=10, most_px=2048),
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("size", choices=SIZES)
    parser.add_argument("--replay", nargs="+", default=["webp", "raw", "scale"])
    parser.add_argument("--budget", nargs="+", default=["256KiB", "1MiB", "7.5MiB"])
    parser.add_argument("--products", type=int, default=50)
    parser.add_argument("--set", action="append", default=[], metavar="TOML", help="a setting, such as settles_at=99")
    parser.add_argument("--data", type=Path, default=DATA)
    parser.add_argument("--photos", type=Path, help="a folder that keeps the photos between runs")
    parser.add_argument("--cache", type=Path, help="a folder that keeps the features, for the cells to share")
    parser.add_argument("--out", type=Path, default=RESULTS / "life")
    parser.add_argument("--timed", type=int, default=3, metavar="RUNS", help="of the second and of the last learn")
    options = parser.parse_args()

    size, products = SIZES[options.size], catalogue(options.data, options.products)
    size = replace(size, settings={**size.settings, **tomli.loads("\n".join(options.set))})
    with tempfile.TemporaryDirectory() as photos:
        camera = Camera(options.photos or Path(photos), size.most_px)
        last = [event for event in events(products, camera, size) if event.action == "learn"][-1]
        for replay, budget in each_pair(options.replay, options.budget):
            with tempfile.TemporaryDirectory() as scratch:
                started = time.process_time()
                life = Life(Path(scratch, "station"), size, {"replay": replay, "budget": budget})
                with shortcuts(options.cache):
                    result = life.live(products, camera)
                if result["done"]["learn"] == len(products):
                    known = {"second": 1, "last": len(products) - 1}
                    result["learn_cpu_s"] = {
                        key: life.learning_seconds(last, count, options.timed) for key, count in known.items()
                    }
            cell = {"size": asdict(size), "replay": replay, "budget_bytes": parse_size(budget)}
            result["cpu_s"] = time.process_time() - started
            save("-".join([options.size, replay, budget, *options.set]), cell | result, options.out)
            print(replay, budget, result, flush=True)


if __name__ == "__main__":
    main()
