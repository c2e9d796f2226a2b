//! Files that are unusual but valid give the right answer.

use std::io::{Read, Write};

use serde_json::{Value, json};

use crate::common::*;

#[test]
fn unusual_onnx_gives_onnx_runtimes_outputs() {
    let desk = Desk::new();
    for (name, expected) in json(testdata("reference/unusual/expected.json")).as_object().unwrap() {
        desk.ok(&format!("score --model testdata/reference/unusual/{name}.onnx --steering-angles 20,0,-20 --labels LABELS --engine rten --out {name}"));
        let found = desk.csv(&format!("{name}/predictions.csv")).series("out");
        assert_close(&Vec::from_iter(found.iter().map(|output| output.max(-1e9))), &numbers(expected), 1e-4, name);
    }
    for (name, advice) in [("cubic", "`Resize` in cubic mode"), ("sampled", "export the logits")] {
        desk.fails(&format!("score --model testdata/reference/unusual/{name}.onnx --steering-angles 20,0,-20 --labels LABELS --engine rten"), &[advice]);
    }
}

#[test]
#[ignore = "needs ONNX Runtime"]
fn the_other_engine_takes_only_what_the_built_in_one_refuses() {
    let mut desk = Desk::new();
    desk.variables = vec![("ORT_DYLIB_PATH", std::env::var("ORT_DYLIB_PATH").unwrap())];
    for (name, engine) in [("cubic", "ort"), ("dropout", "rten")] {
        desk.ok(&format!("score --model testdata/reference/unusual/{name}.onnx --steering-angles 20,0,-20 --labels LABELS --out {name}"));
        assert_eq!(desk.csv(&format!("{name}/scores.csv")).text("engine"), [engine]);
    }
}

#[test]
fn an_archive_is_known_by_its_contents() {
    let desk = Desk::with_run(&[(1, 0.4), (2, 0.6)]);
    let members = [
        ("slow/model_1.onnx", "model_1.onnx"),
        ("fast/model_1.onnx", "model_2.onnx"),
        ("model_metadata.json", "model_metadata.json"),
    ];
    let (mut tar, mut zip) = (tar::Builder::new(Vec::new()), zip::ZipWriter::new(std::io::Cursor::new(Vec::new())));
    for (member, file) in members {
        tar.append_path_with_name(desk.path("run").join(file), member).unwrap();
        zip.start_file(member, zip::write::SimpleFileOptions::default()).unwrap();
        zip.write_all(&desk.bytes(&format!("run/{file}"))).unwrap();
    }
    let mut link = tar::Header::new_gnu();
    link.set_entry_type(tar::EntryType::Link);
    link.set_size(0);
    tar.append_link(&mut link, "fast/model_2.onnx", "fast/model_1.onnx").unwrap();
    let (tar, mut gzip) = (tar.into_inner().unwrap(), flate2::write::GzEncoder::new(Vec::new(), Default::default()));
    gzip.write_all(&tar).unwrap();
    desk.write("padded.tar.gz", [gzip.finish().unwrap(), vec![0; 9000]].concat());
    desk.write("plain.backup", &tar);
    desk.write("zipped.tar.gz", zip.finish().unwrap().into_inner());

    for (at, (path, expected)) in [
        ("padded.tar.gz/fast", &[0.6, 0.6][..]),
        ("plain.backup/slow", &[0.4]),
        ("zipped.tar.gz/fast", &[0.6]),
        ("padded.tar.gz/fast/model_2.onnx", &[0.6]),
    ]
    .into_iter()
    .enumerate()
    {
        desk.ok(&format!("score --model {path} --labels LABELS --out {at}"));
        assert_eq!(desk.csv(&format!("{at}/scores.csv")).numbers("confidence"), expected, "{path}");
    }
    desk.fails("inspect zipped.tar.gz", &["2 runs", "zipped.tar.gz/fast"]);
    for name in ["lfs.tar.gz", "run/model_1.onnx"] {
        desk.write(name, "version https://git-lfs.github.com/spec/v1\noid sha256:00\nsize 9\n");
        desk.fails(&format!("inspect {name}"), &["git lfs pull"]);
    }
}

#[test]
fn stray_bytes_in_a_jpeg_and_other_names_for_folders_change_nothing() {
    let desk = Desk::with_run(&[]);
    desk.write("run/model_1.onnx", linear_model([0.01, 0.0, -0.01], [0.0; 3]));
    let jpeg = std::fs::read(testdata("reference/pictures/sideways.jpg")).unwrap();
    let table = jpeg.windows(2).position(|pair| pair == [0xff, 0xdb]).unwrap();
    desk.write("set/train/forward/a.jpg", &jpeg);
    desk.write("set/valid/Center/b.jpg", [&jpeg[..table], b"\0\x07junk", &jpeg[table..]].concat());
    desk.ok("score --model run --labels set --out out");
    let predictions = desk.csv("out/predictions.csv");
    assert_eq!(
        (predictions.text("label"), predictions.text("out0")[0]),
        (vec!["STRAIGHT"; 2], predictions.text("out0")[1])
    );
}

#[test]
fn a_whole_number_may_have_a_point_and_a_wrong_one_is_named() {
    let desk = Desk::with_run(&[(1, 0.5)]);
    let policy = |width: Value| {
        let input = json!({"name": "input", "width": width, "height": 120, "history": 1.0, "layout": "NHWC", "grey_weights": [1, 0, 0], "white": 255});
        json!({"input": input, "heads": [{"output": "logits", "axis": "steer", "values": "logits", "classes": ["L", "S", "R"]}]}).to_string()
    };
    desk.write("run/policy.json", policy(json!(160.0)));
    desk.ok("inspect run");
    desk.fails("drive --model run", &["CarRacing"]);
    desk.write("run/policy.json", policy(json!(160.5)));
    desk.fails("inspect run", &["input.width"]);
}

#[test]
fn metadata_is_packed_as_the_car_reads_it() {
    let desk = Desk::new();
    let actions = json!({"steering_angle": {"low": "-20", "high": 30}, "speed": {"low": " 0.5", "high": 3}});
    desk.write(
        "loose.json",
        format!(
            "\u{feff}{}",
            json!({"action_space": actions, "training_algorithm": "SAC", "sensor": ["front_facing_camera"]})
        ),
    );
    let package = "package --model testdata/kinds/sac/model_1.pb --metadata loose.json --out";
    desk.fails(&format!("{package} lr0.001-15.tar.gz"), &["first dot", "lr0_001-15.tar.gz"]);
    desk.ok(&format!("{package} car.tar.gz"));
    let (packed, mut text) = (desk.bytes("car.tar.gz"), String::new());
    tar::Archive::new(flate2::read::GzDecoder::new(&packed[..]))
        .entries()
        .unwrap()
        .nth(1)
        .unwrap()
        .unwrap()
        .read_to_string(&mut text)
        .unwrap();
    let expected = json!({
        "action_space": {"steering_angle": {"low": -20, "high": 30}, "speed": {"low": 0.5, "high": 3}},
        "training_algorithm": "sac", "sensor": ["FRONT_FACING_CAMERA"], "action_space_type": "continuous",
    });
    assert_eq!(serde_json::from_str::<Value>(&text).unwrap(), expected);
}
