"""Which elements a vector instruction works on: a count, or masked and strided repeats."""

from functools import lru_cache
from typing import NamedTuple

import numpy as np
from msgspec import Struct, structs

from npusim.chips import REPEAT_BYTES
from npusim.errors import Location
from npusim.isa.instruction import elements_per_block
from npusim.isa.operands import spans_at, spans_of
from npusim.numerics import Array, DType, ceil_div, pack, unpack
from npusim.numerics.formats import uint8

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


class Lanes:
    """The elements of one operand that an instruction covers. These lie side by side from its first byte."""

    def __init__(self, dtype: DType, size: int, spans: Array | None = None) -> None:
        self.dtype, self.size = dtype, size
        self.spans = spans_of(dtype.nbytes(size)) if spans is None else spans
        self.reach = int(self.spans[-1, 1]) if len(self.spans) else 0
        self._fills_reach = spans is None and dtype.bits >= 8

    def read(self, memory: Array) -> Array:
        return memory[: self.reach].view(self.dtype.storage)

    def write(self, memory: Array, codes: Array) -> None:
        """A single code goes to every element."""
        memory[: self.reach].view(self.dtype.storage)[:] = codes

    def read_each(self, views: Array) -> Array:
        """The codes of several cores, one after another. `views` has a row of bytes for each."""
        return unpack(views[:, : self.reach].reshape(-1), self.dtype, len(views) * self.size)

    def write_each(self, views: Array, codes: Array) -> None:
        data = pack(np.ascontiguousarray(np.broadcast_to(codes, len(views) * self.size)), self.dtype)
        views[:, : self.reach] = data.reshape(len(views), -1)

    def any_set(self, memory: Array) -> bool:
        return bool(np.count_nonzero(memory[: self.reach] if self._fills_reach else self.read(memory)))

    def clear(self, memory: Array) -> None:
        if self._fills_reach:
            memory[: self.reach].fill(0)
        else:
            self.write(memory, np.zeros(1, self.dtype.storage))

    def repeat_numbers(self, width: int) -> Array:
        """The repeat that each element belongs to."""
        return np.arange(self.size) // width


class _NibbleLanes(Lanes):
    """Four-bit elements, side by side."""

    def read(self, memory: Array) -> Array:
        return unpack(memory, self.dtype, self.size)

    def write(self, memory: Array, codes: Array) -> None:
        memory[: self.reach] = pack(np.broadcast_to(codes, self.size), self.dtype)


class StridedLanes(Lanes):
    """Elements at `indices`, in order of execution. `repeat` holds the number of each one's repeat."""

    def __init__(self, dtype: DType, indices: Array, repeat: Array, spans: Array) -> None:
        super().__init__(dtype, indices.size, spans)
        self.indices, self._repeat = indices, repeat

    def read(self, memory: Array) -> Array:
        return self._reached(memory)[self.indices]

    def write(self, memory: Array, codes: Array) -> None:
        merged = self._reached(memory)
        merged[self.indices] = codes
        if self.dtype.bits == 4:  # these were unpacked into a copy
            memory[: self.reach] = pack(merged, self.dtype)

    def read_each(self, views: Array) -> Array:
        return views[:, : self.reach].view(self.dtype.storage).take(self.indices, axis=1).reshape(-1)

    def write_each(self, views: Array, codes: Array) -> None:
        rows = np.broadcast_to(codes, len(views) * self.size).reshape(len(views), -1)
        views[:, : self.reach].view(self.dtype.storage)[:, self.indices] = rows

    def repeat_numbers(self, width: int) -> Array:
        return self._repeat

    @property
    def are_distinct(self) -> bool:
        """Whether no element comes twice."""
        return self.dtype.nbytes(self.size) == int(np.diff(self.spans).sum())

    def by_repeat(self) -> "list[StridedLanes]":
        starts = np.flatnonzero(np.diff(self._repeat)) + 1
        pieces = zip(np.split(self.indices, starts), np.split(self._repeat, starts), strict=True)
        return [StridedLanes(self.dtype, indices, repeat, self.spans) for indices, repeat in pieces]

    def _reached(self, memory: Array) -> Array:
        return unpack(memory, self.dtype, self.reach * 8 // self.dtype.bits)


class BitLanes(Lanes):
    """The bits at `places` among `count`, the lowest bit of a byte first. A write clears the others."""

    def __init__(self, count: int, places: Array) -> None:
        super().__init__(uint8, places.size, spans_of(ceil_div(count, 8)))
        self._places = places

    def read(self, memory: Array) -> Array:
        return np.unpackbits(memory[: self.reach], bitorder="little")[self._places]

    def write(self, memory: Array, codes: Array) -> None:
        bits = np.zeros(8 * self.reach, bool)
        bits[self._places] = codes
        memory[: self.reach] = np.packbits(bits, bitorder="little")


def enabled_in_repeat(mask: int | tuple[int, int], width: int) -> Array:
    if isinstance(mask, int):
        return np.arange(min(mask, width))
    bits = mask[0] | mask[1] << 64
    return np.array([lane for lane in range(width) if bits >> lane & 1], np.int64)


def repeat_count(extent: Extent, width: int) -> int:
    if isinstance(extent, int):
        return ceil_div(max(extent, 0), width)
    return ceil_div(counter_of(extent), width) if extent.counter else max(extent.times, 0)


def counter_of(repeats: Repeats) -> int:
    return repeats.mask if isinstance(repeats.mask, int) else repeats.mask[0] & 0xFFFFFFFF


def wrapped(extent: Extent, most: int = MOST_REPEATS) -> Extent:
    """The repeat count is a field of 8 bits, or seldom 16, and wraps."""
    if isinstance(extent, Repeats) and not 0 <= extent.times <= most:
        return structs.replace(extent, times=extent.times & most)
    return extent


def enabled_lanes(extent: Extent, width: int) -> tuple[Array, Array]:
    """The repeat of each enabled lane, and its place in that repeat, in order of execution."""
    if isinstance(extent, int) or extent.counter:
        count = extent if isinstance(extent, int) else counter_of(extent)
        return np.divmod(np.arange(min(count, MOST_FOLLOWED * width)), width)
    enabled, times = enabled_in_repeat(extent.mask, width), min(max(extent.times, 0), MOST_FOLLOWED)
    return np.repeat(np.arange(times), enabled.size), np.tile(enabled, times)


def dense_lanes(dtype: DType, count: int) -> Lanes:
    kind = _NibbleLanes if dtype.bits == 4 else Lanes
    return kind(dtype, max(count, 0))


@lru_cache(maxsize=512)
def element_lanes(extent: Extent, dtype: DType, stride: Stride | None, width: int) -> Lanes:
    """An element for each enabled lane. Without a stride, the repeats follow each other with no gap."""
    if isinstance(extent, int):
        return dense_lanes(dtype, extent)
    repeat, lane = enabled_lanes(extent, width)
    in_block = elements_per_block(dtype)
    block_stride, repeat_stride = stride or dense_stride(dtype, width)
    indices = (repeat * repeat_stride + lane // in_block * block_stride) * in_block + lane % in_block
    return StridedLanes(dtype, indices, repeat, spans_at(indices, dtype))


def dense_stride(dtype: DType, width: int) -> Stride:
    return Stride(1, width // elements_per_block(dtype))
