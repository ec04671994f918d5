"""The `ogive` command, except that a job with one of these seeds misbehaves before it computes."""

import ctypes
import json
import os
import signal
import sys
import time

PROGRAM = [sys.executable, __file__]

PAUSES = 9_000  # for a tenth of a second, so that faults find jobs in flight
FIRST_ATTEMPT_LASTS = 9_001  # until it is stopped
LASTS = 9_002
HANGS = 9_003
HANGS_WITH_THE_GIL = 9_004
KILLS_ITS_WORKER = 9_005
EATS_MEMORY = 9_006
RAISES = 9_007


def misbehave(seed, attempt, progress):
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
        hoard = []
        while len(hoard) < 100:
            hoard.append(b"x" * 2**25)
            time.sleep(0.01)
    if seed == RAISES:
        raise KeyError(attempt.request)


def misbehaving(handler):
    def handle(database, attempt, progress):
        misbehave(json.loads(attempt.request)["seed"], attempt, progress)
        return handler(database, attempt, progress)

    return handle


if __name__ == "__main__":
    from ogive_cli.main import app

    app()
elif __name__ == "__mp_main__":  # In a spawned process, which imports its parent's main module.
    from ogive_worker.kinds import HANDLERS

    HANDLERS["calibration"] = misbehaving(HANDLERS["calibration"])
