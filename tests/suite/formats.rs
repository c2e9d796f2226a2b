//! Continuous laps, the best lap, a ladder of speeds, and the physical car.

use crate::common::*;
use crate::laps::summary;
use crate::trainer::{Trainer, in_folder, network};

const DRIVE: &str = "drive --model run --out out";

/// A run on `bean`, of these checkpoints of the bundled one.
fn trained(parts: &[u64]) -> Desk {
    let desk = Desk::driving();
    let change = in_folder(&desk);
    let mut trainer = Trainer::start(&change);
    parts.iter().for_each(|&part| trainer.save(part));
    drop(change);
    desk
}

fn mean(values: impl Iterator<Item = f64>) -> f64 {
    let values = Vec::from_iter(values);
    values.iter().sum::<f64>() / values.len() as f64
}

#[test]
fn a_total_and_a_best_lap_follow_from_the_laps_in_the_table() {
    let desk = trained(&[8]);
    desk.ok(&format!("{DRIVE} --race total:3"));
    assert_eq!(desk.csv("out/laps.csv").numbers("lap"), [1.0, 2.0, 3.0].repeat(3));
    let printed = desk.ok(&format!("{DRIVE} --race total:2 --starts 24 --traces")).stdout.replace('\n', " ");
    assert_has(&printed, &["over 24 trials of 2 laps", "best of ten submissions", "total:2 (from --race)"]);
    let (laps, scores) = (desk.csv("out/laps.csv"), desk.csv("out/scores.csv"));
    let (times, resets) = (laps.numbers("race_time"), laps.numbers("resets"));
    let total = mean(times.chunks(2).map(|trial| trial[0] + trial[1]));
    assert_close(
        &[scores.numbers("total_time"), scores.numbers("race_time")].concat(),
        &[total, total / 2.0],
        1e-4,
        "total",
    );
    assert!(
        laps.numbers("start").iter().all(|&start| start == 0.0) && scores.numbers("total_time_best_of_ten")[0] < total
    );

    let metrics = json(desk.path("out/traces/model_1/metrics/evaluation/bean-forward-harmonic.json"))["metrics"].take();
    let elapsed = (0..48).map(|at| metrics[at]["elapsed_time_in_milliseconds"].as_f64().unwrap() / 1000.0);
    assert_close(&Vec::from_iter(elapsed), &times, 2e-3, "elapsed");
    assert_eq!([0, 1].map(|at| &metrics[at]["episode_status"]), ["In progress", "Lap complete"]);

    // A flying lap goes on at speed from where the last one ended.
    let trace =
        desk.csv("out/traces/model_1/sim-trace/evaluation/bean-forward-harmonic/evaluation-simtrace/0-iteration.csv");
    let (x, at) = (trace.numbers("X"), trace.numbers("episode").partition_point(|&episode| episode == 0.0));
    assert!(
        x[1] - x[0] < 0.03
            && (0.05..0.16).contains(&(x[at] - x[at - 1]))
            && trace.numbers("steps")[at] == at as f64 + 1.0
    );

    desk.ok(&format!("{DRIVE} --race best:2 --starts 24"));
    let best = times.chunks(2).zip(resets.chunks(2)).map(|(times, resets)| {
        (0..2).filter(|&lap| resets[lap] == 0.0).map(|lap| times[lap]).reduce(f64::min).unwrap_or(times[0] + times[1])
    });
    assert!(resets.chunks(2).any(|trial| trial[0] * trial[1] > 0.0));
    assert_close(&desk.csv("out/scores.csv").numbers("best_lap"), &[mean(best)], 1e-4, "best lap");
}

#[test]
fn the_evaluations_format_is_the_default() {
    let desk = trained(&[4]);
    for (keys, flag, format) in [("True", "", "total:4"), ("False", "", "mean"), ("True", " --race mean", "mean")] {
        desk.write("run/evaluation_params.yaml", format!("NUMBER_OF_TRIALS: '4'\nIS_CONTINUOUS: '{keys}'"));
        desk.ok(&format!("{DRIVE}{flag}"));
        assert_eq!(
            (&summary(&desk, "out")["race"]["format"], desk.csv("out/laps.csv").text("lap").len()),
            (&format.into(), 8)
        );
    }
}

#[test]
fn a_flying_lap_of_a_trace_is_timed_from_the_line() {
    let desk = Desk::with_run(&[(15, 0.5)]);
    desk.ok("score --model run --labels LABELS --out out");
    let rows = ["0,0.3,100,prepare", "0,100,110,in_progress", "1,0.3,110.066,in_progress", "1,100,121,lap_complete"];
    let again = ["2,0.3,130,prepare", "2,40,134,off_track"];
    desk.write(
        "trace.csv",
        format!("episode,progress,tstamp,episode_status\n{}\n{}", rows.join("\n"), again.join("\n")),
    );
    assert_has(&desk.ok("plot out --driving 15=trace.csv --json --out plot.svg").stdout, &["\"unfinished_as\": 22.0"]);
}

#[test]
fn the_winning_speed_is_named_and_exported() {
    let desk = trained(&[1, 4, 6, 13, 2]);
    let finished = desk.ok(&format!("{DRIVE} --speed 1.1,0.5,1,3 --starts 4 --budget 40"));
    let (pick, speeds) = (summary(&desk, "out")["recommended"].take(), desk.csv("out/speeds.csv"));
    let (times, factor) = (speeds.numbers("time"), pick["speed"].as_f64().unwrap());
    let fastest = (0..times.len()).min_by(|&a, &b| times[a].total_cmp(&times[b])).unwrap();
    let last = speeds.numbers("speed").iter().position(|&speed| speed == 3.0).unwrap();
    assert_eq!(speeds.numbers("speed")[last - 3..=last], [0.5, 1.0, 1.1, 3.0]);
    assert_eq!(
        (&pick["checkpoint"], factor),
        (&speeds.text("checkpoint")[fastest].into(), speeds.numbers("speed")[fastest])
    );
    assert!(desk.path("out/speeds.png").exists() && (1.6..2.2).contains(&(times[last - 3] / times[last - 2])));
    assert_has(&finished.stderr, &["Speeds of up to 5.40 m/s are cut to 4"]);
    assert_has(&finished.stdout.replace('\n', " "), &[&format!("at {factor}× its speeds")]);

    desk.ok(&format!("{DRIVE} --speed 0.5 --starts 2 --budget 0"));
    assert_has(&desk.ok("export --model out --out pick").stderr, &["multiplied by 0.5"]);
    desk.ok("export --model out --speed 1 --out saved");
    let speeds = |folder: &str| {
        let metadata = json(desk.path(folder).join("model/model_metadata.json"));
        Vec::from_iter(
            metadata["action_space"].as_array().unwrap().iter().map(|action| action["speed"].as_f64().unwrap()),
        )
    };
    assert_eq!(
        [speeds("saved"), Vec::from_iter(speeds("pick").iter().map(|speed| 2.0 * speed))],
        [speeds("run"), speeds("run")]
    );
}

#[test]
fn one_that_needs_another_speed_is_found_and_kept() {
    let desk = trained(&[]);
    let metadata = desk.read("run/model/model_metadata.json").replace("1.3", "1.95").replace("1.8", "2.7");
    desk.write("run/model/model_metadata.json", metadata);
    desk.write("run/model/.finished", "");
    let options = "--model run --labels LABELS --race total:3 --speed 0.65,1 --budget 0 --starts 6";
    for (step, part) in (1..).zip([6, 5, 10, 14, 7]) {
        desk.write(&format!("run/model/model_{step}.onnx"), network(part, step));
        if step == 1 {
            desk.ok(&format!("watch {options} --keep-best 1 --interval 0.02 --out out"));
        }
    }
    desk.ok(&format!("score {options} --out fresh"));
    desk.remove("run/model/model_1.onnx");
    desk.ok(&format!("watch {options} --keep-best 1 --interval 0.02 --out out"));
    for pick in ["fresh", "out"].map(|out| summary(&desk, out)["recommended"].take()) {
        assert_eq!((pick["step"].as_u64(), pick["speed"].as_f64()), (Some(1), Some(0.65)));
    }
    assert!(desk.path("out/best/model_1.onnx").exists());
}

#[test]
fn a_physical_race_ignores_the_metadatas_units_and_says_what_breaks_the_pick() {
    let desk = trained(&[4]);
    let physical = format!("{DRIVE} --physical --race best:2 --speed 1,2 --budget 0");
    let printed = desk.ok(&physical).stdout.replace('\n', " ");
    assert_has(&printed, &["at a top speed of", "has not been compared with a physical car", "reflections"]);
    let (laps, conditions) = (desk.read("out/laps.csv"), desk.csv("out/conditions.csv"));
    let (clean, times) = (conditions.numbers("clean_laps"), conditions.numbers("race_time"));
    assert_eq!((conditions.text("condition")[0], conditions.numbers("laps")), ("none", vec![20.0; 13]));
    assert_close(
        &conditions.numbers("cost"),
        &Vec::from_iter(clean.iter().map(|share| clean[0] - share)),
        1e-6,
        "cost",
    );
    assert!(times[1..].iter().all(|&time| time != times[0]), "a condition changes nothing: {times:?}");

    let mut metadata = json(desk.path("run/model/model_metadata.json"));
    for action in metadata["action_space"].as_array_mut().unwrap() {
        ["speed", "steering_angle"].iter().for_each(|key| action[key] = (action[key].as_f64().unwrap() / 2.0).into());
    }
    desk.write("run/model/model_metadata.json", metadata.to_string());
    assert!(desk.command(&physical).env("RAYON_NUM_THREADS", "3").output().unwrap().status.success());
    assert!(desk.read("out/laps.csv") == laps && desk.names("out/earlier") == ["1"]);
}

#[test]
fn bad_values_and_odd_routes_are_named() {
    let desk = trained(&[4]);
    for (flag, words) in
        [("--race total", "total:N"), ("--race best:0", "from 1 to 100"), ("--speed 1,fast", "0.1 to 4")]
    {
        let finished = desk.run(&format!("{DRIVE} {flag}"));
        assert_has(&finished.stderr, &[words]);
    }
    let write_route = |name: &str, centre: &dyn Fn(f64) -> [f64; 2]| {
        let header = format!("{:<117}\n", "{'descr': '<f8', 'fortran_order': False, 'shape': (101, 6), }");
        let row = |at: u32| {
            let ([x, y], [next_x, next_y]) = (centre(f64::from(at) / 100.0), centre(f64::from(at) / 100.0 + 0.001));
            let (left, up) = (y - next_y, next_x - x);
            let [left, up] = [left, up].map(|part| 0.4 * part / left.hypot(up));
            [x, y, x + left, y + up, x - left, y - up].map(f64::to_le_bytes).concat()
        };
        desk.write(
            name,
            [b"\x93NUMPY\x01\x00\x76\x00", header.as_bytes(), &Vec::from_iter((0..=100).flat_map(row))].concat(),
        );
    };
    write_route("eight.npy", &|share| {
        [1.0, 2.0].map(|turns| 4.0 / turns * (turns * share * std::f64::consts::TAU).sin())
    });
    desk.fails(&format!("{DRIVE} --track eight.npy"), &["eight.npy", "crosses itself"]);
    write_route("hall.npy", &|share| [4.0 * share, 0.0]);
    assert_has(
        &desk.ok(&format!("{DRIVE} --track hall.npy --race total:2")).stderr,
        &["two ends", "3.0 m of its 4.0 m"],
    );
    assert!(desk.csv("out/laps.csv").numbers("seconds").iter().all(|&seconds| seconds > 1.0));
}
