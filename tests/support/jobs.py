"""Runs a job in the test's own process."""

from ogive_worker.run import run_next


def run_here(database, settings):
    """To its end. A worker compiles before it claims, but here the job may have to, and under the
    short queue's limit it would then be handed back, or its process ended."""
    patient = settings.model_copy(update={"short_job_seconds": settings.max_job_seconds})
    assert run_next(database, patient, "pool")
