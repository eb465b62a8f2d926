"""Shapes of operands other than the element-wise `each_lane`. A shape gives the elements that a form covers."""

from collections.abc import Callable

from npusim.isa.lanes import MOST_FOLLOWED, BitLanes, Lanes, dense_lanes, enabled_lanes
from npusim.isa.row import Form, Role, Shape
from npusim.numerics import DType


def dense(count: Callable[[Form], int]) -> Shape:
    """So many elements side by side, whatever the mask and the strides."""
    return lambda form, role, dtype: dense_lanes(dtype, count(form))


def bit_mask(form: Form, role: Role, dtype: DType) -> Lanes:
    """A bit for each lane, with no gap between repeats. One instruction covers whole repeats."""
    repeat, lane = enabled_lanes(form.issued_extent, form.width)
    count = lane.size if form.row.is_sequence else min(form.repeats, MOST_FOLLOWED) * form.width
    return BitLanes(count, repeat * form.width + lane)
