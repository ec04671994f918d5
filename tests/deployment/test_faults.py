"""The short form of benchmarks/fault_run.py, which holds the checks."""

from benchmarks.fault_run import EMBEDDED_FAULTS, FAULTS, fault_run
from tests.support.faulty_ogive import HANGS, KILLS_ITS_WORKER
from tests.support.processes import postgres_binaries


def test_no_job_is_lost_on_postgres_and_redis(tmp_path, needs, redis_installed):
    needs("Postgres", postgres_binaries())
    poison = [KILLS_ITS_WORKER, HANGS]
    happened = fault_run(tmp_path, 60, FAULTS[:-1], poison=poison, workers=1)
    assert happened["succeeded"] >= 50
    assert happened["started more than once"] >= 3
    assert happened["answers of 503"] > 0


def test_no_job_is_lost_when_the_embedded_service_is_killed(tmp_path):
    happened = fault_run(tmp_path, 20, EMBEDDED_FAULTS[:2], poison=[], embedded=True, workers=1)
    assert happened["succeeded"] >= 17
    assert happened["started more than once"] >= 2
