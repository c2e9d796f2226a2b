//! Loads the test world with the bytes in place of one of its files, which they choose by what they hold.
#![no_main]

use std::path::Path;

use drceval::sim::scenery::Generation;
use drceval::sim::world::Catalogue;

const FILES: [(&str, &str); 6] = [
    ("NUMPY", "routes/yard.npy"),
    ("<COLLADA", "meshes/yard/yard.dae"),
    ("<world", "worlds/yard.world"),
    ("<link", "models/yard/yard.sdf"),
    ("<model", "models/yard/model.config"),
    ("PNG", "meshes/yard/textures/paving.png"),
];

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let text = String::from_utf8_lossy(bytes);
    let Some((_, replaced)) = FILES.iter().find(|(sign, _)| text.contains(sign)) else { return };
    let (whole, root) =
        (Path::new(env!("CARGO_MANIFEST_DIR")).join("../testdata/worlds"), tempfile::tempdir().unwrap());
    for (_, name) in FILES {
        let copy = root.path().join(name);
        std::fs::create_dir_all(copy.parent().unwrap()).unwrap();
        std::fs::copy(whole.join(name), copy).unwrap();
    }
    std::fs::write(root.path().join(replaced), bytes).unwrap();
    let track = Catalogue::new(Some(root.path())).and_then(|catalogue| catalogue.find("yard")).unwrap();
    let _ = track.load(if bytes.len().is_multiple_of(2) { Generation::Classic } else { Generation::Harmonic });
});
