"""What the commands that work on files, and then end, have in common."""

import gc
from typing import Any

from typer.core import TyperCommand


class FileCommand(TyperCommand):
    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        """Refuses a second value of an option that takes one, where typer would keep the last."""
        given = self.make_parser(ctx).parse_args(list(args))[2]
        for option in given:
            if given.count(option) > 1 and not option.multiple:
                ctx.fail(f"{option.opts[0]} was given twice, but takes one value. Choose one.")
        return super().parse_args(ctx, args)

    def invoke(self, ctx: Any) -> Any:
        """Searching the libraries for garbage, as they load and at exit, outlasts most fits."""
        gc.disable()
        try:
            return super().invoke(ctx)
        finally:
            gc.freeze()
            gc.enable()
