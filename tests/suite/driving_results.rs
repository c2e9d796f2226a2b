//! `--driving`, and the trainer's own figures: each number goes to its own checkpoint, or is reported.

use serde_json::{Value, json};

use crate::common::*;

/// Plots `--driving` against scores whose accuracy rises with the step. Gives the JSON and the notes.
fn plot(desk: &Desk, driving: &str) -> (Value, String) {
    desk.write("scores.csv", "step,confidence,accuracy\n1,.2,.5\n2,.3,.6\n3,.4,.7\n4,.5,.8\n");
    let printed = desk.ok(&format!("plot scores.csv --json --driving {driving}"));
    (serde_json::from_str::<Value>(&printed.stdout).unwrap()["runs"][0].take(), printed.stderr)
}

#[test]
fn lap_times_are_read_as_racers_write_them_and_unfinished_laps_count_against() {
    let desk = Desk::new();
    desk.write(
        "laps.csv",
        "checkpoint,completion,Lap time\n1_Step-6300.ckpt,100,9\n1_Step-6300.ckpt,100,\n2_Step-7.ckpt,100,00:14.200\n\
         model_3.pb,100,13.9 s\nmodel_4.pb,100,0:00:12\nmodel_9.pb,100,11\n",
    );
    let (run, notes) = plot(&desk, "laps.csv");
    assert_eq!(run["correlations"][0]["spearman"], -1.0);
    assert_eq!([&run["driving"]["measure"], &run["driving"]["unfinished_as"]], [&json!("lap_time"), &json!(28.4)]);
    assert_has(&notes, &["measured by lap_time", "1 lap was not finished", "laps.csv line 7: step 9 was not scored"]);
    assert_eq!(run["name"], drceval::files::name(&desk.path("")));
}

#[test]
fn a_status_or_a_completion_says_which_laps_were_finished() {
    let desk = Desk::new();
    for table in [
        "step,lap_time,status\n1,3,Off track\n2,14,Lap complete\n3,13,\n4,12,finished\n",
        "step,elapsed_time_in_milliseconds,completion_percentage\n1,3000,20\n2,14000,100%\n3,13000,100\n4,12000,100\n",
    ] {
        desk.write("laps.csv", table);
        let driving = plot(&desk, "laps.csv").0["driving"].take();
        assert_eq!([&driving["unfinished"], &driving["unfinished_as"]], [&json!(1), &json!(28.0)], "{table}");
    }
}

#[test]
fn the_simulators_own_files_are_read_once_their_checkpoint_is_named() {
    let desk = Desk::new();
    let evaluation = |completion: u32, time: u32| json!({"metrics": [{"completion_percentage": completion, "elapsed_time_in_milliseconds": time}]});
    desk.write("a.json", evaluation(12, 1500).to_string());
    desk.write("b.json", evaluation(100, 15_000).to_string());
    desk.write("c.csv", "episode,steps,action,progress,tstamp\n0,1,[1, 2],0.5,100\n0,2,[1, 2],100.0,114\n");
    desk.write("d.json", evaluation(100, 13_000).to_string());
    let (run, _) = plot(&desk, "1=a.json,model_2.pb=b.json --driving 3=c.csv --driving 4=d.json");
    assert_eq!(
        (&run["correlations"][0]["spearman"], &run["correlations"][0]["checkpoints"]),
        (&json!(-1.0), &json!(4))
    );
    desk.fails("plot scores.csv --driving a.json", &["names no checkpoint", "STEP=FILE", "step,lap_time"]);
}

#[test]
fn numbers_that_would_fit_a_clone_too_place_nothing_but_a_log_does() {
    let desk = Desk::with_run(&[(4, 0.5)]);
    let row = |episode: u32| json!({"episode": episode, "trial": 1, "phase": "training", "completion_percentage": 10 * episode, "metric_time": episode, "reward_score": 7});
    desk.write("run/metrics/TrainingMetrics.json", json!({"metrics": Vec::from_iter((1..=5).map(row))}).to_string());
    let score = || desk.ok("score --model run --labels LABELS --out out").stderr;
    let log = |first: u32, reward: f32| {
        format!(
            "Checkpoint> Restoring from path=./a/{first}_Step-0.ckpt\nTraining> Name=a, Episode=1, Total reward={reward}, Training iteration=0\n"
        )
    };
    desk.write("run/logs/training/another-run.log", log(1, 30.0));
    assert_has(&score(), &["may be a clone"]);
    assert!(!desk.read("out/scores.csv").contains("completion"));
    desk.write("run/logs/training/robomaker.log", log(2, 7.2));
    score();
    assert_eq!(desk.csv("out/scores.csv").numbers("training_completion"), [30.0]);
}
