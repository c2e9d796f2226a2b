//! The files that show the heats: maps of the leaders, a replay of the pick, traces for racers' notebooks, and a
//! watch's report.

use std::path::Path;

use rayon::prelude::*;

use super::saved_laps::{SavedField, driven, field};
use crate::metrics::curve::Curve;
use crate::metrics::summary::Summary;
use crate::model::dialect::metadata;
use crate::output::html::{self, Evidence, RunReport, coach};
use crate::output::{plot, png, replay, trace, track};
use crate::race::{Sheet, Stint};
use crate::results::{ResultsFolder, names};
use crate::reward::Reward;
use crate::{Result, files};

const LEADERS: usize = 3;

/// A checkpoint's name as one part of a path.
pub(super) fn stem(name: &str) -> String {
    let name = name
        .strip_suffix(".tar.gz")
        .map_or_else(|| Path::new(name).with_extension("").display().to_string(), String::from);
    name.replace(|letter: char| !(letter.is_alphanumeric() || "_-.".contains(letter)), "-")
        .trim_start_matches(['.', '-'])
        .into()
}

/// A race that has been summed up.
pub(super) struct Laps<'a> {
    pub summary: &'a Summary,
    /// One for each row, or none.
    pub sheets: &'a [&'a Sheet],
    /// The metadata of each.
    pub descriptions: &'a [&'a [u8]],
    pub reward: Option<&'a Reward>,
}

fn heats(sheet: &Sheet) -> Vec<Stint<'_>> {
    sheet
        .heats()
        .into_iter()
        .map(|(scenario, laps)| Stint::of(scenario, laps.into_iter().map(|(_, lap)| lap)))
        .collect()
}

impl Laps<'_> {
    /// Each file's path in the results folder, and its contents.
    pub(super) fn files(&self, folder: &ResultsFolder, traces: bool) -> Result<Vec<(String, Vec<u8>)>> {
        let Self { summary, sheets, descriptions, reward } = *self;
        let Some(race) = &summary.race else { return Ok(Vec::new()) };
        let driven = driven(summary, sheets);
        let maps = driven.iter().take(LEADERS).map(|&at| (at, false));
        let wanted: Vec<(usize, bool)> = driven.first().map(|&at| (at, true)).into_iter().chain(maps).collect();
        let key = |&(at, is_replay): &(usize, bool)| {
            let laps = Vec::from_iter(sheets[at].heats().into_iter().map(|(_, laps)| laps));
            files::digest(&(
                env!("CARGO_PKG_VERSION"),
                race.id(),
                &summary.checkpoints[at].checkpoint,
                sheets[at].rules().speed,
                laps,
                is_replay,
            ))
        };
        let keys: Vec<u64> = wanted.iter().map(key).collect();
        let picture = |(&(at, is_replay), &key): (&(usize, bool), &u64)| {
            let name = &summary.checkpoints[at].checkpoint;
            let draw = || match is_replay {
                true => replay::gif(name, heats(sheets[at]).first()?),
                false => Some(png(&track::maps(name, &heats(sheets[at])).image())),
            };
            let path = if is_replay { names::REPLAY.into() } else { format!("{}/{}.png", names::MAPS, stem(name)) };
            Ok(folder.picture(key, draw)?.map(|bytes| (path, bytes)))
        };
        let pictures = wanted.par_iter().zip(&keys).map(picture).collect::<Result<Vec<_>>>()?;
        let mut contents: Vec<(String, Vec<u8>)> = pictures.into_iter().flatten().collect();
        if summary.checkpoints.len() > 1 {
            folder.keep_pictures(&keys);
        }

        contents.extend(SavedField::file(summary, sheets, descriptions));
        if let Some(figure) = plot::speeds(summary, plot::WIDE) {
            contents.push((names::SPEEDS_PLOT.into(), png(&figure.image())));
        }

        for &at in if traces { &driven[..] } else { &[] } {
            let root = format!("{}/{}", names::TRACES, stem(&summary.checkpoints[at].checkpoint));
            let factor = race.factor(sheets[at].rules().speed).unwrap_or(1.0);
            contents.push((
                format!("{root}/model/{}", metadata::NAME),
                metadata::with_speeds_times(descriptions[at], factor),
            ));
            for stint in heats(sheets[at]) {
                let (scenario, (table, metrics)) = (stint.scenario, trace::files(&stint, reward));
                let name = stem(&format!("{}-{}-{}.trace", scenario.track, scenario.direction(), scenario.car.name()));
                contents
                    .push((format!("{root}/sim-trace/evaluation/{name}/evaluation-simtrace/0-iteration.csv"), table));
                contents.push((format!("{root}/metrics/evaluation/{name}.json"), metrics));
            }
        }
        Ok(contents)
    }

    /// The report that a watch keeps up to date. It runs no network and draws no frame.
    pub(super) fn live_report(&self, folder: &Path) -> (String, Vec<u8>) {
        let (summary, field) = (self.summary, field(self.summary, self.sheets));
        let drawn = coach::draw(summary, &field[..field.len().min(2)], 0, &mut |_, _, _| None);
        let evidence = Evidence { drawn, folder: folder.into(), is_live: true, ..Evidence::default() };
        let run = RunReport { curve: Curve::of_summary(summary), summary: summary.clone(), evidence };
        (names::REPORT.into(), html::report(&[run]).into())
    }
}
