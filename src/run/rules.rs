//! The part of a plan that says how to race: the format, the speeds, and the physical car.

use super::{LapOptions, plan};
use crate::policy::ActionSpace;
use crate::race::{Condition, Format, Rules, extremes};
use crate::sim::vehicle::{FULL_LOCK_DEG, LEAST_COMMAND, TOP_COMMAND};
use crate::source::{RunSettings, Sourced};
use crate::{Error, Result};

const MOST_SPEEDS: usize = 12;
/// In place of the physical car's slider, in m/s. The heats are driven at the second.
const TOP_SPEEDS: [f64; 4] = [1.0, 1.5, 2.0, 2.5];
const PHYSICAL_FORMAT: Format = Format::Best(10);

impl LapOptions {
    pub(super) fn format(&self, own: &RunSettings) -> Sourced<Format> {
        match (self.format, &own.continuous_laps) {
            (Some(format), _) => plan::given(format),
            _ if self.physical => plan::usual(PHYSICAL_FORMAT),
            (None, Some(laps)) => laps.with(laps.value.map_or(Format::Mean, Format::Total)),
            (None, None) => plan::usual(Format::Mean),
        }
    }

    /// In order, and each once.
    pub(super) fn speeds(&self) -> Result<Vec<f64>> {
        let (usual, mut speeds) = (if self.physical { &TOP_SPEEDS[..] } else { &[1.0] }, self.speeds.clone());
        speeds.sort_by(f64::total_cmp);
        speeds.dedup();
        if speeds.len() > MOST_SPEEDS || !speeds.iter().all(|speed| (LEAST_COMMAND..=TOP_COMMAND).contains(speed)) {
            let problem =
                format!("can't be raced; give up to {MOST_SPEEDS}, each from {LEAST_COMMAND} to {TOP_COMMAND}");
            return Err(Error::input(format!("the speeds {speeds:?}"), problem));
        }
        Ok(if speeds.is_empty() { usual.into() } else { speeds })
    }

    /// Those of the heats, which are driven at the speed that is nearest to the usual one.
    pub(super) fn rules(&self, format: Format, speeds: &[f64]) -> Rules {
        let usual = if self.physical { TOP_SPEEDS[1] } else { 1.0 };
        let speed =
            speeds.iter().copied().min_by(|a, b| (a - usual).abs().total_cmp(&(b - usual).abs())).unwrap_or(usual);
        Rules { format, speed, physical: self.physical.then_some(Condition::All), latency_ms: self.latency_ms }
    }

    /// A note for each limit of the simulator's that the actions pass.
    pub(super) fn clamping(&self, space: &ActionSpace, speeds: &[f64]) -> Vec<String> {
        let (angle, [low, high]) = extremes(space);
        let (low, high) = (low * speeds[0], high * speeds[speeds.len() - 1]);
        let passed = [
            (angle > FULL_LOCK_DEG + 1e-9).then(|| format!("Angles of up to {angle}° are cut to {FULL_LOCK_DEG}°")),
            (high > TOP_COMMAND + 1e-9).then(|| format!("Speeds of up to {high:.2} m/s are cut to {TOP_COMMAND}")),
            (low < LEAST_COMMAND - 1e-9).then(|| format!("Speeds down to {low:.2} m/s are raised to {LEAST_COMMAND}")),
        ];
        let notes = passed.into_iter().flatten().map(|limit| limit + ", as in the simulator.");
        if self.physical { Vec::new() } else { notes.collect() }
    }
}
