"""A profile records a quantiser's tensors but not its attributes, so its scheme is worked out from their sizes."""

import math
from typing import NamedTuple

from npusim.files.profiles import Kernel
from npusim.numerics import ceil_div

_BLOCKS = [(rows, columns) for columns in (128, 64, 192, 256) for rows in (1, 128, 64, 256, 512)]  # the likeliest first


class Quantiser(NamedTuple):
    """`inner` is the shape without its first axis. The rest are options of `estimate`."""

    inner: tuple[int, ...]
    scale: str
    symmetric: bool = True
    smooth: bool = False
    multiply: bool = False


def quantiser_of(kernel: Kernel, shape: tuple[int, ...]) -> Quantiser | None:
    """None for a Cast. MX blocks and static scales are taken to run along the last axis."""
    operator, last = kernel.operator.removesuffix("V2"), shape[-1:] or (1,)
    scales = kernel.outputs[1].elements if len(kernel.outputs) > 1 else None
    if operator == "Cast":
        return None
    if operator == "DynamicMxQuant":
        return Quantiser(last, "mx")
    if operator == "DynamicBlockQuant":
        return Quantiser(shape[-2:], "block:{}x{}".format(*_block_size(shape, scales)))
    if operator != "DynamicQuant":
        return Quantiser(last, "static", symmetric=len(kernel.inputs) < 3, multiply=operator == "AscendQuant")
    rows = math.prod(shape[:-1])
    options = {"symmetric": len(kernel.outputs) < 3, "smooth": len(kernel.inputs) > 1}
    if scales in (None, rows):
        return Quantiser(last, "row", **options)
    return Quantiser(last, "tensor", **options) if scales == 1 else Quantiser(shape[-2:], "column", **options)


def _block_size(shape: tuple[int, ...], scales: int | None) -> tuple[int, int]:
    *batches, height, width = (1, 1, *shape)
    for rows, columns in _BLOCKS:
        if math.prod(batches) * ceil_div(height, rows) * ceil_div(width, columns) == scales:
            return rows, columns
    return _BLOCKS[0]
