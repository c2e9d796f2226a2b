//! What the report says. tests/browser.py checks how it behaves in a browser.

use crate::common::*;

#[test]
fn it_uses_what_is_left_and_says_what_is_not() {
    let desk = Desk::new();
    desk.copy(testdata("../labels"), "set");
    (1..=3).for_each(|step| {
        desk.copy(testdata(&format!("example-run/model_{step}.onnx")), &format!("run/model_{step}.onnx"))
    });
    desk.copy(testdata("example-run/model_metadata.json"), "run/model_metadata.json");
    desk.write("run/.finished", "");
    desk.ok("score --model run --labels set --out scored --stress");
    desk.ok("watch --model run --labels set --out watched --interval 0.02");
    let page = |results: &str| {
        desk.ok(&format!("report {results} --out page.html"));
        desk.read("page.html")
    };
    let full = page("scored");
    let sections = [
        "Best on these frames: model_",
        "Curves",
        "Every checkpoint",
        "Confusion matrix",
        "Groups",
        "<h3>Stress",
        "class=\"heat\"",
        "often mislabelled",
    ];
    assert!(sections.map(|section| full.find(section).unwrap()).is_sorted() && !full.contains("Left out"));

    desk.remove("run");
    assert_has(&page("watched"), &["class=\"heat\""]);
    assert_has(&page("scored"), &["alt=\"The frame\"", "heat maps are left out"]);
    desk.remove("set");
    let bare = page("scored");
    assert!(bare.contains("pictures and heat maps are left out") && !bare.contains("alt=\"The frame\""));
    desk.fails("report testdata/curves --out page.html", &["not a results folder"]);
}

#[test]
fn runs_are_compared_only_on_the_same_frames() {
    let desk = Desk::with_run(&[(1, 0.5)]);
    desk.ok("score --model run --out constant");
    desk.ok("score --model run --labels LABELS --out few");
    desk.ok("score --model testdata/example-run/model_16.onnx --out trained");
    let lead = desk.csv("trained/scores.csv").numbers("balanced_accuracy")[0] - 1.0 / 3.0;
    assert_has(
        &desk.ok("report trained constant --out page.html").stdout,
        &[&format!("example-run minus run: {lead:+.3}"), "example-run is better"],
    );
    desk.copy(testdata("../labels"), "set");
    desk.write(
        "set/eval.csv",
        desk.read("set/eval.csv").lines().skip(1).collect::<Vec<_>>().into_iter().rev().collect::<Vec<_>>().join("\n"),
    );
    desk.ok("score --model testdata/example-run/model_16.onnx --labels LABELS --out forwards");
    desk.ok("score --model testdata/example-run/model_16.onnx --labels set --out backwards");
    assert_has(
        &desk.ok("report forwards backwards --out page.html").stdout,
        &["+0.000 in balanced accuracy (95% interval +0.00 to +0.00)"],
    );
    assert_has(&desk.ok("plot trained few").stderr, &["different frames"]);
    desk.ok("report trained few --out page.html");
    assert_has(&desk.read("page.html"), &["not scored on the same frames"]);
}
