//! Finds the pick, or another checkpoint, with every file that belongs to it, and writes it as a model folder.
//!
//! The results folder is only read, so this works while a watch is using it.

use std::path::{Path, PathBuf};

use bytes::Bytes;

use super::copy::Companions;
use crate::model::dialect::metadata::with_speeds_times;
use crate::model::{Description, Descriptions, Model};
use crate::results::store::{MAX_FILE_BYTES, Role, id_of};
use crate::results::{SavedCheckpoint, Snapshot, location};
use crate::source::trainer::companions::{CKPT_PARTS, HYPERPARAMETERS, REWARD, TRAINING_PARAMS, ckpt_name};
use crate::source::{Checkpoint, Run, Source};
use crate::{Error, Result, files};

/// Opens a path or URL.
pub(crate) type Opener<'a> = &'a dyn Fn(&Path) -> Result<Source>;

/// One checkpoint with all that could be found of it.
pub(crate) struct WholeCheckpoint {
    pub name: String,
    pub run_name: String,
    /// The network's own file comes first.
    files: Vec<(String, Role, Bytes)>,
    /// Where the run lies.
    location: String,
    pub notes: Vec<String>,
    /// The factor on its speeds that the pick did best with.
    won_at: Option<f64>,
}

/// Copying a folder puts its files this far out of order at most.
const SHUFFLE_NS: u64 = 600_000_000_000;

impl WholeCheckpoint {
    /// `place` is a results folder, a run or one checkpoint. With no `step`, it is the pick that is wanted.
    /// `given` replaces its metadata.
    pub(crate) fn find(place: &Path, step: Option<u64>, given: Option<&Description>, open: Opener) -> Result<Self> {
        let mut found = match Snapshot::read(place)? {
            Some(results) => Self::in_results(results, step, None, open)?,
            None => Self::in_run(open(place)?, step, given, open)?,
        };
        if let Some(given) = given {
            found.describe(given.file_name(), &given.bytes);
            found.won_at = None;
        }
        Ok(found)
    }

    /// Adds the files that it lacks, and the rest of any `.ckpt` file that was copied while it was being written.
    /// Whether it lacked this one.
    fn add(&mut self, (name, role, bytes): (String, Role, Bytes)) -> bool {
        let Some(known) = self.files.iter_mut().find(|known| known.0 == name) else {
            self.files.push((name, role, bytes));
            return true;
        };
        if role == Role::Ckpt && bytes.starts_with(&known.2) {
            known.2 = bytes;
        }
        false
    }

    fn add_from(&mut self, source: &Source, run: &Run, checkpoint: &Checkpoint, model: &Model) {
        model.files.iter().for_each(|(name, bytes)| _ = self.add((name.clone(), Role::Network, bytes.clone())));
        self.add((model.description.file_name().into(), Role::Description, model.description.bytes.clone().into()));
        for (name, role, file) in Companions::new(source, run).of(checkpoint) {
            let is_added =
                source.read(&file.key, MAX_FILE_BYTES).is_ok_and(|bytes| self.add((name.clone(), role, bytes)));
            if is_added && role == Role::Setting && file.written_ns > checkpoint.file.written_ns + SHUFFLE_NS {
                self.notes
                    .push(format!("{name} is newer than {}, so it may not be the one that trained it.", self.name));
            }
        }
    }

    /// Multiplies every speed by `factor`, or else by the one that it won at.
    pub(crate) fn at_speed(mut self, factor: Option<f64>) -> Self {
        if let Some(used) = factor.or(self.won_at).filter(|&factor| factor != 1.0) {
            let (name, bytes) = self.of_role(Role::Description).pop().unwrap_or_default();
            self.describe(&name, &with_speeds_times(&bytes, used));
            let why = if factor.is_none() { ", as it raced. For its own speeds, add --speed 1" } else { "" };
            self.notes.push(format!("Every speed in the metadata is multiplied by {used}{why}."));
        }
        self
    }

    fn describe(&mut self, name: &str, description: &[u8]) {
        self.files.retain(|(_, role, _)| *role != Role::Description);
        self.files.push((name.into(), Role::Description, description.to_vec().into()));
    }

    fn in_run(source: Source, step: Option<u64>, given: Option<&Description>, open: Opener) -> Result<Self> {
        let run = source.find_run();
        let results = match &run {
            Ok(_) if source.is_one_checkpoint() => None,
            Ok(run) => Some(location::default_for(&source, run, None)),
            Err(_) => location::default_for_gone(&source, None),
        };
        let results = results.map(|results| Snapshot::read(&results)).transpose()?.flatten();
        let is_saved = |results: &Snapshot| step.is_none() || results.run.at(step).is_some();
        if let Some(results) = results.filter(is_saved) {
            return Self::in_results(results, step, Some(source), open);
        }
        let run = run?;
        let checkpoint = match (step, &run.checkpoints[..]) {
            (None, [only]) => only,
            (None, _) => {
                return Err(Error::input(
                    source.named(),
                    "has no pick yet; score it first, give its results folder, or name a step with --checkpoint",
                ));
            }
            (_, all) => {
                all.iter().find(|listed| listed.step == step).ok_or_else(|| no_such_step(&source.named(), step))?
            }
        };
        let model = Model::load(&source, checkpoint, &Descriptions::find(&source, &run, given)?)?;
        // A copy in a results folder has the rest of its files in that folder's store.
        let around = source.local_folder().into_iter().flat_map(Path::ancestors);
        let results = around.filter_map(|folder| Snapshot::read(folder).ok().flatten()).next();
        let (name, location) = (checkpoint.name(), source.locate(&run.folder));
        let files = results.map_or_else(Vec::new, |results| results.store.contents(&id_of(&model.fingerprint, &name)));
        let mut found = Self { name, run_name: run.name.clone(), files, location, notes: Vec::new(), won_at: None };
        found.add_from(&source, &run, checkpoint, &model);
        Ok(found)
    }

    /// `named` is the run's source, if the user gave that.
    fn in_results(results: Snapshot, step: Option<u64>, named: Option<Source>, open: Opener) -> Result<Self> {
        let Snapshot { run: saved_run, ranking, factors, store } = &results;
        let (folder, setup) = (store.results.display().to_string(), &saved_run.setup);
        let raced = Description::parse(&setup.description_name, setup.description.as_bytes())?;
        let wanted: Vec<&SavedCheckpoint> = match step {
            Some(_) => vec![saved_run.at(step).ok_or_else(|| no_such_step(&folder, step))?],
            None => ranking.iter().filter_map(|&step| saved_run.at(step)).collect(),
        };
        let first = wanted.first().ok_or_else(|| {
            Error::input(&folder, "has no pick, since it has neither laps nor labels; name a step with --checkpoint")
        })?;
        let named = std::cell::Cell::new(named);
        let listing = std::cell::LazyCell::new(|| {
            let source = named.take().map_or_else(|| open(saved_run.location.as_ref()), Ok)?;
            source.find_run().map(|run| (source, run))
        });
        let in_source = |saved: &SavedCheckpoint| {
            let (source, run) = listing.as_ref().ok()?;
            let listed = run.present.iter().find(|listed| listed.name() == saved.name)?;
            let model = Model::load(source, listed, &Descriptions::given(raced.clone())).ok()?;
            (model.fingerprint == saved.fingerprint).then_some((source, run, listed, model))
        };

        for saved in &wanted {
            let (name, run_name, location) = (saved.name.clone(), saved_run.name.clone(), saved_run.location.clone());
            let mut found =
                Self { name, run_name, files: store.contents(&saved.id()), location, notes: Vec::new(), won_at: None };
            // An object in S3 appears whole, so there is no need to ask for one that is kept.
            let may_lack = !found.has(&saved.name) || !found.lacks().is_empty() || Path::new(&found.location).is_dir();
            if let Some((source, run, listed, model)) = may_lack.then(|| in_source(saved)).flatten() {
                found.add_from(source, run, listed, &model);
            }
            if !found.has(&saved.name) {
                match &*listing {
                    Err(error @ (Error::Unavailable { .. } | Error::Denied { .. })) => return Err(error.clone()),
                    _ => continue,
                }
            }
            if saved != first {
                found
                    .notes
                    .push(format!("The pick, {}, is gone. {} is the best that is left.", first.name, saved.name));
            }
            if found.of_role(Role::Metrics).is_empty() {
                // Metrics only grow, so a later checkpoint's serve too.
                let mut later = saved_run.checkpoints.iter().rev().filter(|other| store.has_metrics(&other.id()));
                found.files.extend(
                    later
                        .next()
                        .into_iter()
                        .flat_map(|other| store.contents(&other.id()))
                        .filter(|file| file.1 == Role::Metrics),
                );
            }
            found.settle_description(&raced, step.is_none());
            found.won_at =
                factors.iter().find(|(raced, _)| step.is_none() && *raced == saved.step).map(|found| found.1);
            return Ok(found);
        }
        let gone = if step.is_some() {
            format!("its {} is gone", first.name)
        } else {
            "every one of its checkpoints is gone".into()
        };
        Err(Error::input(
            folder,
            format!(
                "{gone}, from {} and with no copy kept; drceval watch keeps the best while a run trains",
                saved_run.location
            ),
        ))
    }

    /// The pick's times hold only for the actions that it raced with. A named step stays as it was saved.
    fn settle_description(&mut self, raced: &Description, is_pick: bool) {
        let as_json = |bytes: &[u8]| serde_json::from_str::<serde_json::Value>(&files::text(bytes)).ok();
        let Some(saved) = self.of_role(Role::Description).first().map(|file| as_json(&file.1)) else {
            return self.describe(raced.file_name(), &raced.bytes);
        };
        if saved != as_json(&raced.bytes) && is_pick {
            self.describe(raced.file_name(), &raced.bytes);
            self.notes.push("The metadata is the one that it last raced with. For the one that it was saved with, add --checkpoint STEP.".into());
        } else if saved != as_json(&raced.bytes) {
            self.notes.push(
                "The metadata is the one that it was saved with, and not the one that the run last raced with.".into(),
            );
        }
    }

    fn has(&self, name: &str) -> bool {
        self.files.iter().any(|file| file.0 == name)
    }

    fn of_role(&self, wanted: Role) -> Vec<(String, Bytes)> {
        self.files
            .iter()
            .filter(|file| file.1 == wanted)
            .map(|(name, _, bytes)| (name.clone(), bytes.clone()))
            .collect()
    }

    /// Loading it proves that the network is whole and that the metadata is its own.
    pub(crate) fn load(&self) -> Result<Model> {
        let (name, bytes) = self.of_role(Role::Description).pop().unwrap_or_default();
        let read = |name: &str| {
            self.files
                .iter()
                .find(|file| file.0 == name)
                .map(|file| file.2.clone())
                .ok_or(Error::Missing { file: name.into() })
        };
        Model::read(self.name.clone(), &self.name, &read, &Descriptions::given(Description::parse(name, &bytes)?))
    }

    /// Such as `5_Step-900.ckpt`.
    fn ckpt(&self) -> Option<String> {
        self.files.iter().find_map(|file| ckpt_name(&file.0)).map(String::from)
    }

    /// The names of the files that a model folder should have, and that were not found.
    pub(crate) fn lacks(&self) -> Vec<String> {
        let ckpt =
            self.ckpt().unwrap_or(format!("{}_Step-*.ckpt", crate::source::step_of(&self.name).unwrap_or_default()));
        let wanted = CKPT_PARTS
            .map(|part| format!("{ckpt}.{part}"))
            .into_iter()
            .chain([REWARD, HYPERPARAMETERS, TRAINING_PARAMS].map(String::from));
        let metrics = self.of_role(Role::Metrics).is_empty().then(|| "metrics/TrainingMetrics.json".into());
        let is_there = |name: &str| self.files.iter().any(|file| file.0 == name && !file.2.is_empty());
        wanted.filter(|name| !is_there(name)).chain(metrics).collect()
    }

    /// Writes it to `folder`, which has to be empty or new.
    pub(crate) fn write(&self, folder: &Path) -> Result<()> {
        let run_folder = Path::new(&self.location);
        let run_folder = if run_folder.ends_with("model") { run_folder.with_file_name("") } else { run_folder.into() };
        let (place, is_its_own) = (files::resolve(folder), |file: &PathBuf| files::name(file) == self.name);
        // The run may have been renamed.
        let beside = [place.with_file_name(""), place.with_file_name("model")];
        let is_beside = beside.iter().any(|folder| files::children(folder).iter().any(is_its_own));
        if is_beside || run_folder.is_absolute() && place.starts_with(&run_folder) {
            return Err(Error::input(
                folder.display(),
                "is in the model's folder, where drceval never writes; choose a place outside it",
            ));
        } else if folder.is_file() || !files::children(folder).is_empty() {
            return Err(Error::input(
                folder.display(),
                "is not an empty folder, and may hold another model; choose a new one",
            ));
        }
        let lacking = self.lacks();
        let Some(ckpt) = self.ckpt().filter(|_| !lacking.iter().any(|name| name.contains(".ckpt."))) else {
            return Err(Error::input(
                &self.name,
                format!(
                    "lacks {}. Without its .ckpt files it can't be submitted, evaluated or trained from, and can at most serve the \
                 physical car; pack it with drceval package, or export another step",
                    lacking.join(", ")
                ),
            ));
        };
        self.load()?;
        let mut contents: Vec<(PathBuf, Bytes)> = Vec::new();
        for (name, role, bytes) in &self.files {
            let places: &[&str] = match role {
                Role::Network | Role::Ckpt => &["model"],
                Role::Description => &["model", ""],
                Role::Setting | Role::Metrics => &[""],
            };
            contents.extend(places.iter().map(|place| (folder.join(place).join(name), bytes.clone())));
        }
        // The pointers come last. Where one names a checkpoint that is missing, the simulator takes another unasked.
        let mark = serde_json::json!({ "name": ckpt, "avg_eval_metric": null, "time_stamp": crate::source::now_ns() / 1_000_000_000 });
        let marks = serde_json::json!({ "best_checkpoint": mark, "last_checkpoint": mark });
        contents.push((folder.join("model/deepracer_checkpoints.json"), marks.to_string().into()));
        contents.push((folder.join("model/.coach_checkpoint"), ckpt.into()));
        contents.iter().try_for_each(|(path, bytes)| files::write_synced(path, bytes))
    }
}

fn no_such_step(place: &str, step: Option<u64>) -> Error {
    Error::input(
        place,
        format!("has no checkpoint of step {}; scores.csv lists those that were scored", step.unwrap_or_default()),
    )
}
