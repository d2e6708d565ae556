#!/usr/bin/env bash
# Give the pip that is named the CPU build of torch, unless there is an NVIDIA GPU.
# Left to itself, pip would fetch gigabytes of CUDA that the machine cannot use.
set -euo pipefail
nvidia-smi > /dev/null 2>&1 ||
  "$1" install --quiet --no-deps --retries 1 torch==2.13.0 --extra-index-url https://download.pytorch.org/whl/cpu
