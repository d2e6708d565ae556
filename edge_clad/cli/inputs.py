"""From what is typed to inspections, each with the image that it was made of."""

import os
from collections.abc import Iterable, Iterator
from contextlib import closing
from dataclasses import asdict, replace
from functools import partial
from itertools import groupby, islice
from pathlib import Path
from typing import Any

from edge_clad.errors import EdgeCladError, ImageError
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


def inspect_source(
    station: Station, source: str, count: int | None, task: str | None, track: bool = False
) -> Iterator[tuple[Inspected, dict[str, Any]]]:
    """Each of `count` frames or, with `track`, each part that passes in them, with further keys for its JSON."""
    from edge_clad.line.result import exposure_time
    from edge_clad.line.shots import Shot
    from edge_clad.line.sources.opening import open_source
    from edge_clad.line.tracking import BACKLOG, sightings, untrackable

    station.prove()
    status = station.status(prove=False)
    if track and (refusal := untrackable(status, task if task is None else status.task(task).name)):
        raise EdgeCladError(refusal)
    with closing(open_source(source, station.device)) as opened:
        if not track:
            yield from ((_inspect(station, frame, task), {}) for frame in islice(opened.frames(), count))
            return
        for each in sightings(islice(opened.frames(BACKLOG), count), partial(station.find_parts, task=task)):
            inspection, frame = Shot.of(each.frame, None, each.found, each.passage).inspect(station, task)
            details = {"exposed": exposure_time(frame.exposed_at), "passage": each.passage and asdict(each.passage)}
            yield (inspection, frame.image), details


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
