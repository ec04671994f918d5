"""How sets of items divide ability into factors. Each way is a subclass, in a file of its own."""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from ogive_engine.ability.factors import Factors
from ogive_engine.ability.regression import Regression
from ogive_engine.arrays import Floats, Ints
from ogive_engine.errors import InputError, name_some
from ogive_engine.schema.structure import StructureFields

# From a function of the ability to its standard errors; NaN where there are none.
ErrorsOf = Callable[[Callable[[Regression], Floats]], Floats]


@dataclass(frozen=True)
class Structure:
    """This base class is the single ability."""

    option: ClassVar[str] = ""  # of the model, which holds the `sets`

    sets: Mapping[str, Sequence[str]]

    @property
    def scale_names(self) -> Sequence[str | None]:
        return [None]

    def factors(self, item_ids: Sequence[str]) -> Factors:
        return Factors(np.ones((1, 1)), 1, np.ones((1, 1)))

    def require_identified(self, item_ids: Sequence[str], has_free_slopes: bool) -> None:
        """Of the items that are fitted."""

    def described(self, ability: Regression, errors_of: ErrorsOf) -> dict[str, Any]:
        """Its fields of a result."""
        return {}

    def covariance(self, sd: Floats, result: StructureFields) -> Floats:
        """Of the factors over all persons, from those fields and each scale's SD."""
        return np.diag(sd**2)

    def require_known(self, item_ids: Sequence[str]) -> None:
        """Of all the items submitted."""
        if not self.sets:
            return
        counts = Counter(item for items in self.sets.values() for item in set(items))
        faults = {
            "are not items of the data": sorted(counts.keys() - set(item_ids)),
            "stand in two of them": [item for item, n in counts.items() if n > 1],
        }
        for fault, items in faults.items():
            if items:
                raise self.refusal(f"These {fault}: {name_some(items)}. Correct the lists.")

    def numbers(self, item_ids: Sequence[str]) -> Ints:
        """Each item's set; the number of sets for one that is in none."""
        number = {item: at for at, items in enumerate(self.sets.values()) for item in items}
        return np.array([number.get(item, len(self.sets)) for item in item_ids], np.int64)

    def require_two_items_each(self, item_ids: Sequence[str]) -> None:
        sizes = np.bincount(self.numbers(item_ids), minlength=len(self.sets))
        if small := [name for name, size in zip(self.sets, sizes, strict=False) if size < 2]:
            raise self.refusal(
                f"Each needs at least 2 items that can be fitted, which these lack: "
                f"{name_some(small)}. Join them to others, or leave them out."
            )

    def refusal(self, message: str) -> InputError:
        return InputError(f"invalid_{self.option}", f"`{self.option}`: {message}")
