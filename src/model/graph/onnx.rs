//! Reads an ONNX file.

use std::collections::HashMap;
use std::collections::hash_map::Entry;

use bytes::Bytes;
use prost::Message;

use super::proto::{self, Attribute, Model, Node, Tensor};
use super::{Graph, Port, Weights, in_order, weights};
use crate::error::Problem;

/// Dense layers from this size up are left in the file's buffer.
const MATRIX_BYTES: usize = 1 << 20;
/// From this version on, a constant need not also be declared as an input.
const MIN_IR_VERSION: i64 = 4;
/// Engines walk a graph by recursion. A ResNet-152 is about 400 nodes deep.
const MAX_DEPTH: usize = 1500;
/// These may take −∞ to mask an action.
const MASKING: [&str; 9] = ["Add", "Where", "Min", "Max", "Sum", "Expand", "Unsqueeze", "Reshape", "Cast"];

fn damaged<T>(_: T) -> Problem {
    "is not a complete ONNX model: it is truncated, damaged or another kind of file; copy or export it again".into()
}

/// What a `Constant` node holds, under its output's name.
fn constant(node: &Node) -> Option<Tensor> {
    let Attribute { name, tensor, float, floats, int, ints, .. } = node.settings().next()?;
    let (float_data, int64_data) = (float.map_or(floats, |one| vec![one]), int.map_or(ints, |one| vec![one]));
    let dims = if name.ends_with('s') { vec![(float_data.len() + int64_data.len()) as i64] } else { Vec::new() };
    let tensor = match name.as_str() {
        "value" => tensor?,
        "value_float" | "value_floats" => Tensor { dims, data_type: proto::FLOAT, float_data, ..Tensor::default() },
        "value_int" | "value_ints" => Tensor { dims, data_type: proto::INT64, int64_data, ..Tensor::default() },
        _ => return None,
    };
    Some(Tensor { name: node.output.first()?.clone(), ..tensor })
}

impl Graph {
    /// Reads an `.onnx` file. `neighbour` fetches a file of weights that the model names.
    pub fn from_onnx(bytes: Bytes, mut neighbour: impl FnMut(&str) -> Result<Bytes, Problem>) -> Result<Self, Problem> {
        let mut model = Model::decode(bytes).map_err(damaged)?;
        let body = model.graph.get_or_insert_default();
        super::check_nodes(body.node.len().max(body.initializer.len()))?;
        let listed = std::mem::take(&mut body.initializer).into_iter().map(Tensor::decode);
        let mut tensors: Vec<Tensor> = listed.collect::<Result<_, _>>().map_err(damaged)?;
        body.node.retain(|node| {
            (node.op_type == "Constant").then(|| constant(node)).flatten().map(|found| tensors.push(found)).is_none()
        });

        let mut files = HashMap::new();
        for tensor in &mut tensors {
            let external = std::mem::take(&mut tensor.external_data);
            let field = |key| external.iter().find(|entry| entry.key == key).map(|entry| entry.value.as_str());
            let Some(location) = field("location") else { continue };
            let parts: Vec<&str> = location.split(['/', '\\']).filter(|part| *part != ".").collect();
            let location = match parts[..] {
                [name] if name != ".." && !name.contains(':') => name,
                _ => {
                    return Err(format!(
                        "keeps weights in `{location}`, which is not beside it; export it as one file"
                    ));
                }
            };
            let file: &Bytes = match files.entry(location.to_owned()) {
                Entry::Occupied(known) => known.into_mut(),
                Entry::Vacant(new) => new.insert(neighbour(location)?),
            };
            let number = |key, default| field(key).map_or(Some(default), |text| text.parse::<usize>().ok());
            let data = number("offset", 0).and_then(|offset| {
                let rest = file.get(offset..)?;
                rest.get(..number("length", tensor.bytes().unwrap_or(rest.len()))?)
            });
            let data =
                data.ok_or_else(|| format!("needs more weights than `{location}` holds; copy that file again"))?;
            tensor.raw_data = Some(file.slice_ref(data));
        }
        // Many tensors may name the same bytes of a file.
        let total: usize = tensors.iter().filter_map(|tensor| Some(tensor.raw_data.as_ref()?.len())).sum();
        crate::files::check_size("weights", total as u64, super::MAX_MODEL_BYTES)
            .map_err(|error| format!("its {error}"))?;
        Self::assemble(model, tensors)
    }

    pub(super) fn assemble(mut model: Model, tensors: Vec<Tensor>) -> Result<Self, Problem> {
        let body = model.graph.take().unwrap_or_default();
        if body.node.is_empty() || body.output.is_empty() || model.opset_import.is_empty() {
            return Err(damaged(()));
        }
        if !body.sparse_initializer.is_empty() {
            return Err("has sparse weights, which are not supported; export it with dense weights".into());
        }
        let mut is_mask: HashMap<&String, bool> = HashMap::new();
        for node in &body.node {
            for attribute in &node.attribute {
                let attribute = Attribute::decode(attribute.clone()).map_err(damaged)?;
                if attribute.graph.is_some() {
                    return Err(format!(
                        "uses the op `{}`, which is not supported; export it without control flow",
                        node.op_type
                    ));
                }
                attribute.tensor.as_ref().map_or(Ok(()), |tensor| weights::check(tensor, false))?;
            }
            for (at, input) in node.input.iter().enumerate() {
                *is_mask.entry(input).or_insert(true) &=
                    MASKING.contains(&node.op_type.as_str()) || node.op_type == "Gemm" && at == 2;
            }
        }

        let ports =
            |encoded: &[Bytes]| encoded.iter().map(Port::decode).collect::<Result<Vec<_>, _>>().map_err(damaged);
        let (mut inputs, outputs) = (ports(&body.input)?, ports(&body.output)?);
        let names: std::collections::HashSet<&String> = tensors.iter().map(|tensor| &tensor.name).collect();
        inputs.retain(|port| !names.contains(&port.name));
        let (mut constants, mut matrices) = (Vec::new(), Vec::new());
        for tensor in tensors {
            let dense = tensor.dims.len() == 2 && tensor.data_type == proto::FLOAT;
            match &tensor.raw_data {
                Some(raw) if dense && raw.len() >= MATRIX_BYTES => {
                    matrices.push((tensor.name.clone(), Weights::new(&tensor.dims, raw.clone())?));
                }
                _ => {
                    weights::check(&tensor, is_mask.get(&tensor.name) != Some(&false))?;
                    constants.push((tensor.name.clone(), tensor.encode_to_vec().into()));
                }
            }
        }
        model.ir_version = model.ir_version.max(MIN_IR_VERSION);
        Ok(Self { envelope: model, nodes: sorted(&body.node)?, constants, matrices, inputs, outputs })
    }
}

/// Each node after those that it reads.
fn sorted(nodes: &[Node]) -> Result<Vec<Node>, Problem> {
    let mut producers = HashMap::new();
    for (at, node) in nodes.iter().enumerate() {
        if node.output.iter().any(|output| !output.is_empty() && producers.insert(output, at).is_some()) {
            return Err(damaged(()));
        }
    }
    let reads = |node: &Node| node.input.iter().filter_map(|input| producers.get(input).copied()).collect();
    let reads: Vec<Vec<usize>> = nodes.iter().map(reads).collect();
    let (order, mut depths) = (in_order(&reads).ok_or(()).map_err(damaged)?, vec![0; nodes.len()]);
    for &at in &order {
        depths[at] = 1 + reads[at].iter().map(|&read| depths[read]).max().unwrap_or(0);
        if depths[at] > MAX_DEPTH {
            return Err(format!(
                "has a chain of more than {MAX_DEPTH} nodes, which is over the limit; check that it is the right model"
            ));
        }
    }
    Ok(order.into_iter().map(|at| nodes[at].clone()).collect())
}
