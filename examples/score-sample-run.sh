#!/usr/bin/env bash
# Fetches the three real checkpoints in the source package of deepracer-utils (MIT-0), and scores and races them.
# Needs pip and tar. Other arguments go to `drceval score`.
set -euo pipefail

run=deepracer-utils-sample
if [ ! -d "$run" ]; then
    download=$(mktemp -d)
    trap 'rm -rf "$download"' EXIT
    python3 -m pip download --quiet --no-deps --no-binary deepracer-utils --dest "$download" deepracer-utils==1.5.6
    tar -xzf "$download"/*.tar.gz -C "$download"
    mv "$download"/*/tests/deepracer/model/sample-model "$run"
fi
drceval score --model "$run" --laps "$@"
