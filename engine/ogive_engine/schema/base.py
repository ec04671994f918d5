"""What all options and all results share."""

from html import escape

import polars as pl
from pydantic import BaseModel, ConfigDict, Field, InstanceOf
from pydantic.json_schema import SkipJsonSchema

from ogive_engine.schema.frames import item_table, short_table


class Options(BaseModel):
    """Input. A misspelt name is refused, since ignoring it would give a different analysis."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)


class Record(BaseModel):
    """Output. Its validator is built on first use, since a run needs few of them."""

    model_config = ConfigDict(frozen=True, defer_build=True)


class Notice(Record):
    """Something that the reader of a result should know."""

    code: str
    message: str
    items: list[str] = Field(default_factory=list)


class Fit(Record):
    """What every fitted model reports."""

    converged: bool
    iterations: int
    log_likelihood: float = Field(description="The method's own, without priors.")
    n_parameters: int
    aic: float
    bic: float
    n_persons: int = Field(description="The rows of `persons`.")
    n_counted: int | None = Field(None, description="With a `count`, whom those rows stand for.")
    n_excluded: int = Field(0, description="How many of these persons `exclude_persons` named.")
    passed_over: dict[str, int] = Field(
        default_factory=dict,
        description="How many cells do not count, by kind, such as `blank`, `missing_code` and "
        "`repeat`.",
    )
    warnings: list[Notice] = Field(default_factory=list)
    # A row per submitted person: `id`, `status`, then the model's own columns. A frame, because a
    # million models would take seconds and gigabytes. None under `diagnostics="none"`.
    persons: SkipJsonSchema[InstanceOf[pl.DataFrame] | None] = Field(
        default=None, exclude=True, repr=False
    )

    @property
    def items_frame(self) -> pl.DataFrame:
        """The items or components, with the flat columns that an export has."""
        return item_table(self.model_dump(mode="json"))

    def __repr__(self) -> str:
        return f"{self._headline()}\n{short_table(self.model_dump(mode='json'))}"

    __str__ = __repr__

    def _repr_html_(self) -> str:
        table = short_table(self.model_dump(mode="json"))
        return f"<p>{escape(self._headline())}</p>{table._repr_html_()}"

    def _headline(self) -> str:
        state = "Converged" if self.converged else "Did not converge"
        codes = ", ".join(notice.code for notice in self.warnings)
        fit = f"{state}; {self.n_persons:,} persons; log likelihood {self.log_likelihood:,.1f}."
        return f"{fit} See `warnings`: {codes}." if codes else fit
