//! Decides which race a model drives. What the user gave comes first, then the run's own settings, then a default.

use std::path::{Path, PathBuf};

use super::TrafficOptions;
use crate::metrics::summary::{Purpose, Race, RaceSettings, Venue};
use crate::model::dialect::metadata::Metadata;
use crate::race::{Format, Kind, Scenario, Schedule, Traffic, Worlds};
use crate::sim::episode::RUN_UP_M;
use crate::sim::vehicle::Car;
use crate::sim::world::{Catalogue, Track};
use crate::source::{Direction, Origin, OwnTrack, RunSettings, Shell, Sourced};
use crate::{Error, Result, distinct};

/// About how far a checkpoint drives in the heats, which sets the number of starts.
const HEATS_M: f64 = 150.0;
/// Fewer laps than the first can't show that one checkpoint is ahead.
const DEFAULT_STARTS: [usize; 2] = [4, 8];
const DEFAULT_PENALTY_S: f64 = 3.0;
/// Laps after the heats. A physical race has long heats, at several speeds.
const PHYSICAL_BUDGET: usize = 400;
const MAX_TRACKS: usize = 16;

/// Whether laps are driven.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum LapMode {
    /// None are driven or shown.
    #[default]
    Off,
    /// They are driven if the model can drive.
    IfPossible,
    /// A model that can't drive is an error.
    Required,
}

/// Where and how to drive. Whatever is left out comes from the run's own settings.
#[derive(Clone, Debug, Default)]
pub struct LapOptions {
    /// Whether to.
    pub mode: LapMode,
    /// Built-in tracks, official worlds, or paths of routes. With no track known, the built-in ones are raced.
    pub tracks: Vec<String>,
    /// A folder with the simulator's `worlds/`, `models/`, `meshes/` and `routes/`.
    pub worlds: Option<PathBuf>,
    /// Which way round.
    pub direction: Option<Direction>,
    /// What counts. By default, what the run's evaluation has, or else single laps.
    pub format: Option<Format>,
    /// Factors on every action's speed, to race the leaders at. For the physical car they are its top speeds, in m/s.
    pub speeds: Vec<f64>,
    /// Whether to race with the physical car's controls, under varied light, floors, grip and delay.
    pub physical: bool,
    /// Trials of the heats for each track and direction. By default about 150 m, and less for a hopeless checkpoint.
    pub starts: Option<usize>,
    /// The most laps, in all, after the heats.
    pub budget: Option<usize>,
    /// The car, with its simulator's lighting.
    pub car: Option<Car>,
    /// Seconds added for each reset.
    pub penalty: Option<f64>,
    /// Boxes, bots and the cap on resets.
    pub traffic: TrafficOptions,
    /// From a frame to its command. By default each lap draws one from 10 to 50, and its frames come unevenly.
    pub latency_ms: Option<u32>,
    /// Stands in for the settings that a run's files lack.
    pub shell: Shell,
    /// Whether to write the simulator's trace files too.
    pub traces: bool,
    /// A reward function to run on the laps, in the user's Python.
    pub reward: Option<PathBuf>,
    /// Checkpoints without a clear gain that make a plateau. By default, 40.
    pub patience: Option<usize>,
}

/// A race, ready to be driven.
pub(super) struct Plan {
    pub race: Race,
    pub scenarios: Vec<Scenario>,
    pub schedule: Schedule,
    pub notes: Vec<String>,
}

/// The direction on `track` that a run means by `own`. `None` if that is another track.
fn direction_on(track: &Track, own: &OwnTrack) -> Option<Direction> {
    let is_called = |name: &str| Path::new(name).file_stem().is_some_and(|stem| stem.eq_ignore_ascii_case(&track.name));
    if is_called(&own.world()) {
        return Some(own.direction);
    }
    // The world without its suffix goes one way or the other.
    let wanted = is_called(&own.name).then_some(own.clockwise)??;
    Some(if track.route().ok()?.is_clockwise()? == wanted { own.direction } else { own.direction.opposite() })
}

/// The one direction that covers all of these.
fn covering(directions: impl Iterator<Item = Direction>) -> Option<Direction> {
    directions.reduce(|a, b| if a == b { a } else { Direction::Both })
}

/// Such as "clockwise", or "clockwise on A and both ways on B".
fn ways_round(scenarios: &[Scenario]) -> String {
    let way = |some: &[Scenario]| match &some[0] {
        first if some.iter().any(|other| other.reverse != first.reverse) => "both ways".into(),
        first if first.reverse && first.route.closed => format!("{} in reverse", first.way_round()),
        first => first.way_round().to_owned(),
    };
    let tracks = || scenarios.chunk_by(|a, b| a.track == b.track);
    match &distinct(tracks().map(way))[..] {
        [only] => only.clone(),
        _ => Vec::from_iter(tracks().map(|some| format!("{} on {}", way(some), some[0].track))).join(" and "),
    }
}

/// The car that metadata of this version meets in the run's simulator.
fn own_car(version: f64, classic: Option<&Sourced<bool>>, notes: &mut Vec<String>) -> Sourced<Car> {
    let by_metadata = |car| Sourced::new(car, Origin::Run, Some(&format!("metadata version {version}")));
    match classic {
        _ if version >= 6.0 => by_metadata(Car::Harmonic),
        Some(classic) if classic.value => classic.with(classic_car(version)),
        Some(harmonic) if version >= 5.0 => harmonic.with(Car::Harmonic),
        Some(harmonic) => {
            notes.push(format!(
                "Simapp 6 runs metadata version {version} in Gazebo Harmonic, on controllers that are unmeasured. The \
                 harmonic car stands in for them."
            ));
            Sourced { guess: true, ..harmonic.with(Car::Harmonic) }
        }
        None if version >= 5.0 => {
            notes.push(
                "Nothing says which simulator trained this run, so the harmonic car is a guess. For a run from \
                 simapp 5, add --car classic-v5."
                    .into(),
            );
            Sourced { guess: true, ..by_metadata(Car::Harmonic) }
        }
        None => Sourced { guess: true, ..by_metadata(Car::Classic) },
    }
}

fn classic_car(metadata_version: f64) -> Car {
    if metadata_version < 5.0 { Car::Classic } else { Car::ClassicV5 }
}

pub(super) fn given<T>(value: T) -> Sourced<T> {
    Sourced::new(value, Origin::Flag, None)
}

pub(super) fn usual<T>(value: T) -> Sourced<T> {
    Sourced::new(value, Origin::Default, None)
}

impl LapOptions {
    pub(super) fn drives(&self) -> bool {
        self.mode != LapMode::Off
    }

    /// Finding them early lets a wrong name be heard of before any wait.
    pub(super) fn named_tracks(&self) -> Result<Vec<Track>> {
        let (catalogue, mut tracks) = (Catalogue::new(self.worlds.as_deref())?, Vec::<Track>::new());
        for name in &self.tracks {
            if tracks.len() == MAX_TRACKS {
                return Err(Error::input(
                    name,
                    format!("is over the limit of {MAX_TRACKS} tracks; race on fewer at once"),
                ));
            }
            let track = catalogue.find(name)?;
            track.route()?;
            if tracks.iter().any(|other| other.name == track.name) {
                return Err(Error::input(name, "has the name of an earlier track; give each once"));
            }
            tracks.push(track);
        }
        Ok(tracks)
    }

    /// A run's own track is of use only with the files of its objects.
    pub(super) fn find_own(&self, own: &OwnTrack, traffic: &Traffic) -> Result<Track> {
        let catalogue = Catalogue::new(self.worlds.as_deref())?;
        let track = match catalogue.find(&own.world()) {
            Err(unknown @ Error::Input { .. }) => catalogue.find(&own.name).map_err(|_| unknown),
            found => found,
        }?;
        self.traffic_on(&track, traffic)
            .kinds()
            .try_for_each(|kind| catalogue.object_folder(kind, &track).map(drop))?;
        Ok(track)
    }

    /// A track that is not official needs no files, so it has the plain box unless the user has named another.
    fn traffic_on(&self, track: &Track, traffic: &Traffic) -> Traffic {
        let mut traffic = traffic.clone();
        if let Some(boxes) = &mut traffic.boxes
            && !(track.is_official() || self.traffic.box_model.is_some() || boxes.kind == Kind::Bot)
        {
            boxes.kind = Kind::Box;
        }
        traffic
    }

    /// Those that were named, or else the run's own that are at hand. `None` if that leaves none.
    fn known_tracks(
        &self,
        own: &RunSettings,
        traffic: &Traffic,
        notes: &mut Vec<String>,
    ) -> Result<Option<Sourced<Vec<Track>>>> {
        if !self.tracks.is_empty() {
            return Ok(Some(given(self.named_tracks()?)));
        }
        let Some(named) = &own.tracks else { return Ok(None) };
        let (source, mut tracks) = (named.source.as_deref().unwrap_or_default(), Vec::<Track>::new());
        for track in named.value.iter().take(MAX_TRACKS) {
            match self.find_own(track, traffic) {
                Ok(found) if tracks.iter().any(|other| other.name == found.name) => {}
                Ok(found) => tracks.push(found),
                Err(error) => notes.push(format!("The race leaves out the run's own track, from {source}: {error}")),
            }
        }
        if tracks.is_empty() {
            return Ok(None);
        }
        let names = Vec::from_iter(tracks.iter().map(|track| track.name.as_str())).join(" and ");
        notes.push(format!("The track is {names}, from {source}. Name another with --track."));
        if let Some(Sourced { value: evaluated, origin: Origin::Run, .. }) = &own.evaluated_on
            && tracks.iter().all(|track| direction_on(track, evaluated).is_none())
        {
            notes
                .push(format!("The run was last evaluated on {0}. To race there, add --track {0}.", evaluated.world()));
        }
        Ok(Some(named.with(tracks)))
    }

    /// An evaluation is set to go forward however the run trains, so only one in reverse says anything.
    fn direction(&self, track: &Track, own: &RunSettings) -> Sourced<Direction> {
        let evaluated = || {
            let evaluation = own.evaluated_on.as_ref().filter(|on| on.value.direction == Direction::Reverse)?;
            let is_anywhere = evaluation.value.name.is_empty().then_some(Direction::Reverse);
            Some(evaluation.with(is_anywhere.or_else(|| direction_on(track, &evaluation.value))?))
        };
        let trained = || {
            let workers = own.tracks.as_ref()?;
            Some(workers.with(covering(workers.value.iter().filter_map(|own| direction_on(track, own)))?))
        };
        self.direction.map(given).or_else(evaluated).or_else(trained).unwrap_or(usual(Direction::Forward))
    }

    pub(super) fn plan(&self, metadata: &Metadata, own: &RunSettings, worlds: &mut Worlds) -> Result<Plan> {
        let (metadata_version, mut notes) = (metadata.version, own.notes.clone());
        let (format, speeds) = (self.format(own), self.speeds()?);
        let rules = self.rules(format.value, &speeds);
        notes.extend(self.clamping(&metadata.space, &speeds));
        let (traffic, traffic_settings) = self.traffic.plan(&own.traffic)?;
        let mut known = self.known_tracks(own, &traffic, &mut notes)?;
        if self.physical && known.is_none() {
            notes.push("No track is known, so a built-in one stands in. Name the event's with --track.".into());
            known = Some(usual(Track::builtin()[..1].into()));
        }
        let purpose = match known {
            _ if self.physical => Purpose::Physical,
            None => Purpose::AllRounder,
            Some(_) => Purpose::YourRace,
        };
        if metadata_version < 3.0 && !self.physical {
            notes.push(format!(
                "Metadata version {metadata_version} has an older car. Its wheels and camera are the simulator's, but its \
                 grip and steering are a later car's."
            ));
        }
        let cars = match (self.car, &known) {
            (Some(car), _) => given(vec![car]),
            (None, None) => usual(vec![classic_car(metadata_version), Car::Harmonic]),
            (None, Some(_)) => {
                let car = own_car(metadata_version, own.classic.as_ref(), &mut notes);
                car.with(vec![car.value])
            }
        };
        let penalty = self.penalty.map(given).or(own.penalty_s.clone()).unwrap_or(usual(DEFAULT_PENALTY_S));
        let directions: Vec<Sourced<Direction>> = match &known {
            Some(tracks) => tracks.value.iter().map(|track| self.direction(track, own)).collect(),
            None => {
                cars.value.iter().try_for_each(|car| worlds.load(&Track::builtin(), car.generation()))?;
                vec![self.direction.map_or(usual(Direction::Both), given); Track::builtin().len()]
            }
        };
        let tracks = known.unwrap_or_else(|| usual(Track::builtin()));

        let (catalogue, mut scenarios, mut venues) = (Catalogue::new(self.worlds.as_deref())?, Vec::new(), Vec::new());
        for (track, &Sourced { value: direction, .. }) in tracks.value.iter().zip(&directions) {
            for &car in &cars.value {
                let ways = [(false, Direction::Reverse), (true, Direction::Forward)];
                for (reverse, _) in ways.into_iter().filter(|&(_, other_way)| direction != other_way) {
                    let empty = worlds.scenario(track, car, reverse, penalty.value)?;
                    scenarios
                        .push(worlds.among(empty, self.traffic_on(track, &traffic), track, &catalogue)?.under(rules));
                }
                let id = scenarios[scenarios.len() - 1].course.clone();
                venues.push(Venue { track: track.name.clone(), car, id, direction: Some(direction) });
            }
        }
        let trial_m: f64 = scenarios.iter().map(|scenario| scenario.route.centre.length()).sum();
        let fewest =
            DEFAULT_STARTS[0].div_ceil(scenarios.len()).max(if purpose == Purpose::AllRounder { 1 } else { 2 });
        let laps = ((HEATS_M / trial_m).round() as usize).clamp(fewest, DEFAULT_STARTS[1]);
        let trials = (laps as f64 / format.value.laps() as f64).round() as usize;
        let starts = self.starts.unwrap_or(trials.max(fewest.min(2))).max(1);
        for open in scenarios.chunk_by(|a, b| a.track == b.track).map(|same| &same[0]).filter(|one| !one.route.closed) {
            notes.push(format!(
                "{} has two ends. Each lap begins from rest in its first {RUN_UP_M} m, and is {:.1} m of its {:.1} m.",
                open.track,
                open.route.centre.length() - 2.0 * RUN_UP_M,
                open.route.centre.length()
            ));
        }

        if scenarios.iter().any(|scenario| *scenario.traffic != traffic) {
            notes.push("The plain box stands in for the run's own where the track is not official.".into());
        }

        let names = Vec::from_iter(tracks.value.iter().map(|track| track.name.as_str()));
        let track = if purpose == Purpose::AllRounder {
            format!("the {} built-in tracks", names.len())
        } else {
            names.join(" and ")
        };
        let telling = directions.iter().find(|direction| direction.origin != Origin::Default).unwrap_or(&directions[0]);
        let settings = RaceSettings {
            track: tracks.with(track),
            direction: telling.with(ways_round(&scenarios)),
            car: cars.with(Vec::from_iter(cars.value.iter().map(|car| car.name())).join(" and ")),
            penalty,
            format,
            traffic: traffic_settings,
        };
        let direction = covering(directions.iter().map(|direction| direction.value)).unwrap_or(Direction::Both);
        let race = Race {
            purpose,
            venues,
            direction,
            starts,
            penalty: settings.penalty.value,
            format: rules.format,
            speeds,
            traffic,
            latency_ms: self.latency_ms,
            settings: Some(settings),
        };
        let schedule = Schedule {
            starts,
            gives_up: self.starts.is_none(),
            budget: self.budget.or(self.physical.then_some(PHYSICAL_BUDGET)),
        };
        Ok(Plan { race, scenarios, schedule, notes })
    }
}
