"""Reports and exports over HTTP."""

from io import BytesIO
from urllib.parse import unquote

import polars as pl
import pytest

from ogive_service.jobs.downloads import PERSONS_PER_READ
from tests.support.deployments import ok, refused
from tests.support.reports import Report
from tests.support.samples import matrix, records, wide_csv

RASCH = {"type": "rasch"}


def test_a_report_outlives_its_dataset(api):
    dataset = api.upload(wide_csv(matrix()), name="Prüfung; <b>.csv")
    route = f"/v1/jobs/{api.run(model=RASCH, dataset_id=dataset['id'])['id']}/report"
    answer = api.get(route)
    assert answer.headers["content-type"] == "text/html; charset=utf-8"
    assert Report(answer.text).texts["h1"] == ["Prüfung; <b>.csv"]
    assert "a column per item" in answer.text

    ok(api.delete(f"/v1/datasets/{dataset['id']}"), 204)
    saved = api.get(route, params={"download": True})
    assert Report(saved.text).pictures.keys() == Report(answer.text).pictures.keys()
    *_, name = saved.headers["content-disposition"].split("; ")
    assert unquote(name) == "filename*=UTF-8''Prüfung; <b>-report.html"


def test_exports_hold_the_results_values_and_no_formula(api):
    names = ["=1+1", *"bcdef"]
    job = api.run(model=RASCH, responses=matrix(), items=names)
    route = f"/v1/jobs/{job['id']}"
    as_csv = pl.read_csv(api.get(f"{route}/exports/items").content)
    as_parquet = pl.read_parquet(BytesIO(api.get(f"{route}/exports/items?format=parquet").content))
    assert (as_csv["id"][0], as_parquet["id"].to_list()) == ("'=1+1", names)
    difficulties = [item["difficulty"] for item in job["result"]["items"]]
    assert as_csv["difficulty"].to_list() == as_parquet["difficulty"].to_list() == difficulties
    abilities = [person["ability"] for person in ok(api.get(f"{route}/persons"))["persons"]]
    persons = pl.read_csv(api.get(f"{route}/exports/persons").content)
    assert persons["ability"].to_list() == abilities


@pytest.mark.parametrize("n_persons", [PERSONS_PER_READ, PERSONS_PER_READ + 1])
def test_each_person_of_a_long_export_comes_once(api, n_persons):
    dataset = api.upload(wide_csv(matrix(n_persons, 3)))
    job = api.run(model=RASCH, dataset_id=dataset["id"], diagnostics=[])
    persons = pl.read_csv(api.get(f"/v1/jobs/{job['id']}/exports/persons").content)
    assert persons["id"].to_list() == [f"p{n}" for n in range(n_persons)]


def test_what_a_job_does_not_have_is_refused(api):
    bare = api.run(model=RASCH, responses=matrix(), diagnostics="none")
    assert refused(api.get(f"/v1/jobs/{bare['id']}/exports/persons"), 409)["code"] == "no_persons"
    failed = api.ended(api.submit(model=RASCH, responses=[[1, 1], [1, 1]]))
    assert refused(api.get(f"/v1/jobs/{failed['id']}/report"), 409)["code"] == "no_result"


def test_a_recalibrations_report_names_the_item_that_drifted(api):
    ok(api.put("/v1/banks/algebra", json={"model": RASCH}), 201)
    before, after = matrix(600, 10), matrix(600, 10, seed=1)
    for row in after[::2]:
        row[9] = 1  # half of the persons have seen the hardest item
    for prefix, rows in ("a", before), ("b", after):
        ok(api.post("/v1/banks/algebra/responses", json={"records": records(rows, prefix)}))
        job = api.run("/v1/banks/algebra/recalibrations")
    report = Report(api.get(f"/v1/jobs/{job['id']}/report").text)
    assert (report.flagged, report.texts["span"][0]) == (["q9"], "has changed")
    assert "Then against now" in report.pictures
    assert (
        pl.read_csv(api.get(f"/v1/jobs/{job['id']}/exports/items").content)["flags"][9] == "drift"
    )
