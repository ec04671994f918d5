"""Pushes jobs through real processes while breaking them, then checks that nothing was lost.

    python -m benchmarks.fault_run [--jobs 1000] [--rounds 3] [--embedded]

It needs Postgres and Redis installed, and starts its own. Only root can make the small disk that
it fills; for anyone else that fault is left out.
"""

import argparse
import random
import tempfile
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, suppress
from functools import partial
from pathlib import Path

import httpx
import sqlalchemy as sa

from benchmarks.bank_traffic import BankTraffic
from benchmarks.faults import EMBEDDED_FAULTS, FAULTS, LEASE, fill_the_disk
from ogive_store import tables
from ogive_store.attempts import MAX_CRASHES
from tests.support import faulty_ogive as seeds
from tests.support.deployments import Deployment, ok
from tests.support.disks import small_disk
from tests.support.processes import Postgres, Redis, eventually
from tests.support.samples import matrix

SETTINGS = {"lease_seconds": LEASE, "short_job_seconds": 10, "max_job_seconds": 10, "threads": 1}
REQUESTS = [
    {"model": {"type": model}, "responses": matrix(150, 5, seed), "seed": seeds.PAUSES}
    for seed, model in enumerate(["rasch", "2pl", "rasch", "2pl"])
]
# Jobs that cannot succeed, and the reason that each must be given.
POISON = {
    seeds.KILLS_ITS_WORKER: "worker_crashed",
    seeds.HANGS: "time_limit",
    seeds.HANGS_WITH_THE_GIL: "worker_crashed",
}


class FaultRun:
    """A client that retries as a careful one would, and remembers what it was promised."""

    def __init__(self, deployment):
        self.deployment = deployment
        self.api = deployment.new_tenant()
        self.random = random.Random(0)
        self.accepted = {}  # job id: index of its request
        self.cancels = {}  # job id: whether the cancellation was granted
        self.harmed = set()  # ids of the processes that were killed or frozen
        self.has_been_full = False
        self.answers = Counter()
        self.quiet = [self.outcome(self.api.run(**request)["id"]) for request in REQUESTS]
        self.bank = BankTraffic(self)

    def send(self, method, path, **options):
        """Tries the API processes until one gives an answer other than 503 or 507."""

        def attempt():
            url = self.random.choice(self.deployment.servers).url + path
            with suppress(httpx.TransportError):
                response = self.api.request(method, url, **options)
                self.answers[response.status_code] += 1
                return response.status_code not in (503, 507) and response

        return eventually(attempt, 120)

    def submit(self, index=0, **changes):
        once = {"Idempotency-Key": f"{self.random.getrandbits(64):x}"}
        response = self.send("POST", "/v1/jobs", json=REQUESTS[index] | changes, headers=once)
        return ok(response, 202)["id"]

    def job(self, job_id):
        return ok(self.send("GET", f"/v1/jobs/{job_id}"))

    def outcome(self, job_id):
        return self.job(job_id)["result"], ok(self.send("GET", f"/v1/jobs/{job_id}/persons"))

    def push_one(self, number):
        index = number % len(REQUESTS)
        self.accepted[job_id := self.submit(index)] = index
        if number % 8 == 0:
            # Aimed at the moment when the job ends.
            eventually(lambda: self.job(job_id)["status"] != "queued", 300)
            time.sleep(self.random.uniform(0, 0.15))
            answer = self.send("POST", f"/v1/jobs/{job_id}/cancel").status_code
            self.cancels[job_id] = {200: True, 409: False}[answer]

    def push(self, n_jobs, faults):
        """Each fault strikes while its share of the jobs is being submitted and run."""
        with ThreadPoolExecutor(1 + 8) as clients:
            platform = clients.submit(self.bank.flow)
            try:
                for turn, fault in enumerate(faults):
                    first, stop = (at * n_jobs // len(faults) for at in (turn, turn + 1))
                    fault(self, partial(self._start, clients, range(first, stop)))
                    for client in self._pushing:
                        client.result()
            finally:
                self.bank.done.set()
            platform.result()

    def _start(self, clients, numbers):
        def paced(number):
            time.sleep(self.random.uniform(0, 0.6))
            self.push_one(number)

        self._pushing = [clients.submit(paced, number) for number in numbers]
        time.sleep(0.3)

    def job_in_flight(self, seed=seeds.FIRST_ATTEMPT_LASTS):
        """A job that is running and will not end by itself, and the id of its process."""
        self.accepted[job_id := self.submit(seed=seed)] = 0
        return job_id, eventually(lambda: self.starts(job_id), 300)[0]

    def starts(self, job_id):
        started = self.deployment.events("job_started")
        return [event["pid"] for event in started if event["job"] == job_id]

    def worker_of(self, pid):
        workers = self.deployment.workers or self.deployment.servers
        return next(one for one in workers if pid in (member.pid for member in one.family()))

    def submit_poison(self, kinds):
        self.poison = {self.submit(seed=seed): POISON[seed] for seed in kinds}

    def verify(self):
        """Raises unless the promise held, and returns what happened."""
        for status in ("queued", "running", "queued"):
            listing = f"/v1/jobs?status={status}"
            eventually(lambda path=listing: not ok(self.send("GET", path))["jobs"], 300)
        for job_id, code in self.poison.items():
            assert self.ended(job_id)["error"]["code"] == code
        jobs = [self.verify_job(job_id, index) for job_id, index in self.accepted.items()]
        jobs += (recalibrations := self.bank.verify())
        statuses = Counter(job["status"] for job in jobs)

        # No retry made a second job, no job has a second result or ending, and no other has one.
        count = sa.select(sa.func.count())
        with self.deployment.database.read() as connection:
            n_jobs = connection.scalar(count.select_from(tables.jobs))
            n_results = connection.scalar(count.select_from(tables.results))
            n_endings = connection.scalar(sa.select(sa.func.sum(tables.job_totals.c.jobs)))
        assert n_jobs == n_endings == len(jobs) + len(self.poison) + len(REQUESTS)
        assert n_results == statuses["succeeded"] + len(REQUESTS)
        successes = Counter(event["job"] for event in self.deployment.events("job_succeeded"))
        assert max(successes.values()) == 1
        assert set(self.answers) <= {200, 201, 202, 204, 409, 503, 507}
        return {
            **statuses,
            "started more than once": sum(job["attempts"] > 1 for job in jobs),
            "cancellations that came too late": list(self.cancels.values()).count(False),
            "of the jobs were recalibrations": len(recalibrations),
            "erasures": len(self.bank.erased),
            "answers of 503": self.answers[503],
            "answers of 507": self.answers[507],
        }

    def ended(self, job_id):
        return eventually(lambda: (job := self.job(job_id))["finished_at"] and job, 300)

    def verify_job(self, job_id, index):
        job = self.ended(job_id)
        if self.cancels.get(job_id):
            assert (job["status"], job["result"]) == ("cancelled", None)
        elif job["status"] == "failed":
            self.verify_failure(job)
        else:
            assert self.outcome(job_id) == self.quiet[index], job_id
        return job

    def verify_failure(self, job):
        if job["error"]["code"] == "database_full":
            assert self.has_been_full
        else:
            assert sum(pid in self.harmed for pid in self.starts(job["id"])) >= MAX_CRASHES, job


def fault_run(folder, n_jobs, faults, *, poison=tuple(POISON), embedded=False, workers=2):
    with ExitStack() as stack:
        settings = {**SETTINGS, "workers": workers}
        postgres = broker = None
        disk = stack.enter_context(small_disk(256)) if fill_the_disk in faults else None
        settings["data_dir"] = (disk or folder) / "data"
        if not embedded:
            postgres = stack.enter_context(closing(Postgres()))
            broker = stack.enter_context(closing(Redis(folder)))
            url = (
                stack.enter_context(postgres.database_on(disk)) if disk else postgres.new_database()
            )
            settings |= {"database_url": url, "broker_url": broker.url}
        deployment = stack.enter_context(Deployment(folder, seeds.PROGRAM, **settings))
        deployment.migrate()
        deployment.serve()
        if not embedded:
            deployment.serve(), deployment.work(), deployment.work()
        for server in deployment.servers:
            server.wait_until_ready()

        run = FaultRun(deployment)
        run.postgres, run.redis, run.disk = postgres, broker, disk
        run.submit_poison(poison)
        run.push(n_jobs, faults)
        return run.verify()


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--jobs", type=int, default=1_000)
    parser.add_argument("--rounds", type=int, default=3, help="how often each fault strikes")
    parser.add_argument("--embedded", action="store_true", help="one `ogive serve` on SQLite")
    options = parser.parse_args()
    chosen = (EMBEDDED_FAULTS if options.embedded else FAULTS) * options.rounds
    logs = Path(tempfile.mkdtemp(prefix="ogive-fault-run-"))
    print(f"{options.jobs:,} jobs, {len(chosen)} faults. The logs stay in {logs}.", flush=True)
    for name, number in fault_run(logs, options.jobs, chosen, embedded=options.embedded).items():
        print(f"{number:6,} {name}")
