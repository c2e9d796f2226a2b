//! Evaluates the integer ops with which TensorFlow computes shapes.

use super::proto::{self, Node};
use super::value::{MAX_INTEGERS, elements, position};

/// `None` if the op is used in a way that shapes never need.
pub(super) fn evaluate(node: &Node, operands: &[&[i64]]) -> Option<Vec<i64>> {
    let result = match (node.op.as_str(), operands) {
        ("Add" | "AddV2", [a, b]) => pairwise(a, b, i64::checked_add)?,
        ("Sub", [a, b]) => pairwise(a, b, i64::checked_sub)?,
        ("Mul", [a, b]) => pairwise(a, b, i64::checked_mul)?,
        ("Less", [a, b]) => pairwise(a, b, |a, b| Some((a < b).into()))?,
        ("GreaterEqual", [a, b]) => pairwise(a, b, |a, b| Some((a >= b).into()))?,
        ("Cast", [values]) if [proto::INT32, proto::INT64].contains(&node.attribute("DstT").data_type) => {
            values.to_vec()
        }
        ("Range", [[start], [limit], [1]]) => (*start..*limit).take(MAX_INTEGERS + 1).collect(),
        ("ListDiff", [values, excluded]) => values.iter().copied().filter(|value| !excluded.contains(value)).collect(),
        ("GatherV2", [values, indices, [0]]) => {
            indices.iter().map(|&index| Some(values[position(index, values.len())?])).collect::<Option<_>>()?
        }
        ("Prod", [values, [0]]) => vec![elements(values)?],
        ("Pack", scalars) if scalars.iter().all(|scalar| scalar.len() == 1) => scalars.concat(),
        ("ConcatV2", [lists @ .., [0]]) => lists.concat(),
        ("StridedSlice", [values, [index], _, [1]]) if takes_one_item(node) => {
            vec![values[position(*index, values.len())?]]
        }
        _ => return None,
    };
    (result.len() <= MAX_INTEGERS).then_some(result)
}

/// Whether a `StridedSlice` is `x[i]`.
pub(super) fn takes_one_item(node: &Node) -> bool {
    let unused = ["begin_mask", "end_mask", "ellipsis_mask", "new_axis_mask"];
    node.attribute("shrink_axis_mask").int == 1 && unused.iter().all(|mask| node.attribute(mask).int == 0)
}

fn pairwise(a: &[i64], b: &[i64], op: impl Fn(i64, i64) -> Option<i64>) -> Option<Vec<i64>> {
    match (a, b) {
        ([a], _) => b.iter().map(|b| op(*a, *b)).collect(),
        (_, [b]) => a.iter().map(|a| op(*a, *b)).collect(),
        _ if a.len() == b.len() => a.iter().zip(b).map(|(a, b)| op(*a, *b)).collect(),
        _ => None,
    }
}
