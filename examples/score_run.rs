//! Scores a run from Rust, and prints each checkpoint's scores and the verdict.
//!
//!     cargo run --release --example score_run -- testdata/example-run labels/eval.csv

use std::path::Path;

use anyhow::{Context, Result, bail};
use drceval::frames::Labels;
use drceval::output::{score_text, verdict};
use drceval::run::{Job, ResultsFolder, Session, Silent};
use drceval::source::{S3Options, Source};

fn main() -> Result<()> {
    let [_, model, labels] = &std::env::args().collect::<Vec<_>>()[..] else { bail!("usage: score_run MODEL LABELS") };
    let source = Source::open(Path::new(model), &S3Options::default())?;
    let results = tempfile::tempdir()?;
    let mut session = Session::new(Job::new(Labels::read(Path::new(labels))?), ResultsFolder::open(results.path())?);

    let outcome = session.score(&source, &source.find_run()?, &Silent)?;
    for (_, error) in &outcome.failed {
        eprintln!("{error}");
    }
    let summary = outcome.summary.context("no checkpoint could be scored")?;
    for row in &summary.checkpoints {
        println!(
            "{}: confidence {}, accuracy {}",
            row.checkpoint,
            score_text(row.scores.confidence),
            score_text(row.scores.accuracy)
        );
    }
    println!("{}", verdict::sentences(&summary).join("\n"));
    Ok(())
}
