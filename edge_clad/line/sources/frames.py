"""What every source gives."""

from collections.abc import Iterator
from typing import NamedTuple, Protocol

from edge_clad.imaging.files import Pixels


class Frame(NamedTuple):
    name: str | None
    image: Pixels | bytes | None
    """A picture, or a file's bytes. None if there is an `error`."""
    error: str | None = None
    exposed_at: float | None = None
    """When the picture was taken, as nearly as the source knows, on the clock of `time.monotonic`."""
    skipped: int = 0
    """How many frames were dropped just before this one, because the reader was too slow for them."""


class FrameSource(Protocol):
    """It starts when it is opened, and runs until it is closed."""

    name: str
    """For people. It never holds a password."""

    @property
    def problem(self) -> str | None:
        """Why it gives no frames at present. It never blocks, and clears when the source recovers."""
        ...

    @property
    def is_ready(self) -> bool:
        """False while there is a problem, and also while it is still connecting for the first time."""
        ...

    def frames(self, backlog: int = 1) -> Iterator[Frame]:
        """Until the source ends or is closed. A fault is a frame with an error, and the source goes on if it can.

        A camera keeps the newest `backlog` frames for a slow reader. Other sources drop none.
        """
        ...

    def close(self) -> None:
        """May be called from any thread."""
        ...
