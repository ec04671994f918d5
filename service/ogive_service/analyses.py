"""Analyses of given parameters, which need no data and no job.

The engine's modules are imported on first use, so that the API starts without waiting for them.
"""

from ogive_engine.schema.logistic_mixtures import GivenMixture, MixtureAnalysis
from ogive_engine.schema.modality import MixedCurve, Modality
from ogive_service.heavy import heavy
from ogive_service.routing import new_router

router = new_router("/v1/analyses", "analyses")


@router.post("/mixture-irf")
@heavy
def analyse_mixture_irf(curve: MixedCurve) -> Modality:
    """Where the slope of a mixture of two 1PL–4PL curves peaks, and when it peaks twice."""
    from ogive_engine.mixtures import modality

    return modality.analyse_mixed_curve(curve)


@router.post("/logistic-mixture")
@heavy
def analyse_logistic_mixture(mixture: GivenMixture) -> MixtureAnalysis:
    """The modes, the ridgelines and the conditioning of a logistic mixture."""
    from ogive_engine.mixtures.logistic import analysis

    return analysis.analyse_logistic_mixture(mixture)
