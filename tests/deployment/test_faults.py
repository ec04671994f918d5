"""The short form of benchmarks/fault_run.py, which holds the checks."""

from benchmarks.fault_run import fault_run
from benchmarks.faults import EMBEDDED_FAULTS, FAULTS
from tests.support.faulty_ogive import HANGS, KILLS_ITS_WORKER
from tests.support.processes import postgres_binaries


def test_no_job_is_lost_on_postgres_and_redis(tmp_path, needs, redis_installed):
    needs("Postgres", postgres_binaries())
    poison = [KILLS_ITS_WORKER, HANGS]
    happened = fault_run(tmp_path, 60, FAULTS[:-1], poison=poison, workers=1)
    assert happened["succeeded"] - happened["of the jobs were recalibrations"] >= 50
    assert happened["started more than once"] >= 3
    assert happened["answers of 503"] > 0


def test_no_job_is_lost_on_the_embedded_set_up(tmp_path):
    happened = fault_run(tmp_path, 20, EMBEDDED_FAULTS[:-1], poison=[], embedded=True, workers=1)
    assert happened["succeeded"] - happened["of the jobs were recalibrations"] >= 17
    assert happened["started more than once"] >= 4
