"""Global tensors, and the loads and stores that move tiles. Both are clipped to the tensor's declared shape."""

import math
import operator
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, lru_cache
from itertools import product
from typing import Any

from msgspec import structs

from npusim.errors import Location
from npusim.frontends.asc2.carried import issue_copy
from npusim.frontends.asc2.shapes import filled, scalar_as
from npusim.frontends.asc2.tile import LocalTensor, Shape, TensorLocation, check_location, constant_shape, listed
from npusim.isa import Operand, Padding, round_up
from npusim.isa.copies import Atomic
from npusim.isa.instruction import elements_per_block
from npusim.jit.arguments import GlobalAddress, whole_bytes
from npusim.jit.block import current_block
from npusim.jit.intrinsics import get_value, set_value
from npusim.jit.platform import COMPILER_TARGETS
from npusim.jit.scalars import PlainValue, number_of, whole
from npusim.jit.source import caller
from npusim.kernel import Block
from npusim.kernel.copies import NO_PADDING
from npusim.kernel.errors import (
    KernelRuntimeError,
    KernelTypeError,
    KernelValueError,
    described,
)
from npusim.kernel.tile_copies import TileRows, flat_index, has_ragged_rows, tile_rows
from npusim.numerics import DType


@dataclass(frozen=True)
class GlobalTensor:
    """A row-major view of an array argument. Its sizes may be run-time values."""

    operand: Operand
    shape: tuple[Any, ...]
    sizes: Shape  # the shape as plain numbers

    @property
    def dtype(self) -> DType:
        return self.operand.dtype

    @property
    def rank(self) -> int:
        return len(self.shape)

    def element(self, flat: int) -> Operand:
        return self.operand.moved(whole_bytes(flat, self.operand.dtype))

    def __repr__(self) -> str:
        return f"<GlobalTensor {self.operand.memory.name}: {self.dtype} {list(self.shape)}>"


def _check_target(block: Block) -> None:
    if block.chip.architecture not in COMPILER_TARGETS:
        problem = "The vendor's tile compiler has no target for {chip}."
        block.report("portability", problem, caller(), advice="Write it in Ascend C.", chip=block.chip.name)


def global_tensor(base: GlobalAddress, shape: Any, l2_cache: bool = True) -> GlobalTensor:
    if not isinstance(base, GlobalAddress):
        raise KernelTypeError(f"global_tensor takes an array argument of the kernel, not {described(base)}.")
    current_block().state(_check_target)
    given = listed(shape, "A global tensor's shape")
    sizes = tuple(whole(size, "A global tensor's size") for size in given)
    if not sizes or min(sizes) < 0:
        raise KernelValueError(f"A global tensor's shape is one or more sizes, none negative, not {given}.")
    return GlobalTensor(structs.replace(base.operand, bypass_l2=not l2_cache), tuple(given), sizes)


def indices_of(tensor: GlobalTensor, offsets: Any) -> Shape:
    if not isinstance(tensor, GlobalTensor):
        raise KernelTypeError(f"Expected a GlobalTensor, not {described(tensor)}. Make one with global_tensor.")
    given = offsets if type(offsets) is list else listed(offsets, "offsets")
    indices = tuple([whole(offset, "An offset") for offset in given])
    if len(indices) != len(tensor.sizes):
        raise KernelValueError(f"The tensor has {tensor.rank} dimensions, but {len(indices)} offsets are given.")
    return indices


def _aligned_with(tensor: GlobalTensor, sizes: Shape) -> Shape:
    """A tile's sizes, one for each dimension of the tensor."""
    rank = len(tensor.sizes)
    if len(sizes) == rank:
        return sizes
    if math.prod(sizes[:-rank]) != 1:
        raise KernelValueError(f"A tile of {list(sizes)} has more dimensions than its tensor, which has {rank}.")
    return ((1,) * rank + sizes)[-rank:]


def _real_sizes(shape: Shape, real_shape: Any) -> Shape:
    """A run-time size is clipped to the tile's, but a constant one must fit."""
    real = listed(real_shape, "real_shape")
    if len(real) != len(shape):
        raise KernelValueError(f"real_shape has {len(real)} sizes, but the tile has {len(shape)} dimensions.")
    sizes = []
    for size, most in zip(real, shape, strict=True):
        number = whole(size, "real_shape")
        if number > most and not isinstance(size, PlainValue):
            raise KernelRuntimeError(f"real_shape {list(real)} is larger than the tile, {list(shape)}.")
        sizes.append(min(number, most))
    return tuple(sizes)


def moved_sizes(tensor: GlobalTensor, indices: Shape, shape: Shape, real_shape: Any) -> Shape:
    """How many elements of a tile lie within the tensor along each axis, or (0,) if none does."""
    wanted = shape if real_shape is None else _real_sizes(shape, real_shape)
    if min(wanted) < 1:
        return (0,)
    moved = tuple(map(min, _aligned_with(tensor, wanted), map(operator.sub, tensor.sizes, indices)))
    return moved if min(moved) > 0 else (0,)


def _copies(
    block: Block, tensor: GlobalTensor, indices: Shape, shape: Shape, real_shape: Any, where: Location
) -> list[tuple[Operand, TileRows]]:
    """The rows that each copy of a tile moves, and where they start in GM."""
    dtype = tensor.operand.dtype
    if len(shape) == len(indices) == 1 and real_shape is None and 0 < shape[0] <= tensor.sizes[0] - indices[0]:
        return [(tensor.element(indices[0]), _one_row(dtype, shape[0]))]  # most tiles are flat and whole
    moved = moved_sizes(tensor, indices, shape, real_shape)
    is_ragged = has_ragged_rows(shape, dtype)
    if is_ragged:
        block.report(
            "misaligned",
            "A tile of {shape} {dtype} has rows of {nbytes} bytes, but the vendor's compiler takes only multiples "
            "of 32 at rank 2 and above.",
            where,
            advice="Widen the last dimension, or use a tile of rank 1.",
            shape=list(shape),
            dtype=dtype,
            nbytes=dtype.nbytes(shape[-1]),
        )
    if 0 in moved or (is_ragged and block.core.ledger.failed):
        return []
    corner = flat_index(indices, tensor.sizes)
    copies = tile_rows(dtype, tensor.sizes, _aligned_with(tensor, shape), moved, is_ragged)
    return [(tensor.element(corner + rows.gm_start), rows) for rows in copies]


@lru_cache(maxsize=256)
def _one_row(dtype: DType, count: int) -> TileRows:
    return TileRows(0, 0, dtype.nbytes(count))


def copy_in(
    src: GlobalTensor,
    offsets: Any,
    shape: Any = None,
    location: TensorLocation = TensorLocation.Auto,
    *,
    real_shape: Any = None,
    pad_value: Any = None,
) -> Any:
    """A tile, or without `shape` one scalar.

    With `real_shape` or `pad_value`, what is not loaded is `pad_value` or 0. Otherwise it is 0 up to the next
    32-byte boundary, and uninitialised from there on.
    """
    indices = indices_of(src, offsets)
    check_location(location)
    if shape is None:
        return get_value(src.element(flat_index(indices, src.sizes)))
    block, where = current_block(), caller()
    sizes, dtype = constant_shape(shape), src.operand.dtype
    copies = _copies(block, src, indices, sizes, real_shape, where)
    room = math.prod(sizes)
    if has_ragged_rows(sizes, dtype):
        room += elements_per_block(dtype)  # for the last row's filler
    filler = _zero(dtype) if pad_value is None else scalar_as(pad_value, dtype)
    is_filled = real_shape is not None or pad_value is not None
    tile = filled((room,), filler, dtype) if is_filled else LocalTensor.new(dtype, (room,))
    tile.shape, tile.is_loaded = sizes, True
    pads_by_hand = dtype.bits == 64 and filler != 0  # the copy pads such types with 0 only
    for gm, rows in copies:
        ub = tile.operand.moved(rows.ub_offset)
        right = (round_up(rows.length) - rows.length) * 8 // dtype.bits
        padding = Padding(0, right, 0 if pads_by_hand else filler) if right else NO_PADDING
        issue_copy(block, rows.load(block.chip, ub, gm, padding, where))
        if pads_by_hand:
            pitch = round_up(rows.length) + rows.ub_gap
            for row, column in product(range(rows.rows), range(right)):
                set_value(ub.moved(row * pitch + rows.length + 8 * column), PlainValue(filler, dtype))
    return tile


@cache
def _zero(dtype: DType) -> Any:
    return scalar_as(0, dtype)


def _stored_number(value: Any, dtype: DType) -> PlainValue:
    if isinstance(value, LocalTensor):
        value = get_value(value.operand)
    if number_of(value) is None:
        raise KernelTypeError(f"A store takes a tile or a number, then the tensor; not {described(value)}.")
    if isinstance(value, PlainValue) and value.dtype is dtype:
        return value
    return PlainValue(scalar_as(value, dtype), dtype)


def _stored_tile(value: Any, dtype: DType) -> LocalTensor:
    if isinstance(value, LocalTensor) and value.dtype is dtype:
        return value
    if isinstance(value, LocalTensor) and value.size > 1:
        problem = "A store never converts, but this puts {src} in {dst}."
        current_block().refuse("unsupported", problem, caller(), advice="Cast first.", src=value.dtype, dst=dtype)
    number, tile = _stored_number(value, dtype), LocalTensor.new(dtype, (1,))
    set_value(tile.operand, number)
    return tile


def _store(name: str, atomic: Atomic, summary: str) -> Callable[..., None]:
    def store(src: Any, dst: GlobalTensor, offsets: Any, *, real_shape: Any = None) -> None:
        indices = indices_of(dst, offsets)
        shape = src.shape if isinstance(src, LocalTensor) else (1,)
        if math.prod(shape) == 1 and not atomic and dst.dtype.bits >= 8:
            # The scalar unit stores it, and so writes a whole cache line.
            number = _stored_number(src, dst.dtype)
            if 0 not in moved_sizes(dst, indices, shape, real_shape):
                set_value(dst.element(flat_index(indices, dst.sizes)), number)
            return
        tile = _stored_tile(src, dst.dtype)
        block, where = current_block(), caller()
        for gm, rows in _copies(block, dst, indices, tile.shape, real_shape, where):
            issue_copy(block, rows.store(block.chip, gm, tile.operand.moved(rows.ub_offset), atomic, where))

    store.__name__ = store.__qualname__ = name
    store.__doc__ = summary
    return store


copy_out = _store("copy_out", None, "Stores a tile of the tensor's type, or one number of any type.")
atomic_add = _store("atomic_add", "add", "As `copy_out`, but adds to what the tensor holds.")
atomic_max = _store("atomic_max", "max", "As `copy_out`, but keeps the larger of each two elements.")
atomic_min = _store("atomic_min", "min", "As `copy_out`, but keeps the smaller of each two elements.")
