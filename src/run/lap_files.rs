//! The files that show the heats: maps of the leaders, a replay of the pick, traces for racers' notebooks, and a
//! watch's report.

use std::path::Path;

use rayon::prelude::*;

use crate::metrics::curve::Curve;
use crate::metrics::summary::Summary;
use crate::model::dialect::metadata;
use crate::output::html::{self, Evidence, RunReport};
use crate::output::track::Stint;
use crate::output::{plot, png, replay, trace, track};
use crate::race::Sheet;
use crate::results::{ResultsFolder, names};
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

/// Each file's path in the results folder, and its contents. `sheets` has one for each row, or none, and
/// `descriptions` has the metadata of each.
pub(super) fn lap_files(
    folder: &ResultsFolder,
    summary: &Summary,
    sheets: &[&Sheet],
    traces: bool,
    descriptions: &[&[u8]],
) -> Result<Vec<(String, Vec<u8>)>> {
    let Some(race) = &summary.race else { return Ok(Vec::new()) };
    let driven = Vec::from_iter(summary.order().into_iter().filter(|&at| sheets[at].times.laps() > 0));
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
            true => replay::gif(name, Stint::heats(sheets[at]).first()?),
            false => Some(png(&track::maps(name, &Stint::heats(sheets[at])).image())),
        };
        let path = if is_replay { names::REPLAY.into() } else { format!("{}/{}.png", names::MAPS, stem(name)) };
        Ok(folder.picture(key, draw)?.map(|bytes| (path, bytes)))
    };
    let pictures = wanted.par_iter().zip(&keys).map(picture).collect::<Result<Vec<_>>>()?;
    let mut contents: Vec<(String, Vec<u8>)> = pictures.into_iter().flatten().collect();
    if summary.checkpoints.len() > 1 {
        folder.keep_pictures(&keys);
    }

    if let Some(figure) = plot::speeds(summary, plot::WIDE) {
        contents.push((names::SPEEDS_PLOT.into(), png(&figure.image())));
    }

    for &at in if traces { &driven[..] } else { &[] } {
        let root = format!("{}/{}", names::TRACES, stem(&summary.checkpoints[at].checkpoint));
        let factor = race.factor(sheets[at].rules().speed).unwrap_or(1.0);
        contents
            .push((format!("{root}/model/{}", metadata::NAME), metadata::with_speeds_times(descriptions[at], factor)));
        for stint in Stint::heats(sheets[at]) {
            let (scenario, (table, metrics)) = (stint.scenario, trace::files(&stint));
            let name = stem(&format!("{}-{}-{}.trace", scenario.track, scenario.direction(), scenario.car.name()));
            contents.push((format!("{root}/sim-trace/evaluation/{name}/evaluation-simtrace/0-iteration.csv"), table));
            contents.push((format!("{root}/metrics/evaluation/{name}.json"), metrics));
        }
    }
    Ok(contents)
}

/// The report that a watch keeps up to date, from the pictures among `extras`. It runs no network and reads no frame.
pub(crate) fn live_report(folder: &Path, summary: &Summary, extras: &[(String, Vec<u8>)]) -> (String, Vec<u8>) {
    let picture = |name: &str| extras.iter().find(|(path, _)| path == name).map(|(_, bytes)| bytes.clone());
    let map = summary
        .recommended
        .as_ref()
        .and_then(|pick| picture(&format!("{}/{}.png", names::MAPS, stem(&pick.checkpoint))));
    let evidence = Evidence {
        track_map: map,
        replay: picture(names::REPLAY),
        folder: folder.into(),
        is_live: true,
        ..Evidence::default()
    };
    let run = RunReport { curve: Curve::of_summary(summary), summary: summary.clone(), evidence };
    (names::REPORT.into(), html::report(&[run]).into())
}
