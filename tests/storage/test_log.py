import json
import resource
import signal
from contextlib import contextmanager

import pytest
from hypothesis import given
from hypothesis import strategies as st

from edge_clad.storage.log import ResultLog, keep_pictures_of, read_segment, segments


def record(id, task="gear", **more):
    return {"image": None, "id": id, "time": "2025-03-14T06:00:00.000+00:00", "verdict": "defect", "task": task} | more


def lines(home):
    return [json.loads(line) for segment in segments(home) for line in segment.read_text().splitlines()]


@contextmanager
def files_of_at_most(size_bytes):
    """The kernel then cuts a write short and fails the next, as it does on a full disk."""
    handler, limits = signal.signal(signal.SIGXFSZ, signal.SIG_IGN), resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size_bytes, limits[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
        signal.signal(signal.SIGXFSZ, handler)


@given(st.lists(st.tuples(st.integers(0, 40_000), st.integers(0, 3000), st.booleans()), min_size=1, max_size=40))
def test_the_cap_holds_after_every_result_and_across_restarts(tmp_path_factory, results):
    home = tmp_path_factory.mktemp("log")
    log = ResultLog(home, 100_000)
    for number, (picture_bytes, text_bytes, restarts) in enumerate(results, start=1):
        log = ResultLog(home, 100_000) if restarts else log
        log.append(record(number, "../a/b", error="x" * text_bytes), b"j" * picture_bytes)
        assert sum(-(-path.stat().st_size // 4096) * 4096 for path in home.glob("log/*")) <= 100_000
    newest = lines(home)[-1]
    assert newest["id"] == len(results) == ResultLog(home, 100_000).newest_id
    assert newest["picture"] is None or (home / "log" / newest["picture"]).stat().st_size == picture_bytes
    assert {path.name for path in home.glob("log/*.jpg")} <= {each["picture"] for each in lines(home)}


@pytest.mark.parametrize(("room_bytes", "kept"), [(0, [1, 3]), (200, [1, 3]), (1000, [1, 2, 3])])
def test_a_full_disk_leaves_no_torn_line_and_no_torn_picture(tmp_path, room_bytes, kept):
    log = ResultLog(tmp_path, 100_000)
    log.append(record(1), b"j" * 2000)
    with files_of_at_most(room_bytes), pytest.raises(OSError):
        log.append(record(2), b"j" * 2000)
    log.append(record(3), b"j" * 2000)
    assert [(each["id"], bool(each["picture"])) for each in lines(tmp_path)] == [(id, id != 2) for id in kept]
    assert [path.stat().st_size for path in tmp_path.glob("log/*.jpg")] == [2000, 2000]


def test_a_picture_goes_with_its_lost_line_and_failed_writes_evict_nothing(tmp_path):
    log = ResultLog(tmp_path, 100_000)
    log.append(record(1), b"first")
    for id in range(2, 100):
        with files_of_at_most(50), pytest.raises(OSError):
            log.append(record(id), b"small")
    assert [path.read_bytes() for path in tmp_path.glob("log/*.jpg")] == [b"first"]
    assert [each["id"] for each in lines(tmp_path)] == [1]


def test_what_a_power_cut_tore_is_cleared_at_the_next_start(tmp_path):
    ResultLog(tmp_path, 100_000).append(record(1), None)
    with segments(tmp_path)[0].open("a") as file:
        file.write(json.dumps(record(2))[:30])
    (tmp_path / "log" / f"{2:016}-00000000.jpg").touch()
    ResultLog(tmp_path, 100_000).append(record(3), None)
    assert [each["id"] for each in lines(tmp_path)] == [1, 3] and not list(tmp_path.glob("log/*.jpg"))


def test_a_record_that_was_glued_to_a_torn_one_is_read(tmp_path):
    one, two, three, four = (json.dumps(record(id, error='{"image": ')) for id in range(1, 5))
    (path := tmp_path / "old.jsonl").write_text(f"{one}\n{two[:30]}{three}\n\0\0\xff\n[]\n{four}")
    assert [each["id"] for each, _ in read_segment(path)] == [1, 3]


def test_a_picture_is_erased_if_it_may_show_a_product_that_is_gone(tmp_path):
    log = ResultLog(tmp_path, 100_000)
    results = {
        "gear": {"task": "gear"},
        "a gear where a board was expected": {"task": "board", "recognised": "gear"},
        "a gear beside a board": {"task": "board", "parts": [{"task": "board"}, {"task": "gear"}]},
        "board": {"task": "board", "recognised": "board", "parts": [{"task": "board"}]},
        "stranger": {"task": None},
    }
    for id, (name, more) in enumerate(results.items()):
        log.append(record(id, **more), name.encode())
    (tmp_path / "log" / f"{9:016}-00000000.jpg").write_text("no line says what this shows")
    keep_pictures_of(tmp_path, {"board"})
    assert sorted(path.read_text() for path in tmp_path.glob("log/*.jpg")) == ["board", "stranger"]
