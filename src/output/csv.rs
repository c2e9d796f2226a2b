//! The CSV tables.

use std::io::{self, Write};

use serde::Serialize;
use serde_json::{Map, Value};

use crate::frames::Sample;
use crate::metrics::credit;
use crate::metrics::summary::{CheckpointDetail, Row, Summary};
use crate::policy::{Axis, PolicySpec, Predictions};
use crate::race::{Condition, Fault, Lap, Scenario, Sheet};
use crate::reward::Reward;
use crate::sim::traffic::Thing;
use crate::table::text_cell;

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

/// The same, once there are laps.
const LAP_COLUMNS: [&str; 7] =
    ["laps", "race_time", "race_time_low", "race_time_high", "clean_laps", "lap_time", "progress"];

/// A struct's fields by name, in order.
pub(crate) fn fields(record: impl Serialize) -> Map<String, Value> {
    match serde_json::to_value(record) {
        Ok(Value::Object(fields)) => fields,
        _ => Map::new(),
    }
}

/// Writes records as a CSV. Columns that are empty throughout are dropped, unless they are in `fixed`.
pub(crate) fn write<I>(out: impl Write, records: I, fixed: &[&str]) -> io::Result<()>
where
    I: Iterator<Item = Map<String, Value>> + Clone,
{
    let mut columns: Vec<(String, bool)> = records.clone().take(1).flatten().map(|(name, _)| (name, false)).collect();
    for record in records.clone() {
        columns.iter_mut().for_each(|(name, used)| *used |= !record[name].is_null() || fixed.contains(&name.as_str()));
    }
    columns.retain(|(_, used)| *used);
    let mut table = csv::Writer::from_writer(out);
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
}

pub(crate) fn scores(out: impl Write, summary: &Summary) -> io::Result<()> {
    let with_laps = if summary.race.is_some() { &LAP_COLUMNS[..] } else { &[] };
    write(out, summary.checkpoints.iter().map(fields), &[&FIXED_COLUMNS, with_laps].concat())
}

/// A row's name and step, and then the fields of `item`.
fn named(row: &Row, item: impl Serialize) -> Map<String, Value> {
    let mut record = fields(serde_json::json!({ "checkpoint": row.checkpoint, "step": row.step }));
    record.extend(fields(item));
    record
}

/// A row for each lap. `laps` has those of each checkpoint, by scenario and with their trials' numbers.
pub(crate) fn laps<'a>(
    out: impl Write,
    summary: &Summary,
    reward: Option<&Reward>,
    laps: impl Iterator<Item = Vec<(&'a Scenario, Vec<(usize, &'a Lap)>)>>,
) -> io::Result<()> {
    let mut table = csv::Writer::from_writer(out);
    table.write_record(
        "checkpoint step track direction start progress resets seconds race_time status car steps trial covered lap speed condition crashes ended_by reward"
            .split(' '),
    )?;
    for (row, scenarios) in summary.checkpoints.iter().zip(laps) {
        for (scenario, (trial, lap)) in
            scenarios.iter().flat_map(|(scenario, laps)| laps.iter().map(move |lap| (scenario, lap)))
        {
            let [start, progress, seconds, race_time, covered] = [
                lap.start.fraction,
                lap.progress,
                lap.seconds(scenario),
                lap.race_time(scenario),
                lap.ending.covered(),
            ]
            .map(|number| format!("{number:.6}"));
            let earned = reward.and_then(|reward| reward.of_steps(scenario, lap));
            table.write_record([
                text_cell(&row.checkpoint),
                row.step.map(|step| step.to_string()).unwrap_or_default(),
                text_cell(&scenario.track),
                scenario.direction().into(),
                start,
                progress,
                lap.resets.to_string(),
                seconds,
                race_time,
                lap.ending.name().into(),
                scenario.car.name().into(),
                lap.steps.to_string(),
                (trial + 1).to_string(),
                covered,
                (lap.number + 1).to_string(),
                scenario.rules.speed.to_string(),
                scenario.rules.physical.map(Condition::name).unwrap_or_default(),
                lap.crashes().to_string(),
                lap.ended_by().map(Fault::name).unwrap_or_default().into(),
                earned.map(|steps| format!("{:.6}", steps.sum::<f64>())).unwrap_or_default(),
            ])?;
        }
    }
    table.flush()
}

/// A row for each reset, in the heats and after them. `sheets` has one for each checkpoint.
pub(crate) fn resets(out: impl Write, summary: &Summary, sheets: &[&Sheet]) -> io::Result<()> {
    let mut table = csv::Writer::from_writer(out);
    table.write_record(
        "checkpoint track direction trial lap cause waypoint x y object steps car speed condition".split(' '),
    )?;
    for (row, sheet) in summary.checkpoints.iter().zip(sheets) {
        for (scenario, laps) in sheet.all_heats().into_iter().chain(sheet.final_laps()) {
            for (trial, lap, reset) in
                laps.iter().flat_map(|(trial, lap)| lap.reset_for().map(move |at| (trial, lap, at)))
            {
                table.write_record([
                    text_cell(&row.checkpoint),
                    text_cell(&scenario.track),
                    scenario.direction().into(),
                    (trial + 1).to_string(),
                    (lap.number + 1).to_string(),
                    reset.fault.name().into(),
                    scenario.waypoints.nearest_number(reset.at.into()).to_string(),
                    format!("{:.4}", reset.at[0]),
                    format!("{:.4}", reset.at[1]),
                    if let Fault::Crashed(object) = reset.fault { object.to_string() } else { String::new() },
                    reset.step.to_string(),
                    scenario.car.name().into(),
                    scenario.rules.speed.to_string(),
                    scenario.rules.physical.map(Condition::name).unwrap_or_default(),
                ])?;
            }
        }
    }
    table.flush()
}

/// A row for each object, as it stood at the start of each trial that any of `sheets` has.
pub(crate) fn objects(out: impl Write, sheets: &[&Sheet]) -> io::Result<()> {
    let (mut table, mut seen) = (csv::Writer::from_writer(out), std::collections::HashSet::new());
    table.write_record("track direction car trial object model x y yaw_deg".split(' '))?;
    for (scenario, laps) in sheets.iter().flat_map(|sheet| sheet.all_heats().into_iter().chain(sheet.final_laps())) {
        let place = [text_cell(&scenario.track), scenario.direction().into(), scenario.car.name().into()];
        for (trial, lap) in laps.into_iter().filter(|(trial, _)| seen.insert((place.clone(), *trial))) {
            for (number, Thing { kind, pose, .. }) in lap.episode(scenario).objects.things.iter().enumerate() {
                let which = [(trial + 1).to_string(), number.to_string(), kind.name().into()];
                let at = [pose.at.x, pose.at.y, pose.yaw_deg()].map(|value| format!("{value:.4}"));
                table.write_record(place.iter().chain(&which).chain(&at))?;
            }
        }
    }
    table.flush()
}

/// A row for each checkpoint and each of its groups, conditions or tracks.
pub(crate) fn details<T: Serialize>(
    out: impl Write,
    summary: &Summary,
    part: impl Fn(&CheckpointDetail) -> &Vec<T> + Copy,
) -> io::Result<()> {
    let rows = summary.checkpoints.iter().zip(&summary.details);
    let records = rows.flat_map(move |(row, saved)| part(saved).iter().map(move |item| named(row, item)));
    write(out, records, &["step"])
}

/// The layout of `predictions.csv`.
pub(crate) struct PredictionRows<'a> {
    pub spec: &'a PolicySpec,
    pub samples: &'a [Sample],
    pub straight_within_deg: f64,
}

impl PredictionRows<'_> {
    pub(crate) fn header(&self) -> Vec<String> {
        let steer =
            ["checkpoint", "image", "group", "label", "predicted", "steering_angle", "speed", "confidence", "credit"];
        let pedal = ["accelerate_label", "accelerate_predicted"]
            .into_iter()
            .filter(|_| self.spec.head_for(Axis::Accelerate).is_some());
        let outputs = (0..self.spec.width()).map(|at| format!("out{at}"));
        steer.into_iter().map(String::from).chain(outputs).chain(pedal.map(String::from)).collect()
    }

    pub(crate) fn write(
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
