//! Finds again the pictures and the checkpoint that a saved summary speaks of, for a report.
//!
//! Either may be gone or changed. Both are matched by content, so a report never shows the wrong one.

use std::collections::HashMap;
use std::path::Path;

use super::drive_replay;
use super::identify::load_copy;
use super::lap_files::stem;
use crate::error::count;
use crate::evaluate::explain::Explainer;
use crate::frames::{FrameSet, Labels, builtin};
use crate::metrics::summary::{Row, Summary};
use crate::model::{Engine, Model, Observation};
use crate::output::html::Evidence;
use crate::results::names;
use crate::{Result, files};

const MAX_PICTURE_BYTES: u64 = 16 * files::MB;

pub(crate) fn gather_evidence(results: &Path, summary: &Summary, engine: Engine) -> Evidence {
    let mut evidence = Evidence { folder: results.into(), ..Evidence::default() };
    let Some(row) = summary.order().first().map(|&at| &summary.checkpoints[at]) else { return evidence };
    let written = std::fs::metadata(results.join(names::SUMMARY)).and_then(|about| about.modified());
    evidence.scored_on = written.ok().map(|time| time::UtcDateTime::from(time).date().to_string());
    if summary.race.is_some() {
        let read = |path: &Path| files::read(&results.join(path), MAX_PICTURE_BYTES).ok();
        evidence.track_map = read(&Path::new(names::MAPS).join(format!("{}.png", stem(&row.checkpoint))));
        evidence.replay = read(Path::new(names::REPLAY));
    }
    let worst = summary.recommended.as_ref().map_or(&[][..], |pick| &pick.worst_frames);
    let wanted = || worst.iter().chain(&summary.suspect_frames);
    if wanted().next().is_none() && summary.frames.path.is_none() {
        return evidence;
    }
    if summary.frames.builtin_version.is_some_and(|version| version != builtin::VERSION) {
        let reason = "this release draws another set of built-in frames";
        evidence.left_out.push(format!("The pictures and heat maps are left out, because {reason}."));
        return evidence;
    }
    let Ok(frames) = frames(summary) else {
        let reason = "the labels or their frames are no longer where they were";
        evidence.left_out.push(format!("The pictures and heat maps are left out, because {reason}."));
        return evidence;
    };
    let places: HashMap<String, usize> = frames.hashes.iter().map(|hash| format!("{hash:016x}")).zip(0..).collect();
    evidence.pictures = wanted()
        .filter_map(|note| Some((note.hash.clone(), frames.picture(*places.get(&note.hash)?).ok()?.to_image())))
        .collect();
    let changed = wanted().filter(|note| !places.contains_key(&note.hash)).count();
    if changed > 0 {
        evidence.left_out.push(format!("{} changed after scoring, and can't be shown.", count(changed, "picture")));
    }

    let model = checkpoint(results, summary, row);
    let mut explainer = model.as_ref().map(|model| Explainer::new(model, engine, summary.settings.straight_within_deg));
    let maps = explainer.as_mut().map(|explainer| {
        let explainer = explainer.as_mut().map_err(|error| error.clone())?;
        let found = worst.iter().filter_map(|note| places.get_key_value(&note.hash));
        found
            .map(|(hash, &at)| Ok((hash.clone(), explainer.explain(Observation::of(&frames.grey(at)?))?.map)))
            .collect::<Result<_>>()
    });
    match maps.zip(model.as_ref()) {
        Some((Ok(maps), _)) => evidence.maps = maps,
        Some((Err(error), model)) => {
            let problem = error.to_string().replace(&format!("{}:", model.file), &row.checkpoint);
            evidence.left_out.push(format!("The heat maps are left out: {problem}."));
        }
        None => evidence.left_out.push(format!(
            "The heat maps are left out, because {} is no longer on this machine where it was scored.",
            row.checkpoint
        )),
    }
    evidence.drive =
        drive_replay::gather(results, summary, &frames, explainer.and_then(Result::ok).as_mut()).ok().flatten();
    evidence
}

fn frames(summary: &Summary) -> Result<FrameSet> {
    let labels = match &summary.frames.path {
        Some(path) => Labels::read(Path::new(path))?,
        None => builtin::labels(builtin::FRAMES_PER_LOOK),
    };
    FrameSet::load(&labels, &summary.run.observation)
}

/// From the kept copies, or from where it was scored. A bucket is not contacted, since this command did not name one.
fn checkpoint(results: &Path, summary: &Summary, row: &Row) -> Option<Model> {
    let description = summary.run.description.to_string();
    let origin = Path::new(&summary.run.location);
    let origin = if origin.is_dir() { origin.join(&row.checkpoint) } else { origin.into() };
    let kept = summary.recommended.iter().filter_map(|pick| pick.file.as_ref()).map(Into::into);
    let places = Vec::from_iter(kept.chain([results.join(names::BEST).join(&row.checkpoint), origin]));
    let load = |path: &Path| load_copy(path, Some(&row.checkpoint), &description).ok();
    places
        .iter()
        .filter(|path| path.ancestors().any(Path::is_file))
        .filter_map(|path| load(path))
        .find(|model| model.fingerprint == row.fingerprint)
}
