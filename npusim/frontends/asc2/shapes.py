"""Making tiles, and changing their shapes."""

import math
from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import Any, TypeVar

import numpy as np

from npusim.frontends.asc2.conversions import cast
from npusim.frontends.asc2.tile import (
    LocalTensor,
    Shape,
    TensorLocation,
    check_location,
    check_type,
    constant_shape,
    int1,
    tile_of,
)
from npusim.isa import Operand, round_up, vector_instruction
from npusim.jit.block import current_block
from npusim.jit.buffers import claim_constant
from npusim.jit.scalars import PlainValue, converted, literal, whole
from npusim.jit.source import caller
from npusim.jit.types import data_type, unwrapped
from npusim.kernel.errors import KernelRuntimeError
from npusim.kernel.loops import static_loop
from npusim.numerics import DType
from npusim.numerics.formats import bfloat16, float16, float32, int8, int16, int32

Item = TypeVar("Item")


def issue_row(name: str, *operands: Operand | None, **arguments: Any) -> None:
    """Runs a row of the instruction table, at the user's current line."""
    block = current_block()
    block.issue(vector_instruction(block.chip, name, *operands, where=caller(), **arguments))


def scalar_as(value: Any, dtype: DType) -> Any:
    """The number that a scalar is in a tile of `dtype`."""
    return converted(value, dtype) if isinstance(value, PlainValue) else literal(value, dtype).value


def full(shape: Any, value: Any, dtype: DType | None = None, location: Any = None) -> LocalTensor:
    """Without a type, an int gives int32 and a float gives float32. A constant is filled once, whatever the loops."""
    if location is not None:
        check_location(location)
    dtype = PlainValue.of(value).dtype if dtype is None else data_type(dtype)
    number, sizes = scalar_as(value, dtype), constant_shape(shape)
    if isinstance(value, PlainValue) or dtype is int1 or not current_block().loops:
        return filled(sizes, number, dtype)
    storage, is_new = claim_constant(math.prod(sizes), dtype, repr(number))
    tile = LocalTensor(dtype, sizes, storage)
    if is_new:
        _fill(tile, number)
    return tile


def filled(shape: Shape, number: Any, dtype: DType) -> LocalTensor:
    """A tile that may then be written to."""
    tile = LocalTensor.new(dtype, shape)
    _fill(tile, number)
    return tile


def _fill(tile: LocalTensor, number: Any) -> None:
    count = round_up(tile.size, 2) if tile.dtype.bits == 4 else tile.size
    issue_row("tile_duplicate", tile.operand, extent=count, scalar=number)


def empty(shape: Any, dtype: DType, location: TensorLocation = TensorLocation.Auto) -> LocalTensor:
    """An uninitialised tile."""
    check_location(location)
    return LocalTensor.new(data_type(dtype), constant_shape(shape))


def empty_like(tensor: LocalTensor, location: TensorLocation | None = None) -> LocalTensor:
    return empty(tile_of(tensor, "empty_like").shape, tensor.dtype, location or TensorLocation.Auto)


def zeros(shape: Any, dtype: DType = int32, location: Any = None) -> LocalTensor:
    return full(shape, 0, dtype, location)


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
    return list(first if isinstance(first, Iterable) else values)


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


def broadcast_shapes(*shapes: Any) -> Shape:
    """As NumPy's. It works on the host too."""
    sizes = [constant_shape(shape) for shape in shapes]
    try:
        return np.broadcast_shapes(*sizes)
    except ValueError:
        raise KernelRuntimeError(f"{' and '.join(str(list(each)) for each in sizes)} cannot be broadcast.") from None


def broadcast_tensors(*tensors: LocalTensor) -> tuple[LocalTensor, ...]:
    shape = broadcast_shapes(*(tile_of(tile, "broadcast_tensors").shape for tile in tensors))
    return tuple(broadcast_to(tile, shape) for tile in each_apart(tensors))


def each_apart(items: Iterable[Item]) -> Iterator[Item]:
    """Loops over them as if written out, so that each turn's tiles have buffers of their own."""
    listing = list(items)
    for index in static_loop(current_block(), range(len(listing)), written_out=True):
        yield listing[index]


def transpose(input: LocalTensor, *axis: Any) -> LocalTensor:
    """As NumPy's, but with no axes it swaps the last two."""
    rank = tile_of(input, "transpose").rank
    check_type("transpose", input.dtype, (int8, int16, int32, float16, bfloat16, float32))
    axes = [whole(each, "An axis of transpose") for each in _spread(axis)] or [*range(rank)[:-2], *range(rank)[:-3:-1]]
    if len(axes_of(tuple(axes), rank, "transpose", -rank)) != rank:
        raise KernelRuntimeError(f"transpose takes an order of all {rank} axes, not {axes}.")
    order = tuple(each % rank for each in axes)
    source, shape = input.operand, tuple(input.shape[each] for each in order)
    if input.is_loaded:  # the compiler makes it part of the load, so it takes no buffer of its own
        result = LocalTensor(input.dtype, shape, input.storage.successor())
    else:
        result = LocalTensor.new(input.dtype, shape)
    issue_row("tile_transpose", result.operand, source, shape=input.shape, axes=order)
    return result


def concat(*inputs: LocalTensor) -> LocalTensor:
    """Along the first dimension."""
    tiles = [tile_of(tile, "concat") for tile in _spread(inputs)]
    if len({(tile.dtype, tile.shape[1:]) for tile in tiles}) != 1 or tiles[0].dtype is int1:
        given = ", ".join(f"{tile.dtype} {list(tile.shape)}" for tile in tiles) or "nothing"
        raise KernelRuntimeError(f"concat takes tiles of numbers that differ only in their first size, not {given}.")
    result = LocalTensor.new(tiles[0].dtype, (sum(tile.shape[0] for tile in tiles), *tiles[0].shape[1:]))
    offset = 0
    for tile in tiles:
        issue_row("tile_move", result.operand.moved(offset), tile.operand, extent=tile.size)
        offset += tile.dtype.nbytes(tile.size)
    return result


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
