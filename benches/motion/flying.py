#!/usr/bin/env python3
"""Drive continuous laps from the start line in Gazebo, with every speed multiplied by a factor. Prints a CSV.

HARNESS holds race.py, which drives single laps from rest. Here its car is left rolling between them.
Gazebo needs a display: use xvfb-run -a.
"""

import argparse
import importlib
import sys
import tempfile
from pathlib import Path
from typing import Any

import numpy as np


class Rolling:
    """A car that keeps its place and its last command when a flying lap begins."""

    def __init__(self, gazebo: Any) -> None:
        self.gazebo, self.is_at_line, self.command = gazebo, False, (0.0, 0.0)

    def __getattr__(self, name: str) -> Any:
        return getattr(self.gazebo, name)

    def place(self, pose: tuple[float, float, float]) -> None:
        if not self.is_at_line:
            self.gazebo.place(pose)
            self.command = 0.0, 0.0
        self.is_at_line = False

    def step(self, number: int, _: object, chosen: tuple[float, float]) -> None:
        self.gazebo.step(number, self.command, chosen)
        self.command = chosen


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    for name in ("harness", "gazebo_home", "onnx"):
        parser.add_argument(name, type=Path)
    parser.add_argument("world")
    parser.add_argument("car", choices=["classic", "classic-v5", "harmonic"])
    parser.add_argument("--trials", type=int, default=4)
    parser.add_argument("--laps", type=int, default=3)
    parser.add_argument("--speed", type=float, default=1)
    args = parser.parse_args()
    sys.path.insert(0, str(args.harness))
    race = importlib.import_module("race")
    network, track = race.load(args.onnx), race.Track(np.load(race.WORLDS / f"routes/{args.world}.npy"))

    def policy(frame: object) -> tuple[float, float]:
        degrees, speed = network(frame)
        return degrees, speed * args.speed

    with tempfile.TemporaryDirectory() as work:
        car = Rolling(race.Gazebo(args.gazebo_home.resolve(), args.world, Path(work), car=race.CARS[args.car]))
        print("trial,lap,resets,seconds")
        for trial, number in np.ndindex(args.trials, args.laps):
            car.is_at_line = number > 0
            lap = race.lap(car, track, 0, policy, [], race.Bots(track, 0, 0), 10_000, False)
            print(f"{trial + 1},{number + 1},{len(lap.resets)},{lap.steps * car.car.step_s:.3f}", flush=True)
        car.close()


if __name__ == "__main__":
    main()
