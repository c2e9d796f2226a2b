//! The still frames of one job, as one kind of model sees them, with the outputs saved so far.

use std::collections::HashMap;
use std::hash::Hasher;
use std::sync::{Mutex, OnceLock};

use rayon::prelude::*;
use twox_hash::XxHash3_64;

use super::{Job, Observer};
use crate::evaluate::stills::{StillsRecord, evaluate};
use crate::frames::perturb::Condition;
use crate::frames::{FrameIndex, FrameSet};
use crate::metrics::evidence::{is_one_sided, units};
use crate::metrics::summary::Row;
use crate::metrics::{Judge, Scorecard, Settings, Truth};
use crate::model::{Engine, Model, Setup};
use crate::policy::{Axis, Predictions};
use crate::results::{ResultsFolder, StillsRecords};
use crate::{Error, Result, files};

/// What the results folder has for one checkpoint.
#[derive(Clone, PartialEq, serde::Serialize)]
pub(super) struct Saved {
    pub engine: String,
    /// How many stress conditions it was run under.
    pub conditions: usize,
}

pub(super) struct Stills {
    pub setup: Setup,
    /// The job's, fitted to the actions.
    pub settings: Settings,
    /// What the frames are run under, besides as they are.
    stress: Vec<Condition>,
    pub index: FrameIndex,
    /// Equal for the same pictures with the same labels, in any order.
    pub frames_id: String,
    /// The samples that are scored: the labelled ones, or all if none is. Scorecards count only these.
    pub scored: Vec<usize>,
    /// An order for those that does not depend on the order of the rows.
    pub order: Vec<usize>,
    records: StillsRecords,
    /// Decoded only when a network has to see them.
    frames: OnceLock<Result<FrameSet>>,
    judge: OnceLock<Judge>,
    /// Both by fingerprint.
    saved: Mutex<HashMap<String, Option<Saved>>>,
    cards: HashMap<String, (Saved, Scorecard)>,
    /// Records that could not be read, as sentences.
    faults: Mutex<Vec<String>>,
}

impl Stills {
    /// `previous` gives up its decoded frames if they fit.
    pub(super) fn new(
        job: &Job,
        setup: &Setup,
        settings: Settings,
        folder: &ResultsFolder,
        previous: Option<Self>,
    ) -> Result<Self> {
        let format = &setup.spec.observation;
        let key = FrameIndex::key(&job.labels, format);
        let (index, frames) = match previous.filter(|previous| previous.setup.spec.observation == *format) {
            Some(previous) => (previous.index, previous.frames),
            None => match folder.frame_index(key) {
                Some(index) => (index, OnceLock::new()),
                None => {
                    let frames = FrameSet::load(&job.labels, format)?;
                    let index = frames.index();
                    folder.save_frame_index(key, &index)?;
                    (index, Ok(frames).into())
                }
            },
        };
        let records = folder.stills(&setup.wiring, &index.hashes)?;
        let faults = records.faults.iter().map(|fault| format!("{fault}, so the outputs beside it can't be used."));
        let (samples, is_labelled) = (&job.labels.samples, job.labels.is_labelled());
        let scored: Vec<usize> = (0..samples.len()).filter(|&at| !is_labelled || samples[at].steer.is_some()).collect();
        let (frames_id, order) = identify(job, &index);
        let order = order.iter().filter_map(|at| scored.binary_search(at).ok()).collect();
        let labels: Vec<_> = job.labels.samples.iter().filter_map(|sample| sample.steer).collect();
        let stress = match () {
            () if job.stress => Condition::all(),
            () if is_one_sided(&labels) => vec![Condition::MIRROR],
            () => Vec::new(),
        };
        Ok(Self {
            settings,
            stress,
            scored,
            faults: Mutex::new(faults.collect()),
            setup: setup.clone(),
            index,
            frames_id,
            order,
            records,
            frames,
            judge: OnceLock::new(),
            saved: Mutex::default(),
            cards: HashMap::new(),
        })
    }

    /// Equal only if the same outputs would give the same tables.
    pub(super) fn digest(&self, job: &Job) -> u64 {
        let samples = job.labels.samples.iter().map(|at| (&at.image, &at.group, &at.episode, at.steer, at.accelerate));
        let path = files::resolve(job.labels.name().as_ref());
        files::digest(&(path.to_string_lossy(), &job.labels.notes, Vec::from_iter(samples), &self.index, self.settings))
    }

    pub(super) fn frames(&self, job: &Job) -> Result<&FrameSet> {
        let decode = || {
            let frames = FrameSet::load(&job.labels, &self.setup.spec.observation)?;
            if frames.hashes != self.index.hashes {
                let problems = vec!["a picture changed while it was being scored; score again".into()];
                return Err(Error::Labels { file: job.labels.name(), problems });
            }
            Ok(frames)
        };
        self.frames.get_or_init(decode).as_ref().map_err(Error::clone)
    }

    pub(super) fn judge(&self, job: &Job) -> &Judge {
        self.judge.get_or_init(|| {
            let samples = Vec::from_iter(self.scored.iter().map(|&at| &job.labels.samples[at]));
            let along = |axis| samples.iter().map(|sample| sample.label(axis)).collect();
            let groups = samples.iter().map(|sample| sample.group.clone()).collect();
            let (steer, accelerate) = (along(Axis::Steer), along(Axis::Accelerate));
            let episodes: Vec<_> = samples.iter().map(|sample| sample.episode.as_deref()).collect();
            let pieces = Vec::from_iter(self.scored.iter().map(|&at| self.index.pieces[at]));
            Judge::new(Truth { steer, accelerate, groups, units: units(&episodes, &pieces), pieces }, self.settings)
        })
    }

    fn record(&self, name: &str, fingerprint: &str) -> Option<StillsRecord> {
        self.records.find(fingerprint).unwrap_or_else(|error| {
            let note = format!("{error}, so the saved outputs of {name} can't be used.");
            self.faults.lock().expect("no holder panics").push(note);
            None
        })
    }

    pub(super) fn take_faults(&mut self) -> Vec<String> {
        std::mem::take(self.faults.get_mut().expect("no holder panics"))
    }

    fn remember(&self, fingerprint: &str, record: Option<&StillsRecord>) -> Option<Saved> {
        let saved = record.map(|record| Saved { engine: record.engine.clone(), conditions: record.stress.len() });
        self.saved.lock().expect("no holder panics").insert(fingerprint.into(), saved.clone());
        saved
    }

    pub(super) fn saved(&self, name: &str, fingerprint: &str) -> Option<Saved> {
        let known = self.saved.lock().expect("no holder panics").get(fingerprint).cloned();
        known.unwrap_or_else(|| self.remember(fingerprint, self.record(name, fingerprint).as_ref()))
    }

    /// Whether running the checkpoint would add nothing.
    pub(super) fn is_done(&self, job: &Job, name: &str, fingerprint: &str) -> bool {
        self.saved(name, fingerprint).is_some_and(|saved| {
            (job.engine == Engine::Auto || saved.engine == job.engine.name()) && saved.conditions >= self.stress.len()
        })
    }

    /// How many frames one checkpoint is run on.
    pub(super) fn work(&self) -> usize {
        self.index.hashes.len() * (1 + self.stress.len())
    }

    /// Runs the model unless that has been done, and saves its outputs.
    pub(super) fn evaluate(&self, job: &Job, model: &Model, threads: usize, observer: &dyn Observer) -> Result<()> {
        let (name, fingerprint) = (&model.files[0].0, &model.fingerprint);
        if self.is_done(job, name, fingerprint) {
            observer.advance(self.work());
            return Ok(());
        }
        let advance = |frames| observer.advance(frames);
        let mut record = evaluate(model, self.frames(job)?, &self.stress, job.engine, threads, advance)?;
        if let Ok(Some(old)) = self.records.find(fingerprint)
            && old.stress.len() > record.stress.len()
        {
            record.stress = old.stress;
        }
        self.records.save(fingerprint, &record)?;
        self.remember(fingerprint, Some(&record));
        Ok(())
    }

    /// Waits for the disk once, after many have been evaluated.
    pub(super) fn sync(&self) {
        self.records.sync();
    }

    /// Brings the scorecards of these rows up to date with their saved outputs.
    pub(super) fn score(&mut self, job: &Job, checkpoints: &[&Row]) {
        let judge = self.judge(job);
        let score = |&Row { checkpoint: name, fingerprint, .. }: &&Row| {
            let saved = self.saved(name, fingerprint)?;
            if self.cards.get(fingerprint).is_some_and(|(scored, _)| *scored == saved) {
                return None;
            }
            Some((
                fingerprint.to_owned(),
                (saved, self.record(name, fingerprint)?.score(&self.setup.spec, judge, &self.scored)),
            ))
        };
        let cards: Vec<_> = checkpoints.par_iter().filter_map(score).collect();
        self.cards.extend(cards);
    }

    pub(super) fn card(&self, fingerprint: &str) -> Option<&(Saved, Scorecard)> {
        self.cards.get(fingerprint)
    }

    pub(super) fn predictions(&self, name: &str, fingerprint: &str) -> Result<Predictions> {
        let record = self.records.find(fingerprint)?;
        Ok(record.ok_or_else(|| Error::input(name, "its saved outputs have been removed"))?.predictions())
    }
}

fn identify(job: &Job, index: &FrameIndex) -> (String, Vec<usize>) {
    let key = |at: usize| {
        let sample = &job.labels.samples[at];
        (index.hashes[at], [sample.steer, sample.accelerate].map(|label| label.map_or(3, |level| level.index() as u8)))
    };
    let (mut order, mut hasher) = ((0..index.hashes.len()).collect::<Vec<_>>(), XxHash3_64::new());
    order.sort_by_key(|&at| key(at));
    for (hash, labels) in order.iter().map(|&at| key(at)) {
        hasher.write(&hash.to_le_bytes());
        hasher.write(&labels);
    }
    (format!("{:016x}", hasher.finish()), order)
}
