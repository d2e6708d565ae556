"""The tables of docs/papers.md, with the papers' figures beside ours."""

from collections.abc import Callable, Iterable, Sequence
from functools import partial
from statistics import fmean, pstdev
from typing import Any

from benchmarks.markdown import Rows, megabytes
from benchmarks.papers import cells, published
from benchmarks.papers.cells import Cell
from benchmarks.papers.published import Figure
from benchmarks.papers.results import Results

DETECTORS = {"cae": "CAE", "vae": "VAE", "sr": "SR", "pixels": "Inpaint, pixels", "features": "Inpaint, features"}
MEMORIES = {
    "single": "one model a task",
    "none": "fine-tuning",
    "unlimited": "unlimited replay",
    "forty": "40 raw images",
    "generative": "generative replay",
    "cae": "CAE latents",
    "vae": "VAE latents",
    "scale": "SCALE",
    "degenerative": "degenerative SCALE",
}


def budget_label(budget_bytes: int) -> str:
    return f"{budget_bytes / 2**20:g} MiB" if budget_bytes >= 2**20 else f"{budget_bytes >> 10} KiB"


def _figure(value: float, forgetting_percent: float | None, digits: int) -> str:
    return f"{value:.{digits}f}" + ("" if forgetting_percent is None else f" ({round(forgetting_percent)}%)")


def _ours(results: Results, cell: Cell, measure: str = "f1", paper: Figure | None = None) -> str:
    run, is_f1 = results.of(cell), measure == "f1"
    if run.get(measure) is None:
        return "does not fit" if "refused" in run else "not run"
    forgetting = None if cell.memory == "single" else run["forgetting" if is_f1 else "fid_forgetting"]
    ours = _figure(run[measure], None if forgetting is None else 100 * forgetting, 3 if is_f1 else 0)
    return f"{ours} *{_figure(*paper, 2 if is_f1 else 0)}*" if paper else ours


def _grid(memories: Iterable[str], detectors: Sequence[str], measure: str, results: Results) -> Rows:
    paper, planned = published.F1 if measure == "f1" else published.FID, cells.clad_cells()
    yield results.title, *map(DETECTORS.get, detectors)
    for memory in memories:
        row = (cells.clad_cell(detector, memory) for detector in detectors)
        shown = (_ours(results, each, measure, paper.get((each.detector, memory))) * (each in planned) for each in row)
        yield MEMORIES[memory], *shown


def _table4(results: Results) -> Rows:
    yield results.title, "Compression factor", "Samples held", "FID"
    titles = MEMORIES | {"forty": "Inpaint's own restoration", "raw": "`raw`", "webp": "`webp`"}
    for cell in cells.compression_cells():
        run, (factor, fid) = results.of(cell), published.COMPRESSION.get(cell.memory, (0, 0))
        ours = f"{run['compression']:.1f}" + f" *{factor}*" * bool(factor) if run else ""
        shown = _ours(results, cell, "fid", (fid, None) if fid else None)
        yield titles[cell.memory], ours, run.get("samples", ""), shown


def _table6(results: Results) -> Rows:
    yield results.title, "Usual training", "Above unlimited", "5/3 as long", "Above unlimited"
    for memory, longer_figure in published.FID_LONGER.items():
        row = [MEMORIES[memory]]
        for longer, paper in ((False, published.FID["sr", memory]), (True, longer_figure)):
            cell = Cell("sr", memory, longer=longer)
            fid, floor = (results.of(each).get("fid") for each in (cell, Cell("sr", "unlimited", longer=longer)))
            above = f"{fid / floor - 1:+.0%}" if fid and floor and memory not in ("single", "unlimited") else ""
            row += [_ours(results, cell, "fid", paper), above]
        yield row


def _memory(cell: Cell) -> str:
    return "none" if cell.memory == "none" else f"`{cell.memory}`, {budget_label(cell.budget_bytes)}"


def _template(results: Results) -> Rows:
    yield "Memory", "Samples", "False rejects", "Missed", "Image AUROC", "Pixel F1"
    for cell in cells.template_cells():
        run = results.of(cell)
        rates = (f"{run[key]:.1%}" if key in run else "" for key in ("false_rejects", "missed"))
        yield _memory(cell), run.get("samples", ""), *rates, run.get("image_auroc", ""), _ours(results, cell)


def _headline(results: Results) -> Rows:
    measures = ("Samples", "Seeds", "F1", "Forgetting", "Replay bytes", "Model bytes")
    yield results.title, "Memory", *measures, "Peak memory", "Learn", "Inspect"
    for cell in cells.headline_cells():
        row: list[Any] = [DETECTORS[cell.detector], _memory(cell)]
        if runs := results.seeds(cell):
            last, f1 = runs[-1], [run["f1"] for run in runs]
            row += [last["samples"], len(runs), f"{fmean(f1):.3f}" + f" ± {pstdev(f1):.3f}" * (len(runs) > 1)]
            row += [f"{fmean(run['forgetting'] for run in runs):.1%}", f"{last['replay_bytes']:,}"]
            row += [f"{last['model_bytes'] / 1e6:.1f} MB"]
        else:
            row += [_ours(results, cell), *[""] * (len(measures) - 1)]
        cost = results.files.get(f"costs-{cell.name}")
        timed = cost and (megabytes(cost["peak_bytes"]), f"{cost['seconds']:.0f} s", f"{cost['latency_ms']:.0f} ms")
        yield *row, *(timed or ["not run"] * 3)


def _scale(results: Results) -> Rows:
    yield results.title, *map(DETECTORS.get, cells.INPAINTERS)
    columns = [cells.scale_variants(detector) for detector in cells.INPAINTERS]
    for title in columns[-1]:
        yield title, *(_ours(results, column[title]) if title in column else "" for column in columns)


def lengths(studies: Sequence[Results]) -> Rows:
    """The pixel detector across studies that differ in their training."""
    compared = {"SCALE": Cell("pixels", "scale"), "40 raw images": cells.clad_cell("pixels", "forty")}
    yield "Inpaint, pixels; first seed", "Steps for each product", *compared
    for results in studies:
        steps = results.of(compared["SCALE"])["settings"]["steps"]
        yield results.title, f"{steps:,}", *(_ours(results, cell) for cell in compared.values())


def _sweep(results: Results, sweep: Sequence[Cell]) -> Iterable[str]:
    for cell in sweep:
        shown = _ours(results, cell) + (f", {run['samples']}" if "samples" in (run := results.of(cell)) else "")
        yield f"**{shown}**" if cell == results.elbow(sweep) else shown


def _budgets(results: Results) -> Rows:
    yield results.title, *map(budget_label, cells.BUDGETS)
    for codec in cells.CODECS:
        yield f"`{codec}`", *_sweep(results, cells.budget_sweep(codec))


def _thumbnails(results: Results) -> Rows:
    yield results.title, *(f"{side} px" for side in cells.THUMBNAILS_PX)
    yield "`scale`", *_sweep(results, cells.thumbnail_sweep())


def _recommendations(results: Results) -> Rows:
    budgets = (cells.TINY, cells.USUAL)
    yield results.title, *(f"{budget_label(budget)}: {what}" for budget in budgets for what in ("F1", "image AUROC"))
    for changes in cells.RECOMMENDATIONS:
        row = [", ".join(f'`{key} = "{value}"`' for key, value in changes.items()) or "the defaults"]
        for cell in (cells.recommended(changes, budget) for budget in budgets):
            row += [_ours(results, cell), results.of(cell).get("image_auroc", "")]
        yield row


def _mnist(results: Results) -> Rows:
    run = results.files.get("mnist", {})
    accuracies = run.get("accuracy", {})
    title = f"{run['run']['size']} size; 5,000 digits of MNIST" if run else "not run"
    yield title, *(f"{int(memory):,} held" for memory in accuracies.get("balanced", ()))
    for name, by_memory in accuracies.items():
        paper = [f" *{figure}*" for figure in published.MNIST.get(name, ())] or [""] * len(by_memory)
        ours = (f"{100 * fmean(runs):.1f} ± {100 * pstdev(runs):.1f}" for runs in by_memory.values())
        yield f"`{name}`", *map(str.__add__, ours, paper)


_TABLES: dict[str, Callable[[Results], Rows]] = {
    "template": _template,
    "headline": _headline,
    "scale": _scale,
    "budgets": _budgets,
    "thumbnails": _thumbnails,
    "table2": partial(_grid, list(MEMORIES)[:5], list(DETECTORS), "f1"),
    "table3": partial(_grid, list(MEMORIES)[:-1], list(DETECTORS)[:3], "fid"),
    "table4": _table4,
    "table5": partial(_grid, ("forty", *list(MEMORIES)[5:]), list(DETECTORS), "f1"),
    "table6": _table6,
    "recommendations": _recommendations,
    "mnist": _mnist,
}


def tables(results: Results) -> dict[str, Callable[[], Rows]]:
    return {name: partial(rows, results) for name, rows in _TABLES.items()}
