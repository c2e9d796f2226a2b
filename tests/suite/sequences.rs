//! Plays random histories against a simple model of what must hold: no row or only copy is lost, and no two runs mix.

use std::collections::{BTreeMap, BTreeSet};

use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;

use crate::common::*;

#[derive(Clone)]
struct Written {
    step: u64,
    skill: u64,
    kernel: Kernel,
    /// The numbers of every checkpoint that it descends from, and its own.
    line: BTreeSet<usize>,
}

struct History {
    desk: Desk,
    rng: ChaCha8Rng,
    log: Vec<String>,
    written: Vec<Written>,
    /// What the trainer goes on from.
    head: Option<usize>,
    folder: String,
    /// By step.
    on_disk: BTreeMap<u64, usize>,
    /// Every checkpoint that has had a row.
    scored: BTreeSet<usize>,
    /// The rows of the last table, while nothing has happened that may part the trainer from them.
    owed: BTreeSet<usize>,
    relabelled: bool,
    straight_within: u64,
}

impl History {
    /// Each checkpoint's STRAIGHT logit is raised by a hair that its number decides, so that its rows can be traced.
    fn bytes(&self, number: usize) -> Vec<u8> {
        let Written { kernel, skill, .. } = &self.written[number];
        let edge = 10.0 * *skill as f32;
        kernel.linear([-1.0, 0.0, 1.0], [edge, number as f32 / 1024.0, edge - 255.0])
    }

    fn put(&mut self, number: usize) {
        let step = self.written[number].step;
        self.desk.write(&format!("{}/model_{step}.onnx", self.folder), self.bytes(number));
        self.on_disk.insert(step, number);
    }

    fn train(&mut self) {
        let (number, luck) = (self.written.len(), self.rng.random_range(0..1 << 30));
        let (step, kernel, mut line) = match self.head.map(|head| &self.written[head]) {
            Some(head) => (head.step + 1, head.kernel.trained(luck, 0..1), head.line.clone()),
            None => (self.rng.random_range(0..8), Kernel::start(luck), BTreeSet::new()),
        };
        line.insert(number);
        self.written.push(Written { step, skill: self.rng.random_range(0..=10), kernel, line });
        self.head = Some(number);
        self.put(number);
    }

    fn wipe(&mut self) {
        let _ = std::fs::remove_dir_all(self.desk.path(&self.folder));
        self.desk.write(&format!("{}/model_metadata.json", self.folder), METADATA);
        self.desk.write(&format!("{}/.finished", self.folder), "");
        self.on_disk.clear();
    }

    fn table(&self, folder: &str) -> BTreeSet<usize> {
        let outputs = self.desk.csv(&format!("{folder}/predictions.csv")).numbers("out1");
        outputs.iter().map(|logit| (logit * 1024.0).round() as usize).collect()
    }

    fn copies(&self) -> BTreeSet<usize> {
        let files = walkdir::WalkDir::new(self.desk.path("out")).into_iter().flatten();
        let kept = files.filter(|file| file.path().extension().is_some_and(|found| found == "onnx"));
        let number = |bytes: Vec<u8>| (0..self.written.len()).find(|&number| self.bytes(number) == bytes).unwrap();
        kept.map(|file| number(std::fs::read(file.path()).unwrap())).collect()
    }

    fn evaluate(&mut self, command: &str) {
        let (copies_before, log) = (self.copies(), self.log.join(", "));
        let (folder, within) = (&self.folder, self.straight_within);
        self.desk.ok(&format!("{command} --model {folder} --labels greys --out out --straight-within {within}"));
        let table = self.table("out");
        let newest = *table.iter().max_by_key(|&&number| self.written[number].step).unwrap();
        assert!(table.is_subset(&self.written[newest].line), "two runs share a table after {log}");
        assert!(table.contains(&self.head.unwrap()), "the newest checkpoint has no row after {log}");
        assert!(self.owed.is_subset(&table), "the run's table lost a row after {log}");

        let earlier = self.desk.names("out/earlier").into_iter().map(|number| format!("out/earlier/{number}"));
        let earlier = earlier.filter(|folder| self.desk.path(folder).join("scores.csv").exists());
        let anywhere: BTreeSet<usize> = earlier.flat_map(|folder| self.table(&folder)).chain(table.clone()).collect();
        assert!(self.scored.is_subset(&anywhere), "a row is in no table after {log}");

        let copies = self.copies();
        let merit = |number: usize| self.written[number].skill as i64 * if self.relabelled { -1 } else { 1 };
        for &dropped in copies_before.difference(&copies) {
            let beats = |&new: &usize| self.written[new].line.contains(&dropped) && merit(new) > merit(dropped);
            assert!(copies.difference(&self.scored).any(beats), "an unbeaten copy was dropped after {log}");
        }
        self.scored.extend(&table);
        self.owed = table.intersection(&self.written[self.head.unwrap()].line).copied().collect();
    }

    fn act(&mut self, action: &str) {
        self.log.push(action.into());
        match action {
            "train" => self.train(),
            "delete" if self.on_disk.len() > 1 => {
                let head = self.head;
                let (&step, _) = self.on_disk.iter().find(|(_, number)| Some(**number) != head).unwrap();
                self.desk.remove(&format!("{}/model_{step}.onnx", self.folder));
                self.on_disk.remove(&step);
            }
            "restart" | "restart in place" => {
                if action == "restart" {
                    self.wipe();
                }
                (self.head, self.owed) = (None, BTreeSet::new());
                self.train();
            }
            "clone" => {
                let parent = self.rng.random_range(0..self.written.len());
                self.wipe();
                (self.head, self.owed) = (Some(parent), BTreeSet::new());
                self.put(parent);
                self.train();
            }
            "move" => {
                let to = format!("place-{}/run", self.log.len());
                self.desk.rename(&self.folder, &to);
                self.folder = to;
            }
            "relabel" => {
                self.relabelled = !self.relabelled;
                self.desk.write_greys();
                if self.relabelled {
                    let labels = self.desk.read("greys/eval.csv");
                    self.desk.write("greys/eval.csv", labels.replace(",L", ",S").replace(",R", ",S"));
                }
            }
            "change flags" => self.straight_within = self.rng.random_range(1..10),
            "score" => self.evaluate("score"),
            "watch" => {
                let most = self.rng.random_range(1..=3);
                self.evaluate(&format!("watch --interval 0.01 --keep-best {most}"));
            }
            _ => {}
        }
    }
}

#[test]
fn no_history_loses_a_row_or_a_copy_or_mixes_two_runs() {
    let often = ["train", "train", "train", "delete", "delete", "score", "watch", "watch"];
    let seldom = ["restart", "restart in place", "clone", "move", "relabel", "change flags"];
    let seeds = std::env::var("DRCEVAL_HISTORIES").map_or(12, |number| number.parse().unwrap());
    for seed in 0..seeds {
        let mut history = History {
            desk: Desk::new(),
            rng: ChaCha8Rng::seed_from_u64(seed),
            log: vec![format!("seed {seed}")],
            written: Vec::new(),
            head: None,
            folder: "run".into(),
            on_disk: BTreeMap::new(),
            scored: BTreeSet::new(),
            owed: BTreeSet::new(),
            relabelled: false,
            straight_within: 5,
        };
        history.desk.write_greys();
        history.act("restart");
        for _ in 0..40 {
            let choices = if history.rng.random_bool(0.75) { &often[..] } else { &seldom };
            let action = choices[history.rng.random_range(0..choices.len())];
            history.act(action);
        }
        history.act("score");
    }
}
