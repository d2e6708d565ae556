#!/usr/bin/env bash
# Run the base install, as real aarch64 wheels under qemu-user, on a bundle that was learned here.
# It must give this machine's verdicts as a Pi 4's Cortex-A72 and as a Pi 5's Cortex-A76, which adds dot products.
#   tools/check_arm.sh BUNDLE PHOTOS...
# Needs tools/setup.sh first, and Debian's qemu-user. Times under emulation mean nothing.
set -euo pipefail
repository=$(cd "$(dirname "$0")/.." && pwd)
[ $# -ge 2 ] || { echo "usage: tools/check_arm.sh BUNDLE PHOTOS..." >&2; exit 2; }
bundle=$1; shift
arm=$repository/runs/aarch64
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT

if [ ! -x "$arm/root/usr/bin/python3" ]; then
  # Debian's own arm64 Python, fetched through this machine's apt sources and unpacked. Nothing is installed.
  mkdir -p "$arm"/apt/{lists,archives}/partial "$arm/root"
  touch "$arm/apt/status"
  apt=(-qq -o APT::Architecture=arm64 -o APT::Architectures=arm64 -o APT::Sandbox::User="$(id -un)"
       -o Dir::State="$arm/apt" -o Dir::State::status="$arm/apt/status" -o Dir::Cache="$arm/apt" -o Debug::NoLocking=1)
  apt-get "${apt[@]}" update
  apt-get "${apt[@]}" install --yes --download-only --no-install-recommends python3 libstdc++6
  for package in "$arm"/apt/archives/*.deb; do dpkg-deb --extract "$package" "$arm/root"; done
  [ -e "$arm/root/lib" ] || ln -s usr/lib "$arm/root/lib"
fi
python=(qemu-aarch64 -L "$arm/root" "$arm/root/usr/bin/python3")
"$repository/.venv/bin/pip" wheel --quiet --no-deps --wheel-dir "$scratch" "$repository"
"$repository/.venv/bin/pip" install --quiet --target "$scratch/site" --only-binary :all: \
  --python-version "$("${python[@]}" -c 'import platform; print(platform.python_version())')" \
  --platform=manylinux{2014,_2_24,_2_26,_2_27,_2_28}_aarch64 "$scratch"/edge_clad-*.whl

run() {  # A name, then the command that stands for edge-clad.
  "${@:2}" import "$bundle" --home "$scratch/$1" --provider cpu | grep Preset
  "${@:2}" inspect --json --home "$scratch/$1" --provider cpu "${photos[@]}" > "$scratch/$1.json" || [ $? = 1 ]
}
photos=("$@")
run here "$repository/.venv/bin/edge-clad"
mkdir -p "$arm/root/proc"
for model in "cortex-a72 0xd08" "cortex-a76 0xd0b fphp asimdhp asimdrdm asimddp"; do
  read -r cpu part features <<< "$model"
  # qemu would show onnxruntime this machine's cpuinfo, at which it crashes.
  for core in $(seq 0 $(($(nproc --all) - 1))); do
    printf 'processor\t: %s\nFeatures\t: fp asimd %s\nCPU implementer\t: 0x41\nCPU architecture: 8\n' "$core" "$features"
    printf 'CPU variant\t: 0x0\nCPU part\t: %s\nCPU revision\t: 1\n\n' "$part"
  done > "$arm/root/proc/cpuinfo"
  QEMU_CPU=$cpu PYTHONPATH=$scratch/site run "$cpu" "${python[@]}" -m edge_clad
done

"$repository/.venv/bin/python" - "$scratch" <<'PYTHON'
import json, sys
here, *others = ([json.loads(line) for line in open(f"{sys.argv[1]}/{name}.json")] for name in ("here", "cortex-a72", "cortex-a76"))
for cpu, there in zip(("Cortex-A72", "Cortex-A76"), others):
    same = sum((a["verdict"], a["task"]) == (b["verdict"], b["task"]) for a, b in zip(here, there, strict=True))
    drift = max(abs(b["score"] / a["score"] - 1) for a, b in zip(here, there))
    print(f"{cpu}: {same} of {len(here)} verdicts are the same; scores differ by at most {drift:.1%}")
    if same < len(here):
        sys.exit(1)
PYTHON
