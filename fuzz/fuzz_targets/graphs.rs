//! Reads the bytes as a frozen TensorFlow graph and as ONNX, and works out the cost of whichever it is.
#![no_main]

use drceval::model::Engine;
use drceval::model::graph::Graph;

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let frozen = Graph::from_tensorflow(bytes.to_vec().into());
    let exported = Graph::from_onnx(bytes.to_vec().into(), |_| Err("no such file".into()));
    for graph in [frozen, exported].iter().flatten() {
        let shapes = graph.inputs().iter().map(|port| port.shape.iter().map(|size| size.unwrap_or(1)).collect());
        let _ = Engine::survey(graph, &Vec::from_iter(shapes));
    }
});
