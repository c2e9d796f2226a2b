//! Reads an ONNX file.

use std::collections::HashMap;
use std::collections::hash_map::Entry;

use bytes::Bytes;
use prost::Message;

use super::proto::{Attribute, Model, Tensor};
use super::{Graph, Port, Weights, weights};
use crate::error::Problem;

/// Dense layers from this size up are left in the file's buffer.
const MATRIX_BYTES: usize = 1 << 20;
/// From this version on, a constant need not also be declared as an input.
const MIN_IR_VERSION: i64 = 4;

fn damaged(_: prost::DecodeError) -> Problem {
    "is not a complete ONNX model: it is truncated, damaged or another kind of file; copy or export it again".into()
}

impl Graph {
    /// Reads an `.onnx` file. `neighbour` fetches a file of weights that the model names.
    pub fn from_onnx(bytes: Bytes, mut neighbour: impl FnMut(&str) -> Result<Bytes, Problem>) -> Result<Self, Problem> {
        let mut model = Model::decode(bytes).map_err(damaged)?;
        let mut files = HashMap::new();
        let mut tensors = Vec::new();
        for encoded in std::mem::take(&mut model.graph.get_or_insert_default().initializer) {
            let mut tensor = Tensor::decode(encoded.clone()).map_err(damaged)?;
            let external = std::mem::take(&mut tensor.external_data);
            let field = |key| external.iter().find(|entry| entry.key == key).map(|entry| entry.value.as_str());
            let Some(location) = field("location") else {
                tensors.push((tensor, Some(encoded)));
                continue;
            };
            if location.contains(['/', '\\', ':']) {
                return Err(format!("keeps weights in `{location}`, outside its folder; export it as one file"));
            }
            let file: &Bytes = match files.entry(location.to_owned()) {
                Entry::Occupied(known) => known.into_mut(),
                Entry::Vacant(new) => new.insert(neighbour(location)?),
            };
            let number = |key, default| field(key).map_or(Some(default), |text| text.parse::<usize>().ok());
            let data = number("offset", 0).and_then(|offset| {
                let rest = file.get(offset..)?;
                rest.get(..number("length", rest.len())?)
            });
            let data =
                data.ok_or_else(|| format!("needs more weights than `{location}` holds; copy that file again"))?;
            tensor.raw_data = Some(file.slice_ref(data));
            tensors.push((tensor, None));
        }
        Self::assemble(model, tensors)
    }

    /// Each tensor comes with its original encoding, if it has one.
    pub(super) fn assemble(mut model: Model, tensors: Vec<(Tensor, Option<Bytes>)>) -> Result<Self, Problem> {
        let body = model.graph.take().unwrap_or_default();
        if body.node.is_empty() || body.output.is_empty() || model.opset_import.is_empty() {
            return Err(
                "is not a complete ONNX model: it is truncated or another kind of file; copy or export it again".into(),
            );
        }
        if !body.sparse_initializer.is_empty() {
            return Err("has sparse weights, which are not supported; export it with dense weights".into());
        }
        for node in &body.node {
            for attribute in &node.attribute {
                let attribute = Attribute::decode(attribute.clone()).map_err(damaged)?;
                if attribute.graph.is_some() {
                    return Err(format!(
                        "uses the op `{}`, which is not supported; export it without control flow",
                        node.op_type
                    ));
                }
                attribute.tensor.as_ref().map_or(Ok(()), weights::check)?;
            }
        }

        let ports =
            |encoded: &[Bytes]| encoded.iter().map(Port::decode).collect::<Result<Vec<_>, _>>().map_err(damaged);
        let (mut inputs, outputs) = (ports(&body.input)?, ports(&body.output)?);
        inputs.retain(|port| tensors.iter().all(|(tensor, _)| tensor.name != port.name));
        let (mut constants, mut matrices) = (Vec::new(), Vec::new());
        for (tensor, encoded) in tensors {
            let dense = tensor.dims.len() == 2 && tensor.data_type == super::proto::FLOAT;
            match &tensor.raw_data {
                Some(raw) if dense && raw.len() >= MATRIX_BYTES => {
                    matrices.push((tensor.name.clone(), Weights::new(&tensor.dims, raw.clone())?));
                }
                _ => {
                    weights::check(&tensor)?;
                    let encoded = encoded.unwrap_or_else(|| tensor.encode_to_vec().into());
                    constants.push((tensor.name, encoded));
                }
            }
        }
        model.ir_version = model.ir_version.max(MIN_IR_VERSION);
        Ok(Self { envelope: model, nodes: body.node, constants, matrices, inputs, outputs })
    }
}
