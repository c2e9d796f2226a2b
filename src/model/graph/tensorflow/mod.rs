//! Lowers a frozen TensorFlow graph to ONNX.
//!
//! Only the batch size is free in a policy, so every shape can be worked out here. The integer ops
//! that compute shapes are evaluated on the spot (`integers`), and only float ops reach the engine (`lower`).

mod integers;
mod lower;
mod proto;
mod value;

use std::collections::{HashMap, HashSet};

use bytes::Bytes;
use prost::Message;

use self::lower::Lowering;
use self::proto::{GraphDef, Node};
use self::value::Value;
use super::Graph;
use crate::error::Problem;

/// Every op that DeepRacer's trainers have written, from TensorFlow 1.11 to Keras 3.
const OPS: [&str; 29] = [
    "Add",
    "AddV2",
    "BatchMatMulV2",
    "BiasAdd",
    "Cast",
    "ConcatV2",
    "Const",
    "Conv2D",
    "GatherV2",
    "GreaterEqual",
    "Identity",
    "Less",
    "ListDiff",
    "MatMul",
    "Mul",
    "Pack",
    "Placeholder",
    "Prod",
    "Range",
    "RealDiv",
    "Relu",
    "Reshape",
    "Shape",
    "Softmax",
    "Squeeze",
    "StopGradient",
    "StridedSlice",
    "Sub",
    "Transpose",
];
const INCOMPLETE: &str =
    "is not a complete frozen TensorFlow graph: it is truncated, damaged or another kind of file; copy it again";

impl Graph {
    /// Reads a `.pb` file. The graph's outputs are the nodes that nothing else reads.
    pub fn from_tensorflow(bytes: Bytes) -> Result<Self, Problem> {
        let nodes = GraphDef::decode(bytes).map_err(|_| INCOMPLETE)?.node;
        let live = || nodes.iter().filter(|node| node.op != "NoOp");
        let mut unknown: Vec<&str> = live().map(|node| node.op.as_str()).filter(|op| !OPS.contains(op)).collect();
        unknown.sort_unstable();
        unknown.dedup();
        if !unknown.is_empty() {
            return Err(format!(
                "uses TensorFlow ops that are not supported: `{}`; convert it to ONNX with tf2onnx and score that",
                unknown.join("`, `")
            ));
        }

        let read: HashSet<&str> = live().flat_map(Node::operands).collect();
        let mut lowering = Lowering::default();
        let mut values: HashMap<&str, Value> = HashMap::new();
        for node in in_order(live().collect())? {
            let operands: Vec<Value> = node.operands().map(|name| values[name].clone()).collect();
            let value = lowering.node(node, &operands).ok_or_else(|| {
                format!(
                    "has a `{}` node, `{}`, in a form that is not supported; if the file is whole, \
                     convert it to ONNX with tf2onnx and score that",
                    node.op, node.name
                )
            })?;
            if !read.contains(node.name.as_str()) && node.op != "Placeholder" {
                lowering.output(&node.name, &value);
            }
            values.insert(&node.name, value);
        }
        let (model, tensors) = lowering.finish().ok_or(INCOMPLETE)?.into_parts();
        Self::assemble(model, tensors.into_iter().map(|tensor| (tensor, None)).collect())
    }
}

/// Sorts nodes so that each follows the ones that it reads.
fn in_order(nodes: Vec<&Node>) -> Result<Vec<&Node>, Problem> {
    let mut waiting: Vec<usize> = nodes.iter().map(|node| node.operands().count()).collect();
    let mut readers: HashMap<&str, Vec<usize>> = HashMap::new();
    for (at, node) in nodes.iter().enumerate() {
        node.operands().for_each(|name| readers.entry(name).or_default().push(at));
    }
    let mut ready: Vec<usize> = (0..nodes.len()).rev().filter(|&at| waiting[at] == 0).collect();
    let mut sorted = Vec::new();
    while let Some(at) = ready.pop() {
        sorted.push(nodes[at]);
        for reader in readers.remove(nodes[at].name.as_str()).unwrap_or_default() {
            waiting[reader] -= 1;
            if waiting[reader] == 0 {
                ready.push(reader);
            }
        }
    }
    if sorted.len() == nodes.len() { Ok(sorted) } else { Err(INCOMPLETE.into()) }
}
