import csv
import io
import itertools
import os
import re
import sqlite3
import subprocess
import sys
import time
from contextlib import closing
from dataclasses import replace
from datetime import datetime
from pathlib import Path

import pytest

from edge_clad import EdgeCladError, StorageError
from edge_clad.records import history as history_module
from edge_clad.records.downtime import NOT_RUNNING, Spells, Stop
from edge_clad.records.history import History
from edge_clad.records.pictures import keep_picture
from edge_clad.records.rows import Search, add_rows, to_row
from edge_clad.records.spreadsheet import csv_lines
from edge_clad.records.times import DAY_MS, now_ms, parse_time
from edge_clad.storage.history import FILE_NAME, HistoryFile, reading
from tests.recorded import SIX_MS, history_of, result


@pytest.fixture(scope="module")
def history(tmp_path_factory):
    results = [
        result(1, serial="007", lot="A"),
        result(2, "defect", serial="7", lot="A", camera="top"),
        result(3, "unknown", None, lot="B"),
        result(4, task="board", serial="007", lot="B"),
        result(5, "error", at_ms=SIX_MS + 4000, serial="\udcff"),
        result(6, at_ms=SIX_MS),  # The clock was set back.
    ]
    return history_of(tmp_path_factory.mktemp("history"), results)


def ids(results):
    return [each["id"] for each in results]


@pytest.mark.parametrize(
    ("search", "found"),
    [
        (Search(), [5, 4, 3, 2, 1, 6]),
        (Search(serial="007"), [4, 1]),
        (Search(serial="007", task="gear"), [1]),
        (Search(serial="0%"), []),
        (Search(serial="' OR 1 --"), []),
        (Search(serial="\udcff"), [5]),
        (Search(lot="A"), [2, 1]),
        (Search(verdict="reject"), [5, 3, 2]),
        (Search(verdict="unknown"), [3]),
        (Search(verdict="good", lot="B"), [4]),
        (Search(camera="top"), [2]),
        (Search(flagged=True), []),
        (Search(since="2025-03-14T06:00:02Z", until="2025-03-14T07:00:04+01:00"), [3, 2]),
        (Search(since="1h"), []),
    ],
)
def test_a_search_finds_what_matches_newest_first(history, search, found):
    assert ids(history.results(search)) == ids(history.results(search, at_once=1)) == found
    assert history.counts(search).total == len(found)
    for index, id in enumerate(found):
        assert ids(history.results(search, before=id)) == found[index + 1 :]


def test_a_row_is_the_result_that_went_in(history):
    given = result(2, "defect", serial="7", lot="A", camera="top").as_dict()
    row = history.result(2)
    assert {key: row[key] for key in given.keys() - {"map", "parts"}} == {
        key: given[key] for key in given.keys() - {"map", "parts"}
    }
    assert row["parts"][0]["regions"] == given["regions"] and history.result(2**70) is None


def test_counts_and_yield(history):
    counts = history.counts(Search())
    assert (counts.total, counts.rejected, counts.good_share) == (6, 3, 0.5)
    assert counts.reasons == {"surface": 1, "stranger": 1, "error": 1}


def test_an_upload_beside_the_line_is_found_but_not_counted(tmp_path):
    history = history_of(tmp_path, [result(1), replace(result(2, "defect"), is_aside=True)])
    assert ids(history.results(Search())) == [2, 1]
    assert history.counts(Search()).good_share == history.by_task(Search())["gear"].good_share == 1
    source, values = Search(since="8h").counted_source()
    assert "INDEX aside" in str(history._ask(f"EXPLAIN QUERY PLAN SELECT count(*) {source}", *values))


def test_every_search_walks_one_index_in_order(history, monkeypatch):
    """This is what keeps a search among millions of rows quick: no scan of the table, and no sorting."""
    plans, ask = [], History._ask

    def explained(self, question, *values):
        plans.append([step for *_, step in ask(self, f"EXPLAIN QUERY PLAN {question}", *values)])
        return ask(self, question, *values)

    monkeypatch.setattr(History, "_ask", explained)
    filters = {"serial": "7", "flagged": True, "lot": "A", "verdict": "defect", "task": "gear", "since": "8h"}
    indexes = dict(zip(filters, ("by_serial", "flagged", "by_lot", "rejects", "by_task", "by_time"), strict=True))
    for keys in (keys for count in range(1, 7) for keys in itertools.combinations(filters, count)):
        list(history.results(Search(**{key: filters[key] for key in keys})))
        key = f"{keys[0]}=? AND " if keys[0] in ("serial", "lot", "task") else ""
        assert plans[-1][0].endswith(f"USING INDEX {indexes[keys[0]]} ({key}time_ms>? AND time_ms<?)")
        assert not [step for step in plans[-1] if "SCAN" in step or "B-TREE" in step]


def test_times_are_local_unless_they_have_a_zone(monkeypatch):
    with monkeypatch.context() as patch:
        patch.setenv("TZ", "XXX-2")
        time.tzset()
        local = [parse_time(each) for each in ("2025-03-14T08:00", "2025-03-14 08:00:00", datetime(2025, 3, 14, 8))]
    time.tzset()
    assert local == [SIX_MS] * 3
    before_ms = now_ms()
    assert before_ms <= parse_time("1.5d") + 1.5 * DAY_MS <= now_ms()


@pytest.mark.parametrize("search", [Search(since="14.3.2025"), Search(until=""), Search(since="1h", until="2h")])
def test_a_bad_time_is_refused_with_the_remedy(history, search):
    with pytest.raises(EdgeCladError, match=r"write it like|swap them"):
        list(history.results(search))


def test_pictures_go_long_before_rows_and_the_budget_holds_after_every_write(toy):
    history, oldest = History(toy.home, 10**6), []
    with closing(HistoryFile(toy.home, 10**6)) as file:
        for id in range(1, 2400, 40):
            with file.writing() as connection:
                add_rows(connection, (to_row(result(id + more, "defect").as_dict()) for more in range(40)))
            keep_picture(file, id, {"gear"}, b"j" * 30_000, b"o" * 30_000)
            assert sum(path.stat().st_size for path in toy.home.glob("history.db*")) <= 10**6
            assert history.picture(id, "overlay") == b"o" * 30_000
            with reading(toy.home) as connection:
                oldest.append(
                    [
                        connection.execute(f"SELECT min(id) FROM {table}").fetchone()[0]
                        for table in ("results", "pictures")
                    ]
                )
    picture_when_rows_began_to_go = next(picture for row, picture in oldest if row > 1)
    assert picture_when_rows_began_to_go > 600
    assert ids(history.results(Search())) == list(range(2400, oldest[-1][0] - 1, -1))


def test_the_days_that_the_budget_holds_are_those_that_it_comes_to_hold(toy, monkeypatch):
    """At 200 results and 2 pictures a day."""
    history, step_ms, told = History(toy.home, 2 * 10**6), DAY_MS // 200, []
    with closing(HistoryFile(toy.home, history.budget_bytes)) as file:
        for first in range(0, 4000, 100):
            with file.writing() as connection:
                add_rows(
                    connection, (to_row(result(id, at_ms=id * step_ms).as_dict()) for id in range(first, first + 100))
                )
            keep_picture(file, first, {"gear"}, b"j" * 50_000, None)
            monkeypatch.setattr(history_module, "now_ms", lambda first=first: (first + 100) * step_ms)
            told.append(history.usage())
    kept = list(history.results(Search()))
    assert told[9].used_bytes < 0.75 * history.budget_bytes and len(kept) < 4000
    assert told[9].result_days == pytest.approx(len(kept) / 200, rel=0.15)
    assert told[9].picture_days == pytest.approx(sum(each["has_image"] for each in kept) / 2, rel=0.15)


def test_downtime_is_every_fault_and_every_time_without_a_running_station(tmp_path):
    history = History(tmp_path, 10**6)
    with closing(HistoryFile(tmp_path)) as file, file.writing() as connection:
        for run in ({10: "", 20: "no camera", 30: "no camera", 40: "", 50: ""}, {100: "", 110: "", 500: "", 510: ""}):
            spells = Spells()
            for second, problem in run.items():
                spells.note(connection, 1000 * second, problem)
    assert history.stops(0, 10_000) == (None, [])
    assert history.stops(0, 515_000) == (
        10_000,
        [Stop(20_000, 40_000, "no camera"), Stop(50_000, 100_000, NOT_RUNNING), Stop(110_000, 500_000, NOT_RUNNING)],
    )
    assert history.stops(25_000, 80_000)[1] == [Stop(25_000, 40_000, "no camera"), Stop(50_000, 80_000, NOT_RUNNING)]


@pytest.mark.parametrize(
    ("text", "cell"),
    [
        ("=1+1", "'=1+1"),
        ("@SUM(A1)", "'@SUM(A1)"),
        (" -2+3", "' -2+3"),
        ("a;+1", "a;'+1"),
        ("a\n=1", "a\n'=1"),
        ('Größe-7, "b"', 'Größe-7, "b"'),
    ],
)
def test_users_text_stays_text_in_a_spreadsheet(text, cell):
    given = dict.fromkeys(("serial", "lot", "task", "image", "error", "camera", "station"), text)
    (row,) = csv.DictReader(
        io.StringIO(b"".join(csv_lines([given | {"id": 1, "score": -0.5}])).decode("utf-8-sig"), newline="")
    )
    assert {row[key] for key in given} == {cell} and row["score"] == "-0.5"


def test_asking_creates_nothing(tmp_path):
    history = History(tmp_path / "none", 10**6)
    history.take_in_logs()
    assert (list(history.results(Search())), history.usage().oldest) == ([], None) and not any(tmp_path.iterdir())


def test_a_damaged_or_newer_file_is_named_and_left_alone(tmp_path):
    history = history_of(tmp_path, [result(1)])
    with closing(sqlite3.connect(tmp_path / FILE_NAME)) as connection:
        connection.execute("PRAGMA user_version = 2")
    with pytest.raises(StorageError, match="upgrade edge-clad"):
        history.newest_id()
    (tmp_path / FILE_NAME).write_bytes(b"x" * 5000)
    with pytest.raises(StorageError, match=r"history\.db is damaged.*move it away"):
        history_of(tmp_path, [result(2)])
    assert (tmp_path / FILE_NAME).read_bytes() == b"x" * 5000


def test_a_read_only_history_can_be_searched(tmp_path):
    history_of(home := tmp_path / "home", [result(1, serial="S1")])
    (home / FILE_NAME).chmod(0o444)
    home.chmod(0o555)
    plain = ["setpriv", "--bounding-set=-dac_override"] if os.geteuid() == 0 else []
    done = subprocess.run([*plain, sys.executable, "-m", "edge_clad", "history"], capture_output=True, text=True)
    assert "GOOD  gear  score 1.00 (threshold 1.50)  serial S1" in done.stdout, done.stderr


def test_the_documented_format_and_example(tmp_path, capsys):
    page = (Path(__file__).parents[2] / "docs/records.md").read_text()
    history_of(tmp_path / "home", [result(1, lot="4711"), result(2, "defect", lot="4711", serial="S2")])
    exec(re.search(r"```python\n(.*?)```", page, re.S)[1], {})
    assert capsys.readouterr().out == "S2 surface\n0.5\n"
    with reading(tmp_path / "home") as connection:
        question = "SELECT t.name, c.name FROM sqlite_master t, pragma_table_info(t.name) c WHERE t.type = 'table'"
        for table, column in connection.execute(question):
            assert re.search(rf"^\| `{table}` \|.*`{column}`", page, re.M), (table, column)
