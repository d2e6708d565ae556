#!/usr/bin/env bash
# Install edge-clad into .venv. With `demo` or `test`, run that afterwards. Safe to run again.
set -euo pipefail
cd "$(dirname "$0")/.."

case "${1:-}" in
  "" | demo) extra=learn,serve ;;
  test) extra=dev ;;
  *) echo "usage: tools/setup.sh [demo | test]" >&2; exit 2 ;;
esac

echo "Installing into .venv, which may take a few minutes" >&2
[ -x .venv/bin/pip ] || "${PYTHON:-python3}" -m venv .venv
tools/install_cpu_torch.sh .venv/bin/pip
.venv/bin/pip install --quiet --editable ".[$extra]"
.venv/bin/python -m compileall -q edge_clad

case "${1:-}" in
  demo) .venv/bin/edge-clad demo ;;
  test) .venv/bin/pytest --numprocesses auto --maxprocesses 4 ;;
esac
