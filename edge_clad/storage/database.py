"""Transactions over the station's file. A reader sees the old station or the new one, never a mix."""

import hashlib
import json
import sqlite3
import zlib
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from pathlib import Path

from edge_clad.errors import BusyError, EdgeCladError, StorageError
from edge_clad.replay.samples import Sample
from edge_clad.replay.store import ReplayStore, Samples
from edge_clad.settings import Frozen
from edge_clad.storage.manifest import Digest, Manifest
from edge_clad.storage.migrations import FORMAT_VERSION, migrate

FILE_NAME = "station.db"
_WAIT_S = 10

_COLUMNS = "product, rank, role, crc32, data"
_SCHEMA = (
    "CREATE TABLE manifest (slot TEXT PRIMARY KEY, json BLOB NOT NULL, crc32 INTEGER NOT NULL)",
    "CREATE TABLE blobs (sha256 TEXT PRIMARY KEY, data BLOB NOT NULL)",
    """CREATE TABLE samples (product TEXT NOT NULL, rank INTEGER NOT NULL, role TEXT NOT NULL,
       crc32 INTEGER NOT NULL, data BLOB NOT NULL, PRIMARY KEY (product, rank))""",
)


def digest_of(data: bytes) -> Digest:
    return hashlib.sha256(data).hexdigest()


class _Undo(Frozen):
    manifest: Manifest
    added: dict[str, set[int]]
    """The CRC-32 of each sample that the change brought, by product."""


class Reader:
    def __init__(self, connection: sqlite3.Connection, path: Path) -> None:
        self._sql = connection.execute
        self._path = path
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
        migrate(raw := json.loads(self.manifest_json()), self._version)
        return Manifest.model_validate_json(json.dumps(raw))

    def can_roll_back(self) -> bool:
        return self._slot("previous") is not None

    def blob(self, digest: Digest) -> bytes:
        row = self._sql("SELECT data FROM blobs WHERE sha256 = ?", (digest,)).fetchone()
        if not row or not isinstance(row[0], bytes) or digest_of(row[0]) != digest:
            raise self._damaged(self.manifest().describe(digest))
        return row[0]

    def blob_sizes(self) -> dict[Digest, int]:
        return dict(self._sql("SELECT sha256, length(data) FROM blobs")) if self._version else {}

    def samples(self, product: str) -> list[Sample]:
        """In rank order. A damaged sample is left out: the others serve as well."""
        rows = self._sql("SELECT role, data, crc32 FROM samples WHERE product = ? ORDER BY rank", (product,))
        return [
            Sample(role, data) for role, data, crc32 in rows if isinstance(data, bytes) and zlib.crc32(data) == crc32
        ]

    def all_samples(self) -> dict[str, list[Sample]]:
        """Oldest product first."""
        return {product.name: self.samples(product.name) for product in self.manifest().products}

    def sample_sizes(self) -> dict[str, list[int]]:
        sizes: dict[str, list[int]] = {}
        if self._version:
            for product, size in self._sql("SELECT product, length(data) FROM samples ORDER BY product, rank"):
                sizes.setdefault(product, []).append(size)
        return sizes

    def check_structure(self) -> None:
        if self._sql("PRAGMA quick_check").fetchone() != ("ok",):
            raise self._damaged("SQLite's own structure")

    def _slot(self, name: str) -> bytes | None:
        """None if it is empty or damaged."""
        row = self._version and self._sql("SELECT json, crc32 FROM manifest WHERE slot = ?", (name,)).fetchone()
        return row[0] if row and isinstance(row[0], bytes) and zlib.crc32(row[0]) == row[1] else None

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

    def save(self, manifest: Manifest, samples: Samples | None = None, undoable: bool = True) -> None:
        """Store the manifest, replace the given products' samples, and evict down to the budget.

        Every change passes through here, which is why the budget holds after each one.
        """
        before = None
        with suppress(StorageError):  # A damaged station can be replaced, though not gone back to.
            before = self.manifest() if undoable else None
        for statement in () if self._version else _SCHEMA:
            self._sql(statement)
        self._sql(f"PRAGMA user_version = {FORMAT_VERSION}")
        self._version = FORMAT_VERSION

        wanted = {name: samples[name] if samples and name in samples else self.samples(name) for name in manifest.names}
        kept = ReplayStore(wanted, manifest.budget_bytes, manifest.settings).within_budget()
        added = {name: self._write_samples(name, kept.get(name, [])) for name in kept | self.sample_sizes()}

        for digest in self.blob_sizes().keys() - manifest.blobs() - (before.blobs() if before else set()):
            self._sql("DELETE FROM blobs WHERE sha256 = ?", (digest,))
        for digest in manifest.blobs() & self._new_blobs.keys():
            row = (digest, self._new_blobs.pop(digest))
            if not self._sql("SELECT 1 FROM blobs WHERE sha256 = ? AND data = ?", row).fetchone():
                self._sql("REPLACE INTO blobs VALUES (?, ?)", row)  # It is new, or was damaged.
        self._sql("DELETE FROM manifest")
        slots = {"current": manifest, "previous": before and _Undo(manifest=before, added=added)}
        for slot, content in slots.items():
            if text := content and content.model_dump_json().encode():
                self._sql("INSERT INTO manifest VALUES (?, ?, ?)", (slot, text, zlib.crc32(text)))

    def roll_back(self) -> None:
        """Back to the manifest before the last `save`, without the samples that it brought."""
        if (text := self._slot("previous")) is None:
            raise EdgeCladError("there is nothing to roll back: only the last change can be, and never a `forget`")
        migrate((raw := json.loads(text))["manifest"], self._version)
        undo = _Undo.model_validate_json(json.dumps(raw))
        for digest in undo.manifest.inspection_blobs():
            self.blob(digest)
        samples = {
            product: [sample for sample in self.samples(product) if zlib.crc32(sample.data) not in added]
            for product, added in undo.added.items()
        }
        self.save(undo.manifest, samples, undoable=False)

    def _write_samples(self, product: str, ranked: Sequence[Sample]) -> set[int]:
        """Only the rows that differ. Returns the CRC-32 of the samples that are new, or have a new role."""
        had = set(self._sql("SELECT rank, role, crc32 FROM samples WHERE product = ?", (product,)))
        rows = [(rank, sample.role, zlib.crc32(sample.data)) for rank, sample in enumerate(ranked)]
        self._sql("DELETE FROM samples WHERE product = ? AND rank >= ?", (product, len(rows)))
        for row, sample in zip(rows, ranked, strict=True):
            values = (product, *row, sample.data)
            if not self._sql(f"SELECT 1 FROM samples WHERE ({_COLUMNS}) = (?, ?, ?, ?, ?)", values).fetchone():
                self._sql(f"REPLACE INTO samples ({_COLUMNS}) VALUES (?, ?, ?, ?, ?)", values)
        return {crc32 for _, crc32 in {row[1:] for row in rows} - {row[1:] for row in had}}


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
        return stored.blob(digest)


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
            yield Writer(connection, path)
            connection.execute("COMMIT")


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
