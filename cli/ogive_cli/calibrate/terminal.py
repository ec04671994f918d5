"""What the command shows. The result goes to standard output, and all else to standard error."""

import re
import sys
from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from rich import box
from rich.console import Console
from rich.progress import Progress as ProgressBar
from rich.table import Column
from rich.table import Table as Grid
from rich.text import Text

from ogive_engine.progress import Progress
from ogive_engine.read.dataset import DatasetSummary
from ogive_engine.report.blocks import Section, Table
from ogive_engine.report.names import short_names
from ogive_engine.report.reading import how_read
from ogive_engine.report.sections import grades, link, rivals, structure
from ogive_engine.report.sentences import decisions
from ogive_engine.report.tables import main_table
from ogive_engine.report.verdict import verdict_on
from ogive_engine.schema.base import Notice
from ogive_engine.schema.links import Linking
from ogive_engine.schema.request import Result
from ogive_engine.schema.results import Calibration

MOST_ROWS = 200
MOST_FLAGGED = 20
WIDEST_CELL = 60

# The engine names an option as `name`, `name=value` or `"name": "value"`.
_OPTION = re.compile(r'`"?(\w+)(?:=|": ")?([\w-]*)"?`')


def _sections(result: Calibration) -> list[Section | None]:
    """Those of the report whose tables are short enough to print."""
    return [*structure.sections(result), grades.of_levels(result), rivals.of_models(result)]


class Terminal:
    def __init__(self, options: Collection[str]) -> None:
        self._options = options
        self._out, self._err = Console(), Console(stderr=True)

    @contextmanager
    def progress(self, stage: str) -> Iterator[Progress]:
        """A bar that leaves no trace, and is not drawn into a pipe or a log."""
        with ProgressBar(
            console=self._err, transient=True, disable=not self._err.is_terminal
        ) as bar:
            task = bar.add_task(stage)
            yield lambda stage, done: bar.update(task, description=stage, completed=100 * done)

    def remark(self, message: str, style: str = "") -> None:
        self._say(self._err, message, style)

    def show_reading(self, summary: DatasetSummary) -> None:
        for label, value in how_read(summary, most=8).items():
            self.remark(f"{label}: {value}", "dim")
        self.show_notes(summary.warnings)

    def show_notes(self, notes: Iterable[Notice]) -> None:
        for note in notes:
            self.remark(f"Note: {note.message}", "yellow")

    def show_written(self, paths: Iterable[Path]) -> None:
        for path in paths:
            self.remark(f"Wrote {path}")

    def show(self, found: Result | Linking, as_json: bool) -> None:
        if as_json:
            # ASCII, so that no id can steer a terminal, whatever its encoding.
            text = found.model_dump_json(ensure_ascii=True).replace("\x7f", r"\u007f")
            sys.stdout.write(f"{text}\n")
            self.show_notes(found.warnings)
        elif isinstance(found, Linking):
            self._show_link(found)
        else:
            self._show_result(found)

    def _show_result(self, result: Result) -> None:
        verdict = verdict_on(result)
        self._show_table(main_table(result, brief=True))
        for section in _sections(result) if isinstance(result, Calibration) else ():
            for table in section.tables if section else ():
                self._show_table(table)
        self._say(self._out, verdict.headline, "bold")
        for sentence in verdict.sentences:
            self._say(self._out, sentence)
        for sentence in decisions.sentences(result) if isinstance(result, Calibration) else ():
            self._say(self._out, sentence)
        for item in verdict.flagged[:MOST_FLAGGED]:
            self._out.print(Text("\n") + self._text(item.id), style="bold")
            for flag in item.flags:
                self._say(self._out, f"  {flag.message}")
        if len(verdict.flagged) > MOST_FLAGGED:
            self._say(self._out, "For the others, write `report` or `items_out`.")
        self.show_notes(verdict.notes)

    def _show_link(self, linking: Linking) -> None:
        for table in filter(None, link.tables(linking)):
            self._show_table(table)
        for sentence in link.sentences(linking):
            self._say(self._out, sentence)
        self.show_notes(linking.warnings)

    def _show_table(self, table: Table) -> None:
        if table.title:
            self._say(self._out, table.title)
        columns = [
            Column(self._text(column.heading), justify="right" if column.is_number else "left")
            for column in table.columns
        ]
        grid = Grid(*columns, box=box.SIMPLE_HEAD, collapse_padding=True, pad_edge=False)
        rows = table.rows[:MOST_ROWS]
        short = short_names((cell for row in rows for cell in row), WIDEST_CELL)
        for row in rows:
            grid.add_row(*(self._text(short[cell]) for cell in row))
        # Wider than the window if need be, since rich would make it fit by cutting digits.
        for line in self._out.render_lines(grid, self._out.options.update(width=2_000), pad=False):
            text = Text.assemble(*((part.text, part.style or "") for part in line))
            text.rstrip()
            self._out.print(text, soft_wrap=True)
        if (more := len(table.rows) - MOST_ROWS) > 0:
            self._say(self._out, f"… and {more:,} more rows, which `json` and the exports hold.")
            self._out.line()

    def _say(self, console: Console, message: str, style: str = "") -> None:
        text = self._text(_OPTION.sub(self._as_flag, message))
        console.print(text, style=style, soft_wrap=not console.is_terminal)

    def _as_flag(self, named: re.Match[str]) -> str:
        if named[1] not in self._options:
            return named[0]
        return f"--{named[1].replace('_', '-')} {named[2]}".strip()

    def _text(self, text: str) -> Text:
        """Never markup, and never a control character."""
        shown = "".join(c if c.isprintable() else c.encode("unicode_escape").decode() for c in text)
        encoding = self._out.encoding
        return Text(shown.encode(encoding, "backslashreplace").decode(encoding))
