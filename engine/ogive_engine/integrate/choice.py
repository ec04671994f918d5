"""Chooses the integration that suits a model of ability."""

from ogive_engine.data.responses import Responses
from ogive_engine.integrate.expectation import Integration, Parameters
from ogive_engine.integrate.propagation import Propagation
from ogive_engine.integrate.quadrature import Quadrature


def integration_for(
    responses: Responses, parameters: Parameters, *, shortcut: bool = True
) -> Integration:
    """Without the `shortcut`, the counts of an E-step are those of all persons."""
    if parameters.ability.item_dimension is None:
        return Quadrature(responses, parameters, shortcut=shortcut)
    return Propagation(responses, parameters)
