"""Arithmetic that computes each element of the destination from the same element of each source."""

from collections.abc import Callable
from typing import Any

import numpy as np

from npusim.isa.costs import streaming_cost
from npusim.isa.legality import listed_types
from npusim.isa.row import USUAL_MASK_FORM, Context, Role, Row
from npusim.numerics import Array, decode
from npusim.numerics.arithmetic import compute, divide, flush_subnormals, maximum, minimum
from npusim.numerics.formats import float16

Function = Callable[..., Array]

DST = Role("dst", "write")
UNARY = (DST, Role("src"))
BINARY = (DST, Role("src0"), Role("src1"))


def of_values(function: Function) -> Function:
    """A row's function from one on values. Floats round once, only float16 saturates, and integers wrap."""

    def of_codes(context: Context, *inputs: Array) -> Array:
        dtype = context.form.dtype
        saturate = context.core.control.floats and (dtype.part or dtype) is float16
        if not (dtype.is_float and "flushes-subnormals" in context.form.quirks):
            return compute(function, dtype, *inputs, saturate=saturate)
        flushed = [flush_subnormals(codes, dtype) for codes in inputs]
        return flush_subnormals(compute(function, dtype, *flushed, saturate=saturate), dtype)

    return of_codes


def saturable(function: Function) -> Function:
    """As `of_values`, but integers saturate while the core's flag for arithmetic is set."""
    wrapping = of_values(function)

    def of_codes(context: Context, *inputs: Array) -> Array:
        dtype = context.form.dtype
        if not (context.core.control.arithmetic and dtype.is_integer):
            return wrapping(context, *inputs)
        exact = function(*(decode(codes, dtype).astype(object) for codes in inputs))
        return np.clip(exact, *dtype.limits).astype(dtype.numpy).view(dtype.storage)

    return of_codes


def elementwise(name: str, cpp: str, roles: tuple[Role, ...], function: Function, **others: Any) -> Row:
    """A row that has its name in asc too, and the types and the cost that the chip files list under it."""
    usual: dict[str, Any] = {"asc": name, "checks": (listed_types,), "cost": streaming_cost}
    return Row(name=name, cpp=cpp, roles=roles, function=function, **usual | others)


ROWS = (
    elementwise("add", "Add", BINARY, saturable(np.add), accumulates=True),
    elementwise("sub", "Sub", BINARY, saturable(np.subtract), accumulates=True),
    elementwise("mul", "Mul", BINARY, saturable(np.multiply), accumulates=True),
    elementwise("div", "Div", BINARY, of_values(divide)),
    elementwise("max", "Max", BINARY, of_values(maximum), accumulates=True),
    elementwise("min", "Min", BINARY, of_values(minimum), accumulates=True),
    elementwise("adds", "Adds", UNARY, saturable(np.add), has_scalar=True),
    elementwise("muls", "Muls", UNARY, saturable(np.multiply), has_scalar=True),
    elementwise("maxs", "Maxs", UNARY, of_values(maximum), has_scalar=True),
    elementwise("mins", "Mins", UNARY, of_values(minimum), has_scalar=True),
    elementwise("abs", "Abs", UNARY, saturable(np.abs)),
    elementwise("sqrt", "Sqrt", UNARY, of_values(np.sqrt)),
    elementwise("ln", "Ln", UNARY, of_values(np.log)),
    elementwise(
        "duplicate",
        "Duplicate",
        (DST,),
        lambda context, scalar: scalar,
        has_scalar=True,
        mask_forms=(USUAL_MASK_FORM, ("mask", "repeat_times", "dst_block_stride", "dst_repeat_stride")),
    ),
)
