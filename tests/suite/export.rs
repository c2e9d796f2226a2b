//! Using the pick: `export`, `package`, and what the verdict says of a file that is gone.

use crate::common::*;
use crate::laps::summary;
use crate::trainer::{PARTS, Trainer, in_folder, network};

const RACE: &str = "--model run --labels LABELS --starts 4 --budget 0";
const RESULTS: &str = "drceval-results/run";

/// With three checkpoints, of which the second is the fastest and the first the slowest.
fn trained() -> Desk {
    let desk = Desk::driving();
    let change = in_folder(&desk);
    let mut trainer = Trainer::start(&change);
    [1, 4, 10].into_iter().for_each(|part| trainer.save(part));
    trainer.report(false);
    trainer.put("model/.finished", "");
    drop(change);
    desk
}

#[test]
fn the_pick_becomes_a_model_folder_whose_pointers_name_it() {
    let desk = trained();
    desk.fails("export --model run --out pick", &["has no pick yet"]);
    let printed = desk.ok(&format!("watch {RACE} --interval 0.02")).stdout;
    assert!(printed.ends_with("Next: drceval export --model drceval-results/run --out pick\n"), "{printed}");
    desk.fails("export --model run --out run/pick", &["model's folder"]);
    desk.remove("run");
    for (model, out) in [(RESULTS, "pick"), ("run", "again")] {
        assert_has(
            &desk.ok(&format!("export --model {model} --out {out}")).stdout,
            &["s3 sync ./", "/run-step2-1", "dr-upload-model"],
        );
        let top = ["ip", "metrics", "model", "model_metadata.json", "reward_function.py", "training_params.yaml"];
        assert_eq!((desk.names(out), desk.names(&format!("{out}/model")).len()), (top.map(String::from).into(), 6));
        assert!(desk.bytes(&format!("{out}/model/model_2.onnx")) == network(4, 2));
        let marks = json(desk.path(out).join("model/deepracer_checkpoints.json"));
        assert_eq!([&marks["best_checkpoint"]["name"], &marks["last_checkpoint"]["name"]], ["2_Step-200.ckpt"; 2]);
        assert_eq!(desk.read(&format!("{out}/model/.coach_checkpoint")), "2_Step-200.ckpt");
    }
    desk.fails(&format!("export --model {RESULTS} --out pick"), &["not an empty folder"]);
    desk.fails(&format!("export --model {RESULTS} --checkpoint 9 --out nine"), &["no checkpoint of step 9"]);
}

#[test]
fn what_is_lacking_or_gone_is_named() {
    let desk = trained();
    desk.ok(&format!("score {RACE}"));
    desk.remove("run/reward_function.py");
    assert_has(&desk.ok("export --model run --checkpoint 1 --out one").stderr, &["It lacks reward_function.py."]);
    desk.remove("run/model/model_2.onnx");
    assert_has(&desk.ok("export --model run --out next").stderr, &["The pick, model_2.onnx, is gone. model_3.onnx is"]);
    desk.remove(&format!("run/model/3_Step-300.ckpt.{}", PARTS[1]));
    desk.fails("export --model run --out none", &["3_Step-300.ckpt.meta", "physical car"]);
    assert!(!desk.path("none").exists());

    let printed = desk.ok(&format!("score {RACE}")).stdout;
    assert_has(
        &printed,
        &["for your race: model_3.onnx", "model_2.onnx did better", "its file is gone", "physical car"],
    );
    assert_eq!(desk.csv(&format!("{RESULTS}/scores.csv")).text("available"), ["true", "false", "true"]);
    assert!(
        std::path::Path::new(summary(&desk, RESULTS)["recommended"]["file"].as_str().unwrap())
            .ends_with("run/model/model_3.onnx")
    );
}

#[test]
fn changing_the_speeds_does_not_rewrite_a_kept_checkpoint() {
    let desk = trained();
    let watch = format!("watch {RACE} --interval 0.02 --keep all");
    desk.ok(&watch);
    let before = desk.read("run/model/model_metadata.json");
    let after = before.replace("1.8", "1.7");
    desk.write("run/model/model_metadata.json", &after);
    desk.write("run/model/model_4.onnx", network(1, 4));
    desk.ok(&watch);
    assert_eq!(
        ["all", "all/run-2"].map(|folder| desk.read(&format!("{folder}/model_metadata.json"))),
        [before.clone(), after.clone()]
    );
    assert_has(&desk.ok("export --model run --checkpoint 2 --out saved").stderr, &["that it was saved with"]);
    assert_has(&desk.ok("export --model run --out raced").stderr, &["that it last raced with"]);
    assert_eq!(["saved", "raced"].map(|folder| desk.read(&format!("{folder}/model_metadata.json"))), [before, after]);
}

#[test]
fn ckpt_files_that_come_late_or_grow_are_added_and_another_trainings_are_not() {
    let desk = trained();
    let [index, meta, data] = PARTS.map(|part| format!("model/2_Step-200.ckpt.{part}"));
    [".finished", "2_Step-200.ckpt.index"].iter().for_each(|name| desk.remove(&format!("run/model/{name}")));
    desk.write(&format!("run/{data}"), &data[..5]);
    let watch = desk.start(&format!("watch {RACE} --interval 0.02"));
    desk.wait(|| desk.steps(RESULTS).len() == 3);
    desk.write(&format!("run/{meta}"), "the same name, and more bytes, from another training");
    [&index, &data].iter().for_each(|name| desk.write(&format!("run/{name}"), name));
    desk.write("run/model/.finished", "");
    assert_eq!(desk.status_of(watch), Some(0));
    desk.remove("run");
    desk.ok(&format!("export --model {RESULTS} --out pick"));
    assert!([index, meta, data].iter().all(|name| desk.read(&format!("pick/{name}")) == *name));
}

#[test]
fn package_takes_the_pick_from_a_results_folder_and_export_reads_an_archive() {
    let desk = Desk::new();
    desk.copy(testdata("kinds/sac"), "run");
    PARTS.iter().for_each(|part| desk.write(&format!("run/1_Step-9.ckpt.{part}"), part));
    let mut archive = tar::Builder::new(Vec::new());
    archive.append_dir_all("model", desk.path("run")).unwrap();
    desk.write("run.tar", archive.into_inner().unwrap());
    desk.ok("export --model run.tar --out pick");
    assert_eq!(desk.read("pick/model/1_Step-9.ckpt.meta"), "meta");

    desk.ok("score --model run --labels LABELS --out out");
    desk.ok("package --model out --out car.tar.gz");
    desk.ok("score --model car.tar.gz --labels LABELS --out packed");
    assert_eq!(desk.csv("packed/scores.csv").text("fingerprint"), desk.csv("out/scores.csv").text("fingerprint"));
}

#[test]
fn a_copy_of_a_run_that_is_still_in_place_gets_its_own_results() {
    let desk = Desk::with_run(&[(1, 0.4), (2, 0.5)]);
    desk.ok("score --model run --labels LABELS");
    desk.copy("run", "new-reward");
    desk.ok("score --model new-reward --labels LABELS");
    assert_eq!(desk.names("drceval-results"), ["new-reward", "run"]);
}

#[test]
fn a_copy_made_too_soon_is_completed_from_the_run() {
    let (desk, data) = (trained(), "model/2_Step-200.ckpt.data-00000-of-00001");
    desk.write(&format!("run/{data}"), &data[..3]);
    desk.remove("run/model/2_Step-200.ckpt.meta");
    desk.ok(&format!("watch {RACE} --interval 0.02"));
    desk.write("run/model/2_Step-200.ckpt.meta", "meta");
    desk.ok(&format!("watch {RACE} --interval 0.02"));
    assert_eq!(desk.read(&format!("{RESULTS}/best/2_Step-200.ckpt.meta")), "meta");
    desk.write(&format!("run/{data}"), data);
    desk.ok(&format!("export --model {RESULTS} --out pick"));
    assert_eq!(desk.read(&format!("pick/{data}")), data);

    desk.rename("run", "moved");
    desk.fails(&format!("export --model {RESULTS} --out moved/model/pick"), &["model's folder"]);
    desk.ok(&format!("export --model {RESULTS}/best/model_2.onnx --out copy"));
    assert_eq!(desk.read("copy/reward_function.py"), "# from step 1");
}
