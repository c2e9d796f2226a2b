//! Other tools' datasets, importing, and sets that are partly labelled. tests/recordings.py has videos and bags.

use serde_json::json;

use crate::common::*;

/// With the plain frames `{folder}/0.png` to `5.png`, each lighter than the last.
fn desk_with_frames(folder: &str) -> Desk {
    let desk = Desk::with_run(&[(1, 0.5)]);
    for at in 0..6 {
        desk.write(
            &format!("{folder}/{at}.png"),
            png(&image::RgbImage::from_pixel(160, 120, image::Rgb([40 * at; 3]))),
        );
    }
    desk
}

/// A letter for each frame, which is the same whether the source is scored as it is or imported first.
fn labels(desk: &Desk, source: &str) -> String {
    let letters = |table: &str| {
        String::from_iter(desk.csv(table).text("label").iter().map(|label| label.chars().next().unwrap_or('-')))
    };
    desk.ok(&format!("score --model run --labels {source} --out scored"));
    desk.ok(&format!("import {source} --out imported"));
    let (scored, imported) = (letters("scored/predictions.csv"), letters("imported/eval.csv"));
    assert_eq!(scored, imported, "{source}");
    desk.remove("imported");
    scored
}

const ANGLES: [f64; 6] = [-0.6, 0.02, 0.6, 0.15, -0.3, 0.9];

#[test]
fn a_tub_of_either_version_gives_its_drivers_steering_without_deleted_records() {
    let record = |at: usize| json!({"_index": at, "cam/image_array": format!("{at}.png"), "user/angle": ANGLES[at], "user/mode": if at == 5 { "local" } else { "user" }});
    let desk = desk_with_frames("tub/images");
    desk.write(
        "tub/catalog_0.catalog",
        String::from_iter((0..6).map(|at| format!("{}\n", record(at)))) + "{\"_index\": 6, \"cam/im",
    );
    desk.write("tub/manifest.json", "[\"cam/image_array\"]\n{}\n{\"deleted_indexes\": [4]}\n");
    assert_eq!(labels(&desk, "tub"), "LSR--");

    let desk = desk_with_frames("data/tub_1");
    (0..6).for_each(|at| desk.write(&format!("data/tub_1/record_{}.json", at + 8), record(at).to_string()));
    desk.write("data/tub_1/exclude.json", "[8]");
    assert_eq!(labels(&desk, "data"), "SR-L-");
    for damaged in ["[8, 1", ""] {
        desk.write("data/tub_1/exclude.json", damaged);
        desk.fails("import data --out out", &["exclude.json", "damaged"]);
    }
}

#[test]
fn a_tub_is_read_past_a_power_cut_and_by_any_name_of_the_drivers_steering() {
    let desk = desk_with_frames("tub/images");
    for (key, expected) in [("user/steering", "LRL"), ("steering", "LRL"), ("angle", "LRL"), ("pilot/angle", "---")] {
        let record = |at: usize| json!({"_index": at, "cam/image_array": format!("{at}.png"), key: ANGLES[at]});
        desk.write(
            "tub/catalog_0.catalog",
            format!("{}\n\0\0\0\n{}\n{{\"_in{}\n{}\n", record(0), record(2), record(3), record(4)),
        );
        assert_has(&desk.ok("import tub --out set").stderr, &["2 damaged records"]);
        assert_eq!(
            Vec::from_iter(
                desk.csv("set/eval.csv").text("label").into_iter().map(|label| label.get(..1).unwrap_or("-"))
            )
            .concat(),
            expected
        );
        desk.remove("set");
    }
}

#[test]
fn exports_find_pictures_that_their_tool_renamed_and_are_never_passed_over_in_silence() {
    let desk = desk_with_frames("all");
    desk.copy("all/0.png", "cvat/images/Train/frame_000000.PNG");
    desk.copy("all/1.png", "cvat/images/Test/frame_000000.PNG");
    let image =
        |subset, class| format!(r#"<image name="frame_000000" subset="{subset}"><tag label="{class}"/></image>"#);
    desk.write(
        "cvat/annotations.xml",
        format!("<annotations>{}{}</annotations>", image("Train", "left"), image("Test", "right")),
    );
    assert_eq!(labels(&desk, "cvat"), "LR");

    desk.copy("all/0.png", "studio/my floor (1).png");
    let task = json!({"image": "/data/upload/1/0a1b2c3d-my_floor_1.png", "choice": "Right"});
    desk.write("studio/project-1.json", format!("[{task}]"));
    assert_eq!(labels(&desk, "studio"), "R");
    let others = json!([{"image": "my floor (1).png", "choice": "Left"}, {"image": "/data/b.webp", "choice": "Left"}]);
    desk.write("studio/project-2.json", others.to_string());
    let finished = desk.ok("import studio --out both");
    assert_has(&(finished.stderr + &finished.stdout), &["Left out 1 frame", "b.webp", "added 1 frame, 0 of them"]);
    desk.remove("studio/project-2.json");
    desk.write("studio/project-1.json", format!("[{task},\n]"));
    desk.fails("import studio --out out", &["project-1.json", "trailing comma", "line 2"]);
    desk.write("studio/project-1.json", r#"{"images": [], "annotations": []}"#);
    assert_has(&desk.ok("import studio --out out").stderr, &["No labels were read from project-1.json"]);
    desk.write("cvat/annotations.xml", format!("<annotations>{}</annotations>", "<a/>".repeat(5_000_000)));
    desk.fails("import cvat --out out", &["annotations.xml", "limit"]);
}

#[test]
fn importing_again_mends_what_is_missing_and_leaves_a_cleared_label_clear() {
    let desk = desk_with_frames("drive");
    desk.ok("import drive --out set");
    let column = |name| Vec::from_iter(desk.csv("set/eval.csv").text(name).into_iter().map(String::from));
    let images = column("image");
    // What a kill leaves.
    ["eval.csv", &images[0], &images[4], &images[5]].iter().for_each(|file| desk.remove(&format!("set/{file}")));
    assert_has(&desk.ok("import drive --out set").stdout, &["added 3 frames"]);
    let episodes = column("episode");
    assert_eq!((&episodes, &column("image")), (&vec![episodes[0].clone(); 6], &images));

    desk.write("drive/eval.csv", "image,label\n1.png,LEFT\n2.png,RIGHT\n");
    assert_has(&desk.ok("import drive --out set").stderr, &["gave a label to 2 frames"]);
    let cleared = desk.read("set/eval.csv").replace("LEFT", "");
    desk.write("set/eval.csv", &cleared);
    desk.remove(&format!("set/{}", images[2]));
    assert_has(&desk.ok("import drive/eval.csv --out set").stderr, &["gave back 1 frame"]);
    assert!(desk.read("set/eval.csv") == cleared && desk.path("set").join(&images[2]).exists());
    desk.remove("set/eval.csv");
    assert_has(&desk.ok("import drive --out set").stderr, &["gave a label to 2 frames"]);
}

#[test]
fn a_udacity_log_is_read_with_the_paths_of_another_machine() {
    let desk = desk_with_frames("drive/IMG");
    let rows =
        String::from_iter((0..6).map(|at| format!("C:\\me\\IMG\\{at}.png, l.png, r.png, {}, 1, 0, 30\n", ANGLES[at])));
    for header in ["", "center,left,right,steering,throttle,brake,speed\n"] {
        desk.write("drive/driving_log.csv", header.to_owned() + &rows);
        assert_eq!([labels(&desk, "drive"), labels(&desk, "drive/driving_log.csv")], ["LSR-LR"; 2]);
    }
    let moved = String::from_iter((0..6).map(|at| format!("1,{},{at}.png,dim\n", ANGLES[at])));
    desk.write("drive/driving_log.csv", "throttle,Steering,center,note\n".to_owned() + &moved);
    assert_eq!(labels(&desk, "drive"), "LSR-LR");
    desk.write("drive/driving_log.csv", rows.replace("0.6", "0,6"));
    desk.fails("import drive --out out", &["line 1", "commas"]);
}

#[test]
fn labelling_tools_exports_give_what_people_chose() {
    let desk = desk_with_frames("set/images");
    let choice =
        |class: &str, cancelled: bool| json!({"was_cancelled": cancelled, "result": [{"value": {"choices": [class]}}]});
    let tasks = [
        vec![choice("Left", false)],
        vec![choice("Left", true), choice("right", false)],
        vec![choice("Left", false), choice("Right", false)],
        vec![],
    ];
    let task = |(at, annotations)| json!({"data": {"image": format!("/data/upload/1/0a1b2c3d-{at}.png")}, "annotations": annotations, "predictions": [choice("Left", false)]});
    desk.write("set/project.json", json!(Vec::from_iter(tasks.iter().enumerate().map(task))).to_string());
    desk.write(
        "set/short.csv",
        "annotation_id,choice,image\n1,Forward,/data/local-files/?d=x%2Fimages%2F0.png\n2,Left,/data/upload/1/5.png\n",
    );
    desk.write(
        "set/annotations.xml",
        r#"<annotations><image name="0.png"><tag label="right"/></image><image name="1.png"/></annotations>"#,
    );
    desk.write(
        "set/images/_classes.csv",
        "filename, left, right, straight\n0.png, 0, 1, 0\n1.png, 0, 0, 1\n2.png, 1, 1, 0\n",
    );
    let sources = ["set/project.json", "set/short.csv", "set/annotations.xml", "set"];
    assert_eq!(sources.map(|source| labels(&desk, source)), ["LR--", "SL", "R-", "RS-"]);
    desk.write("set/annotations.xml", r#"<annotations><image name="0.png"><tag label="cat"/></image></annotations>"#);
    desk.fails("import set/annotations.xml --out out", &["`cat`"]);
}

#[test]
fn importing_again_adds_what_is_new_and_keeps_every_label_and_column() {
    let desk = desk_with_frames("=photos");
    desk.copy("=photos/2.png", "=photos/2b.png");
    assert_has(&desk.ok("import =photos --out set").stdout, &["added 6 frames", "1 near-duplicate"]);
    let edited = desk.read("set/eval.csv").replacen(",,", ",left,", 1).replace('\n', ",mine\r\n").replace(',', ";");
    desk.write("set/eval.csv", format!("\u{feff}My floor\r\n{edited}"));
    let before = desk.read("set/eval.csv");
    // The top third is dark, and only a crop from the bottom loses all of it.
    desk.write(
        "=photos/0a.png",
        png(&image::RgbImage::from_fn(400, 600, |_, y| image::Rgb([if y < 200 { 0 } else { 250 }; 3]))),
    );
    assert_has(&desk.ok("import =photos --out set --crop bottom").stdout, &["added 1 frame,", "6 were there already"]);
    let added = desk.read("set/eval.csv").strip_prefix(&before).unwrap().to_owned();
    assert!(added.ends_with(";;photos-2;photos-2\r\n"), "{added}");
    let frame = image::open(desk.path("set").join(added.split(';').next().unwrap())).unwrap().into_rgb8();
    assert!(frame.dimensions() == (160, 120) && frame.iter().all(|&level| level == 250));
    assert_has(&desk.ok("score --model run --labels set").stderr, &["leave out 6 frames with no label"]);
    desk.fails("score --model run --labels phone.mp4", &["drceval import phone.mp4"]);
    desk.write("phone.mp4", "");
    let desk = Desk { variables: vec![("PATH", "/nowhere".into())], ..desk };
    desk.fails("import phone.mp4 --out set", &["needs ffmpeg"]);
}

#[test]
fn a_partly_labelled_set_scores_its_labels_and_stresses_all_of_it() {
    let desk = desk_with_frames("set");
    desk.write("run/model_1.onnx", Kernel::start(0).skilled(10));
    let score = |rows: &str| {
        desk.write("set/eval.csv", format!("image,label\n{rows}"));
        desk.ok("score --model run --labels set --stress --out out");
        let scores = desk.csv("out/scores.csv");
        [["frames", "confidence", "accuracy"], ["mirror_consistency", "stress_consistency", "step"]]
            .map(|names| names.map(|name| scores.text(name)[0].to_owned()))
    };
    let [labelled, partly, none] =
        ["1.png,L\n5.png,S\n", "0.png,\n1.png,L\n3.png\n5.png,S\n", "0.png,\n1.png,\n3.png,\n5.png,\n"].map(score);
    assert_eq!((&partly[0], &partly[1], partly[0][2].as_str()), (&labelled[0], &none[1], "0.750000"));
    assert_ne!(partly[1], labelled[1]);
}

#[test]
fn ticks_and_several_choices_are_labels_however_they_are_spelt() {
    let desk = desk_with_frames("set");
    desk.write("set/_classes.csv", "left,filename,right\n1.0,0.png,0\nFALSE,1.png,TRUE\n");
    assert_eq!(labels(&desk, "set"), "LR");
    desk.write("set/_classes.csv", "left,filename,right\nmaybe,0.png,0\n");
    desk.fails("import set --out frames", &["line 2", "maybe"]);
    desk.remove("set/_classes.csv");
    desk.write("set/min.json", json!([{"image": "0.png", "choice": {"choices": ["Left", "Blurry"]}}]).to_string());
    assert_eq!(labels(&desk, "set"), "L");
}

#[test]
fn importing_keeps_a_folders_own_labels_and_the_sources_groups_and_skips_a_damaged_picture() {
    let desk = desk_with_frames("new");
    desk.copy("new/5.png", "floor/right/a.png");
    desk.write("new/1.png", "");
    desk.write("new/eval.csv", "image,label,group\n0.png,LEFT,shade\n1.png,LEFT,sun\n");
    assert_has(&desk.ok("import new --out floor").stderr, &["Left out 1 frame", "1.png"]);
    let table = desk.csv("floor/eval.csv");
    assert_eq!((table.text("label"), table.text("group")), (vec!["RIGHT", "LEFT"], vec!["right", "shade"]));
}
