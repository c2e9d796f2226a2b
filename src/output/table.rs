//! Tables that fit on one screen of 80 columns.

use std::collections::BTreeSet;

use comfy_table::{CellAlignment, Table, presets};

use super::{printable, score_text};
use crate::metrics::Basis;
use crate::metrics::summary::{CheckpointDetail, Row, Summary, TrackScores};
use crate::race::Format;

const MAX_ROWS: usize = 8;
const MAX_LEADERS: usize = 12;
pub(crate) const COLUMNS: usize = 80;

/// Right-aligned columns without rules, the first of them left-aligned.
pub(crate) fn aligned(header: Vec<String>, rows: impl IntoIterator<Item = Vec<String>>) -> String {
    let mut table = Table::new();
    table.load_style(presets::NOTHING).set_header(header).add_rows(rows);
    for (at, column) in table.column_iter_mut().enumerate() {
        column.set_padding((if at == 0 { 0 } else { 2 }, 0));
        column.set_cell_alignment(if at == 0 { CellAlignment::Left } else { CellAlignment::Right });
    }
    table.trim_fmt()
}

/// A heading, what it means if that needs saying, and a row's cell.
type Column = (&'static str, &'static str, fn(&Row) -> Option<String>);
/// A sign after a name, its meaning, and which rows get it.
type Mark<'a> = (char, &'static str, &'a dyn Fn(&Row) -> bool);

fn share(score: Option<f64>) -> Option<String> {
    score.map(|_| score_text(score))
}

fn percent(share: Option<f64>) -> Option<String> {
    share.map(super::percent)
}

fn seconds(time: Option<f64>) -> Option<String> {
    time.map(|time| format!("{time:.1} s"))
}

/// A lap that was not finished has no time, and its charge would pass for one.
fn if_finished(row: &Row, time: Option<f64>) -> Option<String> {
    if row.driven.is_charged() { None } else { seconds(time) }
}

const RACE_TIME: Column = ("race time", "", |row| if_finished(row, row.driven.race_time));
const TOTAL: Column = ("total", "", |row| if_finished(row, row.driven.total_time));
const BEST_LAP: Column = ("best lap", "best lap: a trial with no clean lap counts as twice its race time", |row| {
    if_finished(row, row.driven.best_lap)
});
const INTERVAL: Column = ("95% interval", "", |row| {
    let [_, low, high] = row.driven.ranked();
    if_finished(row, low).and(Some(format!("{:.1}–{:.1}", low?, high?)))
});
const FINISHED: [Column; 2] = [
    ("finished", "", |row| row.driven.finished_text()),
    ("covered", "covered: of a trial, on average", |row| percent(Some(row.driven.covered? / 100.0))),
];
const CRASHES: Column =
    ("crashes", "crashes: in a lap", |row| Some(format!("{:.1}", row.driven.crashes? + row.driven.ended_by_crash?)));
const SPEED: Column = ("speed", "", |row| row.driven.speed.map(|speed| speed.to_string()));
const CLEAN: Column = ("clean laps", "", |row| row.driven.clean_text());
const LAP_TIME: Column = ("lap time", "lap time: of the clean laps", |row| seconds(row.driven.lap_time));
const RESETS: Column = ("resets", "resets: in a lap", |row| row.driven.resets.map(|resets| format!("{resets:.1}")));
const CONFIDENCE: Column = ("confidence", "", |row| share(row.scores.confidence));
const ACCURACY: Column = ("accuracy", "", |row| share(row.scores.accuracy));
const BALANCED: Column =
    ("balanced", "balanced: accuracy with each direction counted equally", |row| share(row.scores.balanced_accuracy));
const MIRROR: Column =
    ("mirror", "mirror: mirrored frames that get the mirrored answer", |row| percent(row.scores.mirror_consistency));
const STEADY: Column =
    ("steady", "steady: answers that stay the same under stress", |row| percent(row.scores.stress_consistency));
const WRONG_WAY: Column =
    ("wrong way", "wrong way: turns answered with the opposite turn", |row| percent(row.scores.wrong_way));
const LOSS: Column = ("loss", "", |row| share(row.scores.accelerate_loss.and(row.scores.loss)));
const ANSWERS: [Column; 3] = [
    ("left", "left, straight, right: how often it gives each answer", |row| percent(row.scores.share_left)),
    ("straight", "", |row| percent(row.scores.share_straight)),
    ("right", "", |row| percent(row.scores.share_right)),
];

/// The time that the race is ranked on, and the speed if that was not the metadata's own.
fn ranked(summary: &Summary) -> Vec<Column> {
    let Some(race) = &summary.race else { return Vec::new() };
    let time = match race.format {
        Format::Mean => RACE_TIME,
        Format::Total(_) => TOTAL,
        Format::Best(_) => BEST_LAP,
    };
    let is_own = !race.is_physical() && race.speeds.iter().all(|&speed| speed == 1.0);
    if is_own { vec![time] } else { vec![SPEED, time] }
}

/// How far each got, if that is what ranks any of them.
fn finishing(summary: &Summary) -> &'static [Column] {
    if summary.checkpoints.iter().any(|row| row.driven.finished.is_some_and(|share| share < 1.0)) {
        &FINISHED
    } else {
        &[]
    }
}

/// The columns that have anything in them, as far as they fit, and a key to them and to the marks.
fn table(summary: &Summary, shown: &[usize], wanted: &[&[Column]]) -> String {
    let rows = &summary.checkpoints;
    let pick = if rows.len() > 1 { summary.recommended.as_ref() } else { None };
    let on_laps = pick.is_some_and(|pick| pick.basis == Basis::Laps);
    let marks: [Mark; 4] = [
        (
            '*',
            if on_laps || rows.iter().any(|row| row.available == Some(false)) {
                "the pick"
            } else {
                "best on these frames"
            },
            &|row| pick.is_some_and(|pick| pick.checkpoint == row.checkpoint),
        ),
        ('=', "too close to call", &|row| pick.is_some_and(|pick| pick.tied.contains(&row.checkpoint))),
        ('x', "its file is gone", &|row| row.available == Some(false)),
        ('T', "the trainer's best", &|row| row.step.is_some() && row.step == summary.run.trainer_best_step),
    ];
    let name = |row: &Row| {
        let name = shortened(&row.checkpoint);
        marks.iter().filter(|(.., applies)| applies(row)).fold(name, |name, (mark, ..)| format!("{name} {mark}"))
    };
    let draw = |columns: &[&Column]| {
        let cells = |row: &Row| columns.iter().map(|(.., cell)| cell(row).unwrap_or("–".into())).collect::<Vec<_>>();
        let header = std::iter::once("checkpoint").chain(columns.iter().map(|column| column.0)).map(String::from);
        aligned(header.collect(), shown.iter().map(|&at| [vec![name(&rows[at])], cells(&rows[at])].concat()))
    };
    let mut columns: Vec<&Column> = Vec::new();
    for group in
        wanted.iter().filter(|group| rows.iter().any(|row| group.first().is_some_and(|first| first.2(row).is_some())))
    {
        let wider: Vec<&Column> = columns.iter().copied().chain(*group).collect();
        if draw(&wider).lines().all(|line| line.chars().count() <= COLUMNS) {
            columns = wider;
        }
    }

    let used = marks.iter().filter(|(.., applies)| shown.iter().any(|&at| applies(&rows[at])));
    let mut key: Vec<String> = used.map(|(mark, meaning, _)| format!("{mark} {meaning}")).collect();
    key.extend(columns.iter().map(|column| column.1.to_owned()).filter(|meaning| !meaning.is_empty()));
    if rows.len() > shown.len() {
        key.insert(0, format!("{} more in scores.csv", rows.len() - shown.len()));
    }
    let table = format!("{}\n{}", draw(&columns), textwrap::fill(&key.join("; "), COLUMNS));
    let ladder = [by_speed(summary), by_condition(summary)]
        .map(|lines| Some(aligned(lines.first()?.clone(), lines[1..].to_vec())));
    [vec![table.trim_end().into()], by_track(summary, shown), ladder.into_iter().flatten().collect()]
        .concat()
        .join("\n\n")
}

fn shortened(name: &str) -> String {
    let letters: Vec<char> = printable(name).chars().collect();
    if letters.len() > 26 {
        format!("…{}", String::from_iter(&letters[letters.len() - 25..]))
    } else {
        String::from_iter(letters)
    }
}

/// Each track's race time and clean laps, in as many tables as it takes to fit. With one track there are none.
fn by_track(summary: &Summary, shown: &[usize]) -> Vec<String> {
    let driven = Vec::from_iter(shown.iter().map(|&at| &summary.details[at]).filter(|one| !one.tracks.is_empty()));
    let Some(first) = driven.first() else { return Vec::new() };
    let draw = |tracks: std::ops::Range<usize>| {
        let header = first.tracks[tracks.clone()].iter().map(|on| shortened(&on.track));
        let line = |one: &&CheckpointDetail| {
            let cells = one.tracks.iter().skip(tracks.start).take(tracks.len()).map(TrackScores::text);
            std::iter::once(shortened(&one.checkpoint)).chain(cells).collect()
        };
        aligned(std::iter::once("time, clean".into()).chain(header).collect(), driven.iter().map(line))
    };
    let (mut tables, mut start) = (Vec::new(), 0);
    while start < first.tracks.len() {
        let fits = |end: &usize| draw(start..*end).lines().all(|line| line.chars().count() <= COLUMNS);
        let end = (start + 1..=first.tracks.len()).rfind(fits).unwrap_or(start + 1);
        tables.push(draw(start..end));
        start = end;
    }
    tables
}

/// A header and a row for each speed, with each leader's time and clean laps. Empty with one speed.
pub(super) fn by_speed(summary: &Summary) -> Vec<Vec<String>> {
    let leaders = summary.at_several_speeds();
    let Some(race) = summary.race.as_ref().filter(|_| !leaders.is_empty()) else { return Vec::new() };
    let line = |&speed: &f64| {
        let cell = |one: &&CheckpointDetail| {
            let scores = one.speeds.iter().find(|scores| scores.speed == speed);
            scores.map_or("–".into(), |at| time_and_clean(at.time, at.charged, at.clean_laps, at.laps))
        };
        std::iter::once(race.speed_text(speed)).chain(leaders.iter().map(cell)).collect()
    };
    let header = std::iter::once("time, clean".into()).chain(leaders.iter().map(|one| shortened(&one.checkpoint)));
    std::iter::once(header.collect()).chain(race.speeds.iter().map(line)).collect()
}

/// The same for each condition of a physical race, the costliest first.
pub(super) fn by_condition(summary: &Summary) -> Vec<Vec<String>> {
    let mut conditions = summary.conditions().to_vec();
    conditions.sort_by(|a, b| b.cost.total_cmp(&a.cost));
    let Some(speed) = conditions.first().map(|under| under.speed) else { return Vec::new() };
    let header = vec![format!("the pick at {speed} m/s"), "time, clean".into(), "clean laps lost".into()];
    let lines = conditions.iter().map(|under| {
        let lost = (under.cost * under.laps as f64).round() as i64;
        vec![
            under.condition.name(),
            time_and_clean(under.race_time, under.charged, under.clean_laps, under.laps),
            lost.to_string(),
        ]
    });
    std::iter::once(header).chain(lines).collect()
}

/// Such as "10.6 s, 6/8".
fn time_and_clean(time: f64, charged: Option<bool>, clean_share: f64, laps: usize) -> String {
    let time = if charged == Some(true) { "unfinished".into() } else { format!("{time:.1} s") };
    format!("{time}, {:.0}/{laps}", clean_share * laps as f64)
}

impl TrackScores {
    pub(super) fn text(&self) -> String {
        time_and_clean(self.race_time, self.charged, self.clean_laps, self.laps)
    }
}

/// Of a long run it shows both ends, the crossover, the trainer's best, `fresh` if that is one name, and the best.
pub(crate) fn scores(summary: &Summary, fresh: &[String]) -> String {
    let rows = &summary.checkpoints;
    let at_step = |step: Option<u64>| rows.iter().position(|row| step.is_some() && row.step == step);
    let named = rows.iter().position(|row| fresh == [row.checkpoint.clone()]);
    let notable = [
        Some(0),
        rows.len().checked_sub(1),
        at_step(summary.crossover.step),
        at_step(summary.run.trainer_best_step),
        named,
    ];
    let mut shown = BTreeSet::new();
    for at in notable.into_iter().flatten().chain(summary.order()) {
        if shown.len() < MAX_ROWS && at < rows.len() {
            shown.insert(at);
        }
    }
    let wanted: [&[Column]; 12] = [
        &ranked(summary),
        finishing(summary),
        &[CRASHES],
        &[CLEAN],
        &[CONFIDENCE],
        &[ACCURACY],
        &[BALANCED],
        &[MIRROR],
        &[STEADY],
        &[LOSS],
        &[WRONG_WAY],
        &ANSWERS,
    ];
    table(summary, &Vec::from_iter(shown), &wanted)
}

/// The fastest first, and wherever they came, the trainer's best and `fresh` if that is one name.
pub(crate) fn leaderboard(summary: &Summary, fresh: &[String]) -> String {
    let is_notable = |at: usize| {
        let row = &summary.checkpoints[at];
        row.step.is_some() && row.step == summary.run.trainer_best_step || fresh == [row.checkpoint.clone()]
    };
    let placed = summary.order().into_iter().enumerate();
    let shown: Vec<usize> =
        placed.filter(|&(place, at)| place < MAX_LEADERS || is_notable(at)).map(|(_, at)| at).collect();
    let car: Column = ("car", "", |row| row.driven.car.clone());
    let cars_differ = summary.checkpoints.iter().any(|row| row.driven.car != summary.checkpoints[0].driven.car);
    let wanted: [&[Column]; 8] =
        [&ranked(summary), finishing(summary), &[CRASHES], &[INTERVAL], &[CLEAN], &[car], &[LAP_TIME], &[RESETS]];
    let wanted: Vec<&[Column]> =
        wanted.into_iter().filter(|group| cars_differ || group.iter().all(|column| column.0 != "car")).collect();
    table(summary, &shown, &wanted)
}
