//! Pictures and labels as people save them, the built-in set, and stress.

use std::path::Path;

use drceval::frames::{FrameSet, Picture, builtin, perturb::Condition};
use drceval::policy::CameraFormat;

use crate::common::*;

#[test]
fn every_kind_of_picture_gives_pillows_grey() {
    for (name, expected) in json(testdata("reference/pictures.json")).as_object().unwrap() {
        let mut grey = vec![0.0; 160 * 120];
        let picture = Picture::read(Path::new(&testdata(&format!("reference/pictures/{name}"))), 160, 120).unwrap();
        picture.grey(CameraFormat::CAMERA.grey_weights, [1.0; 3], &mut grey);
        let tenths: Vec<f64> =
            grey.chunks(160).step_by(10).flat_map(|row| row.iter().step_by(10).map(|&grey| grey.into())).collect();
        // Pillow rounds between its two passes, and JPEG decoders differ a little.
        assert_close(&tenths, &numbers(expected), if name.ends_with("jpg") { 2.0 } else { 1.01 }, name);
    }
}

#[test]
fn labels_from_windows_and_from_folders_score_like_clean_ones() {
    let desk = Desk::new();
    desk.copy(testdata("../labels"), "set");
    let score = |labels: &str| {
        desk.ok(&format!("score --model testdata/kinds/keras3-discrete --labels {labels} --out out"));
        let scores = desk.csv("out/scores.csv");
        ["frames", "confidence", "accuracy", "balanced_accuracy"].map(|column| scores.numbers(column)[0])
    };
    let clean = score("set/eval.csv");
    let messy = format!(
        "\u{feff}My frames;;\r\n\r\n{};;\r\n",
        desk.read("set/eval.csv").replace(',', " ; ").replace('/', "\\").replace("LEFT", "l").replace('\n', "\r\n")
    );
    desk.write("set/excel.csv", &messy);
    desk.write(
        "set/unicode.txt",
        messy.replace(';', "\t").encode_utf16().flat_map(u16::to_le_bytes).collect::<Vec<u8>>(),
    );
    for (at, row) in Csv::read(LABELS).0.iter().enumerate() {
        desk.copy(format!("set/{}", row["image"]), &format!("sorted/{}/{at}.PNG", row["label"]));
    }
    desk.write("sorted/LEFT/._0.png", "not a picture");
    for labels in ["set/excel.csv", "set/unicode.txt", "set", "sorted"] {
        assert_close(&score(labels), &clean, 1e-6, labels);
    }
    desk.copy("sorted/LEFT/0.PNG", "sorted/rihgt/0.png");
    desk.fails("score --model testdata/kinds/keras3-discrete --labels sorted", &["rihgt: has no label"]);
}

#[test]
fn a_frame_of_another_shape_is_mentioned() {
    let desk = Desk::with_run(&[(1, 0.5)]);
    desk.write("wide/left/a.png", png(&image::RgbImage::new(320, 180)));
    assert_has(&desk.ok("score --model run --labels wide").stderr, &["not 4:3", "left/a.png (320×180)"]);
}

#[test]
fn the_built_in_set_is_balanced_and_is_the_one_that_frames_writes() {
    let desk = Desk::new();
    desk.ok("frames --out set");
    let written = desk.csv("set/eval.csv");
    let mut kinds: Vec<_> = written.text("group").into_iter().zip(written.text("label")).collect();
    kinds.sort_unstable();
    assert_eq!(kinds.chunk_by(PartialEq::eq).map(<[_]>::len).collect::<Vec<_>>(), [34; 18]);

    desk.ok("score --model testdata/kinds/keras3-discrete --labels set --out files");
    desk.ok("score --model testdata/kinds/keras3-discrete --out rendered");
    assert!(desk.read("files/predictions.csv") == desk.read("rendered/predictions.csv"));
    assert_eq!(json(desk.path("rendered/summary.json"))["frames"]["builtin_version"], builtin::VERSION);

    desk.write("set/eval.csv", "my own labels");
    desk.fails("frames --out set --per-look 1", &["eval.csv", "would be lost"]);
}

#[test]
fn the_renderer_still_draws_its_version_of_the_set() {
    // If this fails, raise builtin::VERSION and sim::VERSION, and record the new hash.
    let frames = FrameSet::load(&builtin::labels(3), &CameraFormat::CAMERA).unwrap();
    assert_eq!((builtin::VERSION, drceval::files::digest(&frames.hashes)), (2, 3323701665536415028));
}

#[test]
fn frames_of_one_turn_do_not_pick_a_model_that_can_only_turn_that_way() {
    let desk = Desk::with_run(&[]);
    desk.write("run/model_1.onnx", Kernel::at(0, 1).linear([0.0; 3], [1.0, 0.0, 0.0]));
    desk.copy(testdata("example-run/model_9.onnx"), "other/model_2.onnx");
    let lefts: String = desk
        .csv(LABELS)
        .0
        .iter()
        .filter(|row| row["label"] == "LEFT")
        .map(|row| format!("{},L\n", row["image"]))
        .collect();
    desk.copy(testdata("../labels"), "set");
    desk.write("set/eval.csv", lefts);
    assert_has(
        &desk.ok("score --model run --labels set --out left").stdout,
        &["0.500 on the frames and their mirror images"],
    );
    desk.ok("score --model other --metadata run/model_metadata.json --labels set --out both");
    let [left, both] = ["left", "both"].map(|results| desk.csv(&format!("{results}/scores.csv")));
    assert_eq!((left.numbers("balanced_accuracy"), left.numbers("frames")), (vec![1.0], vec![6.0]));
    assert!(both.numbers("mirrored_balanced_accuracy")[0] > 0.5 && !desk.path("left/stress.csv").exists());
}

#[test]
fn copies_and_near_copies_of_a_picture_add_no_certainty() {
    let desk = Desk::with_run(&[]);
    desk.write("run/model_1.onnx", Kernel::start(0).skilled(10));
    let mut table = String::from("image,label\n");
    for (grey, label) in [(10, "L"), (40, "L"), (115, "S"), (140, "S"), (210, "R"), (240, "R")] {
        for copy in 0..20 {
            let noisy = image::RgbImage::from_fn(160, 120, |x, y| image::Rgb([grey + ((x * copy + y) % 5) as u8; 3]));
            desk.write(&format!("set/{grey}-{copy}.png"), png(&noisy));
            table += &format!("{grey}-{copy}.png,{label}\n");
        }
    }
    desk.write("set/eval.csv", table);
    desk.ok("score --model run --labels set --out out");
    // Six right answers could hide a share of 1 − 0.025^(1/6) that are wrong.
    assert_close(&desk.csv("out/scores.csv").numbers("accuracy_low"), &[0.540742], 1e-6, "low");
    assert_eq!(json(desk.path("out/summary.json"))["frames"]["units"], 6);
}

#[test]
fn the_smallest_angles_are_straight_if_none_is_and_radians_are_refused() {
    let desk = Desk::with_run(&[(1, 0.5)]);
    let score = |angles: &str| format!("score --model run --labels LABELS --out out --steering-angles {angles}");
    assert_has(&desk.ok(&score("25,-5,-25")).stderr, &["smallest angles count as STRAIGHT"]);
    assert_eq!(desk.csv("out/scores.csv").numbers("share_straight"), [1.0]);
    desk.ok(&score("25,-5,-25 --straight-within 5"));
    assert_eq!(desk.csv("out/scores.csv").numbers("share_right"), [1.0]);
    desk.fails(&score("0.52,0,-0.52"), &["radians", "degrees"]);
}

#[test]
fn a_condition_changes_a_whole_stack_alike() {
    let mut labels = builtin::labels(1);
    labels.samples.iter_mut().for_each(|sample| sample.episode = Some("one".into()));
    let frames = FrameSet::load(&labels, &CameraFormat { history: 3, ..CameraFormat::CAMERA }).unwrap();
    for condition in Condition::all() {
        // The first sample's stack is one frame three times.
        let mut stack = vec![0.0; 3 * 160 * 120];
        frames.observe(0, Some(condition), &mut stack).unwrap();
        let (darkest, lightest) =
            stack.iter().fold((255f32, 0f32), |(low, high), &grey| (low.min(grey), high.max(grey)));
        assert!(lightest - darkest > 20.0 && stack != frames.grey(0).unwrap(), "{condition:?}");
        assert!(stack.chunks(160 * 120).all(|plane| *plane == stack[..160 * 120]), "{condition:?}");
    }
}

#[test]
fn stress_tells_a_one_way_model_from_a_straight_one() {
    let desk = Desk::with_run(&[(1, 0.5)]);
    desk.write("run/model_2.onnx", linear_model([0.0; 3], [1.0, 0.0, 0.0]));
    // STRAIGHT unless the mean grey is under 80, when it is LEFT.
    desk.write("run/model_3.onnx", linear_model([-1.0, 0.0, 0.0], [80.0, 0.0, -1.0]));
    desk.write("grey/a.png", png(&image::RgbImage::from_pixel(160, 120, image::Rgb([150; 3]))));
    desk.fails("score --model run --labels grey", &["no labels", "--stress"]);
    desk.ok("score --model run --labels grey --stress --out out");
    assert_eq!(desk.csv("out/scores.csv").numbers("frames"), [1.0; 3]);

    let scores = desk.csv("out/scores.csv");
    assert_eq!(
        (scores.numbers("mirror_consistency"), scores.numbers("share_straight")),
        (vec![1.0, 0.0, 1.0], vec![1.0, 0.0, 1.0])
    );
    assert_eq!(scores.text("accuracy"), [""; 3]);
    let stress = desk.csv("out/stress.csv");
    let broken = stress.0.iter().filter(|row| row["step"] == "3" && row["consistency"] == "0.000000");
    assert_eq!((stress.0.len(), broken.map(|row| row["condition"].as_str()).collect()), (57, vec!["darker-strong"]));
    assert!(desk.path("out/stress.png").exists());
}

#[test]
fn the_mirror_swaps_the_labels_too() {
    let desk = Desk::with_run(&[]);
    desk.write("run/model_1.onnx", linear_model([0.0; 3], [1.0, 0.0, 0.0]));
    desk.copy(testdata("../labels/wood/000.png"), "set/left/a.png");
    desk.ok("score --model run --labels set --stress --out out");
    assert_eq!(desk.csv("out/stress.csv").numbers("accuracy"), [[1.0; 18].as_slice(), &[0.0]].concat());
}
