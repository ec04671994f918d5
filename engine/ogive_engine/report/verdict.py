"""What a result comes to, for a reader with no statistics."""

from collections import Counter
from dataclasses import dataclass, replace
from typing import Literal, get_args

from ogive_engine.errors import name_some
from ogive_engine.report import structure_verdict
from ogive_engine.report.words import FAULTS, counted, n_included, not_counted
from ogive_engine.schema.banks import Recalibration
from ogive_engine.schema.base import Notice
from ogive_engine.schema.diagnostics import FlagCode
from ogive_engine.schema.latent_classes import LatentClassFit
from ogive_engine.schema.logistic_mixtures import LogisticMixtureFit
from ogive_engine.schema.mixtures import MixtureFit
from ogive_engine.schema.request import Result
from ogive_engine.schema.results import Calibration, Item

Tone = Literal["good", "neutral", "attention", "bad"]

FEW_ANSWERS = 100
_BY_GRAVITY = get_args(FlagCode)
# Of a test's effect size, which is an RMSEA.
CLOSE_FIT, POOR_FIT = 0.05, 0.1
_FAIRLY_RELIABLE = 0.7
# To judge a test as a whole. With 20, a reliability of 0.8 has an error of about 0.07.
_LEAST_PERSONS = 20
_LEADING_NOTES = "direction_undecided", "severities_assumed"  # they put every score in doubt
_RELIABILITIES = [
    (0.9, "very reliable", "enough for weighty decisions about individuals"),
    (0.8, "reliable", "enough for most decisions about individuals"),
    (0.7, "fairly reliable", "enough for a class test, but not alone for a weighty decision"),
    (0.5, "rough", "enough to compare classes, but not to rank individuals"),
    (0.0, "unreliable", "much of a score is chance; more or better items would help"),
]


@dataclass(frozen=True)
class Verdict:
    tone: Tone
    headline: str
    sentences: list[str]
    flagged: list[Item]  # gravest first
    notes: list[Notice]  # the warnings that the flags do not already tell


def verdict_on(result: Result) -> Verdict:
    if isinstance(result, Calibration):
        verdict = _on_items(result)
    elif isinstance(result, LatentClassFit):
        verdict = _on_classes(result)
    else:
        verdict = _on_components(result)
    if choice := next((note for note in verdict.notes if note.code == "blanks_reorder"), None):
        verdict = replace(
            verdict,
            tone="attention",
            headline="First decide whether a blank counts as wrong",
            sentences=[choice.message, f"{verdict.headline}.", *verdict.sentences],
            notes=[note for note in verdict.notes if note is not choice],
        )
    if isinstance(result, Recalibration) and not result.published:
        verdict = replace(
            verdict,
            tone="attention",
            headline=f"Version {result.version} was held back",
            sentences=[f"{verdict.headline}.", *verdict.sentences],
        )
    gaps = [not_counted(result.passed_over)] if result.passed_over else []
    if result.converged:
        return replace(verdict, sentences=[*verdict.sentences, *gaps])
    advice = "Do not rely on what follows. Raise `max_iterations`, or choose a simpler model."
    return replace(
        verdict, tone="bad", headline="The calculation did not settle", sentences=[advice, *gaps]
    )


def fit_in_words(effect_size: float, p_value: float) -> str:
    if p_value >= 0.05:
        return "no misfit found"
    if effect_size <= CLOSE_FIT:
        return "slight misfit"
    return "some misfit" if effect_size <= POOR_FIT else "poor fit"


def _on_items(result: Calibration) -> Verdict:
    flagged = sorted((item for item in result.items if item.flags), key=_gravity)
    checked = sum(item.rmsd is not None or item.infit is not None for item in result.items)
    tone: Tone
    if flagged:
        tone, headline = "attention", _to_look_at(result, flagged)
    elif n_raters := sum(bool(rater.flags) for rater in result.raters or ()):
        tone = "attention"
        headline = f"{counted(n_raters, 'rater needs', 'raters need')} a look"
    elif checked:
        tone, headline = "good", "No item shows a clear fault"
    elif isinstance(result, Recalibration) and result.link and result.link.n_tested:
        tone, headline = "good", "No item has clearly changed"
    else:
        tone, headline = "neutral", "The items were estimated, but not checked for faults"
    sentences = [
        _bank_version(result),
        *(note.message for note in result.warnings if note.code in _LEADING_NOTES),
        _tally(flagged),
        _reliability(result),
        *structure_verdict.sentences(result),
        _model_fit(result),
        _thin_evidence(result) if checked else "",
    ]
    told = {item.id for item in flagged}
    notes = [
        warning
        for warning in [
            *(result.held if isinstance(result, Recalibration) else []),
            *result.warnings,
        ]
        if not (warning.code in FAULTS and warning.items and told.issuperset(warning.items))
        and warning.message not in sentences
    ]
    is_handful = _n_scored(result) < _LEAST_PERSONS
    if tone == "good" and (doubt := _doubt(result)):
        tone, headline = "attention", f"{headline}, but {doubt}"
    elif tone == "good" and (is_handful or any(note.code in FAULTS for note in notes)):
        tone = "neutral"
    return Verdict(tone, headline, [said for said in sentences if said], flagged, notes)


def _doubt(result: Calibration) -> str:
    """What keeps a test without faulty items from a clean bill."""
    if any(note.code == "severities_assumed" for note in result.warnings):
        return "the raters' average severity is assumed"
    if (value := _trusted_reliability(result)) is not None and round(value, 2) < _FAIRLY_RELIABLE:
        return f"the scores are {_level(value)[0]}"
    misfits = _misfits(result)
    if misfits.pop("groups", 0) > CLOSE_FIT:
        return "the test differs between the groups"
    return "the model fits poorly" if max(misfits.values(), default=0) > POOR_FIT else ""


def _to_look_at(result: Calibration, flagged: list[Item]) -> str:
    """A set of tied items is one thing to look at, although one of its items carries the flag."""
    carriers = {tied.items[0] for tied in result.tied_sets}
    n_items, n_sets = (
        sum(len(item.flags) > (item.id in carriers) for item in flagged),
        len(carriers),
    )
    parts = [
        f"{n_items:,} of {n_included(result):,} items" if n_items else "",
        counted(n_sets, "set of tied items", "sets of tied items") if n_sets else "",
    ]
    return (
        f"{' and '.join(filter(None, parts))} {'needs' if n_items + n_sets == 1 else 'need'} a look"
    )


def _gravity(item: Item) -> tuple[int, int, int]:
    return _BY_GRAVITY.index(item.flags[0].code), -len(item.flags), -item.n


def _bank_version(result: Calibration) -> str:
    if not isinstance(result, Recalibration):
        return ""
    fate = "was published" if result.published else "was held back"
    return f"This run made version {result.version} of the bank, which {fate}."


def _tally(flagged: list[Item]) -> str:
    if len(flagged) <= 5:
        return ""
    tally = Counter(flag.code for item in flagged for flag in item.flags)
    if len(tally) == 1:
        return ""
    listed = ", ".join(f"{FAULTS[code]} ({tally[code]:,})" for code in _BY_GRAVITY if tally[code])
    return f"By reason, the gravest first: {listed}."


def _trusted_reliability(result: Calibration) -> float | None:
    if not (precision := result.precision) or _n_scored(result) < _LEAST_PERSONS:
        return None
    by_sets = precision.reliability_by_sets
    return precision.reliability if by_sets is None else by_sets


def _n_scored(result: Calibration) -> int:
    """Each dimension has a population of the same persons."""
    by_group = {population.group: population.n for population in result.populations}
    return sum(by_group.values()) or result.n_persons


def _level(reliability: float) -> tuple[str, str]:
    return next(level[1:] for level in _RELIABILITIES if round(reliability, 2) >= level[0])


def _reliability(result: Calibration) -> str:
    if not result.precision or (value := result.precision.reliability) is None:
        return ""
    if (n := _n_scored(result)) < _LEAST_PERSONS:
        return (
            f"The reliability ({value:.2f}) rests on only {counted(n, 'person')}, too few to say "
            "what the scores are fit for. Go by each person's standard error."
        )
    remarks = ""
    if (by_sets := result.precision.reliability_by_sets) is not None:
        if round(by_sets, 2) < round(value, 2):
            remarks = f" That counts each set of tied items once; by item it would be {value:.2f}."
        value = by_sets
    elif result.tied_sets:
        remarks = " The items are all tied together, so that may be too high."
    if result.precision.alpha is not None:
        remarks += f" Cronbach's alpha is {result.precision.alpha:.2f}."
    word, use = _level(value)
    return f"The scores are {word} ({value:.2f} on a scale from 0 to 1): {use}.{remarks}"


def _misfits(result: Calibration) -> dict[str, float]:
    """The significant tests' effect sizes. Several are read at once, so the level is stricter."""
    tests = result.tests if _n_scored(result) >= _LEAST_PERSONS else {}
    return {
        k: test.effect_size for k, test in tests.items() if test.best_p_value < 0.05 / len(tests)
    }


def _model_fit(result: Calibration) -> str:
    if not result.tests.keys() - {"groups"}:
        return ""
    if (n := _n_scored(result)) < _LEAST_PERSONS:
        return f"With only {counted(n, 'person')}, nothing can be told of how well the model fits."
    misfits = _misfits(result)
    between_groups = misfits.pop("groups", 0)
    worst = max(misfits.values(), default=0)
    if worst <= CLOSE_FIT:
        words = "As a whole, the answers follow the model closely, as far as these data can tell."
    elif worst <= POOR_FIT:
        words = "As a whole, the answers follow the model only roughly."
    else:
        words = "As a whole, the answers follow the model poorly, so read the scores with care."
    if misfits.get("equal_slopes", 0) > CLOSE_FIT:
        freer = "gpcm" if result.model.traits.is_ordered else "2pl"
        words += f" Some items tell more than others, which the model `{freer}` allows for."
    if between_groups > CLOSE_FIT:
        words += " The test does not work alike in the groups, so compare them with care."
    return words


def _thin_evidence(result: Calibration) -> str:
    thin = sum(item.n < FEW_ANSWERS for item in result.items if item.status != "excluded")
    if not thin:
        return ""
    which = "Every item had" if thin == n_included(result) else f"{counted(thin, 'item')} had"
    return f"{which} fewer than {FEW_ANSWERS} answers. With so few, only a glaring fault can show."


def _on_classes(result: LatentClassFit) -> Verdict:
    weights = [group.weight for group in result.classes]
    headline, sentences = _on_sizes(result, weights, "kind of respondent", "kinds of respondent")
    if len(weights) > 1 and result.separating_items:
        sentences.append(f"They differ most on {name_some(result.separating_items, 5)}.")
    if len(weights) > 1 and result.one_class_2pl and result.one_class_2pl.explains_as_well:
        headline = f"{len(weights)} kinds of respondent were fitted, but may not be real"
    return Verdict(
        "attention" if result.warnings else "neutral", headline, sentences, [], result.warnings
    )


def _on_components(result: LogisticMixtureFit) -> Verdict:
    weights = [component.weight for component in result.components]
    headline, sentences = _on_sizes(result, weights, "cluster", "clusters")
    if result.modes and len(weights) > 1:
        blend = ", so some of them blend into each other" * (len(result.modes) < len(weights))
        sentences.append(f"Together they form {counted(len(result.modes), 'peak')}{blend}.")
    return Verdict(
        "attention" if result.warnings else "neutral", headline, sentences, [], result.warnings
    )


def _on_sizes(
    result: MixtureFit, weights: list[float], one: str, several: str
) -> tuple[str, list[str]]:
    found, sentences = counted(len(weights), one, several), []
    if len(result.candidates) > 1:
        headline = f"The data point to {found}"
        tried = ", ".join(str(candidate.size) for candidate in result.candidates)
        sentences.append(
            f"Of the numbers tried ({tried}), this one balances fit and simplicity best."
        )
    else:
        headline = f"The data were fitted with {found}"
        sentences.append("That number was given, and not compared with others.")
    if result.entropy is not None:
        shares = ", ".join(f"{weight:.0%}" for weight in weights[:-1])
        sure = (
            "clear"
            if result.entropy >= 0.8
            else "fairly clear"
            if result.entropy >= 0.6
            else "often unclear"
        )
        sentences.append(
            f"They hold {shares} and {weights[-1]:.0%} of the persons, and it is {sure} who "
            f"belongs where ({result.entropy:.2f} on a scale from 0 to 1)."
        )
    return headline, sentences
