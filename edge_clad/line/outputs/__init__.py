"""Where the line's results go. A new output is one module here, and one line in `line/running.py`."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Protocol

from edge_clad.line.result import Result

if TYPE_CHECKING:
    from edge_clad.line.line import Line


@dataclass(frozen=True)
class OutputHealth:
    problems: tuple[str, ...] = ()
    """Each is a sentence, and makes the station's health `failing`."""
    warnings: tuple[str, ...] = ()
    lost: int = 0
    """Results that it could not deliver."""


class Output(Protocol):
    def start(self, line: "Line") -> None:
        """From now on it may trigger the line. Raises `EdgeCladError` if it can never work as it is set up."""
        ...

    def publish(self, result: Result) -> None:
        """Called for each part, in order, on the thread that inspects. It must not block."""
        ...

    def stop(self) -> None:
        """Called after the last result."""
        ...

    def health(self) -> OutputHealth:
        """Called from any thread, several times a second."""
        ...


class Link(Output, Protocol):
    """An output to something outside the station, which the line's description can name."""

    def probe(self) -> str:
        """For `doctor`, in place of `start`: say what works, or raise `EdgeCladError`. It must move no machine."""
        ...
