//! Checks that weights are numbers. An engine can turn a NaN into plausible probabilities.

use std::sync::{Arc, OnceLock};

use bytes::Bytes;
use fearless_simd::{Level, dispatch};
use ndarray::ArrayD;

use super::proto::{self, Tensor};
use crate::error::Problem;

const NOT_FINITE: &str =
    "has NaN or infinite weights, so training had diverged or the file is damaged; use an earlier checkpoint";

fn floats(raw: &[u8]) -> impl Iterator<Item = f32> {
    raw.as_chunks().0.iter().map(|&bytes| f32::from_le_bytes(bytes))
}

/// `may_mask` allows −∞, by which an action is ruled out.
pub(super) fn check(tensor: &Tensor, may_mask: bool) -> Result<(), Problem> {
    let listed = tensor.float_data.len() + tensor.int32_data.len() + tensor.int64_data.len() + tensor.double_data.len();
    let count = tensor.dims.iter().try_fold(1usize, |count, &size| count.checked_mul(size.try_into().ok()?));
    let fits = match (&tensor.raw_data, tensor.bytes()) {
        (Some(raw), Some(bytes)) if listed == 0 => raw.len() == bytes,
        (_, Some(_)) => count == Some(listed),
        (_, None) => count.is_some(),
    };
    if !fits {
        return Err(format!(
            "is damaged: a layer of shape {:?} holds another number of values; copy it again",
            tensor.dims
        ));
    }
    // A lone infinity is how exporters write the open end of a clip.
    let lone = count == Some(1);
    let bad = |value: f64| value.is_nan() || (value.is_infinite() && !lone && !(may_mask && value < 0.0));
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

/// Adding one to an exponent carries into the top bit only for NaN and infinity. That needs no branch, so it vectorises.
#[inline(always)]
fn carries(raw: &[u8]) -> u32 {
    let mut carries = 0;
    for &bytes in raw.as_chunks().0 {
        carries |= (u32::from_le_bytes(bytes) & 0x7f80_0000) + 0x0080_0000;
    }
    carries
}

/// Finite float32 weights, left where they lie in their file.
#[derive(Clone)]
pub(crate) struct Weights {
    shape: Vec<usize>,
    raw: Bytes,
    aligned: Arc<OnceLock<ArrayD<f32>>>,
}

impl Weights {
    pub(crate) fn new(dims: &[i64], raw: Bytes) -> Result<Self, Problem> {
        let shape: Vec<usize> = dims.iter().map(|&size| size as usize).collect();
        if dims.iter().any(|&size| size <= 0)
            || shape.iter().try_fold(4, |bytes, size| size.checked_mul(bytes)) != Some(raw.len())
        {
            return Err(format!("is damaged: a layer of shape {dims:?} holds {} bytes; copy it again", raw.len()));
        }
        let carries = dispatch!(Level::new(), _ => carries(&raw));
        if carries >> 31 == 0 { Ok(Self { shape, raw, aligned: Arc::default() }) } else { Err(NOT_FINITE.into()) }
    }

    pub(crate) fn shape(&self) -> &[usize] {
        &self.shape
    }

    /// Little-endian, in standard layout, and not aligned.
    pub(crate) fn raw(&self) -> &[u8] {
        &self.raw
    }

    pub(crate) fn to_array(&self) -> ArrayD<f32> {
        ArrayD::from_shape_vec(self.shape(), floats(&self.raw).collect()).expect("the length was checked")
    }

    /// A copy, which is made on first use and shared by every clone.
    pub(crate) fn aligned(&self) -> &ArrayD<f32> {
        self.aligned.get_or_init(|| self.to_array())
    }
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
                assert_eq!(Weights::new(&[30, 100], raw.into()).is_ok(), finite, "{value} at {at}");
            }
        }
    }

    #[test]
    fn a_shape_must_fit_its_bytes() {
        for dims in [[2, 2], [2, 4], [-2, -3], [i64::MAX, 6], [0, 6]] {
            assert!(Weights::new(&dims, vec![0; 24].into()).is_err(), "{dims:?}");
        }
        assert_eq!(Weights::new(&[2, 3], vec![0; 24].into()).unwrap().aligned().shape(), [2, 3]);
    }
}
