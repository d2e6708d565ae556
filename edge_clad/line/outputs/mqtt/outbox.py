"""The results that wait for the MQTT broker. They outlast a clean restart."""

import itertools
import logging
import threading
from collections import deque
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from pydantic import TypeAdapter, ValidationError

from edge_clad.errors import StorageError
from edge_clad.storage.files import replacing
from edge_clad.storage.limit import allowed

_MAX_BYTES = 16 * 2**20
_log = logging.getLogger(__name__)


class Message(NamedTuple):
    number: int
    is_good: bool
    subtopic: str
    payload: str


class Outbox:
    """When it is full, the oldest good part's result makes room, and a reject's only if no good one is left."""

    def __init__(self, path: Path) -> None:
        self._path, self._lock, self._numbers = path, threading.Lock(), itertools.count()
        self._good, self._rejects, self._bytes = deque[Message](), deque[Message](), 0
        self.lost = 0
        try:
            for message in TypeAdapter(list[Message]).validate_json(path.read_bytes()):
                self.put(message.is_good, message.subtopic, message.payload)
        except FileNotFoundError:
            pass
        except ValidationError:
            _log.error("%s is damaged, so the results that waited for the broker are not sent", path)
        self._is_on_disk = path.exists()

    def __len__(self) -> int:
        return len(self._good) + len(self._rejects)

    def put(self, is_good: bool, subtopic: str, payload: str) -> None:
        with self._lock:
            self._bytes += len(payload)
            while self._bytes > _MAX_BYTES and len(self):
                self._bytes -= len((self._good or self._rejects).popleft().payload)
                self.lost += 1
            (self._good if is_good else self._rejects).append(Message(next(self._numbers), is_good, subtopic, payload))

    def take(self) -> Message:
        """The oldest."""
        with self._lock:
            message = min(filter(None, (self._good, self._rejects)), key=lambda queue: queue[0]).popleft()
            self._bytes -= len(message.payload)
            return message

    def note_all_delivered(self) -> None:
        """Until now the file was kept, so that a crash sends those results twice and not never."""
        if self._is_on_disk:
            self._is_on_disk = False
            with suppress(OSError):
                self._path.unlink()

    def save(self, unconfirmed: Iterable[Message]) -> None:
        """Store those that wait, with those that were taken and that the broker has not confirmed."""
        if not (messages := self._fitting([*unconfirmed, *self._good, *self._rejects])):
            return self.note_all_delivered()
        try:
            self._path.parent.mkdir(parents=True, exist_ok=True)
            with replacing(self._path) as file:
                file.write(TypeAdapter(list[Message]).dump_json(messages))
        except (OSError, StorageError) as error:
            _log.error("%d results never reached the broker: %s", len(messages), error)

    def _fitting(self, messages: list[Message]) -> list[Message]:
        """In order, those that the station's limit has room for. They are chosen as in `put`."""
        room_bytes, encode = allowed(self._path.parent, "outbox", 2 * _MAX_BYTES), TypeAdapter(Message).dump_json
        ranked = sorted(messages, key=lambda each: (each.is_good, -each.number))
        file_bytes = itertools.accumulate(len(encode(each)) + 1 for each in ranked)
        kept = [each for each, size_bytes in zip(ranked, file_bytes, strict=True) if size_bytes < room_bytes]
        if lost := len(messages) - len(kept):
            _log.error("%d results never reached the broker: the limit on storage leaves no room for them", lost)
        return sorted(kept)
