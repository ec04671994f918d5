"""What the log refuses, counts and corrects, and how it is read back."""

from datetime import UTC, datetime, timedelta
from io import BytesIO

import polars as pl
import pytest

from ogive_engine.read.file import read_file
from ogive_engine.read.inline import from_records
from ogive_store import datasets
from ogive_store.banks import appending
from tests.support.banks import BANK, sitting
from tests.support.deployments import ok, refused

ONE = {"person": "ada", "item": "q1", "score": 1, "event_id": "e1"}


def send(local, records, **options):
    return local.post(f"{BANK}/responses", json={"records": records, **options})


def logged(local, person="ada"):
    return [one["score"] for one in ok(local.get(f"{BANK}/persons/{person}"))["responses"]]


def in_days(days):
    return (datetime.now(UTC) + timedelta(days)).isoformat()


def test_another_score_under_a_known_event_needs_a_decision(local):
    local.append([ONE])
    batch = [ONE | {"event_id": "e2"}, ONE | {"score": 0}]
    assert "'ada'" in refused(send(local, batch), 409)["detail"]
    assert logged(local) == [1]
    kept = ok(send(local, batch, on_conflict="keep"))
    assert (kept["n_added"], kept["n_duplicates"], logged(local)) == (1, 1, [1, 1])
    replaced = ok(send(local, batch, on_conflict="replace"))
    assert (replaced["n_added"], replaced["n_replaced"], logged(local)) == (0, 1, [0, 1])
    assert local.append(batch)["n_duplicates"] == 2
    assert ok(local.get(f"{BANK}/items/q1"))["corrected_at"]

    twice = [ONE | {"person": "bo"}, ONE | {"person": "bo", "score": 0}]
    refused(send(local, twice), 409)
    ok(send(local, twice, on_conflict="replace"))
    assert logged(local, "bo") == [0]


def test_a_conflict_in_the_last_part_of_a_batch_stores_nothing(local, monkeypatch):
    monkeypatch.setattr(appending, "_RESPONSES_AT_ONCE", 25)
    local.append([ONE])
    before = local.rows()
    refused(send(local, [*sitting("a", 10), ONE | {"score": 0}]), 409)
    assert local.rows() == before


def test_only_answers_dated_after_an_erasure_bring_a_person_back(local):
    old = [ONE, ONE | {"event_id": "e2", "time": in_days(-3)}]
    local.append(old)
    erased = [ok(local.delete(f"{BANK}/persons/ada"))["n_responses"] for _ in range(2)]
    assert erased == [2, 0]
    answer = local.append([*old, ONE | {"person": "bo"}])
    assert (answer["n_added"], answer["n_erased"], logged(local)) == (1, 2, [])
    assert "'ada'" not in repr(local.rows())
    assert local.append(old)["n_erased"] == 2
    local.append([*old, ONE | {"event_id": "e3", "score": 0, "time": in_days(0.01)}])
    assert logged(local) == [0]
    assert ok(local.get(BANK))["n_persons"] == 2


def test_late_events_are_counted_and_future_ones_refused(local):
    local.configure(window_days=30)
    late = sitting("old", 3, time=in_days(-40))
    assert local.append(sitting("a", 120) + late)["n_late"] == 30
    assert ok(local.get(BANK))["n_late"] == 30
    warnings = {notice["code"]: notice["message"] for notice in local.recalibrate()["warnings"]}
    assert warnings["late_responses"].startswith("30 responses")
    future = refused(send(local, [ONE | {"time": "2099-01-01T00:00:00Z"}]), 422)
    assert future["code"] == "future_time"


def test_a_stray_code_stays_out_of_an_ordered_bank(local):
    local.configure(model={"type": "pcm"})
    stray = [ONE | {"score": 99}]
    assert "stands apart" in refused(send(local, stray), 422)["detail"]
    local.append([ONE | {"event_id": f"s{score}", "score": score} for score in (0, 1, 3)])
    refused(send(local, stray), 422)
    local.append([ONE | {"score": 4}])
    local.configure(model={"type": "pcm", "max_score": 100})
    ok(send(local, [ONE | {"event_id": "real", "score": 99}]))


def test_a_correction_changes_one_item_within_its_dates_and_only_once(local):
    days = [ONE | {"event_id": str(day), "time": in_days(day)} for day in (-9, -5, -1)]
    local.append([*days, ONE | {"item": "q2"}, days[1] | {"person": "bo", "score": 0}])
    route, key = f"{BANK}/items/q1/corrections", {"Idempotency-Key": "k"}
    reversal = {"scores": {"0": 1, "1": 0}, "since": in_days(-6), "until": in_days(-2)}
    for _ in range(2):
        assert ok(local.post(route, json=reversal, headers=key))["n_changed"] == 2
        assert (logged(local), logged(local, "bo")) == ([1, 0, 1, 1], [1])
    refused(local.post(route, json={"scores": {"1": 0}}, headers=key), 422)
    refused(local.post(route, json={"scores": {"1": 2}}), 422)
    assert ok(local.post(route, json={"scores": {"1": None}}))["n_removed"] == 3
    bank = ok(local.get(BANK))
    assert (bank["n_persons"], bank["n_responses"]) == (1, 2)


def test_a_correction_reaches_back_beyond_the_window(local):
    local.append(sitting("old", time=in_days(-60)))
    item = local.recalibrate()["items"][0]
    local.configure(window_days=30)
    local.append(sitting("new", 10, time=in_days(-1)))
    local.recalibrate()
    reversal = {"scores": {"0": 1, "1": 0}, "since": in_days(-2)}
    ok(local.post(f"{BANK}/items/{item['id']}/corrections", json=reversal))
    after = local.recalibrate()["items"][0]
    assert after["n"] == 310
    assert after["difficulty"] == pytest.approx(item["difficulty"], abs=0.25)


@pytest.mark.parametrize("format", ["csv", "parquet"])
def test_the_export_has_every_answer_with_its_skills(local, format):
    when = "2026-01-05T10:00:00Z"
    local.append([ONE | {"skill": "sums", "time": when}, ONE | {"person": "bo", "item": "q2"}])
    local.append([ONE | {"person": "cy", "skill": "signs", "score": 0}])
    content = BytesIO(local.get(f"{BANK}/responses", params={"format": format}).content)
    table = (
        pl.read_csv(content, try_parse_dates=True) if format == "csv" else pl.read_parquet(content)
    )
    assert table.drop("event_id").with_columns(pl.col("skill").fill_null("")).rows() == [
        ("ada", "q1", 1, datetime.fromisoformat(when), "signs~~sums"),
        ("bo", "q2", 1, None, ""),
        ("cy", "q1", 0, None, "signs~~sums"),
    ]


@pytest.mark.parametrize("format", ["csv", "parquet"])
def test_an_export_is_known_again_and_so_are_its_events(local, tmp_path, format):
    when, plain = "2026-01-05T10:00:00.123456Z", {"person": "bo", "item": "q2", "score": 0}
    sent = [ONE, ONE | {"event_id": "e2", "time": when}, plain, plain | {"time": when}]
    ordered = [plain | {"person": "cy", "time": place} for place in (1, 2)]
    for batch in sent, ordered:
        local.append(batch)
    path = tmp_path / f"log.{format}"
    path.write_bytes(local.get(f"{BANK}/responses", params={"format": format}).content)
    with local.database.write() as connection:
        datasets.add(connection, local.tenant, "export", read_file(path), path.name)
    again = ok(local.post(f"{BANK}/responses", json={"dataset_id": "export"}))
    assert (again["n_added"], again["n_duplicates"]) == (0, 6)

    ok(local.delete(BANK), 204)
    local.configure()
    assert ok(local.post(f"{BANK}/responses", json={"dataset_id": "export"}))["n_added"] == 6
    assert [local.append(batch)["n_added"] for batch in (sent, ordered)] == [0, 0]


def test_a_job_on_the_log_equals_one_on_the_upload_and_is_reached_by_erasure(local):
    new = sitting("a", 60)
    with local.database.write() as connection:
        datasets.add(connection, local.tenant, "source", from_records(new), "log.csv")
    local.append(new)
    jobs = []
    for data in {"bank": "algebra"}, {"dataset_id": "source"}:
        job = ok(local.post("/v1/jobs", json={"model": {"type": "rasch"}, **data}), 202)
        local.work()
        jobs.append(ok(local.get(f"/v1/jobs/{job['id']}")))
    own, uploaded = ({i["id"]: i["difficulty"] for i in job["result"]["items"]} for job in jobs)
    assert own == pytest.approx(uploaded, abs=1e-6)
    listed = ok(local.get("/v1/jobs", params={"bank": "algebra"}))["jobs"]
    assert [job["id"] for job in listed] == [jobs[0]["id"]]
    erased = ok(local.delete(f"{BANK}/persons/a7"))
    assert erased == {"n_responses": 10, "n_datasets": 1, "n_jobs": 1}
    ok(local.delete(BANK), 204)
    assert [row.id for row in local.rows()["datasets"]] == ["source"]
