"""Shapes of operands other than the element-wise `each_lane`. A shape gives the elements that a form covers."""

from collections.abc import Callable

import numpy as np

from npusim.isa.lanes import MOST_FOLLOWED, BitLanes, Lanes, StridedLanes, dense_lanes, enabled_lanes
from npusim.isa.operands import spans_at
from npusim.isa.row import Form, Role, Shape
from npusim.numerics import Array, DType

MOST_ELEMENTS = 1 << 24  # more than any UB holds, so that their places need not be listed


def dense(count: Callable[[Form], int]) -> Shape:
    """So many elements side by side, whatever the mask and the strides."""
    return lambda form, role, dtype: dense_lanes(dtype, count(form))


def bit_mask(form: Form, role: Role, dtype: DType) -> Lanes:
    """A bit for each lane, with no gap between repeats. One instruction covers whole repeats."""
    repeat, lane = enabled_lanes(form.issued_extent, form.width)
    count = lane.size if form.row.is_sequence else min(form.repeats, MOST_FOLLOWED) * form.width
    return BitLanes(count, repeat * form.width + lane)


def one_element(form: Form, role: Role, dtype: DType) -> Lanes:
    return dense_lanes(dtype, 1)


def elements_at(dtype: DType, indices: Array) -> Lanes:
    """For a shape that works out its own places."""
    indices = indices.ravel()
    return StridedLanes(dtype, indices, np.zeros(indices.size, np.int64), spans_at(indices, dtype))


def padded_rows(dtype: DType, rows: int, length: int, pitch: int) -> Lanes:
    """The first `length` elements of rows that start `pitch` elements apart."""
    if rows <= 1 or length == pitch or not 0 < rows * length <= MOST_ELEMENTS:
        return dense_lanes(dtype, min(max(rows, 0) * length, 2**40))
    return elements_at(dtype, np.arange(rows)[:, None] * pitch + np.arange(length))
