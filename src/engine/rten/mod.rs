//! The built-in engine.

mod convolve;

use std::cell::Cell;
use std::sync::Arc;

use ndarray::ArrayD;
use rten::{Model, NodeId, RunOptions, ThreadPool, Value, ValueView};
use rten_tensor::prelude::*;

use self::convolve::Convolver;
use super::{Feed, Runtime, contiguous, text};
use crate::error::Problem;
use crate::graph::{Graph, Port};

/// A graph as rten runs it.
struct Part {
    model: Model,
    outputs: Vec<NodeId>,
}

impl Part {
    fn load(graph: &Graph) -> Result<Self, Problem> {
        let model = Model::load(graph.skeleton()).map_err(text)?;
        let outputs = graph.outputs().iter().map(|port| model.node_id(&port.name));
        Ok(Self { outputs: outputs.collect::<Result<_, _>>().map_err(text)?, model })
    }

    /// Takes those of `feeds` that are its inputs.
    fn run(&self, feeds: &[(&str, ValueView)], pool: &Arc<ThreadPool>) -> Result<Vec<Value>, Problem> {
        let input = |name| self.model.find_node(name).filter(|id| self.model.input_ids().contains(id));
        let inputs = feeds.iter().filter_map(|(name, view)| Some((input(name)?, view.clone().into())));
        let options = RunOptions::default().with_thread_pool(Some(pool.clone()));
        self.model.run(inputs.collect(), &self.outputs, Some(options)).map_err(text)
    }
}

struct Rten {
    /// What leads up to the opening convolutions, the convolutions, and the name of their result.
    opening: Option<(Part, Convolver, String)>,
    rest: Part,
    pool: Arc<ThreadPool>,
}

pub fn load(graph: &Graph, threads: usize) -> Result<Box<dyn Runtime>, Problem> {
    let pool = pool(threads);
    let Some(stack) = graph.conv_stack() else {
        return Ok(Box::new(Rten { opening: None, rest: Part::load(graph)?, pool }));
    };
    let outputs: Vec<&str> = graph.outputs().iter().map(|port| port.name.as_str()).collect();
    let rest = Part::load(&graph.cut(Some(Port::new(&stack.output, vec![None; 4])), &outputs))?;
    let before = Part::load(&graph.cut(None, &[&stack.input]))?;
    Ok(Box::new(Rten { opening: Some((before, Convolver::new(stack.layers), stack.output)), rest, pool }))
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
        let features;
        let mut views = Vec::new();
        for (name, values) in feeds {
            views.push((*name, ValueView::from_shape(values.shape(), contiguous(values)?).map_err(text)?));
        }
        if let Some((before, convolver, name)) = &self.opening {
            let pictures = before.run(&views, &self.pool)?.pop().and_then(Value::into_tensor::<f32>);
            features = convolver.run(pictures.ok_or("a convolution's input is not float32")?)?;
            views.push((name, features.permuted(&[0, 3, 1, 2]).into()));
        }
        self.rest.run(&views, &self.pool)
    }
}

impl Runtime for Rten {
    fn run(&mut self, feeds: &[Feed]) -> Result<Vec<ArrayD<f32>>, Problem> {
        let convert = |value: Value| {
            let tensor = value.into_tensor::<f32>().ok_or("an output is not float32")?;
            ArrayD::from_shape_vec(tensor.shape().to_vec(), tensor.into_data()).map_err(text)
        };
        self.pool.run(|| self.run_in_pool(feeds))?.into_iter().map(convert).collect()
    }
}
