//! ONNX Runtime, loaded at run time from `ORT_DYLIB_PATH` or the system's libraries.

use std::env::consts::{DLL_PREFIX, DLL_SUFFIX};
use std::path::PathBuf;
use std::sync::OnceLock;

use ndarray::ArrayD;
use ort::environment::Environment;
use ort::logging::LogLevel;
use ort::session::{Session, SessionInputValue};
use ort::value::TensorRef;

use super::{Feed, Runtime, contiguous, text, with_matrices};
use crate::error::Problem;
use crate::model::graph::{Graph, Weights};

pub(super) fn environment() -> Result<&'static Environment, Problem> {
    static ENVIRONMENT: OnceLock<Result<Environment, Problem>> = OnceLock::new();
    let open = || {
        let builder = match std::env::var_os("ORT_DYLIB_PATH").filter(|path| !path.is_empty()) {
            Some(path) => ort::init_from(std::path::absolute(PathBuf::from(path)).map_err(text)?),
            // Without the development package, Linux has only the versioned name.
            None => ort::init_from(format!("{DLL_PREFIX}onnxruntime{DLL_SUFFIX}"))
                .or_else(|error| ort::init_from("libonnxruntime.so.1").map_err(|_| error)),
        };
        let environment = builder.map_err(text)?.with_telemetry(false).build().map_err(text)?;
        // Failures come back as errors, so its own log would only repeat them.
        environment.set_log_level(LogLevel::Fatal);
        Ok(environment)
    };
    ENVIRONMENT.get_or_init(open).as_ref().map_err(Clone::clone)
}

struct Ort {
    session: Session,
    matrices: Vec<(String, Weights)>,
    outputs: Vec<String>,
}

pub(super) fn load(graph: &Graph, threads: usize) -> Result<Box<dyn Runtime>, Problem> {
    let outputs = graph.outputs().iter().map(|port| port.name.clone()).collect();
    let builder = Session::builder(environment()?).map_err(text)?;
    let builder = builder.with_log_level(LogLevel::Fatal).map_err(text)?;
    let session =
        builder.with_intra_threads(threads).map_err(text)?.commit_from_memory(&graph.skeleton()).map_err(text)?;
    Ok(Box::new(Ort { session, matrices: graph.matrices().into(), outputs }))
}

impl Runtime for Ort {
    fn run(&mut self, feeds: &[Feed]) -> Result<Vec<ArrayD<f32>>, Problem> {
        let mut inputs: Vec<(&str, SessionInputValue)> = Vec::new();
        for (name, values) in with_matrices(feeds, &self.matrices) {
            let tensor = TensorRef::from_array_view((values.shape().to_vec(), contiguous(&values)?)).map_err(text)?;
            inputs.push((name, tensor.into()));
        }
        let results = self.session.run(inputs).map_err(text)?;
        let convert = |name: &String| {
            let value = results.get(name).ok_or("an output is missing")?;
            let (shape, values) = value.try_extract_tensor::<f32>().map_err(text)?;
            let shape: Vec<usize> = shape.iter().map(|&size| size as usize).collect();
            ArrayD::from_shape_vec(shape, values.to_vec()).map_err(text)
        };
        self.outputs.iter().map(convert).collect()
    }
}
