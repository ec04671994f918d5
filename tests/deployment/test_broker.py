"""Whom the broker's password is given to, and what a Celery worker shows of itself."""

import json
import os
import shutil
import signal
import subprocess
from contextlib import closing

import pytest
from kombu.exceptions import OperationalError

from ogive_store.settings import Settings
from ogive_worker.broker import celery_app
from tests.support import compose
from tests.support.processes import Redis, eventually, free_port, listens
from tests.support.samples import matrix


def connect(url):
    with celery_app(Settings(broker_url=url)).connection_for_write() as connection:
        return connection.ensure_connection(max_retries=0).default_channel.client.ping()


def test_rediss_gives_the_password_only_to_a_trusted_server_of_the_right_name(
    tmp_path, redis_installed, needs
):
    needs("openssl", shutil.which("openssl"))
    making = "openssl req -x509 -newkey rsa:2048 -nodes -keyout key.pem -out certificate.pem"
    name = ["-subj", "/CN=localhost", "-addext", "subjectAltName=DNS:localhost"]
    subprocess.run([*making.split(), *name], cwd=tmp_path, check=True, capture_output=True)
    port = free_port()
    options = (
        f"--requirepass secret --tls-port {port} --tls-auth-clients no "
        "--tls-cert-file certificate.pem --tls-key-file key.pem"
    )
    with closing(Redis(tmp_path, ["redis-server", "--save", "", *options.split()])):
        eventually(lambda: listens(port))
        trusting = f"?ssl_ca_certs={tmp_path}/certificate.pem"
        assert connect(f"rediss://:secret@localhost:{port}/0{trusting}")
        for host, query in ("localhost", ""), ("127.0.0.1", trusting):
            with pytest.raises(OperationalError, match="CERTIFICATE_VERIFY_FAILED"):
                connect(f"rediss://:secret@{host}:{port}/0{query}")


@pytest.mark.parametrize("name", ["CELERY_BROKER_URL", "CELERY_BROKER_WRITE_URL"])
def test_another_programs_broker_is_ignored(tmp_path, redis_installed, monkeypatch, name):
    with closing(Redis(tmp_path)) as ours:
        monkeypatch.setenv(name, f"redis://127.0.0.1:{free_port()}/0")
        assert connect(ours.url)


def test_a_worker_logs_the_death_of_a_process_as_json(cluster):
    api, worker = cluster.new_tenant(), cluster.workers[0]
    api.run(model={"type": "rasch"}, responses=matrix())
    ready = worker.events("worker_ready")
    [process] = [member for member in worker.family() if member.pid == ready[-1]["pid"]]
    process.kill()
    worker.wait_until(lambda: len(worker.events("worker_ready")) > len(ready))
    lines = [json.loads(line) for line in worker.log.read_text().splitlines()]
    assert any("SIGKILL" in line["event"] for line in lines)


def test_the_workers_health_check_fails_while_it_is_frozen(cluster):
    def is_healthy():
        return subprocess.run(check, shell=True, cwd=cluster.folder).returncode == 0

    service = compose.services(POSTGRES_PASSWORD="a", REDIS_PASSWORD="b")["worker"]
    check = service["healthcheck"]["test"][1].replace("/tmp/", f"{cluster.folder}/")
    worker = cluster.workers[0]
    eventually(is_healthy)
    worker.signal_all(signal.SIGSTOP)
    try:
        os.utime(cluster.folder / "alive", (0, 0))  # in place of waiting a minute
        assert not is_healthy()
    finally:
        worker.signal_all(signal.SIGCONT)
    eventually(is_healthy)
