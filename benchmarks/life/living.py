"""One life: each new product is followed by an update and a correction, of products that are chosen at random."""

import shutil
import time
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass, field
from pathlib import Path
from statistics import median
from typing import Any, Literal, NamedTuple

import numpy as np

from benchmarks.life.products import Camera, Product
from edge_clad import BudgetError, EdgeCladError, Station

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
        for photo in camera.photos(event.product, kind, range(size.test_photos), event.batch)  # type: ignore[arg-type]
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
        when_learned: dict[Test, bool] = {}
        when_left: dict[Test, bool] = {}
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
            station.learn(task, event.photos, **self._options)

    def _judge(self, tests: Sequence[Test]) -> dict[Test, bool]:
        """Whether each verdict is right, with the test's product expected."""
        return {test: (self._station.inspect(test.photo, test.task).verdict != "good") == test.is_bad for test in tests}


def _verdicts(learned: Mapping[Test, bool], left: Mapping[Test, bool], end: Mapping[Test, bool]) -> dict[str, Any]:
    """Each says which verdicts were right: when their batch was new, after their product's last change, at the end."""

    def errors(right: Mapping[Test, bool]) -> dict[str, int]:
        wrong = Counter(test.is_bad for test in right if not right[test])
        bad = sum(test.is_bad for test in right)
        return {
            "false_rejects": wrong[False],
            "good": len(right) - bad,
            "missed_defects": wrong[True],
            "defective": bad,
        }

    flipped = Counter(test.is_bad for test in end if learned[test] and not end[test])
    return {
        "at_the_end": errors(end),
        "when_learned": errors(learned),
        "first_batches": errors({test: right for test, right in end.items() if not test.batch}),
        "flips": {"good": flipped[False], "defective": flipped[True]},
        "mended": sum(end[test] and not learned[test] for test in end),
        "flips_by_others": sum(right and not end[test] for test, right in left.items()),
        "left_alone": len(left),
    }
