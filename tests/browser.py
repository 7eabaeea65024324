"""Fixtures that open pages in a real Chromium. A test that uses them is `slow`, and skips where there is none."""

import shutil
from urllib.parse import urlsplit

import pytest

_QUIET = ["--disable-gpu", "--disable-quic", "--disable-background-networking", "--disable-component-update"]
_NO_NAMES = "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1, EXCLUDE localhost"
ARGUMENTS = [*_QUIET, _NO_NAMES]


@pytest.fixture(scope="module")
def chromium():
    """Playwright keeps an event loop running in this thread, so the browser lasts for one module only."""
    path = next(filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None)
    if path is None:
        pytest.skip("there is no Chromium on PATH")
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=path, args=ARGUMENTS)
        yield browser
        browser.close()


@pytest.fixture
def page(chromium):
    """A Playwright page, whose `requested` lists the addresses that it asked for and `problems` what went wrong in it.

    The test fails if a script threw, a dialog opened, or anything beyond this computer was asked for.
    """
    page = chromium.new_page(viewport={"width": 1280, "height": 800})
    page.requested, page.problems = [], []
    page.on("request", lambda request: page.requested.append(request.url))
    page.on("pageerror", lambda error: page.problems.append(str(error)))
    page.on("dialog", lambda dialog: (page.problems.append(f"a dialog: {dialog.message}"), dialog.dismiss()))
    yield page
    page.close()
    assert page.problems == []
    assert {urlsplit(url).hostname for url in page.requested} <= {None, "127.0.0.1", "localhost"}
