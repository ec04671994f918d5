"""The saved report in a real browser, on a phone and on a desk."""

from io import BytesIO

import numpy as np
import pytest
from matplotlib.image import imread
from playwright.sync_api import expect

from ogive_engine import Responses, calibrate, render_report
from tests.support import results
from tests.support.samples import matrix

# What reaches past the screen, other than inside a box that scrolls by itself.
BEYOND_THE_SCREEN = """() => [...document.body.querySelectorAll(":not(.scrolls *)")]
    .filter((one) => one.getBoundingClientRect().right > innerWidth + 0.5)
    .map((one) => one.outerHTML.slice(0, 80))"""
# Of the figures' smallest lettering, which is 8 points.
SMALLEST_PIXELS = """() => Math.min(
    ...[...document.images].map((one) => (8 * 4) / 3 * one.width / one.naturalWidth))"""


@pytest.fixture
def phone(browser):
    page = browser.new_page(viewport={"width": 360, "height": 740})
    yield page
    page.close()


@pytest.mark.parametrize("kind", results.KINDS)
def test_the_page_keeps_to_the_screen_and_its_figures_can_be_read(phone, kind):
    phone.set_content(results.report_of(kind))
    for width in 360, 700, 1280:
        phone.set_viewport_size({"width": width, "height": 740})
        assert phone.evaluate(BEYOND_THE_SCREEN) == []
        assert phone.evaluate("document.documentElement.scrollWidth") == width
        assert phone.evaluate(SMALLEST_PIXELS) >= 7.5


def test_names_stay_in_view_while_a_table_scrolls(phone):
    phone.set_content(results.report_of(results.many_flags))
    table = phone.locator(".table .scrolls").first
    assert table.evaluate("(box) => (box.scrollLeft = 9999, box.scrollLeft)") > 200
    name, last = (
        table.locator(f"td:{end}-child").first.bounding_box() for end in ("first", "last")
    )
    assert 0 <= name["x"] < name["x"] + name["width"] <= last["x"]


def test_page_and_figures_go_dark_on_screen_but_not_on_paper(phone):
    phone.set_content(results.report_of(results.disordered))

    def brightness():
        parts = phone.locator("#verdict"), phone.locator("table").first, phone.locator("img").first
        return np.array([np.median(imread(BytesIO(part.screenshot()))[..., :3]) for part in parts])

    phone.emulate_media(color_scheme="dark")
    assert (brightness() < 0.2).all()
    phone.emulate_media(media="print")
    assert (brightness() > 0.9).all()


def test_find_gives_the_very_id_first_and_passes_over_numbers(phone):
    names = [str(n) for n in range(130, 0, -1)]
    responses = Responses.from_matrix(matrix(150, 130), items=names)
    phone.set_content(render_report(calibrate(responses, {"type": "rasch"}, diagnostics="none")))
    table = phone.locator(".table").first
    table.get_by_role("searchbox").fill("7")
    others = [name for name in names if "7" in name and name != "7"]
    expect(table.locator("tbody td:first-child")).to_have_text(["7", *others])
