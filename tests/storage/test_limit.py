"""One limit holds over all the files of a station's folder."""

import re
from contextlib import closing

import pytest

from edge_clad import BudgetError, Station
from edge_clad.records.pictures import keep_picture
from edge_clad.storage.history import HistoryFile
from edge_clad.storage.limit import OUTBOX_NAME
from edge_clad.storage.log import ResultLog
from tests.drawn import TINY, photos, unseen
from tests.recorded import history_of, result

PICTURE = bytes(200_000)


def on_disk(station):
    return sum(path.stat().st_size for path in station.home.rglob("*") if path.is_file())


def record(station, ids, log):
    """As a line does, with the default budgets, which are far larger than any limit here."""
    history_of(station.home, map(result, ids), station.device.history_budget)
    with closing(HistoryFile(station.home, station.device.history_budget)) as file:
        for id in ids:
            keep_picture(file, id, {"gear"}, PICTURE, None)
            log.append(result(id).as_dict(), PICTURE[:50_000])


def advised(refusal):
    return re.search(r"set --limit (\w+)", str(refusal.value))[1]


def test_the_oldest_records_give_way_at_once_and_a_running_line_keeps_to_the_limit(toy):
    log, tasks = ResultLog(toy.home, toy.device.log_budget), toy.status(prove=False).tasks
    record(toy, range(1, 21), log)
    assert on_disk(toy) > 5e6
    toy.set(limit="3 MB")
    assert 2e6 < on_disk(toy) <= 3e6 and toy.history.picture(20, "image") and not toy.history.picture(1, "image")
    record(toy, range(21, 31), log)
    assert 2e6 < on_disk(toy) <= 3e6 and toy.history.picture(30, "image")
    assert toy.status(prove=False).tasks == tasks

    toy.set(limit="none")
    record(toy, range(31, 41), log)
    assert on_disk(toy) > 4e6 and toy.storage().limit_bytes is None


def test_the_figures_are_those_of_the_files(toy):
    record(toy, range(1, 3), ResultLog(toy.home, 10**6))
    (toy.home / OUTBOX_NAME).write_bytes(bytes(1234))
    toy.set(task="gear", ignore=unseen(0)[..., 0] > 100)
    toy.set(task="gear", ignore=False)
    taken, status = toy.storage(), toy.status(prove=False)
    assert 0 <= taken.used_bytes - on_disk(toy) < 3 * 4096  # The log's three files count in whole blocks.
    assert (taken.replay_bytes, taken.outbox_bytes) == (status.replay.used_bytes, 1234)
    assert taken.model_bytes + taken.undo_bytes == status.model_bytes + status.spare_model_bytes
    assert taken.undo_bytes > 0 and taken.history_bytes > 400_000 > taken.log_bytes > 100_000


def test_a_limit_that_is_too_small_evicts_nothing_and_the_one_that_is_named_does(toy):
    record(toy, range(1, 16), ResultLog(toy.home, 10**6))
    (toy.home / OUTBOX_NAME).write_bytes(bytes(2_000_000))
    before = toy.storage()
    with pytest.raises(BudgetError, match="nothing was changed") as refusal:
        toy.set(limit="4MB")
    assert toy.storage() == before
    toy.set(limit=advised(refusal))
    assert on_disk(toy) <= toy.storage().limit_bytes < before.used_bytes and toy.storage().outbox_bytes == 2_000_000


@pytest.mark.parametrize("is_first", [True, False])
def test_a_learn_that_cannot_fit_is_refused_before_training(is_first, tiny_frames, tmp_path):
    station, stages = Station.open(tmp_path / "new") if is_first else tiny_frames, []
    station.set(limit=station.storage().used_bytes + 2_100_000 if is_first else _tightest(station))
    before = station.storage()

    def learn():
        options = {"locate": "off", "settings": TINY, "progress": lambda stage, *_: stages.append(stage)}
        station.learn("board", photos(1, 5), **options)

    with pytest.raises(BudgetError) as refusal:
        learn()
    assert stages and "Training" not in stages and station.storage() == before
    station.set(limit=advised(refusal))
    learn()
    assert "Training" in stages and on_disk(station) <= station.storage().limit_bytes


def _tightest(station):
    taken = station.storage()
    return taken.used_bytes - taken.history_bytes + 2_020_000


def test_the_limit_stays_with_the_machine_and_never_blocks_the_way_back(toy, tiny_home, tmp_path):
    toy.set(limit="9MB")
    toy.export(tmp_path / "small")
    Station.open(tiny_home).export(tmp_path / "large")
    (other := Station.open(tmp_path / "other")).import_bundle(tmp_path / "small")
    with pytest.raises(BudgetError):
        toy.import_bundle(tmp_path / "large", replace=True)
    toy.set(limit="8MB")
    toy.import_bundle(tmp_path / "small", replace=True)
    assert (other.storage().limit_bytes, toy.storage().limit_bytes) == (None, 8_000_000)

    toy.set(limit="7MB")
    (toy.home / OUTBOX_NAME).write_bytes(bytes(9_000_000))
    assert toy.rollback().summary == "Changed the limit from 8.0 MB to 7.0 MB"
    toy.forget("gear")
    assert toy.storage().limit_bytes == 8_000_000
