"""Runs the commands of docker-compose.yml as plain processes, with only the addresses changed."""

import re
import subprocess
import sys
from contextlib import closing, contextmanager
from pathlib import Path

import yaml

from tests.support.deployments import Deployment
from tests.support.processes import Redis, free_port

FILE = Path(__file__).parents[2] / "docker-compose.yml"


def services(**variables):
    """The file's services, after Compose's `${NAME:?…}` and `${NAME:-default}`."""

    def value(match):
        name, kind, text = match.groups()
        return variables[name] if kind == "?" else variables.get(name, text)

    return yaml.safe_load(re.sub(r"\$\{(\w+):([?-])([^}]*)\}", value, FILE.read_text()))["services"]


@contextmanager
def composed(folder, postgres):
    compose = services(POSTGRES_PASSWORD="secret1", REDIS_PASSWORD="secret2")
    database = compose["postgres"]["environment"]["POSTGRES_DB"]
    postgres.new_database(database)
    redis, port = Redis(folder, compose["redis"]["command"]), free_port()
    addresses = {
        "postgres:5432": f"127.0.0.1:{postgres.port}",
        "redis:6379": f"127.0.0.1:{redis.port}",
        "0.0.0.0": "127.0.0.1",
        "8000": str(port),
        "/tmp/": f"{folder}/",
    }

    def here(text):
        return re.sub("|".join(map(re.escape, addresses)), lambda at: addresses[at[0]], text)

    shared = compose["api"]["environment"]
    assert shared == compose["worker"]["environment"] == compose["migrate"]["environment"]
    settings = {name[6:].lower(): here(value) for name, value in shared.items()}
    with closing(redis), Deployment(folder, workers=1, **settings) as deployment:
        migration = deployment.ogive(*compose["migrate"]["command"])
        assert migration.returncode == 0, migration.stderr
        deployment.work(*map(here, compose["worker"]["command"]))
        deployment.serve(*map(here, compose["api"]["command"]), port=port).wait_until_ready()
        _, _, *check = compose["api"]["healthcheck"]["test"]
        subprocess.run([sys.executable, *map(here, check)], check=True)
        deployment.redis = redis
        yield deployment
