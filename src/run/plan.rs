//! Decides where a model races: on the tracks that were named, on the run's own, or on the built-in ones.

use std::collections::HashMap;
use std::path::PathBuf;
use std::sync::Arc;

use rayon::prelude::*;

use crate::evaluate::laps::Course;
use crate::metrics::race::{Direction, Purpose, Race, Venue};
use crate::sim::vehicle::Car;
use crate::sim::world::{Catalogue, Track};
use crate::sim::{self, World};
use crate::source::TrainingParams;
use crate::{Error, Result, files};

/// About how far a checkpoint drives in the heats on named tracks, which sets the number of starts.
const HEATS_M: f64 = 150.0;
/// Fewer laps than the first can't show that one checkpoint is ahead.
const DEFAULT_STARTS: [usize; 2] = [4, 8];
const MAX_TRACKS: usize = 16;

/// Whether laps are driven.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum LapMode {
    /// None are driven, and saved ones are ignored.
    Off,
    /// None are driven, but those that are saved are used.
    #[default]
    Saved,
    /// They are driven if the model can drive.
    IfPossible,
    /// A model that can't drive is an error.
    Required,
}

/// Where and how to drive.
#[derive(Clone, Debug)]
pub struct LapOptions {
    /// Whether to.
    pub mode: LapMode,
    /// Built-in tracks, official worlds, or paths of routes. With none, the run's own track or the built-in ones.
    pub tracks: Vec<String>,
    /// A folder with the simulator's `worlds/`, `models/`, `meshes/` and `routes/`.
    pub worlds: Option<PathBuf>,
    /// By default forward on a named track, as trained on the run's own, and both ways on the built-in ones.
    pub direction: Option<Direction>,
    /// Laps for each track and direction. By default, enough for about 150 m.
    pub starts: Option<usize>,
    /// By default the metadata's version chooses.
    pub car: Option<Car>,
    /// Seconds added for each reset.
    pub penalty: f64,
    /// Stands in for a run's own `training_params.yaml`.
    pub shell: TrainingParams,
    /// Whether to write the simulator's trace files too.
    pub traces: bool,
    /// Checkpoints without a clear gain that make a plateau.
    pub patience: usize,
}

impl Default for LapOptions {
    fn default() -> Self {
        Self {
            mode: LapMode::default(),
            tracks: Vec::new(),
            worlds: None,
            direction: None,
            starts: None,
            car: None,
            penalty: 3.0,
            shell: TrainingParams::default(),
            traces: false,
            patience: crate::metrics::plateau::PATIENCE,
        }
    }
}

/// A race, with a course for each of its venues unless it is only being read back.
pub struct Plan {
    pub race: Race,
    pub courses: Vec<Course>,
    pub notes: Vec<String>,
}

/// The worlds that have been loaded, by track and generation, each with its hash.
#[derive(Default)]
pub struct Worlds(HashMap<(String, usize), (Arc<World>, u64)>);

impl LapOptions {
    pub(super) fn drives(&self) -> bool {
        matches!(self.mode, LapMode::IfPossible | LapMode::Required)
    }

    fn named_tracks(&self) -> Result<Vec<Track>> {
        let (catalogue, mut tracks) = (Catalogue::new(self.worlds.as_deref())?, Vec::<Track>::new());
        if self.tracks.len() > MAX_TRACKS {
            return Err(Error::input(
                "--track",
                format!("is given more than {MAX_TRACKS} times; race on fewer at once"),
            ));
        }
        for name in &self.tracks {
            let track = catalogue.find(name)?;
            track.route()?;
            if tracks.iter().any(|other| other.name == track.name) {
                return Err(Error::input(name, "has the name of an earlier --track; give each once"));
            }
            tracks.push(track);
        }
        Ok(tracks)
    }

    /// Finds the named tracks, so that a wrong one is heard of before any wait.
    pub(super) fn check(&self) -> Result<()> {
        if self.drives() { self.named_tracks().map(drop) } else { Ok(()) }
    }

    /// The run's own settings, with whatever they lack taken from the shell's.
    pub(super) fn params(&self, own: Option<&TrainingParams>) -> TrainingParams {
        let chosen = own.filter(|own| own.world.is_some()).unwrap_or(&self.shell);
        TrainingParams { classic: own.and_then(|own| own.classic).or(self.shell.classic), ..chosen.clone() }
    }

    /// The run's own track. `None` if it names none.
    pub(super) fn own_track(&self, params: &TrainingParams) -> Result<Option<Track>> {
        params.world.as_ref().map(|name| Catalogue::new(self.worlds.as_deref())?.find(name)).transpose()
    }

    pub(super) fn plan(&self, metadata_version: f64, params: &TrainingParams, worlds: &mut Worlds) -> Result<Plan> {
        let (mut tracks, mut usual_direction, mut notes) = (self.named_tracks()?, Direction::Forward, Vec::new());
        if tracks.is_empty() {
            match self.own_track(params) {
                Ok(None) => {}
                Ok(Some(track)) => {
                    notes.push(format!(
                        "The track is {}, from {}. Name another with --track.",
                        track.name, params.source
                    ));
                    tracks.push(track);
                    usual_direction = match (params.alternate, params.reverse) {
                        (true, _) => Direction::Both,
                        (_, true) => Direction::Reverse,
                        _ => Direction::Forward,
                    };
                }
                Err(error) => notes
                    .push(format!("The built-in tracks stand in for the one that {} names: {error}", params.source)),
            }
        }
        if metadata_version < 3.0 {
            notes.push(format!(
                "Metadata version {metadata_version} assumes wheels of another size. Speeds are scaled as the simulator \
                 scales them, but that car is unverified."
            ));
        }
        let classic = if metadata_version < 5.0 { Car::Classic } else { Car::ClassicV5 };
        let is_classic = metadata_version < 5.0 || (metadata_version < 6.0 && params.classic == Some(true));
        let (purpose, cars) = match (tracks.is_empty(), self.car) {
            (false, car) => (Purpose::YourRace, vec![car.unwrap_or(if is_classic { classic } else { Car::Harmonic })]),
            (true, Some(car)) => (Purpose::AllRounder, vec![car]),
            (true, None) => (Purpose::AllRounder, vec![classic, Car::Harmonic]),
        };
        if purpose == Purpose::AllRounder {
            (tracks, usual_direction) = (Track::builtin(), Direction::Both);
        }

        let wanted: Vec<(&Track, Car)> =
            tracks.iter().flat_map(|track| cars.iter().map(move |&car| (track, car))).collect();
        let key = |&(track, car): &(&Track, Car)| (track.name.clone(), car.generation() as usize);
        let load = |entry: &(&Track, Car)| {
            entry.0.load(entry.1.generation()).map(|(world, hash)| (key(entry), (Arc::new(world), hash)))
        };
        // Official worlds take their turn, since each needs far more memory while it is read than afterwards.
        let missing: Vec<&(&Track, Car)> = wanted.iter().filter(|entry| !worlds.0.contains_key(&key(entry))).collect();
        for some in missing.chunks(if purpose == Purpose::AllRounder { MAX_TRACKS } else { 1 }) {
            worlds.0.extend(some.par_iter().map(|entry| load(entry)).collect::<Result<Vec<_>>>()?);
        }
        let course = |entry: &(&Track, Car)| {
            let ((world, hash), car) = (&worlds.0[&key(entry)], entry.1);
            let id = format!("{:016x}", files::digest(&(sim::VERSION, hash, car)));
            (Venue { track: entry.0.name.clone(), car, id }, Course::new(world.clone(), car))
        };
        let (venues, courses): (Vec<Venue>, Vec<Course>) = wanted.iter().map(course).unzip();

        let direction = self.direction.unwrap_or(usual_direction);
        let groups = courses.len() * direction.reversals().len();
        let round_m: f64 = courses.iter().map(|course| course.world.route.centre.length()).sum::<f64>()
            * direction.reversals().len() as f64;
        let fewest = DEFAULT_STARTS[0].div_ceil(groups).max(if purpose == Purpose::YourRace { 2 } else { 1 });
        let starts =
            self.starts.unwrap_or(((HEATS_M / round_m).round() as usize).clamp(fewest, DEFAULT_STARTS[1])).max(1);
        Ok(Plan { race: Race { purpose, venues, direction, starts, penalty: self.penalty }, courses, notes })
    }
}
