//! One pass over a run: identify it, plan its race, evaluate, commit and publish, in that order and once each.

use std::collections::HashSet;
use std::path::{Path, PathBuf};
use std::time::Duration;

use super::conclude::Findings;
use super::identify::{Identified, Look};
use super::plan::Plan;
use super::stills::Stills;
use super::{Job, LapMode, Observer, Outcome};
use crate::frames::{Labels, builtin};
use crate::metrics::Settings;
use crate::model::{Description, Descriptions, Setup};
use crate::race::{Worlds, drivable};
use crate::results::location::refuse_misplaced;
use crate::results::{FramesUsed, ResultsFolder, Subject, names};
use crate::reward::Reward;
use crate::source::{Run, RunSettings, Source};
use crate::{Error, Result};

/// What a session has to know when a watch is using it.
pub(super) struct Watching {
    /// How long one pass may spend on a final. The next pass goes on with it.
    pub final_time: Option<Duration>,
    /// The fingerprints of checkpoints that were written during the watch, and never seen before.
    pub arrivals: HashSet<String>,
}

/// Scores runs into one results folder, and publishes its tables and plots.
pub struct Session {
    pub(super) job: Job,
    pub(super) folder: ResultsFolder,
    pub(super) stills: Option<Stills>,
    pub(super) watching: Option<Watching>,
    /// The id of the table's frames, while they are used only because the table has them.
    carried_frames: Option<String>,
    worlds: Worlds,
    pub(super) reward: Option<Reward>,
}

impl Session {
    /// No checkpoint is read until it is asked to score.
    pub fn new(mut job: Job, folder: ResultsFolder) -> Self {
        let mut carried_frames = None;
        if !job.stills
            && let Some(FramesUsed { id, path, settings }) =
                folder.table().and_then(|table| table.subject.frames.clone())
            && let Ok(labels) =
                path.map_or_else(|| Ok(builtin::labels(builtin::FRAMES_PER_LOOK)), |path| Labels::read(path.as_ref()))
        {
            let straight_within_deg = if job.adapt_straight { settings } else { job.settings }.straight_within_deg;
            job = Job { labels, settings: Settings { straight_within_deg, ..settings }, adapt_straight: false, ..job };
            carried_frames = Some(id);
        }
        Self { job, folder, stills: None, watching: None, carried_frames, worlds: Worlds::default(), reward: None }
    }

    /// The results folder.
    pub fn folder(&self) -> &Path {
        self.folder.path()
    }

    /// Adds the checkpoints of `run` to the saved ones. Outputs that are already saved are not worked out again.
    pub fn score(&mut self, source: &Source, run: &Run, observer: &dyn Observer) -> Result<Outcome> {
        if self.job.laps.drives() {
            self.job.laps.named_tracks()?;
        }
        let descriptions = Descriptions::find(source, run, self.job.description.as_ref())?;
        self.pass(&Look::new(source, run, &descriptions, self.job.laps.drives()), observer)
    }

    /// Scores the run that lay in `source`, from its saved outputs and kept copies alone.
    /// `None` if the results folder knows of no run there.
    pub fn score_saved(&mut self, source: &Source, observer: &dyn Observer) -> Result<Option<Outcome>> {
        refuse_misplaced(self.folder.path(), source, &self.job.labels)?;
        let Some(run) = self.identify_gone(source)? else { return Ok(None) };
        let note = format!("No checkpoint is left in {}, so these are its saved ones.", source.location());
        self.complete(None, run, Outcome { notes: vec![note], ..Outcome::default() }, observer).map(Some)
    }

    pub(super) fn pass(&mut self, look: &Look, observer: &dyn Observer) -> Result<Outcome> {
        refuse_misplaced(self.folder.path(), look.source, &self.job.labels)?;
        let mut outcome = Outcome { folder: self.folder.path().into(), ..Outcome::default() };
        match self.identify(look, observer, &mut outcome)? {
            Some(run) => self.complete(Some(look), run, outcome, observer),
            None => Ok(outcome),
        }
    }

    fn complete(
        &mut self,
        look: Option<&Look>,
        run: Identified,
        mut outcome: Outcome,
        observer: &dyn Observer,
    ) -> Result<Outcome> {
        if self.reward.is_none() {
            self.reward = self.job.laps.reward.as_deref().map(Reward::open).transpose()?;
        }
        self.prepare_stills(&run.setup, &run.described_in)?;
        let mut notes = look.map(|look| look.run.notes.clone()).unwrap_or_default();
        let plan = self.plan(look, &run, &mut notes)?;
        let mut field = self.locate(look, &run);
        let side_table = look.and_then(|look| self.side_table(look, &run.setup, plan.as_ref()));
        if let (Some(look), Some(_)) = (look, &side_table) {
            field.retain(|one| one.listed.is_some_and(|(_, file)| look.run.checkpoints.contains(file)));
        }

        self.fill_stills(&mut field, &run.setup, observer, &mut outcome)?;
        let mut race = None;
        if let Some(plan) = plan {
            let (sheets, damaged) = self.race(&Vec::from_iter(&field), &run.setup, &plan, None, observer)?;
            outcome.notes.extend(damaged);
            for (one, error) in
                field.iter().zip(&sheets).filter_map(|(one, sheet)| Some((one, sheet.withdrawn.clone()?)))
            {
                one.report(error, &mut outcome);
            }
            race = Some((plan, sheets));
        }
        let mut findings = Findings { setup: run.setup, field, race, plateau: None, notes, side_table };
        findings.plateau = self.count_plateau(look, &findings, observer, &mut outcome)?;
        if let Some(summary) = self.conclude(look, &mut findings, &mut outcome)? {
            if self.keeps_copies() && findings.side_table.is_none() {
                self.thin_out(&findings, &summary, observer, &mut outcome)?;
            }
            outcome.summary = Some(summary);
        }
        Ok(outcome)
    }

    pub(super) fn keeps_copies(&self) -> bool {
        self.watching.is_some() || self.job.keep.best > 0 || self.job.keep.all.is_some()
    }

    /// Readies the frames for models like these, unless that has been done.
    pub(super) fn prepare_stills(&mut self, setup: &Setup, described_in: &str) -> Result<()> {
        let job = &self.job;
        let within_deg = setup.spec.straight_within(job.settings.straight_within_deg, job.adapt_straight);
        let straight_within_deg = within_deg.map_err(|problem| Error::input(described_in, problem))?;
        if (job.stills || self.carried_frames.is_some()) && self.stills.as_ref().is_none_or(|old| old.setup != *setup) {
            let settings = Settings { straight_within_deg, ..job.settings };
            let stills = Stills::new(job, setup, settings, &self.folder, self.stills.take());
            self.stills = match &self.carried_frames {
                Some(id) => stills.ok().filter(|stills| stills.frames_id == *id),
                None => Some(stills?),
            };
        }
        Ok(())
    }

    /// The shown run's race. `None` if there is none, and `notes` then says why if one was wanted.
    fn plan(&mut self, look: Option<&Look>, run: &Identified, notes: &mut Vec<String>) -> Result<Option<Plan>> {
        let (laps, Some(shown)) = (&self.job.laps, self.folder.shown_mut()) else { return Ok(None) };
        let description = Description::parse(&run.described_in, run.setup.description.as_bytes())?;
        let metadata = match (drivable(&description), laps.mode) {
            (_, LapMode::Off) => return Ok(None),
            (Ok(metadata), _) => metadata,
            (Err(problem), LapMode::Required) => return Err(Error::input(&run.described_in, problem)),
            (Err(problem), LapMode::IfPossible) => {
                notes.push(format!("There are no laps: {problem}."));
                return Ok(None);
            }
        };
        let found = look.map(|look| RunSettings::near(look.source, &look.run.folder)).unwrap_or_default();
        let own = found.or_earlier(shown.settings.clone());
        shown.settings = RunSettings { notes: Vec::new(), ..own.clone() };
        laps.plan(metadata, &own.or(laps.shell.settings(&shown.location)), &mut self.worlds).map(Some)
    }

    /// Where one named checkpoint's results go, if they would otherwise displace its run's table or add a race to it.
    fn side_table(&self, look: &Look, setup: &Setup, plan: Option<&Plan>) -> Option<PathBuf> {
        let (table, shown) = (self.folder.table()?, self.folder.runs().last()?);
        let named = look.source.is_one_checkpoint().then(|| &look.run.checkpoints[0])?;
        let frames = self.stills.as_ref().map(|stills| FramesUsed {
            id: stills.frames_id.clone(),
            path: None,
            settings: stills.settings,
        });
        let description = serde_json::from_str(&setup.description).unwrap_or_default();
        let subject = Subject::new(&shown.id, &description, frames, plan.map(|plan| &plan.race));
        let displaces = table.subject.run_id == shown.id
            && table.rows.iter().any(|row| row.step != named.step)
            && (table.subject.race != subject.race || table.subject.conflict(&subject).is_some());
        displaces.then(|| Path::new(names::SINGLE).join(named.file.key.file_stem().unwrap_or_default()))
    }
}
