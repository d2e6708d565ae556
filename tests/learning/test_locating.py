"""Learning a product whose parts are located: the decision, its samples, updates and conversions."""

import cv2
import numpy as np
import pytest

from edge_clad import EdgeCladError, Station
from edge_clad.imaging.damage import smooth_noise
from edge_clad.imaging.files import read_image
from edge_clad.learning.locating import _sample
from edge_clad.replay.codecs import plain_codec
from edge_clad.storage.database import reading
from tests.belts import BOARD, GEAR, belt, cutout, frame, scattered
from tests.drawn import photos, save, save_all, unseen


def surfaces(count):
    grain = (smooth_noise(np.random.default_rng(seed), 256, 256, 60) for seed in range(count))
    return [(each[..., None] * 25 + (150, 120, 90)).clip(0, 255).astype(np.uint8) for each in grain]


def passing(station, images, task):
    return sum(result.verdict == "good" for result in station.inspect_many(images, task))


def test_a_preview_tells_parts_from_surfaces_and_learns_nothing():
    station = Station.open()
    (parts, sheet), (whole, _) = station.preview(scattered(BOARD, 8)), station.preview(surfaces(8))
    assert whole.startswith("Whole frames are judged, because") and not parts.startswith("Whole")
    first, second = np.hsplit(np.vsplit(sheet, 2)[0], 6)[:2]
    assert np.median(cv2.absdiff(first, second)) < 12  # They lay at different angles.
    assert station.status().tasks == ()


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"images": [frame(seed=seed) for seed in range(6)], "locate": "on"}, "cannot find the part"),
        ({"images": scattered(BOARD, 6), "locate": "yes"}, "auto, on, off"),
        ({"images": scattered(BOARD, 6), "locate": "off", "empty": frame()}, "leave one out"),
        ({"images": scattered(BOARD, 6), "empty": unseen(0)}, "same camera settings"),
        ({"images": scattered(BOARD, 6), "defects": "missing.png"}, "missing.png"),
        ({"images": scattered(BOARD, 6), "defects": [frame()] * 33}, "up to 32"),
    ],
)
def test_what_cannot_be_learned_is_refused_before_training(tiny, options, words):
    before, stages = tiny.status(prove=False), set()
    with pytest.raises(EdgeCladError, match=words):
        tiny.learn("board", **options, progress=lambda stage, *_: stages.add(stage))
    assert tiny.status(prove=False) == before and "Features" not in stages


def test_files_that_begin_alike_are_not_taken_for_copies(tmp_path):
    images = [np.pad(image, ((0, 800), (0, 0), (0, 0))) for image in photos(0, 3)]
    paths = [save(tmp_path / f"{index}.bmp", image) for index, image in enumerate([*images, images[0]])]
    assert len(_sample(paths)) == 3


def test_the_commands_take_empty_scenes_and_defects_and_write_a_sheet_and_an_aligned_part(tiny, run, tmp_path):
    save_all(tmp_path / "board", [*scattered(BOARD, 7), frame()])
    save(tmp_path / "bare.png", frame(seed=1))
    save(tmp_path / "bad.png", frame((cutout(BOARD, "stain"), 400, 300, 40)))
    done = run("learn", "--task", "board", "--empty", "bare.png", "--defects", "bad.png", "--sheet", "sheet.png")
    assert "Left out board/007.png: no whole part is found in it." in done.stdout and "drawn defects" in done.stdout
    task = tiny.status(prove=False).task("board")
    assert (done.returncode, task.located, task.photos, task.confirmed_defects) == (0, True, 7, 1)
    assert read_image(tmp_path / "sheet.png").std() > 10

    assert run("align", "bad.png", "--task", "board", "--out", "part.png").returncode == 0
    assert np.array_equal(read_image(tmp_path / "part.png"), tiny.aligned(tmp_path / "bad.png", "board"))
    refused = run("align", "bad.png", "--task", "board", "--out", "bad.png")
    assert refused.returncode == 2 and read_image(tmp_path / "bad.png").shape[1] == 960
    with pytest.raises(EdgeCladError, match="no whole part of 'board'"):
        tiny.aligned(frame(), "board")


def test_every_part_in_a_photo_is_learned(tiny):
    pairs = [belt().still([cutout(BOARD, side_px=160)] * 2, np.random.default_rng(seed)) for seed in range(6)]
    task = tiny.learn("board", pairs).task
    assert task.located and task.photos >= 10


def test_the_store_holds_parts_and_no_belt(belt_station):
    with reading(belt_station.home) as stored:
        codec, samples = plain_codec(stored.manifest().settings), stored.samples("board")
    views = np.array([codec.decode(sample.data) for sample in samples], float)
    assert len(views) > 12 and np.median(np.abs(views - views[0])) < 6
    assert np.mean(views[..., 1] > views[..., 0] + 20) > 0.35  # The board is green, and fills 6% of a frame.


def test_a_bundle_finds_and_judges_parts_alike(belt_station, tmp_path):
    belt_station.set(task="board", ignore=np.pad(np.ones((3, 3)), (0, 7)), on_part=True)
    belt_station.export(tmp_path / "bundle")
    (other := Station.open(tmp_path / "other")).import_bundle(tmp_path / "bundle")
    image = frame((cutout(GEAR, "stain"), 250, 270), (cutout(BOARD), 650, 270, 70))
    here, there = belt_station.inspect(image), other.inspect(image)
    assert (here.parts, here.model) == (there.parts, there.model) and len(here.parts) == 2


def test_an_update_on_a_new_belt_keeps_the_old_one_and_the_mode(belt_station):
    new, old = scattered(GEAR, 6, start=600, kind="slats"), scattered(GEAR, 6, start=500)
    assert passing(belt_station, new, "gear") == 0
    lesson = belt_station.learn("gear", scattered(GEAR, 8, start=100, kind="slats"))
    assert (lesson.task.located, lesson.left_out) == (True, ())
    assert passing(belt_station, new, "gear") >= 5 and passing(belt_station, old, "gear") >= 5
    for kind in ("rubber", "slats"):
        assert belt_station.inspect(frame(kind=kind), "gear").reason == "empty"
        assert belt_station.inspect(frame((cutout(GEAR, "stain"), 480, 270), kind=kind), "gear").verdict == "defect"


def test_a_product_is_converted_only_when_asked_and_keeps_its_choices_and_its_defects(tiny_frames):
    station, bad = tiny_frames, unseen(0, "stain")
    assert not station.learn("gear", photos(0, 5, start=50)).task.located
    station.set(task="gear", false_rejects=0.05)
    station.correct("gear", bad, "defect")
    before = station.status(prove=False)
    for images, words in ((photos(0, 2), "at least 5"), (photos(0, 6), "would lose its confirmed defects: photo 1")):
        with pytest.raises(EdgeCladError, match=words):
            station.learn("gear", images, locate="on")
    assert station.status(prove=False) == before

    for mode in ("on", "off"):
        task = station.learn("gear", photos(0, 6), locate=mode, defects=bad).task
        assert (task.located, task.photos, task.false_rejects, task.confirmed_defects) == (mode == "on", 6, 0.05, 1)
        assert (station.inspect(unseen(0)).parts[0].width < 512) == task.located
    station.rollback()
    assert station.status(prove=False).task("gear").located


def test_tiles_divide_the_part_and_not_the_belt(tiny):
    lesson = tiny.learn("board", scattered(BOARD, 6), tiles=2)
    image = frame((cv2.circle(cutout(BOARD).copy(), (165, 165), 12, (255, 0, 0, 255), cv2.FILLED), 700, 300, 90))
    result = tiny.inspect(image, "board")
    assert lesson.task.located and lesson.patch_px < 30
    assert np.unravel_index(result.anomaly_map.argmax(), image.shape[:2]) == pytest.approx((355, 645), abs=25)
    assert result.verdict == "defect" and not result.anomaly_map[:, :500].any()
