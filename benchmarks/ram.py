"""Whether `learn` keeps to its RAM budget: from 2,000 photos, then from 12 MP ones, whole and in tiles."""

import tempfile
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.growth import PHOTOS, drawn
from benchmarks.measure import run_command, save
from edge_clad.imaging.files import encode_image
from edge_clad.imaging.views import resize

BUDGETS_MB = {"fast": 700, "balanced": 850, "accurate": 1100, "paper": 800}
_LARGE_PHOTOS = 10

# Memory does not grow with the number of steps, so few are taken.
SHORT_TRAINING = "steps = 20\noutliner_steps = 20\nscale_steps = 20\n"


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        scratch = Path(folder)
        for name in ("many", "large"):
            (scratch / name).mkdir()
        for index, photo in enumerate(drawn(0, PHOTOS // 4)):
            for shift in range(40):
                (scratch / f"many/{index}-{shift}.jpg").write_bytes(encode_image(np.roll(photo, shift, 1), ".jpg"))
        for index, photo in enumerate(drawn(1, _LARGE_PHOTOS)):
            (scratch / f"large/{index}.jpg").write_bytes(encode_image(resize(photo, 3072, 4096), ".jpg"))
        (config := scratch / "settings.toml").write_text(SHORT_TRAINING)

        result: dict[str, Any] = {}
        jobs = {"many": ("many", "1"), "large": ("large", "1"), "tiled": ("large", "8")}
        for preset, budget_mb in BUDGETS_MB.items():
            (device := scratch / "device.toml").write_text(f'ram_budget = "{budget_mb} MB"')
            station = [
                "--home",
                str(scratch / preset),
                "--device",
                str(device),
                "--preset",
                preset,
                "--config",
                str(config),
            ]
            result[preset] = {"budget_bytes": budget_mb * 10**6}
            for task, (photos, tiles) in jobs.items():
                cost = run_command("learn", *station, "--task", task, "--tiles", tiles, scratch / photos)
                result[preset][task] = cost["peak_bytes"]
            print(preset, result[preset], flush=True)
    save("ram", result)


if __name__ == "__main__":
    main()
