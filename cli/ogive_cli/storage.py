"""Opens the database for a command, and words what can go wrong with that."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Literal, NoReturn

import typer

if TYPE_CHECKING:
    from ogive_store.database import Database
    from ogive_store.settings import Settings


@contextmanager
def opened(
    *,
    schema: Literal["current", "upgrade", "as it is"] = "current",
    needs_broker: bool = False,
    must_exist: bool = False,
) -> Iterator[tuple["Database", "Settings"]]:
    from pydantic import ValidationError
    from sqlalchemy.exc import ArgumentError

    from ogive_store import migrate
    from ogive_store.database import Database
    from ogive_store.errors import Refusal
    from ogive_store.faults import UNAVAILABLE
    from ogive_store.logs import configure_logs
    from ogive_store.settings import Settings

    try:
        settings = Settings()
    except ValidationError as invalid:
        fault = invalid.errors()[0]
        stop(f"OGIVE_{str(fault['loc'][0]).upper()}: {fault['msg']}.")
    if needs_broker and settings.embedded:
        stop("Set OGIVE_BROKER_URL. Without a broker, `ogive serve` runs the jobs itself.")
    configure_logs(settings)
    try:
        database = Database(settings)
    except (ArgumentError, ValueError):
        stop("OGIVE_DATABASE_URL must look like postgresql://USER:PASSWORD@HOST/DATABASE.")
    except OSError as error:
        stop(f"OGIVE_DATA_DIR cannot be used: {error}.")
    try:
        if must_exist and database.file and not database.file.path.exists():
            stop(f"There is no database at {database.file.path}. Set OGIVE_DATA_DIR.")
        if schema != "as it is":
            (migrate.upgrade if schema == "upgrade" else migrate.prepare)(database)
        yield database, settings
    except Refusal as refusal:
        stop(refusal.message)
    except UNAVAILABLE as error:
        stop(f"The database cannot be reached: {getattr(error, 'orig', error)}")
    finally:
        database.close()


def stop(message: str) -> NoReturn:
    typer.echo(f"Error: {message}", err=True)
    raise typer.Exit(1)
