"""What a result comes to, for a reader with no statistics."""

from collections import Counter
from dataclasses import dataclass, replace
from typing import Literal, get_args

from ogive_engine.report.sentences import fit, mixtures, reliability, structure
from ogive_engine.report.words import FAULTS, counted, is_handful, n_included, not_counted
from ogive_engine.schema.banks import Recalibration
from ogive_engine.schema.base import Notice
from ogive_engine.schema.diagnostics import FlagCode
from ogive_engine.schema.latent_classes import LatentClassFit
from ogive_engine.schema.logistic_mixtures import LogisticMixtureFit
from ogive_engine.schema.request import Result
from ogive_engine.schema.results import Calibration, Item

Tone = Literal["good", "neutral", "attention", "bad"]

FEW_ANSWERS = 100
_BY_GRAVITY = get_args(FlagCode)
_LEADING_NOTES = "direction_undecided", "severities_assumed"  # they put every score in doubt


@dataclass(frozen=True)
class Verdict:
    tone: Tone
    headline: str
    sentences: list[str]
    flagged: list[Item]  # gravest first
    notes: list[Notice]  # the warnings that the flags do not already tell


def verdict_on(result: Result) -> Verdict:
    verdict = _on_items(result) if isinstance(result, Calibration) else _on_mixture(result)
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


def _on_mixture(result: LatentClassFit | LogisticMixtureFit) -> Verdict:
    if isinstance(result, LatentClassFit):
        headline, sentences = mixtures.of_classes(result)
    else:
        headline, sentences = mixtures.of_components(result)
    tone: Tone = "attention" if result.warnings else "neutral"
    return Verdict(tone, headline, sentences, [], result.warnings)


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
        reliability.in_words(result),
        *structure.sentences(result),
        fit.in_words(result),
        fit.untested(result) if checked else "",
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
    if tone == "good" and (doubt := _doubt(result)):
        tone, headline = "attention", f"{headline}, but {doubt}"
    elif tone == "good" and checked and not fit.was_tested(result):
        tone, headline = "neutral", f"{headline}, but the overall fit went untested"
    elif tone == "good" and (is_handful(result) or any(note.code in FAULTS for note in notes)):
        tone = "neutral"
    return Verdict(tone, headline, [said for said in sentences if said], flagged, notes)


def _doubt(result: Calibration) -> str:
    """What keeps a test without faulty items from a clean bill."""
    if any(note.code == "severities_assumed" for note in result.warnings):
        return "the raters' average severity is assumed"
    return reliability.doubt(result) or fit.doubt(result)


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


def _thin_evidence(result: Calibration) -> str:
    thin = sum(item.n < FEW_ANSWERS for item in result.items if item.status != "excluded")
    if not thin:
        return ""
    which = "Every item had" if thin == n_included(result) else f"{counted(thin, 'item')} had"
    return f"{which} fewer than {FEW_ANSWERS} answers. With so few, only a glaring fault can show."
