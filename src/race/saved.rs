//! What it takes to have a sheet again from its saved laps.

use serde::{Deserialize, Serialize};

use super::{KnownLaps, Lap, Rules, Scenario, Sheet, Traffic, Worlds};
use crate::sim::vehicle::Car;
use crate::sim::world::Address;
use crate::{Error, Result};

#[derive(Serialize, Deserialize)]
struct SavedScenario {
    address: Address,
    car: Car,
    reverse: bool,
    penalty_s: f64,
    rules: Rules,
    traffic: Traffic,
    course: String,
}

#[derive(Serialize, Deserialize)]
pub(crate) struct SavedSheet {
    pub controls: u64,
    starts: usize,
    trials: usize,
    scenarios: Vec<SavedScenario>,
}

impl SavedSheet {
    pub(crate) fn of(sheet: &Sheet) -> Self {
        let saved = |scenario: &Scenario| SavedScenario {
            address: scenario.address.clone(),
            car: scenario.car,
            reverse: scenario.reverse,
            penalty_s: scenario.penalty_s,
            rules: scenario.rules,
            traffic: Traffic::clone(&scenario.traffic),
            course: scenario.course.clone(),
        };
        let scenarios = sheet.scenarios.iter().map(saved).collect();
        Self { controls: sheet.controls, starts: sheet.starts, trials: sheet.times.trials(), scenarios }
    }

    pub(crate) fn addresses(&self) -> impl Iterator<Item = &Address> {
        self.scenarios.iter().map(|scenario| &scenario.address)
    }

    /// `laps_of` gives the laps that are saved under a course's id.
    pub(crate) fn open(&self, worlds: &mut Worlds, laps_of: impl Fn(&str) -> Result<Vec<Lap>>) -> Result<Sheet> {
        let (mut scenarios, mut known) = (Vec::new(), KnownLaps::new());
        for saved in &self.scenarios {
            let (catalogue, track) = saved.address.find()?;
            let empty = worlds.scenario(&track, saved.car, saved.reverse, saved.penalty_s)?;
            let scenario = worlds.among(empty, saved.traffic.clone(), &track, &catalogue)?.under(saved.rules);
            if scenario.course != saved.course {
                return Err(Error::input(&track.name, "its files, or the simulator, have changed since the race"));
            }
            known.insert(saved.course.clone(), laps_of(&saved.course)?);
            scenarios.push(scenario);
        }
        let mut sheet = Sheet::new(self.controls, false, &scenarios, self.starts, known);
        sheet.count(self.trials);
        match sheet.times.trials() == self.trials {
            true => Ok(sheet),
            false => Err(Error::input("the results folder", "no longer has all of the laps")),
        }
    }
}
