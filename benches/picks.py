#!/usr/bin/env python3
"""Measure how far the default pick is behind the truly fastest checkpoint, on real fields. Prints Markdown.

DATA holds gazebo/, worlds/ and real-run/. The truth is a checkpoint's mean over many laps from other starts. Laps are
chaotic, so each pick is made afresh with another number of starts near the default.
"""

import argparse
import json
import resource
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

import numpy as np

# A prime, so that no start but the first is one of the race's.
TRUTH_STARTS = 251


def blend(data: Path, folder: Path, first: int, last: int, count: int) -> Path:
    """Checkpoints whose weights go evenly from one real checkpoint to another."""
    files = [(data / f"real-run/model_{step}.pb").read_bytes() for step in (first, last)]
    folder.mkdir()
    shutil.copy(data / "real-run/model_metadata.json", folder)
    for step, share in enumerate(np.linspace(0, 1, count, dtype="f4")):
        blended = bytearray(files[0])
        for ours, theirs in zip(*map(tensors, files), strict=True):
            a, b = (np.frombuffer(file[place], "<f4") for file, place in zip(files, (ours, theirs), strict=True))
            blended[ours] = (a + share * (b - a)).astype("<f4").tobytes()
        (folder / f"model_{step + 1}.pb").write_bytes(blended)
    return folder


def fields(file: bytes, span: slice) -> list[tuple[int, slice]]:
    """The number and place of each length-delimited field of a protobuf message."""
    at, found = span.start, []

    def number() -> int:
        nonlocal at
        start = at
        while file[at] >= 128:
            at += 1
        at += 1
        return sum((byte & 127) << 7 * place for place, byte in enumerate(file[start:at]))

    while at < span.stop:
        tag, kind = divmod(number(), 8)
        value = {1: 8, 5: 4}.get(kind) or number()
        if kind == 2:
            found.append((tag, slice(at, at + value)))
        if kind != 0:
            at += value
    return found


def tensors(file: bytes) -> list[slice]:
    """Where a frozen graph's kernels and biases lie: node, attribute, its value, tensor, content."""
    nodes = [place for tag, place in fields(file, slice(0, len(file))) if tag == 1]
    places = [node for node in nodes if file[fields(file, node)[0][1]].endswith((b"kernel", b"bias"))]
    for wanted in (5, 2, 8, 4):
        places = [inner for place in places for tag, inner in fields(file, place) if tag == wanted]
    return places


def drive(drceval: str, work: Path, *words: object) -> tuple[Any, float]:
    """The summary, and the CPU time."""
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    command = [drceval, "drive", "--json", "--out", tempfile.mkdtemp(dir=work), *map(str, words)]
    summary = json.loads(subprocess.run(command, check=True, capture_output=True).stdout)
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    return summary, after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--drceval", default="drceval")
    parser.add_argument("--against", help="another build, whose default pick and CPU time are shown too")
    args = parser.parse_args()
    losses = []
    print("| Field | Track | The picks are behind by | Laps | CPU time | The other build |\n|---|---|---|---|---|---|")
    with tempfile.TemporaryDirectory() as name:
        work, fast = Path(name), args.data / "gazebo/fast/runs"
        for field, track in [
            (args.data / "real-run", "reinvent_base"),
            (blend(args.data, work / "blends-30-48", 30, 48, 7), "reinvent_base"),
            (fast / "base-discrete", "reinvent_base"),
            (fast / "2019-continuous", "reInvent2019_track"),
            (fast / "summit-discrete", "2022_summit_speedway"),
            (Path(__file__).parents[1] / "testdata/example-run", "bean"),
        ]:
            race = ["--model", field, "--track", track, "--worlds", args.data / "worlds"]
            truth, _ = drive(args.drceval, work, *race, "--starts", TRUTH_STARTS, "--budget", 0)
            times = {row["checkpoint"]: row["race_time"] for row in truth["checkpoints"]}
            behind = {name: time / min(times.values()) - 1 for name, time in times.items()}
            usual, cpu = drive(args.drceval, work, *race)
            others = [drive(args.drceval, work, *race, "--starts", usual["race"]["starts"] + by)[0] for by in (-1, 1)]
            own = [behind[summary["recommended"]["checkpoint"]] for summary in [usual, *others]]
            losses += own
            other = ""
            if args.against:
                theirs, their_cpu = drive(args.against, work, *race)
                other = f"{behind[theirs['recommended']['checkpoint']]:.1%} in {their_cpu:.1f} s"
            laps, shown = sum(row["laps"] for row in usual["checkpoints"]), ", ".join(f"{loss:.1%}" for loss in own)
            print(f"| {field.name} | {track} | {shown} | {laps} | {cpu:.1f} s | {other} |", flush=True)
    far = sum(loss > 0.04 for loss in losses)
    print(f"\nThe {len(losses)} picks are {np.mean(losses):.2%} behind on average, and {far} are over 4% behind.")
    sys.exit(bool(np.mean(losses) > 0.01 or far > 1))


if __name__ == "__main__":
    main()
