"""What a calibration will roughly cost, by which a job is admitted and queued."""

from ogive_engine.schema.models import ItemModel
from ogive_engine.schema.request import CalibrationRequest
from ogive_engine.schema.types import ITEM_TYPES


def estimated_bytes(n_persons: int, n_items: int, n_responses: int) -> int:
    """A calibration's peak memory with default diagnostics, to within a factor of about two."""
    return 300 * 2**20 + 400 * n_persons + 30_000 * n_items + 32 * n_responses


def estimated_seconds(
    n_persons: int, n_items: int, n_responses: int, request: CalibrationRequest
) -> float:
    """Its time on one core. Good enough to tell a short job from a long one, and no better."""
    model, plain = request.model, 3e-7 * n_responses + 2e-6 * n_persons + 2e-4 * n_items
    if not isinstance(model, ItemModel):
        return 100 * plain
    plain *= max(ITEM_TYPES[kind].cost for kind in {model.type, *model.item_types.values()})
    plain += 2e-5 * n_persons * (len(model.dimensions) + len(model.testlets))
    # A rival is fitted once for each fold, and a covariate once more for its groups.
    plain *= 1 + 6 * sum(rival.traits.cost + 1 for rival in request.compare) + 4 * len(request.dif)
    # A diagnostic asked for by name runs whatever it costs.
    is_named = isinstance(request.diagnostics, list) and len(request.diagnostics) > 0
    return plain * (100 if is_named else 5 if model.method == "mcem" else 1)
