"""The pages, in Chromium and as plain forms."""

import json
import re

import pytest
from playwright.sync_api import expect

from ogive_engine import calibrate, render_report
from ogive_engine.report.words import MODEL_NAMES
from ogive_service.pages.choice import MODELS
from ogive_store import datasets
from tests.support.deployments import ok
from tests.support.reports import AWKWARD_IDS, EXAMPLES
from tests.support.samples import matrix, wide_csv

AS_A_BROWSER = {"headers": {"Accept": "text/html"}, "follow_redirects": True}
CHOICES = "person,Q 1,q2,q3\na,A,B,C\nb,A,C,8\nc,B,B,C\n"


def test_from_the_front_page_to_a_report(tab, api):
    page = tab
    # Unscored choices cannot be read yet. The file stays chosen while the key is typed.
    page.locator("[type=file]").set_input_files(EXAMPLES / "quiz_choices.csv")
    expect(page.get_by_role("alert")).to_contain_text("key")
    key = json.loads((EXAMPLES / "quiz_key.json").read_text())
    page.locator("[name=key]").fill("\n".join(f"{item} {answer}" for item, answer in key.items()))
    page.get_by_role("button", name="Read the file").click()
    expect(page.locator("#outcome")).to_contain_text("10,000 responses of 500 persons to 20 items")

    page.get_by_label("Role of class").select_option(label="Group")
    expect(page.locator("#outcome")).to_contain_text("'class' as group")
    expect(page.locator("[name=model]:checked")).to_have_value("2pl")

    page.get_by_role("button", name="Calibrate").click()
    page.get_by_role("link", name="Open the report").click(timeout=120_000)
    expect(page.locator("#verdict h2")).to_contain_text("of 20 items need a look")
    expect(page.locator("#findings h3").first).to_contain_text("q07 key may be wrong")
    assert page.evaluate("[...document.images].every((image) => image.naturalWidth > 0)")

    page.get_by_role("link", name="Back to the job").click()
    report = page.get_by_role("link", name="HTML file").get_attribute("href")
    assert "Back to the job" not in api.get(report).text  # a saved copy has nowhere to go back to

    page.goto("/")
    expect(page.locator("#jobs")).to_contain_text("quiz_choices.csv")
    page.once("dialog", lambda question: question.accept())
    page.locator("#jobs").get_by_role("button", name="Delete").click()
    expect(page.locator("#jobs")).to_have_count(0)
    assert ok(api.get("/v1/jobs"))["jobs"] == []


def test_a_saved_report_sorts_searches_and_prints_all_its_items(page, tmp_path):
    result = calibrate(matrix(150, 130), {"type": "rasch"}, diagnostics="none")
    (tmp_path / "report.html").write_text(render_report(result), "utf-8")
    page.goto((tmp_path / "report.html").as_uri())
    table = page.locator(".table").first
    names = table.locator("tbody td:first-child")
    expect(names).to_have_count(50)

    table.get_by_role("button", name="Difficulty").dblclick()
    table.get_by_role("button", name="Next").click()
    difficulty = {item.id: round(item.difficulty, 2) for item in result.items}
    shown = [difficulty[name] for name in names.all_inner_texts()]
    assert shown == sorted(difficulty.values(), reverse=True)[50:100]

    table.get_by_role("searchbox").fill("item130")
    expect(names).to_have_text(["item130"])
    table.get_by_role("searchbox").clear()
    page.evaluate("dispatchEvent(new Event('beforeprint'))")
    expect(names).to_have_count(130)


def test_the_api_docs_need_no_other_host(page):
    page.goto("/docs")
    expect(page.locator('[data-path="/v1/jobs/{job_id}/report"]')).to_be_visible()


def test_every_model_can_be_chosen():
    assert {name for family in MODELS.values() for name in family} == set(MODEL_NAMES)


def upload(api, content, name="quiz.csv", **fields):
    return api.post("/datasets", files={"file": (name, content)}, data=fields, **AS_A_BROWSER)


def calibrate_route(page):
    return re.search(r'action="(/datasets/\w+/jobs)"', page.text)[1]


@pytest.mark.parametrize(
    "key",
    [
        "Q 1 A\r\nq2 B\r\n\r\nq3 C",
        "Q 1: A\nq2 = B\nq3,C",
        "Q 1\tA\nq2\tB\nq3\tC\n",
        "Q 1\tq2\tq3\nA\tB\tC",
        "Q 1,q2,q3\nA,B,C",
        '{"Q 1": "A", "q2": "B", "q3": "C"}',
    ],
)
def test_a_key_is_taken_as_people_type_or_paste_it(api, embedded, key):
    page = upload(api, CHOICES, key=key, missing=["8", ""], person="", header="", blanks="")
    assert "8 responses of 3 persons to 3 items" in page.text
    with embedded.database.read() as connection:
        stored = datasets.load(connection, api.tenant, calibrate_route(page).split("/")[2])
    assert stored.cells["value"].to_list().count(1) == 6  # two right answers to each item


def test_a_mistake_is_explained_on_a_page(api):
    twice = upload(api, CHOICES, key="q2 B\nq2 C")
    assert (twice.status_code, "each item once" in twice.text) == (422, True)
    route = calibrate_route(upload(api, wide_csv(matrix())))
    unsuited = api.post(route, data={"model": "2pl", "method": "cml"}, **AS_A_BROWSER)
    assert unsuited.status_code == 422
    assert re.search(r'role="alert">\s*.*method.*mml', unsuited.text)

    job = api.post(route, data={"exclude_items": "<i>q9"}, **AS_A_BROWSER).url.path
    api.get(f"/v1{job}", headers={"Prefer": "wait=60"})
    assert re.search('role="alert">.*&lt;i&gt;q9', api.get(job).text)


def test_names_of_files_and_items_stay_text(api):
    content = wide_csv(matrix()).replace(b"q0", AWKWARD_IDS[0].encode())
    dataset = upload(api, content, name="<img src=x>.csv")
    job = api.post(calibrate_route(dataset), **AS_A_BROWSER)
    for page in dataset, job, api.get("/"):
        assert "&lt;img src=x&gt;.csv" in page.text
        assert not re.search("<img src=x|<script>", page.text)
