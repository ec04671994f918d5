"""A headline and its sentences, for latent classes and for logistic mixtures."""

from ogive_engine.errors import name_some
from ogive_engine.report.words import counted
from ogive_engine.schema.latent_classes import LatentClassFit
from ogive_engine.schema.logistic_mixtures import LogisticMixtureFit
from ogive_engine.schema.mixtures import MixtureFit

_CLARITIES = [(0.8, "clear"), (0.6, "fairly clear")]  # by entropy


def of_classes(result: LatentClassFit) -> tuple[str, list[str]]:
    weights = [group.weight for group in result.classes]
    headline, sentences = _of_sizes(result, weights, "kind of respondent", "kinds of respondent")
    if len(weights) > 1 and result.separating_items:
        sentences.append(f"They differ most on {name_some(result.separating_items, 5)}.")
    if len(weights) > 1 and result.one_class_2pl and result.one_class_2pl.explains_as_well:
        headline = f"{len(weights)} kinds of respondent were fitted, but may not be real"
    return headline, sentences


def of_components(result: LogisticMixtureFit) -> tuple[str, list[str]]:
    weights = [component.weight for component in result.components]
    headline, sentences = _of_sizes(result, weights, "cluster", "clusters")
    if result.modes and len(weights) > 1:
        blend = ", so some of them blend into each other" * (len(result.modes) < len(weights))
        sentences.append(f"Together they form {counted(len(result.modes), 'peak')}{blend}.")
    return headline, sentences


def _of_sizes(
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
        sure = next(
            (word for least, word in _CLARITIES if result.entropy >= least), "often unclear"
        )
        sentences.append(
            f"They hold {shares} and {weights[-1]:.0%} of the persons, and it is {sure} who "
            f"belongs where ({result.entropy:.2f} on a scale from 0 to 1)."
        )
    return headline, sentences
