//! The built-in engine. The heaviest layers run on kernels of our own, and rten runs the graph between them.

mod convolve;
mod multiply;

use std::cell::Cell;
use std::sync::Arc;

use ndarray::ArrayD;
use rten::{Model, NodeId, RunOptions, ThreadPool, Value, ValueView};
use rten_tensor::Tensor;
use rten_tensor::prelude::*;

use self::convolve::Convolver;
use self::multiply::Multiplier;
use super::{Feed, Runtime, contiguous, text, with_matrices};
use crate::error::Problem;
use crate::model::graph::{Graph, Port, Weights};

/// The kernels work on this many vectors of output channels at a time.
const VECTORS: usize = 2;
/// The most channels that this comes to, which is with AVX-512.
const PANEL: usize = VECTORS * 16;

/// A graph as rten runs it.
struct Part {
    model: Model,
    matrices: Vec<(String, Weights)>,
    outputs: Vec<NodeId>,
}

impl Part {
    fn load(graph: &Graph) -> Result<Self, Problem> {
        let model = Model::load(graph.skeleton()).map_err(text)?;
        let outputs = graph.outputs().iter().map(|port| model.node_id(&port.name));
        Ok(Self { outputs: outputs.collect::<Result<_, _>>().map_err(text)?, matrices: graph.matrices().into(), model })
    }

    /// Takes those of `feeds` and `known` that are its inputs.
    fn run(&self, feeds: &[Feed], known: &[(&str, Tensor)], pool: &Arc<ThreadPool>) -> Result<Vec<Value>, Problem> {
        let mut views: Vec<(&str, ValueView)> =
            known.iter().map(|(name, value)| (*name, value.view().into())).collect();
        for (name, values) in with_matrices(feeds, &self.matrices) {
            views.push((name, ValueView::from_shape(values.shape(), contiguous(&values)?).map_err(text)?));
        }
        let input = |name| self.model.find_node(name).filter(|id| self.model.input_ids().contains(id));
        let inputs = views.into_iter().filter_map(|(name, view)| Some((input(name)?, view.into())));
        let options = RunOptions::default().with_thread_pool(Some(pool.clone()));
        self.model.run(inputs.collect(), &self.outputs, Some(options)).map_err(text)
    }
}

trait Kernel: Send + Sync {
    fn run(&self, input: Tensor) -> Result<Tensor, Problem>;
}

struct Stage {
    /// Works out the kernel's input.
    before: Part,
    kernel: Box<dyn Kernel>,
    output: String,
}

struct Rten {
    stages: Vec<Stage>,
    rest: Part,
    pool: Arc<ThreadPool>,
}

pub(super) fn load(graph: &Graph, threads: usize) -> Result<Box<dyn Runtime>, Problem> {
    let outputs: Vec<&str> = graph.outputs().iter().map(|port| port.name.as_str()).collect();
    let (mut stages, mut known) = (Vec::new(), Vec::new());
    if let Some(stack) = graph.conv_stack() {
        let before = Part::load(&graph.cut(&known, &[&stack.input]))?;
        known.push(Port::new(&stack.output, vec![None; 4]));
        stages.push(Stage { before, kernel: Box::new(Convolver::new(stack.layers)), output: stack.output });
    }
    if let Some(product) = graph.largest_product()
        && let Some(multiplier) = Multiplier::new(product.weights)
    {
        let after = [&known[..], &[Port::new(&product.output, Vec::new())]].concat();
        // If the rest went back to the graph's own inputs, the layers on the way would run twice.
        if graph.cut(&after, &outputs).inputs().iter().all(|port| after.contains(port)) {
            let before = Part::load(&graph.cut(&known, &[&product.input]))?;
            stages.push(Stage { before, kernel: Box::new(multiplier), output: product.output });
            known = after;
        }
    }
    Ok(Box::new(Rten { rest: Part::load(&graph.cut(&known, &outputs))?, stages, pool: pool(threads) }))
}

/// Pool threads keep packing buffers, so a caller's next checkpoint gets the same pool.
fn pool(threads: usize) -> Arc<ThreadPool> {
    thread_local!(static LAST: Cell<Option<(usize, Arc<ThreadPool>)>> = const { Cell::new(None) });
    let kept = LAST.take().filter(|(size, _)| *size == threads);
    let pool = kept.map_or_else(|| Arc::new(ThreadPool::with_num_threads(threads)), |(_, pool)| pool);
    LAST.set(Some((threads, pool.clone())));
    pool
}

impl Rten {
    fn run_in_pool(&self, feeds: &[Feed]) -> Result<Vec<Value>, Problem> {
        let mut known = Vec::new();
        for Stage { before, kernel, output } in &self.stages {
            let input = before.run(feeds, &known, &self.pool)?.pop().and_then(Value::into_tensor::<f32>);
            known.push((output.as_str(), kernel.run(input.ok_or("a layer's input is not float32")?)?));
        }
        self.rest.run(feeds, &known, &self.pool)
    }
}

impl Runtime for Rten {
    fn pool(&self) -> Option<Arc<ThreadPool>> {
        Some(self.pool.clone())
    }

    fn run(&mut self, feeds: &[Feed]) -> Result<Vec<ArrayD<f32>>, Problem> {
        let convert = |value: Value| {
            let tensor = value.into_tensor::<f32>().ok_or("an output is not float32")?;
            ArrayD::from_shape_vec(tensor.shape().to_vec(), tensor.into_data()).map_err(text)
        };
        self.pool.run(|| self.run_in_pool(feeds))?.into_iter().map(convert).collect()
    }
}
