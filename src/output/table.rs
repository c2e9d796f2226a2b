//! A table of scores that fits on one screen.

use std::collections::BTreeSet;

use comfy_table::{CellAlignment, Table, presets};

use super::{printable, score_text};
use crate::metrics::summary::{Row, Summary};
use crate::metrics::{Ranking, Scores};

const MAX_ROWS: usize = 8;

/// Right-aligned columns without rules, the first of them left-aligned.
pub fn aligned(header: Vec<String>, rows: impl IntoIterator<Item = Vec<String>>) -> String {
    let mut table = Table::new();
    table.load_style(presets::NOTHING).set_header(header).add_rows(rows);
    for (at, column) in table.column_iter_mut().enumerate() {
        column.set_padding((if at == 0 { 0 } else { 2 }, 0));
        column.set_cell_alignment(if at == 0 { CellAlignment::Left } else { CellAlignment::Right });
    }
    table.trim_fmt()
}

/// Of a long run it shows both ends, the crossover, whatever is in `fresh` if that is one name, and the best.
pub fn scores(summary: &Summary, fresh: &[String]) -> String {
    let rows = &summary.checkpoints;
    let ranked = Ranking::of(rows).order;
    let crossover = rows.iter().position(|row| row.step.is_some() && row.step == summary.crossover.step);
    let named = rows.iter().position(|row| fresh == [row.checkpoint.clone()]);
    let mut shown = BTreeSet::new();
    for at in [0, rows.len().saturating_sub(1)].into_iter().chain(crossover).chain(named).chain(ranked) {
        if shown.len() < MAX_ROWS && at < rows.len() {
            shown.insert(at);
        }
    }

    type Column = (&'static str, fn(&Scores) -> Option<String>);
    let all: [Column; 8] = [
        ("confidence", |scores| Some(score_text(scores.confidence))),
        ("accuracy", |scores| scores.accuracy.map(|_| score_text(scores.accuracy))),
        ("balanced", |scores| scores.balanced_accuracy.map(|_| score_text(scores.balanced_accuracy))),
        ("wrong way", |scores| scores.wrong_way.map(|_| score_text(scores.wrong_way))),
        ("loss", |scores| scores.accelerate_loss.map(|_| score_text(scores.loss))),
        ("holds", |scores| scores.stress_consistency.map(|share| format!("{share:.2}"))),
        ("mirror", |scores| scores.mirror_consistency.map(|share| format!("{share:.2}"))),
        ("L/S/R %", |scores| {
            Some(format!(
                "{:.0}/{:.0}/{:.0}",
                scores.share_left? * 100.0,
                scores.share_straight? * 100.0,
                scores.share_right? * 100.0
            ))
        }),
    ];
    let columns: Vec<&Column> =
        all.iter().filter(|(_, cell)| rows.iter().any(|row| cell(&row.scores).is_some())).collect();
    let line = |row: &Row| {
        let picked =
            rows.len() > 1 && summary.recommended.as_ref().is_some_and(|pick| pick.checkpoint == row.checkpoint);
        let name = format!("{}{}", printable(&row.checkpoint), if picked { " *" } else { "" });
        std::iter::once(name).chain(columns.iter().map(|(_, cell)| cell(&row.scores).unwrap_or("–".into()))).collect()
    };
    let header = std::iter::once("checkpoint").chain(columns.iter().map(|column| column.0)).map(String::from).collect();
    let table = aligned(header, shown.iter().map(|&at| line(&rows[at])));
    match rows.len() - shown.len() {
        0 => table,
        more => format!("{table}\n… and {more} more in scores.csv"),
    }
}
