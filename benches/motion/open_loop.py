#!/usr/bin/env python3
"""Record one of Gazebo's cars on flat ground, from rest, with varied commands and timing. Prints a CSV.

HARNESS holds race.py, whose Gazebo class runs the real physics in lock step, and flat.world. RACED is a CSV of
commands that policies gave, with the columns steering and speed. Gazebo Classic needs a display: use xvfb-run -a.
"""

import argparse
import csv
import importlib
import math
import sys
import tempfile
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

Commands = NDArray[np.float64]
STEPS = 60


def commands(random: np.random.Generator, raced: Commands) -> Commands:
    """Degrees and metres a second for one drive: held, wandering or a stretch of a race, at any pace."""
    kind, top = random.random(), random.uniform(0.1, 2) if random.random() < 0.25 else random.uniform(2, 4.6)
    if kind < 0.3:
        longest = random.choice([3, 10, 30])
        ranges = (-33, 33), (top * random.uniform(0, 0.7), top)
        held = [
            np.repeat(random.uniform(low, high, STEPS), random.integers(1, longest, STEPS))[:STEPS]
            for low, high in ranges
        ]
        chosen = np.column_stack(held)
    elif kind < 0.45:
        kicks = random.normal(0, [random.uniform(1, 9), 0.06 * top], (STEPS, 2))
        chosen = np.array([0, 0.85 * top]) + np.tril(0.9 ** np.subtract.outer(*2 * [np.arange(STEPS)])) @ kicks
    else:
        first = random.integers(len(raced) - STEPS)
        chosen = raced[first : first + STEPS] * [random.choice([-1, 1]) * random.uniform(0.8, 1.4), top / 3.6]
        chosen[:, 0] = np.round(chosen[:, 0] / 15) * 15 if kind > 0.88 else chosen[:, 0]
    return np.clip(chosen, [-30, 0.03], [30, 4]).round(2)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    for name in ("harness", "gazebo_home", "raced"):
        parser.add_argument(name, type=Path)
    parser.add_argument("car", choices=["classic", "classic-v5", "harmonic"])
    parser.add_argument("--drives", type=int, default=1000)
    parser.add_argument("--seed", type=int, default=0)
    args = parser.parse_args()
    sys.path.insert(0, str(args.harness))
    race, random = importlib.import_module("race"), np.random.default_rng(args.seed)
    rows = csv.DictReader(args.raced.read_text().splitlines())
    raced = np.array([(float(row["steering"]), float(row["speed"])) for row in rows])
    with tempfile.TemporaryDirectory() as work:
        floor = args.harness.resolve() / "flat.world"
        car = race.Gazebo(args.gazebo_home.resolve(), floor, Path(work), car=race.CARS[args.car])
        print("episode,x,y,yaw_deg,steering,speed,latency_ms,step_ms")
        for drive in range(args.drives):
            car.place((-20, -20, random.uniform(-math.pi, math.pi)))
            usual = random.uniform(10, 50) if random.random() < 0.7 else np.clip(random.uniform(-15, 75), 0, 66)
            last, jitter = (0.0, 0.0), random.choice([0, 8, 12])
            for degrees, speed in commands(random, raced):
                step_ms = round(np.clip(random.normal(1000 * car.car.step_s, jitter + 0.3), 35, 100))
                latency_ms, (x, y, yaw) = min(round(usual), step_ms), car.pose
                print(f"{drive},{x:.5f},{y:.5f},{math.degrees(yaw):.3f},{degrees},{speed},{latency_ms},{step_ms}")
                # Gazebo Classic takes a run of no length for one without end.
                for milliseconds, command in (latency_ms, last), (step_ms - latency_ms, (degrees, speed)):
                    if milliseconds:
                        car.run(milliseconds, *command)
                last = degrees, speed
        car.close()


if __name__ == "__main__":
    main()
