//! What releases 0.1.0 and 0.2.0 stored, in another place, with most of its checkpoints gone.

use std::time::Duration;

use crate::common::*;

const RESULTS: &str = "drceval-results/lidar-run";
const SCORE: &str = "score --model lidar-run --labels frames/eval.csv";

fn desk() -> Desk {
    let desk = Desk::new();
    desk.copy(testdata("released-0.1.0"), "");
    desk
}

#[track_caller]
fn assert_whole(desk: &Desk) {
    let old = |name: &str| testdata(&format!("released-0.1.0/{RESULTS}/{name}"));
    let (before, after) = (Csv::read(old("scores.csv")), desk.csv(&format!("{RESULTS}/scores.csv")));
    for column in ["checkpoint", "confidence", "accuracy", "balanced_accuracy", "mirror_consistency", "fingerprint"] {
        assert_eq!(after.text(column)[..6], before.text(column), "{column}");
    }
    for name in ["best/model_4.onnx", "best/model_5.onnx", "best/model_6.onnx", "earlier/1/scores.csv"] {
        assert!(desk.bytes(&format!("{RESULTS}/{name}")) == std::fs::read(old(name)).unwrap(), "{name}");
    }
    assert_eq!(desk.names(&format!("{RESULTS}/earlier")), ["1"]);
}

/// The same network in other bytes, as a later checkpoint.
fn add_checkpoint(desk: &Desk, from: &str, to: &str) {
    let producer_version = [0x1a, 1, b'2'];
    desk.write(to, [&desk.bytes(from)[..], &producer_version].concat());
}

#[test]
fn it_reports_and_goes_on_with_every_row_and_copy() {
    let desk = desk();
    desk.ok(&format!("report {RESULTS} drceval-results/built-in-run --out page.html"));
    desk.ok(&format!("plot {RESULTS} {RESULTS}/earlier/1"));
    add_checkpoint(&desk, "lidar-run/model_6.onnx", "lidar-run/model_7.onnx");
    desk.ok("watch --model lidar-run --labels frames/eval.csv --interval 0.02 --keep-best 1");
    assert_whole(&desk);
    assert_eq!(desk.steps(RESULTS), [1, 2, 3, 4, 5, 6, 7]);

    add_checkpoint(&desk, "built-in-run/model_4.onnx", "built-in-run/model_5.onnx");
    // Its rows are for set 1 of the built-in frames, which the deleted checkpoints alone have seen.
    assert_has(&desk.ok("score --model built-in-run").stderr, &["3 checkpoints in them could not be scored again"]);
    assert_eq!(desk.steps("drceval-results/built-in-run"), [4, 5]);
    assert_eq!(desk.steps("drceval-results/built-in-run/earlier/1"), [1, 2, 3, 4]);
    assert_eq!(desk.names("drceval-results"), ["built-in-run", "lidar-run"]);
}

#[test]
fn a_table_that_the_user_had_edited_is_not_taken_over() {
    let (desk, table) = (desk(), format!("{RESULTS}/scores.csv"));
    let edited = desk.read(&table) + "my note\n";
    desk.write(&table, &edited);
    desk.fails(SCORE, &["scores.csv is out of date"]);
    assert_eq!(desk.read(&table), edited);
}

#[test]
fn its_copies_are_run_on_new_frames() {
    let desk = desk();
    (5..=6).for_each(|step| desk.remove(&format!("lidar-run/model_{step}.onnx")));
    desk.write_greys();
    desk.ok("score --model lidar-run --labels greys");
    assert_eq!(desk.steps(RESULTS), [4, 5, 6]);
}

#[cfg(unix)]
#[test]
fn an_upgrade_that_is_killed_starts_again() {
    let is_old = |desk: &Desk| desk.read(&format!("{RESULTS}/.drceval/ledger.json")).contains("\"format\":1");
    let mut caught_half_way = 0;
    for delay_us in (0..6000).step_by(400) {
        let desk = desk();
        let running = desk.start(SCORE);
        while !desk.path(&format!("{RESULTS}/.drceval/stills")).exists() {
            std::thread::yield_now();
        }
        std::thread::sleep(Duration::from_micros(delay_us));
        drop(running);
        caught_half_way += usize::from(is_old(&desk));
        desk.ok(SCORE);
        assert_whole(&desk);
    }
    println!("{caught_half_way} kills came before the switch");

    // A write that fails stops it half-way for certain: the records fit in the limit, and the ledger does not.
    let desk = desk();
    let script = format!("ulimit -f 4; exec \"$0\" {SCORE}");
    let mut limited = std::process::Command::new("sh");
    limited.args(["-c", &script, env!("CARGO_BIN_EXE_drceval")]).current_dir(desk.path("")).output().unwrap();
    assert!(is_old(&desk) && desk.path(&format!("{RESULTS}/.drceval/stills")).exists());
    desk.ok(SCORE);
    assert_whole(&desk);
}

const BEAN: &str = "drceval-results/bean-run";
const WATCH_BEAN: &str = "watch --model bean-run --labels LABELS --budget 32 --interval 0.02";

fn desk_of_laps() -> Desk {
    let desk = Desk::driving();
    desk.copy(testdata("released-0.2.0"), "");
    desk.copy(testdata("example-run/model_9.onnx"), "bean-run/model_9.onnx");
    desk.write("bean-run/.finished", "");
    desk
}

/// Its laps were driven by another simulator, so its tables are set aside whole, and its copies race again.
#[track_caller]
fn assert_laps_whole(desk: &Desk) {
    let old = |name: &str| std::fs::read(testdata(&format!("released-0.2.0/{BEAN}/{name}"))).unwrap();
    for name in ["laps.csv", "final.csv", "scores.csv"] {
        assert!(desk.bytes(&format!("{BEAN}/earlier/1/{name}")) == old(name), "{name}");
    }
    for name in ["best/model_4.onnx", "best/model_6.onnx"] {
        assert!(desk.bytes(&format!("{BEAN}/{name}")) == old(name), "{name}");
    }
    let laps = desk.read(&format!("{BEAN}/laps.csv"));
    assert!(laps.contains("model_4.") && laps.contains("model_9.") && !laps.contains("model_1."));
    assert_eq!(desk.names("drceval-results").len(), 2);
}

#[test]
fn laps_of_format_2_are_reported_and_its_run_is_carried_on() {
    let desk = desk_of_laps();
    desk.ok(&format!("report {BEAN} drceval-results/league --out page.html"));
    assert_has(&desk.read("page.html"), &["bean, forward, with the harmonic car"]);
    // The ledger remembers the track.
    desk.remove("bean-run/training_params.yaml");
    assert_has(&desk.ok(WATCH_BEAN).stdout, &["had no laps and no file left"]);
    assert_laps_whole(&desk);
    desk.ok(&format!("report {BEAN}/earlier/1 --out page.html"));
    let league = desk.read("drceval-results/league/laps.csv");
    desk.ok("drive --model team/a --model team/b --track bean --starts 2 --out drceval-results/league");
    assert_eq!(desk.read("drceval-results/league/earlier/1/laps.csv"), league);
}

#[test]
fn an_upgrade_of_format_2_that_is_killed_goes_on() {
    for written in ["ledger.json", "published.json"] {
        let desk = desk_of_laps();
        let running = desk.start(WATCH_BEAN);
        desk.wait(|| desk.read(&format!("{BEAN}/.drceval/{written}")).contains("\"format\":3"));
        drop(running);
        desk.ok(WATCH_BEAN);
        assert_laps_whole(&desk);
    }
}
