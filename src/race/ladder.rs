//! A race at several speeds, and the search for what breaks a physical race's winner.

use super::sheet::KnownLaps;
use super::{Condition, Entrant, Events, Format, Rules, Scenario, Schedule, Sheet, contenders, race};
use crate::Result;

/// How many of the heats' best go on at every speed.
const LEADERS: usize = 3;
/// Single laps under each condition alone.
const LAPS_PER_CONDITION: usize = 20;

/// The laps of an entrant that earlier races have driven in these scenarios.
pub(crate) type Recall<'a> = &'a mut dyn FnMut(&Entrant, &[Scenario]) -> KnownLaps;

fn under(scenarios: &[Scenario], change: impl Fn(Rules) -> Rules) -> Vec<Scenario> {
    scenarios.iter().map(|scenario| scenario.clone().under(change(scenario.rules))).collect()
}

/// As [`race`], but the leaders of the heats are entered again at each of the other `speeds`.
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
    let mut known = Vec::from_iter(entrants.iter().zip(scenarios).map(|(entrant, own)| recall(entrant, own)));
    let mut field = Vec::from_iter(scenarios.iter().map(|own| own.to_vec()).enumerate());
    if speeds.len() > 1 {
        let heats = race(entrants, scenarios, &Schedule { budget: Some(0), ..*schedule }, known, events)?;
        let leaders = schedule.standings(&contenders(&heats)).order;
        known = heats.into_iter().map(Sheet::into_known).collect();
        for at in leaders.into_iter().take(LEADERS) {
            for &speed in speeds.iter().filter(|&&speed| speed != scenarios[at][0].rules.speed) {
                let own = under(scenarios[at], |rules| Rules { speed, ..rules });
                known.push(recall(&entrants[at], &own));
                field.push((at, own));
            }
        }
    }
    let entered = Vec::from_iter(field.iter().map(|(at, _)| entrants[*at].clone()));
    let mut sheets = race(&entered, &Vec::from_iter(field.iter().map(|(_, own)| &own[..])), schedule, known, events)?;
    let is_over = schedule.next(&contenders(&sheets)).is_none();
    let winner =
        schedule.standings(&contenders(&sheets)).order.first().copied().filter(|_| is_over && !speeds.is_empty());
    if let Some(at) = winner.filter(|&at| field[at].1[0].rules.physical.is_some()) {
        sheets[at].conditions = one_at_a_time(&entered[at], &field[at].1, recall, events)?;
    }

    let others = sheets.split_off(entrants.len());
    for (mut other, (at, _)) in
        others.into_iter().zip(&field[entrants.len()..]).filter(|(other, _)| other.times.laps() > 0)
    {
        let best = &mut sheets[*at];
        // As in the standings, the later of two with one time goes first.
        if other.times.mean() <= best.times.mean() {
            other.other_speeds = std::mem::take(&mut best.other_speeds);
            std::mem::swap(best, &mut other);
        }
        best.other_speeds.push(other);
    }
    Ok(sheets)
}

/// A sheet for each condition.
fn one_at_a_time(winner: &Entrant, scenarios: &[Scenario], recall: Recall, events: &dyn Events) -> Result<Vec<Sheet>> {
    let alone =
        |condition| under(scenarios, |rules| Rules { format: Format::Mean, physical: Some(condition), ..rules });
    let each = Condition::EACH.map(alone);
    let schedule = Schedule { starts: LAPS_PER_CONDITION.div_ceil(scenarios.len()), gives_up: false, budget: Some(0) };
    let known = each.iter().map(|own| recall(winner, own)).collect();
    race(&vec![winner.clone(); each.len()], &each.each_ref().map(Vec::as_slice), &schedule, known, events)
}
