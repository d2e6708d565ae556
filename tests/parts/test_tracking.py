"""The tracker is given boxes, as a locator would report them, so that long runs cost little."""

import math

import numpy as np
import pytest

from edge_clad.parts import Found
from edge_clad.parts.drawn_belt import Conveyor
from edge_clad.parts.tracking import Tracker
from tests.parts.scenes import HEIGHT, WIDTH, belt, cutout, locator

PICTURE = np.zeros((HEIGHT, WIDTH, 3), np.uint8)
HALF = 35
FPS = 30


def thing(identity, x, y, kind="part"):
    """None if it is out of view. Its identity travels as its misfit, which the tracker does not use."""
    left, top, right, bottom = np.clip([x - HALF, y - HALF, x + HALF, y + HALF], 0, [WIDTH, HEIGHT] * 2).astype(int)
    if min(right - left, bottom - top) < 4:
        return None
    kind = "cut_off" if not (left and top and right < WIDTH and bottom < HEIGHT) else kind
    return Found(kind, np.eye(2, 3), (1, 1), None, None, (left, top, right - left, bottom - top), identity, None, None)


def run(parts, travels, edit=lambda index, found: found, direction=1):
    """`parts` are x and y before the belt moves, and perhaps a kind."""
    tracker, rng, passed = Tracker(), np.random.default_rng(0), []
    for index, travel in enumerate(travels):
        if travel is not None:
            found = [
                thing(identity, (x + travel if direction > 0 else WIDTH - x - travel) + rng.normal(0, 0.5), y, *kind)
                for identity, (x, y, *kind) in enumerate(parts)
                if -HALF < x + travel < WIDTH + HALF
            ]
            passed += tracker.update(index / FPS, PICTURE, edit(index, [each for each in found if each]), index)
    return passed + tracker.flush()


def identities(passed):
    return [each.found.misfit for each in passed]


def row(count, pitch, lanes=(80, 180, 280), seed=0):
    rng = np.random.default_rng(seed)
    return [(-50 - index * pitch, rng.choice(lanes) + rng.uniform(-10, 10)) for index in range(count)]


def through(*stops, speed=12):
    """The travel in each frame, for a belt that goes from stop to stop."""
    return [
        at
        for start, end in zip((0, *stops), stops, strict=False)
        for at in np.arange(start, end, math.copysign(speed, end - start))
    ]


@pytest.mark.parametrize("direction", [1, -1])
@pytest.mark.parametrize(("pitch", "speed"), [(80, 3), (80, 30), (200, 90), (900, 15), (500, 260)])
def test_each_part_is_handed_out_once_in_order_with_its_speed(pitch, speed, direction):
    passed = run(row(12, pitch), through(12 * pitch + 800, speed=speed), direction=direction)
    assert identities(passed) == [each.number for each in passed] == list(range(12))
    for each in passed:
        assert not each.missed
        assert each.position[0] == pytest.approx(WIDTH / 2, abs=speed / 2 + 3)
        assert each.time_s == each.payload / FPS
        assert each.velocity[0] == pytest.approx(direction * speed * FPS, rel=0.05, abs=20)


def test_parts_side_by_side_are_all_counted():
    parts = [(-50 - 90 * column, y) for column in range(6) for y in (80, 180, 280)]
    assert [each // 3 for each in identities(run(parts, through(1400)))] == [index // 3 for index in range(18)]
    assert sorted(identities(run(parts, through(1400)))) == list(range(18))


@pytest.mark.parametrize("lanes", [(180,), (80, 180, 280)])
@pytest.mark.parametrize("stops", [(500, 300), (900, 100), (1500, -100), (70, 0), (420, -100, 1300, 600), (2200, 0)])
def test_backing_up_counts_nothing_twice(stops, lanes):
    assert identities(run(row(8, 150, lanes), through(*stops, 2200))) == list(range(8))


def test_a_belt_that_stands_still_hands_out_what_is_whole_and_no_more_when_it_goes_on():
    passed = run(row(6, 150), [*through(520), *[520] * 300, *np.arange(520, 1600, 20)])
    assert identities(passed) == list(range(6))
    assert not any(each.missed for each in passed)


@pytest.mark.parametrize("seed", range(4))
def test_changing_speed_dropped_frames_and_parts_that_flicker_change_nothing(seed):
    rng = np.random.default_rng(seed)
    travels = (18 + 14 * np.sin(np.arange(220) / 9)).cumsum()
    passed = run(
        row(25, 110, seed=seed),
        [None if rng.random() < 0.3 else each for each in travels],
        lambda _, found: [each for each in found if rng.random() > 0.05],
    )
    assert identities(passed) == list(range(25))


def test_what_is_never_seen_whole_is_missed_in_its_turn():
    parts = [(-50, 180), (-140, 10), (-170, 280), (-300, 100, "stranger"), (-330, 250)]
    passed = run(parts, through(1200))
    assert identities(passed) == list(range(5))
    assert [each.missed for each in passed] == [False, True, False, True, False]


def test_a_part_that_crossed_the_middle_between_two_frames_is_missed():
    travels = [each if not 60 < each < 660 else None for each in through(1500, speed=10)]
    [passed] = run([(-50, 180)], travels)
    assert passed.missed


def test_a_gap_longer_than_the_frame_is_counted():
    tracker = Tracker()
    for time_s, x in ((0, 100), (0.1, 130), (0.2, 160), (5, 900)):
        tracker.update(time_s, PICTURE, [each] if (each := thing(0, x, 180)) else [], None)
    assert tracker.blind_spells == 1


def test_a_thing_that_is_stuck_is_handed_out_once_and_holds_nothing_up():
    passed = run(row(6, 300, (80,)), through(2600), lambda _, found: [*found, thing(99, 400, 280, "stranger")])
    assert [each for each in identities(passed) if each != 99] == list(range(6))
    assert identities(passed).count(99) == 1


def test_a_flicker_is_nothing_and_a_part_put_down_by_hand_is_judged():
    def edit(index, _):
        return [thing(7, 100, 100, "stranger")] * (index == 3) + [thing(index // 60, 300, 200)] * (index % 60 > 30)

    assert identities(run([], [0] * 180, edit)) == [0, 1, 2]


def test_parts_that_run_together_for_a_frame_are_not_counted_again():
    def edit(index, found):
        if index % 3 or len(found) < 2:
            return found
        x, y, width, _ = found[0].box
        return [Found("stranger", np.eye(2, 3), (1, 1), None, None, (x, y, width, 4 * HALF), 99, None, None)]

    assert sorted(identities(run([(-50, 140), (-50, 210)], through(900), edit))) == [0, 1]


def test_a_covered_lens_is_handed_out_once():
    covered = Found("stranger", np.eye(2, 3), (1, 1), None, None, (0, 0, WIDTH, HEIGHT), math.inf, None, None)
    [passed] = run([], [0] * 200, lambda index, _: [covered] * (index in (2, 3) or index > 50))
    assert passed.missed


def test_the_sharp_view_wins_over_a_blurred_one_nearer_the_middle():
    tracker, sharp = Tracker(), np.random.default_rng(0).integers(0, 255, PICTURE.shape, np.uint8)
    passed = [
        each
        for index, x in enumerate(range(200, 400, 20))
        for each in tracker.update(index / FPS, sharp if x == 260 else PICTURE, [thing(0, x, 180)], x)
    ]
    assert [each.payload for each in passed] == [260]


def test_on_a_drawn_conveyor_that_backs_up():
    conveyor, tracker, passed = Conveyor(belt(), lambda _: cutout("gear"), 130, count=6), Tracker(), []
    for index, travel in enumerate(through(950, 500, 1500, speed=25)):
        frame = conveyor.frame(travel)
        passed += tracker.update(index / FPS, frame, locator("gear").find(frame), travel)
    assert [each.missed for each in passed + tracker.flush()] == [False] * 6
    for index, each in enumerate(passed):
        part = conveyor.placed(index)
        assert each.position == pytest.approx((part.x + each.payload, part.y), abs=4)
