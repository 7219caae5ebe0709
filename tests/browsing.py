"""Fixtures that open a page in headless Chromium, at a desktop's width and a phone's."""

import shutil

import pytest


@pytest.fixture(scope="module")
def browser():
    playwright, chromium = pytest.importorskip("playwright.sync_api"), shutil.which("chromium")
    if chromium is None:
        pytest.skip("needs chromium")
    with playwright.sync_playwright() as driver:
        yield driver.chromium.launch(executable_path=chromium, args=["--disable-background-networking"])


@pytest.fixture(params=[(1280, 800), (390, 700)], ids=["desktop", "phone"])
def browse(browser, request):
    size = dict(zip(("width", "height"), request.param, strict=True))
    with browser.new_context(viewport=size, permissions=["clipboard-read", "clipboard-write"]) as context:
        page, trouble = context.new_page(), []
        page.set_default_timeout(10_000)
        page.on("console", lambda message: trouble.append(message.text))
        page.on("pageerror", trouble.append)
        page.on("request", lambda request: request.url.startswith("file:") or trouble.append(request.url))
        yield lambda path: page.goto(path.as_uri()) and page
        assert page.evaluate("document.documentElement.scrollWidth") <= size["width"]
    assert trouble == []
