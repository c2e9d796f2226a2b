//! Reads results back: a results folder, or a CSV of scores.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use serde_json::{Map, Value};

use super::names;
use crate::error::Problem;
use crate::files::{self, MB};
use crate::metrics::curve::Curve;
use crate::metrics::summary::{FORMAT, Row, Summary};
use crate::metrics::{Scores, Settings};
use crate::source::step_of;
use crate::table::{self, Table};
use crate::{Error, Result};

/// The most rows in a CSV of scores.
const MAX_ROWS: usize = 10_000;

/// The results folder that `path` is, or that holds it.
pub(crate) fn folder_of(path: &Path) -> PathBuf {
    match path.parent().filter(|_| [names::SUMMARY, names::SCORES].contains(&files::name(path).as_str())) {
        Some(folder) if folder == "" => ".".into(),
        Some(folder) => folder.into(),
        None => path.into(),
    }
}

pub(crate) fn read_summary(path: &Path) -> Result<Summary> {
    let file = if files::has_extension(path, &["json"]) && path.is_file() {
        path.into()
    } else {
        folder_of(path).join(names::SUMMARY)
    };
    if path.exists() && !file.exists() {
        return Err(Error::input(
            path.display(),
            "is not a results folder, since it has no summary.json; make one with drceval score",
        ));
    }
    let summary: Result<Summary, _> = serde_json::from_str(&files::text(&files::read(&file, 512 * MB)?));
    let usable = |summary: &Summary| {
        summary.format == FORMAT
            && !summary.checkpoints.is_empty()
            && summary.details.len() == summary.checkpoints.len()
    };
    summary
        .ok()
        .filter(usable)
        .ok_or_else(|| Error::input(file.display(), "is damaged or from a newer drceval; score the run again"))
}

/// `patience` replaces the one that a results folder was scored with.
pub(crate) fn read_curve(path: &Path, patience: Option<usize>) -> Result<Curve> {
    let bare_folder = path.is_dir() && !path.join(names::SUMMARY).exists() && path.join(names::SCORES).exists();
    if !bare_folder && (path.is_dir() || files::has_extension(path, &["json"])) {
        let mut summary = read_summary(path)?;
        summary.settings.patience = patience.unwrap_or(summary.settings.patience);
        return Ok(Curve::of_summary(&summary));
    }
    let file = if bare_folder { path.join(names::SCORES) } else { path.into() };
    let rows = score_rows(&Table::read_text(&file)?).map_err(|problem| Error::input(file.display(), problem))?;
    let name = match files::name(&file) == names::SCORES {
        true => files::name(&files::resolve(&folder_of(&file))),
        false => file.file_stem().unwrap_or_default().to_string_lossy().into_owned(),
    };
    Ok(Curve::of_rows(name, rows, patience.unwrap_or(Settings::default().patience)))
}

/// From a `step` column, or else from the number in a `checkpoint` column.
pub(super) fn step(table: &Table, row: &table::Line) -> Result<Option<u64>, Problem> {
    let header = &table.rows[0];
    let Some(column) = header.column(&["step"])? else {
        return Ok(header.column(&["checkpoint"])?.and_then(|column| step_of(row.cell(column))));
    };
    if row.cell(column).contains('_')
        && let Some(step) = step_of(row.cell(column))
    {
        return Ok(Some(step));
    }
    let whole = |number: f64| match number.fract() == 0.0 && (0.0..1e15).contains(&number) {
        true => Ok(number as u64),
        false => Err(format!("line {}: the step `{}` is not a whole number from 0 up", row.line, row.cell(column))),
    };
    table.number(row, column)?.map(whole).transpose()
}

pub(super) fn has_steps(header: &table::Line) -> bool {
    !header.columns(&["step", "checkpoint"]).is_empty()
}

fn score_rows(text: &str) -> Result<Vec<Row>, Problem> {
    if text.lines().filter(|line| line.contains(char::is_alphanumeric)).nth(MAX_ROWS + 100).is_some() {
        return Err(format!(
            "has more than {MAX_ROWS} rows, which is over the limit; give it a row for each checkpoint"
        ));
    }
    let table = Table::find(text, |row| {
        has_steps(row) && !row.columns(&["confidence"]).is_empty() && !row.columns(&["accuracy"]).is_empty()
    })?
    .ok_or("needs the columns step, confidence and accuracy; a CSV of driving results goes after --driving")?;
    let Ok(Value::Object(known)) = serde_json::to_value(Scores::default()) else { return Ok(Vec::new()) };
    let mut columns = Vec::new();
    for name in known.keys().map(String::as_str).filter(|&name| name != "frames").chain([
        "training_completion",
        "evaluation_completion",
        "race_time",
        "race_time_low",
        "race_time_high",
    ]) {
        columns.extend(table.rows[0].column(&[name])?.map(|column| (name, column)));
    }
    let (mut rows, count) = (BTreeMap::new(), table.body().count());
    for row in table.body() {
        let step = step(&table, row)?;
        if step.is_none() && count > 1 {
            return Err(format!("line {} has no step; fill it in or remove the row", row.line));
        }
        let mut fields: Map<String, Value> =
            ["checkpoint", "engine", "fingerprint"].into_iter().map(|key| (key.into(), "".into())).collect();
        for &(name, column) in &columns {
            let number = table.number(row, column)?;
            if (name.contains("confidence") || name.contains("accuracy"))
                && number.is_some_and(|number| !(0.0..=1.0).contains(&number))
            {
                return Err(format!(
                    "line {}: the {name} `{}` is not between 0 and 1; write a share, or add %",
                    row.line,
                    row.cell(column)
                ));
            }
            fields.insert(name.into(), number.into());
        }
        let parsed: Row =
            serde_json::from_value(fields.into()).map_err(|error| format!("line {}: {error}", row.line))?;
        if rows.insert(step, Row { step, ..parsed }).is_some() {
            return Err(format!(
                "line {} repeats step {}; give each run a file of its own",
                row.line,
                step.unwrap_or_default()
            ));
        }
    }
    if rows.is_empty() { Err("has a header but no scores".into()) } else { Ok(rows.into_values().collect()) }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn scores_are_sorted_by_step_and_read_in_any_locale() {
        let rows = score_rows("My run\n\nAccuracy;Step;Confidence\n0,5;10;75%\n0,25;2;\n").unwrap();
        let read: Vec<_> = rows.iter().map(|row| (row.step, row.scores.confidence, row.scores.accuracy)).collect();
        assert_eq!(read, [(Some(2), None, Some(0.25)), (Some(10), Some(0.75), Some(0.5))]);
        for (rows, expected) in
            [("1,.5,.5\n1,.6,.5", "repeats step 1"), ("1,55,.5", "not between 0 and 1"), ("1.5,.5,.5", "whole number")]
        {
            assert!(score_rows(&format!("step,confidence,accuracy\n{rows}")).unwrap_err().contains(expected));
        }
    }
}
