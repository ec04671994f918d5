"""The faults of the fault run. Each calls `start_pushing` when jobs should begin to arrive."""

import signal
import time
from contextlib import suppress

import httpx
import psutil
import redis

from ogive_worker.broker import Publisher
from tests.support import faulty_ogive as seeds
from tests.support.disks import filled, may_mount
from tests.support.processes import eventually, lives

LEASE = 3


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


def freeze_one_process(run, start_pushing):
    _, pid = run.job_in_flight()
    run.harmed.add(pid)
    start_pushing()
    (process := psutil.Process(pid)).suspend()
    eventually(lambda: not lives(process))


def freeze_in_a_write(run, start_pushing):
    job_id, pid = run.job_in_flight(seeds.FREEZES_IN_A_WRITE)
    run.harmed.add(pid)
    start_pushing()
    assert run.ended(job_id)["attempts"] > 1


def fill_the_disk(run, start_pushing):
    run.has_been_full = True
    table = "\n".join(f"p{run.random.randbytes(200).hex()},0,1" for _ in range(20_000))
    start_pushing()
    with filled(run.disk):
        url, file = run.deployment.url + "/v1/datasets", f"person,a,b\n{table}".encode()
        assert run.api.post(url, files={"file": file}).status_code == 507
        time.sleep(1)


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


_ON_A_SMALL_DISK = [fill_the_disk] if may_mount() else []
EMBEDDED_FAULTS = [
    *_ON_A_SMALL_DISK,
    freeze_in_a_write,
    kill_worker,
    freeze_one_process,
    kill_only_the_parent,
    deploy_worker,
]
FAULTS = [
    *_ON_A_SMALL_DISK,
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
