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
        super::check_nodes(nodes.len())?;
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
        for node in in_order(live().collect()).ok_or(INCOMPLETE)? {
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
        Self::assemble(model, tensors)
    }
}

/// Sorts nodes so that each follows the ones that it reads.
fn in_order(nodes: Vec<&Node>) -> Option<Vec<&Node>> {
    let places: HashMap<&str, usize> = nodes.iter().map(|node| node.name.as_str()).zip(0..).collect();
    let reads = |node: &&Node| node.operands().map(|name| places.get(name).copied()).collect();
    let reads: Vec<Vec<usize>> = nodes.iter().map(reads).collect::<Option<_>>()?;
    Some(super::in_order(&reads)?.into_iter().map(|at| nodes[at]).collect())
}
