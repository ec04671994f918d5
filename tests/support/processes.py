"""Throwaway Postgres, Redis and Ogive processes on loopback, for tests and benchmarks."""

import json
import os
import random
import secrets
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil
import psycopg

OGIVE = [str(Path(sys.executable).with_name("ogive"))]


def eventually(condition, seconds=60):
    """Returns the first true value of `condition()`."""
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, f"still false after {seconds} s"
        time.sleep(0.05)
    return value


def free_port():
    """Below the ports of outgoing connections, which could take it while its server restarts."""
    while True:
        port = random.SystemRandom().randrange(15_000, 32_000)
        with suppress(OSError), socket.create_server(("127.0.0.1", port)):
            return port


def listens(port):
    with suppress(OSError), socket.create_connection(("127.0.0.1", port), timeout=1):
        return True
    return False


def lives(process):
    with suppress(psutil.NoSuchProcess):
        return process.status() != psutil.STATUS_ZOMBIE


def environment(**settings):
    """This process's, with these settings in place of any of the developer's own."""
    inherited = {name: value for name, value in os.environ.items() if not name.startswith("OGIVE_")}
    return inherited | {f"OGIVE_{name.upper()}": str(value) for name, value in settings.items()}


class Process:
    """A program that can be killed, frozen and started again. Its output goes to `log`."""

    def __init__(self, command, log, **options):
        self.command, self.log, self.options = command, Path(log), options
        self.start()

    def start(self):
        with self.log.open("ab") as log:
            self.popen = subprocess.Popen(
                self.command, stdin=subprocess.DEVNULL, stdout=log, stderr=log, **self.options
            )

    def family(self):
        if self.popen.poll() is None:
            with suppress(psutil.NoSuchProcess):
                parent = psutil.Process(self.popen.pid)
                return [parent, *parent.children(recursive=True)]
        return []

    def signal_all(self, number):
        """Returns the ids of the processes that were signalled."""
        family = self.family()
        for process in family:
            with suppress(psutil.NoSuchProcess):
                process.send_signal(number)
        return [process.pid for process in family]

    def kill(self):
        pids = self.signal_all(signal.SIGKILL)
        self.popen.wait()
        return pids

    def stop(self, number=signal.SIGTERM):
        self.popen.send_signal(number)
        return self.popen.wait(30)

    def wait_until(self, condition):
        def holds():
            assert self.popen.poll() is None, self.log.read_text()[-3_000:]
            return condition()

        return eventually(holds, 300)

    def events(self, name=None):
        """The lines of an Ogive log."""
        lines = self.log.read_text().splitlines(keepends=True)
        events = [json.loads(line) for line in lines if line[0] == "{" and line.endswith("}\n")]
        return [event for event in events if name in (None, event["event"])]


def postgres_binaries():
    """Debian keeps them off the PATH."""
    if initdb := shutil.which("initdb"):
        return Path(initdb).resolve().parent
    return max(Path("/usr/lib/postgresql").glob("*/bin"), default=None)


class Postgres(Process):
    def __init__(self):
        self.folder = Path(tempfile.mkdtemp(prefix="ogive-postgres-"))
        self.port = free_port()
        options = {"cwd": self.folder}
        if os.geteuid() == 0:  # Postgres refuses to run as root.
            shutil.chown(self.folder, "nobody")
            options["user"] = "nobody"
        binaries, data = postgres_binaries(), self.folder / "data"
        initdb = [binaries / "initdb", data, "-U", "ogive", "-A", "trust", "-E", "utf8", "-N"]
        subprocess.run([*initdb, "--no-locale"], check=True, capture_output=True, **options)
        command = [binaries / "postgres", "-D", data, "-h", "127.0.0.1", "-p", str(self.port)]
        # Only the process is ever killed, not the machine, so nothing need reach the disk.
        super().__init__([*command, "-k", "", "-c", "fsync=off"], self.folder / "log", **options)

    def start(self):
        super().start()
        self.wait_until(lambda: self._run("SELECT 1"))

    def crash(self):
        """An immediate shutdown: the next start recovers from the write-ahead log."""
        self.stop(signal.SIGQUIT)

    def new_database(self, name=None, options=""):
        name = name or f"test_{secrets.token_hex(4)}"
        assert self._run(f"CREATE DATABASE {name} {options}")
        return self._url(name)

    @contextmanager
    def database_on(self, disk):
        """The URL of a database whose tables are in that folder."""
        name = f"test_{secrets.token_hex(4)}"
        (folder := disk / name).mkdir()
        shutil.chown(folder, self.folder.owner())
        assert self._run(f"CREATE TABLESPACE {name} LOCATION '{folder}'")
        yield self.new_database(name, f"TABLESPACE {name}")
        assert self._run(f"DROP DATABASE {name} (FORCE)")
        assert self._run(f"DROP TABLESPACE {name}")

    def close(self):
        self.crash()
        shutil.rmtree(self.folder)

    def _url(self, name):
        return f"postgresql://ogive@127.0.0.1:{self.port}/{name}"

    def _run(self, statement):
        with (
            suppress(psycopg.OperationalError),
            psycopg.connect(self._url("postgres"), autocommit=True) as connection,
        ):
            return connection.execute(statement)


class PgBouncer(Process):
    """In transaction mode, with fewer connections than it has clients."""

    def __init__(self, program, postgres):
        self.port = free_port()
        (file := postgres.folder / f"pgbouncer-{self.port}.ini").write_text(
            f"[databases]\n* = host=127.0.0.1 port={postgres.port} user=ogive\n"
            f"[pgbouncer]\nlisten_addr = 127.0.0.1\nlisten_port = {self.port}\nunix_socket_dir =\n"
            "auth_type = any\npool_mode = transaction\ndefault_pool_size = 2\n"
        )
        super().__init__([program, file], file.with_suffix(".log"), **postgres.options)
        self.wait_until(lambda: listens(self.port))

    def close(self):
        self.kill()


class Redis(Process):
    def __init__(self, folder, command=("redis-server", "--save", "")):
        self.port = free_port()
        self.url = f"redis://127.0.0.1:{self.port}/0"
        address = ["--bind", "127.0.0.1", "--port", str(self.port)]
        super().__init__([*command, *address], folder / "redis.log", cwd=folder)

    def start(self):
        super().start()
        self.wait_until(lambda: listens(self.port))

    def close(self):
        self.kill()
