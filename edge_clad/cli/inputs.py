"""From what is typed to inspections, each with the image that it was made of."""

import os
from collections.abc import Iterable, Iterator
from contextlib import closing
from dataclasses import replace
from itertools import islice
from pathlib import Path

from edge_clad.errors import ImageError
from edge_clad.imaging.files import Source
from edge_clad.imaging.folders import list_images
from edge_clad.results import Inspection
from edge_clad.station import Station

Inspected = tuple[Inspection, Source | None]


def expand_folders(paths: Iterable[str]) -> list[str]:
    """A folder with no images stays in the list, and so gets an `error` line like any bad input."""
    return [
        image for path in paths for image in (os.path.isdir(path) and [*map(str, list_images(Path(path)))]) or [path]
    ]


def inspect_files(station: Station, paths: Iterable[str], task: str | None) -> Iterator[Inspected]:
    return ((result, result.image) for result in station.inspect_many(expand_folders(paths), task))


def inspect_source(station: Station, source: str, count: int | None, task: str | None) -> Iterator[Inspected]:
    """One frame at a time, so that no verdict waits for later frames."""
    from edge_clad.line.sources.opening import open_source

    station.prove()
    with closing(open_source(source, station.device)) as opened:
        for frame in islice(opened.frames(), count):
            try:
                if frame.image is None:
                    raise ImageError(frame.error)
                yield replace(station.inspect(frame.image, task), image=frame.name), frame.image
            except ImageError as error:
                yield Inspection("error", image=frame.name, task=task, error=str(error)), None
