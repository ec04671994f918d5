"""What an ability that changes adds to a result."""

from pydantic import Field

from ogive_engine.schema.base import Record


class LogitError(Record):
    """What a prediction allows for: the item's logit at ability θ has an error with the variance
    sd² + (slope_sd·(θ − at))². Unlike `se`, it leaves out the doubt about the scale."""

    sd: float
    at: float
    slope_sd: float


class GrowthPoint(Record):
    answers: int
    n: int = Field(description="The learners who gave that many.")
    gain: float = Field(description="In their mean ability, from their first answer to that one.")
    se: float | None = None


class AttemptPoint(Record):
    """Mean scores, as shares of the highest, from the `attempt` of one point up to the next's."""

    attempt: int = Field(description="1 for a learner's first answer.")
    n: int
    observed: float
    expected: float = Field(description="From each learner's earlier answers.")


class Skill(Record):
    name: str
    n_items: int
    share: float = Field(description="Of all answers. It is the skill's weight in an ability.")
    sd: float = Field(description="Of learners' standing in it, about their general level.")
    gain: float = Field(
        description="In the skill, from ten answers in a row, beyond general growth."
    )
    curve: list[AttemptPoint] | None = None


class Learning(Record):
    log_loss: float = Field(description="The mean −log chance of an answer, given earlier ones.")
    dynamics: dict[str, list[float]] = Field(
        description="The parameters of change, for `Predictor`. Not meant to be read."
    )
    skills: list[Skill] = Field(default_factory=list)
    curve: list[AttemptPoint] | None = Field(None, description="Over all of a learner's answers.")


class LearningFields(Record):
    growth: list[GrowthPoint] | None = None
    learning: Learning | None = None
