"""What a cast does to real data, by its types alone: whether a chip then saturates or wraps is another matter."""

import math
from typing import Any

import torch

from npusim.errors import UsageError
from npusim.numerics import convert, parse_type, typed
from npusim.numerics.statistics import compare
from npusim.pytorch.card import tensors_in
from npusim.pytorch.log import Damage

# The operators that make infinity of finite values only by overflow, in a note's words.
_OVERFLOWING = {
    **dict.fromkeys(["mm", "addmm", "bmm", "baddbmm", "mv", "addmv", "dot"], "matrix product"),
    "convolution": "convolution",
    "add": "addition",
    "sub": "subtraction",
    "mul": "multiplication",
    "pow": "power",
    "exp": "exponential",
    "sum": "sum",
    "cumsum": "sum",
}


def not_finite(tensor: torch.Tensor) -> int:
    if not tensor.is_floating_point() or tensor.is_meta:
        return 0
    values = tensor.float() if tensor.itemsize == 1 else tensor
    return values.numel() - int(values.isfinite().sum())


def could_overflow(operator: str, args: tuple[Any, ...]) -> bool:
    """Whether an infinite result would be the operator's own doing. Ask before it runs, since it may work in place."""
    if operator not in _OVERFLOWING:
        return False
    tensors = tensors_in(*args)
    is_dense = all(each.layout == torch.strided and not each.is_nested for each in tensors)
    if not is_dense or not any(each.dtype == torch.float16 for each in tensors):
        return False
    return all(math.isfinite(each) for each in args if isinstance(each, float)) and not any(map(not_finite, tensors))


def overflow_note(operator: str) -> str:
    return f"A float16 {_OVERFLOWING[operator]} overflowed by itself, with no cast involved."


def damage_of(tensor: torch.Tensor, dst: str) -> Damage | None:
    """None if the tensor has no data, or a type that npusim lacks."""
    try:
        before, to = typed(tensor.detach() if tensor.is_meta else tensor.detach().cpu()), parse_type(dst)
    except UsageError:
        return None
    already = not_finite(tensor)
    is_widening = before.dtype.is_float and to.is_float and to.bits >= max(32, before.dtype.bits)
    if is_widening or "bool" in (to.kind, before.dtype.kind):
        return Damage(tensor.numel(), not_finite_before=already)
    found = compare(before, typed(convert(before, to), to))
    became_zero = found.became_zero if to.is_float else 0  # dropping a fraction is what a cast to an integer is for
    return Damage(tensor.numel(), found.overflowed, found.became_nan, became_zero, already)
