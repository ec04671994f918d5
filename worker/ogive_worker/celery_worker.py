"""`ogive worker`: a Celery worker whose processes claim and run jobs."""

import logging
import os
import signal
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

import psutil
from celery import bootsteps, shared_task, signals

from ogive_store import attempts
from ogive_store.database import Database, new_id
from ogive_store.faults import DATABASE_FAILURES
from ogive_store.logs import configure_logs, log
from ogive_store.settings import Settings
from ogive_worker.broker import TASK, celery_app
from ogive_worker.child import NICENESS, CallFailed, Child, let_children_reuse_memory
from ogive_worker.run import load_kernels, run_next


def work(database: Database, settings: Settings, alive_file: Path | None = None) -> None:
    pool = new_id()
    app = celery_app(
        settings,
        ogive_pool=pool,
        imports=[__name__],
        broker_connection_max_retries=None,
        broker_connection_retry_on_startup=True,
        broker_transport_options={"socket_timeout": 10, "socket_keepalive": True},
        # Messages are acknowledged early, as by default: leases recover jobs, not redelivery.
        worker_disable_prefetch=True,
        worker_enable_remote_control=False,
        worker_pool_start_method="spawn",
        worker_proc_alive_timeout=600,
        worker_redirect_stdouts=False,
    )

    def shut_down(*_: object) -> None:
        # Celery's warm shutdown would wait for running jobs, which may take hours.
        children = psutil.Process().children()
        for child in children:
            with suppress(psutil.NoSuchProcess):
                child.kill()
        psutil.wait_procs(children, timeout=5)
        with suppress(*DATABASE_FAILURES):
            attempts.hand_back_all(database, pool)
        log("worker_stopped")
        os._exit(0)

    class Worker(app.Worker):  # type: ignore[name-defined, misc]
        def install_platform_tweaks(self, worker: Any) -> None:
            for stop in (signal.SIGTERM, signal.SIGINT):
                signal.signal(stop, shut_down)

    if alive_file:
        app.steps["consumer"].add(_touching(alive_file, settings.beat_seconds))
    # A process of billiard's would warn, in plain text, of what it cleans up after a shutdown.
    rules = os.environ.get("PYTHONWARNINGS", "")
    os.environ["PYTHONWARNINGS"] = f"{rules},ignore:semaphore_tracker".lstrip(",")
    _compile_once(settings)
    let_children_reuse_memory()
    worker = Worker(
        concurrency=settings.workers,
        quiet=True,
        # With these on, workers have stalled after a restart of Redis.
        without_gossip=True,
        without_mingle=True,
        without_heartbeat=True,
    )
    worker.start()
    raise SystemExit(worker.exitcode)


def _touching(file: Path, seconds: float) -> type[bootsteps.StartStopStep]:
    """Keeps the file fresh for as long as the worker listens to the broker."""

    class Touching(bootsteps.StartStopStep):
        requires = ("celery.worker.consumer.tasks:Tasks",)
        _repeating: Any = None

        def start(self, parent: Any) -> None:
            self._repeating = parent.timer.call_repeatedly(seconds, file.touch)

        def stop(self, parent: Any) -> None:
            if self._repeating:
                self._repeating.cancel()

    return Touching


def _compile_once(settings: Settings) -> None:
    """On a first start, or else each process of the pool would."""
    from ogive_engine.warm_up import is_compiled

    if not is_compiled():
        compiler = Child(settings)
        with suppress(CallFailed):
            compiler.call(load_kernels)
        compiler.kill()


@cache
def _process_state() -> tuple[Database, Settings]:
    settings = Settings()
    return Database(settings), settings


@signals.setup_logging.connect
def _use_our_logs(**_: object) -> None:
    configure_logs(Settings())
    # billiard's logger, which writes plain text if it is left to itself.
    logging.getLogger("multiprocessing").handlers = logging.root.handlers


@signals.worker_process_init.connect
def _start_process(**_: object) -> None:
    os.nice(NICENESS)
    load_kernels(*_process_state())


@shared_task(name=TASK, bind=True)
def run_next_job(task: Any) -> None:
    run_next(*_process_state(), task.app.conf.ogive_pool)
