//! Every kind of model gives the numbers that TensorFlow or ONNX Runtime gives. See testdata/reference/make.py.

use drceval::model::engine::Engine;
use drceval::model::graph::build::{Builder, Setting};
use drceval::model::graph::{Ending, Graph, Port};
use ndarray::Array2;
use rand::{RngExt, SeedableRng};

use crate::common::*;

const ANGLES: &str = "--steering-angles 20,0,-20 --labels LABELS --out out";

fn kinds_match_tensorflow(engine: &str) {
    let (desk, expected) = (Desk::new(), json(testdata("reference/kinds.json")));
    assert_eq!(expected.as_object().unwrap().len(), 13);
    for (kind, outputs) in expected.as_object().unwrap() {
        for format in ["pb", "onnx"] {
            let out = format!("{kind}-{format}");
            let printed = desk.ok(&format!(
                "score --model testdata/kinds/{kind}/model_1.{format} --labels LABELS --out {out} --engine {engine}"
            ));
            assert_has(&printed.stdout, &[&format!("engine {engine}")]);
            assert_close(&desk.csv(&format!("{out}/predictions.csv")).series("out"), &numbers(outputs), 1e-4, &out);
        }
    }
}

fn exports_match_onnx_runtime(engine: &str) {
    let expected = numbers(&json(testdata("reference/exports.json"))["plain"]);
    let tops: Vec<f64> = expected.chunks(3).map(|row| row.iter().copied().fold(0.0, f64::max)).collect();
    for name in ["plain", "batch-of-one", "batch-of-seven", "channels-first", "logits", "log-softmax", "external"] {
        let desk = Desk::new();
        desk.ok(&format!("score --model testdata/reference/exports/{name}.onnx {ANGLES} --engine {engine}"));
        assert_close(&desk.csv("out/predictions.csv").numbers("confidence"), &tops, 1e-5, name);
    }
}

/// Layers over 1 MB take paths of their own, which depend on their op and their size.
fn big_dense_layers_match_ndarray(engine: Engine) {
    let mut rng = rand_chacha::ChaCha8Rng::seed_from_u64(0);
    let mut random = |shape| Array2::from_shape_fn(shape, |_| rng.random_range(-0.1f32..0.1));
    let (x, square, largest, odd) = (random((5, 640)), random((640, 640)), random((640, 768)), random((768, 401)));
    let twice = x.dot(&square).mapv(|value| value.max(0.0)).dot(&square) + &x;
    let expected = twice.dot(&largest).dot(&odd);

    let mut model = Builder::default();
    model.input(&Port::new("x", vec![None, Some(640)]));
    let [square, largest, odd] = [square, largest, odd]
        .map(|matrix| model.floats(&[matrix.nrows() as i64, matrix.ncols() as i64], matrix.as_slice().unwrap()));
    let steps: [(&str, &[&str]); 6] = [
        ("MatMul", &[&square]),
        ("Relu", &[]),
        ("MatMul", &[&square]),
        ("Add", &["x"]),
        ("MatMul", &[&largest]),
        ("Gemm", &[&odd]),
    ];
    let last = steps.iter().fold("x".to_owned(), |x, (op, others)| model.node(op, &[&[&*x], *others].concat(), &[]));
    model.output(&last, &Port::new("y", vec![None, Some(401)]));
    let graph = Graph::from_onnx(model.encode().into(), |_| Err("absent".into())).unwrap();

    let wide = |values: &[f32]| values.iter().map(|&value| value.into()).collect::<Vec<f64>>();
    for threads in [1, 3] {
        let outputs = engine.load(&graph, threads).unwrap().run(&[("x", x.view().into_dyn())]).unwrap();
        assert_close(&wide(outputs[0].as_slice().unwrap()), &wide(expected.as_slice().unwrap()), 1e-5, engine.name());
    }
}

#[test]
fn the_built_in_engine_gives_the_reference_outputs() {
    kinds_match_tensorflow("rten");
    exports_match_onnx_runtime("rten");
    big_dense_layers_match_ndarray(Engine::Rten);
}

#[test]
#[ignore = "needs ONNX Runtime"]
fn onnx_runtime_gives_the_reference_outputs() {
    kinds_match_tensorflow("ort");
    exports_match_onnx_runtime("ort");
    big_dense_layers_match_ndarray(Engine::ort().unwrap());
}

#[test]
fn frames_folded_into_the_batch_keep_their_own_count() {
    let mut model = Builder::default();
    model.input(&Port::new("x", vec![None, Some(5), Some(3), Some(3)]));
    let (shape, kernel, bias) = (model.ints(&[-1, 1, 3, 3]), model.floats(&[1; 4], &[1.0]), model.floats(&[1], &[0.0]));
    let folded = model.node("Reshape", &["x", &shape], &[]);
    let convolved = model.node("Conv", &[&folded, &kernel, &bias], &[]);
    let features = model.node("Relu", &[&convolved], &[]);
    for (value, name) in [("x", "samples"), (&features, "frames")] {
        let sizes = model.node("Shape", &[value], &[]);
        let sizes = model.node("Cast", &[&sizes], &[("to", Setting::Int(1))]);
        model.output(&sizes, &Port::new(name, vec![Some(4)]));
    }
    let graph = Graph::from_onnx(model.encode().into(), |_| Err("absent".into())).unwrap();
    let x = ndarray::ArrayD::zeros(vec![2, 5, 3, 3]);
    let sizes = Engine::Rten.load(&graph, 1).unwrap().run(&[("x", x.view())]).unwrap();
    assert_eq!([sizes[0][0], sizes[1][0]], [2.0, 10.0]);
}

#[test]
fn an_engine_that_was_asked_for_must_load() {
    let mut desk = Desk::with_run(&[(1, 0.5)]);
    let output = desk
        .command("score --model run --labels LABELS --engine ort")
        .env("ORT_DYLIB_PATH", "absent.so")
        .output()
        .unwrap();
    assert_eq!(output.status.code(), Some(1));
    desk.variables.push(("ORT_DYLIB_PATH", "absent.so".into()));
    let printed = desk.ok("score --model run --labels LABELS");
    assert_has(&(printed.stdout + &printed.stderr), &["engine rten"]);
}

#[test]
fn logits_that_look_like_probabilities_are_still_logits() {
    let desk = Desk::new();
    desk.write("m.onnx", linear_model([0.0; 3], [0.0, 1.0, 0.0]));
    desk.ok(&format!("score --model m.onnx {ANGLES}"));
    assert_close(
        &desk.csv("out/scores.csv").numbers("confidence"),
        &[1f64.exp() / (1f64.exp() + 2.0)],
        1e-6,
        "confidence",
    );
}

#[test]
fn directions_follow_the_order_of_the_actions() {
    let desk = Desk::new();
    desk.write("m.onnx", linear_model([0.0; 3], [1.0, 0.0, 0.0]));
    for (options, expected) in
        [("20,0,-20", "LEFT"), ("-20,0,20", "RIGHT"), ("4,0,-20", "STRAIGHT"), ("4,0,-4 --straight-within 0", "LEFT")]
    {
        desk.ok(&format!("score --model m.onnx --labels LABELS --out out --steering-angles {options}"));
        assert_eq!(desk.csv("out/predictions.csv").text("predicted"), [expected; 18], "{options}");
    }
    desk.fails("score --model m.onnx --labels LABELS --out out", &["m.onnx", "never guessed", "--metadata"]);
}

#[test]
fn continuous_models_get_degrees_and_no_confidence() {
    let expected = json(testdata("reference/kinds.json"));
    for (kind, squash) in [("continuous-ppo", (|raw| raw.clamp(-1.0, 1.0)) as fn(f64) -> f64), ("sac", f64::tanh)] {
        let desk = Desk::new();
        let printed = desk.ok(&format!("score --model testdata/kinds/{kind} --labels LABELS --out out"));
        assert_has(&printed.stdout, &["no probabilities"]);
        let (predictions, raw) = (desk.csv("out/predictions.csv"), numbers(&expected[kind]));
        let scaled = |at: usize, middle: f64, reach: f64| {
            raw.chunks(2).map(|row| middle + reach * squash(row[at])).collect::<Vec<_>>()
        };
        assert_close(&predictions.numbers("steering_angle"), &scaled(0, 5.0, 25.0), 3e-3, kind);
        assert_close(&predictions.numbers("speed"), &scaled(1, 1.75, 1.25), 1e-3, kind);
        assert_eq!(
            (predictions.text("confidence"), desk.csv("out/scores.csv").text("confidence")),
            (vec![""; 18], vec![""])
        );
        assert_eq!(json(desk.path("out/summary.json"))["crossover"]["status"], "undefined");
    }
}

#[test]
fn metadata_that_disagrees_with_the_graph_is_refused() {
    let desk = Desk::new();
    for (model, metadata, cause) in [
        ("keras3-discrete", "keras3-continuous", "is discrete"),
        ("continuous-ppo", "keras3-discrete", "is continuous"),
        ("sac", "continuous-ppo", "trained by sac"),
        ("continuous-ppo", "sac", "trained by clipped_ppo"),
        ("stereo", "keras3-discrete", "takes STEREO_CAMERAS"),
        ("camera-lidar", "discretized-lidar", "DISCRETIZED_SECTOR_LIDAR"),
    ] {
        for format in ["pb", "onnx"] {
            let options = format!(
                "--model testdata/kinds/{model}/model_1.{format} --metadata testdata/kinds/{metadata}/model_metadata.json"
            );
            desk.fails(&format!("score {options} --labels LABELS"), &["model_1", "model_metadata.json", cause]);
        }
    }
    desk.fails("score --model testdata/kinds/sac --labels LABELS --steering-angles 10,-10", &["is continuous"]);
    desk.fails(&format!("score --model testdata/kinds/legacy-2019 {ANGLES}"), &["6 outputs", "3 actions"]);
}

#[test]
fn assumptions_about_sensors_are_stated() {
    let desk = Desk::new();
    let printed = desk.ok("score --model testdata/kinds/sector-lidar --labels LABELS --json");
    [printed.stdout, printed.stderr].iter().for_each(|text| assert_has(text, &["same frame", "nothing in range"]));
    assert_has(
        &desk.ok("inspect testdata/kinds/sector-lidar").stdout,
        &["STEREO_CAMERAS", "SECTOR_LIDAR (8 values)", "LEFT", "#4 +15° 1.5 m/s"],
    );
    assert_has(&desk.ok("inspect testdata/kinds/sac").stdout, &["continuous", "tanh", "-20° to 30°"]);
}

#[test]
fn a_policy_file_sets_the_stack_the_grey_and_the_scale() {
    let desk = Desk::new();
    let policy = r#"{"input": {"name": "input", "width": 160, "height": 120, "history": 3, "layout": "NHWC", "grey_weights": [0.5, 0.25, 0.25], "white": 100},
        "heads": [{"output": "output", "axis": "steer", "values": "logits", "classes": ["NOTHING", "LEFT", "RIGHT"]}]}"#;
    desk.write("m/policy.json", policy);
    desk.copy(testdata("reference/exports/stacked.onnx"), "m/model.onnx");
    desk.copy(testdata("../labels"), "frames");
    let recording = |episode: fn(usize) -> usize| {
        let rows = Csv::read(LABELS)
            .0
            .into_iter()
            .enumerate()
            .map(|(at, row)| format!("{},{},{}\n", row["image"], episode(at), row["label"]));
        desk.write("frames/labels.csv", format!("image,episode,steer\n{}", rows.collect::<String>()));
    };
    let score = "score --model m --labels frames/labels.csv --out out";
    recording(|at| at / 9);
    desk.ok(score);
    assert_close(
        &desk.csv("out/predictions.csv").series("out"),
        &numbers(&json(testdata("reference/exports.json"))["stacked"]),
        1e-4,
        "logits",
    );

    for (from, to, cause) in [
        ("logits", "probabilities", "softmax"),
        ("NHWC", "NCHW", "layout"),
        ("\"white\"", "\"mean\": 3, \"white\"", "mean"),
    ] {
        desk.write("other.json", policy.replace(from, to));
        desk.fails(&format!("{score} --metadata other.json"), &["other.json", cause]);
    }
    recording(|at| at / 6 % 2);
    desk.fails(score, &["starts again at line 14"]);
    desk.fails("score --model m --labels LABELS", &["`episode` column"]);
}

#[test]
fn a_damaged_graph_is_an_error_and_never_a_panic() {
    let mut rng = rand_chacha::ChaCha8Rng::seed_from_u64(0);
    let whole = std::fs::read(testdata("kinds/five-layer/model_1.pb")).unwrap();
    let onnx = std::fs::read(testdata("reference/exports/plain.onnx")).unwrap();
    let mut refused = 0;
    for _ in 0..1500 {
        let (mut frozen, mut exported) = (whole.clone(), onnx.clone());
        for _ in 0..3 {
            // The graph's structure lies before its one big layer.
            frozen[rng.random_range(0..20_000)] = rng.random_range(0..8);
            exported[rng.random_range(0..400)] = rng.random();
        }
        refused += usize::from(Graph::from_tensorflow(frozen.into()).is_err());
        if let Ok(graph) = Graph::from_onnx(exported.into(), |_| Err("absent".into())) {
            graph.cut(&[], &["output"]).ending("output");
        }
    }
    assert!(refused > 750, "{refused}");
}

#[test]
fn a_mix_of_probabilities_is_not_taken_for_logits() {
    let ending = |ops: &[&str]| {
        let mut model = Builder::default();
        model.input(&Port::new("x", vec![None, Some(3)]));
        let last = ops.iter().fold("x".to_owned(), |x, op| model.node(op, &[&x], &[]));
        model.output(&last, &Port::new("y", vec![None, Some(3)]));
        Graph::from_onnx(model.encode().into(), |_| Err("absent".into())).unwrap().ending("y")
    };
    for ops in
        [&["Softmax", "MatMul"][..], &["Softmax", "Concat", "Max", "ReduceMean"], &["Exp", "Reciprocal", "ReduceMean"]]
    {
        assert!(matches!(ending(ops), Ending::Other(_)), "{ops:?}");
    }
    for ops in [&["Sigmoid", "Gemm"][..], &["Softmax", "MatMul", "Gemm"], &["Exp", "Relu", "Gemm", "Div"]] {
        assert!(matches!(ending(ops), Ending::Linear { .. }), "{ops:?}");
    }
}
