#!/usr/bin/env bash
# Give the pip that is named the CPU build of torch, unless there is an NVIDIA GPU that PyPI's build can use.
# Left to itself, pip would fetch gigabytes of CUDA that the machine cannot use.
set -euo pipefail
version=2.13.0
# A board must not get PyPI's build even when torch's own index cannot be reached. A Jetson has nvidia-smi too.
if [ "$(uname -m)" = aarch64 ]; then version+=+cpu; fi
{ nvidia-smi > /dev/null 2>&1 && [ ! -e /etc/nv_tegra_release ]; } ||
  "$1" install --quiet --no-deps --retries 1 "torch==$version" --extra-index-url https://download.pytorch.org/whl/cpu
