//! Goes through a graph before any engine sees it, and works out the shape of every value without computing one.
//!
//! That gives its cost, so that a graph which would exhaust the machine is refused. It also gives each operator in a
//! form that the built-in engine is known to get right (`forms`), and any other is refused by name.

mod forms;
mod shapes;
mod windows;

use std::collections::HashMap;

use ndarray::ArrayD;
use prost::Message;

use super::Graph;
use super::proto::{self, Attribute, Node, Tensor};
use crate::error::Problem;

/// The most values that may exist at once, which is 1 GB of them.
const MAX_LIVE_VALUES: usize = 1 << 28;
/// For one sample. DeepRacer's largest network takes a hundredth of this.
const MAX_PRODUCTS: usize = 50_000_000_000;
/// The most numbers in a list of sizes or axes.
const MAX_LISTED: usize = 4096;
const MAX_RANK: usize = 16;
/// Those whose operators have been checked.
const OPSETS: std::ops::RangeInclusive<i64> = 7..=28;

/// Why a survey stopped.
#[derive(Clone, Debug)]
pub enum Obstacle {
    /// No engine should try it.
    TooLarge(Problem),
    /// Its shapes don't fit together, perhaps only at this batch size.
    Misfit(Problem),
    /// Another engine may run it.
    Unsupported(Problem),
}

/// Runs a graph with no inputs, and gives its one output.
pub(super) type Evaluate<'a> = &'a dyn Fn(&Graph) -> Result<ArrayD<f32>, Problem>;

#[derive(Clone)]
struct Value {
    shape: Vec<usize>,
    kind: i32,
    /// Whether it is the same whatever the inputs hold.
    is_fixed: bool,
}

fn product(sizes: &[usize]) -> usize {
    sizes.iter().fold(1, |product, &size| product.saturating_mul(size))
}

struct Survey<'a> {
    opset: i64,
    values: HashMap<String, Value>,
    /// The part of the graph so far that gives the fixed values, with every measured shape as a constant.
    fixed: Graph,
    evaluate: Evaluate<'a>,
}

/// A node, with all that is known of its inputs.
struct Call<'a> {
    node: &'a Node,
    survey: &'a Survey<'a>,
}

impl Call<'_> {
    fn op(&self) -> &str {
        &self.node.op_type
    }

    fn misfit(&self) -> Obstacle {
        let shapes = Vec::from_iter((0..self.node.input.len()).filter_map(|at| Some(&self.input(at)?.shape)));
        Obstacle::Misfit(format!("its `{}` does not fit inputs of shapes {shapes:?}", self.op()))
    }

    fn unsupported(&self, form: &str) -> Obstacle {
        Obstacle::Unsupported(format!("it uses `{}` {form}, which is not supported", self.op()))
    }

    fn input(&self, at: usize) -> Option<&Value> {
        self.survey.values.get(self.node.input.get(at)?)
    }

    fn shape(&self, at: usize) -> Result<&[usize], Obstacle> {
        self.input(at).map(|value| &value.shape[..]).ok_or_else(|| self.misfit())
    }

    fn int(&self, name: &str, default: i64) -> i64 {
        self.node.setting(name).map_or(default, |setting| setting.int.unwrap_or_default())
    }

    fn text(&self, name: &str, default: &str) -> String {
        let text = self.node.setting(name).and_then(|setting| setting.text);
        text.map_or(default.into(), |text| String::from_utf8_lossy(&text).into())
    }

    /// An axis that may be counted from the end.
    fn axis(&self, axis: i64, rank: usize) -> Result<usize, Obstacle> {
        let counted = if axis < 0 { axis + rank as i64 } else { axis };
        usize::try_from(counted).ok().filter(|&axis| axis < rank).ok_or_else(|| self.misfit())
    }

    /// What input number `at` holds. `None` if it is left out.
    fn numbers(&self, at: usize) -> Result<Option<Vec<f64>>, Obstacle> {
        let Some(value) = self.input(at) else { return Ok(None) };
        if !value.is_fixed {
            return Err(Obstacle::Unsupported(format!("the size of its `{}` depends on the picture", self.op())));
        } else if product(&value.shape) > MAX_LISTED {
            return Err(self.misfit());
        }
        let (name, fixed) = (&self.node.input[at], &self.survey.fixed);
        if let Some(listed) = fixed.constant(name).and_then(|tensor| tensor.numbers()) {
            return Ok(Some(listed));
        }
        let mut graph = fixed.cut(&[], &[name]);
        let cast = format!("{name}/as float");
        graph.nodes.push(Node::new("Cast", &[name], &cast, [Attribute::whole("to", proto::FLOAT.into())]));
        let numbers = (self.survey.evaluate)(&graph.cut(&[], &[&cast])).map_err(Obstacle::Unsupported)?;
        Ok(Some(numbers.into_iter().map(f64::from).collect()))
    }

    /// A list that is an attribute in older opsets, and input number `at` in newer ones.
    fn list(&self, name: &str, at: usize) -> Result<Option<Vec<i64>>, Obstacle> {
        match self.node.setting(name) {
            Some(setting) => Ok(Some(setting.ints)),
            None => Ok(self.numbers(at)?.map(|numbers| numbers.into_iter().map(|number| number as i64).collect())),
        }
    }

    fn sizes(&self, listed: &[i64]) -> Result<Vec<usize>, Obstacle> {
        listed.iter().map(|&size| usize::try_from(size).map_err(|_| self.misfit())).collect()
    }
}

impl Graph {
    /// Whether it takes a figure from a whole batch, as in `x / x.max()`, so that one frame would sway another's answer.
    pub(crate) fn may_mix_rows(&self) -> bool {
        let covers_rows = |node: &Node| {
            let given =
                || Some(self.constant(node.input.get(1)?)?.numbers()?.into_iter().map(|axis| axis as i64).collect());
            let axes: Vec<i64> = node.setting("axes").map(|axes| axes.ints).or_else(given).unwrap_or_default();
            axes.is_empty() || axes.contains(&0)
        };
        // A product is how exporters work out a size.
        self.nodes.iter().any(|node| match node.op_type.as_str() {
            "DynamicQuantizeLinear" => true,
            op => op.starts_with("Reduce") && op != "ReduceProd" && covers_rows(node),
        })
    }

    /// The same graph in the forms that the built-in engine gets right. `shapes` has one for each input, whose first
    /// axis counts the samples.
    pub fn survey(&self, shapes: &[Vec<usize>], evaluate: Evaluate) -> Result<Self, Obstacle> {
        let opsets = self.envelope.opset_import.iter().filter_map(|encoded| proto::Opset::decode(encoded.clone()).ok());
        let opset =
            opsets.filter(|opset| ["", "ai.onnx"].contains(&opset.domain.as_str())).last().unwrap_or_default().version;
        let fixed = Self { nodes: Vec::new(), inputs: Vec::new(), ..self.clone() };
        let mut survey = Survey { opset, values: self.given_values(shapes)?, fixed, evaluate };
        let last_readers: HashMap<&String, usize> = self
            .nodes
            .iter()
            .enumerate()
            .flat_map(|(at, node)| node.input.iter().map(move |input| (input, at)))
            .collect();
        let is_read =
            |name: &String| last_readers.contains_key(name) || self.outputs.iter().any(|port| port.name == *name);
        let samples = shapes.first().and_then(|shape| shape.first()).map_or(1, |&samples| samples.max(1));
        let (mut nodes, mut live, mut products) = (Vec::new(), HashMap::new(), 0usize);
        for (at, node) in self.nodes.iter().enumerate() {
            let call = Call { node, survey: &survey };
            forms::check(&call, &is_read)?;
            let (shapes, work) = shapes::outputs(&call)?;
            let is_measure = ["Shape", "Size"].contains(&call.op());
            let is_fixed =
                is_measure || (0..node.input.len()).all(|at| call.input(at).is_none_or(|value| value.is_fixed));
            if shapes.iter().any(|shape| shape.len() > MAX_RANK) {
                return Err(call.unsupported(&format!("with more than {MAX_RANK} axes")));
            }
            // An empty value counts as much as its other axes, since they are still walked through.
            let size = |shape: &Vec<usize>| product(&Vec::from_iter(shape.iter().map(|&size| size.max(1))));
            live.extend(node.output.iter().zip(shapes.iter().map(size)));
            // Work on fixed values is not shared out among the samples.
            let work = work.max(1).saturating_mul(if is_fixed { samples } else { 1 });
            products = products.saturating_add(shapes.first().map_or(0, size).saturating_mul(work));
            within_limits(&call, live.values().fold(0, |sum, &size| size.saturating_add(sum)), products / samples)?;
            // An engine works out fixed values once, and keeps them.
            live.retain(|name, _| last_readers.get(name) != Some(&at) || survey.values[*name].is_fixed);

            let (plain, measured) = (forms::plain(&call)?, is_measure.then(|| shapes::measure(&call)).transpose()?);
            let kinds: Vec<i32> = (0..shapes.len()).map(|output| forms::kind(&call, output)).collect();
            match measured {
                Some(tensor) => survey.fixed.constants.push((tensor.name.clone(), tensor.encode_to_vec().into())),
                None if is_fixed => survey.fixed.nodes.extend(plain.iter().cloned()),
                None => {}
            }
            for ((name, shape), kind) in
                node.output.iter().zip(shapes).zip(kinds).filter(|((name, _), _)| !name.is_empty())
            {
                survey.values.insert(name.clone(), Value { shape, kind, is_fixed });
            }
            nodes.extend(plain);
        }
        if !OPSETS.contains(&opset) {
            let (first, last) = OPSETS.into_inner();
            return Err(Obstacle::Unsupported(format!(
                "it uses opset {opset}, and only {first} to {last} are supported"
            )));
        }
        Ok(Self { nodes, ..self.clone() })
    }

    fn given_values(&self, shapes: &[Vec<usize>]) -> Result<HashMap<String, Value>, Obstacle> {
        let float = |shape: &[usize], is_fixed| Value { shape: shape.into(), kind: proto::FLOAT, is_fixed };
        let mut values: HashMap<_, _> =
            self.inputs.iter().zip(shapes).map(|(port, shape)| (port.name.clone(), float(shape, false))).collect();
        values.extend(self.matrices.iter().map(|(name, matrix)| (name.clone(), float(matrix.shape(), false))));
        for (name, encoded) in &self.constants {
            let tensor = Tensor::decode(encoded.clone()).unwrap_or_default();
            // The engine holds whole numbers in 32 bits. Only the open end of a slice may be cut down to that.
            let is_huge = tensor.data_type == proto::INT64
                && tensor.numbers().into_iter().flatten().any(|number| number.abs() > i32::MAX.into());
            let reader =
                || self.nodes.iter().find(|node| node.input.contains(name) && !forms::passes_on_huge_numbers(node));
            if let Some(node) = is_huge.then(reader).flatten() {
                return Err(Obstacle::Unsupported(format!(
                    "it uses `{}` on numbers over 32 bits, which is not supported",
                    node.op_type
                )));
            }
            let shape = tensor.dims.iter().map(|&size| size as usize).collect();
            values.insert(name.clone(), Value { shape, kind: tensor.data_type, is_fixed: true });
        }
        Ok(values)
    }
}

fn within_limits(call: &Call, live: usize, products: usize) -> Result<(), Obstacle> {
    let (op, gigabytes) = (call.op(), |values: usize| values as f64 * 4.0 / f64::from(1 << 30));
    let excess = match () {
        () if live > MAX_LIVE_VALUES => {
            format!("{:.1} GB of memory, over the limit of {} GB", gigabytes(live), gigabytes(MAX_LIVE_VALUES))
        }
        () if products > MAX_PRODUCTS => {
            format!("{products:.1e} products for each frame, over the limit of {MAX_PRODUCTS:e}")
        }
        () => return Ok(()),
    };
    Err(Obstacle::TooLarge(format!(
        "by its `{op}` it would need {excess}; check that it is the right model, and export it again"
    )))
}
