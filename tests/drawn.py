"""Drawn photos, and settings small enough for a test."""

from functools import cache

import cv2
import numpy as np

from edge_clad.imaging.drawn import Part
from edge_clad.imaging.files import encode_image

TINY = {
    "side_px": 84,
    "blocks": [[1], [2]],
    "directions": 16,
    "width": 16,
    "exemplars": 64,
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


def save_video(path, images, fps=30):
    video = cv2.VideoWriter(str(path), cv2.VideoWriter.fourcc(*"MJPG"), fps, images[0].shape[1::-1])
    for image in images:
        video.write(image[..., ::-1].copy())
    video.release()
    return path


def labelled(design, seed, text):
    """With a serial number in the top left corner."""
    image = part(design, seed)[0].copy()
    cv2.putText(image, text, (14, 52), cv2.FONT_HERSHEY_SIMPLEX, 1.1, (255, 255, 255), 4)
    return image


def corner_mask():
    return np.pad(np.ones((100, 150), np.uint8), ((0, 412), (0, 362)))


def png(image):
    return encode_image(image, ".png")


def save_all(folder, images):
    return [save(folder / f"{index:03}.png", image) for index, image in enumerate(images)]
