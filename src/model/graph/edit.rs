//! Answers questions about a graph's structure, and cuts pieces out of it.

use std::collections::{HashMap, HashSet};

use super::proto::Node;
use super::{Graph, Port};

/// Ops that only rearrange or relabel their first input.
const PASS_THROUGH: [&str; 8] =
    ["Identity", "Reshape", "Squeeze", "Unsqueeze", "Flatten", "Cast", "Dropout", "Transpose"];
/// Ops whose result is an unbounded sum, as a last layer's is.
const LINEAR: [&str; 10] =
    ["Gemm", "MatMul", "Conv", "Einsum", "Add", "Sub", "Mul", "BatchNormalization", "ReduceMean", "GlobalAveragePool"];
const ACTIVATIONS: [&str; 11] =
    ["Relu", "LeakyRelu", "PRelu", "Elu", "Selu", "Gelu", "Tanh", "Sigmoid", "Clip", "HardSwish", "Softplus"];

/// How a graph arrives at one of its outputs.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Ending {
    /// Probabilities, made from the named tensor.
    Softmax { logits: String },
    /// Logits or a mean, held in the named tensor.
    Linear { logits: String },
    /// Some other op, by name.
    Other(String),
}

impl Graph {
    fn producer(&self, value: &str) -> Option<&Node> {
        self.nodes.iter().find(|node| node.output.iter().any(|output| output == value))
    }

    /// The values that depend on an input's contents, and not just on its shape.
    fn varying(&self) -> HashSet<&str> {
        let mut varying: HashSet<&str> = self.inputs.iter().map(|port| port.name.as_str()).collect();
        for node in &self.nodes {
            if node.op_type != "Shape" && node.input.iter().any(|input| varying.contains(input.as_str())) {
                varying.extend(node.output.iter().map(String::as_str));
            }
        }
        varying
    }

    /// The nearest op above `value` that does more than rearrange it, pick from it, or apply a constant to it.
    fn origin<'a>(&'a self, value: &str, varying: &HashSet<&str>) -> Option<&'a Node> {
        let mut node = self.producer(value)?;
        // Bounded, because a damaged file can have a cycle.
        for _ in 0..self.nodes.len() {
            let op = node.op_type.as_str();
            let live: Vec<&String> = node.input.iter().filter(|input| varying.contains(input.as_str())).collect();
            let simple = ["Add", "Sub", "Mul", "Div", "Slice", "Split", "Gather", "Concat"].contains(&op);
            match live[..] {
                [only] if simple || PASS_THROUGH.contains(&op) => match self.producer(only) {
                    Some(above) => node = above,
                    None => return Some(node),
                },
                _ => return Some(node),
            }
        }
        None
    }

    /// Whether a linear op works on probabilities, as in an ensemble's mean, so that its result is no logit.
    fn mixes_probabilities(&self, node: &Node, varying: &HashSet<&str>) -> bool {
        // The search passes at most one dense layer. A softmax above two is attention, not the answer.
        let (mut pending, mut seen) = (vec![(node, false)], HashSet::new());
        while let Some((node, past_dense)) = pending.pop() {
            let op = node.op_type.as_str();
            let dense = ["Gemm", "MatMul", "Einsum", "Conv"].contains(&op);
            if ["Softmax", "Exp"].contains(&op) || (!past_dense && ["Reciprocal", "Sigmoid"].contains(&op)) {
                return true;
            }
            if past_dense && (dense || ACTIVATIONS.contains(&op) || op.ends_with("Normalization")) {
                continue;
            }
            let inputs = node.input.iter().filter(|input| varying.contains(input.as_str()) && seen.insert(*input));
            pending.extend(inputs.filter_map(|input| Some((self.producer(input)?, past_dense || dense))));
        }
        false
    }

    pub fn ending(&self, output: &str) -> Ending {
        let varying = self.varying();
        let Some(node) = self.origin(output, &varying) else { return Ending::Other("nothing".into()) };
        let operand = |node: &Node| node.input.first().cloned().unwrap_or_default();
        let above = |op: &str| self.origin(&operand(node), &varying).filter(|above| above.op_type == op);
        match node.op_type.as_str() {
            "Softmax" => Ending::Softmax { logits: operand(node) },
            "LogSoftmax" => Ending::Linear { logits: operand(node) },
            "Log" if let Some(softmax) = above("Softmax") => Ending::Linear { logits: operand(softmax) },
            "Exp" if let Some(log) = above("LogSoftmax") => Ending::Softmax { logits: operand(log) },
            "Div" if let Some(exp) = above("Exp") => Ending::Softmax { logits: operand(exp) },
            op if LINEAR.contains(&op) && !self.mixes_probabilities(node, &varying) => {
                Ending::Linear { logits: output.into() }
            }
            op => Ending::Other(op.into()),
        }
    }

    /// The output of the last convolution, after its activation if it has one. Its channels come first.
    pub fn last_feature_map(&self) -> Option<String> {
        let conv = self.nodes.iter().rfind(|node| node.op_type == "Conv")?;
        let mut value = conv.output.first()?;
        for node in &self.nodes {
            let op = node.op_type.as_str();
            if !node.input.contains(value) || op == "Shape" {
                continue;
            }
            if ACTIVATIONS.contains(&op) {
                return node.output.first().cloned();
            }
            if !["Add", "BatchNormalization", "Identity"].contains(&op) {
                break;
            }
            value = node.output.first()?;
        }
        Some(value.clone())
    }

    /// The part of the graph that computes `outputs`. The values in `from` become inputs.
    pub fn cut(&self, from: &[Port], outputs: &[&str]) -> Self {
        let producers: HashMap<&str, usize> = (self.nodes.iter().enumerate())
            .flat_map(|(at, node)| node.output.iter().map(move |output| (output.as_str(), at)))
            .filter(|(name, _)| !name.is_empty() && from.iter().all(|port| port.name != *name))
            .collect();
        let (mut needed, mut kept, mut pending) = (HashSet::new(), HashSet::new(), outputs.to_vec());
        while let Some(value) = pending.pop() {
            if needed.insert(value)
                && let Some(&at) = producers.get(value)
            {
                kept.insert(at);
                pending.extend(self.nodes[at].input.iter().map(String::as_str));
            }
        }
        let wanted = |name: &String| needed.contains(name.as_str());
        let nodes = self.nodes.iter().enumerate().filter(|(at, _)| kept.contains(at));
        Self {
            envelope: self.envelope.clone(),
            nodes: nodes.map(|(_, node)| node.clone()).collect(),
            constants: self.constants.iter().filter(|(name, _)| wanted(name)).cloned().collect(),
            matrices: self.matrices.iter().filter(|(name, _)| wanted(name)).cloned().collect(),
            inputs: self.inputs.iter().chain(from).filter(|port| wanted(&port.name)).cloned().collect(),
            outputs: outputs.iter().map(|&name| Port::new(name, Vec::new())).collect(),
        }
    }
}
