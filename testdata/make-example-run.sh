#!/usr/bin/env bash
# Trains testdata/example-run again: a small policy that only ever sees 32 frames of the re:Invent look.
set -euo pipefail
cd "$(dirname "$0")/.."

work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
cargo run --release --features train --example render_look -- reinvent 450 "$work/frames"
cargo run --release --features train -- train --labels "$work/frames/eval.csv" --out "$work/run" \
    --examples 32 --epochs 16 --learning-rate 0.01
rm -rf testdata/example-run
mkdir testdata/example-run
cp "$work"/run/model_*.onnx testdata/example-run
