"""What follows from one of torch's operators alone, whatever its arguments."""

from functools import cache
from typing import Any, NamedTuple

import torch

from npusim.pytorch.promotion import RULES, Rule

COMPOSITE = torch._C.DispatchKey.CompositeImplicitAutograd


class Facts(NamedTuple):
    name: str  # the same for its in-place form
    is_composite: bool  # torch builds it from other operators
    moves_data: bool
    written: tuple[tuple[int, str], ...]  # the arguments that it changes, by position and name
    rule: Rule | None  # for the Casts inside it


@cache
def facts_of(operator: Any) -> Facts:
    name = operator.overloadpacket.__name__.removesuffix("_")
    arguments = enumerate(operator._schema.arguments)
    written = tuple((place, each.name) for place, each in arguments if each.alias_info and each.alias_info.is_write)
    is_view = operator.is_view or torch.Tag.inplace_view in operator.tags or name == "_unsafe_view"
    is_dispatched = torch._C._dispatch_has_kernel(operator.name())
    return Facts(
        name,
        is_composite=is_dispatched and torch._C._dispatch_has_kernel_for_dispatch_key(operator.name(), COMPOSITE),
        moves_data=not is_view and "empty" not in name,
        written=written,
        rule=RULES.get(name) if operator.namespace == "aten" else None,
    )
