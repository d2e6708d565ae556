"""The line's results and the pictures of its rejects: plain files, under a byte cap of their own."""

import hashlib
import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

_FOLDER = "log"
_BLOCK_BYTES = 4096
_SEGMENTS = 16


class ResultLog:
    """The oldest files go before anything is written, so the cap holds at every moment. One thread writes."""

    def __init__(self, home: Path, budget_bytes: int) -> None:
        self._folder, self._budget_bytes = home / _FOLDER, budget_bytes
        found = sorted(path for path in self._folder.glob("*") if path.name[:16].isdigit())
        self._sizes = {path: path.stat().st_size for path in found}
        self._used_bytes = sum(map(_on_card, self._sizes.values()))
        self._segment: Path | None = None
        self.newest_id = int(found[-1].name[:16]) if found else 0

    def append(self, result: Mapping[str, Any], picture: bytes | None) -> None:
        """`picture` is a JPEG. One too large for a quarter of the cap is left out."""
        self._folder.mkdir(parents=True, exist_ok=True)
        name = None
        if picture and len(picture) <= self._budget_bytes // 4:
            name = f"{result['id']:016}-{_tag(result['task'])}.jpg"
            self._write(self._folder / name, picture)
        if self._segment not in self._sizes or self._sizes[self._segment] >= self._budget_bytes // _SEGMENTS:
            self._segment = self._folder / f"{result['id']:016}.jsonl"
        self._write(self._segment, json.dumps({**result, "picture": name}).encode() + b"\n")

    def _write(self, path: Path, data: bytes) -> None:
        size_bytes = self._sizes.pop(path, 0)
        self._used_bytes += _on_card(size_bytes + len(data)) - _on_card(size_bytes)
        self._sizes[path] = size_bytes + len(data)  # Last in line, as the newest.
        while self._used_bytes > self._budget_bytes:
            oldest = next(iter(self._sizes))
            oldest.unlink(missing_ok=True)
            self._used_bytes -= _on_card(self._sizes.pop(oldest))
        if path in self._sizes:
            with path.open("ab") as file:
                file.write(data)


def erase_pictures(home: Path, task: str) -> None:
    for path in (home / _FOLDER).glob(f"*-{_tag(task)}.*"):
        path.unlink(missing_ok=True)


def _on_card(size_bytes: int) -> int:
    return -(-size_bytes // _BLOCK_BYTES) * _BLOCK_BYTES


def _tag(task: str | None) -> str:
    """A product's name may hold anything, so it stays out of paths."""
    return hashlib.sha256((task or "").encode(errors="replace")).hexdigest()[:8]
