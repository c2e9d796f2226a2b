//! Reads results of driving done elsewhere: a CSV by step, or the simulator's evaluation JSON or sim-trace.

use std::collections::BTreeMap;
use std::path::Path;

use serde::Deserialize;

use super::read_back::{has_steps, step};
use crate::error::Problem;
use crate::metrics::curve::Driving;
use crate::table::{Line, Table};
use crate::{Error, Result, files};

/// In order of preference.
const MEASURES: [&str; 11] = [
    "race_time",
    "score",
    "mean_score",
    "mean",
    "reward",
    "completion_percentage",
    "completion",
    "progress",
    "lap_time",
    "time",
    MILLISECONDS,
];
const MILLISECONDS: &str = "elapsed_time_in_milliseconds";
/// How a `status` starts, in lower case, for a lap that was not finished.
const MISHAPS: [&str; 7] = ["off", "crash", "reverse", "immobil", "time", "dnf", "in progress"];
const COMPLETIONS: [&str; 3] = ["completion_percentage", "completion", "progress"];
const UNFINISHED: [&str; 6] = ["", "dnf", "-", "n/a", "nan", "--:--.---"];
/// An unfinished lap counts as this many times the slowest finished one.
const UNFINISHED_FACTOR: f64 = 2.0;

/// One row or lap. A time of `None` is a lap that was not finished.
struct Entry {
    step: u64,
    value: Option<f64>,
    spread: Option<f64>,
    /// Where it stands, for a message.
    place: String,
}

fn is_time(measure: &str) -> bool {
    measure.ends_with("time") || measure == MILLISECONDS
}

/// Each file may come with the step that all of it belongs to. `scored` are the run's steps, in order.
pub(crate) fn read(sources: &[(Option<u64>, &Path)], scored: &[u64]) -> Result<Driving> {
    let (mut measure, mut entries) = (None::<String>, Vec::new());
    for &(given, path) in sources {
        let refuse = |problem: Problem| Error::input(path.display(), problem);
        let (found, more) = parse(&Table::read_text(path)?, given).map_err(refuse)?;
        let first = measure.get_or_insert(found.clone());
        if *first != found {
            return Err(refuse(format!(
                "gives {found}, but the file before it gives {first}; give results of one kind"
            )));
        }
        entries.extend(
            more.into_iter().map(|entry| Entry { place: format!("{} {}", files::name(path), entry.place), ..entry }),
        );
    }
    let (measure, name) = (measure.unwrap_or_default(), sources[0].1.display());
    let slowest = entries.iter().filter_map(|entry| entry.value).reduce(f64::max);
    let slowest = slowest.ok_or_else(|| Error::input(&name, "has no result, or no finished lap"))?;
    let charged = is_time(&measure).then_some(UNFINISHED_FACTOR * slowest);

    let (mut laps, mut unmatched, mut unfinished) = (BTreeMap::<u64, Vec<(f64, Option<f64>)>>::new(), Vec::new(), 0);
    for Entry { step, value, spread, place } in entries {
        match value.or(charged) {
            _ if scored.binary_search(&step).is_err() => unmatched.push(format!("{place}: step {step} was not scored")),
            None => unmatched.push(format!("{place}: it has no {measure}")),
            Some(counted) => {
                unfinished += usize::from(value.is_none());
                laps.entry(step).or_default().push((counted, spread));
            }
        }
    }
    let point = |(step, laps): (u64, Vec<(f64, Option<f64>)>)| {
        let mean = laps.iter().map(|lap| lap.0).sum::<f64>() / laps.len() as f64;
        let squares: f64 = laps.iter().map(|(value, sd)| (value - mean).powi(2) + sd.unwrap_or(0.0).powi(2)).sum();
        (step, mean, (laps.len() > 1 || laps[0].1.is_some()).then(|| (squares / laps.len() as f64).sqrt()))
    };
    let unfinished_as = if unfinished > 0 { charged } else { None };
    Ok(Driving { measure, points: laps.into_iter().map(point).collect(), unmatched, unfinished, unfinished_as })
}

/// The measure's name, and the entries.
fn parse(text: &str, given: Option<u64>) -> Result<(String, Vec<Entry>), Problem> {
    let is_trace = |row: &Line| ["episode", "progress", "tstamp"].iter().all(|name| !row.columns(&[name]).is_empty());
    let (kind, laps) = if text.trim_start().starts_with('{') {
        ("evaluation JSON", evaluation(text)?)
    } else if let Some(table) = Table::find(text, is_trace)? {
        ("sim-trace", trace(&table)?)
    } else {
        return by_step(text, given);
    };
    let step = given.ok_or(format!(
        "is the simulator's {kind}, which names no checkpoint; give it as --driving STEP=FILE, or give a CSV of step,lap_time"
    ))?;
    let entry = |(value, lap)| Entry { step, value, spread: None, place: format!("lap {lap}") };
    Ok(("lap_time".into(), laps.into_iter().zip(1..).map(entry).collect()))
}

fn evaluation(text: &str) -> Result<Vec<Option<f64>>, Problem> {
    #[derive(Deserialize)]
    struct Lap {
        completion_percentage: f64,
        elapsed_time_in_milliseconds: f64,
        phase: Option<String>,
    }
    #[derive(Deserialize)]
    struct Evaluation {
        metrics: Vec<Lap>,
    }
    let Evaluation { metrics } =
        files::json(text).map_err(|error| format!("is not the simulator's evaluation JSON ({error})"))?;
    if metrics.iter().any(|lap| lap.phase.is_some()) {
        return Err(
            "holds a whole training's metrics; put it in the run's metrics/ folder, and score the run again".into()
        );
    }
    Ok(metrics
        .iter()
        .map(|lap| (lap.completion_percentage >= 100.0).then_some(lap.elapsed_time_in_milliseconds / 1000.0))
        .collect())
}

/// A lap for each episode.
fn trace(table: &Table) -> Result<Vec<Option<f64>>, Problem> {
    let [episode, progress, time] = ["episode", "progress", "tstamp"].map(|name| table.rows[0].columns(&[name])[0]);
    // A continuous action is sometimes written as two cells, which moves the later ones along.
    let number = |row: &Line, column: usize| {
        table.number(row, column + row.cells.len().saturating_sub(table.rows[0].cells.len()))
    };
    let rows: Vec<&Line> = table.body().collect();
    let is_under_way = |row: &Line| row.cells.iter().any(|cell| cell.trim() == "in_progress");
    // A flying lap's first row is a step after the line, which the lap before it crossed without ending the drive.
    let mut crossed = None;
    let lap = |rows: &[&Line]| {
        let (first, last) = (rows[0], rows[rows.len() - 1]);
        let start = crossed.take().filter(|_| is_under_way(first)).or(number(first, time)?);
        let end = if number(last, progress)? >= Some(100.0) { number(last, time)? } else { None };
        crossed = end.filter(|_| is_under_way(last));
        Ok(end.zip(start).map(|(end, start)| end - start))
    };
    rows.chunk_by(|a, b| a.cell(episode) == b.cell(episode)).map(lap).collect()
}

/// Seconds from `14.2`, `14.2 s` or `00:14.200`. `None` for a lap that was not finished.
fn seconds(table: &Table, row: &Line, column: usize) -> Result<Option<f64>, Problem> {
    let cell = row.cell(column).to_lowercase();
    if UNFINISHED.contains(&cell.as_str()) {
        return Ok(None);
    }
    let mut parts = cell.trim_end_matches('s').split(':').map(|part| part.trim().replace(',', ".").parse::<f64>().ok());
    let clock = parts.try_fold(0.0, |sum, part| Some(60.0 * sum + part.filter(|part| part.is_finite())?));
    let time = match clock {
        Some(time) if cell.contains([':', 's']) => Some(time),
        _ => table.number(row, column)?,
    };
    Ok(time.filter(|&time| time > 0.0))
}

fn by_step(text: &str, given: Option<u64>) -> Result<(String, Vec<Entry>), Problem> {
    let table = Table::find(text, |row| (given.is_some() || has_steps(row)) && !row.columns(&MEASURES).is_empty())?
        .ok_or_else(|| format!("needs a step column, and one of {}", MEASURES.join(", ")))?;
    let (header, mut found) = (&table.rows[0], Vec::new());
    for name in MEASURES {
        found.extend(header.column(&[name])?.map(|column| (name, column)));
    }
    // A column that never changes can't rank anything. A time beats a completion, since it takes that into account.
    let varies = |column: usize| {
        table.body().any(|row| table.body().next().is_some_and(|first| first.cell(column) != row.cell(column)))
    };
    let has_time = found.iter().any(|&(name, column)| is_time(name) && name != "time" && varies(column));
    let is_useful = |&&(name, column): &&(&str, usize)| varies(column) && !(has_time && COMPLETIONS.contains(&name));
    let &(measure, column) = found.iter().find(is_useful).unwrap_or(&found[0]);
    let spread = header.column(&[&format!("{measure}_sd"), "sd", "std"])?;
    let is_lap_time = is_time(measure) && measure != "race_time";
    let completion = if is_lap_time { header.column(&COMPLETIONS)? } else { None };
    let status = if is_lap_time { header.column(&["status", "episode_status"])? } else { None };
    let completed = |row: &Line| completion.map_or(Ok(None), |column| table.number(row, column));
    let whole = if table.body().any(|row| completed(row).is_ok_and(|share| share > Some(1.0))) { 100.0 } else { 1.0 };

    let entry = |row: &Line| {
        let step = given.map_or_else(|| step(&table, row), |given| Ok(Some(given)))?;
        let step =
            step.ok_or_else(|| format!("line {} has no step; number the checkpoints, as in model_5.onnx", row.line))?;
        let value = match completed(row)? {
            Some(share)
                if share < if completion.is_some_and(|at| row.cell(at).ends_with('%')) { 1.0 } else { whole } =>
            {
                None
            }
            _ if status.is_some_and(|at| MISHAPS.iter().any(|word| row.cell(at).to_lowercase().starts_with(word))) => {
                None
            }
            _ if measure == MILLISECONDS => seconds(&table, row, column)?.map(|time| time / 1000.0),
            _ if is_time(measure) => seconds(&table, row, column)?,
            _ => table.number(row, column)?,
        };
        let spread = spread.map_or(Ok(None), |column| table.number(row, column))?;
        Ok(Entry { step, value, spread, place: format!("line {}", row.line) })
    };
    Ok((measure.replace(MILLISECONDS, "lap_time"), table.body().map(entry).collect::<Result<_, Problem>>()?))
}
