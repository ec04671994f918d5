"""A real browser, for the tests of the pages."""

import shutil

import pytest
from playwright.sync_api import expect, sync_playwright

expect.set_options(timeout=60_000)


@pytest.fixture(scope="module")
def browser(needs):
    chromium = needs("chromium", shutil.which("chromium"))
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium)


@pytest.fixture
def page(browser, embedded):
    """A tab in which no script may fail, and nothing may come from another host."""
    faults = []
    page = browser.new_page(base_url=embedded.url)
    ours = (embedded.url, "data:", "file:")
    page.on("request", lambda sent: sent.url.startswith(ours) or faults.append(sent.url))
    page.on("pageerror", lambda error: faults.append(error))
    page.on("console", lambda said: "Security Policy" in said.text and faults.append(said.text))
    yield page
    page.close()
    assert faults == []


@pytest.fixture
def tab(page, api):
    """That tab on the front page, signed in as `api`'s tenant."""
    page.goto("/")
    page.get_by_label("API key").fill(api.key)
    page.get_by_role("button", name="Sign in").click()
    page.wait_for_url("/")
    return page
