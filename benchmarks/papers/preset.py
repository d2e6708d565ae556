"""The `paper` preset on the stream, as a user runs it: parts are located, and the shipped threshold gives verdicts."""

import argparse
import resource
import tempfile
from pathlib import Path

from benchmarks.markdown import Rows
from benchmarks.measure import DATA, load, save
from benchmarks.stream import run_stream
from edge_clad import Station
from edge_clad.evaluation.datasets import product_folders
from edge_clad.settings import DEFAULT_BUDGET_BYTES

_FORTY_BYTES = 1_850_000
"""About what 40 of the stream's views take under `raw`, which compresses them without loss."""

# By name: the row's title, the budget, and changes to the preset.
VARIANTS = {
    "scale": ("`paper`, with SCALE", DEFAULT_BUDGET_BYTES, ""),
    "forty": ("the same, with about 40 raw images", _FORTY_BYTES, 'replay = "raw"\ncheck_samples = 0'),
    "untrained": ("the same, with Pix2Pix untrained", DEFAULT_BUDGET_BYTES, "steps = 1\nscale_steps = 1"),
    "published": ("the method as published", DEFAULT_BUDGET_BYTES, 'pix2pix_as_published = true\nstrategy = "replay"'),
}


def measure(variant: str, data: Path) -> None:
    (_, budget_bytes, changes), folders = VARIANTS[variant], product_folders(data)
    with tempfile.TemporaryDirectory() as home:
        (config := Path(home, "settings.toml")).write_text(changes)
        options = ["--preset", "paper", "--budget", str(budget_bytes), "--config", str(config)]
        before = _children_seconds()
        result = run_stream(folders, Path(home), options, None, "edge_clad")
        result["cpu_seconds"] = (_children_seconds() - before) / len(folders)
        result["samples"] = sum(task.samples for task in Station.open(home).status(prove=False).tasks)
        if variant == "scale":
            result["dial"] = _at_other_rates(Station.open(home), data)
    result["peak_bytes"] = max(step["peak_bytes"] for step in result.pop("steps"))
    save(f"paper-{variant}", {"budget_bytes": budget_bytes, "settings": changes.splitlines(), **result})


def _at_other_rates(station: Station, data: Path) -> dict[float, dict[str, int]]:
    """The wrong verdicts, by the false-reject rate that is asked for."""
    photos, counts = station.evaluate(data).photos, {}
    for rate in (0.01, 0.03, 0.05):
        for task in {photo.task for photo in photos}:
            station.set(task=task, false_rejects=rate)
        thresholds = {task.name: task.threshold for task in station.status(prove=False).tasks}
        bad = [each.kind is not None for each in photos if each.passes(thresholds[each.task]) == bool(each.kind)]
        counts[rate] = {"false_rejects": bad.count(False), "missed_defects": bad.count(True)}
    return counts


def _children_seconds() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def variants() -> Rows:
    yield (
        "",
        "False rejects",
        "Missed",
        "Image AUROC",
        "Pixel F1",
        "Forgetting",
        "Flips",
        "Samples",
        "CPU time to learn",
    )
    for name, (title, _, _) in VARIANTS.items():
        overall = (run := load(f"paper-{name}"))["overall"]
        row = [*_rates(overall), overall["image_auroc"], overall["pixel_f1"]]
        row += [f"{round(run[key], 3) + 0:.1%}" for key in ("forgetting", "flips")]  # Adding 0 turns -0.0 into 0.0.
        yield title, *row, run["samples"], f"{run['cpu_seconds']:.0f} s"


def dial() -> Rows:
    yield "False rejects asked for", "False rejects", "Missed"
    for rate, counts in (run := load("paper-scale"))["dial"].items():
        yield f"{float(rate):.0%}", *_rates(run["overall"] | counts)


def _rates(counts: dict[str, int]) -> tuple[str, str]:
    return f"{counts['false_rejects'] / counts['good']:.1%}", f"{counts['missed_defects'] / counts['defective']:.1%}"


def products() -> Rows:
    yield "", "False rejects", "Missed", "Image AUROC", "Pixel F1"
    for task in load("paper-scale")["tasks"]:
        counts = f"{task['false_rejects']} of {task['good']}", f"{task['missed_defects']} of {task['defective']}"
        yield task["task"], *counts, task["image_auroc"], task["pixel_f1"]


TABLES = {"preset": variants, "preset_products": products, "preset_dial": dial}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("variants", nargs="+", choices=VARIANTS)
    parser.add_argument("--data", type=Path, default=DATA / "mvtec")
    arguments = parser.parse_args()
    for each in arguments.variants:
        measure(each, arguments.data)
