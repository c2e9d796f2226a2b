//! The report: one page that loads nothing from outside. The template escapes every value.

use std::collections::HashMap;

use base64::prelude::{BASE64_STANDARD, Engine as _};
use image::RgbImage;
use ndarray::Array2;
use serde_json::{Value, json};

use super::plot::{self, NARROW, WIDE};
use super::{heat, png, score_text, verdict};
use crate::metrics::curve::Curve;
use crate::metrics::summary::{FrameNote, Row, Summary, TrackScores};
use crate::policy::{Axis, Level};

const TEMPLATE: &str = include_str!("report.html");
const SCRIPT: &str = include_str!("report.js");
/// A live page lists this many of the best checkpoints, and as many of the newest.
const LIVE_ROWS: usize = 20;
const MAX_GROUPS: usize = 40;
/// Pictures are shrunk to this many pixels across, which bounds the page's size.
const MAX_PICTURE_SIZE: u32 = 160;

/// The pictures that a summary speaks of. Both maps are keyed by a frame's hash.
#[derive(Default)]
pub(crate) struct Evidence {
    pub pictures: HashMap<String, RgbImage>,
    pub maps: HashMap<String, Array2<f32>>,
    /// The pick's, as a PNG and a GIF.
    pub track_map: Option<Vec<u8>>,
    pub replay: Option<Vec<u8>>,
    /// The results folder.
    pub folder: std::path::PathBuf,
    /// Whether a watch keeps the page up to date. It then has no frames, and a bounded table.
    pub is_live: bool,
    pub scored_on: Option<String>,
    pub drive: Option<super::steering::Drive>,
    /// What could not be had, as sentences.
    pub left_out: Vec<String>,
}

pub(crate) struct RunReport {
    pub summary: Summary,
    pub curve: Curve,
    pub evidence: Evidence,
}

pub(crate) fn report(runs: &[RunReport]) -> String {
    let curves: Vec<Curve> = runs.iter().map(|run| run.curve.clone()).collect();
    let [wide, narrow] = [WIDE, NARROW].map(|width| data_url(&plot::runs(&curves, width).image()));
    let page = json!({
        "version": env!("CARGO_PKG_VERSION"),
        "is_live": runs.iter().any(|run| run.evidence.is_live),
        "script": SCRIPT,
        "script_hash": BASE64_STANDARD.encode(ring::digest::digest(&ring::digest::SHA256, SCRIPT.as_bytes())),
        "curves": { "wide": wide, "narrow": narrow },
        "runs": runs.iter().map(run).collect::<Vec<_>>(),
        "comparisons": comparisons(runs),
    });
    render(TEMPLATE, &page)
}

/// Fills in one of our own templates, escaping every value.
pub(crate) fn render(template: &str, page: &Value) -> String {
    let filled = minijinja::Environment::new().render_named_str("page.html", template, minijinja::value::Serde(page));
    filled.expect("the template is valid, and fits the page")
}

pub(super) fn embedded(kind: &str, bytes: &[u8]) -> String {
    format!("data:image/{kind};base64,{}", BASE64_STANDARD.encode(bytes))
}

fn data_url(image: &RgbImage) -> String {
    embedded("png", &png(image))
}

/// A line for each place in the ranking, and the row that has it. A cell has its text, and a number to sort by.
fn every_checkpoint(summary: &Summary, shown: &[(usize, usize)]) -> Value {
    type Column = (&'static str, usize, fn(&Row) -> Option<f64>);
    let all: [Column; 15] = [
        ("Step", 0, |row| row.step.map(|step| step as f64)),
        ("Total (s)", 1, |row| row.driven.total_time.and(row.driven.real_time())),
        ("Best lap (s)", 1, |row| row.driven.best_lap.and(row.driven.real_time())),
        ("Race time (s)", 1, |row| if row.driven.finished.unwrap_or(1.0) < 1.0 { None } else { row.driven.race_time }),
        ("Finished (%)", 0, |row| row.driven.finished.map(|share| 100.0 * share)),
        ("Covered (%)", 0, |row| row.driven.covered),
        ("Crashes", 1, |row| Some(row.driven.crashes? + row.driven.ended_by_crash?)),
        ("Laps", 0, |row| row.driven.laps.map(|laps| laps as f64)),
        ("Clean laps (%)", 0, |row| row.driven.clean_laps.map(|share| 100.0 * share)),
        ("Lap time (s)", 1, |row| row.driven.lap_time),
        ("Confidence", 3, |row| row.scores.confidence),
        ("Accuracy", 3, |row| row.scores.accuracy),
        ("Balanced accuracy", 3, |row| row.scores.balanced_accuracy),
        ("Mirror consistency", 2, |row| row.scores.mirror_consistency),
        ("Trainer's completion (%)", 0, |row| row.evaluation_completion.or(row.training_completion)),
    ];
    let columns: Vec<Column> =
        all.into_iter().filter(|column| summary.checkpoints.iter().any(|row| column.2(row).is_some())).collect();
    let line = |(place, at): (usize, usize)| {
        let row = &summary.checkpoints[at];
        let cell = |(name, decimals, value): &Column| json!({ "name": name, "value": value(row), "text": value(row).map_or("–".into(), |value| format!("{value:.decimals$}")) });
        let is_tied = summary.recommended.as_ref().is_some_and(|pick| pick.tied.contains(&row.checkpoint));
        json!({
            "place": place + 1, "name": row.checkpoint, "tied": is_tied, "gone": row.available == Some(false), "fingerprint": row.fingerprint,
            "cells": Vec::from_iter(columns.iter().map(cell)),
        })
    };
    shown.iter().copied().map(line).collect()
}

/// What was run on what, and when.
fn about(RunReport { summary, curve, evidence }: &RunReport) -> String {
    let frames = &summary.frames;
    let source = match (&frames.path, frames.builtin_version) {
        (Some(path), _) => {
            let parts: Vec<&str> = path.split(['/', '\\']).collect();
            format!(" on {} from {}", curve.caption, parts[parts.len().saturating_sub(2)..].join("/"))
        }
        (None, Some(version)) => format!(" on {} (set {version}, labelled by geometry)", curve.caption),
        (None, None) => String::new(),
    };
    let date = evidence.scored_on.as_ref().map(|date| format!(" Scored on {date}.")).unwrap_or_default();
    format!("{}{source}, engine {}.{date}", crate::count(summary.checkpoints.len(), "checkpoint"), summary.engine)
}

fn interval_text(low: Option<f64>, high: Option<f64>) -> String {
    low.zip(high).map_or("–".into(), |(low, high)| format!("{low:.2} to {high:.2}"))
}

fn run(report: &RunReport) -> Value {
    let RunReport { summary, curve, evidence } = report;
    let mut left_out = evidence.left_out.clone();
    let mut shown = Vec::from_iter(summary.order().into_iter().enumerate());
    if evidence.is_live {
        shown.retain(|&(place, at)| place < LIVE_ROWS || at + LIVE_ROWS >= summary.checkpoints.len());
        left_out.push(format!(
            "This page refreshes itself, and lists only the best {LIVE_ROWS} checkpoints and the newest {LIVE_ROWS}. For them all, \
             with frames and heat maps, run: drceval report {} --out full.html",
            crate::frames::quoted(&evidence.folder)
        ));
    }
    left_out
        .extend(summary.failed.iter().take(10).map(|failure| format!("{} could not be scored.", failure.checkpoint)));
    let [stress, narrow_stress] = [WIDE, NARROW].map(|width| Some(data_url(&plot::stress(summary, width)?.image())));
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

    let pick = summary.pick().filter(|(_, detail)| detail.confusion.is_some()).map(|(row, detail)| {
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
    let driven = shown.iter().map(|&(_, at)| &summary.details[at]).filter(|one| !one.tracks.is_empty());
    let by_track =
        driven.map(|one| [vec![one.checkpoint.clone()], one.tracks.iter().map(TrackScores::text).collect()].concat());
    let recommended = if evidence.is_live { None } else { summary.recommended.as_ref() }.into_iter();
    json!({
        "name": curve.name,
        "about": about(report),
        "track_map": evidence.track_map.as_ref().map(|bytes| embedded("png", bytes)),
        "replay": evidence.replay.as_ref().map(|bytes| embedded("gif", bytes)),
        "drive": evidence.drive.as_ref().map(|drive| drive.page()),
        "driving_notes": curve.driving.as_ref().map(|driving| Vec::from_iter(driving.notes().into_iter().skip(1).take(20))),
        "table": every_checkpoint(summary, &shown),
        "tracks": summary.race.as_ref().map(|race| [vec!["Checkpoint".into()], race.tracks()].concat()),
        "by_speed": super::table::by_speed(summary),
        "by_condition": super::table::by_condition(summary),
        "speed_charts": ([WIDE, NARROW].map(|width| Some(data_url(&plot::speeds(summary, width)?.image())))),
        "by_track": Vec::from_iter(by_track),
        "leader": summary.pick().map(|(row, _)| {
            let race_time = row.driven.real_time().map_or("–".into(), |time| format!("{time:.1} s"));
            [curve.name.clone(), row.checkpoint.clone(), race_time, score_text(row.scores.balanced_accuracy)]
        }),
        "own_frames": summary.frames.path.is_some() && !evidence.is_live,
        "verdict": verdict::sentences(summary),
        "next": verdict::next_commands(summary, &evidence.folder).into_iter().filter(|line| !line.contains("drceval report")).collect::<Vec<_>>(),
        "count": summary.plateau.map(|plateau| plateau.count()),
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
pub(crate) fn comparisons(runs: &[RunReport]) -> Vec<String> {
    let pairs =
        (0..runs.len()).flat_map(|first| (first + 1..runs.len()).map(move |second| (&runs[first], &runs[second])));
    let compare = |(a, b): (&RunReport, &RunReport)| {
        let (first, second) = (&a.curve.name, &b.curve.name);
        let refuse = |reason: &str| format!("{first} and {second} {reason}, so there is no paired difference.");
        if a.summary.frames.id != b.summary.frames.id || a.summary.frames.count == 0 {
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

/// The page that lists heat maps. Each has its frame's name, its picture's, and whether the answer was wrong.
pub(crate) fn heat_map_index(checkpoint: &str, maps: &[(&str, String, Option<bool>)]) -> String {
    let section = |(title, wanted): (&str, Option<bool>)| {
        let maps = maps
            .iter()
            .filter(|map| map.2 == wanted)
            .map(|(image, picture, _)| json!({ "image": image, "picture": picture }));
        json!({ "title": title, "maps": Vec::from_iter(maps) })
    };
    let sections =
        [("Wrong answers", Some(true)), ("Right answers", Some(false)), ("Frames with no label", None)].map(section);
    render(include_str!("maps.html"), &json!({ "checkpoint": checkpoint, "sections": sections }))
}
