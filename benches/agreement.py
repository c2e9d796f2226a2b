#!/usr/bin/env python3
"""Measure how well drceval's simulator agrees with recordings from Gazebo. Prints Markdown, and fails on a miss.

DATA holds gazebo/, worlds/ and real-run/. POLICIES holds a folder for each policy that drove in Gazebo.
"""

import argparse
import csv
import shutil
import subprocess
import sys
import tempfile
from collections import defaultdict
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from PIL import Image

GREY = np.array([0.2989, 0.587, 0.114])
PENALTY_S = 3
QUICK_WORLDS = {"reinvent_base", "Oval_track"}
# Policy, world and direction, and then the start in eighths of a lap.
Cell = tuple[str, str, str]
Laps = dict[Cell, dict[int, float]]


def read(path: Path) -> list[dict[str, str]]:
    with path.open() as file:
        return list(csv.DictReader(file))


def grey(path: Path) -> NDArray[np.float64]:
    return np.asarray(Image.open(path).convert("RGB")) @ GREY


class Agreement:
    def __init__(self, args: argparse.Namespace, work: Path) -> None:
        self.args, self.work, self.missed = args, work, False
        self.worlds = {"classic": args.data / "worlds", "harmonic": work / "worlds-v6"}
        shutil.copytree(args.data / "worlds", work / "worlds-v6", ignore=shutil.ignore_patterns("worlds*"))
        shutil.copytree(args.data / "worlds/worlds-v6", work / "worlds-v6/worlds")

    def drceval(self, *words: object) -> None:
        subprocess.run([self.args.drceval, *map(str, words)], check=True, stdout=subprocess.DEVNULL)

    def line(self, name: str, value: float, target: float, at_most: bool = False) -> None:
        met = value <= target if at_most else value >= target
        self.missed |= not met
        print(f"| {name} | {value:.3g} | at {'most' if at_most else 'least'} {target:g}{'' if met else ', MISSED'} |")

    def actions(self, folder: Path, images: list[str]) -> NDArray[np.int64]:
        """Each real checkpoint's action on each image."""
        table, out = self.work / "eval.csv", tempfile.mkdtemp(dir=self.work)
        table.write_text("image,label\n" + "".join(f"{(folder / image).resolve()},S\n" for image in images))
        self.drceval("score", "--model", self.args.data / "real-run", "--labels", table, "--out", out)
        rows = read(Path(out) / "predictions.csv")
        return np.array([[float(row[key]) for key in row if key.startswith("out")] for row in rows]).argmax(1)

    def frames(self, car: str, recording: str) -> None:
        theirs, ours = self.args.data / "gazebo" / recording / "frames", self.work / recording
        rows, differences = read(theirs / "poses.csv"), []
        for world in sorted({row["world"] for row in rows}):
            posed = [row for row in rows if row["world"] == world]
            with (self.work / "poses.csv").open("w") as file:
                csv.writer(file).writerows([posed[0].keys(), *(row.values() for row in posed)])
            place = ["--track", world, "--worlds", self.worlds[car], "--car", car]
            place += ["--objects", theirs / "objects.csv"] if recording == "objects" else []
            self.drceval("frames", *place, "--poses", self.work / "poses.csv", "--out", ours)
            gaps = [np.abs(grey(theirs / row["image"]) - grey(ours / row["image"])).mean() for row in posed]
            differences.append(float(np.mean(gaps)))
        images = [row["image"] for row in rows]
        same = self.actions(theirs, images) == self.actions(ours, images)
        self.line(f"{recording}: grey difference, worst of {len(differences)} worlds", max(differences), 4, True)
        self.line(f"{recording}: the same action on {len(images)} frames", same.mean(), 0.92)

    def recorded(self, car: str, name: str, measure: str) -> Laps:
        laps: Laps = defaultdict(dict)
        for row in read(self.args.data / "gazebo" / car / name):
            if row.get("latency_ms", "30") == "30" and (row["world"] in QUICK_WORLDS or not self.args.quick):
                value = float(row[measure]) + (PENALTY_S * int(row["resets"]) if measure == "seconds" else 0)
                laps[row["policy"], row["world"], row["direction"]][round(8 * float(row["start_fraction"]))] = value
        return laps

    def driven(self, car: str, theirs: Laps, measure: str) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
        """Gazebo's mean in each cell, and ours from the same starts."""
        means = []
        for (policy, world, direction), laps in theirs.items():
            starts = 8 if any(start % 2 for start in laps) else 4
            out = self.work / f"{car}-{policy}-{world}-{starts}"
            place = ["--track", world, "--worlds", self.worlds[car], "--car", car, "--latency", 30]
            place += ["--starts", starts, "--budget", 0]
            self.drceval("drive", "--model", self.args.policies / policy, *place, "--direction", "both", "--out", out)
            rows = [row for row in read(out / "laps.csv") if row["direction"] == direction]
            ours = [float(row[measure]) for row in rows if round(8 * float(row["start"])) in laps]
            means.append((np.mean(list(laps.values())), np.mean(ours)))
        return np.array(means)[:, 0], np.array(means)[:, 1]

    def progress(self, car: str) -> None:
        theirs, ours = self.driven(car, self.recorded(car, "laps.csv", "progress_percent"), "progress")
        self.line(f"{car}: progress, Pearson over {len(ours)} cells", np.corrcoef(theirs, ours)[0, 1], 0.9)

    def races(self) -> None:
        laps = self.recorded("classic", "races.csv", "seconds")
        theirs, ours = self.driven("classic", laps, "race_time")
        self.line(f"classic: race time, Pearson over {len(ours)} cells", np.corrcoef(theirs, ours)[0, 1], 0.93)
        self.line("classic: race time, the median cell's error", float(np.median(abs(ours / theirs - 1))), 0.12, True)
        races = [np.array([cell[1:] == race for cell in laps]) for race in {cell[1:] for cell in laps}]
        losses = [theirs[race][ours[race].argmin()] / theirs[race].min() - 1 for race in races]
        self.line(f"classic: the pick's loss to Gazebo's best, over {len(races)} races", np.mean(losses), 0.1, True)

    def among_objects(self) -> None:
        """A cell is four starts of one policy among one layout. Ours is the mean of three latencies around Gazebo's."""
        folder = self.args.data / "gazebo/objects"
        layouts, cells = {row["layout"]: row for row in read(folder / "layouts.csv")}, defaultdict(list)
        for row in read(folder / "races.csv"):
            cells[row["policy"], row["world"], row["layout"]].append(row)
        theirs, ours = [], []
        for (policy, world, name), recorded in cells.items():
            layout, laps = layouts[name], []
            race = ["--track", world, "--worlds", self.worlds["classic"], "--starts", 4, "--budget", 0, "--penalty", 5]
            race += ["--max-resets", layout["resets_allowed"], *["--mercy"] * (layout["mercy"] == "true")]
            if layout["object_positions"]:
                race += [f"--boxes={layout['object_positions']}", "--box-model", layout["model"]]
            else:
                race += ["--bots", layout["bots"], "--bot-speed", layout["bot_speed"]]
            for latency in (29, 30, 31):
                out = Path(tempfile.mkdtemp(dir=self.work))
                self.drceval("drive", "--model", self.args.policies / policy, *race, "--latency", latency, "--out", out)
                laps += read(out / "laps.csv")
            theirs.append(
                [np.mean([float(row[key]) for row in recorded]) for key in ("final_progress_percent", "crashes")]
            )
            ours.append([np.mean([float(row[key]) for row in laps]) for key in ("covered", "crashes")])
        for at, (measure, target) in enumerate([("distance covered", 0.85), ("crashes", 0.8)]):
            pearson = np.corrcoef(np.array(theirs)[:, at], np.array(ours)[:, at])[0, 1]
            self.line(f"objects: {measure}, Pearson over {len(ours)} cells", pearson, target)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("policies", type=Path)
    parser.add_argument("--drceval", default="drceval")
    parser.add_argument("--quick", action="store_true", help="drive on two worlds only")
    args = parser.parse_args()
    print("| Measure | Result | Target |\n|---|---|---|")
    with tempfile.TemporaryDirectory() as work:
        agreement = Agreement(args, Path(work))
        for car in ("classic", "harmonic"):
            agreement.frames(car, car)
            agreement.progress(car)
        agreement.races()
        agreement.frames("classic", "objects")
        agreement.among_objects()
    sys.exit(agreement.missed)


if __name__ == "__main__":
    main()
