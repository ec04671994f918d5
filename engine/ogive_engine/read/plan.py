"""Decides from a table's names and first rows which column is what."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Literal, get_args

from ogive_engine.read.dataset import Role
from ogive_engine.read.names import (
    CHOICE_NAMES,
    USUAL_NAMES,
    holds_points_of_a_form,
    is_never_an_item,
    plain,
)
from ogive_engine.read.options import Layout, ReadOptions
from ogive_engine.read.refusal import ReadError
from ogive_engine.read.rivals import check_namesakes, check_row_ids, check_score
from ogive_engine.read.table import Table, brief, tidy
from ogive_engine.read.times import holds_dates
from ogive_engine.read.values import is_blank, looks_like_score

ROLES: tuple[Role, ...] = get_args(Role)


@dataclass
class Plan:
    """Columns go by their positions."""

    layout: Layout
    roles: dict[Role, int]
    left_out: dict[int, str]  # with the reason
    items: list[int] = field(default_factory=list)  # of a wide table; the values may rule some out
    certain: set[int] = field(default_factory=set)  # items, whatever their values
    person_is_guess: bool = False  # taken for its distinct values, not for its name
    key: dict[int, str] = field(default_factory=dict)  # of a wide table
    attempt: int | None = None  # orders the repeats in place of the time
    platform: Literal["moodle", "canvas"] | None = None
    covariates: list[int] = field(default_factory=list)


class Columns:
    """A table's columns, and those that the options or earlier choices have taken."""

    def __init__(self, table: Table, options: ReadOptions) -> None:
        self.table, self.options = table, options
        self._exact: dict[str, list[int]] = defaultdict(list)
        self._plain: dict[str, list[int]] = defaultdict(list)
        for position, name in enumerate(table.names):
            self._exact[name].append(position)
            self._plain[plain(name)].append(position)
        for position, alias in enumerate(table.aliases):
            self._exact.setdefault(alias, [position])
        self.left_out = dict.fromkeys(self.all_named(options.ignore, "ignore"), "ignored")
        self.included = set(self.all_named(options.include, "include"))
        self.roles: dict[Role, int] = {}
        for role in ROLES:
            if (name := getattr(options, role)) is not None:
                self._assign(role, self.named(name, role))
        self.covariates = list(dict.fromkeys(self.all_named(options.covariates, "covariates")))
        describing = {self.roles.get("group"), self.roles.get("cluster")}
        for column in set(self.covariates) - describing:
            if self._is_taken(column):
                raise _two_roles(table.names[column], "covariates")

    def named(self, name: str, option: str) -> list[int]:
        if found := self.matching(name):
            return found
        raise ReadError(
            "unknown_column",
            f"`{option}` names the column {brief(name)}, which the table does not have. "
            f"Its columns are {self.table.listed()}.",
        )

    def matching(self, name: str) -> list[int]:
        return self._exact.get(tidy(name)) or self._plain.get(plain(tidy(name)) or "?", [])

    def all_named(self, names: Sequence[str], option: str) -> list[int]:
        return [position for name in names for position in self.named(name, option)]

    def is_free(self, column: int) -> bool:
        return not self._is_taken(column) and column not in self.covariates

    def _is_taken(self, column: int) -> bool:
        return column in self.left_out or column in self.included or column in self.roles.values()

    def free(self) -> list[int]:
        return [column for column in range(len(self.table.names)) if self.is_free(column)]

    def recognise(self, role: Role, names: Sequence[str] = ()) -> None:
        """Gives a role that is still open to the first column with one of its usual names."""
        for name in [*names, *USUAL_NAMES[role]]:
            found = [column for column in self._plain.get(name, []) if self.is_free(column)]
            if role == "time" and name != "timestamp":  # `time` is often the seconds taken
                found = [column for column in found if holds_dates(self.table.values(column))]
            if found and role not in self.roles:
                self._assign(role, found)

    def _assign(self, role: Role, found: list[int]) -> None:
        name = brief(self.table.names[found[0]])
        if len(found) > 1:
            raise ReadError(
                "duplicate_columns",
                f"{len(found)} columns are called {name}, so the {role} could be either. "
                "Rename or remove one.",
            )
        # Classes may be both the groups and the clusters.
        if self._is_taken(found[0]) and (role, found[0]) != ("cluster", self.roles.get("group")):
            raise _two_roles(self.table.names[found[0]], role)
        self.roles[role] = found[0]


def _two_roles(name: str, option: str) -> ReadError:
    return ReadError(
        "conflicting_options",
        f"The column {brief(name)} is named by `{option}` and by another option. Give it one role.",
        [name],
    )


def make_plan(table: Table, options: ReadOptions) -> Plan:
    columns = Columns(table, options)
    if options.layout != "wide":
        columns.recognise("item")
    is_long = columns.roles.keys() & {"item", "score", "skill"} or options.layout == "long"
    plan = (_plan_long if is_long else _plan_wide)(columns, options)
    plan.covariates = columns.covariates
    return plan


def _plan_long(columns: Columns, options: ReadOptions) -> Plan:
    if options.layout == "wide":
        raise ReadError(
            "conflicting_options",
            "`item`, `score` and `skill` are for long tables, but `layout` is wide.",
        )
    columns.recognise("score", CHOICE_NAMES if options.key else ())
    for role in "person", "time", "event_id", "skill":
        columns.recognise(role)
    if lacking := [f"`{role}`" for role in ROLES[:3] if role not in columns.roles]:
        raise ReadError(
            "unknown_layout",
            "The table seems to have a row per response, but no column was recognised as "
            f"{' or '.join(lacking)}. Name it with that option; the columns are "
            f"{columns.table.listed()}. If the table has a column per item, set `layout=wide`.",
        )
    if options.layout is None and options.item is None and _could_be_wide(columns):
        raise ReadError(
            "unknown_layout",
            f"The column {brief(columns.table.names[columns.roles['item']])} could name the items "
            "or be one. Set `layout` to long (a row per response) or wide (a column per item).",
        )
    if options.person is None:
        check_row_ids(columns.table, columns.roles["person"], columns.free())
    if options.score is None and not options.key:
        check_score(columns.table, columns.roles["score"], columns.free(), options.missing)
    unused = [
        column for column in [*columns.free(), *columns.included] if columns.table.names[column]
    ]
    return Plan("long", columns.roles, columns.left_out | dict.fromkeys(unused, "not needed"))


def _could_be_wide(columns: Columns) -> bool:
    """As a questionnaire is, with an item called "exercise" and a total called "score"."""
    table, item = columns.table, columns.roles["item"]
    persons = table.values(columns.roles["person"])
    if len(set(persons)) < len(persons) or plain(table.names[item]).endswith("id"):
        return False
    digits = [c for c in [item, *columns.free()] if {*table.values(c)} <= {*"0123456789"}]
    return item in digits and len(digits) > 3 and len({*table.values(item)}) > 1


def _plan_wide(columns: Columns, options: ReadOptions) -> Plan:
    table = columns.table
    key = {c: answer for name, answer in options.key.items() for c in columns.named(name, "key")}
    columns.included.update([column for column in key if columns.is_free(column)])
    columns.recognise("person")
    columns.recognise("time")
    person_is_guess = "person" not in columns.roles
    if person_is_guess and (person := _guess_person(columns)) is not None:
        columns.roles["person"] = person
    elif not person_is_guess and options.person is None:
        check_namesakes(table, columns.roles["person"], columns.free())
    points = {column for column in columns.free() if holds_points_of_a_form(table.names[column])}
    is_form = len(points) > 1 and any("Feedback" in name for name in table.names)
    for column in columns.free():
        if is_form and column not in points:
            columns.left_out[column] = "not an item"
        elif not table.names[column]:
            columns.left_out[column] = "no name"
        elif is_never_an_item(table.names[column]) or _counts_rows(table, column):
            columns.left_out[column] = "not an item"
    if not columns.free() and not columns.included:
        # With no items beside it, a score is no total: it is the one measurement.
        for column in columns.matching("score"):
            if columns.left_out.get(column) == "not an item":
                del columns.left_out[column]
    items = sorted([*columns.free(), *columns.included])
    return Plan(
        "wide", columns.roles, columns.left_out, items, columns.included, person_is_guess, key
    )


def _guess_person(columns: Columns) -> int | None:
    """A column that tells the rows apart: addresses, else other text, else leading numbers."""
    table, free = columns.table, columns.free()
    n_rows = sum(map(any, table.sample))
    first = next((row for row in table.sample if any(row)), None)
    if first is None:
        return None

    def tells_apart(column: int) -> bool:
        values = table.values(column)
        return len(set(values)) == len(values) >= n_rows - min(3, n_rows // 4)

    texts = [c for c in free if not is_blank(first[c]) and not looks_like_score(first[c])]
    for column in sorted(filter(tells_apart, texts), key=lambda column: "@" not in first[column]):
        values = table.values(column)
        if not any(map(looks_like_score, values)) and not holds_dates(values):
            return column
    is_id = 0 in free and tells_apart(0) and (not table.names[0] or _is_numbering(table))
    return 0 if is_id else None


def _counts_rows(table: Table, column: int) -> bool:
    """Each time that R or pandas saves a table again, it may gain another such column."""
    values = table.values(column)[:20] if column < 3 else []
    runs = ([str(n + start) for n in range(len(values))] for start in (0, 1))
    return len(values) >= 6 and values in runs


def _is_numbering(table: Table) -> bool:
    """Whether the first column's distinct numbers are ids, rather than measurements."""
    others = {cell for row in table.sample for cell in row[1:50] if looks_like_score(cell)}
    numbers = [cell for cell in table.values(0) if cell.isdecimal()]
    beside_scores = len(table.names) > 2 and len(set(numbers) - others) > max(len(others), 3)
    return _counts_rows(table, 0) or beside_scores
