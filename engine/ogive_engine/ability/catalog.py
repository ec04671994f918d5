"""The structures of ability that a model's options can name."""

from ogive_engine.ability.dimensions import Dimensions
from ogive_engine.ability.structure import Structure
from ogive_engine.ability.testlets import Testlets
from ogive_engine.errors import InputError
from ogive_engine.schema.models import ItemModel

STRUCTURES: list[type[Structure]] = [Dimensions, Testlets]


def structure_of(model: ItemModel) -> Structure:
    named = [kind(sets) for kind in STRUCTURES if (sets := getattr(model, kind.option))]
    if len(named) > 1:
        options = " and ".join(f"`{structure.option}`" for structure in named)
        raise InputError("not_supported", f"{options} cannot be combined. Leave one out.")
    return named[0] if named else Structure({})
