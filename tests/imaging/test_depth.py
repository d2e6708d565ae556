import cv2
import numpy as np
import pytest

from edge_clad import Station
from edge_clad.imaging.files import read_image
from tests.drawn import TINY, photos, unseen


def deep(image, white):
    return cv2.imencode(".tif", (image[..., ::-1] * (white / 255)).round().astype(np.uint16))[1].tobytes()


def test_one_hot_pixel_does_not_darken_a_picture():
    values = np.full((64, 64), 4000, np.uint16)
    values[0, 0] = 4100
    assert read_image(cv2.imencode(".png", values)[1].tobytes())[9, 9, 0] == 249


@pytest.mark.parametrize("white", [100, 255, 1023, 4095])
@pytest.mark.parametrize("kind", ["P2", "P5"])
def test_a_pgms_maxval_is_white(kind, white):
    values = np.tile([0, white // 5, white, white], 16).astype(">u2" if white > 255 else "u1")
    body = values.tobytes() if kind == "P5" else " ".join(map(str, values)).encode() + b"\n"
    assert list(read_image(f"{kind}\n# 9 by 9\n8 8\n{white}\n".encode() + body)[0, :3, 0]) == [0, 51, 255]


def test_depth_belongs_to_the_product_which_takes_it_at_its_next_learn(tiny):
    def score(image, task):
        result = Station.open(tiny.home).inspect(image, task)
        return result.recognised, pytest.approx(result.score, rel=0.002)

    tiny.learn("gear", [deep(each, 4095) for each in photos(0, 2, start=50)])
    tiny.learn("board", [deep(each, 65535) for each in photos(1, 5)], settings=TINY)
    glint, dark = unseen(0).astype(float), unseen(1) // 17
    glint[:30, :30] = 256
    for task in (None, "gear"):
        assert score(deep(glint, 4095), task) == score(glint.clip(0, 255).astype(np.uint8), task)
    assert score(deep(dark, 65535), "board") == score(dark, "board")
    assert score(deep(unseen(1), 65535), None) == score(unseen(1), "board")
