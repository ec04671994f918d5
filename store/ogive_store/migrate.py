"""Brings a database to the schema that this version needs."""

from importlib.resources import files

import sqlalchemy as sa
from alembic import command
from alembic.config import Config
from alembic.runtime.migration import MigrationContext
from alembic.script import ScriptDirectory

from ogive_store.database import Database, lock
from ogive_store.errors import Conflict


def revisions() -> list[str]:
    """Oldest first."""
    scripts = ScriptDirectory.from_config(_config()).walk_revisions()
    return [script.revision for script in scripts][::-1]


def upgrade(database: Database, revision: str = "head") -> None:
    """All the steps in one transaction, so that a failure changes nothing."""
    _current(database)
    config = _config()
    with database.engine.begin() as connection:
        if database.is_sqlite:
            # SQLite alters a table by copying and dropping it, which must not cascade.
            connection.exec_driver_sql("PRAGMA foreign_keys = OFF")
            connection.exec_driver_sql("BEGIN IMMEDIATE")
        else:
            connection.exec_driver_sql("BEGIN; SET LOCAL statement_timeout = 0")
        lock(connection, "migrate")
        config.attributes["connection"] = connection
        connection.detach()
        command.upgrade(config, revision)


def prepare(database: Database) -> None:
    """Upgrades SQLite. A shared database is only checked: its operator picks the moment."""
    if _current(database) == revisions()[-1]:
        return
    if not database.is_sqlite:
        raise Conflict("not_migrated", "The database is not up to date. Run `ogive migrate`.")
    upgrade(database)


def _current(database: Database) -> str | None:
    with database.read() as connection:
        if not database.is_sqlite:
            _require_utf8(connection)
        current = MigrationContext.configure(connection).get_current_revision()
    if current is not None and current not in revisions():
        raise Conflict(
            "newer_database",
            f"A newer version of Ogive has upgraded this database (to revision {current}). "
            "Run that version, or restore a backup.",
        )
    return current


def _require_utf8(connection: sa.Connection) -> None:
    if (encoding := connection.exec_driver_sql("SHOW server_encoding").scalar()) != "UTF8":
        raise Conflict(
            "not_utf8",
            f"The database's encoding is {encoding}, and ids may be in any script. Make one with "
            "`createdb --encoding UTF8 --template template0`, and restore any dump into that.",
        )


def _config() -> Config:
    config = Config()
    config.set_main_option("script_location", str(files("ogive_migrations")).replace("%", "%%"))
    return config
