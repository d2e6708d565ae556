"""False rejects and misses at the shipped threshold: from few photos, with bad parts, or with unmarked bad ones.

Products are learned in turn in one station, and measured after the last.
"""

import argparse
import tempfile
from collections.abc import Sequence
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any
from unittest import mock

import numpy as np
import tomli

from benchmarks.measure import DATA, save
from edge_clad import Station
from edge_clad.detectors.features.adapter import Adapter
from edge_clad.evaluation.datasets import LabelledPhoto, labelled_photos, product_folders
from edge_clad.evaluation.evaluate import combine, score_product
from edge_clad.imaging.folders import list_images


def run_draw(folders: Sequence[Path], home: Path, draw: int, options: argparse.Namespace) -> dict[str, Any]:
    """Bad photos that a product was given, marked or not, are left out of its score."""
    station, tested, left_out = Station.open(home), {}, {}
    for folder in folders:
        rng = np.random.default_rng(draw)
        good, labelled = list_images(folder / "train/good"), labelled_photos(folder)
        good = [good[index] for index in rng.permutation(len(good))[: options.photos]]
        bad = [photo.path for photo in labelled if photo.defective]
        given = [
            bad[index] for index in rng.permutation(len(bad))[: max(options.defects, options.unmarked, options.spare)]
        ]
        lesson = station.learn(
            folder.name,
            [*good[options.unmarked :], *given[: options.unmarked]],
            defects=given[: options.defects],
            locate=options.locate,
            preset=options.preset,
            settings=tomli.loads("\n".join(options.set)),
        )
        left_out[folder.name] = [
            sum((Path(name) in given) == is_bad for name in lesson.left_out) for is_bad in (False, True)
        ]
        tested[folder.name] = [photo for photo in labelled if photo.path not in given]
    return measure(station, tested) | {"left_out_good_and_bad": left_out}


def measure(station: Station, tested: dict[str, list[LabelledPhoto]]) -> dict[str, Any]:
    tasks = []
    for name, photos in tested.items():
        results = list(station.inspect_many([photo.path for photo in photos]))
        maps = [each.coarse_map for each in results if each.coarse_map is not None]
        passed = [
            each.verdict == "good" and (photo.defective or each.task == name)
            for each, photo in zip(results, photos, strict=True)
        ]
        scores, recognised = [each.score or 0.0 for each in results], sum(each.task == name for each in results)
        tasks.append(replace(score_product(name, photos, maps, scores, passed, recognised), wrong=()))
        print(tasks[-1], flush=True)
    return {"overall": asdict(combine(tasks)), "tasks": list(map(asdict, tasks))}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("name", help="of the file in benchmarks/results")
    parser.add_argument("--preset", default="balanced")
    parser.add_argument("--data", type=Path, default=DATA / "mvtec")
    parser.add_argument("--products", nargs="+", help="default: all, alphabetically")
    parser.add_argument("--photos", type=int, help="so many of each product's, at random. Default: all")
    parser.add_argument("--draws", type=int, default=1)
    parser.add_argument("--defects", type=int, default=0, help="give so many bad parts to --defects")
    parser.add_argument("--unmarked", type=int, default=0, help="swap so many of the good photos for bad ones")
    parser.add_argument("--spare", type=int, default=0, help="leave so many bad photos out, to compare with those two")
    parser.add_argument("--locate", default="auto")
    parser.add_argument("--set", action="append", default=[], metavar="TOML", help="a setting, such as steps=1")
    parser.add_argument("--home", type=Path, help="keep the first draw's station here")
    parser.add_argument("--without-inpainter", action="store_true", help="let each draft stand as it is")
    options = parser.parse_args()
    if options.without_inpainter:
        # The graph is exported with all of its inputs, so the inpainter still runs, and counts for nothing.
        restore = Adapter.restore
        mock.patch.object(Adapter, "restore", lambda *given: given[1] + 0 * restore(*given)).start()

    folders = [options.data / name for name in options.products] if options.products else product_folders(options.data)
    draws = []
    for draw in range(options.draws):
        with tempfile.TemporaryDirectory() as scratch:
            draws.append(run_draw(folders, options.home if options.home and not draw else Path(scratch), draw, options))
            print(draws[-1]["overall"], draws[-1]["left_out_good_and_bad"], flush=True)
    save(options.name, {"preset": options.preset, "settings": options.set, "draws": draws})


if __name__ == "__main__":
    main()
