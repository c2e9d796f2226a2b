#!/usr/bin/env python3
"""Record driving in CarRacing as PNG frames and a labels.csv for `drceval train`."""

import argparse
import csv
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path

from drivers import Disturbances, Scripted, keyboard
from PIL import Image
from simulator import EPISODE_STEPS, TEST_SEEDS, Episode


def record(seed: int, args: argparse.Namespace) -> list[list[str]]:
    episode = Episode(seed, args.steps, window=args.keyboard)
    driver = keyboard if args.keyboard else Scripted(episode)
    disturbances = Disturbances(seed, args.disturb)
    (args.out / "frames" / str(seed)).mkdir(parents=True, exist_ok=True)
    rows: list[list[str]] = []
    while not episode.over:
        controls = driver()
        image = f"frames/{seed}/{len(rows):04}.png"
        Image.fromarray(episode.frame).save(args.out / image)
        rows.append([image, str(seed), *controls])
        episode.step(disturbances.apply(controls))
    print(f"track {seed}: {len(rows)} frames, score {episode.score:.0f}", flush=True)
    return rows


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--out", type=Path, required=True, help="a new folder")
    parser.add_argument("--episodes", type=int, default=20)
    parser.add_argument("--first-seed", type=int, default=1000, help="the first track")
    parser.add_argument("--steps", type=int, default=EPISODE_STEPS, help="longest episode")
    parser.add_argument("--keyboard", action="store_true", help="drive with the arrow keys")
    parser.add_argument(
        "--disturb", type=float, help="chance of a nudge at each step (default 0.025; 0.005 by keyboard)"
    )
    args = parser.parse_args()
    if args.disturb is None:
        args.disturb = 0.005 if args.keyboard else 0.025
    if args.first_seed < TEST_SEEDS.stop:
        parser.error(f"seeds below {TEST_SEEDS.stop} are kept for testing; raise --first-seed")
    labels = args.out / "labels.csv"
    if labels.exists():
        parser.error(f"{labels} exists; record into a new folder and give both to drceval train")

    args.out.mkdir(parents=True, exist_ok=True)
    seeds = range(args.first_seed, args.first_seed + args.episodes)
    with labels.open("w", newline="") as file, ProcessPoolExecutor() as pool:
        writer = csv.writer(file, lineterminator="\n")
        writer.writerow(["image", "episode", "steer", "accelerate"])
        run = partial(record, args=args)
        for rows in map(run, seeds) if args.keyboard else pool.map(run, seeds):
            writer.writerows(rows)
            file.flush()


if __name__ == "__main__":
    main()
