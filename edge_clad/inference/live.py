"""Keep an inspector in step with the station's file, whichever process changes it."""

import threading
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

from edge_clad.devices.profiles import Profile
from edge_clad.errors import BusyError, StorageError
from edge_clad.imaging.files import Source, decode
from edge_clad.inference.engine import open_engine
from edge_clad.inference.inspector import Inspector
from edge_clad.parts import Found
from edge_clad.results import Inspection
from edge_clad.storage.database import read_blob, reading
from edge_clad.storage.manifest import Manifest


class LiveInspector:
    def __init__(self, home: Path, profile: Profile, threads: int) -> None:
        self._home, self._profile, self._threads = home, profile, threads
        self._lock = threading.Lock()
        self._inspector: Inspector | None = None
        self._manifest_json = b""

    def inspect(self, source: Source, task: str | None, only: Found | None = None) -> Inspection:
        if not self._inspector:
            with ThreadPoolExecutor(1) as pool:  # The first image is decoded while the models load.
                decoding = pool.submit(decode, source)
                return self.newest().inspect(source, task, lambda _: decoding.result(), only)
        inspector = self.newest()
        try:
            return inspector.inspect(source, task, only=only)
        except StorageError:
            # A product's models are read at its first part, and a change may have removed them just before.
            if (newer := self.newest()) is inspector:
                raise
            return newer.inspect(source, task, only=only)

    def newest(self) -> Inspector:
        """While a change is being written, that is still the one already loaded."""
        with self._lock:
            loaded = self._inspector
            try:
                with reading(self._home, waits=not loaded) as stored:
                    if (current := stored.manifest_json()) == self._manifest_json and loaded:
                        return loaded
                    manifest = stored.manifest()
            except BusyError:
                if not loaded:
                    raise
                return loaded
            # With the file let go: a provider can take minutes to load, and no change may wait for that.
            self._inspector, self._manifest_json = self._load(manifest, loaded), current
            return self._inspector

    def _load(self, manifest: Manifest, before: Inspector | None) -> Inspector:
        read, new = partial(read_blob, self._home), manifest.require_models()
        if before and (old := before.manifest.models) and (old.encoder, old.reference) == (new.encoder, new.reference):
            before.engine.keep_only(manifest)
            return Inspector(manifest, before.engine, read)
        return Inspector(manifest, open_engine(manifest, read, self._profile, self._threads), read)
