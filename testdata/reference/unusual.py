#!/usr/bin/env python3
"""Writes unusual/: small policies in forms of ONNX that are valid but rare, with ONNX Runtime's outputs on labels/."""

import csv
import json
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
from onnx import TensorProto, helper, numpy_helper
from PIL import Image

OUT, LABELS = Path(__file__).resolve().parent / "unusual", Path(__file__).resolve().parents[2] / "labels"
node = helper.make_node
rng = np.random.default_rng(0)
CONSTANTS = {
    "kernel": rng.normal(0, 0.001, (3, 1, 4, 4)),
    "mask": [0, -np.inf, 0],
    "scales": [1, 1, 0.5, 0.5],
    "none": [],
    "half": 128,
    "small": 0.001,
}
CONV, POOL = node("Conv", ["x", "kernel"], ["c"]), node("GlobalMaxPool", ["c"], ["p"])
MEAN = node("ReduceMean", ["c"], ["p"], axes=[2, 3])
END = [node("Flatten", ["p"], ["f"]), node("Gemm", ["f", "eye"], ["y"])]
TRUTH = [
    node("Sub", ["x", "half"], ["s"]),
    node("Relu", ["s"], ["r"]),
    node("Mul", ["r", "small"], ["m"]),
    node("Cast", ["m"], ["b"], to=TensorProto.BOOL),
    node("Cast", ["b"], ["t"], to=TensorProto.FLOAT),
]
MODELS = {
    "same-lower": [node("Conv", ["x", "kernel"], ["c"], auto_pad="SAME_LOWER", strides=[7, 7]), POOL, *END],
    "default-conv": [CONV, POOL, *END],
    "old-softmax": [CONV, POOL, node("LogSoftmax", ["p"], ["l"]), node("Flatten", ["l"], ["y"])],
    "bool": [*TRUTH, node("Conv", ["t", "kernel"], ["c"]), MEAN, *END],
    "dropout": [CONV, POOL, END[0], node("Dropout", ["f"], ["d", "kept"]), node("Gemm", ["d", "eye"], ["y"])],
    "mask": [CONV, POOL, END[0], node("Gemm", ["f", "eye"], ["g"]), node("Add", ["g", "mask"], ["y"])],
    "external": [node("Conv", ["x", "outside"], ["c"]), POOL, *END],
    "cubic": [node("Resize", ["x", "none", "scales"], ["z"], mode="cubic"), node("Conv", ["z", "kernel"], ["c"])],
    "whole-batch": [
        node("ReduceMean", ["x"], ["mean"]),
        node("Sub", ["x", "mean"], ["centred"]),
        node("Conv", ["centred", "kernel"], ["c"]),
        POOL,
        *END,
    ],
    "sampled": [CONV, POOL, END[0], node("Multinomial", ["f"], ["a"]), node("Cast", ["a"], ["y"], to=1)],
}
MODELS["cubic"] += [POOL, *END]


def main() -> None:
    OUT.mkdir(exist_ok=True)
    tensors = [numpy_helper.from_array(np.array(v, "f4"), name) for name, v in (CONSTANTS | {"eye": np.eye(3)}).items()]
    (OUT / "w.bin").write_bytes(tensors[0].raw_data)
    outside = TensorProto(dims=tensors[0].dims, data_type=TensorProto.FLOAT, data_location=TensorProto.EXTERNAL)
    outside.external_data.add(key="location", value="./w.bin")
    MODELS["external"].insert(0, node("Constant", [], ["outside"], value=outside))
    rows = csv.DictReader((LABELS / "eval.csv").read_text().splitlines())
    frames = np.array([np.asarray(Image.open(LABELS / row["image"])) @ [0.299, 0.587, 0.114] for row in rows], "f4")
    ports = [helper.make_tensor_value_info("x", 1, ["n", 1, 120, 160]), helper.make_tensor_value_info("y", 1, None)]
    expected = {}
    for name, nodes in MODELS.items():
        used = [tensor for tensor in tensors if any(tensor.name in one.input for one in nodes)]
        graph = helper.make_graph(nodes, name, ports[:1], ports[1:], used)
        onnx.save(
            helper.make_model(graph, opset_imports=[helper.make_opsetid("", 11)], ir_version=7), OUT / f"{name}.onnx"
        )
        if name not in ("cubic", "sampled"):
            session = onnxruntime.InferenceSession(OUT / f"{name}.onnx")
            outputs = np.concatenate([session.run(None, {"x": frame[None, None]})[0] for frame in frames])
            expected[name] = np.maximum(outputs, -1e9).astype(float).round(6).ravel().tolist()
    (OUT / "expected.json").write_text(json.dumps(expected) + "\n")


if __name__ == "__main__":
    main()
