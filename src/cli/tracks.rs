use anyhow::{Context, Result, ensure};

use super::race_options::WorldsOption;
use super::terminal;
use crate::output::table;
use crate::sim::builtin::LOOKS;
use crate::sim::world::{Track, fetch};

/// List the tracks that can be driven, or download an official one
#[derive(clap::Args)]
#[command(after_help = "Examples:\n  drceval tracks\n  drceval tracks fetch reinvent_base")]
pub(super) struct Args {
    #[command(subcommand)]
    command: Option<Command>,
    #[command(flatten)]
    worlds: WorldsOption,
}

#[derive(clap::Subcommand)]
enum Command {
    /// Download official worlds, boxes or the bot into your cache
    Fetch {
        /// As DR_WORLD_NAME spells them, or bot_car, deepracer_box_obstacle or amazon_box_obstacle
        #[arg(required = true, value_name = "NAME")]
        names: Vec<String>,
        /// The address of a folder with worlds/, models/, meshes/ and routes/ [default: the simulator's repository]
        #[arg(long, value_name = "URL")]
        from: Option<String>,
    },
}

pub(super) fn run(args: Args) -> Result<()> {
    match args.command {
        Some(Command::Fetch { names, from }) => fetch_all(&names, from.as_deref().unwrap_or(fetch::OFFICIAL_URL)),
        None => list(&args.worlds.catalogue()?.at_hand()),
    }
}

fn fetch_all(names: &[String], from: &str) -> Result<()> {
    let names: Vec<String> = names.iter().map(|name| fetch::proper_name(name, from)).collect::<Result<_, _>>()?;
    let cache = fetch::cache().context("there is no cache folder to download into; set HOME or XDG_CACHE_HOME")?;
    terminal::paragraphs(&[fetch::LICENCE.into()])?;
    let mut failed = Vec::new();
    for name in &names {
        terminal::note(format_args!("Fetching {name} from {from}"));
        let progress = |file: &str, bytes: usize| terminal::note(format_args!("{:5.1} MB  {file}", bytes as f64 / 1e6));
        match fetch::fetch(name, from, &cache, &progress).map_err(terminal::error) {
            Ok(folder) => terminal::print(format_args!("Fetched {name}: {}", folder.display()))?,
            Err(()) => failed.push(name.as_str()),
        }
    }
    ensure!(failed.is_empty(), "could not fetch {}", failed.join(", "));
    Ok(())
}

fn list(worlds: &[Track]) -> Result<()> {
    let sizes = |title: &str, tracks: &[Track]| {
        let line = |track: &Track| {
            let sizes = track
                .route()
                .map(|route| [format!("{:.1} m", route.centre.length()), format!("{:.2} m", route.width())]);
            [&[track.name.clone()][..], &sizes.unwrap_or(["no route".into(), String::new()])].concat()
        };
        terminal::print(table::aligned([title, "length", "width"].map(String::from).into(), tracks.iter().map(line)))
    };
    sizes("built-in track", &Track::builtin())?;
    let looks = LOOKS.map(|look| look.name).join(", ");
    terminal::paragraphs(&[format!("Add a look to any of them, as in bean-carpet: {looks}."), String::new()])?;
    if !worlds.is_empty() {
        sizes("official world", worlds)?;
    }
    terminal::print("Download an official world with: drceval tracks fetch NAME")
}
