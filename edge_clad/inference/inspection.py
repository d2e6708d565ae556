"""What an inspection found."""

from dataclasses import asdict, dataclass, field
from functools import cached_property
from typing import Any, Literal

import cv2

from edge_clad.errors import ImageError
from edge_clad.imaging.files import Pixels, Source, read_image
from edge_clad.imaging.overlay import draw_overlay
from edge_clad.imaging.regions import AnomalyMap, Region

Verdict = Literal["good", "defect", "unknown", "error"]


@dataclass(frozen=True, eq=False)
class Inspection:
    verdict: Verdict
    image: str | None = None
    """The path, if a file was given."""
    task: str | None = None
    """The product expected or, if none was named, the one recognised."""
    recognised: str | None = None
    score: float | None = None
    """About 1 for a typical good part. For an unknown part, as if it were the nearest product."""
    threshold: float | None = None
    regions: tuple[Region, ...] = ()
    """Worst first. Empty for a good part, and never for a rejected one."""
    latency_ms: float = 0.0
    error: str | None = None
    height: int = 0
    width: int = 0
    coarse_map: AnomalyMap | None = field(default=None, repr=False)
    """The map at the network's own resolution."""
    stages_ms: dict[str, float] = field(default_factory=dict, repr=False)
    """What `latency_ms` is made of."""

    @cached_property
    def anomaly_map(self) -> AnomalyMap:
        """float32 in the photo's height and width, on the scale of `score`. Made when first read."""
        if self.coarse_map is None:
            raise ImageError(f"there is no map: {self.error}")
        return cv2.resize(self.coarse_map, (self.width, self.height))

    def overlay(self, image: Source) -> Pixels:
        """The inspected image again, with the heat map on top and a rejected part's defects outlined."""
        pixels, anomaly_map = read_image(image), self.anomaly_map
        if self.threshold is None or pixels.shape[:2] != anomaly_map.shape:
            raise ImageError("this is not the image that was inspected")
        return draw_overlay(pixels, anomaly_map, self.threshold, outline=self.verdict != "good")

    def as_dict(self) -> dict[str, Any]:
        """What `inspect --json` prints."""
        keys = ("image", "task", "recognised", "verdict", "score", "threshold", "latency_ms", "error")
        return {key: getattr(self, key) for key in keys} | {"regions": [asdict(region) for region in self.regions]}
