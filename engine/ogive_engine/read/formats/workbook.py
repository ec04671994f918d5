"""Excel workbooks (xlsx, and the older xls)."""

import re
from typing import IO
from xml.etree.ElementTree import ParseError, fromstring
from zipfile import BadZipFile, ZipFile

import fastexcel
import polars as pl

from ogive_engine.errors import name_some, quoted
from ogive_engine.limits import MAX_SHEET_CELLS
from ogive_engine.read.dataset import Format
from ogive_engine.read.formats.header import find_heading
from ogive_engine.read.formats.size import check_unpacked
from ogive_engine.read.options import ReadOptions
from ogive_engine.read.refusal import ReadError
from ogive_engine.read.table import SAMPLE_ROWS, Table
from ogive_engine.schema.base import Notice

# Of a cell with content; formatting alone makes a tag that closes itself.
_CELL_ADDRESS = re.compile(rb"""\sr\s*=\s*["']([A-Za-z]+)(\d{1,12})["'][^<>]*(?<!/)>""")
_FORMULA = re.compile(
    rb'<c r="([A-Z]+)(\d{1,12})"([^<>]*)><f(?:[^<>]*/>|[^<>]*>[^<]*</f>)(?:<v>([^<]*)</v>)?'
)


def read_workbook(file: IO[bytes], options: ReadOptions, max_bytes: int) -> Table:
    try:
        with ZipFile(file) as archive:
            has_errors = _survey(archive, max_bytes)
            file.seek(0)
            table = _read_sheet(fastexcel.read_excel(file.read()), "xlsx", options)
            unsaved = _unsaved_formulas(archive, table.sheet)
    except (OSError, RuntimeError, UnicodeError, KeyError, ParseError) as error:  # garbled parts
        raise BadZipFile from error
    if has_errors:
        message = "The workbook has cells with errors such as #DIV/0!, which were read as blank."
        table.warnings.append(Notice(code="error_cells", message=message))
    table.unsaved.extend(
        (row - table.first_row, column) for row, column in unsaved if row >= table.first_row
    )
    return table


def read_old_workbook(file: IO[bytes], options: ReadOptions) -> Table:
    """Its format bounds the size: 65,536 rows by 256 columns."""
    try:
        workbook = fastexcel.read_excel(file.read())
    except fastexcel.FastExcelError:
        raise ReadError(
            "unknown_format",
            "The file is an Office file, but damaged, locked by a password or no workbook. Save "
            "it as xlsx or CSV.",
        ) from None
    return _read_sheet(workbook, "xls", options)


def _read_sheet(workbook: fastexcel.ExcelReader, format: Format, options: ReadOptions) -> Table:
    sheet, warnings = _choose_sheet(workbook, options.sheet)
    grid = sheet.to_polars()
    heading = find_heading(grid.head(SAMPLE_ROWS).fill_null("").rows(), options.header)
    heading.warnings.extend(warnings)
    body: pl.DataFrame = grid[heading.first_row - 1 :]
    return Table(format, blocks=body.iter_slices(), sheet=sheet.name, **heading._asdict())


def _unsaved_formulas(archive: ZipFile, sheet: str | None) -> list[tuple[int, int]]:
    """Each one's row number and column. Programs write formulas that only a spreadsheet works out.

    openpyxl stores no value with them, and XlsxWriter stores 0 and asks for a full calculation.
    """
    book = archive.read("xl/workbook.xml")
    entry = {tag.get("name"): tag for tag in fromstring(book).iterfind(".//{*}sheet")}[sheet]
    link = {name.rpartition("}")[2]: value for name, value in entry.items()}["id"]
    links = fromstring(archive.read("xl/_rels/workbook.xml.rels"))
    path = {tag.get("Id"): tag.get("Target", "") for tag in links}[link]
    xml = archive.read(path[1:] if path.startswith("/") else f"xl/{path}")
    formulas = _FORMULA.findall(xml) if b"<f" in xml else []
    are_stubs = b"fullCalcOnLoad" in book and all(value == b"0" for *_, value in formulas)
    unsaved = [
        (int(row), _column_number(letters))
        for letters, row, attributes, value in formulas
        if are_stubs or not (value or b't="str"' in attributes)
    ]
    if not unsaved:
        return []
    # The table begins at the first column that holds anything.
    first = min(map(_column_number, {letters for letters, _ in _CELL_ADDRESS.findall(xml)}))
    return [(row, column - first) for row, column in unsaved]


def _survey(archive: ZipFile, max_bytes: int) -> bool:
    """Checks the size, and tells whether any cell holds an error, which fastexcel reads as blank.

    A sheet is loaded as a rectangle out to its farthest cell, however few cells it has.
    """
    if "xl/workbook.xml" not in archive.namelist():
        raise ReadError(
            "unknown_format",
            "The file is a zip archive but no xlsx workbook. Unpack it, or save it as xlsx or CSV.",
        )
    check_unpacked(sum(member.file_size for member in archive.infolist()), max_bytes)
    has_errors = False
    for member in archive.infolist():
        n_rows = n_columns = 0
        with archive.open(member) as xml:
            tail = b""
            while chunk := xml.read(2**22):
                if addresses := _CELL_ADDRESS.findall(tail + chunk):
                    letters, numbers = map(set, zip(*addresses, strict=True))
                    n_rows = max(n_rows, *map(int, numbers))
                    n_columns = max(n_columns, *map(_column_number, letters))
                has_errors |= b' t="e"' in tail + chunk
                tail = chunk[-200:]
        if n_rows * n_columns > MAX_SHEET_CELLS:
            raise ReadError(
                "too_many_cells",
                f"A sheet reaches to row {n_rows:,} and column {n_columns:,}; the limit is "
                f"{MAX_SHEET_CELLS:,} cells. Clear stray cells, or save the sheet as CSV.",
            )
    return has_errors


def _column_number(letters: bytes) -> int:
    return sum((letter - 64) * 26**place for place, letter in enumerate(letters[:8].upper()[::-1]))


def _choose_sheet(
    workbook: fastexcel.ExcelReader, name: str | None
) -> tuple[fastexcel.ExcelSheet, list[Notice]]:
    """The one named, or else the first visible one with a table on it."""
    names = workbook.sheet_names

    def load(name: str) -> fastexcel.ExcelSheet:
        return workbook.load_sheet(name, header_row=None, skip_rows=0, dtypes="string")

    if name in names:
        return load(name), []
    if not names:
        raise BadZipFile
    if name is not None:
        raise ReadError(
            "unknown_sheet",
            f"The workbook has no sheet {quoted(name)}. Its sheets: {name_some(names)}.",
        )
    sheets = (sheet for sheet in map(load, names) if sheet.visible == "visible")
    sheet = next((s for s in sheets if s.width > 1 and s.height > 2), None) or load(names[0])
    if others := [other for other in names if other != sheet.name]:
        message = (
            f"The sheet {quoted(sheet.name)} was read, and not {name_some(others)}. "
            "`sheet` chooses another."
        )
        return sheet, [Notice(code="other_sheets", message=message)]
    return sheet, []
