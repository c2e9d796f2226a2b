//! Gathers what the report needs to replay frames that are in time order.

use std::collections::{BTreeSet, HashMap};
use std::path::Path;

use crate::Result;
use crate::evaluate::explain::Explainer;
use crate::frames::sheet::Sheet;
use crate::frames::{FrameSet, Sample};
use crate::metrics::summary::Summary;
use crate::model::dialect::Form;
use crate::model::{Description, Observation};
use crate::output::steering::{Drive, Moment, Trace};
use crate::policy::{Axis, Head, Level, Values};
use crate::results::names;

const LEADERS: usize = 3;
/// These bound the page's size.
const PICTURES: usize = 100;
const DISPUTES: usize = 6;
/// A shorter run of frames is no drive.
const MIN_FRAMES: usize = 10;
/// What a policy with no angles is drawn as steering.
const CLASS_DEG: f32 = 20.0;

/// Each of the checkpoints' steering, by image.
fn steering(results: &Path, checkpoints: &[&str]) -> Option<Vec<HashMap<String, f32>>> {
    let (mut reader, mut row) =
        (csv::Reader::from_path(results.join(names::PREDICTIONS)).ok()?, csv::StringRecord::new());
    let header = reader.headers().ok()?.clone();
    let [checkpoint, image, predicted, angle] =
        ["checkpoint", "image", "predicted", "steering_angle"].map(|name| header.iter().position(|cell| cell == name));
    let (cells, mut found) = (
        Vec::from_iter(checkpoints.iter().map(|name| crate::output::csv::text_cell(name))),
        vec![HashMap::new(); checkpoints.len()],
    );
    while reader.read_record(&mut row).ok()? {
        if let Some(at) = cells.iter().position(|cell| Some(cell.as_str()) == checkpoint.and_then(|at| row.get(at))) {
            let of_class = |level: Level| CLASS_DEG * (1.0 - level.index() as f32);
            let degrees = row.get(angle?)?.parse().ok().or(Axis::Steer.parse(row.get(predicted?)?).map(of_class))?;
            found[at].insert(row.get(image?)?.to_owned(), degrees);
        }
    }
    Some(found)
}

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

/// `None` unless some frames are a recording, and all are as they were scored. `explainer` is the first leader's.
pub fn gather(
    results: &Path,
    summary: &Summary,
    frames: &FrameSet,
    mut explainer: Option<&mut Explainer>,
) -> Result<Option<Drive>> {
    let recorded = Vec::from_iter((0..frames.len()).filter(|&at| frames.samples()[at].episode.is_some()));
    let leaders = Vec::from_iter(
        summary
            .order()
            .into_iter()
            .map(|at| &summary.checkpoints[at])
            .filter(|row| row.scores.frames > 0)
            .take(LEADERS)
            .map(|row| row.checkpoint.as_str()),
    );
    let modified = |file: &Path| std::fs::metadata(file).and_then(|about| about.modified()).ok();
    let (samples, scored) =
        (Vec::from_iter(recorded.iter().map(|&at| &frames.samples()[at])), modified(&results.join(names::SUMMARY)));
    let is_as_scored = samples.iter().all(|sample| Sheet::file_of(sample).and_then(modified) <= scored);
    let Some(by_image) = (recorded.len() >= MIN_FRAMES && is_as_scored).then(|| steering(results, &leaders)).flatten()
    else {
        return Ok(None);
    };
    let trace = |(name, angles): (&&str, HashMap<String, f32>)| Trace {
        name: (*name).into(),
        degrees: samples
            .iter()
            .map(|sample| angles.get(&crate::output::csv::text_cell(&sample.image)).copied())
            .collect(),
    };
    let traces: Vec<Trace> = leaders.iter().zip(by_image).map(trace).collect();
    let disputes = disputes(&traces, recorded.len());
    let spread = (0..recorded.len()).step_by(recorded.len().div_ceil(PICTURES));
    let mut moments = Vec::new();
    for at in BTreeSet::from_iter(spread.chain(disputes.iter().map(|dispute| dispute.0))) {
        let explain =
            |explainer: &mut Explainer| Ok(explainer.explain(Observation::of(&frames.grey(recorded[at])?))?.map);
        let map = explainer.as_deref_mut().map(explain).and_then(|map: Result<_>| map.ok());
        moments.push(Moment {
            at,
            image: samples[at].image.clone(),
            picture: frames.picture(recorded[at])?.to_image(),
            map,
        });
    }
    let breaks = (1..samples.len()).filter(|&at| samples[at].episode != samples[at - 1].episode).collect();
    let car = cars_own(summary, &samples).map(|degrees| Trace { name: "The car".into(), degrees });
    let car_is_unread = car.is_none() && samples.iter().any(|sample| !sample.car_outputs.is_empty());
    Ok(Some(Drive { traces, car, car_is_unread, breaks, moments, disputes }))
}
