"""How well the model fits as a whole, and what went untested."""

from ogive_engine.report.words import counted, is_handful, n_scored
from ogive_engine.schema.results import Calibration

# Of a test's effect size, which is an RMSEA.
CLOSE_FIT, POOR_FIT = 0.05, 0.1
_OVERALL_TESTS = {"andersen", "wald", "score_groups", "m2"}
# The diagnostics that alone can find some fault, by what they ask.
_QUESTIONS = {
    "distractors": "whether the key is right",
    "q3": "whether items are tied to each other",
    "dif": "whether items differ between the groups",
    "rater_fit": "whether the raters mark consistently",
}


def of_test(effect_size: float, p_value: float) -> str:
    if p_value >= 0.05:
        return "no misfit found"
    if effect_size <= CLOSE_FIT:
        return "slight misfit"
    return "some misfit" if effect_size <= POOR_FIT else "poor fit"


def was_tested(result: Calibration) -> bool:
    """A narrow test can show that the model fails as a whole, but not that it holds."""
    fails = any(size > CLOSE_FIT for name, size in _misfits(result).items() if name != "groups")
    return fails or not _OVERALL_TESTS.isdisjoint(result.tests)


def in_words(result: Calibration) -> str:
    if not result.tests.keys() - {"groups"}:
        return ""
    if is_handful(result):
        persons = counted(n_scored(result), "person")
        return f"With only {persons}, nothing can be told of how well the model fits."
    misfits = _misfits(result)
    between_groups = misfits.pop("groups", 0)
    worst, said = max(misfits.values(), default=0), []
    if worst > POOR_FIT:
        said = ["As a whole, the answers follow the model poorly, so read the scores with care."]
    elif worst > CLOSE_FIT:
        said = ["As a whole, the answers follow the model only roughly."]
    elif was_tested(result):
        said = ["As a whole, the answers follow the model closely, as far as these data can tell."]
    if misfits.get("equal_slopes", 0) > CLOSE_FIT:
        freer = "gpcm" if result.model.traits.is_ordered else "2pl"
        said.append(f"Some items tell more than others, which the model `{freer}` allows for.")
    if between_groups > CLOSE_FIT:
        said.append("The test does not work alike in the groups, so compare them with care.")
    return " ".join(said)


def untested(result: Calibration) -> str:
    """Or else the lack of a flag would be read as the lack of a fault."""
    questions = [question for name, question in _QUESTIONS.items() if name in result.skipped]
    if not was_tested(result):
        questions.insert(0, "how well the model fits as a whole")
    if not questions:
        return ""
    why = " The end of the report says why." if result.skipped else ""
    return f"Not tested: {'; '.join(questions)}.{why}"


def doubt(result: Calibration) -> str:
    """For a headline, if a test found much amiss."""
    misfits = _misfits(result)
    if misfits.pop("groups", 0) > CLOSE_FIT:
        return "the test differs between the groups"
    return "the model fits poorly" if max(misfits.values(), default=0) > POOR_FIT else ""


def _misfits(result: Calibration) -> dict[str, float]:
    """The significant tests' effect sizes. Several are read at once, so the level is stricter."""
    tests = {} if is_handful(result) else result.tests
    return {
        k: test.effect_size for k, test in tests.items() if test.best_p_value < 0.05 / len(tests)
    }
