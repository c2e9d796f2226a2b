//! Kept copies, any of which may be the only one.

use crate::common::*;

fn model(step: u64, skill: u64) -> Vec<u8> {
    Kernel::at(0, step).skilled(skill)
}

fn desk() -> Desk {
    let desk = Desk::with_run(&[]);
    desk.write_greys();
    desk.write("run/.finished", "");
    desk
}

/// Writes a checkpoint, watches, and deletes it as the trainer would.
fn train(desk: &Desk, step: u64, skill: u64, options: &str) -> Finished {
    desk.write(&format!("run/model_{step}.onnx"), model(step, skill));
    let finished = desk.ok(format!("watch --model run --labels greys --out out --interval 0.02 {options}").trim());
    desk.remove(&format!("run/model_{step}.onnx"));
    finished
}

fn kept(desk: &Desk) -> Vec<u64> {
    let step = |name: &String| name.strip_prefix("model_")?.strip_suffix(".onnx")?.parse().ok();
    desk.names("out/best").iter().filter_map(step).collect()
}

#[test]
fn the_best_few_are_kept_after_the_trainer_deletes_them() {
    let desk = desk();
    for (step, skill, best) in [(1, 2, &[1][..]), (2, 7, &[1, 2]), (3, 4, &[2, 3]), (4, 9, &[2, 4]), (5, 5, &[2, 4])] {
        train(&desk, step, skill, "--keep-best 2");
        assert_eq!(kept(&desk), best);
    }
    // Both turns have a recall of a tenth of the skill, and straight has 1.
    let expected = [2.0, 7.0, 4.0, 9.0, 5.0].map(|skill| (1.0 + skill / 5.0) / 3.0);
    assert_close(&desk.csv("out/scores.csv").numbers("balanced_accuracy"), &expected, 1e-6, "balanced accuracy");
    assert_eq!(json(desk.path("out/summary.json"))["recommended"]["checkpoint"], "model_4.onnx");
    assert!(
        desk.bytes("out/best/model_4.onnx") == model(4, 9) && desk.read("out/best/model_metadata.json") == METADATA
    );
}

#[test]
fn other_labels_or_a_smaller_number_delete_nothing() {
    let desk = desk();
    [(1, 8), (2, 7), (3, 6)].into_iter().for_each(|(step, skill)| drop(train(&desk, step, skill, "")));
    train(&desk, 4, 5, "--keep-best 1");
    assert_eq!(kept(&desk), [1, 2, 3]);

    // With left and right swapped, the less skilled are the better.
    let labels = desk.read("greys/eval.csv");
    desk.write("greys/eval.csv", labels.replace(",L", ",S").replace(",R", ",S"));
    for (step, skill) in [(5, 3), (6, 1)] {
        train(&desk, step, skill, "--keep-best 1");
        assert_eq!(kept(&desk), [1, 2, 3, step]);
    }
    desk.write("greys/eval.csv", labels);
    train(&desk, 7, 10, "--keep-best 1");
    assert_eq!(kept(&desk), [1, 2, 6, 7]);
}

#[test]
fn new_frames_and_stress_are_run_on_the_copies_too() {
    let desk = desk();
    (1..=3).for_each(|step| drop(train(&desk, step, step, "--keep-best 1")));
    train(&desk, 4, 0, "--keep-best 1 --keep all");
    desk.write("run/model_5.onnx", model(5, 1));
    desk.ok("score --model run --labels LABELS --out out --stress");
    assert_eq!(desk.steps("out"), [3, 4, 5]);
    assert_eq!(desk.csv("out/stress.csv").0.len(), 3 * 19);
}

#[test]
fn a_copy_is_known_by_its_bytes() {
    let (desk, foreign) = (desk(), Kernel::at(1, 1).skilled(3));
    desk.write("all/model_1.onnx", &foreign);
    desk.write("out/best/model_1.onnx", &foreign);
    train(&desk, 1, 5, "--keep all");
    for folder in ["all", "out/best"] {
        assert!(desk.bytes(&format!("{folder}/model_1.onnx")) == foreign, "{folder}");
        assert!(desk.bytes(&format!("{folder}/run-2/model_1.onnx")) == model(1, 5), "{folder}");
    }

    desk.write("all/run-2/model_1.onnx", &model(1, 5)[..100]);
    assert_has(&train(&desk, 2, 6, "--keep all").stderr, &["model_1.onnx had been cut short"]);
    assert!(desk.bytes("all/run-2/model_1.onnx") == model(1, 5));
    desk.write("out/best/model_2.onnx", &foreign);
    assert_has(&train(&desk, 3, 9, "--keep-best 1").stderr, &["model_2.onnx is damaged or is another file"]);
    assert!(desk.bytes("out/best/model_2.onnx") == foreign);
}
