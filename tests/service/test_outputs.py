"""A result's items and persons, and scores for new records."""

import pytest

from tests.support.deployments import ok, refused
from tests.support.samples import matrix, records

ROWS = matrix(400, 6)


@pytest.fixture(scope="module")
def fitted(embedded):
    """A client and its job's route. Item q5 is reversed, and everybody passes q6."""
    api = embedded.new_tenant()
    rows = [[*row[:5], 1 - row[5], 1] for row in ROWS]
    job = api.run(model={"type": "rasch"}, records=records(rows, prefix="00"))
    return api, f"/v1/jobs/{job['id']}", job["result"], rows


def every_page(api, route, name, **query):
    page = ok(api.get(route, params=query))
    if page["next_cursor"] is None:
        return page[name]
    assert len(page[name]) == query["limit"]
    return page[name] + every_page(api, route, name, **query | {"cursor": page["next_cursor"]})


def test_persons_come_in_pages_in_order_of_appearance(fitted):
    api, route, _, _ = fitted
    persons = every_page(api, f"{route}/persons", "persons", limit=100)
    assert [person["id"] for person in persons] == [f"00{n}" for n in range(400)]
    assert persons == every_page(api, f"{route}/persons", "persons", limit=10_000)
    refused(api.get(f"{route}/persons?limit=10001"), 422)
    refused(api.get(f"{route}/persons?cursor=-1"), 422)


def test_items_come_in_pages_with_filters_and_curves(fitted):
    api, route, result, _ = fitted

    def ids(**query):
        return [item["id"] for item in every_page(api, f"{route}/items", "items", **query)]

    assert every_page(api, f"{route}/items", "items", limit=3) == result["items"]
    assert ids(status="all_highest") == ["q6"]
    assert ids(flag="any") == [item["id"] for item in result["items"] if item["flags"]]
    assert "q5" in ids(flag=result["items"][5]["flags"][0]["code"])
    assert ids(flag="drift") == []
    curve = ok(api.get(f"{route}/items?curves=true&limit=1"))["items"][0]["curve"]
    assert curve[0]["ability"] < curve[-1]["ability"]
    assert curve[0]["expected"] < curve[-1]["expected"]


def test_new_records_get_the_scores_of_fitted_persons_with_the_same_answers(fitted):
    api, route, _, rows = fitted
    stored = ok(api.get(f"{route}/persons?limit=5"))["persons"]
    request = {"records": records(rows[:5], prefix="new")}
    scored = ok(api.post(f"{route}/scores", json=request))["persons"]
    assert [person["id"] for person in scored] == [f"new{n}" for n in range(5)]
    for name in ("ability", "se"):
        assert [p[name] for p in scored] == pytest.approx([p[name] for p in stored], abs=1e-6)
    by_eap = ok(api.post(f"{route}/scores", json=request | {"scoring": "eap"}))["persons"]
    assert by_eap[0]["ability"] != pytest.approx(scored[0]["ability"])


def test_a_score_that_the_item_cannot_have_is_refused(fitted):
    api, route, _, _ = fitted
    request = {"records": [{"person": "a", "item": "q0", "score": 7}]}
    assert "q0" in refused(api.post(f"{route}/scores", json=request), 422)["detail"]


def test_a_job_without_diagnostics_says_why_it_has_no_persons(api):
    job = api.run(model={"type": "rasch"}, responses=ROWS, diagnostics="none")
    assert "diagnostics" in refused(api.get(f"/v1/jobs/{job['id']}/persons"), 409)["detail"]


def test_a_mixture_has_persons_but_no_single_set_of_items(api):
    job = api.run(model={"type": "rasch-mixture", "classes": 1}, responses=ROWS)
    route = f"/v1/jobs/{job['id']}"
    assert len(ok(api.get(f"{route}/persons"))["persons"]) == len(ROWS)
    refused(api.get(f"{route}/items"), 409)
    refused(api.post(f"{route}/scores", json={"records": records(ROWS[:1])}), 409)
