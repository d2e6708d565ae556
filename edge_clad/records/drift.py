"""Notice that good parts' scores, brightness or focus have crept away from where they began."""

from collections import deque
from dataclasses import dataclass
from typing import Literal

import cv2
import numpy as np

from edge_clad.imaging.files import Pixels
from edge_clad.records.pictures import for_screen
from edge_clad.results import Inspection

Measure = Literal["score", "brightness", "focus"]

WINDOW = 50
"""Good parts: those that set a baseline, and the newest, which are compared with it."""
_SCORE_SHARE = 0.25
"""Of the way from the baseline to the threshold."""
_BRIGHTNESS_SHARE, _FOCUS_SHARE = 0.1, 0.2
_SPREADS = 1.0
"""Four standard errors of the difference between two medians of `WINDOW` values, so that chance is not called drift."""
_CLEARS_AT = 0.7
_MEASURED_PX = 512


@dataclass(frozen=True)
class Baseline:
    centre: float
    spread: float
    """A standard deviation that a few odd values do not move."""


@dataclass(frozen=True)
class Drift:
    task: str
    camera: str | None
    measure: Measure
    baseline: float
    now: float
    """The median of the newest good parts."""
    limit: float
    """The value past which it is drifting."""
    drifting: bool
    message: str


class Series:
    """One measure of one product's good parts, as one camera sees them."""

    def __init__(self, task: str, camera: str | None, measure: Measure, baseline: Baseline | None) -> None:
        self._task, self._camera, self._measure, self.baseline = task, camera, measure, baseline
        self._values: deque[float] = deque(maxlen=WINDOW)
        self.drift: Drift | None = None
        """None until a window is full."""

    def add(self, value: float, threshold: float) -> None:
        self._values.append(value)
        if len(self._values) < WINDOW:
            return
        now = float(np.median(self._values))
        if self.baseline is None:
            self.baseline = Baseline(now, 1.4826 * float(np.median(np.abs(np.array(self._values) - now))))
        centre = self.baseline.centre
        allowed = {
            "score": _SCORE_SHARE * (threshold - centre),
            "brightness": _BRIGHTNESS_SHARE * centre,
            "focus": _FOCUS_SHARE * centre,
        }[self._measure]
        # Scores that spread widely leave little room below the threshold, which they never pass.
        by_chance = _SPREADS * self.baseline.spread
        allowed = max(allowed, min(by_chance, 2 * allowed) if self._measure == "score" else by_chance)
        way = 1 if self._measure == "score" or (self._measure == "brightness" and now > centre) else -1
        was_drifting = self.drift is not None and self.drift.drifting
        is_drifting = way * (now - centre) > allowed * (_CLEARS_AT if was_drifting else 1)
        message = self._message(centre, now, threshold) if is_drifting else ""
        self.drift = Drift(
            self._task, self._camera, self._measure, centre, now, centre + way * allowed, is_drifting, message
        )

    def _message(self, centre: float, now: float, threshold: float) -> str:
        parts = f"Good parts of {self._task}" + (f" at {self._camera}" if self._camera else "")
        if self._measure == "score":
            return (
                f"{parts} now score {now:.2f}, up from {centre:.2f}, and the threshold is {threshold:.2f}. "
                "Check the light, the lens and the parts, or teach the product as it looks now."
            )
        change = f"{abs(now / centre - 1):.0%}" if centre else "much"
        if self._measure == "focus":
            return f"{parts} look {change} less sharp than at first. Clean the lens and check the focus."
        return f"{parts} look {change} {'brighter' if now > centre else 'darker'} than at first. Check the light."


def measure_picture(image: Pixels, inspection: Inspection) -> dict[Measure, float]:
    """Inside the first good part's box, so that neither the belt nor the number of parts counts."""
    for part in (part for part in inspection.parts if part.verdict == "good"):
        box = image[max(0, part.y) : part.y + part.height, max(0, part.x) : part.x + part.width]
        image = box if box.size else image
        break
    grey = cv2.cvtColor(for_screen(image, _MEASURED_PX), cv2.COLOR_RGB2GRAY)
    brightness, contrast = (float(each[0, 0]) for each in cv2.meanStdDev(grey))
    # A kernel of 5 smooths the sensor's noise away, which a blurred lens would not lessen.
    edges = float(cv2.meanStdDev(cv2.Laplacian(grey, cv2.CV_32F, ksize=5))[1][0, 0])
    return {"brightness": brightness, "focus": edges / max(contrast, 1)}
