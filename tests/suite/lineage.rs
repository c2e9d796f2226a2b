//! A run is known by its weights, wherever it lies.

use crate::common::*;
use crate::places::archive;

const SCORE: &str = "score --model run --labels LABELS --out out";

fn remove_steps(desk: &Desk, steps: impl IntoIterator<Item = u64>) {
    steps.into_iter().for_each(|step| desk.remove(&format!("run/model_{step}.onnx")));
}

#[test]
fn a_run_that_is_moved_packed_or_partly_restored_keeps_its_rows() {
    let desk = Desk::with_run(&[(1, 0.4), (2, 0.5), (3, 0.6), (4, 0.7)]);
    desk.copy("run", "backup");
    desk.ok("score --model run --labels LABELS");
    let same = |model: &str, steps: u64| {
        desk.ok(&format!("score --model {model} --labels LABELS"));
        assert_eq!(desk.names("drceval-results"), ["run"], "{model}");
        assert!(desk.steps("drceval-results/run").into_iter().eq(1..=steps), "{model}");
        assert!(!desk.path("drceval-results/run/earlier").exists(), "{model}");
    };
    // Renamed, and trained on until no checkpoint is in common.
    remove_steps(&desk, 1..=4);
    desk.checkpoint(5, 0.8);
    desk.rename("run", "renamed");
    same("renamed", 5);

    let members = ["model_2.onnx", "model_metadata.json"].map(|name| (name, desk.bytes(&format!("backup/{name}"))));
    desk.write("old.tar.gz", archive(&members.each_ref().map(|(name, bytes)| (*name, &bytes[..]))));
    same("old.tar.gz", 5);
    for name in ["model_1.onnx", "model_2.onnx", "model_metadata.json"] {
        desk.copy(format!("backup/{name}"), &format!("run/{name}"));
    }
    same("run", 5);

    // The whole project is copied to another disk, where training goes on.
    let elsewhere = Desk::new();
    elsewhere.copy(desk.path("drceval-results"), "drceval-results");
    elsewhere.copy(desk.path("renamed"), "run");
    elsewhere.checkpoint(6, 0.9);
    elsewhere.ok("score --model run --labels LABELS");
    assert_eq!(elsewhere.steps("drceval-results/run"), [1, 2, 3, 4, 5, 6]);
}

#[test]
fn scoring_its_copies_leaves_the_run_the_same() {
    let desk = Desk::with_run(&[(5, 0.4), (6, 0.5)]);
    desk.ok("watch --model run --labels LABELS --out out --keep all --interval 0.02 --idle-timeout 0.3");
    let (summary, copies) = (desk.read("out/summary.json"), desk.bytes("all/.drceval-copies"));
    desk.write(
        "car.tar.gz",
        archive(&[("model.onnx", &desk.bytes("run/model_6.onnx")), ("model_metadata.json", METADATA.as_bytes())]),
    );
    for model in ["out/best/model_6.onnx", "out/best", "all", "car.tar.gz"] {
        desk.ok(&format!("score --model {model} --labels LABELS --out out"));
        assert_eq!(desk.read("out/summary.json"), summary, "{model}");
    }
    remove_steps(&desk, 5..=6);
    desk.checkpoint(9, 0.6);
    desk.ok(SCORE);
    assert_eq!((desk.steps("out"), desk.bytes("all/.drceval-copies")), (vec![5, 6, 9], copies));
}

#[test]
fn a_new_run_never_shares_a_curve_with_the_old_one() {
    let watch = "watch --model run --labels LABELS --out out --interval 0.02";
    for (old, wiped, new) in [(1..=4, false, [1, 2]), (13..=16, false, [1, 2]), (13..=16, true, [17, 18])] {
        for (command, scored_before) in [(SCORE, true), (SCORE, false), (watch, true), (watch, false)] {
            let desk = Desk::with_run(&old.clone().map(|step| (step, 0.4)).collect::<Vec<_>>());
            desk.write("run/.finished", "");
            if scored_before {
                desk.ok(command);
            }
            if wiped {
                remove_steps(&desk, old.clone());
            }
            new.iter().for_each(|&step| desk.checkpoint_of(1, step, 0.9));
            for _ in 0..2 {
                let printed = desk.ok(command);
                assert_eq!(desk.steps("out"), new, "{command} {old:?}");
                assert_eq!(printed.stderr.contains("Left out"), !wiped);
            }
            assert_eq!(desk.steps("out/earlier/1"), Vec::from_iter(old.clone().filter(|_| scored_before)));
        }
    }
}

fn write_clone(desk: &Desk, folder: &str, luck: u64, steps: std::ops::RangeInclusive<u64>) {
    for step in steps {
        desk.write(&format!("{folder}/model_{step}.onnx"), Kernel::at(0, 10).trained(luck, 10..step).straight(0.5));
    }
}

#[test]
fn clones_of_one_parent_are_kept_apart_until_the_user_joins_them() {
    for second in ["run", "other"] {
        let desk = Desk::with_run(&[]);
        desk.write("other/model_metadata.json", METADATA);
        write_clone(&desk, "run", 1, 11..=14);
        desk.ok(SCORE);
        remove_steps(&desk, 11..=14);
        write_clone(&desk, second, 2, 17..=18);
        let score = format!("score --model {second} --labels LABELS --out out");
        assert_has(&desk.ok(&score).stderr, &["kept apart", "--same-run"]);
        assert_eq!((desk.steps("out"), desk.steps("out/earlier/1")), (vec![17, 18], vec![11, 12, 13, 14]));
        desk.ok(&format!("{score} --same-run"));
        assert!(!desk.ok(&score).stderr.contains("kept apart"));
        assert_eq!(desk.steps("out"), [11, 12, 13, 14, 17, 18]);

        write_clone(&desk, second, 3, 12..=12);
        desk.fails(&format!("{score} --same-run"), &["model_12.onnx differs"]);
    }
}

#[test]
fn a_clone_that_overwrites_its_sibling_is_told_from_it_at_first_sight() {
    let desk = Desk::with_run(&[]);
    write_clone(&desk, "run", 1, 11..=16);
    write_clone(&desk, "run", 2, 11..=12);
    assert_has(&desk.ok(SCORE).stderr, &["Left out 4 checkpoints"]);
    assert_eq!(desk.steps("out"), [11, 12]);
}

#[test]
fn a_checkpoint_that_is_copied_in_late_fills_its_gap() {
    let desk = Desk::with_run(&[(1, 0.4), (3, 0.6), (4, 0.7)]);
    desk.ok(SCORE);
    desk.checkpoint(2, 0.5);
    desk.ok(SCORE);
    assert_eq!(desk.steps("out"), [1, 2, 3, 4]);
}

#[test]
fn a_clones_first_checkpoint_is_told_from_an_older_siblings_files() {
    let desk = Desk::with_run(&[]);
    write_clone(&desk, "run", 1, 18..=21);
    (18..=21).for_each(|step| desk.backdate(&format!("run/model_{step}.onnx"), 600 - step));
    for last in [11, 12] {
        write_clone(&desk, "run", 2, last..=last);
        desk.ok(SCORE);
        assert!(desk.steps("out").into_iter().eq(11..=last));
    }
}

#[test]
fn the_flag_does_not_join_strangers() {
    let desk = Desk::with_run(&[(1, 0.4)]);
    desk.ok(SCORE);
    remove_steps(&desk, [1]);
    desk.checkpoint_of(1, 2, 0.5);
    desk.fails(&format!("{SCORE} --same-run"), &["nothing in common"]);
}
