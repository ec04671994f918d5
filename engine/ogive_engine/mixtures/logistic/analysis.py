"""The shape and conditioning of a logistic mixture whose parameters are given."""

from ogive_engine.compiled import quiet_blas
from ogive_engine.mixtures.logistic.distribution import Mixture
from ogive_engine.mixtures.logistic.information import expected_information
from ogive_engine.mixtures.logistic.shape import modes_and_ridgelines
from ogive_engine.schema.base import Notice
from ogive_engine.schema.logistic_mixtures import Conditioning, GivenMixture, MixtureAnalysis

# Beyond this, a thousand observations say less about some parameter than one of known component.
MAX_CONDITION = 1_000.0


def analyse_logistic_mixture(given: GivenMixture) -> MixtureAnalysis:
    mixture = Mixture.of(given.components)
    # Only differences matter, and small numbers keep the quadrature's nodes exact.
    locations = mixture.locations - mixture.locations[0]
    with quiet_blas():
        modes, ridgelines = modes_and_ridgelines(mixture)
        information = expected_information(Mixture(mixture.weights, locations, mixture.scales))
        conditioning = information.conditioning()
    return MixtureAnalysis(
        modes=modes,
        ridgelines=ridgelines,
        conditioning=conditioning,
        warnings=identification_warnings(conditioning, MAX_CONDITION),
    )


def identification_warnings(conditioning: Conditioning, limit: float) -> list[Notice]:
    """Judged on the EM-equivalent Hessian, which does not depend on units or parametrisation."""
    number = conditioning.em_equivalent
    if number is not None and number <= limit:
        return []
    evidence = "is singular" if number is None else f"has a condition number of {number:,.0f}"
    message = (
        f"The mixture is barely identified: its EM-equivalent Hessian {evidence}, so quite "
        "different parameters give nearly the same density. Use fewer components."
    )
    return [Notice(code="barely_identified", message=message)]
