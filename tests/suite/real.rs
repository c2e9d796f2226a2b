//! Real checkpoints and frames, which belong to other people and are read in place from `DRCEVAL_DATA`.

use drceval::model::dialect::Description;

use crate::common::*;

/// A desk with the data linked as `data`.
fn desk() -> Desk {
    let (desk, data) = (Desk::new(), std::env::var_os("DRCEVAL_DATA").expect("DRCEVAL_DATA names the data folder"));
    #[cfg(unix)]
    std::os::unix::fs::symlink(data, desk.path("data")).unwrap();
    #[cfg(windows)]
    std::os::windows::fs::symlink_dir(data, desk.path("data")).unwrap();
    desk
}

/// The columns that start with `prefix`, in the order of another table's checkpoints and images.
fn in_order_of(predictions: &Csv, expected: &Csv, prefix: &str) -> Vec<f64> {
    let same = |ours: &std::collections::HashMap<String, String>| {
        let matches = |theirs: &&std::collections::HashMap<String, String>| {
            let stem = |name: &String| name.split('.').next().map(str::to_owned);
            theirs["image"] == ours["image"]
                && theirs.get("checkpoint").is_none_or(|name| stem(name) == stem(&ours["checkpoint"]))
        };
        expected.0.iter().find(matches).unwrap().clone()
    };
    Csv(predictions.0.iter().map(same).collect()).series(prefix)
}

#[test]
#[ignore = "needs real data and ONNX Runtime"]
fn the_real_run_gives_tensorflows_numbers() {
    let desk = desk();
    let expected = desk.csv("data/real-run/expected-probabilities.csv");
    for engine in ["rten", "ort"] {
        for model in ["real-onnx/model_15.onnx", "real-run"] {
            desk.ok(&format!(
                "score --model data/{model} --labels data/labelled-20/eval.csv --out {engine} --engine {engine}"
            ));
            let predictions = desk.csv(&format!("{engine}/predictions.csv"));
            assert_close(&predictions.series("out"), &in_order_of(&predictions, &expected, "p"), 1e-5, model);
        }
        let scores = desk.csv(&format!("{engine}/scores.csv"));
        assert_close(&scores.numbers("confidence"), &[0.275551, 0.421618, 0.387482], 2e-6, engine);
        assert_eq!(
            [scores.numbers("accuracy"), scores.numbers("balanced_accuracy")],
            [[0.65, 0.55, 0.5], [0.485714, 0.371429, 0.32381]]
        );
        let summary = json(desk.path(engine).join("summary.json"));
        assert_eq!(
            (summary["baseline"]["accuracy"].as_f64(), summary["recommended"]["tied"].as_array().unwrap().len()),
            (Some(0.7), 2)
        );
    }
}

#[test]
#[ignore = "needs real data and ONNX Runtime"]
fn every_kind_matches_on_real_frames() {
    let desk = desk();
    for kind in json(testdata("reference/kinds.json")).as_object().unwrap().keys() {
        for (format, engine) in [("pb", "rten"), ("pb", "ort"), ("onnx", "rten"), ("onnx", "ort")] {
            desk.ok(&format!("score --model data/model-kinds/{kind}/model_1.{format} --labels data/labelled-20 --out {kind} --engine {engine}"));
            let predictions = desk.csv(&format!("{kind}/predictions.csv"));
            let expected =
                in_order_of(&predictions, &desk.csv(&format!("data/model-kinds/{kind}/expected.csv")), "out");
            assert_close(&predictions.series("out"), &expected, 1e-4, &format!("{kind}.{format} on {engine}"));
        }
    }
}

#[test]
#[ignore = "needs real data"]
fn all_real_metadata_parses() {
    let desk = desk();
    let files = walkdir::WalkDir::new(desk.path("data/metadata"))
        .into_iter()
        .flatten()
        .filter(|file| drceval::files::has_extension(file.path(), &["json"]));
    assert_eq!(files.map(|file| Description::read(file.path()).unwrap()).collect::<Vec<_>>().len(), 26);
}

#[test]
#[ignore = "needs real data"]
fn a_real_model_reads_the_rendered_track() {
    let desk = desk();
    desk.ok("score --model data/real-run/model_15.pb --out out");
    let turns: Vec<_> = desk
        .csv("out/predictions.csv")
        .0
        .into_iter()
        .filter(|row| row["group"] == "reinvent" && row["label"] != "STRAIGHT")
        .collect();
    let share = turns.iter().filter(|row| row["predicted"] == row["label"]).count() as f64 / turns.len() as f64;
    assert!(share >= 0.7, "{share}");
}

#[test]
#[ignore = "needs real data"]
fn mirror_consistency_on_a_physical_track() {
    let desk = desk();
    desk.ok("score --model data/real-run --labels data/physical-frames --stress --out out");
    assert_close(&desk.csv("out/scores.csv").numbers("mirror_consistency"), &[0.94, 0.29, 0.35], 0.02, "mirror");
}

#[test]
#[ignore = "needs real data and ONNX Runtime"]
fn heat_maps_match_tensorflows_gradients() {
    let desk = desk();
    let expected = json(desk.path("data/real-run/expected-gradcam-model_15.json"));
    for options in [
        "real-run/model_15.pb --engine rten",
        "real-onnx/model_15.onnx --engine rten",
        "real-run/model_15.pb --engine ort",
    ] {
        desk.ok(&format!("explain --model data/{options} --labels data/labelled-20 --out out"));
        let maps = json(desk.path("out/maps.json"));
        for at in 0..20 {
            assert_eq!([&maps[at]["image"], &maps[at]["action"]], [&expected[at]["image"], &expected[at]["action"]]);
            assert!(
                correlation(&numbers(&maps[at]["map"]), &numbers(&expected[at]["map"])) >= 0.99,
                "{options}, frame {at}"
            );
        }
    }
}

#[test]
#[ignore = "needs real data and ONNX Runtime"]
fn the_published_cloned_policy_gives_onnx_runtimes_numbers() {
    let desk = desk();
    for engine in ["rten", "ort"] {
        desk.ok(&format!("score --model data/carracing/model.onnx --labels data/carracing/labels.csv --out out --lambda 0.5 --engine {engine}"));
        assert_close(
            &desk.csv("out/predictions.csv").series("out"),
            &desk.csv("data/carracing/expected.csv").series("out"),
            1e-4,
            engine,
        );
        let columns =
            ["steer_exact", "accuracy", "confidence", "steer_loss", "accelerate_exact", "accelerate_loss", "loss"];
        let expected = [0.695833, 0.847917, 0.829342, 0.607353, 0.595833, 1.050196, 0.607353 + 0.525098];
        assert_close(&columns.map(|column| desk.csv("out/scores.csv").numbers(column)[0]), &expected, 3e-6, engine);
    }
    desk.ok("report out --out page.html");
    assert_has(&desk.read("page.html"), &["class=\"heat\"", "Accelerate accuracy"]);
}

#[test]
#[ignore = "needs real data"]
fn real_training_metrics_land_on_their_checkpoints() {
    let desk = desk();
    for (run, workers, each) in [("one-worker", 1, 20.0), ("three-workers", 3, 10.0)] {
        desk.copy(format!("data/training-metrics/{run}"), &format!("{run}/metrics"));
        desk.write(&format!("{run}/model_metadata.json"), METADATA);
        [0, 5].iter().for_each(|step| desk.write(&format!("{run}/model/model_{step}.onnx"), straight(0.5)));
        desk.ok(&format!("score --model {run} --labels LABELS --out drceval-results/{run}"));

        let files = ["", "_1", "_2"]
            .into_iter()
            .take(workers)
            .map(|suffix| json(desk.path(&format!("{run}/metrics/TrainingMetrics{suffix}.json"))));
        let rows: Vec<_> = files.flat_map(|file| file["metrics"].as_array().unwrap().clone()).collect();
        for phase in ["training", "evaluation"] {
            let sixth = rows.iter().filter(|row| {
                row["phase"] == phase && (5.0 * each + 1.0..=6.0 * each).contains(&numbers(&row["episode"])[0])
            });
            let laps: Vec<f64> = sixth.flat_map(|row| numbers(&row["completion_percentage"])).collect();
            let found =
                desk.csv(&format!("drceval-results/{run}/scores.csv")).numbers(&format!("{phase}_completion"))[1];
            assert_close(&[found], &[laps.iter().sum::<f64>() / laps.len() as f64], 1e-6, run);
        }
    }
}

#[test]
#[ignore = "needs real data"]
fn laps_pick_what_gazebo_does_for_each_car() {
    let mut desk = desk();
    desk.drives = true;
    let pick = |car: &str| {
        desk.ok(&format!(
            "score --model data/real-run --track reinvent_base --worlds data/worlds --car {car} --out {car}"
        ));
        json(desk.path(car).join("summary.json"))["recommended"].clone()
    };
    assert_eq!(pick("classic")["step"], 48);
    assert_eq!(pick("harmonic")["step"], 15);
}

#[test]
#[ignore = "needs real data"]
fn the_plateau_rule_on_real_training_curves() {
    let desk = desk();
    for (name, files, episodes) in [("one-worker", &[""][..], 20), ("three-workers", &["", "_1", "_2"], 10)] {
        // For each iteration: seconds driven, laps' worth covered, and episodes that ended early.
        let mut sums = std::collections::BTreeMap::<u64, [f64; 3]>::new();
        for file in files {
            let metrics = json(desk.path(&format!("data/training-metrics/{name}/TrainingMetrics{file}.json")));
            for row in metrics["metrics"].as_array().unwrap() {
                let [time, completion] =
                    ["elapsed_time_in_milliseconds", "completion_percentage"].map(|key| numbers(&row[key])[0]);
                let sum = sums.entry((row["episode"].as_u64().unwrap() - 1) / episodes).or_default();
                *sum = [sum[0] + time / 1000.0, sum[1] + completion / 100.0, sum[2] + f64::from(completion < 100.0)];
            }
        }
        let skills: Vec<_> = sums.values().map(|[seconds, laps, faults]| (seconds / laps, faults / laps)).collect();
        let [_, loss, _] = crate::plateau::study(&format!("{name}, {} iterations", skills.len()), |_| skills.clone());
        assert!(loss < 0.05, "{name}");
    }
}
