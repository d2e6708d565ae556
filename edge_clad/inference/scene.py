"""Which product each thing in a frame is, when each product has an account of its own.

Every located product searches the frame, and claims the things that could be its parts. The detectors settle
rival claims. One product, the witness, then accounts for all that is left over, such as a broken-off piece.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

from edge_clad.inference.findings import Finding, FrameReader, is_same_thing
from edge_clad.parts import Found
from edge_clad.storage.manifest import Product

# Another product has to explain the part this much better than the expected one to be preferred,
# or two names for one part would reject each other at random.
_BENEFIT_OF_DOUBT = 1.25
# Of the products whose locators claim one thing, those are scored whose misfit is within this of the least.
_MISFIT_MARGIN = 1.5
# Up to this, a thing has the size and the colours of the product's parts.
_TYPICAL_MISFIT = 2.0


class _Claim(NamedTuple):
    product: Product
    found: Found

    def contests(self, other: "_Claim") -> bool:
        return self.product is not other.product and is_same_thing(self.found, other.found)


class Scene:
    def __init__(self, reader: FrameReader, expected: Product | None) -> None:
        """With an `expected` product, every known part is scored as that one."""
        self._reader, self._expected = reader, expected
        self._located, self._whole = reader.catalogue.located, reader.catalogue.whole

    def findings(self, likely: Product | None = None) -> list[Finding]:
        """One for each thing, or one for the frame. Trying the `likely` product first only saves time."""
        if self._expected and not self._expected.located:
            finding = self._as_whole_frame(self._expected)
            if self._located and not finding.recognised:
                names = (each.recognised for each in Scene(self._reader, None)._as_parts(likely))
                finding = finding._replace(recognised=next(filter(None, names), None))
            return [finding]
        if not self._located:
            return [self._as_whole_frame(None)]
        parts = self._as_parts(likely)
        return self._unless_whole_frame(parts) if self._whole and not self._reader.only else parts

    def things(self) -> list[Found]:
        """All that lies in the frame, as the product that fits it best finds it. No network runs."""
        best = [claims[0] for claims in self._claims([self._expected] if self._expected else self._located)]
        return [claim.found for claim in (*best, *self._left_over(self._witness(best), best))]

    def _as_parts(self, likely: Product | None) -> list[Finding]:
        if (first := self._expected or likely) and self._explains_all(first):
            return [self._reader.read(first, found) for found in self._reader.find(first)]

        settled = (
            _likeliest([self._reader.read(*claim) for claim in claims], self._expected)
            for claims in self._claims(self._located)
        )
        known = sorted((each for each in settled if each.recognised), key=lambda each: each.ratio)
        accepted = [_Claim(each.product, each.found) for each in known if each.found]
        witness = self._witness(accepted)
        findings = [*known, *(self._reader.read(*claim) for claim in self._left_over(witness, accepted))]
        return [self._as_expected(each) for each in findings] or [self._reader.read_outline(witness, None)]

    def _explains_all(self, product: Product) -> bool:
        """Whether all in the frame are parts of this product and of no other, so that no other need search it."""
        things = [found for found in self._reader.find(product) if found.kind != "cut_off"]
        if not things or any(found.kind != "part" for found in things):
            return False
        if product is not self._expected and any(found.misfit > _TYPICAL_MISFIT for found in things):
            return False  # Its network would probably run in vain.
        return all(
            (finding := self._reader.read(product, found)).recognised
            and list(finding.rivals) == [product]
            and (finding.is_good or found.misfit <= _TYPICAL_MISFIT)
            for found in things
        )

    def _as_whole_frame(self, expected: Product | None) -> Finding:
        best = _likeliest([self._reader.read(product, None) for product in self._reader.likely_whole()], expected)
        return self._reader.read(expected, None)._replace(recognised=best.recognised) if expected else best

    def _unless_whole_frame(self, parts: list[Finding]) -> list[Finding]:
        """A frame in which no part is good may show a product that is judged whole."""
        known = [each for each in parts if each.recognised]
        if any(each.is_good for each in parts) or (known and (self._expected or not self._reader.may_be_whole())):
            return parts
        frame = self._as_whole_frame(None)
        if not frame.recognised:
            return parts
        if parts[0].obstacle == "empty":
            return [frame] if frame.is_good and not self._expected else parts
        if self._expected:
            return [max(parts, key=lambda each: each.ratio)._replace(recognised=frame.recognised, obstacle=None)]
        return [frame] if all(frame.ratio < each.ratio for each in known) else parts

    def _claims(self, products: Sequence[Product]) -> list[list[_Claim]]:
        """For each thing that some product takes for its part: the likely claims to it, likeliest first."""
        claims = (_Claim(each, found) for each in products for found in self._reader.find(each) if found.kind == "part")
        things: list[list[_Claim]] = []
        for claim in sorted(claims, key=lambda each: each.found.misfit):
            rivals = next((each for each in things if claim.contests(each[0])), None)
            if rivals is None:
                things.append([claim])
            elif claim.found.misfit <= rivals[0].found.misfit + _MISFIT_MARGIN or claim.product is self._expected:
                rivals.append(claim)
        return things

    def _witness(self, accepted: Sequence[_Claim]) -> Product:
        """A product that has a part in the frame, or else one that knows the scene and sees something in it."""
        present = [claim.product for claim in accepted]
        if self._expected and (not present or any(each is self._expected for each in present)):
            return self._expected

        def doubt(product: Product) -> tuple[bool, bool, float]:
            misfits = [found.misfit for found in self._reader.find(product)]
            return math.isinf(least := min(misfits, default=0)), not misfits, least

        return present[0] if present else min(self._located, key=doubt)

    def _left_over(self, witness: Product, accepted: Sequence[_Claim]) -> list[_Claim]:
        """What else it sees, such as a broken-off piece, or a part that the frame cuts off."""
        seen = (_Claim(witness, found) for found in self._reader.find(witness))
        return [
            claim for claim in seen if not any(claim.found is each.found or claim.contests(each) for each in accepted)
        ]

    def _as_expected(self, finding: Finding) -> Finding:
        """Another product's part keeps its place in the frame, and is scored as the expected one sees it."""
        expected, found = self._expected, finding.found
        if not (expected and found and finding.recognised) or finding.product is expected:
            return finding
        own = next((each for each in self._reader.find(expected) if is_same_thing(each, found)), None)
        scored = self._reader.read(expected, own) if own else self._reader.read_outline(expected, None)
        return scored._replace(
            found=own if own and own.kind == "part" else found, recognised=finding.recognised, obstacle=None
        )


def _likeliest(findings: Sequence[Finding], expected: Product | None) -> Finding:
    return min(
        findings,
        key=lambda each: (not each.recognised, each.score / (_BENEFIT_OF_DOUBT if each.product is expected else 1)),
    )
