//! `watch` on a local folder.

use std::fs;
use std::time::Duration;

use rand::{RngExt, SeedableRng};

use crate::common::*;

const WATCH: &str = "watch --model run --labels LABELS --out out --interval 0.02";

#[test]
fn it_waits_for_a_run_and_scores_each_checkpoint_once() {
    let desk = Desk::new();
    let watch = desk.start(&format!("{WATCH} --keep all"));
    desk.wait(|| desk.read("stderr").contains("Waiting"));
    desk.fails("score --model testdata/kinds/sac --labels LABELS --out out", &["in use"]);
    desk.write("run/model_metadata.json", METADATA);
    for step in 0..6 {
        let whole = straight(0.4 + step as f64 / 100.0);
        desk.write(&format!("run/model_{step}.onnx"), &whole[..whole.len() / 2]);
        desk.wait(|| desk.read("stderr").contains(&format!("model_{step}.onnx: is not a complete")));
        desk.write(&format!("run/model_{step}.onnx"), whole);
        desk.wait(|| desk.steps("out").contains(&step));
        if step > 0 {
            desk.remove(&format!("run/model_{}.onnx", step - 1));
        }
    }
    desk.write("run/.finished", "");
    assert_eq!(desk.status_of(watch), Some(0));
    assert_eq!(desk.steps("out"), [0, 1, 2, 3, 4, 5]);
    assert_eq!(desk.read("stdout").matches("  confidence 0.").count(), 6);
    assert_eq!(desk.names("all").len(), 7);

    // The table that grew a checkpoint at a time is the one that a single pass writes.
    desk.ok("score --model all --labels LABELS --out again");
    assert!(desk.read("out/predictions.csv") == desk.read("again/predictions.csv"));
}

#[test]
fn until_crossover_succeeds_only_on_a_confirmed_one() {
    let until = format!("{WATCH} --until crossover");
    let desk = Desk::with_run(&[(1, 0.5), (2, 0.7), (3, 0.8)]);
    let mut watch = desk.start(&until);
    desk.wait(|| desk.steps("out").len() == 3);
    assert!(watch.0.try_wait().unwrap().is_none());
    desk.checkpoint(4, 0.9);
    assert_eq!(desk.status_of(watch), Some(0));

    for checkpoints in [[(1, 0.5), (2, 0.7), (3, 0.8)], [(1, 0.7), (2, 0.8), (3, 0.9)]] {
        let desk = Desk::with_run(&checkpoints);
        desk.write("run/.finished", "");
        desk.fails(&until, &["without a confirmed crossover"]);
    }
    let desk = Desk::new();
    desk.copy(testdata("kinds/sac/model_metadata.json"), "run/model/model_metadata.json");
    desk.fails(&until, &["no confidence"]);
    desk.fails("watch --model testdata/kinds/sac --labels LABELS --until crossover", &["no confidence"]);
}

#[test]
fn a_wiped_folder_starts_a_new_run_and_the_old_results_stay() {
    let desk = Desk::with_run(&[(1, 0.4), (2, 0.5)]);
    let watch = desk.start(&format!("{WATCH} --keep all"));
    desk.wait(|| desk.steps("out") == [1, 2]);
    desk.remove("run");
    desk.wait(|| desk.read("stderr").contains("Waiting"));
    desk.write("run/model_metadata.json", METADATA);
    desk.checkpoint_of(1, 1, 0.9);
    desk.write("run/.finished", "");
    assert_eq!(desk.status_of(watch), Some(0));
    assert_eq!(
        (desk.csv("out/scores.csv").numbers("confidence"), desk.steps("out/earlier/1")),
        (vec![0.9], vec![1, 2])
    );
    for (copy, run) in [("all", 0), ("all/run-2", 1), ("out/earlier/1/best", 0), ("out/best", 1)] {
        let expected = Kernel::at(run, 1).straight([0.4, 0.9][run as usize]);
        assert!(desk.bytes(&format!("{copy}/model_1.onnx")) == expected, "{copy}");
    }
}

#[test]
fn being_killed_at_any_moment_loses_and_repeats_nothing() {
    let (desk, mut rng) = (Desk::with_run(&[]), rand_chacha::ChaCha8Rng::seed_from_u64(0));
    for step in 0..25 {
        desk.checkpoint(step, 0.4 + step as f64 / 100.0);
        let watch = desk.start(WATCH);
        std::thread::sleep(Duration::from_millis(rng.random_range(10..150)));
        drop(watch);
        // Like the trainer, delete what is old, here as soon as it has been reported.
        let published = desk.steps("out");
        assert!(published.iter().copied().eq(0..published.len() as u64), "{published:?}");
        published.iter().for_each(|step| drop(fs::remove_file(desk.path(&format!("run/model_{step}.onnx")))));
        if !published.is_empty() {
            assert!(
                json(desk.path("out/summary.json")).is_object()
                    && desk.csv("out/predictions.csv").0.len().is_multiple_of(18)
            );
        }
    }
    desk.checkpoint(25, 0.65);
    desk.write("run/.finished", "");
    desk.ok(WATCH);
    assert_close(
        &desk.csv("out/scores.csv").numbers("confidence"),
        &(40..=65).map(|percent| f64::from(percent) / 100.0).collect::<Vec<_>>(),
        1e-6,
        "rows",
    );
    assert_eq!(desk.csv("out/predictions.csv").0.len(), 26 * 18);
    assert!(!desk.path("out/earlier").exists());
}

#[cfg(unix)]
#[test]
fn a_write_that_runs_out_of_room_leaves_whole_files() {
    let desk = Desk::with_run(&[(1, 0.4)]);
    desk.write("run/.finished", "");
    desk.ok(WATCH);
    (2..40).for_each(|step| desk.checkpoint(step, 0.4 + step as f64 / 100.0));
    // A limit on file size fails a write partway through, as a full disk does.
    let script = format!("trap '' XFSZ; ulimit -f 40; exec \"$0\" {}", WATCH.replace("LABELS", "\"$1\""));
    let mut limited = std::process::Command::new("sh");
    let output = limited
        .args(["-c", &script, env!("CARGO_BIN_EXE_drceval"), LABELS])
        .current_dir(desk.path(""))
        .output()
        .unwrap();
    assert_eq!(output.status.code(), Some(1));
    assert_has(&String::from_utf8_lossy(&output.stderr), &["can't write"]);
    assert_eq!((desk.steps("out"), json(desk.path("out/summary.json"))["format"].as_u64()), (vec![1], Some(1)));
    desk.ok(WATCH);
    assert!(desk.steps("out").into_iter().eq(1..40));
}

#[cfg(unix)]
#[test]
fn ctrl_c_ends_with_the_verdict_but_is_not_a_crossover() {
    for (options, status) in [("", 0), (" --until crossover", 1)] {
        let desk = Desk::with_run(&[(1, 0.4), (2, 0.5)]);
        let watch = desk.start(&format!("{WATCH}{options}"));
        desk.wait(|| desk.steps("out").len() == 2);
        assert!(
            std::process::Command::new("sh")
                .args(["-c", &format!("kill -INT {}", watch.0.id())])
                .status()
                .unwrap()
                .success()
        );
        assert_eq!(desk.status_of(watch), Some(status));
        assert_has(&desk.read("stdout"), &["Best on these frames: model_1.onnx"]);
    }
}

#[test]
fn a_crossover_from_before_the_watch_stops_nothing() {
    let until = format!("{WATCH} --until crossover");
    let desk = Desk::with_run(&[(7, 0.5), (8, 0.7), (9, 0.8), (10, 0.9)]);
    // The second time, the rows are saved ones.
    for _ in 0..2 {
        desk.fails(&format!("{until} --idle-timeout 0.5"), &["only by checkpoints from before", "no checkpoint came"]);
    }

    // The clone is started again. It repeats its first checkpoint, and then goes another way.
    let mut watch = desk.start(&until);
    desk.wait(|| desk.read("stderr").contains("only by checkpoints from before"));
    (7..=10).for_each(|step| desk.remove(&format!("run/model_{step}.onnx")));
    desk.checkpoint(7, 0.5);
    desk.write("run/model_8.onnx", Kernel::at(0, 7).trained(5, 7..8).straight(0.6));
    desk.wait(|| desk.steps("out") == [7, 8]);
    assert!(watch.0.try_wait().unwrap().is_none());
    desk.write("run/.finished", "");
    assert_eq!((desk.status_of(watch), desk.steps("out/earlier/1").len()), (Some(1), 4));
}

#[test]
fn neither_old_files_moved_in_nor_a_new_one_below_its_accuracy_stops_anything() {
    let desk = Desk::with_run(&[(1, 0.5), (2, 0.7), (3, 0.8), (4, 0.9)]);
    (1..=4).for_each(|step| desk.backdate(&format!("run/model_{step}.onnx"), 600 - step));
    desk.rename("run", "old");
    let watch = desk.start(&format!("{WATCH} --until crossover"));
    desk.wait(|| desk.read("stderr").contains("Waiting"));
    desk.rename("old", "run");
    desk.wait(|| desk.steps("out").len() == 4);
    desk.checkpoint(5, 0.5);
    desk.write("run/.finished", "");
    assert_eq!((desk.status_of(watch), desk.steps("out").len()), (Some(1), 5));
}

#[test]
fn a_long_silence_is_remarked_on_and_can_end_the_watch() {
    let desk = Desk::with_run(&[(1, 0.4), (2, 0.5), (3, 0.6)]);
    for (step, minutes_ago) in [(1, 64), (2, 62), (3, 60)] {
        desk.backdate(&format!("run/model_{step}.onnx"), minutes_ago);
    }
    let printed = desk.ok(&format!("{WATCH} --idle-timeout 0.5"));
    assert_has(&printed.stderr, &["No checkpoint has come for 60 minutes, where 2 minutes is usual", "has ended"]);
    assert_eq!(desk.steps("out"), [1, 2, 3]);
}

#[test]
fn a_file_that_cannot_be_replaced_is_tried_again() {
    let desk = Desk::with_run(&[(1, 0.4)]);
    desk.write("out/scores.csv/in-the-way", "");
    let watch = desk.start(WATCH);
    desk.wait(|| desk.read("stderr").contains("tried again"));
    desk.checkpoint(2, 0.5);
    desk.wait(|| desk.read("stdout").contains("model_2.onnx"));
    desk.remove("out/scores.csv");
    desk.wait(|| desk.steps("out") == [1, 2]);
    desk.write("run/.finished", "");
    assert_eq!(desk.status_of(watch), Some(0));
}

#[cfg(unix)]
#[test]
fn under_nohup_it_survives_a_hang_up() {
    let desk = Desk::with_run(&[(1, 0.4)]);
    let mut nohup = std::process::Command::new("nohup");
    nohup.arg(env!("CARGO_BIN_EXE_drceval")).args(desk.command(WATCH).get_args()).current_dir(desk.path(""));
    let watch = Running(nohup.stdout(std::process::Stdio::null()).stderr(std::process::Stdio::null()).spawn().unwrap());
    for step in 2..5 {
        desk.wait(|| desk.steps("out").contains(&(step - 1)));
        let hang_up = std::process::Command::new("sh").args(["-c", &format!("kill -HUP {}", watch.0.id())]).status();
        assert!(hang_up.unwrap().success());
        desk.checkpoint(step, 0.5);
    }
    desk.write("run/.finished", "");
    assert_eq!((desk.status_of(watch), desk.steps("out")), (Some(0), vec![1, 2, 3, 4]));
}

#[test]
fn a_wipe_seen_at_the_start_parts_runs_whatever_their_numbers() {
    let desk = Desk::with_run(&[(1, 0.4), (2, 0.5)]);
    desk.write("run/.finished", "");
    desk.ok(WATCH);
    desk.remove("run");
    desk.remove("out/summary.json");
    desk.write("run/reward_function.py", "");
    let watch = desk.start(WATCH);
    desk.wait(|| desk.read("stderr").contains("Waiting"));
    desk.write("run/model_metadata.json", METADATA);
    desk.checkpoint(86, 0.9);
    desk.write("run/.finished", "");
    assert_eq!((desk.status_of(watch), desk.steps("out")), (Some(0), vec![86]));
    assert_eq!(desk.names("out/best"), ["model_86.onnx", "model_metadata.json"]);
}

#[test]
fn a_run_that_overwrites_another_in_place_leaves_the_old_files_out() {
    let desk = Desk::with_run(&[(1, 0.4), (2, 0.5), (3, 0.6)]);
    let watch = desk.start(WATCH);
    desk.wait(|| desk.steps("out").len() == 3);
    desk.checkpoint_of(1, 1, 0.7);
    desk.wait(|| desk.steps("out") == [1]);
    desk.checkpoint_of(1, 2, 0.8);
    desk.write("run/.finished", "");
    assert_eq!(desk.status_of(watch), Some(0));
    assert_eq!(
        (desk.csv("out/scores.csv").numbers("confidence"), desk.names("out/earlier").len()),
        (vec![0.7, 0.8], 1)
    );
}

#[test]
fn a_half_written_file_of_weights_is_read_again() {
    let desk = Desk::with_run(&[]);
    desk.copy(testdata("reference/exports/external.onnx"), "run/external.onnx");
    desk.write("run/external.onnx.data", "half");
    let watch = desk.start(WATCH);
    desk.wait(|| desk.read("stderr").contains("needs more weights"));
    desk.copy(testdata("reference/exports/external.onnx.data"), "run/external.onnx.data");
    desk.write("run/.finished", "");
    assert_eq!((desk.status_of(watch), desk.csv("out/scores.csv").0.len()), (Some(0), 1));
}
