//! Several runs against one another: by laps if they have any, and otherwise on still frames.

use super::RunReport;
use crate::frames::quoted;
use crate::metrics::summary::{Purpose, Race, Row};
use crate::output::score_text;
use crate::race::{Format, Kind, Layout};
use crate::source::{Direction, Origin};

fn pairs(runs: &[RunReport]) -> impl Iterator<Item = [&RunReport; 2]> {
    (0..runs.len()).flat_map(move |first| runs[first + 1..].iter().map(move |second| [&runs[first], second]))
}

fn on_frames([a, b]: [&RunReport; 2]) -> String {
    let (first, second) = (&a.curve.name, &b.curve.name);
    let refuse = |reason: &str| format!("{first} and {second} {reason}, so there is no paired difference.");
    if a.summary.frames.id != b.summary.frames.id || a.summary.frames.count == 0 {
        return refuse("were not scored on the same frames and labels");
    }
    if a.summary.settings.straight_within_deg != b.summary.settings.straight_within_deg {
        return refuse("were scored with different --straight-within");
    }
    let picks = a.summary.recommended.as_ref().zip(b.summary.recommended.as_ref());
    let Some((lead, [low, high])) = picks.and_then(|(a, b)| a.by_frame.lead_over(&b.by_frame)) else {
        return refuse("share too few labelled episodes or frames");
    };
    let reading = match () {
        () if low > 0.0 => format!("{first} is better on these frames"),
        () if high < 0.0 => format!("{second} is better on these frames"),
        () => "these frames can't tell them apart".into(),
    };
    format!(
        "{first} minus {second}: {lead:+.3} in balanced accuracy (95% interval {low:+.2} to {high:+.2}), so {reading}."
    )
}

/// The race that all the runs drove, if there is one.
fn common_race(runs: &[RunReport]) -> Option<&Race> {
    let first = runs[0].summary.race.as_ref()?;
    runs.iter().all(|run| run.summary.race.as_ref().map(Race::terms) == Some(first.terms())).then_some(first)
}

fn result(row: &Row) -> String {
    let finished = || format!("{} finished", row.driven.finished_text().unwrap_or_default());
    row.driven.real_time().map_or_else(finished, |time| format!("{time:.1} s"))
}

/// Each run's name and pick, the fastest first.
fn ranked(runs: &[RunReport]) -> Vec<(&String, &Row)> {
    let mut picks = Vec::from_iter(runs.iter().filter_map(|run| Some((&run.curve.name, run.summary.pick()?.0))));
    let time = |row: &Row| row.driven.ranked()[0].unwrap_or(f64::INFINITY);
    picks.sort_by(|a, b| time(a.1).total_cmp(&time(b.1)));
    picks
}

fn by_laps(runs: &[RunReport], race: &Race) -> Vec<String> {
    let picks = ranked(runs);
    let Some((&(leader, best), others)) = picks.split_first() else { return Vec::new() };
    let against = |&(name, row): &(&String, &Row)| {
        let ([ours, _, high], [theirs, low, _]) = (best.driven.ranked(), row.driven.ranked());
        let is_clear = || Some(theirs? - ours? > f64::hypot(high? - ours?, theirs? - low?));
        let results =
            format!("{} with {}, against {} with {}", result(best), best.checkpoint, result(row), row.checkpoint);
        match is_clear() {
            Some(true) => format!("{leader} beats {name}: {results}."),
            _ => format!("These laps can't tell {leader} from {name}: {results}."),
        }
    };
    others.iter().map(against).chain([format!("Each raced on {}.", race.in_full())]).collect()
}

/// The options that set `race`, but for its tracks and speeds.
fn options(race: &Race) -> Vec<String> {
    let direction = ["forward", "reverse", "both"][race.direction as usize];
    let boxes = race.traffic.boxes.as_ref().map(|boxes| match &boxes.layout {
        Layout::Fixed(spots) => {
            let spots = spots.iter().map(|spot| format!("{},{}", spot.fraction, if spot.is_outer { -1 } else { 1 }));
            format!("--boxes=\"{}\"", Vec::from_iter(spots).join(";"))
        }
        layout => format!("--boxes {}", layout.count()),
    });
    let all = [
        (race.purpose != Purpose::AllRounder || race.direction != Direction::Both)
            .then(|| format!("--direction {direction}")),
        (race.format != Format::Mean).then(|| format!("--race {}", String::from(race.format))),
        Some(format!("--penalty {}", race.penalty)),
        race.is_physical().then(|| "--physical".into()),
        race.latency_ms.map(|ms| format!("--latency {ms}")),
        race.settings
            .as_ref()
            .filter(|set| set.car.origin == Origin::Flag)
            .map(|set| format!("--car {}", set.car.value)),
        boxes,
        race.traffic
            .boxes
            .as_ref()
            .filter(|boxes| boxes.kind != Kind::Box)
            .map(|boxes| format!("--box-model {}", boxes.kind.name())),
        race.traffic.mercy.map(|_| "--mercy".into()),
        race.traffic.has_objects().then(|| format!("--crash-penalty {}", race.traffic.crash_penalty_s)),
        race.traffic.max_resets.map(|resets| format!("--max-resets {resets}")),
        race.traffic.bots.as_ref().and_then(|bots| bots.lane_change).map(|_| "--lane-change".into()),
        race.traffic.bots.as_ref().map(|bots| format!("--bots {} --bot-speed {}", bots.layout.count(), bots.speed)),
    ];
    all.into_iter().flatten().collect()
}

/// The command that races the picks together, in the first run's race.
fn together(runs: &[RunReport]) -> Option<String> {
    let (run, race) = runs.iter().find_map(|run| Some((run, run.summary.race.as_ref()?)))?;
    let model = |run: &RunReport| {
        Some(format!("--model {}", quoted(run.summary.recommended.as_ref()?.file.as_ref()?.as_ref())))
    };
    let by_name = || race.tracks().into_iter().map(|track| format!("--track {}", quoted(track.as_ref()))).collect();
    let tracks = match &run.evidence.track_options[..] {
        _ if race.purpose == Purpose::AllRounder => Vec::new(),
        [] => by_name(),
        saved => saved.into(),
    };
    let models: Vec<String> = runs.iter().map(model).collect::<Option<_>>()?;
    let alike = runs
        .iter()
        .filter(|run| run.summary.race.as_ref().is_some_and(|other| other.is_physical() == race.is_physical()));
    let speeds = crate::distinct(alike.filter_map(|run| Some(run.summary.recommended.as_ref()?.speed?.to_string())));
    let speeds =
        Vec::from_iter((!speeds.is_empty() && speeds != ["1"]).then(|| format!("--speed {}", speeds.join(","))));
    Some(format!("drceval drive {}", [crate::distinct(models), tracks, options(race), speeds].concat().join(" ")))
}

/// What a report on several runs opens with.
#[derive(Default, serde::Serialize)]
pub(crate) struct Comparison {
    pub sentences: Vec<String>,
    /// It races them together.
    pub command: Option<String>,
    /// A header, and a row for each run.
    table: Vec<Vec<String>>,
}

pub(crate) fn compare(runs: &[RunReport]) -> Comparison {
    let table = |header: &[&str], picks: Vec<(&String, &Row)>, cells: &dyn Fn(&Row) -> Vec<String>| {
        let lines =
            picks.into_iter().map(|(name, row)| [vec![name.clone(), row.checkpoint.clone()], cells(row)].concat());
        std::iter::once(["Run", "Pick"].iter().chain(header).map(|&name| name.into()).collect()).chain(lines).collect()
    };
    if runs.len() < 2 {
        return Comparison::default();
    }
    if runs.iter().all(|run| run.summary.race.is_none()) {
        let table = table(&["Balanced accuracy"], ranked(runs), &|row| vec![score_text(row.scores.balanced_accuracy)]);
        return Comparison { sentences: pairs(runs).map(on_frames).collect(), command: None, table };
    }
    // The built-in frames name no winner beside the laps', but the racer's own floor is a question of its own.
    let is_own =
        |[a, b]: &[&RunReport; 2]| a.summary.frames.path.is_some() && a.summary.frames.id == b.summary.frames.id;
    let own_frames = pairs(runs).filter(is_own).map(|pair| format!("On your own frames, {}", on_frames(pair)));
    if let Some(race) = common_race(runs) {
        let cells = |row: &Row| {
            let [_, low, high] = row.driven.ranked();
            let interval =
                row.driven.real_time().and(low.zip(high)).map(|(low, high)| format!("{low:.1} to {high:.1}"));
            vec![result(row), interval.unwrap_or("–".into()), row.driven.clean_text().unwrap_or_default()]
        };
        let table = table(&[race.measure(), "95% interval", "Clean laps"], ranked(runs), &cells);
        return Comparison {
            sentences: by_laps(runs, race).into_iter().chain(own_frames).collect(),
            command: None,
            table,
        };
    }
    let raced = |run: &RunReport| match &run.summary.race {
        Some(race) => format!("{} raced on {}.", run.curve.name, race.in_full()),
        None => format!("{} has no laps.", run.curve.name),
    };
    let mut sentences = vec!["These runs did not drive the same race, so their times can't be compared.".to_owned()];
    if crate::distinct(runs.iter().map(|run| run.summary.race.as_ref().map(Race::in_full))).len() == 1 {
        sentences.push("They differ in the track's files, the simulator's version or the objects' settings.".into());
    }
    sentences.extend(runs.iter().map(raced).chain(own_frames));
    let command = together(runs);
    sentences.push(match command {
        Some(_) => "To race their picks together:".into(),
        None => "To race them together, give `drceval drive` each one's checkpoint with --model.".into(),
    });
    Comparison { sentences, command, table: Vec::new() }
}
