//! Who drives next: everyone in the heats, and then whoever could change the pick, until it is settled.
//!
//! A schedule has no memory. Each round follows from the times so far. docs/validation.md says how well it picks.

use super::Standings;
use crate::metrics::summary::{Final, Settled};
use crate::metrics::times::Times;

/// The trials that show a hopeless entrant.
const FIRST_TRIALS: usize = 2;
/// The default budget has this many laps for each in the heats. On top come as many as the leader drives in `FINAL_S`,
/// or in a crowded field, `LAPS_PER_RIVALS_HEAT` for each that its rivals drove in the heats.
const LAPS_PER_HEAT: f64 = 1.5;
const FINAL_S: f64 = 2000.0;
const LAPS_PER_RIVALS_HEAT: usize = 2;
/// Fewer laps than this at once would not share the cost of reading a network's weights.
const LEAST_LAPS: usize = 8;

/// How a race spends its laps.
#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize)]
pub struct Schedule {
    /// Trials in the heats, from starts spread evenly round the track.
    pub starts: usize,
    /// Whether a hopeless entrant leaves the heats early.
    pub gives_up: bool,
    /// The most laps, in all, after the heats. By default it follows from the field and the length of a lap.
    pub budget: Option<usize>,
}

/// A part of a race.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Stage {
    /// The first few trials of the heats.
    Opening,
    /// The rest of them.
    Heats,
    /// Everything after them.
    Final,
}

/// What to drive next.
#[derive(Clone, Debug)]
pub struct Round {
    /// The part of the race that it is in.
    pub stage: Stage,
    /// How many trials each entrant has once it is over.
    pub trials: Vec<usize>,
    /// The most laps that are left in its stage.
    pub laps_ahead: usize,
}

impl Schedule {
    fn opening_trials(&self) -> usize {
        if self.gives_up { FIRST_TRIALS.min(self.starts) } else { self.starts }
    }

    /// The next round, or `None` if the race is over. Those with no times take no part.
    pub fn next(&self, times: &[Option<&Times>]) -> Option<Round> {
        let present = || times.iter().flatten();
        let (so_far, per_trial) = (trials_of(times), present().next()?.laps_per_trial());
        let heats = |stage: Stage, wanted: &dyn Fn(&Times) -> usize| {
            let trials = Vec::from_iter(times.iter().map(|times| times.map_or(0, |own| wanted(own).max(own.trials()))));
            let more = trials.iter().sum::<usize>() - so_far.iter().sum::<usize>();
            (more > 0).then_some(Round { stage, trials, laps_ahead: more * per_trial })
        };
        let opening = if present().count() > 1 { self.opening_trials() } else { self.starts };
        heats(Stage::Opening, &|_| opening).or_else(|| {
            let best = present().map(|times| times.first(opening).mean()).fold(f64::INFINITY, f64::min);
            let has_hope = |times: &Times| !times.first(opening).is_hopeless_against(best);
            heats(Stage::Heats, &|times| if has_hope(times) { self.starts } else { 0 })
                .or_else(|| self.final_round(times))
        })
    }

    /// The leader and the most threatening sixth of its rivals each drive a quarter as much again.
    fn final_round(&self, times: &[Option<&Times>]) -> Option<Round> {
        let (Standings { order, rivals, .. }, mut trials) = (self.standings(times), trials_of(times));
        let per_trial = times[*order.first()?]?.laps_per_trial();
        let laps_ahead = self.budget(times).saturating_sub(self.spent(times));
        let threats = rivals.iter().take(rivals.len().div_ceil(6)).map(|rival| rival.at);
        let drivers: Vec<usize> = std::iter::once(order[0]).chain(threats).take(laps_ahead / per_trial).collect();
        for &at in &drivers {
            let wanted = (trials[at] / 4).max(LEAST_LAPS.div_ceil(per_trial)).next_multiple_of(self.starts);
            trials[at] += wanted.min(laps_ahead / per_trial / drivers.len());
        }
        (drivers.len() > 1).then_some(Round { stage: Stage::Final, trials, laps_ahead })
    }

    /// The standings, in which one that has left the heats is clearly behind however few its laps.
    pub fn standings(&self, times: &[Option<&Times>]) -> Standings {
        let mut standings = Standings::of(times);
        let trials = trials_of(times);
        let is_in = |at: usize| trials[at] >= self.starts;
        standings.tied.retain(|&at| is_in(at));
        standings.rivals.retain(|rival| is_in(rival.at));
        standings
    }

    fn spent(&self, times: &[Option<&Times>]) -> usize {
        times.iter().flatten().map(|times| times.trials().saturating_sub(self.starts) * times.laps_per_trial()).sum()
    }

    fn budget(&self, times: &[Option<&Times>]) -> usize {
        self.budget.unwrap_or_else(|| {
            let heats = Vec::from_iter(times.iter().flatten().map(|times| times.first(self.starts)));
            let Standings { order, rivals, .. } = self.standings(&Vec::from_iter(heats.iter().map(Some)));
            let for_leader = order.first().map_or(0.0, |&leader| FINAL_S / heats[leader].driving_s());
            let for_rivals: usize = rivals.iter().map(|rival| LAPS_PER_RIVALS_HEAT * driven(&heats[rival.at])).sum();
            let laps: usize = heats.iter().map(driven).sum();
            (LAPS_PER_HEAT * laps as f64) as usize + for_rivals.max(for_leader as usize)
        })
    }

    /// How many of an entrant's `known` trials are shown though no round asked for them. They can't change the pick,
    /// since they are the heats of one that is hopeless, or the laps of one that is gone.
    pub(super) fn shown(&self, known: usize, is_present: bool) -> usize {
        match known {
            _ if known < self.opening_trials() => 0,
            _ if is_present || self.budget == Some(0) => known.min(self.starts),
            _ => known,
        }
    }

    /// How the race ended. `None` with nobody to compare.
    pub fn outcome(&self, times: &[Option<&Times>]) -> Option<Final> {
        let (Standings { order, tied, rivals }, trials) = (self.standings(times), trials_of(times));
        let (leader, per_trial) = (*order.first()?, times[*order.get(1)?]?.laps_per_trial());
        let settled = match () {
            () if self.next(times).is_some() => Settled::Unfinished,
            () if !rivals.is_empty() => Settled::OutOfLaps,
            () if !tied.is_empty() => Settled::WithinOnePercent,
            () => Settled::Parted,
        };
        // A lap or two say so little of the noise that no figure would mean anything.
        let is_known = !rivals.is_empty() && rivals.iter().all(|rival| rival.could_gain < 0.5);
        let more = |at: usize, doubt: f64| (trials[at] * per_trial) as f64 * (doubt - 1.0);
        let for_rivals: f64 = rivals.iter().map(|rival| more(rival.at, rival.doubt)).sum();
        Some(Final {
            settled,
            laps: self.spent(times),
            budget: self.budget(times),
            could_lose: is_known.then(|| rivals.iter().map(|rival| rival.could_gain).fold(0.0, f64::max)),
            laps_to_settle: is_known.then(|| (for_rivals + more(leader, rivals[0].doubt)).ceil() as usize),
        })
    }
}

fn driven(times: &Times) -> usize {
    times.trials() * times.laps_per_trial()
}

fn trials_of(times: &[Option<&Times>]) -> Vec<usize> {
    times.iter().map(|times| times.map_or(0, Times::trials)).collect()
}
