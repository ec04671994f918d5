"""A prediction and a next item among 20,000, beside scoring, over HTTP.

python -m benchmarks.bank_requests

Scoring is that of `bank_scoring`, from a log of 30 answers. Each request is timed for learners with
10 and 10,000 answers: as it is, and right after one more of their answers was appended.
"""

import json
from itertools import count
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from benchmarks.bank_scoring import stocked, timer
from tests.support.deployments import Deployment, ok

N_ITEMS, ROUNDS, ROUNDS_OF_APPENDING = 20_000, 300, 40


def measure(deployment):
    api, random, events = deployment.new_tenant(), np.random.default_rng(0), count()
    headers = {"Authorization": f"Bearer {api.key}", "Content-Type": "application/json"}
    bank = stocked(api, N_ITEMS)[0].removesuffix("/scores")

    def append(person, n):
        records = [
            {"person": person, "item": f"q{at}", "score": int(at % 2), "event_id": next(events)}
            for at in random.choice(N_ITEMS, n, replace=False)
        ]
        ok(api.post(f"{bank}/responses", json={"records": records}))

    def timed(route, **body):
        return timer(deployment.url, "POST", f"{bank}/{route}", json.dumps(body).encode(), headers)

    timers = {("scores", "ada"): timed("scores", persons=["ada"])}
    for person in "10", "10000":
        append(person, int(person))
        record = {"person": person, "item": "q7"}
        timers["predictions", person] = timed("predictions", records=[record])
        timers["next-items", person] = timed("next-items", person=person)
    deployment.servers[0].wait_until(
        lambda: len(deployment.events("worker_ready")) == deployment.settings.workers
    )
    for seconds in timers.values():
        seconds()  # loads the version
    as_it_is = np.median([[seconds() for seconds in timers.values()] for _ in range(ROUNDS)], 0)
    rounds = []
    for _ in range(ROUNDS_OF_APPENDING):
        for (_, person), seconds in timers.items():
            append(person, 1)
            rounds.append(seconds())
    after = np.median(np.reshape(rounds, (-1, len(timers))), axis=0)
    for (route, person), *medians in zip(timers, as_it_is, after, strict=True):
        own, moved = (f"{1e3 * m:.2f} ms ({m / as_it_is[0]:.2f} times scoring)" for m in medians)
        print(f"{route}, learner {person}: {own}; after an append {moved}")


def main():
    with TemporaryDirectory() as folder, Deployment(Path(folder), workers=1) as deployment:
        deployment.serve().wait_until_ready()
        measure(deployment)


if __name__ == "__main__":
    main()
