"""Freezes a database as this version writes it, with the answers that the API gives from it.

When releasing a new migration, run `python -m tests.store.snapshot` and commit the new file. It
must never change: it stands for the databases that users have.
"""

import base64
import json
import tempfile
from pathlib import Path

import sqlalchemy as sa

from ogive_store import calibrations, migrate
from tests.support.belongings import ROUTES, ROWS, stock
from tests.support.deployments import Deployment, ok
from tests.support.samples import records

FOLDER = Path(__file__).with_name("snapshots")


def tables_in(database):
    """As they are in the database, whatever the code now declares."""
    metadata = sa.MetaData()
    metadata.reflect(database.engine, only=lambda name, _: name != "alembic_version")
    return metadata.sorted_tables


def restore(database, rows):
    for table in tables_in(database):
        binary = [column.name for column in table.c if column.type.python_type is bytes]
        for row in rows[table.name]:
            decoded = {name: row[name] and base64.b64decode(row[name]) for name in binary}
            with database.write() as connection:
                connection.execute(table.insert(), row | decoded)


def take(deployment):
    server = deployment.serve().wait_until_ready()
    api = deployment.new_tenant()
    ids = stock(api)
    paths = [
        path.format_map(ids)
        for method, path in ROUTES
        if method == "GET" and path.startswith("/v1/") and path != "/v1/jobs"
    ]
    for request in (
        {"model": {"type": "rasch"}, "records": records(ROWS)},
        {"model": {"type": "rasch-mixture", "classes": 2}, "responses": ROWS},
        {"model": {"type": "rasch"}, "responses": [[1, 9], [0, 1]]},
    ):
        paths.append(f"/v1/jobs/{api.ended(api.submit(**request))['id']}")
    responses = {path: api.get(path) for path in paths}
    answers = {
        path: ok(response) if response.headers["content-type"] == "application/json" else None
        for path, response in responses.items()
    }
    server.stop()

    order = calibrations.CalibrationOrder(model={"type": "2pl"})
    database = deployment.database
    queued = calibrations.submit(
        database, deployment.settings, api.tenant, order, ids["dataset_id"]
    )
    with database.read() as connection:
        rows = {
            table.name: [row._asdict() for row in connection.execute(table.select())]
            for table in tables_in(database)
        }
    # The key opens nothing but this snapshot.
    return {"key": api.key, "ids": ids, "queued": queued.id, "answers": answers, "rows": rows}


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder, Deployment(Path(folder)) as deployment:
        text = json.dumps(take(deployment), default=lambda data: base64.b64encode(data).decode())
    (FOLDER / f"{migrate.revisions()[-1]}.json").write_text(text + "\n")
