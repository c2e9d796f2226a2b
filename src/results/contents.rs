//! What the published table holds. It is on record, so that nothing has to read the table to decide what to do.

use std::collections::HashMap;

use serde::{Deserialize, Serialize};

use crate::files;
use crate::metrics::Settings;
use crate::metrics::summary::{Race, Row, RunInfo, Summary};

#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct FramesUsed {
    pub id: String,
    /// `None` for the built-in frames.
    pub path: Option<String>,
    pub settings: Settings,
}

/// All that the rows of one table must have in common.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Subject {
    pub run_id: String,
    /// A hash of the run's metadata.
    description: u64,
    pub frames: Option<FramesUsed>,
    /// The race's id.
    pub race: Option<String>,
}

impl Subject {
    pub(crate) fn new(
        run_id: &str,
        description: &serde_json::Value,
        frames: Option<FramesUsed>,
        race: Option<&Race>,
    ) -> Self {
        let mut description = description.clone();
        description.sort_all_objects();
        Self { run_id: run_id.into(), description: files::digest(&description), frames, race: race.map(Race::id) }
    }

    /// Why results of this subject can't be carried on by ones of the same run about `new`.
    pub(crate) fn conflict(&self, new: &Self) -> Option<&'static str> {
        let [old_frames, new_frames] = [self, new].map(|subject| subject.frames.as_ref());
        let scoring = |frames: &FramesUsed| (frames.settings.straight_within_deg, frames.settings.lambda);
        if old_frames.is_some_and(|old| new_frames.is_none_or(|new| new.id != old.id)) {
            Some("were scored on other frames or labels")
        } else if old_frames.is_some_and(|old| new_frames.map(scoring) != Some(scoring(old)))
            || self.description != new.description
        {
            Some("were scored with other settings")
        } else if self.race.is_some() && self.race != new.race {
            Some(if new.race.is_some() {
                "are for another race, or from an older simulator"
            } else {
                "have laps, which these leave out"
            })
        } else {
            None
        }
    }
}

#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct RowHeld {
    pub step: Option<u64>,
    /// Set in a league, where steps repeat.
    fingerprint: Option<String>,
    has_stills: bool,
}

#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Contents {
    pub subject: Subject,
    pub rows: Vec<RowHeld>,
    /// The steps of the pick, and of those that would follow it if it were gone.
    #[serde(default)]
    pub ranking: Vec<Option<u64>>,
    /// The steps that did best with every speed multiplied, and by what.
    #[serde(default)]
    pub factors: Vec<(Option<u64>, f64)>,
}

impl Contents {
    pub(crate) fn of(summary: &Summary) -> Self {
        let Summary { run, frames, settings, .. } = summary;
        let frames = (frames.count > 0).then(|| FramesUsed {
            id: frames.id.clone(),
            path: frames.path.clone(),
            settings: *settings,
        });
        let row = |row: &Row| {
            let fingerprint = (run.id == RunInfo::LEAGUE).then(|| row.fingerprint.clone());
            RowHeld { step: row.step, fingerprint, has_stills: row.scores.frames > 0 }
        };
        let subject = Subject::new(&run.id, &run.description, frames, summary.race.as_ref());
        let ranked = summary.order().into_iter().map(|at| &summary.checkpoints[at]);
        let is_judged =
            |row: &&Row| summary.recommended.is_some() && (summary.race.is_none() || row.driven.laps.is_some());
        let ranking = ranked.filter(is_judged).map(|row| row.step).collect();
        let factor = |row: &Row| Some((row.step, summary.race.as_ref()?.factor(row.driven.speed?)?));
        let factors = summary.checkpoints.iter().filter_map(factor).collect();
        Self { subject, ranking, factors, rows: summary.checkpoints.iter().map(row).collect() }
    }

    /// How many of its rows `new` does not carry on.
    pub(crate) fn lost_in(&self, new: &Summary) -> usize {
        let keys = Self::of(new).rows.into_iter().map(|row| (row.step, row.fingerprint));
        let carried: HashMap<_, &Row> = keys.zip(&new.checkpoints).collect();
        let is_carried = |old: &&RowHeld| {
            let has_all = |row: &&Row| row.scores.frames > 0 || !old.has_stills;
            carried.get(&(old.step, old.fingerprint.clone())).is_some_and(has_all)
        };
        self.rows.len() - self.rows.iter().filter(is_carried).count()
    }
}
