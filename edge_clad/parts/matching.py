"""Which thing in this frame is which of the last frame's. All that lies on a belt moves alike, or is held still."""

from dataclasses import dataclass

import numpy as np

from edge_clad.parts.frame import Array

# Two boxes are one thing if no edge is further out than this share of its size.
_GATE = 0.35
# An explanation of a frame gains up to 1 for each pair. These are what it loses for a thing that is held still, and
# for one that appears or vanishes in plain view.
_COST_OF_HELD = 0.3
_COST_OF_UNEXPLAINED = 0.4
_MOST_SHIFTS = 48


@dataclass(frozen=True, eq=False)
class Boxes:
    edges: Array
    """(things, 2, 2): x and y of the top left corner, and of the bottom right."""
    real: Array
    """The same shape: False where the edge is only a guess, as the frame cuts the thing off."""

    @classmethod
    def in_frame(cls, boxes: list[tuple[int, int, int, int]], size: Array) -> "Boxes":
        edges = np.array(boxes, float).reshape(-1, 2, 2).cumsum(axis=1)
        margin = 0.008 * size.max()
        real = np.stack([edges[:, 0] > margin, edges[:, 1] < size - margin], axis=1)
        # What is cut off is guessed to go on until it is square.
        sides = np.diff(edges, axis=1)
        hidden = (sides.max(axis=2, keepdims=True) - sides) * (~real & real[:, ::-1])
        return cls(edges + hidden * np.array([[-1], [1]]), real)

    def __len__(self) -> int:
        return len(self.edges)


@dataclass(frozen=True)
class Matches:
    shift: Array
    """How far the belt moved. It is the expected shift unless it was `measured`."""
    measured: bool
    pairs: dict[int, int]
    """From old things to new."""
    held: frozenset[int]
    """The old things that stayed where they were while the belt moved."""


def match(
    old: Boxes, new: Boxes, size: Array, expected: Array, doubt_px: float, were_held: Array, were_seen: Array
) -> Matches:
    """The shift of the belt that explains the most, and the pairs that it makes.

    Only what `were_seen` in the last frame has a say in it, or one mistake would leave a trail that votes for the next.
    """
    if not len(old) or not len(new):
        return Matches(expected, False, {}, frozenset())
    moves = new.edges[None] - old.edges[:, None]
    telling: Array = old.real[:, None] & new.real[None]
    extent = np.maximum(
        np.diff(old.edges, axis=1).max(axis=(1, 2))[:, None], np.diff(new.edges, axis=1).max(axis=(1, 2))
    )
    comparable: Array = np.all(np.any(telling, axis=2), axis=2)
    telling |= ~telling.any(axis=2, keepdims=True)
    offers = (moves * telling).sum(axis=2) / telling.sum(axis=2)

    were_seen = were_seen | ~were_seen.any()
    shifts = offers[comparable & were_seen[:, None]]
    shifts = shifts[np.argsort(np.hypot(*(shifts - expected).T))[:_MOST_SHIFTS]]
    shifts = np.vstack([(0, 0), expected, shifts])
    errors = (np.abs(moves - shifts[:, None, None, None]) * telling).max(axis=(3, 4)) / (_GATE * extent)
    errors = np.where(comparable, errors, 0.3 + errors / 2)
    # Only an exact fit shows that a thing was held: the next part in a row may lie near where the last one was.
    holding = np.where(errors[0] < 0.15, np.where(were_held, 0, _COST_OF_HELD)[:, None] + errors[0], np.inf)
    costs = np.minimum(errors, holding)
    gone, come = costs[:, were_seen].min(axis=2), costs[:, were_seen].min(axis=1)
    vanished = (gone >= 1) * _in_view(old.edges[were_seen] + shifts[:, None, None], size)
    appeared = (come >= 1) * _in_view(new.edges - shifts[:, None, None], size)
    gain = np.minimum((1 - gone).clip(0).sum(axis=1), (1 - come).clip(0).sum(axis=1))
    # Like parts in an even row fit as well one place on, and only the belt's inertia tells which it is.
    surprise = 1.5 * np.log1p(np.square(np.hypot(*(shifts - expected).T) / doubt_px))
    best = int((gain - _COST_OF_UNEXPLAINED * (vanished.sum(axis=1) + appeared.sum(axis=1)) - surprise).argmax())

    pairs: dict[int, int] = {}
    for one, other in zip(*np.unravel_index(np.argsort(costs[best], axis=None), costs[best].shape), strict=True):
        if costs[best, one, other] < 1 and one not in pairs and other not in pairs.values():
            pairs[int(one)] = int(other)
    held = frozenset(
        one
        for one, other in pairs.items()
        if 2 * errors[0, one, other] + 0.1 < errors[best, one, other] > costs[best, one, other]
    )
    carried = [offers[one, other] for one, other in pairs.items() if one not in held and comparable[one, other]]
    return Matches(np.median(carried, axis=0) if carried else shifts[best], bool(carried), pairs, held)


def overlaps(one: Array, other: Array) -> Array:
    """Of two boxes' edges, along x and along y: the share of the smaller that lies in the larger."""
    common = np.minimum(one[1], other[1]) - np.maximum(one[0], other[0])
    return common.clip(0) / np.minimum(one[1] - one[0], other[1] - other[0])


def _in_view(edges: Array, size: Array) -> Array:
    """1 for each box that lies well inside the frame, and 0 for one that lies outside it."""
    shares = np.diff(edges.clip(0, size), axis=-2) / np.diff(edges, axis=-2)
    return np.minimum(1, 2 * shares.prod(axis=(-2, -1)))
