"""Who each row of a wide table is. A score never stands under what could be another's id."""

from itertools import combinations, groupby

import numpy as np
import polars as pl

from ogive_engine.arrays import Mask
from ogive_engine.read.codebook import Coded, code_all
from ogive_engine.read.ids import ids_of, is_filled
from ogive_engine.read.names import (
    NAME_NAMES,
    PERSONAL_NAMES,
    names_an_id,
    plain,
)
from ogive_engine.read.reasons import DERIVED, EMPTY, IGNORED, TOTAL
from ogive_engine.read.refusal import ReadError
from ogive_engine.read.rivals import check_repeats
from ogive_engine.read.table import brief
from ogive_engine.read.values import BLANKS
from ogive_engine.read.wide.candidates import Candidate, Kind, differing, first_item
from ogive_engine.read.wide.sheet import Sheet
from ogive_engine.schema.base import Notice

MOST_CANDIDATES = 24
WIDEST_LOG = 12  # columns of numbers
_PROPER_NAME = r"^[^\p{Ll}\d]\D+$"


def find_persons(sheet: Sheet, scored: Mask) -> tuple[Coded, list[Notice]]:
    """Settles `Plan.roles`, and takes rows with neither scores nor an id out of those kept."""
    plan, options = sheet.plan, sheet.options
    given = Candidate(sheet, plan.parts("person"), scored) if "person" in plan.roles else None
    is_settled = bool(options.person) or plan.retakes
    chosen = given if given and is_settled else _choose(sheet, given, scored)
    if given and chosen is not given:
        plan.left_out[plan.roles.pop("person")] = "not the persons' ids"
    if chosen is None:
        return _row_numbers(sheet, scored)
    plan.assign("person", chosen.positions)
    column, kept = chosen.column, sheet.rows.kept
    if not scored[kept].all():
        is_nameless = column.where(column.texts.str.to_lowercase().is_in(BLANKS))
        for row in np.flatnonzero(kept & ~scored & is_nameless).tolist():
            sheet.rows.skip(row, "neither an id nor scores")
    person = ids_of("person", column, kept, chosen.positions[0], sheet.table)
    if len(person.texts) == kept.sum() or options.repeats or plan.retakes:
        return person, []
    _check_repeats(sheet, person, scored)
    if is_settled or plan.attempt is not None or chosen.distinct == 1:
        return person, []
    if _are_namesakes(chosen, was_recognised=chosen is given):
        return _kept_apart(sheet, person, chosen)
    _check_one_person(sheet, person, chosen, scored)
    return person, []


def _candidates(sheet: Sheet, scored: Mask) -> list[Candidate]:
    plan = sheet.plan
    unusable = IGNORED, TOTAL, DERIVED, EMPTY
    scanned = {*plan.labels, *plan.items}
    positions = [
        c for c, why in sorted(plan.left_out.items()) if why not in unusable and c in scanned
    ]
    return [Candidate(sheet, [position], scored) for position in positions[:MOST_CANDIDATES]]


def _choose(sheet: Sheet, recognised: Candidate | None, scored: Mask) -> Candidate | None:
    may_number_responses = recognised and plain(recognised.name) == "id"
    if recognised and not may_number_responses and not _are_namesakes(recognised, True):
        return recognised
    candidates = _candidates(sheet, scored)
    if recognised and recognised.kind == "name":
        candidates = sorted([recognised, *candidates], key=lambda c: c.positions)

    def of_kind(*kinds: Kind) -> list[Candidate]:
        found = [c for kind in kinds for c in candidates if c.kind == kind]
        return sorted(found, key=lambda c: not names_an_id(c.name))

    names = _full_names(sheet, of_kind("name"), scored)
    # An address that comes again is a second attempt, unless siblings share it.
    addresses = [c for c in of_kind("address") if c.filled == 1]
    addresses = [
        c
        for c in addresses
        if c.distinct == 1 or (c.agrees_with(names) if names else c.distinct > 0.2)
    ]
    if recognised and not _are_namesakes(recognised, True):
        # In a form's export, `ID` numbers the responses.
        is_form = addresses and (addresses[0].distinct < 1 or "time" in sheet.plan.roles)
        return addresses[0] if is_form and recognised.kind == "counter" else recognised
    codes, counters = of_kind("code"), of_kind("counter")
    # A place in a list is the person's own, but in the next list it is somebody else's.
    places = [c for c in counters if names_an_id(c.name) and not sheet.plan.platform]
    whole = [*codes, *([names] if names else []), *places]
    ranked = [
        *addresses,
        *(c for c in whole if c.identifies),
        *(c for c in codes if c.filled == 1 and c.distinct > (0.3 if names_an_id(c.name) else 0.8)),
        *([names] if names and names.filled == 1 else []),
        *(c for c in of_kind("number") + counters if c.identifies),
        # These lack an id somewhere or have one twice, and are refused or checked for that.
        *(c for c in [*whole, *of_kind("address", "number")] if c.distinct > 0.9),
    ]
    if not ranked:
        _check_no_pair(sheet, candidates, scored)
    return next(iter(ranked), recognised)


def _full_names(sheet: Sheet, candidates: list[Candidate], scored: Mask) -> Candidate | None:
    """The first column of names, with the surnames or first names beside it."""

    def is_varied(c: Candidate) -> bool:
        return plain(c.name) in NAME_NAMES or c.distinct > 0.5 or c.n_values > 8

    def is_part(c: Candidate) -> bool:
        is_word = c.values.head(200).str.contains(r"^[^\p{Ll}\s]\S*$").mean()
        return plain(c.name) in NAME_NAMES[2:] or float(str(is_word)) > 0.6

    varied = sorted(filter(is_varied, candidates), key=lambda c: c.positions)
    for _, run in groupby(enumerate(varied), lambda pair: pair[1].positions[0] - pair[0]):
        columns = [c for _, c in run]
        parts = [c.positions[0] for c in columns if is_part(c)][:2]
        whole = [Candidate(sheet, parts, scored)] if len(parts) == 2 else []
        best = max([*whole, *columns], key=lambda c: (c.filled, c.distinct))
        if best.distinct > 0.25 or plain(best.name) in NAME_NAMES or names_an_id(best.name):
            return best if best.n_values > 1 or len(best.values) == 1 else None
    return None


def _are_namesakes(names: Candidate, was_recognised: bool) -> bool:
    """Whether equal names are two persons rather than one person's two attempts."""
    if names.distinct == 1 or names.kind != "name":
        return False
    is_timed = "time" in names.sheet.plan.roles
    is_rare = len(names.values) - names.n_values <= max(2, len(names.values) / 4)
    if not was_recognised:
        return is_rare or not is_timed
    return is_rare and not is_timed and names.values.head(200).str.contains(_PROPER_NAME).all()


def _kept_apart(sheet: Sheet, person: Coded, names: Candidate) -> tuple[Coded, list[Notice]]:
    rows, first_row = np.flatnonzero(sheet.rows.kept), sheet.table.first_row
    ids = person.texts.gather(person.codes[rows])
    shared = ids.is_duplicated()
    numbers = pl.Series(rows + first_row).cast(pl.String)
    apart = code_all((ids + " (row " + numbers + ")").zip_with(shared, ids))
    codes = np.zeros(len(person.codes), dtype=np.uint32)
    codes[rows] = apart.codes
    listed = ", ".join(numbers.filter(shared).head(12))
    message = (
        f"{shared.sum():,} rows share their name with another, and were kept apart by their row "
        f"numbers: {listed}. If they are one person's attempts, set `repeats` to first or last."
    )
    return Coded(codes, apart.texts), [Notice(code="namesakes", message=message)]


def _check_repeats(sheet: Sheet, person: Coded, scored: Mask) -> None:
    plan = sheet.plan
    rows = np.flatnonzero(scored & (person.codes < 1_000))
    raters = [sheet.column(plan.roles["rater"])] if "rater" in plan.roles else []
    whose = np.column_stack([column.codes[rows] for column in (person, *raters)])
    # A rater's number may pass for a first item.
    positions = [c.positions[0] for c in _candidates(sheet, scored)] + [first_item(sheet)]
    columns = {str(c): sheet.column(c).texts.gather(sheet.column(c).codes[rows]) for c in positions}
    no_item = np.zeros(len(rows), dtype=np.uint32)
    check_repeats(whose, no_item, pl.DataFrame(columns), plan, sheet.table, sheet.options)


def _check_one_person(sheet: Sheet, person: Coded, ids: Candidate, scored: Mask) -> None:
    """One number in two classes, or given to two pupils, is not one pupil's two attempts."""
    for other in _candidates(sheet, scored):
        is_personal = other.kind in ("name", "address") and other.n_values > 0.8 * len(person.texts)
        if not (is_personal or plain(other.name) in PERSONAL_NAMES):
            continue
        for row in differing(person, other.column, scored)[:1]:
            earlier = int((scored & (person.codes == person.codes[row])).argmax())
            raise ReadError(
                "unclear_person",
                f"The id at {sheet.table.place(ids.positions[0], row)} is also that of row "
                f"{earlier + sheet.table.first_row}, but their {brief(other.name)} differs. If "
                "they are two persons, name both columns as `person`; if one, only the first.",
                [ids.name, other.name],
            )


def _check_no_pair(sheet: Sheet, candidates: list[Candidate], scored: Mask) -> None:
    """Two columns that tell the rows apart: person and rater or item, or class and number."""
    plan, columns = sheet.plan, candidates[:6]
    is_free = not (sheet.options.layout or plan.roles.keys() & {"person", "count"})
    if is_free and len(plan.items) <= WIDEST_LOG:
        # A log's numbered persons and items may pass for the first scores.
        firsts = [c for c in plan.items[:-1][:2] if c not in plan.left_out]
        columns += [Candidate(sheet, [position], scored) for position in firsts]
    n_rows = int(scored.sum())
    for pair in combinations([c for c in columns if c.filled == 1], 2):
        few, many = sorted(pair, key=lambda c: c.n_values)
        n_few, n_many = few.n_values, many.n_values
        # Short of a full crossing, chance would have given some ten rows another's pair.
        is_dense = n_rows >= 0.7 * n_few * n_many or n_rows**2 >= 20 * n_few * n_many
        is_crossed = n_few > 1 and 5 <= n_many < n_rows / 1.3 and is_dense
        if is_crossed and pl.DataFrame([few.values.alias("a"), many.values]).is_unique().all():
            raise ReadError(
                "unclear_person",
                f"Only {brief(many.name)} and {brief(few.name)} together tell the rows apart. If "
                "they make up an id, name both as `person`. If the second is who gave the scores, "
                "name the first as `person` and the second as `rater`. If each row is one "
                "response, name the `person`, `item` and `score` columns.",
                [many.name, few.name],
            )


def _row_numbers(sheet: Sheet, scored: Mask) -> tuple[Coded, list[Notice]]:
    """Empty rows keep their numbers, so that results can be set beside the table."""
    kept = sheet.rows.kept
    first_column = sheet.scan.columns.get(0) if 0 in sheet.plan.labels else None
    is_person = sheet.has_cells | (is_filled(first_column) if first_column else False)
    if any(why in (TOTAL, DERIVED) for why in sheet.plan.left_out.values()) or sheet.plan.labels:
        is_person[len(scored) - int(scored[::-1].argmax()) :] = False  # a filled-down formula
    for row in np.flatnonzero(kept & ~is_person).tolist():
        sheet.rows.skip(row, "neither an id nor scores")
    numbers = np.flatnonzero(kept) + 1
    message = (
        "No column names or numbers the persons, so they go by their places in the table: 1 is "
        f"row {sheet.table.first_row}, and empty rows count. `person` names a column of ids."
    )
    places = (np.cumsum(kept) - 1).clip(0).astype(np.uint32)
    ids = Coded(places, pl.Series(numbers).cast(pl.String))
    return ids, [Notice(code="persons_numbered", message=message)]
