//! The part of the verdict that laps give.

use super::{list, span};
use crate::error::count;
use crate::metrics::plateau::Plateau;
use crate::metrics::summary::{Final, LapScores, Purpose, Race, Row, RunInfo, Settled, Summary, TrafficSettings};
use crate::race::Format;
use crate::source::{Origin, Sourced};

/// What the laps say, if any were driven.
pub fn laps(summary: &Summary) -> Vec<String> {
    let (Some(race), Some(pick), Some((row, _))) = (&summary.race, &summary.recommended, summary.pick()) else {
        return Vec::new();
    };
    let (name, driven) = (&row.checkpoint, &row.driven);
    let time = format!("{}{}", result(race, driven), at_speed(race, driven));
    let none_finishes = summary.checkpoints.iter().all(|row| row.driven.finished.is_none_or(|share| share == 0.0));
    let mut sentences = vec![match summary.checkpoints.len() {
        1 => format!("{name} has {time}."),
        _ if none_finishes && driven.is_charged() => {
            format!("No checkpoint finishes a {}. {name} gets furthest, with {time}.", unit(driven))
        }
        _ => format!("Recommended {}: {name}, with {time}.", question(race)),
    }];
    sentences.push(settings(race));
    if let Some((deviation, best)) = driven.total_time_sd.zip(driven.total_time_best_of_ten)
        && !driven.is_charged()
    {
        sentences.push(format!(
            "One total varies by about {deviation:.1} s, and the best of ten submissions would be about {best:.1} s."
        ));
    }
    let speeds = Vec::from_iter(pick.tied_speeds.iter().map(|&speed| race.speed_text(speed)));
    let own = Vec::from_iter((!speeds.is_empty()).then(|| format!("itself at {}", speeds.join(" or "))));
    sentences.extend(how_sure(summary, if pick.tied.is_empty() { &own } else { &pick.tied }));
    if !pick.tied.is_empty() {
        sentences.extend(own.iter().map(|own| format!("Nor can the laps tell it apart from {own}.")));
    }
    if race.is_physical() {
        sentences.extend(robustness(summary, row));
    }
    sentences.extend(absent(summary));
    sentences.extend(gone(summary, row));
    if pick.has_ckpt == Some(false) {
        let serves = if crate::files::has_extension(name, &["pb"]) {
            "serves the physical car alone"
        } else {
            "can at most serve the physical car"
        };
        sentences.push(format!("Without its .ckpt files, it {serves}."));
    }
    if driven.finished == Some(0.0) {
        sentences.push("Expect it not to finish the race.".into());
    } else if driven.clean_laps == Some(0.0) && driven.finished.is_none() && driven.resets == Some(0.0) {
        sentences.push("It was too slow to finish a lap.".into());
    } else if driven.clean_laps == Some(0.0) {
        let fault = if driven.crashes > driven.resets.map(|resets| resets / 2.0) { "crash" } else { "leave the track" };
        sentences.push(format!("It drove no lap without a reset, so expect it to {fault}."));
    }
    if race.purpose == Purpose::AllRounder {
        sentences.push(
            "That is for an unknown track. For a known one, and to see whether to keep training, add --track NAME. For a physical race, add --physical."
                .into(),
        );
    }
    sentences.extend(trainers_best(summary, row));
    sentences.extend(keep_training(summary, race));
    sentences
}

/// The rivals that the pick did not have to beat.
fn absent(summary: &Summary) -> Vec<String> {
    let failed = Vec::from_iter(summary.failed.iter().map(|failure| failure.checkpoint.clone()));
    let unraced =
        summary.checkpoints.iter().filter(|row| row.driven.laps.is_none() && !failed.contains(&row.checkpoint));
    let unraced = Vec::from_iter(unraced.map(|row| row.checkpoint.clone()));
    let reasons = [(failed, "could not be loaded or run"), (unraced, "had no laps and no file left to race")];
    let named = reasons.into_iter().filter(|(names, _)| !names.is_empty());
    named.map(|(names, reason)| format!("It did not have to beat {}, which {reason}.", list(&names))).collect()
}

/// A plateau in another race than the one being learnt says nothing.
fn keep_training(summary: &Summary, race: &Race) -> Option<String> {
    if race.purpose == Purpose::AllRounder || summary.run.id == RunInfo::LEAGUE || summary.checkpoints.len() < 2 {
        return None;
    }
    let Some(plateau @ Plateau { since_step: step, waited, patience }) = summary.plateau else {
        let is_any_clean = summary.checkpoints.iter().any(|row| row.driven.clean_laps > Some(0.0));
        return (!is_any_clean).then(|| "Keep training: no checkpoint has driven a clean lap yet.".into());
    };
    let since = count(waited, "checkpoint");
    Some(match waited {
        _ if plateau.is_reached() => {
            format!("Plateau: the {since} since step {step} brought no clear gain in race time. Stop training.")
        }
        0 => format!("Keep training: it was still gaining at step {step}, the newest."),
        _ => format!("Keep training: it last gained at step {step}, {since} ago; a plateau takes {patience}."),
    })
}

/// Such as "a race time of 11.2 s (95% interval 10.8–11.6) over 131 laps".
fn result(race: &Race, driven: &LapScores) -> String {
    let ([time, low, high], laps) = (driven.ranked(), driven.laps.unwrap_or_default());
    if let Some(covered) = driven.covered.filter(|_| driven.is_charged()) {
        return format!("{}, and {covered:.0}% of a {} covered on average", finishes(driven), unit(driven));
    }
    let time = format!("{:.1} s{}", time.unwrap_or_default(), span(low, high, 1));
    let trials =
        format!("{} of {}", count(driven.trials.unwrap_or_default(), "trial"), count(race.format.laps(), "lap"));
    match race.format {
        Format::Mean => format!("a race time of {time} over {}", count(laps, "lap")),
        Format::Total(_) => format!("a total of {time} over {trials}"),
        Format::Best(_) => format!("an expected best lap of {time} over {trials}"),
    }
}

fn finishes(driven: &LapScores) -> String {
    format!("{} {}s finished", driven.finished_text().unwrap_or_default(), unit(driven))
}

/// What has to be finished.
fn unit(driven: &LapScores) -> &'static str {
    if driven.trials.is_some() { "trial" } else { "lap" }
}

/// Such as "a total of 31.0 s". `None` with no laps.
fn in_short(race: &Race, driven: &LapScores) -> Option<String> {
    let (measure, time) = (race.measure().to_lowercase(), driven.ranked()[0]?);
    Some(if driven.is_charged() { finishes(driven) } else { format!("a {measure} of {time:.1} s") })
}

fn at_speed(race: &Race, driven: &LapScores) -> String {
    match driven.speed {
        Some(speed) if race.is_physical() => format!(", at a top speed of {speed} m/s"),
        Some(speed) if race.speeds != [1.0] => format!(", at {speed}× its speeds"),
        _ => String::new(),
    }
}

/// How fast the winner of a physical race can safely go, and what breaks it.
fn robustness(summary: &Summary, pick: &Row) -> Vec<String> {
    /// With 20 laps, a smaller loss of clean ones is often luck.
    const TELLING_COST: f64 = 0.25;
    let ladder = summary.details.iter().filter(|one| one.checkpoint == pick.checkpoint).flat_map(|one| &one.speeds);
    let tried = ladder.map(|at| (at.speed, at.clean_laps)).chain(pick.driven.speed.zip(pick.driven.clean_laps));
    let safe = tried.filter(|&(_, clean)| clean >= 0.5).map(|(speed, _)| speed).reduce(f64::max);
    let mut sentences =
        vec![safe.map_or("At no top speed that was tried were half of its laps clean.".into(), |speed| {
            format!("At least half of its laps are clean up to a top speed of {speed} m/s.")
        })];
    if let [calm, alone @ .., _] = summary.conditions() {
        let mut telling = Vec::from_iter(alone.iter().filter(|under| under.cost >= TELLING_COST));
        telling.sort_by(|a, b| b.cost.total_cmp(&a.cost));
        let names = Vec::from_iter(telling.iter().map(|under| under.condition.name()));
        sentences.push(match &names[..] {
            [] if calm.clean_laps < TELLING_COST => {
                "It seldom drives a clean lap even with no condition at all.".into()
            }
            [] => "No one condition clearly breaks it.".into(),
            _ => format!("What breaks it, the worst first: {}.", names.join(", ")),
        });
    }
    sentences.push("This tests robustness in a simulator, and has not been compared with a physical car.".into());
    sentences
}

fn question(race: &Race) -> &'static str {
    match race.purpose {
        Purpose::YourRace => "for your race",
        Purpose::AllRounder => "as the all-rounder",
        Purpose::Physical => "for a physical race",
    }
}

/// Where a setting came from. `flag` is how the user gives it.
fn origin<T>(setting: &Sourced<T>, flag: &str) -> String {
    match (&setting.source, setting.origin) {
        (Some(source), _) if setting.guess => format!("a guess, from {source}"),
        (Some(source), _) => format!("from {source}"),
        (None, Origin::Flag) => format!("from {flag}"),
        (None, _) => "by default".into(),
    }
}

fn settings(race: &Race) -> String {
    let Some(set) = &race.settings else { return format!("The race is on {}.", race.describe()) };
    let (track, direction) = (origin(&set.track, "--track"), origin(&set.direction, "--direction"));
    let place = match track == direction {
        true => format!("{}, {} ({track})", set.track.value, set.direction.value),
        false => format!("{} ({track}), {} ({direction})", set.track.value, set.direction.value),
    };
    let car = format!(
        "{} car{} ({})",
        set.car.value,
        if race.cars().len() > 1 { "s" } else { "" },
        origin(&set.car, "--car")
    );
    let format = match race.format {
        Format::Mean => String::new(),
        format => format!(" The format is {} ({}).", String::from(format), origin(&set.format, "--race")),
    };
    let traffic = set.traffic.as_ref().map(|set| traffic(race, set)).unwrap_or_default();
    let latency = race.latency_ms.map_or_else(String::new, |ms| format!(" The latency is {ms} ms (from --latency)."));
    format!(
        "The race is on {place}, with the {car}. A reset adds {} s ({}).{traffic}{format}{latency}",
        race.penalty,
        origin(&set.penalty, "--penalty")
    )
}

fn traffic(race: &Race, set: &TrafficSettings) -> String {
    let cap =
        format!("{} ({})", count(set.max_resets.value as usize, "reset"), origin(&set.max_resets, "--max-resets"));
    if !race.traffic.has_objects() {
        return format!(" A trial may have {cap}.");
    }
    let mercy =
        if set.mercy.value { format!(", with mercy ({})", origin(&set.mercy, "--mercy")) } else { String::new() };
    format!(
        " It has {} ({}). A crash adds {} s ({}), and a trial may have {cap}{mercy}.",
        set.objects.value,
        origin(&set.objects, "the options"),
        set.crash_penalty.value,
        origin(&set.crash_penalty, "--crash-penalty")
    )
}

fn how_sure(summary: &Summary, tied: &[String]) -> Option<String> {
    let (ahead, close) = (
        "It is clearly ahead of every other".to_owned(),
        format!("These laps can't tell it apart from {}", list(tied)),
    );
    let Some(Final { settled, laps, budget, could_lose, laps_to_settle }) = summary.final_round else {
        return (!tied.is_empty()).then(|| close + ".");
    };
    let are_gone = summary.checkpoints.iter().any(|row| row.available == Some(false));
    Some(match (settled, could_lose.zip(laps_to_settle)) {
        (Settled::Parted, _) => ahead + if are_gone { " that can still be had." } else { "." },
        (Settled::WithinOnePercent, _) => close + ", but none can be over 1% faster.",
        (Settled::Unfinished, _) => "The race was cut short, so the pick may change. It goes on the next time.".into(),
        (Settled::OutOfLaps, None) => {
            format!("{close}, and the budget of {} is spent. Raise --budget.", count(budget, "lap"))
        }
        (Settled::OutOfLaps, Some((share, more))) => {
            // It is an estimate, so one digit will do.
            let unit = 10usize.pow((laps + more).max(1).ilog10());
            let (wanted, so_far) = (
                (laps + more).next_multiple_of(unit),
                summary.checkpoints.iter().filter_map(|row| row.driven.laps).sum::<usize>(),
            );
            let rivals = match tied {
                [first, _, _, ..] => format!("{first} and {} others", tied.len() - 1),
                _ => tied.join(" and "),
            };
            format!(
                "The budget of {} is spent, and {rivals} could still be {:.1}% {}. Settling it would take about \
                 --budget {wanted}: {:.1} times as long.",
                count(budget, "lap"),
                100.0 * share,
                if summary.pick()?.0.driven.is_charged() { "better" } else { "faster" },
                (so_far - laps + wanted) as f64 / so_far as f64
            )
        }
    })
}

fn gone(summary: &Summary, pick: &Row) -> Option<String> {
    if pick.available == Some(false) {
        return Some("Its file is gone, and so is that of every other that has raced.".into());
    }
    let times = summary.checkpoints.iter().filter_map(|row| Some((row.driven.ranked()[0]?, row)));
    let (_, row) =
        times.min_by(|a, b| a.0.total_cmp(&b.0)).filter(|(time, _)| Some(*time) < pick.driven.ranked()[0])?;
    let (result, laps) = (in_short(summary.race.as_ref()?, &row.driven)?, count(row.driven.laps?, "lap"));
    Some(format!("{} did better over {laps}, with {result}, but its file is gone.", row.checkpoint))
}

fn trainers_best(summary: &Summary, pick: &Row) -> Option<String> {
    let step = summary.run.trainer_best_step?;
    Some(match summary.checkpoints.iter().find(|row| row.step == Some(step)) {
        Some(row) if row == pick => "It is also the trainer's own best.".into(),
        Some(row) => {
            format!(
                "The trainer's own best, {}, has {}.",
                row.checkpoint,
                in_short(summary.race.as_ref()?, &row.driven)?
            )
        }
        None => format!("The trainer's own best, step {step}, is not among these."),
    })
}
