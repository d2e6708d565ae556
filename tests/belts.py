"""Drawn parts on a drawn belt, and the station that knows them."""

from functools import cache

import cv2
import numpy as np

from edge_clad.parts.drawn_belt import Belt, Placed, drawn_cutout
from tests.drawn import photos

GEAR, BOARD, FIXED = 0, 1, 2
HEIGHT, WIDTH = 540, 960


@cache
def belt(kind="rubber"):
    """Swept, so that a test puts dust where it wants it."""
    drawn = Belt(kind, HEIGHT, WIDTH)
    smooth = cv2.medianBlur(drawn._loop, 9)
    np.copyto(drawn._loop, smooth, where=cv2.absdiff(drawn._loop, smooth).max(2, keepdims=True) > 14)
    return drawn


@cache
def cutout(design, defect=None, side_px=220, seed=1000):
    return drawn_cutout(design, np.random.default_rng(seed), defect, side_px)


def frame(*parts, kind="rubber", seed=0):
    """Each part is a cutout, x, y and, if it is turned, its angle."""
    return belt(kind).picture([Placed(*each) for each in parts], np.random.default_rng(seed))


def scattered(design, count, start=0, kind="rubber", side_px=220):
    """One good part in each, anywhere and at any angle."""
    return [
        belt(kind).still([cutout(design, None, side_px, seed)], np.random.default_rng([design, seed]))
        for seed in range(start, start + count)
    ]


def teach(station):
    """Two products that lie on one belt, and one that is judged as a whole frame. It goes on where it was stopped."""
    lessons = [
        ("gear", scattered(GEAR, 16), "auto"),
        ("board", scattered(BOARD, 16), "auto"),
        ("fixed", photos(FIXED, 16), "off"),
    ]
    for name, images, locate in lessons[len(station.status(prove=False).tasks) :]:
        station.learn(name, images, locate=locate, preset="fast")
