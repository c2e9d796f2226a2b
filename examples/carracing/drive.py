#!/usr/bin/env python3
"""Drive each checkpoint in CarRacing, and write its mean score and spread as a CSV."""

import argparse
import csv
import json
import os
import re
import statistics
from collections import deque
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

os.environ["ORT_DISABLE_TELEMETRY"] = "1"

import numpy as np
import onnxruntime as ort
from numpy.typing import NDArray
from simulator import EPISODE_STEPS, TEST_SEEDS, Controls, Episode, Frame


class Policy:
    """An ONNX policy, fed as its policy.json says: the one beside it, or else the embedded one."""

    def __init__(self, path: Path) -> None:
        options = ort.SessionOptions()
        options.intra_op_num_threads = 1
        self.session = ort.InferenceSession(path, options)
        beside = path.with_name("policy.json")
        embedded = self.session.get_modelmeta().custom_metadata_map.get("policy.json")
        text = beside.read_text() if beside.exists() else embedded
        if text is None:
            raise SystemExit(f"{path} has no policy.json beside it or inside it")
        described = json.loads(text)
        self.input, self.heads = described["input"], described["heads"]
        self.stack: deque[NDArray[np.float32]] = deque(maxlen=self.input["history"])

    def __call__(self, frame: Frame) -> Controls:
        grey = (frame @ np.array(self.input["grey_weights"]) * self.input["white"] / 255).astype(np.float32)
        # At an episode's start the first frame repeats.
        self.stack.extend([grey] * (1 if self.stack else self.input["history"]))
        frames = np.stack(list(self.stack), axis=0 if self.input["layout"] == "NCHW" else -1)
        outputs = self.session.run([head["output"] for head in self.heads], {self.input["name"]: frames[None]})
        chosen = {head["axis"]: head["classes"][out.argmax()] for head, out in zip(self.heads, outputs, strict=True)}
        if "accelerate" not in chosen:
            raise SystemExit("the policy has no accelerate head, so it can't drive")
        return chosen["steer"].replace("STRAIGHT", "NOTHING"), chosen["accelerate"]


def drive(path: Path, seed: int, steps: int) -> float:
    policy, episode = Policy(path), Episode(seed, steps)
    while not episode.over:
        episode.step(policy(episode.frame))
    return episode.score


def step_of(path: Path) -> int | None:
    found = re.match(r"model_(\d+)", path.stem) or re.search(r"(\d+)\D*$", path.stem)
    return int(found[1]) if found else None


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", type=Path, nargs="+", help="ONNX checkpoints of one run, or its folder")
    parser.add_argument("--out", type=Path, required=True, help="the CSV to write")
    parser.add_argument("--episodes", type=int, default=len(TEST_SEEDS))
    parser.add_argument("--first-seed", type=int, default=TEST_SEEDS.start, help="use other tracks for tuning")
    parser.add_argument("--steps", type=int, default=EPISODE_STEPS, help="longest episode")
    args = parser.parse_args()
    found = (file for path in args.models for file in (path.glob("*.onnx") if path.is_dir() else [path]))
    paths = sorted(found, key=lambda path: step_of(path) or 0)
    if not paths or not all(path.is_file() for path in paths) or args.episodes < 1:
        parser.error("give .onnx files that exist, or a folder of them, and at least one episode")

    seeds = range(args.first_seed, args.first_seed + args.episodes)
    with args.out.open("w", newline="") as file, ProcessPoolExecutor() as pool:
        writer = csv.writer(file, lineterminator="\n")
        writer.writerow(["step", "episodes", "score", "score_sd"])
        laps = [[pool.submit(drive, path, seed, args.steps) for seed in seeds] for path in paths]
        for path, futures in zip(paths, laps, strict=True):
            scores = [future.result() for future in futures]
            mean, spread = statistics.fmean(scores), statistics.pstdev(scores)
            writer.writerow([step_of(path), len(scores), f"{mean:.1f}", f"{spread:.1f}"])
            file.flush()
            print(f"{path.name}: {mean:.0f} ± {spread:.0f}", flush=True)


if __name__ == "__main__":
    main()
