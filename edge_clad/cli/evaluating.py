"""The command that measures a station on labelled photos."""

import json
import os
from contextlib import nullcontext
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from edge_clad.cli import terminal
from edge_clad.cli.options import Json, StationOptions, parse_rate
from edge_clad.errors import EdgeCladError

if TYPE_CHECKING:
    from edge_clad.evaluation.evaluate import Evaluation, Scores


def evaluate(
    options: StationOptions,
    dataset: Annotated[
        Path, typer.Argument(help="A folder with good/ and bad/ (or ok/ and ng/), MVTec's layout, or a folder of such.")
    ],
    task: Annotated[str | None, typer.Option(metavar="NAME", help="The product, if not the folder's name.")] = None,
    out: Annotated[Path | None, typer.Option(metavar="FILE.html", help="Write an acceptance report.")] = None,
    max_false_rejects: Annotated[
        str | None, typer.Option(metavar="RATE", help="Exit 1 if more of a product's good parts fail, as 2%.")
    ] = None,
    max_missed: Annotated[
        str | None, typer.Option(metavar="RATE", help="Exit 1 if more of a product's bad parts pass, as 5%.")
    ] = None,
    as_json: Json = False,
) -> None:
    """Count false rejects and missed defects on labelled test photos. The station learns nothing from them.

    Example: edge-clad evaluate trial/ --max-false-rejects 2% --max-missed 5% --out report.html
    """
    from edge_clad.evaluation.acceptance import check_limits
    from edge_clad.evaluation.report import acceptance_report
    from edge_clad.storage.files import replacing

    limits = [None if text is None else _limit(text) for text in (max_false_rejects, max_missed)]
    if out and out.suffix.lower() not in (".html", ".htm"):
        raise EdgeCladError(f"the report is an HTML file: name it such as report.html, not {out}")
    station = options.open()
    # The file is opened first, so that a folder that cannot be written is found before the long run.
    with replacing(out) if out else nullcontext() as file, terminal.progress_bars() as progress:
        evaluation = station.evaluate(dataset, task, progress)
        checks = check_limits(evaluation, *limits)
        if file:
            facts = {"Station": station.device.station_name, "Photos": os.path.abspath(dataset)}
            file.write(acceptance_report(evaluation, checks, facts, station.inspect))
    if as_json:
        terminal.say(json.dumps(asdict(evaluation) | {"checks": [*map(asdict, checks)]}))
    else:
        show_evaluation(evaluation)
        for line in [*map(str, checks), *([f"Wrote {out}"] if out else [])]:
            terminal.say(line)
    raise typer.Exit(0 if all(check.is_met for check in checks) else 1)


def _limit(text: str) -> float:
    if not 0 <= (rate := parse_rate(text)) < 1:
        raise EdgeCladError(f"a limit cannot be {text}: give a rate under 100%, such as 2% or 0.02")
    return rate


def show_evaluation(evaluation: "Evaluation") -> None:
    from edge_clad.evaluation.acceptance import false_rejects, missed_by_kind, missed_defects

    def row(scores: "Scores") -> list[str]:
        measures = (scores.image_auroc, scores.pixel_f1, scores.pixel_ap, scores.aupro)
        return [
            scores.task,
            f"{scores.false_rejects}/{scores.good}",
            f"{scores.missed_defects}/{scores.defective}",
            *("-" if value is None else f"{value:.3f}" for value in measures),
        ]

    for name, tally in (("False rejects", false_rejects), ("Missed defects", missed_defects)):
        counted = tally(evaluation.overall)
        terminal.say(f"{name}: {counted}" + f", at most {counted.at_most} with 95% confidence" * bool(counted.total))
    rows = [*evaluation.tasks, *([evaluation.overall] if len(evaluation.tasks) > 1 else [])]
    terminal.show_table(
        ("Task", "False rejects", "Missed defects", "Image AUROC", "Pixel F1", "Pixel AP", "AUPRO"), map(row, rows)
    )
    for scores in evaluation.tasks:
        kinds = missed_by_kind(evaluation, scores.task).items()
        if missed := [f"{kind} {tally.wrong}/{tally.total}" for kind, tally in kinds if tally.wrong]:
            terminal.say(f"Missed of {scores.task}: {', '.join(missed)}")
    if evaluation.not_learned:
        terminal.say(f"Not learned, so left out: {', '.join(evaluation.not_learned)}")


COMMANDS = (evaluate,)
