"""What a platform asks of a learner's next items, and what it gets."""

from pydantic import Field

from ogive_engine.read.inline import Id, Ids, Time
from ogive_engine.schema.base import Options, Record

# With fewer responses an item is new: its difficulty is still off by half a logit or so.
NEW_UNDER = 30


class SelectionCriteria(Options):
    n: int = Field(1, ge=1, le=1_000)
    target: float | None = Field(
        None,
        gt=0,
        lt=1,
        description="The chance of success to come nearest to; for ordered items, the expected "
        "share of the marks. Left out: the most informative items.",
    )
    skill: Id | None = Field(None, description="Only items of this skill.")
    items: Ids | None = Field(None, description="Only these items.")
    exclude: Ids = Field([], description="Items to leave out, such as those shown but not logged.")
    include_seen: bool = Field(False, description="Whether answered items may come again.")
    new_share: float = Field(
        0,
        ge=0,
        le=1,
        description=f"The share of places for items with under {NEW_UNDER} responses.",
    )
    max_exposure: float = Field(
        1, gt=0, le=1, description="The largest share of learners who are offered any one item."
    )
    time: Time | None = Field(None, description="Left out: right after the last answer.")


class NextItem(Record):
    id: str
    expected: float = Field(description="The score; for a binary item, the chance of success.")
    information: float
    new: bool = Field(description=f"Whether it has under {NEW_UNDER} responses.")
