//! The verdict in plain sentences, for the terminal and the report alike.

pub(crate) mod coaching;
mod laps;

use std::path::Path;

pub use self::coaching::{reward, worst_section};
pub use self::laps::laps;
use super::percent;
use crate::error::count;
use crate::frames::quoted;
use crate::metrics::bootstrap::MIN_UNITS;
use crate::metrics::summary::{Race, Recommended, Row, RunInfo, Summary};
use crate::metrics::{Basis, Crossover, Status, order_on_frames};
use crate::policy::{Axis, Level};

/// With fewer frames of a direction than this, one frame moves its recall by more than five points.
pub(crate) const FEW_FRAMES: usize = 20;
/// Labels are lopsided when one direction has this many times the frames of another.
const LOPSIDED_RATIO: usize = 4;
const NAMED_TIES: usize = 5;

fn span(low: Option<f64>, high: Option<f64>, decimals: usize) -> String {
    low.zip(high).map(|(low, high)| format!(" (95% interval {low:.decimals$}–{high:.decimals$})")).unwrap_or_default()
}

fn list(names: &[String]) -> String {
    if names.len() <= NAMED_TIES { names.join(", ") } else { format!("{} others", names.len()) }
}

/// The recommendation comes first.
pub fn sentences(summary: &Summary) -> Vec<String> {
    let mut sentences = laps(summary);
    if summary.frames.count == 0 {
        return sentences;
    }
    if summary.race.is_some() {
        // The built-in frames name no second winner.
        let is_own = summary.frames.path.is_some();
        sentences.extend(is_own.then(|| on_frames(summary)));
        sentences.extend(crossover_in_short(summary));
        sentences.extend(stress(summary));
        sentences.extend(if is_own { labels(summary) } else { None });
        return sentences;
    }
    sentences.push(on_frames(summary));
    sentences.extend(gone_on_frames(summary));
    sentences.extend(baseline(summary));
    sentences.extend(crossover_of(summary));
    sentences.extend(stress(summary));
    sentences.extend(labels(summary));
    if summary.run.description.get("action_space").is_some() {
        sentences.push("Still frames don't show who wins a race. For that, add --laps or --track NAME.".into());
    }
    sentences
}

/// What to run next to use the pick, whose results are in `folder`.
pub fn next_commands(summary: &Summary, folder: &Path) -> Vec<String> {
    let report = vec![format!("Next: drceval report {} --out report.html", quoted(folder))];
    let Some((pick, file)) = summary.recommended.as_ref().and_then(|pick| Some((pick, pick.file.as_ref()?))) else {
        return report;
    };
    let is_runs_table = summary.run.id != RunInfo::LEAGUE && folder.join(crate::files::RESULTS_MARKER).exists();
    let model = quoted(if is_runs_table { folder } else { file.as_ref() });
    let factor = summary.race.as_ref().filter(|_| !is_runs_table).and_then(|race| race.factor(pick.speed?));
    let model = factor.map_or(model.clone(), |factor| format!("{model} --speed {factor}"));
    let package = format!("drceval package --model {model} --out car.tar.gz");
    let export = format!("Next: drceval export --model {model} --out pick");
    match (pick.has_ckpt == Some(true), crate::files::has_extension(&pick.checkpoint, &["pb"])) {
        (_, true) if summary.race.as_ref().is_some_and(Race::is_physical) => vec![format!("Next: {package}")],
        (true, true) => vec![format!("For the physical car: {package}"), export],
        (true, false) => vec![export],
        (false, true) => vec![format!("Next: {package}")],
        (false, false) => report,
    }
}

/// The pick is the best that can still be had, which the frames' own best may not be.
fn gone_on_frames(summary: &Summary) -> Option<String> {
    let (best, (pick, _)) = (&summary.checkpoints[*order_on_frames(&summary.checkpoints).first()?], summary.pick()?);
    match (best.available, pick.available) {
        (Some(false), Some(true)) => {
            Some(format!("But its file is gone. The best that can still be had is {}.", pick.checkpoint))
        }
        (Some(false), _) => Some("Its file is gone, and so is every other's.".into()),
        _ => None,
    }
}

fn on_frames(summary: &Summary) -> String {
    let rows = &summary.checkpoints;
    let Some(best) = summary.baseline.as_ref().and(order_on_frames(rows).first().map(|&at| &rows[at])) else {
        return unlabelled(rows);
    };
    let (name, scores) = (&best.checkpoint, &best.scores);
    let score = match scores.mirrored_balanced_accuracy {
        Some(score) => format!("{score:.3} on the frames and their mirror images, since one turn is rare in them"),
        None => {
            let interval = span(scores.balanced_accuracy_low, scores.balanced_accuracy_high, 2);
            format!("{:.3}{interval}", scores.balanced_accuracy.unwrap_or_default())
        }
    };
    let ties = match summary.recommended.as_ref().filter(|pick| pick.basis == Basis::Stills && pick.checkpoint == *name)
    {
        _ if rows.len() == 1 => return format!("{name} has a balanced accuracy of {score}."),
        None => String::new(),
        Some(pick) if pick.tied.is_empty() => " It is clearly ahead of every other.".into(),
        Some(pick) => format!(" These frames can't tell it apart from {}.", list(&pick.tied)),
    };
    format!("Best on these frames: {name}, with a balanced accuracy of {score}.{ties}")
}

/// What needs no labels.
fn unlabelled(rows: &[Row]) -> String {
    let mut mirrored: Vec<(f64, &Row)> =
        rows.iter().filter_map(|row| Some((row.scores.mirror_consistency?, row))).collect();
    mirrored.sort_by(|a, b| b.0.total_cmp(&a.0));
    let figure = |(share, row): &(f64, &Row)| format!("{share:.2} for {}", row.checkpoint);
    let figures = match &mirrored[..] {
        [] => return "These frames have no labels, so there is no accuracy.".into(),
        [highest, _, _, _, .., lowest] => format!("from {} down to {}", figure(highest), figure(lowest)),
        all => all.iter().map(figure).collect::<Vec<_>>().join(", "),
    };
    format!(
        "Mirror consistency is {figures}. That is how often a mirrored frame gets the mirrored answer, as it does \
         from a model that reads the road, or that always goes straight. These frames have no labels, so there is no \
         accuracy."
    )
}

fn baseline(summary: &Summary) -> Option<String> {
    let (baseline, recommended, (pick, _)) =
        (summary.baseline.as_ref()?, summary.recommended.as_ref()?, summary.pick()?);
    let above = summary.checkpoints.iter().filter(|row| row.scores.accuracy > Some(baseline.accuracy)).count();
    let beaten = match (above, summary.checkpoints.len()) {
        (0, 1) => "this checkpoint does no better".into(),
        (_, 1) => "this checkpoint does better".into(),
        (0, _) => "no checkpoint does better".into(),
        (above, all) => format!("{above} of the {all} checkpoints {} better", if above == 1 { "does" } else { "do" }),
    };
    let chance = baseline.balanced_accuracy;
    let balanced = match summary.checkpoints.iter().any(|row| row.scores.balanced_accuracy > Some(chance)) {
        _ if pick.scores.mirrored_balanced_accuracy.is_some() => String::new(),
        false => {
            format!(" None beats a constant answer on balanced accuracy ({chance:.2}), so don't rely on any of them.")
        }
        true if !recommended.beats_constant => {
            format!(" On balanced accuracy, none is clearly above a constant answer ({chance:.2}).")
        }
        true => String::new(),
    };
    Some(format!(
        "Baseline: always answering {} has accuracy {:.2}, and {beaten}.{balanced}",
        baseline.answer, baseline.accuracy
    ))
}

fn crossover_of(summary: &Summary) -> Option<String> {
    if summary.checkpoints.iter().all(|row| row.scores.confidence.is_none()) {
        return Some("A continuous model gives no probabilities, so it has no confidence and no crossover.".into());
    }
    let is_later =
        |pick: &&Recommended| summary.crossover.status == Status::Confirmed && pick.step > summary.crossover.step;
    let later =
        summary.recommended.as_ref().filter(is_later).map(|_| " The best on these frames comes after it all the same.");
    summary
        .baseline
        .is_some()
        .then(|| crossover(summary.crossover, summary.settings.patience) + later.unwrap_or_default())
}

/// In one line, beside the laps.
fn crossover_in_short(summary: &Summary) -> Option<String> {
    let Crossover { status, step, .. } = summary.crossover;
    let is_later = summary.recommended.as_ref().is_some_and(|pick| pick.step > step);
    match (status, step.unwrap_or_default()) {
        (Status::Confirmed, step) if is_later => {
            Some(format!("Crossover at step {step}, so the pick may cope less well with a new floor."))
        }
        (Status::Confirmed, step) => Some(format!("Crossover at step {step}: overfitting has probably begun there.")),
        (Status::Tentative, step) => {
            Some(format!("Tentative crossover at step {step}: confidence is above accuracy for now."))
        }
        (Status::FromStart, step) => {
            Some(format!("Any crossover came before step {step}, where confidence is already above accuracy."))
        }
        (Status::None, _) => Some(crossover(summary.crossover, summary.settings.patience)),
        (Status::Undefined, _) => None,
    }
}

/// One sentence on a crossover that takes `patience` checkpoints to confirm.
pub fn crossover(crossover: Crossover, patience: usize) -> String {
    let step = crossover.step.unwrap_or_default();
    match crossover.status {
        Status::Confirmed => format!(
            "Crossover at step {step}: confidence stays above accuracy for {} from there. As a rule of thumb, overfitting has begun.",
            count(patience, "checkpoint")
        ),
        Status::Tentative => format!(
            "Tentative crossover at step {step}: confidence is above accuracy, but not yet for {patience} checkpoints in a row."
        ),
        Status::FromStart => {
            format!("Confidence is above accuracy from the start (step {step}), so any crossover came earlier.")
        }
        Status::None => "No crossover: confidence has not stayed above accuracy.".into(),
        Status::Undefined => "A crossover needs at least two checkpoints with a confidence and an accuracy.".into(),
    }
}

fn stress(summary: &Summary) -> Option<String> {
    let (row, detail) =
        summary.pick().or(summary.checkpoints.last().zip(summary.details.last().map(|saved| &saved.detail)))?;
    let weakest = detail
        .stress
        .iter()
        .filter(|scores| scores.condition != "mirror")
        .min_by(|a, b| a.consistency.total_cmp(&b.consistency))?;
    let scores = &row.scores;
    let shares = [scores.share_left?, scores.share_straight?, scores.share_right?];
    let lazy = Level::ALL.into_iter().find(|level| shares[level.index()] >= 0.8);
    let caution = lazy.map(|level| {
        format!(
            " But it answers {} on {} of frames, which makes it look steady.",
            Axis::Steer.name(level),
            percent(shares[level.index()])
        )
    });
    Some(format!(
        "Under stress, {} keeps its direction on {} of frames, and least under {} ({}). Mirror consistency is {:.2}.{}",
        row.checkpoint,
        percent(scores.stress_consistency?),
        weakest.condition,
        percent(weakest.consistency),
        scores.mirror_consistency?,
        caution.unwrap_or_default()
    ))
}

fn labels(summary: &Summary) -> Option<String> {
    let counts @ [left, straight, right] = summary.frames.label_counts?;
    let (fewest, most) = (counts.into_iter().min()?, counts.into_iter().max()?);
    let (few, lopsided) = (fewest < FEW_FRAMES, most >= LOPSIDED_RATIO * fewest);
    let mut faults = Vec::new();
    if few || lopsided {
        let fault = if few && lopsided {
            "too few and lopsided"
        } else if few {
            "too few"
        } else {
            "lopsided"
        };
        faults.push(format!(
            "The labels are {fault} ({left} LEFT, {straight} STRAIGHT, {right} RIGHT); aim for similar numbers, at least {FEW_FRAMES} of each."
        ));
    }
    if summary.frames.units < MIN_UNITS {
        let units = summary.frames.units;
        faults.push(format!(
            "Intervals and a clear winner need at least {MIN_UNITS} episodes or frames that are not alike; {units} is too few."
        ));
    }
    (!faults.is_empty()).then(|| faults.join(" "))
}
