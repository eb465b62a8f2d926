"""Global tensors, and the loads and stores that move tiles. Both are clipped to the tensor's declared shape."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import product
from typing import Any, NamedTuple

from msgspec import structs

from npusim.chips import BLOCK_BYTES
from npusim.frontends.asc2.carried import note_copy
from npusim.frontends.asc2.shapes import full, scalar_as
from npusim.frontends.asc2.tile import LocalTensor, Shape, TensorLocation, constant_shape, listed
from npusim.isa import Copy, CopyPad, Operand, Padding, round_up
from npusim.isa.copies import MOST_BURSTS, Atomic
from npusim.isa.instruction import elements_per_block
from npusim.jit.arguments import GlobalAddress, whole_bytes
from npusim.jit.block import current_block
from npusim.jit.intrinsics import get_value, set_value
from npusim.jit.platform import COMPILER_TARGETS
from npusim.jit.scalars import PlainValue, number_of, whole
from npusim.jit.source import caller
from npusim.kernel import Block
from npusim.kernel.errors import (
    KernelRuntimeError,
    KernelTypeError,
    KernelValueError,
    NotModelledError,
    described,
)
from npusim.numerics import DType


@dataclass(frozen=True)
class GlobalTensor:
    """A row-major view of an array argument. Its sizes may be run-time values."""

    operand: Operand
    shape: tuple[Any, ...]

    @property
    def dtype(self) -> DType:
        return self.operand.dtype

    @property
    def rank(self) -> int:
        return len(self.shape)

    def element(self, indices: list[int]) -> Operand:
        flat = 0
        for index, size in zip(indices, self.shape, strict=True):
            flat = flat * int(size) + index
        return self.operand.moved(whole_bytes(flat, self.dtype))

    def __repr__(self) -> str:
        return f"<GlobalTensor {self.operand.memory.name}: {self.dtype} {list(self.shape)}>"


def _check_target(block: Block) -> None:
    if block.chip.architecture not in COMPILER_TARGETS:
        block.report(
            "portability",
            f"The vendor's tile compiler has no target for {block.chip.name}. Write it in Ascend C.",
            caller(),
        )


def global_tensor(base: GlobalAddress, shape: Any, l2_cache: bool = True) -> GlobalTensor:
    if not isinstance(base, GlobalAddress):
        raise KernelTypeError(f"global_tensor takes an array argument of the kernel, not {described(base)}.")
    current_block().state(_check_target)
    sizes = listed(shape, "A global tensor's shape")
    if min((whole(size, "A global tensor's size") for size in sizes), default=-1) < 0:
        raise KernelValueError(f"A global tensor's shape is one or more sizes, none negative, not {sizes}.")
    return GlobalTensor(structs.replace(base.operand, bypass_l2=not l2_cache), tuple(sizes))


def indices_of(tensor: GlobalTensor, offsets: Any) -> list[int]:
    if not isinstance(tensor, GlobalTensor):
        raise KernelTypeError(f"Expected a GlobalTensor, not {described(tensor)}. Make one with global_tensor.")
    indices = [whole(offset, "An offset") for offset in listed(offsets, "offsets")]
    if len(indices) != tensor.rank:
        raise KernelValueError(f"The tensor has {tensor.rank} dimensions, but {len(indices)} offsets are given.")
    return indices


def _aligned_with(tensor: GlobalTensor, sizes: Shape) -> Shape:
    """A tile's sizes, one for each dimension of the tensor."""
    if math.prod(sizes[: -tensor.rank]) != 1:
        raise KernelValueError(f"A tile of {list(sizes)} has more dimensions than its tensor, which has {tensor.rank}.")
    return ((1,) * tensor.rank + sizes)[-tensor.rank :]


def moved_sizes(tensor: GlobalTensor, indices: list[int], shape: Shape, real_shape: Any) -> list[int]:
    real = shape if real_shape is None else listed(real_shape, "real_shape")
    if len(real) != len(shape):
        raise KernelValueError(f"real_shape has {len(real)} sizes, but the tile has {len(shape)} dimensions.")
    pairs = [(whole(size, "real_shape"), most, size) for size, most in zip(real, shape, strict=True)]
    if any(number > most and not isinstance(size, PlainValue) for number, most, size in pairs):
        raise KernelRuntimeError(f"real_shape {list(real)} is larger than the tile, {list(shape)}.")
    wanted = tuple(min(number, most) for number, most, _ in pairs)
    if min(wanted) < 1:
        return [0]
    sizes = zip(_aligned_with(tensor, wanted), tensor.shape, indices, strict=True)
    return [max(0, min(size, int(extent) - index)) for size, extent, index in sizes]


class _Bursts(NamedTuple):
    """Rows that one copy moves, in bytes."""

    gm: Operand
    ub_offset: int
    length: int
    rows: int
    gm_gap: int
    ub_gap: int


def _has_ragged_rows(shape: Shape, dtype: DType) -> bool:
    return len(shape) > 1 and math.prod(shape) > 1 and dtype.nbytes(shape[-1]) % BLOCK_BYTES != 0


def _bursts(tensor: GlobalTensor, indices: list[int], shape: Shape, real_shape: Any) -> Iterator[_Bursts]:
    dtype, moved = tensor.dtype, moved_sizes(tensor, indices, shape, real_shape)
    block, is_ragged = current_block(), _has_ragged_rows(shape, dtype)
    if is_ragged:
        block.report(
            "misaligned",
            f"A tile of {list(shape)} {dtype} has rows of {dtype.nbytes(shape[-1])} bytes, but the vendor's compiler "
            "takes only multiples of 32 at rank 2 and above. Widen the last dimension, or use a tile of rank 1.",
            caller(),
        )
    if not all(moved) or (is_ragged and block.core.ledger.failed):
        return
    tile = _aligned_with(tensor, shape)
    *planes, rows, columns = [1, *moved] if tensor.rank == 1 else moved
    length, gm_pitch, ub_pitch = (dtype.nbytes(int(count)) for count in (columns, tensor.shape[-1], tile[-1]))
    is_dense = length == gm_pitch == ub_pitch
    most_rows = 1 if is_ragged and not is_dense else MOST_BURSTS  # a copy's bursts start on whole blocks
    for corner in product(*map(range, planes), range(0, rows, most_rows), [0]):
        corner, row = corner[-tensor.rank :], corner[-2]
        gm = tensor.element([index + step for index, step in zip(indices, corner, strict=True)])
        start = sum(step * math.prod(tile[axis + 1 :]) for axis, step in enumerate(corner))
        count = min(most_rows, rows - row)
        if count == 1 or is_dense:
            yield _Bursts(gm, dtype.nbytes(start), length * count, 1, 0, 0)
        else:
            yield _Bursts(gm, dtype.nbytes(start), length, count, gm_pitch - length, ub_pitch - round_up(length))


def _issue(dst: Operand, src: Operand, bursts: _Bursts, padding: Padding, atomic: Atomic) -> None:
    block = current_block()
    src_gap, dst_gap = (bursts.gm_gap, bursts.ub_gap) if src.in_gm else (bursts.ub_gap, bursts.gm_gap)
    fields = dst, src, bursts.length, bursts.rows, src_gap, dst_gap, atomic
    pads = block.chip.can_pad(src.dtype) or bursts.length % BLOCK_BYTES or bursts.gm_gap % BLOCK_BYTES
    copy = CopyPad(*fields, padding, where=caller()) if pads else Copy(*fields, where=caller())
    note_copy(block, copy)
    block.issue(copy)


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
    if location not in (TensorLocation.Auto, TensorLocation.UB):
        raise NotModelledError(f"npusim models UB only, not {location}.")
    if shape is None:
        return get_value(src.element(indices))
    sizes, dtype = constant_shape(shape), src.dtype
    copies = list(_bursts(src, indices, sizes, real_shape))
    filler = scalar_as(0 if pad_value is None else pad_value, dtype)
    room = (math.prod(sizes) + elements_per_block(dtype) * _has_ragged_rows(sizes, dtype),)  # for the last row's filler
    tile = LocalTensor.new(dtype, room) if real_shape is None and pad_value is None else full(room, filler, dtype)
    tile.shape = sizes
    for bursts in copies:
        right = (round_up(bursts.length) - bursts.length) * 8 // dtype.bits
        by_hand = dtype.bits == 64 and filler != 0  # the copy pads such types with 0 only
        padding = Padding(0, right, 0 if by_hand else filler) if right else Padding()
        _issue(tile.operand.moved(bursts.ub_offset), bursts.gm, bursts, padding, None)
        for row, column in product(range(bursts.rows * by_hand), range(right)):
            offset = bursts.ub_offset + row * (round_up(bursts.length) + bursts.ub_gap) + bursts.length + 8 * column
            set_value(tile.operand.moved(offset), PlainValue(filler, dtype))
    return tile


def _stored_tile(value: Any, dtype: DType) -> LocalTensor:
    """A scalar goes through UB too, since the scalar unit's own stores write whole cache lines."""
    block = current_block()
    if isinstance(value, LocalTensor):
        if value.dtype is dtype:
            return value
        if value.size > 1:
            block.refuse(
                "unsupported", f"A store never converts, but this puts {value.dtype} in {dtype}. Cast first.", caller()
            )
        value = get_value(value.operand)
    if number_of(value) is None:
        raise KernelTypeError(f"A store takes a tile or a number, then the tensor; not {described(value)}.")
    tile = LocalTensor.new(dtype, (1,))
    set_value(tile.operand, PlainValue(scalar_as(value, dtype), dtype))
    return tile


def _store(name: str, atomic: Atomic, summary: str) -> Callable[..., None]:
    def store(src: Any, dst: GlobalTensor, offsets: Any, *, real_shape: Any = None) -> None:
        indices = indices_of(dst, offsets)
        tile = _stored_tile(src, dst.dtype)
        for bursts in _bursts(dst, indices, tile.shape, real_shape):
            _issue(bursts.gm, tile.operand.moved(bursts.ub_offset), bursts, Padding(), atomic)

    store.__name__ = store.__qualname__ = name
    store.__doc__ = summary
    return store


copy_out = _store("copy_out", None, "Stores a tile of the tensor's type, or one number of any type.")
atomic_add = _store("atomic_add", "add", "As `copy_out`, but adds to what the tensor holds.")
atomic_max = _store("atomic_max", "max", "As `copy_out`, but keeps the larger of each two elements.")
atomic_min = _store("atomic_min", "min", "As `copy_out`, but keeps the smaller of each two elements.")
