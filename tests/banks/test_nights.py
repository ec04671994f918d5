"""A night reads only the persons that it needs. The evidence is the same night on the whole log."""

from datetime import UTC, datetime, timedelta

import polars as pl
import pytest

from ogive_engine.banks import excerpt
from ogive_store import attempts
from ogive_store.banks import responses, versions
from ogive_worker.kinds import HANDLERS
from tests.support.banks import BANK, sitting
from tests.support.deployments import ok
from tests.support.learners import course


def days_ago(days):
    return (datetime.now(UTC) - timedelta(days)).isoformat()


@pytest.fixture
def night(local, monkeypatch):
    """Recalibrates both ways, and gives the most persons that the night read at once."""
    made, sizes, encode, as_log = [], [], versions.encode, responses.as_log

    def noting(result, scale):
        made.append((result.model_dump(), result.persons.to_dicts(), scale.to_bytes()))
        return encode(result, scale)

    def counting(packed, *rest):
        sizes.append(len(packed))
        return as_log(packed, *rest)

    monkeypatch.setattr(versions, "encode", noting)
    monkeypatch.setattr(responses, "as_log", counting)

    def run(**order):
        ok(local.post(f"{BANK}/recalibrations", json=order), 202)
        attempt = attempts.claim(local.database, local.settings, "pool")
        handle = HANDLERS[attempt.job.kind]
        with monkeypatch.context() as patch:
            patch.setattr(excerpt, "settled_batch", lambda *_: 0)
            handle(local.database, attempt, lambda *_: None)
        sizes.clear()
        save = handle(local.database, attempt, lambda *_: None)
        assert attempts.succeed(local.database, attempt, save)
        assert made[-1] == made[-2]
        return max(sizes)

    return run


def test_a_night_reads_only_who_has_answered_until_older_answers_matter(local, night):
    local.append(sitting("a", 400, time=days_ago(9)))
    assert night() == 400
    local.append([one for one in sitting("b", 30) if one["item"] != "q1"])
    assert night() == 30
    # An item that has had no answers holds nothing up.
    local.append([one for one in sitting("c", 20) if one["item"] != "q1"])
    local.append([{"person": "b1", "item": "new", "score": 1}])
    assert night() == 21
    ok(local.post(f"{BANK}/versions/1/publish"))
    assert night() == 50
    assert night() == 450  # nothing is fresh

    ok(local.put(f"{BANK}/items/q2", json={"state": "retired"}))
    local.append(sitting("d", 10))
    assert night() == 10
    ok(local.put(f"{BANK}/items/q2", json={"state": "active"}))
    local.append(sitting("e", 10))
    assert night() == 470
    ok(
        local.post(
            f"{BANK}/items/q3/corrections", json={"scores": {"0": 1, "1": 0}, "since": days_ago(1)}
        )
    )
    local.append(sitting("f", 10))
    assert night() == 480


def test_a_wider_window_and_a_refit_get_what_they_need(local, night):
    local.append(sitting("a", 120, time=days_ago(1)))
    night(since=days_ago(5))
    local.append(sitting("late", 4, time=days_ago(9)) + sitting("b", 5, time=days_ago(1)))
    assert night(since=days_ago(5)) == 5
    local.append(sitting("c", 5, time=days_ago(1)))
    assert night(since=days_ago(4)) == 5
    local.append(sitting("d", 5, time=days_ago(1)))
    assert night() == 139
    local.append(sitting("e", 30, time=days_ago(1)))
    assert night() == 169  # its thin items have gained a quarter


def test_a_bank_finds_learning_where_times_are_a_mere_order(local):
    columns = course(300).columns
    local.configure()
    local.append(pl.DataFrame(columns).cast({"person": str, "item": str}).to_dicts())
    assert local.recalibrate()["model"]["ability"] == "changing"
