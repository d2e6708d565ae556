"""What a frame holds: which things lie in it, which product each is, and how it scores."""

import math
import time
from collections.abc import Sequence
from typing import NamedTuple, Protocol

import cv2

from edge_clad.imaging.regions import AnomalyMap
from edge_clad.imaging.views import is_blank, sharpness
from edge_clad.inference.framing import Framing
from edge_clad.inference.recognition import Recogniser
from edge_clad.inference.scoring import Scored, Scorer
from edge_clad.parts import Found, Frame
from edge_clad.runtime.graphs import Encoded, Encoder
from edge_clad.storage.manifest import Product

# Another product has to explain the part this much better than the expected one to be preferred,
# or two names for one part would reject each other at random.
_BENEFIT_OF_DOUBT = 1.25
# Of the products whose locators claim one thing, those are scored whose misfit is within this of the least.
_MISFIT_MARGIN = 1.5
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
    recognised: str | None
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


class Claim(NamedTuple):
    product: Product
    found: Found


class Stopwatch:
    def __init__(self) -> None:
        self.stages_ms: dict[str, float] = {}
        self._last = time.perf_counter()

    def lap(self, stage: str) -> None:
        last, self._last = self._last, time.perf_counter()
        self.stages_ms[stage] = self.stages_ms.get(stage, 0) + (self._last - last) * 1e3


class Scene:
    """One frame. Nothing about it is worked out twice."""

    def __init__(self, frame: Frame, catalogue: Catalogue, watch: Stopwatch, only: Found | None = None) -> None:
        """With `only`, all else in the frame is passed over."""
        self._frame, self._catalogue, self._watch, self._only = frame, catalogue, watch, only
        self._found: dict[str, list[Found]] = {}
        self._findings: dict[tuple[str, Found | None], Finding] = {}
        self._encoded: dict[Found | None, tuple[Encoded, float, bool]] = {}

    def findings(self, expected: Product | None, likely: Product | None) -> list[Finding]:
        """As the expected product if there is one. Trying the `likely` product first only saves time."""
        located, whole = self._catalogue.located, self._catalogue.whole
        if not located or (expected and not expected.located):
            finding = self._whole_frame(expected)
            if located and not finding.is_good and finding.recognised is None:
                names = (each.recognised for each in self._parts(None, likely))
                finding = finding._replace(recognised=next(filter(None, names), None))
            return [finding]

        parts = self._parts(expected, likely)
        known = [each for each in parts if each.recognised]
        if not whole or self._only or any(each.is_good for each in parts) or (expected and known):
            return parts
        frame, is_empty = self._whole_frame(None), parts[0].obstacle == "empty"
        if not frame.recognised or (is_empty and (expected or not frame.is_good)):
            return parts
        if expected:
            return [max(parts, key=lambda each: each.ratio)._replace(recognised=frame.recognised, obstacle=None)]
        return [frame] if all(frame.ratio < each.ratio for each in known) else parts

    def things(self, expected: Product | None) -> list[Found]:
        """All that lies in the frame, as the product that fits it best finds it. No network runs."""
        claimed = self._claimed([expected] if expected else self._catalogue.located)
        lead = claimed[0][0].product if claimed else self._witness(expected)
        return [
            claim.found for claim in (*(claims[0] for claims in claimed), *self._others(lead, [c[0] for c in claimed]))
        ]

    def _parts(self, expected: Product | None, likely: Product | None) -> list[Finding]:
        if first := expected or likely:
            own = [self._read(first, found) for found in self._find(first)]
            parts = [each for each in own if each.obstacle != "cut_off"]
            if parts and all(each.is_good and list(each.rivals) == [first] for each in parts):
                return own

        best = [self._best(claims, expected) for claims in self._claimed(self._catalogue.located, expected)]
        known = [each for each in best if each.recognised]
        products = [each.product for each in sorted(known, key=lambda each: each.ratio)]
        lead = expected if expected and (expected in products or not known) else next(iter(products), None)
        lead = lead or self._witness(None)
        others = self._others(lead, [Claim(each.product, each.found) for each in known if each.found])
        findings = [*(self._as_expected(each, expected) for each in known), *(self._read(*each) for each in others)]
        return findings or [
            self._finding(lead, None, self._catalogue.scorer(lead).of_outline(self._frame, None), None, "empty")
        ]

    def _witness(self, expected: Product | None) -> Product:
        """Whose account of a frame with no known part stands: one that knows the scene, and sees something in it."""

        def doubt(product: Product) -> tuple[bool, bool, float]:
            misfit = min((found.misfit for found in self._find(product)), default=0)
            return math.isinf(misfit), not self._find(product), misfit

        return expected or min(self._catalogue.located, key=doubt)

    def _claimed(self, products: Sequence[Product], expected: Product | None = None) -> list[list[Claim]]:
        """For each thing that some product takes for its part: the likely claims to it, likeliest first."""
        claims = [
            Claim(product, found) for product in products for found in self._find(product) if found.kind == "part"
        ]
        things: list[list[Claim]] = []
        for claim in sorted(claims, key=lambda each: each.found.misfit):
            rivals = next((each for each in things if _is_same(claim, each[0])), None)
            if rivals is None:
                things.append([claim])
            elif claim.found.misfit <= rivals[0].found.misfit + _MISFIT_MARGIN or claim.product is expected:
                rivals.append(claim)
        return things

    def _others(self, lead: Product, accepted: Sequence[Claim]) -> list[Claim]:
        """What else the lead sees, such as a broken-off piece, or a part that the frame cuts off."""
        claims = (Claim(lead, found) for found in self._find(lead))
        return [
            claim
            for claim in claims
            if not any(claim.found is each.found or _is_same(claim, each) for each in accepted)
        ]

    def _best(self, claims: Sequence[Claim], expected: Product | None) -> Finding:
        return _likeliest([self._read(*claim) for claim in claims], expected)

    def _as_expected(self, finding: Finding, expected: Product | None) -> Finding:
        """Another product's part keeps its place in the frame, and is scored against the expected one's shape."""
        if not expected or finding.product is expected or not finding.found:
            return finding
        claim = Claim(finding.product, finding.found)
        own = next((found for found in self._find(expected) if _is_same(Claim(expected, found), claim)), None)
        scored = (
            self._read(expected, own)
            if own
            else self._finding(expected, None, self._catalogue.scorer(expected).of_outline(self._frame, None), None)
        )
        return scored._replace(
            found=own if own and own.kind == "part" else finding.found, recognised=finding.recognised, obstacle=None
        )

    def _whole_frame(self, expected: Product | None) -> Finding:
        any_product = self._catalogue.whole[0]
        rivals, _ = self._catalogue.recogniser(any_product).candidates(self._encode(any_product, None)[0].descriptor)
        best = _likeliest([self._read(product, None) for product in rivals], expected)
        return self._read(expected, None)._replace(recognised=best.recognised) if expected else best

    def _read(self, product: Product, found: Found | None) -> Finding:
        if (key := (product.name, found)) in self._findings:
            return self._findings[key]
        scorer = self._catalogue.scorer(product)
        if found and found.kind != "part":
            obstacle = "cut_off" if found.kind == "cut_off" else "empty" if self._is_blank(found) else None
            return self._finding(product, found, scorer.of_outline(self._frame, found), None, obstacle)

        encoded, sharp, blank = self._encode(product, found)
        recogniser = self._catalogue.recogniser(product)
        scored = scorer.of_part(self._frame, found, encoded, self._catalogue.encoder)
        self._watch.lap("network")
        is_known = recogniser.knows(product, encoded.descriptor) and not blank
        obstacle = "empty" if blank else "blurred" if sharp < product.least_sharpness else None
        finding = self._finding(product, found, scored, product.name if is_known else None, obstacle)
        self._findings[key] = finding._replace(rivals=recogniser.candidates(encoded.descriptor)[0])
        return self._findings[key]

    def _encode(self, product: Product, found: Found | None) -> tuple[Encoded, float, bool]:
        """With the view's sharpness, and whether it is blank. All products share the view of a whole frame."""
        if found not in self._encoded:
            framing = self._catalogue.framing(product)
            view = framing.view(self._frame, found)
            quality = sharpness(view), is_blank(view)
            self._watch.lap("resize")
            self._encoded[found] = self._catalogue.encoder(view, framing.footprint), *quality
            self._watch.lap("encoder")
        return self._encoded[found]

    def _find(self, product: Product) -> list[Found]:
        if product.name not in self._found:
            found = self._catalogue.framing(product).find(self._frame)
            if only := self._only:
                found = sorted(found, key=lambda each: math.dist(each.centre, only.centre))[:1]
                found = [each for each in found if _overlap(each, only) > _OVERLAP]
            self._found[product.name] = found
            self._watch.lap("find")
        return self._found[product.name]

    def _is_blank(self, found: Found) -> bool:
        return math.isinf(found.misfit) and is_blank(self._frame.level(self._frame.halvings(self._frame.width / 256)))

    def _finding(
        self, product: Product, found: Found | None, scored: Scored, recognised: str | None, obstacle: str | None = None
    ) -> Finding:
        typical, threshold = product.typical_score, self._catalogue.threshold(product)
        return Finding(
            product,
            found,
            scored.anomaly_map / typical,
            scored.score / typical,
            threshold,
            scored.reason(threshold * typical),
            recognised,
            obstacle,
        )


def _likeliest(findings: Sequence[Finding], expected: Product | None) -> Finding:
    return min(
        findings,
        key=lambda each: (not each.recognised, each.score / (_BENEFIT_OF_DOUBT if each.product is expected else 1)),
    )


def _is_same(one: Claim, other: Claim) -> bool:
    """Whether two products have found the same thing."""
    return one.product is not other.product and _overlap(one.found, other.found) > _OVERLAP


def _overlap(one: Found, other: Found) -> float:
    """As a share of the smaller."""
    hulls = [cv2.convexHull(each.outline) for each in (one, other)]
    areas = [cv2.contourArea(hull) for hull in hulls]
    return cv2.intersectConvexConvex(hulls[0], hulls[1])[0] / min(areas) if min(areas) else 0.0
