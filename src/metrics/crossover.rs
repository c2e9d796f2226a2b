//! Where confidence climbs past accuracy: a rule of thumb for the start of overfitting.

use serde::{Deserialize, Serialize};

/// How far a run has got towards a crossover.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Status {
    /// Confidence has stayed above accuracy for long enough.
    Confirmed,
    /// The run ends inside a streak that is still too short.
    Tentative,
    /// The streak opens the run, so there is no crossing to see.
    FromStart,
    /// Confidence has not stayed above accuracy.
    None,
    /// There is no confidence, or only one checkpoint.
    Undefined,
}

/// Whether and where confidence climbed past accuracy.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Crossover {
    /// How sure that is.
    pub status: Status,
    /// The first step of the streak.
    pub step: Option<u64>,
}

/// The first of `patience` checkpoints in a row whose confidence is above their accuracy.
///
/// `points` are step, confidence and accuracy, in step order.
///
/// ```
/// use drceval::metrics::{Status, crossover};
/// let found = crossover(&[(5, 0.3, 0.6), (10, 0.7, 0.6), (20, 0.8, 0.6)], 2);
/// assert_eq!((found.status, found.step), (Status::Confirmed, Some(10)));
/// ```
pub fn crossover(points: &[(u64, f64, f64)], patience: usize) -> Crossover {
    if points.len() < 2 {
        return Crossover { status: Status::Undefined, step: None };
    }
    let mut start = 0;
    for (at, &(_, confidence, accuracy)) in points.iter().enumerate() {
        if confidence <= accuracy {
            start = at + 1;
        } else if at + 1 - start >= patience {
            let status = if start == 0 { Status::FromStart } else { Status::Confirmed };
            return Crossover { status, step: Some(points[start].0) };
        }
    }
    let step = points.get(start).map(|point| point.0);
    Crossover { status: if step.is_some() { Status::Tentative } else { Status::None }, step }
}

#[cfg(test)]
mod tests {
    use rand::{RngExt, SeedableRng};

    use super::*;

    /// A checkpoint for each of `+` (above), `=` and `-`, at steps 0, 10, 20…
    fn find(pattern: &str) -> (Status, Option<u64>) {
        let confidence = |sign| [0.4, 0.5, 0.6]["-=+".find(sign).unwrap()];
        let points: Vec<_> = pattern.chars().zip(0..).map(|(sign, at)| (10 * at, confidence(sign), 0.5)).collect();
        let Crossover { status, step } = crossover(&points, 3);
        (status, step)
    }

    #[test]
    fn each_status_has_its_case() {
        assert_eq!(find("-++-+++-"), (Status::Confirmed, Some(40)));
        assert_eq!(find("-++=+"), (Status::Tentative, Some(40)));
        assert_eq!(find("++"), (Status::Tentative, Some(0)));
        assert_eq!(find("+++-+++"), (Status::FromStart, Some(0)));
        assert_eq!(find("++-"), (Status::None, None));
        assert_eq!(find("+"), (Status::Undefined, None));
    }

    #[test]
    fn it_is_the_first_full_streak_whatever_follows() {
        let mut rng = rand_chacha::ChaCha8Rng::seed_from_u64(0);
        for _ in 0..1000 {
            let pattern: String = (0..12).map(|_| ['-', '=', '+', '+'][rng.random_range(0..4)]).collect();
            match pattern.find("+++") {
                Some(at) => {
                    assert!(find(&pattern) == find(&pattern[..at + 3]) && find(&pattern).1 == Some(10 * at as u64))
                }
                None => assert!(matches!(find(&pattern).0, Status::Tentative | Status::None)),
            }
        }
    }
}
