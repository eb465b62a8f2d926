"""A write-back L2: which bytes hit, and how many dirty bytes each allocation pushes out.

A byte stays until a capacity's worth of others has come in after it. What one launch brought in forms a
generation, and leaves with that generation's share of dirty bytes.
"""

from bisect import bisect_left, bisect_right
from collections import deque
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import NamedTuple

from npusim.chips import Chip
from npusim.errors import unknown_name
from npusim.program.program import CACHE_STATES as CACHE_STATES

_MOST_GENERATIONS = 16  # so that thousands of small launches stay cheap
_STEEPNESS = 4  # of `auto`: at twice `warm_limit` a seventeenth of the warmth is left


class Extent(NamedTuple):
    """Bytes that came in at an even pace while the count of all allocated bytes went from `since` on."""

    start: int
    stop: int
    since: float
    pace: float
    dirty: bool

    def from_address(self, start: int) -> "Extent":
        return self._replace(start=start, since=self.since + (start - self.start) * self.pace)


class Pool(NamedTuple):
    """The slices of a tensor that a crew's cores own, which L2 sees as one slice that fills `cores` times as fast."""

    name: str
    start: int
    core_step: int
    cores: int

    def shares(self, extent: Extent) -> list[Extent]:
        """Where the extent's bytes really lie: a part in each core's slice."""
        start, stop = (self.start + (address - self.start) // self.cores for address in extent[:2])
        shifts = range(0, self.cores * self.core_step, self.core_step)
        return [Extent(start + by, stop + by, extent.since, extent.pace * self.cores, extent.dirty) for by in shifts]


@dataclass
class Generation:
    size: float = 0.0
    dirty: float = 0.0


def warmth_of(state: str, footprint: float, chip: Chip) -> float:
    """How likely a launch is to find its inputs just written, from 0 to 1."""
    if state != "auto":
        return float(state == "warm")
    half_warm = (chip.warm_limit * chip.l2_bytes) ** _STEEPNESS
    return half_warm / (half_warm + footprint**_STEEPNESS) if footprint else 1.0


class L2:
    """`state` says what to assume about everything that no launch has touched yet."""

    def __init__(self, chip: Chip, state: str = "auto") -> None:
        self.state = str(state).strip().lower()
        if self.state not in CACHE_STATES:
            raise unknown_name("cache state", state, CACHE_STATES)
        self._chip, self.capacity = chip, chip.l2_bytes
        self.allocated = self.written_back = self.warmth = 0.0
        # Oldest first, and always a capacity in all. The first is what was there before any launch.
        self.generations = deque([Generation(self.capacity)])
        self._starts: dict[str, list[int]] = {}
        self._extents: dict[str, list[Extent]] = {}
        self._warm_share: dict[str, float] = {}
        self.pools: tuple[Pool, ...] = ()  # of the last launch; shared out only if another follows

    def begin_launch(self, read: Mapping[str, int], written: int) -> str:
        """Apply the assumed state, given the bytes that a launch reads of each tensor. Returns its name."""
        self._share_out_pools()
        footprint = sum(read.values()) + written
        self.warmth = warmth = warmth_of(self.state, footprint, self._chip)
        unseen = [name for name in read if name not in self._extents]
        fitting = min(1.0, self.capacity / max(1, sum(read[name] for name in unseen)))
        self._warm_share = dict.fromkeys(unseen, warmth * fitting)
        if self.state in ("auto", "dirty") and footprint and self.allocated < self.capacity:
            # As a stream of such launches leaves it, so that every byte moved costs memory bandwidth.
            self.generations[0].dirty = (1 - warmth) * self.generations[0].size * written / footprint
        if self.generations[-1].size:
            self.generations.append(Generation())
        if len(self.generations) > _MOST_GENERATIONS:
            self._merge_smallest_generations()
        if self.state != "auto":
            return self.state
        return "warm" if warmth > 0.9 else "dirty" if warmth < 0.1 else "partly warm"

    def _share_out_pools(self) -> None:
        pooled = []
        for pool in self.pools:
            first, last = self._overlapping(pool.name, pool.start, pool.start + pool.cores * pool.core_step)
            pooled.append((pool, self._extents[pool.name][first:last]))
            del self._extents[pool.name][first:last], self._starts[pool.name][first:last]
        oldest, self.pools = self.allocated - self.capacity, ()
        for pool, extents in pooled:
            staying = [each for each in extents if each.from_address(each.stop).since > oldest]
            for share in sorted(share for each in staying for share in pool.shares(each)):
                self.insert(pool.name, share)

    def holds_part_of(self, name: str, size: int) -> bool:
        return name in self._extents and self.resident(name, 0, size) > 0

    def _merge_smallest_generations(self) -> None:
        generations = self.generations
        index = min(range(1, len(generations) - 2), key=lambda i: generations[i].size + generations[i + 1].size)
        generations[index].size += generations[index + 1].size
        generations[index].dirty += generations[index + 1].dirty
        del generations[index + 1]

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
        """Take in `size` bytes. Returns the dirty bytes that make way."""
        generations, written_back = self.generations, 0.0
        self.allocated += size
        generations[-1].size += size
        generations[-1].dirty += dirty
        while len(generations) > 1 and generations[0].size <= size:
            gone = generations.popleft()
            size -= gone.size
            written_back += gone.dirty
        oldest = generations[0]
        leaving = oldest.dirty * size / oldest.size
        oldest.size -= size
        oldest.dirty -= leaving
        self.written_back += written_back + leaving
        return written_back + leaving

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
            "generations": deque(map(replace, self.generations)),
            "_starts": {name: list(starts) for name, starts in self._starts.items()},
            "_extents": {name: list(extents) for name, extents in self._extents.items()},
        }
        return twin
