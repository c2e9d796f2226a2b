//! Renders labelled frames of one look, from poses that the built-in set does not use.
//!
//!     cargo run --release --example render_look -- reinvent 600 frames

use std::fmt::Write;
use std::path::PathBuf;

use anyhow::{Context, Result, bail};
use drceval::frames::builtin::shot;
use drceval::frames::render::{Camera, LOOKS};
use drceval::policy::{Axis, Level};
use rand::SeedableRng;
use rand_chacha::ChaCha8Rng;

fn main() -> Result<()> {
    let [_, look, count, out] = &std::env::args().collect::<Vec<_>>()[..] else {
        bail!("usage: render_look LOOK COUNT DIR")
    };
    let look = LOOKS.into_iter().find(|known| known.name == look).context("no such look")?;
    let out = PathBuf::from(out);
    std::fs::create_dir(&out).context("DIR must be a new folder")?;

    let (mut rng, mut labels) = (ChaCha8Rng::seed_from_u64(u64::MAX), String::from("image,label\n"));
    for (number, direction) in Level::ALL.into_iter().cycle().take(count.parse()?).enumerate() {
        let (scene, car) = shot(look, direction, &mut rng);
        scene.render(&Camera::SIMULATOR, car).save(out.join(format!("{number}.png")))?;
        writeln!(labels, "{number}.png,{}", Axis::Steer.name(direction))?;
    }
    Ok(std::fs::write(out.join("eval.csv"), labels)?)
}
