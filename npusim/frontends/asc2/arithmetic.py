"""Arithmetic, comparisons and reductions of tiles."""

import math
import operator
from collections.abc import Callable, Iterable
from functools import lru_cache
from typing import Any, Literal

import numpy as np

from npusim.chips import Chip, products_where
from npusim.errors import Finding
from npusim.frontends.asc2.casting import CAST_TYPES
from npusim.frontends.asc2.conversions import cast
from npusim.frontends.asc2.masks import apply_mask
from npusim.frontends.asc2.shapes import (
    axes_of,
    broadcast_to,
    compare,
    each_apart,
    full,
    issue_row,
    reshape,
    scalar_as,
    select,
    squeeze,
)
from npusim.frontends.asc2.tile import LocalTensor, Shape, check_type, int1, tile_of
from npusim.isa import TABLE, VectorInstruction
from npusim.isa.instruction import offered_by
from npusim.isa.row import Row
from npusim.jit.block import current_block
from npusim.jit.intrinsics import get_value
from npusim.jit.scalars import PlainValue, number_of, scalar_max, scalar_min
from npusim.jit.source import caller
from npusim.jit.types import unwrapped
from npusim.kernel.errors import KernelRuntimeError, KernelTypeError, described
from npusim.numerics import DType
from npusim.numerics.formats import bfloat16, float16, float32, int8, int16, int32, int64

Types = tuple[DType, ...]
FLOATS = (float16, float32)
_WIDE_INTEGERS = (int16, int32, int64)
_INTEGERS = (int8, *_WIDE_INTEGERS)
_ARITHMETIC = (*_WIDE_INTEGERS, float16, bfloat16, float32)
_SELECTABLE = (int16, int32, float16, bfloat16, float32)


def common_type(function: str, *values: Any) -> DType:
    """A scalar takes the tiles' type. Of two tiles the wider wins, or else the float, or else the left."""
    for value in values:
        if not isinstance(value, LocalTensor) and number_of(value) is None:
            raise KernelTypeError(f"{function} takes tiles and numbers, not {described(value)}.")
    types = [value.dtype for value in values if isinstance(value, LocalTensor)]
    if not types:
        typed = [value for value in values if isinstance(value, PlainValue)]
        types = [PlainValue.of(value).dtype for value in typed[:1] or values]
    left, right = types[0], types[-1]
    if left.is_float != right.is_float and left.bits != right.bits:
        raise KernelRuntimeError(f"{function} cannot mix {left} with {right}. Cast one of them first.")
    dtype = max(types, key=lambda each: (each.bits, each.is_float))
    if dtype.is_integer and any(isinstance(unwrapped(value), float) for value in values):
        raise KernelRuntimeError(f"{function} cannot mix a float with a tile of {dtype}. Cast the tile first.")
    return dtype


def common_shape(function: str, *values: Any) -> Shape:
    shapes = [value.shape for value in values if isinstance(value, LocalTensor)]
    if not shapes:
        raise KernelTypeError(f"{function} needs at least one tile.")
    try:
        return shapes[0] if len(set(shapes)) == 1 else np.broadcast_shapes(*shapes)
    except ValueError:
        raise KernelRuntimeError(
            f"{function} cannot broadcast {' with '.join(str(list(s)) for s in shapes)}."
        ) from None


def as_tile(value: Any, dtype: DType, shape: Shape) -> LocalTensor:
    if not isinstance(value, LocalTensor):
        return full(shape, value, dtype)
    tile = value if value.dtype is dtype else cast(value, dtype)
    return tile if tile.shape == shape else broadcast_to(tile, shape)


@lru_cache(maxsize=256)
def _row_for(chip: Chip, op: str, dtype: DType) -> tuple[Row, Finding | None]:
    """The row of this name, or the library's stand-in where the chip lacks it, with a warning if others have it."""
    if TABLE[op].library or chip.computes(op, dtype):
        return TABLE[op], None
    others = products_where(lambda other: other.computes(op, dtype))
    if not others:
        return TABLE[f"tile_{op}"], None
    problem = "{chip} has no {instruction} for {dtype}, so npusim emulates it at an assumed cost."
    advice = f"Cast to float32 or int32 first. {offered_by(others)}"
    warning = Finding.of("portability", problem, advice=advice, chip=chip.name, instruction=op, dtype=dtype)
    return TABLE[f"tile_{op}"], warning


def elementwise(op: str, *tiles: LocalTensor, scalar: Any = 0) -> LocalTensor:
    block, sources = current_block(), tuple(tile.operand for tile in tiles)
    result = LocalTensor.new(tiles[0].dtype, tiles[0].shape)
    row, warning = _row_for(block.chip, op, result.dtype)
    if warning:
        block.core.report(warning.at(caller()))
    block.issue(VectorInstruction.of(row, block.chip, (result.operand, *sources), result.size, (), scalar, caller()))
    apply_mask(block, result)
    return result


def _binary(function: str, op: str, allowed: Types, on_scalars: Callable[[Any, Any], Any]) -> Callable[[Any, Any], Any]:
    def call(input: Any, other: Any) -> Any:
        dtype, tiles = common_type(function, input, other), [isinstance(x, LocalTensor) for x in (input, other)]
        if not any(tiles):
            return on_scalars(unwrapped(input), unwrapped(other))
        check_type(function, dtype, allowed)
        if not all(tiles) and (op in ("add", "mul", "max", "min") or (op == "sub" and tiles[0])):
            return _with_scalar(op, *((input, other) if tiles[0] else (other, input)))
        shape = common_shape(function, input, other)
        return elementwise(op, as_tile(input, dtype, shape), as_tile(other, dtype, shape))

    call.__name__ = call.__qualname__ = function
    return call


def _with_scalar(op: str, tile: LocalTensor, scalar: Any) -> LocalTensor:
    number = scalar_as(scalar, tile.dtype)
    if op == "sub":
        op, number = "add", PlainValue(-number, tile.dtype).value
    result = elementwise(op + "s", tile, scalar=number)
    if not isinstance(scalar, PlainValue) and (op, number) in (("add", 0), ("mul", 1)):
        result.origin = tile.origin  # the compiler drops these, and then folds the casts around them
    return result


add = _binary("add", "add", _ARITHMETIC, operator.add)
sub = _binary("sub", "sub", _ARITHMETIC, operator.sub)
mul = _binary("mul", "mul", _ARITHMETIC, operator.mul)
div = _binary("div", "div", (*_WIDE_INTEGERS, *FLOATS), operator.truediv)
maximum = _binary("maximum", "max", _ARITHMETIC, scalar_max)
minimum = _binary("minimum", "min", _ARITHMETIC, scalar_min)
bitwise_and = _binary("bitwise_and", "tile_bit_and", _INTEGERS, operator.and_)
bitwise_or = _binary("bitwise_or", "tile_bit_or", _INTEGERS, operator.or_)
bitwise_xor = _binary("bitwise_xor", "tile_bit_xor", _INTEGERS, operator.xor)
left_shift = _binary("left_shift", "tile_shift_left", _WIDE_INTEGERS, operator.lshift)
right_shift = _binary("right_shift", "tile_shift_right", _WIDE_INTEGERS, operator.rshift)


def _unary(function: str, op: str, allowed: Types, scalar: int = 0, on_scalar: Any = None) -> Callable[[Any], Any]:
    def call(input: Any) -> Any:
        if on_scalar and number_of(input) is not None:
            value = PlainValue.of(input)
            dtype = value.dtype if value.dtype.is_float else float32
            with np.errstate(all="ignore"):
                return PlainValue(float(on_scalar(float(value))), dtype)
        check_type(function, tile_of(input, function).dtype, allowed)
        return elementwise(op, input, scalar=scalar)

    call.__name__ = call.__qualname__ = function
    return call


negative = _unary("negative", "muls", _ARITHMETIC, scalar=-1)
relu = _unary("relu", "maxs", FLOATS)
abs = _unary("abs", "abs", (*_INTEGERS, *FLOATS))
bitwise_not = _unary("bitwise_not", "tile_bit_not", _INTEGERS)
floor, ceil, log = (
    _unary("floor", "tile_floor", FLOATS),
    _unary("ceil", "tile_ceil", FLOATS),
    _unary("log", "ln", FLOATS),
)
sqrt = _unary("sqrt", "sqrt", FLOATS, on_scalar=np.sqrt)
exp = _unary("exp", "exp", FLOATS, on_scalar=np.exp)


def _comparison(function: str, relation: Literal["eq", "ne", "gt", "ge", "lt", "le"]) -> Callable[[Any, Any], Any]:
    def call(input: Any, other: Any) -> LocalTensor:
        dtype, shape = common_type(function, input, other), common_shape(function, input, other)
        check_type(function, dtype, (int8, *_SELECTABLE))
        left = as_tile(input, dtype, shape)
        right = as_tile(other, dtype, shape) if isinstance(other, LocalTensor) else None
        return compare(left, relation, scalar_as(other, dtype) if right is None else right)

    call.__name__ = call.__qualname__ = function
    return call


equal, not_equal = _comparison("equal", "eq"), _comparison("not_equal", "ne")
greater, greater_equal = _comparison("greater", "gt"), _comparison("greater_equal", "ge")
less, less_equal = _comparison("less", "lt"), _comparison("less_equal", "le")


def where(mask: LocalTensor, src0: Any, src1: Any) -> LocalTensor:
    """`src0` where a comparison holds, and `src1` elsewhere."""
    if tile_of(mask, "where").dtype is not int1:
        raise KernelRuntimeError(
            f"where takes a comparison's mask first, not a tile of {mask.dtype}. Compare it with 0."
        )
    dtype, shape = common_type("where", src0, src1), common_shape("where", mask, src0, src1)
    check_type("where", dtype, _SELECTABLE)
    result = select(broadcast_to(mask, shape), as_tile(src0, dtype, shape), as_tile(src1, dtype, shape))
    is_masked = apply_mask(current_block(), result)
    are_literals = all(isinstance(unwrapped(value), int | float) for value in (src0, src1))
    if are_literals and not is_masked:  # a cast is folded into them
        result.recast = lambda wanted: select(mask, full(shape, src0, wanted), full(shape, src1, wanted))
    return result


def _reduced(tile: LocalTensor, op: str, axis: int) -> LocalTensor:
    before, length, after = tile.shape[:axis], tile.shape[axis], tile.shape[axis + 1 :]
    source, result = tile.operand, LocalTensor.new(tile.dtype, (*before, 1, *after), axis)
    outer, inner = math.prod(before), math.prod(after)
    issue_row("tile_reduce", result.operand, source, op=op, length=length, outer=outer, inner=inner)
    return result


def _reduction(function: str, op: str, along: Types, to_scalar: Types) -> Callable[..., Any]:
    def call(input: LocalTensor, *dims: Any, keep_dims: bool = False) -> Any:
        tile = tile_of(input, function)
        axes = axes_of(dims, tile.rank, function, 0)
        if not (axes or to_scalar):
            raise KernelRuntimeError(f"{function} needs at least one dimension to work along.")
        if axes and all(tile.shape[axis] == 1 for axis in axes):  # the compiler sees this before the type
            return tile if keep_dims else squeeze(tile, axes)
        check_type(
            f"{function} {'along dimensions' if axes else 'to a scalar'}", tile.dtype, along if axes else to_scalar
        )
        if not axes:
            return get_value(_reduced(reshape(tile, tile.size), op, 0).operand)
        if len(axes) == tile.rank and not keep_dims:
            raise KernelRuntimeError(f"{function} names every dimension. Name none for a scalar, or pass keep_dims.")
        for axis in reversed(axes):
            tile = _reduced(tile, op, axis)
        return tile if keep_dims else reshape(tile, [size for i, size in enumerate(tile.shape) if i not in axes])

    call.__name__ = call.__qualname__ = function
    return call


reduce_sum = _reduction("reduce_sum", "add", (int32, int64, float32), (int64, *FLOATS))
reduce_prod = _reduction("reduce_prod", "mul", (float32,), ())
reduce_max = _reduction("reduce_max", "max", CAST_TYPES, (*_WIDE_INTEGERS, *FLOATS))
reduce_min = _reduction("reduce_min", "min", CAST_TYPES, (*_WIDE_INTEGERS, *FLOATS))


def _folded(pairwise: Callable[[Any, Any], Any], values: list[Any]) -> Any:
    total = values[0]
    for value in each_apart(values[1:]):
        total = pairwise(total, value)
    return total


def _has_tile(values: Iterable[Any]) -> bool:
    return any(isinstance(value, LocalTensor) for value in values)


def _extreme(pairwise: Callable[[Any, Any], Any], usual: Callable[..., Any]) -> Callable[..., Any]:
    """A kernel's `min` or `max`. It works element by element, and never reduces a tile."""

    def call(*values: Any, **options: Any) -> Any:
        if len(values) == 1 and isinstance(values[0], Iterable):
            items = list(values[0])
            return _folded(pairwise, items) if _has_tile(items) else usual(items, **options)
        return _folded(pairwise, list(values)) if _has_tile(values) else usual(*values, **options)

    return call


def _sum(values: Any, /, start: Any = 0) -> Any:
    if isinstance(values, LocalTensor):
        return reduce_sum(values) + start
    items = list(values)
    if not _has_tile([start, *items]):
        return sum(items, start)
    return _folded(add, items if isinstance(start, int) and start == 0 else [start, *items])


TILE_BUILTINS = {"min": _extreme(minimum, scalar_min), "max": _extreme(maximum, scalar_max), "sum": _sum}
