"""What the line is set to run, and what it has counted. Both are the same for every client and source."""

import threading
from collections import Counter
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from pydantic import Field, ValidationError

from edge_clad.errors import StorageError
from edge_clad.results import Verdict
from edge_clad.settings import Frozen
from edge_clad.storage.files import replacing

_FILE_NAME = "line.json"


class Expected(Frozen):
    task: str | None = None
    """The product that is expected wherever a request names none."""
    camera_tasks: dict[str, str] = Field(default_factory=dict)
    """For the cameras that have a product of their own."""
    lot: str | None = None

    def task_at(self, camera: str | None) -> str | None:
        return self.camera_tasks.get(camera or "", self.task)


class LineState:
    """A change outlasts a restart, unless the next start gives that key a value of its own."""

    def __init__(self, home: Path, given: Mapping[str, Any]) -> None:
        self._path, self._lock = home / _FILE_NAME, threading.Lock()
        stored = self._read()
        self._stored = {key: value for key, value in stored.items() if key not in given}
        self.expected = Expected(**self._stored, **given)
        if self._stored != stored:
            self._write(self._stored)

    def change(self, **changes: Any) -> None:
        with self._lock:
            self._write(self._stored | changes)
            self._stored |= changes
            self.expected = self.expected.changed(changes)

    def _read(self) -> dict[str, Any]:
        try:
            return Expected.model_validate_json(self._path.read_bytes()).model_dump(exclude_unset=True)
        except FileNotFoundError:
            return {}
        except ValidationError:
            raise StorageError(f"{self._path} is damaged: delete it, and choose the expected product again") from None

    def _write(self, values: Mapping[str, Any]) -> None:
        self._path.parent.mkdir(parents=True, exist_ok=True)
        with replacing(self._path) as file:
            file.write(Expected(**values).model_dump_json(exclude_unset=True).encode())


class Counts:
    """The parts of each verdict since the line started."""

    def __init__(self) -> None:
        self._parts = Counter[Verdict](dict.fromkeys(("good", "defect", "unknown", "error"), 0))

    def add(self, verdict: Verdict) -> None:
        self._parts[verdict] += 1

    def as_dict(self) -> dict[str, Any]:
        parts = {str(verdict): count for verdict, count in self._parts.items()}
        total = sum(parts.values())
        return {"total": total, **parts, "yield": parts["good"] / total if total else None}
