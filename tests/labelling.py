"""Labels frames by keyboard in Chromium, and then scores them. Needs drceval and chromium on PATH."""

import csv
import http.client
import json
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path
from urllib.parse import urlsplit

from playwright.sync_api import expect, sync_playwright

ROOT = Path(__file__).resolve().parent.parent
KEYS = {"LEFT": "ArrowLeft", "STRAIGHT": "ArrowUp", "RIGHT": "ArrowRight"}
NAME = "<img src=x onerror=alert(1)>"
NOTE = 'by the door, "dim"'


def read(table):
    with table.open() as file:
        return list(csv.DictReader(file))


def make_set(folder):
    """Frames with no labels, and the labels that they should get."""
    subprocess.run(["drceval", "frames", "--per-look", "6", "--out", folder.with_name("truth")], check=True)
    truth = read(folder.with_name("truth") / "eval.csv")
    folder.mkdir()
    with (folder / "eval.csv").open("w", newline="") as file:
        writer = csv.writer(file)
        writer.writerow(["image", "label", "note"])
        for number, row in enumerate(truth):
            shutil.copy(folder.with_name("truth") / row["image"], folder / f"{NAME}{number}.png")
            writer.writerow([f"{NAME}{number}.png", "", NOTE])
    return [row["label"] for row in truth]


def label(page, table, truth):
    """Returns the labels that the file should then hold."""

    def press(*keys):
        for key in keys:
            page.keyboard.press(key)
        expect(page.locator("#saved")).to_have_text("All saved")

    def labels():
        return [row["label"] for row in read(table)]

    expect(page.locator("#name")).to_have_text(f"1 of {len(truth)}: {NAME}0.png")
    press(*(KEYS[one] for one in truth[:20]), "ArrowDown", "ArrowLeft", "Backspace")
    wanted = truth[:20] + [""] * (len(truth) - 20)
    assert labels() == wanted
    expect(page.locator("#counts")).to_contain_text(f"{wanted.count('LEFT')} LEFT")

    table.write_text(table.read_text().replace(f"{NAME}21.png,,", f"{NAME}21.png,RIGHT,"))
    press("ArrowLeft")
    expect(page.locator("#trouble")).to_contain_text("changed in the file meanwhile")
    wanted[21] = "RIGHT"
    assert labels() == wanted

    press("PageDown", "PageDown", "ArrowLeft")
    expect(page.locator("#name")).to_contain_text("That was the last frame")
    assert labels() == wanted

    press("g")
    expect(page.locator("#grid h2").last).to_have_text(f"No label ({wanted.count('')})")
    page.get_by_title(f"{NAME}20.png").click()
    press("ArrowUp")
    wanted[20] = "STRAIGHT"
    return wanted


def others_are_turned_away(address):
    parts = urlsplit(address)

    def status(path, body=None, **headers):
        connection = http.client.HTTPConnection(parts.hostname, parts.port)
        connection.request("POST" if body else "GET", path, body, headers)
        return connection.getresponse().status

    change = json.dumps([{"image": f"{NAME}25.png", "was": None, "label": "LEFT"}])
    assert parts.hostname == "127.0.0.1" and status(parts.path + "frames") == 200
    assert status("/frames") == status(f"/{'0' * 32}/frames") == 403
    assert status(parts.path + "frames", Host=f"other.example:{parts.port}") == 403
    assert status(parts.path + "labels", change, Origin="http://other.example") == 403
    assert status(parts.path + "labels", change) == 403
    assert status(parts.path + "picture/../eval.csv") == status(parts.path + "eval.csv") == 404


def main():
    chromium = shutil.which("chromium") or sys.exit("chromium is not on PATH")
    with tempfile.TemporaryDirectory() as work, sync_playwright() as playwright:
        folder = Path(work) / "floor"
        truth, trouble = make_set(folder), []
        server = subprocess.Popen(["drceval", "label", folder, "--no-open"], stdout=subprocess.PIPE, text=True)
        try:
            address = server.stdout.readline().split()[-1]
            page = playwright.chromium.launch(executable_path=chromium, args=["--disable-quic"]).new_page()
            page.on("request", lambda request: request.url.startswith(address) or trouble.append(request))
            for event in ("dialog", "pageerror", "console"):
                page.on(event, lambda problem: trouble.append(problem))
            page.goto(address)
            page.wait_for_load_state("networkidle")
            assert page.locator("#picture").evaluate("image => image.naturalWidth") == 160
            wanted = label(page, folder / "eval.csv", truth)
            others_are_turned_away(address)
            assert not trouble, trouble
        finally:
            server.kill()
        assert [(row["label"], row["note"]) for row in read(folder / "eval.csv")] == [(one, NOTE) for one in wanted]

        command = ["drceval", "score", "--model", ROOT / "testdata/example-run", "--labels", folder]
        done = subprocess.run(command, cwd=work, check=True, capture_output=True, text=True)
        assert f"{wanted.count('')} frames" in " ".join((done.stdout + done.stderr).split()), done
        assert {row["frames"] for row in read(Path(work) / "drceval-results/example-run/scores.csv")} == {"22"}
    print("labelling: 1 passed, 0 failed")


if __name__ == "__main__":
    main()
