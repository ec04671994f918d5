"""Tells a platform's export from any other table, and plans its reading."""

import re
from dataclasses import replace

from ogive_engine.read.columns import Columns, Plan
from ogive_engine.read.options import ReadOptions
from ogive_engine.read.plan import make_plan
from ogive_engine.read.platforms.canvas import read_canvas
from ogive_engine.read.platforms.export import as_wide
from ogive_engine.read.platforms.forms import read_form
from ogive_engine.read.platforms.moodle import read_moodle
from ogive_engine.read.platforms.scanners import read_gradescope, read_zipgrade
from ogive_engine.read.reasons import NOT_AN_ITEM
from ogive_engine.read.table import Table

# Qualtrics writes these names in every language, before the questions.
_QUALTRICS_DETAILS = [
    "startdate",
    "enddate",
    "status",
    "ipaddress",
    "progress",
    "durationinseconds",
    "finished",
    "recordeddate",
    "responseid",
    "recipientlastname",
    "recipientfirstname",
    "recipientemail",
    "externalreference",
    "locationlatitude",
    "locationlongitude",
    "distributionchannel",
    "userlanguage",
]
# Free text, the order of display, a page's timing, a category's score and checks for fraud.
_QUALTRICS_EXTRA = re.compile(
    r".*_(TEXT|DO(_.*)?|First Click|Last Click|Page Submit|Click Count)|SC\d+|Q_[A-Z][A-Za-z]+"
)


def read_platform(table: Table, options: ReadOptions) -> tuple[Table, Plan] | None:
    """None for a table of any other kind."""
    if options.layout not in (None, "wide") or options.item or options.score or options.skill:
        return None
    for read in read_canvas, read_form, read_moodle, read_gradescope, read_zipgrade:
        if export := read(table, options):
            return as_wide(export, table, options)
    return _plan_qualtrics(table, options)


def _plan_qualtrics(table: Table, options: ReadOptions) -> tuple[Table, Plan] | None:
    """A survey holds no marks, so once its own rows and columns are gone it is a wide table."""
    details = {name: n for n, name in enumerate(table.plain_names)}
    details = {name: details[name] for name in _QUALTRICS_DETAILS if name in details}
    has_ids = [all(cell.startswith('{"ImportId"') for cell in row) for row in table.sample[:2]]
    if not any(has_ids) and ("responseid" not in details or len(details) < 5):
        return None
    # Beneath the names stand the questions' texts, and then their ids.
    n_headings = has_ids.index(True) + 1 if any(has_ids) else 0
    if not n_headings and table.sample and "responseid" in details:
        n_headings = int(not re.search(r"\d|R_", table.sample[0][details["responseid"]]))
    for row in range(n_headings):
        table.skip(row, "part of the header")
    blank = [""] * len(table.names)
    table = replace(table, sample=[blank] * n_headings + table.sample[n_headings:])
    columns = Columns(table, options.model_copy(update={"layout": "wide"}))
    if "responseid" in details and columns.is_free(details["responseid"]):
        columns.roles.setdefault("person", details["responseid"])
    extra = [n for n, name in enumerate(table.names) if _QUALTRICS_EXTRA.fullmatch(name)]
    unneeded = [n for n in [*details.values(), *extra] if columns.is_free(n)]
    columns.left_out |= dict.fromkeys(set(unneeded) - set(columns.key()), NOT_AN_ITEM)
    plan = make_plan(columns)
    plan.platform = "qualtrics"
    return table, plan
