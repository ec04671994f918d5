"""Grades, rival models, fairness and equating over HTTP give what the library gives."""

import polars as pl
import pytest

from ogive_engine import Responses, calibrate, link_calibrations
from tests.support.deployments import ok, refused
from tests.support.samples import records
from tests.support.structures import ITEMS, strands

ROWS, COVARIATES = strands()
OPTIONS = {
    "scoring": "sum",
    "scale": {"intercept": 500, "slope": 100, "decimals": 0},
    "cuts": {"pass": 450, "merit": 600},
    "compare": [{"type": "rasch"}],
    "dif": ["school"],
    "diagnostics": "none",
}


def test_a_graded_job_reaches_every_route(api):
    model = {"type": "2pl"}
    job = api.run(model=model, responses=ROWS, items=ITEMS, covariates=COVARIATES, **OPTIONS)
    own = calibrate(
        Responses.from_matrix(ROWS, items=ITEMS, covariates=COVARIATES), model, **OPTIONS
    )
    route, result = f"/v1/jobs/{job['id']}", job["result"]
    assert result["classification"]["accuracy"] == pytest.approx(own.classification.accuracy)
    assert result["comparison"]["recommendation"] == own.comparison.recommendation
    assert [group["group"] for group in result["fairness"][0]["groups"]] == ["east", "west"]

    grades = own.persons["scale_score", "level"]
    assert pl.read_csv(api.get(f"{route}/exports/persons").content)[grades.columns].equals(grades)
    scored = ok(api.post(f"{route}/scores", json={"records": records(ROWS[:20])}))["persons"]
    assert pl.DataFrame(scored)[grades.columns].equals(grades[:20])
    assert "From marks to grades" in api.get(f"{route}/report").text

    later = api.run(model=model | {"anchors": result}, responses=ROWS[:300], items=ITEMS)
    assert later["result"]["scale"] == result["scale"]
    asked = {"job_id": job["id"], "reference_job_id": job["id"], "drop_drifted": True}
    mark = ok(api.post("/v1/links", json=asked))["cuts"]["pass"]
    assert mark == pytest.approx(dict(link_calibrations(own, own).cuts["pass"]))
    mixture = {"model": {"type": "rasch-mixture", "classes": 2}, "responses": ROWS}
    refused(api.post("/v1/jobs", json=mixture | {"cuts": {"pass": 0}}), 422)
