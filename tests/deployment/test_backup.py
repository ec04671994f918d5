"""Backing up the embedded set-up while it works, and restoring that."""

import sqlite3
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

from tests.support.deployments import Deployment, ok
from tests.support.processes import eventually
from tests.support.samples import matrix, records, wide_csv

JOB = {"model": {"type": "rasch"}, "responses": matrix()}
BANK = "/v1/banks/algebra"


def test_a_backup_taken_under_load_restores_whole(embedded, api, tmp_path):
    def load():
        for turn in range(2_000):
            if done.is_set():
                return
            api.submit(**JOB)
            batch = records(matrix(5), f"{turn}-")
            appended.append(ok(api.post(f"{BANK}/responses", json={"records": batch})))

    expected, done, appended = api.run(**JOB)["result"], threading.Event(), []
    ok(api.put(BANK, json={"model": {"type": "rasch"}}), 201)
    (tmp_path / "data").mkdir()
    copy = tmp_path / "data" / "ogive.db"
    with ThreadPoolExecutor() as pool:
        loading = pool.submit(load)
        try:
            n_before = eventually(lambda: len(appended))
            taken = embedded.ogive("backup", copy)
        finally:
            done.set()
    loading.result()
    assert (taken.returncode, taken.stderr) == (0, "")
    assert (list(copy.parent.iterdir()), copy.stat().st_mode & 0o777) == ([copy], 0o600)
    with closing(sqlite3.connect(copy)) as connection:
        assert connection.execute("PRAGMA integrity_check").fetchall() == [("ok",)]

    with Deployment(tmp_path, workers=1, lease_seconds=2) as restored:
        # In place of waiting for the leases of the jobs that ran.
        with restored.database.write() as connection:
            connection.exec_driver_sql("UPDATE jobs SET lease_ends_at = 0")
        restored.serve().wait_until_ready()
        again = restored.client(api.key)
        bank = ok(again.get(BANK))
        assert bank["n_responses"] == 6 * bank["n_persons"] >= 30 * n_before
        for job in ok(again.get("/v1/jobs?limit=1000"))["jobs"]:
            assert again.ended(ok(again.get(f"/v1/jobs/{job['id']}")))["result"] == expected


def test_a_backup_overwrites_nothing_and_invents_nothing(embedded, tmp_path):
    (earlier := tmp_path / "earlier.db").write_text("yesterday")
    assert "exists" in embedded.ogive("backup", earlier).stderr
    assert earlier.read_text() == "yesterday"
    with Deployment(tmp_path) as unused:
        assert "no database" in unused.ogive("backup", tmp_path / "new.db").stderr
        assert "no database" in unused.ogive("keys", "list").stderr


def test_an_outside_reader_stalls_no_write_and_holds_the_log_only_while_it_reads(embedded, api):
    folder = embedded.settings.data_dir
    with closing(sqlite3.connect(folder / "ogive.db", isolation_level=None)) as reader:
        reader.execute("BEGIN")
        reader.execute("SELECT * FROM keys").fetchall()
        # Waiting for the reader would take 30 seconds for each.
        api.timeout = 25
        dataset = api.upload(wide_csv(matrix()), "class-7b.csv")
        ok(api.delete(f"/v1/datasets/{dataset['id']}"), 204)
        assert b"class-7b" in (folder / "ogive.db-wal").read_bytes()
    eventually(lambda: (folder / "ogive.db-wal").stat().st_size == 0)
