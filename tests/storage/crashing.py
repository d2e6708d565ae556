"""Changes to a toy station, and ways to interrupt them at each of SQLite's writes."""

import _sqlite3
import ctypes
import errno
from contextlib import contextmanager

from edge_clad import Station
from edge_clad.storage.database import reading, writing


def state(home):
    """All that a station holds, with every checksum checked."""
    with reading(home) as stored:
        stored.check_structure()
        blobs = {digest: len(stored.blob(digest)) for digest in stored.blob_sizes()}
        assert stored.manifest().blobs() <= blobs.keys()
        return stored.manifest_json(), blobs, stored.all_samples(), stored.sample_sizes(), stored.can_roll_back()


def store_lesson(home, learned_home):
    """What a `learn` writes, without the training: it writes nothing until its one `save`."""
    with reading(learned_home) as learned, writing(home) as stored:
        manifest = learned.manifest()
        for digest in manifest.blobs() - stored.manifest().blobs():
            stored.add_blob(learned.blob(digest))
        stored.save(manifest, {"nut": learned.samples("nut")})


CHANGES = {
    "learn": lambda home, given: store_lesson(home, given / "learned"),
    "forget": lambda home, given: Station.open(home).forget("gear"),
    "rollback": lambda home, given: Station.open(home).rollback(),
    "import": lambda home, given: Station.open(home, threads=1).import_bundle(given / "bundle", replace=True),
    "budget": lambda home, given: Station.open(home).set(budget=12_000),
}


def change_when_told(name, home, given, connection):
    connection.send("starting")
    CHANGES[name](home, given)
    connection.send("done")


_pointer, _int, _long = ctypes.c_void_p, ctypes.c_int, ctypes.c_int64
_SIGNATURES = {
    "pwrite64": (ctypes.c_ssize_t, _int, _pointer, ctypes.c_size_t, _long),
    "pwrite": (ctypes.c_ssize_t, _int, _pointer, ctypes.c_size_t, _long),
    "write": (ctypes.c_ssize_t, _int, _pointer, ctypes.c_size_t),
    "ftruncate": (_int, _int, _long),
    "unlink": (_int, _pointer),
}


class _Vfs(ctypes.Structure):
    _fields_ = (
        ("numbers", _int * 3),
        ("before", _pointer * 16),
        ("set_call", ctypes.CFUNCTYPE(_int, _pointer, ctypes.c_char_p, _pointer)),
        ("get_call", ctypes.CFUNCTYPE(_pointer, _pointer, ctypes.c_char_p)),
    )


@contextmanager
def before_each_write(fails):
    """Through xSetSystemCall, SQLite's own hook for such tests. Where `fails()` is true, the disk is full."""
    find = ctypes.CDLL(getattr(_sqlite3, "__file__", None)).sqlite3_vfs_find
    find.restype = _pointer
    vfs = _Vfs.from_address(address := find(None))
    hooks = {}
    for name, signature in _SIGNATURES.items():
        if real := vfs.get_call(address, name.encode()):
            kind = ctypes.CFUNCTYPE(*signature, use_errno=True)

            def hook(*arguments, call=kind(real)):  # noqa: B008
                if not fails():
                    return call(*arguments)
                ctypes.set_errno(errno.ENOSPC)
                return -1

            hooks[name] = real, kind(hook)
            vfs.set_call(address, name.encode(), ctypes.cast(hooks[name][1], _pointer))
    try:
        yield
    finally:
        for name, (real, _) in hooks.items():
            vfs.set_call(address, name.encode(), real)
