#!/usr/bin/env python3
"""Trains testdata/example-run again. Needs drceval on PATH, and jax, numpy, onnx and pillow.

A small DeepRacer-like network learns to steer from a hundred frames of the built-in track `bean`, labelled by
geometry. It sees one floor and one light, so it learns to drive there and grows sure of itself everywhere else.
"""

import csv
import json
import shutil
import subprocess
import tempfile
from pathlib import Path
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import onnx
from numpy.typing import NDArray
from onnx import TensorProto, helper, numpy_helper
from PIL import Image

RUN = Path(__file__).resolve().parent / "example-run"
ACTIONS = {"LEFT": (22, 1.3), "STRAIGHT": (0, 1.8), "RIGHT": (-22, 1.3)}
# Each convolution's size, stride, and channels in and out.
CONVOLUTIONS = [(8, 4, 1, 16), (4, 2, 16, 16), (3, 2, 16, 16)]
DENSE = [(768, 32), (32, 3)]
CHECKPOINTS, UPDATES, BATCH, LEARNING_RATE = 16, 5, 32, 0.0005
Weights = list[tuple[jax.Array, jax.Array]]


def frames() -> tuple[NDArray[np.float32], NDArray[np.int64]]:
    with tempfile.TemporaryDirectory() as folder:
        subprocess.run(["drceval", "frames", "--track", "bean", "--car", "harmonic", "--out", folder], check=True)
        rows = list(csv.DictReader((Path(folder) / "eval.csv").read_text().splitlines()))
        greys = np.stack([np.asarray(Image.open(Path(folder) / row["image"]).convert("L"), np.float32) for row in rows])
    return greys[:, None], np.array([list(ACTIONS).index(row["label"]) for row in rows])


def random_weights(rng: np.random.Generator, dense: list[tuple[int, int]]) -> Weights:
    shapes = [((to, inputs, size, size), inputs * size * size, to) for size, _, inputs, to in CONVOLUTIONS]
    return [
        (jnp.asarray(rng.normal(0, (2 / fan_in) ** 0.5, shape)), jnp.zeros(to))
        for shape, fan_in, to in [*shapes, *((shape, *shape) for shape in dense)]
    ]


def log_policy(weights: Weights, greys: jax.Array) -> jax.Array:
    x = greys / 255
    for (kernel, bias), (_, stride, _, _) in zip(weights, CONVOLUTIONS, strict=False):
        x = jax.nn.relu(jax.lax.conv(x, kernel, (stride, stride), "VALID") + bias[:, None, None])
    (hidden, hidden_bias), (last, last_bias) = weights[-2:]
    logits = jax.nn.relu(x.reshape(len(x), -1) @ hidden + hidden_bias) @ last + last_bias
    return jax.nn.log_softmax(logits)


def loss(weights: Weights, greys: jax.Array, labels: jax.Array) -> jax.Array:
    return -log_policy(weights, greys)[jnp.arange(len(greys)), labels].mean()


def adam(
    weights: Weights, mean: Weights, square: Weights, gradient: Weights, update: int, learning_rate: float
) -> tuple[Weights, Weights, Weights]:
    """The weights and the gradient's two running moments after that update, counted from 1."""
    mean = jax.tree.map(lambda m, g: 0.9 * m + 0.1 * g, mean, gradient)
    square = jax.tree.map(lambda s, g: 0.999 * s + 0.001 * g * g, square, gradient)
    rate = learning_rate * (1 - 0.999**update) ** 0.5 / (1 - 0.9**update)
    return jax.tree.map(lambda w, m, s: w - rate * m / (s**0.5 + 1e-8), weights, mean, square), mean, square


def export(weights: Weights, path: Path) -> None:
    """The same network as `log_policy`, taking what DeepRacer's do."""
    nodes: list[onnx.NodeProto] = []
    constants: list[TensorProto] = []

    def then(op: str, *values: object, **attributes: Any) -> None:
        added = [numpy_helper.from_array(np.array(v, "f4"), f"w{len(nodes)}_{at}") for at, v in enumerate(values)]
        inputs = [nodes[-1].output[0] if nodes else "camera", *(constant.name for constant in added)]
        nodes.append(helper.make_node(op, inputs, [f"x{len(nodes)}"], **attributes))
        constants.extend(added)

    then("Div", 255)
    then("Transpose", perm=[0, 3, 1, 2])
    for layer, (size, stride, _, _) in zip(weights, CONVOLUTIONS, strict=False):
        then("Conv", *layer, kernel_shape=[size] * 2, strides=[stride] * 2)
        then("Relu")
    for op, values in [("Flatten", ()), ("Gemm", weights[-2]), ("Relu", ()), ("Gemm", weights[-1]), ("Softmax", ())]:
        then(op, *values)
    camera = helper.make_tensor_value_info("camera", TensorProto.FLOAT, ["batch", 120, 160, 1])
    policy = helper.make_tensor_value_info(nodes[-1].output[0], TensorProto.FLOAT, ["batch", len(weights[-1][1])])
    graph = helper.make_graph(nodes, "policy", [camera], [policy], constants)
    onnx.save(helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8), path)


def main() -> None:
    rng, (greys, labels) = np.random.default_rng(0), frames()
    weights = random_weights(rng, DENSE)
    mean = square = jax.tree.map(jnp.zeros_like, weights)
    shutil.rmtree(RUN, ignore_errors=True)
    RUN.mkdir()
    for update in range(1, CHECKPOINTS * UPDATES + 1):
        batch = rng.choice(len(labels), BATCH)
        gradient = jax.grad(loss)(weights, greys[batch], labels[batch])
        weights, mean, square = adam(weights, mean, square, gradient, update, LEARNING_RATE)
        if update % UPDATES == 0:
            export(weights, RUN / f"model_{update // UPDATES}.onnx")
    actions = [{"steering_angle": angle, "speed": speed} for angle, speed in ACTIONS.values()]
    metadata = {"action_space": actions, "action_space_type": "discrete", "sensor": ["FRONT_FACING_CAMERA"]}
    (RUN / "model_metadata.json").write_text(json.dumps(metadata | {"version": "6"}, indent=2) + "\n")
    (RUN / "training_params.yaml").write_text("WORLD_NAME: bean\n")


if __name__ == "__main__":
    main()
