//! The built-in engine.

use std::sync::Arc;

use ndarray::ArrayD;
use rten::{Model, NodeId, RunOptions, ThreadPool, ValueView};
use rten_tensor::prelude::*;

use super::{Feed, Runtime, contiguous, text};
use crate::error::Problem;

struct Rten {
    model: Model,
    outputs: Vec<NodeId>,
    pool: Arc<ThreadPool>,
}

pub fn load(onnx: Vec<u8>, outputs: &[String], threads: usize) -> Result<Box<dyn Runtime>, Problem> {
    let model = Model::load(onnx).map_err(text)?;
    let outputs = outputs.iter().map(|name| model.node_id(name)).collect::<Result<_, _>>().map_err(text)?;
    Ok(Box::new(Rten { model, outputs, pool: pool(threads) }))
}

/// Pool threads keep packing buffers, so a caller's next checkpoint gets the same pool.
fn pool(threads: usize) -> Arc<ThreadPool> {
    thread_local!(static LAST: std::cell::Cell<Option<(usize, Arc<ThreadPool>)>> = const { std::cell::Cell::new(None) });
    let kept = LAST.take().filter(|(size, _)| *size == threads);
    let pool = kept.map_or_else(|| Arc::new(ThreadPool::with_num_threads(threads)), |(_, pool)| pool);
    LAST.set(Some((threads, pool.clone())));
    pool
}

impl Runtime for Rten {
    fn run(&mut self, feeds: &[Feed]) -> Result<Vec<ArrayD<f32>>, Problem> {
        let mut inputs = Vec::new();
        for (name, values) in feeds {
            let view = ValueView::from_shape(values.shape(), contiguous(values)?).map_err(text)?;
            inputs.push((self.model.node_id(name).map_err(text)?, view.into()));
        }
        let options = RunOptions::default().with_thread_pool(Some(self.pool.clone()));
        let outputs = self.model.run(inputs, &self.outputs, Some(options)).map_err(text)?;
        let convert = |value: rten::Value| {
            let tensor = value.into_tensor::<f32>().ok_or("an output is not float32")?;
            ArrayD::from_shape_vec(tensor.shape().to_vec(), tensor.into_data()).map_err(text)
        };
        outputs.into_iter().map(convert).collect()
    }
}
