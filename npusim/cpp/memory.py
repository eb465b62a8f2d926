"""The memory that a program shares with the simulator: a window for UB, then GM's allocations.

It is one sparse file without a name, so nothing is left of it however the run ends. Allocations lie far apart, so an
address that has strayed from one is still nearest to it.
"""

import mmap
import os
from bisect import bisect_right
from dataclasses import dataclass
from types import TracebackType
from typing import Self

import numpy as np

from npusim.chips import Chip
from npusim.cpp.toolchains import toolchain_of
from npusim.errors import UsageError
from npusim.isa import Tensor, round_up
from npusim.machine.aliases import Alias
from npusim.numerics import Array, DType, TypedArray
from npusim.operators.views import Allocation, Pointer

SIZE = 1 << 39
UB_START = 1 << 32  # so the low 32 bits of a pointer into UB are its address there
GM_START = 2 << 32
_UB_WINDOW = 1 << 30
_GAP = 1 << 26


@dataclass(eq=False)
class Region:
    """An allocation of GM. `name`, `dtype` and `shape` are what a launch calls it, where they are known."""

    start: int
    allocation: Allocation
    data: Array
    name: str | None = None
    dtype: DType | None = None
    shape: tuple[int, ...] | None = None
    mirrors: Array | None = None  # the host's bytes, of which these are a copy

    def read(self) -> TypedArray:
        assert self.dtype is not None and self.shape is not None
        return TypedArray.from_bytes(self.data.copy(), self.dtype, self.shape)


class SharedMemory:
    """Places count from its start, since each process maps it somewhere else."""

    def __init__(self, chip: Chip) -> None:
        self._chip = chip
        self.file = os.memfd_create("npusim")
        os.ftruncate(self.file, SIZE)
        self._map = mmap.mmap(self.file, SIZE)
        self.ub = self.bytes_at(UB_START, _UB_WINDOW)
        self._regions: list[Region] = []  # in order of place
        self._next = GM_START + _GAP
        self.aliases: dict[str, Alias] = {}  # of mirrored arrays that share bytes on the host

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: object, error: object, traceback: TracebackType | None) -> None:
        self._map.madvise(mmap.MADV_REMOVE)  # arrays may keep the mapping alive, but no longer its pages
        os.close(self.file)

    def bytes_at(self, place: int, count: int) -> Array:
        return np.frombuffer(self._map, np.uint8, count, place)

    @property
    def free_bytes(self) -> int:
        return self._chip.gm_bytes - sum(region.data.size for region in self._regions)

    def padded(self, nbytes: int) -> int:
        """What the runtime really allocates."""
        return round_up(nbytes) + toolchain_of(self._chip).allocation_slack_bytes

    def allocate(self, nbytes: int) -> Region | None:
        """Zeros, or None if they do not fit."""
        start = self._room(self._next, nbytes) or self._room(GM_START + _GAP, nbytes)
        if nbytes > self.free_bytes or not start:
            return None
        data = self.bytes_at(start, nbytes)
        region = Region(start, Allocation(nbytes, data), data)
        self._regions.insert(self._position(start), region)
        self._next = round_up(start + nbytes + _GAP, _GAP)
        return region

    def require(self, nbytes: int) -> Region:
        if region := self.allocate(nbytes):
            return region
        raise UsageError(f"{nbytes:,} more bytes do not fit in the GM of {self._chip.name}. Split the work.")

    def room_for(self, nbytes: int) -> Region:
        """As the runtime would allocate it, even for nothing."""
        return self.require(self.padded(max(nbytes, 1)))

    def holding(self, data: bytes) -> Region:
        region = self.room_for(len(data))
        region.data[: len(data)] = np.frombuffer(data, np.uint8)
        return region

    def mirror(self, tensor: Tensor, data: Array) -> Region:
        """A copy of an array's bytes, which a launch takes for that array."""
        region = self.require(data.size)
        region.data[:] = data
        region.name, region.dtype, region.shape, region.mirrors = tensor.name, tensor.dtype, tensor.shape, data
        return region

    def place_of(self, pointer: Pointer | None) -> int:
        """0 for a pointer to no live allocation."""
        if pointer is None:
            return 0
        return next((each.start + pointer.offset for each in self._regions if each.allocation is pointer.allocation), 0)

    def _room(self, start: int, nbytes: int) -> int | None:
        for region in self._regions[max(self._position(start) - 1, 0) :]:
            if start + nbytes + _GAP <= region.start:
                break
            start = max(start, round_up(region.start + region.data.size + _GAP, _GAP))
        return start if start + nbytes + _GAP <= SIZE else None

    def free(self, region: Region) -> None:
        self._regions.remove(region)
        region.allocation.free()
        self._map.madvise(mmap.MADV_REMOVE, region.start, round_up(region.data.size + 1, mmap.PAGESIZE))

    def _position(self, place: int) -> int:
        return bisect_right(self._regions, place, key=lambda region: region.start)

    def region_near(self, place: int) -> Region | None:
        position = self._position(place + _GAP // 2)
        region = self._regions[position - 1] if position else None
        return region if region and place < region.start + region.data.size + _GAP // 2 else None
