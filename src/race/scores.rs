//! The figures that a sheet's laps give.

use super::sheet::{covered, race_time};
use super::{Ending, Fault, Format, Lap, Scenario, Sheet};
use crate::metrics::summary::{ConditionScores, LapScores, SpeedScores, TrackScores};
use crate::metrics::{mean, rounded};

/// A virtual race may be entered again and again.
const SUBMISSIONS: i32 = 10;

fn average<'a>(laps: &[(&'a Scenario, &'a Lap)], value: impl Fn(&Scenario, &Lap) -> f64) -> Option<f64> {
    mean(laps.iter().map(|(scenario, lap)| value(scenario, lap))).map(rounded)
}

/// The expected least of [`SUBMISSIONS`] draws from `values`.
fn best_submission(mut values: Vec<f64>) -> f64 {
    values.sort_by(f64::total_cmp);
    let all_from = |place: usize| (1.0 - place as f64 / values.len() as f64).powi(SUBMISSIONS);
    values.iter().enumerate().map(|(place, value)| value * (all_from(place) - all_from(place + 1))).sum()
}

fn deviation(values: Vec<f64>) -> f64 {
    let centre = mean(values.iter().copied()).unwrap_or_default();
    (values.iter().map(|value| (value - centre).powi(2)).sum::<f64>() / (values.len() - 1) as f64).sqrt()
}

impl Sheet {
    /// A figure of each scenario's totals, averaged over the scenarios. It takes two trials.
    fn of_totals(&self, figure: fn(Vec<f64>) -> f64) -> Option<f64> {
        let (laps, scenarios) = (self.rules().format.laps() as f64, self.scenarios.len());
        let totals = |at: usize| self.times.each().iter().skip(at).step_by(scenarios).map(|time| time * laps).collect();
        (self.times.trials() > 1).then(|| mean((0..scenarios).map(totals).map(figure)).map(rounded))?
    }

    /// At each speed, the slowest first. Empty with only one.
    pub fn by_speed(&self) -> Vec<SpeedScores> {
        let figures = |sheet: &Self| {
            let scores = sheet.scores();
            let (speed, time) = (sheet.rules().speed, scores.ranked()[0]?);
            Some(SpeedScores {
                speed,
                laps: scores.laps?,
                time,
                charged: scores.charged,
                clean_laps: scores.clean_laps?,
            })
        };
        let mut all = Vec::from_iter(self.at_each_speed().filter_map(figures));
        all.sort_by(|a, b| a.speed.total_cmp(&b.speed));
        if all.len() > 1 { all } else { Vec::new() }
    }

    /// Under each condition alone. Empty unless it has won a physical race.
    pub fn by_condition(&self) -> Vec<ConditionScores> {
        let calm = self.conditions.first().and_then(|sheet| sheet.scores().clean_laps);
        let figures = |sheet: &Self| {
            let LapScores { laps, clean_laps, race_time, charged, .. } = sheet.scores();
            let (condition, cost) = (sheet.rules().physical?, rounded(calm? - clean_laps?));
            Some(ConditionScores {
                condition,
                speed: sheet.rules().speed,
                laps: laps?,
                clean_laps: clean_laps?,
                cost,
                race_time: race_time?,
                charged,
            })
        };
        self.conditions.iter().filter_map(figures).collect()
    }

    /// From all of its laps.
    pub fn scores(&self) -> LapScores {
        let laps: Vec<_> = self.laps().collect();
        if laps.is_empty() {
            return LapScores::default();
        }
        let clean: Vec<_> = self.laps().filter(|(_, lap)| lap.is_clean()).collect();
        let race_times = Vec::from_iter(self.drives().map(|(scenario, laps)| race_time(laps, scenario)));
        let later = race_times.iter().skip(self.starts * self.scenarios.len()).copied();
        let cars = std::collections::BTreeSet::from_iter(self.scenarios.iter().map(|scenario| scenario.car.name()));
        let (rules, race_times) = (self.rules(), self.times.with_values(race_times.clone()));
        let (interval, result) = (race_times.interval(), self.times.interval());
        let traffic = &self.scenarios[0].traffic;
        let if_objects = |value: fn(&Lap) -> f64| traffic.has_objects().then(|| average(&laps, |_, lap| value(lap)))?;
        let shares = || self.drives().map(|(scenario, laps)| covered(laps, scenario));
        let if_capped = |value: fn(f64) -> f64| traffic.max_resets.and(mean(shares().map(value)).map(rounded));
        let is_charged = |(scenario, laps): (&Scenario, &[Lap])| {
            covered(laps, scenario) < 1.0
                && !(matches!(rules.format, Format::Best(_)) && laps.iter().any(Lap::is_clean))
        };
        let scores = LapScores {
            laps: Some(laps.len()),
            race_time: Some(rounded(race_times.mean())),
            race_time_low: interval.map(|[low, _]| rounded(low)),
            race_time_high: interval.map(|[_, high]| rounded(high)),
            clean_laps: average(&laps, |_, lap| lap.is_clean().into()),
            lap_time: average(&clean, |scenario, lap| lap.seconds(scenario)),
            progress: average(&laps, |_, lap| lap.progress),
            resets: average(&laps, |_, lap| lap.resets.into()),
            crashes: if_objects(|lap| lap.crashes() as f64),
            ended_by_crash: if_objects(|lap| lap.ended_by().is_some_and(Fault::is_crash).into()),
            finished: if_capped(|share| (share >= 1.0).into()),
            covered: if_capped(|share| 100.0 * share),
            charged: traffic.max_resets.map(|_| self.drives().any(is_charged)),
            final_time: mean(later).map(rounded),
            car: Some(Vec::from_iter(cars).join("+")),
            trials: rules.format.continuous().map(|_| self.times.laps()),
            speed: Some(rules.speed),
            ..LapScores::default()
        };
        // Conditions that no trial has drawn yet may allow no clean lap at all.
        let unseen = self.times.with_mishap(2.0 * race_times.mean() - self.times.mean()).interval();
        let result = if rules.physical.is_some() && matches!(rules.format, Format::Best(_)) { unseen } else { result };
        let [time, low, high] = [Some(self.times.mean()), result.map(|ends| ends[0]), result.map(|ends| ends[1])];
        match rules.format {
            Format::Mean => scores,
            Format::Total(_) => {
                let [total_time, total_time_low, total_time_high] =
                    [time, low, high].map(|time| Some(rounded(time? * rules.format.laps() as f64)));
                let [total_time_sd, total_time_best_of_ten] =
                    [deviation, best_submission].map(|figure| self.of_totals(figure));
                LapScores {
                    total_time,
                    total_time_low,
                    total_time_high,
                    total_time_sd,
                    total_time_best_of_ten,
                    ..scores
                }
            }
            Format::Best(_) => {
                let [best_lap, best_lap_low, best_lap_high] = [time, low, high].map(|time| time.map(rounded));
                LapScores { best_lap, best_lap_low, best_lap_high, ..scores }
            }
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
                charged: laps
                    .first()?
                    .0
                    .traffic
                    .max_resets
                    .map(|_| laps.iter().any(|(_, lap)| lap.ending != Ending::Finished)),
                clean_laps: average(&laps, |_, lap| lap.is_clean().into())?,
            })
        };
        if tracks.len() > 1 { tracks.iter().filter_map(scores).collect() } else { Vec::new() }
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn the_best_of_ten_draws_from_two_values_is_the_worse_once_in_1024() {
        assert!((super::best_submission(vec![40.0, 30.0]) - (30.0 + 10.0 / 1024.0)).abs() < 1e-12);
        assert!((super::deviation(vec![30.0, 33.0, 36.0]) - 3.0).abs() < 1e-12);
    }
}
