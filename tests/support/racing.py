"""Upkeep in processes of its own, which all act at the same moment."""

from concurrent.futures import ProcessPoolExecutor
from contextlib import closing
from multiprocessing import get_context

from ogive_store.banks import catalog
from ogive_store.banks.recalibrations import start_due_runs
from ogive_store.database import Database


def racers(n):
    context = get_context("spawn")
    return ProcessPoolExecutor(n, context, initializer=_in_step, initargs=[context.Barrier(n)])


def follow_schedules(settings, now):
    with closing(Database(settings)) as database:
        start_due_runs(database, settings, now)


def _in_step(barrier):
    """No process takes a bank until all have seen that it is due."""
    due = catalog.due

    def due_for_all(*arguments):
        found = due(*arguments)
        barrier.wait(60)
        return found

    catalog.due = due_for_all
