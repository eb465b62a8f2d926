"""Which elements a vector instruction works on: a count, or masked and strided repeats."""

from functools import lru_cache
from typing import NamedTuple

import numpy as np
from msgspec import Struct

from npusim.chips import REPEAT_BYTES
from npusim.errors import Location
from npusim.isa.instruction import elements_per_block
from npusim.isa.operands import spans_at, spans_of
from npusim.numerics import Array, DType, ceil_div, pack, unpack

MOST_REPEATS = 255
# By now any repeat stride but 0 has left UB, so a runaway counter need not be followed further.
MOST_FOLLOWED = 1 << 14


class Stride(NamedTuple):
    """Start-to-start distances in 32-byte blocks."""

    block: int = 1
    repeat: int = 8


class Repeats(Struct, frozen=True):
    """`mask` enables the first so many elements of each repeat, or those whose bits are set in two words.

    In counter mode it is the total number of elements, and `times` is ignored.
    """

    mask: int | tuple[int, int]
    times: int
    strides: tuple[Stride, ...]  # the destination's, then each source's
    counter: bool = False
    mask_set_at: Location | None = None


Extent = int | Repeats


def per_repeat(*types: DType) -> int:
    """Elements in one repeat: eight blocks of the widest type."""
    return REPEAT_BYTES * 8 // max(dtype.bits for dtype in types)


class Lanes(NamedTuple):
    """The enabled elements of one operand."""

    dtype: DType
    size: int
    spans: Array
    indices: Array | None = None  # in order of execution; None if dense
    repeat_numbers: Array | None = None

    def read(self, memory: Array) -> Array:
        if self.indices is None:
            return unpack(memory, self.dtype, self.size)
        return self._reached(memory)[self.indices]

    def write(self, memory: Array, codes: Array) -> None:
        if self.indices is not None:
            merged = self._reached(memory)
            merged[self.indices] = codes
            codes = merged
        packed = pack(np.ascontiguousarray(codes), self.dtype)
        memory[: packed.size] = packed

    def only_repeat(self, number: int) -> "Lanes":
        assert self.indices is not None and self.repeat_numbers is not None
        indices = self.indices[slice(*np.searchsorted(self.repeat_numbers, (number, number + 1)))]
        return self._replace(size=indices.size, indices=indices)

    def _reached(self, memory: Array) -> Array:
        reach = int(self.spans[-1, 1]) if len(self.spans) else 0
        return unpack(memory, self.dtype, reach * 8 // self.dtype.bits)


def enabled_in_repeat(mask: int | tuple[int, int], width: int) -> Array:
    if isinstance(mask, int):
        return np.arange(min(mask, width))
    bits = mask[0] | mask[1] << 64
    return np.array([lane for lane in range(width) if bits >> lane & 1], np.int64)


def repeat_count(extent: Extent, width: int) -> int:
    if isinstance(extent, int):
        return ceil_div(max(extent, 0), width)
    return ceil_div(_counter(extent), width) if extent.counter else max(extent.times, 0)


def _counter(repeats: Repeats) -> int:
    return repeats.mask if isinstance(repeats.mask, int) else repeats.mask[0] & 0xFFFFFFFF


@lru_cache(maxsize=256)
def lanes_of(extent: Extent, types: tuple[DType, ...]) -> tuple[Lanes, ...]:
    """The lanes of each operand, given their types."""
    if isinstance(extent, int):
        count = max(extent, 0)
        return tuple(Lanes(dtype, count, spans_of(dtype.nbytes(count))) for dtype in types)
    width = per_repeat(*types)
    if extent.counter:
        repeat, lane = np.divmod(np.arange(min(_counter(extent), MOST_FOLLOWED * width)), width)
    else:
        enabled, times = enabled_in_repeat(extent.mask, width), min(max(extent.times, 0), MOST_FOLLOWED)
        repeat, lane = np.repeat(np.arange(times), enabled.size), np.tile(enabled, times)
    operands = []
    for dtype, stride in zip(types, extent.strides, strict=True):
        in_block = elements_per_block(dtype)
        indices = (repeat * stride.repeat + lane // in_block * stride.block) * in_block + lane % in_block
        operands.append(Lanes(dtype, indices.size, spans_at(indices, dtype), indices, repeat))
    return tuple(operands)
