"""`ogive keys`."""

from datetime import UTC, datetime
from typing import Annotated

import typer

from ogive_cli.storage import opened

app = typer.Typer(help="Creates, lists and revokes API keys.", no_args_is_help=True)


@app.command()
def create(
    tenant: Annotated[str, typer.Argument(help="What was stored without a key is `default`'s.")],
) -> None:
    """Prints a new key, which cannot be shown again. From now on the service needs keys."""
    from ogive_store import keys

    with opened() as (database, _), database.write() as connection:
        key = keys.create(connection, tenant)
    typer.echo(key)


@app.command("list")
def list_keys() -> None:
    """Prints each key's id, tenant, date and state."""
    from ogive_store import keys

    with opened(must_exist=True) as (database, _), database.read() as connection:
        for key in keys.list_all(connection):
            created = datetime.fromtimestamp(key.created_at, UTC).date()
            state = "revoked" if key.revoked_at else "active"
            typer.echo(f"{key.id}\t{key.tenant}\t{created}\t{state}")


@app.command()
def revoke(
    key_id: Annotated[str, typer.Argument(metavar="ID", help="The middle part of the key.")],
) -> None:
    """Stops a key from working, at once. The tenant's data stays."""
    from ogive_store import keys

    with opened(must_exist=True) as (database, _), database.write() as connection:
        keys.revoke(connection, key_id)
