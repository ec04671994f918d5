"""The `ogive` command, except that a job with one of these seeds misbehaves before it computes."""

import ctypes
import json
import os
import signal
import sys
import time
from pathlib import Path

PROGRAM = [sys.executable, __file__]

PAUSES = 9_000  # for a tenth of a second, so that faults find jobs in flight
FIRST_ATTEMPT_LASTS = 9_001  # until it is stopped
LASTS = 9_002
HANGS = 9_003
HANGS_WITH_THE_GIL = 9_004
KILLS_ITS_WORKER = 9_005
EATS_MEMORY = 9_006
RAISES = 9_007
FREEZES_IN_A_WRITE = 9_008  # at its first attempt
# These misbehave when they are submitted, if that is in another process than the API's.
STALLS_ITS_REQUEST = 9_009  # until there is a file named go-on
REQUEST_EATS_MEMORY = 9_010
FREEZES_ITS_REQUEST = 9_011
REQUEST_HOLDS_MEMORY = 9_012  # 400 MiB, until there is a file named let-go


def misbehave(seed, database, attempt, progress):
    if seed == FREEZES_IN_A_WRITE and attempt.job.attempt == 1:
        with database.write():
            os.kill(os.getpid(), signal.SIGSTOP)
    if seed == PAUSES:
        time.sleep(0.1)
    while seed == LASTS or (seed == FIRST_ATTEMPT_LASTS and attempt.job.attempt == 1):
        progress("dawdling", 0.5)
        time.sleep(0.02)
    if seed == HANGS:
        time.sleep(3_600)
    if seed == HANGS_WITH_THE_GIL:
        ctypes.PyDLL(None).sleep(3_600)
    if seed == KILLS_ITS_WORKER:
        os.kill(os.getpid(), signal.SIGKILL)
    if seed == EATS_MEMORY:
        eat_memory()
    if seed == RAISES:
        raise KeyError(attempt.request)


def do_nothing(*_):
    pass


def pause(sign, until):
    Path(f"{sign}-{os.getpid()}").touch()
    while not Path(until).exists():
        time.sleep(0.02)


def eat_memory(*_):
    hoard = []
    while len(hoard) < 100:
        hoard.append(b"x" * 2**25)
        time.sleep(0.01)


def submitting_badly(submit):
    def submit_badly(database, settings, tenant, order, *rest):
        if order.seed == STALLS_ITS_REQUEST:
            pause("stalled", until="go-on")
            raise InputError("stalled", "Nothing is stored.")
        if order.seed == REQUEST_HOLDS_MEMORY:
            _hoard = b"x" * 400 * 2**20
            pause("holding", until="let-go")
        if order.seed == REQUEST_EATS_MEMORY:
            eat_memory()
        if order.seed == FREEZES_ITS_REQUEST:
            os.kill(os.getpid(), signal.SIGSTOP)
        return submit(database, settings, tenant, order, *rest)

    return submit_badly


def misbehaving(handler):
    def handle(database, attempt, progress):
        misbehave(json.loads(attempt.request)["seed"], database, attempt, progress)
        return handler(database, attempt, progress)

    return handle


if __name__ == "__main__":
    from ogive_cli.main import app

    app()
elif __name__ == "__mp_main__":  # In a spawned process, which imports its parent's main module.
    from ogive_engine.errors import InputError
    from ogive_store import calibrations
    from ogive_worker.kinds import HANDLERS

    calibrations.submit = submitting_badly(calibrations.submit)
    HANDLERS["calibration"] = misbehaving(HANDLERS["calibration"])
