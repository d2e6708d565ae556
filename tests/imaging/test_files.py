import cv2
import numpy as np
import pytest

from edge_clad import EdgeCladError, ImageError
from edge_clad.imaging.files import encode_image, read_image
from edge_clad.imaging.folders import list_images, photos_of
from tests.drawn import save, unseen

RGB = unseen(1)[:200, :300]
BGR = RGB[..., ::-1]


@pytest.mark.parametrize(
    ("suffix", "stored"),
    [
        (".png", BGR),
        (".bmp", BGR),
        (".tiff", BGR),
        (".png", np.dstack([BGR, np.full(BGR.shape[:2], 255, np.uint8)])),
        (".png", BGR.astype(np.uint16) * 257),
        (".png", (BGR * (4095 / 255)).round().astype(np.uint16)),
    ],
    ids=["png", "bmp", "tiff", "alpha", "16 bits", "12 bits"],
)
def test_every_lossless_form_reads_as_the_same_rgb(suffix, stored, tmp_path):
    path = tmp_path / "pièce [1].JPG"
    path.write_bytes(cv2.imencode(suffix, stored)[1].tobytes())
    assert np.array_equal(read_image(path), RGB)


def test_grey_is_the_same_in_one_channel_or_three(tmp_path):
    cv2.imwrite(str(tmp_path / "grey.png"), RGB[..., 1])
    assert np.array_equal(read_image(tmp_path / "grey.png"), RGB[..., [1, 1, 1]])
    assert np.array_equal(read_image(RGB[..., 1]), RGB[..., [1, 1, 1]])


def test_exif_rotation_is_applied(tmp_path):
    exif = b"Exif\0\0MM\0*\0\0\0\x08\0\x01\x01\x12\0\x03\0\0\0\x01\0\x06\0\0\0\0\0\0"
    jpeg = encode_image(np.ascontiguousarray(np.rot90(RGB)), ".jpg")
    (tmp_path / "turned.jpg").write_bytes(jpeg[:2] + b"\xff\xe1" + (len(exif) + 2).to_bytes(2, "big") + exif + jpeg[2:])
    assert np.abs(read_image(tmp_path / "turned.jpg") - RGB.astype(int)).mean() < 4


@pytest.mark.parametrize("suffix", [".jpg", ".png", ".webp", ".bmp"])
def test_a_truncated_file_is_an_error(suffix, tmp_path):
    data = encode_image(RGB, suffix)
    (tmp_path / "cut").write_bytes(data[: len(data) // 2])
    with pytest.raises(ImageError, match="truncated"):
        read_image(tmp_path / "cut")


def test_a_thumbnails_end_does_not_hide_that_its_jpeg_is_cut():
    jpeg, thumbnail = encode_image(RGB, ".jpg"), encode_image(RGB[:16, :16], ".jpg")
    whole = jpeg[:2] + b"\xff\xe9" + (len(thumbnail) + 2).to_bytes(2, "big") + thumbnail + jpeg[2:]
    assert read_image(whole).shape == RGB.shape
    with pytest.raises(ImageError, match="truncated"):
        read_image(whole[:-200])


@pytest.mark.parametrize("array", [RGB / 255, RGB[:2], RGB.transpose(2, 0, 1), RGB[None], None])
def test_an_array_that_is_no_picture_is_an_error(array):
    with pytest.raises(ImageError):
        read_image(array)


def test_clutter_in_a_folder_is_passed_over(tmp_path):
    photo = save(tmp_path / "a.PNG", RGB)
    for name in ("Thumbs.db", ".DS_Store", "._a.PNG", "notes.txt"):
        (tmp_path / name).write_bytes(b"clutter")
    assert list_images(tmp_path) == [photo]


def test_learning_gets_only_train_good_from_mvtec_layout(tmp_path):
    good = save(tmp_path / "train/good/0.png", RGB)
    for other in ("test/good/0.png", "test/crack/0.png", "ground_truth/crack/0_mask.png"):
        save(tmp_path / other, RGB)
    assert photos_of(tmp_path) == photos_of([tmp_path / "train"]) == [good]


def test_learning_never_guesses_what_a_subfolder_holds(tmp_path):
    save(tmp_path / "0.png", RGB)
    save(tmp_path / "rejects/0.png", RGB)
    with pytest.raises(EdgeCladError, match="rejects"):
        photos_of(tmp_path)
