//! An imitation trainer, with `.ckpt` files, late metrics and bursts, and what `watch` has to do behind it in real races.

use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;

use crate::common::*;
use crate::laps::summary;

pub const PARTS: [&str; 3] = ["index", "meta", "data-00000-of-00001"];
const WATCH: &str = "watch --model run --labels LABELS --out out --interval 0.02";

/// Writes a file of the run, or deletes it.
type Change<'a> = &'a dyn Fn(&str, Option<&[u8]>);

pub struct Trainer<'a> {
    change: Change<'a>,
    pub step: u64,
    /// The steps whose files are still there.
    left: Vec<u64>,
    best: Option<u64>,
}

/// Checkpoint `part` of the bundled run, in bytes that no other step has.
pub fn network(part: u64, step: u64) -> Vec<u8> {
    let bytes = std::fs::read(testdata(&format!("example-run/model_{part}.onnx"))).unwrap();
    [bytes, vec![0x32, 4], format!("{step:04}").into()].concat()
}

pub fn in_folder(desk: &Desk) -> impl Fn(&str, Option<&[u8]>) {
    |name, bytes| match bytes {
        Some(bytes) => desk.write(&format!("run/{name}"), bytes),
        None => desk.remove(&format!("run/{name}")),
    }
}

impl<'a> Trainer<'a> {
    pub fn start(change: Change<'a>) -> Self {
        let trainer = Self { change, step: 0, left: Vec::new(), best: None };
        change("model/model_metadata.json", Some(&std::fs::read(testdata("example-run/model_metadata.json")).unwrap()));
        trainer.put("ip/hyperparameters.json", "{}");
        trainer.put("training_params.yaml", "WORLD_NAME: bean");
        trainer.put("reward_function.py", "# from step 1");
        trainer
    }

    pub fn put(&self, name: &str, text: &str) {
        (self.change)(name, Some(text.as_bytes()));
    }

    /// One save in the real trainer's order. It keeps four checkpoints, its own best among them.
    pub fn save(&mut self, part: u64) {
        self.step += 1;
        let (step, ckpt) = (self.step, |step: u64| PARTS.map(|part| format!("model/{step}_Step-{step}00.ckpt.{part}")));
        ckpt(step).iter().for_each(|name| self.put(name, name));
        (self.change)(&format!("model/model_{step}.onnx"), Some(&network(part, step)));
        self.left.push(step);
        if self.left.len() > 4 {
            let old = self.left.remove(usize::from(self.best == Some(self.left[0])));
            ckpt(old)
                .into_iter()
                .chain([format!("model/model_{old}.onnx")])
                .for_each(|name| (self.change)(&name, None));
        }
    }

    /// Metrics come only after their checkpoints.
    pub fn report(&mut self, is_best: bool) {
        let row = |step: u64| serde_json::json!({ "episode": step, "trial": 1, "phase": "training", "completion_percentage": 50, "metric_time": step });
        self.put(
            "metrics/TrainingMetrics.json",
            &serde_json::json!({ "metrics": Vec::from_iter((1..=self.step).map(row)) }).to_string(),
        );
        let best = *self.best.insert(if is_best { self.step } else { self.best.unwrap_or(self.step) });
        self.put(
            "model/deepracer_checkpoints.json",
            &format!(r#"{{"best_checkpoint": {{"name": "{best}_Step-{best}00.ckpt"}}}}"#),
        );
    }
}

fn copies(desk: &Desk, folder: &str) -> Vec<u64> {
    let mut steps = Vec::from_iter(
        desk.names(folder).iter().filter_map(|name| name.strip_prefix("model_")?.strip_suffix(".onnx")?.parse().ok()),
    );
    steps.sort_unstable();
    steps
}

/// After every step the pick exists and can be exported as it was saved, and a following `score` agrees.
pub fn play_history(desk: &Desk, model: &str, change: Change, seed: u64) {
    let (mut rng, mut trainer) = (ChaCha8Rng::seed_from_u64(seed), Trainer::start(change));
    let options = format!("--model {model} --labels LABELS --starts 4 --budget 16 --out out");
    let (mut parts, mut rewards) = (vec![0], vec![1]);
    for _ in 0..6 {
        if trainer.step > 0 && rng.random_bool(0.3) {
            rewards.push(trainer.step + 1);
            trainer.put("reward_function.py", &format!("# from step {}", trainer.step + 1));
        }
        let watch = desk.start(&format!("watch {options} --keep-best 2 --interval 0.02 --until plateau"));
        desk.wait(|| desk.read("stderr").contains("Wa"));
        for _ in 0..[1, 1, 2, 6][rng.random_range(0..4)] {
            parts.push([1, 2, 3, 4, 7, 9, 10, 11, 16][rng.random_range(0..9)]);
            trainer.save(parts[parts.len() - 1]);
            // A burst outruns the racing, but not the copying.
            let copied = format!("-{}", trainer.step);
            desk.wait(|| {
                desk.names("out/.drceval/store").iter().any(|name| name.ends_with(&copied))
                    || desk.steps("out").contains(&trainer.step)
            });
        }
        trainer.report(rng.random_bool(0.4));
        trainer.put("model/.finished", "");
        assert_eq!(desk.status_of(watch), Some(1), "seed {seed}: {}", desk.read("stderr"));
        change("model/.finished", None);
        assert!(desk.steps("out").into_iter().eq(1..=trainer.step), "seed {seed}: {}", desk.read("stderr"));

        let (watched, table) = (summary(desk, "out"), desk.read("out/scores.csv"));
        let (pick, out) = (watched["recommended"]["step"].as_u64().unwrap(), format!("pick-{}", trainer.step));
        assert!(
            std::fs::read(watched["recommended"]["file"].as_str().unwrap()).unwrap()
                == network(parts[pick as usize], pick)
        );
        let times = desk.csv("out/scores.csv").numbers("race_time");
        assert!(
            times.iter().all(|&time| time > 0.97 * times[pick as usize - 1]),
            "seed {seed}: a faster one was lost\n{table}"
        );
        assert!(
            copies(desk, "out/best").len() <= 5
                && watched["plateau"]["waited"].as_u64() <= Some(trainer.step - rewards[rewards.len() - 1])
        );
        desk.ok(&format!("export --model out --out {out}"));
        let ckpt = format!("model/{pick}_Step-{pick}00.ckpt");
        assert!(PARTS.iter().all(|part| desk.read(&format!("{out}/{ckpt}.{part}")) == format!("{ckpt}.{part}")));
        assert_eq!(
            desk.read(&format!("{out}/reward_function.py")),
            format!("# from step {}", rewards.iter().rfind(|&&from| from <= pick).unwrap())
        );
        desk.ok(&format!("score {options}"));
        assert_eq!(
            (&summary(desk, "out")["recommended"], desk.read("out/scores.csv")),
            (&watched["recommended"], table),
            "seed {seed}"
        );
    }
}

#[test]
fn in_any_history_the_pick_can_be_exported() {
    for seed in 0..std::env::var("DRCEVAL_HISTORIES").map_or(2, |number| number.parse().unwrap()) {
        let desk = Desk::driving();
        play_history(&desk, "run", &in_folder(&desk), seed);
    }
}

#[test]
fn near_equals_are_raced_until_twice_the_number_asked_for_are_left() {
    let desk = Desk::driving();
    let change = in_folder(&desk);
    let mut trainer = Trainer::start(&change);
    [10, 4, 11, 16].into_iter().for_each(|part| trainer.save(part));
    (5..=8).for_each(|step| desk.write(&format!("run/model/model_{step}.onnx"), network(9, step)));
    trainer.put("model/.finished", "");
    desk.ok(&format!("{WATCH} --starts 2 --budget 0 --keep-best 1"));
    let kept = copies(&desk, "out/best");
    assert!(kept.len() <= 2 && kept.contains(&2), "{kept:?}");
}

#[test]
fn what_could_not_be_copied_is_named() {
    let desk = Desk::driving();
    let change = in_folder(&desk);
    let mut trainer = Trainer::start(&change);
    for saves in [2, 7] {
        (0..saves).for_each(|_| trainer.save(7));
        desk.ok(&format!("{WATCH} --starts 2 --budget 0 --max-backlog 0.0001 --idle-timeout 0.1"));
    }
    assert_eq!(desk.steps("out"), [1, 2, 6, 7, 8, 9]);
    (0..6).for_each(|_| trainer.save(7));
    let notes = desk.ok(&format!("{WATCH} --starts 2 --budget 0 --max-backlog 0.0001 --idle-timeout 0.1")).stderr;
    assert_has(&notes, &["Missed 2 steps", "10 to 11", "limit of 0.0001 GB"]);
}

#[test]
fn copies_that_a_killed_watch_had_not_raced_are_raced_by_the_next() {
    let desk = Desk::driving();
    let change = in_folder(&desk);
    let mut trainer = Trainer::start(&change);
    trainer.save(7);
    let watch = desk.start(&format!("{WATCH} --starts 1000"));
    for step in 1..=6 {
        desk.wait(|| desk.names("out/.drceval/store").len() == step);
        trainer.save(if step == 1 { 4 } else { 1 });
    }
    drop(watch);
    trainer.put("model/.finished", "");
    desk.ok(&format!("{WATCH} --budget 0"));
    assert_eq!((desk.steps("out").len(), summary(&desk, "out")["recommended"]["step"].as_u64()), (7, Some(2)));
}

/// Watches for a plateau while the trainer saves these. Gives the exit status.
fn watch_until_plateau(desk: &Desk, trainer: &mut Trainer, parts: &[u64]) -> Option<i32> {
    let mut watch = desk.start(&format!("{WATCH} --starts 1 --budget 0 --until plateau --patience 2"));
    desk.wait(|| {
        desk.read("stderr").contains("Wa") && (trainer.step == 0 || desk.read("stderr").contains("The track is"))
    });
    for &part in parts {
        trainer.save(part);
        desk.wait(|| {
            desk.read("stdout").contains(&format!("model_{}.onnx  race", trainer.step))
                || watch.0.try_wait().unwrap().is_some()
        });
    }
    trainer.put("model/.finished", "");
    let status = desk.status_of(watch);
    desk.remove("run/model/.finished");
    status
}

#[test]
fn a_plateau_rests_on_this_trainings_checkpoints_alone() {
    let desk = Desk::driving();
    let change = in_folder(&desk);
    let mut trainer = Trainer::start(&change);
    // One start is no reason to miss a gain.
    assert_eq!(watch_until_plateau(&desk, &mut trainer, &[8, 7, 4]), Some(1));
    assert_has(&desk.read("stdout"), &["model_2.onnx  race time", "clean  1 of 2 without a gain"]);
    // The count outlives a watch, but not a stop.
    assert_eq!(watch_until_plateau(&desk, &mut trainer, &[4, 4]), Some(0));
    assert_eq!(watch_until_plateau(&desk, &mut trainer, &[4, 4]), Some(1));
    trainer.put("reward_function.py", "# another");
    assert_eq!(watch_until_plateau(&desk, &mut trainer, &[4, 4]), Some(1));
    trainer.put("training_params.yaml", "WORLD_NAME: bean-wood");
    assert_eq!(watch_until_plateau(&desk, &mut trainer, &[4]), Some(1));
}

#[test]
fn a_plateau_counts_no_checkpoint_that_only_score_has_seen_and_waits_for_the_backlog() {
    let desk = Desk::driving();
    let change = in_folder(&desk);
    let mut trainer = Trainer::start(&change);
    (0..2).for_each(|_| trainer.save(8));
    desk.ok("score --model run --labels LABELS --laps --starts 1 --budget 0 --out out");
    assert_eq!(watch_until_plateau(&desk, &mut trainer, &[8, 8]), Some(1));

    let watch = desk.start(&format!("{WATCH} --starts 40 --budget 0 --until plateau --patience 2"));
    desk.wait(|| desk.read("stderr").contains("The track is"));
    for part in [8, 4] {
        trainer.save(part);
        desk.wait(|| desk.names("out/.drceval/store").iter().any(|name| name.ends_with(&format!("-{}", trainer.step))));
    }
    trainer.put("model/.finished", "");
    assert_eq!((desk.status_of(watch), summary(&desk, "out")["recommended"]["step"].as_u64()), (Some(1), Some(6)));
}

#[test]
fn racing_is_not_silence_and_a_deleted_results_folder_is_made_again() {
    let desk = Desk::driving();
    let change = in_folder(&desk);
    let mut trainer = Trainer::start(&change);
    trainer.save(4);
    let watch = desk.start(&format!("{WATCH} --starts 40 --budget 0 --idle-timeout 0.05"));
    desk.wait(|| !desk.names("out/.drceval/store").is_empty());
    trainer.save(7);
    assert_eq!((desk.status_of(watch), desk.steps("out")), (Some(0), vec![1, 2]));
    assert_has(&desk.read("out/report.html"), &["data-live", "model_2.onnx", "drceval export --model out"]);

    let watch = desk.start(&format!("{WATCH} --starts 2 --budget 0"));
    desk.wait(|| desk.read("stderr").contains("The track is"));
    desk.rename("out", "trash");
    trainer.save(1);
    trainer.put("model/.finished", "");
    assert_eq!((desk.status_of(watch), desk.steps("out")), (Some(0), vec![1, 2, 3]));
    assert_has(&desk.read("stderr"), &["The results folder was deleted"]);
}
