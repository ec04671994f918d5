"""A table's columns by name, and the plan of what each is read as."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import get_args

from ogive_engine.errors import name_some
from ogive_engine.read.dataset import Platform, Role
from ogive_engine.read.names import USUAL_NAMES, plain
from ogive_engine.read.options import Layout, ReadOptions
from ogive_engine.read.reasons import IGNORED
from ogive_engine.read.refusal import ReadError
from ogive_engine.read.table import Table, brief, tidy
from ogive_engine.read.times import holds_dates

ROLES: tuple[Role, ...] = get_args(Role)


@dataclass
class Plan:
    """Columns go by their positions."""

    layout: Layout
    roles: dict[Role, int]
    left_out: dict[int, str]  # with the reason
    joined: dict[Role, list[int]] = field(default_factory=dict)  # all the columns of an id
    covariates: list[int] = field(default_factory=list)
    attempt: int | None = None  # orders the repeats in place of the time
    # The rest is for wide tables.
    items: list[int] = field(default_factory=list)  # the values may yet put some in `left_out`
    certain: set[int] = field(default_factory=set)  # items, whatever their values
    labels: list[int] = field(default_factory=list)  # left out, but may say whose a row is
    key: dict[int, str] = field(default_factory=dict)
    platform: Platform | None = None
    shows_blanks: bool = False  # a blank is a question that was put
    retakes: bool = False  # the persons are settled, and a second row is a second attempt

    def parts(self, role: Role) -> list[int]:
        return self.joined.get(role, [self.roles[role]] if role in self.roles else [])

    def assign(self, role: Role, parts: list[int]) -> None:
        self.roles[role] = parts[0]
        if len(parts) > 1:
            self.joined[role] = parts
        for column in parts:
            self.left_out.pop(column, None)


class Columns:
    """A table's columns, and those that the options or earlier choices have taken."""

    def __init__(self, table: Table, options: ReadOptions) -> None:
        self.table, self.options = table, options
        self._exact: dict[str, list[int]] = defaultdict(list)
        self._plain: dict[str, list[int]] = defaultdict(list)
        for position, name in enumerate(table.names):
            self._exact[name].append(position)
            self._plain[table.plain_names[position]].append(position)
        for position, alias in enumerate(table.aliases):
            self._exact.setdefault(alias, [position])
        self.left_out = dict.fromkeys(self.all_named(options.ignore, "ignore"), IGNORED)
        self.included = set(self.all_named(options.include, "include"))
        self.roles: dict[Role, int] = {}
        self.joined: dict[Role, list[int]] = {}
        for role in ROLES:
            given = getattr(options, role)
            names = [given] if isinstance(given, str) else given or []
            parts = [self._only(role, self.named(name, role)) for name in dict.fromkeys(names)]
            if parts:
                self.roles[role] = parts[0]
            if len(parts) > 1:
                self.joined[role] = parts
        self.covariates = list(dict.fromkeys(self.all_named(options.covariates, "covariates")))
        for column in set(self.covariates) - self._shared():
            if self._is_taken(column):
                raise _two_roles(table.names[column], "covariates")

    def named(self, name: str, option: str) -> list[int]:
        return self.all_named([name], option)

    def matching(self, name: str) -> list[int]:
        return self._exact.get(tidy(name)) or self._plain.get(plain(tidy(name)) or "?", [])

    def all_named(self, names: Sequence[str], option: str) -> list[int]:
        if unknown := [name[:60] for name in names if not self.matching(name)]:
            raise ReadError(
                "unknown_column",
                f"`{option}` names the column {name_some(unknown)}, which the table does not "
                f"have. Its columns are {self.table.listed()}.",
            )
        return [position for name in names for position in self.matching(name)]

    def key(self) -> dict[int, str]:
        self.all_named(list(self.options.key), "key")
        return {c: right for name, right in self.options.key.items() for c in self.matching(name)}

    def is_free(self, column: int) -> bool:
        return not self._is_taken(column) and column not in self.covariates

    def _is_taken(self, column: int) -> bool:
        in_role = column in self.roles.values() or any(column in p for p in self.joined.values())
        return in_role or column in self.left_out or column in self.included

    def _shared(self) -> set[int]:
        """A class may be part of the persons' ids, their group, their cluster and a covariate."""
        describing = {column for role, column in self.roles.items() if role in ("group", "cluster")}
        return describing | set(self.joined.get("person", []))

    def plan(self, layout: Layout) -> Plan:
        return Plan(layout, self.roles, self.left_out, self.joined, self.covariates)

    def free(self) -> list[int]:
        taken = {*self.left_out, *self.included, *self.covariates, *self.roles.values()}
        taken.update(*self.joined.values())
        return [column for column in range(len(self.table.names)) if column not in taken]

    def recognise(self, role: Role, names: Sequence[str] = ()) -> None:
        """Gives a role that is still open to the first column with one of its usual names."""
        for name in [*names, *USUAL_NAMES[role]]:
            found = [column for column in self._plain.get(name, []) if self.is_free(column)]
            if role == "time" and name != "timestamp":  # `time` is often the seconds taken
                found = [column for column in found if holds_dates(self.table.values(column))]
            if found and role not in self.roles:
                self.roles[role] = self._only(role, found)

    def _only(self, role: Role, found: list[int]) -> int:
        name = brief(self.table.names[found[0]])
        if len(found) > 1:
            raise ReadError(
                "duplicate_columns",
                f"{len(found)} columns are called {name}, so the {role} could be either. "
                "Rename or remove one.",
            )
        may_share = role in ("group", "cluster") and found[0] in self._shared()
        if self._is_taken(found[0]) and not may_share:
            raise _two_roles(self.table.names[found[0]], role)
        return found[0]


def _two_roles(name: str, option: str) -> ReadError:
    return ReadError(
        "conflicting_options",
        f"The column {brief(name)} is named by `{option}` and by another option. Give it one role.",
        [name],
    )
