"""What a cast does to real data, by its types alone: whether a chip then saturates or wraps is another matter."""

import torch

from npusim.errors import UsageError
from npusim.numerics import convert, parse_type, typed
from npusim.numerics.statistics import compare
from npusim.pytorch.log import Damage


def not_finite(tensor: torch.Tensor) -> int:
    if not tensor.is_floating_point() or tensor.is_meta:
        return 0
    values = tensor.float() if tensor.itemsize == 1 else tensor
    return values.numel() - int(values.isfinite().sum())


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
