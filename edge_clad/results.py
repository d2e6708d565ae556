"""What a station answers: an inspection, its status, and the outcome of a `learn`."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Literal

import cv2

from edge_clad.errors import ImageError, find_task
from edge_clad.imaging.files import Pixels, Source, read_image
from edge_clad.imaging.overlay import draw_overlay
from edge_clad.imaging.regions import AnomalyMap, Region

Verdict = Literal["good", "defect", "unknown", "error"]


@dataclass(frozen=True)
class InspectedPart:
    """One part in a frame. A product that is inspected as a whole frame has one part, the frame."""

    verdict: Verdict
    reason: str | None
    task: str | None
    score: float
    threshold: float
    regions: tuple[Region, ...]
    x: int
    """With `y`, `width` and `height`: the upright box around the part, in source pixels, as for a region."""
    y: int
    width: int
    height: int
    angle: float = 0.0
    """Degrees clockwise from the way in which the product was learned."""
    outline: tuple[tuple[int, int], ...] = ()
    """The corners of a polygon around the part, as (x, y). Empty for a whole frame."""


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
    reason: str | None = None
    """A short fixed word for why the image is not good."""
    parts: tuple[InspectedPart, ...] = ()
    model: str | None = None
    """A short id of the product's models, threshold and mask."""
    serial: str | None = None
    lot: str | None = None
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
        plain = {key: getattr(self, key) for key in (*keys, "reason", "model", "serial", "lot")}
        # Not by `asdict`, which would copy every corner of every outline.
        parts = [vars(part) | {"regions": tuple(vars(each).copy() for each in part.regions)} for part in self.parts]
        return plain | {"regions": [vars(each).copy() for each in self.regions], "parts": parts}


@dataclass(frozen=True)
class TaskStatus:
    name: str
    photos: int
    tiles: int
    threshold: float
    false_rejects: float | None
    """The rate that the threshold aims at. None when the threshold was set by hand."""
    expected_false_rejects: float
    """The rate to expect at the threshold as it stands, which a confirmed defect may have lowered."""
    calibration_photos: int
    false_rejects_at_most: float
    """What those photos alone prove of the threshold, with 95% confidence."""
    samples: int
    replay_bytes: int
    on_newest_network: bool
    confirmed_defects: int
    missed_defects: int
    """Confirmed defects that the threshold would pass."""
    has_mask: bool
    located: bool
    """Whether its parts are found in the frame. If not, whole frames are judged."""
    model: str
    """The id that its inspections carry."""


@dataclass(frozen=True)
class ReplayStatus:
    codec: str | None
    budget_bytes: int
    used_bytes: int
    undo_bytes: int
    """Of samples that the last change replaced. They are kept for `rollback`, in what is left of the budget."""


@dataclass(frozen=True)
class Storage:
    """What takes the room in a station's folder. The figures after `used_bytes` add up to it."""

    limit_bytes: int | None
    used_bytes: int
    model_bytes: int
    """All of them, with the float backbone and the weights from which training goes on."""
    replay_bytes: int
    undo_bytes: int
    """The models and samples that only `rollback` needs."""
    history_bytes: int
    log_bytes: int
    outbox_bytes: int
    """The results that wait for the MQTT broker."""
    other_bytes: int


@dataclass(frozen=True)
class Change:
    id: str
    summary: str
    """For people, such as "Learned bottle"."""


@dataclass(frozen=True)
class Status:
    home: str
    device: str
    preset: str | None
    precision: str | None
    tasks: tuple[TaskStatus, ...]
    replay: ReplayStatus
    model_bytes: int
    """Every network that inspection or replay runs, with each product's adapter."""
    spare_model_bytes: int
    """The float backbone, the weights from which training goes on, and what `rollback` would need."""
    can_roll_back: bool
    last_change: Change | None
    """What `rollback` would undo."""
    provider: str | None = None
    """The one that really runs the models."""
    passed_over: tuple[str, ...] = ()
    """The providers before it, each with the reason."""

    def task(self, name: str) -> TaskStatus:
        return find_task(name, {task.name: task for task in self.tasks})


@dataclass(frozen=True)
class Lesson:
    task: TaskStatus
    photos_used: int
    """Fewer than were given when some were copies or left out, or there were more than `max_photos`."""
    patch_px: float
    """How many source pixels, across, one cell of the detector covers."""
    seconds: float
    left_out: tuple[str, ...]
    """Photos that do not fit their batch or the product, or are confirmed defects."""
    left_out_because: dict[str, str]
    threshold_before: float | None
    """None for a new product."""
    finding: str
    """For people: whether parts are located, and why."""
    sensitivity: str
    """For people: which of the drawn defects it catches."""
    caught: dict[int, float]
    """The share of drawn defects that it catches, by their size across in source pixels."""
    is_blind: bool
    """Whether it catches next to none of them."""
    sheet: Pixels = field(repr=False, compare=False)
    """A contact sheet of the parts, or frames, that were learned."""
    planned_peak_bytes: int
    shrunk_to_fit: bool
    """Whether the RAM budget allowed fewer photos, drawn defects or replayed samples than the settings ask for."""
