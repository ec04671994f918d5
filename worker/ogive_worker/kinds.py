"""What each kind of job does."""

from collections.abc import Callable
from typing import Any

import ogive_engine
from ogive_engine.progress import Progress
from ogive_engine.schema.models import without_stored_default
from ogive_store import calibrations, datasets, results
from ogive_store.attempts import Attempt, Save
from ogive_store.banks import catalog
from ogive_store.database import Database
from ogive_worker.recalibration import recalibrate_bank

# A handler only reads and computes, since it may be run again. It returns what is to be written.
Handler = Callable[[Database, Attempt, Progress], Save]


def calibrate_dataset(database: Database, attempt: Attempt, progress: Progress) -> Save:
    job = attempt.job
    assert job.dataset_id is not None
    order = calibrations.CalibrationOrder.model_validate_json(attempt.request)
    with database.snapshot() as connection:
        dataset = datasets.load(connection, job.tenant, job.dataset_id)
    options: dict[str, Any] = dict(order, model=without_stored_default(order.model))
    result = ogive_engine.calibrate(dataset, **options, progress=progress)
    progress("storing", 0)
    return results.saver(job, result)


HANDLERS: dict[str, Handler] = {
    calibrations.KIND: calibrate_dataset,
    catalog.JOB_KIND: recalibrate_bank,
}
