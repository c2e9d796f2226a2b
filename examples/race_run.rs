//! Races a run's checkpoints from Rust, with no frames and no results folder.
//!
//!     cargo run --release --example race_run -- testdata/example-run

use anyhow::{Context, Result};
use drceval::run::{LapOptions, League, Silent};
use drceval::source::{S3Options, Source};

fn main() -> Result<()> {
    let folder = std::env::args().nth(1).context("usage: race_run MODEL")?;
    let mut league = League::default();
    league.enter(Source::open(folder.as_ref(), &S3Options::default())?, None)?;
    let sheets = league.race(&LapOptions::default(), &Silent)?;
    for (entrant, sheet) in league.entrants.iter().zip(&sheets) {
        let clean = sheet.laps().filter(|(_, lap)| lap.is_clean()).count();
        println!("{}: {:.2} s, {clean} of {} laps clean", entrant.name, sheet.times.mean(), sheet.times.laps());
    }
    Ok(())
}
