//! One entrant's laps. A trial is a drive of each scenario, of as many laps as the format has.

use std::collections::HashMap;
use std::ops::Range;

use super::{Format, Lap, Rules, Scenario, Start};
use crate::metrics::mean;
use crate::metrics::times::Times;
use crate::{Error, Result};

/// What a reset costs besides its penalty: getting up to speed again.
const RESTART_S: f64 = 1.0;

/// An entrant's laps from earlier races, by [`Scenario::course`].
pub type KnownLaps = HashMap<String, Vec<Lap>>;

/// The laps that count for one entrant.
pub struct Sheet {
    /// Why it had to leave the race, if it did.
    pub withdrawn: Option<Error>,
    /// What each drive counts as: its race time for one lap, or its best lap.
    pub times: Times,
    /// The same entrant at each speed that was slower than this one.
    pub other_speeds: Vec<Self>,
    /// For the winner of a physical race, its laps under each condition alone.
    pub conditions: Vec<Self>,
    /// Its entrant's.
    pub(super) controls: u64,
    has_file: bool,
    pub(super) scenarios: Vec<Scenario>,
    /// Trials in the heats.
    pub(super) starts: usize,
    /// Trial after trial, the laps of each scenario.
    drives: Vec<Vec<Lap>>,
    known: KnownLaps,
}

/// How far round trial number `trial` starts. The first `starts` are spread evenly, and each later set of as many
/// halves the gaps that are left, so more trials only ever add to those that are known.
fn start_fraction(trial: usize, starts: usize) -> f64 {
    let offset = f64::from(((trial / starts) as u32).reverse_bits()) / 2f64.powi(32);
    ((trial % starts) as f64 + offset) / starts as f64
}

/// The share of a drive's laps that was covered.
pub(super) fn covered(laps: &[Lap], scenario: &Scenario) -> f64 {
    laps.iter().map(|lap| lap.ending.covered() / 100.0).sum::<f64>() / scenario.rules.format.laps() as f64
}

/// The mean race time of one drive's laps. With a cap on resets, one that ends early counts by how far it got in all.
pub(super) fn race_time(laps: &[Lap], scenario: &Scenario) -> f64 {
    let covered = covered(laps, scenario);
    let unfinished = if covered < 1.0 { scenario.unfinished_s(covered) } else { None };
    unfinished.or(mean(laps.iter().map(|lap| lap.race_time(scenario)))).unwrap_or_default()
}

/// What a drive counts as. With no clean lap there is no best one, which counts as twice its race time.
fn result(laps: &[Lap], scenario: &Scenario) -> f64 {
    let best = laps.iter().filter(|lap| lap.is_clean()).map(|lap| lap.seconds(scenario)).reduce(f64::min);
    match scenario.rules.format {
        Format::Best(_) => best.unwrap_or(2.0 * race_time(laps, scenario)),
        Format::Mean | Format::Total(_) => race_time(laps, scenario),
    }
}

impl Sheet {
    pub(super) fn new(controls: u64, has_file: bool, scenarios: &[Scenario], starts: usize, known: KnownLaps) -> Self {
        let reset_s = RESTART_S + scenarios.iter().map(Scenario::worst_penalty_s).fold(0.0, f64::max);
        let laps = scenarios.first().map_or(1, |scenario| scenario.rules.format.laps());
        Self {
            withdrawn: None,
            times: Times::new(scenarios.len(), reset_s).of_drives(laps),
            other_speeds: Vec::new(),
            conditions: Vec::new(),
            controls,
            has_file,
            scenarios: scenarios.into(),
            starts,
            drives: Vec::new(),
            known,
        }
    }

    pub(super) fn into_known(self) -> KnownLaps {
        self.known
    }

    /// What it raced under.
    pub fn rules(&self) -> Rules {
        self.scenarios.first().map(|scenario| scenario.rules).unwrap_or_default()
    }

    /// This sheet, and then those of its other speeds.
    pub(crate) fn at_each_speed(&self) -> impl Iterator<Item = &Self> + Clone {
        std::iter::once(self).chain(&self.other_speeds)
    }

    /// Whether it could drive another lap.
    pub fn is_present(&self) -> bool {
        self.has_file && self.withdrawn.is_none()
    }

    /// Every lap that counts, trial after trial.
    pub fn laps(&self) -> impl Iterator<Item = (&Scenario, &Lap)> {
        self.drives().flat_map(|(scenario, laps)| laps.iter().map(move |lap| (scenario, lap)))
    }

    /// This sheet, and those of its other speeds and of its conditions.
    pub(crate) fn with_the_rest(&self) -> impl Iterator<Item = &Self> {
        self.at_each_speed().chain(&self.conditions)
    }

    pub(crate) fn scenarios(&self) -> &[Scenario] {
        &self.scenarios
    }

    /// Its scenario on the same track and the same way round as `other`, and in the same car if it has one.
    pub(crate) fn like(&self, other: &Scenario) -> Option<&Scenario> {
        let alike = self.scenarios.iter().filter(|own| (&own.track, own.reverse) == (&other.track, other.reverse));
        alike.min_by_key(|own| own.car != other.car)
    }

    /// Each trial's laps there.
    pub(crate) fn drives_like(&self, other: &Scenario) -> impl Iterator<Item = &[Lap]> + use<'_> {
        let own = self.like(other);
        self.drives()
            .filter(move |(scenario, _)| own.is_some_and(|own| std::ptr::eq(own, *scenario)))
            .map(|(_, laps)| laps)
    }

    pub(crate) fn drives(&self) -> impl Iterator<Item = (&Scenario, &[Lap])> {
        self.scenarios.iter().cycle().zip(self.drives.iter().map(Vec::as_slice))
    }

    fn trial(&self, trial: usize) -> impl Iterator<Item = (&Scenario, Start, Option<&[Lap]>)> {
        self.scenarios.iter().map(move |scenario| {
            let start = match scenario.rules.format {
                Format::Mean => {
                    Start { reverse: scenario.reverse, fraction: start_fraction(trial, self.starts), trial: 0 }
                }
                _ => Start { reverse: scenario.reverse, fraction: 0.0, trial: trial as u32 },
            };
            let mut known =
                self.known.get(&scenario.course).into_iter().flat_map(|laps| laps.chunk_by(|a, b| a.start == b.start));
            (scenario, start, known.find(|laps| laps[0].start == start))
        })
    }

    /// How many trials in a row are known.
    pub(super) fn known_trials(&self) -> usize {
        let is_lacking = |trial: &usize| self.trial(*trial).any(|(.., lap)| lap.is_none());
        (self.times.trials()..).find(is_lacking).unwrap_or_default()
    }

    /// The laps that have to be driven before it has this many trials.
    pub(super) fn lacking(&self, trials: usize) -> Vec<(Scenario, Start)> {
        let wanted = (self.times.trials()..trials).flat_map(|trial| self.trial(trial));
        wanted.filter(|(.., lap)| lap.is_none()).map(|(scenario, start, _)| (scenario.clone(), start)).collect()
    }

    /// Takes in the laps that were [lacking](Self::lacking). `changed` gets all that is known of each of their courses.
    pub(super) fn learn(
        &mut self,
        trials: &[(Scenario, Start)],
        laps: Vec<Vec<Lap>>,
        changed: impl Fn(&str, &[Lap]) -> Result<()>,
    ) -> Result<()> {
        for ((scenario, _), lap) in trials.iter().zip(laps) {
            self.known.entry(scenario.course.clone()).or_default().extend(lap);
        }
        let was_driven = |course: &str| trials.iter().any(|(scenario, _)| scenario.course == course);
        self.known.iter().filter(|(course, _)| was_driven(course)).try_for_each(|(course, laps)| changed(course, laps))
    }

    /// Makes the first `trials` count, as far as they are known.
    pub(super) fn count(&mut self, trials: usize) {
        self.drives.truncate(trials * self.scenarios.len());
        self.times.truncate(trials);
        for trial in self.times.trials()..trials {
            let Some(laps) = self.trial(trial).map(|(.., lap)| lap.map(Vec::from)).collect::<Option<Vec<Vec<Lap>>>>()
            else {
                break;
            };
            for (scenario, laps) in self.scenarios.iter().zip(laps) {
                let driving_s = mean(laps.iter().map(|lap| lap.seconds(scenario))).unwrap_or_default();
                self.times.push(result(&laps, scenario), driving_s.min(result(&laps, scenario)));
                self.drives.push(laps);
            }
        }
    }

    /// Each scenario, with its laps in the heats and their trials' numbers.
    pub(crate) fn heats(&self) -> Vec<(&Scenario, Vec<(usize, &Lap)>)> {
        self.by_scenario(0..self.starts)
    }

    /// The same at every speed.
    pub(crate) fn all_heats(&self) -> Vec<(&Scenario, Vec<(usize, &Lap)>)> {
        self.at_each_speed().flat_map(Self::heats).collect()
    }

    /// The same for all later laps, at every speed and under each condition.
    pub(crate) fn final_laps(&self) -> Vec<(&Scenario, Vec<(usize, &Lap)>)> {
        let later = self.at_each_speed().flat_map(|sheet| sheet.by_scenario(self.starts..usize::MAX));
        later.chain(self.conditions.iter().flat_map(Self::heats)).filter(|(_, laps)| !laps.is_empty()).collect()
    }

    fn by_scenario(&self, trials: Range<usize>) -> Vec<(&Scenario, Vec<(usize, &Lap)>)> {
        let drives = |at: usize| self.drives.iter().skip(at).step_by(self.scenarios.len()).enumerate();
        let laps_of = |at: usize| drives(at).flat_map(|(trial, laps)| laps.iter().map(move |lap| (trial, lap)));
        let wanted = |at: usize| laps_of(at).filter(|(trial, _)| trials.contains(trial)).collect();
        self.scenarios.iter().enumerate().map(|(at, scenario)| (scenario, wanted(at))).collect()
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn later_trials_start_between_the_earlier_ones() {
        let starts = [0, 1, 2, 3, 4, 5, 6, 7].map(|trial| super::start_fraction(trial, 2) * 8.0);
        assert_eq!(starts, [0.0, 4.0, 2.0, 6.0, 1.0, 5.0, 3.0, 7.0]);
    }
}
