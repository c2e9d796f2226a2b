//! One entrant's race times: their mean, how sure that is, and whether it is clearly faster than another's.
//!
//! Laps come in trials, each with a lap of every scenario. The scenarios are the race itself and not a sample, so
//! only the spread within each is noise. Resets make most of that, and a few laps may show none, so every bound also
//! allows for resets that were not seen.

use super::bootstrap::Interval;
use super::mean;

/// The chance that one look parts two equals. A race looks after every round.
const FALSE_ALARMS: f64 = 0.01;
/// Past this, Student's t hardly changes.
const MOST_FREEDOM: usize = 100;

/// Race times in seconds, trial after trial. Everyone's trials have the same starts.
#[derive(Clone, Debug, PartialEq)]
pub struct Times {
    race: Vec<f64>,
    /// The same without penalties.
    driving: Vec<f64>,
    scenarios: usize,
    /// What one reset adds to a time.
    reset_s: f64,
    /// How many laps were driven for each time.
    laps_each: usize,
}

/// How far one entrant is ahead of another.
#[derive(Clone, Copy, Debug)]
pub struct Lead {
    /// In mean race time.
    pub seconds: f64,
    /// How far luck could have moved that.
    pub reach: f64,
}

impl Lead {
    /// Whether it is more than luck.
    pub fn is_clear(self) -> bool {
        self.is_clear_with(0.0)
    }

    /// Whether it would be, with a head start.
    pub(crate) fn is_clear_with(self, head_start_s: f64) -> bool {
        self.seconds + head_start_s > self.reach + 1e-9
    }
}

impl Times {
    /// With no laps yet. A trial has a lap of each of `scenarios`, and a reset costs `reset_s`.
    pub fn new(scenarios: usize, reset_s: f64) -> Self {
        Self { race: Vec::new(), driving: Vec::new(), scenarios, reset_s, laps_each: 1 }
    }

    /// Where each time stands for this many continuous laps.
    pub(crate) fn of_drives(self, laps_each: usize) -> Self {
        Self { reset_s: self.reset_s / laps_each as f64, laps_each, ..self }
    }

    /// The same drives, by another measure.
    pub(crate) fn with_values(&self, race: Vec<f64>) -> Self {
        Self { race, ..self.clone() }
    }

    /// Where what may have gone unseen costs this much, if that is more than a reset.
    pub(crate) fn with_mishap(&self, seconds: f64) -> Self {
        Self { reset_s: self.reset_s.max(seconds), ..self.clone() }
    }

    /// What a trial takes out of a budget.
    pub(crate) fn laps_per_trial(&self) -> usize {
        self.scenarios * self.laps_each
    }

    /// For tests: these race times, with no penalties in them, where a reset would cost 4 s.
    #[doc(hidden)]
    pub fn of(laps: &[f64], scenarios: usize) -> Self {
        Self { race: laps.into(), driving: laps.into(), scenarios, reset_s: 4.0, laps_each: 1 }
    }

    /// Adds a lap's time with and without its penalties.
    pub fn push(&mut self, race_s: f64, driving_s: f64) {
        self.race.push(race_s);
        self.driving.push(driving_s);
    }

    pub(crate) fn truncate(&mut self, trials: usize) {
        self.race.truncate(trials * self.scenarios);
        self.driving.truncate(trials * self.scenarios);
    }

    /// The first few trials alone.
    pub(crate) fn first(&self, trials: usize) -> Self {
        let laps = self.laps().min(trials * self.scenarios);
        Self { race: self.race[..laps].into(), driving: self.driving[..laps].into(), ..*self }
    }

    /// How many times there are.
    pub fn laps(&self) -> usize {
        self.race.len()
    }

    /// How many trials those make.
    pub fn trials(&self) -> usize {
        self.laps() / self.scenarios
    }

    pub(crate) fn scenarios(&self) -> usize {
        self.scenarios
    }

    pub(crate) fn each(&self) -> &[f64] {
        &self.race
    }

    /// The race time. With no laps it is infinite.
    pub fn mean(&self) -> f64 {
        mean(self.race.iter().copied()).unwrap_or(f64::INFINITY)
    }

    pub(crate) fn driving_s(&self) -> f64 {
        mean(self.driving.iter().copied()).unwrap_or(f64::INFINITY)
    }

    /// Whether it has several trials, and each took at least twice as long as `time_s`.
    pub(crate) fn is_hopeless_against(&self, time_s: f64) -> bool {
        self.trials() > 1
            && self.race.chunks(self.scenarios).all(|trial| mean(trial.iter().copied()) >= Some(2.0 * time_s))
    }

    /// The race time's 95% interval. `None` for a single lap.
    ///
    /// After k resets, a Poisson count's upper limit is about k + 2√(k + 1) + 2. So for the upper end the variance gets
    /// one more reset, and the mean two.
    pub fn interval(&self) -> Option<Interval> {
        let Spread { variance, freedom } = Spread::of(&self.race, self.scenarios)?;
        let (t, error, one_reset) =
            (student_t(0.05, freedom), (variance / self.laps() as f64).sqrt(), self.reset_s / self.laps() as f64);
        // With very few laps, the low end would be quicker than the car can drive.
        let floor = 0.9 * self.driving.iter().copied().fold(f64::INFINITY, f64::min);
        Some([(self.mean() - t * error).max(floor), self.mean() + t * libm::hypot(error, one_reset) + 2.0 * one_reset])
    }

    /// Its lead over `other`. The trials that both drove are compared lap by lap.
    pub fn lead_over(&self, other: &Self) -> Lead {
        let (fewer, more) = if self.laps() < other.laps() { (self, other) } else { (other, self) };
        let gaps: Vec<f64> = self.race.iter().zip(&other.race).map(|(ours, theirs)| theirs - ours).collect();
        let spreads = Spread::of(&gaps, self.scenarios).zip(Spread::of(&fewer.race, self.scenarios));
        let reach = spreads.map_or(f64::INFINITY, |(paired, alone)| {
            let [fewer, more] = [fewer, more].map(|times| times.laps() as f64);
            // Two that drive the very same laps would have the same unseen resets too.
            let unseen = if gaps.iter().all(|&gap| gap == 0.0) { 0.0 } else { self.reset_s / self.laps() as f64 };
            let variance = paired.variance / more + alone.variance * (1.0 / fewer - 1.0 / more) + unseen.powi(2);
            student_t(FALSE_ALARMS, paired.freedom) * variance.sqrt()
        });
        Lead { seconds: other.mean() - self.mean(), reach }
    }
}

/// The noise in one lap.
pub(super) struct Spread {
    pub variance: f64,
    pub freedom: usize,
}

impl Spread {
    /// With a single trial, the differences between scenarios have to stand in for the noise.
    pub(super) fn of(values: &[f64], scenarios: usize) -> Option<Self> {
        let groups = if values.len() > scenarios { scenarios } else { 1 };
        let squares = |group: usize| {
            let own = || values.iter().skip(group).step_by(groups).copied();
            let centre = mean(own()).unwrap_or_default();
            own().map(|value| (value - centre).powi(2)).sum::<f64>()
        };
        let (within, freedom) = (Vec::from_iter((0..groups).map(squares)), values.len().saturating_sub(groups));
        let total: f64 = within.iter().sum();
        // Satterthwaite's: a few wild scenarios carry less evidence than as many even ones.
        let evenness = total * total / within.iter().map(|part| part * part).sum::<f64>() / groups as f64;
        let effective = if total > 0.0 { (freedom as f64 * evenness).round() as usize } else { freedom };
        (freedom > 0).then(|| Self { variance: total / freedom as f64, freedom: effective.clamp(1, MOST_FREEDOM) })
    }
}

/// The chance that Student's t lies further than `t` from 0, by the finite series for whole degrees of freedom.
pub(super) fn two_tailed(t: f64, freedom: usize) -> f64 {
    let angle = libm::atan(t / (freedom as f64).sqrt());
    let (sin, cos) = libm::sincos(angle);
    let (mut term, mut sum) = (if freedom % 2 == 1 { cos } else { 1.0 }, 0.0);
    for power in (freedom % 2..freedom.saturating_sub(1)).step_by(2) {
        sum += term;
        term *= cos * cos * (power + 1) as f64 / (power + 2) as f64;
    }
    1.0 - if freedom % 2 == 1 { (angle + sin * sum) * std::f64::consts::FRAC_2_PI } else { sin * sum }
}

/// The inverse of [`two_tailed`], for a chance of at least 1%.
fn student_t(chance: f64, freedom: usize) -> f64 {
    let halve = |[low, high]: [f64; 2], _| match low.midpoint(high) {
        middle if two_tailed(middle, freedom) > chance => [middle, high],
        middle => [low, middle],
    };
    (0..26).fold([0.0, 64.0], halve)[1]
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn students_t_matches_scipy() {
        // 2 * scipy.stats.t.sf(t, freedom)
        for (t, freedom, expected) in [(3.0, 1, 0.2048327647), (2.5, 3, 0.0877066470), (2.0, 30, 0.0546250450)] {
            assert!((two_tailed(t, freedom) - expected).abs() < 1e-9, "{t} with {freedom}");
            assert!((student_t(expected, freedom) - t).abs() < 1e-5);
        }
    }

    #[test]
    fn only_the_spread_within_a_scenario_widens_the_interval() {
        // Each scenario's variance is 2, and a reset is 1 s of the mean. With t = 4.302653, it reaches t·√(2/4) down
        // and t·√(2/4 + 1) + 2 up.
        let [low, high] = Times::of(&[9.0, 99.0, 11.0, 101.0], 2).interval().unwrap();
        assert!((low - 51.957_565).abs() < 1e-4 && (high - 62.269_652).abs() < 1e-4);
        assert_eq!(Times::of(&[9.0], 1).interval(), None);
    }

    #[test]
    fn a_lead_pairs_the_shared_trials_and_pools_the_rest() {
        // The gaps' variance is 3 and the other's own is 4, so the reach is 9.924843·√(3/4 + 4/12 + 1).
        let lead = Times::of(&[10.0, 12.0, 11.0, 11.0], 1).lead_over(&Times::of(&[12.0, 14.0, 16.0], 1));
        assert!(lead.seconds == 3.0 && (lead.reach - 14.325_277).abs() < 1e-4, "{lead:?}");
    }
}
