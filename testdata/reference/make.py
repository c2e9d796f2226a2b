#!/usr/bin/env python3
"""Write the fixtures in this folder, and the values that TensorFlow, ONNX Runtime, Pillow and SciPy give for them."""

import csv
import json
import os
from pathlib import Path
from typing import Any

os.environ.update(ORT_DISABLE_TELEMETRY="1", TF_CPP_MIN_LOG_LEVEL="3", TF_ENABLE_ONEDNN_OPTS="0")

import numpy as np
import onnx
import onnxruntime as ort
import PIL
import png
import scipy
import tensorflow as tf
from numpy.typing import NDArray
from onnx import TensorProto, helper, numpy_helper
from PIL import Image, ImageOps
from scipy import stats

Array = NDArray[Any]

HERE = Path(__file__).parent
LABELS = HERE.parent.parent / "labels"
OPEN_ROAD = {"LIDAR": 1.0, "SECTOR_LIDAR": 0.0, "DISCRETIZED_SECTOR_LIDAR": 0.0}
EXPLAINED = ["keras3-discrete", "five-layer", "sector-lidar", "sac"]


def save(name: str, value: object) -> None:
    (HERE / name).write_text(json.dumps(value, separators=(",", ":")) + "\n")


def listed(values: Array) -> Any:
    return np.asarray(values, dtype=np.float64).round(8).tolist()


def grey(image: Image.Image, weights: tuple[float, ...] = (0.299, 0.587, 0.114)) -> Array:
    pixels = np.asarray(image.convert("RGB").resize((160, 120), Image.Resampling.BILINEAR))
    return (pixels @ np.array(weights)).astype(np.float32)


def frozen_graphs(frames: Array) -> None:
    """Each kind's outputs, and Grad-CAM by TensorFlow's own gradients for the first two frames."""
    outputs: dict[str, Any] = {}
    maps: dict[str, list[Any]] = {}
    for folder in sorted((HERE.parent / "kinds").iterdir()):
        with tf.Graph().as_default() as graph:
            tf.import_graph_def(tf.compat.v1.GraphDef.FromString((folder / "model_1.pb").read_bytes()), name="")
            ops = graph.get_operations()
            feed = {}
            for source in (op.outputs[0] for op in ops if op.type == "Placeholder"):
                sensor, width = source.op.name.split("/")[-1], source.shape[-1]
                lidar = np.full((len(frames), width), OPEN_ROAD.get(sensor))
                feed[source] = lidar if sensor in OPEN_ROAD else np.stack([frames] * width, axis=-1)
            policy = next(op for op in ops if op.name.endswith("_head_0/policy"))
            session = tf.compat.v1.Session(config=tf.compat.v1.ConfigProto(allow_soft_placement=True))
            values = session.run(policy.outputs[0], feed)
            outputs[folder.name] = listed(values)
            if folder.name not in EXPLAINED:
                continue
            conv = [op for op in ops if op.type == "Conv2D"][-1]
            features = conv.outputs[0].consumers()[0].outputs[0].consumers()[0].outputs[0]
            maps[folder.name] = []
            for frame in range(2):
                if policy.type == "Softmax":
                    target = policy.inputs[0][frame, values[frame].argmax()]
                else:
                    # The steering range is -20 to 30, and a right turn is explained by what lowers the output.
                    target = policy.inputs[0][frame, 0] * np.sign(5 + 25 * np.tanh(values[frame, 0]))
                seen, slopes = session.run([features, tf.gradients(target, features)[0]], feed)
                maps[folder.name].append(listed(np.maximum(seen[frame] @ slopes[frame].mean((0, 1)), 0)))
    save("kinds.json", outputs)
    save("gradcam.json", maps)


def tiny(path: Path, shape: list[Any], ending: list[str], external: bool = False, poison: bool = False) -> None:
    """One small network with fixed weights. `ending` names the ops after its logits."""
    rng = np.random.default_rng(0)
    channels_last = shape[2] == 160
    channels = shape[3 if channels_last else 1]
    weights = {
        "kernel": rng.normal(0, 0.002, (2, channels, 10, 10)),
        "bias": rng.normal(0, 0.3, 2),
        "dense": rng.normal(0.1, 0.4, (96, 3)),
    }
    if poison:
        weights["dense"][5, 1] = np.nan
    nodes = [
        helper.make_node("Transpose", ["input"], ["planes"], perm=[0, 3, 1, 2] if channels_last else [0, 1, 2, 3]),
        helper.make_node("Conv", ["planes", "kernel", "bias"], ["sums"], strides=[20, 20]),
        helper.make_node("Relu", ["sums"], ["features"]),
        helper.make_node("Flatten", ["features"], ["flat"]),
        helper.make_node("MatMul", ["flat", "dense"], ["end0"]),
        *(helper.make_node(op, [f"end{at}"], [f"end{at + 1}"]) for at, op in enumerate(ending)),
        helper.make_node("Identity", [f"end{len(ending)}"], ["output"]),
    ]
    graph = helper.make_graph(
        nodes,
        "tiny",
        [helper.make_tensor_value_info("input", TensorProto.FLOAT, shape)],
        [helper.make_tensor_value_info("output", TensorProto.FLOAT, [shape[0], 3])],
        [numpy_helper.from_array(value.astype(np.float32), name) for name, value in weights.items()],
    )
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8)
    path.parent.mkdir(exist_ok=True)
    path.with_suffix(".onnx.data").unlink(missing_ok=True)
    onnx.save(model, path, save_as_external_data=external, location=f"{path.name}.data", size_threshold=100)


def exports(images: list[Image.Image], frames: Array) -> None:
    folder, usual = HERE / "exports", ["N", 120, 160, 1]
    tiny(folder / "plain.onnx", usual, ["Softmax"])
    tiny(folder / "batch-of-one.onnx", [1, 120, 160, 1], ["Softmax"])
    tiny(folder / "batch-of-seven.onnx", [7, 120, 160, 1], ["Softmax"])
    tiny(folder / "channels-first.onnx", ["N", 1, 120, 160], ["Softmax"])
    tiny(folder / "logits.onnx", usual, [])
    tiny(folder / "log-softmax.onnx", usual, ["LogSoftmax"])
    tiny(folder / "external.onnx", usual, ["Softmax"], external=True)
    tiny(folder / "sigmoid.onnx", usual, ["Sigmoid"])
    tiny(folder / "nan.onnx", usual, ["Softmax"], poison=True)
    tiny(folder / "stacked.onnx", ["N", 120, 160, 3], [])

    # Two episodes of nine frames, three deep, with other grey weights and white at 100.
    scaled = np.stack([grey(image, (0.5, 0.25, 0.25)) for image in images]) * np.float32(100 / 255)
    stacks = [[scaled[max(at - back, at // 9 * 9)] for back in (2, 1, 0)] for at in range(len(images))]
    plain = ort.InferenceSession(folder / "plain.onnx").run(None, {"input": frames[..., None]})[0]
    stacked = ort.InferenceSession(folder / "stacked.onnx").run(None, {"input": np.moveaxis(np.array(stacks), 1, -1)})[
        0
    ]
    save("exports.json", {"plain": listed(plain), "stacked": listed(stacked)})


def pictures(image: Image.Image) -> None:
    """One frame as cameras and editors save it, with every tenth grey value that Pillow gets from each."""
    folder, small = HERE / "pictures", image.resize((80, 60))
    folder.mkdir(exist_ok=True)
    small.convert("RGBA").save(folder / "rgba.png")
    small.convert("L").save(folder / "grey.png")
    small.quantize(32).save(folder / "palette.png")
    rows = np.asarray(small).reshape(60, -1)
    for name, values, depth, interlace in [
        ("sixteen-bit", rows.astype(int) * 257, 16, False),
        ("interlaced", rows, 8, True),
    ]:
        with (folder / f"{name}.png").open("wb") as file:
            png.Writer(80, 60, greyscale=False, bitdepth=depth, interlace=interlace).write(file, values.tolist())
    large = image.resize((640, 480), Image.Resampling.NEAREST)
    large.save(folder / "large.jpg", quality=60, progressive=True)
    exif = Image.Exif()
    exif[0x0112] = 6
    image.transpose(Image.Transpose.ROTATE_90).save(folder / "sideways.jpg", quality=90, exif=exif)
    greys = {path.name: grey(ImageOps.exif_transpose(Image.open(path))) for path in sorted(folder.iterdir())}
    save(
        "pictures.json",
        {name: values[::10, ::10].astype(float).round(2).ravel().tolist() for name, values in greys.items()},
    )


def statistics() -> None:
    rng = np.random.default_rng(1)
    cases = []
    for units, length in [(120, 1), (15, 20)]:
        labels = rng.integers(3, size=(units, length))
        skill = rng.uniform(0.2, 0.9, (units, 1))
        a, b = (
            np.where(rng.random(labels.shape) < skill - handicap, labels, rng.integers(3, size=labels.shape))
            for handicap in (0, 0.15)
        )

        def scores(drawn: Array, labels: Array = labels, a: Array = a, b: Array = b) -> Array:
            truth = labels[drawn]
            first, second = (np.mean([(x[drawn][truth == c] == c).mean() for c in np.unique(truth)]) for x in (a, b))
            return np.array([(1 - abs(a[drawn] - truth) / 2).mean(), first, first - second])

        everything = np.arange(units)
        found = stats.bootstrap(
            (everything,), scores, n_resamples=20_000, method="percentile", vectorized=False, rng=rng
        )
        stretch = np.sqrt(units / (units - 1)) * stats.t.ppf(0.975, units - 1) / stats.norm.ppf(0.975)
        ends = scores(everything) + (np.array(found.confidence_interval) - scores(everything)) * stretch
        intervals = dict(zip(["accuracy", "balanced", "difference"], listed(ends.T), strict=True))
        cases.append(
            {
                "length": length,
                "labels": labels.ravel().tolist(),
                "a": a.ravel().tolist(),
                "b": b.ravel().tolist(),
                **intervals,
            }
        )

    x = rng.integers(12, size=30)
    y = x + rng.integers(14, size=30)
    found = stats.bootstrap(
        (x, y),
        lambda x, y: stats.spearmanr(x, y).statistic,
        paired=True,
        method="percentile",
        vectorized=False,
        rng=rng,
    )
    ranks = {
        "x": x.tolist(),
        "y": y.tolist(),
        "spearman": stats.spearmanr(x, y).statistic,
        "interval": list(found.confidence_interval),
    }
    save("statistics.json", {"bootstrap": cases, "ranks": ranks})


def main() -> None:
    with (LABELS / "eval.csv").open() as file:
        images = [Image.open(LABELS / row["image"]).convert("RGB") for row in csv.DictReader(file)]
    frames = np.stack([grey(image) for image in images])
    frozen_graphs(frames)
    exports(images, frames)
    pictures(images[3])
    statistics()
    save("versions.json", {module.__name__: module.__version__ for module in (tf, ort, PIL, scipy)})


if __name__ == "__main__":
    main()
