"""What people read. Rich is imported only where it is used, since `inspect` must start quickly."""

from __future__ import annotations

import json
import re
import sys
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, nullcontext
from dataclasses import asdict
from typing import TYPE_CHECKING, Any, TextIO

from edge_clad.sizes import format_size
from edge_clad.work import Progress

if TYPE_CHECKING:
    from edge_clad.diagnosis.doctor import Finding
    from edge_clad.results import Inspection, Lesson, Status, Storage, TaskStatus

_CONTROLS = re.compile(r"[\x00-\x1f\x7f-\x9f]")
_SHOWN_REGIONS = 5
_ENOUGH_CALIBRATION_PHOTOS = 15


def say(line: str, to: TextIO | None = None) -> None:
    """One line, whatever a file's name holds."""
    to = to or sys.stdout
    text = _CONTROLS.sub(lambda match: repr(match[0])[1:-1], line)
    print(text.encode(to.encoding, "backslashreplace").decode(to.encoding), file=to, flush=True)


def show(report: Any, as_json: bool, for_people: Callable[[Any], None]) -> None:
    """`report` is a dataclass."""
    if as_json:
        say(json.dumps(asdict(report)))
    else:
        for_people(report)


def confirm(question: str) -> bool:
    print(f"{question} [y/N] ", end="", file=sys.stderr, flush=True)
    return sys.stdin.readline().strip().lower() in ("y", "yes")


def describe(result: Inspection, written: Mapping[str, str | None]) -> str:
    if result.error:
        return f"{result.image}: ERROR  {result.error}"
    parts = [f"{result.image}: {result.verdict.upper()}", result.task or "no known product"]
    if result.task != result.recognised:
        parts.append(f"but this is {result.recognised or 'no known product'}")
    parts.append(f"score {result.score:.2f} (threshold {result.threshold:.2f})")
    if result.reason:
        parts.append(f"reason: {result.reason}")
    if len(result.parts) > 1:
        parts.append("parts: " + ", ".join(each.verdict for each in result.parts))
    if result.regions:
        boxes = [f"{each.width}x{each.height} at ({each.x}, {each.y})" for each in result.regions[:_SHOWN_REGIONS]]
        more = len(result.regions) - len(boxes)
        parts.append("regions: " + ", ".join(boxes) + (f" and {more} more" if more else ""))
    return "  ".join([*parts, *(f"-> {path}" for path in written.values() if path)])


def show_lesson(lesson: Lesson) -> None:
    task = lesson.task
    if lesson.is_blind:
        say(lesson.sensitivity)
    for name, reason in lesson.left_out_because.items():
        say(f"Left out {name}: {reason}.")
    if lesson.shrunk_to_fit:
        say(f"To fit the RAM budget it was planned with smaller caches, for {format_size(lesson.planned_peak_bytes)}.")
    say(f"Learned {task.name} from {lesson.photos_used} photos in {lesson.seconds:.0f} s.")
    say(lesson.finding)
    before = "" if lesson.threshold_before is None else f" (it was {lesson.threshold_before:.2f})"
    say(f"Threshold {task.threshold:.2f}{before}, from {task.calibration_photos} parts, each scored as if it were new.")
    say(f"Those alone show, with 95% confidence, a false-reject rate of at most {task.false_rejects_at_most:.0%}.")
    if task.calibration_photos < _ENOUGH_CALIBRATION_PHOTOS:
        say("A threshold from so few is a rough guess: learn again with more photos, 20 or more in all.")
    if not lesson.is_blind:
        say(lesson.sensitivity)
    say(f"One patch covers {lesson.patch_px:.0f} source pixels across. For far smaller defects, use --tiles.")


def show_cost(before: TaskStatus, after: TaskStatus) -> None:
    say(
        f"Threshold {after.threshold:.2f} (it was {before.threshold:.2f}). Expect {after.expected_false_rejects:.1%} "
        f"of good parts to be rejected (it was {before.expected_false_rejects:.1%})."
    )


def show_missed_defects(status: Status) -> None:
    for task in status.tasks:
        if task.missed_defects:
            cause = "the threshold was set by hand" if task.false_rejects is None else "they score like good parts"
            say(
                f"{task.missed_defects} of {task.name}'s {task.confirmed_defects} confirmed defect(s) would pass: "
                f"{cause}. Lower the threshold, use --tiles, or roll back."
            )


def show_status(status: Status) -> None:
    say(f"Station {status.home}, device {status.device}")
    if status.tasks:
        say(f"Preset {status.preset}, {status.precision}, {status.replay.codec} replay")
        if status.provider:
            say("; ".join([f"Runs on {status.provider}", *(f"passed over {each}" for each in status.passed_over)]))
        show_table(
            ("Task", "Judges", "Photos", "Threshold", "False rejects", "Samples", "Replay"),
            (
                (
                    task.name,
                    "parts" if task.located else "frames",
                    str(task.photos),
                    f"{task.threshold:.2f}",
                    f"{_aim(task)}, at most {task.false_rejects_at_most:.0%}",
                    str(task.samples),
                    format_size(task.replay_bytes),
                )
                for task in status.tasks
            ),
        )
        if not all(task.located for task in status.tasks):
            say("To judge parts instead of whole frames, learn that product with --locate on and new photos.")
        show_missed_defects(status)
    else:
        say("No product yet: run `edge-clad learn --task NAME FOLDER`")
    say(f"Replay {status.replay.used_bytes:,} of {status.replay.budget_bytes:,} bytes")
    if status.last_change:
        say(f"Rollback would undo: {status.last_change.summary}")


def show_storage(storage: Storage) -> None:
    limit = "with no limit" if storage.limit_bytes is None else f"of {format_size(storage.limit_bytes)}"
    taken = {
        "models": storage.model_bytes,
        "replay": storage.replay_bytes,
        "undo": storage.undo_bytes,
        "history": storage.history_bytes,
        "log": storage.log_bytes,
        "MQTT outbox": storage.outbox_bytes,
        "other": storage.other_bytes,
    }
    parts = ", ".join(f"{name} {format_size(size)}" for name, size in taken.items() if size)
    say(f"Stored {format_size(storage.used_bytes)} {limit}{parts and ': '}{parts}")


def show_finding(finding: Finding) -> None:
    remedy = f" -> {finding.remedy}" if finding.remedy else ""
    say(f"{finding.level.upper():5}  {finding.check:11}  {finding.detail}{remedy}")


@contextmanager
def progress_bars() -> Iterator[Progress]:
    """A bar with the time left for each stage, on stderr. A log gets one line for each stage instead."""
    from rich import console, progress

    screen = console.Console(stderr=True)
    columns = (
        progress.BarColumn(),
        progress.MofNCompleteColumn(),
        progress.TimeRemainingColumn(elapsed_when_finished=True),
    )
    bars = progress.Progress(
        progress.TextColumn("{task.description}", markup=False),
        *columns,
        console=screen,
        refresh_per_second=4,
        redirect_stdout=False,
        disable=not screen.is_terminal,
    )
    stages: dict[str, progress.TaskID] = {}

    def report(stage: str, done: int, total: int) -> None:
        if stage not in stages:
            stages[stage] = bars.add_task(stage, total=total)
            if bars.disable:
                say(f"{stage}...", to=sys.stderr)
        bars.update(stages[stage], completed=done)

    with bars if screen.is_terminal else nullcontext():
        yield report


def _aim(task: TaskStatus) -> str:
    return "no aim" if task.false_rejects is None else f"aim {task.false_rejects * 100:g}%"


def show_table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> None:
    from rich import box, console, table

    grid = table.Table(*(table.Column(title, overflow="fold") for title in header), box=box.SIMPLE_HEAD, pad_edge=False)
    for row in rows:
        grid.add_row(*row)
    console.Console(markup=False, emoji=False, highlight=False).print(grid)
