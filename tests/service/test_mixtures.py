import numpy as np
import pytest

from tests.support.deployments import ok


def test_a_mixed_curve_is_analysed_at_once(api):
    body = {"weight": 0.5, "items": [{"difficulty": -2}, {"difficulty": 2}]}
    found = ok(api.post("/v1/analyses/mixture-irf", json=body))
    # By symmetry; two equal curves turn bimodal beyond twice the inflection point of their slope.
    assert found["antimodes"] == pytest.approx([0], abs=1e-9)
    assert found["modes"][0] == pytest.approx(-found["modes"][1])
    assert found["critical_separation"] == pytest.approx(2 * np.log(2 + np.sqrt(3)))
    assert sum(found["bimodal_interval"]) == pytest.approx(1)


def test_a_logistic_mixture_is_analysed_at_once(api):
    components = [{"weight": 1, "location": [x, 5], "scale": [1, 2]} for x in (30, 0)]
    found = ok(api.post("/v1/analyses/logistic-mixture", json={"components": components}))
    assert found["modes"] == [pytest.approx([0, 5], abs=1e-6), pytest.approx([30, 5], abs=1e-6)]
    assert [line["components"] for line in found["ridgelines"]] == [[0, 1]]
    assert found["conditioning"]["em_equivalent"] == pytest.approx(1, abs=1e-3)


@pytest.mark.parametrize(
    ("route", "body", "cause"),
    [
        ("mixture-irf", {"weight": 0.5, "items": [{"difficulty": 1e308}] * 2}, "difficulty"),
        (
            "logistic-mixture",
            {"components": [{"weight": 1, "location": [0], "scale": [0]}]},
            "scale",
        ),
    ],
)
def test_parameters_out_of_range_are_refused(api, route, body, cause):
    response = api.post(f"/v1/analyses/{route}", json=body)
    assert response.status_code == 422
    assert cause in response.json()["detail"]


def test_inline_observations_give_components_and_memberships(api):
    points = np.random.default_rng(0).logistic(size=(300, 1)) + 20 * (np.arange(300) < 100)[:, None]
    model = {"type": "logistic-mixture", "components": [1, 2]}
    job = api.run(observations=points.tolist(), model=model)
    locations = [component["location"][0] for component in job["result"]["components"]]
    assert locations == pytest.approx([0, 20], abs=0.5)
    persons = ok(api.get(f"/v1/jobs/{job['id']}/persons", params={"limit": 300}))["persons"]
    assert [person["component"] for person in persons] == [2] * 100 + [1] * 200


def test_latent_classes_give_each_person_their_probabilities(api):
    second = np.arange(400) < 150
    chances = np.where(second[:, None] == (np.arange(12) < 6), 0.85, 0.15)
    scores = (np.random.default_rng(0).random(chances.shape) < chances).astype(int)
    job = api.run(responses=scores.tolist(), model={"type": "rasch-mixture", "classes": [1, 2]})
    weights = [one["weight"] for one in job["result"]["classes"]]
    assert weights == pytest.approx([250 / 400, 150 / 400], abs=0.02)
    persons = ok(api.get(f"/v1/jobs/{job['id']}/persons", params={"limit": 400}))["persons"]
    assert np.mean([person["probability_2"] > 0.5 for person in persons] == second) > 0.97
