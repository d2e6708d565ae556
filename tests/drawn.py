"""Drawn photos, and settings small enough for a test."""

from functools import cache

import numpy as np

from edge_clad.imaging.files import encode_image
from edge_clad.imaging.parts import Part

TINY = {
    "side_px": 84,
    "blocks": [[1], [2]],
    "directions": 16,
    "width": 16,
    "steps": 10,
    "drawn_defects": 10,
    "outliner_steps": 5,
    "pix2pix_width": 4,
    "pix2pix_levels": 4,
    "scale_steps": 3,
}


@cache
def part(design, seed, defect=None):
    return Part(design).photo(np.random.default_rng(seed), defect)


def photos(design, count, start=0):
    return [part(design, seed)[0] for seed in range(start, start + count)]


def unseen(design, defect=None):
    return part(design, 1000, defect)[0]


def save(path, image):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(encode_image(image, path.suffix))
    return path


def save_all(folder, images):
    return [save(folder / f"{index:03}.png", image) for index, image in enumerate(images)]
