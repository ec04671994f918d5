"""Appending, erasing and deleting."""

from concurrent.futures import ThreadPoolExecutor
from io import BytesIO
from urllib.parse import quote

import polars as pl
import pytest

from ogive_engine.errors import quoted
from ogive_engine.read.inline import from_matrix, from_records
from ogive_store import attempts, datasets
from ogive_store.banks import appending, erasure, items, responses
from tests.support.banks import BANK, sitting
from tests.support.deployments import ok, refused
from tests.support.samples import matrix

ONE = {"person": "ada", "item": "q1", "score": 1}


def test_overlapping_exports_add_each_event_once(local):
    events = [record | {"event_id": f"e{at}"} for at, record in enumerate(sitting("a", 10))]
    timed = [ONE | {"time": f"2026-01-0{day}T10:00:00Z"} for day in (1, 2, 2)]
    batches = events[:60], events[40:], events, timed, timed, [ONE, ONE], [ONE]
    assert [local.append(batch)["n_added"] for batch in batches] == [60, 40, 0, 2, 0, 1, 0]
    assert local.append([events[0] | {"event_id": "again"}])["n_added"] == 1
    bank = ok(local.get(BANK))
    assert (bank["n_persons"], bank["n_items"], bank["n_responses"]) == (11, 10, 104)


def test_racing_appends_in_small_transactions_lose_and_double_nothing(local, monkeypatch):
    monkeypatch.setattr(appending, "_RESPONSES_AT_ONCE", 75)
    monkeypatch.setattr(responses, "_PERSONS_PER_READ", 7)
    new = sitting("a", 40)
    with ThreadPoolExecutor(3) as pool:
        answers = list(pool.map(local.append, [new, new[::-1], new[::2]]))
    assert sum(answer["n_added"] for answer in answers) == 400
    assert {item["n"] for item in local.recalibrate()["items"]} == {40}


def test_a_faulty_batch_is_refused_whole(local):
    for fault, cause in [
        ({"score": 2}, "records[1]"),
        ({"score": 0.5}, "whole score from 0 to 1"),
        ({"person": "a\0b"}, "no NUL"),
        ({"item": "é" * 501}, "500 characters"),
    ]:
        response = local.post(
            f"{BANK}/responses", json={"records": [ONE, ONE | {"item": "q2"} | fault]}
        )
        assert cause in refused(response, 422)["detail"]
    assert ok(local.get(BANK))["n_responses"] == 0


@pytest.mark.parametrize("code", ["too_many_items", "too_many_responses"])
def test_a_batch_whose_last_part_is_past_a_limit_stores_nothing(local, monkeypatch, code):
    monkeypatch.setattr(appending, "_RESPONSES_AT_ONCE", 75)
    monkeypatch.setattr(responses, "MAX_PER_PERSON", 6 + 10)
    monkeypatch.setattr(items, "MAX_ITEMS", 12)
    known = [ONE | {"event_id": f"e{at}"} for at in range(16)]
    local.append(known)
    last = {
        "too_many_items": [ONE | {"person": "bo", "item": f"new{at}"} for at in range(3)],
        "too_many_responses": [ONE],
    }
    with local.database.write() as connection:
        source = from_records(sitting("a", 40) + last[code])
        datasets.add(connection, local.tenant, "source", source, "log.csv")
    before = local.rows()
    response = local.post(f"{BANK}/responses", json={"dataset_id": "source"})
    assert refused(response, 413)["code"] == code
    assert local.rows() == before
    # Duplicates take no room.
    answer = local.append(sitting("a", 40) + known)
    assert (answer["n_added"], answer["n_duplicates"]) == (400, 16)


def test_long_histories_are_scored_in_parts_as_they_are_at_once(local, monkeypatch):
    local.append(sitting("a", 100))
    local.recalibrate()
    local.append([ONE | {"person": "a7", "item": "new"}])
    persons = ["nobody", *(f"a{at}" for at in range(20, 0, -1)), "a20", "unknown"]
    at_once = local.scores(persons=persons)
    monkeypatch.setattr(responses, "_RESPONSES_PER_PART", 10)
    in_parts = local.scores(persons=persons)
    assert in_parts["ignored_items"] == at_once["ignored_items"] == ["new"]
    assert in_parts["persons"] == [pytest.approx(one, abs=1e-6) for one in at_once["persons"]]


def everything_stored(local):
    """As text, with the frames unpacked."""
    rows = local.rows()
    frames = [
        pl.read_ipc(BytesIO(row.data)) for row in rows["dataset_chunks"] + rows["result_chunks"]
    ]
    values = [tuple(row) for table in rows.values() for row in table]
    return repr([values, [frame.rows() for frame in frames]])


def test_an_erased_person_is_nowhere_and_a_running_job_cannot_write_them_back(local):
    local.configure(gate={"min_persons": 60})
    new = sitting("a", 60)
    new[100:110] = [record | {"person": "class/lovelace"} for record in new[100:110]]
    with local.database.write() as connection:
        datasets.add(connection, local.tenant, "source", from_records(new), "log.csv")
    ok(local.post(f"{BANK}/responses", json={"dataset_id": "source"}))
    local.recalibrate()
    on_source = {"model": {"type": "rasch"}, "dataset_id": "source"}
    finished = ok(local.post("/v1/jobs", json=on_source), 202)
    local.work()
    ok(local.post("/v1/jobs", json=on_source | {"exclude_persons": ["class/lovelace"]}), 202)
    ok(local.post(f"{BANK}/recalibrations"), 202)
    running = [local.begin_work(), local.begin_work()]
    before = ok(local.get(f"/v1/jobs/{finished['id']}/persons"))["persons"]
    others = local.scores(persons=["a11"])
    assert "lovelace" in everything_stored(local)

    for _ in range(2):
        ok(local.delete(f"{BANK}/persons/class/lovelace"))
    assert "lovelace" not in everything_stored(local)
    assert local.scores(persons=["a11"]) == others
    # Only the job whose own request named the person starts again.
    assert [store() for store in running] == [False, True]
    local.work()

    assert "lovelace" not in everything_stored(local)
    assert {job["status"] for job in local.jobs()} == {"succeeded"}
    assert (
        ok(local.get(f"/v1/jobs/{finished['id']}/persons"))["persons"] == before[:10] + before[11:]
    )
    assert ok(local.get(BANK))["n_responses"] == 590
    with local.database.read() as connection:
        left = datasets.load(connection, local.tenant, "source")
    wanted = from_records(new[:100] + new[110:])
    assert (left.summary, left.cells.rows()) == (wanted.summary, wanted.cells.rows())
    if local.database.is_sqlite:
        assert all(
            b"lovelace" not in path.read_bytes() for path in local.settings.data_dir.iterdir()
        )


def test_no_erasure_restarts_a_recalibration(local):
    local.append(sitting("a", 120))
    job = ok(local.post(f"{BANK}/recalibrations"), 202)
    store = local.begin_work()
    for person in ("never", "a3", "existed", "a119"):
        ok(local.delete(f"{BANK}/persons/{person}"))
    assert store()
    scored = ok(local.get(f"/v1/jobs/{job['id']}/persons"))["persons"]
    assert {one["id"] for one in scored} == {f"a{at}" for at in range(119)} - {"a3"}
    assert not local.rows()["erased_persons"]


def test_a_job_that_fails_after_an_erasure_does_not_name_the_person(local):
    local.append(sitting("a", 5))
    ok(local.post(f"{BANK}/recalibrations"), 202)
    attempt = attempts.claim(local.database, local.settings, "pool")
    ok(local.delete(f"{BANK}/persons/a3"))
    attempts.fail(local.database, attempt, "code", "A person's score: 'a3' and 'a4'.")
    assert local.jobs()[0]["error"]["detail"] == "A person's score: (erased) and 'a4'."


@pytest.mark.parametrize("spelt", [quoted, repr])
@pytest.mark.parametrize("is_running", [True, False])
def test_an_error_loses_an_erased_id_however_it_is_quoted(spelt, is_running, local):
    person = 'SCHOOL\\o\'neil "jo"\\'
    local.append(sitting("a", 5))
    ok(local.post(f"{BANK}/recalibrations"), 202)
    attempt = attempts.claim(local.database, local.settings, "pool")
    steps = [
        lambda: attempts.fail(local.database, attempt, "code", f"It's {spelt(person)} and 'a4'."),
        lambda: ok(local.delete(f"{BANK}/persons/{quote(person)}")),
    ]
    for step in reversed(steps) if is_running else steps:
        step()
    assert local.jobs()[0]["error"]["detail"] == "It's (erased) and 'a4'."


def test_an_append_goes_on_through_erasures_and_brings_nobody_back(local, monkeypatch):
    with local.database.write() as connection:
        datasets.add(connection, local.tenant, "source", from_records(sitting("a", 9)), "log.csv")

    def erasing_between_parts(person):
        yield slice(0, 30)
        for name in ("never", "a1", "a5"):
            erasure.erase(local.database, local.tenant, "algebra", name)
        yield slice(30, len(person))

    monkeypatch.setattr(appending, "_whole_persons", erasing_between_parts)
    ok(local.post(f"{BANK}/responses", json={"dataset_id": "source"}))
    assert {row.id for row in local.rows()["bank_persons"]} == {f"a{at}" for at in "0234678"}
    assert ok(local.get(BANK))["n_responses"] == 70


def test_deleting_a_bank_leaves_nothing_of_it(local):
    local.append(sitting("a", 100))
    local.recalibrate()
    local.scores(records=[ONE])
    ok(local.post(f"{BANK}/recalibrations"), 202)
    store = local.begin_work()
    ok(local.delete(BANK), 204)
    assert not store()
    assert {name for name, rows in local.rows().items() if rows} == {"keys", "job_totals"}

    local.configure()
    ok(local.post(f"{BANK}/versions", json={"items": {"other": {"difficulty": 0}}}), 201)
    assert local.scores(records=[ONE])["ignored_items"] == ["q1"]


def test_a_row_without_an_id_is_erased_under_its_name_in_the_bank_and_no_other(local):
    rows = matrix(30, 10)
    with local.database.write() as connection:
        datasets.add(connection, local.tenant, "rows", from_matrix(rows), "rows.csv")
    ok(local.post(f"{BANK}/responses", json={"dataset_id": "rows"}))
    local.append([ONE | {"person": "5"}])
    job = ok(local.post("/v1/jobs", json={"model": {"type": "rasch"}, "dataset_id": "rows"}), 202)
    local.work()
    third = next(row.id for row in local.rows()["bank_persons"] if row.id.endswith(":3"))

    for person in "5", third:
        ok(local.delete(f"{BANK}/persons/{person}"))
    left = [str(row) for row in range(1, 31) if row != 3]
    assert [p["id"] for p in ok(local.get(f"/v1/jobs/{job['id']}/persons"))["persons"]] == left
    with local.database.read() as connection:
        assert datasets.load(connection, local.tenant, "rows").persons["id"].to_list() == left
    assert ok(local.post(f"{BANK}/responses", json={"dataset_id": "rows"}))["n_added"] == 0
    assert ok(local.get(BANK))["n_persons"] == 29


def test_a_dataset_that_loses_a_person_while_another_bank_reads_it_stays_whole(local, monkeypatch):
    with local.database.write() as connection:
        datasets.add(connection, local.tenant, "source", from_records(sitting("a", 5)), "log.csv")
    ok(local.post(f"{BANK}/responses", json={"dataset_id": "source"}))
    ok(local.put("/v1/banks/other", json={"model": {"type": "rasch"}}), 201)
    find = datasets.stored_frame

    def erasing_before_the_cells(tenant, dataset_id, part):
        if part == "cells":
            monkeypatch.undo()
            erasure.erase(local.database, local.tenant, "algebra", "a0")
        return find(tenant, dataset_id, part)

    monkeypatch.setattr(datasets, "stored_frame", erasing_before_the_cells)
    ok(local.post("/v1/banks/other/responses", json={"dataset_id": "source"}))
    ids = [row.id for row in local.rows()["bank_persons"] if row.n_responses == 10]
    assert sorted(ids) == ["a0", *sorted(["a1", "a2", "a3", "a4"] * 2)]
