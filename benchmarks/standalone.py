"""How often the graph of `export --onnx` gives the station's verdict, on real photos and on drawn belts."""

import tempfile
from collections.abc import Iterable, Iterator
from itertools import cycle, islice
from pathlib import Path

import numpy as np
import onnxruntime

from benchmarks.markdown import table
from benchmarks.measure import DATA
from edge_clad import Station
from edge_clad.imaging.drawn import DEFECTS, Defect
from edge_clad.imaging.files import Pixels, read_image
from edge_clad.parts.drawn_belt import Belt, BeltKind, drawn_cutout

REAL = ("mvtec/screw", "mvtec/bottle", "mvtec/hazelnut", "parts/circuit_board")
BELTS: tuple[BeltKind, ...] = ("rubber", "woven", "steel")
PHOTOS = 20
_TESTED_ON_BELT = 40


def agreement(name: str, good: Iterable[Pixels], tested: Iterable[Pixels]) -> tuple[object, ...]:
    with tempfile.TemporaryDirectory() as folder:
        station, path = Station.open(Path(folder, "home")), Path(folder, "graph.onnx")
        station.learn("part", list(good), preset="fast")
        station.export_onnx(path)
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1
        graph = onnxruntime.InferenceSession(path, options)
        pairs = [(station.inspect(each, "part"), graph.run(["score"], {"image": each})[0]) for each in tested]
    passes = [(result.verdict == "good", score <= result.threshold) for result, score in pairs]
    apart = np.median([abs(score / result.score - 1) for result, score in pairs])
    return name, len(pairs), passes.count((False, True)), passes.count((True, False)), f"{apart:.1%}"


def stills(design: int, belt: Belt, defects: Iterable[Defect | None], seed: int) -> Iterator[Pixels]:
    rng = np.random.default_rng(seed)
    return (belt.still([drawn_cutout(design, rng, defect)], rng) for defect in defects)


def rows() -> Iterator[tuple[object, ...]]:
    yield "Product", "Photos", "Only the graph passes", "Only the station passes", "Median difference in score"
    for folder in (DATA / name for name in REAL if DATA.is_dir()):
        good, tested = sorted(folder.glob("train/good/*"))[:PHOTOS], sorted(folder.glob("test/*/*"))
        yield agreement(folder.name, map(read_image, good), map(read_image, tested))
    for design, kind in enumerate(BELTS):
        belt = Belt(kind, 720, 1280)
        defects = islice(cycle(each for defect in DEFECTS for each in (None, defect)), _TESTED_ON_BELT)
        name = f"drawn {'board' if design % 2 else 'gear'} on {kind}"
        yield agreement(name, stills(design, belt, [None] * PHOTOS, 0), stills(design, belt, defects, 1))


if __name__ == "__main__":
    print(table(rows()))
