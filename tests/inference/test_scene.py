"""Frames of a belt: what lies in them, and what verdict each thing and the frame get."""

import cv2
import numpy as np
import pytest

from edge_clad import EdgeCladError, Station
from edge_clad.inference.scoring import Scored
from edge_clad.runtime.graphs import Encoder
from tests.belts import BOARD, FIXED, GEAR, HEIGHT, WIDTH, belt, cutout, frame, scattered
from tests.drawn import TINY, photos, unseen

either_way = pytest.mark.parametrize("task", [None, "gear"])
GOOD_GEAR, GOOD_BOARD = (cutout(GEAR), 480, 270, 20), (cutout(BOARD), 480, 270, -35)


@pytest.fixture(scope="module")
def line(belt_home):
    """No test here changes it."""
    return Station.open(belt_home, device="pc")


def verdicts(result):
    """From left to right."""
    return [(part.task, part.verdict, part.reason) for part in sorted(result.parts, key=lambda part: part.x)]


def holds(box, x, y):
    return box.x <= x <= box.x + box.width and box.y <= y <= box.y + box.height


def spotted(design):
    """With a red spot 50 px to the right of its middle and 45 px below."""
    return cv2.circle(cutout(design).copy(), (160, 155), 7, (200, 30, 30, 255), cv2.FILLED)


def fragment():
    return cutout(GEAR)[:90, :90].copy()


def test_parts_on_a_belt_are_located_with_no_flag(line):
    assert [task.located for task in line.status(prove=False).tasks] == [True, True, False]


@pytest.mark.parametrize(("design", "name"), [(GEAR, "gear"), (BOARD, "board")])
def test_good_parts_pass_anywhere_and_at_any_angle(line, design, name):
    results = list(line.inspect_many(scattered(design, 20, start=500)))
    assert {(result.task, len(result.parts)) for result in results} == {(name, 1)}
    assert sum(result.verdict == "good" and not result.regions for result in results) >= 18


def test_a_part_has_its_box_outline_and_angle_in_source_pixels(line):
    upright, turned = (line.inspect(frame((cutout(BOARD), 300, 250, angle))).parts[0] for angle in (0, 30))
    assert (upright.x, upright.y, upright.width, upright.height) == pytest.approx((205, 168, 189, 163), abs=10)
    assert (turned.angle - upright.angle) % 360 == pytest.approx(30, abs=1)
    assert cv2.contourArea(np.array(turned.outline)) == pytest.approx(189 * 163, rel=0.06)


@pytest.mark.parametrize("angle", [0, 130])
def test_a_defect_is_mapped_where_it_lies_in_the_frame_and_the_belt_is_zero(line, angle):
    result = line.inspect(frame((spotted(GEAR), 700, 300, angle)))
    x, y = cv2.getRotationMatrix2D((0, 0), -angle, 1)[:, :2] @ (50, 45) + (700, 300)
    assert result.verdict == "defect" and holds(result.regions[0], x, y)
    assert np.unravel_index(result.anomaly_map.argmax(), (HEIGHT, WIDTH)) == pytest.approx((y, x), abs=16)
    assert not result.anomaly_map[:, :500].any()


@either_way
def test_an_empty_belt_is_unknown_and_has_no_part(line, task):
    result = line.inspect(frame(), task)
    assert (result.verdict, result.reason, result.parts, result.recognised) == ("unknown", "empty", (), None)
    assert [(each.x, each.y, each.width, each.height) for each in result.regions] == [(0, 0, WIDTH, HEIGHT)]
    assert result.threshold < result.score < np.inf and result.overlay(frame()).shape == (HEIGHT, WIDTH, 3)


@either_way
def test_a_cut_off_part_fails_the_frame_unless_a_whole_one_lies_nearer_the_centre(line, task):
    at_the_side, at_the_top = (cutout(GEAR), 20, 270), (cutout(GEAR), 480, 40)
    alone, beside = line.inspect(frame(at_the_side), task), line.inspect(frame(at_the_side, GOOD_GEAR), task)
    assert (alone.verdict, alone.reason) == ("unknown", "cut_off")
    assert (beside.verdict, beside.regions, beside.score) == ("good", (), beside.parts[0].score)
    assert [each[1:] for each in verdicts(beside)] == [("unknown", "cut_off"), ("good", None)]
    assert line.inspect(frame(at_the_top, (cutout(GEAR), 820, 300)), task).reason == "cut_off"


@either_way
def test_each_of_several_parts_has_its_own_verdict_and_the_worst_speaks(line, task):
    result = line.inspect(frame((cutout(GEAR), 180, 200), GOOD_GEAR, (cutout(GEAR, "stain"), 780, 330)), task)
    assert [each[:2] for each in verdicts(result)] == [("gear", "good"), ("gear", "good"), ("gear", "defect")]
    bad = max(result.parts, key=lambda part: part.x)
    assert (result.verdict, result.score, result.regions) == ("defect", bad.score, bad.regions)


def test_two_products_in_a_frame_pass_unless_one_is_expected(line):
    image = frame((cutout(GEAR), 250, 270), (cutout(BOARD), 650, 270, 70))
    line.inspect(frame(GOOD_GEAR))  # The last product is tried first, which must change nothing.
    assert verdicts(line.inspect(image)) == [("gear", "good", None), ("board", "good", None)]
    result = line.inspect(image, "gear")
    assert verdicts(result) == [("gear", "good", None), ("gear", "defect", "wrong_product")]
    assert (result.reason, result.recognised) == ("wrong_product", "board") and holds(result.regions[0], 650, 270)


def test_a_small_product_is_not_taken_for_dust_beside_the_last_one_seen(tmp_path):
    station = Station.open()
    station.learn("board", scattered(BOARD, 6, side_px=360), settings=TINY)
    station.learn("washer", scattered(GEAR, 6, side_px=48))
    station.set(task="board", threshold=1000)
    large = cutout(BOARD, side_px=360), 300, 270
    assert station.inspect(frame(large)).verdict == "good"
    both = station.inspect(frame(large, (cutout(GEAR, side_px=48), 750, 270)))
    assert [each[0] for each in verdicts(both)] == ["board", "washer"]


@either_way
@pytest.mark.parametrize("apart_px", [120, 182])
def test_touching_parts_are_separated_or_unknown(line, task, apart_px):
    result = line.inspect(frame((cutout(GEAR), 400, 270), (cutout(GEAR, "stain"), 400 + apart_px, 270)), task)
    assert result.verdict != "good"
    assert len(result.parts) == 2 or result.reason == "stranger"


@either_way
def test_a_broken_off_piece_is_a_stranger_alone_or_beside_a_good_part(line, task):
    piece = fragment(), 800, 300
    alone, beside = line.inspect(frame(piece), task), line.inspect(frame(GOOD_GEAR, piece), task)
    assert (alone.verdict, alone.reason) == (beside.verdict, beside.reason) == ("unknown", "stranger")
    assert [each[1] for each in verdicts(beside)] == ["good", "unknown"]
    assert holds(beside.regions[0], 820, 320) and beside.regions[0].width < 100


def test_a_rail_beside_a_part_is_not_held_against_it(line):
    beside_the_rail = [frame((cutout(GEAR), 480, belt().rail_px + 102, angle)) for angle in (0, 50, 100)]
    assert [each.verdict for each in line.inspect_many(beside_the_rail)] == ["good"] * 3


@pytest.mark.parametrize("radius_px", [99, 104, 200])
def test_dust_beside_a_part_is_not_held_against_it(line, radius_px):
    image = frame(GOOD_GEAR)
    for angle in (0.3, 2, 4.4):  # The gear's teeth reach to 93 px.
        centre = round(480 + radius_px * np.cos(angle)), round(270 + radius_px * np.sin(angle))
        cv2.circle(image, centre, 1, (200, 200, 200), cv2.FILLED, cv2.LINE_AA)
    result = line.inspect(image)
    assert (result.verdict, len(result.parts)) == ("good", 1)


@pytest.mark.parametrize("task", [None, "board"])
@pytest.mark.parametrize(
    "wrong",
    [cutout(BOARD)[:, ::-1].copy(), cutout(BOARD, side_px=202), cutout(BOARD, side_px=240), cutout(BOARD)[:, :130]],
    ids=["mirrored", "small", "large", "half"],
)
def test_aligning_hides_no_part_that_is_mirrored_or_of_the_wrong_size(line, task, wrong):
    result = line.inspect(frame((wrong, 480, 270, 50)), task)
    assert result.verdict != "good" and result.reason != "empty"


def wider(image):
    return cv2.copyMakeBorder(image, 0, 0, 150, 150, cv2.BORDER_REFLECT)


def flickering(image):
    return image * (1 + 0.02 * np.sin(np.arange(len(image)) / 9))[:, None, None]


CHANGES = {
    "larger": lambda image: cv2.resize(image, None, fx=2, fy=2, interpolation=cv2.INTER_CUBIC),
    "wider": wider,
    "narrower": lambda image: image[:, 200:-200],
    "brighter": lambda image: image * 1.2,
    "dimmer": lambda image: image * 0.8,
    "warmer": lambda image: image * (1.07, 1, 0.93),
    "flickering": flickering,
}


@pytest.mark.parametrize("change", CHANGES)
def test_another_resolution_frame_or_light_changes_no_verdict(line, change):
    images = frame(GOOD_GEAR), frame(GOOD_BOARD), frame((cutout(GEAR, "stain"), 480, 270))
    results = line.inspect_many([CHANGES[change](image).clip(0, 255).astype(np.uint8) for image in images])
    assert [(each.task, each.verdict) for each in results] == [("gear", "good"), ("board", "good"), ("gear", "defect")]


def hue_turned(part):
    hsv = cv2.cvtColor(part[..., :3].copy(), cv2.COLOR_RGB2HSV)
    hsv[..., 0] = (hsv[..., 0] + 15) % 180
    return np.dstack([cv2.cvtColor(hsv, cv2.COLOR_HSV2RGB), part[..., 3]])


def chipped(part):
    return cv2.circle(part.copy(), (204, 110), 28, (0, 0, 0, 0), cv2.FILLED)


@pytest.mark.parametrize(
    ("part", "reason"),
    [
        (cutout(GEAR, "scratch"), "surface"),
        (chipped(cutout(BOARD)), "shape"),
        (cutout(GEAR, side_px=202), "shape"),
        (hue_turned(cutout(BOARD)), "colour"),
    ],
    ids=["scratch", "chip", "small", "hue"],
)
def test_each_kind_of_evidence_gives_its_reason_and_a_region_and_is_in_the_score(line, part, reason):
    result = line.inspect(frame((part, 480, 270)))
    assert (result.verdict, result.reason) == ("defect", reason)
    assert result.score > result.threshold and 340 < result.regions[0].x < 620


@pytest.mark.parametrize(
    ("by_evidence", "reason"),
    [
        ({"surface": 2, "layout": 3, "colour": 1}, "layout"),
        ({"surface": 2.5, "layout": 3, "shape": 1.8}, "shape"),
        ({"surface": 3, "colour": 1.6}, "surface"),
        ({"surface": 1, "colour": 1.2, "layout": 3}, "colour"),
    ],
)
def test_the_reason_is_the_plainest_evidence_that_is_strong_enough(by_evidence, reason):
    assert Scored(None, 3, by_evidence).reason(threshold=1.5) == reason


@pytest.mark.parametrize("kernel", [(21, 21), (25, 1)], ids=["out of focus", "in motion"])
def test_a_picture_too_blurred_to_judge_is_unknown(line, kernel):
    for image in (frame(GOOD_BOARD), unseen(FIXED)):
        result = line.inspect(cv2.blur(image, kernel))
        assert (result.verdict, result.reason) == ("unknown", "blurred")


def test_a_bad_part_is_encoded_only_once_among_other_products(line, monkeypatch):
    line.inspect(frame(GOOD_BOARD))
    views, encode = [], Encoder.__call__
    monkeypatch.setattr(Encoder, "__call__", lambda *given: views.append(given[1]) or encode(*given))
    assert verdicts(line.inspect(frame((cutout(GEAR, "stain"), 480, 270)))) == [("gear", "defect", "surface")]
    assert len([view for view in views if len(view) > 112]) == 1


def test_a_whole_frame_that_a_locator_takes_for_a_bad_part_is_still_good(tiny):
    tiny.learn("twin", photos(2, 6), locate="off")
    tiny.set(task="gear", threshold=0.01)
    tiny.set(task="twin", threshold=100)
    assert [(each.task, each.verdict) for each in map(tiny.inspect, photos(2, 2, start=50))] == [("twin", "good")] * 2


def test_whole_frames_and_parts_are_told_apart_in_one_station(line):
    images = unseen(FIXED), unseen(FIXED, "stain"), frame(GOOD_GEAR), frame()

    def outcomes(task):
        return [
            (each.recognised, each.reason == "wrong_product", each.verdict) for each in line.inspect_many(images, task)
        ]

    fixed, gear, nothing = (
        [("fixed", False, "good"), ("fixed", False, "defect")],
        ("gear", False, "good"),
        (None, False, "unknown"),
    )
    assert outcomes(None) == [*fixed, gear, nothing]
    assert outcomes("fixed") == [*fixed, ("gear", True, "defect"), nothing]
    assert outcomes("gear") == [*[("fixed", True, "defect")] * 2, gear, nothing]


def test_a_whole_frame_is_its_one_part_and_may_shift_a_little(line):
    result = line.inspect(np.pad(unseen(FIXED), ((10, 0), (0, 10), (0, 0)), mode="reflect")[:-10, 10:])
    (part,) = result.parts
    assert (result.verdict, part.x, part.y, part.width, part.height, part.outline) == ("good", 0, 0, 512, 512, ())


@either_way
def test_parts_that_are_found_first_get_the_verdicts_that_they_get_together(line, task):
    parts = (cutout(GEAR), 20, 150), (cutout(GEAR), 300, 300), (cutout(GEAR, "stain"), 560, 200), (fragment(), 820, 350)
    things = sorted(line.find_parts(image := frame(*parts), task), key=lambda found: found.centre)
    assert [found.kind for found in things] == ["cut_off", "part", "part", "stranger"]
    alone = [line.inspect_part(image, found, task, serial="7") for found in things]
    together = sorted(line.inspect(image, task).parts, key=lambda part: part.x)
    assert [(len(each.parts), each.verdict, each.reason, each.serial) for each in alone] == [
        (1, each.verdict, each.reason, "7") for each in together
    ]
    assert [each.score for each in alone[1:3]] == pytest.approx([each.score for each in together[1:3]])


def test_an_empty_belt_has_no_parts_to_find_and_nor_has_a_whole_frame(line):
    assert line.find_parts(frame()) == []
    with pytest.raises(EdgeCladError, match="--locate on"):
        line.find_parts(unseen(FIXED), "fixed")
