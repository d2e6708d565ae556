"""What takes the room in a station's folder, and how the records give way when the limit leaves them less."""

from contextlib import closing
from pathlib import Path

from edge_clad.results import Storage
from edge_clad.storage import database, history, log
from edge_clad.storage.files import size_of
from edge_clad.storage.limit import OUTBOX_NAME, allowed

_SMALL_FILES = ("line.json", "job.json")
_UNLIMITED = 2**62


def read_storage(home: Path) -> Storage:
    with database.reading(home) as stored:
        manifest, blobs, file_bytes = stored.manifest(), stored.blob_sizes(), stored.file_bytes()
        replay_bytes, displaced_bytes = sum(map(sum, stored.sample_sizes().values())), stored.displaced_bytes()
    model_bytes = sum(blobs.get(digest, 0) for digest in manifest.blobs())
    undo_bytes = sum(blobs.values()) - model_bytes + displaced_bytes
    taken = {
        "model_bytes": model_bytes,
        "replay_bytes": replay_bytes,
        "undo_bytes": undo_bytes,
        "history_bytes": sum(map(size_of, home.glob(f"{history.FILE_NAME}*"))),
        "log_bytes": log.used_bytes(home),
        "outbox_bytes": size_of(home / OUTBOX_NAME),
        "other_bytes": file_bytes - model_bytes - replay_bytes - undo_bytes,
    }
    taken["other_bytes"] += sum(size_of(home / name) for name in _SMALL_FILES)
    return Storage(manifest.limit_bytes, sum(taken.values()), **taken)


def make_room(home: Path) -> None:
    """Evict the oldest records, as far as the limit demands. A line that is running may write meanwhile."""
    if (log_bytes := allowed(home, "log", _UNLIMITED)) == _UNLIMITED:
        return
    log.trim(home, log_bytes)
    if (home / history.FILE_NAME).exists():
        with closing(history.HistoryFile(home, _UNLIMITED)) as file, file.writing():
            pass
