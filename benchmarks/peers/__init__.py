"""Runs other IRT programs, each in its own process and at its own defaults.

A peer counts as installed if one of the interpreters can load it. Those are `Rscript` and this
Python, and any others listed in PEER_RSCRIPTS and PEER_PYTHONS (separated as in PATH).
"""

import json
import os
import shutil
import subprocess
import sys
import tempfile
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import numpy as np

_MARGINAL = {"rasch-mml", "2pl", "3pl", "gpcm", "grm"}


@dataclass(frozen=True)
class Peer:
    language: str
    package: str
    tasks: set


PEERS = {
    "theta-irt": Peer("python", "theta", {"rasch-mml", "2pl", "3pl"}),
    "mirt (Python)": Peer("python", "mirt", _MARGINAL),
    "girth": Peer("python", "girth", {"rasch-mml", "2pl"}),
    "mirt (R)": Peer("r", "mirt", _MARGINAL),
    "TAM": Peer("r", "TAM", {"rasch-mml", "rasch-jml", "2pl", "gpcm"}),
    "psychotools": Peer("r", "psychotools", {"rasch-cml"}),
    "eRm": Peer("r", "eRm", {"rasch-cml"}),
}


@cache
def _command(name):
    peer, here = PEERS[name], Path(__file__).parent
    variable, default, probe, script = {
        "python": ("PEER_PYTHONS", sys.executable, ["-c", f"import {peer.package}"], "run.py"),
        "r": ("PEER_RSCRIPTS", "Rscript", ["-e", f"library({peer.package})"], "run.R"),
    }[peer.language]
    for program in [*os.environ.get(variable, "").split(os.pathsep), default]:
        if shutil.which(program):
            loaded = subprocess.run([program, *probe], capture_output=True)
            if loaded.returncode == 0:
                return [program, str(here / script), peer.package]
    return None


def installed_for(task):
    return [name for name, peer in PEERS.items() if task in peer.tasks and _command(name)]


def time_peer(name, task, matrix, limit):
    """The best of a few runs: `seconds`, and for the 2PL `slopes` and `intercepts`.

    None if it fails or takes longer than `limit` seconds. Loading the data is not timed.
    """
    with tempfile.TemporaryDirectory() as folder:
        data, answer = Path(folder, "scores"), Path(folder, "answer.json")
        np.asarray(matrix, np.int8).tofile(data)
        arguments = [task, str(data), str(matrix.shape[1]), str(answer)]
        with suppress(subprocess.TimeoutExpired):  # a first run may have left its answer
            subprocess.run([*_command(name), *arguments], capture_output=True, timeout=limit)
        return json.loads(answer.read_text()) if answer.exists() else None
