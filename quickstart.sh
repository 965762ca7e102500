#!/usr/bin/env bash
# Installs what is missing, and times the example model. Arguments go to `microtick run`.
set -euo pipefail
cd "$(dirname "$0")"

extras=onnx
more_packages=
. scripts/install.sh

microtick run examples/digits/digits.tflite "$@"
say "Next: . .venv/bin/activate && microtick run YOUR_MODEL.tflite"
