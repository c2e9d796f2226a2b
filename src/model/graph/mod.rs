//! A network in memory, in ONNX's terms. Frozen TensorFlow graphs are lowered to the same form.
//!
//! A [`Graph`] has finite weights, whichever file it came from.

pub mod build;
mod edit;
pub(crate) mod layers;
mod onnx;
mod proto;
mod sample;
mod survey;
mod tensorflow;
mod weights;

use bytes::Bytes;
use prost::Message;

pub use edit::Ending;
pub use sample::WeightSample;
pub use survey::Obstacle;
pub(crate) use weights::Weights;

/// The largest model file that is read. The biggest DeepRacer network is about 230 MB.
pub const MAX_MODEL_BYTES: u64 = 768 * crate::files::MB;

/// DeepRacer's networks have about a hundred.
const MAX_NODES: usize = 20_000;

fn check_nodes(count: usize) -> Result<(), crate::error::Problem> {
    match count > MAX_NODES {
        true => Err(format!("has {count} nodes, over the limit of {MAX_NODES}; check that it is the right model")),
        false => Ok(()),
    }
}

/// Orders nodes so that each follows those that it `reads`, and otherwise as they are. `None` if there is a cycle.
fn in_order(reads: &[Vec<usize>]) -> Option<Vec<usize>> {
    let (mut waiting, mut readers) = (Vec::from_iter(reads.iter().map(Vec::len)), vec![Vec::new(); reads.len()]);
    reads.iter().enumerate().for_each(|(at, reads)| reads.iter().for_each(|&read| readers[read].push(at)));
    let mut ready: std::collections::BTreeSet<usize> = (0..reads.len()).filter(|&at| waiting[at] == 0).collect();
    let mut order = Vec::new();
    while let Some(at) = ready.pop_first() {
        order.push(at);
        for &reader in &readers[at] {
            waiting[reader] -= 1;
            ready.extend((waiting[reader] == 0).then_some(reader));
        }
    }
    (order.len() == reads.len()).then_some(order)
}

/// An input or output of a graph.
#[derive(Clone, Debug, PartialEq)]
pub struct Port {
    pub name: String,
    /// `None` where a size is free. Empty if the file does not say.
    pub shape: Vec<Option<usize>>,
    /// Whether it holds float32.
    pub float: bool,
}

impl Port {
    pub fn new(name: impl Into<String>, shape: Vec<Option<usize>>) -> Self {
        Self { name: name.into(), shape, float: true }
    }

    fn decode(bytes: &Bytes) -> Result<Self, prost::DecodeError> {
        let info = proto::ValueInfo::decode(bytes.clone())?;
        let tensor = info.kind.and_then(|kind| kind.tensor).unwrap_or_default();
        let size =
            |dim: &proto::Dimension| dim.value.and_then(|size| usize::try_from(size).ok()).filter(|&size| size > 0);
        let shape = tensor.shape.unwrap_or_default().dim.iter().map(size).collect();
        Ok(Self { name: info.name, shape, float: tensor.elem_type == proto::FLOAT })
    }

    /// `symbol` names a free axis. An engine takes axes of one name to be of one size.
    fn encode(&self, symbol: impl Fn(usize) -> String) -> Bytes {
        let dimension = |(axis, size): (usize, &Option<usize>)| proto::Dimension {
            value: size.map(|size| size as i64),
            param: size.is_none().then(|| symbol(axis)),
        };
        let dim = self.shape.iter().enumerate().map(dimension).collect();
        let shape = (!self.shape.is_empty()).then_some(proto::Shape { dim });
        let kind = proto::Type { tensor: Some(proto::TensorType { elem_type: proto::FLOAT, shape }) };
        proto::ValueInfo { name: self.name.clone(), kind: Some(kind) }.encode_to_vec().into()
    }
}

#[derive(Clone)]
pub struct Graph {
    /// What surrounds the nodes in a file: versions, properties and functions.
    envelope: proto::Model,
    nodes: Vec<proto::Node>,
    /// Encoded tensors, by name.
    constants: Vec<(String, Bytes)>,
    /// The big dense layers, which are nearly all of a checkpoint. They are kept out of the model
    /// that an engine parses, which spares several copies.
    matrices: Vec<(String, Weights)>,
    inputs: Vec<Port>,
    outputs: Vec<Port>,
}

impl Graph {
    pub fn inputs(&self) -> &[Port] {
        &self.inputs
    }

    pub fn outputs(&self) -> &[Port] {
        &self.outputs
    }

    /// A value from the file's own metadata.
    pub fn property(&self, key: &str) -> Option<&str> {
        self.envelope.metadata_props.iter().find(|entry| entry.key == key).map(|entry| entry.value.as_str())
    }

    fn constant(&self, name: &str) -> Option<proto::Tensor> {
        proto::Tensor::decode(self.constants.iter().find(|constant| constant.0 == name)?.1.clone()).ok()
    }

    /// Whether any node draws at random, or an output is the place of a maximum.
    pub fn gives_chosen_actions(&self) -> bool {
        let draws = |node: &proto::Node| node.op_type == "Multinomial" || node.op_type.starts_with("Random");
        self.nodes.iter().any(draws)
            || self.outputs.iter().any(|port| self.ending(&port.name) == Ending::Other("ArgMax".into()))
    }

    /// The weights that must be fed beside the inputs.
    pub(crate) fn matrices(&self) -> &[(String, Weights)] {
        &self.matrices
    }

    /// An ONNX model that takes [`Graph::matrices`] as extra inputs.
    pub(crate) fn skeleton(&self) -> Vec<u8> {
        let matrices = self
            .matrices
            .iter()
            .map(|(name, matrix)| Port::new(name, matrix.shape().iter().copied().map(Some).collect()));
        // A cut graph's inputs need not share a batch size: a stack of frames may have been folded into it.
        let encode = |port: Port| port.encode(|axis| format!("{}:{axis}", port.name));
        // Declared output sizes are often stale, so the engines are left to work them out.
        let outputs = self.outputs.iter().map(|port| encode(Port::new(&port.name, Vec::new())));
        let body = proto::Body {
            node: self.nodes.clone(),
            name: "policy".into(),
            initializer: self.constants.iter().map(|(_, bytes)| bytes.clone()).collect(),
            input: self.inputs.iter().cloned().chain(matrices).map(encode).collect(),
            output: outputs.collect(),
            sparse_initializer: Vec::new(),
        };
        proto::Model { graph: Some(body), ..self.envelope.clone() }.encode_to_vec()
    }
}
