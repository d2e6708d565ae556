"""`edge-clad inspect` from a cold start, beside the imports that it cannot do without."""

import argparse
import compileall
from pathlib import Path
from statistics import median

from benchmarks.measure import DATA, ROOT, run_command, run_python, save
from edge_clad import Station
from edge_clad.imaging.folders import list_images

FOLDER_IMAGES = 200
_TURNS = 8


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("homes", type=Path, nargs="+", help="stations that benchmarks.stream has left")
    parser.add_argument("--photos", type=Path, default=DATA / "full_size")
    arguments = parser.parse_args()

    compileall.compile_dir(ROOT / "edge_clad", quiet=1)  # As pip does when it installs.
    paths, result = list_images(arguments.photos) * FOLDER_IMAGES, {}
    for home in arguments.homes:
        turns = [
            (run_python("-c", "import numpy, cv2, onnxruntime"), run_command("inspect", "--home", home, path))
            for path in paths[:_TURNS]
        ]
        many = run_command("inspect", "--home", home, *paths[:FOLDER_IMAGES])
        result[str(Station.open(home).status(prove=False).preset)] = {
            "imports_s": median(imports["seconds"] for imports, _ in turns),
            "cold_s": median(cold["seconds"] for _, cold in turns),
            "cold_peak_bytes": max(cold["peak_bytes"] for _, cold in turns),
            "folder_images_per_s": FOLDER_IMAGES / many["seconds"],
        }
    save("command", result)
    print(result)


if __name__ == "__main__":
    main()
