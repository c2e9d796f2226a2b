//! Gathers what the report needs to replay frames that are in time order.

use std::collections::BTreeSet;
use std::path::Path;

use ndarray::Array2;

use crate::frames::{FrameSet, Sample};
use crate::metrics::summary::{Row, Summary};
use crate::model::Description;
use crate::model::dialect::Form;
use crate::output::html::steering::{Drive, Moment, Trace};
use crate::policy::{Axis, Decision, Head, Predictions, Values};
use crate::results::{saved_predictions, scored_frames};
use crate::{Error, Result};

const LEADERS: usize = 3;
/// These bound the page's size.
const PICTURES: usize = 100;
const DISPUTES: usize = 6;
/// A shorter run of frames is no drive.
const MIN_FRAMES: usize = 10;
/// What a policy with no angles is drawn as steering.
const CLASS_DEG: f32 = 20.0;

/// What the car did, if its outputs can be read with this run's actions.
fn cars_own(summary: &Summary, samples: &[&Sample]) -> Option<Vec<Option<f32>>> {
    let Form::DeepRacer(metadata) = Description::parse("", summary.run.description.to_string().as_bytes()).ok()?.form
    else {
        return None;
    };
    let head = Head { axis: Axis::Steer, space: metadata.space }.as_on_the_car();
    let angle = |sample: &&Sample| {
        let raw = Vec::from_iter(sample.car_outputs.iter().map(|&output| f64::from(output)));
        Some((raw.len() == head.width()).then(|| head.decide(&raw, Values::Probabilities, 0.0))?.steering_deg()? as f32)
    };
    Some(Vec::from_iter(samples.iter().map(angle))).filter(|angles| angles.iter().any(Option::is_some))
}

/// The places where the traces lie furthest apart, the furthest first, and none close to another.
fn disputes(traces: &[Trace], length: usize) -> Vec<(usize, f32)> {
    let gap = |at: usize| {
        let angles = || traces.iter().filter_map(|trace| trace.degrees[at]);
        angles().fold(f32::MIN, f32::max) - angles().fold(f32::MAX, f32::min)
    };
    let mut gaps = Vec::from_iter((0..length).map(|at| (at, gap(at))).filter(|&(_, gap)| gap > 0.0));
    gaps.sort_by(|a, b| b.1.total_cmp(&a.1));
    let mut chosen: Vec<(usize, f32)> = Vec::new();
    for (at, gap) in gaps {
        if chosen.len() < DISPUTES && chosen.iter().all(|(other, _)| other.abs_diff(at) > (length / 30).min(30)) {
            chosen.push((at, gap));
        }
    }
    chosen
}

/// `None` unless some frames are a recording. Frames are known by their pixels, so those that have changed since they
/// were scored are left out. `heat_map` gives the first trace's for a frame.
pub(super) fn gather(
    results: &Path,
    summary: &Summary,
    frames: &FrameSet,
    heat_map: &mut dyn FnMut(usize) -> Option<Array2<f32>>,
) -> Result<Option<Drive>> {
    let mut recorded = Vec::from_iter((0..frames.len()).filter(|&at| frames.samples()[at].episode.is_some()));
    let (all, is_unranked) = (recorded.len(), summary.recommended.is_none());
    if all < MIN_FRAMES {
        return Ok(None);
    }
    let order = if is_unranked { (0..summary.checkpoints.len()).rev().collect() } else { summary.order() };
    let ranked = order.into_iter().map(|at| &summary.checkpoints[at]);
    let leaders = Vec::from_iter(ranked.filter(|row| row.scores.frames > 0).take(LEADERS));
    let fingerprints = Vec::from_iter(leaders.iter().map(|row| row.fingerprint.as_str()));
    let scored = scored_frames(results, &fingerprints, &frames.hashes);
    recorded.retain(|&at| scored.contains(&frames.hashes[at]));
    let samples = Vec::from_iter(recorded.iter().map(|&at| &frames.samples()[at]));
    let hashes = Vec::from_iter(recorded.iter().map(|&at| frames.hashes[at]));
    let saved =
        (recorded.len() >= MIN_FRAMES).then(|| saved_predictions(results, &summary.run.id, &fingerprints, &hashes));
    let lacking =
        || Error::input("the results folder", "has no outputs for these frames as they are now; score them again");
    let (setup, predictions) = saved.flatten().ok_or_else(lacking)?;
    // The table may be one that was set aside when the actions changed.
    let described = Description::parse("", summary.run.description.to_string().as_bytes())?;
    let spec = setup.described_by(&described).unwrap_or(setup).spec;
    let angle = |decision: &Decision| {
        Some(decision.steering_deg().map_or(CLASS_DEG * (1.0 - decision.level.index() as f32), |angle| angle as f32))
    };
    let trace = |(row, predictions): (&&Row, Predictions)| Trace {
        name: row.checkpoint.clone(),
        degrees: predictions.decisions(&spec, spec.steering(), 0.0).iter().map(angle).collect(),
    };
    let traces: Vec<Trace> = leaders.iter().zip(predictions).map(trace).collect();
    let disputes = disputes(&traces, recorded.len());
    let (every, mut moments) = (recorded.len().div_ceil(PICTURES), Vec::new());
    for at in BTreeSet::from_iter((0..recorded.len()).step_by(every).chain(disputes.iter().map(|dispute| dispute.0))) {
        moments.push(Moment {
            at,
            image: samples[at].image.clone(),
            picture: frames.picture(recorded[at])?.to_image(),
            map: heat_map(recorded[at]),
        });
    }
    let breaks = (1..samples.len()).filter(|&at| samples[at].episode != samples[at - 1].episode).collect();
    let car = cars_own(summary, &samples).map(|degrees| Trace { name: "The car".into(), degrees });
    let car_is_unread = car.is_none() && samples.iter().any(|sample| !sample.car_outputs.is_empty());
    Ok(Some(Drive {
        traces,
        car,
        car_is_unread,
        breaks,
        moments,
        every,
        changed: all - recorded.len(),
        is_unranked,
        disputes,
    }))
}
