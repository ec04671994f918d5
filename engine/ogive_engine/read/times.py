"""Times as people and platforms write them, in microseconds since 1970 (UTC)."""

from collections.abc import Sequence

import numpy as np
import polars as pl
from numpy.typing import NDArray

from ogive_engine.read.repeats import NO_TIME
from ogive_engine.read.table import tidy_all
from ogive_engine.read.values import BLANKS, is_blank

Ticks = NDArray[np.int64]
UNREADABLE = NO_TIME + 1
ORDERS = ("day-first", "month-first")

# How the months' names begin in English, German, French, Spanish, Italian, Portuguese and Dutch.
_MONTH_NAMES = [
    "jan jän ene gen", "feb fév fev", "mar mär mrz maa mrt", "apr avr abr", "may mai mag mei",
    "jun juin giu", "jul juil lug", "aug aoû ago", "sep set", "oct okt ott out", "nov",
    "dec dez déc dic",
]  # fmt: skip
_MONTHS = {name: n + 1 for n, names in enumerate(_MONTH_NAMES) for name in names.split()}
_CLOCK = (
    r"(?<hour>\d{1,2}):(?<minute>\d\d)(?::(?<second>\d\d(?:[.,]\d+)?))?\s*(?:(?<half>[ap])\.?\s?m)?"
    r"\s*(?:utc|gmt)?\s*(?:(?<zone_hour>[-+]\d\d?):?(?<zone_minute>\d\d)?)?"
)
_ISO_FORMATS = [f"%Y-%m-%d{t}%H:%M:%S%.f{zone}" for t in " T" for zone in ("", "Z", "%#z")]
# Microseconds per unit of an epoch time. Between 1973 and 2100, its size tells its unit.
_EPOCH_UNITS = (1e6, 1e3, 1.0, 1e-3)
_EARLIEST, _LATEST = 1e14, 4.1e15
_SPREADSHEET_DAY_OF_1970 = 25_569


class TimeColumn:
    """Collects a column block by block, in each order of day and month that is still open."""

    def __init__(self, sample: Sequence[str], order: str | None) -> None:
        # Other numbers (a counter, time since a start) still put attempts in order.
        self.is_counter = not holds_dates(sample) and _most(_as_number(_filled(sample)))
        # They are kept as seconds, as a record's are, unless they are too large for that.
        largest = np.nanmax(np.abs(_as_number(_filled(sample)).to_numpy()), initial=0)
        self._unit = 1e6 if largest < 1e11 else 1.0
        self._blocks: dict[str, list[Ticks]] = {o: [] for o in ([order] if order else ORDERS)}

    def add(self, texts: pl.Series) -> None:
        if self.is_counter:
            quick = (_as_number(texts) * self._unit).round().cast(pl.Int64, strict=False)
        else:
            quick = _from_number(texts)
            quick = quick.fill_null(_from_iso(texts)) if quick.has_nulls() else quick
        ticks = quick.fill_null(NO_TIME).to_numpy()
        rest = np.flatnonzero((quick.is_null() & texts.is_not_null()).to_numpy())
        for order, blocks in self._blocks.items():
            if len(rest):
                ticks = ticks.copy()
                ticks[rest] = _from_any_date(tidy_all(texts.gather(rest)), order)
            blocks.append(ticks)

    def readings(self) -> list[Ticks]:
        """The column in each order that makes a difference; leaves this object empty."""
        one, *other = self._blocks.values()
        self._blocks = {}
        differs = other and not all(
            a is b or np.array_equal(a, b) for a, b in zip(one, other[0], strict=True)
        )
        return [np.concatenate(blocks) for blocks in ([one, *other] if differs else [one])]


def holds_dates(sample: Sequence[str]) -> bool:
    texts = _filled(sample)
    if _most(_as_number(texts)):
        return _from_number(texts).null_count() <= len(texts) // 20
    return any(2 * np.sum(_from_any_date(texts, o) > UNREADABLE) > len(texts) for o in ORDERS)


def _filled(sample: Sequence[str]) -> pl.Series:
    return pl.Series([cell for cell in sample if not is_blank(cell)], dtype=pl.String)


def _most(values: pl.Series) -> bool:
    return 2 * values.null_count() < len(values)


def _as_number(texts: pl.Series) -> pl.Series:
    number = texts.cast(pl.Float64, strict=False)
    if number.null_count() > texts.null_count() and texts.str.contains(r"^\s*\d+(,\d+)?\s*$").any():
        number = texts.str.strip_chars().str.replace(",", ".").cast(pl.Float64, strict=False)
    return number.fill_nan(None)


def _from_number(texts: pl.Series) -> pl.Series:
    numbers, x = _as_number(texts), pl.first()
    ends = np.array([numbers.min(), numbers.max()], dtype=np.float64)
    for unit in _EPOCH_UNITS:  # A log keeps to one unit.
        if ((ends * unit >= _EARLIEST) & (ends * unit <= _LATEST)).all():
            return (numbers * unit).round().cast(pl.Int64)
    epochs = [
        pl.when((x * unit).is_between(_EARLIEST, _LATEST)).then(x * unit) for unit in _EPOCH_UNITS
    ]
    days = (x - _SPREADSHEET_DAY_OF_1970) * 86_400e3
    serial = pl.when(x.is_between(36_526, 55_000)).then(days.round() * 1e3)  # 2000 to 2050
    return (
        numbers.to_frame().select(pl.coalesce(*epochs, serial).round().cast(pl.Int64)).to_series()
    )


def _from_iso(texts: pl.Series) -> pl.Series:
    """A short cut for logs: reads the rows that are spelt like the first."""
    first = texts.drop_nulls().head(1)
    for spelling in _ISO_FORMATS if first.str.contains(r"^\d{4}-").any() else []:
        if not first.str.to_datetime(spelling, strict=False).has_nulls():
            return texts.str.to_datetime(spelling, strict=False, cache=False).dt.epoch("us")
    return pl.Series(dtype=pl.Int64).clear(len(texts))


def _from_any_date(texts: pl.Series, order: str) -> Ticks:
    text = pl.col("text")
    date = text.str.replace(_CLOCK, " ")
    parts = (
        texts.str.to_lowercase()
        .to_frame("text")
        .with_columns(
            text.str.extract_groups(_CLOCK).struct.unnest(),
            numbers=date.str.extract_all("[0-9]+"),
            month=date.str.extract(rf".*\b({'|'.join(_MONTHS)})").replace_strict(
                _MONTHS, default=None
            ),
        )
    )
    ticks = (_day(order) + _time_of_day()).fill_null(UNREADABLE)
    ticks = pl.when(text.is_in(BLANKS)).then(pl.lit(NO_TIME, pl.Int64)).otherwise(ticks)
    return parts.select(ticks).to_series().to_numpy()


def _day(order: str) -> pl.Expr:
    numbers, month = pl.col("numbers"), pl.col("month").cast(pl.String)
    a, b, c = (numbers.list.get(n, null_on_oob=True) for n in range(3))
    named, year_first = numbers.list.len() == 2, a.str.len_bytes() == 4
    day_first = pl.col("text").str.contains(r"\d\.\s?\d\d?\.") | (order == "day-first")

    def iso(year: pl.Expr, month: pl.Expr, day: pl.Expr) -> pl.Expr:
        return pl.format("{}-{}-{}", year.str.replace(r"^(\d\d)$", "20$1"), month, day)

    date = (
        pl.when(numbers.list.len() > 3).then(None)
        .when(named & year_first).then(iso(a, month, b))
        .when(named).then(iso(b, month, a))
        .when(year_first).then(iso(a, b, c))
        .when(day_first).then(iso(c, b, a))
        .otherwise(iso(c, a, b))
    )  # fmt: skip
    return date.str.to_datetime("%Y-%m-%d", strict=False).dt.epoch("us")


def _time_of_day() -> pl.Expr:
    def part(name: str) -> pl.Expr:
        return pl.col(name).str.replace(",", ".").cast(pl.Float64, strict=False).fill_null(0)

    twelve_hour = part("hour") % 12 + 12 * (pl.col("half") == "p")
    hour = twelve_hour.fill_null(part("hour")) - part("zone_hour")
    minute = part("minute") - part("zone_minute") * part("zone_hour").sign()
    return (((hour * 60 + minute) * 60 + part("second")) * 1e6).round().cast(pl.Int64)
