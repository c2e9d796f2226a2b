"""Uses the report of browser.py in Firefox. Needs drceval on PATH, and FIREFOX_HOME with Firefox and geckodriver."""

import os
import tempfile
from pathlib import Path

from browser import GROUP, IMAGE, RUN, make_report
from selenium import webdriver
from selenium.webdriver.common.by import By
from selenium.webdriver.common.keys import Keys
from selenium.webdriver.support.ui import Select, WebDriverWait


def check(driver, report, width):
    def find(selector):
        return driver.find_element(By.CSS_SELECTOR, selector)

    def run(script):
        return driver.execute_script(f"return {script}")

    def resize(width):
        driver.browsing_context.set_viewport(driver.current_window_handle, {"width": width, "height": 800})
        driver.execute_async_script("requestAnimationFrame(() => requestAnimationFrame(arguments[0]))")
        assert run("innerWidth") == width >= run("document.documentElement.scrollWidth"), width

    driver.get(report.as_uri())
    resize(width)
    assert all(text in find("body").text for text in (RUN, GROUP, IMAGE, "getting up to speed"))
    assert run("[...document.images].every(image => image.naturalWidth > 0)")

    view = "document.querySelector('.player canvas').toDataURL()"
    before, slider = run(view), find(".player input")
    find(".player button").click()
    WebDriverWait(driver, 30, 0.05).until(lambda _: float(slider.get_property("value")) > 0.6)
    find(".player button").click()
    assert run(view) != before and find(".player button").text == "Play"
    Select(find(".player select")).select_by_index(1)
    slider.send_keys(Keys.END)
    assert "of penalties" in find(".player figure").text

    find(".sortable th:nth-child(2) button").click()
    assert find(".sortable tbody td[data-name=Step]").text == "1"
    find(".drive svg").click()
    assert find(".drive [type=checkbox]").is_selected()
    for other in (320, 620, 901, 991):
        resize(other)


def main():
    home, options = Path(os.environ["FIREFOX_HOME"]), webdriver.FirefoxOptions()
    options.binary_location, options.enable_bidi = str(home / "bin/FirefoxApp/firefox"), True
    options.add_argument("-headless")
    service = webdriver.FirefoxService(str(home / "bin/geckodriver"))
    with tempfile.TemporaryDirectory() as work, webdriver.Firefox(options, service) as driver:
        report = make_report(Path(work))
        for width in (1280, 390):
            check(driver, report, width)
    print("firefox: 2 passed, 0 failed")


if __name__ == "__main__":
    main()
