"""A folder of raw results: one JSON file for each cell."""

import json
from collections.abc import Sequence
from dataclasses import replace
from itertools import takewhile
from pathlib import Path
from typing import Any

from benchmarks.papers.cells import Cell

# Differences in F1 this small are within the spread between seeds.
ELBOW_F1 = 0.01


class Results:
    def __init__(self, folder: Path) -> None:
        self.files: dict[str, dict[str, Any]] = {
            path.stem: json.loads(path.read_text()) for path in sorted(folder.glob("*.json"))
        }

    @property
    def title(self) -> str:
        """Every table's corner names its size and data."""
        run = next(iter(self.files.values()))["run"]
        return f"{run['size']} size; {len(run['photos'])} products of {run['data']}"

    def of(self, cell: Cell) -> dict[str, Any]:
        """Empty if the cell has not run."""
        return self.files.get(cell.name, {})

    def seeds(self, cell: Cell) -> list[dict[str, Any]]:
        runs = (self.of(replace(cell, seed=seed)) for seed in range(10))
        return [run for run in runs if "f1" in run]

    def elbow(self, sweep: Sequence[Cell]) -> Cell | None:
        """The first cell of a sweep that is as good as its best. None until those before it have run."""
        f1 = {cell: self.of(cell)["f1"] for cell in sweep if "f1" in self.of(cell)}
        return next(
            (cell for cell in takewhile(self.of, sweep) if cell in f1 and f1[cell] >= max(f1.values()) - ELBOW_F1), None
        )
