"""What every source gives."""

from collections.abc import Iterator
from typing import NamedTuple, Protocol

from edge_clad.imaging.files import Pixels


class Frame(NamedTuple):
    name: str | None
    image: Pixels | bytes | None
    """None if there is an `error`."""
    error: str | None = None


class FrameSource(Protocol):
    name: str
    """For people. It never holds a password."""

    def frames(self) -> Iterator[Frame]:
        """Until the source ends or is closed. A fault is a frame with an error, and the source goes on if it can."""
        ...

    def close(self) -> None:
        """May be called from any thread."""
        ...
