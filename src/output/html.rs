//! The report: one page that loads nothing from outside. The template escapes every value.

use std::collections::HashMap;

use base64::prelude::{BASE64_STANDARD, Engine as _};
use image::RgbImage;
use ndarray::Array2;
use serde_json::{Value, json};

use super::plot::{self, NARROW, WIDE};
use super::{heat, png, score_text, verdict};
use crate::metrics::curve::Curve;
use crate::metrics::summary::{FrameNote, Summary};
use crate::policy::{Axis, Level};

const TEMPLATE: &str = include_str!("report.html");
const MAX_GROUPS: usize = 40;
/// Pictures are shrunk to this many pixels across, which bounds the page's size.
const MAX_PICTURE_SIZE: u32 = 160;

/// The pictures that a summary speaks of. Both maps are keyed by a frame's hash.
#[derive(Default)]
pub struct Evidence {
    pub pictures: HashMap<String, RgbImage>,
    pub maps: HashMap<String, Array2<f32>>,
    /// What could not be had, as sentences.
    pub left_out: Vec<String>,
}

pub struct RunReport {
    pub summary: Summary,
    pub curve: Curve,
    pub evidence: Evidence,
}

pub fn report(runs: &[RunReport]) -> String {
    let curves: Vec<Curve> = runs.iter().map(|run| run.curve.clone()).collect();
    let [wide, narrow] = [WIDE, NARROW].map(|width| data_url(&plot::runs(&curves, width).image()));
    let page = json!({
        "version": env!("CARGO_PKG_VERSION"),
        "curves": { "wide": wide, "narrow": narrow },
        "runs": runs.iter().map(run).collect::<Vec<_>>(),
        "comparisons": comparisons(runs),
    });
    let mut templates = minijinja::Environment::new();
    templates.add_template("report.html", TEMPLATE).expect("the template is valid");
    let template = templates.get_template("report.html").expect("the template was just added");
    template.render(minijinja::value::Serde(&page)).expect("the template fits the page")
}

fn data_url(image: &RgbImage) -> String {
    format!("data:image/png;base64,{}", BASE64_STANDARD.encode(png(image)))
}

fn interval_text(low: Option<f64>, high: Option<f64>) -> String {
    low.zip(high).map_or("–".into(), |(low, high)| format!("{low:.2} to {high:.2}"))
}

fn run(report: &RunReport) -> Value {
    let RunReport { summary, curve, evidence } = report;
    let mut left_out = evidence.left_out.clone();
    left_out
        .extend(summary.failed.iter().take(10).map(|failure| format!("{} could not be scored.", failure.checkpoint)));
    let [stress, narrow_stress] = [WIDE, NARROW].map(|width| Some(data_url(&plot::stress(summary, width)?.image())));
    if stress.is_none() {
        left_out.push("There is no stress heat map, because the run was scored without --stress.".into());
    }
    let frame = |note: &FrameNote, with_map: bool| {
        let shrink = |picture: &RgbImage| match picture.width().max(picture.height()) > MAX_PICTURE_SIZE {
            true => {
                image::DynamicImage::from(picture.clone()).thumbnail(MAX_PICTURE_SIZE, MAX_PICTURE_SIZE).into_rgb8()
            }
            false => picture.clone(),
        };
        let picture = evidence.pictures.get(&note.hash).map(shrink);
        let map = picture
            .as_ref()
            .zip(evidence.maps.get(&note.hash).filter(|_| with_map))
            .map(|(picture, map)| heat::overlay(picture, map));
        json!({
            "image": note.image, "label": note.label, "predicted": note.predicted,
            "percent": note.strength.map(|share| format!("{:.0}%", share * 100.0)),
            "picture": picture.as_ref().map(data_url), "map": map.as_ref().map(data_url),
        })
    };

    let pick = summary.pick().map(|(row, detail)| {
        let scores = &row.scores;
        let confusion = detail.confusion.unwrap_or_default();
        let line = |label: Level| json!({ "label": Axis::Steer.name(label), "counts": confusion.0[label.index()], "recall": score_text(confusion.recall(label)) });
        let mut groups: Vec<_> = detail.groups.iter().collect();
        groups.sort_by(|a, b| a.accuracy.unwrap_or_default().total_cmp(&b.accuracy.unwrap_or_default()));
        if groups.is_empty() || groups.len() > MAX_GROUPS {
            left_out.push(format!("There are too many groups to show them all; at most the weakest {MAX_GROUPS} are here."));
        }
        let figures = [
            ("Balanced accuracy", scores.balanced_accuracy, scores.balanced_accuracy_low, scores.balanced_accuracy_high),
            ("Accuracy", scores.accuracy, scores.accuracy_low, scores.accuracy_high),
            ("Confidence", scores.confidence, scores.confidence_low, scores.confidence_high),
            ("Confidence, summed by direction", scores.direction_confidence, None, None),
            ("Wrong way", scores.wrong_way, None, None),
            ("Mean speed chosen", scores.mean_speed, None, None),
            ("Accelerate accuracy", scores.accelerate_accuracy, None, None),
            ("Loss", scores.accelerate_loss.and(scores.loss), None, None),
        ];
        let figures = figures.into_iter().filter(|figure| figure.1.is_some());
        json!({
            "name": row.checkpoint,
            "balanced": score_text(scores.balanced_accuracy),
            "interval": interval_text(scores.balanced_accuracy_low, scores.balanced_accuracy_high),
            "figures": figures.map(|(name, value, low, high)| [name.into(), score_text(value), interval_text(low, high)]).collect::<Vec<_>>(),
            "confusion": Level::ALL.map(line),
            "groups": groups.iter().take(MAX_GROUPS).map(|group| {
                let scores = [group.accuracy, group.balanced_accuracy, group.wrong_way, group.confidence].map(score_text);
                [&[group.group.clone(), group.frames.to_string()][..], &scores].concat()
            }).collect::<Vec<_>>(),
        })
    });
    let correlations = curve.correlations().into_iter().map(|found| {
        let [low, high] = found.interval.map_or([None; 2], |ends| ends.map(Some));
        [
            found.score.replace('_', " "),
            found.checkpoints.to_string(),
            score_text(found.spearman),
            interval_text(low, high),
        ]
    });
    let recommended = summary.recommended.iter();
    json!({
        "name": curve.name,
        "about": format!("{} on {}, engine {}", crate::count(summary.checkpoints.len(), "checkpoint"), curve.caption, summary.engine),
        "verdict": verdict::sentences(summary),
        "tied": recommended.clone().flat_map(|pick| &pick.tied).collect::<Vec<_>>(),
        "notes": summary.notes,
        "pick": pick,
        "stress": stress,
        "narrow_stress": narrow_stress,
        "driving": curve.driving.as_ref().map(|driving| &driving.measure),
        "correlations": correlations.collect::<Vec<_>>(),
        "worst": recommended.flat_map(|pick| &pick.worst_frames).map(|note| frame(note, true)).collect::<Vec<_>>(),
        "suspects": summary.suspect_frames.iter().map(|note| frame(note, false)).collect::<Vec<_>>(),
        "suspect_count": summary.suspect_count,
        "checkpoints": summary.checkpoints.len(),
        "left_out": left_out,
    })
}

/// A sentence for each pair of runs.
pub fn comparisons(runs: &[RunReport]) -> Vec<String> {
    let pairs =
        (0..runs.len()).flat_map(|first| (first + 1..runs.len()).map(move |second| (&runs[first], &runs[second])));
    let compare = |(a, b): (&RunReport, &RunReport)| {
        let (first, second) = (&a.curve.name, &b.curve.name);
        let refuse = |reason: &str| format!("{first} and {second} {reason}, so there is no paired difference.");
        if a.summary.frames.id != b.summary.frames.id {
            return refuse("were not scored on the same frames and labels");
        }
        if a.summary.settings.straight_within_deg != b.summary.settings.straight_within_deg {
            return refuse("were scored with different --straight-within");
        }
        let picks = a.summary.recommended.as_ref().zip(b.summary.recommended.as_ref());
        let Some((lead, [low, high])) = picks.and_then(|(a, b)| a.by_frame.lead_over(&b.by_frame)) else {
            return refuse("share too few labelled episodes or frames");
        };
        let reading = match () {
            () if low > 0.0 => format!("{first} is better on these frames"),
            () if high < 0.0 => format!("{second} is better on these frames"),
            () => "these frames can't tell them apart".into(),
        };
        format!(
            "{first} minus {second}: {lead:+.3} in balanced accuracy (95% interval {low:+.2} to {high:+.2}), so {reading}."
        )
    };
    pairs.map(compare).collect()
}
