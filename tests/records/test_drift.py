import cv2
import numpy as np
import pytest

from edge_clad.line.outputs.drift import DriftWatch
from edge_clad.records.drift import WINDOW, Series, measure_picture
from edge_clad.results import InspectedPart, Inspection
from edge_clad.server.records import records_metrics
from tests.drawn import unseen
from tests.recorded import quiet_line, result


def drifting(measure, values, threshold=1.5):
    series, states = Series("gear", "top", measure, None), []
    for value in values:
        series.add(value, threshold)
        states.append(bool(series.drift and series.drift.drifting))
    return states


@pytest.mark.parametrize("measure", ["score", "brightness", "focus"])
@pytest.mark.parametrize("spread", [0.01, 0.1])
def test_a_steady_line_with_odd_parts_does_not_drift(measure, spread):
    values = np.random.default_rng(0).normal(1, spread, 1000)
    values[::17] = 1.45
    assert not any(drifting(measure, values))


def test_creeping_scores_are_announced_before_the_first_reject():
    scores = np.random.default_rng(0).normal(1, 0.08, 1500) + np.linspace(0, 0.5, 1500)
    assert drifting("score", scores).index(True) + 100 < np.argmax(scores > 1.5)


@pytest.mark.parametrize(
    ("measure", "now", "drifts"),
    [
        ("score", 1.13, True),
        ("score", 0.5, False),
        ("brightness", 1.11, True),
        ("brightness", 0.89, True),
        ("brightness", 0.91, False),
        ("focus", 0.79, True),
        ("focus", 2, False),
    ],
)
def test_the_limits(measure, now, drifts):
    assert drifting(measure, [1] * WINDOW + [now] * WINDOW)[-1] == drifts


def test_a_warning_does_not_flicker_at_its_limit_and_clears_when_mended():
    states = drifting("brightness", np.repeat([100, 89, 91, 99], WINDOW))
    assert states[WINDOW - 1 :: WINDOW] == [False, True, True, False]


def test_light_and_focus_are_told_apart_and_the_belt_does_not_count():
    image, whole = unseen(0), Inspection("good")
    first = measure_picture(image, whole)
    dim, soft = (measure_picture(each, whole) for each in (image // 2, cv2.GaussianBlur(image, (0, 0), 1.5)))
    assert [dim[key] / first[key] for key in first] == pytest.approx([0.5, 1], abs=0.03)
    assert soft["brightness"] == pytest.approx(first["brightness"], rel=0.01) and soft["focus"] < 0.8 * first["focus"]
    part = InspectedPart("good", None, "gear", 1, 2, (), 100, 0, *image.shape[1::-1])
    assert measure_picture(np.pad(image, ((0, 50), (100, 0), (0, 0))), Inspection("good", parts=(part,))) == first


def test_drift_outlasts_a_restart_and_ends_with_a_change_to_the_product(toy):
    line = quiet_line(toy)
    model = line.supervisor.status.task("gear").model

    def run(score, level):
        watch = DriftWatch(toy)
        for id in range(WINDOW):
            watch._next_picture_at.clear()  # As on a line that is slow enough for every picture to be measured.
            image = np.full((64, 64, 3), level, np.uint8)
            watch.publish(result(id, score=score, model=model, camera="top", image=image))
            watch.publish(result(id, "defect", model=model, camera="top", image=image * 0))
        watch.start(line)
        watch.stop()
        return watch

    assert run(1.0, 100).health().warnings == ()
    watch = run(1.2, 80)
    assert watch.health().warnings == (
        "Good parts of gear at top look 20% darker than at first. Check the light.",
        "Good parts of gear at top now score 1.20, up from 1.00, and the threshold is 1.50. "
        "Check the light, the lens and the parts, or teach the product as it looks now.",
    )
    samples = next(records_metrics(watch)).samples
    assert {each.labels["measure"]: each.value for each in samples} == {"brightness": 1, "focus": 0, "score": 1}
    toy.set(task="gear", threshold=3)
    line.supervisor.status = toy.status(prove=False)
    assert watch.report() == []
