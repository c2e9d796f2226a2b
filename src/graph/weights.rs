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
    // Adding one to an exponent carries into the top bit only for NaN and infinity. That needs no
    // branch, so it vectorises, and each block is copied while it is still in the cache.
    let (mut values, mut carries) = (Vec::with_capacity(raw.len() / 4), 0);
    for block in raw.chunks(1 << 11) {
        carries =
            floats(block).fold(carries, |carries, value| carries | ((value.to_bits() & 0x7f80_0000) + 0x0080_0000));
        values.extend(floats(block));
    }
    if carries >> 31 != 0 {
        return Err(NOT_FINITE.into());
    }
    let shape: Vec<usize> = dims.iter().map(|&size| size as usize).collect();
    ArrayD::from_shape_vec(shape, values)
        .map_err(|_| format!("is damaged: a layer of shape {dims:?} holds {} bytes; copy it again", raw.len()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn one_bad_weight_anywhere_in_a_big_layer_is_found() {
        for (value, finite) in
            [(f32::MIN, true), (f32::MAX, true), (-0.0, true), (f32::NAN, false), (f32::NEG_INFINITY, false)]
        {
            for at in [0, 511, 512, 2999] {
                let raw: Vec<u8> =
                    (0..3000).flat_map(|other| if other == at { value } else { -1.5 }.to_le_bytes()).collect();
                assert_eq!(matrix(&[30, 100], &raw).is_ok(), finite, "{value} at {at}");
            }
        }
    }
}
