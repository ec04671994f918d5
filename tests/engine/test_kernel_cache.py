"""Compiled kernels are used again only by the same engine on the same processor."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import ogive_engine

CALLER = """
from ogive_engine.callee import factor
from ogive_engine.compiled import kernel

@kernel
def scaled(x):
    return factor() * x
"""
CALLEE = "from ogive_engine.compiled import inline\n@inline\ndef factor(): return {}\n"
SCRIPT = "from ogive_engine.caller import scaled; print(scaled(7), len(scaled.stats.cache_hits))"


def test_an_upgrade_that_changes_only_a_callee_is_compiled_again(tmp_path):
    def run(**variables):
        """The answer, and whether it came from the cache."""
        env = os.environ | {"NUMBA_CACHE_DIR": "", "PYTHONPATH": str(tmp_path)} | variables
        printed = subprocess.check_output([sys.executable, "-B", "-c", SCRIPT], env=env)
        return tuple(map(int, printed.split()))

    engine, source = tmp_path / "ogive_engine", Path(ogive_engine.__file__).parent
    shutil.copytree(source, engine, ignore=shutil.ignore_patterns("__pycache__"))
    (engine / "caller.py").write_text(CALLER)
    (engine / "callee.py").write_text(CALLEE.format(2))
    assert run() == (14, False)
    assert run(NUMBA_CPU_NAME="generic") == (14, False)
    assert run() == (14, True)
    assert len(list(engine.rglob("caller.*.nbi"))) == 2

    # A caller can be compiled around a callee that was only loaded.
    for file in engine.rglob("caller.*.nb[ic]"):
        file.unlink()
    assert run() == (14, False)

    (engine / "callee.py").write_text(CALLEE.format(3))
    assert run() == (21, False)
    assert len(list(engine.rglob("caller.*.nbi"))) == 1
