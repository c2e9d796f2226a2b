//! The files that show laps: maps of the leaders, a replay of the pick, and traces for racers' notebooks.

use std::path::Path;

use rayon::prelude::*;

use super::racing::Racing;
use crate::metrics::summary::Summary;
use crate::output::{png, replay, trace, track};
use crate::results::{ResultsFolder, names};
use crate::{Result, files};

const LEADERS: usize = 3;

/// A checkpoint's name as one part of a path.
pub fn stem(name: &str) -> String {
    let name = name
        .strip_suffix(".tar.gz")
        .map_or_else(|| Path::new(name).with_extension("").display().to_string(), String::from);
    name.replace(|letter: char| !(letter.is_alphanumeric() || "_-.".contains(letter)), "-")
        .trim_start_matches(['.', '-'])
        .into()
}

/// Each file's path in the results folder, and its contents. `racing` gives the race of the row in each place.
pub fn lap_files<'a>(
    folder: &ResultsFolder,
    summary: &Summary,
    racing: &(dyn Fn(usize) -> &'a Racing + Sync),
    traces: bool,
) -> Result<Vec<(String, Vec<u8>)>> {
    let driven: Vec<usize> =
        summary.order().into_iter().filter(|&at| summary.checkpoints[at].driven.laps.is_some()).collect();
    let heats = |at: usize| racing(at).heats(folder, &summary.checkpoints[at].fingerprint);
    let maps = driven.iter().take(LEADERS).map(|&at| (at, false));
    let wanted: Vec<(usize, bool)> = driven.first().map(|&at| (at, true)).into_iter().chain(maps).collect();
    let key = |&(at, is_replay): &(usize, bool)| {
        let row = &summary.checkpoints[at];
        files::digest(&(env!("CARGO_PKG_VERSION"), racing(at).digest(&row.fingerprint), &row.checkpoint, is_replay))
    };
    let picture = |picture @ &(at, is_replay): &(usize, bool)| {
        let name = &summary.checkpoints[at].checkpoint;
        let draw = || match is_replay {
            true => replay::gif(name, heats(at)?.first()?),
            false => Some(png(&track::maps(name, &heats(at)?).image())),
        };
        let path = if is_replay { names::REPLAY.into() } else { format!("{}/{}.png", names::MAPS, stem(name)) };
        Ok(folder.picture(key(picture), draw)?.map(|bytes| (path, bytes)))
    };
    let mut contents: Vec<(String, Vec<u8>)> =
        wanted.par_iter().map(picture).collect::<Result<Vec<_>>>()?.into_iter().flatten().collect();
    if summary.checkpoints.len() > 1 && driven.first().is_some_and(|&at| !racing(at).courses.is_empty()) {
        folder.keep_pictures(&wanted.iter().map(key).collect::<Vec<_>>());
    }

    for &at in driven.iter().filter(|_| traces) {
        let root = format!("{}/{}", names::TRACES, stem(&summary.checkpoints[at].checkpoint));
        for stint in heats(at).unwrap_or_default() {
            let name = stem(&format!("{}.trace", stint.title().replace(", ", "-")));
            let (table, metrics) = trace::files(&stint, racing(at).race.penalty);
            contents.push((format!("{root}/sim-trace/evaluation/{name}/evaluation-simtrace/0-iteration.csv"), table));
            contents.push((format!("{root}/metrics/evaluation/{name}.json"), metrics));
        }
    }
    Ok(contents)
}
