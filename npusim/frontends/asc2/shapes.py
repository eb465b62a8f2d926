"""Making tiles, and changing their shapes."""

import math
from dataclasses import replace
from typing import Any

from npusim.frontends.asc2.conversions import cast
from npusim.frontends.asc2.tile import LocalTensor, Shape, constant_shape, int1, tile_of
from npusim.isa import Operand, round_up, vector_instruction
from npusim.jit.block import current_block
from npusim.jit.scalars import PlainValue, converted, literal, whole
from npusim.jit.source import caller
from npusim.jit.types import data_type, unwrapped
from npusim.kernel.errors import KernelRuntimeError
from npusim.numerics import DType
from npusim.numerics.formats import float32, int16, int32


def issue_row(name: str, *operands: Operand | None, **arguments: Any) -> None:
    """Runs a row of the instruction table, at the user's current line."""
    block = current_block()
    block.issue(vector_instruction(block.chip, name, *operands, where=caller(), **arguments))


def scalar_as(value: Any, dtype: DType) -> Any:
    """The number that a scalar is in a tile of `dtype`."""
    return converted(value, dtype) if isinstance(value, PlainValue) else literal(value, dtype).value


def full(shape: Any, value: Any, dtype: DType | None = None) -> LocalTensor:
    """Without a type, an int gives int32 and a float gives float32."""
    dtype = PlainValue.of(value).dtype if dtype is None else data_type(dtype)
    number, tile = scalar_as(value, dtype), LocalTensor.new(dtype, constant_shape(shape))
    count = round_up(tile.size, 2) if dtype.bits == 4 else tile.size
    issue_row("tile_duplicate", tile.operand, extent=count, scalar=number)
    return tile


def zeros(shape: Any, dtype: DType = int32) -> LocalTensor:
    return full(shape, 0, dtype)


def full_like(input: LocalTensor, value: Any) -> LocalTensor:
    return full(tile_of(input, "full_like").shape, value, input.dtype)


def zeros_like(input: LocalTensor) -> LocalTensor:
    return full_like(tile_of(input, "zeros_like"), 0)


def zeros_acc(shape: Any, dtype: DType, *, bias: LocalTensor | None = None) -> LocalTensor:
    """The matrix unit's accumulator, here a tile in UB: zeros, or `bias` in every row."""
    if data_type(dtype) is not float32:
        raise KernelRuntimeError(f"zeros_acc takes float32 only, not {dtype}.")
    tile = zeros(shape, dtype) if bias is None else broadcast_to(cast(tile_of(bias, "bias"), dtype), shape)
    return replace(tile, is_accumulator=True)


def _spread(values: tuple[Any, ...]) -> list[Any]:
    """Sizes or axes come one by one, or as a list."""
    first = unwrapped(values[0]) if len(values) == 1 else None
    return list(first if isinstance(first, list | tuple) else values)


def axes_of(values: tuple[Any, ...], rank: int, function: str, least: int) -> list[int]:
    axes = [whole(axis, f"An axis of {function}") for axis in _spread(values)]
    if not all(least <= axis < rank for axis in axes) or len({axis % rank for axis in axes}) < len(axes):
        raise KernelRuntimeError(f"{function} takes distinct axes from {least} to {rank - 1} here, not {axes}.")
    return sorted(axis % rank for axis in axes)


def _viewed(tile: LocalTensor, shape: Shape) -> LocalTensor:
    return LocalTensor(tile.dtype, shape, tile.storage)


def reshape(input: LocalTensor, *shape: Any) -> LocalTensor:
    tile, sizes = tile_of(input, "reshape"), constant_shape(_spread(shape))
    if math.prod(sizes) != tile.size:
        raise KernelRuntimeError(
            f"reshape cannot make {list(sizes)} from the {tile.size:,} elements of {list(tile.shape)}."
        )
    return _viewed(tile, sizes)


def ravel(input: LocalTensor) -> LocalTensor:
    return _viewed(input, (tile_of(input, "ravel").size,))


def expand_dims(input: LocalTensor, *axis: Any) -> LocalTensor:
    sizes = list(tile_of(input, "expand_dims").shape)
    rank = len(sizes) + len(_spread(axis))
    for each in axes_of(axis, rank, "expand_dims", -rank):
        sizes.insert(each, 1)
    return _viewed(input, tuple(sizes))


def squeeze(input: LocalTensor, *axis: Any) -> LocalTensor:
    """Drops these axes, or all whose size is 1. A tile keeps at least one."""
    shape = tile_of(input, "squeeze").shape
    axes = axes_of(axis, len(shape), "squeeze", -len(shape)) or [i for i, size in enumerate(shape) if size == 1]
    if any(shape[each] != 1 for each in axes):
        raise KernelRuntimeError(f"squeeze drops axes of size 1, but not all of {axes} in {list(shape)} are.")
    return _viewed(input, tuple(size for i, size in enumerate(shape) if i not in axes) or (1,))


def broadcast_to(input: LocalTensor, *shape: Any) -> LocalTensor:
    tile, wanted = tile_of(input, "broadcast_to"), constant_shape(_spread(shape))
    sizes = [1] * (len(wanted) - tile.rank) + list(tile.shape)
    if len(sizes) > len(wanted) or any(size not in (1, goal) for size, goal in zip(sizes, wanted, strict=True)):
        raise KernelRuntimeError(f"A tile of {list(tile.shape)} cannot be broadcast to {list(wanted)}.")
    if tile.dtype is int1 and tile.size < math.prod(wanted):
        return _broadcast_mask(tile, wanted)
    for axis in reversed(range(len(sizes))):
        if sizes[axis] != wanted[axis]:
            sizes[axis], source = wanted[axis], tile.operand
            tile = LocalTensor.new(tile.dtype, tuple(sizes), axis)
            outer, inner = math.prod(sizes[:axis]), math.prod(sizes[axis + 1 :])
            issue_row("tile_broadcast", tile.operand, source, length=sizes[axis], outer=outer, inner=inner)
    return _viewed(tile, wanted)


def _broadcast_mask(mask: LocalTensor, shape: Shape) -> LocalTensor:
    """Bits cannot be stretched, so it goes by way of numbers."""
    numbers = broadcast_to(select(mask, full(mask.shape, 1, int16), full(mask.shape, 0, int16)), shape)
    return compare(numbers, "ne", 0)


def compare(left: LocalTensor, relation: str, right: Any) -> LocalTensor:
    """The mask of a tile against a number, or against a tile of the same shape and type."""
    other, scalar = (right.operand, 0) if isinstance(right, LocalTensor) else (None, right)
    source, mask = left.operand, LocalTensor.new(int1, left.shape)
    issue_row("tile_compare", mask.operand, source, other, extent=mask.size, scalar=scalar, relation=relation)
    return mask


def select(mask: LocalTensor, chosen: LocalTensor, otherwise: LocalTensor) -> LocalTensor:
    """`where`, of tiles that agree in shape and type."""
    sources = mask.operand, chosen.operand, otherwise.operand
    result = LocalTensor.new(chosen.dtype, chosen.shape)
    issue_row("tile_select", result.operand, *sources, extent=result.size)
    return result
