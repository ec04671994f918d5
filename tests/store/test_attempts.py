"""The job life cycle, on both databases."""

import time
from concurrent.futures import ThreadPoolExecutor

import pytest
import sqlalchemy as sa

from ogive_store import attempts, jobs, results, tables, totals
from ogive_store.errors import Conflict, QueueFull
from ogive_store.upkeep import QueueKeeper


def expire_leases(database):
    with database.write() as connection:
        connection.execute(tables.jobs.update().values(lease_ends_at=0))


def stored_results(database):
    with database.read() as connection:
        return connection.scalars(sa.select(tables.results.c.job_id)).all()


def test_racing_workers_start_each_job_once(database, settings, submit):
    submitted = [submit(tenant).id for tenant in "abc" * 8]

    def drain(pool):
        return [one.job.id for one in iter(lambda: attempts.claim(database, settings, pool), None)]

    with ThreadPoolExecutor(4) as workers:
        claimed = [job_id for ids in workers.map(drain, "wxyz") for job_id in ids]
    assert sorted(claimed) == submitted


def test_tenants_take_turns(database, settings, submit):
    for tenant in "aaaabb":
        submit(tenant)
    served = ""
    for _ in range(6):
        served += attempts.claim(database, settings, "pool").job.tenant
        time.sleep(0.002)  # SQLite's clock counts milliseconds.
    assert served in ("ababaa", "babaaa")


def test_long_jobs_leave_room_for_short_ones_and_for_other_tenants(database, settings, submit):
    def claimed(pool="pool"):
        attempt = attempts.claim(database, settings, pool)
        return attempt and attempt.job.id

    first, _ = submit("a", "long"), submit("a", "long")
    assert [claimed(), claimed()] == [first.id, None]
    assert submit("b", "long").id == claimed()
    third_tenants = submit("c", "long")
    assert claimed() is None
    assert submit("a", "short").id == claimed()
    assert claimed("another pool") == third_tenants.id


def test_a_superseded_attempt_can_write_nothing(database, settings, submit, now, order):
    job = submit()
    stale = attempts.claim(database, settings, "pool")
    expire_leases(database)
    attempts.recover_expired(database)
    fresh = attempts.claim(database, settings, "pool")

    assert not attempts.renew(database, stale, 30, "stale", 0.5)
    assert not attempts.succeed(database, stale, results.saver(job, order))
    assert not attempts.fail(database, stale, "stale", "stale")
    assert not attempts.hand_back(database, stale, "long")
    assert (now(job), stored_results(database)) == (fresh.job, [])
    assert attempts.succeed(database, fresh, results.saver(job, order))
    assert (now(job).status, stored_results(database)) == ("succeeded", [job.id])


def test_a_result_that_cannot_be_saved_leaves_the_job_unfinished(
    database, settings, submit, now, order
):
    def save_then_fail(connection):
        results.saver(job, order)(connection)
        raise RuntimeError

    job = submit()
    with pytest.raises(RuntimeError):
        attempts.succeed(database, attempts.claim(database, settings, "pool"), save_then_fail)
    assert (now(job).status, stored_results(database)) == ("running", [])


def test_a_job_fails_at_its_third_crash_and_deploys_are_no_crashes(database, settings, submit, now):
    job = submit()
    for status in ("queued", "queued", "failed"):
        attempts.claim(database, settings, "deployed")
        attempts.hand_back_all(database, "deployed")
        attempts.claim(database, settings, "pool")
        attempts.recover_expired(database)
        assert now(job).status == "running"
        expire_leases(database)
        attempts.recover_expired(database)
        assert now(job).status == status
    assert (now(job).error_code, now(job).attempt) == ("worker_crashed", 6)


def test_after_an_outage_workers_get_a_whole_lease_to_report(
    database, settings, submit, now, monkeypatch
):
    def keep_at(*seconds):
        for second in seconds:
            monkeypatch.setattr("ogive_store.upkeep.monotonic", lambda second=second: second)
            keeper(database, settings)

    monkeypatch.setattr("ogive_store.upkeep.monotonic", lambda: 0)
    job, reminders = submit(), []
    keeper = QueueKeeper(reminders.append)
    attempts.claim(database, settings, "pool")
    keep_at(10, 20, 30, 40)
    expire_leases(database)
    keep_at(100, 110, 120, 129)
    assert (now(job).status, reminders) == ("running", [])
    keep_at(131, 132)
    assert (now(job).status, reminders) == ("queued", [1])


def test_of_a_cancel_and_a_finish_exactly_one_wins(database, settings, submit, now, order):
    def cancel(job):
        try:
            with database.write() as connection:
                return bool(jobs.cancel(connection, job.tenant, job.id))
        except Conflict:
            return False

    with ThreadPoolExecutor(2) as racers:
        for _ in range(15):
            job, attempt = submit(), attempts.claim(database, settings, "pool")
            finish = racers.submit(attempts.succeed, database, attempt, results.saver(job, order))
            cancelled, finished = racers.submit(cancel, job).result(), finish.result()
            assert cancelled != finished
            assert now(job).status == ("succeeded" if finished else "cancelled")
            assert (job.id in stored_results(database)) == finished
    with database.read() as connection:
        assert sum(row.jobs for row in totals.ended(connection)) == 15


def test_a_full_queue_refuses_only_its_own_tenant(settings, submit):
    limited = settings.model_copy(update={"max_queued_jobs": 3})

    def try_one(tenant):
        try:
            return submit(tenant, settings=limited).tenant
        except QueueFull:
            return ""

    with ThreadPoolExecutor(6) as clients:
        assert "".join(clients.map(try_one, "aaaaaaaab")) == "aaab"
