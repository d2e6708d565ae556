"""The paper's Figures 5 to 7, and our sweeps."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from statistics import fmean

from matplotlib.axes import Axes
from matplotlib.figure import Figure

from benchmarks.papers import cells
from benchmarks.papers.cells import Cell
from benchmarks.papers.results import Results
from benchmarks.papers.tables import DETECTORS, MEMORIES, budget_label

_COMPRESSED = {"cae": "cae", "vae": "vae"}


def draw_figures(results: Results, folder: Path) -> None:
    def by_memory(detectors: Sequence[str]) -> dict[str, dict[str, Cell]]:
        panels = {MEMORIES[memory]: dict.fromkeys(detectors, memory) for memory in ("single", "unlimited", "forty")}
        panels["compressed replay"] = {detector: _COMPRESSED.get(detector, "scale") for detector in detectors}
        return {
            title: {DETECTORS[d]: cells.clad_cell(d, memory) for d, memory in row.items()}
            for title, row in panels.items()
        }

    by_length = {
        title: {
            MEMORIES[memory]: Cell("sr", memory, longer=longer)
            for memory in ("single", "unlimited", "forty", "degenerative", "scale")
        }
        for title, longer in (("SR, usual training", False), ("SR, 5/3 as long", True))
    }
    figures = {
        "figure-5": _curves(results, by_memory(list(DETECTORS)), "f1_matrix", "Average pixel F1"),
        "figure-6": _curves(results, by_memory(list(DETECTORS)[:3]), "fid_matrix", "Average FID"),
        "figure-7": _curves(results, by_length, "fid_matrix", "Average FID"),
        "sweeps": _sweeps(results),
    }
    folder.mkdir(parents=True, exist_ok=True)
    for name, figure in figures.items():
        figure.suptitle(results.title, fontsize="medium")
        figure.savefig(folder / f"{name}.png", dpi=90)


def _curves(results: Results, panels: Mapping[str, Mapping[str, Cell]], matrix: str, label: str) -> Figure:
    figure = Figure(figsize=(11, 3.3), layout="constrained")
    for axes, (title, lines) in zip(figure.subplots(1, len(panels), sharey=True), panels.items(), strict=True):
        for name, cell in lines.items():
            rows = results.of(cell).get(matrix, [])
            axes.plot([len(row) for row in rows], [fmean(row) for row in rows], ".-", label=name)
        axes.set(title=title, xlabel="Products learned")
        axes.grid(alpha=0.3)
    figure.axes[0].set_ylabel(label)
    figure.legend(*axes.get_legend_handles_labels(), loc="outside right center")
    return figure


def _sweeps(results: Results) -> Figure:
    figure = Figure(figsize=(10, 3.3), layout="constrained")

    def line(axes: Axes, xs: Sequence[int], ticks: Sequence[str], sweep: Sequence[Cell], codec: str) -> None:
        f1 = [results.of(cell).get("f1", float("nan")) for cell in sweep]
        axes.plot(xs, f1, f"C{cells.CODECS.index(codec)}.-", label=codec)
        if elbow := results.elbow(sweep):
            axes.plot(xs[sweep.index(elbow)], f1[sweep.index(elbow)], "ks", fillstyle="none", markersize=10)
        axes.set_xscale("log")
        axes.set_xticks(xs, ticks)
        axes.minorticks_off()
        axes.grid(visible=True, alpha=0.3)

    budgets, sides = figure.subplots(1, 2, sharey=True)
    for codec in cells.CODECS:
        line(budgets, cells.BUDGETS, [*map(budget_label, cells.BUDGETS)], cells.budget_sweep(codec), codec)
    line(sides, cells.THUMBNAILS_PX, [*map(str, cells.THUMBNAILS_PX)], cells.thumbnail_sweep(), "scale")
    budgets.set(ylabel="Pixel F1, feature detector", xlabel="Replay budget (a square marks the elbow)")
    sides.set(xlabel="Thumbnail side in pixels, at 1 MiB")
    budgets.set_ylim(0, 1.2 * budgets.get_ylim()[1])  # Left to itself, the axis would make much of noise.
    budgets.legend()
    return figure
