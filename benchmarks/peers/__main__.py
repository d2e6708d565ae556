"""Train PaDiM and PatchCore on each product, and score their maps. Finished runs in --work are kept."""

import argparse
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.measure import DATA, save
from benchmarks.peers import run_peer
from edge_clad.evaluation.datasets import labelled_photos, product_folders
from edge_clad.evaluation.evaluate import Scores, combine, score_product

MEASURES = ("task", "pixel_f1", "pixel_ap", "aupro", "image_auroc")


def score(folder: Path, outputs: Any) -> Scores:
    """anomalib has no threshold from good photos alone, so only the measures that need none are kept."""
    photos = {f"{photo.path.parent.name}/{photo.path.name}": photo for photo in labelled_photos(folder)}
    ordered = [photos[name] for name in outputs["names"]]
    return score_product(folder.name, ordered, outputs["maps"], outputs["scores"], [True] * len(ordered), 0)


def measures(scores: Scores) -> dict[str, Any]:
    return {key: asdict(scores)[key] for key in MEASURES}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--python", type=Path, required=True, help="of the peers' venv")
    parser.add_argument("--work", type=Path, required=True, help="for their maps and graphs")
    parser.add_argument("--data", type=Path, default=DATA)
    arguments = parser.parse_args()
    arguments.work.mkdir(parents=True, exist_ok=True)

    stream, surfaces = (product_folders(arguments.data / name) for name in ("mvtec", "surfaces"))
    result = {}
    for model in ("padim", "patchcore"):
        outputs = {}
        for folder in stream + surfaces:
            stem = arguments.work / f"{model}-{folder.name}"
            if not stem.with_suffix(".npz").exists():
                run_peer(arguments.python, "learn", model, folder, stem)
            outputs[folder] = np.load(stem.with_suffix(".npz"))
        scores = [score(folder, outputs[folder]) for folder in stream]
        result[model] = {
            "overall": measures(combine(scores)),
            "tasks": list(map(measures, scores)),
            "surfaces": [measures(score(folder, outputs[folder])) for folder in surfaces],
            # Of the first product, whose graph is also the one that is timed.
            "seconds": float(outputs[stream[0]]["learn_s"]),
            "peak_bytes": int(outputs[stream[0]]["peak_bytes"]),
            "model_bytes": (arguments.work / f"{model}-{stream[0].name}.onnx").stat().st_size,
        }
    save("peers", result)


if __name__ == "__main__":
    main()
