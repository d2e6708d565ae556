"""Deciding from good photos whether they show a part on a background, and learning to find it."""

import itertools
import math
from collections.abc import Iterable, Sequence
from dataclasses import replace

import cv2
import numpy as np

from edge_clad.errors import EdgeCladError
from edge_clad.imaging.files import Pixels
from edge_clad.parts.appearance import fit_appearance
from edge_clad.parts.background import Backdrop, Background, Limits, same_aspect
from edge_clad.parts.blobs import Blob, Window, notice, windows
from edge_clad.parts.found import Found
from edge_clad.parts.frame import Array, Frame, moved, sample, zoom
from edge_clad.parts.locator import MARGIN, Locator
from edge_clad.parts.scenery import guess_backgrounds, noise_limits, structure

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


class _Doubt(Exception):
    """Why these photos are better judged whole."""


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
                    locator = _fit(background, photos, strict)
                except _Doubt as doubt:
                    doubts.append(doubt)
                else:
                    return locator, _described(locator)
        except _Doubt as doubt:
            doubts.append(doubt)
    reason = str(doubts[0]) if doubts else "the photos show no background"
    if force:
        raise EdgeCladError(f"cannot find the part: {reason}. {_REMEDY}")
    return None, f"Whole frames are judged, because {reason}."


def update_locator(locator: Locator, frames: Iterable[Pixels], empty: Iterable[Pixels] = ()) -> Locator:
    """For a later batch, in new light or on a new belt. Crops stay as they were, and the old scenes are still known."""
    photos, bare = _sample(frames, _MOST_PHOTOS), _sample(empty, 9)

    def success(candidate: Locator) -> float:
        findings = [candidate.find(photo) for photo in photos]
        return float(np.mean([_has(each, "part") and not _has(each, "stranger") for each in findings]))

    best, best_success = locator, success(locator)
    try:
        for background in _backgrounds(photos, bare) if best_success < 0.95 else ():
            first = locator.backgrounds[0]
            background = replace(background, scale=first.resolution_of(_of_usual_shape(photos)[0]))
            backdrops = [each for photo in photos if (each := background.behind(photo))]
            background = _with_fine_limits(background, backdrops, locator.step, locator.appearance.areas[1])
            others = locator.backgrounds[1:][2 - _MOST_BACKGROUNDS :]
            candidate = replace(locator, backgrounds=(first, *others, background))
            if (rate := success(candidate)) > best_success:
                best, best_success = candidate, rate
            if best_success >= 0.9:
                break
    except _Doubt:
        pass
    if best_success < 0.5:
        raise EdgeCladError(
            "cannot find this product's part in most of the new photos. It must be as large in them as it was before. "
            "Add photos of the empty scene with --empty, or learn them as a new product"
        )
    return Locator.from_bytes(best.to_bytes())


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
    return sorted(max(alike, key=len, default=[]), key=lambda each: -each.width)


def _backgrounds(photos: Sequence[Frame], empty: Sequence[Frame]) -> Iterable[Background]:
    alike = _of_usual_shape(photos)
    if len(alike) <= len(photos) / 2:
        raise _Doubt("the photos differ in shape, so they show no one scene")
    shape = alike[0].height, alike[0].width
    if min(shape) < 48:
        raise _Doubt("the photos are too small to search")
    if odd := [each for each in empty if not same_aspect((each.height, each.width), shape)]:
        raise EdgeCladError(
            f"an empty photo is {odd[0].width}x{odd[0].height} and the good ones are {shape[1]}x{shape[0]}: "
            "take both with the same camera settings"
        )
    return guess_backgrounds(alike, empty)


def _fit(background: Background, photos: Sequence[Frame], strict: bool) -> Locator:
    backdrops = [each for photo in photos if (each := background.behind(photo))]
    if len(backdrops) < (0.8 if strict else 0.3) * len(photos):
        raise _Doubt("the photos share no background")
    step, rough_area = _rough_size(backdrops, strict)
    background = _with_fine_limits(background, backdrops, step, rough_area)
    backdrops = [replace(each, background=background) for each in backdrops]
    blobs = [
        [
            blob
            for window in _windows(each, step, rough_area)
            for blob in window.blobs(background.fine, 0.1 * rough_area)
        ]
        for each in backdrops
    ]
    parts, in_place = _whole_parts([each for each in blobs if each], strict)
    if strict and in_place and structure(background) > 0.2:
        raise _Doubt("the part is fixed among structured surroundings")

    appearance = fit_appearance(parts[:_MOST_PHOTOS], in_place)
    area, frame_area = appearance.areas[1], math.prod(background.frame_px) / step**2
    locator = Locator((background,), appearance, step, min(_DUST_OF_PART * area, _DUST_OF_FRAME * frame_area))
    # As it will be after a restart, so that learning and inspection see the same crops.
    locator = Locator.from_bytes(locator.to_bytes())
    findings = [locator.find_on(each) for each in backdrops]
    strays = [
        max((cv2.contourArea(each.outline) for each in found if each.kind == "stranger"), default=0)
        / (step * backdrop.scale) ** 2
        for found, backdrop in zip(findings, backdrops, strict=True)
    ]
    litter = [each if each < 0.12 * area else 0 for each in strays]
    dust = max(locator.dust, 1.5 * float(np.quantile(litter, 0.9, method="lower")))
    if strict and np.mean(np.array(strays) > dust) > 0.25:
        raise _Doubt("many photos hold other things beside the part, or parts that touch")
    if np.mean([_has(each, "part") for each in findings]) < (0.6 if strict else 0.3):
        raise _Doubt("too few photos hold a whole part")
    return replace(locator, dust=dust)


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
        raise _Doubt("nothing stands out from a background in most photos")
    background = backdrops[0].background
    root, side, length = np.median(sizes, axis=0) * background.step
    finest = max(2 ** each.frame.halvings_to(_MOST_PIXELS) / each.scale for each in backdrops)
    step = float(max(side / _TEMPLATE_SIDE, length / _TEMPLATE_LENGTH, finest))
    return step, float(root / step) ** 2


def _windows(backdrop: Backdrop, step: float, area: float) -> list[Window]:
    step *= backdrop.scale
    return list(windows(backdrop, step, 0.05 * area * step**2, MARGIN * math.sqrt(area) * step))


def _with_fine_limits(background: Background, backdrops: Sequence[Backdrop], step: float, area: float) -> Background:
    """Measure the belt's texture in a close view, and allow for as much shadow and glow as leaves a sharp outline."""
    some = backdrops[:: max(1, len(backdrops) // 8)]
    differences, clear = [], []
    for each in some:
        # A strip through the middle is enough, and is where parts pass.
        pixel = step * each.scale
        shape = min(160, int(each.frame.height / pixel)), min(400, int(each.frame.width / pixel))
        to_source = zoom(pixel)
        to_source[:2, 2] += (np.array([each.frame.width, each.frame.height]) - pixel * np.array(shape[::-1])) / 2
        things = cv2.dilate(notice(each, 0.1 * area * pixel**2)[0], np.ones((5, 5), np.uint8))
        differences.append(each.within(each.frame.view(to_source, shape), to_source))
        clear.append(sample(things, zoom(1 / each.step) @ to_source, shape, cv2.BORDER_REPLICATE) == 0)
    noise = noise_limits(differences, clear, 0.99, 1.4)
    views = [window for each in some for window in _windows(each, step, area)][:12]

    def outlines(limits: Limits) -> tuple[float, float]:
        largest = [blobs[0] for window in views if (blobs := window.blobs(limits, 0.1 * area))]
        if len(largest) <= len(views) / 2:
            return 0.0, 0.0
        sharpness = np.mean([blob.window.sharpness(blob.mask) for blob in largest])
        return float(sharpness), float(np.median([blob.area for blob in largest]))

    choices = [
        noise._replace(shadow=shadow, glow=glow)
        for glow, shadow in itertools.product((1.0, 1.6, 2.5), (0.15, 0.25, 0.35, 0.45, 0.55, 0.65))
    ]
    sharpness, areas = np.array([outlines(each) for each in choices]).T
    # Narrow limits find the most of a part. Wider ones must earn their place with a clearly sharper outline.
    merit = (
        sharpness + 0.1 * np.log(np.maximum(areas, 1)) - [0.02 * each.shadow + 0.004 * each.glow for each in choices]
    )
    return replace(background, fine=choices[int(merit.argmax())])


def _whole_parts(photos: Sequence[Sequence[Blob]], strict: bool) -> tuple[list[Blob], bool]:
    """The blobs that are one whole part each, and whether the part always lies in one place."""
    if len(photos) < 2:
        raise _Doubt("nothing stands out from a background in most photos")
    largest = [max(blobs, key=lambda blob: blob.area) for blobs in photos]
    places = np.array([_place(blob) for blob in largest])
    length = np.median([max(cv2.minAreaRect(blob.contour)[1]) * _pixel(blob) for blob in largest])
    in_place = bool(np.quantile(np.hypot(*(places - np.median(places, axis=0)).T), 0.75) < 0.2 * length)

    def is_whole(blob: Blob) -> bool:
        top, bottom, left, right = blob.contact > 0.2 * math.sqrt(blob.area)
        return not ((top and bottom) or (left and right)) if in_place else not blob.contact.any()

    whole = [kept for blobs in photos if (kept := [blob for blob in blobs if is_whole(blob)])]
    if len(whole) < max(2, (0.6 if strict else 0.2) * len(photos)):
        raise _Doubt("what stands out runs past the edges of the frame")
    area = np.quantile([max(blob.area for blob in blobs) for blobs in whole], 0.4, method="nearest")
    parts = [kept for blobs in whole if (kept := [blob for blob in blobs if 0.65 < blob.area / area < 1.5])]
    if len(parts) < max(2, 0.75 * len(whole) * strict):
        raise _Doubt("what stands out differs too much in size from photo to photo")
    if strict and _is_arrangement(parts, length):
        raise _Doubt("several things lie in fixed places, and one that is missing must be noticed")
    return [blob for blobs in parts for blob in blobs], in_place


def _pixel(blob: Blob) -> float:
    """The size of the blob's pixels, as a share of the frame's width."""
    return blob.window.to_source[0, 0] / blob.window.backdrop.frame.width


def _place(blob: Blob) -> Array:
    return moved(blob.centre, blob.window.to_source) / blob.window.backdrop.frame.width


def _is_arrangement(photos: Sequence[Sequence[Blob]], length: float) -> bool:
    count = int(np.median([len(blobs) for blobs in photos]))
    places = [np.array([_place(blob) for blob in blobs]) for blobs in photos if len(blobs) == count]
    if count < 2 or len(places) < 0.75 * len(photos):
        return False
    moves = [
        np.linalg.norm(one[:, None] - other, axis=2).min(axis=1).max() for one, other in itertools.pairwise(places)
    ]
    return bool(np.median(moves) < 0.5 * length)


def _described(locator: Locator) -> str:
    height, width = locator.size_px
    pose = "turned to one pose" if locator.has_pose else "learned in all rotations, as it has no pose"
    return f"The part is found on its background, cut out at {width}x{height} pixels, and {pose}."
