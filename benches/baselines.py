#!/usr/bin/env python3
"""What drceval is timed against.

baselines.py score FOLDER LABELS OUT     .pb on TensorFlow as the notebooks do, or .onnx on a tuned ONNX Runtime
baselines.py train LABELS EXAMPLES EPOCHS     the cloning network on PyTorch, reading PNG frames as it goes
"""

import csv
import json
import os
import random
import sys
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from PIL import Image

os.environ.update(ORT_DISABLE_TELEMETRY="1", TF_CPP_MIN_LOG_LEVEL="3")
Floats = NDArray[np.float32]
GREY = np.array([0.299, 0.587, 0.114], dtype=np.float32)


def grey(path: Path, size: tuple[int, int]) -> Floats:
    return np.asarray(Image.open(path).convert("RGB").resize(size, Image.Resampling.BILINEAR)) @ GREY


def on_tensorflow(frames: Floats, path: Path) -> Floats:
    import tensorflow as tf

    with tf.Graph().as_default() as graph:
        tf.import_graph_def(tf.compat.v1.GraphDef.FromString(path.read_bytes()), name="")
        camera, policy = graph.get_operations()[0].outputs[0], graph.get_operations()[-1].outputs[0]
        with tf.compat.v1.Session(config=tf.compat.v1.ConfigProto(allow_soft_placement=True)) as session:
            return np.concatenate([session.run(policy, {camera: frame[None]}) for frame in frames])


def on_onnx_runtime(frames: Floats, path: Path) -> Floats:
    import onnxruntime as ort

    options = ort.SessionOptions()
    options.intra_op_num_threads = 1
    # Packing the weights pays off only over many frames.
    options.add_session_config_entry("session.disable_prepacking", str(int(len(frames) < 300)))
    session = ort.InferenceSession(path, options)
    batches = np.split(frames, range(40, len(frames), 40))
    return np.concatenate([session.run(None, {session.get_inputs()[0].name: batch})[0] for batch in batches])


def read(labels: Path) -> list[dict[str, str]]:
    with labels.open() as file:
        return list(csv.DictReader(file))


def score(folder: Path, labels: Path, out: Path) -> None:
    rows = read(labels)
    wanted = np.array([{"LEFT": 1, "STRAIGHT": 0, "RIGHT": -1}[row["label"]] for row in rows])
    actions = json.loads((folder / "model_metadata.json").read_text())["action_space"]
    turns = np.sign([action["steering_angle"] for action in actions])
    frozen, exported = sorted(folder.glob("*.pb")), sorted(folder.glob("*.onnx"))
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        frames = np.stack(list(pool.map(lambda row: grey(labels.parent / row["image"], (160, 120)), rows)))[..., None]
        results = [*map(partial(on_tensorflow, frames), frozen), *pool.map(partial(on_onnx_runtime, frames), exported)]
    out.mkdir()
    with (out / "scores.csv").open("w") as scores, (out / "predictions.csv").open("w") as predictions:
        print("checkpoint,confidence,accuracy", file=scores)
        for path, result in zip(frozen + exported, results, strict=True):
            accuracy = 1 - np.abs(turns[result.argmax(1)] - wanted).mean() / 2
            print(path.name, result.max(1).mean(), accuracy, sep=",", file=scores)
            np.savetxt(predictions, result, fmt="%.8f", delimiter=",")


def train(labels: Path, examples: int, epochs: int) -> None:
    import torch
    from torch import nn

    rows = read(labels)[:examples]
    layers: list[nn.Module] = []
    for inputs, outputs, kernel in [(5, 16, 5), (16, 32, 3), (32, 32, 3), (32, 16, 3)]:
        layers += [nn.Conv2d(inputs, outputs, kernel, 2, kernel // 2), nn.ReLU(), nn.BatchNorm2d(outputs)]
    trunk = nn.Sequential(*layers, nn.Flatten())
    classes = {"steer": ["NOTHING", "LEFT", "RIGHT"], "accelerate": ["NOTHING", "ACCELERATE", "BRAKE"]}
    heads = nn.ModuleDict({axis: nn.Sequential(nn.Linear(576, 32), nn.ReLU(), nn.Linear(32, 3)) for axis in classes})
    optimiser = torch.optim.Adam([*trunk.parameters(), *heads.parameters()], 1e-3)
    for _ in range(epochs):
        order = random.sample(range(len(rows)), len(rows))
        for batch in (order[start : start + 32] for start in range(0, len(order), 32)):
            paths = [labels.parent / rows[max(at - back, 0)]["image"] for at in batch for back in range(4, -1, -1)]
            stacks = np.stack([grey(path, (96, 96)) for path in paths]).reshape(-1, 5, 96, 96)
            features = trunk((torch.from_numpy(stacks) - 128) / 64)
            targets = {axis: torch.tensor([classes[axis].index(rows[at][axis]) for at in batch]) for axis in classes}
            losses = [nn.functional.cross_entropy(heads[axis](features), targets[axis]) for axis in classes]
            optimiser.zero_grad()
            torch.stack(losses).sum().backward()
            optimiser.step()


if __name__ == "__main__":
    match sys.argv[1:]:
        case ["score", folder, labels, out]:
            score(Path(folder), Path(labels), Path(out))
        case ["train", labels, examples, epochs]:
            train(Path(labels), int(examples), int(epochs))
        case _:
            sys.exit(__doc__)
