//! The files of one world. They name each other by paths that can't lead out of their folder.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::Mutex;

use twox_hash::XxHash3_64;

use crate::files::{self, MB};
use crate::{Error, Result};

/// The largest official file is about 20 MB, and the largest world about 100 MB.
pub(super) const MAX_FILE_BYTES: u64 = 64 * MB;
const MAX_WORLD_BYTES: u64 = 400 * MB;
const MAX_FILES: usize = 1000;

/// Puts a file in its place, given its name within the world.
pub(super) type Supplier<'a> = &'a (dyn Fn(&str) -> Result<()> + Sync);

pub(super) struct WorldFiles<'a> {
    root: PathBuf,
    supplier: Option<Supplier<'a>>,
    /// The size and hash of each file that has been read.
    read: Mutex<BTreeMap<String, (u64, u64)>>,
}

impl<'a> WorldFiles<'a> {
    pub(super) fn in_folder(root: &Path) -> Self {
        Self { root: root.into(), supplier: None, read: Mutex::default() }
    }

    /// Calls `supplier` for each file that is not in the folder yet.
    pub(super) fn supplied(root: &Path, supplier: Supplier<'a>) -> Self {
        Self { supplier: Some(supplier), ..Self::in_folder(root) }
    }

    pub(super) fn fault(&self, name: &str, problem: impl Into<String>) -> Error {
        let file = if self.supplier.is_some() { name.into() } else { self.root.join(name) };
        Error::input(file.display(), problem)
    }

    /// The name of the file that `from` calls `reference`: a `model://` address, or a path from its own folder.
    pub(super) fn resolve(&self, from: &str, reference: &str) -> Result<String> {
        let outside = || self.fault(from, format!("names `{reference}`, which is outside its world's folder"));
        let (mut parts, rest): (Vec<&str>, _) = match reference.trim().strip_prefix("model://") {
            Some(rest) => (Vec::new(), rest),
            None => {
                (from.rsplit_once('/').map_or(Vec::new(), |(folder, _)| folder.split('/').collect()), reference.trim())
            }
        };
        if rest.starts_with(['/', '\\']) || rest.contains(':') {
            return Err(outside());
        }
        for part in rest.split(['/', '\\']) {
            match part {
                "" | "." => {}
                ".." => drop(parts.pop().ok_or_else(outside)?),
                _ => parts.push(part),
            }
        }
        Ok(parts.join("/"))
    }

    pub(super) fn read(&self, name: &str) -> Result<Vec<u8>> {
        let path = self.root.join(name);
        if let Some(supplier) = self.supplier.filter(|_| !path.exists()) {
            supplier(name)?;
        }
        let bytes = files::read(&path, MAX_FILE_BYTES)?;
        let mut read = self.read.lock().expect("no holder panics");
        read.insert(name.into(), (bytes.len() as u64, XxHash3_64::oneshot(&bytes)));
        if read.len() > MAX_FILES || read.values().map(|(size, _)| size).sum::<u64>() > MAX_WORLD_BYTES {
            let limit = format!("{MAX_FILES} files or {} MB", MAX_WORLD_BYTES / MB);
            return Err(self.fault(name, format!("takes its world past the limit of {limit}; use a smaller world")));
        }
        Ok(bytes)
    }

    /// Parses a file as XML, and hands `understand` its root element.
    pub(super) fn xml<T>(&self, name: &str, understand: impl FnOnce(roxmltree::Node) -> Result<T>) -> Result<T> {
        let bytes = self.read(name)?;
        let text = files::text(&bytes);
        let document = files::xml(&text).map_err(|problem| self.fault(name, problem))?;
        understand(document.root_element())
    }

    /// Of everything that has been read.
    pub(super) fn hash(&self) -> u64 {
        files::digest(&*self.read.lock().expect("no holder panics"))
    }
}

/// The first child of `node` with this tag.
pub(super) fn child<'a, 'input>(node: roxmltree::Node<'a, 'input>, tag: &str) -> Option<roxmltree::Node<'a, 'input>> {
    node.children().find(|child| child.tag_name().name() == tag)
}

pub(super) fn tagged<'a, 'input>(
    node: roxmltree::Node<'a, 'input>,
    tag: &'a str,
) -> impl Iterator<Item = roxmltree::Node<'a, 'input>> {
    node.children().filter(move |child| child.tag_name().name() == tag)
}

/// The finite numbers in an element's text.
pub(super) fn numbers(node: roxmltree::Node) -> Result<Vec<f32>, String> {
    let number = |word: &str| {
        let found = word.parse().ok().filter(|number: &f32| number.is_finite());
        found.ok_or_else(|| format!("has `{word:.20}` in <{}>, where a number belongs", node.tag_name().name()))
    };
    node.text().unwrap_or_default().split_ascii_whitespace().map(number).collect()
}

/// The first `N` numbers in the child with this tag. `None` if there is no such child.
pub(super) fn values<const N: usize>(node: roxmltree::Node, tag: &str) -> Result<Option<[f32; N]>, String> {
    child(node, tag).map(first).transpose()
}

pub(super) fn first<const N: usize>(node: roxmltree::Node) -> Result<[f32; N], String> {
    let short = || format!("has fewer than {N} numbers in <{}>", node.tag_name().name());
    numbers(node)?.first_chunk().copied().ok_or_else(short)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_reference_stays_inside_the_world() {
        let files = WorldFiles::in_folder(Path::new("root"));
        let resolve = |reference| files.resolve("meshes/a/a.dae", reference).ok();
        assert_eq!(resolve("./textures\\road.png").unwrap(), "meshes/a/textures/road.png");
        assert_eq!(resolve("../b/x.png").unwrap(), "meshes/b/x.png");
        assert_eq!(resolve("model://models/a").unwrap(), "models/a");
        for outside in ["../../../x.png", "/etc/x.png", "model://../x", "C:/x.png", "file:///x.png", "model:///x"] {
            assert_eq!(resolve(outside), None, "{outside}");
        }
    }
}
