"""What good parts look like when they are laid on each other: their template, their extent and their sizes."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import cv2
import numpy as np

from edge_clad.parts import pose
from edge_clad.parts.blobs import Blob
from edge_clad.parts.frame import Array, moved, posed, rigid, sample, spun, turn_of
from edge_clad.parts.pose import Template

# On each side of the crop, as a share of the parts' mean length and width.
_MARGIN = 0.06
# A part has a pose if enough changes round it, and changes alike from part to part.
_LEAST_ENERGY = 0.02
_LEAST_AGREEMENT = 0.75
# The least spread that is believed of each of `traits`.
_LEAST_SPREAD = np.array([0.06, 0.06, 8, 8, 8, 6])


@dataclass(frozen=True, eq=False)
class Appearance:
    """All in the template's pixels."""

    template: Template
    has_pose: bool
    usual: Array
    """float32 over the crop: how often each place is covered by a good part."""
    areas: tuple[float, float, float]
    """The least, usual and most area of a good part."""
    contact: float
    """How many of a good part's pixels may lie on the frame's edge."""
    traits: Array
    """The mean and the spread of `traits`."""

    def place(self, blob: Blob) -> tuple[Array, float]:
        """The transform from the crop to the blob's window, and the cost of the fit."""
        if not self.has_pose:
            return self.centred_on(blob), 0.0
        near, to_window = blob.close_up()
        to_near, cost = self.template.align(near)
        return to_window @ to_near, cost

    def centred_on(self, blob: Blob) -> Array:
        return posed(blob.centre, self.template.habit or 0) @ rigid(*-np.array(self.template.centre))

    def misfit(self, blob: Blob) -> float:
        return float(np.sqrt(np.square((traits(blob) - self.traits[0]) / self.traits[1]).mean()))


def traits(blob: Blob) -> Array:
    """Size, slenderness, colour in the learned light, and contrast. None of them needs a pose."""
    moments, (mean, spread) = blob.moments, blob.colours
    _, light = blob.window.backdrop.at(*moved(blob.centre, blob.window.to_source))
    gyration = (moments["mu20"] + moments["mu02"] + 1) / blob.area**2
    return np.array([math.log(blob.area), math.log(gyration), *(mean / light), spread / light.mean()])


def fit_appearance(blobs: Sequence[Blob], in_place: bool) -> Appearance:
    """From whole parts of about one size. If they are `in_place`, they may touch the frame's edge as these do."""
    layers = [pose.features(blob) for blob in blobs]
    radius = max(blob.radius for blob in blobs)
    middle = math.ceil(1.25 * radius) + 4
    shape, centred = (2 * middle + 1,) * 2, rigid(-middle, -middle)
    spectra = [pose.ring_spectra(each, blob.centre, radius) for each, blob in zip(layers, blobs, strict=True)]
    first, habit = _most_typical(spectra)

    poses = [rigid(*blobs[first].centre) @ centred]
    template = _template([blobs[first]], [layers[first]], poses, shape, habit)
    for _ in range(2):
        poses = [template.align(blob)[0] for blob in blobs]
        template = _template(blobs, layers, poses, shape, habit)
    has_pose = _has_pose([sample(each, at, shape) for each, at in zip(layers, poses, strict=True)], template)
    if not has_pose:
        poses = [rigid(*blob.centre) @ centred for blob in blobs]

    # The part may reach much further than what was outlined.
    shape = (2 * (wide := math.ceil(3.5 * radius)) + 1,) * 2
    poses = [each @ rigid(middle - wide, middle - wide) for each in poses]
    covered = np.array([sample(blob.mask, at, shape) for blob, at in zip(blobs, poses, strict=True)])
    faint = _faint_extent(blobs, poses, covered, has_pose and habit is None)
    angles = np.array([turn_of(each) for each in poses])
    lying = float(np.angle(np.exp(1j * angles).sum())) if habit is not None and has_pose else None
    to_square, shape = _crop(covered | faint, lying) if has_pose else _round_crop(covered | faint)
    poses = [each @ to_square for each in poses]
    template = _template(blobs, layers, poses, shape, None if lying is None else lying + turn_of(to_square))
    masks = [blob.mask.astype(np.float32) for blob in blobs]
    # A handle that leaves the frame in nearly every photo is taken to go on.
    going_on = np.mean(
        [sample(each, at, shape, cv2.BORDER_REPLICATE) for each, at in zip(masks, poses, strict=True)], 0
    )
    usual = np.maximum(_mean_in_view(masks, blobs, poses, shape), going_on * (going_on > 0.7))
    usual = np.maximum(usual, sample(faint.astype(np.float32), to_square, shape))
    if has_pose:
        costs = [template.align(blob)[1] for blob in blobs[:12]]
        template = replace(template, usual_cost=float(np.median(costs)))
    else:
        usual = spun(usual)
        template = replace(template, centre=((shape[1] - 1) / 2, (shape[0] - 1) / 2))

    areas = np.quantile([blob.area for blob in blobs], (0.05, 0.5, 0.95))
    contact = 1.5 * np.quantile([blob.contact.sum() for blob in blobs], 0.95) + 0.15 * math.sqrt(areas[1])
    each = np.array([traits(blob) for blob in blobs])
    spread = np.maximum(each.std(axis=0), _LEAST_SPREAD)
    return Appearance(
        template,
        has_pose,
        usual,
        tuple(areas.tolist()),
        float(contact * in_place),
        np.stack([each.mean(axis=0), spread]),
    )


def _most_typical(spectra: Sequence[Array]) -> tuple[int, float | None]:
    """The part that is most like the others, and 0 if they all lie as it does."""
    some = spectra[:10]
    first = int(np.argmax([np.median([pose.correlation(one, other).max() for one in some]) for other in some]))
    scores = np.array([pose.correlation(each, spectra[first]) for each in spectra])
    unturned = scores[:, pose.near(np.arange(pose.ANGLES) * 2 * np.pi / pose.ANGLES, 0, pose.HABIT_RADIANS)]
    return first, 0.0 if np.mean(unturned.max(axis=1) >= scores.max(axis=1) - 0.01) >= 0.85 else None


def _mean_in_view(
    layers: Sequence[Array], blobs: Sequence[Blob], poses: Sequence[Array], shape: tuple[int, ...]
) -> Array:
    """The mean over the parts, each counting only where it lay inside its frame."""
    total = np.sum([sample(each, at, shape) for each, at in zip(layers, poses, strict=True)], axis=0)
    count = np.sum([blob.window.in_frame(at, shape) for blob, at in zip(blobs, poses, strict=True)], axis=0)
    return (total.T / np.maximum(count, 1).T).T.astype(np.float32, order="C")


def _template(
    blobs: Sequence[Blob], layers: Sequence[Array], poses: Sequence[Array], shape: tuple[int, ...], habit: float | None
) -> Template:
    mean = _mean_in_view(layers, blobs, poses, shape)
    squares = np.mean([np.square(sample(each, at, shape) - mean) for each, at in zip(layers, poses, strict=True)], 0)
    variance = cv2.GaussianBlur(squares.sum(axis=2), (0, 0), 1.5)
    floor = 2 * float(variance[mean[..., 0] > 0.1].mean()) + 0.004
    centres = [moved(blob.centre, np.linalg.inv(at)) for blob, at in zip(blobs, poses, strict=True)]
    return Template(mean, floor / (floor + variance), tuple(np.median(centres, axis=0).tolist()), habit)


def _has_pose(aligned: Sequence[Array], template: Template) -> bool:
    spectra = [pose.ring_spectra(each, np.array(template.centre), template.radius) for each in aligned]
    total = np.sum(spectra, axis=0)
    agreement = np.median([pose.correlation(each, total - each)[0] for each in spectra])
    return bool(agreement >= _LEAST_AGREEMENT and pose.energy(template.spectra) >= _LEAST_ENERGY)


def _faint_extent(blobs: Sequence[Blob], poses: Sequence[Array], covered: Array, turning: bool) -> Array:
    """uint8: where the part goes on too faintly to be outlined in one photo, like black on a dark belt.

    In the mean of all photos the belt's grain is gone, and shadows are soft, so any sharp edge is the part's.
    """
    shape, seen = covered.shape[1:], []
    for blob, at in zip(blobs[:21], poses, strict=False):
        backdrop, to_source = blob.window.backdrop, blob.window.to_source @ at
        difference = backdrop.within(backdrop.frame.view(to_source, shape), to_source)
        scale = blob.window.in_frame(at, shape) * (difference.slack < 10) / (difference.level + 30)
        seen.append(cv2.merge([difference.lighter * scale, 2 * difference.colour * scale]))
    # Neighbours are in other places each time, and the median leaves them out.
    median = np.median(seen, axis=0)
    steps = np.abs(median - cv2.blur(median, (5, 5)))
    edges = ((steps > np.maximum(0.025, 6 * np.median(steps, axis=(0, 1)))) & (np.abs(median) > 0.08)).any(axis=2)
    if turning:
        # Then no shadow falls on one place in most photos, and whatever is dark there is the part.
        edges |= np.abs(cv2.blur(median[..., 0], (5, 5))) > 0.25
    solid = (covered.mean(axis=0) > 0.5).view(np.uint8)
    whole = cv2.morphologyEx(edges | solid, cv2.MORPH_CLOSE, np.ones((5, 5), np.uint8))
    contours, _ = cv2.findContours(whole, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)
    regions = (
        cv2.drawContours(np.zeros_like(solid), [each], 0, (1,), cv2.FILLED) for each in contours if len(each) > 3
    )
    whole = np.maximum.reduce([solid, *(each for each in regions if (each & solid).any())])
    # The part's own edge rings a little. Only what reaches well beyond it counts.
    beyond = whole > cv2.dilate(solid, np.ones((7, 7), np.uint8))
    return whole * (beyond.sum() > 0.08 * solid.sum())


def _crop(covered: Array, lying: float | None) -> tuple[Array, tuple[int, int]]:
    """A tight box round the parts, turned as they lay where that wastes little, and otherwise with their length."""
    # One part in ten may be odd, or may have had dust against it.
    points = np.argwhere(covered.sum(axis=0) > len(covered) // 12)[:, ::-1].astype(np.float32)
    along = np.linalg.eigh(np.cov(points.T))[1][:, 1]
    tilts = [math.atan2(along[1], along[0]), math.radians(cv2.minAreaRect(points)[2])]
    if lying is not None:
        tilts = [-lying] + [(tilt + lying + np.pi / 4) % (np.pi / 2) - np.pi / 4 - lying for tilt in tilts]
    boxes = [np.quantile(moved(points, rigid(0, 0, -tilt)), (0, 1), axis=0) for tilt in tilts]
    areas = np.array([np.prod(high - low + 1) for low, high in boxes])
    chosen = int(np.argmax(areas <= 1.15 * areas.min()))
    low, high = boxes[chosen]
    room = _room_to_vary(np.sqrt(covered.sum(axis=(1, 2))))
    size = np.ceil(high - low + 1 + 2 * _MARGIN * (high - low).mean() + room * (high - low)).astype(int)
    return rigid(0, 0, tilts[chosen]) @ rigid(*(low + high - size + 1) / 2), (int(size[1]), int(size[0]))


def _room_to_vary(sizes: Sequence[float] | Array) -> float:
    """As a share of the size. Where parts vary, as nuts do, a later one will be larger than any of these."""
    spread = 1.5 * float(np.median(np.abs(np.divide(sizes, np.median(sizes)) - 1)))
    return min(0.15, max(0.0, (1 + 8 / len(sizes)) * (spread - 0.015)) * 1.5)


def _round_crop(covered: Array) -> tuple[Array, tuple[int, int]]:
    middle = covered.shape[1] // 2
    radii = [np.hypot(*(np.argwhere(each) - middle).T).max() for each in covered]
    half = math.ceil(np.quantile(radii, 0.95) * (1 + 1.5 * _MARGIN + _room_to_vary(radii)))
    return rigid(middle - half, middle - half), (2 * half + 1, 2 * half + 1)
