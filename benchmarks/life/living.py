"""One life: each new product is followed by an update and a correction, of products that are chosen at random."""

import shutil
import time
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass, field
from pathlib import Path
from statistics import fmean, median
from typing import Any, Literal, NamedTuple

import numpy as np

from benchmarks.life.products import Camera, Product
from edge_clad import BudgetError, EdgeCladError, Station
from edge_clad.evaluation.metrics import image_auroc
from edge_clad.storage.manifest import DEFAULT_FALSE_REJECTS

Action = Literal["learn", "update", "good", "defect"]
"""The last two are corrections."""

_CANDIDATES = 3
"""A correction is of the worst-judged of so many photos, none of which is a test photo."""


@dataclass(frozen=True)
class Size:
    preset: str
    first_photos: int
    update_photos: int
    test_photos: int
    """Of good parts, and as many of bad ones, for each batch."""
    most_px: int
    locate: Literal["auto", "off"] = "auto"
    false_rejects: float = DEFAULT_FALSE_REJECTS
    settings: Mapping[str, Any] = field(default_factory=dict)


class Event(NamedTuple):
    action: Action
    product: Product
    batch: int
    photos: list[Path]


class Test(NamedTuple):
    task: str
    batch: int
    is_bad: bool
    photo: Path


class Verdict(NamedTuple):
    is_right: bool
    score: float


Verdicts = dict[Test, Verdict]


def events(products: Sequence[Product], camera: Camera, size: Size) -> Iterator[Event]:
    rng, batches, taken = np.random.default_rng(0), Counter[Product](), Counter[tuple[Product, str]]()

    def event(action: Action, product: Product, count: int) -> Event:
        kind: Literal["bad", "train"] = "bad" if action == "defect" else "train"
        start = taken[product, kind] + size.test_photos * (kind == "bad")
        taken[product, kind] += count
        batch = batches[product]
        return Event(action, product, batch, camera.photos(product, kind, range(start, start + count), batch))

    for known, product in enumerate(products, start=1):
        yield event("learn", product, size.first_photos)
        updated, corrected = (products[index] for index in rng.integers(known, size=2))
        batches[updated] += 1
        yield event("update", updated, size.update_photos)
        yield event("good" if known % 2 else "defect", corrected, _CANDIDATES)


def tests_of(event: Event, camera: Camera, size: Size) -> list[Test]:
    """Every batch of a product is tested on the same parts, each in its own light."""
    return [
        Test(event.product.name, event.batch, kind == "bad", photo)
        for kind in ("good", "bad")
        for photo in camera.photos(event.product, kind, range(size.test_photos), event.batch)
    ]


class Life:
    def __init__(self, home: Path, size: Size, options: Mapping[str, Any]) -> None:
        """`options` are for `learn`."""
        self._station, self._size = Station.open(home), size
        self._options = {"preset": size.preset, "locate": size.locate, "settings": size.settings, **options}

    def live(self, products: Sequence[Product], camera: Camera) -> dict[str, Any]:
        """It ends early once the budget cannot hold another product."""
        life = list(events(products, camera, self._size))
        last_change = {event.product: at for at, event in enumerate(life)}
        when_learned: Verdicts = {}
        when_left: Verdicts = {}
        done, refused, model_bytes = Counter[str](), Counter[str](), []
        for at, event in enumerate(life):
            if event.action == "learn" and event.product in (products[1], products[-1]):
                shutil.copytree(self._station.home, self._copy(done["learn"]))
            try:
                self._apply(event)
            except EdgeCladError as error:
                print(f"{event.action} {event.product.name}: {error}", flush=True)
                if event.action == "learn":
                    if isinstance(error, BudgetError):
                        break
                    raise
                refused[event.action] += 1
                fresh = {}
            else:
                done[event.action] += 1
                is_batch = event.action in ("learn", "update")
                fresh = self._judge(tests_of(event, camera, self._size) if is_batch else [])
                when_learned |= fresh
            if last_change[event.product] == at:
                own = [test for test in when_learned if test.task == event.product.name and test not in fresh]
                when_left |= fresh | self._judge(own)
            if event.action == "learn":
                model_bytes.append(self._station.storage().model_bytes)
        tasks = self._station.status(prove=False).tasks
        return {
            "done": done,
            "refused": refused,
            **_verdicts(when_learned, when_left, self._judge(list(when_learned))),
            "on_newest_network": sum(task.on_newest_network for task in tasks),
            "samples": sorted(task.samples for task in tasks),
            "model_bytes": model_bytes,
            "storage": asdict(self._station.storage()),
        }

    def learning_seconds(self, event: Event, known: int, runs: int) -> float:
        """The CPU time of one `learn`, on the station as it was with so many products."""
        seconds = []
        for run in range(runs):
            station = Station.open(shutil.copytree(self._copy(known), f"{self._copy(known)}-{run}"))
            started = time.process_time()
            station.learn(event.product.name, event.photos, **self._options)
            seconds.append(time.process_time() - started)
        return median(seconds)

    def _copy(self, known: int) -> Path:
        return self._station.home.with_name(f"with-{known}")

    def _apply(self, event: Event) -> None:
        station, task = self._station, event.product.name
        if event.action in ("good", "defect"):
            scores = {photo: station.inspect(photo, task).score or 0.0 for photo in event.photos}
            worst = (max if event.action == "good" else min)(scores, key=scores.__getitem__)
            station.correct(task, worst, event.action)
        else:
            if station.learn(task, event.photos, **self._options).task.false_rejects != self._size.false_rejects:
                station.set(task=task, false_rejects=self._size.false_rejects)

    def _judge(self, tests: Sequence[Test]) -> Verdicts:
        """With each test's product expected, as on a line."""
        results = {test: self._station.inspect(test.photo, test.task) for test in tests}
        return {
            test: Verdict((result.verdict != "good") == test.is_bad, result.score or 0.0)
            for test, result in results.items()
        }


def _verdicts(learned: Verdicts, left: Verdicts, end: Verdicts) -> dict[str, Any]:
    """As they were when their batch was new, after their product's last change, and at the end."""

    def flips(before: Verdicts, after: Verdicts) -> int:
        return sum(before[test].is_right and not after[test].is_right for test in before)

    return {
        "at_the_end": _errors(end),
        "when_learned": _errors(learned),
        "first_batches": _errors({test: verdict for test, verdict in end.items() if not test.batch}),
        "flips": flips(learned, end),
        "flips_to_missed": flips({test: verdict for test, verdict in learned.items() if test.is_bad}, end),
        "mended": flips(end, learned),
        "flips_by_others": flips(left, end),
        "left_alone": len(left),
    }


def _errors(verdicts: Verdicts) -> dict[str, float]:
    wrong = Counter(test.is_bad for test, verdict in verdicts.items() if not verdict.is_right)
    scores, bad = np.array([each.score for each in verdicts.values()]), np.array([test.is_bad for test in verdicts])
    tasks = np.array([test.task for test in verdicts])
    return {
        "false_rejects": wrong[False],
        "good": int((~bad).sum()),
        "missed_defects": wrong[True],
        "defective": int(bad.sum()),
        "image_auroc": fmean(image_auroc(scores[tasks == task], bad[tasks == task]) for task in set(tasks)),
    }
