//! The results folder, and plots of it.

use crate::common::*;

const SCORE: &str = "score --model run --labels LABELS --out out";

#[test]
fn a_run_is_scored_in_numeric_order_amid_clutter() {
    let desk = Desk::with_run(&[(10, 0.7), (2, 0.5), (0, 0.4), (11, 0.8), (30, 0.9)]);
    for clutter in ["10_Step-99.ckpt.index", "._model_2.onnx", ".lock", "saved_model.pb"] {
        desk.write(&format!("run/{clutter}"), "x");
    }
    let printed = desk.ok("score --model run --labels LABELS");
    assert_has(
        &printed.stdout,
        &[
            "Crossover at step 10",
            "always answering STRAIGHT has accuracy 0.67",
            "None beats a constant answer",
            "too few",
        ],
    );

    let scores = desk.csv("drceval-results/run/scores.csv");
    assert_eq!(scores.numbers("step"), [0.0, 2.0, 10.0, 11.0, 30.0]);
    assert_eq!(scores.numbers("confidence"), [0.4, 0.5, 0.7, 0.8, 0.9]);
    // Credit is 1 on a third of the frames and 0.5 on the rest, so its deviation is √(1/18).
    let first = ["accuracy", "accuracy_sd", "balanced_accuracy", "wrong_way", "mean_speed", "recall_straight"]
        .map(|column| scores.numbers(column)[0]);
    assert_eq!(first, [0.666667, 0.235702, 0.333333, 0.0, 3.0, 1.0]);
    assert_eq!(desk.csv("drceval-results/run/predictions.csv").0.len(), 5 * 18);
    assert!(image::open(desk.path("drceval-results/run/scores.png")).is_ok());
    assert_eq!(
        desk.ok("score --model run --labels LABELS --json").stdout,
        desk.read("drceval-results/run/summary.json")
    );
}

#[test]
fn rows_outlive_their_checkpoints() {
    let desk = Desk::with_run(&[(1, 0.4), (2, 0.5)]);
    desk.ok(SCORE);
    desk.remove("run/model_1.onnx");
    desk.remove("run/model_2.onnx");
    desk.checkpoint(7, 0.6);
    desk.checkpoint(8, 0.7);
    desk.ok("score --model run/model_8.onnx --labels LABELS --out out");
    desk.ok("score --model run/model_7.onnx --labels LABELS --out out");
    assert_eq!(desk.csv("out/scores.csv").numbers("confidence"), [0.4, 0.5, 0.6, 0.7]);
    assert_eq!(desk.csv("out/predictions.csv").0.len(), 4 * 18);
    assert!(!desk.path("out/earlier").exists());
}

#[test]
fn edited_labels_apply_to_deleted_checkpoints_too() {
    let desk = Desk::with_run(&[(1, 0.4), (2, 0.5)]);
    desk.copy(testdata("../labels"), "set");
    let score = "score --model run --labels set/eval.csv --out out";
    desk.ok(&format!("{score} --stress"));
    desk.remove("run/model_1.onnx");
    desk.write("set/eval.csv", "image,label\nwood/002.png,S\nwood/000.png,S");
    desk.ok(score);
    let scores = desk.csv("out/scores.csv");
    assert_eq!(
        [scores.numbers("accuracy"), scores.numbers("frames"), scores.numbers("mirror_consistency")],
        [[1.0; 2], [2.0; 2], [1.0; 2]]
    );

    // The deleted checkpoint never saw this picture, so its row is set aside, and returns with the old labels.
    desk.copy(testdata("reference/pictures/grey.png"), "set/wood/000.png");
    assert_has(&desk.ok(score).stderr, &["1 checkpoint in them could not be scored again", "earlier/2"]);
    assert_eq!((desk.steps("out"), desk.steps("out/earlier/2")), (vec![2], vec![1, 2]));
    desk.ok(SCORE);
    assert_eq!(desk.steps("out"), [1, 2]);
}

#[test]
fn a_change_of_settings_applies_to_every_row_and_so_does_one_of_metadata() {
    let desk = Desk::with_run(&[]);
    (1..=2).for_each(|step| {
        desk.write(&format!("run/model_{step}.onnx"), linear_model([0.0; 3], [step as f32, 0.0, 0.0]))
    });
    desk.ok(SCORE);
    desk.remove("run/model_1.onnx");
    desk.ok(&format!("{SCORE} --straight-within 25"));
    assert_eq!(desk.csv("out/scores.csv").numbers("share_straight"), [1.0, 1.0]);
    desk.ok(&format!("{SCORE} --steering-angles -20,0,20"));
    assert_eq!(
        (desk.csv("out/scores.csv").numbers("share_right"), desk.steps("out/earlier/2")),
        (vec![1.0, 1.0], vec![1, 2])
    );
}

#[test]
fn a_moved_run_carries_on_and_another_of_the_same_name_does_not() {
    let desk = Desk::with_run(&[(1, 0.4), (2, 0.5)]);
    desk.ok("score --model run --labels LABELS");
    desk.write("other/run/model/model_3.onnx", straight(0.6));
    desk.write("other/run/model_metadata.json", METADATA);
    desk.ok("score --model other/run --labels LABELS");
    assert_eq!((desk.steps("drceval-results/run"), desk.steps("drceval-results/run-2")), (vec![1, 2], vec![3]));

    desk.remove("run/model_1.onnx");
    desk.copy("run", "moved");
    desk.ok("score --model moved --labels LABELS --out drceval-results/run");
    assert_eq!(desk.steps("drceval-results/run"), [1, 2]);
}

#[test]
fn a_step_in_both_formats_counts_once() {
    let desk = Desk::new();
    desk.copy(testdata("kinds/legacy-2019"), "run");
    desk.ok("score --model run/model_1.onnx --labels LABELS --out out");
    desk.ok(SCORE);
    assert_eq!(desk.csv("out/scores.csv").text("checkpoint"), ["model_1.pb"]);
    assert!(!desk.path("out/earlier").exists());
}

#[test]
fn two_runs_in_one_folder_are_refused() {
    let desk = Desk::with_run(&[(1, 0.4)]);
    desk.copy("run", "both/a/model");
    desk.copy("run", "both/b/model");
    desk.fails("score --model both --labels LABELS", &["2 runs", "a/model", "b/model"]);
    desk.write("flat/fast_1.onnx", straight(0.5));
    desk.write("flat/slow_2.onnx", straight(0.5));
    desk.fails("score --model flat --labels LABELS", &["fast_1.onnx", "slow_2.onnx"]);
}

#[test]
fn nothing_is_written_into_the_models_folder() {
    let desk = Desk::with_run(&[(1, 0.4)]);
    for model in [".", "model_1.onnx"] {
        assert!(
            desk.command(&format!("score --model {model} --labels LABELS"))
                .current_dir(desk.path("run"))
                .output()
                .unwrap()
                .status
                .success()
        );
    }
    desk.fails("score --model run --labels LABELS --out run/results", &["model's folder"]);
    desk.fails("watch --model run --labels LABELS --keep run", &["model's folder"]);
    assert_eq!(desk.names("run"), ["model_1.onnx", "model_metadata.json"]);
    assert_eq!(desk.steps("drceval-results/run"), [1]);
}

#[test]
fn a_file_that_drceval_did_not_write_stays_as_it_is() {
    let desk = Desk::with_run(&[(1, 0.4)]);
    desk.write("out/stress.csv", "mine");
    desk.ok(SCORE);
    desk.ok(&format!("{SCORE} --straight-within 25"));
    desk.fails(&format!("{SCORE} --stress"), &["stress.csv", "not as drceval wrote it"]);
    assert_eq!((desk.read("out/stress.csv").as_str(), desk.path("out/earlier/1/stress.csv").exists()), ("mine", false));

    desk.remove("out/stress.csv");
    let annotated = desk.read("out/scores.csv") + "my notes\n";
    desk.write("out/scores.csv", &annotated);
    desk.checkpoint(2, 0.5);
    desk.fails(SCORE, &["scores.csv is out of date"]);
    assert_eq!(desk.read("out/scores.csv"), annotated);
    desk.rename("out/scores.csv", "out/notes.csv");
    desk.ok(SCORE);
    assert_eq!(desk.steps("out"), [1, 2]);

    desk.write("runs.png", "my picture");
    (0..2).for_each(|_| assert_has(&desk.ok("plot out").stdout, &["runs-2.png"]));
    assert_eq!(desk.read("runs.png"), "my picture");
}

#[test]
fn nothing_is_written_among_frames_and_plots_are_not_frames() {
    let desk = Desk::with_run(&[(1, 0.4)]);
    for frame in ["drive/a.png", "sorted/left/a.png"] {
        desk.copy(testdata("../labels/wood/000.png"), frame);
    }
    for out in ["drive", "drive/plots", "sorted", "sorted/left"] {
        desk.fails(&format!("score --model run --labels drive --stress --out {out}"), &["folder of frames"]);
    }
    let mut inside = desk.command("score --model ../run --labels . --stress");
    assert!(inside.current_dir(desk.path("drive")).output().unwrap().status.success());
    assert_eq!((desk.names("drive"), desk.names("sorted")), (vec!["a.png".into()], vec!["left".into()]));

    desk.ok("plot drceval-results/run --out drive/curve.png");
    desk.ok("score --model run --labels drive --stress");
    assert_eq!(desk.csv("drceval-results/run/scores.csv").numbers("frames"), [1.0]);
}

#[test]
fn editing_a_speed_loses_no_row() {
    let desk = Desk::with_run(&[(1, 0.4), (2, 0.5)]);
    desk.ok(SCORE);
    for (gone, speed) in [(1, 2.0), (2, 4.0)] {
        desk.remove(&format!("run/model_{gone}.onnx"));
        desk.write("run/model_metadata.json", METADATA.replace("\"speed\": 3", &format!("\"speed\": {speed}")));
        desk.ok(SCORE);
        assert_eq!(desk.csv("out/scores.csv").numbers("mean_speed"), [speed; 2]);
    }
}

#[test]
fn labels_can_change_when_every_checkpoint_is_gone() {
    let desk = Desk::with_run(&[(1, 0.4), (2, 0.5)]);
    desk.copy(testdata("../labels"), "set");
    desk.ok("score --model run --labels set");
    desk.remove("run");
    desk.write("set/eval.csv", "image,label\nwood/002.png,S\nwood/000.png,S");
    assert_has(&desk.ok("score --model run --labels set").stderr, &["No checkpoint is left"]);
    assert_eq!(desk.csv("drceval-results/run/scores.csv").numbers("accuracy"), [1.0; 2]);
    desk.fails("score --model rum --labels set --out drceval-results/run", &["rum does not exist"]);
    desk.write_greys();
    desk.fails("score --model run --labels greys", &["no checkpoint is left"]);
    assert_eq!(desk.steps("drceval-results/run"), [1, 2]);
}

#[test]
fn one_file_on_other_frames_leaves_the_table_alone() {
    let desk = Desk::with_run(&[(1, 0.4), (2, 0.5)]);
    desk.write_greys();
    desk.ok(SCORE);
    let table = desk.read("out/scores.csv");
    assert_has(&desk.ok("score --model run/model_2.onnx --labels greys --out out").stdout, &["single/model_2"]);
    assert_eq!(desk.csv("out/single/model_2/scores.csv").numbers("frames"), [22.0]);
    assert!(desk.read("out/scores.csv") == table && !desk.path("out/earlier").exists());
}

#[test]
fn a_damaged_record_is_reported() {
    let desk = Desk::with_run(&[(1, 0.4), (2, 0.5)]);
    desk.ok(SCORE);
    let set = format!("out/.drceval/stills/{}", desk.names("out/.drceval/stills")[0]);
    for fingerprint in desk.csv("out/scores.csv").text("fingerprint") {
        let record = format!("{set}/{fingerprint}");
        desk.write(&record, &desk.bytes(&record)[..40]);
    }
    desk.remove("run/model_1.onnx");
    assert_has(&desk.ok(SCORE).stderr, &["is damaged", "outputs of model_1.onnx", "earlier/1"]);
    assert_eq!((desk.steps("out"), desk.steps("out/earlier/1")), (vec![2], vec![1, 2]));
    desk.write("out/.drceval/ledger.json", r#"{"format": 99, "runs": [], "keep_folders": []}"#);
    desk.fails(SCORE, &["ledger.json", "newer drceval"]);
}

#[test]
fn the_library_writes_the_same_files_and_runs_no_network_twice() {
    use std::sync::atomic::{AtomicUsize, Ordering};

    use drceval::run::{Job, Observer, ResultsFolder, Session};

    struct Counter(AtomicUsize);
    impl Observer for Counter {
        fn advance(&self, frames: usize) {
            self.0.fetch_add(frames, Ordering::Relaxed);
        }
    }
    let desk = Desk::with_run(&[(1, 0.4), (2, 0.5)]);
    let score = || {
        let source = drceval::source::Source::open(&desk.path("run"), &Default::default()).unwrap();
        let job = Job::new(drceval::frames::Labels::read(LABELS.as_ref()).unwrap());
        let job = Job { engine: drceval::model::Engine::Rten, ..job };
        let (mut session, counter) =
            (Session::new(job, ResultsFolder::open(&desk.path("lib")).unwrap()), Counter(0.into()));
        assert_eq!(
            session.score(&source, &source.find_run().unwrap(), &counter).unwrap().summary.unwrap().checkpoints.len(),
            2
        );
        counter.0.into_inner()
    };
    assert_eq!([score(), score()], [36, 0]);
    desk.ok(SCORE);
    assert_eq!(desk.names("lib"), desk.names("out"));
    desk.names("out")
        .iter()
        .for_each(|name| assert!(desk.bytes(&format!("lib/{name}")) == desk.bytes(&format!("out/{name}")), "{name}"));
}

#[test]
fn names_stay_text_in_a_spreadsheet() {
    let desk = Desk::with_run(&[]);
    desk.write("run/=evil_1.onnx", straight(0.5));
    desk.copy(testdata("../labels/wood/000.png"), "@a.png");
    desk.write("eval.csv", "image,label,group\n@a.png,L,-1+1");
    desk.ok("score --model run --labels eval.csv --out out");
    let predictions = desk.csv("out/predictions.csv");
    assert_eq!(
        ["checkpoint", "image", "group"].map(|column| predictions.text(column)[0]),
        ["'=evil_1.onnx", "'@a.png", "'-1+1"]
    );
    assert_eq!(
        [desk.csv("out/scores.csv").text("checkpoint"), desk.csv("out/groups.csv").text("group")],
        [["'=evil_1.onnx"], ["'-1+1"]]
    );
}

#[test]
fn real_curves_have_their_known_crossovers() {
    let desk = Desk::new();
    let expected = [
        ("overfit-carpet", "confirmed", Some(15)),
        ("speed-2", "confirmed", Some(17)),
        ("alternating-directions", "confirmed", Some(18)),
        ("augmented", "confirmed", Some(10)),
        ("baseline", "tentative", Some(15)),
        ("final-stage-1", "none", None),
    ];
    let files = expected.map(|(name, ..)| format!("testdata/curves/{name}.csv")).join(" ");
    let printed: serde_json::Value =
        serde_json::from_str(&desk.ok(&format!("plot {files} --json --out runs.svg")).stdout).unwrap();
    for (at, (name, status, step)) in expected.into_iter().enumerate() {
        let run = &printed["runs"][at];
        assert_eq!(
            (&run["name"], &run["crossover"]),
            (&name.into(), &serde_json::json!({ "status": status, "step": step }))
        );
    }
    assert_has(&desk.read("runs.svg"), &["overfit-carpet", "Tentative crossover at 15"]);
    desk.fails(&format!("plot {files} --out runs.pdf"), &["runs.pdf", ".png or .svg"]);
}

#[test]
fn driving_results_are_drawn_and_correlated() {
    let desk = Desk::with_run(&[(1, 0.4), (2, 0.5), (3, 0.6)]);
    desk.ok(SCORE);
    desk.write("laps.csv", "step,score\n1,100\n2,900\n3,200\n3,400\n9,0");
    let printed: serde_json::Value =
        serde_json::from_str(&desk.ok("plot out --driving laps.csv --json --out p.svg").stdout).unwrap();
    let found = |name: &str| {
        printed["runs"][0]["correlations"].as_array().unwrap().iter().find(|found| found["score"] == name).unwrap()["spearman"].as_f64()
    };
    assert_eq!((found("confidence"), found("accuracy")), (Some(0.5), None));
    assert_has(&desk.read("p.svg"), &["Driving: score"]);
    desk.write("laps.csv", "step,score\n9,0");
    desk.fails("plot out --driving laps.csv", &["laps.csv", "none of its steps"]);
}
