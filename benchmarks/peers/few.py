"""AnomalyDINO and PatchCore from 5 and 20 photos of each product. Finished runs in --work are kept."""

import argparse
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.measure import DATA, save, verdict_counts
from benchmarks.peers import run_peer
from edge_clad.evaluation.datasets import product_folders


def measure(outputs: list[Any]) -> dict[str, Any]:
    """The peers have no threshold from good photos. Each product is given the one that fails one good test photo."""
    labelled = [
        (each["scores"], np.array([not name.startswith("good/") for name in each["names"]])) for each in outputs
    ]
    return verdict_counts((scores, bad, np.sort(scores[~bad])[-2]) for scores, bad in labelled)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--python", type=Path, required=True, help="of the peers' venv")
    parser.add_argument("--work", type=Path, required=True, help="for their scores")
    arguments = parser.parse_args()
    arguments.work.mkdir(parents=True, exist_ok=True)

    result = {}
    for model in ("anomalydino", "patchcore"):
        for photos in ("20", "5"):
            outputs = []
            for folder in product_folders(DATA / "mvtec"):
                stem = arguments.work / f"{model}-{photos}-{folder.name}"
                if not stem.with_suffix(".npz").exists():
                    run_peer(arguments.python, "learn", model, folder, stem, photos)
                outputs.append(np.load(stem.with_suffix(".npz")))
            result[f"{model}-{photos}"] = measure(outputs)
    save("peers-few", result)


if __name__ == "__main__":
    main()
