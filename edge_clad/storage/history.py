"""The history's file: its tables, its transactions and its byte budget. docs/records.md describes the format."""

import os
import sqlite3
import threading
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

from edge_clad.errors import StorageError
from edge_clad.storage.files import size_of
from edge_clad.storage.limit import allowed

FILE_NAME = "history.db"
FORMAT_VERSION = 1
PICTURE_SHARE = 0.25
"""Of the budget. Rows push pictures out down to this share, so that the newest rejects always have theirs."""

_WAIT_S = 30
_PAGE_BYTES = 4096
_MAX_JOURNAL_BYTES = 32 * 2**20

# Every index ends in the time and the id, which is the order of a search. The first also answers counts by itself.
_SCHEMA = f"""
CREATE TABLE results (
    id INTEGER PRIMARY KEY, time_ms INTEGER NOT NULL, station TEXT, camera TEXT, task TEXT, model TEXT, serial TEXT,
    lot TEXT, verdict TEXT NOT NULL, reason TEXT, score REAL, threshold REAL, flag TEXT, corrected TEXT,
    details TEXT NOT NULL);
CREATE INDEX by_time ON results (time_ms, id, verdict, reason);
CREATE INDEX by_task ON results (task, time_ms);
CREATE INDEX by_serial ON results (serial, time_ms) WHERE serial IS NOT NULL;
CREATE INDEX by_lot ON results (lot, time_ms) WHERE lot IS NOT NULL;
CREATE INDEX rejects ON results (time_ms) WHERE verdict != 'good';
CREATE INDEX flagged ON results (time_ms) WHERE flag IS NOT NULL;
CREATE INDEX aside ON results (time_ms) WHERE json_extract(details, '$.counts') = 0;
CREATE TABLE pictures (
    id INTEGER PRIMARY KEY, products TEXT NOT NULL, bytes INTEGER NOT NULL, image BLOB NOT NULL, overlay BLOB,
    original BLOB);
CREATE INDEX by_products ON pictures (products, bytes);
CREATE TABLE changes (
    id INTEGER PRIMARY KEY, time_ms INTEGER NOT NULL, action TEXT NOT NULL, task TEXT, differences TEXT NOT NULL);
CREATE TABLE spells (id INTEGER PRIMARY KEY, start_ms INTEGER NOT NULL, end_ms INTEGER NOT NULL, problem TEXT);
CREATE TABLE baselines (
    id INTEGER PRIMARY KEY, series TEXT NOT NULL UNIQUE, centre REAL NOT NULL, spread REAL NOT NULL);
CREATE TABLE logs (name TEXT PRIMARY KEY, taken_bytes INTEGER NOT NULL);
PRAGMA user_version = {FORMAT_VERSION}
"""


@contextmanager
def reading(home: Path) -> Iterator[sqlite3.Connection]:
    """Creates nothing: a missing file reads as an empty one. Keep it short, since the journal grows meanwhile."""
    path = home / FILE_NAME
    with _storage_errors(path):
        if path.exists():
            # Without a journal nothing is writing, and SQLite could not make one in a read-only folder.
            is_frozen = not os.access(home, os.W_OK) and not _journal(path).exists()
            with closing(_connect(f"{path.as_uri()}?{'immutable=1' if is_frozen else 'mode=rw'}")) as connection:
                connection.execute("BEGIN")
                if _version(connection, path):
                    yield connection
                    return
        with closing(_connect(":memory:")) as connection:
            connection.executescript(_SCHEMA)
            yield connection


class HistoryFile:
    """The file, held open for writing. Threads may share it, and other processes may have their own."""

    def __init__(self, home: Path, budget_bytes: int | None = None) -> None:
        """The station's limit may allow less than the budget. Without a budget, nothing is ever evicted."""
        self.home, self._path, self._budget_bytes = home, home / FILE_NAME, budget_bytes
        self._connection: sqlite3.Connection | None = None
        self._lock = threading.Lock()

    @contextmanager
    def writing(self) -> Iterator[sqlite3.Connection]:
        """One transaction, synced to the card when the block ends. Then the oldest records make room."""
        with self._opened() as connection:
            with _transaction(connection):
                yield connection
            if self._budget_bytes is not None:
                _keep_to(budget_bytes := allowed(self.home, "history", self._budget_bytes), connection)
                if size_of(_journal(self._path)) > journal_room(budget_bytes):
                    _empty_journal(connection, wait_s=0.1)

    def scrub(self) -> None:
        """Leave no copy of what has been deleted in the journal."""
        with self._opened() as connection:
            if not _empty_journal(connection, _WAIT_S):
                raise StorageError(f"another program has been reading {self._path} for {_WAIT_S} s: end it")

    def close(self) -> None:
        with self._lock:
            self._close()

    @contextmanager
    def _opened(self) -> Iterator[sqlite3.Connection]:
        with self._lock, _storage_errors(self._path):
            if not self._path.exists():  # It has been moved away, perhaps because it was damaged.
                self._close()
            try:
                if self._connection is None:
                    self.home.mkdir(parents=True, exist_ok=True)
                    self._connection = _connect(self._path.as_uri())
                    _prepare(self._connection, self._path)
                yield self._connection
            except BaseException:
                self._close()
                raise

    def _close(self) -> None:
        if self._connection is not None:
            self._connection.close()
        self._connection = None


def journal_room(budget_bytes: int) -> int:
    """The part of the budget that is set aside for SQLite's write-ahead log."""
    return min(budget_bytes // 8, _MAX_JOURNAL_BYTES)


def file_bytes(connection: sqlite3.Connection) -> int:
    return connection.execute("PRAGMA page_count").fetchone()[0] * _PAGE_BYTES


def picture_bytes(connection: sqlite3.Connection) -> int:
    return connection.execute("SELECT coalesce(sum(bytes), 0) FROM pictures").fetchone()[0]


def _keep_to(budget_bytes: int, connection: sqlite3.Connection) -> None:
    # In steps, so that a budget which has been lowered a long way does not swell the journal.
    step_bytes = journal_room(budget_bytes) // 8
    while file_bytes(connection) > budget_bytes - journal_room(budget_bytes):
        with _transaction(connection):
            has_share = picture_bytes(connection) > PICTURE_SHARE * budget_bytes
            order = (_evict_pictures, _evict_rows) if has_share else (_evict_rows, _evict_pictures)
            if not any(evict(connection, step_bytes) for evict in (*order, _evict_events)):
                return


def _evict_pictures(connection: sqlite3.Connection, wanted_bytes: int) -> bool:
    last = _last_of_oldest(connection, "SELECT id, bytes FROM pictures ORDER BY id", wanted_bytes)
    return connection.execute("DELETE FROM pictures WHERE id <= ?", (last,)).rowcount > 0


def _evict_rows(connection: sqlite3.Connection, wanted_bytes: int) -> bool:
    # Each row also changes pages all over the indexes, which pass through the journal too.
    last = _last_of_oldest(connection, "SELECT id, 4 * length(details) + 1000 FROM results ORDER BY id", wanted_bytes)
    connection.execute("DELETE FROM pictures WHERE id <= ?", (last,))
    connection.execute("DELETE FROM spells WHERE end_ms < (SELECT time_ms FROM results WHERE id = ?)", (last,))
    return connection.execute("DELETE FROM results WHERE id <= ?", (last,)).rowcount > 0


def _evict_events(connection: sqlite3.Connection, wanted_bytes: int) -> bool:
    oldest = "DELETE FROM {0} WHERE id IN (SELECT id FROM {0} ORDER BY id LIMIT ?)"
    tables = ("spells", "baselines", "changes")
    return any(connection.execute(oldest.format(table), (wanted_bytes // 200,)).rowcount for table in tables)


def _last_of_oldest(connection: sqlite3.Connection, ids_and_sizes: str, wanted_bytes: int) -> int | None:
    last = None
    with closing(connection.execute(ids_and_sizes)) as rows:
        while wanted_bytes > 0 and (row := rows.fetchone()):
            last, wanted_bytes = row[0], wanted_bytes - row[1]
    return last


def _connect(uri: str) -> sqlite3.Connection:
    return sqlite3.connect(uri, uri=True, timeout=_WAIT_S, isolation_level=None, check_same_thread=False)


def _prepare(connection: sqlite3.Connection, path: Path) -> None:
    connection.executescript("PRAGMA secure_delete = ON; PRAGMA synchronous = FULL")
    if not _version(connection, path):
        # A write-ahead log, so that a search never holds a write up. The file shrinks whenever something is deleted.
        connection.executescript(
            f"PRAGMA page_size = {_PAGE_BYTES}; PRAGMA auto_vacuum = FULL; PRAGMA journal_mode = WAL"
        )
        with _transaction(connection):
            for statement in () if _version(connection, path) else _SCHEMA.split(";"):
                connection.execute(statement)


def _version(connection: sqlite3.Connection, path: Path) -> int:
    (version,) = connection.execute("PRAGMA user_version").fetchone()
    if version > FORMAT_VERSION:
        raise StorageError(f"{path} has format {version}, from a newer release: upgrade edge-clad")
    return version


@contextmanager
def _transaction(connection: sqlite3.Connection) -> Iterator[None]:
    connection.execute("BEGIN IMMEDIATE")
    with connection:
        yield


def _empty_journal(connection: sqlite3.Connection, wait_s: float) -> bool:
    connection.execute(f"PRAGMA busy_timeout = {round(wait_s * 1000)}")
    is_blocked = connection.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchone()[0]
    connection.execute(f"PRAGMA busy_timeout = {_WAIT_S * 1000}")
    return not is_blocked


def _journal(path: Path) -> Path:
    return path.with_name(f"{path.name}-wal")


@contextmanager
def _storage_errors(path: Path) -> Iterator[None]:
    try:
        yield
    except sqlite3.OperationalError as error:
        raise StorageError(f"cannot use {path}: {error}") from error
    except sqlite3.DatabaseError as error:
        raise StorageError(f"{path} is damaged ({error}): move it away, and a new one is begun from the log") from error
    except OSError as error:
        raise StorageError(f"cannot use {error.filename or path}: {error.strerror}") from error
