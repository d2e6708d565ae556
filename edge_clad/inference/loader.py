"""Keep an inspector in step with the station's file, whichever process changes it."""

import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from edge_clad.devices.profiles import Profile
from edge_clad.errors import BusyError, StorageError
from edge_clad.imaging.files import Source, read_image
from edge_clad.inference.engine import open_engine
from edge_clad.inference.inspector import Inspector
from edge_clad.results import Inspection
from edge_clad.storage.database import reading
from edge_clad.storage.manifest import Digest


class Loader:
    def __init__(self, home: Path, profile: Profile) -> None:
        self._home, self._profile = home, profile
        self._lock = threading.Lock()
        self._loaded: dict[int, tuple[bytes, Inspector]] = {}

    def inspect(self, source: Source, task: str | None, threads: int) -> Inspection:
        if threads not in self._loaded:
            with ThreadPoolExecutor(1) as pool:  # The first image is decoded while the models load.
                decoding = pool.submit(read_image, source)
                return self.inspector(threads).inspect(source, task, lambda _: decoding.result())
        inspector = self.inspector(threads)
        try:
            return inspector.inspect(source, task)
        except StorageError:
            # A product's models are read at its first part, and a change may have removed them just before.
            if (newer := self.inspector(threads)) is inspector:
                raise
            return newer.inspect(source, task)

    def inspector(self, threads: int) -> Inspector:
        """For the newest state. While a change is being written, that is still the one already loaded."""
        with self._lock:
            loaded_json, loaded = self._loaded.get(threads, (b"", None))
            try:
                with reading(self._home, waits=not loaded) as stored:
                    if (current := stored.manifest_json()) != loaded_json or not loaded:
                        manifest, before = stored.manifest(), loaded.engine if loaded else None
                        engine = open_engine(manifest, stored.blob, self._profile, threads, before)
                        engine.read_blob = self._read_blob
                        loaded = Inspector(manifest, engine)
                        self._loaded[threads] = current, loaded
            except BusyError:
                if not loaded:
                    raise
            return loaded

    def _read_blob(self, digest: Digest) -> bytes:
        with reading(self._home) as stored:
            return stored.blob(digest)
