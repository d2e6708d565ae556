"""Transactions over the station's file. A reader sees the old station or the new one, never a mix."""

from __future__ import annotations

import hashlib
import json
import sqlite3
import time
import zlib
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Literal

from edge_clad.errors import BusyError, ConflictError, EdgeCladError, StorageError
from edge_clad.replay.samples import Sample, rank
from edge_clad.settings import Frozen
from edge_clad.storage.manifest import Digest, Manifest
from edge_clad.storage.migrations import FORMAT_VERSION, migrate, sample_table, upgrade_statements

# These bring OpenCV with them, and `doctor` must read a station even where that crashes.
if TYPE_CHECKING:
    from edge_clad.replay.store import Samples
    from edge_clad.results import Change

FILE_NAME = "station.db"
_UNNAMED_CHANGE = "Changed the station"
_WAIT_S = 10

# A finished change waits this long for readers to end. Ours hold the file for moments, but a backup may not.
_COMMIT_WAIT_S = 3600

_COLUMNS = "product, rank, role, crc32, data, batch"
_PAGE_FIGURES = ("page_count", "freelist_count", "page_size")
_SampleTable = Literal["samples", "displaced"]


def digest_of(data: bytes) -> Digest:
    return hashlib.sha256(data).hexdigest()


class _Undo(Frozen):
    manifest: Manifest
    added: dict[str, set[int]]
    """The CRC-32 of each sample that the change brought, by product."""
    summary: str = _UNNAMED_CHANGE


class Reader:
    def __init__(self, connection: sqlite3.Connection, path: Path) -> None:
        self._sql = connection.execute
        self._path, self.home = path, path.parent
        self._parsed: tuple[bytes, Manifest] | None = None
        (self._version,) = self._sql("PRAGMA user_version").fetchone()
        if self._version > FORMAT_VERSION:
            raise StorageError(f"{path} has format {self._version}, from a newer release: upgrade edge-clad")

    def manifest_json(self) -> bytes:
        """As it is stored, in the file's format. It is quick to read, and differs after each change."""
        if not self._version:
            return b"{}"
        if (text := self._slot("current")) is None:
            raise self._damaged("its list of products")
        return text

    def manifest(self) -> Manifest:
        text = self.manifest_json()
        if not self._parsed or self._parsed[0] != text:
            migrate(raw := json.loads(text), self._version)
            self._parsed = text, Manifest.model_validate_json(json.dumps(raw))
        return self._parsed[1]

    def can_roll_back(self) -> bool:
        return self._slot("previous") is not None

    def last_change(self) -> Change | None:
        if (previous := self._slot("previous")) is None:
            return None
        from edge_clad.results import Change

        summary = json.loads(previous).get("summary", _UNNAMED_CHANGE)
        return Change(digest_of(previous + (self._slot("current") or b""))[:12], summary)

    def blob(self, digest: Digest) -> bytes:
        row = self._sql("SELECT data FROM blobs WHERE sha256 = ?", (digest,)).fetchone()
        if not row or not isinstance(row[0], bytes) or digest_of(row[0]) != digest:
            raise self._damaged(self.manifest().describe(digest))
        return row[0]

    def blob_sizes(self) -> dict[Digest, int]:
        return dict(self._sql("SELECT sha256, length(data) FROM blobs")) if self._version else {}

    def samples(self, product: str, table: _SampleTable = "samples") -> list[Sample]:
        """In rank order. A damaged sample is left out: the others serve as well."""
        query = f"SELECT role, data, batch, crc32 FROM {self._table(table)} WHERE product = ? ORDER BY rank"
        rows = self._sql(query, (product,))
        return [Sample(*row[:3]) for row in rows if isinstance(row[1], bytes) and zlib.crc32(row[1]) == row[3]]

    def all_samples(self) -> dict[str, list[Sample]]:
        """Oldest product first. Empty if the list of products is damaged."""
        return {name: self.samples(name) for name in self.manifest().names} if self._slot("current") else {}

    def sample_sizes(self) -> dict[str, list[int]]:
        sizes: dict[str, list[int]] = {}
        query = f"SELECT product, length(data) FROM {self._table('samples')} ORDER BY product, rank"
        for product, size in self._sql(query):
            sizes.setdefault(product, []).append(size)
        return sizes

    def displaced_bytes(self) -> int:
        return int(self._sql(f"SELECT total(length(data)) FROM {self._table('displaced')}").fetchone()[0])

    def file_bytes(self) -> int:
        """As it will be once the transaction has ended."""
        pages, free, page_bytes = (self._sql(f"PRAGMA {each}").fetchone()[0] for each in _PAGE_FIGURES)
        return (pages - free) * page_bytes

    def check_structure(self) -> None:
        if self._sql("PRAGMA quick_check").fetchone() != ("ok",):
            raise self._damaged("SQLite's own structure")

    def _table(self, name: _SampleTable) -> str:
        return sample_table(name, self._version)

    def _slot(self, name: str) -> bytes | None:
        """None if it is empty or damaged."""
        row = self._version and self._sql("SELECT json, crc32 FROM manifest WHERE slot = ?", (name,)).fetchone()
        return row[0] if row and isinstance(row[0], bytes) and zlib.crc32(row[0]) == row[1] else None

    def _undo(self, text: bytes) -> _Undo:
        migrate((raw := json.loads(text))["manifest"], self._version)
        return _Undo.model_validate_json(json.dumps(raw))

    def _damaged(self, part: str) -> StorageError:
        return StorageError(
            f"{self._path} is damaged: {part} fails its checksum; roll back, import a bundle, or restore a copy"
        )


class Writer(Reader):
    """Holds changes in memory until `save`, so that readers are locked out only while it runs."""

    def __init__(self, connection: sqlite3.Connection, path: Path) -> None:
        super().__init__(connection, path)
        self._new_blobs: dict[Digest, bytes] = {}

    def add_blob(self, data: bytes) -> Digest:
        self._new_blobs[digest := digest_of(data)] = data
        return digest

    def blob(self, digest: Digest) -> bytes:
        return self._new_blobs.get(digest) or super().blob(digest)

    def unsaved_sizes(self) -> dict[Digest, int]:
        return {digest: len(data) for digest, data in self._new_blobs.items()}

    def save(
        self, manifest: Manifest, samples: Samples | None = None, summary: str = _UNNAMED_CHANGE, undoable: bool = True
    ) -> None:
        """Store the manifest, replace the given products' samples, and evict down to the budget.

        Every change passes through here, which is why the budget holds after each one.
        """
        before = None
        with suppress(StorageError):  # A damaged station can be replaced, though not gone back to.
            before = self.manifest() if undoable else None
        had = self.all_samples()
        for statement in upgrade_statements(self._version):
            self._sql(statement)
        self._version = FORMAT_VERSION

        given = {**had, **(samples or {})}
        from edge_clad.replay.store import ReplayStore

        store = ReplayStore(
            {name: given.get(name, ()) for name in manifest.names}, manifest.budget_bytes, manifest.settings
        )
        kept = store.within_budget()
        self._write_samples("samples", kept)
        self._write_samples("displaced", store.displaced(had) if before else {})
        added = {name: {zlib.crc32(new.data) for new in set(kept[name]).difference(had.get(name, ()))} for name in kept}

        for digest in self.blob_sizes().keys() - manifest.blobs() - (before.blobs() if before else set()):
            self._sql("DELETE FROM blobs WHERE sha256 = ?", (digest,))
        for digest in manifest.blobs() & self._new_blobs.keys():
            row = (digest, self._new_blobs.pop(digest))
            if not self._sql("SELECT 1 FROM blobs WHERE sha256 = ? AND data = ?", row).fetchone():
                self._sql("REPLACE INTO blobs VALUES (?, ?)", row)  # It is new, or was damaged.
        self._sql("DELETE FROM manifest")
        slots = {"current": manifest, "previous": before and _Undo(manifest=before, added=added, summary=summary)}
        for slot, content in slots.items():
            if text := content and content.model_dump_json().encode():
                self._sql("INSERT INTO manifest VALUES (?, ?, ?)", (slot, text, zlib.crc32(text)))

    def roll_back(self, expected_id: str | None = None) -> Change:
        """Back to the manifest before the last `save`, without the samples that it brought."""
        if not ((change := self.last_change()) and (text := self._slot("previous"))):
            error = ConflictError if expected_id else EdgeCladError
            raise error("there is nothing to roll back: only the last change can be, and never a `forget`")
        if expected_id not in (None, change.id):
            raise ConflictError(f"nothing was undone, since another change has been made meanwhile: {change.summary}")
        undo = self._undo(text)
        for digest in undo.manifest.inspection_blobs():
            self.blob(digest)
        samples = {}
        for name in undo.manifest.names:
            stayed = [each for each in self.samples(name) if zlib.crc32(each.data) not in undo.added.get(name, ())]
            samples[name] = rank([*stayed, *self.samples(name, "displaced")], undo.manifest.settings.check_samples)
        self.save(undo.manifest, samples, undoable=False)
        return change

    def _write_samples(self, table: _SampleTable, samples: Samples) -> None:
        """Only the rows that differ, to spare the card."""
        for (product,) in self._sql(f"SELECT DISTINCT product FROM {table}").fetchall():
            self._sql(f"DELETE FROM {table} WHERE product = ? AND rank >= ?", (product, len(samples.get(product, ()))))
        for product, ranked in samples.items():
            for place, sample in enumerate(ranked):
                row = (product, place, sample.role, zlib.crc32(sample.data), sample.data, sample.batch)
                if not self._sql(f"SELECT 1 FROM {table} WHERE ({_COLUMNS}) = (?, ?, ?, ?, ?, ?)", row).fetchone():
                    self._sql(f"REPLACE INTO {table} ({_COLUMNS}) VALUES (?, ?, ?, ?, ?, ?)", row)


@contextmanager
def reading(home: Path, waits: bool = True) -> Iterator[Reader]:
    """Creates nothing: a station that has no file reads as an empty one."""
    path = home / FILE_NAME
    with _storage_errors(path):
        # Not mode=ro: the first reader after a crash has to roll the journal back.
        uri = f"{path.as_uri()}?mode=rw" if path.exists() else ":memory:"
        with _connect(uri, _WAIT_S if waits else 0) as connection:
            connection.execute("BEGIN")
            yield Reader(connection, path)


def read_blob(home: Path, digest: Digest) -> bytes:
    """In a transaction of its own, so that whoever works slowly with the blob keeps no change waiting."""
    with reading(home) as stored:
        try:
            return stored.blob(digest)
        except StorageError:
            if digest in stored.manifest().blobs():
                raise
            raise BusyError(f"{home / FILE_NAME} was changed while its models were read: try again") from None


@contextmanager
def writing(home: Path) -> Iterator[Writer]:
    """One transaction, synced to the card when the block ends and undone if it raises."""
    path = home / FILE_NAME
    with _storage_errors(path):
        home.mkdir(parents=True, exist_ok=True)
        with _connect(path.as_uri(), _WAIT_S) as connection:
            if not path.stat().st_size:
                connection.execute("PRAGMA auto_vacuum = FULL")
            # A rollback journal, not WAL: a read-only station opens, and no log keeps forgotten pixels.
            connection.executescript("PRAGMA secure_delete = ON; PRAGMA synchronous = EXTRA; BEGIN IMMEDIATE")
            connection.execute("PRAGMA busy_timeout = 100")  # From here on only `_commit` has to wait.
            yield Writer(connection, path)
            _commit(connection)


def _commit(connection: sqlite3.Connection) -> None:
    """In short tries, between which Ctrl-C is heard."""
    deadline = time.monotonic() + _COMMIT_WAIT_S
    while connection.in_transaction:
        try:
            connection.execute("COMMIT")
        except sqlite3.OperationalError as error:
            if "locked" not in str(error) or time.monotonic() > deadline:
                raise


def _connect(uri: str, wait_s: float) -> closing[sqlite3.Connection]:
    return closing(sqlite3.connect(uri, uri=True, timeout=wait_s, isolation_level=None, check_same_thread=False))


@contextmanager
def _storage_errors(path: Path) -> Iterator[None]:
    try:
        yield
    except sqlite3.DatabaseError as error:
        if "locked" in str(error):
            raise BusyError(f"another command is changing {path}: try again when it has ended") from error
        raise StorageError(f"cannot use {path}: {error}") from error
    except OSError as error:
        raise StorageError(f"cannot use {error.filename or path}: {error.strerror}") from error
