"""A tiny record, train, score and drive loop in the real simulator. Needs a drceval that can train on PATH."""

import csv
import json
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import pygame
from PIL import Image

SCRIPTS = Path(__file__).resolve().parent.parent / "examples/carracing"
sys.path.insert(0, str(SCRIPTS))

from drive import Policy
from drivers import keyboard
from simulator import Episode


def rows(path):
    with path.open() as file:
        return list(csv.DictReader(file))


def check_the_loop(work):
    def run(*command):
        return subprocess.run([str(part) for part in command], cwd=work, check=True, stdout=subprocess.PIPE).stdout

    run(sys.executable, SCRIPTS / "record.py", "--out", "recording", "--episodes", 6, "--steps", 300)
    run("drceval", "train", "--labels", "recording", "--out", "run", "--epochs", 3)
    run("drceval", "score", "--model", "run", "--labels", "run/validation.csv", "--out", "scores")
    track = ["--first-seed", 100, "--episodes", 2, "--steps", 250]
    run(sys.executable, SCRIPTS / "drive.py", "run", "--out", "driving.csv", *track)
    plotted = json.loads(run("drceval", "plot", "scores", "--driving", "driving.csv", "--json", "--out", "plot.png"))

    assert float(rows(work / "scores/scores.csv")[-1]["balanced_accuracy"]) > 0.5
    # Standing still for this long scores about -18.
    assert float(rows(work / "driving.csv")[-1]["score"]) > 20
    assert plotted["runs"][0]["correlations"][0]["checkpoints"] == 3

    # The driver must feed the network just as scoring does, or the two would measure different things.
    policy = Policy(work / "run/model_3.onnx")
    scored = [row for row in rows(work / "scores/predictions.csv") if row["checkpoint"] == "model_3.onnx"]
    driven = [policy(np.asarray(Image.open(row["image"]))) for row in scored]
    assert driven == [(row["predicted"].replace("STRAIGHT", "NOTHING"), row["accelerate_predicted"]) for row in scored]


def check_the_keyboard():
    episode = Episode(100, steps=5, window=True)
    assert keyboard() == ("NOTHING", "NOTHING")
    held = {pygame.K_LEFT: True, pygame.K_RIGHT: False, pygame.K_UP: False, pygame.K_DOWN: True}
    pygame.key.get_pressed = lambda: held
    assert keyboard() == ("LEFT", "BRAKE")
    episode.env.close()


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        check_the_loop(Path(folder))
    check_the_keyboard()
    print("carracing: 2 passed, 0 failed")
