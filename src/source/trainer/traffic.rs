//! The boxes and bots that a run's settings ask for, and the rules for crashing into them.

use serde::{Deserialize, Serialize};

use super::settings::{JobKeys, Origin, Sourced, number, truth};
use crate::sim::traffic::{Bots, Boxes, Kind, LaneChange, Layout, MOST_OBJECTS, Mercy};

/// A key, and DeepRacer-for-Cloud's default where that is not the simulator's.
type ShellKey = (&'static str, &'static str);

/// For each `DR_RACE_TYPE`, what DeepRacer-for-Cloud puts before a key, and the keys.
pub(super) const SHELL_KEYS: [(&str, &str, &[ShellKey]); 2] = [
    (
        "OBJECT_AVOIDANCE",
        "DR_OA_",
        &[
            ("NUMBER_OF_OBSTACLES", "6"),
            ("RANDOMIZE_OBSTACLE_LOCATIONS", "true"),
            ("OBJECT_POSITIONS", ""),
            ("MIN_DISTANCE_BETWEEN_OBSTACLES", ""),
            ("IS_OBSTACLE_BOT_CAR", ""),
            ("OBSTACLE_TYPE", ""),
        ],
    ),
    (
        "HEAD_TO_BOT",
        "DR_H2B_",
        &[
            ("NUMBER_OF_BOT_CARS", ""),
            ("BOT_CAR_SPEED", ""),
            ("MIN_DISTANCE_BETWEEN_BOT_CARS", ""),
            ("RANDOMIZE_BOT_CAR_LOCATIONS", ""),
            ("IS_LANE_CHANGE", ""),
            ("LANE_CHANGE_DISTANCE", ""),
            ("LOWER_LANE_CHANGE_TIME", ""),
            ("UPPER_LANE_CHANGE_TIME", ""),
        ],
    ),
];

/// What is known of a run's objects.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct OwnTraffic {
    /// The value is empty for a job that is known to have none.
    pub objects: Option<Sourced<OwnObjects>>,
    pub crash_penalty_s: Option<Sourced<f64>>,
    pub max_resets: Option<Sourced<u32>>,
    pub behind_m: Option<f64>,
    pub mercy: Option<Sourced<Option<Mercy>>>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct OwnObjects {
    pub boxes: Option<Boxes>,
    pub bots: Option<Bots>,
}

fn whole(text: &str) -> Option<u32> {
    text.parse().ok().filter(|number: &f64| number.fract() == 0.0 && *number >= 0.0).map(|number| number as u32)
}

fn positive(text: &str) -> Option<f64> {
    number(text).filter(|number| (0.01..=100.0).contains(number))
}

/// The value of `key`, or else the simulator's default.
fn value<T>(job: &JobKeys, key: &str, parse: fn(&str) -> Option<T>, default: T, notes: &mut Vec<String>) -> T {
    job.get(key, parse, notes).map_or(default, |found| found.value)
}

/// `keys` are those of the count, the distance between them, and whether they are placed at random.
fn spread(job: &JobKeys, keys: [&str; 3], notes: &mut Vec<String>) -> Option<Sourced<Layout>> {
    let count = job.get(keys[0], |text| whole(text).filter(|count| *count <= MOST_OBJECTS), notes)?;
    let (apart_m, is_random) =
        (value(job, keys[1], number, Layout::APART_M, notes), value(job, keys[2], truth, false, notes));
    (count.value > 0).then(|| count.with(Layout::Spread { count: count.value, apart_m, is_random }))
}

fn boxes(job: &JobKeys, notes: &mut Vec<String>) -> Option<Sourced<Boxes>> {
    let fixed = |text: &str| text.parse().ok().filter(|layout| matches!(layout, Layout::Fixed(_)));
    let keys = ["NUMBER_OF_OBSTACLES", "MIN_DISTANCE_BETWEEN_OBSTACLES", "RANDOMIZE_OBSTACLE_LOCATIONS"];
    let layout = job.get("OBJECT_POSITIONS", fixed, notes).or_else(|| spread(job, keys, notes))?;
    let kind = match value(job, "IS_OBSTACLE_BOT_CAR", truth, false, notes) {
        true => Kind::Bot,
        false => value(job, "OBSTACLE_TYPE", |text| text.to_owned().try_into().ok(), Kind::Box, notes),
    };
    Some(layout.with(Boxes { layout: layout.value.clone(), kind }))
}

fn bots(job: &JobKeys, notes: &mut Vec<String>) -> Option<Sourced<Bots>> {
    let keys = ["NUMBER_OF_BOT_CARS", "MIN_DISTANCE_BETWEEN_BOT_CARS", "RANDOMIZE_BOT_CAR_LOCATIONS"];
    let (layout, usual, change) = (spread(job, keys, notes)?, Bots::spread(0), LaneChange::default());
    let lane_change = value(job, "IS_LANE_CHANGE", truth, false, notes).then(|| LaneChange {
        after_s: [
            value(job, "LOWER_LANE_CHANGE_TIME", number, change.after_s[0], notes),
            value(job, "UPPER_LANE_CHANGE_TIME", number, change.after_s[1], notes),
        ],
        over_m: value(job, "LANE_CHANGE_DISTANCE", positive, change.over_m, notes),
    });
    let speed = value(job, "BOT_CAR_SPEED", positive, usual.speed, notes);
    let pause_s = value(job, "PENALTY_SECONDS", number, usual.pause_s, notes);
    Some(layout.with(Bots { layout: layout.value.clone(), speed, lane_change, pause_s }))
}

/// The simulator goes by the counts, whatever the race's type says.
fn objects(job: &JobKeys, notes: &mut Vec<String>) -> Option<Sourced<OwnObjects>> {
    let (boxes, bots, kind) = (boxes(job, notes), bots(job, notes), job.text("RACE_TYPE"));
    let found = boxes.as_ref().map(|boxes| boxes.with(())).or(bots.as_ref().map(|bots| bots.with(())));
    if let Some(Sourced { value, source: Some(source), .. }) = kind.as_ref().filter(|_| found.is_none()) {
        match value.to_uppercase().as_str() {
            "TIME_TRIAL" => {}
            "OBJECT_AVOIDANCE" | "HEAD_TO_BOT" => notes.push(format!(
                "The race is {value} in {source}, but with no boxes or bots, so the simulator leaves the track empty. \
                 Add some with --boxes or --bots."
            )),
            _ => notes.push(format!("The race is {value} in {source}. Other racers' cars are not simulated.")),
        }
    }
    let source = found.or(kind.or(job.text("WORLD_NAME")).map(|said| said.with(())))?;
    Some(source.with(OwnObjects { boxes: boxes.map(|boxes| boxes.value), bots: bots.map(|bots| bots.value) }))
}

impl OwnTraffic {
    /// The objects are the evaluation's if it has any. One on an empty track does not show that the race is.
    pub(super) fn of(workers: &[JobKeys], evaluation: Option<&JobKeys>, notes: &mut Vec<String>) -> Self {
        let has_any = |found: &Sourced<OwnObjects>| found.value != OwnObjects::default();
        let evaluated = evaluation.and_then(|job| objects(job, notes)).filter(has_any);
        let is_own_race = evaluated.is_some();
        let trained = Vec::from_iter(workers.iter().filter_map(|job| objects(job, notes)));
        let objects = evaluated.into_iter().chain(trained).min_by_key(|found| !has_any(found));
        let Some(job) = evaluation else { return Self { objects, ..Self::default() } };
        let usual = Mercy::default();
        let mercy = job.get("ENABLE_MERCY_RESET", truth, notes).map(|is_on| {
            let tries =
                value(job, "MAX_RESETS_AFTER_CRASH", |text| whole(text).filter(|tries| *tries > 0), usual.tries, notes);
            let ahead_m = value(job, "RESET_AHEAD_DIST", positive, usual.ahead_m, notes);
            is_on.with(is_on.value.then_some(Mercy { tries, ahead_m }))
        });
        let is_unsaid = is_own_race && job.origin == Origin::Run && job.text("NUMBER_OF_RESETS").is_none();
        Self {
            objects,
            crash_penalty_s: job.get("COLLISION_PENALTY", number, notes),
            max_resets: if is_unsaid { Some(job.unsaid(0)) } else { job.get("NUMBER_OF_RESETS", whole, notes) },
            behind_m: job.get("RESET_BEHIND_DIST", positive, notes).map(|found| found.value),
            mercy,
        }
    }

    pub(super) fn or(self, other: Self) -> Self {
        Self {
            objects: self.objects.or(other.objects),
            crash_penalty_s: self.crash_penalty_s.or(other.crash_penalty_s),
            max_resets: self.max_resets.or(other.max_resets),
            behind_m: self.behind_m.or(other.behind_m),
            mercy: self.mercy.or(other.mercy),
        }
    }

    /// What several runs all have. `notes` hears of what they differ in, unless the options `has_set` objects.
    pub(crate) fn shared(all: &[&Self], has_set: bool, notes: &mut Vec<String>) -> Self {
        fn agreed<T: Clone + PartialEq>(all: Vec<&Option<Sourced<T>>>, differ: &mut bool) -> Option<Sourced<T>> {
            let is_one = crate::distinct(all.iter().map(|own| own.as_ref().map(|own| &own.value))).len() == 1;
            *differ |= !is_one;
            is_one.then(|| all[0].clone())?
        }
        let is_any = |found: &Sourced<OwnObjects>| found.value != OwnObjects::default();
        let objects = Vec::from_iter(all.iter().map(|own| own.objects.clone().filter(is_any)));
        let (mut objects_differ, mut rules_differ) = (false, false);
        let shared = Self {
            objects: agreed(objects.iter().collect(), &mut objects_differ),
            crash_penalty_s: agreed(all.iter().map(|own| &own.crash_penalty_s).collect(), &mut rules_differ),
            max_resets: agreed(all.iter().map(|own| &own.max_resets).collect(), &mut rules_differ),
            behind_m: if let [only] = crate::distinct(all.iter().map(|own| own.behind_m))[..] { only } else { None },
            mercy: agreed(all.iter().map(|own| &own.mercy).collect(), &mut rules_differ),
        };
        if objects_differ && !has_set {
            notes.push(
                "The runs differ in their boxes or bots, so the track is empty. Add some with --boxes or --bots."
                    .into(),
            );
        } else if rules_differ && (has_set || shared.objects.is_some()) {
            notes.push("Where the runs' evaluations differ in their rules for crashes, neither's is used.".into());
        }
        shared
    }
}
