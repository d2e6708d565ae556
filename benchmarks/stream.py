"""Learn products in turn with `edge-clad learn`, and evaluate each when it is new and at the end."""

import argparse
import os
import tempfile
from contextlib import nullcontext
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

from benchmarks.feature_cache import FOLDER_VARIABLE, cached_features
from benchmarks.measure import DATA, run_command, save
from edge_clad import Station
from edge_clad.evaluation.datasets import product_folders
from edge_clad.evaluation.evaluate import Scores, combine
from edge_clad.evaluation.metrics import forgetting
from edge_clad.settings import DEFAULT_BUDGET_BYTES


def run_stream(folders: list[Path], home: Path, options: list[str], photos: int | None, module: str) -> dict[str, Any]:
    station = Station.open(home)
    steps: list[dict[str, Any]] = []
    history: list[list[Scores]] = []
    for count, folder in enumerate(folders, start=1):
        training = sorted(folder.glob("train/good/*"))
        if photos and photos < len(training):
            training = [training[index * len(training) // photos] for index in range(photos)]
        cost = run_command("learn", "--home", home, "--task", folder.name, *options, *training, module=module)
        status = station.status()
        # Each product is measured when it has just been learned, and all are measured again after the last.
        earlier = [station.evaluate(known).tasks[0] for known in folders[:-1]] if count == len(folders) else None
        history.append([*(earlier or (history[-1] if history else [])), station.evaluate(folder).tasks[0]])
        steps.append({"task": folder.name, "photos": len(training), **cost, "replay_bytes": status.replay.used_bytes})
        print(steps[-1], [round(scores.pixel_f1 or 0, 3) for scores in history[-1]], flush=True)

    f1 = [[scores.pixel_f1 or 0.0 for scores in row] for row in history]
    last, overall = history[-1], combine(history[-1])
    flipped = sum(len(set(last[index].wrong) - set(row[index].wrong)) for index, row in enumerate(history))
    return {
        "overall": asdict(overall),
        "forgetting": forgetting(f1) if len(f1) > 1 else None,
        "flips": flipped / (overall.good + overall.defective),
        "model_bytes": status.model_bytes,
        "on_newest_network": sum(task.on_newest_network for task in status.tasks),
        "tasks": [asdict(replace(scores, wrong=())) for scores in last],
        "f1_matrix": f1,
        "steps": steps,
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("name", help="of the file in benchmarks/results")
    parser.add_argument("--preset", default="balanced")
    parser.add_argument("--data", type=Path, default=DATA / "mvtec")
    parser.add_argument("--products", nargs="+", help="default: all, alphabetically")
    parser.add_argument("--photos", type=int, help="use so many of each product's, evenly spaced")
    parser.add_argument("--set", action="append", default=[], metavar="TOML", help="a setting, such as guard=false")
    parser.add_argument("--budget", default=str(DEFAULT_BUDGET_BYTES))
    parser.add_argument("--home", type=Path, help="keep the station here")
    parser.add_argument("--cache", type=Path, help="keep features here: quicker, but the timings are then void")
    arguments = parser.parse_args()

    folders = (
        [arguments.data / name for name in arguments.products]
        if arguments.products
        else product_folders(arguments.data)
    )
    if arguments.cache:
        os.environ[FOLDER_VARIABLE] = str(arguments.cache)
    cache = cached_features(arguments.cache) if arguments.cache else nullcontext()
    with cache, tempfile.TemporaryDirectory() as scratch:
        config = Path(scratch, "settings.toml")
        config.write_text("\n".join(arguments.set))
        options = ["--preset", arguments.preset, "--budget", arguments.budget, "--config", str(config)]
        module = "benchmarks.feature_cache" if arguments.cache else "edge_clad"
        result = run_stream(folders, arguments.home or Path(scratch), options, arguments.photos, module)
    save(
        arguments.name, {"preset": arguments.preset, "settings": arguments.set, "timed": not arguments.cache, **result}
    )
    print({key: result[key] for key in ("overall", "forgetting", "flips", "model_bytes")})


if __name__ == "__main__":
    main()
