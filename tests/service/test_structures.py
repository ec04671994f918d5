"""Dimensions, covariates, raters and mixed items over HTTP. The truth is in the simulations."""

from io import BytesIO

import polars as pl
import pytest

from tests.support.deployments import ok, refused
from tests.support.reports import Report
from tests.support.samples import records
from tests.support.structures import ITEMS, SEVERITY, STRANDS, marked, mixed, strands

ROWS, COVARIATES = strands()


def link(api, job, reference):
    return api.post("/v1/links", json={"job_id": job["id"], "reference_job_id": reference["id"]})


def test_dimensions_and_covariates_reach_every_route(api):
    model = {"type": "rasch", "dimensions": STRANDS, "regression": ["hours", "school"]}
    job = api.run(
        model=model, responses=ROWS, items=ITEMS, covariates=COVARIATES, plausible_values=2
    )
    route = f"/v1/jobs/{job['id']}"
    first = ok(api.get(f"{route}/persons?limit=1"))["persons"][0]
    (again,) = ok(api.post(f"{route}/scores", json={"records": records(ROWS[:1])}))["persons"]
    persons = pl.read_csv(api.get(f"{route}/exports/persons").content)
    for name in STRANDS:
        for field in f"ability_{name}", f"se_{name}":
            assert persons[field][0] == first[field] == pytest.approx(again[field], abs=1e-3)
        assert persons[f"plausible_values_{name}_2"][0] == first[f"plausible_values_{name}"][1]

    assert all(item["curve"] for item in ok(api.get(f"{route}/items?curves=true"))["items"])
    items = pl.read_csv(api.get(f"{route}/exports/items").content)
    assert items["dimension"].to_list() == [name for name, own in STRANDS.items() for _ in own]
    terms = pl.read_parquet(
        BytesIO(api.get(f"{route}/exports/coefficients?format=parquet").content)
    )
    assert terms.to_dicts() == job["result"]["regression"]
    assert terms.row(0)[:3] == ("hours", "verbal", pytest.approx(0.5, abs=0.2))

    report = Report(api.get(f"{route}/report").text)
    said = " ".join(report.texts["p"])
    assert "For 'verbal', 'sums', the subscore tells more than the total" in said
    assert "For 'shapes', the subscore tells no more than the total" in said
    assert {f"Wright map of {name}" for name in STRANDS} <= set(report.pictures)
    assert next(row for row in report.rows if row[:2] == ["hours", "verbal"])[-1] == "higher"

    assert refused(api.get(f"{route}/exports/raters"), 409)["code"] == "no_raters"
    assert "`dimensions`" in refused(link(api, job, job), 422)["detail"]


def test_raters_are_exported_and_new_records_are_adjusted_for_them(api):
    job = api.run(model={"type": "pcm"}, records=marked())
    route = f"/v1/jobs/{job['id']}"
    raters = pl.read_csv(api.get(f"{route}/exports/raters").content)
    assert raters["id"].to_list() == ["ann", "'=bob", "cy"]
    assert raters["severity"].to_list() == pytest.approx([*SEVERITY.values()], abs=0.2)
    assert "is the harshest and" in api.get(f"{route}/report").text

    def scored(*raters):
        new = [{"person": name, "item": "q0", "score": 2, "rater": name} for name in raters]
        return api.post(f"{route}/scores", json={"records": new})

    by_mild, by_harsh = ok(scored("ann", "cy"))["persons"]
    assert by_harsh["ability"] > by_mild["ability"] + 0.3
    assert refused(scored("stranger"), 422)["code"] == "unknown_rater"

    fewer = api.run(model={"type": "pcm"}, records=[r for r in marked() if r["rater"] != "cy"])
    assert "different raters" in refused(link(api, fewer, job), 422)["detail"]
    ok(link(api, job, job))


def test_a_link_needs_items_that_mean_the_same(api):
    rows, model = mixed()
    job, *others = (
        api.run(model=model | change, responses=rows, items=ITEMS[:7], diagnostics="none")
        for change in (
            {},
            {"reverse": []},
            {"item_types": model["item_types"] | {"q6": "gpcm"}},
            {"testlets": {"pair": ["q0", "q1"]}},
        )
    )
    for other, culprit in zip(others, ["'q4'", "'q6'", "'q0', 'q1'"], strict=True):
        assert culprit in refused(link(api, other, job), 422)["detail"]
    linked = ok(link(api, job, job))["items"]
    assert (linked[4]["reversed_from"], linked[6]["item_type"]) == (6, "grm")


def test_a_bank_does_not_start_from_reversed_items(api):
    model = {"type": "2pl", "reverse": ["q0"]}
    job = api.run(model=model, responses=ROWS, items=ITEMS, diagnostics="none")
    ok(api.put("/v1/banks/words", json={"model": {"type": "2pl"}}), 201)
    answer = api.post("/v1/banks/words/versions", json={"job_id": job["id"]})
    assert "`reverse`" in refused(answer, 422)["detail"]
