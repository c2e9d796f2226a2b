//! One entrant's laps. A trial is a lap of each scenario, and its number gives the start.

use std::collections::HashMap;
use std::ops::Range;

use super::{Entrant, Lap, Scenario, Start};
use crate::metrics::summary::{LapScores, TrackScores};
use crate::metrics::times::Times;
use crate::metrics::{mean, rounded};
use crate::{Error, Result};

/// What a reset costs besides its penalty: getting up to speed again.
const RESTART_S: f64 = 1.0;

/// An entrant's laps from earlier races, by [`Scenario::course`].
pub type KnownLaps = HashMap<String, Vec<Lap>>;

/// The laps that count for one entrant.
pub struct Sheet {
    /// Why it had to leave the race, if it did.
    pub withdrawn: Option<Error>,
    /// Their race times.
    pub times: Times,
    has_file: bool,
    scenarios: Vec<Scenario>,
    /// Trials in the heats.
    starts: usize,
    /// Trial after trial.
    laps: Vec<Lap>,
    known: KnownLaps,
}

/// How far round trial number `trial` starts. The first `starts` are spread evenly, and each later set of as many
/// halves the gaps that are left, so more trials only ever add to those that are known.
fn start_fraction(trial: usize, starts: usize) -> f64 {
    let offset = f64::from(((trial / starts) as u32).reverse_bits()) / 2f64.powi(32);
    ((trial % starts) as f64 + offset) / starts as f64
}

fn average<'a>(laps: &[(&'a Scenario, &'a Lap)], value: impl Fn(&Scenario, &Lap) -> f64) -> Option<f64> {
    mean(laps.iter().map(|(scenario, lap)| value(scenario, lap))).map(rounded)
}

impl Sheet {
    pub(super) fn new(entrant: &Entrant, scenarios: &[Scenario], starts: usize, known: KnownLaps) -> Self {
        let reset_s = RESTART_S + scenarios.iter().map(|scenario| scenario.penalty_s).fold(0.0, f64::max);
        let (times, has_file) = (Times::new(scenarios.len(), reset_s), entrant.loader.is_some());
        Self { withdrawn: None, times, has_file, scenarios: scenarios.into(), starts, laps: Vec::new(), known }
    }

    /// Whether it could drive another lap.
    pub fn is_present(&self) -> bool {
        self.has_file && self.withdrawn.is_none()
    }

    /// Every lap that counts, trial after trial.
    pub fn laps(&self) -> impl Iterator<Item = (&Scenario, &Lap)> {
        self.scenarios.iter().cycle().zip(&self.laps)
    }

    fn trial(&self, trial: usize) -> impl Iterator<Item = (&Scenario, Start, Option<&Lap>)> {
        self.scenarios.iter().map(move |scenario| {
            let start = Start { reverse: scenario.reverse, fraction: start_fraction(trial, self.starts) };
            (scenario, start, self.known.get(&scenario.course).into_iter().flatten().find(|lap| lap.start == start))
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
        laps: Vec<Lap>,
        changed: impl Fn(&str, &[Lap]) -> Result<()>,
    ) -> Result<()> {
        for ((scenario, _), lap) in trials.iter().zip(laps) {
            self.known.entry(scenario.course.clone()).or_default().push(lap);
        }
        let was_driven = |course: &str| trials.iter().any(|(scenario, _)| scenario.course == course);
        self.known.iter().filter(|(course, _)| was_driven(course)).try_for_each(|(course, laps)| changed(course, laps))
    }

    /// Makes the first `trials` count, as far as they are known.
    pub(super) fn count(&mut self, trials: usize) {
        self.laps.truncate(trials * self.scenarios.len());
        self.times.truncate(trials);
        for trial in self.times.trials()..trials {
            let Some(laps) = self.trial(trial).map(|(.., lap)| lap.cloned()).collect::<Option<Vec<Lap>>>() else {
                break;
            };
            for (scenario, lap) in self.scenarios.iter().zip(laps) {
                self.times.push(lap.race_time(scenario), lap.seconds(scenario));
                self.laps.push(lap);
            }
        }
    }

    /// Each scenario, with its laps in the heats and their trials' numbers.
    pub(crate) fn heats(&self) -> Vec<(&Scenario, Vec<(usize, &Lap)>)> {
        self.by_scenario(0..self.starts)
    }

    /// The same for all later laps.
    pub(crate) fn final_laps(&self) -> Vec<(&Scenario, Vec<(usize, &Lap)>)> {
        self.by_scenario(self.starts..usize::MAX)
    }

    fn by_scenario(&self, trials: Range<usize>) -> Vec<(&Scenario, Vec<(usize, &Lap)>)> {
        let laps_of = |at: usize| self.laps.iter().skip(at).step_by(self.scenarios.len()).enumerate();
        let wanted = |at: usize| laps_of(at).filter(|(trial, _)| trials.contains(trial)).collect();
        self.scenarios.iter().enumerate().map(|(at, scenario)| (scenario, wanted(at))).collect()
    }

    /// From all of its laps.
    pub fn scores(&self) -> LapScores {
        let laps: Vec<_> = self.laps().collect();
        if laps.is_empty() {
            return LapScores::default();
        }
        let clean: Vec<_> = self.laps().filter(|(_, lap)| lap.is_clean()).collect();
        let later = laps.get(self.starts * self.scenarios.len()..).unwrap_or_default();
        let cars = std::collections::BTreeSet::from_iter(self.scenarios.iter().map(|scenario| scenario.car.name()));
        let interval = self.times.interval();
        LapScores {
            laps: Some(laps.len()),
            race_time: Some(rounded(self.times.mean())),
            race_time_low: interval.map(|[low, _]| rounded(low)),
            race_time_high: interval.map(|[_, high]| rounded(high)),
            clean_laps: average(&laps, |_, lap| lap.is_clean().into()),
            lap_time: average(&clean, |scenario, lap| lap.seconds(scenario)),
            progress: average(&laps, |_, lap| lap.progress),
            resets: average(&laps, |_, lap| lap.resets.into()),
            final_time: average(later, |scenario, lap| lap.race_time(scenario)),
            car: Some(Vec::from_iter(cars).join("+")),
        }
    }

    /// On each track. Empty with only one.
    pub fn by_track(&self) -> Vec<TrackScores> {
        let mut tracks: Vec<&String> = self.scenarios.iter().map(|scenario| &scenario.track).collect();
        tracks.dedup();
        let scores = |track: &&String| {
            let laps: Vec<_> = self.laps().filter(|(scenario, _)| scenario.track == **track).collect();
            Some(TrackScores {
                track: (*track).clone(),
                laps: laps.len(),
                race_time: average(&laps, |scenario, lap| lap.race_time(scenario))?,
                clean_laps: average(&laps, |_, lap| lap.is_clean().into())?,
            })
        };
        if tracks.len() > 1 { tracks.iter().filter_map(scores).collect() } else { Vec::new() }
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
