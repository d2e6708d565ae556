"""Transactions over the station's file. A reader sees the old station or the new one, never a mix."""

import hashlib
import sqlite3
import zlib
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from pathlib import Path

from edge_clad.errors import StorageError
from edge_clad.replay.budget import allot
from edge_clad.replay.samples import Sample
from edge_clad.storage.manifest import Digest, Manifest
from edge_clad.storage.migrations import FORMAT_VERSION, migrated

FILE_NAME = "station.db"
_WAIT_S = 10

_SCHEMA = (
    "CREATE TABLE manifest (slot TEXT PRIMARY KEY, json BLOB NOT NULL, crc32 INTEGER NOT NULL)",
    "CREATE TABLE blobs (sha256 TEXT PRIMARY KEY, data BLOB NOT NULL)",
    """CREATE TABLE samples (product TEXT NOT NULL, rank INTEGER NOT NULL, role TEXT NOT NULL,
       crc32 INTEGER NOT NULL, data BLOB NOT NULL, PRIMARY KEY (product, rank))""",
)


class Reader:
    def __init__(self, connection: sqlite3.Connection, path: Path) -> None:
        self._sql = connection.execute
        self._path = path
        (self._version,) = self._sql("PRAGMA user_version").fetchone()
        if self._version > FORMAT_VERSION:
            raise StorageError(f"{path} has format {self._version}, from a newer release: upgrade edge-clad")

    @property
    def _is_new(self) -> bool:
        return self._version == 0

    def manifest_json(self) -> bytes:
        if self._is_new:
            return b"{}"
        row = self._sql("SELECT json, crc32 FROM manifest WHERE slot = 'current'").fetchone()
        if not row or not isinstance(row[0], bytes) or zlib.crc32(row[0]) != row[1]:
            raise self._damaged("its list of products")
        return migrated(row[0], self._version)

    def manifest(self) -> Manifest:
        return Manifest.model_validate_json(self.manifest_json())

    def blob(self, digest: Digest) -> bytes:
        row = self._sql("SELECT data FROM blobs WHERE sha256 = ?", (digest,)).fetchone()
        if not row or not isinstance(row[0], bytes) or hashlib.sha256(row[0]).hexdigest() != digest:
            raise self._damaged(f"model {digest[:12]}")
        return row[0]

    def blob_sizes(self) -> dict[Digest, int]:
        return {} if self._is_new else dict(self._sql("SELECT sha256, length(data) FROM blobs"))

    def samples(self, product: str) -> list[Sample]:
        """In rank order. A damaged sample is left out: the others serve as well."""
        rows = self._sql("SELECT role, data, crc32 FROM samples WHERE product = ? ORDER BY rank", (product,))
        return [Sample(role, data) for role, data, crc32 in rows if zlib.crc32(data) == crc32]

    def sample_sizes(self) -> dict[str, list[int]]:
        sizes: dict[str, list[int]] = {}
        if not self._is_new:
            for product, size in self._sql("SELECT product, length(data) FROM samples ORDER BY product, rank"):
                sizes.setdefault(product, []).append(size)
        return sizes

    def _damaged(self, part: str) -> StorageError:
        return StorageError(f"{self._path} is damaged: {part} fails its checksum; restore the file from a copy")


class Writer(Reader):
    """Holds changes in memory until `save`, so that readers are locked out only while it runs."""

    def __init__(self, connection: sqlite3.Connection, path: Path) -> None:
        super().__init__(connection, path)
        self._new_blobs: dict[Digest, bytes] = {}

    def add_blob(self, data: bytes) -> Digest:
        digest = hashlib.sha256(data).hexdigest()
        self._new_blobs[digest] = data
        return digest

    def blob(self, digest: Digest) -> bytes:
        return self._new_blobs.get(digest) or super().blob(digest)

    def save(self, manifest: Manifest, samples: Mapping[str, Sequence[Sample]] | None = None) -> None:
        """Store the manifest, replace the given products' samples, and evict down to the budget.

        Every change passes through here, which is why the budget holds after each one.
        """
        if self._is_new:
            for statement in _SCHEMA:
                self._sql(statement)
        self._sql(f"PRAGMA user_version = {FORMAT_VERSION}")
        self._version = FORMAT_VERSION
        for product, ranked in (samples or {}).items():
            self._sql("DELETE FROM samples WHERE product = ?", (product,))
            for rank, sample in enumerate(ranked):
                row = (product, rank, sample.role, zlib.crc32(sample.data), sample.data)
                self._sql("INSERT INTO samples VALUES (?, ?, ?, ?, ?)", row)
        sizes = self.sample_sizes()
        wanted = {product.name: sizes.get(product.name, []) for product in manifest.products}
        kept = allot(wanted, manifest.budget_bytes, manifest.models.settings) if manifest.models else {}
        for product in sizes:
            self._sql("DELETE FROM samples WHERE product = ? AND rank >= ?", (product, kept.get(product, 0)))

        stored, needed = self.blob_sizes().keys(), manifest.blobs()
        for digest in stored - needed:
            self._sql("DELETE FROM blobs WHERE sha256 = ?", (digest,))
        for digest in needed - stored:
            self._sql("INSERT INTO blobs VALUES (?, ?)", (digest, self._new_blobs.pop(digest)))
        json = manifest.model_dump_json().encode()
        self._sql("REPLACE INTO manifest VALUES ('current', ?, ?)", (json, zlib.crc32(json)))


@contextmanager
def reading(home: Path) -> Iterator[Reader]:
    """Creates nothing: a station that has no file reads as an empty one."""
    path = home / FILE_NAME
    # Not mode=ro: the first reader after a crash has to roll the journal back.
    with _storage_errors(path), _connect(f"{path.as_uri()}?mode=rw" if path.exists() else ":memory:") as connection:
        connection.execute("BEGIN")
        yield Reader(connection, path)


@contextmanager
def writing(home: Path) -> Iterator[Writer]:
    """One transaction, synced to the card when the block ends and undone if it raises."""
    path = home / FILE_NAME
    with _storage_errors(path):
        home.mkdir(parents=True, exist_ok=True)
        with _connect(path.as_uri()) as connection:
            if not path.stat().st_size:
                connection.execute("PRAGMA auto_vacuum = FULL")
            # A rollback journal, not WAL: a read-only station opens, and no log keeps forgotten pixels.
            connection.executescript("PRAGMA secure_delete = ON; PRAGMA synchronous = EXTRA; BEGIN IMMEDIATE")
            yield Writer(connection, path)
            connection.execute("COMMIT")


def _connect(uri: str) -> closing[sqlite3.Connection]:
    return closing(sqlite3.connect(uri, uri=True, timeout=_WAIT_S, isolation_level=None))


@contextmanager
def _storage_errors(path: Path) -> Iterator[None]:
    try:
        yield
    except sqlite3.DatabaseError as error:
        if "locked" in str(error):
            raise StorageError(f"another command is changing {path}: try again when it has ended") from error
        raise StorageError(f"cannot use {path}: {error}") from error
    except OSError as error:
        raise StorageError(f"cannot use {error.filename or path}: {error.strerror}") from error
