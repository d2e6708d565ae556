"""Whether `learn` keeps to its RAM budget: from 2,000 photos, then from 12 MP ones, whole and in tiles."""

import argparse
import tempfile
from pathlib import Path

import numpy as np

from benchmarks.growth import PHOTOS, drawn
from benchmarks.measure import run_command, save
from edge_clad.imaging.files import encode_image
from edge_clad.imaging.views import resize

BUDGETS_MB = {"fast": 700, "balanced": 900, "accurate": 1100, "paper": 950}
_LARGE_PHOTOS = 10

# Memory does not grow with the number of steps, so few are taken.
SHORT_TRAINING = "steps = 20\noutliner_steps = 20\nscale_steps = 20\n"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("preset", choices=BUDGETS_MB)
    preset = parser.parse_args().preset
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

        (device := scratch / "device.toml").write_text(f'ram_budget = "{BUDGETS_MB[preset]} MB"')
        station = ["--home", folder, "--device", str(device), "--preset", preset, "--config", str(config)]
        result = {"budget_bytes": BUDGETS_MB[preset] * 1e6}
        for task, photos, tiles in (("many", "many", "1"), ("large", "large", "1"), ("tiled", "large", "8")):
            cost = run_command("learn", *station, "--task", task, "--tiles", tiles, scratch / photos)
            result[task] = cost["peak_bytes"]
    save(f"ram-{preset}", result)
    print(result)


if __name__ == "__main__":
    main()
