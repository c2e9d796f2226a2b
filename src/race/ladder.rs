//! A race at several speeds, and the search for what breaks a physical race's winner.

use std::collections::BTreeMap;

use super::sheet::KnownLaps;
use super::{Condition, Entrant, Events, Format, Rules, Scenario, Schedule, Sheet, contenders, race};
use crate::progress::Silent;
use crate::{Result, distinct};

/// How many of the heats' best go on at every speed.
const LEADERS: usize = 3;
/// Single laps under each condition alone.
const LAPS_PER_CONDITION: usize = 20;
const LAPS_PER_OTHER_SPEED: usize = 4;

/// The laps of an entrant that earlier races have driven in these scenarios.
pub(crate) type Recall<'a> = &'a mut dyn FnMut(&Entrant, &[Scenario]) -> KnownLaps;

/// The place of a speed, and of an entrant.
type Entry = (usize, usize);

pub(crate) fn under(scenarios: &[Scenario], change: impl Fn(Rules) -> Rules) -> Vec<Scenario> {
    scenarios.iter().map(|scenario| scenario.clone().under(change(scenario.rules))).collect()
}

/// As [`race`], with each entrant at each of `speeds` as an entrant of its own, where that is worth the laps.
///
/// The leaders of the heats are entered at every speed, and everyone at the speed that leads, until that adds nobody.
/// One that has raced at a speed before stays entered at it, or a newcomer could push out the best of all.
///
/// Each entrant's sheet is that of its best speed, and holds the others. With no `speeds` it is just a [`race`].
pub(crate) fn race_at_speeds(
    entrants: &[Entrant],
    scenarios: &[&[Scenario]],
    speeds: &[f64],
    schedule: &Schedule,
    recall: Recall,
    events: &dyn Events,
) -> Result<Vec<Sheet>> {
    // The first rung is the speed that each one's own scenarios have.
    let is_other = |speed: &f64| scenarios.iter().flat_map(|own| own.first()).all(|first| first.rules.speed != *speed);
    let all_speeds = Vec::from_iter(std::iter::once(None).chain(speeds.iter().copied().filter(is_other).map(Some)));
    let at_speed = |(rung, at): Entry| {
        under(scenarios[at], |rules| Rules { speed: all_speeds[rung].unwrap_or(rules.speed), ..rules })
    };
    let everyone = |rung: usize| (0..entrants.len()).map(move |at| (rung, at));
    let recalled =
        (0..all_speeds.len()).flat_map(everyone).map(|entry| (entry, recall(&entrants[entry.1], &at_speed(entry))));
    let mut field: BTreeMap<Entry, KnownLaps> =
        recalled.filter(|((rung, _), known)| *rung == 0 || !known.is_empty()).collect();
    let run = |field: BTreeMap<Entry, KnownLaps>, schedule: &Schedule| {
        let (entries, known): (Vec<Entry>, Vec<KnownLaps>) = field.into_iter().unzip();
        let (entered, own): (Vec<Entrant>, Vec<_>) =
            entries.iter().map(|&entry| (entrants[entry.1].clone(), at_speed(entry))).unzip();
        let sheets = race(&entered, &Vec::from_iter(own.iter().map(Vec::as_slice)), schedule, known, events)?;
        let order =
            Vec::from_iter(schedule.standings(&contenders(&sheets)).order.into_iter().map(|place| entries[place]));
        Result::Ok((entries, sheets, order))
    };
    let mut is_full = all_speeds.len() < 2;
    while !is_full {
        let (entries, heats, order) = run(field, &Schedule { budget: Some(0), ..*schedule })?;
        field = entries.iter().copied().zip(heats.into_iter().map(Sheet::into_known)).collect();
        let leaders = distinct(order.iter().map(|entry| entry.1)).into_iter().take(LEADERS);
        let ladders = leaders.flat_map(|at| (0..all_speeds.len()).map(move |rung| (rung, at)));
        ladders
            .chain(order.iter().take(1).flat_map(|best| everyone(best.0)))
            .for_each(|entry| _ = field.entry(entry).or_default());
        is_full = field.len() == entries.len();
    }
    let (entries, mut sheets, order) = run(field, schedule)?;
    let is_physical = |at: &usize| !speeds.is_empty() && sheets[*at].rules().physical.is_some();
    let winner =
        order.first().map(|best| best.1).filter(|at| is_physical(at) && schedule.next(&contenders(&sheets)).is_none());

    let others = sheets.split_off(entrants.len());
    for (mut other, (_, at)) in
        others.into_iter().zip(&entries[entrants.len()..]).filter(|(other, _)| other.times.laps() > 0)
    {
        let best = &mut sheets[*at];
        // As in the standings, the later of two with one time goes first.
        if other.times.mean() <= best.times.mean() {
            other.other_speeds = std::mem::take(&mut best.other_speeds);
            std::mem::swap(best, &mut other);
        }
        best.other_speeds.push(other);
    }
    if let Some(at) = winner {
        sheets[at].conditions = one_at_a_time(&entrants[at], &sheets[at], recall, events)?;
    }
    Ok(sheets)
}

/// A sheet for each condition, at the winner's own speed. If it seldom stays on the track there, no condition could
/// show a cost, so its cleanest speed is taken.
fn one_at_a_time(winner: &Entrant, sheet: &Sheet, recall: Recall, events: &dyn Events) -> Result<Vec<Sheet>> {
    let clean = |sheet: &Sheet| sheet.scores().clean_laps.unwrap_or_default().min(0.5);
    let telling =
        sheet.other_speeds.iter().fold(sheet, |best, other| if clean(other) > clean(best) { other } else { best });
    let scenarios = &telling.scenarios;
    let alone =
        |condition| under(scenarios, |rules| Rules { format: Format::Mean, physical: Some(condition), ..rules });
    let each = Condition::EACH.map(alone);
    let schedule = Schedule { starts: LAPS_PER_CONDITION.div_ceil(scenarios.len()), gives_up: false, budget: Some(0) };
    let known = each.iter().map(|own| recall(winner, own)).collect();
    race(&vec![winner.clone(); each.len()], &each.each_ref().map(Vec::as_slice), &schedule, known, events)
}

/// A few single laps by `entrant` well below and a little above the speed of its `sheet`. None if its file is gone.
pub(crate) fn at_other_speeds(entrant: &Entrant, sheet: &Sheet) -> Vec<Sheet> {
    let at = |factor: f64| {
        under(&sheet.scenarios, |rules| Rules { format: Format::Mean, speed: rules.speed * factor, ..rules })
    };
    let (each, starts) = ([0.6, 0.8, 1.15].map(at), LAPS_PER_OTHER_SPEED.div_ceil(sheet.scenarios.len()));
    let (schedule, known) = (Schedule { starts, gives_up: false, budget: Some(0) }, vec![KnownLaps::new(); each.len()]);
    race(&vec![entrant.clone(); each.len()], &each.each_ref().map(Vec::as_slice), &schedule, known, &Silent)
        .unwrap_or_default()
}
