//! Grad-CAM against TensorFlow's own gradients.

use crate::common::*;

fn maps_match_tensorflow(engine: &str) {
    let desk = Desk::new();
    desk.copy(testdata("../labels/reinvent"), "set/reinvent");
    desk.write("set/eval.csv", "image,label\nreinvent/000.png,L\nreinvent/001.png,S");
    for (kind, expected) in json(testdata("reference/gradcam.json")).as_object().unwrap() {
        for format in ["pb", "onnx"] {
            desk.ok(&format!(
                "explain --model testdata/kinds/{kind}/model_1.{format} --labels set --out out --engine {engine}"
            ));
            let maps = json(desk.path("out/maps.json"));
            for frame in 0..2 {
                let expected = numbers(&expected[frame]);
                let peak = expected.iter().copied().fold(1e-4, f64::max);
                assert_close(&numbers(&maps[frame]["map"]), &expected, 0.03 * peak, &format!("{kind}.{format}"));
                assert!(image::open(desk.path("out").join(maps[frame]["picture"].as_str().unwrap())).is_ok());
            }
        }
    }
}

#[test]
fn maps_match_tensorflow_on_the_built_in_engine() {
    maps_match_tensorflow("rten");
}

#[test]
#[ignore = "needs ONNX Runtime"]
fn maps_match_tensorflow_on_onnx_runtime() {
    maps_match_tensorflow("ort");
}

#[test]
fn the_way_a_model_was_exported_does_not_change_its_maps() {
    let desk = Desk::new();
    let maps = |name: &str| {
        desk.ok(&format!("explain --model testdata/reference/exports/{name}.onnx --steering-angles 20,0,-20 --labels LABELS --out {name}"));
        json(desk.path(name).join("maps.json"))
            .as_array()
            .unwrap()
            .iter()
            .flat_map(|entry| numbers(&entry["map"]))
            .collect::<Vec<_>>()
    };
    let plain = maps("plain");
    let peak = plain.iter().copied().fold(0.0, f64::max);
    assert!(peak > 0.0);
    ["batch-of-one", "batch-of-seven", "channels-first", "logits", "log-softmax"]
        .iter()
        .for_each(|name| assert_close(&maps(name), &plain, 0.01 * peak, name));
    assert_eq!(desk.names("plain").len(), 20);

    desk.write("flat.onnx", straight(0.5));
    desk.fails("explain --model flat.onnx --steering-angles 20,0,-20 --labels LABELS --out flat", &["no convolution"]);
}
