"""From what was found in a frame to each part's verdict and the image's, with maps and regions in source pixels."""

import math
from collections.abc import Sequence
from dataclasses import replace

import cv2
import numpy as np

from edge_clad.errors import ImageError
from edge_clad.imaging.regions import AnomalyMap, Region, find_regions
from edge_clad.inference.findings import Finding
from edge_clad.parts.frame import moved, rigid, sample, zoom
from edge_clad.results import InspectedPart, Inspection, Verdict

_MOST_MAP_SIDE = 1280


def judge(findings: Sequence[Finding], task: str | None, height: int, width: int) -> tuple[Inspection, Finding]:
    """The image's result, and the finding that speaks for it."""
    if not all(math.isfinite(each.score) for each in findings):
        raise ImageError("the network's score for this image is not a number")
    findings = sorted(findings, key=lambda each: _off_centre(each, height, width))
    canvas = _Canvas(findings, height, width)
    parts = [_part(each, task, canvas) for each in findings]
    # A neighbour that the frame cuts off is the next part's business, once a whole part lies nearer the centre.
    first_whole = next((at for at, each in enumerate(findings) if each.recognised), len(findings))
    counted = [at for at, each in enumerate(findings) if each.obstacle != "cut_off" or at < first_whole]
    highest = max(counted, key=lambda at: findings[at].ratio)
    worst = max(
        counted, key=lambda at: (parts[at].verdict == "defect", parts[at].verdict != "good", findings[at].ratio)
    )
    speaker = findings[worst]
    if not speaker.recognised:
        speaker = next((each for each in findings if each.recognised), speaker)
    result = Inspection(
        verdict=parts[worst].verdict,
        reason=parts[worst].reason,
        parts=() if speaker.obstacle == "empty" and speaker.product.located else tuple(parts),
        task=task or speaker.recognised,
        recognised=speaker.recognised,
        score=parts[highest].score,
        threshold=parts[highest].threshold,
        regions=tuple(sorted((each for at in counted for each in parts[at].regions), key=lambda each: -each.peak)),
        height=height,
        width=width,
        coarse_map=canvas.anomaly_map,
    )
    return result, speaker


def _part(finding: Finding, task: str | None, canvas: "_Canvas") -> InspectedPart:
    verdict: Verdict
    reason: str | None
    if finding.obstacle or not finding.recognised:
        verdict, reason = "unknown", finding.obstacle or "stranger"
    elif finding.recognised != finding.product.name:
        verdict, reason = "defect", "wrong_product"
    else:
        verdict, reason = ("good", None) if finding.is_good else ("defect", finding.evidence)
    found = finding.found
    box = found.box if found else (0, 0, canvas.width, canvas.height)
    regions = canvas.draw(finding)
    if finding.obstacle or (found and reason in ("stranger", "wrong_product")):
        regions = ()
    regions = (regions or (Region(*box, finding.score),)) if reason else ()
    part = InspectedPart(verdict, reason, task or finding.recognised, finding.score, finding.threshold, regions, *box)
    if not found:
        return part
    corners = cv2.approxPolyDP(found.outline, 0.004 * max(box[2:]), True).reshape(-1, 2).round().astype(int)
    return replace(part, angle=round(found.angle, 2), outline=tuple((x, y) for x, y in corners.tolist()))


def _off_centre(finding: Finding, height: int, width: int) -> float:
    return math.dist(finding.found.centre, (width / 2, height / 2)) if finding.found else 0.0


class _Canvas:
    """One map over the whole frame, about as fine as the parts' own, and zero away from them."""

    def __init__(self, findings: Sequence[Finding], height: int, width: int) -> None:
        self.height, self.width = height, width
        steps = [
            math.sqrt(abs(np.linalg.det(each.found.view_to_source(*each.anomaly_map.shape)[:, :2])))
            for each in findings
            if each.found
        ]
        step = max(1.0, min(steps, default=math.inf) / 1.5, max(height, width) / _MOST_MAP_SIDE)
        self.anomaly_map: AnomalyMap = np.zeros((max(1, round(height / step)), max(1, round(width / step))), np.float32)

    def draw(self, finding: Finding) -> tuple[Region, ...]:
        """Adds the finding's map. Returns where that passes its threshold."""
        own, found = finding.anomaly_map, finding.found
        if not finding.product.located:
            self.anomaly_map = own
            return find_regions(own, finding.threshold, self.height, self.width) if not finding.is_good else ()
        if not found or finding.obstacle in ("cut_off", "empty"):
            return ()
        rows, columns = self.anomaly_map.shape
        to_canvas = zoom(columns / self.width, rows / self.height)
        if found.kind != "part":
            cv2.fillPoly(self.anomaly_map, [moved(found.outline, to_canvas).round().astype(np.int32)], (finding.score,))
            return ()
        to_canvas = to_canvas @ np.vstack([found.view_to_source(*own.shape), (0, 0, 1)])
        corners = moved(np.array([(0, 0), (1, 0), (0, 1), (1, 1)]) * own.shape[::-1] - 0.5, to_canvas)
        left, top = np.clip(corners.min(axis=0), 0, (columns - 1, rows - 1)).astype(int).tolist()
        right, bottom = np.clip(np.ceil(corners.max(axis=0)) + 1, 1, (columns, rows)).astype(int).tolist()
        window = self.anomaly_map[top:bottom, left:right]
        placed = sample(own, np.linalg.inv(to_canvas) @ rigid(left, top), window.shape)
        np.maximum(window, placed, out=window)
        if finding.is_good:
            return ()
        alone = cv2.copyMakeBorder(placed, top, rows - bottom, left, columns - right, cv2.BORDER_CONSTANT)
        return find_regions(alone, finding.threshold, self.height, self.width)
