"""Each level's share, and the accuracy and consistency of the decisions."""

import numpy as np

from ogive_engine.arrays import Floats, Ints
from ogive_engine.data.pairs import by_person
from ogive_engine.data.responses import Responses
from ogive_engine.decide.conversion import fitted_paper
from ogive_engine.decide.retest import N_DRAWS, retest, sampled
from ogive_engine.models.fitting import Fitted
from ogive_engine.schema.grades import Classification, GroupShares, Level, Share
from ogive_engine.schema.results import Calibration
from ogive_engine.score.grades import Grader, abilities_of
from ogive_engine.score.persons import scored_persons
from ogive_engine.score.prior import ScoringPrior

_N_NEAREST = 30


def classify(
    result: Calibration, fitted: Fitted, responses: Responses, grader: Grader, seed: int
) -> Classification:
    """`responses` are as submitted, since absentees get a level too."""
    assert result.persons is not None
    ability, se = abilities_of(result.persons), result.persons["se"].to_numpy()
    level, persons = grader.levels(ability), by_person(responses).responses
    person, true_ability, second_ability = _draws(result, fitted, ability, se, seed)
    thresholds = [grader.ability_at(cut) for cut in grader.cuts.values()]
    given, true = level[person], grader.levels(true_ability)
    second = None if second_ability is None else grader.levels(second_ability)
    shares = _shares(grader, level, persons)
    levels = [Level(**dict(shares[0]))]
    for at, (cut, threshold) in enumerate(zip(grader.cuts.values(), thresholds, strict=True), 1):
        reaching = [row for row in result.score_table or () if row.level in grader.names[at:]]
        error = _error_at(threshold, result, fitted, ability, se)
        levels.append(
            Level(
                **dict(shares[at]),
                cut=cut,
                se=error and grader.slope * error,
                raw_score=reaching[0].raw_score if reaching else None,
                accuracy=np.mean((given >= at) == (true >= at)),
                consistency=None if second is None else np.mean((given >= at) == (second >= at)),
            )
        )
    return Classification(
        levels=levels,
        groups=[
            GroupShares(group=label, levels=_shares(grader, own, persons))
            for at, label in enumerate(persons.group_labels)
            if (own := np.where(persons.group == at, level, -1)).max() >= 0
        ],
        accuracy=np.mean(given == true),
        consistency=None if second is None else np.mean(given == second),
    )


def _shares(grader: Grader, level: Ints, persons: Responses) -> list[Share]:
    counts = np.ones(len(level)) if persons.count is None else persons.count
    heads, mass = (
        np.bincount(level + 1, weights, len(grader.names) + 1)[1:]
        for weights in (counts, persons.mass)
    )
    return [
        Share(name=name, n=round(n), share=own / (mass.sum() or 1))
        for name, n, own in zip(grader.names, heads, mass, strict=True)
    ]


def _draws(
    result: Calibration, fitted: Fitted, ability: Floats, se: Floats, seed: int
) -> tuple[Ints, Floats, Floats | None]:
    """Persons, their true abilities, and their scores on a second sitting."""
    if result.learning:
        person = sampled(fitted.responses.mass * np.isfinite(ability), ability, N_DRAWS)
        return person, np.random.default_rng(seed).normal(ability[person], se[person]), None
    prior = ScoringPrior.of(result)
    again = retest(fitted, prior, ability, seed)
    if result.scoring == "sum":
        second = fitted_paper(result, fitted).summed_abilities(again.responses, prior)[0]
    else:
        pairs, items = fitted.pairs._replace(responses=again.responses), fitted.estimate.parameters
        scored = scored_persons(again.responses, pairs, items.answered, prior, result.scoring)
        second = abilities_of(scored)
    return again.person, again.true_ability, second


def _error_at(
    cut: float, result: Calibration, fitted: Fitted, ability: Floats, se: Floats
) -> float | None:
    """From the information of the items that an average person answered. Where that does not add
    up to a score's precision, from the persons nearest the cut."""
    model = result.model
    if model.dimensions or model.testlets or model.design == "adaptive" or result.learning:
        nearest = np.argsort(np.abs(ability - cut))[:_N_NEAREST]
        return float(np.sqrt(np.nanmean(se[nearest] ** 2)))
    responses, items = fitted.pairs.responses, fitted.estimate.parameters.answered
    exposure = responses.totals.sum(axis=1) / responses.mass.sum()
    information = exposure @ items.information(items.curves(np.array([cut])))[:, 0]
    return float(information**-0.5) if information > 1e-12 else None
