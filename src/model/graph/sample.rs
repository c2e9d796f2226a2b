//! A few of a checkpoint's weights, by which its training run can be recognised.
//!
//! Training moves weights only a little from their random start: every kernel of a real run correlates at 0.98 or
//! more across 33 iterations, and at 0.7 or more across 16 epochs of cloning. Separate starts correlate at about 0.

use prost::Message;
use serde::{Deserialize, Serialize};

use super::Graph;
use super::proto::{self, Attribute};

const KERNELS: usize = 8;
const VALUES_PER_KERNEL: usize = 256;
/// Fewer values than this can correlate by chance.
const MIN_VALUES: usize = 24;
const ALIKE_FROM: f64 = 0.45;
/// A prime, so that stepping by it never falls in with a kernel's rows or channels.
const STRIDE: u64 = 2_654_435_761;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct WeightSample(Vec<Kernel>);

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
struct Kernel {
    shape: Vec<usize>,
    values: Vec<f32>,
}

impl Kernel {
    /// Samples the tensor as it is after its axes are put in `order`, so that both file formats give one sample.
    fn sample(stored: &[usize], order: &[usize], value: impl Fn(usize) -> Option<f32>) -> Option<Self> {
        let shape: Vec<usize> = order.iter().map(|&axis| stored.get(axis).copied()).collect::<Option<_>>()?;
        let total = shape.iter().try_fold(1usize, |total, &size| total.checked_mul(size))?;
        let pick = |number: usize| {
            let (mut rest, mut offset) = ((number as u64 * STRIDE % total as u64) as usize, 0);
            for &axis in order.iter().rev() {
                offset += rest % stored[axis] * stored[axis + 1..].iter().product::<usize>();
                rest /= stored[axis];
            }
            value(offset)
        };
        Some(Self { values: (0..total.min(VALUES_PER_KERNEL)).map(pick).collect::<Option<_>>()?, shape })
    }

    fn correlation(&self, other: &Self) -> Option<f64> {
        if self == other {
            return Some(1.0);
        }
        let centred = |values: &[f32]| {
            let values = ndarray::Array1::from_iter(values.iter().map(|&value| f64::from(value)));
            &values - values.mean().unwrap_or_default()
        };
        let (a, b) = (centred(&self.values), centred(&other.values));
        let correlation = a.dot(&b) / (a.dot(&a) * b.dot(&b)).sqrt();
        (a.len() >= MIN_VALUES && correlation.is_finite()).then_some(correlation)
    }
}

impl Graph {
    /// From the first few kernels that the network uses.
    pub fn weight_sample(&self) -> WeightSample {
        let float = |raw: &[u8], at: usize| Some(f32::from_le_bytes(*raw.as_chunks().0.get(at)?));
        let kernel = |node: &proto::Node, name: &String| {
            let attributes = node.attribute.iter().filter_map(|bytes| Attribute::decode(bytes.clone()).ok());
            let turned = attributes.filter(|found| node.op_type == "Transpose" && found.name == "perm").last();
            let order = |rank: usize| match &turned {
                Some(perm) if perm.ints.len() == rank => perm.ints.iter().map(|&axis| axis as usize).collect(),
                _ => Vec::from_iter(0..rank),
            };
            if let Some((_, matrix)) = self.matrices.iter().find(|matrix| matrix.0 == *name) {
                return Kernel::sample(matrix.shape(), &order(2), |at| float(matrix.raw(), at));
            }
            let tensor = self.constant(name)?;
            let shape: Vec<usize> = tensor.dims.iter().map(|&size| size as usize).collect();
            let is_kernel = shape.len() == 2 || shape.iter().filter(|&&size| size > 1).count() >= 2;
            if tensor.data_type != proto::FLOAT || !is_kernel {
                return None;
            }
            Kernel::sample(&shape, &order(shape.len()), |at| match &tensor.raw_data {
                Some(raw) => float(raw, at),
                None => tensor.float_data.get(at).copied(),
            })
        };
        let uses = self.nodes.iter().flat_map(|node| node.input.iter().map(move |name| (node, name)));
        WeightSample(uses.filter_map(|(node, name)| kernel(node, name)).take(KERNELS).collect())
    }
}

impl WeightSample {
    /// Kernels of one shape, paired in the order that they are used.
    fn pairs<'a>(&'a self, other: &'a Self) -> impl Iterator<Item = (&'a Kernel, &'a Kernel)> {
        self.0.iter().enumerate().filter_map(|(at, ours)| {
            let before = self.0[..at].iter().filter(|kernel| kernel.shape == ours.shape).count();
            Some((ours, other.0.iter().filter(|kernel| kernel.shape == ours.shape).nth(before)?))
        })
    }

    /// Whether both grew from one random start. `None` if there are too few weights to tell.
    pub fn is_alike(&self, other: &Self) -> Option<bool> {
        if !self.0.is_empty() && !other.0.is_empty() && self.pairs(other).next().is_none() {
            return Some(false);
        }
        let weighted = self.pairs(other).filter_map(|(a, b)| Some((a.correlation(b)?, a.values.len() as f64)));
        let (sum, count) = weighted.fold((0.0, 0.0), |(sum, count), (r, values)| (sum + r * values, count + values));
        (count > 0.0).then(|| sum / count >= ALIKE_FROM)
    }

    /// Whether they share some kernel, and differ in none.
    pub fn is_same(&self, other: &Self) -> bool {
        self.pairs(other).next().is_some() && self.pairs(other).all(|(a, b)| a == b)
    }

    /// The squared distance, with each kernel measured against its own size. It grows in step with training.
    pub fn distance(&self, other: &Self) -> f64 {
        let relative = |(a, b): (&Kernel, &Kernel)| {
            let values = || a.values.iter().zip(&b.values).map(|(&a, &b)| (f64::from(a), f64::from(b)));
            let (apart, size) = (values().map(|(a, b)| (a - b).powi(2)), values().map(|(a, b)| a * a + b * b));
            a.values.len() as f64 * apart.sum::<f64>() / size.sum::<f64>().max(f64::MIN_POSITIVE)
        };
        self.pairs(other).map(relative).sum()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn sample(kind: &str, format: &str) -> WeightSample {
        let path = format!("{}/testdata/{kind}.{format}", env!("CARGO_MANIFEST_DIR"));
        let bytes = std::fs::read(path).unwrap().into();
        match format {
            "pb" => Graph::from_tensorflow(bytes).unwrap().weight_sample(),
            _ => Graph::from_onnx(bytes, |_| unreachable!()).unwrap().weight_sample(),
        }
    }

    #[test]
    fn one_network_gives_one_sample_in_both_formats() {
        for kind in ["legacy-2019", "keras3-discrete", "sac", "stereo"] {
            let [frozen, exported] = ["pb", "onnx"].map(|format| sample(&format!("kinds/{kind}/model_1"), format));
            assert!(frozen.is_same(&exported) && frozen.pairs(&exported).count() >= 4, "{kind}");
        }
    }

    #[test]
    fn a_run_stays_alike_and_drifts_while_strangers_differ() {
        let [first, middle, last] = [1, 8, 16].map(|step| sample(&format!("example-run/model_{step}"), "onnx"));
        assert_eq!(first.is_alike(&last), Some(true));
        assert!(middle.distance(&last) < first.distance(&last) && !first.is_same(&last));
        assert_eq!(first.is_alike(&sample("kinds/sac/model_1", "pb")), Some(false));
        assert_eq!(first.is_alike(&WeightSample::default()), None);
    }
}
