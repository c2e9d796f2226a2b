"""Opens a report with hostile names in Chromium, at desktop and phone widths. Needs drceval and chromium on PATH."""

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
        ["score", "--model", RUN, "--labels", "eval.csv", "--stress", "--track", "bean", "--out", "a"],
        ["score", "--model", ROOT / "testdata/kinds/sac", "--labels", "eval.csv", "--out", "b"],
        ["report", "a", "b", "--out", "report.html"],
    ):
        subprocess.run(["drceval", *command], cwd=work, check=True, stdout=subprocess.DEVNULL)
    return work / "report.html"


def check(browser, report, width):
    page = browser.new_page(viewport={"width": width, "height": 800})
    trouble = []
    page.on("request", lambda request: request.url.startswith(("data:", report.as_uri())) or trouble.append(request))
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
        "minus sac",
        "Confusion matrix",
    ):
        assert expected in text, expected
    assert page.locator("#verdict").bounding_box()["y"] < 200
    assert page.locator("img.map").count() > 0 and page.locator(".stress img").count() == 1
    assert page.evaluate("[...document.images].every(image => image.naturalWidth > 0)")
    assert page.evaluate("document.documentElement.scrollWidth") <= width
    assert page.evaluate("[...document.querySelectorAll('.scroll')].every(box => box.scrollWidth <= box.clientWidth)")
    assert page.locator("#verdict img.replay").count() == page.locator("#verdict img.track").count() == 1

    table = page.locator(".sortable").first
    for descending in (False, True):
        table.get_by_role("button", name="Confidence").click()
        values = list(map(float, table.locator("td[data-name=Confidence]").all_inner_texts()))
        assert len(values) == 16 and values == sorted(values, reverse=descending)

    drive = page.locator(".drive").first
    moment = drive.locator("li button").first
    moment.click()
    assert drive.locator("figure:visible figcaption").inner_text().startswith(moment.inner_text() + ":")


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
        check_live(browser, Path(work))
    print("browser: 3 passed, 0 failed")


if __name__ == "__main__":
    main()
