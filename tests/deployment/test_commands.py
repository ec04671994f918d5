"""What the commands do before any server runs."""

import subprocess
import sys
from contextlib import closing

import pytest
from typer.testing import CliRunner

from ogive_cli.main import app
from ogive_cli.server import may_run_open
from ogive_store.database import Database
from tests.support import compose


def test_help_loads_nothing_heavy():
    script = (
        "import sys; from ogive_cli.main import app; app(['--help'], standalone_mode=False);"
        "assert not {'numba', 'numpy', 'polars', 'sqlalchemy', 'fastapi'} & set(sys.modules)"
    )
    assert b"serve" in subprocess.check_output([sys.executable, "-c", script])


@pytest.fixture
def error_of(tmp_path, monkeypatch):
    monkeypatch.setattr("ogive_store.logs.configure_logs", lambda settings: None)

    def run(command, **variables):
        unset = {"OGIVE_DATABASE_URL": None, "OGIVE_BROKER_URL": None}
        env = {**unset, "OGIVE_DATA_DIR": str(tmp_path), **variables}
        result = CliRunner().invoke(app, command.split(), env=env)
        assert result.exit_code == 1
        return result.stderr

    return run


def test_mistakes_get_a_message_that_names_the_remedy(error_of):
    assert "OGIVE_BROKER_URL" in error_of("worker")
    assert "OGIVE_WORKERS" in error_of("serve", OGIVE_WORKERS="0")
    assert "postgresql://" in error_of("migrate", OGIVE_DATABASE_URL="nonsense")
    assert "64 letters" in error_of("keys create a/b")
    assert "no key" in error_of("keys revoke 123")


def test_a_shared_database_is_never_upgraded_by_the_way(error_of, postgres):
    url = postgres.new_database()
    assert "ogive migrate" in error_of("serve", OGIVE_DATABASE_URL=url)
    assert "cannot be reached" in error_of("serve", OGIVE_DATABASE_URL=f"{url}_missing")


def test_only_sqlite_on_loopback_without_a_broker_may_run_open(settings):
    with closing(Database(settings)) as database:
        assert may_run_open(database, settings, "127.0.0.1") == database.is_sqlite
        assert not may_run_open(database, settings, "0.0.0.0")
        assert not may_run_open(database, settings, "")
        with_broker = settings.model_copy(update={"broker_url": "redis://"})
        assert not may_run_open(database, with_broker, "127.0.0.1")


@pytest.mark.parametrize("given", ["POSTGRES_PASSWORD", "REDIS_PASSWORD"])
def test_compose_has_no_default_passwords(given):
    with pytest.raises(KeyError, match="_PASSWORD"):
        compose.services(**{given: "secret"})


def test_compose_publishes_only_the_api_and_only_on_loopback():
    services = compose.services(POSTGRES_PASSWORD="a", REDIS_PASSWORD="b")
    published = {name: service["ports"] for name, service in services.items() if "ports" in service}
    assert published == {"api": ["127.0.0.1:8000:8000"]}
