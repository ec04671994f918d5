"""A small file system of its own, which a test can fill."""

import shutil
import subprocess
import tempfile
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path


@contextmanager
def small_disk(megabytes):
    """Its folder, which any user may enter."""
    folder = Path(tempfile.mkdtemp(prefix="ogive-disk-"))
    try:
        mount = ["mount", "-t", "tmpfs", "-o", f"size={megabytes}m", "tmpfs", folder]
        subprocess.run(mount, check=True, capture_output=True)
        try:
            yield folder
        finally:
            subprocess.run(["umount", "--lazy", folder], check=True)
    finally:
        folder.rmdir()


@cache
def may_mount():
    """It takes root on Linux."""
    with suppress(OSError, subprocess.CalledProcessError), small_disk(1):
        return True
    return False


@contextmanager
def filled(disk):
    """As by another program, to the last byte."""
    assert disk.is_mount()
    filler = disk / "filler"
    try:
        with filler.open("wb", buffering=0) as file, suppress(OSError):
            for _ in range(shutil.disk_usage(disk).total // 2**20 + 1):
                file.write(bytes(2**20))
        yield
    finally:
        filler.unlink()
