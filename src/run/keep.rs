//! Decides which checkpoints to keep, since the one that turns out best has usually been deleted by then.
//!
//! A copy goes only when enough others, which are kept and at least as whole, are clearly ahead of it in the ranking
//! that it was kept for.

use std::collections::{HashMap, HashSet};
use std::path::{Path, PathBuf};

use super::conclude::Findings;
use super::copy::{Companions, lock};
use super::evaluate::{Located, Trials};
use super::identify::Look;
use super::{Observer, Outcome, Session};
use crate::metrics::summary::Summary;
use crate::metrics::times::Times;
use crate::race::{NEGLIGIBLE, Schedule, Sheet, Standings};
use crate::results::store::Store;
use crate::results::{SavedRun, names};
use crate::{Error, Result, files};

const TRAINERS_BEST: &str = "the trainer's best";
const NOT_JUDGED: &str = "its run has not been shown";
/// Near-equals that have each driven this many laps and still not parted are ranked as they stand.
const MOST_LAPS: usize = 256;

/// Which checkpoints a watch keeps copies of.
#[derive(Clone, Debug, Default)]
pub struct Keep {
    /// How many of the best go into the results folder's `best/`. Up to as many again stay while they are too close
    /// to call.
    pub best: usize,
    /// Where all of them go.
    pub all: Option<PathBuf>,
}

/// What a checkpoint that leads this summary is kept for.
fn ranking_of(summary: &Summary) -> String {
    let frames = (&summary.frames.id, summary.settings.straight_within_deg);
    let basis =
        summary.race.as_ref().map_or_else(|| format!("frames {:016x}", files::digest(&frames)), |race| race.id());
    format!("{basis}, of {} with actions {:016x}", summary.run.id, files::digest(&summary.run.description))
}

impl Store {
    /// How many of `ahead` could stand in for the checkpoint `id`.
    fn stand_ins<'a>(&mut self, id: &str, ahead: impl Iterator<Item = &'a String>) -> usize {
        let is_whole = self.has_ckpt(id);
        ahead.filter(|other| !is_whole || self.has_ckpt(other)).count()
    }

    fn has_reason(&self, id: &str, reason: &str) -> bool {
        self.kept.get(id).is_some_and(|kept| kept.reasons.contains_key(reason))
    }
}

impl Session {
    /// Makes sure that the store has a checkpoint, from the source if need be. Whether it has.
    fn fetch(&self, one: &Located, companions: Option<&Companions>) -> Result<bool> {
        let store = &self.folder.store;
        let (id, is_kept) = (one.saved.id(), lock(store).network(&one.saved.id()).is_some());
        let Some(((look, checkpoint), companions)) = one.listed.zip(companions) else { return Ok(is_kept) };
        if is_kept {
            let is_whole = lock(store).has_ckpt(&id);
            return if is_whole { Ok(true) } else { companions.top_up(store, checkpoint, &id).map(|_| true) };
        }
        match look.load(checkpoint).map_err(Error::unless_fatal) {
            Ok(model) if model.fingerprint == one.saved.fingerprint => {
                companions.copy(store, checkpoint, model, false).map(|_| true)
            }
            Err(Err(fatal)) => Err(fatal),
            _ => Ok(false),
        }
    }

    /// Moves another run's checkpoints out of `best/`, to lie with that run's results.
    pub(super) fn clear_best(&self, look: Option<&Look>, run: &SavedRun, outcome: &mut Outcome) -> Result<()> {
        let store = &mut *lock(&self.folder.store);
        let (best, earlier) =
            (store.results.join(names::BEST), files::resolve(&self.folder.next_earlier()).join(names::BEST));
        let ours: HashSet<String> = run.checkpoints.iter().map(|saved| saved.id()).collect();
        let others =
            Vec::from_iter(store.kept.keys().filter(|id| !ours.contains(*id) && store.shows(id, &best)).cloned());
        let is_being_scored =
            look.and_then(|look| look.source.local_folder()).is_some_and(|folder| folder.starts_with(&best));
        if others.is_empty() || is_being_scored {
            return Ok(());
        }
        for id in others {
            store.hold(&id)?;
            store.show(&id, &earlier, &mut |_, _| true)?;
            store.hide(&id, names::BEST);
        }
        outcome.notes.push(format!("Another run's best checkpoints were moved to {}.", earlier.display()));
        store.save()
    }

    /// Judges each copy by the summary's ranking, and brings `best/` and the folder for all of them up to date.
    pub(super) fn keep_copies(
        &self,
        look: Option<&Look>,
        findings: &Findings,
        summary: &Summary,
        outcome: &mut Outcome,
    ) -> Result<()> {
        let (store, most, field) = (&self.folder.store, self.job.keep.best, &findings.field);
        let companions = look.map(|look| Companions::new(look.source, look.run));
        let fetch = |one: &Located| self.fetch(one, companions.as_ref());
        let places: HashMap<&String, usize> = field.iter().map(|one| &one.saved.name).zip(0..).collect();
        let times = |at: usize| findings.race.as_ref().map(|(_, sheets)| &sheets[at].times);
        let (reason, mut kept) = (ranking_of(summary), Vec::<(usize, String)>::new());
        for at in summary.ranking.iter().filter_map(|name| places.get(name).copied()) {
            let (one, id) = (&field[at], field[at].saved.id());
            let can_be_judged = |(_, sheets): &(_, Vec<Sheet>)| sheets[at].is_present() && sheets[at].times.laps() > 0;
            if !one.is_available() || !findings.race.as_ref().is_none_or(can_be_judged) {
                continue;
            }
            let (was_waiting, kept_for) = match lock(store).kept.get_mut(&id) {
                Some(copy) => (
                    copy.waiting.take().is_some() | copy.reasons.remove(NOT_JUDGED).is_some(),
                    copy.reasons.get(&reason).copied(),
                ),
                None => (false, None),
            };
            // Frames give the same scores every time, so there any lead is clear.
            let leads = |(theirs, ours): (&Times, &Times)| {
                theirs.lead_over(ours).is_clear() || ours.is_hopeless_against(theirs.mean())
            };
            let is_clear = |other: usize| times(other).zip(times(at)).is_none_or(leads);
            let is_new = was_waiting || outcome.newcomers.contains(&one.saved.fingerprint);
            let needed = most.max(kept_for.unwrap_or(0));
            let ahead = kept.iter().filter(|(other, _)| is_clear(*other)).map(|(_, id)| id);
            let stays =
                (is_new || kept_for.is_some() || kept.len() < most) && lock(store).stand_ins(&id, ahead) < needed;
            if stays && fetch(one)? {
                lock(store).kept.entry(id.clone()).and_modify(|copy| _ = copy.reasons.insert(reason.clone(), needed));
                kept.push((at, id));
            } else {
                lock(store).kept.entry(id).and_modify(|copy| _ = copy.reasons.remove(&reason));
            }
        }

        let trainers =
            field.iter().find(|one| one.saved.step.is_some() && one.saved.step == summary.run.trainer_best_step);
        if let Some(chosen) = trainers
            && most > 0
            && fetch(chosen)?
        {
            let store = &mut *lock(store);
            for one in field {
                store.kept.entry(one.saved.id()).and_modify(|copy| _ = copy.reasons.remove(TRAINERS_BEST));
            }
            store.kept.entry(chosen.saved.id()).and_modify(|copy| _ = copy.reasons.insert(TRAINERS_BEST.into(), 0));
        }
        if let Some(root) = self.job.keep.all.as_deref().map(files::resolve) {
            for one in field.iter().filter(|one| one.is_available()) {
                let is_shown = lock(store).shows(&one.saved.id(), &root);
                if !is_shown {
                    fetch(one)?;
                }
            }
            self.show_all(&root)?;
        }
        let runs = self.folder.runs();
        let others = runs[..runs.len() - 1]
            .iter()
            .flat_map(|run| &run.checkpoints)
            .filter(|saved| field.iter().all(|one| one.saved.id() != saved.id()));
        for saved in others {
            if let Some(copy) = lock(store).kept.get_mut(&saved.id())
                && copy.waiting.take().is_some()
            {
                copy.reasons.insert(NOT_JUDGED.into(), 0);
            }
        }
        self.tidy(field, outcome)
    }

    /// Shows every run's copies in the folder for all of them. A folder with another run's files is passed over.
    fn show_all(&self, root: &Path) -> Result<()> {
        let store = &mut *lock(&self.folder.store);
        let shown_run = self.folder.runs().last().map(|run| &run.id);
        for run in self.folder.runs() {
            let mut verdicts = HashMap::new();
            let mut usable = |store: &Store, folder: &Path| {
                *verdicts.entry(folder.to_owned()).or_insert_with(|| !store.holds_another_run(folder, run))
            };
            for id in run.checkpoints.iter().map(|saved| saved.id()) {
                let is_wanted =
                    Some(&run.id) == shown_run || store.kept.get(&id).is_some_and(|kept| kept.waiting.is_some());
                if is_wanted && store.network(&id).is_some() {
                    store.show(&id, root, &mut usable)?;
                }
            }
        }
        Ok(())
    }

    /// Shows in `best/` the copies that are kept for something, and lets go of the rest.
    fn tidy(&self, field: &[Located], outcome: &mut Outcome) -> Result<()> {
        let store = &mut *lock(&self.folder.store);
        let (best, mut idle) = (store.results.join(names::BEST), Vec::new());
        for (one, id) in field.iter().map(|one| (one, one.saved.id())) {
            outcome.notes.extend(store.mend(&id)?);
            match store.kept.get(&id) {
                Some(kept) if !kept.reasons.is_empty() => {
                    store.hold(&id)?;
                    store.show(&id, &best, &mut |_, _| true)?;
                    store.hide(&id, names::EARLIER);
                }
                Some(kept) if kept.waiting.is_none() => idle.push((one, id)),
                _ => {}
            }
        }
        store.save()?;
        for (one, id) in idle {
            store.release(&id);
            // The race and the tables were for a field that had it.
            outcome.is_outdated |= one.path.is_some() && one.listed.is_none() && store.network(&id).is_none();
        }
        store.save()
    }

    /// While more than twice the number asked for are too close to call, races them with twice the laps each time.
    /// One that can't be over 1% faster than enough others goes. These laps are not the race's, and are in no table.
    pub(super) fn thin_out(
        &self,
        findings: &Findings,
        summary: &Summary,
        observer: &dyn Observer,
        outcome: &mut Outcome,
    ) -> Result<()> {
        let (store, reason, Some((plan, raced))) = (&self.folder.store, ranking_of(summary), &findings.race) else {
            return Ok(());
        };
        let leaders = &summary.ranking[..self.job.keep.best.min(summary.ranking.len())];
        let mut held = Vec::from_iter(
            findings.field.iter().filter(|one| one.is_available() && lock(store).has_reason(&one.saved.id(), &reason)),
        );
        let needed = held
            .iter()
            .filter_map(|one| lock(store).kept.get(&one.saved.id())?.reasons.get(&reason).copied())
            .max()
            .unwrap_or(0);
        let mut schedule = Schedule { gives_up: false, budget: Some(0), ..plan.schedule };
        while held.len() > 2 * needed {
            let is_held = |(one, _): &(&Located, _)| held.iter().any(|other| other.saved == one.saved);
            let speeds =
                findings.field.iter().zip(raced).filter(is_held).map(|(_, sheet)| sheet.rules().speed).collect();
            let (sheets, _) = self.race(&held, &findings.setup, plan, Some(Trials { schedule, speeds }), observer)?;
            let times: Vec<Option<&Times>> =
                sheets.iter().map(|sheet| (sheet.times.trials() == schedule.starts).then_some(&sheet.times)).collect();
            let is_last = schedule.starts * plan.scenarios.len() * plan.race.format.laps() >= MOST_LAPS;
            let (mut stay, mut go) = (Vec::<(&Times, String)>::new(), HashSet::new());
            for (at, ours) in Standings::of(&times).order.into_iter().filter_map(|at| Some((at, times[at]?))) {
                let (id, store) = (held[at].saved.id(), &mut *lock(store));
                let is_as_good = |theirs: &Times| theirs.lead_over(ours).is_clear_with(NEGLIGIBLE * theirs.mean());
                let is_beaten = store
                    .stand_ins(&id, stay.iter().filter(|(theirs, _)| is_as_good(theirs)).map(|(_, id)| id))
                    >= needed
                    || is_last && store.stand_ins(&id, stay.iter().map(|(_, id)| id)) >= 2 * needed;
                if is_beaten && !leaders.contains(&held[at].saved.name) {
                    store.kept.entry(id.clone()).and_modify(|copy| _ = copy.reasons.remove(&reason));
                    go.insert(id);
                } else {
                    stay.push((ours, id));
                }
            }
            held.retain(|one| !go.contains(&one.saved.id()));
            self.tidy(&findings.field, outcome)?;
            if is_last || observer.stopped() {
                break;
            }
            schedule.starts *= 2;
        }
        Ok(())
    }
}
