"""A queue of `2pl:exam` jobs, on one and on two workers of one thread each."""

import time

from benchmarks.service.steps import MODEL, calibrated, ready_service, wide_csv
from benchmarks.workloads import simulate
from tests.support.deployments import ok

N_JOBS = 30
ROUNDS = 3


def drain(api, dataset):
    """Seconds from the first submission until the last job has ended."""
    began = time.perf_counter()
    jobs = [api.submit(model=MODEL, dataset_id=dataset["id"]) for _ in range(N_JOBS)]
    for job in jobs[:-3:-1]:  # either of the last two may end last
        api.ended(job)
    seconds = time.perf_counter() - began
    assert {job["status"] for job in ok(api.get("/v1/jobs"))["jobs"]} == {"succeeded"}
    return seconds


def throughput(folder, seed):
    content = wide_csv(simulate("exam", "2pl", seed))
    with (
        ready_service(folder / "one", workers=1, threads=1) as one,
        ready_service(folder / "two", workers=2, threads=1) as two,
    ):
        clients = [one.new_tenant(), two.new_tenant()]
        queues = [(api, api.upload(content)) for api in clients]
        for queue in queues:
            calibrated(*queue)
        rounds = [[drain(*queue) for queue in queues] for _ in range(ROUNDS)]
    alone, paired = map(min, zip(*rounds, strict=True))
    print(
        f"{N_JOBS} jobs: one worker {alone:.2f} s, two {paired:.2f} s; ratio {alone / paired:.2f}"
    )
