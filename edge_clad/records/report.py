"""The report of a shift or a lot."""

import heapq
import itertools
import math
from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass, field, replace
from datetime import timedelta

from markupsafe import Markup

from edge_clad.errors import EdgeCladError
from edge_clad.imaging.files import read_image
from edge_clad.printable import html
from edge_clad.printable.charts import Axis, bar_chart, line_chart, stacked_chart
from edge_clad.records.defect_map import DefectMap
from edge_clad.records.history import Counts, History
from edge_clad.records.pictures import for_screen
from edge_clad.records.rows import Search
from edge_clad.records.times import DAY_MS, local_time, now_ms, parse_time, round_times
from edge_clad.storage.log import Record

_WORST, _PICTURE_PX = 12, 480
_COLUMNS, _TICKS = 48, 8
_MAX_LISTED = 100


@dataclass
class _Rejects:
    """What one pass over the rejects leaves. Its size does not grow with their number."""

    worst: list[tuple[float, int, Record]] = field(default_factory=list)
    maps: dict[tuple[str, str | None], DefectMap] = field(default_factory=dict)

    def add(self, result: Record) -> None:
        # A wrong product, a stranger or an empty scene scores high all over, and says little about the process.
        is_flawed = result["verdict"] == "defect" and result["recognised"] == result["task"]
        if is_flawed:
            self.maps.setdefault((result["task"], result["camera"]), DefectMap()).add(result)
        if result["has_image"] and result["score"] is not None and result["threshold"]:
            ratio = result["score"] / result["threshold"]
            heapq.heappush(self.worst, (ratio if is_flawed else -1 / (1 + ratio), result["id"], result))
            if len(self.worst) > _WORST:
                heapq.heappop(self.worst)


def shift_report(history: History, search: Search, station_name: str) -> bytes:
    """One HTML file. Without `since` it starts at the first result found and, without `until` too, ends at the last."""
    since_ms, until_ms = search.period_ms()
    span_ms = history.span_ms(search)
    if span_ms is None and search.since is None:
        raise EdgeCladError("no result in the history matches: check the lot and the times")
    if span_ms and search.since is None:
        since_ms, until_ms = span_ms[0], span_ms[1] if search.until is None else until_ms
    until_ms = max(since_ms + 1, min(until_ms, max(now_ms(), span_ms[1] if span_ms else 0)))
    given = {name: value for name, value in asdict(search).items() if value and name not in ("since", "until")}
    # Every question must be about the same results, while new ones arrive and an age such as `8h` moves on.
    search = search.between(since_ms, until_ms)

    edges = [since_ms, *round_times(since_ms, until_ms, _COLUMNS), until_ms]
    periods = [history.counts(search.between(*ends)) for ends in itertools.pairwise(edges)]
    total, rejects = sum(periods, Counts()), _Rejects()
    for result in history.results(replace(search, verdict=search.verdict or "reject")):
        if result["verdict"] != "good" and result.get("counts", True):
            rejects.add(result)
    period = f"From {local_time(since_ms)} to {local_time(until_ms, '%Y-%m-%d %H:%M:%S %Z')}"
    return html.document(
        f"Inspection report: {station_name}",
        html.paragraph(", ".join([period, *(f"{name} {value}" for name, value in given.items())]) + "."),
        html.figures(_headline(total)),
        html.section("Products", _products(history, search)),
        html.section("Counts and yield", *_over_time(periods, edges)),
        html.section("Rejects by reason", _reasons(total)),
        html.section("Where the defects lie", *_places(history, search, rejects)),
        html.section("The worst rejects", _worst(history, rejects)),
        html.section("Downtime", *_downtime(history, since_ms, until_ms)),
        html.section("Changes to the station", *_changes(history, search)),
    )


def _headline(counts: Counts) -> dict[str, str]:
    labels = {"good": "Good", "defect": "Defect", "unknown": "Unknown", "error": "Error"}
    verdicts = {label: f"{counts.verdicts[verdict]:,}" for verdict, label in labels.items()}
    return {"Inspected": f"{counts.total:,}", **verdicts, "Yield": _percent(counts.good_share)}


def _percent(share: float | None) -> str:
    """Rounded down, so that 100% means no reject at all."""
    return "none" if share is None else f"{math.floor(round(share * 10_000, 6)) / 10_000:.2%}"


def _products(history: History, search: Search) -> Markup:
    rows = [
        (task or "none recognised", *_headline(counts).values()) for task, counts in history.by_task(search).items()
    ]
    return html.table(("Product", *_headline(Counts())), rows) if rows else html.paragraph("Nothing was inspected.")


def _over_time(periods: Sequence[Counts], edges: Sequence[int]) -> Iterator[Markup]:
    span_ms = edges[-1] - edges[0]
    pattern = "%H:%M:%S" if span_ms < 600_000 else "%H:%M" if span_ms < DAY_MS else "%m-%d %H:%M"
    pattern = "%Y-%m-%d" if span_ms > _TICKS * DAY_MS else pattern
    ticks = round_times(edges[0], edges[-1], _TICKS) or edges[:1]
    time = Axis("Local time", lambda time_ms: local_time(time_ms, pattern), edges[0], edges[-1], ticks)
    counts = {
        verdict: [each.verdicts[verdict] for each in periods] for verdict in ("good", "defect", "unknown", "error")
    }
    yield stacked_chart(
        counts, edges, time, Axis("Results", high=5 if max(each.total for each in periods) < 5 else None)
    )
    middles = (sum(ends) / 2 for ends in itertools.pairwise(edges))
    shares = [(middle, each.good_share) for middle, each in zip(middles, periods, strict=True)]
    lowest = min((share for _, share in shares if share is not None), default=0)
    low = math.floor(min(lowest, 0.95) * 20) / 20
    yield line_chart({"yield": shares}, time, Axis("Yield", "{:.0%}".format, low, 1))


def _reasons(total: Counts) -> Markup:
    if not total.rejected:
        return html.paragraph("Nothing was rejected.")
    reasons = {_words(reason): count for reason, count in total.reasons.most_common()}
    return bar_chart(reasons, lambda count: f"{count:,} ({count / total.rejected:.0%})")


def _places(history: History, search: Search, rejects: _Rejects) -> Iterator[Markup]:
    pictures = []
    for (task, camera), places in rejects.maps.items():
        if places.count:
            good = history.pictured(Search(task=task, camera=camera, verdict="good", until=search.until))
            shown = good or places.example
            jpeg = shown and history.picture(shown["id"], "image")
            name = f"{task} at {camera}" if camera else task
            caption = f"{name}: {places.count:,} defective parts, {places.most:,} of them at the reddest spot"
            pictures.append(html.picture(places.drawn(read_image(jpeg) if jpeg else None, shown), caption))
    yield html.gallery(pictures) if pictures else html.paragraph("No defect has a place on record.")


def _worst(history: History, rejects: _Rejects) -> Markup:
    pictures = []
    for _, id, result in sorted(rejects.worst, reverse=True):
        if jpeg := history.picture(id, "overlay") or history.picture(id, "image"):
            lines = (
                f"{result['task'] or 'no known product'}: {_words(result['reason'] or result['verdict'])}",
                f"score {result['score']:.2f}, threshold {result['threshold']:.2f}",
                local_time(parse_time(result["time"])),
                *(f"{name} {result[name]}" for name in ("serial", "lot", "id") if result[name] is not None),
            )
            pictures.append(html.picture(for_screen(read_image(jpeg), _PICTURE_PX), "\n".join(lines)))
    return html.gallery(pictures) if pictures else html.paragraph("No picture of a reject is kept.")


def _downtime(history: History, since_ms: int, until_ms: int) -> Iterator[Markup]:
    known_ms, stops = history.stops(since_ms, until_ms)
    if known_ms is None:
        yield html.paragraph("Downtime is not on record for this period.")
        return
    down_ms = sum(stop.end_ms - stop.start_ms for stop in stops)
    share = down_ms / (until_ms - known_ms)
    yield html.paragraph(
        (f"Downtime is on record from {local_time(known_ms)}. " if known_ms > since_ms else "")
        + f"The station could not inspect for {_duration(down_ms)}, which is {share:.1%} of the time."
    )
    longest = sorted(stops, key=lambda stop: stop.start_ms - stop.end_ms)[:_MAX_LISTED]
    if len(longest) < len(stops):
        yield html.paragraph(f"These are the longest {len(longest)} of {len(stops):,} stops.")
    if longest:
        in_order = sorted(longest, key=lambda stop: stop.start_ms)
        rows = ((local_time(each.start_ms), _duration(each.end_ms - each.start_ms), each.cause) for each in in_order)
        yield html.table(("From", "For", "Cause"), rows)


def _words(reason: str) -> str:
    return reason.replace("_", " ")


def _duration(span_ms: int) -> str:
    return str(timedelta(seconds=round(span_ms / 1000)))


def _changes(history: History, search: Search) -> Iterator[Markup]:
    rows = [(local_time(parse_time(each.time)), each.summary) for each in reversed(history.changes(search))]
    yield html.table(("Time", "Change"), rows) if rows else html.paragraph("No change is on record for this period.")
