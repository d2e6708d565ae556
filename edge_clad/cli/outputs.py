"""Overlays and raw maps on disk. No file that exists is ever written over."""

import os
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import replace
from functools import lru_cache
from itertools import count
from pathlib import Path
from typing import BinaryIO

import numpy as np

from edge_clad.cli.inputs import Inspected
from edge_clad.errors import ImageError
from edge_clad.imaging.files import encode_image
from edge_clad.results import Inspection
from edge_clad.work import ordered_map

Written = dict[str, str | None]

# Leaves room for a number and a suffix within the 255 bytes that a file's name may have.
_MAX_STEM_BYTES = 220


class Outputs:
    def __init__(self, overlays: Path | None, maps: Path | None) -> None:
        self.overlays, self.maps = overlays, maps
        # Each name goes on from its last number, or a camera that writes frame.png all day would slow down.
        self._numbers = lru_cache(1024)(lambda name: count(1))

    def write_all(self, results: Iterable[Inspected], threads: int) -> Iterator[tuple[Inspection, Written]]:
        """With 0 threads, each result is handed on before the next is asked for."""
        if threads and (self.overlays or self.maps):
            return ordered_map(self._write, results, threads)
        return map(self._write, results)

    def _write(self, inspected: Inspected) -> tuple[Inspection, Written]:
        result, image = inspected
        written: Written = {"map": None, "overlay": None}
        if result.error or not result.image or image is None:
            return result, written
        try:
            if self.maps:
                with self._create(self.maps, result.image, ".npy") as file:
                    np.save(file, result.anomaly_map)
                written["map"] = file.name
            if self.overlays:
                picture = encode_image(result.overlay(image), ".png")
                with self._create(self.overlays, result.image, ".overlay.png") as file:
                    file.write(picture)
                written["overlay"] = file.name
        except (OSError, ImageError) as error:
            result = replace(result, verdict="error", error=f"cannot write the output: {error}")
        return result, written

    def _create(self, folder: Path, image: str, suffix: str) -> BinaryIO:
        folder.mkdir(parents=True, exist_ok=True)
        # A video's frames are named clip.mp4#1, clip.mp4#2 and so on.
        stem = Path(image).name if re.search(r"#\d+$", image) else Path(image).stem
        stem = os.fsencode(stem)[:_MAX_STEM_BYTES].decode(errors="ignore")
        while True:
            number = next(self._numbers(stem + suffix))
            with suppress(FileExistsError):
                return open(os.path.join(folder, f"{stem}-{number}{suffix}" if number > 1 else stem + suffix), "xb")
