"""One photo, as people and cameras really save it, and files past the limits."""

import resource
import subprocess
import sys

import cv2
import numpy as np
import pytest
from PIL import Image

from benchmarks.corners import write_oversized
from tests.drawn import unseen


def saved_every_way(image, folder):
    folder.mkdir()
    picture, bgr, turned = Image.fromarray(image), image[..., ::-1], Image.Exif()
    turned[0x0112] = 6
    for name in ("a.png", "b.bmp", "c.tiff", "pièce n° 1 [copy] (2).PNG"):
        picture.save(folder / name)
    picture.save(folder / "d.webp", quality=95)
    picture.save(folder / "e.JPG", quality=95)
    picture.save(folder / "progressive.jpeg", quality=95, progressive=True)
    picture.save(folder / "lzw.tif", compression="tiff_lzw")
    picture.save(folder / "really-png.jpg", "PNG")
    picture.convert("CMYK").save(folder / "cmyk.jpg", quality=95)
    for suffix in ("png", "tiff", "webp"):
        picture.convert("RGBA").save(folder / f"alpha.{suffix}", lossless=True)
    for suffix in ("jpg", "png", "tiff", *["webp"] * (not cv2.__version__.startswith("4."))):
        picture.transpose(Image.Transpose.ROTATE_90).save(folder / f"turned.{suffix}", exif=turned, quality=95)
    for suffix in ("png", "tiff"):
        cv2.imwrite(str(folder / f"16-bit.{suffix}"), bgr.astype(np.uint16) * 257)
        cv2.imwrite(str(folder / f"12-bit.{suffix}"), bgr.astype(np.uint16) * 16)
    (folder / "trailer.jpg").write_bytes((folder / "e.JPG").read_bytes() + b"\0camera's own data" * 99)
    count = len(list(folder.iterdir()))
    for clutter in ("Thumbs.db", ".DS_Store", "._a.png"):
        (folder / clutter).write_bytes(b"clutter")
    return count


@pytest.mark.parametrize(("defect", "word"), [(None, "GOOD"), ("stain", "DEFECT")])
def test_however_it_is_saved_a_photo_gets_the_same_verdict(station, run, tmp_path, defect, word):
    count = saved_every_way(unseen(1, defect), tmp_path / "photos")
    done = run("inspect", "photos")
    assert [line for line in done.stdout.splitlines() if f": {word}  board" not in line] == []
    assert (done.stdout.count("\n"), done.stderr) == (count, "")


def test_a_grey_photo_scores_the_same_in_one_channel_or_three(tiny, tmp_path):
    grey = Image.fromarray(unseen(0)).convert("L")
    for mode in ("L", "LA", "RGB", "P"):
        grey.convert(mode).save(tmp_path / f"{mode}.png")
    assert len({tiny.inspect(path).score for path in tmp_path.glob("*.png")}) == 1


def test_input_past_a_limit_is_refused_in_little_memory(toy, tmp_path):
    write_oversized(tmp_path / "pixels.png", tmp_path / "bytes.png")
    for command, words in (
        ("inspect pixels.png", "limit of 160 megapixels"),
        ("inspect bytes.png", "limit of 512 MiB"),
        ("import bytes.png --replace", "limit of 1024 MiB"),
    ):
        done = subprocess.run(
            [sys.executable, "-m", "edge_clad", *command.split()],
            cwd=tmp_path,
            capture_output=True,
            text=True,
            preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_DATA, (2**30,) * 2),
        )
        assert done.returncode == 2 and words in done.stdout + done.stderr
