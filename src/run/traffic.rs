//! The part of a plan that says what is on the track, and what a crash costs.

use super::plan::{given, usual};
use crate::metrics::summary::TrafficSettings;
use crate::race::{Kind, Layout, Traffic};
use crate::sim::traffic::{Bots, Boxes, LaneChange, Mercy};
use crate::source::{OwnObjects, OwnTraffic, Sourced};
use crate::{Error, Result};

/// DeepRacer-for-Cloud's template allows as many. With no cap, a car could hit one box for ever.
const USUAL_MAX_RESETS: u32 = 100;

/// Boxes and bots. Whatever is left out comes from the run's own settings.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct TrafficOptions {
    /// Where boxes stand. A count of 0 takes the run's own away.
    pub boxes: Option<Layout>,
    /// What they look like.
    pub box_model: Option<Kind>,
    /// How many bot cars there are.
    pub bots: Option<u32>,
    /// Their speed, in m/s.
    pub bot_speed: Option<f64>,
    /// Whether they change lanes, even if the run's don't.
    pub lane_change: bool,
    /// Seconds added for each crash.
    pub crash_penalty: Option<f64>,
    /// The most resets in a trial. By default, an empty track has no cap.
    pub max_resets: Option<u32>,
    /// Whether every third reset running at one box is beyond it, even if the run's evaluation has no such rule.
    pub mercy: bool,
}

impl TrafficOptions {
    fn boxes(&self, own: Option<Boxes>) -> Option<Boxes> {
        let kind = self.box_model.or(own.as_ref().map(|own| own.kind)).unwrap_or_default();
        let layout = self.boxes.clone().or(own.map(|own| own.layout))?;
        (layout.count() > 0).then_some(Boxes { layout, kind })
    }

    fn bots(&self, own: Option<Bots>) -> Option<Bots> {
        let mut bots = own.unwrap_or(Bots::spread(0));
        if let (Layout::Spread { count, .. }, Some(wanted)) = (&mut bots.layout, self.bots) {
            *count = wanted;
        }
        bots.speed = self.bot_speed.unwrap_or(bots.speed);
        bots.lane_change = bots.lane_change.or(self.lane_change.then(LaneChange::default));
        (bots.layout.count() > 0).then_some(bots)
    }

    /// The traffic of a race, and where its settings came from if it has objects or a cap on resets.
    pub(super) fn plan(&self, own: &OwnTraffic) -> Result<(Traffic, Option<TrafficSettings>)> {
        let found = own.objects.clone().unwrap_or(usual(OwnObjects::default()));
        let (boxes, bots) = (self.boxes(found.value.boxes.clone()), self.bots(found.value.bots.clone()));
        if boxes.is_none() && (self.box_model.is_some() || self.mercy) {
            return Err(Error::input("the race", "has no boxes for --box-model or --mercy to act on; add --boxes"));
        }
        if bots.is_none() && (self.bot_speed.is_some() || self.lane_change) {
            return Err(Error::input("the race", "has no bots for --bot-speed or --lane-change to act on; add --bots"));
        }
        let mut traffic = Traffic { boxes, bots, max_resets: self.max_resets, ..Traffic::default() };
        let (crash_penalty, max_resets, mercy): (_, _, Sourced<Option<Mercy>>) = (
            self.crash_penalty.map(given).or(own.crash_penalty_s.clone()).unwrap_or(usual(traffic.crash_penalty_s)),
            self.max_resets.map(given).or(own.max_resets.clone()).unwrap_or(usual(USUAL_MAX_RESETS)),
            match own.mercy.clone().unwrap_or(usual(None)) {
                Sourced { value: None, .. } if self.mercy => given(Some(Mercy::default())),
                own => own,
            },
        );
        if traffic.has_objects() {
            (traffic.crash_penalty_s, traffic.max_resets) = (crash_penalty.value, Some(max_resets.value));
        }
        if traffic.boxes.is_some() {
            (traffic.mercy, traffic.behind_m) = (mercy.value, own.behind_m.unwrap_or(traffic.behind_m));
        }
        let is_own = (&traffic.boxes, &traffic.bots) == (&found.value.boxes, &found.value.bots);
        let settings = traffic.max_resets.map(|_| TrafficSettings {
            objects: if is_own { found.with(traffic.describe()) } else { given(traffic.describe()) },
            crash_penalty,
            max_resets,
            mercy: mercy.with(traffic.mercy.is_some()),
        });
        Ok((traffic, settings))
    }
}
