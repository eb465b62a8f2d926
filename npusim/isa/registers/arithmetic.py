"""Arithmetic, logic and comparisons on registers. Disabled lanes of a result become 0."""

from collections.abc import Callable
from typing import Any

import numpy as np

from npusim.isa.registers.operation import Batch, Operation, as_masks, enabled, lanes_of, zeroed
from npusim.isa.rows.elementwise import relu
from npusim.numerics import Array, DType, convert_codes, decode
from npusim.numerics.arithmetic import (
    RELATIONS,
    compare,
    compute,
    divide,
    flush_subnormals,
    fused_multiply_add,
    maximum,
    minimum,
    round_to_integral,
)
from npusim.numerics.formats import float16, float32

OfCodes = Callable[..., Array]  # takes the batch, and flat arrays of codes
SUBNORMALS = ("flush", "keep")
_BY_LANE: dict[str, Any] = {"flow": "lanes", "is_gated": True}
WHOLE_MODES = ("none", "rint", "floor", "ceil", "round", "trunc")


def of_values(function: Callable[..., Array], can_saturate: bool = False) -> OfCodes:
    def of_codes(batch: Batch, *inputs: Array) -> Array:
        dtype, saturate = batch.dtype, batch.control.floats and (batch.dtype.part or batch.dtype) is float16
        if can_saturate and batch.control.arithmetic and dtype.is_integer:
            exact = function(*(decode(codes, dtype).astype(object) for codes in inputs))
            return np.clip(exact, *dtype.limits).astype(dtype.numpy).view(dtype.storage)
        if "flush" not in batch.kind.modes or not dtype.is_float:
            return compute(function, dtype, *inputs, saturate=saturate)
        flushed = [flush_subnormals(codes, dtype) for codes in inputs]
        return flush_subnormals(compute(function, dtype, *flushed, saturate=saturate), dtype)

    return of_codes


def _of_bits(function: Callable[..., Array]) -> OfCodes:
    return lambda batch, *inputs: function(*inputs)


def _lanewise(
    name: str, title: str, registers: int, of_codes: OfCodes, has_scalar: bool = False, **others: Any
) -> Operation:
    def function(batch: Batch, *inputs: Array) -> Array:
        *sources, masks = inputs
        size = batch.dtype.sizeof()
        codes = [lanes_of(each, size) for each in sources]
        if has_scalar:
            codes.append(batch.scalars(batch.dtype))
        result = of_codes(batch, *(each.ravel() for each in codes))
        return zeroed(result.reshape(len(masks), -1), enabled(masks, size))

    return Operation(name, title, "r" * registers + "m>r", function, key=name, **_BY_LANE, **others)


def _shift_left(batch: Batch, codes: Array, distances: Array) -> Array:
    shifted = codes << np.minimum(distances, batch.dtype.bits - 1)
    return np.where(distances < batch.dtype.bits, shifted, 0).astype(codes.dtype)


def _shift_right(batch: Batch, codes: Array, distances: Array) -> Array:
    dtype = batch.dtype
    shifted = (codes.view(dtype.numpy) >> np.minimum(distances, dtype.bits - 1).astype(dtype.numpy)).view(codes.dtype)
    return shifted if dtype.kind == "int" else np.where(distances < dtype.bits, shifted, 0).astype(codes.dtype)


def _negate(batch: Batch, codes: Array) -> Array:
    return codes ^ codes.dtype.type(1 << batch.dtype.bits - 1) if batch.dtype.is_float else -codes


def _leaky(values: Array, slopes: Array) -> Array:
    return np.where(np.signbit(values), values * slopes, values)


def _truncate(batch: Batch, codes: Array) -> Array:
    """Every whole number that comes of a 16-bit float is one too."""
    mode = batch.kind.modes[0].replace("none", "rint")
    if batch.dtype is float32:
        return round_to_integral(codes, mode)
    return convert_codes(round_to_integral(convert_codes(codes, batch.dtype, float32), mode), float32, batch.dtype)


def _difference_size(batch: Batch, left: Array, right: Array) -> Array:
    return of_values(np.abs)(batch, of_values(np.subtract)(batch, left, right))


def _comparison(has_scalar: bool) -> Callable[..., Array]:
    def function(batch: Batch, *inputs: Array) -> Array:
        size = batch.dtype.sizeof()
        left = lanes_of(inputs[0], size)
        right = batch.scalars(batch.dtype) if has_scalar else lanes_of(inputs[1], size)
        holds = compare(batch.kind.modes[0], batch.dtype, left.ravel(), right.ravel()).reshape(left.shape)
        return as_masks(holds & enabled(inputs[-1], size))

    return function


def _widened(registers: Array, dtype: DType, slot: int) -> Array:
    codes = lanes_of(registers, dtype.sizeof())
    return codes.ravel() if dtype is float32 else convert_codes(codes[:, slot::2].ravel(), dtype, float32)


def _exp_of_difference(batch: Batch, left: Array, right: Array, masks: Array) -> Array:
    slot = int(batch.kind.modes[0]) if batch.dtype is float16 else 0
    difference = compute(np.subtract, float32, _widened(left, batch.dtype, slot), _widened(right, batch.dtype, slot))
    result = flush_subnormals(compute(np.exp, float32, difference), float32)
    return zeroed(result.reshape(len(masks), -1), enabled(masks, 4, 2 * slot))


def _scale_and_narrow(batch: Batch, source: Array, masks: Array) -> Array:
    product = compute(np.multiply, float32, lanes_of(source, 4).ravel(), batch.scalars(float32).ravel())
    halves = convert_codes(product, float32, float16, "round", batch.control.floats).astype(np.uint32)
    return zeroed((halves << 16 * int(batch.kind.modes[0])).reshape(len(masks), -1), enabled(masks, 4))


def _long_product(batch: Batch, left: Array, right: Array, masks: Array) -> tuple[Array, Array]:
    wide = np.int64 if batch.dtype.kind == "int" else np.uint64
    factors = [np.ascontiguousarray(each).view(batch.dtype.numpy).astype(wide) for each in (left, right)]
    halves = (factors[0] * factors[1]).view(np.uint32)
    return zeroed(halves[:, 0::2], enabled(masks, 4)), zeroed(halves[:, 1::2], enabled(masks, 4))


def _with_carry(batch: Batch, left: Array, right: Array, carries: Array, masks: Array) -> tuple[Array, Array]:
    """Subtraction adds the complement, so a set carry means no borrow."""
    addend = lanes_of(right, 4) if batch.kind.modes[0] == "add" else ~lanes_of(right, 4)
    total = lanes_of(left, 4).astype(np.uint64) + addend + enabled(carries, 4)
    return zeroed(total.astype(np.uint32), enabled(masks, 4)), as_masks((total >> 32 != 0) & enabled(masks, 4))


_SLOTS = (("0", "1"),)

OPERATIONS = (
    _lanewise("abs", "Abs", 1, of_values(np.abs, can_saturate=True)),
    _lanewise("neg", "Neg", 1, _negate),
    _lanewise("relu", "Relu", 1, of_values(relu)),
    _lanewise("not", "Not", 1, _of_bits(np.invert)),
    _lanewise("exp", "Exp", 1, of_values(np.exp), choices=(SUBNORMALS,)),
    _lanewise("sqrt", "Sqrt", 1, of_values(np.sqrt), choices=(SUBNORMALS,)),
    _lanewise("ln", "Ln", 1, of_values(np.log), choices=(SUBNORMALS,)),
    _lanewise("log2", "Log2", 1, of_values(np.log2), choices=(SUBNORMALS,)),
    _lanewise("log10", "Log10", 1, of_values(np.log10), choices=(SUBNORMALS,)),
    _lanewise("truncate", "Truncate", 1, _truncate, choices=(WHOLE_MODES,)),
    _lanewise("add", "Add", 2, of_values(np.add, can_saturate=True)),
    _lanewise("sub", "Sub", 2, of_values(np.subtract, can_saturate=True)),
    _lanewise("mul", "Mul", 2, of_values(np.multiply, can_saturate=True)),
    _lanewise("div", "Div", 2, of_values(divide), choices=(SUBNORMALS,)),
    _lanewise("max", "Max", 2, of_values(maximum)),
    _lanewise("min", "Min", 2, of_values(minimum)),
    _lanewise("and", "And", 2, _of_bits(np.bitwise_and)),
    _lanewise("or", "Or", 2, _of_bits(np.bitwise_or)),
    _lanewise("xor", "Xor", 2, _of_bits(np.bitwise_xor)),
    _lanewise("prelu", "Prelu", 2, of_values(_leaky)),
    _lanewise("abs_sub", "AbsSub", 2, _difference_size),
    _lanewise("shift_left", "ShiftLeft", 2, _shift_left),
    _lanewise("shift_right", "ShiftRight", 2, _shift_right),
    _lanewise("mul_add_dst", "MulAddDst", 3, of_values(lambda dst, a, b: fused_multiply_add(a, b, dst))),
    _lanewise("mul_dst_add", "MulDstAdd", 3, of_values(fused_multiply_add)),
    _lanewise("adds", "Adds", 1, of_values(np.add, can_saturate=True), has_scalar=True),
    _lanewise("muls", "Muls", 1, of_values(np.multiply, can_saturate=True), has_scalar=True),
    _lanewise("maxs", "Maxs", 1, of_values(maximum), has_scalar=True),
    _lanewise("mins", "Mins", 1, of_values(minimum), has_scalar=True),
    _lanewise("leaky_relu", "LeakyRelu", 1, of_values(_leaky), has_scalar=True),
    _lanewise("shift_lefts", "ShiftLefts", 1, _shift_left, has_scalar=True),
    _lanewise("shift_rights", "ShiftRights", 1, _shift_right, has_scalar=True),
    _lanewise("axpy", "Axpy", 2, of_values(lambda dst, x, a: fused_multiply_add(x, a, dst)), has_scalar=True),
    Operation(
        "compare", "Compare", "rrm>m", _comparison(False), choices=(tuple(RELATIONS),), key="compare", **_BY_LANE
    ),
    Operation(
        "compares", "Compares", "rm>m", _comparison(True), choices=(tuple(RELATIONS),), key="compare", **_BY_LANE
    ),
    Operation("exp_sub", "ExpSub", "rrm>r", _exp_of_difference, 2, _SLOTS, "exp_sub", **_BY_LANE),
    Operation("muls_cast", "MulsCast", "rm>r", _scale_and_narrow, 2, _SLOTS, "muls_cast", **_BY_LANE),
    Operation("mull", "Mull", "rrm>rr", _long_product, key="mull", **_BY_LANE),
    Operation("carry", "AddC or SubC", "rrmm>rm", _with_carry, 1, (("add", "sub"),), "carry", **_BY_LANE),
)
