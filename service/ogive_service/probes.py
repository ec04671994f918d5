"""Health and metrics. They need no key, and name no tenant."""

import shutil
import tempfile
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import accumulate, product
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
from ogive_service.problems import HttpProblem
from ogive_service.routing import new_router
from ogive_service.services import Running
from ogive_service.turns import promptly
from ogive_store import calibrations, totals
from ogive_store.banks import catalog, versions
from ogive_store.database import Database
from ogive_store.errors import StorageFull, temporary_folder_full
from ogive_store.jobs import Queue
from ogive_store.settings import MIB

router = new_router(tag="probes")


class Health(BaseModel):
    status: Literal["ok"] = "ok"


@router.get("/health/live")
async def live() -> Health:
    """The process answers."""
    return Health()


@router.get("/health/ready")
async def ready(running: Running) -> Health:
    """Data can be stored too. The broker need not answer: jobs are accepted without it."""

    def ask() -> None:
        running.database.require_ready()
        if shutil.disk_usage(tempfile.gettempdir()).free < MIB:
            raise temporary_folder_full()

    try:
        await promptly(ready, ask)
    except StorageFull as full:
        raise HttpProblem(503, full.code, full.message) from None
    return Health()


@router.get("/metrics", response_class=PlainTextResponse)
async def metrics(running: Running) -> Response:
    """Prometheus metrics."""
    text = await promptly(metrics, lambda: generate_latest(_Metrics(running.database)))
    return Response(text, 200, None, CONTENT_TYPE_PLAIN_0_0_4)


@dataclass
class _Metrics:
    """Figures about jobs come from the database, so every API process reports the same."""

    database: Database

    def collect(self) -> Iterator[Metric]:
        with self.database.read() as connection:
            yield from _queues(connection)
            yield from _outcomes(connection)
            yield from _banks(connection)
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
    # A counter that first appears at 1 shows no increase, so no alert would see the first failure.
    kinds, endings = (calibrations.KIND, catalog.JOB_KIND), ("succeeded", "failed", "cancelled")
    for outcome in product(kinds, endings):
        counts[outcome] = [0] * len(totals.BUCKETS)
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


def _banks(connection: sa.Connection) -> list[Metric]:
    """By the bank's `id`, since a name would tell of its tenant."""
    age = GaugeMetricFamily(
        "ogive_bank_published_version_age_seconds", "Time since it was made.", labels=["bank"]
    )
    loss = GaugeMetricFamily(
        "ogive_bank_log_loss",
        "Of the last published version that has met later answers.",
        labels=["bank"],
    )
    for bank, seconds, log_loss in versions.all_published(connection):
        age.add_metric([bank], seconds)
        if log_loss is not None:
            loss.add_metric([bank], log_loss)
    return [age, loss]
