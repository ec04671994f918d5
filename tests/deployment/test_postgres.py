"""Postgres as operators really set it up."""

import shutil
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest

from ogive_store.database import Database
from ogive_store.settings import Settings
from tests.support.belongings import stock
from tests.support.deployments import Deployment
from tests.support.processes import PgBouncer
from tests.support.samples import matrix

JOB = {"model": {"type": "rasch"}, "responses": matrix(), "diagnostics": "none"}


@pytest.fixture(scope="module")
def pooled(tmp_path_factory, postgres, needs):
    program = needs("PgBouncer", shutil.which("pgbouncer") or shutil.which("/usr/sbin/pgbouncer"))
    with closing(PgBouncer(program, postgres)) as bouncer:
        url = postgres.new_database().replace(f":{postgres.port}/", f":{bouncer.port}/")
        folder = tmp_path_factory.mktemp("pooled")
        with Deployment(folder, database_url=url, workers=1, lease_seconds=2) as deployment:
            deployment.migrate()
            deployment.serve().wait_until_ready()
            yield deployment


def test_all_works_through_pgbouncer_in_transaction_mode(pooled):
    api = pooled.new_tenant()
    stock(api)
    with ThreadPoolExecutor(4) as clients:
        assert len(list(clients.map(lambda _: api.run(**JOB), range(24)))) == 24
    assert {event["status"] for event in pooled.events("request")} <= {200, 201, 202}


def test_a_result_that_the_database_keeps_refusing_fails_its_job_and_is_logged(pooled):
    api = pooled.new_tenant()
    with pooled.database.write() as connection:
        # What `statement_timeout` does to a statement.
        connection.exec_driver_sql(
            "CREATE FUNCTION too_slow() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN "
            "PERFORM pg_cancel_backend(pg_backend_pid()); PERFORM pg_sleep(9); RETURN NEW; END';"
            "CREATE TRIGGER too_slow BEFORE INSERT ON results FOR EACH ROW "
            f"WHEN (NEW.tenant = '{api.tenant}') EXECUTE FUNCTION too_slow()"
        )
    job = api.ended(api.submit(**JOB))
    assert (job["error"]["code"], job["attempts"]) == ("database_error", 1)
    assert "QueryCanceled" in job["error"]["detail"]
    [delay] = [event for event in pooled.events("job_write_delayed") if event["job"] == job["id"]]
    assert delay["code"] == "database_error"


@pytest.mark.parametrize(("query", "seconds"), [("", "3"), ("?connect_timeout=20", "20")])
def test_the_urls_own_parameters_hold(postgres, query, seconds):
    settings = Settings(database_url=postgres.new_database() + query)
    with closing(Database(settings)) as database, database.read() as connection:
        parameters = connection.connection.driver_connection.info.get_parameters()
    assert parameters["connect_timeout"] == seconds


@pytest.mark.parametrize("encoding", ["LATIN1", "SQL_ASCII"])
def test_a_database_that_is_not_utf8_is_refused(tmp_path, postgres, encoding):
    url = postgres.new_database(options=f"ENCODING {encoding} TEMPLATE template0")
    with Deployment(tmp_path, database_url=url) as deployment:
        assert f"Error: The database's encoding is {encoding}" in deployment.ogive("migrate").stderr
