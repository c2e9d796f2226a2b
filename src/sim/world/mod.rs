//! Finds tracks by name, and reads the simulator's own files.

mod collada;
pub mod fetch;
mod files;
mod npy;
mod sdf;

use std::path::{Path, PathBuf};

use self::files::WorldFiles;
use super::World;
use super::builtin::{self, LOOKS, Look};
use super::prop::{Prop, Props, own_model};
use super::route::Route;
use super::scenery::{Generation, Scenery};
use super::traffic::Kind;
use crate::files::{children, has_extension, name};
use crate::{Error, Result};

/// The names of the simulator's worlds at the commit that [`fetch`] downloads from.
const OFFICIAL: &str = include_str!("official.txt");

/// A track that has been found, but not read.
#[derive(Clone, Debug)]
pub struct Track {
    pub name: String,
    origin: Origin,
}

#[derive(Clone, Debug)]
enum Origin {
    Builtin(&'static builtin::Layout, Look),
    /// The folder that holds `worlds/`, `models/`, `meshes/` and `routes/`.
    World(PathBuf),
    Route(PathBuf),
}

/// Where official worlds are looked for.
#[derive(Clone, Debug, Default)]
pub struct Catalogue {
    /// The user's own copy of the simulator's folders.
    worlds: Option<PathBuf>,
    cache: Option<PathBuf>,
}

/// What finds a track again, from any folder.
#[derive(Clone, Debug, Default, serde::Serialize, serde::Deserialize)]
pub struct Address {
    /// Its name, or its route's path.
    pub wanted: String,
    /// The user's own folder of worlds.
    pub worlds: Option<String>,
}

impl Address {
    pub fn find(&self) -> Result<(Catalogue, Track)> {
        let catalogue = Catalogue { worlds: self.worlds.as_ref().map(PathBuf::from), cache: fetch::cache() };
        catalogue.find(&self.wanted).map(|track| (catalogue, track))
    }
}

fn official() -> impl Iterator<Item = &'static str> {
    OFFICIAL.split_whitespace()
}

/// The names in `known` that are most like `wanted`, as advice.
fn near_names<'a>(wanted: &str, known: impl Iterator<Item = &'a str>) -> String {
    let likeness = |name: &str| strsim::jaro_winkler(&wanted.to_lowercase(), &name.to_lowercase());
    let mut near: Vec<&str> = known.filter(|name| likeness(name) > 0.75).collect();
    near.sort_by(|a, b| likeness(b).total_cmp(&likeness(a)).then(a.cmp(b)));
    near.dedup();
    match near.len() {
        0 => "`drceval tracks` lists those at hand".into(),
        found => format!("did you mean {}?", near[..found.min(4)].join(", ")),
    }
}

impl Catalogue {
    /// `worlds` is searched before the user's cache.
    pub fn new(worlds: Option<&Path>) -> Result<Self> {
        if let Some(folder) = worlds.filter(|folder| !folder.join("worlds").is_dir()) {
            let problem = "has no worlds/ in it; name the folder that holds worlds/, models/, meshes/ and routes/";
            return Err(Error::input(folder.display(), problem));
        }
        Ok(Self { worlds: worlds.map(Path::to_owned), cache: fetch::cache() })
    }

    pub fn address(&self, track: &Track) -> Address {
        let text = |path: &PathBuf| crate::files::resolve(path).display().to_string();
        let wanted = if let Origin::Route(path) = &track.origin { text(path) } else { track.name.clone() };
        Address { wanted, worlds: self.worlds.as_ref().map(text) }
    }

    /// The worlds on this machine, in order of name.
    pub fn at_hand(&self) -> Vec<Track> {
        let fetched =
            self.cache.iter().flat_map(|cache| children(cache)).filter(|folder| !name(folder).starts_with('.'));
        let mut tracks: Vec<Track> = Vec::new();
        for root in self.worlds.iter().cloned().chain(fetched) {
            for file in children(&root.join("worlds")).iter().filter(|file| has_extension(file, &["world"])) {
                let name = name(&file.with_extension(""));
                if !name.starts_with('.') && tracks.iter().all(|track| track.name != name) {
                    tracks.push(Track { name, origin: Origin::World(root.clone()) });
                }
            }
        }
        tracks.sort_by_key(|track| track.name.to_lowercase());
        tracks
    }

    /// The folder with the official files of an object on `track`. `None` if ours serves: the plain box, which is the
    /// same, and on a track that is not official, our bot.
    pub fn object_folder(&self, kind: Kind, track: &Track) -> Result<Option<PathBuf>> {
        if kind == Kind::Box || kind == Kind::Bot && !track.is_official() {
            return Ok(None);
        }
        let mut roots = self.worlds.iter().cloned().chain(self.cache.iter().map(|cache| cache.join(kind.name())));
        let root = roots.find(|root| root.join("models").join(kind.name()).is_dir());
        root.map(Some).ok_or_else(|| Error::ObjectNotAtHand { name: kind.name().into() })
    }

    /// These objects as they look on `track`, which is loaded as `world`, and a hash of their files.
    pub fn props(&self, kinds: &[Kind], track: &Track, world: &World) -> Result<(Props, u64)> {
        let (mut props, mut hashes) = (Props::default(), Vec::new());
        for &kind in kinds {
            let model_folder = format!("models/{}", kind.name());
            let files =
                self.object_folder(kind, track)?.map(|root| fetch::files_for(&root, &model_folder, world.generation));
            let model = match &files {
                Some(files) => sdf::read_object(files, kind.name(), world.generation)?,
                None => own_model(kind, world.generation),
            };
            hashes.push(files.map(|files| files.hash()));
            props.0.insert(kind, Prop::new(model, kind, world));
        }
        Ok((props, crate::files::digest(&hashes)))
    }

    /// A built-in track, an official world, or the path of a route.
    pub fn find(&self, wanted: &str) -> Result<Track> {
        if has_extension(wanted, &["npy"]) {
            let path = Path::new(wanted);
            return Ok(Track { name: name(&path.with_extension("")), origin: Origin::Route(path.into()) });
        }
        let wanted = wanted.trim().trim_end_matches(".world");
        let known: Vec<Track> = self.at_hand().into_iter().chain(Track::builtin_in_every_look()).collect();
        let exact = known.iter().find(|track| track.name == wanted);
        if let Some(track) = exact.or(known.iter().find(|track| track.name.eq_ignore_ascii_case(wanted))) {
            return Ok(track.clone());
        }
        match official().find(|name| name.eq_ignore_ascii_case(wanted)) {
            Some(name) => Err(Error::WorldNotAtHand { name: name.into() }),
            None => {
                let advice = near_names(
                    wanted,
                    known.iter().map(|track| track.name.as_str()).chain(official().map(|name| name as &str)),
                );
                Err(Error::input(wanted, format!("is not a track that drceval knows; {advice}")))
            }
        }
    }
}

impl Track {
    /// Each built-in layout in its usual look.
    pub fn builtin() -> Vec<Self> {
        let usual = |layout: &'static builtin::Layout| Self {
            name: layout.name.into(),
            origin: Origin::Builtin(layout, LOOKS[layout.look]),
        };
        builtin::LAYOUTS.iter().map(usual).collect()
    }

    fn builtin_in_every_look() -> Vec<Self> {
        let dressed = builtin::LAYOUTS.iter().flat_map(|layout| {
            LOOKS.map(|look| Self {
                name: format!("{}-{}", layout.name, look.name),
                origin: Origin::Builtin(layout, look),
            })
        });
        Self::builtin().into_iter().chain(dressed).collect()
    }

    /// Whether it is read from the simulator's files.
    pub fn is_official(&self) -> bool {
        matches!(self.origin, Origin::World(_))
    }

    pub fn route(&self) -> Result<Route> {
        match &self.origin {
            Origin::Builtin(layout, _) => Ok(layout.route()),
            Origin::World(root) => npy::read(&WorldFiles::in_folder(root), &format!("routes/{}.npy", self.name)),
            Origin::Route(path) => npy::read(&WorldFiles::in_folder(path.parent().unwrap_or(path)), &name(path)),
        }
    }

    /// The world, and a hash of everything that it was made from.
    pub fn load(&self, generation: Generation) -> Result<(World, u64)> {
        let route = self.route()?;
        let (scenery, source): (Scenery, u64) = match &self.origin {
            Origin::World(root) => {
                let files = fetch::files_for(root, &format!("worlds/{}.world", self.name), generation);
                (sdf::read_world(&files, &self.name, generation)?, files.hash())
            }
            Origin::Builtin(_, look) => {
                (builtin::scenery_around(&route, look, generation), crate::files::digest(&look.name))
            }
            Origin::Route(_) => {
                (builtin::scenery_around(&route, &LOOKS[0], generation), crate::files::digest(&LOOKS[0].name))
            }
        };
        let rows: Vec<[f64; 2]> = route.rows.as_flattened().iter().map(|point| point.to_array()).collect();
        Ok((World::new(route, &scenery, generation), crate::files::digest(&(source, rows))))
    }
}
