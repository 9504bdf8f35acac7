"""Opens pages in Chromium. Each argument is FILE=WORD, with a word that a search must find in that page.

A page must raise no error, ask for nothing, fit a phone, and make no element out of its data.
It prints each page's text, and how long it took to open.
"""

import re
import shutil
import sys
import time
from pathlib import Path

from playwright.sync_api import sync_playwright

OPEN_ALL = "document.querySelectorAll('details').forEach((details, at) => (details.open = at < 3))"
SHOWN = "[...document.querySelectorAll('main *')].filter((element) => element.checkVisibility()).length"

with sync_playwright() as playwright:
    browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
    for argument in sys.argv[1:]:
        path, word = argument.split("=")
        page, problems, url = (
            browser.new_page(viewport={"width": 375, "height": 800}),
            [],
            Path(path).resolve().as_uri(),
        )
        page.on("console", lambda message, problems=problems: problems.append(message.text))
        page.on("pageerror", lambda error, problems=problems: problems.append(str(error)))
        page.on(
            "request", lambda request, problems=problems, url=url: request.url == url or problems.append(request.url)
        )
        started = time.perf_counter()
        page.goto(url)
        page.evaluate("new Promise((done) => requestAnimationFrame(() => setTimeout(done)))")
        print(f"{path} opened in {time.perf_counter() - started:.2f} s")
        page.evaluate(OPEN_ALL)
        page.wait_for_timeout(100)
        page.evaluate("dispatchEvent(new Event('beforeprint'))")
        for chart in page.locator("svg.series").all()[:1]:
            chart.hover()
        print(text := page.inner_text("main"))
        assert not re.search(r"\[object |undefined|\bNaN\b|\bnull\b", text), path
        assert page.locator("main img, main script, main u").count() == 0, path
        assert page.evaluate("document.documentElement.scrollWidth") <= 375, path

        page.fill("#search", word)
        assert "Nothing matches" not in page.inner_text("main"), path
        found = page.evaluate(SHOWN)
        page.fill("#search", "zzzzz")
        assert "Nothing matches" in page.inner_text("main") and page.evaluate(SHOWN) < found, path

        light = page.evaluate("getComputedStyle(document.body).backgroundColor")
        page.click("#theme")
        assert page.evaluate("getComputedStyle(document.body).backgroundColor") != light, path
        assert not problems, (path, problems)
