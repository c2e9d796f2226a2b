//! Writes the files of a results folder, each of them atomically.

use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use serde::Serialize;
use serde_json::{Map, Value};

use super::plot;
use crate::files::{self, Durability};
use crate::frames::Sample;
use crate::metrics::credit;
use crate::metrics::curve::Curve;
use crate::metrics::summary::{Row, Summary};
use crate::policy::{Axis, PolicySpec, Predictions};
use crate::run::{Session, names};
use crate::{Error, Result};

/// These are in `scores.csv` even when they are empty throughout.
const FIXED_COLUMNS: [&str; 9] = [
    "checkpoint",
    "step",
    "frames",
    "confidence",
    "confidence_sd",
    "accuracy",
    "accuracy_sd",
    "balanced_accuracy",
    "wrong_way",
];

/// A spreadsheet would run a cell that starts like a formula, so such text gets a leading apostrophe.
pub fn text_cell(text: &str) -> String {
    let formula = text.starts_with(['\t', '\r']) || text.trim_start().starts_with(['=', '+', '-', '@']);
    if formula { format!("'{text}") } else { text.into() }
}

/// A struct's fields by name, in order.
pub fn fields(record: impl Serialize) -> Map<String, Value> {
    match serde_json::to_value(record) {
        Ok(Value::Object(fields)) => fields,
        _ => Map::new(),
    }
}

/// Writes records as a CSV. Columns that are empty throughout are dropped, unless they are in `fixed`.
pub fn write_csv<I>(path: &Path, records: I, fixed: &[&str]) -> Result<()>
where
    I: Iterator<Item = Map<String, Value>> + Clone,
{
    let mut columns: Vec<(String, bool)> = records.clone().take(1).flatten().map(|(name, _)| (name, false)).collect();
    for record in records.clone() {
        columns.iter_mut().for_each(|(name, used)| *used |= !record[name].is_null() || fixed.contains(&name.as_str()));
    }
    columns.retain(|(_, used)| *used);
    files::write_with(path, Durability::Synced, |file| {
        let mut table = csv::Writer::from_writer(file);
        table.write_record(columns.iter().map(|(name, _)| name))?;
        for record in records {
            table.write_record(columns.iter().map(|(name, _)| match &record[name] {
                Value::Null => String::new(),
                Value::String(text) => text_cell(text),
                Value::Number(number) if number.is_f64() => format!("{:.6}", number.as_f64().unwrap_or_default()),
                other => other.to_string(),
            }))?;
        }
        table.flush()
    })
}

pub fn summary_json(summary: &Summary, mut out: impl Write) -> io::Result<()> {
    serde_json::to_writer_pretty(&mut out, summary)?;
    writeln!(out)
}

/// What `predictions.csv` held when it was last written.
struct Written {
    run: String,
    rows: Vec<(String, String)>,
    size_and_time: Option<(u64, SystemTime)>,
}

/// Publishes one session's summaries.
#[derive(Default)]
pub struct Publisher {
    written: Option<Written>,
}

impl Publisher {
    /// `summary` must be the session's latest.
    pub fn publish(&mut self, session: &Session, summary: &Summary) -> Result<()> {
        let path = |name: &str| session.folder().join(name);
        // The summary goes first, since it is what tells a later run whose the other files are.
        files::write_with(&path(names::SUMMARY), Durability::Synced, |file| summary_json(summary, file))?;
        let (plots, tables) = rayon::join(
            || {
                plot::run(&Curve::of_summary(summary), plot::WIDE).save(&path(names::PLOT))?;
                plot::stress(summary, plot::WIDE).map_or(Ok(()), |figure| figure.save(&path(names::STRESS_PLOT)))
            },
            || {
                self.predictions(session, summary, path(names::PREDICTIONS))?;
                details(&path(names::GROUPS), summary, |detail| &detail.groups)?;
                details(&path(names::STRESS), summary, |detail| &detail.stress)?;
                write_csv(&path(names::SCORES), summary.checkpoints.iter().map(fields), &FIXED_COLUMNS)
            },
        );
        tables.and(plots)
    }

    /// While a run only grows, the rows already written are copied and not formatted again.
    fn predictions(&mut self, session: &Session, summary: &Summary, path: PathBuf) -> Result<()> {
        let Some((frames, spec)) = session.scored_with() else { return Ok(()) };
        let about = || fs::metadata(&path).ok().and_then(|about| Some((about.len(), about.modified().ok()?)));
        let rows: Vec<_> = summary
            .checkpoints
            .iter()
            .map(|row| (row.checkpoint.clone(), format!("{}{}", row.fingerprint, row.engine)))
            .collect();
        let run = format!("{} {}", summary.run.id, summary.run.description);
        let reusable = |old: &Written| {
            old.run == run && rows.starts_with(&old.rows) && old.size_and_time.is_some() && old.size_and_time == about()
        };
        let done = self.written.take().filter(reusable).map_or(0, |old| old.rows.len());
        let layout = PredictionRows {
            spec,
            samples: frames.samples(),
            straight_within_deg: summary.settings.straight_within_deg,
        };
        let lost = |row: &Row| io::Error::other(format!("the saved outputs of {} have been removed", row.checkpoint));
        files::write_with(&path, Durability::Cached, |file| {
            if done > 0 {
                io::copy(&mut File::open(&path)?, file)?;
            }
            let mut table = csv::Writer::from_writer(file);
            if done == 0 {
                table.write_record(layout.header())?;
            }
            for row in &summary.checkpoints[done..] {
                layout.write(&mut table, &row.checkpoint, &session.predictions(row).ok_or_else(|| lost(row))?)?;
            }
            table.flush()
        })?;
        self.written = Some(Written { run, rows, size_and_time: about() });
        Ok(())
    }
}

/// A table with a row for each checkpoint and each of its groups or conditions. Without any, there is no file.
fn details<T: Serialize>(
    path: &Path,
    summary: &Summary,
    part: impl Fn(&crate::metrics::Detail) -> &Vec<T> + Copy,
) -> Result<()> {
    let records = summary.checkpoints.iter().zip(&summary.details).flat_map(move |(row, saved)| {
        part(&saved.detail).iter().map(move |item| {
            let mut record = fields(serde_json::json!({ "checkpoint": row.checkpoint, "step": row.step }));
            record.extend(fields(item));
            record
        })
    });
    match records.clone().next() {
        Some(_) => write_csv(path, records, &["step"]),
        None if path.exists() => fs::remove_file(path).map_err(|cause| Error::write(path, cause)),
        None => Ok(()),
    }
}

struct PredictionRows<'a> {
    spec: &'a PolicySpec,
    samples: &'a [Sample],
    straight_within_deg: f64,
}

impl PredictionRows<'_> {
    fn header(&self) -> Vec<String> {
        let steer =
            ["checkpoint", "image", "group", "label", "predicted", "steering_angle", "speed", "confidence", "credit"];
        let pedal = ["accelerate_label", "accelerate_predicted"]
            .into_iter()
            .filter(|_| self.spec.head_for(Axis::Accelerate).is_some());
        let outputs = (0..self.spec.width()).map(|at| format!("out{at}"));
        steer.into_iter().map(String::from).chain(outputs).chain(pedal.map(String::from)).collect()
    }

    fn write(
        &self,
        table: &mut csv::Writer<impl Write>,
        checkpoint: &str,
        predictions: &Predictions,
    ) -> csv::Result<()> {
        let decide = |head| predictions.decisions(self.spec, head, self.straight_within_deg);
        let (steer, pedal) = (decide(self.spec.steering()), self.spec.head_for(Axis::Accelerate).map(decide));
        let (checkpoint, mut digits) = (text_cell(checkpoint), ryu::Buffer::new());
        for (at, (sample, decision)) in self.samples.iter().zip(&steer).enumerate() {
            let label = |axis: Axis| sample.label(axis).map_or("", |level| axis.name(level));
            for cell in [
                &checkpoint,
                &text_cell(&sample.image),
                &text_cell(&sample.group),
                label(Axis::Steer),
                Axis::Steer.name(decision.level),
            ] {
                table.write_field(cell)?;
            }
            let earned = sample.steer.map(|label| credit(decision.level, label));
            let numbers = [decision.steering_deg(), decision.speed(), decision.confidence(), earned]
                .map(|number| number.map(|number| number as f32));
            for number in numbers.into_iter().chain(predictions.outputs.row(at).iter().copied().map(Some)) {
                table.write_field(number.map_or("", |number| digits.format(number)))?;
            }
            table.write_record(
                pedal.iter().flat_map(|pedal| [label(Axis::Accelerate), Axis::Accelerate.name(pedal[at].level)]),
            )?;
        }
        Ok(())
    }
}
