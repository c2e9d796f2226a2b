//! A racer's reward function, run on the laps.

use crate::common::*;
use crate::laps::{desk_with, summary};

const RACE: &str = "drive --model run --track bean --starts 4 --budget 0 --out out";

fn desk(body: &str) -> Desk {
    let mut desk = desk_with(&[1, 4, 6]);
    desk.variables = vec![("PATH", std::env::var("PATH").unwrap())];
    desk.write("run/reward_function.py", body);
    desk
}

#[test]
#[ignore = "needs Python"]
fn a_reward_for_each_step_pays_for_slow_laps_and_one_for_progress_over_steps_for_fast_ones() {
    let desk = desk("def reward_function(params):\n    print('{}')\n    params['waypoints'].clear()\n    return 1");
    let printed = desk.ok(&format!("{RACE} --reward run/reward_function.py --traces")).stdout;
    assert_has(
        &printed,
        &["pays more for slower laps", "-1.00", "at 4 speeds", "goes the wrong way", "hardly punished"],
    );
    // It is called at the end of each step, and once more for each reset.
    let laps = desk.csv("out/laps.csv");
    let calls =
        Vec::from_iter(laps.numbers("steps").iter().zip(laps.numbers("resets")).map(|(steps, resets)| steps + resets));
    assert_eq!(laps.numbers("reward"), calls);
    let trace =
        desk.csv("out/traces/model_1/sim-trace/evaluation/bean-forward-harmonic/evaluation-simtrace/0-iteration.csv");
    assert!(
        trace
            .0
            .iter()
            .all(|row| (row["reward"] == "0.0") == ["prepare", "pause"].contains(&row["episode_status"].as_str()))
    );
    assert_eq!(desk.names("run").len(), 5, "nothing is written beside the models");

    desk.write(
        "fast.py",
        "def reward_function(p):\n    assert p['waypoints'][0] == p['waypoints'][-1] and p['steps'] >= 2\n    \
         return -5 if p['is_offtrack'] else (p['progress'] / p['steps']) ** 2",
    );
    let printed = desk.ok("report out --reward fast.py --out page.html").stdout;
    assert_has(&printed, &["fast.py pays more for faster laps", "Leaving the track costs: the step earns -5.00"]);
    desk.write("bonus.py", "def reward_function(p): return 1000 if p['progress'] >= 100 else 1");
    assert_has(
        &desk.ok("report out --reward bonus.py --out bonus.html").stdout,
        &["hardly punished", "1.00 all the way round"],
    );
    assert_has(&desk.read("page.html"), &["Where the reward is earned", "Reward a step", "faster laps"]);
}

#[test]
#[ignore = "needs Python"]
fn globals_last_and_a_file_that_is_not_named_is_never_run() {
    let desk = desk("");
    let counter = format!(
        "open({:?}, 'w')\nn = 0\ndef reward_function(p):\n    global n\n    n += 1\n    return n",
        desk.path("ran")
    );
    desk.write("run/reward_function.py", counter);
    desk.ok(RACE);
    desk.ok("report out --out page.html");
    assert!(!desk.path("ran").exists() && desk.csv("out/laps.csv").text("reward")[0].is_empty());
    desk.ok(&format!("{RACE} --reward run/reward_function.py"));
    let laps = desk.csv("out/laps.csv");
    let calls: f64 = ["steps", "resets"].iter().flat_map(|column| laps.numbers(column)).sum();
    assert_eq!(laps.numbers("reward").iter().sum::<f64>(), calls * (calls + 1.0) / 2.0);
}

#[test]
#[ignore = "needs Python"]
fn a_fault_is_named_with_its_line_and_step_and_the_laps_are_kept() {
    let desk = desk("");
    let step = "def reward_function(p):\n    if p['steps'] < 9:\n        return 1\n    ";
    for (body, parts) in [
        (format!("{step}return 1 / 0"), &["line 4, at step 9 of a lap by model_", "ZeroDivisionError"][..]),
        (format!("{step}return None"), &["line 4, at step 9", "returns None"]),
        (format!("{step}return float('nan')"), &["returns nan"]),
        (format!("{step}return 1e6"), &["within ±100,000"]),
        (format!("{step}input()"), &["line 4", "EOFError"]),
        (format!("{step}exit(0)"), &["line 4", "SystemExit"]),
        (format!("{step}__import__('os')._exit(3)"), &["Python ended with no answer"]),
        (format!("{step}while True: pass"), &["line 4, at step 9", "still running after 10 s"]),
        ("\nimport no_such_thing".into(), &["line 2", "no_such_thing", "install it"]),
        ("def reward_function(p)\n".into(), &["line 1", "SyntaxError"]),
        ("def reward(p): return 1".into(), &["defines no reward_function"]),
    ] {
        desk.write("bad.py", body);
        desk.fails(&format!("{RACE} --reward bad.py"), &[&["bad.py", "The laps are kept"], parts].concat());
        assert_eq!(desk.csv("out/laps.csv").text("reward"), [""; 12]);
        assert!(summary(&desk, "out")["recommended"].is_object());
    }
}

#[test]
fn a_missing_file_or_python_is_named() {
    let mut desk = desk("def reward_function(p): return 1");
    desk.fails(&format!("{RACE} --reward none.py"), &["none.py does not exist"]);
    assert!(!desk.path("out/laps.csv").exists());
    desk.variables = vec![("DRCEVAL_PYTHON", "no-such-python".into())];
    desk.fails(&format!("{RACE} --reward run/reward_function.py"), &["no-such-python", "install Python 3"]);
    assert_eq!(desk.csv("out/laps.csv").0.len(), 12);
}
