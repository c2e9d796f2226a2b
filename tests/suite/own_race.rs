//! The race that a run's files and DeepRacer-for-Cloud's shell ask for.

use crate::common::*;
use crate::laps::{desk_with, summary};

/// Drives one lap of each scenario. Gives those as "track direction car", and all that was printed.
fn race(desk: &Desk, options: &str) -> (Vec<String>, String) {
    let printed = desk.ok(format!("drive --model run --starts 1 --out out {options}").trim());
    let scenario = |lap: &std::collections::HashMap<String, String>| {
        format!("{} {} {}", lap["track"], lap["direction"], lap["car"])
    };
    (desk.csv("out/laps.csv").0.iter().map(scenario).collect(), printed.stdout + &printed.stderr)
}

fn desk(files: &[(&str, &str)], variables: &[(&'static str, &str)]) -> Desk {
    let mut desk = desk_with(&[6]);
    files.iter().for_each(|(name, text)| desk.write(&format!("run/{name}"), text));
    desk.variables = variables.iter().map(|&(name, value)| (name, value.into())).collect();
    desk
}

#[test]
fn a_run_races_on_its_own_track_or_says_how_to_get_it() {
    let desk = desk(&[], &[("DR_WORLD_NAME", "Oval_track")]);
    let (scenarios, printed) = race(&desk, "");
    assert_has(&printed, &["drceval tracks fetch Oval_track", "time, clean", "bean", "wave"]);
    assert_eq!((scenarios.len(), desk.csv("out/tracks.csv").numbers("laps")), (16, vec![4.0; 4]));
    desk.fails("watch --model run --until plateau", &["drceval tracks fetch Oval_track"]);

    desk.write("run/training_params.yaml", "WORLD_NAME: \"boot\"\nREVERSE_DIR: 'True'\n");
    for (options, scenario) in
        [("", "boot reverse"), ("--track Boot", "boot reverse"), ("--track bean", "bean forward")]
    {
        assert_eq!(race(&desk, options).0, [format!("{scenario} harmonic")]);
    }
    let settings = &summary(&desk, "out")["race"]["settings"];
    assert_eq!(["track", "direction", "car"].map(|name| &settings[name]["origin"]), ["flag", "default", "run"]);
    desk.fails("drive --model run --track reinvent_bsae", &["did you mean reinvent_base"]);
}

#[test]
fn the_clockwise_setting_names_a_world_and_a_way_round() {
    for (text, world) in [
        ("reInvent2019_track\nTRACK_DIRECTION_CLOCKWISE: true", "reInvent2019_track_cw"),
        ("2022_reinvent_champ\nTRACK_DIRECTION_CLOCKWISE: 'False'", "2022_reinvent_champ_ccw"),
        ("reInvent2019_track_cw\nTRACK_DIRECTION_CLOCKWISE: \"true\"", "reInvent2019_track_cw"),
    ] {
        let desk = desk(&[("training_params.yaml", &format!("WORLD_NAME: {text}"))], &[]);
        desk.fails("watch --model run --until plateau", &[&format!("tracks fetch {world}\n")]);
    }
    // bean's route runs anticlockwise.
    assert_eq!(
        race(&desk(&[("training_params.yaml", "WORLD_NAME: bean_cw")], &[]), "--track bean").0,
        ["bean reverse harmonic"]
    );
    let desk = desk(&[("training_params.yaml", "WORLD_NAME: bean\nTRACK_DIRECTION_CLOCKWISE: True")], &[]);
    let (scenarios, printed) = race(&desk, "--track bean");
    assert_eq!(scenarios, ["bean reverse harmonic"]);
    assert_has(&printed, &["bean (from --track), clockwise in reverse (from training_params.yaml)"]);
}

#[test]
fn every_workers_track_is_raced() {
    let (bean, boot) = ("WORLD_NAME: bean", "WORLD_NAME: boot\nREVERSE_DIR: true");
    let desk = desk(
        &[("training_params_2.yaml", boot), ("training_params_1.yaml", bean), ("training_params_3.yaml", bean)],
        &[],
    );
    assert_eq!(race(&desk, "").0, ["bean forward harmonic", "boot reverse harmonic"]);
    desk.write("run/training_params.yaml", "WORLD_NAME: wave\nALTERNATE_DRIVING_DIRECTION: 'true'");
    desk.write("run/training_params_backup.yaml", bean);
    assert_eq!(race(&desk, "").0, ["wave forward harmonic", "wave reverse harmonic"]);
}

#[test]
fn an_evaluation_gives_the_penalty_and_only_a_reverse_direction() {
    let penalty = |desk: &Desk| summary(desk, "out")["race"]["penalty"].as_f64().unwrap();
    let evaluation =
        "JOB_TYPE: EVALUATION\nWORLD_NAME: bean\nREVERSE_DIR: 'False'\nOFF_TRACK_PENALTY: '7.0'\nNUMBER_OF_TRIALS: '3'";
    let files =
        [("training_params.yaml", "WORLD_NAME: bean\nREVERSE_DIR: true"), ("evaluation_params.yaml", evaluation)];
    let from_file = desk(&files, &[("DR_EVAL_OFF_TRACK_PENALTY", "5.0")]);
    let (scenarios, printed) = race(&from_file, "");
    assert_eq!((scenarios, penalty(&from_file)), (vec!["bean reverse harmonic".into()], 7.0));
    assert_has(&printed, &["7 s (from evaluation_params.yaml)"]);

    let variables =
        [("DR_WORLD_NAME", "bean"), ("DR_EVAL_OFF_TRACK_PENALTY", "5.0"), ("DR_EVAL_REVERSE_DIRECTION", "True")];
    let mut from_shell = desk(&[], &variables);
    assert_eq!((race(&from_shell, "").0, penalty(&from_shell)), (vec!["bean reverse harmonic".into()], 5.0));
    from_shell.variables.push(("DR_LOCAL_S3_BUCKET", "bucket".into()));
    let (scenarios, printed) = race(&from_shell, "--track bean");
    assert_eq!((scenarios, penalty(&from_shell)), (vec!["bean forward harmonic".into()], 3.0));
    assert_has(&printed, &["are for the runs in s3://bucket"]);
}

#[test]
fn an_evaluations_file_in_place_of_the_trainings_is_a_guess() {
    let evaluation = "JOB_TYPE: EVALUATION\nWORLD_NAME: boot";
    let desk = desk(&[("training_params.yaml", evaluation)], &[]);
    assert_has(&race(&desk, "").1, &["boot", "a guess, from an evaluation's training_params.yaml", "adds 2 s"]);
    desk.fails("watch --model run --until plateau", &["--track NAME"]);
    desk.write("run/training_params.yaml", "JOB_TYPE: TRAINING\nWORLD_NAME: bean\nNUMBER_OF_OBSTACLES: 3");
    race(&desk, "");
    desk.write("run/training_params.yaml", evaluation);
    let (scenarios, printed) = race(&desk, "");
    assert_eq!(scenarios, ["bean forward harmonic"]);
    assert_has(&printed, &["last evaluated on boot", "3 evenly spread boxes"]);
}

#[test]
fn the_car_follows_the_metadata_and_the_simulator() {
    let header = "episode,steps,X,Y,tstamp,episode_status,pause_duration";
    let (old, new) = (format!("{header}\n"), format!("{header},obstacle_crash_counter,wall_clock\n"));
    let trace = "training-simtrace/0-iteration.csv";
    for (version, files, variables, car, said) in [
        ("5", &[][..], &[][..], "harmonic", "add --car classic-v5"),
        ("5", &[], &[("DR_SIMAPP_VERSION", "5.3.3-gpu")], "classic-v5", "from DR_SIMAPP_VERSION"),
        ("5", &[], &[("DR_ROBOMAKER_IMAGE", "5.2.2-cpu")], "classic-v5", "from DR_ROBOMAKER_IMAGE"),
        ("5", &[(trace, old.as_str())], &[("DR_SIMAPP_VERSION", "6.0.4")], "classic-v5", "from its traces"),
        ("5", &[(trace, new.as_str())], &[], "harmonic", "car (from its traces)"),
        ("4", &[], &[("DR_SIMAPP_VERSION", "6.0.4-gpu")], "harmonic", "unmeasured"),
        ("3", &[], &[], "classic", "a guess, from metadata version 3"),
    ] {
        let desk = desk(files, variables);
        desk.write(
            "run/model_metadata.json",
            desk.read("run/model_metadata.json").replace("\"6\"", &format!("\"{version}\"")),
        );
        let (scenarios, printed) = race(&desk, "--track bean");
        assert_eq!(scenarios, [format!("bean forward {car}")]);
        assert_has(&printed, &[said]);
    }
}

#[test]
fn a_setting_that_cannot_be_read_is_named() {
    let desk = desk(
        &[("training_params.yaml", "world_name: bean\nREVERSE_DIR: maybe"), ("evaluation_params.yaml", "a: [")],
        &[],
    );
    let (scenarios, printed) = race(&desk, "");
    assert_eq!(scenarios, ["bean forward harmonic"]);
    assert_has(
        &printed,
        &["REVERSE_DIR is `maybe` in training_params.yaml", "evaluation_params.yaml is not valid YAML"],
    );
}

#[test]
fn the_shell_outranks_an_evaluations_file_as_to_the_training() {
    let variables =
        [("DR_WORLD_NAME", "bean"), ("DR_TRAIN_REVERSE_DIRECTION", "True"), ("DR_RACE_TYPE", "OBJECT_AVOIDANCE")];
    let (scenarios, printed) = race(&desk(&[("evaluation_params.yaml", "WORLD_NAME: bean")], &variables), "");
    assert_eq!(scenarios, ["bean reverse harmonic"]);
    assert_has(&printed, &["6 randomly placed boxes"]);
}
