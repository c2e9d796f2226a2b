//! The shapes of each operator's outputs, by the ONNX specification.

use std::collections::BTreeMap;

use super::super::proto::{self, Tensor};
use super::windows::Window;
use super::{Call, Obstacle, product};

type Shape = Vec<usize>;

const BROADCASTING: &str =
    "Add And Div Equal Greater GreaterOrEqual Less LessOrEqual Max Mean Min Mod Mul Or Pow PRelu Sub Sum Where Xor";

fn broadcast(a: &[usize], b: &[usize]) -> Option<Shape> {
    let size = |shape: &[usize], back: usize| shape.len().checked_sub(back).map_or(1, |axis| shape[axis]);
    let joint = |back: usize| match (size(a, back), size(b, back)) {
        (1, size) | (size, 1) => Some(size),
        (a, b) => (a == b).then_some(a),
    };
    (1..=a.len().max(b.len())).rev().map(joint).collect()
}

/// Each output's shape, and the products that one value of the first takes.
pub(super) fn outputs(call: &Call) -> Result<(Vec<Shape>, usize), Obstacle> {
    let (op, input) = (call.op(), call.shape(0)?);
    let (shape, work) = match op {
        "Conv" | "ConvInteger" | "ConvTranspose" | "AveragePool" | "MaxPool" => Window::of(call)?.output(call)?,
        "MatMul" | "MatMulInteger" => matrix_product(input, call.shape(1)?).ok_or_else(|| call.misfit())?,
        "Gemm" => {
            let turned = |at: usize, name: &str| match *call.shape(at)? {
                [rows, columns] => Ok(if call.int(name, 0) == 0 { [rows, columns] } else { [columns, rows] }),
                _ => Err(call.misfit()),
            };
            matrix_product(&turned(0, "transA")?, &turned(1, "transB")?).ok_or_else(|| call.misfit())?
        }
        "Einsum" => einsum(call)?,
        "GRU" | "LSTM" => {
            let (&[steps, batch, _], &[ways, gates, from], &[_, _, hidden]) = (input, call.shape(1)?, call.shape(2)?)
            else {
                return Err(call.misfit());
            };
            let state = vec![ways, batch, hidden];
            return Ok((
                vec![vec![steps, ways, batch, hidden], state.clone(), state],
                gates / hidden.max(1) * (from + hidden),
            ));
        }
        "Split" => return Ok((split(call)?, 1)),
        "DynamicQuantizeLinear" => return Ok((vec![input.into(), Vec::new(), Vec::new()], 1)),
        _ if op.starts_with("Reduce") || op.starts_with("Global") => {
            let shape = reduce(call)?;
            let work = product(input) / product(&shape).max(1);
            (shape, work)
        }
        _ => (rearranged(call)?.ok_or_else(|| call.misfit())?, 1),
    };
    Ok((vec![shape], work))
}

/// What a `Shape` or `Size` gives.
pub(super) fn measure(call: &Call) -> Result<Tensor, Obstacle> {
    let (shape, rank) = (call.shape(0)?, call.shape(0)?.len() as i64);
    let bound = |name: &str, default: i64| match call.int(name, default) {
        back @ ..0 => (back + rank).max(0) as usize,
        bound => bound.min(rank) as usize,
    };
    let (start, end) = (bound("start", 0), bound("end", rank));
    let sizes = if call.op() == "Size" { vec![product(shape)] } else { shape[start..end.max(start)].into() };
    Ok(Tensor {
        name: call.node.output[0].clone(),
        dims: if call.op() == "Size" { Vec::new() } else { vec![sizes.len() as i64] },
        data_type: proto::INT64,
        int64_data: sizes.iter().map(|&size| size as i64).collect(),
        ..Tensor::default()
    })
}

fn matrix_product(a: &[usize], b: &[usize]) -> Option<(Shape, usize)> {
    let ((a_stack, a_own), (b_stack, b_own)) =
        (a.split_at(a.len().saturating_sub(2)), b.split_at(b.len().saturating_sub(2)));
    let ((depth, rows), (b_depth, columns)) = (a_own.split_last()?, b_own.split_first()?);
    (depth == b_depth).then_some(([&broadcast(a_stack, b_stack)?[..], rows, columns].concat(), *depth))
}

fn einsum(call: &Call) -> Result<(Shape, usize), Obstacle> {
    let equation = call.text("equation", "").replace(' ', "");
    let Some((terms, result)) = equation.split_once("->").filter(|_| !equation.contains('.')) else {
        return Err(call.unsupported("with an ellipsis or an implied result"));
    };
    let mut sizes = BTreeMap::new();
    for (at, term) in terms.split(',').enumerate() {
        for (letter, &size) in term.chars().zip(call.shape(at)?) {
            let known = sizes.entry(letter).or_insert(size);
            *known = size.max(*known);
        }
    }
    let shape = result.chars().map(|letter| sizes.remove(&letter)).collect::<Option<_>>();
    Ok((shape.ok_or_else(|| call.misfit())?, product(&Vec::from_iter(sizes.into_values()))))
}

fn axes(call: &Call, listed: &[i64], rank: usize) -> Result<Vec<usize>, Obstacle> {
    listed.iter().map(|&axis| call.axis(axis, rank)).collect()
}

fn reduce(call: &Call) -> Result<Shape, Obstacle> {
    let input = call.shape(0)?;
    let reduced = match call.list("axes", 1)?.unwrap_or_default() {
        _ if call.op().starts_with("Global") => (2..input.len()).collect(),
        listed if listed.is_empty() && call.int("noop_with_empty_axes", 0) == 0 => (0..input.len()).collect(),
        listed => axes(call, &listed, input.len())?,
    };
    let kept = (call.int("keepdims", 1) != 0).then_some(1);
    Ok(input
        .iter()
        .enumerate()
        .filter_map(|(axis, &size)| if reduced.contains(&axis) { kept } else { Some(size) })
        .collect())
}

fn split(call: &Call) -> Result<Vec<Shape>, Obstacle> {
    let (input, parts) = (call.shape(0)?, call.node.output.len());
    let axis = call.axis(call.int("axis", 0), input.len())?;
    let each = input[axis].div_ceil(parts);
    let even = || Ok((0..parts).map(|part| each.min(input[axis].saturating_sub(part * each))).collect());
    let sizes = call.list("split", 1)?.map_or_else(even, |listed| call.sizes(&listed))?;
    Ok(sizes.into_iter().map(|size| [&input[..axis], &[size], &input[axis + 1..]].concat()).collect())
}

fn slice(call: &Call) -> Result<Option<Shape>, Obstacle> {
    let mut shape = call.shape(0)?.to_vec();
    let (Some(starts), Some(ends)) = (call.list("starts", 1)?, call.list("ends", 2)?) else { return Ok(None) };
    let sliced = call.list("axes", 3)?.unwrap_or((0..starts.len() as i64).collect());
    let steps = call.list("steps", 4)?.unwrap_or(vec![1; starts.len()]);
    for (((axis, start), end), step) in axes(call, &sliced, shape.len())?.into_iter().zip(starts).zip(ends).zip(steps) {
        let size = shape[axis] as i64;
        let place =
            |at: i64, low: i64, high: i64| (if at < 0 { at.saturating_add(size) } else { at }).min(high).max(low);
        let span = match step {
            0 => return Ok(None),
            1.. => place(end, 0, size) - place(start, 0, size),
            _ => place(start, 0, size - 1).min(size - 1) - place(end, -1, size - 1),
        };
        shape[axis] = (span.max(0) as u64).div_ceil(step.unsigned_abs()) as usize;
    }
    Ok(Some(shape))
}

fn reshape(call: &Call) -> Result<Option<Shape>, Obstacle> {
    let (input, Some(listed)) = (call.shape(0)?, call.list("shape", 1)?) else { return Ok(None) };
    let size = |(axis, &size): (usize, &i64)| match size {
        0 if call.int("allowzero", 0) == 0 => input.get(axis).copied(),
        -1 => Some(1),
        _ => usize::try_from(size).ok(),
    };
    let Some(mut shape) = listed.iter().enumerate().map(size).collect::<Option<Shape>>() else { return Ok(None) };
    if let Some(free) = listed.iter().position(|&size| size == -1) {
        shape[free] = product(input) / product(&shape).max(1);
    }
    Ok((product(&shape) == product(input)).then_some(shape))
}

fn resize(call: &Call) -> Result<Shape, Obstacle> {
    let input = call.shape(0)?;
    match call.list("sizes", 3)?.filter(|sizes| !sizes.is_empty()) {
        Some(sizes) => call.sizes(&sizes),
        None => {
            let scales = call.numbers(if call.survey.opset < 11 { 1 } else { 2 })?.ok_or_else(|| call.misfit())?;
            Ok(input.iter().zip(scales).map(|(&size, scale)| (size as f32 * scale as f32) as usize).collect())
        }
    }
}

/// For the operators that do about one thing for each value that they give. `None` if the inputs don't fit.
fn rearranged(call: &Call) -> Result<Option<Shape>, Obstacle> {
    let (input, rank) = (call.shape(0)?, call.shape(0)?.len());
    let mut others = (1..call.node.input.len()).filter_map(|at| Some(&call.input(at)?.shape));
    let sizes = |at: usize| call.sizes(&call.list("", at)?.ok_or_else(|| call.misfit())?);
    let axis = |default: i64| call.axis(call.int("axis", default), rank);
    Ok(match call.op() {
        op if BROADCASTING.split(' ').any(|listed| listed == op) => {
            others.try_fold(input.to_vec(), |shape, other| broadcast(&shape, other))
        }
        "Shape" | "Size" => Some(call.sizes(&measure(call)?.dims)?),
        "Slice" => slice(call)?,
        "Reshape" => reshape(call)?,
        "Resize" => Some(resize(call)?),
        "ConstantOfShape" => Some(sizes(0)?),
        "Expand" => broadcast(input, &sizes(1)?),
        "Tile" => Some(input.iter().zip(sizes(1)?).map(|(size, times)| size.saturating_mul(times)).collect()),
        "GatherElements" => Some(call.shape(1)?.into()),
        "Gather" => Some([&input[..axis(0)?], call.shape(1)?, &input[axis(0)? + 1..]].concat()),
        "Flatten" => {
            let (before, after) = input.split_at(if call.int("axis", 1) == rank as i64 { rank } else { axis(1)? });
            Some(vec![product(before), product(after)])
        }
        "Transpose" => {
            let order = call.node.setting("perm").map_or((0..rank as i64).rev().collect(), |perm| perm.ints);
            Some(axes(call, &order, rank)?.into_iter().map(|axis| input[axis]).collect())
        }
        "Concat" => {
            let (axis, mut shape) = (axis(0)?, input.to_vec());
            shape[axis] =
                others.fold(input[axis], |sum, other| sum.saturating_add(other.get(axis).copied().unwrap_or(0)));
            Some(shape)
        }
        "Squeeze" => {
            let listed = call.list("axes", 1)?.map(|listed| axes(call, &listed, rank)).transpose()?;
            let goes = |axis: &usize| listed.as_ref().map_or(input[*axis] == 1, |listed| listed.contains(axis));
            (0..rank)
                .filter(goes)
                .all(|axis| input[axis] == 1)
                .then(|| (0..rank).filter(|axis| !goes(axis)).map(|axis| input[axis]).collect())
        }
        "Unsqueeze" => {
            let (listed, mut old) = (call.list("axes", 1)?.unwrap_or_default(), input.iter().copied());
            let added = axes(call, &listed, rank + listed.len())?;
            (0..rank + added.len()).map(|axis| if added.contains(&axis) { Some(1) } else { old.next() }).collect()
        }
        "Pad" if call.input(3).is_some() => return Err(call.unsupported("on chosen axes")),
        "Pad" => call.list("pads", 1)?.filter(|pads| pads.len() == 2 * rank).and_then(|pads| {
            let padded =
                |axis: usize| (input[axis] as i64).saturating_add(pads[axis]).saturating_add(pads[rank + axis]);
            (0..rank).map(|axis| usize::try_from(padded(axis)).ok()).collect()
        }),
        "Range" => match [call.numbers(0)?, call.numbers(1)?, call.numbers(2)?].map(|found| found?.first().copied()) {
            [Some(start), Some(limit), Some(step)] if step != 0.0 => {
                Some(vec![((limit - start) / step).ceil() as usize])
            }
            _ => None,
        },
        "DepthToSpace" => match (input, call.sizes(&[call.int("blocksize", 0)])?[0]) {
            (&[batch, channels, height, width], block @ 1..=1024) => {
                Some(vec![batch, channels / block / block, height * block, width * block])
            }
            _ => None,
        },
        _ => Some(input.into()),
    })
}
