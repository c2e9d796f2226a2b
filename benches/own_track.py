#!/usr/bin/env python3
"""Race fast runs on the tracks that they learnt, and compare with Gazebo's laps. Prints Markdown, and fails on a miss.

DATA holds gazebo/fast, gazebo/fast-v6 and worlds/. A run's figure is the mean over its checkpoints.
"""

import argparse
import json
import shutil
import sys
import tempfile
from collections import defaultdict
from pathlib import Path

import numpy as np
from agreement import PENALTY_S, Agreement, read

Lap = dict[str, str]
V5_RACES = Path(__file__).parent / "motion/classic-v5-races.csv"


def figures(laps: dict[str, list[Lap]]) -> tuple[float, float, float, float]:
    """Resets a lap with its 95% margin, race time, and the time of clean laps."""
    resets = [np.array([int(lap["resets"]) for lap in own]) for own in laps.values()]
    margin = 1.96 * np.sqrt(sum(own.var(ddof=1) / len(own) for own in resets)) / len(resets)
    mean = float(np.mean([own.mean() for own in resets]))
    seconds = np.mean([np.mean([float(lap["seconds"]) for lap in own]) for own in laps.values()])
    clean = [float(lap["seconds"]) for own in laps.values() for lap in own if lap["resets"] == "0"]
    return mean, margin, float(seconds) + PENALTY_S * mean, float(np.mean(clean)) if len(clean) > 4 else np.nan


def recorded(file: Path) -> dict[tuple[str, str], dict[str, list[Lap]]]:
    """By run and world, each checkpoint's laps on its own track. The first checkpoint can barely drive."""
    runs: dict[tuple[str, str], dict[str, list[Lap]]] = defaultdict(lambda: defaultdict(list))
    for lap in read(file):
        if lap["checkpoint"] != "model_1":
            runs[lap["run"], lap["world"]][lap["checkpoint"]].append(lap)
    return {key: laps for key, laps in runs.items() if min(map(len, laps.values())) >= 16}


def compare(bench: Agreement, car: str, run: Path, world: str, theirs: dict[str, list[Lap]]) -> bool:
    """Prints one row. Whether it meets the targets."""
    folder = bench.work / car / run.name
    folder.mkdir(parents=True)
    for name in ["model_metadata.json", *(f"{checkpoint}.onnx" for checkpoint in theirs)]:
        shutil.copy(run / name, folder)
    place = ["--track", world, "--worlds", bench.worlds[car.removesuffix("-v5")], "--car", car, "--latency", 30]
    out = folder.with_name(f"{run.name}-results")
    bench.drceval("drive", "--model", folder, *place, "--starts", bench.args.starts, "--budget", 0, "--out", out)
    ours = defaultdict(list)
    for lap in read(out / "laps.csv"):
        ours[lap["checkpoint"]].append(lap)
    (resets, margin, time, clean), (our_resets, _, our_time, our_clean) = figures(theirs), figures(ours)
    is_met = abs(our_resets - resets) <= max(0.25, 0.35 * resets) and abs(our_time / time - 1) <= 0.1
    is_met &= not abs(our_clean / clean - 1) > 0.035
    actions = json.loads((run / "model_metadata.json").read_text())["action_space"]
    top = actions["speed"]["high"] if isinstance(actions, dict) else max(action["speed"] for action in actions)
    cells = [f"`{car}`", f"`{run.name}`", top, f"{resets:.2f} ± {margin:.2f}", f"{our_resets:.2f}"]
    cells += [f"{our_time / time - 1:+.0%}", f"{our_clean / clean - 1:+.1%}".replace("+nan%", "–")]
    print("|", " | ".join(map(str, cells)), "|" if is_met else "| MISSED", flush=True)
    return is_met


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--drceval", default="drceval")
    parser.add_argument("--starts", type=int, default=64)
    parser.add_argument("--runs", nargs="+", default=[], metavar="CAR/RUN", help="race only these")
    args = parser.parse_args()
    gazebo, met = args.data / "gazebo", []
    runs = {run.name: run for run in gazebo.glob("fast*/runs/*")}
    races = {"classic": gazebo / "fast/races.csv", "harmonic": gazebo / "fast-v6/races.csv", "classic-v5": V5_RACES}
    print("| Car | Run | Top speed | Resets a lap in Gazebo | Ours | Race time | Clean lap |\n" + "|---" * 7 + "|")
    with tempfile.TemporaryDirectory() as work:
        bench = Agreement(args, Path(work))
        for car, file in races.items():
            for (name, world), theirs in recorded(file).items():
                if f"{car}/{name}" in args.runs or not args.runs:
                    met.append(compare(bench, car, runs[name], world, theirs))
    sys.exit(not all(met) or len(met) < len(args.runs))


if __name__ == "__main__":
    main()
