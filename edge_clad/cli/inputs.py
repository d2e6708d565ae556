"""From what is typed to inspections, each with the image that it was made of."""

import os
from collections.abc import Iterable, Iterator
from contextlib import closing
from dataclasses import replace
from itertools import groupby, islice
from pathlib import Path

from edge_clad.errors import ImageError
from edge_clad.imaging.files import Source, file_bytes
from edge_clad.imaging.folders import survey
from edge_clad.imaging.pages import has_pages, split_pages
from edge_clad.line.sources.frames import Frame
from edge_clad.results import Inspection
from edge_clad.station import Station

Inspected = tuple[Inspection, Source | None]


def expand_folders(paths: Iterable[str]) -> list[str]:
    """A folder with no images stays in the list, and so gets an `error` line like any bad input."""
    return [path for path, _ in _files(paths)]


def inspect_files(station: Station, paths: Iterable[str], task: str | None) -> Iterator[Inspected]:
    """All that may show a part gets a result, if only an error."""
    for is_plain, files in groupby(_files(paths), lambda file: not (file[1] or has_pages(file[0]))):
        if is_plain:
            yield from ((each, each.image) for each in station.inspect_many([path for path, _ in files], task))
        else:
            yield from (_inspect(station, frame, task) for file in files for frame in _pages(*file))


def inspect_source(station: Station, source: str, count: int | None, task: str | None) -> Iterator[Inspected]:
    """One frame at a time, so that no verdict waits for later frames."""
    from edge_clad.line.sources.opening import open_source

    station.prove()
    with closing(open_source(source, station.device)) as opened:
        yield from (_inspect(station, frame, task) for frame in islice(opened.frames(), count))


def _files(paths: Iterable[str]) -> Iterator[tuple[str, str | None]]:
    """Each path, with the reason why it cannot be read if that is known already."""
    for path in paths:
        found = survey(Path(path)) if os.path.isdir(path) else {}
        yield from [(str(each), problem) for each, problem in found.items()] or [(path, None)]


def _pages(path: str, problem: str | None) -> Iterator[Frame]:
    try:
        if problem:
            raise ImageError(problem)
        yield from (Frame(name, page) for name, page in split_pages(path, file_bytes(path)))
    except ImageError as error:
        yield Frame(path, None, str(error))


def _inspect(station: Station, frame: Frame, task: str | None) -> Inspected:
    try:
        if frame.image is None:
            raise ImageError(frame.error)
        return replace(station.inspect(frame.image, task), image=frame.name), frame.image
    except ImageError as error:
        return Inspection("error", image=frame.name, task=task, error=str(error)), None
