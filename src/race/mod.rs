//! A race: entrants, scenarios, a schedule and the laps already known go in, and each entrant's laps come out.
//!
//! Known laps only save work. The schedule is always followed from its start, and only the laps that it asks for
//! count, so the same entrants give the same winner whatever was driven before.

mod coaching;
mod driver;
mod entrant;
mod ladder;
mod lap;
mod params;
mod rules;
mod saved;
mod scenario;
mod schedule;
mod scores;
mod senses;
mod sheet;
mod standings;
mod stint;

pub(crate) use self::coaching::{coaching, steering_text, worst_spot};
pub use self::entrant::Entrant;
pub(crate) use self::entrant::{Loader, drivable};
pub(crate) use self::ladder::{at_other_speeds, race_at_speeds, under};
pub use self::lap::{Chosen, Incident, Lap, Start, TrailPoint};
pub(crate) use self::params::Params;
pub(crate) use self::rules::extremes;
pub use self::rules::{Format, Rules};
pub(crate) use self::saved::SavedSheet;
pub use self::scenario::Scenario;
pub(crate) use self::scenario::Worlds;
pub use self::schedule::{Round, Schedule, Stage};
pub(crate) use self::senses::{Senses, view};
pub use self::sheet::{KnownLaps, Sheet};
pub(crate) use self::standings::NEGLIGIBLE;
pub use self::standings::Standings;
pub(crate) use self::stint::{Row, Stint};
use crate::metrics::times::Times;
use crate::progress::{Observer, Silent};
pub use crate::sim::conditions::Condition;
pub use crate::sim::episode::{Ending, Fault};
pub use crate::sim::traffic::{Bots, Boxes, Kind, LaneChange, Layout, Mercy, Spot, Traffic};
use crate::{Result, lanes};

/// A lap takes about as long as this many still frames, for the progress bar.
const FRAMES_PER_LAP: usize = 400;

/// Hears how a race goes.
pub trait Events: Sync {
    /// Follows the work, and may stop it.
    fn observer(&self) -> &dyn Observer {
        &Silent
    }

    /// `laps` are now all that are known of `entrant` on the course with this id. An error ends the race.
    fn drove(&self, _entrant: &Entrant, _course: &str, _laps: &[Lap]) -> Result<()> {
        Ok(())
    }

    /// Asked before each round of the final that has laps to drive. A race that is cut short can be run again later.
    fn has_time(&self) -> bool {
        true
    }
}

impl Events for Silent {}

/// Races `entrants`, and gives each one's laps.
///
/// `scenarios` and `known` have an item for each entrant. Everyone's scenarios are the same but for the car and the speed.
/// An entrant that can't be loaded or run is withdrawn, and the race goes on without it.
pub fn race(
    entrants: &[Entrant],
    scenarios: &[&[Scenario]],
    schedule: &Schedule,
    known: Vec<KnownLaps>,
    events: &dyn Events,
) -> Result<Vec<Sheet>> {
    let sheet = |((entrant, scenarios), known): ((&Entrant, _), _)| {
        Sheet::new(entrant.controls, entrant.loader.is_some(), scenarios, schedule.starts, known)
    };
    let mut sheets: Vec<Sheet> = entrants.iter().zip(scenarios.iter().copied()).zip(known).map(sheet).collect();
    let mut announced = None;
    while let Some(round) = schedule.next(&contenders(&sheets)) {
        let lacking = |(at, sheet): &(usize, &mut Sheet)| !sheet.lacking(round.trials[*at]).is_empty();
        let drivers: Vec<(usize, &mut Sheet)> = sheets.iter_mut().enumerate().filter(lacking).collect();
        if !drivers.is_empty() {
            if events.observer().stopped() || round.stage == Stage::Final && !events.has_time() {
                break;
            }
            if announced.replace(round.stage) != Some(round.stage) {
                events.observer().begin(round.laps_ahead * FRAMES_PER_LAP);
            }
            if drive_round(entrants, drivers, &round, events)? {
                // Earlier rounds may have gone to the one that has left, or been decided by it.
                sheets.iter_mut().for_each(|sheet| sheet.count(0));
                continue;
            }
        }
        sheets.iter_mut().zip(round.trials).for_each(|(sheet, trials)| sheet.count(trials));
    }
    for sheet in &mut sheets {
        let shown = schedule.shown(sheet.known_trials(), sheet.is_present());
        sheet.count(shown.max(sheet.times.trials()));
    }
    Ok(sheets)
}

/// The times of those that can still drive.
fn contenders(sheets: &[Sheet]) -> Vec<Option<&Times>> {
    sheets.iter().map(|sheet| sheet.is_present().then_some(&sheet.times)).collect()
}

/// Drives what `drivers` lack of a round. Whether any of them was withdrawn.
fn drive_round(
    entrants: &[Entrant],
    drivers: Vec<(usize, &mut Sheet)>,
    round: &Round,
    events: &dyn Events,
) -> Result<bool> {
    // Laps share out well within one entrant, so a few that would leave a core idle take turns instead.
    let (cores, observer) = (rayon::current_num_threads(), events.observer());
    let take_turns = drivers.len() < 4 * cores && !drivers.len().is_multiple_of(cores);
    let largest = drivers.iter().map(|(at, _)| entrants[*at].size).max().unwrap_or_default();
    let (lanes, threads) = lanes::plan(if take_turns { 1 } else { drivers.len() }, largest, cores);
    let withdrawals = lanes::map(lanes, drivers, |(at, sheet)| {
        if observer.stopped() {
            return Ok(false);
        }
        let (entrant, trials) = (&entrants[at], sheet.lacking(round.trials[at]));
        let lap_done = || observer.advance(FRAMES_PER_LAP);
        match entrant.load().and_then(|model| driver::drive(model, &trials, threads, &lap_done)) {
            Ok(laps) => sheet.learn(&trials, laps, |course, all| events.drove(entrant, course, all))?,
            Err(error) => sheet.withdrawn = Some(error),
        }
        Ok(sheet.withdrawn.is_some())
    });
    Ok(withdrawals.into_iter().collect::<Result<Vec<bool>>>()?.contains(&true))
}
