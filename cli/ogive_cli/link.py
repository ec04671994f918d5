"""`ogive link`: what `POST /v1/links` does, on two files."""

from pathlib import Path
from typing import Annotated

import typer


def link(
    context: typer.Context,
    file: Annotated[
        Path, typer.Argument(help="The calibration to move: its `--json`, or its exported items.")
    ],
    reference: Annotated[Path, typer.Argument(help="The one whose scale stays, likewise.")],
    method: Annotated[
        str, typer.Option(metavar="NAME", help="stocking_lord, haebara, mean_mean or mean_sigma.")
    ] = "stocking_lord",
    drop_drifted: Annotated[
        bool, typer.Option("--drop-drifted", help="Leave out the common items that have drifted.")
    ] = False,
    exclude_items: Annotated[
        list[str] | None, typer.Option(metavar="ID", help="A common item to leave out; repeatable.")
    ] = None,
    json: Annotated[bool, typer.Option("--json", help="Print the whole link as JSON.")] = False,
    items_out: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Write the items on the reference's scale.")
    ] = None,
) -> None:
    """Puts one calibration on the scale of another, and equates their marks."""
    from ogive_cli.calibrate.run import link_files, run

    run(context.params, link_files)
