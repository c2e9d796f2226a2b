//! Folder layouts, archives, and the simulator's own metrics.

use std::fs;
use std::io::{Read, Write};

use flate2::{Compression, read::GzDecoder, write::GzEncoder};
use serde_json::json;

use crate::common::*;

pub fn archive(members: &[(&str, &[u8])]) -> Vec<u8> {
    let mut tar = tar::Builder::new(GzEncoder::new(Vec::new(), Compression::none()));
    for (name, bytes) in members {
        let mut header = tar::Header::new_gnu();
        header.set_size(bytes.len() as u64);
        tar.append_data(&mut header, name, *bytes).unwrap();
    }
    tar.into_inner().unwrap().finish().unwrap()
}

#[test]
fn every_layout_is_found_as_a_folder_and_as_an_archive() {
    let model = fs::read(testdata("kinds/legacy-2019/model_1.pb")).unwrap();
    let metadata = fs::read(testdata("kinds/legacy-2019/model_metadata.json")).unwrap();
    let expected = numbers(&json(testdata("reference/kinds.json"))["legacy-2019"]);
    for (checkpoint, description) in [
        ("model/model_4.pb", "model/model_metadata.json"),
        ("model/model_4.pb", "model_metadata.json"),
        ("id/sagemaker-artifacts/model/model_4.pb", "id/model_metadata.json"),
        ("./agent/model.pb", "./model_metadata.json"),
        ("model.pb", "model_metadata.json"),
    ] {
        let (desk, members) = (Desk::new(), [(checkpoint, &model[..]), (description, &metadata[..])]);
        members.iter().for_each(|(name, bytes)| desk.write(&format!("run/{name}"), bytes));
        desk.write("run.tar.gz", archive(&members));
        for (place, out) in [("run", "a"), ("run.tar.gz", "b")] {
            desk.ok(&format!("score --model {place} --labels LABELS --out {out}"));
            assert_close(&desk.csv(&format!("{out}/predictions.csv")).series("out"), &expected, 1e-4, checkpoint);
            assert_has(&desk.ok(&format!("inspect {place}")).stdout, &["6 discrete"]);
        }
        assert_eq!(desk.names(""), ["a", "b", "run", "run.tar.gz"]);
    }
}

#[test]
fn a_package_holds_the_checkpoint_unchanged_and_can_be_scored() {
    let desk = Desk::new();
    let package = "package --model testdata/kinds/keras3-discrete/model_1.pb --out car.tar.gz";
    desk.ok(package);
    let mut tar = tar::Archive::new(GzDecoder::new(fs::File::open(desk.path("car.tar.gz")).unwrap()));
    let mut members = tar.entries().unwrap().map(Result::unwrap);
    for (name, original) in [("agent/model.pb", "model_1.pb"), ("model_metadata.json", "model_metadata.json")] {
        let (mut member, mut bytes) = (members.next().unwrap(), Vec::new());
        member.read_to_end(&mut bytes).unwrap();
        assert!(
            member.path().unwrap().to_str() == Some(name)
                && bytes == fs::read(testdata(&format!("kinds/keras3-discrete/{original}"))).unwrap()
        );
    }
    desk.ok("score --model car.tar.gz --labels LABELS");
    assert_eq!(desk.csv("drceval-results/car/scores.csv").text("step"), [""]);
    desk.fails(package, &["already exists"]);
    desk.fails("package --model testdata/kinds/sac/model_1.onnx --out new.tar.gz", &["model_N.pb"]);
    desk.fails(
        "package --model testdata/kinds/stereo/model_1.pb --steering-angles 1,2,3,4,5,6 --out new.tar.gz",
        &["with speeds"],
    );
}

#[test]
fn a_damaged_or_enormous_archive_is_refused() {
    let desk = Desk::new();
    let whole = archive(&[("model_1.pb", &fs::read(testdata("kinds/sac/model_1.pb")).unwrap())]);
    let mut flipped = whole.clone();
    flipped[50_000] ^= 1;
    let (mut header, mut bomb) = (tar::Header::new_gnu(), GzEncoder::new(Vec::new(), Compression::fast()));
    header.set_path("video.mp4").unwrap();
    header.set_size(5 << 30);
    header.set_cksum();
    bomb.write_all(header.as_bytes()).unwrap();
    for (bytes, cause) in [
        (whole[..9000].to_vec(), "not a whole"),
        (flipped, "not a whole"),
        (bomb.finish().unwrap(), "limit of 4096 MB"),
    ] {
        desk.write("bad.tar.gz", bytes);
        desk.fails("inspect bad.tar.gz", &["bad.tar.gz", cause]);
    }
}

#[test]
fn folders_that_only_look_like_runs_say_what_they_are() {
    let desk = Desk::new();
    desk.write("trimmed/model/5_Step-100.ckpt.index", "x");
    desk.write("minio/bucket/run/model/model_5.pb/xl.meta", "x");
    desk.fails("score --model trimmed", &[".ckpt files", "model_N.pb"]);
    for place in ["minio", "minio/bucket/run/model", "minio/bucket/run/model/model_5.pb"] {
        desk.fails(&format!("score --model {place}"), &["MinIO's own data folder", "s3://"]);
    }
}

#[test]
fn lap_completion_is_placed_by_the_trainers_marks_or_left_out() {
    let desk = Desk::new();
    desk.write("run/model_metadata.json", METADATA);
    (40..43).for_each(|step| desk.write(&format!("run/model/model_{step}.onnx"), straight(0.5)));
    let rows = [(1, 1, "training", 10), (2, 2, "training", 20), (2, 2, "evaluation", 70), (3, 1, "training", 40)];
    let row = |(at, (episode, trial, phase, completion))| json!({ "episode": episode, "trial": trial, "phase": phase, "completion_percentage": completion, "metric_time": 1000 * at });
    desk.write(
        "run/metrics/TrainingMetrics.json",
        json!({ "metrics": (1..).zip(rows).map(row).collect::<Vec<_>>() }).to_string(),
    );
    let score = "score --model run --labels LABELS --out out";
    assert_has(&desk.ok(score).stderr, &["left out", "clone"]);
    assert!(!desk.read("out/scores.csv").contains("completion"));

    let mark = json!({ "name": "40_Step-7.ckpt", "avg_eval_metric": 70.0, "time_stamp": 3.2 });
    desk.write(
        "run/model/deepracer_checkpoints.json",
        json!({ "best_checkpoint": mark, "last_checkpoint": mark }).to_string(),
    );
    desk.ok(score);
    desk.remove("run/metrics");
    desk.ok(score);
    let scores = desk.csv("out/scores.csv");
    assert_eq!(scores.text("training_completion"), ["15.000000", "40.000000", ""]);
    assert_eq!(
        [scores.text("evaluation_completion"), scores.text("trainer_mark")],
        [["70.000000", "", ""], ["best last", "", ""]]
    );
    desk.ok("plot out --out p.svg");
    assert_has(&desk.read("p.svg"), &["lap completion", "s best"]);
}

#[test]
fn a_restarted_metrics_file_leaves_earlier_completion_alone() {
    let desk = Desk::with_run(&[(0, 0.4), (1, 0.5)]);
    let log = |start_s: u64, completions: &[u64]| {
        let row = |(episode, completion)| json!({ "episode": episode, "trial": 1, "phase": "training", "completion_percentage": completion, "metric_time": 1000 * (start_s + episode) });
        desk.write(
            "run/TrainingMetrics.json",
            json!({ "metrics": (1..).zip(completions).map(row).collect::<Vec<_>>() }).to_string(),
        );
        desk.ok("score --model run --labels LABELS --out out");
        desk.csv("out/scores.csv").text("training_completion").join(" ").replace(".000000", "")
    };
    assert_eq!(log(0, &[10, 20]), "10 20");
    (2..4).for_each(|step| desk.checkpoint(step, 0.6));
    assert_eq!(log(100, &[70, 80, 90]), "10 20  ");
    let mark = json!({ "name": "2_Step-7.ckpt", "avg_eval_metric": 70.0, "time_stamp": 101.5 });
    desk.write("run/deepracer_checkpoints.json", json!({ "best_checkpoint": mark }).to_string());
    assert_eq!(log(100, &[70, 80]), "10 20 70 80");
}
