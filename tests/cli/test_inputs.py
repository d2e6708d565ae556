"""Nothing that is given to `inspect` goes without a result."""

import io
import json
import os

import numpy as np
import pytest
from PIL import Image
from typer.testing import CliRunner

from edge_clad.cli.app import app
from edge_clad.errors import EdgeCladError, ImageError
from edge_clad.imaging.files import decode_file
from edge_clad.imaging.folders import photos_of, survey
from edge_clad.imaging.pages import require_one_page, split_pages
from tests.drawn import save, unseen


def saved(format, images, **options):
    first, *rest = map(Image.fromarray, images)
    first.save(file := io.BytesIO(), format, save_all=True, append_images=rest, **options)
    return file.getvalue()


def test_a_folders_every_picture_gets_a_line_with_the_serial_and_lot(station, run_here, tmp_path):
    good, stained, shift = unseen(1), unseen(1, "stain"), tmp_path / "shift"
    save(shift / "a.pnm", stained)
    save(tmp_path / "elsewhere/b.png", stained)
    (shift / "c.tif").write_bytes(saved("TIFF", [good, stained]))
    save(shift / "e.JPG", good)
    for name in ("d.heic", "e.CR2", "notes.txt"):
        (shift / name).write_text("not read")
    for name, target in {"b": tmp_path / "elsewhere", "loop": shift, "unplugged": tmp_path / "usb"}.items():
        (shift / name).symlink_to(target)
    done = run_here("inspect", "shift", "--json", "--serial", "SN 7", "--lot", "=L1", "--out", "overlays")
    lines = [json.loads(line) for line in done.stdout.splitlines()]
    assert [(line["image"].removeprefix("shift/"), line["verdict"]) for line in lines] == [
        ("a.pnm", "defect"),
        ("b/b.png", "defect"),
        ("c.tif#1", "good"),
        ("c.tif#2", "defect"),
        ("d.heic", "error"),
        ("e.JPG", "good"),
        ("unplugged", "error"),
    ]
    assert {(line["serial"], line["lot"]) for line in lines} == {("SN 7", "=L1")}
    assert (done.returncode, lines[3]["overlay"]) == (2, "overlays/c.tif#2.overlay.png")


def test_a_confirmed_defect_that_cannot_be_read_is_not_left_out(tmp_path):
    for name in ("a.png", "b.heic"):
        (tmp_path / name).touch()
    assert photos_of(tmp_path) == [tmp_path / "a.png"]
    with pytest.raises(EdgeCladError, match=r"b\.heic .* save it as PNG"):
        photos_of(tmp_path, are_good=False)


def test_a_subfolder_that_cannot_be_read_is_named(tmp_path, monkeypatch):
    def scandir(path, real=os.scandir):
        if path.endswith("locked"):
            raise PermissionError(13, "Permission denied", path)
        return real(path)

    (tmp_path / "locked").mkdir()
    with monkeypatch.context() as patch:
        patch.setattr(os, "scandir", scandir)
        assert survey(tmp_path) == {tmp_path / "locked": f"cannot read {tmp_path}/locked: Permission denied"}


@pytest.mark.parametrize("options", [{}, {"big_tiff": True}, {"compression": "tiff_lzw"}])
def test_pages_keep_their_depth_and_one_that_is_cut_off_is_an_error(options):
    images = np.random.default_rng(0).integers(0, 4096, (3, 32, 32), np.uint16)
    data = saved("TIFF", images, **options)
    assert np.array_equal([decode_file(page) for _, page in split_pages("a", data)], images)
    *_, (_, last) = split_pages("a", data[: len(data) * 4 // 5])
    with pytest.raises(ImageError, match="truncated"):
        decode_file(last)


def test_a_tiffs_thumbnail_is_no_page():
    data = saved("TIFF", np.zeros((2, 32, 32), np.uint8), tiffinfo={254: 1})
    assert list(split_pages("a", data)) == [("a", data)]


@pytest.mark.parametrize("format", ["TIFF", "PNG", "WEBP"])
def test_where_one_picture_is_wanted_a_file_of_several_is_refused(format):
    images = np.random.default_rng(0).integers(0, 255, (2, 32, 32, 3), np.uint8)
    require_one_page("a", saved(format, images[:1]))
    with pytest.raises(ImageError, match="save each"):
        require_one_page("a", saved(format, images))


@pytest.mark.parametrize(
    "command",
    [
        "inspect --source a --source b",
        "learn --task a --source=a --source b",
        "inspect a.png --task a --task b",
        "--home a --home b status",
    ],
)
def test_an_option_that_takes_one_value_is_refused_twice(command):
    done = CliRunner().invoke(app, command)
    assert done.exit_code == 2 and "takes one value, and was given 2 times" in done.output
