"""Count the records that could not be written, and warn of it. The line inspects on."""

import logging
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager

from edge_clad.errors import EdgeCladError

_WARN_FOR_S = 60


class Losses:
    def __init__(self) -> None:
        self.count = 0
        self._lock, self._warning, self._warned_until = threading.Lock(), "", 0.0

    @property
    def warnings(self) -> tuple[str, ...]:
        return (self._warning,) if time.monotonic() < self._warned_until else ()

    def add(self, cause: str, count: int = 1) -> None:
        with self._lock:
            is_new = not self.warnings
            self.count += count
            self._warning, self._warned_until = f"Records are being lost: {cause}", time.monotonic() + _WARN_FOR_S
        if is_new:
            logging.getLogger(__name__).error("%s", self._warning)

    @contextmanager
    def counting(self, count: int = 1) -> Iterator[None]:
        """Whatever fails in here costs `count` records, and not the thread that writes all the later ones."""
        try:
            yield
        except OSError as error:
            self.add(f"cannot write the log: {error.strerror or error}", count)
        except Exception as error:
            self.add(str(error) if isinstance(error, EdgeCladError) else repr(error), count)
