"""Runs one job. The embedded pool and Celery both come here."""

import gc
import logging
from functools import partial

from polars.exceptions import PanicException

from ogive_engine.errors import InputError
from ogive_store import attempts
from ogive_store.attempts import Attempt
from ogive_store.database import Database
from ogive_store.errors import Refusal, StorageFault
from ogive_store.faults import UNAVAILABLE
from ogive_store.formats import check_format
from ogive_store.logs import log
from ogive_store.settings import Settings
from ogive_worker.heartbeat import Heartbeat, Stopped, out_of_memory
from ogive_worker.kinds import HANDLERS


def load_kernels(database: Database, settings: Settings) -> None:
    """Done before the first claim, so that no job's time limit pays for compiling."""
    from ogive_engine import warm_up

    if not warm_up.is_compiled():
        log("compiling", note="The first start compiles the engine. Jobs wait until that is done.")
    warm_up.warm_up()
    # What is loaded now stays, and searching it for garbage would stall a job now and then.
    gc.collect()
    gc.freeze()
    log("worker_ready")


def run_next(database: Database, settings: Settings, pool: str) -> bool:
    """False if there was no job to claim. Upkeep calls again for any that were missed."""
    try:
        attempt = attempts.claim(database, settings, pool)
    except UNAVAILABLE:
        return False
    except StorageFault as fault:
        log(fault.code, level=logging.ERROR, detail=fault.message)
        return False
    if attempt is not None:
        run_job(database, settings, attempt)
    return attempt is not None


def run_job(database: Database, settings: Settings, attempt: Attempt) -> None:
    job = attempt.job
    with Heartbeat(database, settings, attempt) as heartbeat:
        heartbeat.log("job_started", kind=job.kind, model=job.model, queue=job.queue)
        try:
            check_format(attempt.format)
            with heartbeat.enforcing_limits():
                save = HANDLERS[job.kind](database, attempt, heartbeat.progress)
            if heartbeat.insist(partial(attempts.succeed, database, attempt, save)):
                stages = heartbeat.seconds_by_stage()
                seconds = round(sum(stages.values()), 3)
                heartbeat.log("job_succeeded", seconds=seconds, stages=stages)
            else:
                heartbeat.log("job_superseded")
        except Stopped:
            heartbeat.log("job_stopped")
        except UNAVAILABLE:
            heartbeat.hand_back(job.queue)
        except (InputError, Refusal) as refusal:
            heartbeat.fail(refusal.code, refusal.message)
        except MemoryError:
            heartbeat.fail(*out_of_memory(settings))
        except (Exception, PanicException) as error:
            heartbeat.log("job_error", level=logging.ERROR, error=error)
            heartbeat.fail(
                "internal_error",
                f"Ogive failed on this job ({type(error).__name__}), through no fault of the "
                "request. The worker's log shows where, under the job's id.",
            )
