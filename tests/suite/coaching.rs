//! Where the time goes, the one answer that laps give, and comparing runs by them.

use crate::common::*;
use crate::laps::{desk_with, summary};

#[test]
fn the_sections_account_for_every_reset_and_for_a_flying_laps_time() {
    let desk = desk_with(&[2, 3]);
    let printed = desk.ok("drive --model run --track wave --race total:12 --starts 2 --budget 0 --out out").stdout;
    let (summary, resets) = (summary(&desk, "out"), desk.csv("out/resets.csv"));
    let (pick, sections) =
        (&summary["recommended"]["checkpoint"], summary["coaching"]["circuits"][0]["sections"].as_array().unwrap());
    let all = |key: &str| Vec::from_iter(sections.iter().map(|section| section[key].as_f64().unwrap()));
    let own = Vec::from_iter(
        resets.0.iter().filter(|row| *pick == row["checkpoint"]).map(|row| row["waypoint"].parse::<f64>().unwrap()),
    );
    assert!(!own.is_empty() && all("resets").iter().sum::<f64>() == own.len() as f64);
    let laps = desk.csv("out/laps.csv");
    let flying = laps
        .0
        .iter()
        .filter(|row| *pick == row["checkpoint"] && row["lap"] != "1")
        .map(|row| row["race_time"].parse::<f64>().unwrap());
    assert_close(&[all("time").iter().sum()], &[flying.sum::<f64>() / 22.0], 0.4, "a lap's time");

    let worst = &sections[(0..sections.len()).max_by(|&a, &b| all("cost")[a].total_cmp(&all("cost")[b])).unwrap()];
    let [first, last] = numbers(&worst["waypoints"])[..] else { panic!("{worst}") };
    assert_has(&printed, &[&format!("waypoints {first}–{last}, costs it most")]);
    assert!(own.iter().filter(|at| (first..=last).contains(at)).count() as f64 >= worst["resets"].as_f64().unwrap());
    let shares =
        summary["coaching"]["actions"].as_array().unwrap().iter().map(|action| action["share"].as_f64().unwrap());
    assert_close(&[shares.sum()], &[1.0], 1e-5, "the actions' shares");
}

#[test]
fn what_qualifies_the_pick_is_in_the_verdict_and_only_own_frames_name_a_second_winner() {
    let desk = desk_with(&[1, 6]);
    desk.write("run/model_3.onnx", "not a model");
    let printed = desk.run("score --model run --track bean --budget 0 --out out").stdout;
    assert_has(&printed, &["did not have to beat model_3.onnx", "Keep training", "rossover"]);
    assert!(!printed.contains("Best on these frames") && !printed.contains("Baseline"), "{printed}");
    assert_has(
        &desk.run("score --model run --labels LABELS --track bean --budget 0 --out own").stdout,
        &["Best on these frames"],
    );

    desk.remove("run/model_2.onnx");
    desk.ok("report out --out page.html");
    let page = desk.read("page.html");
    let (verdict, rest) = page.split_once("Where the time goes").unwrap();
    assert_has(verdict, &["the file of model_2.onnx has gone", "did not have to beat model_3.onnx"]);
    assert!(
        !verdict.contains("drceval package")
            && rest.contains("class=\"player\"")
            && rest.contains("heat maps are left out")
    );
    let fingerprint = desk.csv("out/scores.csv").text("fingerprint")[0].to_owned();
    assert!(page.find(&fingerprint) > page.find("<details>"));
}

#[test]
fn laps_that_cannot_be_drawn_again_are_explained() {
    let desk = desk_with(&[6]);
    desk.copy(testdata("worlds"), "worlds");
    desk.ok("drive --model run --track yard --worlds worlds --starts 2 --out out");
    desk.remove("worlds");
    assert_has(&desk.ok("report out --out page.html").stderr, &["drawn from the laps are left out", "yard"]);
    assert_has(&desk.read("page.html"), &["Every corner and straight", "class=\"track\""]);
}

#[test]
fn runs_are_compared_by_laps_and_only_in_one_race() {
    let desk = desk_with(&[]);
    for (name, step) in [("slow", 1), ("fast", 6)] {
        desk.copy("run", name);
        desk.copy(testdata(&format!("example-run/model_{step}.onnx")), &format!("{name}/model_1.onnx"));
        desk.ok(&format!("score --model {name} --track bean --starts 16 --out {name}-bean"));
    }
    let printed = desk.ok("report slow-bean fast-bean --out page.html").stdout;
    assert!(printed.starts_with("fast beats slow") && !printed.contains("frames"), "{printed}");

    desk.ok("drive --model fast --track boot --starts 2 --out fast-boot");
    let printed = desk.ok("report slow-bean fast-boot --out page.html").stdout;
    assert!(printed.starts_with("These runs did not drive the same race"), "{printed}");
    assert!(!desk.read("page.html").split("<h3>").next().unwrap().contains("<table"));
    let command = printed.lines().find_map(|line| line.strip_prefix("drceval ")).unwrap();
    assert_has(&desk.ok(&format!("{command} --budget 0")).stdout, &["for your race: fast/model_1.onnx", "on bean"]);
}

#[test]
fn archives_of_one_name_take_their_folders_names() {
    let desk = Desk::driving();
    for (folder, kind) in [("ada/out", "sac"), ("ben/out", "keras3-discrete")] {
        desk.ok(&format!("package --model testdata/kinds/{kind}/model_1.pb --out {folder}/model.tar.gz"));
    }
    desk.ok(
        "drive --model ada/out/model.tar.gz --model ben/out/model.tar.gz --track bean --starts 2 --budget 0 --out out",
    );
    assert_eq!(desk.csv("out/scores.csv").text("checkpoint"), ["ada/out/model.tar.gz", "ben/out/model.tar.gz"]);
    desk.ok("plot out --out league.svg");
    assert_has(&desk.read("league.svg"), &["ada/out/model.tar.gz", "2 laps", "classic", "95% interval"]);
}

#[test]
fn a_drive_knows_its_frames_by_their_pixels() {
    let desk = desk_with(&[1, 2, 3, 4, 5]);
    desk.ok("frames --track bean --per-look 30 --out set");
    desk.write(
        "set/eval.csv",
        (0..30).fold("image,label,episode\n".to_owned(), |rows, at| format!("{rows}{at:04}.png,,a\n")),
    );
    desk.ok("score --model run --labels set --stress --out out");
    // Each picture, with the steering that is given for it.
    let pairs = || {
        desk.ok("report out --out page.html");
        let page = desk.read("page.html");
        let between =
            |text: &str, from: &str, to: &str| text.split_once(from).unwrap().1.split_once(to).unwrap().0.to_owned();
        let figures = page.split("<figure data-x").skip(1);
        let pairs = figures.map(|figure| (between(figure, "src=\"", "\""), between(figure, ": model", "</b>")));
        (std::collections::BTreeSet::from_iter(pairs), page)
    };
    let (before, page) = pairs();
    assert!(before.len() == 30 && page.contains("━ model_5.onnx") && !page.contains("━ model_1.onnx"));
    for (from, to) in [("0000", "spare"), ("0001", "0000"), ("0002", "0001"), ("spare", "0002")] {
        desk.rename(&format!("set/{from}.png"), &format!("set/{to}.png"));
    }
    assert!(pairs().0 == before);
    desk.write("set/0007.png", png(&image::RgbImage::new(160, 120)));
    let (after, page) = pairs();
    assert!(after.len() == 29 && after.is_subset(&before) && page.contains("leaves out 1 frame that changed"));
}

#[test]
fn only_drcevals_own_pages_and_pictures_are_replaced() {
    let desk = desk_with(&[1]);
    desk.ok("score --model run --labels LABELS --out out");
    desk.backdate("out/summary.json", 60 * 24 * 400);
    desk.write("mine.html", "<p>Mine</p>");
    desk.fails("report out --out mine.html", &["mine.html", "would be lost"]);
    (0..2).for_each(|_| drop(desk.ok("report out --out page.html")));
    assert_has(
        &desk.read("page.html"),
        &[&format!("Scored on {}", summary(&desk, "out")["scored_on"].as_str().unwrap())],
    );

    desk.ok("explain --model run/model_1.onnx --labels LABELS --out maps");
    desk.write("maps/my-map.png", png(&image::RgbImage::new(2, 2)));
    desk.ok("frames --track bean --per-look 2 --out few");
    desk.ok("explain --model run/model_1.onnx --labels few --out maps");
    assert_eq!(desk.names("maps"), ["0001-0000-map.png", "0002-0001-map.png", "index.html", "maps.json", "my-map.png"]);
}
