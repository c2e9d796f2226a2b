//! Bad input names the file and the cause, and exits with 1.

use std::fs;

use rand::{Rng, SeedableRng};

use crate::common::*;

fn replaced(bytes: &[u8], from: &[u8], to: &[u8]) -> Vec<u8> {
    let at = bytes.windows(from.len()).position(|window| window == from).unwrap();
    [&bytes[..at], to, &bytes[at + from.len()..]].concat()
}

#[test]
fn one_bad_checkpoint_costs_the_others_nothing() {
    let desk = Desk::new();
    desk.copy(testdata("kinds/legacy-2019"), "run");
    let whole = fs::read(desk.path("run/model_1.pb")).unwrap();
    let mut random = vec![0; 5000];
    rand_chacha::ChaCha8Rng::seed_from_u64(0).fill_bytes(&mut random);
    let mut poisoned = whole.clone();
    poisoned[80_000..80_008].fill(0xff);
    let bad = [
        ("model_0.pb", vec![], "is empty"),
        ("model_2.pb", whole[..70_000].to_vec(), "truncated"),
        ("model_3.pb", random.clone(), "another kind of file"),
        ("model_4.onnx", random, "another kind of file"),
        ("model_5.pb", poisoned, "NaN"),
        ("model_6.onnx", fs::read(testdata("reference/exports/nan.onnx")).unwrap(), "NaN"),
        ("model_7.pb", replaced(&whole, b"\x12\x04Relu", b"\x12\x04Selu"), "not supported: `Selu`"),
        ("model_8.onnx", straight(0.5), "3 outputs"),
        ("model_9.onnx", fs::read(testdata("reference/exports/sigmoid.onnx")).unwrap(), "`Sigmoid`"),
        (
            "model_10.onnx",
            replaced(&fs::read(desk.path("run/model_1.onnx")).unwrap(), b"\x22\x04Relu", b"\x22\x04Nope"),
            "Nope",
        ),
        ("model_11.onnx", fs::read(testdata("reference/exports/external.onnx")).unwrap(), "external.onnx.data"),
    ];
    bad.iter().for_each(|(name, bytes, _)| desk.write(&format!("run/{name}"), bytes));
    fs::File::create(desk.path("run/model_12.pb")).unwrap().set_len(1 << 30).unwrap();
    desk.write("run/model_13.pb", &whole);

    let printed = desk
        .fails("score --model run --labels LABELS --out out", &["model_12.pb: is 1024 MB, over the limit", "12 of 14"]);
    for (name, _, cause) in &bad {
        assert_has(printed.stderr.lines().find(|line| line.contains(name)).unwrap(), &[cause]);
    }
    assert_eq!(desk.steps("out"), [1, 13]);
}

#[test]
fn a_graph_cut_off_between_any_two_nodes_gets_no_score() {
    let whole = fs::read(testdata("kinds/keras3-discrete/model_1.pb")).unwrap();
    let description =
        drceval::model::dialect::Description::read(testdata("kinds/keras3-discrete/model_metadata.json").as_ref())
            .unwrap();
    let (mut rest, mut cuts) = (&whole[..], 0);
    while let [0x0a, after @ ..] = rest {
        let graph = drceval::model::graph::Graph::from_tensorflow(whole[..whole.len() - rest.len()].to_vec().into());
        assert!(graph.and_then(|graph| description.bind(&graph)).is_err(), "after {cuts} nodes");
        rest = after;
        let length = prost::decode_length_delimiter(&mut rest).unwrap();
        (rest, cuts) = (&rest[length..], cuts + 1);
    }
    assert!(cuts > 50);
}

#[test]
fn every_bad_picture_is_listed_at_once() {
    let desk = Desk::with_run(&[(1, 0.5)]);
    let [png, jpeg] =
        ["rgba.png", "sideways.jpg"].map(|name| fs::read(testdata(&format!("reference/pictures/{name}"))).unwrap());
    desk.write("good.png", &png);
    desk.write("cut.png", &png[..png.len() / 2]);
    desk.write("cut.jpg", &jpeg[..jpeg.len() * 3 / 4]);
    desk.write("text.png", "hello");
    // The frame header holds a height of 160 and a width of 120.
    desk.write("huge.jpg", replaced(&jpeg, &[8, 0, 160, 0, 120], &[8, 0x30, 0, 0x30, 0]));
    desk.write(
        "eval.csv",
        "image,label\r\ngood.png,L\r\n\r\nabsent.png,L\r\ncut.png,L\r\ncut.jpg,L\r\ntext.png,L\r\nhuge.jpg,L",
    );
    let expected = [
        "eval.csv has 5 problems",
        "line 4: absent.png: not found",
        "line 5: cut.png: is a corrupt",
        "line 6: cut.jpg: is a corrupt",
        "line 7: text.png",
        "64 megapixels",
    ];
    desk.fails("score --model run --labels eval.csv", &expected);
    desk.fails("watch --model not-yet --labels eval.csv", &expected);
    assert!(!desk.path("drceval-results").exists());
}

#[test]
fn other_mistakes_name_their_file() {
    let desk = Desk::with_run(&[(1, 0.5)]);
    desk.write("empty.csv", "\n");
    desk.write("odd.csv", "image,label\na.png,UP");
    desk.write("file", "");
    desk.write("broken.json", "{\"action_space\": [");
    for (line, parts) in [
        ("--model run --labels empty.csv", ["empty.csv", "is empty"]),
        ("--model run --labels odd.csv", ["odd.csv", "line 2: the label `UP`"]),
        ("--model run --labels absent.csv", ["absent.csv", "does not exist"]),
        ("--model absent --labels LABELS", ["absent", "does not exist"]),
        ("--model odd.csv --labels LABELS", ["odd.csv", "not a model"]),
        ("--model run --labels LABELS --out file/out", ["file/out", "can't write"]),
        ("--model run --labels LABELS --metadata broken.json", ["broken.json", "not valid JSON"]),
    ] {
        desk.fails(&format!("score {line}"), &parts);
    }
    for line in ["score", "watch", "score --model run --patience 0", "score --model run --straight-within NaN"] {
        assert_eq!(desk.run(line).status, Some(2), "{line}");
    }
}

#[test]
fn a_closed_pipe_is_no_failure() {
    let desk = Desk::with_run(&[(1, 0.5)]);
    for line in [
        "score --model run --labels LABELS --out out",
        "score --model run --labels LABELS --json",
        "inspect run",
        "completions zsh",
    ] {
        let (reader, writer) = std::io::pipe().unwrap();
        drop(reader);
        assert!(
            desk.command(line).stdout(writer.try_clone().unwrap()).stderr(writer).status().unwrap().success(),
            "{line}"
        );
    }
    assert_eq!(desk.steps("out"), [1]);
}
