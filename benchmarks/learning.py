"""How long a user waits for `learn`, a correction and the demo, and where a learn's time goes.

Training is held to float32, since a board's CPU has no bfloat16.
"""

import argparse
import json
import tempfile
import time
from collections import defaultdict
from pathlib import Path
from typing import Any
from unittest import mock

from benchmarks.measure import DATA, run_command, save
from edge_clad import Station
from edge_clad.imaging.folders import list_images

LEARNS = (("balanced", 200), ("balanced", 20), ("fast", 200), ("accurate", 200))
_STAGES_FILE = "stages.json"


def learn_in_stages(home: Path, task: str, preset: str, photos: list[Path]) -> None:
    """What comes before a stage's first report counts towards that stage."""
    seconds, last = defaultdict[str, float](float), time.perf_counter()

    def progress(stage: str, done: int = 0, total: int = 0) -> None:
        nonlocal last
        before, last = last, time.perf_counter()
        seconds[stage] += last - before

    with mock.patch("torch.cpu._is_avx512_bf16_supported", lambda: False):
        progress("Importing torch")
        Station.open(home).learn(task, photos, preset=preset, progress=progress)
    progress("Saving")
    (home / _STAGES_FILE).write_text(json.dumps(seconds))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--product", type=Path, default=DATA / "mvtec/capsule")
    parser.add_argument("--second", type=Path, default=DATA / "mvtec/hazelnut", help="learned after the first")
    parser.add_argument("--one", nargs=3, metavar=("HOME", "PRESET", "PHOTOS"), help="learn once, in this process")
    arguments = parser.parse_args()
    product, good = arguments.product, list_images(arguments.product / "train/good")
    if arguments.one:
        home, preset, count = arguments.one
        learn_in_stages(Path(home), product.name, preset, good[: int(count)])
        return

    result: dict[str, Any] = {"learns": {}}
    with tempfile.TemporaryDirectory() as scratch:
        for preset, count in LEARNS:
            home = Path(scratch, f"{preset}-{count}")
            cost = run_command("--product", product, "--one", home, preset, str(count), module="benchmarks.learning")
            result["learns"][home.name] = cost | {"stages": json.loads((home / _STAGES_FILE).read_text())}
        bad = [path for path in sorted(product.glob("test/*/*")) if path.parent.name != "good"]
        for verdict, photo in (("good", bad[0]), ("defect", bad[-1])):
            options = "--home", Path(scratch, "balanced-200"), "--task", product.name, "--as", verdict
            result[f"correct_{verdict}"] = run_command("correct", photo, *options)
        one = "--product", arguments.second, "--one", Path(scratch, "balanced-200"), "balanced", "200"
        result["second"] = run_command(*one, module="benchmarks.learning")
        result["demo"] = run_command("demo", "--out", Path(scratch, "overlays"))
    save("learning", result)
    print(result)


if __name__ == "__main__":
    main()
