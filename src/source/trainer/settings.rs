//! Which race a run is for, as its files and DeepRacer-for-Cloud's shell say. Each setting keeps its origin.

use std::collections::HashMap;
use std::path::Path;

use serde::{Deserialize, Serialize};
use yaml_rust2::{Yaml, YamlLoader};

use super::traffic::{OwnTraffic, SHELL_KEYS};
use crate::error::Problem;
use crate::files::{self, MB};
use crate::source::{Depth, ListedFile, Source};

/// The shell's variables for training, and the keys that DeepRacer-for-Cloud writes them to.
const TRAINING_VARIABLES: [(&str, &str); 5] = [
    ("DR_H2B_BOT_CAR_PENALTY", "PENALTY_SECONDS"),
    ("DR_WORLD_NAME", "WORLD_NAME"),
    ("DR_RACE_TYPE", "RACE_TYPE"),
    ("DR_TRAIN_REVERSE_DIRECTION", "REVERSE_DIR"),
    ("DR_TRAIN_ALTERNATE_DRIVING_DIRECTION", "ALTERNATE_DRIVING_DIRECTION"),
];
const EVALUATION_VARIABLES: [(&str, &str); 8] = [
    ("DR_COLLISION_PENALTY", "COLLISION_PENALTY"),
    ("DR_EVAL_MAX_RESETS", "NUMBER_OF_RESETS"),
    ("DR_EVAL_RESET_BEHIND_DIST", "RESET_BEHIND_DIST"),
    ("DR_WORLD_NAME", "WORLD_NAME"),
    ("DR_EVAL_REVERSE_DIRECTION", "REVERSE_DIR"),
    ("DR_EVAL_OFF_TRACK_PENALTY", "OFF_TRACK_PENALTY"),
    ("DR_EVAL_NUMBER_OF_TRIALS", "NUMBER_OF_TRIALS"),
    ("DR_EVAL_IS_CONTINUOUS", "IS_CONTINUOUS"),
];
/// What an evaluation's file that gives no penalty gets.
const SIMULATORS_PENALTY_S: f64 = 2.0;

/// Which way round a track is driven.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Direction {
    /// In the order of its route.
    Forward,
    /// Against it.
    Reverse,
    /// Each in turn.
    Both,
}

impl Direction {
    pub(crate) fn name(self) -> &'static str {
        ["forward", "in reverse", "both ways"][self as usize]
    }

    pub(crate) fn opposite(self) -> Self {
        [Self::Reverse, Self::Forward, Self::Both][self as usize]
    }
}

/// The kind of place that a setting came from.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Origin {
    /// The user gave it.
    Flag,
    /// The run's files.
    Run,
    /// DeepRacer-for-Cloud's variables.
    Shell,
    /// Nothing said otherwise.
    Default,
}

/// A setting, and where it came from.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Sourced<T> {
    /// The setting itself.
    pub value: T,
    /// The kind of place.
    pub origin: Origin,
    /// The file or variable, or what a default rests on.
    pub source: Option<String>,
    /// Whether the run may well have had another value.
    pub guess: bool,
}

impl<T> Sourced<T> {
    pub(crate) fn new(value: T, origin: Origin, source: Option<&str>) -> Self {
        Self { value, origin, source: source.map(String::from), guess: false }
    }

    /// Another value from the same place.
    pub(crate) fn with<U>(&self, value: U) -> Sourced<U> {
        Sourced { value, origin: self.origin, source: self.source.clone(), guess: self.guess }
    }
}

/// A track that a run names.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct OwnTrack {
    /// Without a suffix that `clockwise` stands for.
    pub name: String,
    pub clockwise: Option<bool>,
    pub direction: Direction,
}

impl OwnTrack {
    /// The world that the simulator loads.
    pub(crate) fn world(&self) -> String {
        format!("{}{}", self.name, self.clockwise.map_or("", |clockwise| if clockwise { "_cw" } else { "_ccw" }))
    }
}

/// What is known of a run's race.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct RunSettings {
    /// One for each worker that trains.
    pub tracks: Option<Sourced<Vec<OwnTrack>>>,
    pub evaluated_on: Option<Sourced<OwnTrack>>,
    pub penalty_s: Option<Sourced<f64>>,
    /// How many laps its evaluation drives without stopping. The value is `None` if each is from rest.
    pub continuous_laps: Option<Sourced<Option<u32>>>,
    /// Whether its simulator is Gazebo Classic.
    pub classic: Option<Sourced<bool>>,
    #[serde(rename = "objects")]
    pub traffic: OwnTraffic,
    /// What was left unread, as sentences.
    #[serde(skip)]
    pub notes: Vec<String>,
}

/// One job's keys, from a file or the shell.
pub(super) struct JobKeys {
    /// By key: the value, and the file or variable that it is in.
    values: HashMap<String, (String, String)>,
    pub origin: Origin,
    name: String,
}

impl JobKeys {
    fn read(source: &Source, file: &ListedFile) -> Result<Self, Problem> {
        let (bytes, name) = (source.read(&file.key, MB).map_err(|error| error.to_string())?, file.name());
        let invalid =
            |cause: &dyn std::fmt::Display| format!("{} is not valid YAML ({cause})", source.locate(&file.key));
        let yaml = YamlLoader::load_from_str(&files::text(&bytes)).map_err(|cause| invalid(&cause))?;
        let entry = |(key, value): (&Yaml, &Yaml)| {
            let text = match value {
                Yaml::String(text) | Yaml::Real(text) => text.trim().into(),
                Yaml::Boolean(truth) => truth.to_string(),
                Yaml::Integer(number) => number.to_string(),
                Yaml::Array(items) => Vec::from_iter(items.iter().map(|item| item.as_str().unwrap_or("?"))).join(";"),
                _ => return None,
            };
            Some((key.as_str()?.trim().to_uppercase(), (text, name.clone())))
        };
        let keys = yaml.iter().find_map(Yaml::as_hash).ok_or_else(|| invalid(&"it has no lines like KEY: value"))?;
        Ok(Self { values: keys.iter().filter_map(entry).collect(), origin: Origin::Run, name })
    }

    /// What the simulator takes for a key that this job's file leaves out.
    pub(super) fn unsaid<T>(&self, default: T) -> Sourced<T> {
        Sourced::new(default, Origin::Run, Some(&format!("{}, which leaves the simulator's default", self.name)))
    }

    pub(super) fn text(&self, key: &str) -> Option<Sourced<String>> {
        let (text, source) = self.values.get(key).filter(|(text, _)| !["", "None"].contains(&text.as_str()))?;
        Some(Sourced::new(text.clone(), self.origin, Some(source)))
    }

    /// A value that can't be understood gets a note.
    pub(super) fn get<T>(
        &self,
        key: &str,
        parse: fn(&str) -> Option<T>,
        notes: &mut Vec<String>,
    ) -> Option<Sourced<T>> {
        let text = self.text(key)?;
        let value = parse(&text.value.to_lowercase());
        if value.is_none() {
            let source = text.source.as_deref().unwrap_or_default();
            notes.push(format!("{key} is `{}` in {source}, which can't be understood, so it is not used.", text.value));
        }
        value.map(|value| text.with(value))
    }

    fn is_evaluation(&self, notes: &mut Vec<String>) -> bool {
        let kind =
            |text: &str| Some(["training", "evaluation", "submission"].iter().position(|kind| *kind == text)? > 0);
        self.get("JOB_TYPE", kind, notes).map_or(self.name.to_lowercase().starts_with("eval"), |kind| kind.value)
    }

    fn track(&self, notes: &mut Vec<String>) -> Option<Sourced<OwnTrack>> {
        let mut flag = |key: &str| self.get(key, truth, notes).map(|found| found.value);
        let direction = match (flag("ALTERNATE_DRIVING_DIRECTION"), flag("REVERSE_DIR")) {
            (Some(true), _) => Direction::Both,
            (_, Some(true)) => Direction::Reverse,
            _ => Direction::Forward,
        };
        let world = self.text("WORLD_NAME")?;
        // The simulator writes the file again with the suffix on.
        let suffixed = [("_cw", true), ("_ccw", false)]
            .into_iter()
            .find_map(|(suffix, clockwise)| Some((world.value.strip_suffix(suffix)?, Some(clockwise))));
        let (name, clockwise) = suffixed.unwrap_or_else(|| (&world.value, flag("TRACK_DIRECTION_CLOCKWISE")));
        Some(world.with(OwnTrack { name: name.into(), clockwise, direction }))
    }
}

pub(super) fn truth(text: &str) -> Option<bool> {
    let place = ["true", "yes", "on", "1", "false", "no", "off", "0"].iter().position(|word| *word == text)?;
    Some(place < 4)
}

pub(super) fn number(text: &str) -> Option<f64> {
    text.parse().ok().filter(|number| (0.0..=10_000.0).contains(number))
}

/// From an image's tag, such as `5.3.3-gpu`.
fn is_classic(version: &str) -> Option<bool> {
    Some(version.trim_start_matches('v').split(['.', '-']).next()?.parse::<u32>().ok()? < 6)
}

/// What follows `training_params_` in a file's name.
fn suffix(name: &str) -> &str {
    name.rsplit_once('.').and_then(|(stem, _)| stem.get("training_params_".len()..)).unwrap_or_default()
}

/// Only AWS's console, which ran Gazebo Classic, puts one in the name.
fn has_job_id(name: &str) -> bool {
    suffix(name).len() >= 8 && suffix(name).contains(char::is_numeric) && suffix(name).contains(char::is_alphabetic)
}

fn worker_number(name: &str) -> Option<u8> {
    suffix(name).parse().ok()
}

impl RunSettings {
    fn of(workers: &[JobKeys], evaluation: Option<&JobKeys>, mut notes: Vec<String>) -> Self {
        let own: Vec<Sourced<OwnTrack>> = workers.iter().filter_map(|worker| worker.track(&mut notes)).collect();
        let sources = own.iter().filter_map(|track| track.source.clone()).collect::<Vec<_>>().join(" and ");
        let all = own.iter().map(|track| track.value.clone()).collect();
        let tracks = own.first().map(|first| Sourced { source: Some(sources), ..first.with(all) });
        let jobs = || workers.iter().chain(evaluation);
        let traffic = OwnTraffic::of(workers, evaluation, &mut notes);
        let classic = jobs().find_map(|job| job.get("SIMAPP_VERSION", is_classic, &mut notes));
        let Some(evaluation) = evaluation else { return Self { tracks, traffic, classic, notes, ..Self::default() } };

        // Where it is left out, the simulator starts each lap from rest, and DeepRacer-for-Cloud does not.
        let is_continuous = evaluation.get("IS_CONTINUOUS", truth, &mut notes);
        let is_continuous = is_continuous.map_or(evaluation.origin == Origin::Shell, |found| found.value);
        let whole = |text: &str| number(text).filter(|laps| laps.fract() == 0.0 && (1.0..=100.0).contains(laps));
        let laps = evaluation.get("NUMBER_OF_TRIALS", whole, &mut notes);
        let continuous_laps = laps.map(|laps| laps.with(is_continuous.then_some(laps.value as u32)));
        let unsaid = evaluation.unsaid(SIMULATORS_PENALTY_S);
        let leaves_default = evaluation.origin == Origin::Run && evaluation.text("OFF_TRACK_PENALTY").is_none();
        let penalty_s =
            if leaves_default { Some(unsaid) } else { evaluation.get("OFF_TRACK_PENALTY", number, &mut notes) };
        let evaluated_on = evaluation.track(&mut notes);
        let stand_in = evaluated_on.as_ref().map(|track| Sourced {
            source: Some(format!("an evaluation's {}", evaluation.name)),
            guess: true,
            ..track.with(vec![track.value.clone()])
        });
        Self { tracks: tracks.or(stand_in), evaluated_on, penalty_s, continuous_laps, classic, traffic, notes }
    }

    /// From the files in a folder of checkpoints, or above their `model/`.
    pub(crate) fn near(source: &Source, folder: &Path) -> Self {
        let listed: Vec<ListedFile> =
            super::own_folders(folder).flat_map(|folder| source.list(folder).unwrap_or_default()).collect();
        let mut notes = Vec::new();
        let (trainings, evaluation) = read_jobs(source, listed, &mut notes);
        let console = trainings.iter().find(|job| has_job_id(&job.name));
        let console = console.map(|job| Sourced { guess: true, ..Sourced::new(true, Origin::Run, Some(&job.name)) });
        let settings = Self::of(&trainings, evaluation.as_ref(), notes);
        Self { classic: simulator_of_traces(source, folder).or(settings.classic.clone()).or(console), ..settings }
    }

    /// Fills its gaps and guesses from `other`. An evaluation that goes forward says nothing of the direction.
    pub(crate) fn or(self, other: Self) -> Self {
        Self {
            tracks: self.tracks.into_iter().chain(other.tracks).min_by_key(|tracks| tracks.guess),
            evaluated_on: (self.evaluated_on.into_iter().chain(other.evaluated_on))
                .min_by_key(|track| track.value.direction != Direction::Reverse),
            penalty_s: self.penalty_s.or(other.penalty_s),
            continuous_laps: self.continuous_laps.or(other.continuous_laps),
            classic: self.classic.or(other.classic),
            traffic: self.traffic.or(other.traffic),
            notes: [self.notes, other.notes].concat(),
        }
    }

    /// Falls back on what the run's files said before, if those are gone or an evaluation's have replaced them.
    pub(crate) fn or_earlier(self, earlier: Self) -> Self {
        match &self.tracks {
            None => self.or(earlier),
            Some(now) if now.guess => {
                let traffic = OwnTraffic { objects: earlier.traffic.objects, ..OwnTraffic::default() };
                self.or(Self { tracks: earlier.tracks, traffic, ..Self::default() })
            }
            Some(_) => self,
        }
    }
}

/// Of the `listed` files, the settings of each worker that trains, and of the last evaluation.
fn read_jobs(source: &Source, mut listed: Vec<ListedFile>, notes: &mut Vec<String>) -> (Vec<JobKeys>, Option<JobKeys>) {
    listed.retain(|file| is_settings_file(&file.name()));
    listed.sort_by_key(|file| (file.written_ns, file.name()));
    let mut jobs = Vec::new();
    for file in &listed {
        match JobKeys::read(source, file) {
            Ok(job) => jobs.push(job),
            Err(problem) => notes.push(format!("{problem}, so it is not used.")),
        }
    }
    let (mut evaluations, mut trainings): (Vec<_>, Vec<_>) = jobs.into_iter().partition(|job| job.is_evaluation(notes));
    // Any other name is the user's own, such as a backup's.
    let is_trainers =
        |job: &JobKeys| suffix(&job.name).is_empty() || worker_number(&job.name).is_some() || has_job_id(&job.name);
    if trainings.iter().any(is_trainers) {
        trainings.retain(is_trainers);
    }
    // Several workers each have a numbered file. Otherwise the newest file has replaced the rest.
    if trainings.last().is_some_and(|newest| worker_number(&newest.name).is_some()) {
        trainings.retain(|job| worker_number(&job.name).is_some());
        trainings.sort_by_key(|job| worker_number(&job.name));
    } else {
        trainings.drain(..trainings.len().saturating_sub(1));
    }
    (trainings, evaluations.pop())
}

/// Of the `listed` files, the one with the first worker's settings.
pub(super) fn training_file(source: &Source, listed: Vec<ListedFile>) -> Option<ListedFile> {
    let name = read_jobs(source, listed.clone(), &mut Vec::new()).0.into_iter().next()?.name;
    listed.into_iter().find(|file| file.name() == name)
}

fn is_settings_file(name: &str) -> bool {
    let is_named = ["training_params", "evaluation_params", "eval_params"]
        .iter()
        .any(|start| name.to_lowercase().starts_with(start));
    is_named && files::has_extension(name, &["yaml", "yml"])
}

/// Only Harmonic's traces have a `wall_clock` column.
fn simulator_of_traces(source: &Source, folder: &Path) -> Option<Sourced<bool>> {
    let places = ["training-simtrace", "0/training-simtrace", "sim-trace"];
    let folders = super::own_folders(folder).flat_map(|root| places.map(|place| root.join(place)));
    let traces = folders.flat_map(|folder| source.store.list(&folder, Depth::Tree).unwrap_or_default());
    let mut traces: Vec<ListedFile> = traces.filter(|file| file.name().ends_with("-iteration.csv")).collect();
    traces.sort_by_key(|file| file.written_ns);
    let bytes = traces.iter().rev().find_map(|file| source.read(&file.key, 64 * MB).ok())?;
    let header = files::text(bytes.split(|&byte| byte == b'\n').next()?);
    header.contains("tstamp").then(|| Sourced::new(!header.contains("wall_clock"), Origin::Run, Some("its traces")))
}

/// DeepRacer-for-Cloud's variables.
#[derive(Clone, Debug, Default)]
pub struct Shell(HashMap<String, String>);

impl Shell {
    /// Takes those that start with `DR_`.
    pub fn new(variables: impl IntoIterator<Item = (String, String)>) -> Self {
        let is_set = |(name, value): &(String, String)| name.starts_with("DR_") && !value.trim().is_empty();
        Self(variables.into_iter().filter(is_set).collect())
    }

    fn job(&self, variables: &[(&str, &str)]) -> JobKeys {
        let entry = |&(name, key): &(&str, &str)| Some((key.into(), (self.0.get(name)?.trim().into(), name.into())));
        JobKeys { values: variables.iter().filter_map(entry).collect(), origin: Origin::Shell, name: String::new() }
    }

    /// DeepRacer-for-Cloud writes the keys of boxes or of bots only for that type of race.
    fn training(&self) -> JobKeys {
        let mut job = self.job(&TRAINING_VARIABLES);
        let kind = job.text("RACE_TYPE").map(|kind| kind.value.to_uppercase()).unwrap_or_default();
        for (_, prefix, keys) in SHELL_KEYS.into_iter().filter(|(wanted, ..)| *wanted == kind) {
            for &(key, default) in keys {
                let name = format!("{prefix}{key}");
                let set = self.0.get(&name).map(|value| (value.trim().into(), name));
                job.values.insert(key.into(), set.unwrap_or((default.into(), "DR_RACE_TYPE".into())));
            }
        }
        job
    }

    /// What it says of the run at `location`. A shell that has a bucket speaks only of the races of the runs in it.
    pub(crate) fn settings(&self, location: &str) -> RunSettings {
        let mut evaluation = self.job(&EVALUATION_VARIABLES);
        let version = self.job(&[("DR_SIMAPP_VERSION", "SIMAPP_VERSION")]);
        evaluation.values.extend(version.values);
        let mut settings = RunSettings::of(&[self.training()], Some(&evaluation), Vec::new());
        if evaluation.get("REVERSE_DIR", truth, &mut Vec::new()).is_some_and(|reverse| reverse.value) {
            let name = self.0.get("DR_WORLD_NAME").map(|name| name.trim().into()).unwrap_or_default();
            let track = OwnTrack { name, clockwise: None, direction: Direction::Reverse };
            settings.evaluated_on = Some(Sourced::new(track, Origin::Shell, Some("DR_EVAL_REVERSE_DIRECTION")));
        }
        // That name was given up before Harmonic came.
        let old = "DR_ROBOMAKER_IMAGE";
        settings.classic = settings.classic.or(self.0.get(old).map(|_| Sourced::new(true, Origin::Shell, Some(old))));

        let Some(bucket) = self.0.get("DR_LOCAL_S3_BUCKET") else { return settings };
        let is_in = |prefix: &str| Path::new(location).starts_with(format!("s3://{bucket}/{prefix}"));
        if !is_in("") {
            let unused =
                format!("The shell's DR_* settings are for the runs in s3://{bucket}, so this race does not use them.");
            let notes = Vec::from_iter((settings.tracks.is_some() || settings.penalty_s.is_some()).then_some(unused));
            return RunSettings { classic: settings.classic, notes, ..RunSettings::default() };
        }
        let is_another_run = self.0.get("DR_LOCAL_S3_MODEL_PREFIX").is_some_and(|prefix| !is_in(prefix));
        settings.tracks.iter_mut().for_each(|tracks| tracks.guess = is_another_run);
        settings
    }
}
