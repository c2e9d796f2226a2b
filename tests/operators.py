"""Writes one small model for each of the ONNX project's node tests, and for seeded random attributes with ONNX
Runtime's answers. The test `operators` in the suite runs them on the built-in engine.

    python tests/operators.py FOLDER
"""

import json
import random
import sys
import warnings
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
from onnx import TensorProto, helper, numpy_helper
from onnx.backend.test.case.node import collect_testcases

rng, draw = np.random.default_rng(0), random.Random(0)


def save(folder, name, op, model, inputs, expected):
    """A policy takes and gives only floats, so every other input becomes a constant and every output is cast."""
    graph, fed = model.graph, {}
    for at, (port, values) in enumerate(zip(list(graph.input), inputs, strict=False)):
        if at == 0 and values.dtype == np.float32 and op != "Range":
            fed[port.name] = values
        else:
            graph.initializer.append(numpy_helper.from_array(values, port.name))
            graph.input.remove(port)
    names = [port.name for port in graph.output]
    graph.node.extend(helper.make_node("Cast", [name], [f"{name}/float"], to=TensorProto.FLOAT) for name in names)
    del graph.output[:]
    graph.output.extend(helper.make_tensor_value_info(f"{name}/float", TensorProto.FLOAT, None) for name in names)

    def packed(values):
        return {"shape": values.shape, "bits": values.astype(np.float32).ravel().view(np.uint32).tolist()}

    case = {"op": op, "inputs": [packed(values) for values in fed.values()], "outputs": list(map(packed, expected))}
    (folder / f"{name}.json").write_text(json.dumps(case))
    onnx.save(model, folder / f"{name}.onnx")


def write_node_tests(folder):
    def array(value):
        return numpy_helper.to_array(value) if isinstance(value, TensorProto) else value

    for case in collect_testcases(None):
        inputs, outputs = ([array(value) for value in values] for values in case.data_sets[0])
        if all(isinstance(v, np.ndarray | np.generic) and v.dtype.kind not in "OUSc" for v in inputs + outputs):
            op = case.model.graph.node[0].op_type if len(case.model.graph.node) == 1 else "several"
            save(folder, f"node-{case.name}", op, case.model, list(map(np.asarray, inputs)), map(np.asarray, outputs))


def floats(*shape):
    return np.asarray(rng.normal(size=shape), np.float32)


def ints(values):
    return np.array(values, np.int64)


def some(**choices):
    """Each attribute is left out half of the time."""
    return {name: draw.choice(values) for name, values in choices.items() if draw.random() < 0.5}


def window(op):
    axes, groups = draw.choice([1, 2, 2, 2]), draw.choice([1, 1, 2, 4])

    def each(low, high, count=axes):
        return [[draw.randint(low, high) for _ in range(count)]]

    kernel, x = each(1, 4)[0], floats(2, 4, *each(5, 11)[0])
    padding = draw.choice([{"pads": each(0, 2, 2 * axes)}, {"auto_pad": ["SAME_UPPER", "SAME_LOWER", "VALID"]}])
    attributes = some(strides=each(1, 3), dilations=each(1, 2), **padding)
    if op.endswith("Pool"):
        counted = some(count_include_pad=[0, 1]) if op == "AveragePool" else {}
        return [x], attributes | counted | some(ceil_mode=[0, 1]) | {"kernel_shape": kernel}
    weights = floats(8, 4 // groups, *kernel) if op == "Conv" else floats(4, 8 // groups, *kernel)
    extra = some(output_padding=each(0, 1)) if op == "ConvTranspose" else {}
    return [x, weights, floats(8)][: draw.randint(2, 3)], attributes | extra | {"group": groups}


def resize(opset):
    attributes = some(
        mode=["nearest", "linear", "cubic"],
        nearest_mode=["floor", "ceil", "round_prefer_floor", "round_prefer_ceil"],
        coordinate_transformation_mode=["half_pixel", "pytorch_half_pixel", "align_corners", "asymmetric"],
    )
    scales = np.float32([1, 1, *draw.choices([0.3, 0.5, 0.75, 1, 1.5, 2, 3], k=2)])
    size = draw.choice([[scales], [floats(0), ints([1, 2, draw.randint(1, 12), draw.randint(1, 12)])]])
    return [floats(1, 2, draw.randint(4, 8), draw.randint(4, 8)), floats(0), *size], attributes


def random_case(op, opset):
    """Inputs and attributes, which need not be valid: ONNX Runtime decides that."""
    x = floats(*draw.choices([1, 2, 3, 5], k=draw.randint(1, 4)))
    rank = x.ndim
    axis, axes = range(-rank, rank), draw.sample(range(-rank, rank), draw.randint(1, rank))
    partner = floats(*[draw.choice([size, 1]) for size in x.shape[draw.randint(0, rank) :]])

    def listed(name, values, since):
        return ([x, ints(values)], {}) if opset >= since else ([x], {name: values})

    if op.startswith("Reduce"):
        inputs, attributes = draw.choice([listed("axes", axes, 13 if op == "ReduceSum" else 18), ([x], {})])
        return inputs, attributes | some(keepdims=[0, 1]) | (some(noop_with_empty_axes=[1]) if opset >= 18 else {})
    match op:
        case "Conv" | "ConvTranspose" | "MaxPool" | "AveragePool":
            return window(op)
        case "Resize":
            return resize(opset)
        case "Softmax" | "LogSoftmax" | "Flatten" | "LpNormalization":
            return [x], some(axis=axis)
        case "ArgMax" | "ArgMin":
            return [x.round()], some(axis=axis, keepdims=[0, 1], select_last_index=[0, 1])
        case "Cast":
            source = draw.choice([x, (x * 90).round() / 2, (x * 300).astype(np.int64), x > 0, x.astype(np.float16)])
            whole = [2, 3] if source.dtype.kind != "f" else []
            return [source], {"to": draw.choice([1, 6, 7, 9, 10, 11, *whole])}
        case "Add" | "Sub" | "Mul" | "Div" | "Pow" | "Mod" | "Max" | "Min" | "PRelu" | "Greater" | "Equal":
            pair = draw.choice([[x, partner], [ints((x * 9).round()), ints((partner * 2).round()) * 2 + 1]])
            return pair[:: draw.choice([1, -1]) if op not in ("Div", "Mod") else 1], some(
                fmod=[1]
            ) if op == "Mod" else {}
        case "Gemm":
            attributes = some(alpha=[0.5, 0.0], beta=[2.0, 0.0], transA=[1], transB=[1])
            bias = draw.choice([[], [floats(3)], [floats(3, 1)], [floats()], [floats(3, 3)]])
            return [floats(3, 3), floats(3, 3), *bias], attributes
        case "MatMul":
            return [x, floats(*draw.choice([[], [1], [2, 1]]), x.shape[-1], *draw.choice([[], [4]]))], {}
        case "Squeeze" | "Unsqueeze":
            return listed("axes", axes, 13)
        case "Slice":
            ends = [-(2**63), -9, -2, -1, 0, 1, 2, 9, 2**63 - 1]
            bounds = [draw.choices(values, k=len(axes)) for values in (ends, ends, [1, 1, 2, -1, -2])]
            return [x, *map(ints, [bounds[0], bounds[1], axes, bounds[2]])], {}
        case "Pad":
            inputs, attributes = listed("pads", draw.choices([0, 0, 1, 2, -1], k=2 * rank), 11)
            return inputs, attributes | some(mode=["constant", "reflect", "edge", "wrap"])
        case "Gather":
            return [x, ints(draw.choice([0, -1, [0, -1], [[0], [-1]]]))], some(axis=axis)
        case "Transpose":
            return [x], some(perm=[draw.sample(range(rank), rank)])
        case "Clip":
            return ([x, floats(), floats()][: draw.randint(1, 3)], {}) if opset >= 11 else ([x], some(min=[-0.3]))
        case "CumSum":
            return [x, ints(axes[0])], some(exclusive=[1], reverse=[1])
        case "Tile" | "Expand":
            return [x, ints(draw.choices([1, 2, 3], k=rank))], {}
        case "BatchNormalization" | "InstanceNormalization":
            parts = [np.abs(floats(*x.shape[1:2])) for _ in range(4 if op[0] == "B" else 2)]
            return [x, *parts], some(epsilon=[0.1])
        case "LayerNormalization":
            return [x, floats(*x.shape[axes[0] :]), partner][: draw.randint(2, 3)], {"axis": axes[0], "epsilon": 0.01}
        case "Range":
            return [np.float32(draw.choice(values)) for values in ([0, 0.1, 5], [1, -2, 7], [0.1, 0.3, -1])], {}
    return [x * draw.choice([1, 40])], some(alpha=[0.3]) if op in ("Elu", "LeakyRelu", "HardSigmoid") else {}


HEAVY = "Conv ConvTranspose MaxPool AveragePool Resize Slice Pad Cast Softmax LogSoftmax"
LIGHT = """Flatten LpNormalization ArgMax ArgMin Add Sub Mul Div Pow Mod Max Min PRelu Greater Equal Gemm MatMul Squeeze
Unsqueeze Gather Transpose Clip CumSum Tile Expand BatchNormalization InstanceNormalization LayerNormalization Range
ReduceL1 ReduceL2 ReduceLogSumExp ReduceMax ReduceMean ReduceMin ReduceProd ReduceSum ReduceSumSquare Elu LeakyRelu
HardSigmoid HardSwish Softplus Sigmoid Tanh Erf Gelu Round Sign Dropout GlobalAveragePool GlobalMaxPool"""


def write_random_cases(folder):
    onnxruntime.set_default_logger_severity(4)
    for number, op in enumerate(HEAVY.split() * 400 + LIGHT.split() * 80):
        opset = draw.choice([9, 11, 12, 13, 17, 18, 20])
        inputs, attributes = random_case(op, opset)
        inputs = list(map(np.asarray, inputs))
        kinds = [helper.np_dtype_to_tensor_dtype(values.dtype) for values in inputs]
        ports = [helper.make_tensor_value_info(f"x{at}", kinds[at], v.shape) for at, v in enumerate(inputs)]
        node = helper.make_node(op, [port.name for port in ports], ["y"], **attributes)
        graph = helper.make_graph([node], op, ports, [helper.make_empty_tensor_value_info("y")])
        model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", opset)], ir_version=9)
        try:
            session = onnxruntime.InferenceSession(model.SerializeToString())
            expected = session.run(None, {port.name: values for port, values in zip(ports, inputs, strict=True)})
        except Exception:
            continue
        save(folder, f"random-{op}-{number}", op, model, inputs, expected)


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    target = Path(sys.argv[1])
    target.mkdir(parents=True, exist_ok=True)
    write_node_tests(target)
    write_random_cases(target)
