//! Turns a head's raw outputs into what the car would do.

use ndarray::Array2;

use super::{Action, ActionSpace, Head, Level, PolicySpec, Range, Squash, Values};

/// One checkpoint's raw outputs.
#[derive(Clone, Debug, PartialEq)]
pub struct Predictions {
    /// A row a sample, with the heads side by side.
    pub outputs: Array2<f32>,
    /// For each head.
    pub values: Vec<Values>,
}

impl Predictions {
    /// What head number `head` does on each sample.
    pub fn decisions(&self, spec: &PolicySpec, head: usize, straight_within_deg: f64) -> Vec<Decision> {
        let start: usize = spec.heads[..head].iter().map(Head::width).sum();
        let width = spec.heads[head].width();
        let decide = |row: ndarray::ArrayView1<f32>| {
            let raw: Vec<f64> = row.iter().skip(start).take(width).map(|&value| value.into()).collect();
            spec.heads[head].decide(&raw, self.values[head], straight_within_deg)
        };
        self.outputs.rows().into_iter().map(decide).collect()
    }
}

/// What one head does on one observation.
#[derive(Clone, Debug, PartialEq)]
pub struct Decision {
    /// What the car is told.
    pub action: Action,
    /// Its direction, or its pedal.
    pub level: Level,
    /// The output that made the decision: the chosen action, or a continuous head's steering.
    pub output: usize,
    /// The decision in one number, which is how it is saved: an action's position, or raw steering.
    pub(crate) choice: f32,
    /// A probability for each action. Empty for a continuous head.
    pub probabilities: Vec<f64>,
    /// The probabilities summed by level. `None` for a continuous head.
    pub by_level: Option<[f64; 3]>,
}

impl Decision {
    /// The largest action probability.
    pub fn confidence(&self) -> Option<f64> {
        self.probabilities.get(self.output).copied()
    }

    /// Positive is left. `None` for a class.
    pub fn steering_deg(&self) -> Option<f64> {
        match self.action {
            Action::Drive { steering_deg, .. } => Some(steering_deg),
            Action::Class(_) => None,
        }
    }

    /// In m/s, if the description gives one.
    pub fn speed(&self) -> Option<f64> {
        match self.action {
            Action::Drive { speed, .. } => speed,
            Action::Class(_) => None,
        }
    }
}

impl Head {
    /// The car clamps every continuous output, even SAC's.
    pub(crate) fn as_on_the_car(&self) -> Self {
        let mut head = self.clone();
        if let ActionSpace::Continuous { squash, .. } = &mut head.space {
            *squash = Squash::Clamp;
        }
        head
    }

    /// Whether these outputs are numbers. The logit of an action that is ruled out may be −∞.
    pub(crate) fn can_decide(&self, mut raw: impl Iterator<Item = f64> + Clone) -> bool {
        let may_mask = matches!(self.space, ActionSpace::Discrete(_)) && raw.clone().any(f64::is_finite);
        raw.all(|value| value.is_finite() || may_mask && value == f64::NEG_INFINITY)
    }

    /// The action that a saved [`Decision::choice`] stands for. `None` if this head has no such action.
    pub(crate) fn action_of(&self, choice: f32) -> Option<Action> {
        match &self.space {
            ActionSpace::Discrete(actions) => actions.get(choice as usize).copied(),
            ActionSpace::Continuous { .. } => Some(self.decide(&[choice.into(), 0.0], Values::Linear, 0.0).action),
        }
    }

    /// `raw` holds this head's [`width`](Head::width) outputs. Of equal actions, the first is chosen.
    pub(crate) fn decide(&self, raw: &[f64], values: Values, straight_within_deg: f64) -> Decision {
        match &self.space {
            ActionSpace::Discrete(actions) => {
                let output = (0..raw.len()).fold(0, |best, at| if raw[at] > raw[best] { at } else { best });
                let probabilities = match values {
                    Values::Probabilities => raw.to_vec(),
                    Values::Linear => {
                        let odds = || raw.iter().map(|logit| (logit - raw[output]).exp());
                        let total: f64 = odds().sum();
                        odds().map(|share| share / total).collect()
                    }
                };
                let mut by_level = [0.0; 3];
                for (action, probability) in actions.iter().zip(&probabilities) {
                    by_level[action.level(straight_within_deg).index()] += probability;
                }
                let action = actions[output];
                let level = action.level(straight_within_deg);
                Decision { action, level, output, choice: output as f32, probabilities, by_level: Some(by_level) }
            }
            ActionSpace::Continuous { squash, steering_deg, speed } => {
                let scale = |range: &Range, raw: f64| {
                    let unit = match squash {
                        Squash::Clamp => raw.clamp(-1.0, 1.0),
                        Squash::Tanh => raw.tanh(),
                    };
                    range.low + (unit + 1.0) / 2.0 * (range.high - range.low)
                };
                let action =
                    Action::Drive { steering_deg: scale(steering_deg, raw[0]), speed: Some(scale(speed, raw[1])) };
                let level = action.level(straight_within_deg);
                Decision { action, level, output: 0, choice: raw[0] as f32, probabilities: Vec::new(), by_level: None }
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::policy::Axis;

    fn continuous(squash: Squash, raw: [f64; 2]) -> Decision {
        let (steering_deg, speed) = (Range { low: -20.0, high: 30.0 }, Range { low: 0.5, high: 3.0 });
        let space = ActionSpace::Continuous { squash, steering_deg, speed };
        Head { axis: Axis::Steer, space }.decide(&raw, Values::Linear, 5.0)
    }

    #[test]
    fn zero_is_not_straight_on_an_uneven_range() {
        let decision = continuous(Squash::Clamp, [0.0, 7.0]);
        assert_eq!((decision.steering_deg(), decision.speed()), (Some(5.0), Some(3.0)));
        assert_eq!((decision.level, decision.confidence()), (Level::LEFT, None));
    }

    #[test]
    fn sac_squashes_with_tanh() {
        // tanh(−ln 3) is −0.8, a tenth of the way up the range.
        let decision = continuous(Squash::Tanh, [-3f64.ln(), 0.0]);
        assert!((decision.steering_deg().unwrap() + 15.0).abs() < 1e-12);
        assert_eq!((decision.level, decision.speed()), (Level::RIGHT, Some(1.75)));
    }

    #[test]
    fn the_top_action_decides_even_when_another_direction_sums_higher() {
        let actions = [20.0, 10.0, -10.0].map(|steering_deg| Action::Drive { steering_deg, speed: None });
        let head = Head { axis: Axis::Steer, space: ActionSpace::Discrete(actions.into()) };
        let decision = head.decide(&[3f64, 3.0, 4.0].map(|odds| odds.ln() + 1000.0), Values::Linear, 5.0);
        assert_eq!(decision.level, Level::RIGHT);
        assert!((decision.confidence().unwrap() - 0.4).abs() < 1e-9);
        assert!((decision.by_level.unwrap()[0] - 0.6).abs() < 1e-9);
    }

    #[test]
    fn the_straight_band_excludes_its_edge_but_always_includes_zero() {
        let levels = [(4.9, 5.0), (5.0, 5.0), (-5.0, 5.0), (0.0, 0.0), (0.1, 0.0)];
        let expected = [Level::STRAIGHT, Level::LEFT, Level::RIGHT, Level::STRAIGHT, Level::LEFT];
        assert_eq!(levels.map(|(angle, within)| Level::of_steering(angle, within)), expected);
    }
}
