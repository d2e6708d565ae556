"""Run whichever of the papers' experiments have no result yet, then write their tables and figures."""

import argparse
import multiprocessing
import tempfile
from collections.abc import Callable, Sequence
from concurrent.futures import ProcessPoolExecutor
from contextlib import nullcontext
from dataclasses import dataclass
from fnmatch import fnmatch
from functools import partial
from pathlib import Path
from typing import Any

from benchmarks.feature_cache import cached_features
from benchmarks.markdown import table
from benchmarks.measure import DATA, save
from benchmarks.papers.cells import Cell, all_cells, headline_cells
from benchmarks.papers.costs import measure_costs
from benchmarks.papers.data import draw_dataset, stream_folders
from benchmarks.papers.figures import draw_figures
from benchmarks.papers.mnist import run_mnist
from benchmarks.papers.results import Results
from benchmarks.papers.run import run_cell
from benchmarks.papers.sheet import draw_sheet
from benchmarks.papers.sizes import SIZES, Size
from benchmarks.papers.tables import tables
from edge_clad.imaging.folders import list_images
from edge_clad.work import default_threads


@dataclass(frozen=True)
class _Study:
    size: Size
    folders: Sequence[Path]
    out: Path
    cache: Path
    threads: int

    def signature(self) -> dict[str, Any]:
        photos = {folder.name: len(list_images(folder / "train/good")) for folder in self.folders}
        return {"size": self.size.name, "data": self.folders[0].parent.name, "photos": photos}

    def cell(self, cell: Cell) -> None:
        with cached_features(self.cache) if cell.detector == "features" else nullcontext():
            result = run_cell(cell, self.size, self.folders, self.threads)
        self._save(cell.name, {"settings": cell.settings(self.size).model_dump(exclude_defaults=True), **result})

    def mnist(self) -> None:
        self._save("mnist", {"accuracy": run_mnist(self.size.mnist_runs, self.size.mnist_epochs, self.threads)})

    def costs(self, cell: Cell) -> None:
        self._save(f"costs-{cell.name}", measure_costs(cell, self.size, self.folders))

    def _save(self, name: str, result: dict[str, Any]) -> None:
        save(name, {"run": self.signature(), **result}, self.out)
        print(name, result.get("f1", ""), flush=True)


def _run_all(work: Sequence[Callable[[], None]], jobs: int) -> None:
    if jobs == 1:
        for each in work:
            each()
        return
    pool = ProcessPoolExecutor(jobs, multiprocessing.get_context("spawn"))
    try:
        for job in [pool.submit(each) for each in work]:
            job.result()
    finally:
        pool.shutdown(cancel_futures=True)


def main(argv: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--size", choices=SIZES, default="cpu")
    parser.add_argument("--steps", type=int, help="train the networks that work on pixels for so many, instead")
    parser.add_argument("--data", type=Path, help="MVTec AD, or products in its layout. smoke draws its own")
    parser.add_argument("--out", type=Path, help="default: runs/papers-SIZE-DATA")
    parser.add_argument("--only", nargs="+", default=["*"], metavar="GLOB", help="result names, such as 'pixels-*'")
    parser.add_argument("--jobs", type=int, default=1, help="cells at a time, which share the cores")
    arguments = parser.parse_args(argv)

    with tempfile.TemporaryDirectory() as scratch:
        size = SIZES[arguments.size].with_steps(arguments.steps) if arguments.steps else SIZES[arguments.size]
        data = arguments.data or (draw_dataset(Path(scratch, "drawn")) if arguments.size == "smoke" else DATA / "mvtec")
        folders = stream_folders(data.resolve())
        if len(folders) < 2:
            raise SystemExit(f"{data} holds one product, and a stream needs two")
        out = arguments.out or Path("runs", f"papers-{size.name}-{data.resolve().name}")
        study = _Study(size, folders, out, Path(scratch, "features"), max(1, default_threads() // arguments.jobs))
        done = Results(out).files
        if any(result["run"] != study.signature() for result in done.values()):
            raise SystemExit(f"{out} holds results of another size or other data: give another --out")

        def is_due(name: str) -> bool:
            return name not in done and any(fnmatch(name, pattern) for pattern in arguments.only)

        cells = [partial(study.cell, cell) for cell in all_cells(size.seeds) if is_due(cell.name)]
        _run_all([study.mnist, *cells] if is_due("mnist") else cells, arguments.jobs)
        for cell in headline_cells():
            if is_due(f"costs-{cell.name}"):
                study.costs(cell)

    if (results := Results(out)).files:
        draw_figures(results, report := out / "report")
        page = "".join(f"## {name}\n\n{table(rows())}\n" for name, rows in tables(results).items())
        (report / "tables.md").write_text(page)
        if is_due("sheet") and not (report / "codecs.jpg").exists():
            draw_sheet(size, default_threads(), report / "codecs.jpg")
        print(f"The tables and figures are in {report}")
