"""Checks the data for a latent-class model, and fits the one class from which starts scatter."""

from dataclasses import replace
from typing import NamedTuple

from ogive_engine.data.coding import Coding, code_scores, require_binary
from ogive_engine.data.design import detect_design
from ogive_engine.data.responses import Responses
from ogive_engine.errors import InputError
from ogive_engine.mixtures.classes.em import ClassModel
from ogive_engine.mixtures.classes.rasch import RaschClasses
from ogive_engine.mixtures.classes.raw_scores import extreme_scores, form_strata
from ogive_engine.mixtures.classes.two_parameter import TwoParameterClasses
from ogive_engine.mixtures.search import Remainder
from ogive_engine.models.fitting import fit_model
from ogive_engine.progress import Progress
from ogive_engine.schema.latent_classes import LatentClassModel
from ogive_engine.schema.models import BinaryModel, Design, RaschModel
from ogive_engine.solve.fit import MarginalFit

# With fewer, the raw scores between the extremes cannot identify a mean and a variance.
_LEAST_RASCH_ITEMS = 4


class Setup(NamedTuple):
    coding: Coding
    classes: ClassModel
    design: Design
    remainder: Remainder


def set_up(submitted: Responses, model: LatentClassModel, progress: Progress) -> Setup:
    require_binary(submitted, model.type)
    answered = code_scores(submitted, BinaryModel(type="2pl")).responses
    design = model.design or ("adaptive" if detect_design(answered).is_adaptive else "fixed")
    if model.type == "2pl-mixture":
        coding, single = fit_one_2pl(submitted, progress)
        return Setup(coding, TwoParameterClasses(coding.responses, single), design, Remainder())
    if design == "adaptive":
        raise InputError(
            "adaptive_design",
            "Earlier answers seem to have chosen later items, which biases the conditional "
            'likelihood of "rasch-mixture". Use "2pl-mixture", or set `"design": "fixed"` if the '
            "items did not depend on the answers.",
        )
    plain = RaschModel(type="rasch", method="cml", design="fixed", populations="one")
    fitted = fit_model(submitted, plain, estimates_only=True, progress=progress)
    # A single answer is always an extreme score, and says nothing under this model.
    responses = fitted.responses.of_persons(fitted.responses.lengths > 1)
    if (longest := responses.lengths[responses.heads > 0].max()) < _LEAST_RASCH_ITEMS:
        raise InputError(
            "not_identified",
            f"The model 'rasch-mixture' needs persons who answered at least {_LEAST_RASCH_ITEMS} "
            f"items whose scores vary, and nobody answered more than {longest}.",
        )
    strata = form_strata(responses)
    classes = RaschClasses(responses, fitted.estimate.items, strata)
    extremes = Remainder(*extreme_scores(responses, classes.groups.raw_score, strata))
    return Setup(replace(fitted.coding, responses=responses), classes, design, extremes)


def fit_one_2pl(responses: Responses, progress: Progress) -> tuple[Coding, MarginalFit]:
    model = BinaryModel(type="2pl", design="fixed", populations="one")
    fitted = fit_model(responses, model, estimates_only=True, progress=progress)
    assert isinstance(fitted.solution, MarginalFit)
    return fitted.coding, fitted.solution
