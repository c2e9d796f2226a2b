//! Driving, and the verdict that laps give.

use crate::common::*;

const YARD: &str = "--track yard --worlds testdata/worlds";

/// With these checkpoints of the bundled run in `run/`, numbered from 1.
pub fn desk_with(steps: &[u64]) -> Desk {
    let desk = Desk::driving();
    desk.copy(testdata("example-run/model_metadata.json"), "run/model_metadata.json");
    for (at, step) in steps.iter().enumerate() {
        desk.copy(testdata(&format!("example-run/model_{step}.onnx")), &format!("run/model_{}.onnx", at + 1));
    }
    desk
}

pub fn summary(desk: &Desk, results: &str) -> serde_json::Value {
    json(desk.path(results).join("summary.json"))
}

#[test]
fn the_bundled_run_learns_to_drive_and_overfits_on_one_screen() {
    let desk = Desk::driving();
    let printed = desk.ok("score --model testdata/example-run --out out").stdout;
    assert!(printed.lines().count() <= 30 && printed.lines().all(|line| line.chars().count() <= 80), "{printed}");
    assert_has(
        &printed,
        &["Recommended for your race", "bean, anticlockwise (from training_params.yaml)", "Crossover at step"],
    );
    let (summary, scores) = (summary(&desk, "out"), desk.csv("out/scores.csv"));
    let pick = summary["recommended"]["step"].as_u64().unwrap() as usize;
    let (times, clean) = (scores.numbers("race_time"), scores.numbers("clean_laps"));
    assert!(times[pick - 1] < 0.7 * times[0] && clean[pick - 1] >= 0.75, "{times:?}");
    assert_eq!(
        (&summary["recommended"]["basis"], &summary["recommended"]["tracks"][0]),
        (&"laps".into(), &"bean".into())
    );

    let starts = |table: &str| desk.csv(table).text("start").into_iter().map(String::from).collect::<Vec<_>>();
    assert!(starts("out/final.csv").iter().all(|start| !starts("out/laps.csv").contains(start)));
    assert!(image::open(desk.path(&format!("out/maps/model_{pick}.png"))).is_ok());
    assert!(desk.bytes("out/replay.gif").starts_with(b"GIF89a"));
    desk.ok("report out --out page.html");
    let page = desk.read("page.html");
    assert_has(
        &page,
        &["class=\"player\"", "class=\"paths\"", "class=\"heat\"", "Scored on 20", "labelled by geometry"],
    );
    assert!(!page.contains("mislabelled") && !page.contains("summary.json"));
}

#[test]
fn the_tables_follow_from_the_laps_on_any_number_of_threads() {
    let mut desk = desk_with(&[1, 6]);
    for threads in ["1", "3"] {
        desk.variables = vec![("RAYON_NUM_THREADS", threads.into())];
        desk.ok(&format!(
            "drive --model run --track wave --direction both --starts 2 --budget 0 --penalty 5 --out {threads}"
        ));
    }
    assert!(desk.read("1/laps.csv") == desk.read("3/laps.csv"));
    let (laps, scores) = (desk.csv("1/laps.csv"), desk.csv("1/scores.csv"));
    assert_eq!(laps.text("direction")[..4], ["forward", "forward", "reverse", "reverse"]);
    assert_eq!(laps.numbers("start")[..4], [0.0, 0.5, 0.0, 0.5]);
    let times: Vec<f64> =
        laps.numbers("seconds").iter().zip(laps.numbers("resets")).map(|(s, r)| s + 5.0 * r).collect();
    assert!(laps.numbers("resets").iter().sum::<f64>() > 0.0);
    assert_close(&laps.numbers("race_time"), &times, 1e-5, "race time");
    let means: Vec<f64> = times.chunks(4).map(|four| four.iter().sum::<f64>() / 4.0).collect();
    assert_close(&scores.numbers("race_time"), &means, 1e-5, "mean");
    assert_eq!((scores.text("frames"), scores.text("confidence")), (vec![""; 2], vec![""; 2]));
}

#[test]
fn laps_are_kept_and_are_never_used_for_another_race() {
    let (desk, drive) = (desk_with(&[1, 6]), "drive --model run --track bean --starts 2 --budget 0 --out out");
    desk.ok(drive);
    let laps = desk.read("out/laps.csv");
    desk.rename("run/model_1.onnx", "away/model_1.onnx");
    assert_has(&desk.ok(&format!("{drive} --car classic")).stderr, &["another race"]);
    assert_eq!(
        (desk.csv("out/laps.csv").text("step"), desk.read("out/earlier/1/laps.csv")),
        (vec!["2"; 2], laps.clone())
    );
    desk.ok(drive);
    assert!(desk.read("out/laps.csv") == laps);

    desk.write("run/model_metadata.json", desk.read("run/model_metadata.json").replace("1.3", "0.9"));
    desk.ok(drive);
    assert!(desk.csv("out/laps.csv").0.len() == 2 && !laps.contains(desk.read("out/laps.csv").lines().last().unwrap()));
}

#[test]
fn frames_and_laps_leave_each_other_alone() {
    let (desk, drive) = (desk_with(&[1, 6]), "drive --model run --track bean --starts 2 --budget 0 --out out");
    desk.copy(testdata("../labels"), "set");
    let score = "score --model run --labels set --straight-within 25 --out out";
    let alone = desk.ok(score).stdout;
    assert!(alone.contains("Best on these frames") && !alone.contains("Recommended"), "{alone}");
    let accuracy = desk.csv("out/scores.csv").numbers("accuracy");
    desk.remove("out/summary.json");
    desk.ok(drive);
    assert_eq!((desk.csv("out/scores.csv").numbers("accuracy"), desk.names("out/earlier")), (accuracy.clone(), vec![]));
    let laps = desk.read("out/laps.csv");
    assert_eq!((desk.ok(score).stdout, desk.read("out/earlier/1/laps.csv")), (alone, laps));

    desk.ok(&format!("{drive} --straight-within 5"));
    assert_ne!(desk.csv("out/scores.csv").numbers("accuracy"), accuracy);
    desk.ok(score);
    desk.write("set/eval.csv", "image,label\nwood/002.png,S");
    desk.ok(drive);
    assert_eq!(desk.csv("out/scores.csv").text("accuracy"), [""; 2]);
    assert_eq!(desk.csv("out/earlier/4/scores.csv").numbers("accuracy"), accuracy);
}

#[test]
fn the_pick_follows_from_all_the_laps_shown_whatever_came_before() {
    let (desk, drive) = (desk_with(&[4, 6, 5]), "drive --model run --track bean --budget 40");
    let printed = desk.ok(&format!("{drive} --out fresh")).stdout;
    assert_has(&printed, &["The budget of 40 laps is spent", "would take about --budget"]);
    desk.ok("drive --model run --track bean --budget 90 --out used");
    desk.ok(&format!("{drive} --out used"));
    for table in ["scores.csv", "laps.csv", "final.csv"] {
        assert_eq!(desk.read(&format!("used/{table}")), desk.read(&format!("fresh/{table}")));
    }
    let laps = [desk.csv("fresh/laps.csv").0, desk.csv("fresh/final.csv").0].concat();
    let mean = |step: &str| {
        let times = Csv(laps.iter().filter(|lap| lap["step"] == step).cloned().collect()).numbers("race_time");
        times.iter().sum::<f64>() / times.len() as f64
    };
    let means = ["1", "2", "3"].map(mean);
    assert_close(&desk.csv("fresh/scores.csv").numbers("race_time"), &means, 1e-5, "race time");
    let pick = summary(&desk, "fresh")["recommended"]["step"].as_u64().unwrap() as usize;
    assert!(laps.len() == 3 * 8 + 40 && means.iter().all(|&time| time >= means[pick - 1]));
}

#[test]
fn a_hopeless_checkpoint_is_given_up_unless_the_starts_are_named() {
    let desk = desk_with(&[6]);
    desk.write("run/model_2.onnx", straight(0.5));
    desk.rename("run/model_2.onnx", "other/model_2.onnx");
    desk.copy("run/model_metadata.json", "other/model_metadata.json");
    for (options, laps) in [("--out few", [8.0, 2.0]), ("--starts 8 --out all", [8.0, 8.0])] {
        let printed = desk.ok(&format!("drive --model run --model other --track bean {options}")).stdout;
        assert_has(&printed, &["run/model_1.onnx, with", "clearly ahead of every other"]);
        assert_eq!(desk.csv(&format!("{}/scores.csv", options.rsplit(' ').next().unwrap())).numbers("laps"), laps);
    }
}

#[test]
fn a_league_has_a_final_on_the_track_that_its_runs_share_and_outlives_a_vanished_file() {
    use drceval::run::{LapOptions, League, Silent};
    let desk = desk_with(&[4, 6, 5]);
    desk.write("run/training_params.yaml", "WORLD_NAME: bean");
    let mut league = League::default();
    league.enter(drceval::source::Source::open(&desk.path("run"), &Default::default()).unwrap(), None).unwrap();
    desk.remove("run/model_3.onnx");
    let sheets = league.race(&LapOptions { budget: Some(16), ..LapOptions::default() }, &Silent).unwrap();
    assert_eq!(
        Vec::from_iter(sheets.iter().map(|sheet| (sheet.times.laps(), sheet.is_present()))),
        [(16, true), (16, true), (0, false)]
    );

    desk.ok("drive --model run/model_1.onnx --model run/model_2.onnx --budget 16 --out out");
    assert_eq!(desk.csv("out/final.csv").text("track"), ["bean"; 16]);
    assert_close(
        &desk.csv("out/scores.csv").numbers("race_time"),
        &[0, 1].map(|at| sheets[at].times.mean()),
        1e-6,
        "times",
    );
}

#[test]
fn every_kind_of_deepracer_model_drives_and_others_are_told_why_not() {
    let desk = Desk::driving();
    for kind in std::fs::read_dir(testdata("kinds")).unwrap().map(|entry| entry.unwrap().file_name()) {
        let kind = kind.to_str().unwrap();
        desk.ok(&format!("drive --model testdata/kinds/{kind}/model_1.pb {YARD} --starts 1 --out {kind}"));
        assert!(desk.csv(&format!("{kind}/laps.csv")).numbers("seconds")[0] > 1.0, "{kind}");
    }
    desk.write("bare/model_1.onnx", straight(0.5));
    desk.fails("drive --model bare --steering-angles 20,0,-20", &["no speeds"]);
    assert_has(&desk.ok("score --model bare --steering-angles 20,0,-20").stderr, &["There are no laps"]);
}

#[test]
fn archives_race_each_other() {
    let desk = Desk::driving();
    for kind in ["sac", "keras3-discrete"] {
        desk.ok(&format!("package --model testdata/kinds/{kind}/model_1.pb --out cars/{kind}.tar.gz"));
    }
    let printed = desk.ok(&format!("drive --model cars {YARD} --starts 2 --budget 4 --traces")).stdout;
    assert_has(&printed, &["sac.tar.gz", "keras3-discrete.tar.gz", "95% interval", "resets"]);
    assert_eq!(desk.names("drceval-results/race/traces"), ["keras3-discrete", "sac"]);
    assert_eq!(desk.names("cars").len(), 2);

    desk.write("cars/half.tar.gz", &desk.bytes("cars/sac.tar.gz")[..5000]);
    desk.fails(&format!("drive --model cars {YARD} --starts 1 --budget 0 --out again"), &["half.tar.gz"]);
    assert_eq!(desk.csv("again/laps.csv").text("checkpoint"), ["keras3-discrete.tar.gz", "sac.tar.gz"]);
}

#[test]
fn a_plateau_stops_a_run_that_drives_and_only_that() {
    let desk = desk_with(&[6]);
    let watch =
        "watch --model run --labels LABELS --track bean --starts 2 --until plateau --patience 2 --interval 0.02";
    let running = desk.start(&format!("{watch} --out out"));
    desk.wait(|| desk.steps("out") == [1]);
    let same_again = |step: u8| [desk.bytes("run/model_1.onnx"), vec![0x32, 1, b'0' + step]].concat();
    (2..=3).for_each(|step| desk.write(&format!("run/model_{step}.onnx"), same_again(step)));
    assert_eq!((desk.status_of(running), desk.steps("out")), (Some(0), vec![1, 2, 3]));
    assert_has(&desk.read("stdout"), &["Plateau: the 2 checkpoints since step 1"]);

    let mut desk = Desk::with_run(&[(1, 0.5)]);
    desk.drives = true;
    let running = desk.start(&format!("{watch} --out out"));
    desk.wait(|| desk.steps("out") == [1]);
    (2..=5).for_each(|step| desk.checkpoint(step, 0.5));
    desk.write("run/.finished", "");
    assert_eq!((desk.status_of(running), desk.steps("out").len()), (Some(1), 5));
    desk.fails("watch --model run --until plateau", &["--track NAME"]);
}

#[test]
fn the_trainers_best_is_kept_and_shown_beside_the_pick() {
    let desk = desk_with(&[1, 6]);
    desk.write("run/deepracer_checkpoints.json", r#"{"best_checkpoint": {"name": "1_Step-9.ckpt"}}"#);
    desk.write("run/.finished", "");
    let printed =
        desk.ok("watch --model run --labels LABELS --track bean --keep-best 1 --interval 0.02 --out out").stdout;
    assert_has(&printed, &["for your race: model_2.onnx", "The trainer's own best, model_1.onnx, has a race time"]);
    assert_eq!(desk.names("out/best"), ["model_1.onnx", "model_2.onnx", "model_metadata.json"]);
}

#[test]
fn a_damaged_world_is_named() {
    let texture = "meshes/yard/textures/paving.png";
    for (file, from, to) in [
        ("meshes/yard/yard.dae", "<p>", "<p>99 "),
        ("meshes/yard/yard.dae", "</COLLADA>", ""),
        ("models/yard/yard.sdf", "model://meshes", "model://../../meshes"),
        ("routes/yard.npy", "", ""),
        (texture, "", ""),
    ] {
        let desk = desk_with(&[1]);
        desk.copy(testdata("worlds"), "worlds");
        let path = format!("worlds/{file}");
        let damaged =
            if from.is_empty() { desk.bytes(&path)[..90].to_vec() } else { desk.read(&path).replace(from, to).into() };
        desk.write(&path, damaged);
        desk.fails("drive --model run --track yard --worlds worlds", &[file.rsplit('/').next().unwrap()]);
    }
}

/// Serves the test world on loopback, all but the files whose path holds `missing`.
fn serve_world(missing: &'static str) -> String {
    serve(move |head| {
        let path = head[0].split(' ').nth(1).unwrap();
        let body = if path.contains(missing) { None } else { std::fs::read(testdata(&format!("worlds{path}"))).ok() };
        body.map_or_else(|| reply("404 Not Found", "", b""), |body| reply("200 OK", "", &body))
    })
}

#[test]
fn a_world_is_fetched_whole_or_not_at_all() {
    let desk = desk_with(&[1]);
    desk.fails(&format!("tracks fetch yard --from {}", serve_world("routes")), &["yard.npy"]);
    assert!(!desk.ok("tracks").stdout.contains("yard"));
    let fetched = desk.ok(&format!("tracks fetch yard --from {}", serve_world("nothing")));
    assert_has(&(fetched.stdout + &fetched.stderr), &["paving.png", "Apache License"]);
    assert_has(&desk.ok("tracks").stdout, &["yard", "bean"]);
    desk.ok("drive --model run --track yard --starts 1 --out fetched");
    desk.ok(&format!("drive --model run {YARD} --starts 1 --out local"));
    assert!(desk.read("fetched/laps.csv") == desk.read("local/laps.csv"));
    desk.ok("drive --model run --track testdata/worlds/routes/yard.npy --starts 1 --out bare");
    assert_eq!(desk.csv("bare/laps.csv").text("track"), ["yard"]);
}

/// Saved laps are used again for as long as `sim::VERSION` stands. If these change, raise it, and pin the new ones.
#[test]
fn the_laps_of_this_version_of_the_simulator_are_pinned() {
    assert_eq!(drceval::sim::VERSION, 2);
    let desk = desk_with(&[3]);
    for (car, steps, resets, progress) in [
        ("classic", [171, 185, 192, 209], [2, 4, 3, 5], [64.516423, 17.971780, 36.176679, 42.610960]),
        ("classic-v5", [187, 189, 187, 186], [4, 4, 3, 2], [35.106631, 17.681618, 22.874371, 21.085755]),
        ("harmonic", [153, 190, 162, 165], [0, 3, 1, 1], [100.0, 48.488670, 24.348743, 25.022673]),
    ] {
        desk.ok(&format!("drive --model run --track wave --direction both --starts 2 --car {car} --out {car}"));
        let laps = desk.csv(&format!("{car}/laps.csv"));
        assert_eq!([laps.numbers("steps"), laps.numbers("resets")], [steps, resets].map(|some| some.map(f64::from)));
        assert_close(&laps.numbers("progress"), &progress, 1e-5, car);
    }
}

#[test]
fn a_fixed_latency_is_a_race_of_its_own_and_old_metadata_has_its_own_car() {
    let desk = desk_with(&[4]);
    let drive = |more: &str| {
        let printed =
            desk.ok(&format!("drive --model run --track bean --car harmonic --starts 4 --out out{more}")).stdout;
        (desk.csv("out/laps.csv").numbers("seconds"), printed)
    };
    let [drawn, fixed, again] = ["", " --latency 60", ""].map(drive);
    assert!(drawn.0 != fixed.0 && drawn.0 == again.0 && desk.names("out/earlier").len() == 2);
    assert_has(&fixed.1.replace('\n', " "), &["The latency is 60 ms"]);
    assert_has(&desk.run("drive --model run --latency 67").stderr, &["0..=66"]);

    // Version 1 takes wheels of 0.03 m for 0.1 m.
    let mut metadata = json(desk.path("run/model_metadata.json"));
    metadata["version"] = "1".into();
    desk.write("run/model_metadata.json", metadata.to_string());
    let ratio = drive("").0.iter().sum::<f64>() / drawn.0.iter().sum::<f64>();
    assert!((2.5..4.0).contains(&ratio), "{ratio}");
}

#[test]
fn fetching_waits_out_a_busy_server_goes_on_to_the_next_world_and_gets_each_generations_own() {
    let (desk, requests) = (desk_with(&[1]), std::sync::atomic::AtomicUsize::new(0));
    let server = serve(move |head| {
        let (commit, path) = head[0].split(' ').nth(1).unwrap()[1..].split_once('/').unwrap();
        match (
            requests.fetch_add(1, std::sync::atomic::Ordering::Relaxed),
            std::fs::read(testdata(&format!("worlds/{path}"))),
        ) {
            (2, _) => reply("429 Too Many Requests", "Retry-After: 0\r\n", b""),
            (4, _) => Vec::new(),
            (_, Ok(world)) if path.ends_with(".world") && commit.starts_with("01f5f01") => {
                let dark =
                    String::from_utf8(world).unwrap().replace("<ambient>", "<ambient>0 0 0 1</ambient><ambient>");
                reply("200 OK", "", dark.as_bytes())
            }
            (_, Ok(file)) => reply("200 OK", "", &file),
            (_, Err(_)) => reply("404 Not Found", "", b""),
        }
    });
    let command = format!("tracks fetch nowhere yard --from {server}/01f5f015fd852f952b351643898d4beb4f36494b");
    assert_has(&desk.fails(&command, &["could not fetch nowhere"]).stdout, &["Fetched yard"]);
    let is_as_local = |car: &str| {
        desk.ok(&format!("drive --model run --track yard --car {car} --starts 1 --out fetched-{car}"));
        desk.ok(&format!("drive --model run {YARD} --car {car} --starts 1 --out local-{car}"));
        desk.read(&format!("fetched-{car}/laps.csv")) == desk.read(&format!("local-{car}/laps.csv"))
    };
    assert_eq!(["classic", "harmonic"].map(is_as_local), [true, false]);
}
