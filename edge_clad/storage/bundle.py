"""A station in one checksummed ZIP file, to carry to other machines. docs/format.md describes it."""

import json
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cache
from itertools import chain
from pathlib import Path

from edge_clad.errors import EdgeCladError, StorageError
from edge_clad.replay.samples import Role, Sample
from edge_clad.replay.store import Samples
from edge_clad.settings import Frozen
from edge_clad.storage.database import Writer, digest_of
from edge_clad.storage.files import replacing
from edge_clad.storage.manifest import Digest, Manifest, ReadBlob
from edge_clad.storage.migrations import FORMAT_VERSION, migrate_bundle

MAX_BUNDLE_BYTES = 2**30


class _Index(Frozen):
    format: int
    manifest: Manifest
    samples: dict[str, list[tuple[Role, Digest, int]]]


def write_bundle(manifest: Manifest, read: ReadBlob, held: Samples, path: Path) -> None:
    manifest.require_models()
    manifest = manifest.model_copy(update={"limit_bytes": None})
    with replacing(path) as file:
        with zipfile.ZipFile(file, "w") as archive:
            blobs = {sample.data for each in held.values() for sample in each}
            samples = {name: [(s.role, digest_of(s.data), s.batch) for s in each] for name, each in held.items()}
            index = _Index(format=FORMAT_VERSION, manifest=manifest, samples=samples).model_dump_json().encode()
            archive.writestr("bundle.json", index)
            archive.writestr("bundle.sha256", digest_of(index))
            for data in chain(map(read, sorted(manifest.blobs())), sorted(blobs)):
                archive.writestr(f"blobs/{digest_of(data)}", data)
        _require_size(file.tell(), path)


def read_bundle(path: Path, stored: Writer) -> tuple[Manifest, dict[str, list[Sample]]]:
    """Check all of it, and hand its models to `stored`. Nothing is saved. The station's own limit stays."""
    limit_bytes = None
    with suppress(StorageError):  # A damaged station can still be replaced.
        limit_bytes = stored.manifest().limit_bytes
    with _opened(path) as archive:

        def checked(name: str, digest: Digest) -> bytes:
            if digest_of(data := archive.read(name)) != digest:
                raise ValueError(f"{name} fails its checksum")
            return data

        raw = json.loads(checked("bundle.json", archive.read("bundle.sha256").decode()))
        if raw["format"] > FORMAT_VERSION:
            raise StorageError(f"{path} has format {raw['format']}, from a newer release: upgrade edge-clad")
        migrate_bundle(raw)
        index = _Index.model_validate_json(json.dumps(raw))
        if not index.manifest.products:
            raise ValueError("it has no product")
        for digest in index.manifest.blobs():
            stored.add_blob(checked(f"blobs/{digest}", digest))
        blob = cache(lambda digest: checked(f"blobs/{digest}", digest))
        return index.manifest.model_copy(update={"limit_bytes": limit_bytes}), {
            name: [Sample(role, blob(digest), batch) for role, digest, batch in index.samples.get(name, [])]
            for name in index.manifest.names
        }


@contextmanager
def _opened(path: Path) -> Iterator[zipfile.ZipFile]:
    try:
        _require_size(path.stat().st_size, path)
        file = path.open("rb")
    except OSError as error:
        raise StorageError(f"cannot read {path}: {error.strerror}") from error
    try:
        with file, zipfile.ZipFile(file) as archive:
            _require_size(sum(member.file_size for member in archive.infolist()), path)
            yield archive
    except EdgeCladError:
        raise
    except Exception as error:  # One wrong byte can make zipfile raise almost anything.
        cause = str(error).partition("\n")[0]
        raise StorageError(f"{path} is damaged, or no bundle ({cause}): copy or export it again") from error


def _require_size(size_bytes: int, path: Path) -> None:
    if size_bytes > MAX_BUNDLE_BYTES:
        raise StorageError(f"{path} is over a bundle's limit of {MAX_BUNDLE_BYTES >> 20} MiB")
