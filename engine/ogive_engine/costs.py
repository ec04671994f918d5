"""What a calibration will roughly cost, by which a job is admitted and queued."""

from typing import NamedTuple

from ogive_engine.limits import MAX_COEFFICIENTS
from ogive_engine.schema.models import ItemModel
from ogive_engine.schema.request import CalibrationRequest
from ogive_engine.schema.types import ITEM_TYPES

_PROCESS = 340 * 2**20  # bytes: the libraries and the kernels
_MOST_DENSE = 2_500


class Size(NamedTuple):
    n_persons: int
    n_items: int
    n_responses: int  # with repeats
    n_categories: int = 2  # of the longest scale
    n_raters: int = 0
    has_order: bool = False  # so that ability may change
    n_groups: int = 0
    is_sampled: bool = False  # with weights or clusters, whose sandwich holds every person's scores

    @property
    def n_columns(self) -> int:
        """The items, or at most so many pairs of an item and a rater."""
        return min(self.n_items * max(self.n_raters, 1), max(self.n_responses, self.n_items))


def estimated_bytes(size: Size, request: CalibrationRequest) -> int:
    """A calibration's peak memory, to within a factor of two. The figures are fitted to the sweep
    in the benchmarks."""
    model, width = request.model, size.n_categories
    per_person, per_response, has_parts = 400, 32, False
    if isinstance(model, ItemModel):
        width += 4 * max(len(ITEM_TYPES[kind].extras) for kind in _types(model))
        per_person += 40 * _n_terms(size, model) + 150 * _n_parts(model)
        per_response += 16 * _may_change(size, model) + 40 * bool(size.n_raters)
        per_response += 25 * (size.n_categories - 1) * size.is_sampled
        has_parts = _n_parts(model) > 0
    # Up to some size, the information is a dense matrix, of which a few copies are about at once.
    dense = 24 * min(size.n_items * width + 2 * size.n_groups, _MOST_DENSE) ** 2
    # Each category has a few rows of nodes, and many categories make a steep curve and a fine grid.
    per_category = 1_700 + 150 * size.n_categories * (8 if has_parts else 1)
    tables = (8_000 + 1_000 * width) * size.n_items + per_category * width * size.n_columns
    return _PROCESS + dense + tables + per_person * size.n_persons + per_response * size.n_responses


def estimated_seconds(size: Size, request: CalibrationRequest) -> float:
    """Its time on one core. Good enough to tell a short job from a long one, and no better."""
    model = request.model
    plain = 3e-7 * size.n_responses + 2e-6 * size.n_persons + 2e-4 * size.n_columns
    if not isinstance(model, ItemModel):
        return 100 * plain
    plain *= max(ITEM_TYPES[kind].cost for kind in _types(model))
    plain *= max(size.n_categories / 4, 1) * (10 if _may_change(size, model) else 1)
    plain += 2e-5 * size.n_persons * _n_parts(model)
    # A rival is fitted once for each fold, and a covariate once more for its groups.
    plain *= 1 + 6 * sum(rival.traits.cost + 1 for rival in request.compare) + 4 * len(request.dif)
    # A diagnostic asked for by name runs whatever it costs.
    is_named = isinstance(request.diagnostics, list) and len(request.diagnostics) > 0
    return plain * (100 if is_named else 5 if model.method == "mcem" else 1)


def _types(model: ItemModel) -> set[str]:
    return {model.type, *model.item_types.values()}


def _n_parts(model: ItemModel) -> int:
    return len(model.dimensions) + len(model.testlets)


def _n_terms(size: Size, model: ItemModel) -> int:
    """Of a regression, in which any structure has the groups."""
    has_structure = bool(model.regression or _n_parts(model))
    return min(len(model.regression) + size.n_groups * has_structure, MAX_COEFFICIENTS)


def _may_change(size: Size, model: ItemModel) -> bool:
    return model.ability == "changing" or (model.ability == "auto" and size.has_order)
