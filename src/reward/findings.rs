//! What a function's rewards say: whether speed pays, whether faults cost, and where it is earned.

use super::{Paid, Reward, key};
use crate::distinct;
use crate::metrics::correlation::spearman;
use crate::metrics::summary::{RewardFindings, RewardedLap};
use crate::metrics::{mean, median, rounded};
use crate::race::{Condition, Ending, Fault, Lap, Scenario, Sheet};

/// With fewer clean laps than this, all finished ones are compared.
const FEWEST_CLEAN: usize = 5;
/// A pair goes the wrong way only if one is slower by this share.
const PLAINLY_SLOWER: f64 = 0.02;
/// Pairs are looked for among this many laps of a circuit.
const MOST_PAIRED: usize = 2000;
const PLACE_M: f64 = 0.25;

struct Earner<'a> {
    checkpoint: &'a str,
    scenario: &'a Scenario,
    lap: &'a Lap,
    steps: &'a [Paid],
}

impl Earner<'_> {
    fn total(&self) -> f64 {
        self.steps.iter().map(|paid| paid.reward).sum()
    }

    fn described(&self) -> RewardedLap {
        let (seconds, reward) = (rounded(self.lap.seconds(self.scenario)), rounded(self.total()));
        RewardedLap { checkpoint: self.checkpoint.into(), speed: rounded(self.scenario.rules.speed), seconds, reward }
    }
}

/// The faster lap and the slower for which the lesser of the two gaps, as shares, is greatest. That gap comes first.
fn wrong_pair(laps: &[RewardedLap]) -> Option<(f64, [RewardedLap; 2])> {
    let some = || laps.iter().step_by(laps.len().div_ceil(MOST_PAIRED).max(1));
    let plainness = |[fast, slow]: [&RewardedLap; 2]| {
        let (slower, more) = (slow.seconds / fast.seconds - 1.0, slow.reward - fast.reward);
        (slower > PLAINLY_SLOWER && more > 0.0).then(|| slower.min(more / fast.reward.abs()))
    };
    let pairs = some().flat_map(|fast| some().map(move |slow| [fast, slow]));
    let (gap, pair) = pairs.filter_map(|pair| Some((plainness(pair)?, pair))).max_by(|a, b| a.0.total_cmp(&b.0))?;
    Some((gap, pair.map(RewardedLap::clone)))
}

fn by_place(reward: &Reward, sheet: &Sheet, scenario: &Scenario) -> Vec<Option<f64>> {
    let length = scenario.route.centre.length();
    let mut places = vec![Vec::new(); (length / PLACE_M).ceil() as usize];
    // A bonus for finishing is paid wherever the lap happened to start.
    let on_the_way = |lap| reward.laps[&key(scenario, lap)].split_last().map_or(&[][..], |(_, before)| before);
    for paid in sheet.drives_like(scenario).flatten().flat_map(on_the_way) {
        let at = (paid.place_m / length * places.len() as f64) as usize;
        places.get_mut(at).into_iter().for_each(|place| place.push(paid.reward));
    }
    places.into_iter().map(|rewards| mean(rewards).map(rounded)).collect()
}

/// The pick's sheet is the first of `field`. Only laps from rest are compared, as a training's episodes are.
pub(super) fn findings(reward: &Reward, field: &[(&str, &Sheet)]) -> RewardFindings {
    let laps = field.iter().flat_map(|&(checkpoint, sheet)| sheet.laps().map(move |lap| (checkpoint, lap)));
    let earner =
        |(checkpoint, (scenario, lap))| Earner { checkpoint, scenario, lap, steps: &reward.laps[&key(scenario, lap)] };
    // A physical race's many laps under single conditions would swamp the rest.
    let is_raced = |one: &Earner| one.scenario.rules.physical.is_none_or(|condition| condition == Condition::All);
    let all = Vec::from_iter(laps.map(earner).filter(is_raced));
    let from_rest = || all.iter().filter(|one| !one.lap.is_flying(one.scenario));
    let are_clean = from_rest().filter(|one| one.lap.is_clean()).count() >= FEWEST_CLEAN;
    let compared = Vec::from_iter(
        from_rest().filter(|one| if are_clean { one.lap.is_clean() } else { one.lap.ending == Ending::Finished }),
    );
    // Laps of different tracks have different lengths, so each circuit is judged by itself.
    let circuit = |one: &Earner| (one.scenario.track.clone(), one.scenario.reverse);
    let of_circuit =
        |wanted| Vec::from_iter(compared.iter().filter(|one| circuit(one) == wanted).map(|one| one.described()));
    let circuits = Vec::from_iter(distinct(compared.iter().map(|one| circuit(one))).into_iter().map(of_circuit));
    let correlation = |laps: &Vec<RewardedLap>| {
        let found = spearman(&Vec::from_iter(laps.iter().map(|lap| (-lap.seconds, lap.reward))))?;
        Some(std::iter::repeat_n(found, laps.len()))
    };
    let step = |is_wanted: fn(Option<Fault>) -> bool| {
        let steps = all.iter().flat_map(|one| one.steps).filter(|paid| is_wanted(paid.fault));
        median(steps.map(|paid| paid.reward).collect()).map(rounded)
    };
    let until_fault = |one: &Earner| {
        let first = one.steps.iter().position(|paid| paid.fault.is_some())?;
        Some(one.steps[..=first].iter().map(|paid| paid.reward).sum::<f64>())
    };
    RewardFindings {
        laps: compared.len(),
        are_clean,
        checkpoints: distinct(compared.iter().map(|one| one.checkpoint)).len(),
        speeds: distinct(compared.iter().map(|one| one.scenario.rules.speed)).len(),
        correlation: mean(circuits.iter().filter_map(correlation).flatten()).map(rounded),
        wrong_pair: circuits
            .iter()
            .filter_map(|laps| wrong_pair(laps))
            .max_by(|a, b| a.0.total_cmp(&b.0))
            .map(|found| found.1),
        usual_step: step(|fault| fault.is_none()),
        off_track_step: step(|fault| fault == Some(Fault::OffTrack)),
        crash_step: step(|fault| fault.is_some_and(Fault::is_crash)),
        clean_lap: mean(from_rest().filter(|one| one.lap.is_clean()).map(Earner::total)).map(rounded),
        failed_episode: mean(from_rest().filter_map(until_fault)).map(rounded),
        by_place: field[0].1.scenarios().iter().map(|scenario| by_place(reward, field[0].1, scenario)).collect(),
        ..RewardFindings::default()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_plainest_pair_is_far_apart_in_both_time_and_reward() {
        let lap = |(seconds, reward)| RewardedLap { checkpoint: String::new(), speed: 1.0, seconds, reward };
        let laps = [(10.0, 100.0), (10.1, 300.0), (20.0, 101.0), (13.0, 130.0), (9.0, 400.0)].map(lap);
        assert_eq!(wrong_pair(&laps).unwrap().1, [laps[0].clone(), laps[3].clone()]);
        assert!(wrong_pair(&[(10.0, 100.0), (12.0, 90.0), (10.1, 101.0)].map(lap)).is_none());
    }
}
