"""Endpoints for the history, its report, and drift."""

import codecs
import itertools
import json
from collections.abc import Iterator
from dataclasses import asdict
from typing import Annotated, Any

from fastapi import APIRouter, Body, Depends, HTTPException, Query, Response
from fastapi.responses import StreamingResponse
from prometheus_client.core import GaugeMetricFamily, Metric

from edge_clad.line.line import Line
from edge_clad.line.outputs.drift import DriftWatch
from edge_clad.line.outputs.history import Recorder
from edge_clad.records.changes import Change
from edge_clad.records.drift import Drift
from edge_clad.records.history import MAX_ID, Counts
from edge_clad.records.report import shift_report
from edge_clad.records.rows import Judgement, Search, Sought
from edge_clad.records.spreadsheet import csv_lines
from edge_clad.records.times import iso_time, now_ms
from edge_clad.records.usage import Usage

_LINES_AT_ONCE = 500

Limit = Annotated[int, Query(ge=1, le=1000)]
Time = Annotated[str | None, Query(description="ISO 8601, or an age such as 8h.")]


def records_routes(line: Line, recorder: Recorder, drift_watch: DriftWatch) -> APIRouter:
    router, history = APIRouter(tags=["records"]), recorder.history

    def searched(
        serial: str | None = None,
        lot: str | None = None,
        task: str | None = None,
        verdict: Sought | None = None,
        camera: str | None = None,
        flagged: bool = False,
        since: Time = None,
        until: Time = None,
    ) -> Search:
        search = Search(serial, lot, task, verdict, camera, flagged, since, until)
        search.period_ms()  # A download cannot refuse a bad time once it has begun.
        recorder.flush()
        return search

    filters: Any = Depends(searched)

    @router.get("/history")
    def results(
        search: Search = filters, limit: Limit = 50, before: Annotated[int | None, Query(ge=0, le=MAX_ID)] = None
    ) -> Response:
        """Newest first. `next` is the `before` that gives the following ones, or null if there are none."""
        found = list(itertools.islice(history.results(search, before, limit + 1), limit + 1))
        return _json({"results": found[:limit], "next": found[limit - 1]["id"] if found[limit:] else None})

    @router.get("/history.csv", response_class=Response)
    def spreadsheet(search: Search = filters) -> Response:
        """Every result that matches, newest first."""
        history.newest_id()  # Nor can it refuse a damaged file.
        lines = itertools.chain([codecs.BOM_UTF8], csv_lines(history.results(search)))  # Excel needs the mark.
        chunks = iter(lambda: b"".join(itertools.islice(lines, _LINES_AT_ONCE)), b"")
        return StreamingResponse(chunks, headers=_download("history.csv"), media_type="text/csv")

    @router.get("/history/counts")
    def counts(search: Search = filters, periods: Annotated[int, Query(ge=0, le=200)] = 0) -> dict[str, Any]:
        """Counts and yield. `periods` also splits the time from `since` on into so many equal parts."""
        since_ms, until_ms = search.period_ms()
        if not periods:
            return _counted(history.counts(search)) | {"periods": []}
        if search.since is None:
            raise HTTPException(400, "periods needs since")
        until_ms = max(since_ms, min(until_ms, now_ms() + 1))
        edges = [since_ms + (until_ms - since_ms) * index // periods for index in range(periods + 1)]
        parts = [history.counts(search.between(*ends)) for ends in itertools.pairwise(edges)]
        listed = [
            {"start": iso_time(start_ms), "good": each.verdicts["good"], "rejected": each.rejected}
            for start_ms, each in zip(edges, parts, strict=False)
        ]
        return _counted(sum(parts, Counts())) | {"periods": listed}

    @router.get("/history/changes", response_model=list[Change])
    def changes(task: str | None = None, since: Time = None, until: Time = None, limit: Limit = 50) -> Response:
        """Changes to the station, newest first, with old and new values."""
        return _json([asdict(each) for each in history.changes(Search(task=task, since=since, until=until))[:limit]])

    @router.get("/history/usage")
    def usage() -> Usage:
        """The history's budget, and the days that it holds at the present rate."""
        return history.usage()

    @router.get("/report", response_class=Response)
    def report(search: Search = filters) -> Response:
        """What `edge-clad report` writes."""
        page = shift_report(history, search, line.station.device.station_name)
        return Response(page, headers=_download("report.html"), media_type="text/html")

    @router.post("/results/{id}/flag")
    def flag(id: int, judgement: Annotated[Judgement | None, Body(alias="as", embed=True)] = None) -> dict[str, Any]:
        """Say what a part really was, or null to take that back. It teaches the station nothing."""
        if not recorder.flag(id, judgement):
            raise HTTPException(404, f"the history has no result {id}")
        return {"id": id, "flag": judgement}

    @router.get("/drift")
    def drift() -> list[Drift]:
        """Each measure that has a baseline. Those that are `drifting` have a message for the operator."""
        return drift_watch.report()

    return router


def records_metrics(drift_watch: DriftWatch) -> Iterator[Metric]:
    report = drift_watch.report()
    for name, key, text in (
        ("edge_clad_drifting", "drifting", "1 while this measure of good parts is past its limit."),
        ("edge_clad_drift_median", "now", "The median of the newest good parts."),
        ("edge_clad_drift_baseline", "baseline", "The median of the first good parts."),
    ):
        gauge = GaugeMetricFamily(name, text, labels=["task", "camera", "measure"])
        for each in report:
            gauge.add_metric([each.task, each.camera or "", each.measure], getattr(each, key))
        yield gauge


def _counted(counts: Counts) -> dict[str, Any]:
    verdicts = {verdict: counts.verdicts[verdict] for verdict in ("good", "defect", "unknown", "error")}
    return {"total": counts.total, **verdicts, "yield": counts.good_share, "reasons": counts.reasons}


def _json(answer: object) -> Response:
    """In ASCII, since a file's name may hold what UTF-8 cannot."""
    return Response(json.dumps(answer), media_type="application/json")


def _download(name: str) -> dict[str, str]:
    return {"Content-Disposition": f'attachment; filename="{name}"'}
