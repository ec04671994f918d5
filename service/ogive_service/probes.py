"""Health and metrics. They need no key, and name no tenant."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import accumulate
from typing import Literal, get_args

import sqlalchemy as sa
from fastapi import Response
from fastapi.responses import PlainTextResponse
from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4, PROCESS_COLLECTOR, generate_latest
from prometheus_client.core import (
    CounterMetricFamily,
    GaugeMetricFamily,
    HistogramMetricFamily,
    Metric,
)
from prometheus_client.utils import floatToGoString
from pydantic import BaseModel

from ogive_service.edge import REQUEST_SECONDS
from ogive_service.routing import new_router
from ogive_service.services import Running, promptly
from ogive_store import totals
from ogive_store.database import Database
from ogive_store.jobs import Queue

router = new_router(tag="probes")


class Health(BaseModel):
    status: Literal["ok"] = "ok"


@router.get("/health/live")
async def live() -> Health:
    """The process answers."""
    return Health()


@router.get("/health/ready")
async def ready(running: Running) -> Health:
    """The database answers too. The broker need not: jobs are accepted without it."""

    def ask() -> None:
        with running.database.read() as connection:
            connection.execute(sa.select(1))

    await promptly(ask)
    return Health()


@router.get("/metrics", response_class=PlainTextResponse)
def metrics(running: Running) -> Response:
    """Prometheus metrics."""
    return Response(
        generate_latest(_Metrics(running.database)), 200, None, CONTENT_TYPE_PLAIN_0_0_4
    )


@dataclass
class _Metrics:
    """Figures about jobs come from the database, so every API process reports the same."""

    database: Database

    def collect(self) -> Iterator[Metric]:
        with self.database.read() as connection:
            yield from _queues(connection)
            yield from _outcomes(connection)
        yield from REQUEST_SECONDS.collect()
        yield from PROCESS_COLLECTOR.collect()


def _queues(connection: sa.Connection) -> list[Metric]:
    depth = GaugeMetricFamily("ogive_jobs_queued", "Jobs that wait.", labels=["queue"])
    running = GaugeMetricFamily("ogive_jobs_running", "Jobs that run.", labels=["queue"])
    oldest = GaugeMetricFamily(
        "ogive_oldest_queued_job_age_seconds", "Time since it was submitted.", labels=["queue"]
    )
    unfinished = totals.unfinished(connection)
    for queue in get_args(Queue):
        n_queued, age = unfinished.get(("queued", queue), (0, 0))
        depth.add_metric([queue], n_queued)
        oldest.add_metric([queue], age)
        running.add_metric([queue], unfinished.get(("running", queue), (0, 0))[0])
    return [depth, running, oldest]


def _outcomes(connection: sa.Connection) -> list[Metric]:
    counts: dict[tuple[str, str], list[int]] = defaultdict(lambda: [0] * len(totals.BUCKETS))
    seconds: dict[tuple[str, str], float] = defaultdict(float)
    for row in totals.ended(connection):
        counts[row.kind, row.status][row.bucket] = row.jobs
        seconds[row.kind, row.status] += row.seconds

    labels = ["kind", "status"]
    ended = CounterMetricFamily("ogive_jobs_finished", "Jobs that have ended.", labels=labels)
    durations = HistogramMetricFamily(
        "ogive_job_duration_seconds", "Run time of a job's last attempt.", labels=labels
    )
    for outcome, per_bucket in counts.items():
        ended.add_metric(outcome, sum(per_bucket))
        buckets = zip(map(floatToGoString, totals.BUCKETS), accumulate(per_bucket), strict=True)
        durations.add_metric(outcome, list(buckets), seconds[outcome])
    return [ended, durations]
