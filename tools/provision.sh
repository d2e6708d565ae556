#!/usr/bin/env bash
# Install this checkout as a service on a Raspberry Pi, a Jetson or another Debian-like machine. Safe to run again.
#   sudo tools/provision.sh [--inspect-only]
# With ROOT=folder, everything goes below that folder, and no user or service is touched.
set -euo pipefail
repository=$(cd "$(dirname "$0")/.." && pwd)
root=${ROOT:-}
venv=$root/opt/edge-clad

case "${1:-}" in
  "") extras=(serve modbus gpio learn) ;;
  --inspect-only) extras=(serve modbus gpio) ;;
  *) echo "usage: tools/provision.sh [--inspect-only]" >&2; exit 2 ;;
esac
if [ "$(getconf LONG_BIT)" != 64 ]; then
  echo "error: onnxruntime needs a 64-bit operating system" >&2; exit 2
fi
python=${PYTHON:-/usr/bin/python3}
is_jetson() { [ -e "$root/etc/nv_tegra_release" ]; }
# PyPI's torch does not run on a Jetson's GPU, and would hide NVIDIA's if that were installed afterwards.
if is_jetson && [ -z "${1:-}" ] &&
  ! "$python" -I -c 'import importlib.util, sys; sys.exit(not importlib.util.find_spec("torch"))'; then
  echo "error: on a Jetson, first install NVIDIA's torch for all users (with sudo), or use --inspect-only" >&2; exit 2
fi

# The system's packages stay in sight: picamera2 on a Pi, and the vendor's onnxruntime, torch and OpenCV on a Jetson.
[ -x "$venv/bin/pip" ] || "$python" -m venv --system-site-packages "$venv"
wanted=$(mktemp)
trap 'rm -f "$wanted"' EXIT
"$venv/bin/pip" install --quiet --no-deps --force-reinstall "$repository"
"$venv/bin/pip" install --quiet packaging
if is_jetson; then
  "$venv/bin/pip" uninstall --quiet --yes torch 2> /dev/null  # One that an earlier run put here. The system's stays.
  echo onnx > "$wanted"  # It prepares older stations' backbones for TensorRT.
fi
"$venv/bin/python" -I "$repository/tools/requirements.py" "${extras[@]}" >> "$wanted"
if grep -q '^torch' "$wanted"; then "$repository/tools/install_cpu_torch.sh" "$venv/bin/pip"; fi
"$venv/bin/pip" install --quiet --requirement "$wanted"

install -D -m 644 "$repository/firmware_configs/edge-clad.service" "$root/etc/systemd/system/edge-clad.service"
[ -e "$root/etc/edge-clad/environment" ] || install -D -m 600 /dev/stdin "$root/etc/edge-clad/environment" <<'SETTINGS'
# Read by the edge-clad service. docs/line.md explains each.
#EDGE_CLAD_OPTIONS=--host 0.0.0.0 --task bottle
#EDGE_CLAD_TOKEN=
#EDGE_CLAD_SOURCE=camera
#EDGE_CLAD_MQTT=mqtts://user:password@broker.local/plant/line-1
#EDGE_CLAD_DEVICE=/etc/edge-clad/device.toml
SETTINGS

if [ -z "$root" ]; then
  id edge-clad > /dev/null 2>&1 || useradd --system --home-dir /var/lib/edge-clad --shell /usr/sbin/nologin edge-clad
  for group in video render gpio; do
    if getent group "$group" > /dev/null; then usermod --append --groups "$group" edge-clad; fi
  done
  systemctl daemon-reload
  systemctl enable edge-clad
  systemctl restart edge-clad
fi
echo "Installed. Check it with: sudo -u edge-clad $venv/bin/edge-clad doctor --home /var/lib/edge-clad"
