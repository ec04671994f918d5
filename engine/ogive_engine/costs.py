"""What a calibration will roughly cost, by which a job is admitted and queued."""

from typing import NamedTuple

from ogive_engine.schema.models import ItemModel
from ogive_engine.schema.request import CalibrationRequest
from ogive_engine.schema.types import ITEM_TYPES

_MIB = 2**20


class Size(NamedTuple):
    n_persons: int
    n_items: int
    n_responses: int  # with repeats
    n_categories: int = 2  # of the longest scale
    n_raters: int = 0
    has_order: bool = False  # so that ability may change

    @property
    def n_columns(self) -> int:
        """The items, or at most so many pairs of an item and a rater."""
        return min(self.n_items * max(self.n_raters, 1), max(self.n_responses, self.n_items))


def estimated_bytes(size: Size, request: CalibrationRequest) -> int:
    """A calibration's peak memory, to within a factor of two. The figures are fitted to the sweep
    in the benchmarks."""
    return 300 * _MIB + 400 * size.n_persons + 30_000 * size.n_items + 32 * size.n_responses


def estimated_seconds(size: Size, request: CalibrationRequest) -> float:
    """Its time on one core. Good enough to tell a short job from a long one, and no better."""
    model = request.model
    plain = 3e-7 * size.n_responses + 2e-6 * size.n_persons + 2e-4 * size.n_columns
    if not isinstance(model, ItemModel):
        return 100 * plain
    plain *= max(ITEM_TYPES[kind].cost for kind in {model.type, *model.item_types.values()})
    plain *= max(size.n_categories / 4, 1) * (10 if _may_change(size, model) else 1)
    plain += 2e-5 * size.n_persons * (len(model.dimensions) + len(model.testlets))
    # A rival is fitted once for each fold, and a covariate once more for its groups.
    plain *= 1 + 6 * sum(rival.traits.cost + 1 for rival in request.compare) + 4 * len(request.dif)
    # A diagnostic asked for by name runs whatever it costs.
    is_named = isinstance(request.diagnostics, list) and len(request.diagnostics) > 0
    return plain * (100 if is_named else 5 if model.method == "mcem" else 1)


def _may_change(size: Size, model: ItemModel) -> bool:
    return model.ability == "changing" or (model.ability == "auto" and size.has_order)
