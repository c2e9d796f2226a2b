//! Checks that weights are numbers. An engine can turn a NaN into plausible probabilities.

use ndarray::ArrayD;

use super::proto::{self, Tensor};
use crate::error::Problem;

const NOT_FINITE: &str =
    "has NaN or infinite weights, so training had diverged or the file is damaged; use an earlier checkpoint";

fn floats(raw: &[u8]) -> impl Iterator<Item = f32> {
    raw.as_chunks().0.iter().map(|&bytes| f32::from_le_bytes(bytes))
}

pub fn check(tensor: &Tensor) -> Result<(), Problem> {
    // A lone infinity is how exporters write the open end of a clip.
    let lone = tensor.dims.iter().all(|&size| size == 1);
    let bad = |value: f64| value.is_nan() || (value.is_infinite() && !lone);
    let bad_half = |bits: u16| bits & 0x7c00 == 0x7c00 && (bits & 0x03ff != 0 || !lone);
    let raw = tensor.raw_data.as_deref().unwrap_or_default();
    let found = match tensor.data_type {
        proto::FLOAT => floats(raw).chain(tensor.float_data.iter().copied()).any(|value| bad(value.into())),
        proto::DOUBLE => {
            let doubles = raw.as_chunks().0.iter().map(|&bytes| f64::from_le_bytes(bytes));
            doubles.chain(tensor.double_data.iter().copied()).any(bad)
        }
        proto::FLOAT16 => {
            let halves = raw.as_chunks().0.iter().map(|&bytes| u16::from_le_bytes(bytes));
            halves.chain(tensor.int32_data.iter().map(|&bits| bits as u16)).any(bad_half)
        }
        _ => false,
    };
    if found { Err(NOT_FINITE.into()) } else { Ok(()) }
}

/// An aligned, checked copy of little-endian weights.
pub fn matrix(dims: &[i64], raw: &[u8]) -> Result<ArrayD<f32>, Problem> {
    let mut values = Vec::with_capacity(raw.len() / 4);
    // Each block is checked while it is in the cache, and without an early exit so that it vectorises.
    for block in raw.chunks(1 << 14) {
        let start = values.len();
        values.extend(floats(block));
        if !values[start..].iter().fold(true, |finite, value: &f32| finite & value.is_finite()) {
            return Err(NOT_FINITE.into());
        }
    }
    let shape: Vec<usize> = dims.iter().map(|&size| size as usize).collect();
    ArrayD::from_shape_vec(shape, values)
        .map_err(|_| format!("is damaged: a layer of shape {dims:?} holds {} bytes; copy it again", raw.len()))
}
