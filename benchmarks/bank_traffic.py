"""A platform that uses a bank throughout the fault run, and then checks what the bank holds."""

import threading
import time

from ogive_store.banks.tables import bank_persons
from tests.support.deployments import ok
from tests.support.samples import matrix, records

BANK = "/v1/banks/algebra"
MOST_ROUNDS = 2_000


class BankTraffic:
    def __init__(self, run):
        self.run, self.send = run, run.send
        self.kept, self.erased, self.job_ids = set(), set(), set()
        self.done = threading.Event()
        ok(self.send("PUT", BANK, json={"model": {"type": "rasch"}, "whole_versions": None}), 201)

    def flow(self):
        for turn in range(MOST_ROUNDS):
            new = records(matrix(20, 5, turn), f"{turn}-")
            ok(self.send("POST", f"{BANK}/responses", json={"records": new}))
            self.kept |= {record["person"] for record in new}
            once = {"Idempotency-Key": f"bank-{turn}"}
            started = self.send("POST", f"{BANK}/recalibrations", headers=once)
            if started.status_code != 409:
                self.job_ids.add(ok(started, 202)["id"])
            for person in (f"{turn}-3", f"{turn}-unknown"):
                ok(self.send("DELETE", f"{BANK}/persons/{person}"))
                self.kept.discard(person)
                self.erased.add(person)
            if self.done.is_set():
                return
            time.sleep(0.5)

    def verify(self):
        """Gives the recalibrations, once they have ended."""
        jobs = [self.run.ended(job_id) for job_id in self.job_ids]
        with self.run.deployment.database.read() as connection:
            stored = {row.id: row.n_responses for row in connection.execute(bank_persons.select())}
        assert stored == dict.fromkeys(self.kept, 5)
        bank = ok(self.send("GET", BANK))
        assert (bank["n_persons"], bank["n_responses"]) == (len(stored), 5 * len(stored))

        succeeded = [job for job in jobs if job["status"] == "succeeded"]
        versions = sorted(job["result"]["version"] for job in succeeded)
        assert versions == list(range(1, bank["n_versions"] + 1))
        for job in jobs:
            if job["status"] == "succeeded":
                page = ok(self.send("GET", f"/v1/jobs/{job['id']}/persons?limit=10000"))
                assert not self.erased & {person["id"] for person in page["persons"]}
            else:
                self.run.verify_failure(job)
        return jobs
