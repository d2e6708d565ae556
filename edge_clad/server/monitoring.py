"""Endpoints for whoever runs or watches the line: its state, its health, and Prometheus metrics."""

import time
from collections.abc import Callable, Iterable, Iterator
from dataclasses import asdict
from typing import Annotated, Any

from fastapi import APIRouter, Request, Response
from prometheus_client import (
    CONTENT_TYPE_LATEST,
    CollectorRegistry,
    Counter,
    Histogram,
    ProcessCollector,
    generate_latest,
)
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector
from pydantic import BaseModel, ConfigDict, Field

from edge_clad.errors import EdgeCladError
from edge_clad.line.jobs import Jobs
from edge_clad.line.line import Line
from edge_clad.line.outputs import OutputHealth
from edge_clad.line.result import MAX_LABEL_LENGTH, Result, timestamp
from edge_clad.line.supervision import Health
from edge_clad.line.tracking import untrackable

_LATENCY_BUCKETS_S = (0.01, 0.02, 0.05, 0.1, 0.2, 0.5, 1, 2, 5, 10)


class LineChange(BaseModel):
    """Only the keys that are given change. Null clears one."""

    model_config = ConfigDict(extra="forbid")

    task: str | None = None
    camera: str | None = Field(default=None, description="Makes `task` this camera's own product.")
    lot: Annotated[str, Field(max_length=MAX_LABEL_LENGTH)] | None = None


class Metrics(Collector):
    """An output that Prometheus reads."""

    def __init__(self, further: Callable[[], Iterable[Metric]]) -> None:
        self._further = further
        self.registry = registry = CollectorRegistry()
        self._results = Counter("edge_clad_results", "Inspections.", ("task", "verdict"), registry=registry)
        self._latency = Histogram(
            "edge_clad_latency_seconds", "From frame to verdict.", buckets=_LATENCY_BUCKETS_S, registry=registry
        )
        ProcessCollector(registry=registry)

    def start(self, line: Line) -> None:
        self._line = line
        self.registry.register(self)

    def publish(self, result: Result) -> None:
        inspection = result.inspection
        # An error's task is whatever was asked for, and would make a new series of every typing mistake.
        self._results.labels("" if inspection.error else inspection.task or "", inspection.verdict).inc()
        if not inspection.error:
            self._latency.observe(inspection.latency_ms / 1000)

    def stop(self) -> None:
        self.registry.unregister(self)

    def health(self) -> OutputHealth:
        return OutputHealth()

    def collect(self) -> Iterator[Metric]:
        supervisor = self._line.supervisor
        supervisor.check()
        health, status = supervisor.health(), supervisor.status
        yield GaugeMetricFamily("edge_clad_healthy", "1 while /health names no problem.", not health.problems)
        yield GaugeMetricFamily("edge_clad_can_inspect", "1 while the line can inspect.", health.can_inspect)
        yield GaugeMetricFamily("edge_clad_warnings", "How many /health names.", len(health.warnings))
        lost = {type(output).__name__.lower(): output.health().lost for output in self._line.outputs}
        yield CounterMetricFamily("edge_clad_log_lost", "Results or pictures not logged.", lost.get("recorder", 0))
        yield CounterMetricFamily("edge_clad_mqtt_lost", "Results that never reached the broker.", lost.get("mqtt", 0))
        yield CounterMetricFamily("edge_clad_late", "Verdicts that were too late for the ejector.", lost.get("gpio", 0))
        yield from self._further()
        if not status:
            return
        yield GaugeMetricFamily("edge_clad_replay_budget_bytes", "The store's limit.", status.replay.budget_bytes)
        for field in ("threshold", "replay_bytes"):
            gauge = GaugeMetricFamily(f"edge_clad_{field}", "For each product.", labels=["task"])
            for task in status.tasks:
                gauge.add_metric([task.name], getattr(task, field))
            yield gauge


def monitoring_routes(line: Line, jobs: Jobs, metrics: Metrics) -> APIRouter:
    router = APIRouter(tags=["monitoring"])

    def describe(request: Request) -> dict[str, Any]:
        expected, health = line.state.expected, line.supervisor.health()
        cameras = [
            {"name": name, "source": source.name, "is_live": name in line.cameras, "problem": source.problem}
            | {"task": expected.task_at(name)}
            for name, source in line.sources.items()
        ]
        return {
            "role": request.scope["role"],
            "now": timestamp(time.time()),
            "started": line.started,
            "task": expected.task,
            "lot": expected.lot,
            "cameras": cameras,
            "has_source": bool(cameras),
            "tracking": line.config.track,
            "every_s": line.config.every_s,
            **{key: getattr(health, key) for key in ("can_inspect", "problems", "warnings")},
            "counts": line.counts.as_dict(),
            "job": jobs.latest and asdict(jobs.latest),
        }

    @router.get("/line")
    async def state(request: Request) -> dict[str, Any]:
        """What the line expects, its cameras, its counts and its problems. It never waits, so it may be polled."""
        return describe(request)

    @router.patch("/line")
    def change(request: Request, change: LineChange) -> dict[str, Any]:
        """Set the expected product or the lot, for every client and source, and for the next start."""
        changes = change.model_dump(exclude_unset=True, exclude={"camera"})
        if change.camera is not None and (change.camera not in line.sources or "task" not in changes):
            raise EdgeCladError(f"give `camera` with `task`, and as one of: {', '.join(line.sources) or 'none'}")
        if change.task is not None:
            (status := line.station.status(prove=False)).task(change.task)
            if line.tracked and change.camera in (None, line.tracked) and (refusal := untrackable(status, change.task)):
                raise EdgeCladError(refusal)
        if change.camera is not None and len(line.sources) > 1:
            own = line.state.expected.camera_tasks | {change.camera: changes.pop("task")}
            changes["camera_tasks"] = {name: task for name, task in own.items() if task is not None}
        line.state.change(**changes)
        line.supervisor.check()
        return describe(request)

    @router.get("/health")
    def health(response: Response) -> Health:
        """Status 503 while the line cannot inspect, or an output fails."""
        line.supervisor.check()
        report = line.supervisor.health()
        response.status_code = 503 if report.problems else 200
        return report

    @router.get("/metrics", response_class=Response)
    def read_metrics() -> Response:
        """In Prometheus's text format."""
        return Response(generate_latest(metrics.registry), media_type=CONTENT_TYPE_LATEST)

    return router
