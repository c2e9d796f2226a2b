//! Writes a new ONNX model, node by node.

use bytes::Bytes;
use prost::Message;

use super::Port;
use super::proto::{self, Attribute, Body, Model, Node, Opset, Property, Tensor};

const IR_VERSION: i64 = 8;
const OPSET: i64 = 13;

#[derive(Clone, Copy)]
pub enum Setting<'a> {
    Float(f32),
    Int(i64),
    Ints(&'a [i64]),
}

/// Each method that adds a value returns the name that it chose for it.
#[derive(Default)]
pub struct Builder {
    body: Body,
    tensors: Vec<Tensor>,
    properties: Vec<Property>,
}

fn symbol(axis: usize) -> String {
    if axis == 0 { "batch".into() } else { format!("size_{axis}") }
}

impl Builder {
    pub fn input(&mut self, port: &Port) {
        self.body.input.push(port.encode(symbol));
    }

    /// Publishes `value` under the port's name.
    pub fn output(&mut self, value: &str, port: &Port) {
        let node = self.body.node.len();
        self.node("Identity", &[value], &[]);
        self.body.node[node].output = vec![port.name.clone()];
        self.body.output.push(port.encode(symbol));
    }

    pub fn property(&mut self, key: &str, value: String) {
        self.properties.push(Property { key: key.into(), value });
    }

    pub fn floats(&mut self, shape: &[i64], values: &[f32]) -> String {
        self.tensor(proto::FLOAT, shape, values.iter().flat_map(|value| value.to_le_bytes()).collect())
    }

    pub fn ints(&mut self, values: &[i64]) -> String {
        self.tensor(proto::INT64, &[values.len() as i64], values.iter().flat_map(|value| value.to_le_bytes()).collect())
    }

    /// Adds little-endian data without copying it.
    pub(super) fn tensor(&mut self, data_type: i32, shape: &[i64], data: Bytes) -> String {
        let name = format!("constant_{}", self.tensors.len());
        let tensor = Tensor { dims: shape.into(), data_type, raw_data: Some(data), ..Default::default() };
        self.tensors.push(Tensor { name: name.clone(), ..tensor });
        name
    }

    pub fn node(&mut self, op: &str, inputs: &[&str], settings: &[(&str, Setting)]) -> String {
        let name = format!("{op}_{}", self.body.node.len());
        let attribute = |&(name, setting): &(&str, Setting)| match setting {
            Setting::Float(value) => Attribute::number(name, value),
            Setting::Int(value) => Attribute::whole(name, value),
            Setting::Ints(values) => Attribute::ints(name, values.iter().copied()),
        };
        self.body.node.push(Node::new(op, inputs, &name, settings.iter().map(attribute)));
        name
    }

    /// The model without its tensors, and the tensors.
    pub(super) fn into_parts(self) -> (Model, Vec<Tensor>) {
        let model = Model {
            ir_version: IR_VERSION,
            graph: Some(Body { name: "policy".into(), ..self.body }),
            opset_import: vec![Opset { domain: String::new(), version: OPSET }.encode_to_vec().into()],
            metadata_props: self.properties,
            functions: Vec::new(),
        };
        (model, self.tensors)
    }

    /// The bytes of an `.onnx` file.
    pub fn encode(self) -> Vec<u8> {
        let (mut model, tensors) = self.into_parts();
        model.graph.get_or_insert_default().initializer =
            tensors.iter().map(|tensor| tensor.encode_to_vec().into()).collect();
        model.encode_to_vec()
    }
}
