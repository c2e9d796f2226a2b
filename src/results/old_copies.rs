//! Takes into the store the copies that results of formats 1 and 2 had in their folders. No file is moved.

use std::path::PathBuf;

use super::ledger::Ledger;
use super::names;
use super::store::{Kept, KeptFile, Role, STAGED, Store};
use super::views::{FOR_GOOD, MARKERS, is_best, read_network};
use crate::files::{self, MB, RESULTS_MARKER};

impl Store {
    /// Why each was kept is not known in today's terms, so none in `best/` is ever dropped. Nothing is written.
    pub(super) fn adopt_old_copies(&mut self, ledger: &Ledger) {
        let earlier =
            files::children(&self.results.join(names::EARLIER)).into_iter().map(|folder| folder.join(names::BEST));
        let kept = ledger.keep_folders.iter().map(|folder| files::resolve(&self.results.join(folder)));
        let roots = std::iter::once(self.results.join(names::BEST)).chain(kept).chain(earlier);
        let mut folders: Vec<PathBuf> =
            crate::distinct(roots.flat_map(|root| [vec![root.clone()], files::children(&root)].concat()));
        folders.retain(|folder| MARKERS.iter().any(|marker| folder.join(marker).exists()));
        // A watch that was killed may have left its only copies there.
        let staged = self.results.join(RESULTS_MARKER).join(STAGED);
        folders.extend(files::children(&staged));

        for (run, saved) in ledger.runs.iter().flat_map(|run| run.checkpoints.iter().map(move |saved| (run, saved))) {
            for (folder, network) in folders.iter().filter_map(|folder| Some((folder, read_network(folder, saved)?))) {
                let mut files =
                    Vec::from_iter(network.iter().map(|(name, bytes)| KeptFile::new(name, Role::Network, bytes)));
                let name = &run.setup.description_name;
                files.extend(
                    files::read(&folder.join(name), MB)
                        .ok()
                        .map(|bytes| KeptFile::new(name, Role::Description, &bytes)),
                );
                let (ways, name, fingerprint) = (self.ways_to(folder), saved.name.clone(), saved.fingerprint.clone());
                let kept = self.kept.entry(saved.id()).or_insert(Kept { name, fingerprint, files, ..Kept::default() });
                if is_best(&ways[0]) || folder.starts_with(&staged) {
                    kept.reasons.insert(FOR_GOOD.into(), 0);
                }
                kept.shown_in.extend(ways);
            }
        }
    }
}
