"""The acceptance report: an evaluation as one HTML file, for people to read and sign."""

import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from datetime import datetime
from statistics import fmean

import numpy as np
from markupsafe import Markup

from edge_clad.evaluation.acceptance import Check, false_rejects, missed_by_kind, missed_defects
from edge_clad.evaluation.evaluate import Evaluation, JudgedPhoto, Scores
from edge_clad.imaging.files import read_image
from edge_clad.imaging.views import resize
from edge_clad.printable.charts import Axis, line_chart
from edge_clad.printable.html import columns, document, figures, paragraph, picture, section, table
from edge_clad.results import Inspection

_PICTURE_PX = 384
_CURVE_POINTS = 200
_BOUNDS = (
    "A false reject is a good part that did not pass. A missed defect is a bad part that passed. “At most” is the "
    "highest true rate that these counts leave possible, with 95% confidence, provided that no two photos show the "
    "same part, that the parts are typical of the line, and that the station has not learned from them."
)


def acceptance_report(
    evaluation: Evaluation, checks: Sequence[Check], facts: Mapping[str, str], inspect: Callable[[str], Inspection]
) -> bytes:
    """`facts` say what was tested. `inspect` gives the wrong verdicts' heat maps, which an evaluation does not keep."""
    overall, made = evaluation.overall, datetime.now().astimezone().strftime("%Y-%m-%d %H:%M %z")
    headline = {"False rejects": false_rejects(overall), "Missed defects": missed_defects(overall)}
    outcome = {"Limits": "Met" if all(each.is_met for each in checks) else "NOT MET"} if checks else {}
    left_out = ", ".join(evaluation.not_learned)
    return document(
        "Acceptance report",
        paragraph(" · ".join(f"{label}: {text}" for label, text in {**facts, "Made": made}.items())),
        figures({**outcome, **headline}),
        *(paragraph(str(check)) for check in checks),
        table(
            ("Product", "Model", "False rejects", "At most", "Missed defects", "At most", "Image AUROC"),
            (_summary(scores, evaluation) for scores in evaluation.tasks),
        ),
        paragraph(_BOUNDS),
        *([paragraph(f"Not learned, and so not tested: {left_out}.")] if left_out else []),
        *(block for scores in evaluation.tasks for block in _product(scores.task, evaluation, inspect)),
        section("Sign-off", table(("Name", "Role", "Date", "Signature"), [["\N{NO-BREAK SPACE}"] * 4] * 2)),
    )


def _summary(scores: Scores, evaluation: Evaluation) -> list[object]:
    models = {each.model for each in evaluation.photos if each.taken_for == scores.task and each.model}
    tallies = (cell for tally in (false_rejects(scores), missed_defects(scores)) for cell in (tally, tally.at_most))
    auroc = "-" if scores.image_auroc is None else f"{scores.image_auroc:.3f}"
    return [scores.task, ", ".join(sorted(models)) or "-", *map(str, tallies), auroc]


def _product(task: str, evaluation: Evaluation, inspect: Callable[[str], Inspection]) -> Iterator[Markup]:
    photos = [each for each in evaluation.photos if each.task == task]
    if kinds := missed_by_kind(evaluation, task):
        rows = ((kind, str(tally), tally.at_most) for kind, tally in kinds.items())
        yield section(f"{task}: misses by kind of defect", table(("Kind", "Missed", "At most"), rows))
    if thresholds := [each.threshold for each in photos if each.taken_for == task]:
        advice = "A part passes if its score is at or under the threshold. If you move it, test again on other photos."
        yield section(f"{task}: other thresholds", paragraph(advice), _curves(photos, thresholds[0]))
    for title, is_bad in (("missed defects", True), ("false rejects", False)):
        if wrong := [each for each in photos if each.is_wrong and (each.kind is not None) == is_bad]:
            folder = os.path.commonpath([os.path.dirname(each.path) for each in photos])
            # The clearest mistakes come first.
            wrong.sort(key=lambda each: each.score, reverse=not is_bad)
            pictures = [_picture(each, inspect(each.path), folder) for each in wrong]
            pairs = (columns(*pictures[at : at + 2]) for at in range(0, len(pictures), 2))
            yield section(f"{task}: {title} ({len(wrong)})", *pairs)


def _curves(photos: Sequence[JudgedPhoto], threshold: float) -> Markup:
    good, bad = ([each for each in photos if (each.kind is not None) == is_bad] for is_bad in (False, True))
    scores = [each.score for each in photos]
    # A few gross defects would squeeze all that matters into a corner.
    low, high = 0.9 * min(*scores, threshold), 1.1 * max(threshold, min(max(scores), 3 * threshold))
    steps = sorted([*np.linspace(low, high, _CURVE_POINTS).tolist(), threshold])
    series = {
        name: [(step, 100 * fmean(each.passes(step) == is_bad for each in group)) for step in steps]
        for name, group, is_bad in (("False rejects", good, False), ("Missed defects", bad, True))
        if group
    }
    rates = Axis("Share of good or of bad parts", "{:g}%".format, low=0, high=100)
    return line_chart(series, Axis("Threshold", low=low, high=high), rates, {f"now {threshold:.2f}": threshold})


def _picture(photo: JudgedPhoto, inspection: Inspection, folder: str) -> Markup:
    """The photo beside its heat map, which may hide the very defect."""
    scale = min(1, _PICTURE_PX / max(inspection.height, inspection.width))
    size = max(1, round(inspection.height * scale)), max(1, round(inspection.width * scale))
    pair = np.hstack([resize(each, *size) for each in (read_image(photo.path), inspection.overlay(photo.path))])
    verdict = photo.verdict + (f" ({photo.reason})" if photo.reason else "")
    verdict += "" if photo.taken_for == photo.task else f", taken for {photo.taken_for or 'no known product'}"
    caption = f"{os.path.relpath(photo.path, folder)}\n{verdict}, score {photo.score:.2f} against {photo.threshold:.2f}"
    return picture(pair, caption)
