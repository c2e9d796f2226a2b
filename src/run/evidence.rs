//! Finds again the pictures and the checkpoint that a saved summary speaks of, for a report.
//!
//! Either may be gone or changed. Both are matched by content, so a report never shows the wrong one.

use std::collections::HashMap;
use std::path::Path;

use image::RgbImage;
use ndarray::Array2;

use super::{Describer, Loaded, load, names};
use crate::dialect::Description;
use crate::engine::Engine;
use crate::error::count;
use crate::explain::Explainer;
use crate::frames::{FrameSet, Labels, builtin};
use crate::metrics::summary::{Row, Summary};
use crate::source::{S3Options, Source};
use crate::{Error, Result};

/// Both maps are keyed by a frame's hash.
#[derive(Default)]
pub struct Evidence {
    pub pictures: HashMap<String, RgbImage>,
    pub maps: HashMap<String, Array2<f32>>,
    /// What could not be had, as sentences.
    pub left_out: Vec<String>,
}

impl Evidence {
    pub fn gather(results: &Path, summary: &Summary, engine: Engine) -> Self {
        let mut evidence = Self::default();
        let Some((recommended, (row, _))) = summary.recommended.as_ref().zip(summary.pick()) else { return evidence };
        let wanted = || recommended.worst_frames.iter().chain(&summary.suspect_frames);
        if wanted().next().is_none() {
            return evidence;
        }
        let Ok(frames) = frames(summary) else {
            evidence.left_out.push("The pictures and heat maps are left out, because the labels or their frames are no longer where they were.".into());
            return evidence;
        };
        let places: HashMap<String, usize> = frames.hashes.iter().map(|hash| format!("{hash:016x}")).zip(0..).collect();
        evidence.pictures = wanted()
            .filter_map(|note| Some((note.hash.clone(), frames.picture(*places.get(&note.hash)?).to_image())))
            .collect();
        match wanted().filter(|note| !places.contains_key(&note.hash)).count() {
            0 => {}
            changed => evidence
                .left_out
                .push(format!("{} changed after scoring, and can't be shown.", count(changed, "picture"))),
        }

        let Some(loaded) = checkpoint(results, summary, row) else {
            let name = &row.checkpoint;
            evidence.left_out.push(format!(
                "The heat maps are left out, because {name} is no longer on this machine where it was scored."
            ));
            return evidence;
        };
        let explain = |mut explainer: Explainer| {
            let found = recommended.worst_frames.iter().filter_map(|note| places.get_key_value(&note.hash));
            found.map(|(hash, &at)| Ok((hash.clone(), explainer.explain(at)?.map))).collect()
        };
        match Explainer::new(
            &loaded.network.graph,
            &loaded.binding,
            &frames,
            engine,
            summary.settings.straight_within_deg,
        )
        .and_then(explain)
        {
            Ok(maps) => evidence.maps = maps,
            Err(problem) => {
                evidence.left_out.push(format!("The heat maps are left out: {} {problem}.", row.checkpoint))
            }
        }
        evidence
    }
}

fn frames(summary: &Summary) -> Result<FrameSet> {
    let labels = match &summary.frames.path {
        Some(path) => Labels::read(Path::new(path))?,
        None => builtin::labels(builtin::FRAMES_PER_LOOK),
    };
    FrameSet::load(&labels, &summary.run.observation)
}

/// From the kept copies, or from where it was scored. A bucket is not contacted, since this command did not name one.
fn checkpoint(results: &Path, summary: &Summary, row: &Row) -> Option<Loaded> {
    let description = Description::parse(names::SUMMARY, summary.run.description.to_string().as_bytes()).ok()?;
    let open = |path: &Path| {
        let source = Source::open(path, &S3Options::default())?;
        let run = source.find_run()?;
        let listed = run.present.iter().find(|checkpoint| checkpoint.name() == row.checkpoint);
        let listed = listed.ok_or_else(|| Error::Missing { file: row.checkpoint.clone() })?;
        load(&source, listed, &Describer::find(&source, &run, Some(&description))?)
    };
    let origin = Path::new(&summary.run.location);
    let origin = if origin.is_dir() { origin.join(&row.checkpoint) } else { origin.into() };
    let places = [results.join(names::BEST).join(&row.checkpoint), origin];
    places
        .iter()
        .filter(|path| path.is_file())
        .filter_map(|path| open(path).ok())
        .find(|loaded| loaded.network.fingerprint == row.fingerprint)
}
