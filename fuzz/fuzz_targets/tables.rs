//! Reads the bytes as a CSV of labels, which may be another tool's.
#![no_main]

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("eval.csv");
    std::fs::write(&path, bytes).unwrap();
    let _ = drceval::frames::Labels::read(&path);
});
