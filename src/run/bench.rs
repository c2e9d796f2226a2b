//! All that a run's checkpoints are evaluated with: its description, the frames and the race.

use super::plan::{Plan, Worlds};
use super::racing::{Racing, Round};
use super::stills::Stills;
use super::{Job, LapMode, Observer};
use crate::evaluate::laps::licence;
use crate::metrics::Settings;
use crate::metrics::race::Race;
use crate::model::{Description, Model, Setup};
use crate::results::ResultsFolder;
use crate::source::TrainingParams;
use crate::{Error, Result};

pub struct Bench {
    pub setup: Setup,
    pub params: TrainingParams,
    description: Description,
    pub stills: Option<Stills>,
    pub racing: Option<Racing>,
    /// Why the model is not driven, if it was meant to be.
    pub notes: Vec<String>,
}

impl Bench {
    /// `name` is what to call the run in a message. `previous` gives up its decoded frames if they fit.
    pub fn new(
        (job, folder): (&Job, &ResultsFolder),
        (name, setup, params): (&str, Setup, TrainingParams),
        worlds: &mut Worlds,
        previous: Option<Self>,
    ) -> Result<Self> {
        let description = Description::parse(name, setup.description.as_bytes())?;
        let within_deg = setup.spec.straight_within(job.settings.straight_within_deg, job.adapt_straight);
        let straight_within_deg = within_deg.map_err(|problem| Error::input(name, problem))?;
        let settings = Settings { straight_within_deg, ..job.settings };
        let (mut racing, mut notes) = (None, Vec::new());
        match (licence(&description), job.laps.mode) {
            (_, LapMode::Off | LapMode::Saved) => {}
            (Ok(version), _) => {
                racing = Some(Racing::new(job.laps.plan(version, &params, worlds)?, &setup, &description))
            }
            (Err(problem), LapMode::Required) => return Err(Error::input(name, problem)),
            (Err(problem), LapMode::IfPossible) => notes.push(format!("There are no laps: {problem}.")),
        }
        let previous = previous.and_then(|previous| previous.stills);
        let stills = job.stills.then(|| Stills::new(job, (setup.clone(), settings), folder, previous)).transpose()?;
        Ok(Self { setup, params, description, stills, racing, notes })
    }

    /// For the saved laps of `race`, with no way to drive more.
    pub fn read_back(&self, race: &Race) -> Racing {
        Racing::new(Plan { race: race.clone(), courses: Vec::new(), notes: Vec::new() }, &self.setup, &self.description)
    }

    /// Whether running a checkpoint in `round` would add anything. Still frames go with the heats.
    pub fn is_due(
        &self,
        (job, folder): (&Job, &ResultsFolder),
        (name, fingerprint): (&str, &str),
        round: Round,
    ) -> bool {
        self.racing.as_ref().is_some_and(|racing| racing.is_due(folder, fingerprint, round))
            || self.stills_in(round).is_some_and(|stills| !stills.is_done(job, name, fingerprint))
    }

    fn stills_in(&self, round: Round) -> Option<&Stills> {
        self.stills.as_ref().filter(|_| round == Round::Heats)
    }

    pub fn drives(&self) -> bool {
        self.racing.as_ref().is_some_and(|racing| !racing.courses.is_empty())
    }

    /// How many frames one checkpoint's round is worth.
    pub fn work(&self, round: Round) -> usize {
        let laps = self.racing.as_ref().filter(|_| self.drives()).map_or(0, Racing::work);
        laps + self.stills_in(round).map_or(0, Stills::work)
    }

    pub fn evaluate(
        &self,
        (job, folder): (&Job, &ResultsFolder),
        model: &Model,
        (round, threads): (Round, usize),
        observer: &dyn Observer,
    ) -> Result<()> {
        let (theirs, ours) = (Setup::of(model), &self.setup);
        if (&theirs.spec, &theirs.wiring, &theirs.assumptions) != (&ours.spec, &ours.wiring, &ours.assumptions) {
            return Err(
                model.blame("has other inputs or actions than the rest of the run; score it from a folder of its own")
            );
        }
        if let Some(stills) = self.stills_in(round) {
            stills.evaluate(job, model, threads, observer)?;
        }
        if let Some(racing) = &self.racing {
            racing.drive((job, folder), model, (round, threads), observer)?;
        }
        folder.save_weights(&model.fingerprint, &model.graph.weight_sample())
    }
}
