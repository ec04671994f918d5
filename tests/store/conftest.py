import pytest

from ogive_store import jobs
from ogive_store.calibrations import CalibrationOrder


@pytest.fixture
def order():
    return CalibrationOrder(model={"type": "rasch"})


@pytest.fixture
def submit(database, settings, order):
    """Queues a job that has no data."""

    def submit(tenant="a", queue="short", settings=settings):
        with database.write() as connection:
            return jobs.submit(
                connection, settings, tenant, kind="test", request=order, model="rasch", queue=queue
            )

    return submit


@pytest.fixture
def now(database):
    """A job's present state."""

    def now(job):
        with database.read() as connection:
            return jobs.get(connection, job.tenant, job.id)

    return now
