//! Decides which run each checkpoint belongs to, so that two runs never share a curve.
//!
//! Weights show which checkpoints grew from one random start. That leaves clones of one parent, which are told apart
//! by their fingerprints, steps and file times, and by the way that their weights have moved. Where none of that
//! decides, the runs are kept apart. docs/reference.md gives the rules.

use std::collections::HashMap;
use std::path::Path;

use twox_hash::XxHash3_64;

use super::ledger::{Ledger, SavedCheckpoint, SavedRun};
use crate::error::count;
use crate::model::Setup;
use crate::model::graph::WeightSample;
use crate::{Error, Result};

/// By fingerprint.
pub(super) type WeightSamples = HashMap<String, WeightSample>;

/// What one look at a source has shown.
pub(crate) struct Listing {
    pub name: String,
    pub location: String,
    pub places: Vec<String>,
    pub description_identity: String,
    pub description_written_ns: u64,
    pub listed_until_ns: u64,
    /// The place was seen empty since it was last scored.
    pub wiped: bool,
    /// It is a folder of kept copies, which says nothing of where the run lives.
    pub is_copy: bool,
    /// Those whose contents are known, by step, each with the stamp that it has now.
    pub checkpoints: Vec<SavedCheckpoint>,
    /// The name of the checkpoint that was asked for, if only one was.
    pub named: Option<String>,
}

#[derive(Clone, Copy, PartialEq)]
enum Relation {
    Same,
    Other,
    Undecided,
}

/// Judges by their weights how checkpoints are related.
struct Kinship<'a>(&'a WeightSamples);

impl Kinship<'_> {
    fn pair(&self, a: &SavedCheckpoint, b: &SavedCheckpoint) -> Option<(&WeightSample, &WeightSample)> {
        self.0.get(&a.fingerprint).zip(self.0.get(&b.fingerprint))
    }

    fn alike(&self, a: &SavedCheckpoint, b: &SavedCheckpoint) -> Option<bool> {
        self.pair(a, b).and_then(|(a, b)| a.is_alike(b))
    }

    fn distance(&self, a: &SavedCheckpoint, b: &SavedCheckpoint) -> Option<f64> {
        self.pair(a, b).map(|(a, b)| a.distance(b))
    }

    /// One network in two file formats.
    fn twins(&self, a: &SavedCheckpoint, b: &SavedCheckpoint) -> bool {
        Path::new(&a.name).extension() != Path::new(&b.name).extension()
            && self.pair(a, b).is_some_and(|(a, b)| a.is_same(b))
    }

    /// Whether `later` left the run before its newest checkpoint. Squared distances add up along a run, so a
    /// continuation is nearest to the newest, and a branch is nearer to where it forked by the stretch between them.
    fn branches_off(&self, run: &SavedRun, later: &SavedCheckpoint) -> bool {
        let nearer = || {
            let newest = run.checkpoints.last()?;
            let distances = run.checkpoints.iter().filter_map(|saved| Some((self.distance(later, saved)?, saved)));
            let (least, nearest) = distances.min_by(|a, b| a.0.total_cmp(&b.0))?;
            Some(self.distance(later, newest)? - least > 0.5 * self.distance(nearest, newest)?)
        };
        nearer().unwrap_or(false)
    }

    /// Whether the weights lie between those of the saved steps on either side.
    fn fills_gap(&self, run: &SavedRun, checkpoint: &SavedCheckpoint) -> bool {
        let (before, after) = run.checkpoints.split_at(run.checkpoints.partition_point(|at| at.step < checkpoint.step));
        let fits = || {
            let (before, after) = (before.last()?, after.first()?);
            let farther = self.distance(checkpoint, before)?.max(self.distance(checkpoint, after)?);
            Some(farther <= 1.5 * self.distance(before, after)?)
        };
        fits().unwrap_or(false)
    }

    /// Whether `c` and `d` are older files than `a` and `b`, and the weights leap between the two pairs.
    /// Time alone shows nothing, because copying a folder shuffles it.
    fn is_seam(&self, [a, b, c, d]: [&SavedCheckpoint; 4]) -> bool {
        let leaps = || {
            let steps = |x: &SavedCheckpoint, y: &SavedCheckpoint| Some((y.step? - x.step?) as f64);
            let (before, across, after) = (self.distance(a, b)?, self.distance(b, c)?, self.distance(c, d)?);
            let usual = (before / steps(a, b)?).max(after / steps(c, d)?);
            Some(across > 2.0 * before.max(after) && across / steps(b, c)? > 2.0 * usual)
        };
        c.written_ns.max(d.written_ns) < a.written_ns.min(b.written_ns) && leaps().unwrap_or(false)
    }

    /// Sorts checkpoints, which are in step order, into those that one run can have written. The oldest come first.
    fn strands<'a>(&self, checkpoints: &[&'a SavedCheckpoint]) -> Vec<Vec<&'a SavedCheckpoint>> {
        let mut families: Vec<Vec<&SavedCheckpoint>> = Vec::new();
        for &checkpoint in checkpoints {
            let fits = |family: &&mut Vec<_>| {
                family.last().is_some_and(|last: &&_| self.alike(last, checkpoint) != Some(false))
            };
            match families.iter_mut().find(fits) {
                Some(family) => family.push(checkpoint),
                None => families.push(vec![checkpoint]),
            }
        }
        let mut strands = Vec::new();
        for mut family in families {
            let seam = family.array_windows().position(|&four| self.is_seam(four)).map(|at| at + 2);
            if let Some(at) = seam.or_else(|| start_of_leftovers(&family)) {
                strands.push(family.split_off(at));
            }
            strands.push(family);
        }
        strands.sort_by_key(|strand| strand.iter().map(|checkpoint| checkpoint.written_ns).max());
        strands
    }

    /// How checkpoints that no saved run has, in step order, stand to `run`.
    fn relate(&self, new: &[&SavedCheckpoint], run: &SavedRun, listing: &Listing) -> Relation {
        let (Some(first), Some(newest)) = (run.checkpoints.first(), run.checkpoints.last()) else {
            return Relation::Other;
        };
        let mut saved: Vec<&SavedCheckpoint> = run.checkpoints.iter().collect();
        saved.sort_by_key(|saved| saved.step.unwrap_or(0).abs_diff(new[0].step.unwrap_or(0)));
        let alike = saved.iter().find_map(|saved| self.alike(saved, new[0]));
        let clashes = |listed: &SavedCheckpoint| {
            run.at(listed.step).is_some_and(|old| old.fingerprint != listed.fingerprint && !self.twins(old, listed))
        };
        if alike == Some(false) || new[0].step.is_none() != first.step.is_none() || new.iter().any(|new| clashes(new)) {
            return Relation::Other;
        }

        // Checkpoints that both have, and whether each is still the very file that was scored.
        let twins = new.iter().filter_map(|listed| Some((run.at(listed.step)?.step, false)));
        let witness = |listed: &SavedCheckpoint| {
            let saved = run.find(listed)?;
            Some((saved.step, listed.stamps.iter().any(|stamp| saved.stamps.contains(stamp))))
        };
        let witnesses: Vec<(Option<u64>, bool)> = listing.checkpoints.iter().filter_map(witness).chain(twins).collect();
        let here = listing.places.iter().any(|place| run.places.contains(place));
        if alike.is_none() && witnesses.is_empty() {
            return if here { Relation::Undecided } else { Relation::Other };
        }
        // It has gone another way at a step that an earlier look put in another run.
        if listing.checkpoints.iter().any(|listed| clashes(listed) && listed.step < new[0].step) {
            return Relation::Other;
        }
        let same_folder = match listing.description_identity.is_empty() || run.description_identity.is_empty() {
            true => here && listing.description_written_ns <= run.listed_until_ns,
            false => listing.description_identity == run.description_identity,
        };
        let undisturbed = !listing.wiped && (same_folder || witnesses.iter().any(|&(_, untouched)| untouched));

        let fits_earlier = |checkpoint: &SavedCheckpoint| {
            let was_there = undisturbed && checkpoint.written_ns <= run.listed_until_ns;
            let came_along = witnesses.iter().any(|&(step, untouched)| step >= checkpoint.step && !untouched);
            was_there || came_along || self.fills_gap(run, checkpoint)
        };
        let fits_later = |checkpoint: &SavedCheckpoint| {
            // A clone that is started again repeats its first checkpoint exactly, so that one vouches for nothing.
            let vouched = witnesses.iter().any(|&(step, _)| step > first.step);
            let followed = undisturbed && checkpoint.written_ns >= run.listed_until_ns.min(newest.written_ns);
            let beside_newest = witnesses.iter().any(|&(step, _)| step == newest.step);
            let is_next = (beside_newest || followed) && checkpoint.step == newest.step.map(|step| step + 1);
            is_next || ((beside_newest || vouched || followed) && !self.branches_off(run, checkpoint))
        };
        let (earlier, later) = new.split_at(new.partition_point(|checkpoint| checkpoint.step <= newest.step));
        match earlier.iter().all(|earlier| fits_earlier(earlier)) && later.first().is_none_or(|next| fits_later(next)) {
            true => Relation::Same,
            false => Relation::Undecided,
        }
    }
}

/// Where the files of an earlier training begin: at least three in a row, written in order, and long before every
/// one with a lower step. A trainer that starts again in the same folder leaves that behind, and copying does not.
fn start_of_leftovers(checkpoints: &[&SavedCheckpoint]) -> Option<usize> {
    const LONG_NS: u64 = 60_000_000_000;
    let at = 1 + checkpoints.array_windows().position(|[a, b]| b.written_ns + LONG_NS < a.written_ns)?;
    let (lower, higher) = checkpoints.split_at(at);
    let in_a_row = higher.array_windows().any(|[a, _, c]| a.step.map(|step| step + 2) == c.step);
    let ended_ns = higher[higher.len() - 1].written_ns;
    let restarted = lower[at - 1].written_ns > ended_ns + LONG_NS;
    (in_a_row && restarted && higher.is_sorted_by_key(|checkpoint| checkpoint.written_ns)).then_some(at)
}

impl Ledger {
    /// Puts every listed checkpoint in a run, and moves the run to be shown to the end. Returns what to tell the user.
    /// `setup` is that of the checkpoints that have just been read, and is needed if any is new.
    pub(super) fn record(&mut self, listing: &Listing, setup: Option<&Setup>, samples: &WeightSamples) -> Vec<String> {
        let kinship = Kinship(samples);
        let is_new = |listed: &&SavedCheckpoint| self.runs.iter().all(|run| run.find(listed).is_none());
        let new: Vec<&SavedCheckpoint> = listing.checkpoints.iter().filter(is_new).collect();
        let mut extended: Vec<usize> = Vec::new();
        for strand in kinship.strands(&new) {
            let relation = |at: usize| match kinship.relate(&strand, &self.runs[at], listing) {
                Relation::Same if extended.contains(&at) => Relation::Undecided,
                relation => relation,
            };
            let relations: Vec<Relation> = (0..self.runs.len()).map(relation).collect();
            let latest = |wanted| relations.iter().rposition(|&relation| relation == wanted);
            let at = match (latest(Relation::Same), setup) {
                (Some(at), _) => at,
                (None, Some(setup)) => {
                    let may_continue = latest(Relation::Undecided).map(|at| self.runs[at].id.clone());
                    let mut run = self.start_run(strand[0], listing, setup, may_continue);
                    // A clone's own folder may begin with checkpoints that its sibling has too.
                    let inherited = |listed: &&SavedCheckpoint| {
                        listed.step < strand[0].step
                            && !new.contains(listed)
                            && kinship.alike(listed, strand[0]) == Some(true)
                    };
                    listing.checkpoints.iter().filter(inherited).for_each(|listed| run.insert(listed));
                    self.runs.push(run);
                    self.runs.len() - 1
                }
                (None, None) => continue,
            };
            strand.iter().for_each(|checkpoint| self.runs[at].insert(checkpoint));
            extended.push(at);
        }
        for run in &mut self.runs {
            for listed in &listing.checkpoints {
                if run.find(listed).is_some_and(|saved| saved.step == listed.step) {
                    run.insert(listed);
                }
            }
        }
        self.show(listing)
    }

    fn start_run(
        &self,
        first: &SavedCheckpoint,
        listing: &Listing,
        setup: &Setup,
        may_continue: Option<String>,
    ) -> SavedRun {
        let ids: String = self.runs.iter().map(|run| run.id.as_str()).collect();
        let seed = format!("{} {} {ids}", listing.location, first.fingerprint);
        SavedRun {
            id: format!("{:016x}", XxHash3_64::oneshot(seed.as_bytes())),
            name: listing.name.clone(),
            location: listing.location.clone(),
            places: listing.places.iter().cloned().collect(),
            description_identity: listing.description_identity.clone(),
            listed_until_ns: listing.listed_until_ns,
            setup: setup.clone(),
            described: None,
            checkpoints: Vec::new(),
            trainer: Default::default(),
            may_continue,
            settings: Default::default(),
            training: None,
        }
    }

    /// The run to show is that of the checkpoint that was named, or else of the one written last.
    fn show(&mut self, listing: &Listing) -> Vec<String> {
        let listed = || listing.checkpoints.iter();
        let named = listed().find(|listed| Some(&listed.name) == listing.named.as_ref());
        let Some(lead) = named.or(listed().max_by_key(|listed| listed.written_ns)) else { return Vec::new() };
        let shares = |at: &usize| listed().filter(|listed| self.runs[*at].find(listed).is_some()).count();
        let Some(at) = (0..self.runs.len()).filter(|&at| self.runs[at].find(lead).is_some()).max_by_key(shares) else {
            return Vec::new();
        };
        let mut run = self.runs.remove(at);
        if !listing.is_copy && run.find(lead).is_some_and(|saved| saved.step == lead.step) {
            (run.name, run.location) = (listing.name.clone(), listing.location.clone());
            run.places.extend(listing.places.clone());
            (run.description_identity, run.listed_until_ns) =
                (listing.description_identity.clone(), listing.listed_until_ns);
        }
        let others: Vec<&SavedCheckpoint> = listed().filter(|listed| run.find(listed).is_none()).collect();
        let mut notes = Vec::new();
        if let (Some(other), None) = (others.last(), named) {
            notes.push(format!(
                "Left out {} of another run in the same folder, such as {}. Name that file with --model to see its run.",
                count(others.len(), "checkpoint"),
                other.name
            ));
        }
        self.runs.push(run);
        notes
    }

    /// The run that the one being shown may be part of.
    fn possible_parent(&self) -> Option<usize> {
        let wanted = self.runs.last()?.may_continue.as_ref()?;
        self.runs.iter().position(|run| run.id == *wanted)
    }

    /// Says so if the run being shown was kept apart from another only for want of proof.
    pub(super) fn doubt(&self) -> Option<String> {
        let (other, shown) = (&self.runs[self.possible_parent()?], self.runs.last()?);
        if clash(other, shown).is_some() {
            return None;
        }
        Some(format!(
            "These checkpoints may belong with the saved {} of {}, or be another clone of one parent. Nothing shows which, \
             so the two are kept apart. If they are one run, add --same-run.",
            other.checkpoints.last()?.name,
            other.name
        ))
    }

    /// Joins the run being shown to the one that it may be part of, or else to the one shown before it.
    pub(super) fn join(&mut self, shown_before: Option<&str>, samples: &WeightSamples) -> Result<()> {
        let before = self.runs.iter().position(|run| Some(run.id.as_str()) == shown_before);
        let Some(at) = self.possible_parent().or(before).filter(|at| at + 1 < self.runs.len()) else { return Ok(()) };
        let last = self.runs.len() - 1;
        if let Some(name) = clash(&self.runs[at], &self.runs[last]) {
            let problem = format!(
                "its {name} differs from the saved one of {}, so they can't be one run; drop --same-run",
                self.runs[at].name
            );
            return Err(Error::input(&self.runs[last].location, problem));
        }
        let ends = self.runs[at].checkpoints.last().zip(self.runs[last].checkpoints.first());
        if ends.is_some_and(|(theirs, ours)| Kinship(samples).alike(theirs, ours) == Some(false)) {
            let problem =
                format!("its weights have nothing in common with those of {}; drop --same-run", self.runs[at].name);
            return Err(Error::input(&self.runs[last].location, problem));
        }
        let other = self.runs.remove(at);
        let shown = &mut self.runs[last - 1];
        other.checkpoints.iter().for_each(|checkpoint| shown.insert(checkpoint));
        shown.places.extend(other.places);
        (shown.settings, shown.training) = (other.settings, other.training);
        (shown.id, shown.may_continue, shown.trainer) = (other.id, other.may_continue, other.trainer);
        Ok(())
    }
}

/// A checkpoint of `b` that can't be in one table with those of `a`.
fn clash<'a>(a: &SavedRun, b: &'a SavedRun) -> Option<&'a str> {
    let numbered = a.at(None).is_none();
    let clashes = |ours: &&SavedCheckpoint| {
        ours.step.is_some() != numbered || a.at(ours.step).is_some_and(|theirs| theirs.fingerprint != ours.fingerprint)
    };
    b.checkpoints.iter().find(clashes).map(|checkpoint| checkpoint.name.as_str())
}
