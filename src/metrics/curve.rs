//! A run's scores by step, however they were saved, with any driving results beside them.

use serde::Serialize;

use super::bootstrap::Interval;
use super::correlation::{spearman, spearman_interval};
use super::summary::{Baseline, Race, Row, RunInfo, Summary};
use super::{Crossover, Scores, crossover, rounded};

#[derive(Clone, Debug)]
pub(crate) struct Curve {
    pub name: String,
    /// What it was scored on, in a few words.
    pub caption: String,
    /// Which frames those were, if it is known.
    pub frames_id: Option<String>,
    pub rows: Vec<Row>,
    pub crossover: Crossover,
    pub patience: usize,
    pub baseline: Option<Baseline>,
    /// The recommended row's place.
    pub pick: Option<usize>,
    /// The names of those that can't be told from it.
    pub tied: Vec<String>,
    /// Where its laps were driven, in a few words.
    pub race: Option<String>,
    /// Equal for curves whose times can be compared.
    pub race_terms: Option<String>,
    /// Whether its rows are different models, and not one run's steps.
    pub is_league: bool,
    /// The rows' places, the best first.
    pub ranking: Vec<usize>,
    pub trainer_best_step: Option<u64>,
    pub trainer_last_step: Option<u64>,
    pub driving: Option<Driving>,
}

/// How checkpoints did when they drove.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub(crate) struct Driving {
    /// The name of the column that was used, such as `score` or `lap_time`.
    pub measure: String,
    /// Step, mean and standard deviation, by step.
    #[serde(skip)]
    pub points: Vec<(u64, f64, Option<f64>)>,
    /// Each row that was left out, with the reason.
    pub unmatched: Vec<String>,
    /// How many laps were not finished, and the time that each was given.
    pub unfinished: usize,
    pub unfinished_as: Option<f64>,
}

impl Driving {
    pub(crate) fn notes(&self) -> Vec<String> {
        let charged = self.unfinished_as.map(|time| {
            format!(
                "{} not finished, and each counts as {time:.1} s, twice the slowest.",
                crate::count(self.unfinished, "lap") + if self.unfinished == 1 { " was" } else { " were" }
            )
        });
        let left_out = self.unmatched.iter().map(|row| format!("Left out {row}."));
        [format!("Driving is measured by {}.", self.measure)].into_iter().chain(charged).chain(left_out).collect()
    }
}

#[derive(Clone, Debug, PartialEq, Serialize)]
pub(crate) struct Correlation {
    pub score: &'static str,
    pub checkpoints: usize,
    pub spearman: Option<f64>,
    pub interval: Option<Interval>,
}

/// The crossover of those rows that have a step and both scores.
pub(crate) fn crossover_of(rows: &[Row], patience: usize) -> Crossover {
    let point = |row: &Row| Some((row.step?, row.scores.confidence?, row.scores.accuracy?));
    crossover(&rows.iter().filter_map(point).collect::<Vec<_>>(), patience)
}

/// Whether some of the runs are known to have been scored on other frames than the rest.
pub(crate) fn frames_differ(curves: &[Curve]) -> bool {
    let mut ids = curves.iter().filter_map(|curve| curve.frames_id.as_ref());
    ids.next().is_some_and(|first| ids.any(|id| id != first))
}

impl Curve {
    pub(crate) fn of_rows(name: String, rows: Vec<Row>, patience: usize) -> Self {
        Self {
            name,
            caption: String::new(),
            frames_id: None,
            crossover: crossover_of(&rows, patience),
            patience,
            rows,
            baseline: None,
            pick: None,
            tied: Vec::new(),
            race: None,
            race_terms: None,
            is_league: false,
            ranking: Vec::new(),
            trainer_best_step: None,
            trainer_last_step: None,
            driving: None,
        }
    }

    pub(crate) fn of_summary(summary: &Summary) -> Self {
        let frames = &summary.frames;
        let kind = if frames.path.is_none() { "built-in frame" } else { "frame" };
        let pick = summary.recommended.as_ref().map(|pick| &pick.checkpoint);
        Self {
            caption: if frames.count > 0 { crate::count(frames.count, kind) } else { String::new() },
            frames_id: (frames.count > 0).then(|| frames.id.clone()),
            tied: summary.recommended.iter().flat_map(|pick| pick.tied.clone()).collect(),
            race: summary.race.as_ref().map(Race::describe),
            race_terms: summary.race.as_ref().map(Race::terms),
            is_league: summary.run.id == RunInfo::LEAGUE,
            ranking: summary.order(),
            baseline: summary.baseline.clone(),
            pick: summary.checkpoints.iter().position(|row| Some(&row.checkpoint) == pick),
            trainer_best_step: summary.run.trainer_best_step,
            trainer_last_step: summary.run.trainer_last_step,
            ..Self::of_rows(summary.run.name.clone(), summary.checkpoints.clone(), summary.settings.patience)
        }
    }

    /// Each still-frame score's rank correlation with driving, over the steps that have both.
    pub(crate) fn correlations(&self) -> Vec<Correlation> {
        type Getter = fn(&Scores) -> Option<f64>;
        let scores: [(&str, Getter); 8] = [
            ("balanced_accuracy", |scores| scores.balanced_accuracy),
            ("accuracy", |scores| scores.accuracy),
            ("confidence", |scores| scores.confidence),
            ("wrong_way", |scores| scores.wrong_way),
            ("loss", |scores| scores.loss),
            ("accelerate_accuracy", |scores| scores.accelerate_accuracy),
            ("mirror_consistency", |scores| scores.mirror_consistency),
            ("stress_balanced_accuracy", |scores| scores.stress_balanced_accuracy),
        ];
        let points = self.driving.as_ref().map_or(&[][..], |driving| &driving.points);
        let driven = |row: &Row| Some(points[points.binary_search_by_key(&row.step?, |point| point.0).ok()?].1);
        let correlate = |(score, get): (&'static str, Getter)| {
            let pairs: Vec<(f64, f64)> = self.rows.iter().filter_map(|row| get(&row.scores).zip(driven(row))).collect();
            (!pairs.is_empty()).then(|| Correlation {
                score,
                checkpoints: pairs.len(),
                spearman: spearman(&pairs).map(rounded),
                interval: spearman_interval(&pairs).map(|ends| ends.map(rounded)),
            })
        };
        scores.into_iter().filter_map(correlate).collect()
    }
}
