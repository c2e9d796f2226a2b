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
/// The commits of that release and of 5.3.3, the last with Gazebo Classic. Its worlds have other lights and meshes.
const COMMITS: [&str; 2] = ["01f5f015fd852f952b351643898d4beb4f36494b", "608b024b22efd4dc080c0559b6c0d5b7938efe97"];
/// Within a world's folder, it holds the same world as 5.3.3 has it.
const CLASSIC: &str = "classic";
pub const LICENCE: &str =
    "The official worlds are from aws-deepracer-community/deepracer-simapp, under the Apache License 2.0.";
const FILE_TIMEOUT: Duration = Duration::from_secs(600);
const ATTEMPTS: u32 = 4;
const FIRST_PAUSE: Duration = Duration::from_millis(250);
/// A server that asks for a longer wait is not waited for.
const MAX_PAUSE: Duration = Duration::from_secs(60);

/// It has a folder for each world.
pub fn cache() -> Option<PathBuf> {
    let set = files::variable("XDG_CACHE_HOME").map(PathBuf::from).filter(|folder| folder.is_absolute());
    Some(set.or_else(dirs::cache_dir)?.join("drceval").join("worlds"))
}

/// The files under `root` that `generation` has of a world or object, whose own file or folder is `main`.
pub(super) fn files_for(root: &Path, main: &str, generation: Generation) -> WorldFiles<'static> {
    let classic = root.join(CLASSIC);
    WorldFiles::in_folder(if generation == Generation::Classic && classic.join(main).exists() {
        &classic
    } else {
        root
    })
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

/// A failure comes with how long to wait before trying again, if that may help.
fn attempt(agent: &ureq::Agent, url: &str, pause: Duration) -> Result<Vec<u8>, (Error, Option<Duration>)> {
    let unavailable = |cause: String| Error::Unavailable { file: url.into(), cause };
    let failure = |error| match error {
        ureq::Error::BodyExceedsLimit(limit) => {
            (Error::input(url, format!("is over the limit of {} MB", limit / files::MB)), None)
        }
        other => (
            unavailable(format!("{}; check the connection, and try again", crate::http::cause(agent, &other))),
            Some(pause),
        ),
    };
    let answer = agent.get(url).call().map_err(failure)?;
    let asked = answer.headers().get("retry-after").and_then(|seconds| seconds.to_str().ok()?.parse().ok());
    match answer.status().as_u16() {
        200..300 => answer.into_body().with_config().limit(MAX_FILE_BYTES).read_to_vec().map_err(failure),
        404 => Err((Error::Missing { file: url.into() }, None)),
        status @ (408 | 429 | 500..) => {
            let pause = Some(asked.map_or(pause, Duration::from_secs)).filter(|pause| *pause <= MAX_PAUSE);
            Err((unavailable(format!("the server is busy (HTTP {status}); try again later")), pause))
        }
        status => Err((unavailable(format!("the server answered HTTP {status}; check the address")), None)),
    }
}

fn download(agent: &ureq::Agent, folder_url: &str, name: &str) -> Result<Vec<u8>> {
    let (url, mut failures) = (format!("{folder_url}/{}", crate::http::escape_path(name)), 0);
    loop {
        match attempt(agent, &url, FIRST_PAUSE * 2u32.pow(failures)) {
            Err((_, Some(pause))) if failures + 1 < ATTEMPTS => std::thread::sleep(pause),
            outcome => return outcome.map_err(|(error, _)| error),
        }
        failures += 1;
    }
}

/// Fetches the world or object `name` from the folder at the URL `from`. `progress` hears of each file and its size.
pub fn fetch(name: &str, from: &str, cache: &Path, progress: &(dyn Fn(&str, usize) + Sync)) -> Result<PathBuf> {
    let (from, target) = (from.trim_end_matches('/'), cache.join(name));
    let failed = |cause| Error::write(cache, cause);
    std::fs::create_dir_all(cache).map_err(failed)?;
    let partial = tempfile::Builder::new().prefix(".partial-").tempdir_in(cache).map_err(failed)?;
    let uri = from.parse().map_err(|_| Error::input(from, "is not an address; write it as https://SERVER/FOLDER"))?;
    let agent = crate::http::client(&uri, FILE_TIMEOUT, None).http_status_as_error(false).build().new_agent();
    let (root, is_object) = (partial.path().join("new"), Kind::try_from(name.to_owned()).is_ok());
    let get = |from: &str, within: &str, generation| {
        let folder = root.join(within);
        let supply = |name: &str| {
            let bytes = download(&agent, from, name)?;
            progress(&Path::new(within).join(name).to_string_lossy(), bytes.len());
            files::write_synced(&folder.join(name), &bytes)
        };
        let files = WorldFiles::supplied(&folder, &supply);
        if is_object {
            return sdf::read_object(&files, name, generation).map(drop);
        }
        sdf::read_world(&files, name, generation)?;
        npy::read(&files, &format!("routes/{name}.npy")).map(drop)
    };
    let is_unknown = |error: &Error| matches!(error, Error::Missing { file } if file.ends_with(".world"));
    get(from, "", Generation::Harmonic).map_err(|error| match is_unknown(&error) {
        true => {
            let near = near_names(name, official().filter(|other| *other != name));
            Error::input(name, format!("is not on that server; {near}"))
        }
        false => error,
    })?;
    if from.contains(COMMITS[0]) {
        // The newest worlds were never in the older simulator.
        get(&from.replace(COMMITS[0], COMMITS[1]), CLASSIC, Generation::Classic)
            .or_else(|error| if is_unknown(&error) { Ok(()) } else { Err(error) })?;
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
