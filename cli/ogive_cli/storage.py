"""Opens the database for a command, and words what can go wrong with that."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, NoReturn

import typer

if TYPE_CHECKING:
    from ogive_store.database import Database
    from ogive_store.settings import Settings


@contextmanager
def opened(
    *, upgrade: bool = False, needs_broker: bool = False
) -> Iterator[tuple["Database", "Settings"]]:
    from pydantic import ValidationError
    from sqlalchemy.exc import ArgumentError

    from ogive_store import migrate
    from ogive_store.database import UNAVAILABLE, Database
    from ogive_store.errors import Refusal
    from ogive_store.logs import configure_logs
    from ogive_store.settings import Settings

    try:
        settings = Settings()
    except ValidationError as invalid:
        fault = invalid.errors()[0]
        _stop(f"OGIVE_{str(fault['loc'][0]).upper()}: {fault['msg']}.")
    if needs_broker and settings.embedded:
        _stop("Set OGIVE_BROKER_URL. Without a broker, `ogive serve` runs the jobs itself.")
    configure_logs(settings)
    try:
        database = Database(settings)
    except (ArgumentError, ValueError):
        _stop("OGIVE_DATABASE_URL must look like postgresql://USER:PASSWORD@HOST/DATABASE.")
    except OSError as error:
        _stop(f"OGIVE_DATA_DIR cannot be used: {error}.")
    try:
        (migrate.upgrade if upgrade else migrate.prepare)(database)
        yield database, settings
    except Refusal as refusal:
        _stop(refusal.message)
    except UNAVAILABLE as error:
        _stop(f"The database cannot be reached: {getattr(error, 'orig', error)}")
    finally:
        database.close()


def _stop(message: str) -> NoReturn:
    typer.echo(f"Error: {message}", err=True)
    raise typer.Exit(1)
