//! All that chance decides in a lap, drawn from one seed.

use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;
use rand_distr::StandardNormal;

use super::motion::Chance;
use super::vehicle::Car;

/// The real simulator does not record its latency, so each lap draws one from here.
const LATENCIES_S: std::ops::Range<f64> = 0.010..0.050;
/// In real evaluations, frames come early or late on a steady clock, so that a step's length varies by about 8 ms.
const JITTER_S: f64 = 0.0057;
const MOST_JITTER_S: f64 = 0.015;
/// In deviations. The recordings say nothing of rarer steps.
const MOST_SCATTER: f64 = 4.0;

pub struct Luck {
    pub seed: u64,
    random: ChaCha8Rng,
    latency_s: f64,
    jitter_s: f64,
    /// How late the newest frame was taken.
    pub late_s: f64,
}

impl Luck {
    /// A latency that is given also takes the jitter away.
    pub fn new(seed: u64, latency_s: Option<f64>) -> Self {
        let mut random = ChaCha8Rng::seed_from_u64(seed);
        let drawn = random.random_range(LATENCIES_S);
        Self {
            seed,
            random,
            latency_s: latency_s.unwrap_or(drawn),
            jitter_s: latency_s.map_or(JITTER_S, |_| 0.0),
            late_s: 0.0,
        }
    }

    pub fn next_step(&mut self, car: Car) -> Chance {
        let [late, scatter @ ..]: [f64; 4] =
            std::array::from_fn(|_| self.random.sample::<f64, _>(StandardNormal).clamp(-MOST_SCATTER, MOST_SCATTER));
        let late_s = (late * self.jitter_s).clamp(-MOST_JITTER_S, MOST_JITTER_S);
        let step_s = car.step_s() + late_s - std::mem::replace(&mut self.late_s, late_s);
        Chance { latency_s: self.latency_s.min(step_s), step_s, scatter }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn steps_vary_by_8_ms_on_a_steady_clock_unless_the_latency_is_given() {
        let steps = |seed: u64, latency_s: Option<f64>| {
            let mut luck = Luck::new(seed, latency_s);
            Vec::from_iter((0..3000).map(|_| luck.next_step(Car::Classic)))
        };
        let errors = Vec::from_iter(steps(1, None).iter().map(|chance| chance.step_s - 1.0 / 15.0));
        assert!(errors.iter().sum::<f64>().abs() < 0.0151);
        assert!(((errors.iter().map(|error| error * error).sum::<f64>() / 3000.0).sqrt() - 0.008).abs() < 0.0005);
        assert!(steps(1, Some(0.03)).iter().all(|chance| (chance.latency_s, chance.step_s) == (0.03, 1.0 / 15.0)));

        let mut latencies = Vec::from_iter((0..400).map(|seed| Luck::new(seed, None).latency_s));
        latencies.sort_by(f64::total_cmp);
        assert!(
            [(0, 0.01), (200, 0.03), (399, 0.05)].iter().all(|&(at, wanted)| (latencies[at] - wanted).abs() < 0.003)
        );
    }
}
