//! Finds again the laps, the pictures and the checkpoint that a saved summary speaks of, for a report.
//!
//! Any may be gone or changed. All are matched by content, so a report never shows the wrong one, and whatever is left
//! out is explained.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use ndarray::Array2;

use super::drive_replay;
use super::identify::load_copy;
use super::lap_files::stem;
use super::saved_laps::SavedField;
use crate::error::count;
use crate::evaluate::explain::Explainer;
use crate::frames::{FrameSet, Labels, builtin};
use crate::metrics::summary::{RewardFindings, Row, Summary};
use crate::model::{Engine, Model, Observation};
use crate::output::html::{Evidence, coach};
use crate::race::{Entrant, Scenario, Senses};
use crate::results::names;
use crate::reward::Reward;
use crate::sim::episode::{Episode, Moment};
use crate::{Error, Result, files};

const MAX_PICTURE_BYTES: u64 = 16 * files::MB;

/// What a report is asked for.
pub(crate) struct Wanted<'a> {
    pub engine: Engine,
    /// Of the cameras in its replays, which take most of its size.
    pub most_views: usize,
    pub reward: Option<&'a Path>,
}

/// The pick's network, and why there are no heat maps if there are none.
struct Explaining<'a> {
    model: Option<&'a Model>,
    explainer: Option<Explainer<'a>>,
    problem: String,
    /// Whether a map was asked for, and could not be had.
    is_missed: bool,
}

impl<'a> Explaining<'a> {
    fn new(model: Option<&'a Model>, name: &str, engine: Engine, straight_within_deg: f64) -> Self {
        let (explainer, problem) = match model.map(|model| (Explainer::new(model, engine, straight_within_deg), model))
        {
            Some((Ok(explainer), _)) => (Some(explainer), String::new()),
            Some((Err(error), model)) => (None, error.to_string().replace(&format!("{}:", model.file), name)),
            None => (None, format!("{name} is no longer on this machine where it was scored")),
        };
        Self { model, explainer, problem, is_missed: false }
    }

    fn map(&mut self, seen: Option<Observation>) -> Option<Array2<f32>> {
        let found = self.explainer.as_mut().zip(seen).map(|(explainer, seen)| explainer.explain(seen));
        let map = found.and_then(|found| found.map_err(|error| self.problem = error.to_string()).ok());
        self.is_missed |= map.is_none();
        map.map(|explanation| explanation.map)
    }

    fn map_at(&mut self, scenario: &Scenario, episode: &Episode, moment: &Moment) -> Option<Array2<f32>> {
        let mut senses = self.model.map(Senses::of);
        senses.iter_mut().for_each(|senses| senses.look(scenario, episode, moment.pose, &moment.things));
        self.map(senses.as_ref().map(Senses::observation))
    }
}

/// Also brings the `summary` up to date with a pick's file that has gone, and with a reward function that is wanted.
pub(crate) fn gather_evidence(results: &Path, summary: &mut Summary, wanted: &Wanted) -> Result<Evidence> {
    let mut evidence = Evidence { folder: results.into(), ..Evidence::default() };
    let mut reward = wanted.reward.map(Reward::open).transpose()?;
    if let Some(path) = wanted.reward {
        let problem = Some(format!("has no laps to run on in {}; race there with `drceval drive`", results.display()));
        summary.reward = Some(RewardFindings { file: files::name(path), problem, ..RewardFindings::default() });
    }
    let is_gone = |file: &mut String| !file.contains("://") && !Path::new(file).exists();
    evidence.has_lost_pick = summary.recommended.as_mut().is_some_and(|pick| pick.file.take_if(is_gone).is_some());
    // With no labels nothing is ranked, and the newest checkpoint is the one to look at.
    let Some(row) = summary.pick().map(|(row, _)| row).or(summary.checkpoints.last()).cloned() else {
        return Ok(evidence);
    };
    let saved = summary.race.as_ref().map(|_| SavedField::read(results, summary));
    let description = match &saved {
        Some(Ok(saved)) => saved.description.clone(),
        _ => summary.run.description.to_string(),
    };
    let places = places_of(results, summary, &row);
    let load = || checkpoint(&places, &row, &description);
    let model = load().ok();
    let mut explaining =
        Explaining::new(model.as_ref(), &row.checkpoint, wanted.engine, summary.settings.straight_within_deg);

    let add_laps = |saved: SavedField| {
        evidence.track_options = saved.track_options();
        let leaders = 1 + usize::from(summary.coaching.as_ref().is_some_and(|coaching| coaching.runner_up.is_some()));
        let sheets = saved.sheets(results, if reward.is_some() { usize::MAX } else { leaders })?;
        let field = Vec::from_iter(sheets.iter().map(|(name, sheet)| (*name, sheet)));
        if let Some(reward) = &mut reward {
            let (name, fingerprint) = (row.checkpoint.clone(), row.fingerprint.clone());
            let pick = Entrant { name, fingerprint, controls: 0, size: 0, loader: Some(Arc::new(&load)) };
            summary.reward = Some(reward.judge(&field, &pick));
        }
        let heat_maps =
            &mut |scenario: &Scenario, episode: &Episode, moment: &Moment| explaining.map_at(scenario, episode, moment);
        evidence.drawn = coach::draw(summary, &field[..leaders.min(field.len())], wanted.most_views, heat_maps);
        Ok(())
    };
    if let Some(Err(error)) = saved.map(|saved| saved.and_then(add_laps)) {
        evidence.left_out.push(format!("The maps and replays that are drawn from the laps are left out: {error}."));
        let read = |path: &Path| files::read(&results.join(path), MAX_PICTURE_BYTES).ok();
        evidence.track_map = read(&Path::new(names::MAPS).join(format!("{}.png", stem(&row.checkpoint))));
        evidence.replay = read(Path::new(names::REPLAY));
    }
    add_frames(results, summary, &mut evidence, &mut explaining);
    if explaining.is_missed {
        evidence.left_out.push(format!("The heat maps are left out: {}.", explaining.problem));
    }
    Ok(evidence)
}

fn add_frames(results: &Path, summary: &Summary, evidence: &mut Evidence, explaining: &mut Explaining) {
    let worst = summary.recommended.as_ref().map_or(&[][..], |pick| &pick.worst_frames);
    let wanted = || worst.iter().chain(&summary.suspect_frames);
    if wanted().next().is_none() && summary.frames.path.is_none() {
        return;
    }
    let frames = match summary.frames.builtin_version {
        Some(version) if version != builtin::VERSION => Err("this release draws another set of built-in frames".into()),
        _ => frames(summary).map_err(|error| format!("the frames can't be read as they were scored: {error}")),
    };
    let frames = match frames {
        Ok(frames) => frames,
        Err(reason) => {
            let reason: String = reason.lines().take(2).collect();
            return evidence.left_out.push(format!(
                "The frames' pictures and heat maps are left out, with any drive among them, because {reason}."
            ));
        }
    };
    let places: HashMap<String, usize> = frames.hashes.iter().map(|hash| format!("{hash:016x}")).zip(0..).collect();
    evidence.pictures = wanted()
        .filter_map(|note| Some((note.hash.clone(), frames.picture(*places.get(&note.hash)?).ok()?.to_image())))
        .collect();
    let changed = wanted().filter(|note| !places.contains_key(&note.hash)).count();
    if changed > 0 {
        evidence.left_out.push(format!("{} changed after scoring, and can't be shown.", count(changed, "picture")));
    }
    let mut map = |at: usize| explaining.map(frames.grey(at).ok().as_deref().map(Observation::of));
    evidence.maps = worst.iter().filter_map(|note| Some((note.hash.clone(), map(*places.get(&note.hash)?)?))).collect();
    match drive_replay::gather(results, summary, &frames, &mut map) {
        Ok(drive) => evidence.drive = drive,
        Err(error) => evidence.left_out.push(format!("The replay of the recorded drive is left out: {error}.")),
    }
}

fn frames(summary: &Summary) -> Result<FrameSet> {
    let labels = match &summary.frames.path {
        Some(path) => Labels::read(Path::new(path))?,
        None => builtin::labels(builtin::FRAMES_PER_LOOK),
    };
    FrameSet::load(&labels, &summary.run.observation)
}

/// Among the kept copies, or where it was scored. A bucket is not contacted, since this command did not name one.
fn places_of(results: &Path, summary: &Summary, row: &Row) -> Vec<PathBuf> {
    let origin = Path::new(&summary.run.location);
    let origin = if origin.is_dir() { origin.join(&row.checkpoint) } else { origin.into() };
    let kept = summary.recommended.iter().filter_map(|pick| pick.file.as_ref()).map(Into::into);
    let all = kept.chain([results.join(names::BEST).join(&row.checkpoint), origin]);
    all.filter(|path: &PathBuf| path.ancestors().any(Path::is_file)).collect()
}

fn checkpoint(places: &[PathBuf], row: &Row, description: &str) -> Result<Model> {
    let mut models = places.iter().filter_map(|path| load_copy(path, Some(&row.checkpoint), description).ok());
    models.find(|model| model.fingerprint == row.fingerprint).ok_or(Error::Missing { file: row.checkpoint.clone() })
}
