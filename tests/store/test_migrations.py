"""Stored data keeps opening."""

import json
from contextlib import closing

import pytest
import sqlalchemy as sa
from alembic.autogenerate import compare_metadata
from alembic.runtime.migration import MigrationContext

from ogive_store import migrate, tables
from ogive_store.database import Database
from ogive_store.errors import Conflict, StorageFault
from tests.store import snapshot
from tests.support.belongings import ROWS
from tests.support.deployments import ok, without_workers
from tests.support.jobs import run_here
from tests.support.samples import records


def test_the_migrations_yield_the_declared_schema(database):
    with database.read() as connection:
        assert compare_metadata(MigrationContext.configure(connection), tables.metadata) == []
        # Alembic does not compare primary keys.
        for table in tables.metadata.sorted_tables:
            found = sa.inspect(connection).get_pk_constraint(table.name)["constrained_columns"]
            assert found == table.primary_key.columns.keys()


def contains(new, old):
    """Answers may gain fields, and must otherwise stay."""
    if isinstance(old, dict):
        return all(name in new and contains(new[name], value) for name, value in old.items())
    if isinstance(old, list):
        return len(new) == len(old) and all(map(contains, new, old))
    return new == old


@pytest.mark.parametrize("revision", sorted(path.stem for path in snapshot.FOLDER.glob("*.json")))
def test_a_database_of_each_released_revision_upgrades_and_reads_back(settings, revision):
    frozen = json.loads((snapshot.FOLDER / f"{revision}.json").read_text())
    with closing(Database(settings)) as database:
        migrate.upgrade(database, revision)
        snapshot.restore(database, frozen["rows"])
        migrate.upgrade(database)

        with without_workers(database, settings, frozen["key"]) as api:
            for path, answer in frozen["answers"].items():
                response = api.get(path)
                assert response.status_code == 200, (path, response.text)
                assert answer is None or contains(response.json(), answer), path

            # The old result still scores, and the old queued job still runs.
            job = f"/v1/jobs/{frozen['ids']['job_id']}"
            scored = ok(api.post(f"{job}/scores", json={"records": records(ROWS[:1])}))["persons"]
            stored = frozen["answers"][f"{job}/persons"]["persons"]
            assert scored[0]["ability"] == pytest.approx(stored[0]["ability"], abs=1e-3)
            run_here(database, settings)
            again = ok(api.get(f"/v1/jobs/{frozen['queued']}"))["result"]
            assert again["n_responses"] == frozen["answers"][job]["result"]["n_responses"]

            # A bank's scale is read only to score and to recalibrate.
            if name := frozen["ids"].get("name"):
                bank = f"/v1/banks/{name}"
                scored = ok(api.post(f"{bank}/scores", json={"persons": ["p0"], "version": 1}))
                assert scored["persons"][0]["ability"] is not None
                learner = ok(api.get(f"{bank}/persons/p0"))
                assert [one["score"] for one in learner["responses"]] == list(ROWS[0])
                assert learner["ability"] == pytest.approx(scored["persons"][0]["ability"], abs=0.2)
                assert ok(api.post(f"{bank}/next-items", json={"person": "new"}))["items"]
                ok(api.patch(bank, json={"whole_versions": 1}))
                run = ok(api.post(f"{bank}/recalibrations"), 202)
                run_here(database, settings)
                assert ok(api.get(f"/v1/jobs/{run['id']}"))["result"]["version"] == 2
                # What a release has stored is never slimmed.
                ok(api.post(f"{bank}/versions/2/publish"))
                ok(api.post(f"{bank}/recalibrations"), 202)
                run_here(database, settings)
                assert not ok(api.get(f"{bank}/versions/1"))["slim"]


def test_a_database_from_a_newer_version_is_left_alone(database):
    with database.write() as connection:
        connection.exec_driver_sql("UPDATE alembic_version SET version_num = '9999'")
    for step in (migrate.prepare, migrate.upgrade):
        with pytest.raises(Conflict, match="newer version"):
            step(database)


def test_a_failed_migration_changes_nothing(settings):
    with closing(Database(settings)) as database:
        with database.write() as connection:
            connection.exec_driver_sql("CREATE TABLE results (in_the_way INTEGER)")
        with pytest.raises((sa.exc.DBAPIError, StorageFault)):
            migrate.upgrade(database)
        assert sa.inspect(database.engine).get_table_names() == ["results"]
