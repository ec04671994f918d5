"""Starting, following, telling apart and repeating jobs in a browser."""

import time

import pytest
from playwright.sync_api import expect
from polars.testing import assert_frame_equal

from ogive_engine.errors import InputError
from ogive_engine.read.file import read_file
from ogive_engine.read.options import ReadOptions
from ogive_engine.read.rescoring import rescored
from ogive_service.pages.keys import key_text, typed_key
from ogive_store import jobs, keys, tables
from ogive_store.calibrations import KIND, CalibrationOrder
from tests.support.browsing import KEY, button, calibrated, choices, choose, give_key
from tests.support.deployments import ok, refused
from tests.support.samples import matrix, wide_csv

SCORES = wide_csv(matrix(60, 6))


@pytest.fixture
def running_job(embedded, api):
    """The id of a job that a worker elsewhere holds, and never ends."""
    order, dataset = CalibrationOrder(model={"type": "rasch"}), api.upload(SCORES)
    with embedded.database.write() as connection:
        job = jobs.submit(
            connection, embedded.settings, api.tenant,
            kind=KIND, request=order, model="rasch", queue="short", dataset_id=dataset["id"],
        )  # fmt: skip
        held = {"status": "running", "stage": "estimating", "lease_ends_at": time.time() + 3_600}
        connection.execute(tables.jobs.update().where(jobs.is_job(api.tenant, job.id)).values(held))
    yield job.id
    with embedded.database.write() as connection:
        connection.execute(tables.jobs.delete().where(jobs.is_job(api.tenant, job.id)))


def open_options(tab):
    tab.get_by_text("Other models and options").click()


def test_a_key_is_corrected_from_the_job_which_keeps_its_other_options(tab, api):
    choose(tab, choices())
    give_key(tab)
    open_options(tab)
    tab.get_by_label("exclude_items").first.fill("q6")
    first = calibrated(tab, api)

    tab.get_by_role("link", name="Correct the key").click()
    key = tab.get_by_label("Answer key")
    typed = key.input_value()
    key.fill(typed.replace("q2 B", "q22 C"))
    button(tab, "Calibrate").click()
    expect(tab.get_by_role("alert")).to_contain_text("see 'q2', 'q22'")
    key.fill(typed.replace("q2 B", "q2 c"))
    second = calibrated(tab, api)
    expect(tab.locator("main")).to_contain_text("The key was corrected: q2 from B to C")

    afresh = api.upload(choices(), key=key_text(KEY | {"q2": "C"}).replace(" ", ","))
    wanted = api.run(model={"type": "rasch"}, dataset_id=afresh["id"], exclude_items=["q6"])
    before, after, right = (
        [item["difficulty"] for item in job["result"]["items"]] for job in (first, second, wanted)
    )
    assert before != after == pytest.approx(right)
    assert ok(api.get(f"/v1/jobs/{first['id']}")) == first


@pytest.mark.parametrize("blanks", [None, "missing", "wrong", "not-reached"])
@pytest.mark.parametrize(
    ("old", "new"), [("B", "d"), ("B", "B|C"), ("B|C", "A|C|B"), ("B|C", "*"), ("B", "Z")]
)
def test_scoring_again_equals_reading_the_file_with_the_new_key(tmp_path, blanks, old, new):
    (path := tmp_path / "quiz.csv").write_text(choices() + "\nlate,A,,,,,\ngaps,a,,c,,A,b")

    def read(answer):
        return read_file(path, ReadOptions(key=KEY | {"q2": answer}, blanks=blanks))

    again, afresh = rescored(read(old), KEY | {"q2": new}), read(new)
    assert_frame_equal(again.cells, afresh.cells)
    assert_frame_equal(again.items, afresh.items)
    assert again.summary.blanks_scored_wrong == afresh.summary.blanks_scored_wrong
    codes = [{notice.code for notice in data.summary.warnings} for data in (again, afresh)]
    assert codes[0] == codes[1] | {"key_corrected"}


@pytest.mark.parametrize("old", ["B|C", "*"])
def test_answers_that_were_stored_as_one_are_not_guessed_apart(tmp_path, old):
    (path := tmp_path / "quiz.csv").write_text(choices())
    with pytest.raises(InputError, match="Read the file again"):
        rescored(read_file(path, ReadOptions(key=KEY | {"q2": old})), KEY)


@pytest.mark.parametrize("item", ["q 1", "1: Why, then?", "two\nlines", "{x}", "item"])
@pytest.mark.parametrize("answer", ["A", "New York", "1,5", "key"])
def test_any_key_survives_the_text_box(item, answer):
    for key in {item: answer}, {item: answer, "q2": "B"}:
        assert typed_key(key_text(key).replace("\n", "\r\n")) == key


def test_a_refit_starts_from_all_the_jobs_options(tab, api):
    job = api.run(
        dataset_id=api.upload(SCORES)["id"],
        model={"type": "rasch", "method": "mml"},
        exclude_items=["q1", "q4"],
        exclude_persons=["p3"],
    )
    tab.goto(f"/jobs/{job['id']}")
    expect(tab.get_by_role("link", name="Correct the key")).to_have_count(0)
    tab.get_by_role("link", name="Choose another model").click()
    expect(tab.locator("[name=method]")).to_have_value("mml")
    tab.locator("[value='1pl']").check()
    refit = calibrated(tab, api)
    left_out = [item["id"] for item in refit["result"]["items"] if item["status"] == "excluded"]
    assert (refit["model_type"], left_out) == ("1pl", ["q1", "q4"])
    assert ok(api.get(f"/v1/jobs/{refit['id']}/persons"))["persons"][3]["status"] == "excluded"


def test_fits_and_copies_of_a_file_can_be_told_apart(tab, api):
    whole, twin, fewer = api.upload(SCORES), api.upload(SCORES), api.upload(SCORES, ignore="q0")
    for dataset, more in (whole, {}), (whole, {}), (fewer, {"exclude_items": ["q3"]}):
        api.run(dataset_id=dataset["id"], model={"type": "rasch"}, **more)
    tab.reload()
    fits, files = (tab.locator(f"#{name} li > div").all_inner_texts() for name in ("jobs", "files"))
    assert len(set(fits)) == len(set(files)) == 3
    assert "exclude_items 'q3'" in fits[0]
    assert "60 persons × 5 items" in fits[0]
    assert whole["id"][-5:] in fits[1]
    assert twin["id"][-5:] in files[1]


def test_a_double_click_starts_one_job(tab, api):
    choose(tab, SCORES)
    form = tab.locator("#choice")
    route, fields = form.evaluate("(form) => [form.action, Object.fromEntries(new FormData(form))]")
    button(tab, "Calibrate").dblclick()
    tab.wait_for_url("/jobs/*")
    api.post(route, data=fields)  # as the second click does in a browser without scripts
    assert len(ok(api.get("/v1/jobs"))["jobs"]) == 1


def test_with_the_server_out_of_reach_the_page_says_so_and_recovers(tab, api, running_job):
    tab.goto(f"/jobs/{running_job}")
    expect(tab.locator("h2")).to_have_text("Rasch: estimating")
    tab.context.set_offline(True)
    expect(tab.locator("h2")).to_have_text("Rasch: status unknown")
    expect(tab.locator("progress")).to_have_count(0)
    expect(tab.get_by_role("alert")).to_contain_text("The server cannot be reached")
    button(tab, "Cancel the job").click()
    expect(tab.get_by_role("alert")).to_contain_text("may not have been cancelled")
    tab.context.set_offline(False)
    expect(tab.locator("h2")).to_have_text("Rasch: estimating")
    expect(tab.get_by_role("alert")).to_have_count(0)
    button(tab, "Cancel the job").click()
    expect(tab.locator("h2")).to_have_text("Rasch: cancelled")


def test_with_the_server_out_of_reach_the_list_and_delete_say_so(tab, running_job):
    tab.reload()
    tab.context.set_offline(True)
    expect(tab.locator("#jobs")).to_contain_text("status unknown")
    tab.once("dialog", lambda question: question.accept())
    button(tab.locator("#jobs"), "Delete").click()
    expect(tab.get_by_role("alert")).to_contain_text("may not have been deleted")


def test_a_deleted_job_is_explained_in_words(tab, api, running_job):
    tab.goto(f"/jobs/{running_job}")
    ok(api.delete(f"/v1/jobs/{running_job}"), 204)
    expect(tab.get_by_role("alert")).to_contain_text("This job has been deleted")
    expect(button(tab, "Cancel the job")).to_be_hidden()
    report = f"/v1/jobs/{running_job}/report"
    assert tab.goto(report).status == 404
    expect(tab.get_by_role("alert")).to_contain_text("This job has been deleted")
    # Java's HttpURLConnection asks for HTML first, whatever its caller wants.
    refused(api.get(report, headers={"Accept": "text/html, image/gif, image/jpeg, */*"}), 404)


def test_a_revoked_key_leads_to_the_sign_in(tab, api, embedded):
    choose(tab, SCORES)
    with embedded.database.write() as connection:
        keys.revoke(connection, api.key.split("_")[1])
    button(tab, "Calibrate").click()
    expect(tab.get_by_role("alert")).to_contain_text("no longer signed in")
    # As a browser without scripts sends it.
    tab.locator("#choice").evaluate("(form) => form.submit()")
    expect(tab.locator("#problem")).to_contain_text("no longer signed in")
    tab.get_by_role("link", name="Sign in again").click()
    expect(tab.get_by_label("API key")).to_be_visible()


def test_an_option_that_does_not_suit_the_model_is_explained_beside_the_form(tab):
    choose(tab, SCORES)
    open_options(tab)
    tab.locator("[value='2pl']").check()
    tab.locator("[name=method]").select_option("cml")
    tab.locator("[name=sizes]").fill("2")
    button(tab, "Calibrate").click()
    expect(tab.get_by_role("alert")).to_have_text(
        "method 'cml' does not suit the 2PL model. Choose 'mml' or 'mcem', or the default. "
        "classes does not apply to the 2PL model. Leave it out."
    )
    tab.locator("[value='rasch-mixture']").check()
    tab.locator("[name=method]").select_option("")
    tab.locator("[name=sizes]").fill("two")
    button(tab, "Calibrate").click()
    expect(tab.get_by_role("alert")).to_have_text("classes takes whole numbers, not 'two'.")


def test_the_pages_fit_a_phone(tab, api):
    def fits():
        return tab.evaluate("document.documentElement.scrollWidth") <= 390

    tab.set_viewport_size({"width": 390, "height": 800})
    choose(tab, SCORES, "Year_9_mathematics_spring_term_final_version_2.csv")
    assert fits()
    calibrated(tab, api)
    assert fits()
    tab.goto("/")
    assert fits()
    for name in "jobs", "files":
        box = tab.locator(f"#{name} a").first.bounding_box()
        assert box["width"] > 250
        assert box["height"] < 60  # two lines
