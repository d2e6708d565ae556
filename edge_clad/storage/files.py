"""Where a station lives, and files that the user asked for, written whole or not at all."""

import os
import secrets
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

import platformdirs

from edge_clad.errors import StorageError


def find_home(home: str | os.PathLike[str] | None) -> Path:
    """`home`, else `EDGE_CLAD_HOME`, else the user's data folder."""
    folder = home or os.environ.get("EDGE_CLAD_HOME") or platformdirs.user_data_dir("edge-clad")
    return Path(folder).expanduser().absolute()


def size_of(path: Path) -> int:
    """0 if it is not there, or has just been evicted."""
    try:
        return path.stat().st_size
    except FileNotFoundError:
        return 0


@contextmanager
def replacing(path: Path) -> Iterator[BinaryIO]:
    """Write beside `path`, and put the file in its place only once it is synced."""
    partial = path.absolute().parent / f".edge-clad-{secrets.token_hex(4)}.partial"
    try:
        with partial.open("xb") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        partial.replace(path)
    except OSError as error:
        raise StorageError(f"cannot write {path}: {error.strerror}") from error
    finally:
        if partial.exists():
            partial.unlink()
