"""Arithmetic that computes each element of the destination from the same element of each source."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from npusim.chips import Chip
from npusim.errors import Finding
from npusim.isa.costs import streaming_cost, streaming_cycles
from npusim.isa.legality import listed_types, only_with, share_bytes
from npusim.isa.row import REQUIRED, USUAL_MASK_FORM, Context, Cost, Form, Option, Role, Row
from npusim.isa.shapes import one_element
from npusim.numerics import Array, convert_codes, decode, encode_scalar
from npusim.numerics.arithmetic import (
    compute,
    divide,
    encode_result,
    flush_subnormals,
    fused_multiply_add,
    maximum,
    minimum,
    reciprocal_estimate,
    rsqrt_estimate,
)
from npusim.numerics.formats import float16

Function = Callable[..., Array]

DST = Role("dst", "write")
UNARY = (DST, Role("src"))
BINARY = (DST, Role("src0"), Role("src1"))
CONVERTING = (Role("dst", "write", dtype="own"), Role("src"))
MIXED = (CONVERTING[0], *BINARY[1:])
SCALAR_OPERAND = Option("scalar_operand", int, 1)  # of two tensors, the one that gives the scalar: 0 left, 1 right


def of_values(function: Function) -> Function:
    """A row's function from one on values. Floats round once, only float16 saturates, and integers wrap."""

    def of_codes(context: Context, *inputs: Array) -> Array:
        form, dtype = context.form, context.form.dtype
        saturate = context.core.control.floats and (dtype.part or dtype) is float16
        if "flushes-subnormals" not in form.quirks or not dtype.is_float or form.options.get("keep_subnormals"):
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


def elementwise(name: str, cpp: str, roles: tuple[Role, ...], function: Callable[..., Any], **others: Any) -> Row:
    """A row that has its name in asc too, and the types and the cost that the chip files list under it."""
    usual: dict[str, Any] = {"asc": name, "checks": (listed_types,), "cost": streaming_cost}
    return Row(name=name, cpp=cpp, roles=roles, function=function, **usual | others)


def _with_scalar_first(row: Row, context: Context, *inputs: Array) -> Any:
    *others, tensor, scalar = inputs
    return row.function(context, *others, np.repeat(scalar, tensor.size), tensor)


def _reversed(row: Row) -> Row:
    """The same call with its scalar before its tensor."""
    function = partial(_with_scalar_first, row)
    *before, last = (role.parameter or role.name for role in row.roles)
    required = [option.parameter or option.name for option in row.options if option.default is REQUIRED]
    leading = *before, "scalar", last, *required
    checks = *row.checks, only_with("either-side", "its scalar first")
    name = f"{row.name}_reversed"
    return replace(row, name=name, mnemonic=name, leading=leading, function=function, checks=checks)


def with_element(row: Row) -> Row:
    """The same call with the first element of a tensor for its scalar."""
    roles = *row.roles, Role("element", shape=one_element, strided=False, aligned=False)
    checks = *row.checks, only_with("either-side", "a tensor for its scalar")
    name = f"{row.name}_element"
    return replace(row, name=name, mnemonic=name, roles=roles, has_scalar=False, checks=checks)


def _element_faults(form: Form, chip: Chip) -> Iterator[Finding]:
    if (side := form.options["scalar_operand"]) not in (0, 1):
        problem = "{instruction} takes its scalar from source 0 or 1, not {side}."
        yield form.fault("unsupported", problem, side=side)
    dst, element = form.parts[0], form.parts[-1]
    if not element.operand.in_gm and not dst.operand.in_gm and share_bytes(dst, element):
        problem = "{instruction} overwrites the element of {memory} that serves as its scalar."
        advice = "Keep that element outside the destination."
        yield form.fault("overlap", problem, advice=advice, memory=element.operand.memory.name)


def _with_element_on_either_side(row: Row) -> Row:
    def function(context: Context, *inputs: Array) -> Any:
        if context.form.options["scalar_operand"] == 0:
            return _with_scalar_first(row, context, *inputs)
        return row.function(context, *inputs)

    plain = with_element(row)
    options, checks = (*row.options, SCALAR_OPERAND), (*plain.checks, _element_faults)
    return replace(plain, function=function, options=options, checks=checks)


def on_either_side(row: Row) -> tuple[Row, ...]:
    """A row with a scalar, and the forms of it that a core with vector registers adds."""
    return row, _reversed(row), _with_element_on_either_side(row)


_divide, _root, _product, _sum = of_values(divide), of_values(np.sqrt), of_values(np.multiply), of_values(np.add)


def relu(values: Array) -> Array:
    """-0 gives +0, and NaN stays."""
    return np.where(values <= 0, 0, values)


def then_relu(function: Function) -> Function:
    return lambda context, *inputs: compute(relu, context.form.dtype, function(context, *inputs))


def _leaky_relu(values: Array, slope: Array) -> Array:
    return np.where(np.signbit(values), values * slope, values)


def _reciprocal(context: Context, codes: Array) -> Array:
    if "divides" in context.form.quirks:
        return _divide(context, encode_scalar(1, context.form.dtype), codes)
    return of_values(reciprocal_estimate)(context, codes)


def _rsqrt(context: Context, codes: Array) -> Array:
    if "divides" in context.form.quirks:
        return _reciprocal(context, _root(context, codes))
    return of_values(rsqrt_estimate)(context, codes)


def _modulus(context: Context, codes: Array) -> Array:
    dst, src = context.form.types
    return encode_result(np.abs(decode(codes, src)), dst)


def _exp_sub(context: Context, left: Array, right: Array) -> Array:
    dst, src = context.form.types[0], context.form.dtype
    difference = compute(np.subtract, dst, convert_codes(left, src, dst), convert_codes(right, src, dst))
    return flush_subnormals(compute(np.exp, dst, difference), dst)


def _long_product(context: Context, left: Array, right: Array) -> tuple[Array, Array]:
    dtype = context.form.dtype
    wide = np.dtype(f"{dtype.numpy.kind}8")
    product = decode(left, dtype).astype(wide) * decode(right, dtype).astype(wide)
    return product.astype(dtype.storage), (product >> 32).astype(dtype.storage)


def _multiply_add(context: Context, addend: Array, left: Array, right: Array) -> Array:
    dst, src = context.form.types[0], context.form.dtype
    if dst is not src:  # the product of two narrow numbers is exact in the wide type
        left, right = convert_codes(left, src, dst), convert_codes(right, src, dst)
        return compute(np.add, dst, addend, compute(np.multiply, dst, left, right))
    if "rounds-once" in context.form.quirks:
        return of_values(fused_multiply_add)(context, left, right, addend)
    return _sum(context, addend, _product(context, left, right))


def _scale_and_add(context: Context, dst: Array, factor: Array, addend: Array) -> Array:
    return _multiply_add(context, addend, factor, dst)


def _three_reads_cost(form: Form, chip: Chip) -> Cost:
    """The listed cycles are those of three distinct operands, which cannot be read in one cycle."""
    cost = streaming_cost(form, chip)
    if len({operand.address() for operand in form.given.values()}) == 3:
        return cost
    return cost._replace(cycles=chip.vector_startup_cycles + streaming_cycles(form, chip, 1))


_PRECISION = (Option("keep_subnormals", bool, False, template=True),)  # the algorithms that end in FTZ_FALSE
_TOTAL = Role("dst", "update", dtype="own")
_UPDATING = (Role("dst", "update"), *BINARY[1:])
_HALVES = (Role("dst0", "write"), Role("dst1", "write"), *BINARY[1:])
_DUPLICATE = elementwise(
    "duplicate",
    "Duplicate",
    (DST,),
    lambda context, scalar: scalar,
    has_scalar=True,
    mask_forms=(USUAL_MASK_FORM, ("mask", "repeat_times", "dst_block_stride", "dst_repeat_stride")),
)

ROWS = (
    elementwise("add", "Add", BINARY, saturable(np.add), accumulates=True),
    elementwise("sub", "Sub", BINARY, saturable(np.subtract), accumulates=True),
    elementwise("mul", "Mul", BINARY, saturable(np.multiply), accumulates=True),
    elementwise("div", "Div", BINARY, _divide, options=_PRECISION),
    elementwise("max", "Max", BINARY, of_values(maximum), accumulates=True),
    elementwise("min", "Min", BINARY, of_values(minimum), accumulates=True),
    *on_either_side(elementwise("adds", "Adds", UNARY, saturable(np.add), has_scalar=True)),
    *on_either_side(elementwise("subs", "Subs", UNARY, saturable(np.subtract), has_scalar=True)),
    *on_either_side(elementwise("muls", "Muls", UNARY, saturable(np.multiply), has_scalar=True)),
    *on_either_side(elementwise("divs", "Divs", UNARY, _divide, has_scalar=True)),
    *on_either_side(elementwise("maxs", "Maxs", UNARY, of_values(maximum), has_scalar=True)),
    *on_either_side(elementwise("mins", "Mins", UNARY, of_values(minimum), has_scalar=True)),
    elementwise("abs", "Abs", UNARY, saturable(np.abs)),
    elementwise("modulus", "", CONVERTING, _modulus, asc="", title="abs", mask_forms=()),
    elementwise("neg", "Neg", UNARY, saturable(np.negative), mask_forms=()),
    elementwise("sqrt", "Sqrt", UNARY, _root, options=_PRECISION),
    elementwise("exp", "Exp", UNARY, of_values(np.exp), options=_PRECISION),
    elementwise("ln", "Ln", UNARY, of_values(np.log), options=_PRECISION),
    elementwise("reciprocal", "Reciprocal", UNARY, _reciprocal, options=_PRECISION),
    elementwise("rsqrt", "Rsqrt", UNARY, _rsqrt, options=_PRECISION),
    elementwise("relu", "Relu", UNARY, of_values(relu)),
    elementwise("leaky_relu", "LeakyRelu", UNARY, of_values(_leaky_relu), has_scalar=True),
    elementwise("prelu", "Prelu", BINARY, of_values(lambda a, b: np.where(a >= 0, a, a * b)), mask_forms=()),
    elementwise("add_relu", "AddRelu", BINARY, then_relu(saturable(np.add))),
    elementwise("sub_relu", "SubRelu", BINARY, then_relu(saturable(np.subtract))),
    elementwise("abs_sub", "AbsSub", BINARY, of_values(lambda a, b: np.abs(a - b)), mask_forms=()),
    elementwise("exp_sub", "ExpSub", MIXED, _exp_sub, mask_forms=()),
    elementwise("mull", "Mull", _HALVES, _long_product, mask_forms=()),
    elementwise("axpy", "Axpy", (_TOTAL, Role("src")), _multiply_add, has_scalar=True),
    elementwise("mul_add_dst", "MulAddDst", (_TOTAL, *BINARY[1:]), _multiply_add),
    elementwise("fused_mul_add", "FusedMulAdd", _UPDATING, _scale_and_add, cost=_three_reads_cost),
    elementwise(
        "fused_mul_add_relu",
        "MulAddRelu",
        _UPDATING,
        then_relu(_scale_and_add),
        cpp_aliases=("FusedMulAddRelu",),
        cost=_three_reads_cost,
    ),
    _DUPLICATE,
    replace(with_element(_DUPLICATE), mask_forms=()),
)
