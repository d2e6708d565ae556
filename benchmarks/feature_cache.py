"""`edge-clad` with the backbone's outputs kept on disk. Results stay the same; timings mean nothing."""

import hashlib
import os
import threading
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Any
from unittest import mock

import numpy as np

from edge_clad.cli.app import main
from edge_clad.devices.profiles import Provider
from edge_clad.imaging.files import Pixels
from edge_clad.imaging.masks import Watched
from edge_clad.runtime.graphs import Encoded, Encoder

FOLDER_VARIABLE = "EDGE_CLAD_FEATURE_CACHE"


def cached_features(folder: Path) -> AbstractContextManager[Any]:
    folder.mkdir(parents=True, exist_ok=True)
    construct, encode = Encoder.__init__, Encoder.__call__

    def construct_with_key(self: Any, graph: bytes, threads: int, provider: Provider = "cpu") -> None:
        construct(self, graph, threads, provider)
        self.key = hashlib.sha256(graph).digest()

    def encode_once(self: Any, view: Pixels, footprint: Watched | None = None) -> Encoded:
        kept = b"" if footprint is None else footprint.tobytes()
        path = folder / hashlib.sha256(self.key + b"%d" % len(view) + view.tobytes() + kept).hexdigest()
        if not path.exists():
            partial = path.with_suffix(f".{os.getpid()}.{threading.get_ident()}")
            with partial.open("wb") as file:
                for array in encode(self, view, footprint):
                    np.save(file, array)
            partial.replace(path)
        with path.open("rb") as file:
            return Encoded(np.load(file), np.load(file), np.load(file))

    return mock.patch.multiple(Encoder, __init__=construct_with_key, __call__=encode_once)


if __name__ == "__main__":
    with cached_features(Path(os.environ[FOLDER_VARIABLE])):
        main()
