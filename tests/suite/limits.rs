//! Small files that would take all of the memory or time are refused, under a cap on both.
#![cfg(target_os = "linux")]

use std::os::unix::process::CommandExt;

use drceval::model::graph::Port;
use drceval::model::graph::build::Builder;
use drceval::model::graph::build::Setting::Ints;

use crate::common::*;

/// Expects status 1 within 4 GB and 20 s of CPU, and gives the messages.
fn refused(desk: &Desk, line: &str) -> String {
    let cap = || {
        for (resource, limit) in [(libc::RLIMIT_AS, 4_000_000_000), (libc::RLIMIT_CPU, 20)] {
            // SAFETY: the limit outlives the call.
            unsafe { libc::setrlimit(resource, &libc::rlimit { rlim_cur: limit, rlim_max: limit }) };
        }
        Ok(())
    };
    let mut command = desk.command(line);
    // SAFETY: setrlimit may be called between fork and exec.
    let output = unsafe { command.env("RAYON_NUM_THREADS", "2").pre_exec(cap) }.output().unwrap();
    let stderr = String::from_utf8(output.stderr).unwrap();
    assert_eq!(output.status.code(), Some(1), "{line}: {stderr}");
    stderr
}

/// A policy that adds the mean of whatever `middle` makes of its picture to its logits.
fn policy(middle: impl Fn(&mut Builder, &str) -> String) -> Vec<u8> {
    let mut model = Builder::default();
    model.input(&Port::new("input", vec![None, Some(1), Some(120), Some(160)]));
    let made = middle(&mut model, "input");
    let (all, each) =
        (model.node("ReduceMax", &[&made], &[]), model.node("ReduceMean", &["input"], &[("axes", Ints(&[2, 3]))]));
    let sum = model.node("Add", &[&each, &all], &[]);
    let (flat, weights) = (model.node("Flatten", &[&sum], &[]), model.floats(&[1, 3], &[0.01, 0.0, -0.01]));
    let logits = model.node("MatMul", &[&flat, &weights], &[]);
    model.output(&logits, &Port::new("logits", vec![None, Some(3)]));
    model.encode()
}

#[test]
fn a_graph_that_would_exhaust_the_machine_costs_the_others_nothing() {
    let with_sizes = |op: &'static str, sizes: &'static [i64]| {
        policy(|model, input| {
            let sizes = model.ints(sizes);
            match op {
                "Resize" => model.node(op, &[input, "", "", &sizes], &[]),
                "ConstantOfShape" => model.node(op, &[&sizes], &[]),
                _ => model.node(op, &[input, &sizes], &[]),
            }
        })
    };
    let range = policy(|model, _| {
        let [start, limit, step] = [0.0, 1e12, 1.0].map(|value| model.floats(&[], &[value]));
        model.node("Range", &[&start, &limit, &step], &[])
    });
    let squared = policy(|model, input| {
        let shape = model.node("Shape", &[input], &[]);
        let huge = (0..2).fold(shape, |shape, _| model.node("Mul", &[&shape, &shape], &[]));
        model.node("ConstantOfShape", &[&huge], &[])
    });
    let slow = policy(|model, _| {
        let sizes = model.ints(&[9000, 9000]);
        let square = model.node("ConstantOfShape", &[&sizes], &[]);
        model.node("MatMul", &[&square, &square], &[])
    });
    let chain = |length: usize| {
        policy(|model, input| (0..length).fold(input.into(), |last: String, _| model.node("Abs", &[&last], &[])))
    };
    let bad = [
        with_sizes("Expand", &[1, 900_000, 120, 160]),
        with_sizes("Tile", &[1, 1, 3000, 3000]),
        with_sizes("Pad", &[0, 0, 0, 0, 0, 0, 900_000, 900_000]),
        with_sizes("Resize", &[1, 1, 900_000, 900_000]),
        with_sizes("ConstantOfShape", &[900_000, 900_000]),
        range,
        squared,
        slow,
        chain(5000),
        chain(200_000),
    ];
    let desk = Desk::with_run(&[]);
    bad.iter().zip(1..).for_each(|(model, step)| desk.write(&format!("run/model_{step}.onnx"), model));
    desk.write("run/model_99.onnx", chain(1400));
    let messages = refused(&desk, "score --model run --labels LABELS --out out");
    for step in 1..=bad.len() {
        assert_has(
            messages.lines().find(|line| line.contains(&format!("model_{step}.onnx"))).expect(&messages),
            &["over the limit"],
        );
    }
    assert_eq!(desk.steps("out"), [99]);
}

#[test]
fn a_thin_picture_a_table_of_commas_and_endless_nesting_are_refused() {
    let desk = Desk::with_run(&[(1, 0.5)]);
    let mut thin = std::io::Cursor::new(Vec::new());
    image::GrayImage::new(60_000_000, 1).write_to(&mut thin, image::ImageFormat::Png).unwrap();
    desk.write("thin/left/a.png", thin.into_inner());
    desk.write("commas.csv", ",".repeat(200_000_000));
    desk.write(
        "rows.csv",
        "step,confidence,accuracy\n".to_owned()
            + &String::from_iter((0..2_000_000).map(|step| format!("{step},.5,.5\n"))),
    );
    desk.copy(testdata("worlds"), "worlds");
    desk.write("worlds/meshes/yard/yard.dae", "<a>".repeat(1_000_000));
    for (line, parts) in [
        ("score --model run --labels thin", ["60000000×1", "limit"]),
        ("score --model run --labels commas.csv", ["commas.csv", "limit"]),
        ("plot rows.csv", ["rows.csv", "limit"]),
        ("drive --model run --track yard --worlds worlds", ["yard.dae", "nested"]),
    ] {
        assert_has(&refused(&desk, line), &parts);
    }
}
