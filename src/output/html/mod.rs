//! The report: one page that loads nothing from outside. The template escapes every value.

pub(crate) mod coach;
mod compare;
mod map;
mod replay;
pub(crate) mod steering;

use std::collections::HashMap;

use base64::prelude::{BASE64_STANDARD, Engine as _};
use image::RgbImage;
use ndarray::Array2;
use serde_json::{Value, json};

pub(crate) use self::compare::compare;
use super::plot::{self, Figure, NARROW, WIDE};
use super::{heat, png, score_text, verdict};
use crate::metrics::curve::Curve;
use crate::metrics::summary::{FrameNote, Row, RunInfo, Summary, TrackScores};
use crate::policy::{Axis, Level};

const TEMPLATE: &str = concat!(include_str!("parts.html"), include_str!("report.html"));
const SCRIPT: &str = concat!(include_str!("player.js"), include_str!("report.js"));
/// Every report has it, from the first release on.
pub(crate) const SIGNATURE: &str = "<p>Made by drceval ";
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
    pub drawn: Vec<coach::Drawn>,
    /// The options that name the race's tracks.
    pub track_options: Vec<String>,
    /// Whether the pick's file has gone since the summary was written.
    pub has_lost_pick: bool,
    /// The pick's, as a PNG and a GIF, for a table whose laps can't be had.
    pub track_map: Option<Vec<u8>>,
    pub replay: Option<Vec<u8>>,
    /// The results folder.
    pub folder: std::path::PathBuf,
    /// Whether a watch keeps the page up to date. It then has no frames, and a bounded table.
    pub is_live: bool,
    pub drive: Option<steering::Drive>,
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
    let is_league = matches!(runs, [only] if only.curve.is_league);
    let page = json!({
        "version": env!("CARGO_PKG_VERSION"),
        "is_live": runs.iter().any(|run| run.evidence.is_live),
        "script": SCRIPT,
        "script_hash": BASE64_STANDARD.encode(ring::digest::digest(&ring::digest::SHA256, SCRIPT.as_bytes())),
        "style": include_str!("report.css"),
        "curves": chart(|width| (!is_league).then(|| plot::runs(&curves, width))),
        "runs": runs.iter().map(run).collect::<Vec<_>>(),
        "comparison": compare(runs),
    });
    render(TEMPLATE, &page)
}

/// Fills in one of our own templates, escaping every value.
pub(crate) fn render(template: &str, page: &Value) -> String {
    let filled = minijinja::Environment::new().render_named_str("page.html", template, minijinja::value::Serde(page));
    filled.expect("the template is valid, and fits the page")
}

fn embedded(kind: &str, bytes: &[u8]) -> String {
    format!("data:image/{kind};base64,{}", BASE64_STANDARD.encode(bytes))
}

fn data_url(image: &RgbImage) -> String {
    embedded("png", &png(image))
}

fn jpeg(picture: &RgbImage, quality: u8) -> String {
    let mut bytes = Vec::new();
    let mut encoder = image::codecs::jpeg::JpegEncoder::new_with_quality(&mut bytes, quality);
    encoder.encode_image(picture).expect("a frame always encodes into memory");
    embedded("jpeg", &bytes)
}

/// A figure for a screen and for a phone.
fn chart(draw: impl Fn(f64) -> Option<Figure> + Sync) -> Option<[String; 2]> {
    let at = |width| Some(data_url(&draw(width)?.image()));
    let (wide, narrow) = rayon::join(|| at(WIDE), || at(NARROW));
    Some([wide?, narrow?])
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
            "place": place + 1, "name": row.checkpoint, "tied": is_tied, "gone": row.available == Some(false),
            "cells": Vec::from_iter(columns.iter().map(cell)),
        })
    };
    shown.iter().copied().map(line).collect()
}

/// What was run on what, and when.
fn about(RunReport { summary, curve, .. }: &RunReport) -> String {
    let frames = &summary.frames;
    let source = match (&frames.path, frames.builtin_version) {
        (Some(path), _) => {
            let parts: Vec<&str> = path.split(['/', '\\']).collect();
            format!(" on {} from {}", curve.caption, parts[parts.len().saturating_sub(2)..].join("/"))
        }
        (None, Some(version)) => format!(" on {} (set {version}, labelled by geometry)", curve.caption),
        (None, None) => String::new(),
    };
    let date = summary.scored_on.as_ref().map(|date| format!(" Scored on {date}.")).unwrap_or_default();
    let kind = if summary.run.id == RunInfo::LEAGUE { "model" } else { "checkpoint" };
    format!("{}{source}.{date}", crate::count(summary.checkpoints.len(), kind))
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
             with the camera's views and heat maps, run: drceval report {} --out full.html",
            crate::frames::quoted(&evidence.folder)
        ));
    }
    let mut sentences = verdict::sentences(summary);
    if summary.race.is_none() {
        left_out.extend(
            summary.failed.iter().take(10).map(|failure| format!("{} could not be scored.", failure.checkpoint)),
        );
    }
    if let Some(pick) = summary.recommended.as_ref().filter(|_| evidence.has_lost_pick) {
        let gone = format!(
            "But the file of {} has gone since. Score the run again to pick among those that are left.",
            pick.checkpoint
        );
        sentences.insert(sentences.len().min(1), gone);
    }
    let problem =
        summary.reward.iter().filter_map(|found| Some(format!("{}: {}.", found.file, found.problem.as_ref()?)));
    left_out.extend(problem.map(|problem| format!("What the reward function earns is left out. {problem}")));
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
        if groups.len() > MAX_GROUPS {
            left_out.push(format!("There are too many groups to show them all, so these are the weakest {MAX_GROUPS}."));
        } else if groups.is_empty() {
            left_out.push("The scores of each group are left out, because there are too many groups.".into());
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
        "speed_charts": chart(|width| plot::speeds(summary, width)),
        "by_track": Vec::from_iter(by_track),
        "is_ranked": summary.recommended.is_some(),
        "is_league": curve.is_league,
        "ranking": chart(|width| curve.is_league.then(|| plot::run(curve, width))),
        "coach": coach::page(summary, evidence),
        "reward": verdict::reward(summary),
        "files": Vec::from_iter(shown.iter().map(|&(_, at)| &summary.checkpoints[at]).map(|row| [&row.checkpoint, &row.fingerprint, &row.engine])),
        "own_frames": summary.frames.path.is_some() && !evidence.is_live,
        "verdict": sentences,
        "next": verdict::next_commands(summary, &evidence.folder).into_iter().filter(|line| !line.contains("drceval report")).collect::<Vec<_>>(),
        "notes": summary.notes,
        "pick": pick,
        "stress": chart(|width| plot::stress(summary, width)),
        "driving": curve.driving.as_ref().map(|driving| &driving.measure),
        "correlations": correlations.collect::<Vec<_>>(),
        "worst": recommended.flat_map(|pick| &pick.worst_frames).map(|note| frame(note, true)).collect::<Vec<_>>(),
        "suspects": summary.suspect_frames.iter().map(|note| frame(note, false)).collect::<Vec<_>>(),
        "suspect_count": summary.suspect_count,
        "checkpoints": summary.checkpoints.len(),
        "left_out": left_out,
    })
}

/// One of the heat maps that `explain` lists.
#[derive(serde::Serialize)]
pub(crate) struct ListedMap<'a> {
    /// Its frame's name.
    pub image: &'a str,
    /// Its own file's.
    pub picture: String,
    pub caption: String,
    /// `None` for a frame with no label.
    pub is_wrong: Option<bool>,
}

/// `frame_size` is that of each frame.
pub(crate) fn heat_map_index(checkpoint: &str, maps: &[ListedMap], frame_size: [u32; 2]) -> String {
    let section = |(title, wanted): (&str, Option<bool>)| json!({ "title": title, "maps": Vec::from_iter(maps.iter().filter(|map| map.is_wrong == wanted)) });
    let sections =
        [("Wrong answers", Some(true)), ("Right answers", Some(false)), ("Frames with no label", None)].map(section);
    let page = json!({ "checkpoint": checkpoint, "sections": sections, "window": heat::Window::of(frame_size) });
    render(include_str!("maps.html"), &page)
}
