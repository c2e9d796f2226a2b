#!/usr/bin/env python3
"""Do still-frame scores predict driving? Record, train, score, drive, and print the answer as Markdown.

Finished steps are kept in the work folder, so running it again resumes.
"""

import argparse
import csv
import json
import random
import shutil
import subprocess
import sys
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from scipy import stats

Row = dict[str, Any]

HERE = Path(__file__).parent
SIZES = [250, 1000, 4000, 18000]
# Every epoch is scored. These are driven, and so is any other that a rule picks.
# The last run goes on long after it has learned its examples by heart.
RUNS = {f"study/size-{size}": [1, 2, 4, 7, 10] for size in SIZES} | {"long-1000": [1, 3, 10, 30, 60]}
RULES: dict[str, Callable[[Row], int]] = {
    "Recommended": lambda summary: summary["recommended"]["step"],
    "Crossover, or else the last": lambda summary: (
        summary["crossover"]["step"] if summary["crossover"]["status"] == "confirmed" else len(summary["checkpoints"])
    ),
    "Lowest loss": lambda summary: min(summary["checkpoints"], key=lambda row: row["loss"])["step"],
    "Last": lambda summary: len(summary["checkpoints"]),
}
SCORES = [
    "balanced_accuracy",
    "accuracy",
    "wrong_way",
    "confidence",
    "steer_loss",
    "accelerate_accuracy",
    "accelerate_loss",
    "loss",
]


def make(target: Path, *command: object) -> None:
    """Runs a command that writes `target`, unless it has finished before."""
    done = target.with_name(f".{target.name}.done")
    if not done.exists():
        shutil.rmtree(target, ignore_errors=True)
        subprocess.run([str(part) for part in command], check=True, stdout=sys.stderr)
        done.touch()


def read_csv(path: Path) -> list[Row]:
    with path.open() as file:
        return list(csv.DictReader(file))


def measure(work: Path, drceval: str) -> dict[str, Row]:
    """Each run's summary, with only the driven checkpoints, by step, under `driven`."""
    work.mkdir(parents=True, exist_ok=True)
    record = [sys.executable, HERE / "record.py", "--out"]
    make(work / "train", *record, work / "train", "--episodes", 22)
    make(work / "held-out", *record, work / "held-out", "--episodes", 10, "--first-seed", 2000)
    train = [drceval, "train", "--labels", work / "train/labels.csv", "--out"]
    make(work / "study", *train, work / "study", "--sizes", ",".join(map(str, SIZES)))
    make(work / "long-1000", *train, work / "long-1000", "--examples", 1000, "--epochs", 60)

    summaries = {}
    for run, epochs in RUNS.items():
        name = Path(run).name
        results, laps = work / f"{name}-scores", work / f"{name}-driving.csv"
        make(results, drceval, "score", "--model", work / run, "--labels", work / "held-out", "--out", results)
        summary = summaries[name] = json.loads((results / "summary.json").read_text())
        steps = sorted({*epochs, *(rule(summary) for rule in RULES.values())})
        make(laps, sys.executable, HERE / "drive.py", *(work / run / f"model_{n}.onnx" for n in steps), "--out", laps)
        summary["driven"] = {}
        for step, lap in zip(steps, read_csv(laps), strict=True):
            driving = {"driving": float(lap["score"]), "driving_sd": float(lap["score_sd"])}
            summary["driven"][step] = (
                summary["checkpoints"][step - 1] | driving | {"run": name, "planned": step in epochs}
            )
    return summaries


def table(header: Sequence[str], rows: Sequence[Sequence[object]]) -> None:
    for cells in [header, ["---"] * len(header), *rows]:
        print("| " + " | ".join(map(str, cells)) + " |")
    print()


def spearman(rows: Sequence[Row], score: str) -> float:
    return float(stats.spearmanr([row[score] for row in rows], [row["driving"] for row in rows]).statistic)


def correlations(summaries: dict[str, Row]) -> None:
    """Over the planned checkpoints only, since the others were chosen by their scores."""
    runs = [[row for row in summary["driven"].values() if row["planned"]] for summary in summaries.values()]
    rows = [row for run in runs for row in run]
    # Checkpoints of one run are alike, so runs are drawn first, and then checkpoints within each.
    rng = random.Random(0)
    resamples = [
        [row for run in rng.choices(runs, k=len(runs)) for row in rng.choices(run, k=len(run))] for _ in range(2000)
    ]
    lines = []
    for score in SCORES:
        low, high = np.nanpercentile([spearman(resample, score) for resample in resamples], [2.5, 97.5])
        within = np.nanmean([spearman(run, score) for run in runs])
        lines.append([f"`{score}`", f"{spearman(rows, score):+.2f}", f"{low:+.2f} to {high:+.2f}", f"{within:+.2f}"])
    table(["Score", f"Spearman over {len(rows)} checkpoints", "95% interval", "Mean within a run"], lines)


def picks(summaries: dict[str, Row]) -> None:
    def best(summary: Row) -> int:
        return int(max(summary["driven"].values(), key=lambda row: row["driving"])["step"])

    lines = []
    for name, rule in {"Best that was driven": best, **RULES}.items():
        chosen = [summary["driven"][rule(summary)] for summary in summaries.values()]
        mean = np.mean([row["driving"] for row in chosen])
        lines.append([name, *(f"{row['driving']:.0f} ({row['step']})" for row in chosen), f"{mean:.0f}"])
    lines.append(["Crossover status", *(f"`{summary['crossover']['status']}`" for summary in summaries.values()), ""])
    table(["Driving score (epoch)", *summaries, "Mean"], lines)


def sizes(work: Path, summaries: dict[str, Row]) -> None:
    lines = []
    for size in SIZES:
        epoch = read_csv(work / f"study/size-{size}/training.csv")[-1]
        last = summaries[f"size-{size}"]["driven"][int(epoch["epoch"])]
        validation = [f"{float(epoch[name]):.3f}" for name in ("validation_loss", "validation_accuracy")]
        lines.append([f"{size:,}", *validation, f"{last['driving']:.0f} ± {last['driving_sd']:.0f}"])
    table(["Examples", "Validation loss", "Validation accuracy", "Driving score"], lines)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("work", type=Path, help="a folder for recordings, runs and results")
    parser.add_argument("--drceval", default="drceval", help="a build with the train feature")
    args = parser.parse_args()
    summaries = measure(args.work, args.drceval)
    rows = [row for summary in summaries.values() for row in summary["driven"].values()]
    with (args.work / "experiment.csv").open("w", newline="") as file:
        columns = ["run", "step", "planned", *SCORES, "driving", "driving_sd"]
        writer = csv.DictWriter(file, columns, extrasaction="ignore", lineterminator="\n")
        writer.writeheader()
        writer.writerows(rows)
    correlations(summaries)
    picks(summaries)
    sizes(args.work, summaries)


if __name__ == "__main__":
    main()
