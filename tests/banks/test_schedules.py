"""With a controlled clock. Berlin's clocks go forward on 29 March 2026, and back on 25 October."""

from datetime import datetime

import pytest

from ogive_store.banks import catalog
from ogive_store.banks.options import BankOptions, Schedule
from ogive_store.banks.recalibrations import start_due_runs
from tests.support.banks import BANK, sitting
from tests.support.deployments import ok
from tests.support.racing import follow_schedules, racers

NIGHTLY = {"cron": "30 2 * * *", "timezone": "Europe/Berlin"}
HOUR = 3_600


def at(utc):
    return datetime.fromisoformat(f"2026-{utc}Z").timestamp()


def schedule(local, now):
    options = BankOptions(model={"type": "rasch"}, schedule=NIGHTLY)
    with local.database.write() as connection:
        catalog.put(connection, local.tenant, "algebra", options, now)


def starts(local, now):
    """Whether upkeep at this time starts a job, which is then cancelled."""
    start_due_runs(local.database, local.settings, now)
    queued = ok(local.get("/v1/jobs?status=queued"))["jobs"]
    return [ok(local.post(f"/v1/jobs/{job['id']}/cancel")) for job in queued] != []


@pytest.mark.parametrize("settings", ["sqlite"], indirect=True)
@pytest.mark.parametrize(
    "runs",
    [
        # There is no 02:30 on the 29th, so that run starts at 03:00.
        ["03-28 01:30", "03-29 01:00", "03-30 00:30"],
        # There are two on the 25th, and only the first counts.
        ["10-24 00:30", "10-25 00:30", "10-26 01:30"],
    ],
)
def test_a_nightly_run_starts_once_a_night_as_the_clocks_change(local, runs):
    local.append(sitting("a", 5))
    midnights = [at(f"{run[:5]} 00:00") for run in runs]
    schedule(local, midnights[0])
    times = [midnight + HOUR * half / 2 for midnight in midnights for half in range(7)]
    assert [now for now in times if starts(local, now)] == [at(run) for run in runs]


def test_a_time_within_the_repeated_hour_does_not_look_back():
    assert Schedule(**NIGHTLY).next_after(at("10-25 01:10")) == at("10-26 01:30")


def test_one_run_catches_up_after_downtime_and_none_starts_without_new_responses(local):
    schedule(local, at("01-01 12:00"))
    assert not starts(local, at("01-02 02:00"))
    local.append(sitting("a", 30))
    schedule(local, at("01-09 11:00"))  # the same options again, as a deployment sends them
    for minute in range(3):
        start_due_runs(local.database, local.settings, at(f"01-09 12:0{minute}"))
    assert len(local.jobs()) == 1
    assert ok(local.get(BANK))["next_run_at"] == "2026-01-10T01:30:00Z"

    # The next run waits for the last to end, and is not lost.
    store = local.begin_work()
    local.append(sitting("b", 30))
    assert not starts(local, at("01-10 02:00"))
    assert store()
    start_due_runs(local.database, local.settings, at("01-10 03:00"))
    local.work()
    assert not starts(local, at("01-11 02:00"))
    assert ok(local.get(BANK))["n_versions"] == 2


@pytest.fixture(scope="module")
def two_processes():
    with racers(2) as pool:
        yield pool


def test_two_processes_that_race_for_a_due_run_start_it_once(local, two_processes):
    local.append(sitting("a", 5))
    schedule(local, at("01-01 12:00"))
    for night in range(1, 6):
        now = at(f"01-0{night + 1} 02:00")
        list(two_processes.map(follow_schedules, [local.settings] * 2, [now] * 2))
        assert len(local.jobs()) == night
        ok(local.post(f"/v1/jobs/{local.jobs()[0]['id']}/cancel"))
