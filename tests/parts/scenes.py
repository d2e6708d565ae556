"""Small drawn belts and the locators for them, made once."""

from functools import cache

import cv2
import numpy as np

from edge_clad.parts import fit_locator
from edge_clad.parts.drawn_belt import Belt, Placed, drawn_cutout

HEIGHT, WIDTH, SIDE = 360, 640, 110


@cache
def belt(kind="green"):
    return Belt(kind, HEIGHT, WIDTH)


@cache
def cutout(name, defect=None):
    if name in ("gear", "board"):
        return drawn_cutout(name == "board", np.random.default_rng(3), defect, SIDE)
    layers = np.zeros((4 * SIDE, 4 * SIDE, 4), np.uint8)
    if name == "biscuit":
        layers[..., :3] = 205, 160, 90
        cv2.circle(layers, (220, 220), 170, (205, 160, 90, 255), cv2.FILLED)
    elif name == "bracket":
        layers[..., :3] = 210, 90, 60
        layers[40:400, 110:200, 3] = layers[310:400, 110:340, 3] = layers[150:200, 110:280, 3] = 255
    elif name == "pill":
        layers[:, :240, :3], layers[:, 240:, :3] = (200, 90, 60), (20, 20, 23)
        layers[..., 3] = cv2.line(np.zeros(layers.shape[:2], np.uint8), (90, 220), (350, 220), 255, 140)
    return cv2.resize(layers, (SIDE, SIDE), interpolation=cv2.INTER_AREA)


def stills(part, kind="green", count=10, each=1):
    rng = np.random.default_rng(0)
    return [belt(kind).still([part] * each, rng) for _ in range(count)]


@cache
def locator(name, kind="green"):
    fitted, sentence = fit_locator(stills(cutout(name), kind))
    assert fitted, sentence
    return fitted


def scene(*parts, kind="green"):
    """Each part is a cutout, x, y and perhaps an angle."""
    return belt(kind).picture([Placed(*each) for each in parts], np.random.default_rng(1))


def kinds(found):
    return sorted(each.kind for each in found)
