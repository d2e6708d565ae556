import pytest

from edge_clad import EdgeCladError, Station, StorageError
from edge_clad.imaging.files import read_image
from edge_clad.line.outputs.history import Recorder
from edge_clad.records.rows import Search
from edge_clad.storage.history import FILE_NAME
from tests.drawn import corner_mask, photos
from tests.recorded import noise, quiet_line, result, unpack_released_log
from tests.serving import eventually
from tests.stored import unpacked


@pytest.fixture
def pair(tmp_path):
    """A toy station that knows a gear and a board."""
    return unpacked("station-2-features", tmp_path / "home")


def differences(change):
    return {(each.task, each.name): (each.old, each.new) for each in change.differences}


def test_every_change_is_recorded_with_old_and_new_values(tiny, tmp_path):
    first = tiny.status(prove=False).task("gear")
    tiny.export(tmp_path / "bundle")
    tiny.set(task="gear", threshold=2.5)
    tiny.set(task="gear", threshold=2.5)
    with pytest.raises(EdgeCladError):
        tiny.set(task="nut", threshold=2)
    tiny.set(task="gear", ignore=255 * corner_mask())
    tiny.rollback()
    tiny.set(budget=3_000_000)
    tiny.learn("gear", photos(0, 6, start=6))
    tiny.forget("gear")
    tiny.import_bundle(tmp_path / "bundle")

    first_lesson, *changes = tiny.history.changes(Search())[::-1]
    assert differences(first_lesson)["gear", "photos"] == (None, 6)
    assert [each.action for each in changes] == ["set", "set", "rollback", "set", "learn", "forget", "import"]
    threshold, mask, undo, budget, lesson, forgetting, bundle = map(differences, changes)
    assert threshold["gear", "threshold"] == (first.threshold, 2.5) and threshold["gear", "model"][0] == first.model
    assert first_lesson.summary == f"Learned gear from 6 photos, with the threshold {first.threshold:.2f}."
    assert [changes[index].summary for index in (0, 1, 2, 5)] == [
        f"Changed gear: threshold from {first.threshold:.2f} to 2.50; threshold now set by hand.",
        "Changed gear: mask added.",
        "Undid the last change: gear's mask removed.",
        "Removed gear.",
    ]
    assert changes[6].summary.startswith("Imported a bundle: replay budget from 3.0 MB to 7.9 MB; gear added, with")
    assert mask["gear", "mask"][0] is None and undo["gear", "mask"] == mask["gear", "mask"][::-1]
    assert budget[None, "budget_bytes"][1] == 3_000_000 and lesson["gear", "photos"] == (6, 12)
    assert forgetting["gear", "photos"] == (12, None) and bundle["gear", "model"] == (None, first.model)
    assert len(tiny.history.changes(Search(task="gear"))) == 7 and tiny.history.changes(Search(until="1d")) == []


def test_a_correction_is_recorded(tiny):
    tiny.correct("gear", photos(0, 1, start=50), "defect")
    change = tiny.history.changes(Search())[0]
    assert (change.action, differences(change)["gear", "confirmed_defects"]) == ("correct defect", (0, 1))


def test_a_damaged_history_stops_no_change_and_hides_no_leftover(pair, caplog):
    (pair.home / FILE_NAME).write_bytes(b"x" * 5000)
    pair.set(task="gear", threshold=2.5)
    assert pair.status(prove=False).task("gear").threshold == 2.5 and "has no record of it" in caplog.text
    with pytest.raises(StorageError, match=r"pictures remain.*move it away"):
        pair.forget("gear")


@pytest.mark.parametrize("way", ["forget", "import"])
def test_no_picture_of_a_dropped_product_is_left_in_any_file(pair, tmp_path, way):
    other = unpacked("station-2-features", tmp_path / "other")
    other.forget("gear")
    other.export(tmp_path / "bundle")
    both = (*result(3, "defect", "board").inspection.parts, *result(3).inspection.parts)
    results = [
        result(1, "defect", image=noise(1)),
        result(2, "defect", "board", image=noise(2), recognised="gear"),
        result(3, "defect", "board", image=noise(3), parts=both),
        result(4, image=noise(4)),
        result(5, "defect", "board", image=noise(5)),
    ]
    (recorder := Recorder(pair)).start(quiet_line(pair))
    for each in results:
        recorder.publish(each)
    eventually(lambda: recorder.history.picture(5, "image"))
    pictures = [recorder.history.picture(id, kind) for id in range(1, 6) for kind in ("image", "overlay")]

    def held():
        everything = b"".join(path.read_bytes() for path in pair.home.glob("history.db*"))
        # SQLite spreads a picture over pages, so it is sought by pieces.
        return [any(jpeg[at : at + 24] in everything for at in range(700, len(jpeg) - 24, 200)) for jpeg in pictures]

    assert all(held())
    elsewhere = Station.open(pair.home)
    elsewhere.forget("gear") if way == "forget" else elsewhere.import_bundle(tmp_path / "bundle", replace=True)
    assert held() == [False] * 8 + [True] * 2
    recorder.publish(result(6, "defect", image=noise(6)))  # It was inspected just before.
    recorder.stop()
    assert [path.name[:16] for path in pair.home.glob("log/*.jpg")] == [f"{5:016}"]
    assert [each["has_image"] for each in pair.history.results(Search())] == [False, True, *[False] * 4]


def test_the_released_log_is_taken_in_once_and_left_as_it_is(pair):
    unpack_released_log(pair.home)
    log = {path: path.read_bytes() for path in pair.home.glob("log/*")}
    pair.history.take_in_logs()
    pair.history.take_in_logs()
    rows = list(pair.history.results(Search()))[::-1]
    assert [(each["verdict"], each["task"], each["has_image"]) for each in rows] == [
        ("good", "gear", False),
        ("defect", "gear", True),
        ("error", None, False),
        ("good", "board", False),
        ("defect", "board", True),
    ]
    assert (rows[1]["time"], rows[1]["score"]) == ("2027-01-04T13:40:57.610+00:00", 3.6180605632210074)
    assert read_image(pair.history.picture(rows[4]["id"], "image")).shape == (200, 200, 3)
    assert {path: path.read_bytes() for path in pair.home.glob("log/*")} == log

    pair.forget("gear")
    assert not list(pair.home.glob("log/*.jpg"))
    assert [each["has_image"] for each in pair.history.results(Search())] == [False] * 5


def test_a_picture_that_the_released_forget_left_behind_is_not_taken_in(pair):
    pair.forget("gear")
    unpack_released_log(pair.home)
    pair.history.take_in_logs()
    assert [each["has_image"] for each in pair.history.results(Search())] == [False] * 5
