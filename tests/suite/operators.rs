//! The built-in engine gives the right answer or a refusal, on every case that tests/operators.py wrote.

use std::collections::BTreeMap;
use std::path::Path;

use drceval::model::Engine;
use drceval::model::graph::Graph;
use ndarray::ArrayD;
use serde_json::Value;

use crate::common::*;

fn arrays(packed: &Value) -> Vec<ArrayD<f32>> {
    let array = |packed: &Value| {
        let shape: Vec<usize> = numbers(&packed["shape"]).iter().map(|&size| size as usize).collect();
        ArrayD::from_shape_vec(
            shape,
            numbers(&packed["bits"]).iter().map(|&bits| f32::from_bits(bits as u32)).collect(),
        )
    };
    packed.as_array().unwrap().iter().map(|packed| array(packed).unwrap()).collect()
}

fn run(model: &Path, inputs: &[ArrayD<f32>]) -> Result<Vec<ArrayD<f32>>, String> {
    let graph = Graph::from_onnx(std::fs::read(model).unwrap().into(), |_| Err("no such file".into()))?;
    let shapes: Vec<Vec<usize>> = inputs.iter().map(|input| input.shape().into()).collect();
    let graph = Engine::survey(&graph, &shapes).map_err(|obstacle| format!("{obstacle:?}"))?;
    let feeds: Vec<_> =
        graph.inputs().iter().zip(inputs).map(|(port, input)| (port.name.as_str(), input.view())).collect();
    Engine::Rten.load(&graph, 1)?.run(&feeds)
}

fn agree(found: &ArrayD<f32>, expected: &ArrayD<f32>) -> bool {
    let is_close = |(a, b): (&f32, &f32)| {
        a == b || a.is_nan() && b.is_nan() || b.is_finite() && (a - b).abs() <= 2e-5 + 2e-4 * b.abs()
    };
    found.shape() == expected.shape() && found.iter().zip(expected).all(is_close)
}

#[test]
#[ignore = "needs the cases that tests/operators.py writes"]
fn every_operator_is_right_or_refused() {
    let folder = std::env::var_os("DRCEVAL_OPERATORS").expect("DRCEVAL_OPERATORS names the cases' folder");
    let (mut counts, mut wrong) = (BTreeMap::<(bool, String), [usize; 2]>::new(), Vec::new());
    for model in
        drceval::files::children(folder.as_ref()).iter().filter(|path| drceval::files::has_extension(path, &["onnx"]))
    {
        let (case, name) = (json(model.with_extension("json")), drceval::files::name(model));
        let (found, expected) = (run(model, &arrays(&case["inputs"])), arrays(&case["outputs"]));
        counts.entry((name.starts_with("node"), case["op"].as_str().unwrap().into())).or_default()
            [usize::from(found.is_err())] += 1;
        match found {
            Ok(found) if !found.iter().zip(&expected).all(|(found, expected)| agree(found, expected)) => {
                wrong.push(name)
            }
            Ok(_) => {}
            Err(problem) => println!("{name} is refused: {problem}"),
        }
    }
    for (is_node_test, title, least) in [(true, "node tests", 600), (false, "random cases", 4000)] {
        let of_kind = || counts.iter().filter(|(key, _)| key.0 == is_node_test).map(|(_, count)| count);
        let [answered, refused] = [0, 1].map(|at| of_kind().map(|count| count[at]).sum::<usize>());
        println!(
            "{title}: {answered} answered, of {} operators, and {refused} refused",
            of_kind().filter(|count| count[0] > 0).count()
        );
        assert!(answered >= least);
    }
    assert!(wrong.is_empty(), "{} are wrong: {wrong:?}", wrong.len());
}
