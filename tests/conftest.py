"""Real servers and databases. Each starts when a test first needs it, and is then shared.

Tests stay apart by being tenants of their own, not by having servers of their own.
"""

import os
import shutil
from contextlib import closing
from pathlib import Path

import pytest

pytest.register_assert_rewrite("tests.support")

from ogive_store import migrate  # noqa: E402
from ogive_store.database import Database  # noqa: E402
from ogive_store.settings import Settings  # noqa: E402
from tests.support.compose import composed  # noqa: E402
from tests.support.deployments import Deployment  # noqa: E402
from tests.support.processes import Postgres, postgres_binaries  # noqa: E402


def pytest_configure(config):
    """A diagnostic that raises fails the test, also in a server or a command that it started."""
    rule = "error:A diagnostic failed:RuntimeWarning"
    config.addinivalue_line("filterwarnings", rule)
    os.environ["PYTHONWARNINGS"] = rule


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """In a parallel run, keeps together the tests that share a server, or else a file.

    Groups start in this order. Short ones come last, so that no process waits long for the other,
    and the deployments, which have tight time limits, come once the browser is done.
    """
    turns = {"servers": 0, "engine": 1, "deployment": 2}
    for item in items:
        group = "servers" if _shares_server(item) else f"{item.path.parent.name}.{item.path.stem}"
        item.add_marker(pytest.mark.xdist_group(group))

    def turn(item):
        folder = item.path.relative_to(Path(__file__).parent).parts[0]
        return turns.get("servers" if _shares_server(item) else folder, len(turns))

    items.sort(key=turn)


def _shares_server(item):
    return {"embedded", "cluster", "deployment"} & set(item.fixturenames)


@pytest.fixture(scope="session")
def needs():
    """`needs(name, found)` skips a test whose program is missing. In CI that is a failure."""

    def check(name, found):
        if not found:
            give_up = pytest.fail if os.environ.get("CI") == "true" else pytest.skip
            give_up(f"{name} is not installed")
        return found

    return check


@pytest.fixture(scope="session")
def postgres(needs):
    needs("Postgres", postgres_binaries())
    with closing(Postgres()) as server:
        yield server


@pytest.fixture(scope="session")
def redis_installed(needs):
    needs("Redis", shutil.which("redis-server"))


@pytest.fixture(params=["sqlite", "postgres"])
def settings(request, tmp_path):
    """Settings that name an empty database, of each kind in turn."""
    on_postgres = request.param == "postgres"
    url = request.getfixturevalue("postgres").new_database() if on_postgres else None
    return Settings(data_dir=tmp_path, database_url=url, broker_url=None)


@pytest.fixture
def database(settings):
    """That database, migrated."""
    with closing(Database(settings)) as database:
        migrate.upgrade(database)
        yield database


@pytest.fixture(scope="session")
def embedded(tmp_path_factory):
    """`ogive serve` on SQLite. It needs keys. Its log, with exceptions' text, is in its folder."""
    folder = tmp_path_factory.mktemp("embedded")
    with Deployment(folder, log_level="debug", workers=2) as deployment:
        deployment.serve().wait_until_ready()
        deployment.new_tenant()
        yield deployment


@pytest.fixture(scope="session")
def cluster(tmp_path_factory, postgres, redis_installed):
    """An API and a Celery worker on Postgres and Redis, as docker-compose.yml starts them."""
    with composed(tmp_path_factory.mktemp("cluster"), postgres) as deployment:
        yield deployment


@pytest.fixture(params=["embedded", "cluster"])
def deployment(request):
    """Each of the two set-ups in turn."""
    return request.getfixturevalue(request.param)


@pytest.fixture
def api(embedded):
    """A client of the embedded server, as a new tenant."""
    return embedded.new_tenant()


@pytest.fixture
def each_api(deployment):
    """A client of each of the two set-ups in turn, as a new tenant."""
    return deployment.new_tenant()
