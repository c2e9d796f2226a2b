"""Labels frames by keyboard in Chromium, and then scores them. Needs drceval and chromium on PATH."""

import contextlib
import csv
import http.client
import json
import re
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path
from urllib.parse import urlsplit

from playwright.sync_api import expect, sync_playwright

ROOT = Path(__file__).resolve().parent.parent
KEYS = {"LEFT": "ArrowLeft", "STRAIGHT": "ArrowUp", "RIGHT": "ArrowRight"}
LEFT, UP, RIGHT, SKIP, UNDO = *KEYS.values(), "ArrowDown", "Backspace"
CHECKS = []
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


class Tab:
    def __init__(self, desk):
        self.page = desk.context.new_page()
        self.page.on("pageerror", lambda problem: desk.trouble.append(problem))
        self.page.on("dialog", lambda dialog: (desk.trouble.append(dialog), dialog.accept()))
        self.page.goto(desk.address)
        self.saved()

    def __getitem__(self, selector):
        return self.page.locator(selector)

    def keys(self, *keys):
        for key in keys:
            self.page.keyboard.press(key)

    def burst(self, *keys):
        """Keys so quick that the page hears nothing from the server between them."""
        self.page.evaluate("keys => keys.forEach(key => dispatchEvent(new KeyboardEvent('keydown', {key})))", [*keys])

    def saved(self):
        expect(self["#saved"]).to_have_text("All saved", timeout=30_000)

    def press(self, *keys):
        self.keys(*keys)
        self.saved()

    def shows(self, number):
        expect(self["#name"]).to_have_text(re.compile(f"^{number} of "))

    def tile(self, number):
        return self.page.get_by_title(f"{number}.png", exact=True)

    @contextlib.contextmanager
    def unaware(self):
        """The page learns nothing of the file until the block ends."""
        self.page.evaluate("""() => {
            const real = fetch, gate = new Promise((open) => (window.release = () => open((window.fetch = real))));
            window.fetch = (...request) => gate.then(() => real(...request));
        }""")
        yield
        self.page.evaluate("release()")


class Desk:
    """A running `drceval label`. Frames are numbered from 1, as on the page."""

    def __init__(self, context, folder):
        self.context, self.table, self.trouble = context, folder / "eval.csv", []
        self.start()

    def start(self, *flags):
        command = ["drceval", "label", self.table.parent, "--no-open", *flags]
        self.server = subprocess.Popen(command, stdout=subprocess.PIPE, text=True)
        self.address = self.server.stdout.readline().split()[-1]

    def stop(self):
        self.server.kill()
        self.server.wait()

    def labels(self):
        return {number: row["label"] for number, row in enumerate(read(self.table), 1) if row["label"]}

    def edit(self, pattern, replacement):
        draft = self.table.with_suffix(".draft")
        draft.write_text(re.sub(pattern, replacement, self.table.read_text(), flags=re.MULTILINE))
        draft.replace(self.table)

    def set(self, number, label):
        self.edit(rf"^{number}\.png,.*$", f"{number}.png,{label}")


@contextlib.contextmanager
def serving(browser, folder):
    with browser.new_context() as context:
        desk = Desk(context, folder)
        try:
            yield desk
            assert not desk.trouble, desk.trouble
        finally:
            desk.stop()


def each(label, first, last):
    return dict.fromkeys(range(first, last + 1), label)


def check(frames, labelled=0):
    """Registers a check, for a set of so many frames, of which the first `labelled` are LEFT."""
    return lambda function: CHECKS.append((function, frames, labelled))


@check(60)
def a_restart_goes_on_after_the_last_label(desk, tab):
    tab.press(LEFT, SKIP, *[LEFT] * 49)
    desk.stop()
    desk.start()
    tab = Tab(desk)
    tab.shows(52)
    expect(tab["#note"]).to_contain_text("Earlier frames with no label: 1.")
    tab.press("PageUp", "PageUp")
    expect(tab["#note"]).to_contain_text("No earlier frame")
    tab.shows(2)
    tab.press(RIGHT, RIGHT)
    assert desk.labels() == each("LEFT", 1, 51) | {2: "RIGHT", 52: "RIGHT"}


@check(60)
def no_label_comes_from_enter_or_for_a_picture_that_is_gone(desk, tab):
    tab["[data-key=ArrowRight]"].click()
    tab.press("Enter")
    assert desk.labels() == {1: "RIGHT"}
    desk.edit(r"\b2\.png", "2-gone.png")
    tab = Tab(desk)
    expect(tab["#name"]).to_contain_text("can't be shown")
    expect(tab["[data-key=ArrowLeft]"]).to_be_disabled()


@check(60, labelled=37)
def a_correction_takes_one_key_and_keeps_the_place(desk, tab):
    tab.press("g")
    tab.tile(5).dblclick()
    tab.shows(5)
    tab.press(RIGHT, UP, UP, "Delete", "g")
    tab.shows(38)
    tab.press(UP, "g")
    tab.tile(6).click()
    tab.press(SKIP, UP)
    tab.tile(7).click()
    tab.press("Delete", "g")
    tab.shows(39)
    wanted = each("LEFT", 1, 37) | {5: "RIGHT", 38: "STRAIGHT"}
    assert desk.labels() | {7: "LEFT"} == wanted != desk.labels()
    tab.press(UNDO)
    tab.shows(39)
    assert desk.labels() == wanted


@check(20)
def undo_leaves_an_edit(desk, tab):
    tab.press(UP)
    # The key differs from the edit or agrees with it, and Undo comes before or after the page finds out.
    for number, key, at_once in [(2, LEFT, True), (3, LEFT, False), (4, RIGHT, True), (5, RIGHT, False)]:
        tab.shows(number)
        with tab.unaware():
            desk.set(number, "RIGHT")
            tab.keys(key, *[UNDO] * at_once)
        tab.saved()
        if not at_once:
            tab.press(UNDO)
            expect(tab["#trouble"]).to_contain_text(f"Nothing was undone: {number}.png")
        tab.shows(number + 1)
        assert desk.labels() == {1: "STRAIGHT"} | each("RIGHT", 2, number)
    with tab.unaware():
        desk.set(1, "LEFT")
        tab.keys(UNDO, UP)
    tab.saved()
    expect(tab["#trouble"]).to_contain_text("changed in the file meanwhile")
    assert desk.labels() == {1: "LEFT"} | each("RIGHT", 2, 5)


@check(30, labelled=2)
def a_second_tab_is_followed(desk, tab):
    other = Tab(desk)
    other.press(*[RIGHT] * 8)
    tab.shows(11)
    with tab.unaware():
        other.press(*[RIGHT] * 8)
        tab.keys(*[UP] * 4)
        # A key that comes just as the page moves by itself was meant for the frame before.
        tab["#name"].evaluate("""(name) => new MutationObserver((_, observer) => {
            observer.disconnect();
            dispatchEvent(new KeyboardEvent("keydown", {key: "ArrowUp"}));
        }).observe(name, {childList: true})""")
    expect(tab["#trouble"]).to_contain_text("A key was not used")
    tab.shows(19)
    tab.press(UNDO, UP)
    assert desk.labels() == each("LEFT", 1, 2) | each("RIGHT", 3, 18) | {19: "STRAIGHT"}


@check(10, labelled=4)
def rows_may_change_under_the_page(desk, tab):
    desk.edit(r"^[12]\.png.*\n", "")
    expect(tab["#name"]).to_have_text("3 of 8: 5.png")
    tab.press("g")
    tab.tile(3).click()
    desk.set(3, "RIGHT")
    expect(tab["#grid"]).to_contain_text("RIGHT (1)")
    tab.press(UP)
    assert desk.labels() == {1: "RIGHT", 2: "LEFT"}


@check(10)
def a_stopped_program_takes_no_keys(desk, tab):
    tab.press(LEFT)
    with tab.unaware():
        desk.stop()
        tab.keys(RIGHT)
    expect(tab["#trouble"]).to_have_text(re.compile(r"has stopped.*Run it again.*Not saved.*RIGHT for frame 2 "))
    desk.start("--port", str(urlsplit(desk.address).port))
    with tab.page.expect_response(lambda response: response.status == 403):
        tab.keys(UP, UP, UNDO, SKIP)
    tab.shows(3)
    expect(tab["#trouble"]).to_contain_text("has stopped")
    expect(tab["#saved"]).to_have_text("1 not saved")
    expect(tab["[data-key=ArrowLeft]"]).to_be_disabled()
    assert desk.labels() == {1: "LEFT"}


@check(10)
def shortcuts_are_left_to_the_browser(desk, tab):
    tab.press(LEFT)
    tab.page.evaluate("taken = []; addEventListener('keydown', (key) => key.defaultPrevented && taken.push(key.key))")
    tab.press("Meta+ArrowUp", "Control+ArrowRight", "Meta+ArrowRight", "Shift+ArrowLeft", "Control+Backspace", "Meta+g")
    assert tab.page.evaluate("taken") == [] and desk.labels() == {1: "LEFT"}
    tab.shows(2)


@check(300, labelled=290)
def the_grid_keeps_its_place_and_undoes(desk, tab):
    tab.press("g")
    more = tab.page.get_by_role("button", name="More")
    assert more.bounding_box()["height"] >= 44
    more.click()
    tab.tile(200).scroll_into_view_if_needed()
    place = tab.tile(199).bounding_box()
    tab.tile(200).click()
    tab.press(RIGHT)
    assert tab.tile(199).bounding_box() == place and desk.labels()[200] == "RIGHT"
    tab.press(UNDO)
    expect(tab.tile(200)).to_be_in_viewport()
    assert tab.tile(199).bounding_box() == place and desk.labels() == each("LEFT", 1, 290)


@check(4)
def the_last_page_gives_the_next_command(desk, tab):
    tab.press(LEFT, SKIP, LEFT, LEFT, RIGHT)
    expect(tab["#next"]).to_be_visible()
    expect(tab["#next"]).to_contain_text("drceval score")
    expect(tab["#skipped"]).to_have_text("1 frame has no label.")
    tab.press("Home")
    tab.shows(2)


@check(10)
def a_missing_file_is_not_all_saved(desk, tab):
    away = desk.table.with_suffix(".away")
    with tab.unaware():
        desk.table.rename(away)
        tab.keys(LEFT)
    expect(tab["#trouble"]).to_have_text(re.compile(r"eval\.csv.*Not saved yet: LEFT for frame 1 "))
    tab.keys(RIGHT)
    away.rename(desk.table)
    tab.saved()
    expect(tab["#trouble"]).to_be_hidden()
    assert desk.labels() == {1: "LEFT"}
    desk.table.unlink()
    expect(tab["#saved"]).to_have_text("Not saving")


@check(70)
def the_buttons_stay_put_on_a_phone(desk, tab):
    def boxes():
        return [button.bounding_box() for button in tab[".keys button"].all()]

    for width, height in [(390, 844), (844, 390), (320, 568)]:
        tab.page.set_viewport_size({"width": width, "height": height})
        first = boxes()
        for part in [*tab[".keys button"].all(), tab["#picture"]]:
            expect(part).to_be_in_viewport(ratio=0.99)
        for keys in [[LEFT, UP, RIGHT] * 20, ["PageDown"], ["g"], ["g"], [UNDO] * 61]:
            tab.burst(*keys)
            assert boxes() == first, (width, keys)


@check(10)
def a_slow_picture_is_not_shown_under_the_next_name(desk, tab):
    expect(tab["#picture"]).to_be_visible()
    held = []
    tab.page.route("**/picture/*", lambda route: held.append(route))
    tab.press(*[SKIP] * 8)
    expect(tab["#picture"]).to_be_hidden()
    tab.page.evaluate("dispatchEvent(new KeyboardEvent('keydown', {key: 'ArrowUp', repeat: true}))")
    tab.shows(9)
    for route in held:
        route.continue_()
    expect(tab["#picture"]).to_be_visible()


@check(10)
def saving_keeps_the_mode(desk, tab):
    desk.table.chmod(0o640)
    tab.press(LEFT)
    assert desk.labels() == {1: "LEFT"} and desk.table.stat().st_mode & 0o777 == 0o640


@check(10_000, labelled=9_000)
def quick_keys_are_saved_exactly(desk, tab):
    wanted = {number: list(KEYS)[number * number % 7 % 3] for number in range(9_001, 9_601)}
    keys = [KEYS[label] for label in wanted.values()]
    tab.keys(*keys[:100], LEFT, UNDO)
    tab.burst(*keys[100:], RIGHT, RIGHT, UNDO, UNDO)
    tab.saved()
    assert desk.labels() == each("LEFT", 1, 9_000) | wanted


def label(tab, table, truth):
    """Returns the labels that the file should then hold."""

    def labels():
        return [row["label"] for row in read(table)]

    expect(tab["#name"]).to_have_text(f"1 of {len(truth)}: {NAME}0.png")
    tab.press(*(KEYS[one] for one in truth[:20]), SKIP, LEFT, UNDO)
    wanted = truth[:20] + [""] * (len(truth) - 20)
    assert labels() == wanted
    expect(tab["#counts"]).to_contain_text(f"{wanted.count('LEFT')} LEFT")

    with tab.unaware():
        table.write_text(table.read_text().replace(f"{NAME}21.png,,", f"{NAME}21.png,RIGHT,"))
        tab.keys(LEFT)
    expect(tab["#trouble"]).to_contain_text(f"{NAME}21.png had been changed in the file meanwhile")
    wanted[21] = "RIGHT"
    assert labels() == wanted

    tab.shows(23)
    tab.press("PageDown", "PageDown", LEFT)
    expect(tab["#name"]).to_contain_text("That was the last frame")
    assert labels() == wanted

    tab.press("g")
    expect(tab["#grid h2"].last).to_have_text(f"No label ({wanted.count('')})")
    tab.page.get_by_title(f"{NAME}20.png").click()
    tab.press(UP)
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


def label_and_score(browser, work):
    folder = work / "floor"
    truth = make_set(folder)
    with serving(browser, folder) as desk:
        desk.context.on("request", lambda request: request.url.startswith(desk.address) or desk.trouble.append(request))
        desk.context.on("console", lambda message: desk.trouble.append(message))
        tab = Tab(desk)
        expect(tab["#picture"]).to_have_js_property("naturalWidth", 160)
        wanted = label(tab, desk.table, truth)
        others_are_turned_away(desk.address)
    assert [(row["label"], row["note"]) for row in read(desk.table)] == [(one, NOTE) for one in wanted]

    command = ["drceval", "score", "--model", ROOT / "testdata/example-run", "--labels", folder]
    done = subprocess.run(command, cwd=work, check=True, capture_output=True, text=True)
    assert f"{wanted.count('')} frames" in " ".join((done.stdout + done.stderr).split()), done
    assert {row["frames"] for row in read(work / "drceval-results/example-run/scores.csv")} == {"22"}


def make_numbered_set(folder, picture, frames, labelled):
    folder.mkdir()
    rows = ["image,label"]
    for number in range(1, frames + 1):
        (folder / f"{number}.png").hardlink_to(picture)
        rows.append(f"{number}.png,{'LEFT' if number <= labelled else ''}")
    (folder / "eval.csv").write_text("\n".join(rows) + "\n")


def main():
    chromium = shutil.which("chromium") or sys.exit("chromium is not on PATH")
    with tempfile.TemporaryDirectory() as temporary, sync_playwright() as playwright:
        work, browser = Path(temporary), playwright.chromium.launch(executable_path=chromium, args=["--disable-quic"])
        label_and_score(browser, work)
        for function, frames, labelled in CHECKS:
            folder = work / function.__name__
            make_numbered_set(folder, work / "floor" / f"{NAME}0.png", frames, labelled)
            with serving(browser, folder) as desk:
                function(desk, Tab(desk))
    print(f"labelling: {len(CHECKS) + 1} passed, 0 failed")


if __name__ == "__main__":
    main()
