//! Races among boxes and bot cars.

use crate::common::*;
use crate::laps::{desk_with, summary};

const BOXES: &str = "--track bean --boxes=0.2,1;0.21,-1";

fn unwrapped(finished: Finished) -> String {
    (finished.stdout + &finished.stderr).replace('\n', " ")
}

#[test]
fn a_run_that_learnt_to_dodge_beats_its_early_checkpoints_among_new_boxes() {
    let desk = Desk::driving();
    let printed = desk.ok("drive --model testdata/dodging-run --max-resets 10 --starts 16 --budget 0 --out out").stdout;
    assert_has(&printed, &["for your race", "4 randomly placed boxes (from training_params.yaml)", "crashes"]);
    let scores = desk.csv("out/scores.csv");
    let [crashes, finished, times] = ["crashes", "finished", "race_time"].map(|column| scores.numbers(column));
    assert!(crashes[4] < 0.3 * crashes[0] && finished[4] > 0.9 && times[4] < 0.5 * times[0], "{printed}");
    assert!(summary(&desk, "out")["recommended"]["step"].as_u64() > Some(2), "{printed}");
    // Every trial has a layout of its own, which all entrants meet.
    let objects = desk.csv("out/objects.csv");
    assert_eq!(objects.0.len(), 16 * 4);
    assert_ne!(objects.text("x")[..4], objects.text("x")[4..8]);
}

#[test]
fn a_road_that_is_blocked_ends_every_lap_and_the_verdict_says_so() {
    let desk = desk_with(&[1, 6]);
    let printed =
        desk.ok(&format!("drive --model run {BOXES} --max-resets 4 --starts 2 --budget 0 --traces --out out"));
    assert_has(&unwrapped(printed), &["No checkpoint finishes a lap", "gets furthest", "0 of 2"]);
    let (laps, resets) = (desk.csv("out/laps.csv"), desk.csv("out/resets.csv"));
    assert_eq!((laps.text("status"), laps.numbers("resets")), (vec!["out_of_resets"; 4], vec![4.0; 4]));
    let crashes = resets.text("cause").iter().filter(|cause| **cause == "crashed").count();
    assert!(resets.0.len() == 16 && crashes > 0 && crashes as f64 == laps.numbers("crashes").iter().sum::<f64>());
    // The further, the better.
    let (covered, times) = (laps.numbers("covered"), laps.numbers("race_time"));
    assert!(covered[2] < 21.0 && covered[3] > 60.0 && times[3] < times[2], "{covered:?}");

    let root = "out/traces/model_2";
    let name = "bean-forward-harmonic";
    let trace = desk.csv(&format!("{root}/sim-trace/evaluation/{name}/evaluation-simtrace/0-iteration.csv"));
    let ends = trace.0.iter().filter(|row| row["done"] == "True").map(|row| row["episode_status"].as_str());
    assert_eq!(Vec::from_iter(ends), ["crashed"; 2]);
    let first = trace.0.iter().find(|row| row["episode_status"] == "crashed").unwrap();
    assert_eq!(first["pause_duration"], "5.000");
    // The simulator's metrics count the last fault too.
    let metrics = &json(desk.path(&format!("{root}/metrics/evaluation/{name}.json")))["metrics"][0];
    assert_eq!((&metrics["episode_status"], &metrics["crash_count"]), (&"Crashed".into(), &5.into()));
}

#[test]
fn mercy_lets_a_car_past_and_each_crash_costs_its_own_penalty() {
    let desk = desk_with(&[6]);
    desk.ok(&format!("drive --model run {BOXES} --mercy --crash-penalty 7 --penalty 2 --starts 3 --out out"));
    let laps = desk.csv("out/laps.csv");
    let [seconds, resets, crashes] = ["seconds", "resets", "crashes"].map(|column| laps.numbers(column));
    assert!(laps.text("status") == ["finished"; 3] && crashes.iter().all(|crashes| *crashes >= 3.0), "{crashes:?}");
    let expected = Vec::from_iter((0..3).map(|at| seconds[at] + 7.0 * crashes[at] + 2.0 * (resets[at] - crashes[at])));
    assert_close(&laps.numbers("race_time"), &expected, 1e-5, "race times");
}

#[test]
fn the_cap_is_for_a_whole_trial_and_bots_drive_on_through_a_penalty() {
    let desk = desk_with(&[6]);
    desk.ok(&format!("drive --model run {BOXES} --mercy --max-resets 7 --race total:5 --starts 1 --out out"));
    let laps = desk.csv("out/laps.csv");
    assert!(laps.0.len() < 5 && laps.numbers("resets").iter().sum::<f64>() == 7.0);
    assert_eq!([laps.text("status")[0], laps.text("status")[laps.0.len() - 1]], ["finished", "out_of_resets"]);

    let crashes_at = |penalty: u8| {
        desk.ok(&format!("drive --model run --track bean --bots 6 --lane-change --crash-penalty {penalty} --out out"));
        desk.read("out/resets.csv")
    };
    assert!(crashes_at(1).contains("crashed") && crashes_at(1) != crashes_at(9));
}

#[test]
fn the_runs_own_settings_choose_the_objects_and_the_rules() {
    let race = |training: &str, evaluation: &str, variables: &[(&'static str, &str)], more: &str| {
        let mut desk = desk_with(&[6]);
        desk.variables = variables.iter().map(|&(name, value)| (name, value.into())).collect();
        for (name, text) in [("training", training), ("evaluation", evaluation)] {
            if !text.is_empty() {
                desk.write(&format!("run/{name}_params.yaml"), format!("WORLD_NAME: bean\n{text}"));
            }
        }
        unwrapped(desk.ok(&format!("drive --model run --track bean --starts 1 --out out{more}")))
    };
    let fixed =
        "NUMBER_OF_OBSTACLES: '6'\nOBJECT_POSITIONS:\n- 0.23,-1\n- '0.46, 1'\nOBSTACLE_TYPE: amazon_box_obstacle";
    let rules = "COLLISION_PENALTY: '8.0'\nNUMBER_OF_RESETS: 4\nENABLE_MERCY_RESET: 'True'";
    assert_has(
        &race(fixed, rules, &[], ""),
        &[
            "2 fixed boxes",
            "plain box stands in",
            "crash adds 8 s (from evaluation_params.yaml)",
            "4 resets",
            "with mercy",
        ],
    );
    assert_has(&race(fixed, "", &[], " --boxes 3 --max-resets 2"), &["3 randomly placed boxes", "(from the options)"]);
    assert!(!race(fixed, "", &[], " --boxes 0").contains("crash"));
    let bots = "NUMBER_OF_BOT_CARS: '2'\nBOT_CAR_SPEED: '0.5'\nIS_LANE_CHANGE: 'True'";
    assert_has(
        &race("RACE_TYPE: TIME_TRIAL", bots, &[], ""),
        &["2 evenly spread bots at 0.5 m/s, changing", "0 resets"],
    );
    assert_has(&race("RACE_TYPE: OBJECT_AVOIDANCE", "", &[], ""), &["leaves the track empty"]);
    assert_has(&race("RACE_TYPE: HEAD_TO_MODEL", "", &[], ""), &["not simulated"]);
    assert_has(&race("NUMBER_OF_OBSTACLES: six", "", &[], ""), &["NUMBER_OF_OBSTACLES is `six`"]);

    let shell = |kind| [("DR_RACE_TYPE", kind), ("DR_H2B_NUMBER_OF_BOT_CARS", "1"), ("DR_EVAL_MAX_RESETS", "3")];
    assert_has(
        &race("", "", &shell("OBJECT_AVOIDANCE"), ""),
        &["6 randomly placed boxes", "3 resets (from DR_EVAL_MAX"],
    );
    assert_has(&race("", "", &shell("HEAD_TO_BOT"), ""), &["1 evenly spread bot at 0.2 m/s (from DR_H2B_NUMBER"]);
    assert!(!race("", "", &shell("TIME_TRIAL"), "").contains("crash"));
}

#[test]
fn mistakes_are_named_and_official_objects_are_fetched_by_name() {
    let desk = desk_with(&[6]);
    desk.fails("drive --model run --track bean --bot-speed 1", &["add --bots"]);
    assert_has(&desk.run("drive --model run --boxes 14,1").stderr, &["a share of the lap"]);
    let among_bots = "drive --model run --track yard --worlds testdata/worlds --bots 2 --starts 1 --out out";
    desk.fails(among_bots, &["drceval tracks fetch bot_car"]);
    let server = serve(|head| {
        let stl = "solid a\nfacet normal -1 0 0\nouter loop\nvertex 0 0 0\nvertex 0 0 0.2\nvertex 0 0.1 0\nendloop\nendfacet\nendsolid a";
        let sdf = "<sdf><model><link><visual><geometry><mesh><uri>model://meshes/a.STL</uri></mesh></geometry></visual></link></model></sdf>";
        match head[0].split(' ').nth(1).unwrap() {
            "/models/bot_car/model.config" => reply("200 OK", "", b"<model><sdf>model.sdf</sdf></model>"),
            "/models/bot_car/model.sdf" => reply("200 OK", "", sdf.as_bytes()),
            "/meshes/a.STL" => reply("200 OK", "", stl.as_bytes()),
            _ => reply("404 Not Found", "", b""),
        }
    });
    desk.ok(&format!("tracks fetch bot_car --from {server}"));
    desk.ok(among_bots);
    assert_eq!(desk.csv("out/objects.csv").text("model"), ["bot_car"; 2]);
}

#[test]
fn frames_show_the_objects_of_their_own_image_in_both_lights() {
    let desk = Desk::new();
    desk.write("poses.csv", "image,x,y,yaw_deg\nbox.png,1.5,0,0\nbot.png,1.5,0,0\nnone.png,1.5,0,0");
    desk.write("objects.csv", "Image;Model;X;Y;yaw_deg\nbox.png;Box_Obstacle;2,2;0;0\nbot.png;bot_car;2,2;0;0");
    // The sun is behind the box's near side, so in Classic that has half its colour from the ambient light, and a
    // twentieth from the lamp.
    for (car, brightest) in [("classic", 70), ("harmonic", 110)] {
        desk.ok(&format!("frames --track bean --car {car} --poses poses.csv --objects objects.csv --out {car}"));
        let middle = |name: &str| image::open(desk.path(&format!("{car}/{name}.png"))).unwrap().into_rgb8()[(80, 40)].0;
        let ([red, green, blue], bot) = (middle("box"), middle("bot"));
        assert!((60..brightest).contains(&red) && red > green && green > blue, "{red} {green} {blue}");
        assert!(bot[0].abs_diff(bot[2]) < 20 && bot != middle("none"), "{bot:?}");
    }
    desk.write("objects.csv", "image,model,x,y,yaw_deg\nbox.png,cone,2,0,0");
    desk.fails(
        "frames --track bean --poses poses.csv --objects objects.csv --out no",
        &["line 2", "`cone`", "bot_car"],
    );
}

#[test]
fn a_plateau_among_boxes_stops_the_watch_and_the_pick_is_kept() {
    let desk = Desk::driving();
    for name in ["model_metadata.json", "training_params.yaml"] {
        desk.copy(testdata(&format!("dodging-run/{name}")), &format!("run/{name}"));
    }
    let best = std::fs::read(testdata("dodging-run/model_5.onnx")).unwrap();
    desk.write("run/model_1.onnx", &best);
    let running = desk
        .start("watch --model run --labels LABELS --until plateau --patience 1 --budget 0 --interval 0.02 --out out");
    desk.wait(|| desk.steps("out") == [1]);
    desk.write("run/model_2.onnx", [best, vec![0x32, 1, b'2']].concat());
    assert_eq!(desk.status_of(running), Some(0));
    assert_has(&desk.read("stdout"), &["Plateau", "4 randomly placed boxes"]);
    assert!(desk.names("out/best").contains(&"model_2.onnx".into()));
}

#[test]
fn the_charge_for_an_unfinished_lap_is_never_shown_as_a_time() {
    let desk = desk_with(&[6]);
    desk.write("run/.finished", "");
    let race = format!("--model run {BOXES} --max-resets 0 --speed 0.9,1 --starts 2 --budget 0 --out out");
    let printed = unwrapped(desk.ok(&format!("watch {race} --labels LABELS")));
    let charge = format!("{:.1}", desk.csv("out/scores.csv").numbers("race_time")[0]);
    assert_has(&printed, &["0 of 2 finished", "unfinished, 0/2", " 1.0 "]);
    assert!(!printed.contains(&charge) && !desk.read("out/report.html").contains(&format!(">{charge}")), "{printed}");
    assert_eq!(desk.csv("out/laps.csv").text("ended_by")[0], "crashed");
}
