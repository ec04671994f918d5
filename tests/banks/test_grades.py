"""A bank's `scale` and `cuts`."""

import pytest

from tests.support.banks import BANK, sitting
from tests.support.deployments import ok


@pytest.mark.parametrize("settings", ["sqlite"], indirect=True)
def test_a_banks_scores_follow_its_scale_and_cuts(local):
    local.append(sitting("a"))
    local.recalibrate()
    options = {"scale": {"intercept": 500, "slope": 100}, "cuts": {"pass": 500}}
    assert ok(local.patch(BANK, json=options))["cuts"] == options["cuts"]
    *known, stranger = local.scores(persons=[*(f"a{n}" for n in range(20)), "nobody"])["persons"]
    assert (stranger["scale_score"], stranger["level"]) == (None, None)
    assert {person["level"] for person in known} == {"below", "pass"}
    for person in known:
        assert person["scale_score"] == pytest.approx(500 + 100 * person["ability"])
        assert (person["level"] == "pass") == (person["scale_score"] >= 500)
