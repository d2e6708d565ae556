"""Commands that search the history and report on it."""

import itertools
import json
import sys
from collections.abc import Iterable, Iterator
from dataclasses import asdict
from enum import Enum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from edge_clad.cli import terminal
from edge_clad.cli.options import Json, StationOptions
from edge_clad.errors import EdgeCladError
from edge_clad.sizes import format_size

if TYPE_CHECKING:
    from edge_clad.records.history import History
    from edge_clad.records.usage import Usage

_SHOWN = 50
_TIME = "2025-03-14T06:00 in local time, with a zone, or an age such as 8h."

Since = Annotated[str | None, typer.Option(metavar="TIME", help=f"From this time on: {_TIME}")]
Until = Annotated[str | None, typer.Option(metavar="TIME", help="Up to this time, which is left out.")]
Lot = Annotated[str | None, typer.Option(help="Only this lot.")]
Product = Annotated[str | None, typer.Option(metavar="NAME", help="Only this product.")]
Camera = Annotated[str | None, typer.Option(metavar="NAME", help="Only this camera.")]


class Sought(str, Enum):
    good = "good"
    defect = "defect"
    unknown = "unknown"
    error = "error"
    reject = "reject"


def history(
    options: StationOptions,
    serial: Annotated[str | None, typer.Option(help="Only this serial number.")] = None,
    lot: Lot = None,
    task: Product = None,
    verdict: Annotated[Sought | None, typer.Option(help="Only this verdict. reject is all but good.")] = None,
    camera: Camera = None,
    flagged: Annotated[bool, typer.Option("--flagged", help="Only what an operator has flagged.")] = False,
    since: Since = None,
    until: Until = None,
    limit: Annotated[
        int | None, typer.Option(min=1, max=10**12, help=f"Only the newest. Default: {_SHOWN}, or all as JSON or CSV.")
    ] = None,
    pictures: Annotated[Path | None, typer.Option(metavar="FOLDER", help="Save their pictures here.")] = None,
    changes: Annotated[bool, typer.Option("--changes", help="List changes to the station, and no results.")] = False,
    as_json: Json = False,
    as_csv: Annotated[bool, typer.Option("--csv", help="Print CSV, for a spreadsheet.")] = False,
) -> None:
    """Find the line's results again, newest first.

    Example: edge-clad history --lot 4711 --verdict reject --csv > rejects.csv
    """
    from edge_clad.records.rows import Search
    from edge_clad.records.spreadsheet import csv_lines

    if as_json and as_csv:
        raise EdgeCladError("give --json or --csv, not both")
    if changes and any((serial, lot, verdict, camera, flagged, pictures, as_csv)):
        raise EdgeCladError("--changes goes only with --task, --since, --until, --limit and --json")
    search = Search(serial, lot, task, None if verdict is None else verdict.value, camera, flagged, since, until)
    search.period_ms()
    records, _ = _opened(options)
    if changes:
        for change in records.changes(search)[:limit]:
            terminal.say(json.dumps(asdict(change)) if as_json else f"{_local(change.time)}  {change.summary}")
        return
    limit = limit or (None if as_json or as_csv else _SHOWN)
    found: Iterable[dict[str, Any]] = itertools.islice(records.results(search), limit)
    if pictures:
        found = _saving_pictures(records, found, pictures)
    if as_csv:
        sys.stdout.buffer.writelines(csv_lines(found))
    elif as_json:
        sys.stdout.writelines(f"{json.dumps(result)}\n" for result in found)
    else:
        _show_results(list(found), limit)
        _show_usage(records.usage())


def report(
    options: StationOptions,
    out: Annotated[Path, typer.Option(metavar="FILE.html", help="The file to write.")],
    since: Since = None,
    until: Until = None,
    lot: Lot = None,
    task: Product = None,
    camera: Camera = None,
) -> None:
    """Write the report of a shift or a lot, as one HTML file that prints well.

    Example: edge-clad report --since 8h --out shift.html
    """
    from edge_clad.records.report import shift_report
    from edge_clad.records.rows import Search
    from edge_clad.storage.files import replacing

    if out.suffix.lower() not in (".html", ".htm"):
        raise EdgeCladError(f"a report is HTML, so --out cannot be {out}: end its name in .html")
    records, station_name = _opened(options)
    page = shift_report(records, Search(lot=lot, task=task, camera=camera, since=since, until=until), station_name)
    with replacing(out) as file:
        file.write(page)
    terminal.say(f"Wrote {out}")


def _opened(options: StationOptions) -> tuple["History", str]:
    """The history, and the station's name."""
    from edge_clad.records.history import History

    station = options.open()
    records = History(station.home, station.device.history_budget)
    records.take_in_logs()
    return records, station.device.station_name


def _saving_pictures(records: "History", results: Iterable[dict[str, Any]], folder: Path) -> Iterator[dict[str, Any]]:
    folder.mkdir(parents=True, exist_ok=True)
    for result in results:
        for view in (result, *result["views"]) if result["has_image"] else ():
            for kind in ("image", "overlay"):
                if jpeg := records.picture(view["id"], kind):
                    (folder / f"{view['id']}-{kind}.jpg").write_bytes(jpeg)
        yield result


def _show_results(results: list[dict[str, Any]], limit: int | None) -> None:
    for result in results:
        words = [
            _local(result["time"]),
            result["verdict"].upper(),
            result["task"],
            result["reason"],
            result.get("error"),
        ]
        if result["score"] is not None:
            words.append(f"score {result['score']:.2f} (threshold {result['threshold']:.2f})")
        words += [f"{key} {result[key]}" for key in ("serial", "lot", "flag", "id") if result[key] is not None]
        terminal.say("  ".join(word for word in words if word))
    if not results:
        terminal.say("No result matches. The history holds what `edge-clad serve` has inspected.")
    elif len(results) == limit:
        terminal.say(f"These are the newest {limit}. --limit shows more.")


def _show_usage(usage: "Usage") -> None:
    sentences = [f"The history uses {format_size(usage.used_bytes)} of {format_size(usage.budget_bytes)}"]
    if usage.oldest:
        sentences[0] += f", and goes back to {_local(usage.oldest)}"
    if usage.result_days is not None:
        pictures = "" if usage.picture_days is None else f" and {usage.picture_days:,.1f} days of pictures"
        sentences.append(f"At the present rate it holds {usage.result_days:,.1f} days of results{pictures}")
    terminal.say(". ".join(sentences) + ".")


def _local(time: str) -> str:
    from edge_clad.records.times import local_time, parse_time

    return local_time(parse_time(time))


COMMANDS = (history, report)
