"""A write-back L2: which bytes hit, and how many dirty bytes each allocation pushes out.

A byte stays until a capacity's worth of others has come in after it. What leaves is dirty in the same
proportion as the cache as a whole.
"""

from bisect import bisect_left, bisect_right
from collections.abc import Mapping
from typing import NamedTuple

from npusim.chips import Chip
from npusim.errors import unknown_name

CACHE_STATES = ("auto", "warm", "cold", "dirty", "bypass")


class Extent(NamedTuple):
    """Bytes that came in at an even pace while the count of all allocated bytes went from `since` on."""

    start: int
    stop: int
    since: float
    pace: float
    dirty: bool

    def from_address(self, start: int) -> "Extent":
        return self._replace(start=start, since=self.since + (start - self.start) * self.pace)


class L2:
    """`state` says what to assume about everything that no launch has touched yet."""

    def __init__(self, chip: Chip, state: str = "auto") -> None:
        self.state = str(state).strip().lower()
        if self.state not in CACHE_STATES:
            raise unknown_name("cache state", state, CACHE_STATES)
        self.capacity, self._warm_limit = chip.l2_bytes, chip.warm_limit
        self.used = self.dirty = self.allocated = 0.0
        self._starts: dict[str, list[int]] = {}
        self._extents: dict[str, list[Extent]] = {}
        self._warm_share: dict[str, float] = {}

    def begin_launch(self, read: Mapping[str, int], written: int) -> str:
        """Apply the assumed state, given the bytes that a launch reads of each tensor. Returns its name."""
        footprint = sum(read.values()) + written
        state = self.state
        if state == "auto":
            state = "warm" if footprint <= self._warm_limit * self.capacity else "dirty"
        self._warm_share = {}
        if state == "warm":
            unseen = [name for name in read if name not in self._extents]
            share = min(1.0, self.capacity / max(1, sum(read[name] for name in unseen)))
            self._warm_share = dict.fromkeys(unseen, share)
        elif state == "dirty" and footprint:
            # As a stream of such launches leaves it, so that each byte written pushes out a dirty one.
            self.dirty += (self.capacity - self.used) * written / footprint
            self.used = self.capacity
        return state

    @property
    def is_full(self) -> bool:
        return self.used >= self.capacity

    def access(self, name: str, start: int, size: int, writes: bool, allocates: bool) -> tuple[float, float]:
        """The bytes that are fetched from memory, and the bytes that are written back to it."""
        absent = size - self.resident(name, start, start + size, dirty_only=writes)
        fetched = 0.0 if writes else absent * (1 - self._warm_share.get(name, 0.0))
        if not absent:
            return 0.0, 0.0
        if not allocates:
            return fetched, absent * writes
        self.insert(name, Extent(start, start + size, self.allocated, absent / size, writes))
        return fetched, self.allocate(absent, absent * writes)

    def allocate(self, size: float, dirty: float) -> float:
        self.allocated += size
        self.used += size
        self.dirty += dirty
        if self.used <= self.capacity:
            return 0.0
        written_back = (self.used - self.capacity) * self.dirty / self.used
        self.used = self.capacity
        self.dirty -= written_back
        return written_back

    def resident(self, name: str, start: int, stop: int, dirty_only: bool = False) -> float:
        first, last = self._overlapping(name, start, stop)
        oldest, total = self.allocated - self.capacity, 0.0
        for extent in self._extents[name][first:last]:
            if extent.dirty or not dirty_only:
                survivors_start = extent.start + max(0.0, oldest - extent.since) / extent.pace
                total += max(0.0, min(stop, extent.stop) - max(start, survivors_start))
        return total

    def insert(self, name: str, new: Extent) -> None:
        first, last = self._overlapping(name, new.start, new.stop)
        extents, pieces = self._extents[name], [new]
        if first < last and extents[first].start < new.start:
            pieces.insert(0, extents[first]._replace(stop=new.start))
        if first < last and extents[last - 1].stop > new.stop:
            pieces.append(extents[last - 1].from_address(new.stop))
        extents[first:last] = pieces
        self._starts[name][first:last] = [piece.start for piece in pieces]

    def _overlapping(self, name: str, start: int, stop: int) -> tuple[int, int]:
        if name not in self._extents:
            self._extents[name], self._starts[name] = [], []
        starts = self._starts[name]
        first = bisect_right(starts, start)
        if first and self._extents[name][first - 1].stop > start:
            first -= 1
        return first, bisect_left(starts, stop, first)

    def copy(self) -> "L2":
        twin = object.__new__(L2)
        twin.__dict__ = self.__dict__ | {
            "_starts": {name: list(starts) for name, starts in self._starts.items()},
            "_extents": {name: list(extents) for name, extents in self._extents.items()},
        }
        return twin
