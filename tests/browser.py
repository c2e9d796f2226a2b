"""Uses a report with hostile names in Chromium, at desktop and phone widths. Needs drceval and chromium on PATH."""

import csv
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from playwright.sync_api import sync_playwright

ROOT = Path(__file__).resolve().parent.parent
RUN = "<img src=x onerror=alert(1)>&amp;"
GROUP = "</td><script>alert(2)</script>{{ 7*7 }}" + "long" * 30
IMAGE = "\"'><svg onload=alert(3)>"


def make_report(work):
    shutil.copytree(ROOT / "testdata/example-run", work / RUN)
    with (ROOT / "labels/eval.csv").open() as source, (work / "eval.csv").open("w", newline="") as target:
        writer = csv.writer(target)
        writer.writerow(["image", "label", "group", "episode"])
        for number, row in enumerate(csv.DictReader(source)):
            shutil.copy(ROOT / "labels" / row["image"], work / f"{IMAGE}{number}.png")
            writer.writerow([f"{IMAGE}{number}.png", row["label"], GROUP if number < 3 else row["group"], number // 3])
    for command in (
        [
            "score",
            "--model",
            RUN,
            "--labels",
            "eval.csv",
            "--stress",
            "--track",
            "wave",
            "--bots",
            "2",
            "--budget",
            "0",
            "--out",
            "a",
        ],
        ["score", "--model", ROOT / "testdata/kinds/sac", "--labels", "eval.csv", "--out", "b"],
        ["explain", "--model", ROOT / "testdata/example-run/model_9.onnx", "--labels", "eval.csv", "--out", "maps"],
        ["report", "a", "b", "--out", "report.html"],
    ):
        subprocess.run(["drceval", *command], cwd=work, check=True, stdout=subprocess.DEVNULL)
    return work / "report.html"


def assert_fits(page, widths):
    for width in widths:
        page.set_viewport_size({"width": width, "height": 800})
        page.evaluate("new Promise(done => requestAnimationFrame(() => requestAnimationFrame(done)))")
        assert page.evaluate("document.documentElement.scrollWidth") <= width, width
    small = "[...document.querySelectorAll('.corner, .key, figcaption')].map(text => getComputedStyle(text).fontSize)"
    assert min(float(size[:-2]) for size in page.evaluate(small)) >= 12


def check_player(page):
    player = page.locator(".player")
    slider, button, pick = player.locator("input"), player.locator("button"), player.locator("figure").first
    view = "canvas => canvas.toDataURL()"
    before = pick.locator("canvas").evaluate(view), player.locator(".body.car0").get_attribute("d")
    assert "Starting from rest" in pick.inner_text() and player.locator("figure").count() == 2
    button.click()
    while float(slider.input_value()) < 0.6:
        page.wait_for_timeout(50)
    button.click()
    paused = slider.input_value()
    page.wait_for_timeout(200)
    assert slider.input_value() == paused and button.inner_text() == "Play"
    assert pick.locator("canvas").evaluate(view) != before[0]
    assert player.locator(".body.car0").get_attribute("d") != before[1] and player.locator(".bot").count() == 1

    player.locator("select").select_option(index=1)
    worst = player.evaluate("player => JSON.parse(player.dataset.replays)[1].cars[0]")
    penalty, scrub = worst["penalties"][0], "(bar, to) => { bar.value = to; bar.dispatchEvent(new Event('input')) }"
    slider.evaluate(scrub, penalty["from"] + 1)
    assert "Penalty for" in pick.inner_text() and "1.0 s of penalties" in pick.inner_text()
    slider.press("End")
    assert f"{worst['seconds']:.0f}" in pick.inner_text() or f"{worst['seconds']:.1f}" in pick.inner_text()


def check(browser, report, width):
    page = browser.new_page(viewport={"width": width, "height": 800})
    trouble = []
    page.on(
        "request", lambda request: request.url.startswith(("data:", report.parent.as_uri())) or trouble.append(request)
    )
    for event in ("dialog", "pageerror", "console"):
        page.on(event, lambda problem: trouble.append(problem))
    page.goto(report.as_uri())

    assert not trouble, trouble
    assert page.locator("script").count() == 1 and page.locator("[onerror], [onload]").count() == 0
    text = page.inner_text("body")
    for expected in (
        RUN,
        GROUP,
        IMAGE,
        "Recommended for your race",
        "Best on these frames",
        "did not drive the same race",
        "where the time goes",
        "getting up to speed",
        "Confusion matrix",
    ):
        assert expected in text, expected
    assert page.locator("#verdict").bounding_box()["y"] < 200
    assert page.locator("img.heat").count() > 0 and page.locator(".stress img").count() == 1
    assert page.evaluate("[...document.images].every(image => image.naturalWidth > 0)")
    assert_fits(page, [width])
    check_player(page)

    table = page.locator(".sortable").first
    for descending in (False, True):
        table.get_by_role("button", name="Confidence").click()
        values = list(map(float, table.locator("td[data-name=Confidence]").all_inner_texts()))
        assert len(values) == 16 and values == sorted(values, reverse=descending)

    drive = page.locator(".drive").first
    moment = drive.locator("li button").first
    moment.click()
    assert drive.locator("figure:visible figcaption").inner_text().startswith(moment.inner_text() + ":")
    chart, caption = drive.locator("svg"), drive.locator("figure:visible figcaption")
    chart.click(position={"x": 1, "y": 50})
    chart.hover(position={"x": 200, "y": 50})
    assert caption.inner_text().startswith("Frame 1:")
    drive.get_by_label("Pinned").uncheck()
    chart.hover(position={"x": 201, "y": 50})
    assert not caption.inner_text().startswith("Frame 1:")

    page.locator("summary").first.click()
    assert_fits(page, [*range(320, 1200, 45), 901, 991])
    page.goto((report.parent / "maps/index.html").as_uri())
    assert "Answered" in page.inner_text("body") and IMAGE in page.inner_text("body")
    assert_fits(page, [width])
    assert not trouble, trouble


def check_dark(browser, report):
    page = browser.new_page(color_scheme="dark")
    page.goto(report.as_uri())
    ink, paper = (page.evaluate(f"getComputedStyle(document.body).{name}") for name in ("color", "backgroundColor"))
    assert int(paper[4:].split(",")[0]) < 40 and int(ink[4:].split(",")[0]) > 200


def check_live(browser, work):
    """A tab on the report of a watch shows a new checkpoint by itself, in the same order and at the same place."""
    shutil.copytree(ROOT / "testdata/example-run", work / "live")
    (work / "live/model_16.onnx").rename(work / "next")
    (work / "live/.finished").touch()
    watch = ["drceval", "watch", "--model", "live", "--no-laps", "--out", "c"]
    subprocess.run(watch, cwd=work, check=True, capture_output=True)
    page = browser.new_page(viewport={"width": 1280, "height": 500})
    page.goto((work / "c/report.html").as_uri())
    page.locator(".sortable").first.get_by_role("button", name="Confidence").click()
    page.evaluate("scrollTo(0, 300)")
    (work / "next").rename(work / "live/model_16.onnx")
    subprocess.run(watch, cwd=work, check=True, capture_output=True)
    page.wait_for_event("load")
    values = list(map(float, page.locator(".sortable").first.locator("td[data-name=Confidence]").all_inner_texts()))
    assert len(values) == 16 and values == sorted(values)
    assert page.evaluate("scrollY") == 300


def main():
    chromium = shutil.which("chromium") or sys.exit("chromium is not on PATH")
    with tempfile.TemporaryDirectory() as work, sync_playwright() as playwright:
        report = make_report(Path(work))
        browser = playwright.chromium.launch(executable_path=chromium, args=["--disable-quic"])
        for width in (1280, 390):
            check(browser, report, width)
        check_dark(browser, report)
        check_live(browser, Path(work))
    print("browser: 4 passed, 0 failed")


if __name__ == "__main__":
    main()
