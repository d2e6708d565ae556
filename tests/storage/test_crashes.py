"""Whatever stops a change, the station reopens wholly old or wholly new."""

import itertools
import multiprocessing
import os
import re
import shutil
import sqlite3
import subprocess
import sys
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from unittest.mock import Mock

import numpy as np
import pytest

from edge_clad import Station, StorageError
from edge_clad.storage.database import FILE_NAME
from tests.drawn import photos, save, unseen
from tests.storage.crashing import CHANGES, before_each_write, change_when_told, state
from tests.stored import unpacked


@pytest.fixture(scope="module")
def given(tmp_path_factory):
    folder = tmp_path_factory.mktemp("given")
    unpacked("station-2-features", folder / "old")
    learned = Station.open(shutil.copytree(folder / "old", folder / "learned"))
    learned.learn("nut", photos(2, 5), locate="off")
    learned.export(folder / "bundle", with_replay=True)
    return folder


@pytest.fixture(autouse=True)
def no_history(monkeypatch):
    """It is written after the commit, to a file of its own."""
    monkeypatch.setattr("edge_clad.records.changes.follow_change", lambda *_: None)


@pytest.fixture
def fresh(given, tmp_path):
    def copy(source=given / "old", name="home"):
        shutil.rmtree(tmp_path / name, ignore_errors=True)
        return shutil.copytree(source, tmp_path / name)

    return copy


def both_states(name, fresh, given):
    CHANGES[name](home := fresh(), given)
    old, new = state(given / "old"), state(home)
    assert old != new
    return old, new


@pytest.mark.parametrize("name", CHANGES)
def test_a_kill_before_each_write(name, fresh, given, tmp_path):
    """A kill leaves the files as they are at that moment, so a copy of them stands for it."""
    (old, new), home, copies = both_states(name, fresh, given), fresh(), []

    def copy():
        # By another process: closing a file here would drop this one's locks on it.
        copies.append(tmp_path / f"killed-{len(copies)}")
        subprocess.run(["cp", "-r", home, copies[-1]], check=True)

    with before_each_write(copy):
        CHANGES[name](home, given)
    assert len(copies) > 10 and any(
        (each / FILE_NAME).read_bytes() != (copies[0] / FILE_NAME).read_bytes() for each in copies
    )
    # The last may be the shrinking of the file, which comes after the commit.
    assert all(state(each) == old for each in copies[:-1]) and state(copies[-1]) in (old, new) and state(home) == new
    print(name, len(copies), "kills")


@pytest.mark.parametrize("name", CHANGES)
def test_a_disk_that_fills_up_at_each_write(name, fresh, given, monkeypatch):
    (old, new), found = both_states(name, fresh, given), []
    monkeypatch.setattr("edge_clad.learning.commit.open_engine", Mock())  # Proving the models writes nothing.
    for last in itertools.count():
        home, writes = fresh(), itertools.count()
        try:
            with before_each_write(lambda writes=writes, last=last: next(writes) >= last):
                CHANGES[name](home, given)
            break
        except StorageError as error:
            assert re.search("disk is full|disk I/O error", str(error))
        found.append((old, new).index(state(home)))
    assert not any(found[:-1]) and last > 10 and state(home) == new
    print(name, last, "failed writes")


def test_a_real_learn_writes_nothing_until_it_is_done_and_a_full_disk_costs_nothing(toy):
    before, stages = state(toy.home), []
    with before_each_write(lambda: not stages.append("write")), pytest.raises(StorageError, match="disk is full"):
        toy.learn("board", photos(1, 5), locate="off", progress=lambda stage, *_: stages.append(stage))
    assert stages[stages.index("write") - 1] == "Testing on drawn defects" and state(toy.home) == before


def test_60_kills_at_random_times(fresh, given):
    context, rng, outcomes = multiprocessing.get_context("forkserver"), np.random.default_rng(0), Counter()
    context.set_forkserver_preload(["edge_clad.station", "edge_clad.learning.adjustments", "edge_clad.records.changes"])

    def run(name, seconds):
        home, (ours, theirs) = fresh(), context.Pipe()
        (child := context.Process(target=change_when_told, args=(name, home, given, theirs))).start()
        ours.recv()
        started = time.perf_counter()
        ours.poll(seconds)
        child.kill()
        elapsed = time.perf_counter() - started
        child.join()
        return (home / f"{FILE_NAME}-journal").exists(), state(home), elapsed

    for name in CHANGES:
        old, new = both_states(name, fresh, given)
        whole_s = run(name, 60)[2]
        for _ in range(12):
            was_writing, found, _ = run(name, rng.uniform(0, 1.2 * whole_s))
            assert found in (old, new)
            outcomes["new" if found == new else "old, mid-write" if was_writing else "old"] += 1
    assert outcomes["old, mid-write"] > 0
    print(outcomes)


@pytest.mark.skipif(not shutil.which("strace"), reason="needs strace")
def test_a_commit_is_synced_in_the_order_that_outlasts_a_power_cut(toy, tmp_path):
    trace = [
        "strace",
        "-f",
        "-y",
        "-o",
        tmp_path / "calls",
        "-e",
        "trace=pwrite64,write,fsync,fdatasync,unlink,unlinkat",
    ]
    subprocess.run(
        [*trace, sys.executable, "-m", "edge_clad", "set", "--budget", "6000"], check=True, capture_output=True
    )
    calls = re.findall(
        rf"(write|sync|unlink)\w*\(.*?{re.escape(str(toy.home))}/?([\w.-]*)", (tmp_path / "calls").read_text()
    )
    calls = itertools.takewhile(lambda call: not call[1].startswith("history"), calls)
    journal = f"{FILE_NAME}-journal"
    assert [call for call, _ in itertools.groupby(calls)][-6:] == [
        ("write", journal),
        ("sync", journal),
        ("write", FILE_NAME),
        ("sync", FILE_NAME),
        ("unlink", journal),
        ("sync", ""),
    ]


def test_of_two_learns_at_once_the_second_waits_or_says_why_not(toy):
    with ThreadPoolExecutor(2) as pool:
        both = {name: pool.submit(Station.open().learn, name, photos(int(name), 5), locate="off") for name in "12"}
    learned = {name for name, job in both.items() if not job.exception()}
    assert learned and all("another command" in str(both[name].exception()) for name in both.keys() - learned)
    assert {task.name for task in toy.status().tasks} == {"gear"} | learned


def test_inspection_does_not_wait_for_a_change_that_is_being_written(toy):
    before = toy.inspect(unseen(0)).score
    with closing(sqlite3.connect(toy.home / FILE_NAME)) as writer:
        writer.execute("BEGIN EXCLUSIVE")
        assert toy.inspect(unseen(0)).score == before


def test_a_read_only_station_inspects_and_says_why_it_cannot_change(toy, tmp_path):
    # Root may write anything, unless it gives that right up.
    plain = ["setpriv", "--bounding-set=-dac_override"] if os.geteuid() == 0 else []
    (toy.home / FILE_NAME).chmod(0o444)
    toy.home.chmod(0o555)
    inspected, changed = (
        subprocess.run([*plain, sys.executable, "-m", "edge_clad", *command], capture_output=True, text=True)
        for command in (["inspect", save(tmp_path / "part.png", unseen(0))], ["set", "--budget", "1MB"])
    )
    assert "GOOD  gear" in inspected.stdout
    assert changed.returncode == 2 and "readonly" in changed.stderr


def test_a_flipped_byte_anywhere_in_the_file_never_changes_a_verdict(fresh, given):
    expected, whole = Station.open(given / "old").inspect(unseen(0)), (given / "old" / FILE_NAME).read_bytes()
    rng, noticed = np.random.default_rng(0), 0
    for at in [
        *range(0, 120, 6),
        *rng.integers(len(whole), size=40),
        *rng.integers(len(whole) >> 12, size=20) * 4096 + 3,
    ]:
        damaged = bytearray(whole)
        damaged[at] ^= 1 << rng.integers(8)
        ((home := fresh()) / FILE_NAME).write_bytes(damaged)
        try:
            result = Station.open(home, threads=1).inspect(unseen(0))
        except StorageError:
            noticed += 1
        else:
            assert (result.verdict, result.score) == (expected.verdict, pytest.approx(expected.score, rel=1e-4))
    assert noticed > 15
