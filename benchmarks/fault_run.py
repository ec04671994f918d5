"""Pushes jobs through real processes while breaking them, then checks that nothing was lost.

    python -m benchmarks.fault_run [--jobs 1000] [--rounds 3] [--embedded]

It needs Postgres and Redis installed, and starts its own.
"""

import argparse
import random
import signal
import tempfile
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, suppress
from pathlib import Path

import httpx
import redis
import sqlalchemy as sa

from ogive_store import tables
from ogive_store.attempts import MAX_CRASHES
from ogive_worker.broker import Publisher
from tests.support import faulty_ogive as seeds
from tests.support.deployments import Deployment, ok
from tests.support.processes import Postgres, Redis, eventually, lives
from tests.support.samples import matrix

LEASE = 3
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
        self.answers = Counter()
        self.quiet = [self.outcome(self.api.run(**request)["id"]) for request in REQUESTS]

    def send(self, method, path, **options):
        """Tries the API processes until one gives an answer other than 503."""

        def attempt():
            url = self.random.choice(self.deployment.servers).url + path
            with suppress(httpx.TransportError):
                response = self.api.request(method, url, **options)
                self.answers[response.status_code] += 1
                return response.status_code != 503 and response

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
        with ThreadPoolExecutor(8) as clients:
            for turn, fault in enumerate(faults):
                numbers = range(turn * n_jobs // len(faults), (turn + 1) * n_jobs // len(faults))
                fault(self, lambda share=numbers: self._start(clients, share))
                for client in self._pushing:
                    client.result()

    def _start(self, clients, numbers):
        def paced(number):
            time.sleep(self.random.uniform(0, 0.6))
            self.push_one(number)

        self._pushing = [clients.submit(paced, number) for number in numbers]
        time.sleep(0.3)

    def job_in_flight(self):
        """A job that is running and will not end by itself, and the id of its process."""
        self.accepted[job_id := self.submit(seed=seeds.FIRST_ATTEMPT_LASTS)] = 0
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
        assert set(self.answers) <= {200, 202, 409, 503}
        return {
            **statuses,
            "started more than once": sum(job["attempts"] > 1 for job in jobs),
            "cancellations that came too late": list(self.cancels.values()).count(False),
            "answers of 503": self.answers[503],
        }

    def ended(self, job_id):
        return eventually(lambda: (job := self.job(job_id))["finished_at"] and job, 300)

    def verify_job(self, job_id, index):
        job = self.ended(job_id)
        if self.cancels.get(job_id):
            assert (job["status"], job["result"]) == ("cancelled", None)
        elif job["status"] == "failed":
            assert sum(pid in self.harmed for pid in self.starts(job_id)) >= MAX_CRASHES, job
        else:
            assert self.outcome(job_id) == self.quiet[index], job_id
        return job


def kill_worker(run, start_pushing):
    """On the embedded set-up this is the whole service."""
    worker = run.worker_of(run.job_in_flight()[1])
    start_pushing()
    run.harmed.update(worker.kill())
    worker.start()


def kill_only_the_parent(run, start_pushing):
    worker = run.worker_of(run.job_in_flight()[1])
    children = worker.family()[1:]
    run.harmed.update(child.pid for child in children)
    start_pushing()
    worker.stop(signal.SIGKILL)
    eventually(lambda: not any(map(lives, children)))
    worker.start()


def stop_worker_past_its_lease(run, start_pushing):
    job_id, pid = run.job_in_flight()
    worker = run.worker_of(pid)
    start_pushing()
    run.harmed.update(worker.signal_all(signal.SIGSTOP))
    eventually(lambda: run.job(job_id)["attempts"] > 1, 300)
    worker.signal_all(signal.SIGCONT)


def deploy_worker(run, start_pushing):
    job_id, pid = run.job_in_flight()
    worker = run.worker_of(pid)
    start_pushing()
    worker.stop()
    assert job_id in [event["job"] for event in worker.events("job_handed_back")]
    worker.start()


def kill_api(run, start_pushing):
    server = run.random.choice(run.deployment.servers)
    start_pushing()
    server.kill()
    server.start()


def kill_redis(run, start_pushing):
    run.redis.kill()
    start_pushing()
    run.accepted[run.submit()] = 0
    time.sleep(1)
    run.redis.start()


def flush_redis(run, start_pushing):
    start_pushing()
    with redis.Redis.from_url(run.redis.url) as client:
        for _ in range(50):
            client.flushall()
            time.sleep(0.02)


def freeze_redis(run, start_pushing):
    run.redis.signal_all(signal.SIGSTOP)
    start_pushing()
    run.accepted[run.submit()] = 0
    time.sleep(LEASE)
    run.redis.signal_all(signal.SIGCONT)


def duplicate_messages(run, start_pushing):
    start_pushing()
    publisher = Publisher(run.deployment.settings)
    for _ in range(100):
        publisher.wake()


def restart_postgres(run, start_pushing):
    start_pushing()
    run.postgres.crash()
    for server in run.deployment.servers:
        with suppress(httpx.TransportError):
            assert run.api.get(f"{server.url}/v1/jobs").status_code == 503
    time.sleep(LEASE + 1)
    run.postgres.start()


EMBEDDED_FAULTS = [kill_worker, kill_only_the_parent, deploy_worker]
FAULTS = [
    stop_worker_past_its_lease,
    kill_worker,
    duplicate_messages,
    kill_api,
    flush_redis,
    restart_postgres,
    freeze_redis,
    deploy_worker,
    kill_redis,
    kill_only_the_parent,
]


def fault_run(folder, n_jobs, faults, *, poison=tuple(POISON), embedded=False, workers=2):
    with ExitStack() as stack:
        settings = {**SETTINGS, "workers": workers}
        postgres = broker = None
        if not embedded:
            postgres = stack.enter_context(closing(Postgres()))
            broker = stack.enter_context(closing(Redis(folder)))
            settings |= {"database_url": postgres.new_database(), "broker_url": broker.url}
        deployment = stack.enter_context(Deployment(folder, seeds.PROGRAM, **settings))
        deployment.migrate()
        deployment.serve()
        if not embedded:
            deployment.serve(), deployment.work(), deployment.work()
        for server in deployment.servers:
            server.wait_until_ready()

        run = FaultRun(deployment)
        run.postgres, run.redis = postgres, broker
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
