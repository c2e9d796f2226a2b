//! Scores one checkpoint against what the whole run shares: its description, frames and labels.

use std::sync::Arc;

use twox_hash::XxHash3_64;

use super::ledger::Setup;
use super::records::{Record, Records};
use super::{Describer, Job, Loaded, Observer};
use crate::dialect::Form;
use crate::frames::FrameSet;
use crate::frames::perturb::Condition;
use crate::metrics::{Judge, Scorecard, Stressed};
use crate::policy::Predictions;
use crate::predict::Predictor;
use crate::{Result, files};

/// What every checkpoint of a run is scored with.
pub struct Context {
    pub setup: Setup,
    pub frames: Arc<FrameSet>,
    pub judge: Judge,
    pub records: Records,
}

/// A scorecard and the engine behind it.
pub type Card = (Scorecard, String);

impl Context {
    pub fn judge(&self, record: &Record) -> Card {
        let (spec, within) = (&self.setup.spec, self.judge.settings.straight_within_deg);
        let stressed = |(condition, choices): (Condition, &Vec<f32>)| {
            let answers = choices
                .iter()
                .map(|&choice| spec.heads[spec.steering()].level_of(choice, within))
                .collect::<Option<_>>()?;
            Some(Stressed { condition: condition.name(), mirrored: condition == Condition::MIRROR, answers })
        };
        let stress: Vec<Stressed> = Condition::all().into_iter().zip(&record.stress).filter_map(stressed).collect();
        (self.judge.score(spec, &record.predictions(), &stress), record.engine.clone())
    }

    /// Runs one checkpoint, and saves its outputs.
    pub fn score(&self, loaded: &Loaded, job: &Job, threads: usize, observer: &dyn Observer) -> Result<Card> {
        let (spec, fingerprint) = (&self.setup.spec, &loaded.network.fingerprint);
        if meaning(loaded) != self.setup.meaning {
            return Err(loaded.blame(
                "has other inputs or actions than the rest of the run; score it from a folder of its own".into(),
            ));
        }
        let (mut plain, mut stress) = (None, Vec::new());
        let collect = |at: usize, predictions: &Predictions| match at {
            0 => plain = Some(Record::new(job.engine.name(), predictions)),
            _ => stress.push(
                predictions.decisions(spec, spec.steering(), 0.0).iter().map(|decision| decision.choice).collect(),
            ),
        };
        Predictor::new(&loaded.network.graph, &loaded.binding, &self.frames, job.engine, threads)
            .and_then(|mut predictor| predictor.run(&conditions(job), |frames| observer.advance(frames), collect))
            .map_err(|problem| loaded.blame(problem))?;
        let mut record = plain.ok_or_else(|| loaded.blame("was given no frames".into()))?;
        record.stress =
            if job.stress { stress } else { self.records.find(fingerprint).map(|old| old.stress).unwrap_or_default() };
        self.records.save(fingerprint, &record)?;
        Ok(self.judge(&record))
    }
}

pub fn conditions(job: &Job) -> Vec<Option<Condition>> {
    let stress = Condition::all().into_iter().filter(|_| job.stress).map(Some);
    std::iter::once(None).chain(stress).collect()
}

fn meaning(loaded: &Loaded) -> String {
    // A policy.json also chooses which output is which head.
    let wiring = match &loaded.description.form {
        Form::Policy(policy) => Some(policy),
        Form::DeepRacer(_) => None,
    };
    serde_json::json!([loaded.binding.spec, wiring, loaded.binding.assumptions]).to_string()
}

pub fn found_hash(describer: &Describer) -> Option<u64> {
    describer.found().map(|description| XxHash3_64::oneshot(&description.bytes))
}

pub fn setup_of(loaded: &Loaded, describer: &Describer) -> Setup {
    Setup {
        spec: loaded.binding.spec.clone(),
        meaning: meaning(loaded),
        assumptions: loaded.binding.assumptions.clone(),
        description: files::text(&loaded.description.bytes).into_owned(),
        description_name: loaded.description.file_name().into(),
        found: found_hash(describer),
    }
}
