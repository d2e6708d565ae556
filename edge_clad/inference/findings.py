"""What each product makes of a frame, and of each thing in it. Which product is right is the scene's question."""

import math
import time
from collections.abc import Sequence
from typing import NamedTuple, Protocol

import cv2

from edge_clad.imaging.files import Pixels
from edge_clad.imaging.regions import AnomalyMap
from edge_clad.imaging.views import is_blank, sharpness
from edge_clad.inference.framing import Framing
from edge_clad.inference.recognition import Recogniser, glance, may_show
from edge_clad.inference.scoring import Scored, Scorer
from edge_clad.parts import Found, Frame
from edge_clad.runtime.graphs import Encoded, Encoder
from edge_clad.storage.manifest import Product

# Two outlines are of one thing if they share this much of the smaller.
_OVERLAP = 0.3


class Catalogue(Protocol):
    """A station's products, loaded as they are needed."""

    encoder: Encoder
    located: list[Product]
    whole: list[Product]

    def recogniser(self, product: Product) -> Recogniser:
        """Among the products that are framed as this one is."""
        ...

    def framing(self, product: Product) -> Framing: ...

    def scorer(self, product: Product) -> Scorer: ...

    def threshold(self, product: Product) -> float: ...


class Finding(NamedTuple):
    """One thing, or a whole frame, as one product reads it. A typical good part scores 1."""

    product: Product
    found: Found | None
    anomaly_map: AnomalyMap
    score: float
    threshold: float
    evidence: str
    recognised: str | None = None
    """The product that it really is."""
    obstacle: str | None = None
    """Why it cannot be judged: `empty`, `cut_off` or `blurred`."""
    rivals: Sequence[Product] = ()
    """The products that it is about as like."""

    @property
    def is_good(self) -> bool:
        return self.recognised == self.product.name and not self.obstacle and self.score <= self.threshold

    @property
    def ratio(self) -> float:
        return self.score / self.threshold


class Stopwatch:
    def __init__(self) -> None:
        self.stages_ms: dict[str, float] = {}
        self._last = time.perf_counter()

    def lap(self, stage: str) -> None:
        last, self._last = self._last, time.perf_counter()
        self.stages_ms[stage] = self.stages_ms.get(stage, 0) + (self._last - last) * 1e3


class _Seen(NamedTuple):
    encoded: Encoded
    sharpness: float
    is_blank: bool


class FrameReader:
    """Of one frame. Nothing is searched, encoded or scored twice."""

    def __init__(self, frame: Frame, catalogue: Catalogue, watch: Stopwatch, only: Found | None = None) -> None:
        """With `only`, all else in the frame is passed over."""
        self.catalogue, self.only, self._frame, self._watch = catalogue, only, frame, watch
        self._found: dict[str, list[Found]] = {}
        self._findings: dict[tuple[str, Found | None], Finding] = {}
        self._seen: dict[Found | None, _Seen] = {}

    def find(self, product: Product) -> list[Found]:
        """All that a located product does not take for its background."""
        if product.name not in self._found:
            found = self.catalogue.framing(product).find(self._frame)
            if only := self.only:
                nearest = sorted(found, key=lambda each: math.dist(each.centre, only.centre))[:1]
                found = [each for each in nearest if is_same_thing(each, only)]
            self._found[product.name] = found
            self._watch.lap("find")
        return self._found[product.name]

    def read(self, product: Product, found: Found | None) -> Finding:
        """One of the things that the product has found or, with None, the whole frame."""
        if (key := (product.name, found)) not in self._findings:
            is_part = not found or found.kind == "part"
            self._findings[key] = self._read_part(product, found) if is_part else self.read_outline(product, found)
        return self._findings[key]

    def read_outline(self, product: Product, found: Found | None) -> Finding:
        """What is no whole part is scored by its shape alone. With None there is nothing at all."""
        finding = self._finding(product, found, self.catalogue.scorer(product).of_outline(self._frame, found))
        if not found or (math.isinf(found.misfit) and is_blank(self._small())):
            return finding._replace(obstacle="empty")
        return finding._replace(obstacle="cut_off" if found.kind == "cut_off" else None)

    def likely_whole(self) -> list[Product]:
        """Of the products that are judged as whole frames, those that this frame is most like."""
        any_product = self.catalogue.whole[0]
        return self.catalogue.recogniser(any_product).candidates(self._see(any_product, None).encoded.descriptor)[0]

    def may_be_whole(self) -> bool:
        """Whether, at a glance, the frame could show a product that is judged whole."""
        own = glance(self._small())
        return any(may_show(product, own) for product in self.catalogue.whole)

    def _read_part(self, product: Product, found: Found | None) -> Finding:
        scorer, recogniser = self.catalogue.scorer(product), self.catalogue.recogniser(product)
        seen = self._see(product, found)
        scored = scorer.of_part(self._frame, found, seen.encoded, self.catalogue.encoder)
        self._watch.lap("network")
        is_known = recogniser.knows(product, seen.encoded.descriptor) and not seen.is_blank
        return self._finding(product, found, scored)._replace(
            recognised=product.name if is_known else None,
            obstacle="empty" if seen.is_blank else "blurred" if seen.sharpness < product.least_sharpness else None,
            rivals=recogniser.candidates(seen.encoded.descriptor)[0],
        )

    def _see(self, product: Product, found: Found | None) -> _Seen:
        """All products share the view of a whole frame."""
        if found not in self._seen:
            framing = self.catalogue.framing(product)
            view = framing.view(self._frame, found)
            quality = sharpness(view), not found and is_blank(view)
            self._watch.lap("resize")
            self._seen[found] = _Seen(self.catalogue.encoder(view, framing.footprint), *quality)
            self._watch.lap("encoder")
        return self._seen[found]

    def _small(self) -> Pixels:
        return self._frame.level(self._frame.halvings(self._frame.width / 256))

    def _finding(self, product: Product, found: Found | None, scored: Scored) -> Finding:
        typical, threshold = product.typical_score, self.catalogue.threshold(product)
        evidence = scored.reason(threshold * typical)
        return Finding(product, found, scored.anomaly_map / typical, scored.score / typical, threshold, evidence)


def is_same_thing(one: Found, other: Found) -> bool:
    if one.box == other.box:  # The outline of a hair has no area.
        return True
    hulls = [cv2.convexHull(each.outline) for each in (one, other)]
    smaller = min(cv2.contourArea(hull) for hull in hulls)
    return smaller > 0 and cv2.intersectConvexConvex(hulls[0], hulls[1])[0] > _OVERLAP * smaller
