//! Runs a graph: tensors in, tensors out. This is the only module that names a runtime.

mod ort;
mod rten;

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;

use ::rten::ThreadPool;
use ndarray::{ArrayD, ArrayViewD};

use crate::error::Problem;
use crate::model::graph::{Graph, Obstacle, Weights};
use crate::{Error, Result};

/// A named input in standard layout.
pub type Feed<'a> = (&'a str, ArrayViewD<'a, f32>);

/// What runs a network.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Engine {
    /// The built-in engine, or ONNX Runtime for a model that only it can run.
    Auto,
    /// ONNX Runtime, from a library on this machine.
    Ort,
    /// Compiled in.
    Rten,
}

impl Engine {
    /// ONNX Runtime, or the reason that it can't be had.
    pub fn ort() -> Result<Self> {
        ort::environment().map(|_| Self::Ort).map_err(|problem| {
            Error::Engine(format!(
                "ONNX Runtime can't be loaded: {problem}; set ORT_DYLIB_PATH to its library, or use --engine rten"
            ))
        })
    }

    /// Tries `work` on each engine that this one stands for. The first one's failure is the one reported.
    pub(crate) fn attempt<T>(self, work: impl Fn(Self) -> Result<T, Problem>) -> Result<T, Problem> {
        match self {
            Self::Auto => {
                work(Self::Rten).or_else(|problem| Self::ort().ok().and_then(|ort| work(ort).ok()).ok_or(problem))
            }
            engine => work(engine),
        }
    }

    /// [`Graph::survey`], with the built-in engine for the few values that it needs.
    #[doc(hidden)]
    pub fn survey(graph: &Graph, shapes: &[Vec<usize>]) -> Result<Graph, Obstacle> {
        graph.survey(shapes, &|fixed| {
            let run = || rten::load(fixed, 1)?.run(&[])?.pop().ok_or("an output is missing".into());
            catch_unwind(AssertUnwindSafe(run)).unwrap_or_else(|_| Err("the graph is malformed".into()))
        })
    }

    /// As `--engine` spells it.
    pub fn name(self) -> &'static str {
        match self {
            Self::Auto => "auto",
            Self::Ort => "ort",
            Self::Rten => "rten",
        }
    }

    /// Prepares `graph` to run on `threads` threads.
    #[doc(hidden)]
    pub fn load(self, graph: &Graph, threads: usize) -> Result<Runner, Problem> {
        let runtime = self.guard(|| match self {
            Self::Ort => ort::load(graph, threads),
            Self::Rten | Self::Auto => rten::load(graph, threads),
        })?;
        let inputs = graph.inputs().iter().map(|port| port.name.clone()).collect();
        Ok(Runner { engine: self, runtime, inputs })
    }

    /// A runtime may panic on a malformed graph, which must not cost other checkpoints their scores.
    fn guard<T>(self, work: impl FnOnce() -> Result<T, Problem>) -> Result<T, Problem> {
        let result = catch_unwind(AssertUnwindSafe(work)).unwrap_or_else(|_| Err("the graph is malformed".into()));
        result.map_err(|problem| self.refusal(&problem))
    }

    pub(crate) fn refusal(self, problem: &str) -> Problem {
        let advice = match self {
            Self::Ort => "export the model again",
            _ => "export the model again, or try --engine ort, which has more ops",
        };
        format!("the {} engine can't run it: {}; {advice}", self.name(), problem.trim())
    }
}

/// Whether a panic was raised in the source `file` of the rten crates, as happens on a malformed graph.
/// It is caught and reported with the checkpoint's name, so it need not be printed too.
pub fn is_runtime_panic(file: &str) -> bool {
    let is_crate = |folder: &str| folder.starts_with("rten-") && folder.ends_with(|last: char| last.is_ascii_digit());
    file.split(['/', '\\']).any(is_crate)
}

trait Runtime: Send {
    fn run(&mut self, feeds: &[Feed]) -> Result<Vec<ArrayD<f32>>, Problem>;

    /// Its threads, if rayon can use them too.
    fn pool(&self) -> Option<Arc<ThreadPool>> {
        None
    }
}

/// A graph that is ready to run.
pub struct Runner {
    engine: Engine,
    runtime: Box<dyn Runtime>,
    inputs: Vec<String>,
}

impl Runner {
    pub fn engine(&self) -> Engine {
        self.engine
    }

    pub(crate) fn pool(&self) -> Option<Arc<ThreadPool>> {
        self.runtime.pool()
    }

    /// Returns the graph's outputs in order. Feeds that the graph does not take are ignored.
    pub fn run(&mut self, feeds: &[Feed]) -> Result<Vec<ArrayD<f32>>, Problem> {
        let wanted = feeds.iter().filter(|(name, _)| self.inputs.iter().any(|input| input == name));
        let feeds: Vec<Feed> = wanted.map(|(name, values)| (*name, values.view())).collect();
        self.engine.guard(|| self.runtime.run(&feeds))
    }
}

/// `feeds`, and the weights that a graph's skeleton takes as inputs.
fn with_matrices<'a>(feeds: &'a [Feed], matrices: &'a [(String, Weights)]) -> impl Iterator<Item = Feed<'a>> {
    let matrices = matrices.iter().map(|(name, weights)| (name.as_str(), weights.aligned().view()));
    feeds.iter().map(|(name, values)| (*name, values.view())).chain(matrices)
}

fn contiguous<'a>(values: &ArrayViewD<'a, f32>) -> Result<&'a [f32], Problem> {
    values.to_slice().ok_or_else(|| "an input is not in standard layout".into())
}

fn text(error: impl std::fmt::Display) -> Problem {
    error.to_string()
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_panic_in_our_own_kernels_is_not_hidden() {
        assert!(super::is_runtime_panic("/crates/rten-tensor-0.28.0/src/layout.rs"));
        assert!(!super::is_runtime_panic("src/model/engine/rten/convolve.rs"));
        assert!(!super::is_runtime_panic("/home/morten/drceval/src/files.rs"));
    }
}
