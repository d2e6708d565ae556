"""Learning in a process of its own: inspection goes on meanwhile, and its memory is freed when it ends."""

import multiprocessing
import os
import threading
import time
from collections.abc import Callable, Mapping
from contextlib import ExitStack
from dataclasses import asdict, dataclass, replace
from multiprocessing.connection import Connection
from multiprocessing.process import BaseProcess
from pathlib import Path
from typing import Any, Literal

from edge_clad.devices.profiles import Profile
from edge_clad.errors import BusyError, EdgeCladError
from edge_clad.station import Station
from edge_clad.work import Progress

_NICENESS = 15
_REPORT_EVERY_S = 0.1

Kind = Literal["learn", "good", "defect"]
Gather = Callable[[ExitStack, Progress], Mapping[Path, str]]
"""Gives the job's photos, each with its name for people. What it puts on the stack is closed when the job ends."""


@dataclass(frozen=True)
class Job:
    id: int
    kind: Kind
    """`good` and `defect` are corrections."""
    task: str
    state: Literal["running", "done", "failed", "cancelled"] = "running"
    stage: str = "Starting"
    done: int = 0
    total: int = 0
    result: Any = None
    """The lesson or, for a correction, each photo's new result."""
    error: str | None = None


class Jobs:
    """One at a time."""

    def __init__(self, station: Station) -> None:
        self._station, self._lock = station, threading.Lock()
        self.latest: Job | None = None
        self._process: BaseProcess | None = None
        self._thread: threading.Thread | None = None
        self._cancelled = threading.Event()

    def require_idle(self) -> None:
        if self.latest and self.latest.state == "running":
            raise BusyError(f"{self.latest.task!r} is being learned: wait for that job, or cancel it")

    def start(self, kind: Kind, task: str, gather: Gather, **options: Any) -> Job:
        with self._lock:
            self.require_idle()
            self.latest = job = Job(self.latest.id + 1 if self.latest else 1, kind, task)
            self._cancelled.clear()
            self._thread = threading.Thread(target=self._supervise, args=(job, gather, options), daemon=True)
            self._thread.start()
        return job

    def cancel(self) -> None:
        """The station stays as it was, unless the job had just been stored."""
        with self._lock:
            self._cancelled.set()
            if self._process:
                self._process.kill()
        if self._thread:
            self._thread.join()

    def _supervise(self, job: Job, gather: Gather, options: Mapping[str, Any]) -> None:
        def progress(stage: str, done: int, total: int) -> None:
            if self._cancelled.is_set():
                raise EdgeCladError("cancelled")
            self.latest = replace(job, stage=stage, done=done, total=total)

        try:
            with ExitStack() as stack:
                names = gather(stack, progress)
                ending = _renamed(self._run(job, list(names), options, progress), names)
        except Exception as error:
            ending = {"state": "failed", "error": str(error) or type(error).__name__}
        if self._cancelled.is_set() and ending["state"] != "done":
            ending = {"state": "cancelled"}
        self.latest = replace(job, stage="", **ending)

    def _run(self, job: Job, photos: list[Path], options: Mapping[str, Any], progress: Progress) -> dict[str, Any]:
        context, station = multiprocessing.get_context("spawn"), self._station
        reports, reporter = context.Pipe(duplex=False)
        arguments = (reporter, station.home, station.device, station.threads, job, photos, options)
        process = context.Process(target=_work, args=arguments, daemon=True)
        with self._lock, reporter:
            process.start()
            self._process = process
        try:
            with reports:
                while isinstance(report := reports.recv(), tuple):
                    progress(*report)
            return report
        except EOFError:
            raise EdgeCladError("the learning process died, perhaps for lack of memory: see the server's log") from None
        finally:
            process.kill()
            process.join()


def _work(
    reporter: Connection,
    home: Path,
    device: Profile,
    threads: int,
    job: Job,
    photos: list[Path],
    options: dict[str, Any],
) -> None:
    os.nice(_NICENESS)
    # torch's idle threads would else spin on the cores that inspection needs.
    os.environ.setdefault("OMP_WAIT_POLICY", "PASSIVE")
    station, next_report = Station(home, device, threads), 0.0

    def progress(stage: str, done: int, total: int) -> None:
        nonlocal next_report
        if time.monotonic() >= next_report or done == total:
            reporter.send((stage, done, total))
            next_report = time.monotonic() + _REPORT_EVERY_S

    try:
        if job.kind == "learn":
            result: Any = asdict(station.learn(job.task, photos, progress=progress, **options))
        else:
            result = [each.as_dict() for each in station.correct(job.task, photos, job.kind, progress)]
        reporter.send({"state": "done", "result": result})
    except EdgeCladError as error:
        reporter.send({"state": "failed", "error": str(error)})


def _renamed(value: Any, names: Mapping[Path, str]) -> Any:
    """With the names that people know in place of the temporary files'."""
    if isinstance(value, dict):
        return {key: _renamed(each, names) for key, each in value.items()}
    if isinstance(value, list | tuple):
        return [_renamed(each, names) for each in value]
    for path, name in names.items() if isinstance(value, str) else ():
        value = value.replace(str(path), name)
    return value
