//! Saves each checkpoint's raw outputs, so that it can be judged again after its file is gone.
//!
//! Outputs are filed by the checkpoint's bytes and by the pixels that it saw, not by names or labels.
//! Relabelling, removing or reordering frames therefore loses nothing.

use std::collections::HashMap;
use std::fs;
use std::path::{Path, PathBuf};

use ndarray::Array2;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use twox_hash::XxHash3_64;

use crate::policy::{Predictions, Values};
use crate::{Error, Result, files};

const INDEX: &str = "frames";

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Record {
    pub engine: String,
    values: Vec<Values>,
    width: usize,
    outputs: Vec<f32>,
    /// For each stress condition, the steering choice on each sample. Empty if it was not stressed.
    pub stress: Vec<Vec<f32>>,
}

impl Record {
    pub fn new(engine: &str, predictions: &Predictions) -> Self {
        let (values, width) = (predictions.values.clone(), predictions.outputs.ncols());
        Self {
            engine: engine.into(),
            values,
            width,
            outputs: predictions.outputs.iter().copied().collect(),
            stress: Vec::new(),
        }
    }

    pub fn predictions(&self) -> Predictions {
        let shape = (self.outputs.len() / self.width, self.width);
        let outputs = Array2::from_shape_fn(shape, |(row, column)| self.outputs[row * self.width + column]);
        Predictions { outputs, values: self.values.clone() }
    }

    /// Whether both came from one network, perhaps in two file formats.
    pub fn agrees_with(&self, other: &Self) -> bool {
        self.outputs.len() == other.outputs.len()
            && self.outputs.iter().zip(&other.outputs).all(|(a, b)| (a - b).abs() < 1e-3)
    }

    fn select(self, samples: &[usize]) -> Self {
        let outputs = samples.iter().flat_map(|&at| &self.outputs[at * self.width..][..self.width]).copied().collect();
        let stress = self.stress.iter().map(|choices| samples.iter().map(|&at| choices[at]).collect()).collect();
        Self { outputs, stress, ..self }
    }
}

/// Says what the records in one folder were made from.
#[derive(PartialEq, Serialize, Deserialize)]
struct Index {
    meaning: String,
    hashes: Vec<u64>,
}

/// The records that are valid for one model description and one list of frames.
pub struct Records {
    /// Folders that cover every frame, with where each frame is in them. The first is the one written to.
    shelves: Vec<(PathBuf, Vec<usize>)>,
}

impl Records {
    pub fn open(root: &Path, meaning: &str, hashes: &[u64]) -> Result<Self> {
        let index = encode(&Index { meaning: meaning.into(), hashes: hashes.into() }, root)?;
        let own = root.join(format!("{:016x}", XxHash3_64::oneshot(&index)));
        files::write(&own.join(INDEX), &index)?;
        files::sweep(&own);

        let covering = |folder: PathBuf| {
            let index: Index = decode(&folder.join(INDEX)).filter(|index: &Index| index.meaning == meaning)?;
            let places: HashMap<u64, usize> = index.hashes.into_iter().zip(0..).collect();
            Some((folder, hashes.iter().map(|hash| places.get(hash).copied()).collect::<Option<_>>()?))
        };
        let others = fs::read_dir(root).into_iter().flatten().flatten().map(|entry| entry.path());
        let mut shelves: Vec<_> = others.filter(|folder| *folder != own).filter_map(covering).collect();
        shelves.sort();
        shelves.insert(0, (own, (0..hashes.len()).collect()));
        Ok(Self { shelves })
    }

    pub fn save(&self, fingerprint: &str, record: &Record) -> Result<()> {
        let path = self.shelves[0].0.join(fingerprint);
        files::write(&path, &encode(record, &path)?)
    }

    pub fn find(&self, fingerprint: &str) -> Option<Record> {
        self.shelves
            .iter()
            .find_map(|(folder, samples)| Some(decode::<Record>(&folder.join(fingerprint))?.select(samples)))
    }
}

/// A checksum and then the value, so that a file cut short by a power failure reads as absent.
fn encode(value: &impl Serialize, path: &Path) -> Result<Vec<u8>> {
    let body = postcard::to_stdvec(value).map_err(|cause| Error::write(path, cause))?;
    Ok([&XxHash3_64::oneshot(&body).to_le_bytes()[..], &body].concat())
}

fn decode<T: DeserializeOwned>(path: &Path) -> Option<T> {
    let bytes = fs::read(path).ok()?;
    let (checksum, body) = bytes.split_first_chunk()?;
    (u64::from_le_bytes(*checksum) == XxHash3_64::oneshot(body)).then(|| postcard::from_bytes(body).ok())?
}
