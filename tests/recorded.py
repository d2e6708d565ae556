"""Results that no model had to produce, and histories that hold them."""

import tarfile
from contextlib import closing
from pathlib import Path
from types import SimpleNamespace

import numpy as np

from edge_clad.imaging.regions import Region
from edge_clad.line.result import RecentResults, Result
from edge_clad.records.history import History
from edge_clad.records.rows import add_rows, to_row
from edge_clad.records.times import iso_time, parse_time
from edge_clad.results import InspectedPart, Inspection
from edge_clad.storage.history import HistoryFile

SIX_MS = parse_time("2025-03-14T06:00Z")
STAIN = Region(40, 8, 16, 16, 2.0)


def noise(seed, side_px=64):
    return np.random.default_rng(seed).integers(256, size=(side_px, side_px, 3), dtype=np.uint8)


def result(id, verdict="good", task="gear", at_ms=None, image=None, camera=None, **more):
    """Of a 64-pixel frame, `id` seconds after six o'clock."""
    is_good = verdict == "good"
    found = {
        "reason": {"defect": "surface", "unknown": "stranger"}.get(verdict),
        "task": task,
        "score": 1.0 if is_good else 2.0,
        "threshold": 1.5,
        "regions": () if is_good else (STAIN,),
    }
    found |= {key: more.pop(key) for key in found.keys() & more.keys()}
    whole = {"recognised": task, "parts": (InspectedPart(verdict, **found, x=0, y=0, width=64, height=64),)}
    heat = np.pad(np.full((2, 2), found["score"], np.float32), ((1, 5), (5, 1)))
    inspection = Inspection(verdict, **found, **whole | more, width=64, height=64, coarse_map=heat)
    return Result(id, iso_time(SIX_MS + 1000 * id if at_ms is None else at_ms), inspection, image, camera=camera)


def history_of(home, results, budget_bytes=10**8):
    with closing(HistoryFile(home, budget_bytes)) as file, file.writing() as connection:
        add_rows(connection, (to_row(each.as_dict()) for each in results))
    return History(home, budget_bytes)


def quiet_line(station):
    """What an output asks of its line."""
    supervisor = SimpleNamespace(faults=list, status=station.status(prove=False))
    return SimpleNamespace(station=station, supervisor=supervisor, recent=RecentResults())


def unpack_released_log(home):
    """`serve` of release 0.1 wrote it, and its disk was full for the fourth and fifth of these seven results:

    a good gear, a stained gear, a broken file, a good gear, a stained gear, a good board, a gear in a board's place.
    """
    (home / "log").mkdir(parents=True)
    with tarfile.open(Path(__file__).with_name("records") / "log-0.1.tar.gz") as archive:
        for member in archive.getmembers()[1:]:
            (home / member.name).write_bytes(archive.extractfile(member).read())
