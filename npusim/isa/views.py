"""Strided views of GM, and the copy that gathers or scatters a tile of one."""

import math
from collections.abc import Iterator, Sequence
from functools import lru_cache
from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import as_strided

from npusim.chips import BLOCK_BYTES, Chip
from npusim.errors import Finding
from npusim.isa.copies import Copy
from npusim.isa.instruction import Core
from npusim.isa.operands import Access, spans_at, spans_of
from npusim.numerics import Array, DType, pack, unpack

_MOST_AXES, _MOST_TILE_BYTES = 32, 1 << 24
_MOST_SEARCHED = 1 << 22  # elements, when looking for two that coincide


class Layout(NamedTuple):
    """Where a view's elements lie. Strides and `offset`, the place of the first element, count elements."""

    shape: tuple[int, ...]
    strides: tuple[int, ...]
    offset: int = 0

    @classmethod
    def dense(cls, shape: tuple[int, ...], offset: int = 0) -> "Layout":
        return cls(shape, tuple(math.prod(shape[axis + 1 :]) for axis in range(len(shape))), offset)

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def axes(self) -> list[tuple[int, int]]:
        """The stride and length of each axis that is longer than 1."""
        return [(stride, length) for stride, length in zip(self.strides, self.shape, strict=True) if length > 1]

    @property
    def is_contiguous(self) -> bool:
        return self.size <= 1 or self.axes == Layout.dense(self.shape).axes

    @property
    def start(self) -> int:
        """The lowest place."""
        return self.offset + sum(stride * (length - 1) for stride, length in self.axes if stride < 0)

    @property
    def stop(self) -> int:
        """One past the highest place."""
        return self.offset + sum(stride * (length - 1) for stride, length in self.axes if stride > 0) + 1

    @property
    def overlaps_itself(self) -> bool:
        """Exact, but that a huge view whose axes interleave is taken to overlap."""
        reach = 1
        for stride, length in sorted((abs(stride), length) for stride, length in self.axes):
            if stride < reach:
                return self.size > _MOST_SEARCHED or np.unique(self.places()).size < self.size
            reach += stride * (length - 1)
        return False

    def places(self) -> Array:
        places = np.array(self.offset, np.int64)
        for stride, length in self.axes:
            places = np.add.outer(places, np.arange(length, dtype=np.int64) * stride)
        return places.reshape(-1)

    def read(self, memory: Array, dtype: DType) -> Array:
        """A copy of the codes, in row-major order."""
        if dtype.bits != 4:
            return self._window(memory, dtype).flatten()
        places = self.places()
        return memory[places >> 1] >> (4 * (places & 1)).astype(np.uint8) & 0xF

    def write(self, memory: Array, dtype: DType, codes: Array) -> None:
        if dtype.bits != 4:
            window = self._window(memory, dtype)
            window[...] = codes.reshape(window.shape)
            return
        places = self.places()
        for half, kept in enumerate((0xF0, 0x0F)):
            chosen = places & 1 == half
            pairs = places[chosen] >> 1
            memory[pairs] = memory[pairs] & kept | codes[chosen] << 4 * half

    def _window(self, memory: Array, dtype: DType) -> Array:
        size = dtype.sizeof()
        assert self.start >= 0 and self.stop * size <= memory.size  # as_strided checks nothing
        items = memory[self.offset * size : self.stop * size].view(dtype.storage)
        return as_strided(items, [length for _, length in self.axes], [stride * size for stride, _ in self.axes])


class CopyView(Copy, frozen=True):
    """Moves a tile of a strided view in GM to or from `length` bytes of UB, where it lies in row-major order.

    It stands in for the vendor's Slice, Transpose, BroadcastTo and ViewCopy kernels, whose lowering is not
    public. It costs what the tile's runs of bytes in GM cost as bursts; rearranging them in UB is free.
    The GM operand is at the tile's lowest byte, and its lowest element is in the high half if `odd_start`.
    """

    shape: tuple[int, ...] = ()
    strides: tuple[int, ...] = ()
    odd_start: bool = False

    @property
    def name(self) -> str:
        return "CopyView"

    @property
    def runs_in_lockstep(self) -> bool:
        return False

    @property
    def is_tile(self) -> bool:
        has_axes = len(self.shape) == len(self.strides) <= _MOST_AXES and min(self.shape, default=1) > 0
        return has_axes and self.length == self.src.dtype.nbytes(math.prod(self.shape)) <= _MOST_TILE_BYTES

    @property
    def layout(self) -> Layout:
        return Layout(self.shape, self.strides, self.odd_start - Layout(self.shape, self.strides).start)

    def _bursts(self) -> "_Bursts":
        return _bursts(self.shape, self.strides, self.src.dtype)

    @property
    def burst_bytes(self) -> int:
        return self._bursts().length

    @property
    def issued_bursts(self) -> int:
        return math.prod(count for _, count in self._bursts().axes)

    @property
    def src_pitch(self) -> int:
        """The least of its pitches in GM."""
        return min((pitch for pitch, _ in self._bursts().axes), default=0)

    @property
    def dst_pitch(self) -> int:
        return self.src_pitch

    @property
    def packing_shift(self) -> int:
        """How far the tile would move in GM if each such tile were one run. L2 tells tiles apart by that."""
        address, shift, outer = (self.src if self.src.in_gm else self.dst).offset, 0, 1
        for pitch, count in reversed(self._bursts().axes):
            address %= pitch
            shift, outer = shift + address * (count - 1) * outer, outer * count
        return shift

    def accesses(self) -> Sequence[Access]:
        strided, dense = _spans(self.layout, self.src.dtype), spans_of(self.length)
        read, written = (strided, dense) if self.src.in_gm else (dense, strided)
        return Access(self.src, False, read), Access(self.dst, True, written)

    def execute(self, core: Core) -> None:
        layout, dtype = self.layout, self.src.dtype
        if self.src.in_gm:
            core.view(self.dst)[: self.length] = pack(layout.read(core.view(self.src), dtype), dtype)
        else:
            layout.write(core.view(self.dst), dtype, unpack(core.view(self.src), dtype, layout.size))

    def taint(self, shadow: Core) -> None:
        if self.src.in_gm:
            shadow.view(self.dst)[: self.length] = 0

    def faults(self, chip: Chip) -> Iterator[Finding]:
        yield from self._operand_faults(chip)
        if not self.is_tile or self.length > chip.ub_bytes:
            message = "CopyView needs a stride for each axis, no empty axis, and the tile's size in UB as its length."
            yield self.fault("unsupported", message)
        if self.pipe == "vector" or self.atomic:
            yield self.fault(
                "unsupported", "CopyView goes between GM and UB, and is not atomic.", advice="Use DataCopy."
            )


class _Bursts(NamedTuple):
    length: int
    axes: list[tuple[int, int]]  # the pitch in bytes and the count, innermost first


@lru_cache(maxsize=1024)
def _bursts(shape: tuple[int, ...], strides: tuple[int, ...], dtype: DType) -> _Bursts:
    """Runs that are less than a block apart move as one burst."""
    run, axes = 1, list[tuple[int, int]]()
    for stride, length in sorted((abs(stride), length) for stride, length in Layout(shape, strides).axes):
        if not axes and dtype.nbytes(stride - run) < BLOCK_BYTES:
            run += stride * (length - 1)
        else:
            axes.append((dtype.nbytes(stride), length))
    return _Bursts(dtype.nbytes(run), axes)


@lru_cache(maxsize=256)
def _spans(layout: Layout, dtype: DType) -> Array:
    return spans_at(layout.places(), dtype)
