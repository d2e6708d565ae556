"""What one `learn` is asked to do."""

from collections.abc import Sequence
from dataclasses import dataclass

from edge_clad.imaging.files import Pixels, Source
from edge_clad.settings import Settings


@dataclass(frozen=True)
class Order:
    task: str
    photos: Sequence[Source]
    preset: str
    settings: Settings
    backbone: str
    tiles: int = 1
    ignore: bytes | None = None
    """A new mask for the product."""
    corrections: Sequence[Pixels] = ()
    """If the photos were false alarms: of each, the view that raised it."""
