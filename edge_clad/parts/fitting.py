"""Deciding from good photos whether they show a part on a background, and learning to find it."""

import itertools
import math
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace

import cv2
import numpy as np

from edge_clad.errors import EdgeCladError
from edge_clad.imaging.files import Pixels
from edge_clad.parts.appearance import fit_appearance
from edge_clad.parts.background import Backdrop, Background, same_aspect
from edge_clad.parts.blobs import Window, notice, windows
from edge_clad.parts.examples import Doubt, are_distinct, joined, whole_parts
from edge_clad.parts.found import Found
from edge_clad.parts.frame import Frame
from edge_clad.parts.locator import MARGIN, Locator
from edge_clad.parts.outlining import blemish, fine_limits
from edge_clad.parts.scenery import guess_backgrounds, structure

_MOST_PHOTOS = 36
_MOST_PIXELS = 700_000
_MOST_BACKGROUNDS = 8
# The template is this many pixels across for a square part, and at most so long for a slender one.
_TEMPLATE_SIDE = 72
_TEMPLATE_LENGTH = 120
# Dust is smaller than both of these shares, of the part and of the frame, unless good photos show larger.
_DUST_OF_PART = 0.03
_DUST_OF_FRAME = 0.004
_REMEDY = (
    "Show whole parts, apart from each other, on a background that differs from them, "
    "add photos of the empty scene with --empty, or judge whole frames with --locate off"
)


def fit_locator(
    frames: Iterable[Pixels], empty: Iterable[Pixels] = (), force: bool = False
) -> tuple[Locator | None, str]:
    """A locator for good photos, or None if they are to be judged whole, and a sentence that says which and why.

    Both iterables are read once, and only shrunken copies of a sample are kept. `empty` are photos with no part.
    With `force`, doubts are set aside, and it is an error if no part can be found at all.
    """
    photos, bare = _sample(frames, _MOST_PHOTOS), _sample(empty, 9)
    doubts = []
    for strict in (True, False) if force else (True,):
        try:
            for background in _backgrounds(photos, bare):
                try:
                    locator = _fit(background, photos, strict, bool(bare))
                except Doubt as doubt:
                    doubts.append(doubt)
                else:
                    return locator, _described(locator)
        except Doubt as doubt:
            doubts.append(doubt)
    reason = str(doubts[0]) if doubts else "the photos show no plain background"
    if force:
        raise EdgeCladError(f"cannot find the part: {reason}. {_REMEDY}")
    return None, f"Whole frames are judged, because {reason}."


def update_locator(locator: Locator, frames: Iterable[Pixels], empty: Iterable[Pixels] = ()) -> Locator:
    """For a later batch, in new light or on a new belt. Crops stay as they were, and the old scenes are still known."""
    photos, bare = _sample(frames, _MOST_PHOTOS), _sample(empty, 9)

    def rates(candidate: Locator) -> tuple[float, float]:
        """The shares of the photos with a part, and with a part and nothing strange."""
        findings = [candidate.find(photo) for photo in photos]
        with_part = [each for each in findings if _has(each, "part")]
        return len(with_part) / len(photos), sum(not _has(each, "stranger") for each in with_part) / len(photos)

    if not photos:
        return locator
    best, (found, clean) = locator, rates(locator)
    # From a few photos, a stray thing that they share would be learned as part of the scene.
    if found < 0.9 or (clean < 0.9 and (len(photos) >= 5 or bare)):
        for candidate in _with_new_backgrounds(locator, photos, bare):
            if sum(new := rates(candidate)) > found + clean + 0.1:
                best, (found, clean) = candidate, new
            if clean >= 0.9:
                break
    if found < 0.5:
        raise EdgeCladError(
            "cannot find this product's part, whole and as large as it was, in most of the new photos. "
            "If the scene has changed, add photos of it with no part with --empty. Otherwise learn a new product"
        )
    return best


def _with_new_backgrounds(locator: Locator, photos: Sequence[Frame], empty: Sequence[Frame]) -> Iterator[Locator]:
    """The first scene is always kept, as it sets the scale. When there are too many, the oldest of the rest goes."""
    first, *others = locator.backgrounds
    with suppress(Doubt):
        for guess in _backgrounds(photos, empty):
            background = replace(guess, scale=first.resolution_of(_of_usual_shape(photos)[0]))
            if backdrops := [each for photo in photos if (each := background.behind(photo))]:
                background = _with_fine_limits(background, backdrops, locator.step, locator.appearance.areas[1])
                candidate = replace(locator, backgrounds=(first, *others[2 - _MOST_BACKGROUNDS :], background))
                yield Locator.from_bytes(candidate.to_bytes())


def _sample(images: Iterable[Pixels], most: int) -> list[Frame]:
    """A fair sample, whatever the number of images."""
    rng, kept = np.random.default_rng(0), list[Frame]()
    for index, image in enumerate(images):
        if (slot := index if index < most else int(rng.integers(index + 1))) < most:
            frame = Frame(image)
            frame.keep_only(_MOST_PIXELS)
            kept[slot : slot + 1] = [frame]
    return kept


def _of_usual_shape(photos: Sequence[Frame]) -> list[Frame]:
    alike = (
        [each for each in photos if same_aspect((each.height, each.width), (one.height, one.width))] for one in photos
    )
    most: list[Frame] = max([[], *alike], key=len)
    return sorted(most, key=lambda each: -each.width)


def _backgrounds(photos: Sequence[Frame], empty: Sequence[Frame]) -> Iterable[Background]:
    alike = _of_usual_shape(photos)
    if len(alike) <= len(photos) / 2:
        raise Doubt("the photos differ in shape, so they show no one scene")
    shape = alike[0].height, alike[0].width
    if min(shape) < 48:
        raise Doubt("the photos are too small to search")
    if odd := [each for each in empty if not same_aspect((each.height, each.width), shape)]:
        raise EdgeCladError(
            f"an empty photo is {odd[0].width}x{odd[0].height} and the good ones are {shape[1]}x{shape[0]}: "
            "take both with the same camera settings"
        )
    return guess_backgrounds(alike, empty)


def _fit(background: Background, photos: Sequence[Frame], strict: bool, knows_empty: bool) -> Locator:
    backdrops = [each for photo in photos if (each := background.behind(photo))]
    if len(backdrops) < (0.8 if strict else 0.3) * len(photos):
        raise Doubt("the photos share no background")
    step, rough_area = _rough_size(backdrops, strict)
    background = _with_fine_limits(background, backdrops, step, rough_area)
    backdrops = [replace(each, background=background) for each in backdrops]
    grouped = [
        [window.blobs(background.fine, _DUST_OF_PART * rough_area) for window in _windows(each, step, rough_area)]
        for each in backdrops
    ]
    parts, in_place = whole_parts([blobs for blobs in joined(grouped) if blobs], strict)
    parts = [each.close_up()[0] for each in parts[:: math.ceil(len(parts) / _MOST_PHOTOS)]]
    if strict and not knows_empty and structure(background) > (0.06 if in_place else 0.15):
        raise Doubt("the part is fixed among structured surroundings")
    if strict and not are_distinct(parts):
        raise Doubt("what stands out is too small or too faint to be a part")

    appearance = fit_appearance(parts, in_place)
    if appearance.usual.max() < 0.3:
        raise Doubt("what stands out has no shape of its own")
    area, frame_area = appearance.areas[1], math.prod(background.frame_px) / step**2
    locator = Locator((background,), appearance, step, min(_DUST_OF_PART * area, _DUST_OF_FRAME * frame_area))
    # As it will be after a restart, so that learning and inspection see the same crops.
    locator = Locator.from_bytes(locator.to_bytes())
    findings = [locator.find_on(each) for each in backdrops]
    strays = [
        max((cv2.contourArea(each.outline) for each in found if _is_stray(each)), default=0)
        / (step * backdrop.scale) ** 2
        for found, backdrop in zip(findings, backdrops, strict=True)
    ]
    litter = [each if each < 0.12 * area else 0 for each in strays]
    dust = max(locator.dust, 1.5 * float(np.quantile(litter, 0.9, method="lower")))
    # A few photos may be odd. More would mean that as many good parts are rejected for how they were found.
    odd = max(1, (0.15 if in_place else 0.25) * len(findings))
    if strict and (np.sum(np.array(strays) > dust) > odd or (in_place and np.median(strays) > locator.dust)):
        raise Doubt("many photos hold other things beside the part, or parts that touch")
    without = sum(bool(each) and not _has(each, "part") for each in findings)
    if without > (odd if strict and in_place else (0.4 if strict else 0.7) * len(findings)):
        raise Doubt("too few photos hold a whole part")
    # On a plain belt even parts that bend are parts. In a busy scene, the glints of one fixed thing look much the same.
    if strict and _likeness(findings) < (0.4 if structure(background) < 0.04 else 0.75):
        raise Doubt("what stands out differs too much in shape from photo to photo")
    return replace(locator, dust=dust)


def _likeness(findings: Sequence[Sequence[Found]]) -> float:
    """The usual overlap of one part's silhouette with the next one's, as a share of what the two cover."""
    silhouettes = [each.silhouette for found in findings for each in found if each.kind == "part"]
    overlaps = [np.minimum(*pair).sum() / (np.maximum(*pair).sum() + 1) for pair in itertools.pairwise(silhouettes)]
    return float(np.median(overlaps or [0]))


def _is_stray(found: Found) -> bool:
    return found.kind == "stranger" or (found.kind == "part" and found.misfit > 4)


def _has(found: Sequence[Found], kind: str) -> bool:
    return any(each.kind == kind for each in found)


def _rough_size(backdrops: Sequence[Backdrop], strict: bool) -> tuple[float, float]:
    """The template's step, and the area in its pixels of each photo's largest thing, shadow and all."""
    sizes = []
    for backdrop in backdrops:
        contours, _ = cv2.findContours(notice(backdrop, 0)[0], cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)
        if contours and (area := cv2.contourArea(largest := max(contours, key=cv2.contourArea))) >= 6:
            sides = np.array(cv2.minAreaRect(largest)[1]) + 1
            sizes.append((math.sqrt(area), math.sqrt(sides.prod()), sides.max()))
    if len(sizes) < (0.6 if strict else 0.3) * len(backdrops):
        raise Doubt("nothing stands out from a background in most photos")
    background = backdrops[0].background
    root, side, length = np.median(sizes, axis=0) * background.step
    finest = np.median([2 ** each.frame.halvings_to(_MOST_PIXELS) / each.scale for each in backdrops])
    step = float(max(side / _TEMPLATE_SIDE, length / _TEMPLATE_LENGTH, finest))
    return step, float(root / step) ** 2


def _windows(backdrop: Backdrop, step: float, area: float) -> list[Window]:
    step *= backdrop.scale
    return list(windows(backdrop, step, 0.015 * area * step**2, MARGIN * math.sqrt(area) * step))


def _with_fine_limits(background: Background, backdrops: Sequence[Backdrop], step: float, area: float) -> Background:
    photos, stride = [_windows(each, step, area) for each in backdrops], max(1, len(backdrops) // 10)
    views = [window for each in photos[::stride] for window in each if window.blobs(background.coarse, 0.3 * area)]
    # Parts that the frame cuts off would only look unsteady, unless that is how all of them lie.
    inner = [each for each in views if not each.blobs(background.coarse, 0.3 * area)[0].contact.any()]
    fine = fine_limits(
        backdrops[::stride], (inner if len(inner) >= len(photos[::stride]) / 2 else views)[:12], step, area
    )
    return replace(background, fine=fine, blemish=blemish(photos, fine, area))


def _described(locator: Locator) -> str:
    height, width = locator.size_px
    pose = "turned to one pose" if locator.has_pose else "learned in all rotations, as it has no pose"
    return f"The part is found on its background, cut out at {width}x{height} pixels, and {pose}."
