"""The tables of docs/scaling.md."""

import json
from statistics import median
from typing import Any

from benchmarks.markdown import Rows, megabytes
from benchmarks.measure import RESULTS

_CODECS = ("webp", "raw", "scale")

Cell = dict[str, Any]


def _cells(size: str) -> list[Cell]:
    cells = [json.loads(path.read_text()) for path in (RESULTS / "life").glob(f"{size}-*B.json")]
    return sorted(cells, key=lambda cell: (_CODECS.index(cell["replay"]), -cell["budget_bytes"]))


def _share(count: int, total: int) -> str:
    return f"{count} of {total} ({count / total:.1%})"


def _errors(counts: dict[str, Any]) -> list[Any]:
    wrong = _share(counts["false_rejects"], counts["good"]), _share(counts["missed_defects"], counts["defective"])
    return [*wrong, counts["image_auroc"]]


def _flips(cell: Cell, key: str = "flips") -> str:
    return _share(cell[key], cell["at_the_end"]["good"] + cell["at_the_end"]["defective"])


def _on_newest(cell: Cell) -> str:
    return f"{cell['on_newest_network']} of {cell['done']['learn']}"


def _cost(cell: Cell) -> str:
    return "{:.2f}x".format(cost["last"] / cost["second"]) if (cost := cell.get("learn_cpu_s")) else ""


def _further_mb(cell: Cell) -> str:
    sizes = cell["model_bytes"]
    return f"{(sizes[-1] - sizes[0]) / (len(sizes) - 1) / 1e6:.2f} MB"


def life_verdicts() -> Rows:
    (cell,) = _cells("fast")
    yield "", "False rejects", "Missed defects", "Image AUROC"
    yield "Every batch, when it was new", *_errors(cell["when_learned"])
    yield "Every batch, at the end", *_errors(cell["at_the_end"])
    yield "Each product's first batch, at the end", *_errors(cell["first_batches"])


def life_targets() -> Rows:
    (cell,) = _cells("fast")
    seconds = "{last:.1f} s against {second:.1f} s".format(**cell["learn_cpu_s"])
    yield "", "Measured", "Target"
    yield "Flips", _flips(cell), "under 1%"
    yield "Flips after a product's own last change", _flips(cell, "flips_by_others"), ""
    yield "Verdicts that went from wrong to right", _flips(cell, "mended"), ""
    yield "Products on the newest network", _on_newest(cell), "nine in ten"
    yield "CPU time of the fiftieth `learn` against the second", f"{_cost(cell)}: {seconds}", "at most 1.3x"
    yield "Models for each further product", _further_mb(cell), "at most 0.5 MB"
    yield "All that is stored", megabytes(cell["storage"]["used_bytes"]), ""


def codecs() -> Rows:
    yield (
        *("Codec", "Budget", "Products", "Samples each", "False rejects", "Missed defects", "Image AUROC", "Flips"),
        *("On the newest network", "Stored", "Fiftieth `learn`"),
    )
    for cell in _cells("small"):
        budget_kib = cell["budget_bytes"] / 1024
        yield (
            f"`{cell['replay']}`",
            f"{budget_kib:g} KiB" if budget_kib < 1024 else f"{budget_kib / 1024:g} MiB",
            cell["done"]["learn"],
            f"{median(cell['samples']):g}",
            *_errors(cell["at_the_end"]),
            _flips(cell),
            _on_newest(cell),
            megabytes(cell["storage"]["used_bytes"]),
            _cost(cell),
        )


TABLES = {each.__name__: each for each in (life_verdicts, life_targets, codecs)}
