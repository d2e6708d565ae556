"""Learning in a process of its own: inspection goes on meanwhile, and its memory is freed when it ends."""

import json
import multiprocessing
import os
import threading
import time
from collections.abc import Callable, Mapping
from contextlib import ExitStack, suppress
from dataclasses import asdict, dataclass, replace
from multiprocessing.connection import Connection
from multiprocessing.process import BaseProcess
from pathlib import Path
from typing import Any, Literal

from edge_clad.devices.profiles import Profile
from edge_clad.errors import BusyError, EdgeCladError
from edge_clad.station import Station
from edge_clad.storage.files import replacing
from edge_clad.work import Progress

_REPORT_EVERY_S = 0.1

Kind = Literal["learn", "good", "defect"]
Gather = Callable[[ExitStack, Progress], tuple[list[Path], Mapping[Path, str]]]
"""Gives the job's photos, and every file's name for people. What it puts on the stack is closed when the job ends."""


@dataclass(frozen=True)
class Job:
    id: int
    kind: Kind
    """`good` and `defect` are corrections."""
    task: str
    state: Literal["running", "done", "failed", "cancelled", "lost"] = "running"
    """It is `lost` if the station stopped while it ran."""
    stage: str = "Starting"
    done: int = 0
    total: int = 0
    fraction: float = 0.0
    """Of the whole job. It is a rough guess, and never falls."""
    result: Any = None
    """The lesson or, for a correction, each photo's new result."""
    error: str | None = None
    change: str | None = None
    """The id of the change that it made, as `rollback` names it."""


class Jobs:
    """One at a time. A note on disk says which one runs, so that a restart can tell that it was lost."""

    def __init__(self, station: Station, nice: int) -> None:
        self._station, self._nice, self._lock = station, nice, threading.Lock()
        self._note = station.home / "job.json"
        self.latest = self._lost_job()
        self._process: BaseProcess | None = None
        self._thread: threading.Thread | None = None
        self._cancelled, self._is_closing = threading.Event(), False

    def require_idle(self) -> None:
        if self.latest and self.latest.state == "running":
            raise BusyError(f"{self.latest.task!r} is being learned: wait for that job, or cancel it")

    def start(
        self, kind: Kind, task: str, gather: Gather, on_done: Callable[[], object] = lambda: None, **options: Any
    ) -> Job:
        with self._lock:
            self.require_idle()
            job = Job(max(time.time_ns() // 10**6, self.latest.id + 1 if self.latest else 0), kind, task)
            self._note.parent.mkdir(parents=True, exist_ok=True)
            with replacing(self._note) as file:
                file.write(json.dumps({"id": job.id, "kind": kind, "task": task}).encode())
            self.latest = job
            self._cancelled.clear()
            self._thread = threading.Thread(target=self._supervise, args=(job, gather, options, on_done), daemon=True)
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

    def close(self) -> None:
        """A job that this cuts short is lost, since nobody cancelled it."""
        self._is_closing = True
        self.cancel()

    def _lost_job(self) -> Job | None:
        try:
            job = Job(**json.loads(self._note.read_bytes()))
        except (OSError, ValueError, TypeError):
            return None
        return replace(job, state="lost", stage="", error="the station stopped before this job ended: start it again")

    def _supervise(self, job: Job, gather: Gather, options: Mapping[str, Any], on_done: Callable[[], object]) -> None:
        overall = _OverallProgress()

        def progress(stage: str, done: int, total: int) -> None:
            if self._cancelled.is_set():
                raise EdgeCladError("cancelled")
            self.latest = replace(job, stage=stage, done=done, total=total, fraction=overall(stage, done, total))

        try:
            with ExitStack() as stack:
                photos, names = gather(stack, progress)
                ending = renamed(self._run(job, photos, options, progress), names)
            if ending["state"] == "done":
                on_done()
        except Exception as error:
            ending = {"state": "failed", "error": str(error) or type(error).__name__}
        if self._cancelled.is_set() and ending["state"] != "done":
            ending = {"state": "cancelled"}
        if not (self._is_closing and ending["state"] == "cancelled"):
            with suppress(OSError):
                self._note.unlink()
        self.latest = replace(job, stage="", **ending)

    def _run(self, job: Job, photos: list[Path], options: Mapping[str, Any], progress: Progress) -> dict[str, Any]:
        context, station = multiprocessing.get_context("spawn"), self._station
        reports, reporter = context.Pipe(duplex=False)
        arguments = (reporter, station.home, station.device, station.threads, self._nice, job, photos, options)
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


class _OverallProgress:
    """Which stages will come is not known, so each takes a share of what is left, and training a large one."""

    def __init__(self) -> None:
        self._stage, self._start, self._fraction = "", 0.0, 0.0

    def __call__(self, stage: str, done: int, total: int) -> float:
        if stage != self._stage:
            self._stage, self._start = stage, self._fraction
        share = 0.7 if stage.startswith("Training") else 0.15
        self._fraction = max(self._fraction, self._start + (1 - self._start) * share * min(1, done / max(1, total)))
        return self._fraction


def _work(
    reporter: Connection,
    home: Path,
    device: Profile,
    threads: int,
    nice: int,
    job: Job,
    photos: list[Path],
    options: dict[str, Any],
) -> None:
    os.nice(nice)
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
            lesson = station.learn(job.task, photos, progress=progress, **options)
            result: Any = {key: value for key, value in asdict(lesson).items() if key != "sheet"}
        else:
            result = [each.as_dict() for each in station.correct(job.task, photos, job.kind, progress)]
        change = station.status(prove=False).last_change
        reporter.send({"state": "done", "result": result, "fraction": 1.0, "change": change and change.id})
    except EdgeCladError as error:
        reporter.send({"state": "failed", "error": str(error)})


def renamed(value: Any, names: Mapping[Path, str]) -> Any:
    """With the names that people know in place of the temporary files'."""
    if isinstance(value, dict):
        return {renamed(key, names): renamed(each, names) for key, each in value.items()}
    if isinstance(value, list | tuple):
        return [renamed(each, names) for each in value]
    for path, name in names.items() if isinstance(value, str) else ():
        value = value.replace(str(path), name)
    return value
