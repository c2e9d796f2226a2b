//! Writes the ONNX for each float op. `None` always means that a node is in a form we don't support.

use ndarray::{Array4, ArrayView4};

use super::integers;
use super::proto::{self, Node};
use super::value::{BATCH, Computed, Value, elements, position};
use crate::model::graph::Port;
use crate::model::graph::build::Builder;
use crate::model::graph::build::Setting::{Int, Ints};

#[derive(Default)]
pub(super) struct Lowering {
    builder: Builder,
    outputs: usize,
}

fn computed(name: String, shape: Vec<i64>) -> Value {
    Value::Computed(Computed { name, shape, channels_first: false })
}

fn port(name: &str, shape: &[i64]) -> Port {
    Port::new(name, shape.iter().map(|&size| (size % BATCH != 0).then_some(size as usize)).collect())
}

fn channels_last(node: &Node) -> bool {
    matches!(&node.attribute("data_format").text[..], b"" | b"NHWC")
}

impl Lowering {
    pub(super) fn node(&mut self, node: &Node, operands: &[Value]) -> Option<Value> {
        let lists: Option<Vec<&[i64]>> = operands.iter().map(Value::integers).collect();
        match (node.op.as_str(), operands) {
            ("Const", []) => Value::constant(node.attribute("value").tensor?),
            ("Placeholder", []) => self.input(node),
            ("Identity" | "StopGradient", [x]) => Some(x.clone()),
            ("Shape", [x]) => Some(Value::Integers(x.shape()?.into())),
            _ if let Some(lists) = lists => integers::evaluate(node, &lists).map(Value::Integers),
            ("Add" | "AddV2", [a, b]) => self.arithmetic("Add", a, b),
            ("RealDiv", [a, b]) => self.arithmetic("Div", a, b),
            (op @ ("Sub" | "Mul"), [a, b]) => self.arithmetic(op, a, b),
            ("BiasAdd", [x, bias]) if channels_last(node) => self.arithmetic("Add", x, bias),
            ("Relu", [Value::Computed(x)]) => {
                Some(Value::Computed(Computed { name: self.builder.node("Relu", &[&x.name], &[]), ..x.clone() }))
            }
            ("Softmax", [x]) => self.emit("Softmax", &[x], &[("axis", Int(-1))], x.shape()?.into()),
            ("Conv2D", [Value::Computed(x), kernel]) if channels_last(node) => self.convolution(node, x, kernel),
            ("MatMul" | "BatchMatMulV2", [x, weights]) => self.product(node, x, weights),
            ("Reshape", [x, Value::Integers(shape)]) => self.reshape(x, shape.clone()),
            ("Squeeze", [x]) => {
                let (shape, axes) = (x.shape()?, node.ints("squeeze_dims"));
                let named = |at| axes.is_empty() || axes.iter().any(|&axis| position(axis, shape.len()) == Some(at));
                self.reshape(
                    x,
                    (0..shape.len()).filter(|&at| shape[at] != 1 || !named(at)).map(|at| shape[at]).collect(),
                )
            }
            // The gate before the head wraps its operand in a list of one, and then takes it out again.
            ("Pack", [x]) if node.attribute("axis").int == 0 => self.reshape(x, [&[1], x.shape()?].concat()),
            ("StridedSlice", [x, index, ..]) if integers::takes_one_item(node) && index.integers()? == [0] => {
                self.reshape(x, x.shape()?.strip_prefix(&[1])?.into())
            }
            ("Transpose", [x, Value::Integers(order)]) => self.transpose(x, order),
            ("ConcatV2", [parts @ .., axis]) => self.concatenate(parts, *axis.integers()?.first()?),
            _ => None,
        }
    }

    /// Publishes a value, unless it is only a constant that nothing came to use.
    pub(super) fn output(&mut self, name: &str, value: &Value) {
        if let Value::Computed(Computed { shape, .. }) = value
            && let Some(source) = self.name(value)
        {
            self.builder.output(&source, &port(name, shape));
            self.outputs += 1;
        }
    }

    pub(super) fn finish(self) -> Option<Builder> {
        (self.outputs > 0).then_some(self.builder)
    }

    /// The name of a value in TensorFlow's own layout.
    fn name(&mut self, value: &Value) -> Option<String> {
        match value {
            Value::Integers(_) => None,
            Value::Weights { shape, data } => {
                Some(self.builder.tensor(crate::model::graph::proto::FLOAT, shape, data.clone()))
            }
            Value::Computed(x) if x.channels_first => {
                Some(self.builder.node("Transpose", &[&x.name], &[("perm", Ints(&[0, 2, 3, 1]))]))
            }
            Value::Computed(x) => Some(x.name.clone()),
        }
    }

    fn emit(
        &mut self,
        op: &str,
        operands: &[&Value],
        settings: &[(&str, crate::model::graph::build::Setting)],
        shape: Vec<i64>,
    ) -> Option<Value> {
        let names: Vec<String> = operands.iter().map(|operand| self.name(operand)).collect::<Option<_>>()?;
        let names: Vec<&str> = names.iter().map(String::as_str).collect();
        Some(computed(self.builder.node(op, &names, settings), shape))
    }

    fn input(&mut self, node: &Node) -> Option<Value> {
        let mut shape = node.attribute("shape").shape?.sizes();
        if *shape.first()? < 0 {
            shape[0] = BATCH;
        }
        (elements(&shape)? > 0 && node.attribute("dtype").data_type == proto::FLOAT).then(|| {
            self.builder.input(&port(&node.name, &shape));
            computed(node.name.clone(), shape)
        })
    }

    fn arithmetic(&mut self, op: &str, a: &Value, b: &Value) -> Option<Value> {
        if let (Value::Computed(x), Value::Weights { shape, data }) = (a, b)
            && x.channels_first
            && shape[..] == x.shape[3..]
        {
            let bias = self.name(&Value::Weights { shape: vec![1, shape[0], 1, 1], data: data.clone() })?;
            return Some(Value::Computed(Computed {
                name: self.builder.node(op, &[&x.name, &bias], &[]),
                ..x.clone()
            }));
        }
        let (left, right) = (a.shape()?, b.shape()?);
        let size = |shape: &[i64], from_end: usize| shape.len().checked_sub(from_end).map_or(1, |at| shape[at]);
        let shape = (1..=left.len().max(right.len())).rev().map(|from_end| {
            match (size(left, from_end), size(right, from_end)) {
                (1, size) | (size, 1) => Some(size),
                (left, right) => (left == right).then_some(left),
            }
        });
        self.emit(op, &[a, b], &[], shape.collect::<Option<_>>()?)
    }

    fn convolution(&mut self, node: &Node, x: &Computed, kernel: &Value) -> Option<Value> {
        let Value::Weights { shape: kernel_shape, data } = kernel else { return None };
        let (&[batch, height, width, channels], &[rows, columns, from, to]) = (&x.shape[..], &kernel_shape[..]) else {
            return None;
        };
        let [1, down @ 1..=64, across @ 1..=64, 1] = node.ints("strides")[..] else { return None };
        if from != channels || data.is_empty() || node.ints("dilations").iter().any(|&dilation| dilation != 1) {
            return None;
        }
        // The output's size along one axis, and the padding in all.
        let padding = node.attribute("padding").text;
        let slide = |size: i64, kernel: i64, stride: i64| match &padding[..] {
            b"VALID" if size >= kernel => Some(((size - kernel) / stride + 1, 0)),
            b"SAME" => Some(((size - 1) / stride + 1, (kernel - 1 - (size - 1) % stride).max(0))),
            _ => None,
        };
        let ((new_height, pad_y), (new_width, pad_x)) = (slide(height, rows, down)?, slide(width, columns, across)?);

        let input = match x.channels_first {
            true => x.name.clone(),
            false => self.builder.node("Transpose", &[&x.name], &[("perm", Ints(&[0, 3, 1, 2]))]),
        };
        let stored =
            ArrayView4::from_shape([rows, columns, from, to].map(|size| size as usize), data.as_chunks::<4>().0);
        let stored = stored.ok()?.permuted_axes([3, 2, 0, 1]);
        let mut reordered = Array4::from_elem(stored.dim(), [0; 4]);
        reordered.assign(&stored);
        let data = reordered.into_raw_vec_and_offset().0.into_flattened().into();
        let kernel = self.name(&Value::Weights { shape: vec![to, from, rows, columns], data })?;
        let settings = [
            ("kernel_shape", Ints(&[rows, columns])),
            ("strides", Ints(&[down, across])),
            ("pads", Ints(&[pad_y / 2, pad_x / 2, pad_y - pad_y / 2, pad_x - pad_x / 2])),
        ];
        let name = self.builder.node("Conv", &[&input, &kernel], &settings);
        Some(Value::Computed(Computed { name, shape: vec![batch, new_height, new_width, to], channels_first: true }))
    }

    fn product(&mut self, node: &Node, x: &Value, weights: &Value) -> Option<Value> {
        let ([leading @ .., inner], [from, to]) = (x.shape()?, weights.shape()?) else { return None };
        if inner != from
            || ["transpose_a", "transpose_b", "adj_x", "adj_y"].iter().any(|flag| node.attribute(flag).flag)
        {
            return None;
        }
        self.emit("MatMul", &[x, weights], &[], [leading, &[*to]].concat())
    }

    fn reshape(&mut self, x: &Value, mut shape: Vec<i64>) -> Option<Value> {
        let total = elements(x.shape()?)?;
        if let Some(free) = shape.iter().position(|&size| size == -1) {
            shape[free] = 1;
            shape[free] = total.checked_div(elements(&shape)?)?;
        }
        if total == 0 || elements(&shape)? != total {
            return None;
        }
        if let Value::Weights { data, .. } = x {
            return Some(Value::Weights { shape, data: data.clone() });
        }
        let target: Vec<i64> = shape.iter().map(|&size| if size % BATCH == 0 { -1 } else { size }).collect();
        let (source, target) = (self.name(x)?, self.builder.ints(&target));
        Some(computed(self.builder.node("Reshape", &[&source, &target], &[]), shape))
    }

    fn transpose(&mut self, x: &Value, order: &[i64]) -> Option<Value> {
        let shape = x.shape()?;
        if order.iter().copied().eq(0..shape.len() as i64) {
            return Some(x.clone());
        }
        let moved = order.iter().map(|&axis| shape.get(usize::try_from(axis).ok()?).copied());
        self.emit("Transpose", &[x], &[("perm", Ints(order))], moved.collect::<Option<_>>()?)
    }

    fn concatenate(&mut self, parts: &[Value], axis: i64) -> Option<Value> {
        let mut shape = parts.first()?.shape()?.to_vec();
        let axis = position(axis, shape.len())?;
        shape[axis] = parts.iter().try_fold(0i64, |sum, part| sum.checked_add(*part.shape()?.get(axis)?))?;
        self.emit("Concat", &parts.iter().collect::<Vec<_>>(), &[("axis", Int(axis as i64))], shape)
    }
}
