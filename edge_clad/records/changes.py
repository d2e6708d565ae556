"""Changes to the station: each is recorded with old and new values, and takes a dropped product's pictures along."""

import json
import logging
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Literal

from edge_clad.errors import StorageError
from edge_clad.inference.status import read_status
from edge_clad.records import pictures
from edge_clad.records.times import now_ms
from edge_clad.records.wording import Difference, Value, summary_of
from edge_clad.storage import log
from edge_clad.storage.database import Reader, Writer, writing
from edge_clad.storage.history import FILE_NAME, HistoryFile

Action = Literal["learn", "correct good", "correct defect", "set", "forget", "rollback", "import"]
_Values = dict[tuple[str | None, str], Value]
"""By product, or None for the whole station, and by name."""

_OF_A_PRODUCT = ("photos", "threshold", "false_rejects", "confirmed_defects", "tiles", "model")


@dataclass(frozen=True)
class Change:
    time: str
    action: Action
    task: str | None
    differences: tuple[Difference, ...]
    summary: str = field(init=False)
    """A sentence for people."""

    def __post_init__(self) -> None:
        object.__setattr__(self, "summary", summary_of(self.action, self.task, self.differences))


@contextmanager
def changing(home: Path, action: Action, task: str | None = None) -> Iterator[Writer]:
    """The transaction of every change to a station. The records follow once it is committed."""
    with writing(home) as stored:
        try:
            old = _values(stored, home)
        except StorageError:  # A damaged station can still be replaced or rolled back.
            old = None
        yield stored
        new = _values(stored, home)
    follow_change(home, action, task, old, new)


def follow_change(home: Path, action: Action, task: str | None, old: _Values | None, new: _Values) -> None:
    known = _products(new)
    with closing(HistoryFile(home)) as file:
        try:
            if old is None or _products(old) - known:
                erase_forgotten(file, known)
        except (StorageError, OSError) as error:
            raise StorageError(f"the station is changed, but a dropped product's pictures remain: {error}") from error
        finally:
            _record(file, action, task, old or {}, new)


def erase_forgotten(file: HistoryFile, known: set[str]) -> None:
    """Erase, from the log and the history, every picture that may show a product which is not `known`."""
    log.keep_pictures_of(file.home, known)
    if (file.home / FILE_NAME).exists():
        pictures.keep_pictures_of(file, known)
        file.scrub()  # The journal may still hold one that was evicted a moment ago.


def _record(file: HistoryFile, action: Action, task: str | None, old: _Values, new: _Values) -> None:
    pairs = (Difference(*key, old.get(key), new.get(key)) for key in old | new)
    differences = [asdict(each) for each in pairs if each.old != each.new]
    if action == "set" and not differences:
        return
    try:
        with file.writing() as connection:
            row = (now_ms(), action, task, json.dumps(differences))
            connection.execute("INSERT INTO changes VALUES (NULL, ?, ?, ?, ?)", row)
    except StorageError as error:  # To raise would say that the change had failed.
        logging.getLogger(__name__).warning("the station is changed, but the history has no record of it: %s", error)


def _values(stored: Reader, home: Path) -> _Values:
    status, manifest = read_status(stored, home, ""), stored.manifest()
    values: _Values = {(None, "preset"): status.preset, (None, "budget_bytes"): status.replay.budget_bytes}
    values[None, "limit_bytes"] = manifest.limit_bytes
    for task in status.tasks:
        values |= {(task.name, name): getattr(task, name) for name in _OF_A_PRODUCT}
        product = manifest.product(task.name)
        for name, mask in {"mask": product.ignore, "part_mask": product.part_ignore}.items():
            values[task.name, name] = mask and mask[:12]
    return values


def _products(values: _Values) -> set[str]:
    return {task for task, _ in values if task is not None}
