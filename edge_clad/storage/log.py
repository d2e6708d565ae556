"""The line's results and the pictures of its rejects: plain files for other programs, under a byte cap of their own."""

import hashlib
import json
import math
import os
from collections.abc import Collection, Iterator, Mapping
from contextlib import suppress
from itertools import pairwise
from pathlib import Path
from typing import Any

from edge_clad.storage.files import size_of
from edge_clad.storage.limit import allowed

_FOLDER = "log"
_BLOCK_BYTES = 4096
_SEGMENTS = 16

Record = Mapping[str, Any]
"""A result as JSON gives it."""


class ResultLog:
    """The oldest files go before anything is written, so the cap holds at every moment. One thread writes."""

    def __init__(self, home: Path, budget_bytes: int) -> None:
        """The station's limit may allow less than the budget."""
        self._folder, self._own_bytes, self._budget_bytes = home / _FOLDER, budget_bytes, budget_bytes
        files = _files(home, "*")
        self.newest_id = _id_of(files[-1]) if files else 0
        with suppress(OSError):  # A read-only station still inspects.
            self._mend(segments(home))
        self._sizes: dict[Path, int] = {}
        for path in _oldest_first(files):
            with suppress(OSError):
                if not (size_bytes := path.stat().st_size):
                    path.unlink()
                    continue
                self._sizes[path] = size_bytes
        self._used_bytes = sum(map(_on_card, self._sizes.values()))
        self.segment: Path | None = None
        """The file that takes the next line, unless it is full."""

    def append(self, result: Record, picture: bytes | None) -> None:
        """`picture` is a JPEG. One too large for a quarter of the cap is left out.

        Raises `OSError` if either is lost, and leaves no part of what was lost behind.
        """
        self._folder.mkdir(parents=True, exist_ok=True)
        path, self._budget_bytes = None, allowed(self._folder.parent, "log", self._own_bytes)
        try:
            if picture and len(picture) <= self._budget_bytes // 4:
                path = self._write(self._folder / f"{result['id']:016}-{_tag(result['task'])}.jpg", picture)
        finally:
            self._write_line(result, path)

    def _write_line(self, result: Record, picture: Path | None) -> None:
        if self.segment not in self._sizes or self._sizes[self.segment] >= self._budget_bytes // _SEGMENTS:
            self.segment = self._folder / f"{result['id']:016}.jsonl"
        try:
            self._write(self.segment, json.dumps({**result, "picture": picture and picture.name}).encode() + b"\n")
        except OSError:
            self.segment = None  # The torn line may have resisted being cut off.
            if picture:
                self._remove(picture)
            raise

    def _write(self, path: Path, data: bytes) -> Path:
        size_bytes = self._sizes.get(path, 0)
        growth_bytes = _on_card(size_bytes + len(data)) - _on_card(size_bytes)
        while self._used_bytes + growth_bytes > self._budget_bytes:
            if (oldest := next((each for each in self._sizes if each != path), None)) is None:
                raise OSError(f"a result of {len(data)} bytes does not fit in log_budget")
            self._remove(oldest)
        whole_bytes = path.stat().st_size if path.exists() else 0
        try:
            with path.open("ab") as file:
                file.write(data)
        except OSError:
            if whole_bytes:
                os.truncate(path, whole_bytes)
            else:
                self._remove(path)
            raise
        self._used_bytes += growth_bytes
        self._sizes.pop(path, None)
        self._sizes[path] = size_bytes + len(data)  # Last in line, as the newest.
        return path

    def _remove(self, path: Path) -> None:
        path.unlink(missing_ok=True)
        self._used_bytes -= _on_card(self._sizes.pop(path, 0))

    def _mend(self, found: list[Path]) -> None:
        """Cut off the line that a power cut tore."""
        for path in found[-1:]:
            data = path.read_bytes()
            whole_bytes = data.rfind(b"\n") + 1
            last = _parsed(data[data.rfind(b"\n", 0, max(0, whole_bytes - 1)) + 1 : whole_bytes])
            self.newest_id = max(self.newest_id, last["id"] if last else 0)
            if whole_bytes < len(data):
                os.truncate(path, whole_bytes)


def used_bytes(home: Path) -> int:
    return sum(_on_card(size_of(path)) for path in _files(home, "*"))


def trim(home: Path, budget_bytes: int) -> None:
    """Remove the oldest files until the rest fit. The log may be open in another process."""
    sizes = {path: _on_card(size_of(path)) for path in _oldest_first(_files(home, "*"))}
    excess_bytes = sum(sizes.values()) - budget_bytes
    for path, size_bytes in sizes.items():
        if excess_bytes > 0:
            path.unlink(missing_ok=True)
            excess_bytes -= size_bytes


def segments(home: Path) -> list[Path]:
    """The files of lines, oldest first."""
    return _files(home, "*.jsonl")


def read_segment(path: Path, start: int = 0) -> Iterator[tuple[Record, int]]:
    """Each record from the byte `start` on, with the byte at which the next begins. Torn lines are passed over."""
    with suppress(FileNotFoundError), path.open("rb") as file:
        file.seek(start)
        for line in file:
            start += len(line)
            if line.endswith(b"\n") and (record := _parsed(line)):
                yield record, start


def logged_picture(home: Path, id: int, task: str | None) -> bytes | None:
    with suppress(FileNotFoundError):
        return (home / _FOLDER / f"{id:016}-{_tag(task)}.jpg").read_bytes() or None
    return None


def products_in(result: Record) -> set[str]:
    """Every product that a result's picture may show."""
    things = (result, *result.get("parts", ()))
    return {name for each in things for key in ("task", "recognised") if (name := each.get(key)) is not None}


def keep_pictures_of(home: Path, known: Collection[str]) -> None:
    """Leave only the pictures whose line says that they show nothing but `known` products."""
    if pictures := {path.name: path for path in _files(home, "*.jpg")}:
        for record, _ in (each for segment in segments(home) for each in read_segment(segment)):
            if products_in(record).issubset(known):
                pictures.pop(record.get("picture", ""), None)
        for path in pictures.values():
            path.unlink(missing_ok=True)


def _parsed(line: bytes) -> Record | None:
    # The first release glued the line after a full disk to the torn one before it.
    for start in (0, line.rfind(b'{"image": ')):
        with suppress(ValueError):
            if isinstance(record := json.loads(line[start:]), dict) and {"id", "time", "verdict"} <= record.keys():
                return record
    return None


def _files(home: Path, pattern: str) -> list[Path]:
    return sorted(path for path in (home / _FOLDER).glob(pattern) if path.name[:16].isdigit())


def _oldest_first(files: list[Path]) -> list[Path]:
    """A segment is as old as its last line, so it outlives the pictures that it describes."""
    found = [path for path in files if path.suffix == ".jsonl"]
    ends = {path: _id_of(following) - 0.5 for path, following in pairwise(found)} | dict.fromkeys(found[-1:], math.inf)
    return sorted(files, key=lambda path: ends.get(path, _id_of(path)))


def _id_of(path: Path) -> int:
    return int(path.name[:16])


def _on_card(size_bytes: int) -> int:
    return -(-size_bytes // _BLOCK_BYTES) * _BLOCK_BYTES


def _tag(task: str | None) -> str:
    """A product's name may hold anything, so it stays out of paths."""
    return hashlib.sha256((task or "").encode(errors="replace")).hexdigest()[:8]
