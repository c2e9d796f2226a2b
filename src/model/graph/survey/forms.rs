//! The operators that the built-in engine is given, and the forms that it is given them in.
//!
//! tests/operators.py checks every one against the ONNX project's own cases and against ONNX Runtime.

use super::super::proto::{self, Attribute, Node};
use super::windows::Window;
use super::{Call, Obstacle};

/// Operators, and the attributes that they may have.
const ACCEPTED: [(&str, &str); 34] = [
    (
        "Abs Acos Acosh Asin Asinh Atan Atanh Ceil Cos Cosh Erf Exp Floor HardSwish Identity IsNaN Log Neg Not \
         Reciprocal Relu Round Sigmoid Sin Sinh Softplus Softsign Sqrt Tan Tanh",
        "",
    ),
    ("Add And Div Equal Greater GreaterOrEqual Less LessOrEqual Max Mean Min Mul Or Pow PRelu Sub Sum Where Xor", ""),
    ("CastLike Expand GlobalAveragePool GlobalMaxPool MatMul Range Size Tile DynamicQuantizeLinear MatMulInteger", ""),
    ("Concat Flatten Gather GatherElements LogSoftmax Softmax DequantizeLinear QuantizeLinear", "axis"),
    ("Elu HardSigmoid LeakyRelu", "alpha beta"),
    (
        "ReduceL1 ReduceL2 ReduceLogSum ReduceLogSumExp ReduceMax ReduceMean ReduceMin ReduceProd ReduceSum \
         ReduceSumSquare",
        "axes keepdims noop_with_empty_axes",
    ),
    ("Conv ConvInteger", "auto_pad dilations group kernel_shape pads strides"),
    ("ConvTranspose", "dilations group kernel_shape output_padding pads strides"),
    ("AveragePool MaxPool", "auto_pad ceil_mode count_include_pad dilations kernel_shape pads storage_order strides"),
    ("BatchNormalization", "epsilon momentum spatial training_mode"),
    ("InstanceNormalization LayerNormalization", "axis epsilon stash_type"),
    ("LpNormalization", "axis p"),
    ("GRU LSTM", "direction hidden_size linear_before_reset"),
    ("Squeeze Unsqueeze", "axes"),
    ("Cast", "to saturate"),
    ("Clip", "min max"),
    ("ConstantOfShape", "value"),
    ("CumSum", "exclusive reverse"),
    ("DepthToSpace", "blocksize mode"),
    ("Dropout", "ratio seed"),
    ("Einsum", "equation"),
    ("Gelu", "approximate"),
    ("Gemm", "alpha beta transA transB"),
    ("IsInf", ""),
    ("Mod", "fmod"),
    ("Pad", "mode pads value"),
    ("Reshape", "allowzero"),
    (
        "Resize",
        "antialias coordinate_transformation_mode cubic_coeff_a exclude_outside extrapolation_value \
         keep_aspect_ratio_policy mode nearest_mode",
    ),
    ("Shape", "start end"),
    ("Slice", "starts ends axes"),
    ("Split", "axis num_outputs split"),
    ("Swish", "alpha"),
    ("Transpose", "perm"),
    ("Trilu", "upper"),
];

/// These only move numbers about, so a half-precision one comes out as it went in.
const MOVERS: [&str; 11] = [
    "Cast",
    "CastLike",
    "Identity",
    "Reshape",
    "Transpose",
    "Unsqueeze",
    "Squeeze",
    "Concat",
    "Gather",
    "Slice",
    "Shape",
];

pub(super) fn passes_on_huge_numbers(node: &Node) -> bool {
    ["Slice", "Unsqueeze"].contains(&node.op_type.as_str())
}

/// Refuses what the engine lacks, or would get wrong.
pub(super) fn check(call: &Call, is_read: &dyn Fn(&String) -> bool) -> Result<(), Obstacle> {
    let (node, op) = (call.node, call.op());
    let has = |words: &str, word: &str| words.split(' ').any(|listed| listed == word);
    let accepted =
        ACCEPTED.iter().find(|(ops, _)| has(ops, op)).filter(|_| ["", "ai.onnx"].contains(&node.domain.as_str()));
    let Some((_, attributes)) = accepted else {
        return Err(Obstacle::Unsupported(format!("it uses `{op}`, which is not supported")));
    };
    if let Some(setting) = node.settings().find(|setting| !has(attributes, &setting.name)) {
        return Err(call.unsupported(&format!("with `{}`", setting.name)));
    }
    if node.output.is_empty()
        || node.input.iter().any(|name| !name.is_empty() && !call.survey.values.contains_key(name))
    {
        return Err(call.misfit());
    }
    let inputs = (0..node.input.len()).filter_map(|at| Some(call.input(at)?.kind));
    let is_exact = |kind: &i32| proto::EXACT_KINDS.contains(kind);
    let is_fit = |kind: i32| is_exact(&kind) || kind == proto::FLOAT16 && MOVERS.contains(&op);
    if !(inputs.chain([kind(call, 0)]).all(is_fit) && (!op.starts_with("Cast") || is_exact(&kind(call, 0)))) {
        return Err(call.unsupported("on numbers of another type than float32 or whole ones"));
    }
    let is_training = || Ok(call.numbers(2)?.is_some_and(|mode| mode != [0.0]));
    let listed = |at: usize| call.numbers(at).map(Option::unwrap_or_default);
    let form = match op {
        "Split" | "GRU" | "LSTM" | "DynamicQuantizeLinear" if op != "LSTM" || call.input(7).is_none() => None,
        "LSTM" => Some("with peepholes"),
        "BatchNormalization" if node.output.len() > 1 => Some("as in training"),
        _ if node.output[1..].iter().any(is_read) => Some("for more than its first output"),
        "Dropout" if is_training()? => Some("as in training"),
        "Resize" if call.text("mode", "nearest") == "cubic" => Some("in cubic mode"),
        "MatMul" if call.shape(1)?.len() == 1 && call.shape(0)?.len() > 2 => {
            Some("on a stack of matrices and a vector")
        }
        "Pow" if kind(call, 0) != proto::FLOAT => Some("on whole numbers"),
        "Pow" if call.shape(1)?.len() > call.shape(0)?.len() => Some("with more axes in the exponent than in the base"),
        "ReduceMax" | "ReduceMin" if kind(call, 0) == proto::BOOL => Some("on truth values"),
        "ReduceL2" if call.int("noop_with_empty_axes", 0) != 0 => Some("with `noop_with_empty_axes`"),
        "Range" if listed(2)?.iter().any(|step| step.fract() != 0.0) => Some("with a fractional step"),
        // ONNX Runtime and the specification disagree on this.
        "Slice" if listed(2)?.iter().zip(listed(4)?).any(|(&end, step)| step < 0.0 && end >= i32::MAX.into()) => {
            Some("backwards to the largest number")
        }
        _ => None,
    };
    let form = form.or((["GRU", "LSTM"].contains(&op) && call.input(4).is_some()).then_some("with sequence lengths"));
    form.map_or(Ok(()), |form| Err(call.unsupported(form)))
}

/// The type of an output's numbers.
pub(super) fn kind(call: &Call, output: usize) -> i32 {
    let of_input = |at: usize| call.input(at).map(|value| value.kind);
    let found = match call.op() {
        "Equal" | "Greater" | "GreaterOrEqual" | "Less" | "LessOrEqual" | "IsNaN" | "IsInf" => Some(proto::BOOL),
        "Shape" | "Size" => Some(proto::INT64),
        "MatMulInteger" | "ConvInteger" => Some(proto::INT32),
        "Where" | "CastLike" | "DequantizeLinear" => of_input(1),
        "QuantizeLinear" => of_input(2).or(Some(proto::UINT8)),
        "DynamicQuantizeLinear" => (output != 1).then_some(proto::UINT8),
        "Cast" => Some(call.int("to", 0) as i32),
        "ConstantOfShape" => call.node.setting("value").and_then(|setting| Some(setting.tensor?.data_type)),
        _ => of_input(0),
    };
    found.unwrap_or(proto::FLOAT)
}

fn scalar(name: &str, value: f32) -> Node {
    let tensor = proto::Tensor { data_type: proto::FLOAT, float_data: vec![value], ..Default::default() };
    Node::new("Constant", &[], name, [Attribute::tensor("value", tensor)])
}

/// Divides value by value first. The engine would multiply by a reciprocal, which rounds some halves the wrong way.
/// `axis` is `rank` where there is only one scale.
fn quantize([input, scale, zero_point]: [&str; 3], output: &str, axis: usize, rank: usize) -> Vec<Node> {
    let [shape, aligned, whole, spread, divided, ones] =
        ["shape", "aligned", "whole", "spread", "divided", "ones"].map(|name| format!("{output}/{name}"));
    let sizes: Vec<i64> = (axis..rank).map(|at| if at == axis { -1 } else { 1 }).collect();
    let sizes = proto::Tensor {
        data_type: proto::INT64,
        dims: vec![sizes.len() as i64],
        int64_data: sizes,
        ..Default::default()
    };
    let inputs = [divided.as_str(), &ones, zero_point];
    let inputs = &inputs[..if zero_point.is_empty() { 2 } else { 3 }];
    vec![
        Node::new("Constant", &[], &shape, [Attribute::tensor("value", sizes)]),
        Node::new("Reshape", &[scale, &shape], &aligned, []),
        Node::new("Shape", &[input], &whole, []),
        Node::new("Expand", &[&aligned, &whole], &spread, []),
        Node::new("Div", &[input, &spread], &divided, []),
        Node::new("Div", &[scale, scale], &ones, []),
        Node::new("QuantizeLinear", inputs, output, [Attribute::whole("axis", axis.min(rank.max(1) - 1) as i64)]),
    ]
}

/// Nodes that give the same outputs under the same names, and leave nothing to the engine's defaults.
pub(super) fn plain(call: &Call) -> Result<Vec<Node>, Obstacle> {
    let (node, op) = (call.node, call.op());
    let (input, output) = (node.input.first().map_or("", String::as_str), node.output[0].as_str());
    let [first, second, third] = [1, 2, 3].map(|number| format!("{output}/part {number}"));
    let cast = |input: &str, output: &str, kind: i32| {
        Node::new("Cast", &[input], output, [Attribute::whole("to", kind.into())])
    };
    Ok(match op {
        "Dropout" => vec![Node::new("Identity", &[input], output, [])],
        // The engine has no type for truth, and would round 0.5 down to false.
        "Cast" | "CastLike" if kind(call, 0) == proto::BOOL => {
            vec![
                cast(input, &first, proto::FLOAT),
                scalar(&second, 0.0),
                Node::new("Equal", &[&first, &second], &third, []),
                Node::new("Not", &[&third], output, []),
            ]
        }
        "Cast" | "CastLike" => vec![cast(input, output, kind(call, 0))],
        // Before opset 13 these work on all of the axes from `axis` on, together.
        "Softmax" | "LogSoftmax" if call.survey.opset < 13 => {
            let rank = call.shape(0)?.len();
            let axis = call.axis(call.int("axis", 1), rank)?;
            let along_last =
                |input: &str, output: &str| Node::new(op, &[input], output, [Attribute::whole("axis", -1)]);
            if axis + 1 == rank {
                return Ok(vec![along_last(input, output)]);
            }
            vec![
                Node::new("Flatten", &[input], &first, [Attribute::whole("axis", axis as i64)]),
                along_last(&first, &second),
                Node::new("Shape", &[input], &third, []),
                Node::new("Reshape", &[&second, &third], output, []),
            ]
        }
        "Conv" | "ConvInteger" | "ConvTranspose" | "AveragePool" | "MaxPool" => {
            let explicit = Window::of(call)?.settings(call);
            let is_kept =
                |setting: &Attribute| setting.name != "auto_pad" && explicit.iter().all(|new| new.name != setting.name);
            let kept: Vec<Attribute> = node.settings().filter(is_kept).collect();
            let inputs: Vec<&str> = node.input.iter().map(String::as_str).collect();
            vec![Node::new(op, &inputs, output, kept.into_iter().chain(explicit))]
        }
        "QuantizeLinear" => {
            let (rank, is_listed) = (call.shape(0)?.len(), super::product(call.shape(1)?) > 1);
            let axis = if is_listed { call.axis(call.int("axis", 1), rank)? } else { rank };
            let zero_point = node.input.get(2).map_or("", String::as_str);
            quantize([input, &node.input[1], zero_point], output, axis, rank)
        }
        // The engine gives a scale of 0 for a tensor of zeros.
        "DynamicQuantizeLinear" => {
            let ([_, scale, zero_point], rank) = (&node.output[..], call.shape(0)?.len()) else {
                return Err(call.misfit());
            };
            let [zero, one] = ["zero", "one"].map(|name| format!("{output}/{name}"));
            let mut nodes = vec![
                Node { output: vec![first, second.clone(), zero_point.clone()], ..Node::new(op, &[input], "", []) },
                scalar(&zero, 0.0),
                scalar(&one, 1.0),
                Node::new("Equal", &[&second, &zero], &third, []),
                Node::new("Where", &[&third, &one, &second], scale, []),
            ];
            nodes.extend(quantize([input, scale, zero_point], output, rank, rank));
            nodes
        }
        "LayerNormalization" => vec![Node { output: vec![output.into()], domain: String::new(), ..node.clone() }],
        _ => vec![Node { domain: String::new(), ..node.clone() }],
    })
}
