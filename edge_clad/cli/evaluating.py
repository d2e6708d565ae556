"""The command that measures a station on labelled photos."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from edge_clad.cli import terminal
from edge_clad.cli.options import Json, Place

if TYPE_CHECKING:
    from edge_clad.evaluation.evaluate import Evaluation, Scores


def evaluate(
    place: Place,
    dataset: Annotated[Path, typer.Argument(help="One product in MVTec's layout, or a folder of them.")],
    task: Annotated[str | None, typer.Option(metavar="NAME", help="The product, if not the folder's name.")] = None,
    as_json: Json = False,
) -> None:
    """Measure the station on labelled test photos. It learns nothing from them.

    Example: edge-clad evaluate mvtec/bottle
    """
    with terminal.progress_bars() as progress:
        evaluation = place.open().evaluate(dataset, task, progress)
    terminal.show(evaluation, as_json, show_evaluation)


def show_evaluation(evaluation: "Evaluation") -> None:
    def row(scores: "Scores") -> list[str]:
        measures = (scores.pixel_f1, scores.pixel_ap, scores.aupro, scores.image_auroc)
        return [
            scores.task,
            *("-" if value is None else f"{value:.3f}" for value in measures),
            f"{scores.false_rejects}/{scores.good}",
            f"{scores.missed_defects}/{scores.defective}",
        ]

    rows = [*evaluation.tasks, *([evaluation.overall] if len(evaluation.tasks) > 1 else [])]
    terminal.show_table(
        ("Task", "Pixel F1", "Pixel AP", "AUPRO", "Image AUROC", "False rejects", "Missed defects"), map(row, rows)
    )
    if evaluation.not_learned:
        terminal.say(f"Not learned, so left out: {', '.join(evaluation.not_learned)}")


COMMANDS = (evaluate,)
