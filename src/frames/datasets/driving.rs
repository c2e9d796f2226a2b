//! Recordings of a person driving: Donkeycar's tubs and Udacity's logs. In both, steering runs from −1, full left, to 1.

use std::collections::{BTreeSet, HashSet};
use std::path::{Path, PathBuf};

use serde_json::Value;

use super::{Finder, Found, candidates};
use crate::error::Problem;
use crate::frames::{Sample, is_image};
use crate::policy::{Axis, Level};
use crate::table::{Line, Table};
use crate::{Error, Result, files};

const STRAIGHT_WITHIN: f64 = 0.1;
const TURN_FROM: f64 = 0.2;
const NOTE: &str =
    "The labels are the driver's steering: STRAIGHT within 0.1, a turn from 0.2, and none between. Negative is left.";
/// What Donkeycar's versions and templates call the driver's steering.
const STEERING_KEYS: [&str; 4] = ["user/angle", "user/steering", "steering", "angle"];

fn direction(steering: f64) -> Option<Level> {
    match steering {
        _ if steering.abs() <= STRAIGHT_WITHIN => Some(Level::STRAIGHT),
        _ if steering.abs() < TURN_FROM => None,
        ..0.0 => Some(Level::LEFT),
        _ => Some(Level::RIGHT),
    }
}

/// The N of a file called `{prefix}N{ending}`.
fn number_in(file: &Path, prefix: &str, ending: &str) -> Option<u64> {
    files::name(file).strip_prefix(prefix)?.strip_suffix(ending)?.parse().ok()
}

/// One JSON value in all, or one on each line. `None` stands for a line that a power cut has spoilt.
fn values(file: &Path) -> Result<Vec<Option<Value>>> {
    let bytes = files::read(file, crate::table::MAX_BYTES)?;
    let (text, parse) = (files::text(&bytes), |text: &str| serde_json::from_str(text.trim_matches('\0')).ok());
    let lines = || text.lines().filter(|line| !line.trim().is_empty()).map(parse).collect();
    Ok(parse(&text).map_or_else(lines, |whole| vec![Some(whole)]))
}

/// The numbers of the records that were deleted, from the `list` in each of a file's values.
fn deleted_in(file: &Path, list: fn(&Value) -> &Value) -> Result<Vec<u64>> {
    let problem = "says which records were deleted, but is damaged; mend it, or move it away to read them all";
    let values: Vec<Value> = Option::from_iter(values(file)?)
        .filter(|values: &Vec<_>| !values.is_empty())
        .ok_or(Error::input(file.display(), problem))?;
    Ok(values.iter().filter_map(|value| list(value).as_array()).flatten().filter_map(Value::as_u64).collect())
}

/// One tub of either version, or a folder of them.
pub(super) fn tub(path: &Path) -> Result<Option<Found>> {
    let is_part =
        |file: &PathBuf| number_in(file, "catalog_", ".catalog").or(number_in(file, "record_", ".json")).is_some();
    let is_index = path.is_file()
        && (is_part(&path.into()) || ["manifest.json", "meta.json"].contains(&files::name(path).as_str()));
    let root = if is_index { files::folder_of(path) } else { files::resolve(path) };
    let tubs: BTreeSet<PathBuf> =
        candidates(&root).iter().filter(|file| is_part(file)).map(|file| files::folder_of(file)).collect();
    let (mut samples, mut damaged, mut is_steered) = (Vec::new(), 0, false);
    for tub in &tubs {
        let (mut records, mut deleted) = (Vec::new(), HashSet::new());
        for file in files::children(tub) {
            match (files::name(&file).as_str(), number_in(&file, "record_", ".json")) {
                ("manifest.json", _) => deleted.extend(deleted_in(&file, |line| &line["deleted_indexes"])?),
                ("exclude.json", _) => deleted.extend(deleted_in(&file, |whole| whole)?),
                (_, index) if is_part(&file) => {
                    let values = values(&file)?;
                    // A record's own file may have been left empty.
                    damaged += values.iter().filter(|value| value.is_none()).count()
                        + usize::from(index.is_some() && values.is_empty());
                    records.extend(
                        values.into_iter().flatten().map(|record| (index.or(record["_index"].as_u64()), record)),
                    )
                }
                _ => {}
            }
        }
        records.retain(|(index, _)| index.is_none_or(|index| !deleted.contains(&index)));
        records.sort_by_key(|(index, _)| *index);
        let pictures = if tub.join("images").is_dir() { tub.join("images") } else { tub.clone() };
        let steering = |record: &Value| STEERING_KEYS.iter().find_map(|key| record[key].as_f64());
        is_steered |= records.iter().any(|(_, record)| steering(record).is_some());
        let sample = |(_, record): &(_, Value)| {
            let picture = pictures.join(files::name(record["cam/image_array"].as_str()?.as_ref()));
            let image = picture.strip_prefix(&root).unwrap_or(&picture).to_string_lossy().replace('\\', "/");
            // While the autopilot drives, the driver's stick says nothing.
            let steering = steering(record).filter(|_| record["user/mode"].as_str().is_none_or(|mode| mode == "user"));
            let (group, session) = (files::name(tub), record["_session_id"].as_str().map(|id| format!("-{id}")));
            let episode = Some(group.clone() + &session.unwrap_or_default());
            Some(Sample { steer: steering.and_then(direction), episode, group, ..Sample::at(image, picture) })
        };
        samples.extend(records.iter().filter_map(sample));
    }
    let unsteered = || format!("It has no labels, as no record has any of {}.", STEERING_KEYS.join(", "));
    let mut notes = vec![if is_steered { NOTE.into() } else { unsteered() }];
    notes.extend(
        (damaged > 0).then(|| format!("Left out {}, as after a power cut.", crate::count(damaged, "damaged record"))),
    );
    Ok((!tubs.is_empty()).then_some((samples, notes)))
}

/// The table, its columns for the centre picture and the steering, and its width. `None` if it holds labels as words.
fn log_columns(text: &str) -> Result<Option<(Table, [usize; 2], usize)>, Problem> {
    const CENTRE: [&str; 4] = ["center", "centre", "center_image", "centercam"];
    const STEERING: [&str; 4] = ["steering", "steering_angle", "angle", "steer"];
    let has_picture = |row: &Line| row.cells.iter().any(is_image);
    let is_header =
        |row: &Line| !has_picture(row) && row.cells.len() > 1 && !row.columns(&[CENTRE, STEERING].concat()).is_empty();
    let (table, columns, width) = if let Some(table) = Table::find(text, is_header)? {
        let header = &table.rows[0];
        let first = table.rows.iter().find_map(|row| row.cells.iter().position(is_image));
        let angle = header.column(&STEERING)?.ok_or("its header has no `steering` column; give one that name")?;
        let (columns, width) = ([header.column(&CENTRE)?.or(first).unwrap_or_default(), angle], header.cells.len());
        (table, columns, width)
    } else if let Some(table) = Table::find(text, |row| row.cells.len() >= 4 && is_image(row.cell(0)))? {
        (table, [0, 3], 7)
    } else {
        return Ok(None);
    };
    let has_words = table.rows.iter().any(|row| has_picture(row) && Axis::Steer.parse(row.cell(columns[1])).is_some());
    Ok((!has_words).then_some((table, columns, width)))
}

/// `driving_log.csv`, whose rows, unless a header says otherwise, start with the centre, left and right pictures and the steering.
pub(super) fn udacity(path: &Path) -> Result<Option<Found>> {
    let is_log = |file: &PathBuf| {
        files::name(file).to_lowercase().starts_with("driving_log") && files::has_extension(file, &["csv"])
    };
    let (mut samples, mut found) = (Vec::new(), false);
    for file in candidates(path).into_iter().filter(is_log) {
        let refuse = |problem| Error::input(file.display(), problem);
        let Some((table, [picture, angle], width)) = log_columns(&Table::read_text(&file)?).map_err(refuse)? else {
            continue;
        };
        let (finder, group) = (Finder::beside(&file), files::name(&files::folder_of(&file)));
        for row in table.rows.iter().filter(|row| is_image(row.cell(picture))) {
            if row.cells.iter().skip(width).any(|cell| !cell.is_empty()) {
                return Err(refuse(format!(
                    "line {} has more than {width} cells, as when decimals are written with commas; write them with points",
                    row.line
                )));
            }
            let steering = table.number(row, angle).map_err(refuse)?;
            if steering.is_some_and(|steering| steering.abs() > 1.5) {
                return Err(refuse(format!(
                    "line {}: the steering `{}` is not between -1 and 1; divide it by the full lock",
                    row.line,
                    row.cell(angle)
                )));
            }
            let (steer, episode, line) = (steering.and_then(direction), Some(group.clone()), Some(row.line));
            samples.push(Sample {
                steer,
                episode,
                line,
                group: group.clone(),
                ..finder.sample(row.cell(picture)).map_err(refuse)?
            });
        }
        found = true;
    }
    Ok(found.then_some((samples, vec![NOTE.into()])))
}
