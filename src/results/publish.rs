//! Writes the tables and plots that users read, and sets aside those that a new table does not carry on.

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::fs::{self, File};
use std::io::{self, BufWriter, Write};
use std::path::{Path, PathBuf};

use rayon::prelude::*;
use serde::{Deserialize, Serialize};

use super::append::Append;
use super::contents::Contents;
use super::{ResultsFolder, format1, format2, names, read_back, record_file};
use crate::error::count;
use crate::files::{self, Draft, Durability, RESULTS_MARKER};
use crate::metrics::curve::Curve;
use crate::metrics::summary::{Row, RunInfo, Summary};
use crate::output::csv::{self, PredictionRows};
use crate::output::{plot, png};
use crate::policy::Predictions;
use crate::race::Sheet;
use crate::reward::Reward;
use crate::{Error, Result};

const MANIFEST: &str = "published.json";
/// The most checkpoints whose new rows are held in memory.
const MAX_APPENDED: usize = 16;
/// The summary is written first and moved last, since it is what says whose the other files are.
const PUBLISHED: [&str; 14] = [
    names::SUMMARY,
    names::PREDICTIONS,
    names::GROUPS,
    names::STRESS,
    names::PLOT,
    names::STRESS_PLOT,
    names::LAPS,
    names::FINAL,
    names::RESETS,
    names::OBJECTS,
    names::TRACKS,
    names::SPEEDS,
    names::CONDITIONS,
    names::SCORES,
];

/// Everything that the published files are drawn from.
pub(crate) struct Tables<'a> {
    pub summary: &'a Summary,
    /// Equal only if the files would be.
    pub digest: u64,
    pub stills: Option<StillsTables<'a>>,
    /// One for each row, or none.
    pub sheets: &'a [&'a Sheet],
    /// It has been run on all their laps, unless it failed.
    pub reward: Option<&'a Reward>,
    /// Maps, a replay and traces, each with its path.
    pub extras: Vec<(String, Vec<u8>)>,
}

pub(crate) struct StillsTables<'a> {
    pub layout: PredictionRows<'a>,
    pub predictions: &'a (dyn Fn(&Row) -> Result<Predictions> + Sync),
}

/// A file's next contents.
enum Update {
    Whole(Draft),
    /// Rows for the end of `predictions.csv`.
    Appended(Append, Vec<u8>),
}

/// What drceval has written in one folder.
#[derive(Clone, Default, Serialize, Deserialize)]
struct Written {
    digest: u64,
    /// Hashes by file name, the newest last. There are several while a file is being replaced.
    files: BTreeMap<String, Vec<u64>>,
}

#[derive(Default, Serialize, Deserialize)]
pub(super) struct Publisher {
    /// By the folder's path within the results folder.
    folders: BTreeMap<PathBuf, Written>,
    /// Set before `predictions.csv` is added to.
    #[serde(default, rename = "growth")]
    append: Option<Append>,
    /// Of the run's table.
    #[serde(default)]
    pub contents: Option<Contents>,
    /// The hash of the last `predictions.csv`, and a key for each checkpoint in it.
    #[serde(skip)]
    predictions: (u64, Vec<String>),
}

impl Publisher {
    pub(super) fn open(results: &Path) -> Result<Self> {
        let publisher = Self::read(results)?;
        publisher.append.iter().for_each(|append| append.undo_if_torn(&results.join(names::PREDICTIONS)));
        Ok(publisher)
    }

    /// Nothing is written.
    pub(super) fn read(results: &Path) -> Result<Self> {
        let mut publisher: Self =
            record_file::read_json(&results.join(RESULTS_MARKER).join(MANIFEST))?.unwrap_or_default();
        let summary = publisher.folders.get(Path::new("")).and_then(|written| written.files.get(names::SUMMARY));
        let is_ours =
            |hashes: &Vec<u64>| files::hash(&results.join(names::SUMMARY)).is_ok_and(|hash| hashes.contains(&hash));
        // Format 1 has no record of its files at all.
        if publisher.contents.is_none()
            && (summary.is_some_and(is_ours) || publisher.folders.is_empty() && format1::is_old(results))
        {
            publisher.contents = format2::contents(results);
        }
        Ok(publisher)
    }

    fn save(&self, results: &Path) -> Result<()> {
        record_file::write_json(&results.join(RESULTS_MARKER).join(MANIFEST), self)
    }

    /// Records that drceval wrote these files, as they are now.
    pub(super) fn claim(results: &Path, names: &[&str]) -> Result<()> {
        let hashed = names.iter().filter_map(|&name| Some((name.into(), vec![files::hash(&results.join(name)).ok()?])));
        let written = Written { digest: 0, files: hashed.collect() };
        Self { folders: [(PathBuf::new(), written)].into(), ..Self::default() }.save(results)
    }
}

impl ResultsFolder {
    fn is_ours(&self, within: &Path, name: &str) -> bool {
        let hashes = self.publisher.folders.get(within).and_then(|written| written.files.get(name));
        let path = self.path().join(within).join(name);
        hashes.is_some_and(|hashes| files::hash(&path).is_ok_and(|hash| hashes.contains(&hash)))
    }

    /// Whether a watch has written its report, which then has to be kept up to date.
    pub(crate) fn has_report(&self) -> bool {
        self.publisher.folders.get(Path::new("")).is_some_and(|written| written.files.contains_key(names::REPORT))
    }

    /// What the run's table holds.
    pub(crate) fn table(&self) -> Option<&Contents> {
        self.publisher.contents.as_ref()
    }

    /// The summary in the subfolder `within`, if all of its files are there as `digest` would give them.
    pub(crate) fn up_to_date(&self, within: &Path, digest: u64) -> Option<Summary> {
        let (written, folder) = (self.publisher.folders.get(within)?, self.path().join(within));
        let is_newest =
            |(name, hashes): (&String, &Vec<u64>)| files::hash(&folder.join(name)).ok() == hashes.last().copied();
        (written.digest == digest && written.files.iter().all(is_newest))
            .then(|| read_back::read_summary(&folder).ok())?
    }

    /// Writes the files into the subfolder `within`. Returns an error for each that had to be left as it was.
    /// `notes` hears if the old ones are set aside.
    pub(crate) fn publish(&mut self, within: &Path, tables: &Tables, notes: &mut Vec<String>) -> Result<Vec<Error>> {
        let is_main = within == Path::new("");
        match if is_main { self.make_way_for(tables.summary) } else { Ok(None) } {
            Err(blocked @ Error::Blocked { .. }) => return Ok(vec![blocked]),
            moved => notes.extend(moved?),
        }
        let folder = self.path().join(within);
        let old = self.publisher.folders.get(within).cloned().unwrap_or_default();
        // Traces are written only on request, and stay until they are written again.
        let (traces, others): (BTreeMap<_, _>, BTreeMap<_, _>) =
            old.files.clone().into_iter().partition(|(name, _)| name.starts_with(names::TRACES));
        let extras: BTreeSet<&String> = tables.extras.iter().map(|(name, _)| name).chain(others.keys()).collect();
        let extras = extras.into_iter().map(String::as_str).filter(|name| !PUBLISHED.contains(name));
        let all: Vec<&str> =
            PUBLISHED[..1].iter().copied().chain(extras).chain(PUBLISHED[1..].iter().copied()).collect();
        let drafts: Vec<(&str, Option<(Update, u64)>)> =
            all.par_iter().map(|&name| Ok((name, self.draft(&folder, name, tables)?))).collect::<Result<_>>()?;
        let ours: HashSet<&str> = all.into_iter().filter(|name| self.is_ours(within, name)).collect();

        // Both the old and the new contents are ours until the next time.
        let mut written = Written { digest: tables.digest, files: traces };
        for (name, draft) in &drafts {
            let current = old.files.contains_key(*name) && ours.contains(name);
            let before = if current { files::hash(&folder.join(name)).ok() } else { None };
            let hashes: Vec<u64> = before.into_iter().chain(draft.as_ref().map(|(_, hash)| *hash)).collect();
            // A file that can't be read just now may still be ours.
            let unread = files::hash(&folder.join(name)).is_err() && folder.join(name).exists();
            let earlier = if unread { old.files.get(*name).cloned().unwrap_or_default() } else { Vec::new() };
            if !(hashes.is_empty() && earlier.is_empty()) {
                written.files.insert((*name).into(), [earlier, hashes].concat());
            }
        }
        self.publisher.folders.insert(within.into(), written);
        if is_main {
            self.publisher.contents = Some(Contents::of(tables.summary));
        }
        self.publisher.append = drafts.iter().find_map(|(_, draft)| match draft {
            Some((Update::Appended(append, _), _)) => Some(*append),
            _ => None,
        });
        self.publisher.save(self.path())?;

        let mut blocked = Vec::new();
        for (name, draft) in drafts {
            let path = folder.join(name);
            let done = match draft {
                Some(_) if !ours.contains(&name) && name == names::REPORT && path.exists() => {
                    notes.push(format!("{} is not the watch's own, so it is left as it is. Rename it to get one that is kept up to date.", path.display()));
                    Ok(())
                }
                Some(_) if !ours.contains(&name) && path.symlink_metadata().is_ok() => Err(in_the_way(&path)),
                Some((draft, hash)) => {
                    if name == names::PREDICTIONS {
                        self.publisher.predictions = (hash, prediction_keys(tables.summary));
                    }
                    let placed = match draft {
                        Update::Whole(draft) => draft.place(&path),
                        Update::Appended(append, rows) => append.append(&path, &rows),
                    };
                    placed.map_err(|cause| locked(&path, cause))
                }
                None if ours.contains(&name) => fs::remove_file(&path).map_err(|cause| locked(&path, cause)),
                None => Ok(()),
            };
            blocked.extend(done.err());
        }
        Ok(blocked)
    }

    /// A file's new contents and their hash. `None` if the summary has nothing for it.
    fn draft(&self, folder: &Path, name: &str, tables: &Tables) -> Result<Option<(Update, u64)>> {
        let (summary, path) = (tables.summary, folder.join(name));
        let details = || summary.details.iter().map(|saved| &saved.detail);
        let extra = tables.extras.iter().find(|(path, _)| path == name).map(|(_, bytes)| &bytes[..]);
        let wanted = match name {
            names::GROUPS => details().any(|detail| !detail.groups.is_empty()),
            names::STRESS | names::STRESS_PLOT => details().any(|detail| !detail.stress.is_empty()),
            names::PREDICTIONS => tables.stills.is_some(),
            names::LAPS | names::RESETS => summary.race.is_some(),
            names::OBJECTS => summary.race.as_ref().is_some_and(|race| race.traffic.has_objects()),
            names::FINAL => tables.sheets.iter().any(|sheet| !sheet.final_laps().is_empty()),
            names::SPEEDS => summary.details.iter().any(|saved| !saved.speeds.is_empty()),
            names::CONDITIONS => !summary.conditions().is_empty(),
            names::TRACKS => summary.details.iter().any(|saved| !saved.tracks.is_empty()),
            names::SUMMARY | names::SCORES | names::PLOT => true,
            _ => extra.is_some(),
        };
        if !wanted {
            return Ok(None);
        }
        if name == names::PREDICTIONS
            && folder == self.path()
            && let Some(appended) = self.new_predictions(&path, tables)?
        {
            return Ok(Some(appended));
        }
        let fill = |file: &mut BufWriter<&File>| match name {
            names::SUMMARY => file.write_all(summary.to_json().as_bytes()),
            names::PREDICTIONS => write_predictions(file, tables, 0),
            names::GROUPS => csv::details(file, summary, |saved| &saved.detail.groups),
            names::STRESS => csv::details(file, summary, |saved| &saved.detail.stress),
            names::TRACKS => csv::details(file, summary, |saved| &saved.tracks),
            names::SPEEDS => csv::details(file, summary, |saved| &saved.speeds),
            names::CONDITIONS => csv::details(file, summary, |saved| &saved.conditions),
            names::PLOT => file.write_all(&png(&plot::run(&Curve::of_summary(summary), plot::WIDE).image())),
            names::STRESS_PLOT => {
                plot::stress(summary, plot::WIDE).map_or(Ok(()), |figure| file.write_all(&png(&figure.image())))
            }
            names::LAPS => csv::laps(file, summary, tables.reward, tables.sheets.iter().map(|sheet| sheet.all_heats())),
            names::RESETS => csv::resets(file, summary, tables.sheets),
            names::OBJECTS => csv::objects(file, tables.sheets),
            names::FINAL => {
                csv::laps(file, summary, tables.reward, tables.sheets.iter().map(|sheet| sheet.final_laps()))
            }
            names::SCORES => csv::scores(file, summary),
            _ => file.write_all(extra.unwrap_or_default()),
        };
        let draft = Draft::new(&path, if extra.is_some() { Durability::Cached } else { Durability::Synced }, fill)?;
        let hash = files::hash(draft.path()).map_err(|cause| Error::write(&path, cause))?;
        Ok(Some((Update::Whole(draft), hash)))
    }

    /// While a run only grows, so does its largest table, and the rows that it has are not written again.
    fn new_predictions(&self, path: &Path, tables: &Tables) -> Result<Option<(Update, u64)>> {
        let ((hash, keys), mut rows) = (&self.publisher.predictions, Vec::new());
        let all = prediction_keys(tables.summary);
        if keys.is_empty() || !all.starts_with(keys) || all.len() > keys.len() + MAX_APPENDED {
            return Ok(None);
        }
        write_predictions(&mut rows, tables, keys.len()).map_err(|cause| Error::write(path, cause))?;
        Ok(Append::plan(path, *hash, &rows).map(|(append, hash)| (Update::Appended(append, rows), hash)))
    }

    /// The first `earlier/N` with room for the files that are still to be moved. A move that was cut short resumes.
    pub(crate) fn next_earlier(&self) -> PathBuf {
        let folder = |number: u64| self.path().join(names::EARLIER).join(number.to_string());
        let is_free = |folder: &PathBuf| {
            let taken = |name: &str| folder.join(name).exists();
            !taken(names::SUMMARY) && !PUBLISHED.iter().any(|name| taken(name) && self.path().join(name).exists())
        };
        (1..).map(folder).find(is_free).unwrap_or_default()
    }

    /// Moves the published files to `earlier/N` unless `new` carries all of their rows on. Says so if it did.
    fn make_way_for(&mut self, new: &Summary) -> Result<Option<String>> {
        let Some(old) = self.table() else { return Ok(None) };
        let (old_id, lost) = (&old.subject.run_id, old.lost_in(new));
        let is_league = old_id == RunInfo::LEAGUE;
        let joined = !is_league && self.runs().iter().all(|run| run.id != *old_id);
        let other_run = *old_id != new.run.id && !joined;
        let in_doubt = self.runs().last().is_some_and(|run| run.may_continue.as_ref() == Some(old_id));
        let reason = if other_run && in_doubt {
            "may be from another run"
        } else if other_run {
            "are from another run"
        } else if let Some(reason) = old.subject.conflict(&Contents::of(new).subject) {
            reason
        } else if is_league && lost > 0 {
            "are for another race"
        } else if lost > 0 {
            "have rows that can't be rebuilt"
        } else {
            return Ok(None);
        };

        let target = self.next_earlier();
        let written = self.publisher.folders.get(Path::new("")).into_iter().flat_map(|written| written.files.keys());
        let names = written.map(String::as_str).filter(|&name| name != names::SUMMARY).chain([names::SUMMARY]);
        let names: Vec<&str> = names.filter(|name| self.is_ours(Path::new(""), name)).collect();
        if names.is_empty() {
            return Ok(None);
        }
        for name in names {
            let (from, to) = (self.path().join(name), target.join(name));
            fs::create_dir_all(to.parent().unwrap_or(&target)).map_err(|cause| Error::write(&target, cause))?;
            fs::rename(&from, to).map_err(|cause| locked(&from, cause))?;
            let _ = from.ancestors().skip(1).take(name.matches('/').count()).try_for_each(fs::remove_dir);
        }
        self.publisher.folders.remove(Path::new(""));
        let missing = match other_run || is_league || lost == 0 {
            true => String::new(),
            false => {
                format!(" {} in them could not be scored again, and appear only there.", count(lost, "checkpoint"))
            }
        };
        Ok(Some(format!(
            "The results already in {} {reason}, so they were moved to {}.{missing}",
            self.path().display(),
            target.display()
        )))
    }
}

/// From checkpoint number `first` on. The header goes with the very first.
fn write_predictions(file: impl Write, tables: &Tables, first: usize) -> io::Result<()> {
    let (Some(stills), mut table) = (&tables.stills, ::csv::Writer::from_writer(file)) else { return Ok(()) };
    if first == 0 {
        table.write_record(stills.layout.header())?;
    }
    for row in with_stills(tables.summary).skip(first) {
        stills.layout.write(&mut table, &row.checkpoint, &(stills.predictions)(row).map_err(io::Error::other)?)?;
    }
    table.flush()
}

fn with_stills(summary: &Summary) -> impl Iterator<Item = &Row> {
    summary.checkpoints.iter().filter(|row| row.scores.frames > 0)
}

fn prediction_keys(summary: &Summary) -> Vec<String> {
    let shared = (&summary.run.description, &summary.frames.id, summary.settings.straight_within_deg);
    let rows = with_stills(summary).map(|row| format!("{} {} {}", row.checkpoint, row.fingerprint, row.engine));
    let shared = files::digest(&shared);
    rows.map(|row| format!("{shared} {row}")).collect()
}

fn in_the_way(path: &Path) -> Error {
    let cause = match files::hash(path) {
        Err(cause) if path.is_file() => return locked(path, cause),
        _ => "it is not as drceval wrote it, and would be lost; rename it, or choose another folder with --out".into(),
    };
    Error::Blocked { file: path.display().to_string(), cause }
}

fn locked(path: &Path, cause: io::Error) -> Error {
    let cause = format!("it can't be replaced ({cause}); close any program that has it open");
    Error::Blocked { file: path.display().to_string(), cause }
}
