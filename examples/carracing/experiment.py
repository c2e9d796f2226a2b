#!/usr/bin/env python3
"""Do still-frame scores predict driving? Record, train, score, drive, and print the answer as Markdown.

Finished steps are kept in the work folder, so running it again resumes.
"""

import argparse
import csv
import json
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
# The epochs that are scored and driven. The last run goes on long after it has learned its examples by heart.
RUNS = {f"study/size-{size}": [1, 2, 3, 5, 7, 10] for size in SIZES} | {"long-1000": [1, 3, 10, 20, 40, 60]}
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
    """Each run's summary, with every checkpoint's driving score added."""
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
        chosen, results, laps = work / "chosen" / name, work / f"{name}-scores", work / f"{name}-driving.csv"
        chosen.mkdir(parents=True, exist_ok=True)
        for epoch in epochs:
            shutil.copy(work / run / f"model_{epoch}.onnx", chosen)
        make(results, drceval, "score", "--model", chosen, "--labels", work / "held-out/labels.csv", "--out", results)
        make(laps, sys.executable, HERE / "drive.py", chosen, "--out", laps)
        summaries[name] = json.loads((results / "summary.json").read_text())
        for row, lap in zip(summaries[name]["checkpoints"], read_csv(laps), strict=True):
            row.update(run=name, driving=float(lap["score"]), driving_sd=float(lap["score_sd"]))
    return summaries


def table(header: Sequence[str], rows: Sequence[Sequence[object]]) -> None:
    for cells in [header, ["---"] * len(header), *rows]:
        print("| " + " | ".join(map(str, cells)) + " |")
    print()


def spearman(rows: Sequence[Row], score: str) -> float:
    return float(stats.spearmanr([row[score] for row in rows], [row["driving"] for row in rows]).statistic)


def correlations(summaries: dict[str, Row], rows: list[Row]) -> None:
    resamples = np.random.default_rng(0).integers(len(rows), size=(2000, len(rows)))
    lines = []
    for score in SCORES:
        low, high = np.percentile([spearman([rows[i] for i in draw], score) for draw in resamples], [2.5, 97.5])
        within = np.nanmean([spearman(summary["checkpoints"], score) for summary in summaries.values()])
        lines.append([f"`{score}`", f"{spearman(rows, score):+.2f}", f"{low:+.2f} to {high:+.2f}", f"{within:+.2f}"])
    table(["Score", f"Spearman over {len(rows)} checkpoints", "95% interval", "Mean within a run"], lines)


def picks(summaries: dict[str, Row]) -> None:
    def at(summary: Row, step: int | None) -> Row:
        rows: list[Row] = summary["checkpoints"]
        return next((row for row in rows if row["step"] == step), rows[-1])

    rules: dict[str, Callable[[Row], Row]] = {
        "Best there was": lambda summary: max(summary["checkpoints"], key=lambda row: row["driving"]),
        "Recommended": lambda summary: at(summary, summary["recommended"]["step"]),
        "Crossover": lambda summary: at(summary, summary["crossover"]["step"]),
        "Lowest loss": lambda summary: min(summary["checkpoints"], key=lambda row: row["loss"]),
        "Last": lambda summary: at(summary, None),
    }
    lines = []
    for name, rule in rules.items():
        chosen = [rule(summary) for summary in summaries.values()]
        mean = np.mean([row["driving"] for row in chosen])
        lines.append([name, *(f"{row['driving']:.0f} (epoch {row['step']})" for row in chosen), f"{mean:.0f}"])
    lines.append(["Crossover status", *(summary["crossover"]["status"] for summary in summaries.values()), ""])
    table(["Pick", *summaries, "Mean"], lines)


def sizes(work: Path, summaries: dict[str, Row]) -> None:
    lines = []
    for size in SIZES:
        epoch = read_csv(work / f"study/size-{size}/training.csv")[-1]
        last = summaries[f"size-{size}"]["checkpoints"][-1]
        validation = [f"{float(epoch[name]):.3f}" for name in ("validation_loss", "validation_accuracy")]
        lines.append([f"{size:,}", *validation, f"{last['driving']:.0f} ± {last['driving_sd']:.0f}"])
    table(["Examples", "Validation loss", "Validation accuracy", "Driving score"], lines)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("work", type=Path, help="a folder for recordings, runs and results")
    parser.add_argument("--drceval", default="drceval", help="a build with the train feature")
    args = parser.parse_args()
    summaries = measure(args.work, args.drceval)
    rows = [row for summary in summaries.values() for row in summary["checkpoints"]]
    with (args.work / "experiment.csv").open("w", newline="") as file:
        columns = ["run", "step", *SCORES, "driving", "driving_sd"]
        writer = csv.DictWriter(file, columns, extrasaction="ignore", lineterminator="\n")
        writer.writeheader()
        writer.writerows(rows)
    correlations(summaries, rows)
    picks(summaries)
    sizes(args.work, summaries)


if __name__ == "__main__":
    main()
