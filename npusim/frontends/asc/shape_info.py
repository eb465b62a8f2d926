"""ShapeInfo: a label on a tensor, which only library calls read."""

import math
from enum import IntEnum
from typing import Any

from npusim.jit.scalars import PlainValue, whole
from npusim.kernel.errors import KernelValueError
from npusim.numerics.formats import int32

DataFormat = IntEnum("DataFormat", "ND NZ NCHW NC1HWC0 NHWC", start=0)


class ShapeInfo:
    """`original_shape` is the shape before its rows were padded."""

    def __init__(self, shape: Any = (), original_shape: Any = None, data_format: DataFormat = DataFormat.ND) -> None:
        self.sizes = tuple(whole(size, "A size") for size in shape)
        self.original_sizes: tuple[int, ...] = self.sizes if original_shape is None else ShapeInfo(original_shape).sizes
        self.data_format = data_format

    def shape(self, dim: Any) -> PlainValue:
        return _size_along(self.sizes, dim)

    def original_shape(self, dim: Any) -> PlainValue:
        return _size_along(self.original_sizes, dim)


def _size_along(sizes: tuple[int, ...], dim: Any) -> PlainValue:
    if not 0 <= (axis := whole(dim, "dim")) < len(sizes):
        raise KernelValueError(f"The shape {list(sizes)} has no dimension {axis}.")
    return PlainValue(sizes[axis], int32)


def get_shape_size(shape_info: ShapeInfo) -> PlainValue:
    return PlainValue(math.prod(shape_info.sizes), int32)
