import pkgutil
import sqlite3
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from types import SimpleNamespace

import pytest

from edge_clad import BudgetError, Station, StorageError
from edge_clad.storage import database
from edge_clad.storage.database import FILE_NAME, reading, writing
from tests.drawn import photos, unseen
from tests.stored import content


def sql(station, statement):
    with closing(sqlite3.connect(station.home / FILE_NAME, isolation_level=None)) as connection:
        return connection.execute(statement).fetchall()


def test_looking_at_an_empty_station_creates_nothing(tmp_path):
    assert Station.open(tmp_path / "none").status().tasks == ()
    assert not (tmp_path / "none").exists()


def test_a_smaller_budget_evicts_really_stored_bytes(station):
    file_bytes, used_bytes = (station.home / FILE_NAME).stat().st_size, station.status().replay.used_bytes
    station.set(budget="100 kB")
    status = station.status()
    assert 85_000 < status.replay.used_bytes <= 100_000
    assert sql(station, "SELECT sum(length(data)) FROM samples") == [(status.replay.used_bytes,)]
    assert abs(status.tasks[0].replay_bytes - status.tasks[1].replay_bytes) < 15_000
    assert file_bytes - (station.home / FILE_NAME).stat().st_size > 0.9 * (used_bytes - 100_000)


def test_a_refused_budget_changes_nothing(station):
    before = station.status()
    with pytest.raises(BudgetError):
        station.set(budget=100)
    assert station.status() == before


def test_forget_leaves_none_of_the_pixels_in_the_file(station):
    with reading(station.home) as stored:
        pieces = [sample.data[100:132] for sample in stored.samples("gear")]
    assert any(piece in (station.home / FILE_NAME).read_bytes() for piece in pieces)
    station.forget("gear")
    left = b"".join(path.read_bytes() for path in station.home.iterdir())
    assert not any(piece in left for piece in pieces)


def test_a_damaged_model_gives_no_verdict(tiny):
    sql(tiny, "UPDATE blobs SET data = zeroblob(length(data))")
    with pytest.raises(StorageError, match="fails its checksum"):
        tiny.inspect(unseen(0))


def test_a_damaged_sample_does_not_cost_the_station(tiny):
    sql(tiny, "UPDATE samples SET data = zeroblob(length(data)) WHERE rank = 0")
    tiny.learn("board", photos(1, 5), locate="off")
    assert [task.name for task in tiny.status().tasks] == ["gear", "board"]


def test_a_newer_format_is_refused(tiny):
    sql(tiny, "PRAGMA user_version = 4")
    with pytest.raises(StorageError, match="newer release"):
        tiny.status()


def test_a_second_writer_is_told_why_not_while_readers_go_on(tiny, monkeypatch):
    monkeypatch.setattr(database, "_WAIT_S", 0.05)
    with writing(tiny.home):
        assert tiny.inspect(unseen(0)).task == "gear"
        with pytest.raises(StorageError, match="another command"):
            tiny.set(budget="1MB")


def test_ctrl_c_leaves_the_old_station(tiny):
    def interrupt(stage, done, total):
        if stage == "Calibrating":
            raise KeyboardInterrupt

    before = (tiny.home / FILE_NAME).read_bytes()
    with pytest.raises(KeyboardInterrupt):
        tiny.learn("board", photos(1, 5), locate="off", budget="1MB", progress=interrupt)
    assert (tiny.home / FILE_NAME).read_bytes() == before


KILLED_WHILE_SAVING = """
import os, signal, sys
from edge_clad import Station
from edge_clad.storage.database import Writer
save = Writer.save
def save_and_die(self, *arguments):
    self._sql("PRAGMA cache_size = 1")  # So that half-done changes reach the file.
    save(self, *arguments)
    os.kill(os.getpid(), signal.SIGKILL)
Writer.save = save_and_die
Station.open().import_bundle(sys.argv[1], replace=True)
"""


def test_a_kill_in_the_middle_of_saving_leaves_the_old_station(tiny, tmp_path):
    status, score, written = (tiny.status(), tiny.inspect(unseen(0)).score, (tiny.home / FILE_NAME).read_bytes())
    (tmp_path / "bundle").write_bytes(content("bundle-3"))
    done = subprocess.run([sys.executable, "-c", KILLED_WHILE_SAVING, tmp_path / "bundle"], capture_output=True)
    assert done.returncode == -9
    assert (tiny.home / FILE_NAME).read_bytes() != written
    reopened = Station.open(tiny.home)
    assert (reopened.status(), reopened.inspect(unseen(0)).score) == (status, score)


def test_a_finished_change_outwaits_a_slow_reader(toy, monkeypatch):
    monkeypatch.setattr(database, "_WAIT_S", 0.01)
    tries = threading.Semaphore(0)
    monkeypatch.setattr(database, "time", SimpleNamespace(monotonic=lambda: tries.release() or 0))
    with ThreadPoolExecutor(1) as pool:
        with reading(toy.home):
            change = pool.submit(toy.set, budget="2MB")
            assert all(tries.acquire(timeout=60) for _ in range(3)) and not change.done()
        change.result()
    assert toy.status().replay.budget_bytes == 2_000_000


@pytest.mark.parametrize("slow", ["inference.live.open_engine", "storage.bundle.replacing"])
def test_loading_a_provider_or_exporting_keeps_no_change_waiting(toy, tmp_path, monkeypatch, slow):
    real = pkgutil.resolve_name(f"edge_clad.{slow}")
    monkeypatch.setattr(database, "_COMMIT_WAIT_S", 0)
    monkeypatch.setattr(f"edge_clad.{slow}", lambda *given: Station.open().set(budget="2MB") or real(*given))
    toy.prove()
    toy.export(tmp_path / "bundle")
    assert toy.status().replay.budget_bytes == 2_000_000
