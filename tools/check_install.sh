#!/usr/bin/env bash
# Install the base package outside the checkout, from a wheel and from a git URL, and inspect with it.
# Needs tools/setup.sh first: the station is learned in .venv, since the base install has no torch.
set -euo pipefail
repository=$(cd "$(dirname "$0")/.." && pwd)
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
cd "$scratch"
export EDGE_CLAD_HOME=station

"$repository/.venv/bin/python" - <<'PYTHON'
import numpy as np
from edge_clad import Station
from edge_clad.imaging.files import encode_image
from edge_clad.imaging.drawn import Part

photos = [Part(0).photo(np.random.default_rng(seed))[0] for seed in range(12)]
Station.open().learn("gear", photos[1:], preset="fast", settings={"steps": 100, "drawn_defects": 16})
Station.open().export("line.bundle")
open("image.png", "wb").write(encode_image(photos[0], ".png"))
PYTHON

"${PYTHON:-python3}" -m venv base
base/bin/pip wheel --quiet --no-deps "$repository"
for source in edge_clad-*.whl "git+file://$repository"; do
  base/bin/pip install --quiet "$source"
  base/bin/edge-clad import line.bundle --home pi --replace --device pi-zero-2w | grep "Runs on cpu"
  base/bin/edge-clad inspect image.png --home pi | grep "GOOD  gear"
  (base/bin/edge-clad learn --task gear image.png 2>&1 || true) | grep -F "pip install 'edge-clad[learn]'"
  ls base/lib/*/site-packages/edge_clad/{server/page/index.html,firmware_configs/edge-clad.service} > /dev/null
  base/bin/pip uninstall --quiet --yes edge-clad
done
