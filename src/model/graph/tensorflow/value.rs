//! What is known about a TensorFlow value while its graph is lowered.

use bytes::Bytes;

use super::proto::{self, Tensor};
use crate::model::graph::MAX_MODEL_BYTES;

/// Stands for the batch size in shapes. It is a prime larger than any real size, so a size depends
/// on the batch exactly when it is a multiple of this.
pub(super) const BATCH: i64 = (1 << 31) - 1;
/// Integers only ever describe shapes, so a longer list is a damaged file.
pub(super) const MAX_INTEGERS: usize = 64;

#[derive(Clone)]
pub(super) enum Value {
    /// A scalar or a list. Booleans are 0 and 1.
    Integers(Vec<i64>),
    /// Little-endian float32 constants.
    Weights {
        shape: Vec<i64>,
        data: Bytes,
    },
    Computed(Computed),
}

/// A float tensor that the engine will compute.
#[derive(Clone)]
pub(super) struct Computed {
    pub name: String,
    /// As TensorFlow sees it.
    pub shape: Vec<i64>,
    /// Whether it is really held as NCHW, which ONNX's convolutions need. It stays so until an op cares.
    pub channels_first: bool,
}

impl Value {
    pub(super) fn constant(tensor: Tensor) -> Option<Self> {
        let shape = tensor.shape.unwrap_or_default().sizes();
        let length = usize::try_from(elements(&shape)?).ok()?;
        let content = &tensor.content;
        let integers = match tensor.data_type {
            proto::FLOAT if content.len() == length.checked_mul(4)? => {
                return Some(Self::Weights { shape, data: tensor.content });
            }
            proto::FLOAT if content.is_empty() && length as u64 <= MAX_MODEL_BYTES / 4 => {
                let data = padded(&tensor.floats, length).flat_map(f32::to_le_bytes).collect();
                return Some(Self::Weights { shape, data });
            }
            _ if shape.len() > 1 || length > MAX_INTEGERS => return None,
            proto::INT32 if content.is_empty() => padded(&tensor.int32s, length).map(i64::from).collect(),
            proto::INT64 if content.is_empty() => padded(&tensor.int64s, length).collect(),
            proto::INT32 => content.as_chunks().0.iter().map(|&bytes| i32::from_le_bytes(bytes).into()).collect(),
            proto::INT64 => content.as_chunks().0.iter().map(|&bytes| i64::from_le_bytes(bytes)).collect(),
            _ => return None,
        };
        Some(Self::Integers(integers))
    }

    pub(super) fn integers(&self) -> Option<&[i64]> {
        match self {
            Self::Integers(values) => Some(values),
            _ => None,
        }
    }

    /// The shape of a float value.
    pub(super) fn shape(&self) -> Option<&[i64]> {
        match self {
            Self::Integers(_) => None,
            Self::Weights { shape, .. } | Self::Computed(Computed { shape, .. }) => Some(shape),
        }
    }
}

/// TensorFlow leaves out repeats of a tensor's last value.
fn padded<T: Copy + Default>(values: &[T], length: usize) -> impl Iterator<Item = T> {
    values.iter().copied().chain(std::iter::repeat(values.last().copied().unwrap_or_default())).take(length)
}

pub(super) fn elements(shape: &[i64]) -> Option<i64> {
    shape.iter().try_fold(1i64, |product, &size| if size < 0 { None } else { product.checked_mul(size) })
}

/// An index that may count from the end, within `length` places.
pub(super) fn position(index: i64, length: usize) -> Option<usize> {
    usize::try_from(if index < 0 { index + length as i64 } else { index }).ok().filter(|&at| at < length)
}
