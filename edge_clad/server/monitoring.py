"""Endpoints for whoever watches the station: its health, and Prometheus metrics."""

from collections.abc import Iterator
from dataclasses import dataclass

from fastapi import APIRouter, Response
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

from edge_clad.errors import EdgeCladError
from edge_clad.line.line import Line, Result
from edge_clad.line.outputs.mqtt import Mqtt
from edge_clad.line.outputs.recorder import Recorder
from edge_clad.line.sources.camera import Camera

_LATENCY_BUCKETS_S = (0.01, 0.02, 0.05, 0.1, 0.2, 0.5, 1, 2, 5, 10)


@dataclass(frozen=True)
class Health:
    status: str
    """`ok`, or `failing` if there are problems."""
    problems: list[str]
    products: int
    provider: str | None
    source: str | None
    has_camera: bool
    task: str | None
    """The product that is expected by default."""


class Monitor(Collector):
    def __init__(self, line: Line, recorder: Recorder, mqtt: Mqtt | None) -> None:
        self._line, self._recorder, self._mqtt = line, recorder, mqtt
        self.registry = registry = CollectorRegistry()
        self._results = Counter("edge_clad_results", "Inspections.", ("task", "verdict"), registry=registry)
        self._latency = Histogram(
            "edge_clad_latency_seconds", "From frame to verdict.", buckets=_LATENCY_BUCKETS_S, registry=registry
        )
        ProcessCollector(registry=registry)
        registry.register(self)

    def __call__(self, result: Result) -> None:
        inspection = result.inspection
        # An error's task is whatever was asked for, and would make a new series of every typing mistake.
        self._results.labels("" if inspection.error else inspection.task or "", inspection.verdict).inc()
        if not inspection.error:
            self._latency.observe(inspection.latency_ms / 1000)

    def health(self) -> Health:
        line, source = self._line, self._line.source
        problems = [source.problem] if isinstance(source, Camera) and source.problem else []
        problems += [f"the MQTT broker {self._mqtt.problem}"] if self._mqtt and self._mqtt.problem else []
        products, provider = 0, None
        try:
            status = line.station.status()
            products, provider = len(status.tasks), status.provider
        except EdgeCladError as error:
            problems.append(str(error))
        state, name = "failing" if problems else "ok", source.name if source else None
        return Health(state, problems, products, provider, name, isinstance(source, Camera), line.task)

    def collect(self) -> Iterator[Metric]:
        yield GaugeMetricFamily("edge_clad_healthy", "1 while /health names no problem.", not self.health().problems)
        yield CounterMetricFamily("edge_clad_log_lost", "Results or pictures not logged.", self._recorder.lost)
        try:
            status = self._line.station.status(prove=False)
        except EdgeCladError:
            return
        yield GaugeMetricFamily("edge_clad_replay_budget_bytes", "The store's limit.", status.replay.budget_bytes)
        for field in ("threshold", "replay_bytes"):
            gauge = GaugeMetricFamily(f"edge_clad_{field}", "For each product.", labels=["task"])
            for task in status.tasks:
                gauge.add_metric([task.name], getattr(task, field))
            yield gauge


def monitoring_routes(monitor: Monitor) -> APIRouter:
    router = APIRouter(tags=["monitoring"])

    @router.get("/health")
    def health(response: Response) -> Health:
        """Status 503 while the models, the camera or the broker fail."""
        report = monitor.health()
        response.status_code = 503 if report.problems else 200
        return report

    @router.get("/metrics", response_class=Response)
    def metrics() -> Response:
        """In Prometheus's text format."""
        return Response(generate_latest(monitor.registry), media_type=CONTENT_TYPE_LATEST)

    return router
