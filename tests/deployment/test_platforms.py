"""Containers, and machines on which Ogive cannot run."""

import platform
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.disks import may_mount
from tests.support.processes import environment

ROOT = Path(__file__).parents[2]


def python(script, *before, **variables):
    command = [*before, sys.executable, "-c", script]
    return subprocess.run(command, env=environment() | variables, capture_output=True, text=True)


@pytest.mark.parametrize(
    ("version", "files"),
    [
        ("0::/pod/box", {"pod/cpu.max": "50000 100000", "pod/box/cpu.max": "max 100000"}),
        ("4:cpu,cpuacct:/host/box\n3:memory:/host/box", {"cpu/cpu.cfs_quota_us": "50000"}),
    ],
    ids=["version 2", "version 1"],
)
def test_threads_and_memory_follow_the_control_group(tmp_path, needs, version, files):
    """The process sees these files in place of the kernel's; no real group is touched."""
    needs("A way to mount file systems", may_mount())
    rest = {"cpu/cpu.cfs_period_us": "100000", "own": version}
    limit = "pod/box/memory.max" if version[0] == "0" else "memory/memory.limit_in_bytes"
    rest[f"{Path(limit).parent}/memory.stat"] = (
        f"file 9\n{'anon' if version[0] == '0' else 'total_rss'} {2**28}"
    )
    for name, text in (files | rest | {limit: str(2**30)}).items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(f"{text}\n")
    views = 'mount --bind "$0" /sys/fs/cgroup && mount --bind "$0/own" /proc/$$/cgroup && exec "$@"'
    script = (
        "from ogive_engine.compiled import thread_count; from ogive_store.settings import Settings;"
        "print(thread_count(), Settings().memory_mb, Settings(max_memory_mb=500).memory_mb);"
        "from ogive_engine import cgroups; print(cgroups.share_of_memory_in_use())"
    )
    done = python(script, "unshare", "--mount", "sh", "-c", views, tmp_path)
    assert done.stdout.split() == ["1", "768.0", "500.0", "0.25"], done.stderr


def test_kernels_run_with_no_writable_folder(tmp_path):
    # Not even root can make a folder where a file is.
    (blocked := tmp_path / "__pycache__").touch()
    (tmp_path / "sums.py").write_text(
        "from ogive_engine.compiled import kernel\n@kernel\ndef twice(x): return 2 * x\n"
    )
    script = f"import sys; sys.path.append({str(tmp_path)!r}); import sums; print(sums.twice(21))"
    for folder in ("", str(blocked)):
        done = python(
            script, HOME=str(blocked), XDG_CACHE_HOME=str(blocked), NUMBA_CACHE_DIR=folder
        )
        assert done.stdout == "42\n", done.stderr


WITHOUT_AVX2 = """
import importlib.util as imports, sys
folder = imports.find_spec("polars").submodule_search_locations[0]
spec = imports.spec_from_file_location("polars._cpu_check", folder + "/_cpu_check.py")
check = sys.modules[spec.name] = imports.module_from_spec(spec)
spec.loader.exec_module(check)
flags = check._read_cpu_flags() | {"avx2": False}
check._read_cpu_flags = lambda: flags
from ogive_cli.main import app
app(["calibrate", "examples/quiz.csv"])
"""


@pytest.mark.skipif(platform.machine() != "x86_64", reason="Only these have AVX2.")
def test_a_processor_without_avx2_gets_a_message_before_polars_crashes():
    done = python(WITHOUT_AVX2)
    assert (done.returncode, done.stdout) == (1, "")
    assert re.fullmatch(r"Error: .*polars\[rtcompat\].*\n", done.stderr)


@pytest.mark.parametrize(
    ("pretence", "named"),
    [
        ("sys.version_info = 3, 15, 0", "3.11 to 3.14"),
        ("sys.platform = 'darwin'; platform.machine = lambda: 'x86_64'", "Intel"),
    ],
)
def test_make_names_a_platform_that_the_pins_do_not_cover(tmp_path, needs, pretence, named):
    needs("make", shutil.which("make"))
    (tmp_path / "sitecustomize.py").write_text(f"import platform, sys; {pretence}")
    command = ["make", f"PYTHON={sys.executable}", "platform"]
    env = environment() | {"PYTHONPATH": str(tmp_path)}
    done = subprocess.run(command, cwd=ROOT, env=env, capture_output=True, text=True)
    assert done.returncode
    assert named in done.stderr.splitlines()[0]


@pytest.mark.parametrize("page", ["README.md", "docs/operation.md"])
def test_making_the_passwords_twice_keeps_them_and_other_settings(tmp_path, page):
    line = re.search(r"```sh\n([^`]*)docker compose up", (ROOT / page).read_text())[1]
    (file := tmp_path / ".env").write_text("OGIVE_WORKERS=2\n")
    seen = set()
    for _ in range(2):
        subprocess.run(line, shell=True, cwd=tmp_path, check=True)
        seen.add(file.read_text())
    [text] = seen
    assert re.fullmatch(
        r"OGIVE_WORKERS=2\s+POSTGRES_PASSWORD=\w{48}\nREDIS_PASSWORD=\w{48}\n", text
    )
