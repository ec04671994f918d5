"""The `ogive` command. Each command imports what it needs, so that `--help` answers at once."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated

import typer

from ogive_cli import keys
from ogive_cli.calibrate.command import calibrate
from ogive_cli.file_command import FileCommand
from ogive_cli.link import link
from ogive_cli.storage import opened, stop

app = typer.Typer(
    help="Calibrates item response models. Settings are OGIVE_* environment variables.",
    no_args_is_help=True,
    add_completion=False,
    # Its tracebacks can show local variables, and so responses.
    pretty_exceptions_enable=False,
)
app.add_typer(keys.app, name="keys")
app.command(cls=FileCommand)(calibrate)
app.command(cls=FileCommand)(link)


@app.callback()
def _check_the_processor(context: typer.Context) -> None:
    context.with_resource(_stopping_before_polars_crashes())


@contextmanager
def _stopping_before_polars_crashes() -> Iterator[None]:
    """On an old processor it only warns, and then meets an illegal instruction."""
    warning = "Missing required CPU features"
    warnings.filterwarnings("error", warning)
    try:
        yield
    except RuntimeWarning as raised:
        if not str(raised).startswith(warning):
            raise
        stop("This processor lacks AVX2 or its like. Run `pip install 'polars[rtcompat]'`.")


@app.command()
def serve(
    host: Annotated[str, typer.Option(help="Any but a loopback address needs keys.")] = "127.0.0.1",
    port: Annotated[int, typer.Option(min=0, max=65_535)] = 8000,
) -> None:
    """Runs the API and, unless OGIVE_BROKER_URL is set, its own worker processes."""
    with opened() as (database, settings):
        from ogive_cli.server import run_server

        run_server(database, settings, host, port)


@app.command()
def worker(
    alive_file: Annotated[
        Path | None, typer.Option(help="For health checks: touched each second while it listens.")
    ] = None,
) -> None:
    """Runs a Celery worker. It needs OGIVE_DATABASE_URL and OGIVE_BROKER_URL."""
    with opened(needs_broker=True) as (database, settings):
        from ogive_worker.celery_worker import work

        work(database, settings, alive_file)


@app.command()
def migrate() -> None:
    """Upgrades the database to this version's schema."""
    with opened(schema="upgrade"):
        typer.echo("The database is up to date.")


@app.command()
def backup(file: Annotated[Path, typer.Argument(help="A new file.")]) -> None:
    """Copies the embedded database, also while the service runs."""
    with opened(schema="as it is", must_exist=True) as (database, _):
        from ogive_store.backup import back_up

        try:
            back_up(database, file)
        except OSError as error:
            stop(f"{file} cannot be written: {error.strerror}.")
