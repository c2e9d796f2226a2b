//! Downloads one official world or object into the user's cache. Nothing else in drceval downloads a track.
//!
//! The world is read as it would be for driving, and each file is fetched when it is asked for. So only its own
//! files come, and it is known to be usable before its folder is put in place, which happens in one step.

use std::path::{Path, PathBuf};
use std::time::Duration;

use super::files::{MAX_FILE_BYTES, WorldFiles};
use super::{near_names, npy, official, sdf};
use crate::sim::scenery::Generation;
use crate::sim::traffic::Kind;
use crate::{Error, Result, files};

/// Release 6.0.5 of the simulator.
pub const OFFICIAL_URL: &str = "https://raw.githubusercontent.com/aws-deepracer-community/deepracer-simapp/01f5f015fd852f952b351643898d4beb4f36494b/bundle";
pub const LICENCE: &str =
    "The official worlds are from aws-deepracer-community/deepracer-simapp, under the Apache License 2.0.";
const FILE_TIMEOUT: Duration = Duration::from_secs(600);

/// It has a folder for each world.
pub fn cache() -> Option<PathBuf> {
    Some(dirs::cache_dir()?.join("drceval").join("worlds"))
}

/// The world's proper name. Any name will do for another server than the official one.
pub fn proper_name(wanted: &str, from: &str) -> Result<String> {
    let is_plain = !wanted.is_empty() && wanted.chars().all(|letter| letter.is_alphanumeric() || "_-".contains(letter));
    let known = || official().chain(Kind::ALL.map(Kind::name));
    match known().find(|name| name.eq_ignore_ascii_case(wanted)) {
        Some(name) if name == Kind::Box.name() => Err(Error::input(name, "is built in, so there is nothing to fetch")),
        Some(name) => Ok(name.into()),
        None if from != OFFICIAL_URL && is_plain => Ok(wanted.into()),
        None => {
            Err(Error::input(wanted, format!("is not an official world or object; {}", near_names(wanted, known()))))
        }
    }
}

fn download(agent: &ureq::Agent, folder_url: &str, name: &str) -> Result<Vec<u8>> {
    let url = format!("{folder_url}/{}", crate::http::escape_path(name));
    let body =
        agent.get(&url).call().and_then(|answer| answer.into_body().with_config().limit(MAX_FILE_BYTES).read_to_vec());
    body.map_err(|error| match error {
        ureq::Error::StatusCode(404) => Error::Missing { file: url },
        ureq::Error::BodyExceedsLimit(limit) => {
            Error::input(url, format!("is over the limit of {} MB", limit / files::MB))
        }
        other => Error::Unavailable { file: url, cause: format!("{other}; check the connection, and try again") },
    })
}

/// Fetches the world or object `name` from the folder at the URL `from`. `progress` hears of each file and its size.
pub fn fetch(name: &str, from: &str, cache: &Path, progress: &(dyn Fn(&str, usize) + Sync)) -> Result<PathBuf> {
    let (from, target) = (from.trim_end_matches('/'), cache.join(name));
    let failed = |cause| Error::write(cache, cause);
    std::fs::create_dir_all(cache).map_err(failed)?;
    let partial = tempfile::Builder::new().prefix(".partial-").tempdir_in(cache).map_err(failed)?;
    let (root, agent) = (partial.path().join("new"), crate::http::client(FILE_TIMEOUT).build().new_agent());
    let supply = |name: &str| {
        let bytes = download(&agent, from, name)?;
        progress(name, bytes.len());
        files::write_synced(&root.join(name), &bytes)
    };
    let world = WorldFiles::supplied(&root, &supply);
    if Kind::try_from(name.to_owned()).is_ok() {
        sdf::read_object(&world, name, Generation::Classic)?;
    } else {
        sdf::read_world(&world, name, Generation::Classic).map_err(|error| match error {
            Error::Missing { file } if file.ends_with(".world") => Error::input(
                file,
                format!("is not on that server; {}", near_names(name, official().filter(|other| *other != name))),
            ),
            other => other,
        })?;
        npy::read(&world, &format!("routes/{name}.npy"))?;
    }
    // The simulator's repository keeps its licence above `bundle/`.
    match download(&agent, from.strip_suffix("/bundle").unwrap_or(from), "LICENSE") {
        Err(Error::Missing { .. }) => {}
        licence => files::write_synced(&root.join("LICENSE"), &licence?)?,
    }
    if target.exists() {
        std::fs::rename(&target, partial.path().join("old")).map_err(failed)?;
    }
    std::fs::rename(&root, &target).map_err(failed)?;
    Ok(target)
}
