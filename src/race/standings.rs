//! Who leads, and who could still beat the leader. It depends on race times alone.

use std::cmp::Reverse;

use crate::metrics::times::Times;

/// A rival that can't be faster than the leader by more than this share is not worth more laps.
pub(crate) const NEGLIGIBLE: f64 = 0.01;

/// One that may be faster than the leader by enough to matter.
#[derive(Clone, Copy, Debug)]
pub(super) struct Rival {
    pub at: usize,
    /// By how much it could be faster, as a share of the leader's time.
    pub could_gain: f64,
    /// How many times as many laps would rule that out, if the gap stayed as it is.
    pub doubt: f64,
}

/// The order of merit.
#[derive(Clone, Debug, Default)]
pub struct Standings {
    /// The places of those that have laps, the fastest first. Of two with one time, the later goes first.
    pub order: Vec<usize>,
    /// Those that are not clearly behind the leader.
    pub tied: Vec<usize>,
    /// The most threatening first.
    pub(super) rivals: Vec<Rival>,
}

impl Standings {
    /// Those with `None` take no part.
    pub fn of(times: &[Option<&Times>]) -> Self {
        let mut driven: Vec<(usize, &Times)> = times
            .iter()
            .enumerate()
            .filter_map(|(at, times)| Some((at, times.filter(|times| times.trials() > 0)?)))
            .collect();
        driven.sort_by_cached_key(|&(at, times)| ((times.mean() * 1e6).round() as u64, Reverse(at)));
        let mut standings = Self { order: driven.iter().map(|entry| entry.0).collect(), ..Self::default() };
        let Some((&(_, leader), others)) = driven.split_first() else { return standings };
        for &(at, times) in others {
            let (lead, margin) = (leader.lead_over(times), NEGLIGIBLE * leader.mean());
            if !lead.is_clear() {
                standings.tied.push(at);
            }
            if !lead.is_clear_with(margin) {
                let doubt = (lead.reach / (lead.seconds + margin)).powi(2);
                standings.rivals.push(Rival { at, could_gain: (lead.reach - lead.seconds) / leader.mean(), doubt });
            }
        }
        standings.rivals.sort_by(|a, b| b.doubt.total_cmp(&a.doubt));
        standings
    }
}
