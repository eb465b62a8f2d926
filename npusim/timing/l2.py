"""A write-back L2: which bytes hit, and how many dirty bytes each allocation pushes out.

It is first in, first out: a byte stays until a capacity's worth of others has come in after it. Two records serve
the two questions. For hits, a `Residency` for each tensor knows when each of its bytes came in. For write-backs, what
one launch brought in forms a generation, of which only the size and the dirty share are known. New bytes push out the
oldest generation, and with it its share of dirty bytes.
"""

import copy
from collections import defaultdict, deque
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import NamedTuple

from npusim.chips import Chip
from npusim.errors import unknown_name
from npusim.program.program import CACHE_STATES as CACHE_STATES
from npusim.timing.residency import Fill, Residency

_MOST_GENERATIONS = 16  # so that thousands of small launches stay cheap
_STEEPNESS = 4  # of `auto`: at twice `warm_limit` a seventeenth of the warmth is left


class GroupSlices(NamedTuple):
    """The slices of a tensor that a core group owns. L2 sees them as one slice that fills `cores` times as fast."""

    tensor: str
    start: int
    core_step: int
    cores: int

    @property
    def stop(self) -> int:
        return self.start + self.cores * self.core_step

    def real_fills(self, fill: Fill) -> list[Fill]:
        """Where the bytes really lie: a part in each core's slice."""
        start = self.start + (fill.start - self.start) // self.cores
        stop = self.start + (fill.stop - self.start) // self.cores
        shifts = range(0, self.cores * self.core_step, self.core_step)
        return [Fill(start + shift, stop + shift, fill.since, fill.pace * self.cores, fill.dirty) for shift in shifts]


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
        self.launches = 0
        self.allocated = self.written_back = self.warmth = 0.0
        # Oldest first, and always a capacity in all. The first is what was there before any launch.
        self.generations = deque([Generation(self.capacity)])
        self.group_slices: tuple[GroupSlices, ...] = ()  # of the last launch; taken apart only if another follows
        self._tensors: dict[str, Residency] = defaultdict(Residency)
        self._warm_share: dict[str, float] = {}  # of each tensor that this launch is the first to read

    def begin_launch(self, read: Mapping[str, int], written: int) -> str:
        """Apply the assumed state, given the bytes that a launch reads of each tensor. Returns its name."""
        self.launches += 1
        self._separate_group_slices()
        footprint = sum(read.values()) + written
        self.warmth = warmth_of(self.state, footprint, self._chip)
        unseen = [tensor for tensor in read if tensor not in self._tensors]
        fitting = min(1.0, self.capacity / max(1, sum(read[tensor] for tensor in unseen)))
        self._warm_share = dict.fromkeys(unseen, self.warmth * fitting)
        if self.state in ("auto", "dirty") and footprint and self.allocated < self.capacity:
            # As a stream of such launches leaves it, so that every byte moved costs memory bandwidth.
            earlier = self.generations[0]
            earlier.dirty = (1 - self.warmth) * earlier.size * written / footprint
        if self.generations[-1].size:
            self.generations.append(Generation())
        if len(self.generations) > _MOST_GENERATIONS:
            self._merge_smallest_generations()
        return self._state_name()

    def _state_name(self) -> str:
        if self.state != "auto":
            return self.state
        if self.warmth > 0.9:
            return "warm"
        return "dirty" if self.warmth < 0.1 else "partly warm"

    def _separate_group_slices(self) -> None:
        taken = [(each, self._tensors[each.tensor].take(each.start, each.stop)) for each in self.group_slices]
        self.group_slices = ()
        for slices, fills in taken:
            staying = [fill for fill in fills if fill.until > self.allocated - self.capacity]
            for real in sorted(real for fill in staying for real in slices.real_fills(fill)):
                self.insert(slices.tensor, real)

    def _merge_smallest_generations(self) -> None:
        generations = self.generations
        index = min(range(1, len(generations) - 2), key=lambda i: generations[i].size + generations[i + 1].size)
        generations[index].size += generations[index + 1].size
        generations[index].dirty += generations[index + 1].dirty
        del generations[index + 1]

    def holds_part_of(self, tensor: str, size: int) -> bool:
        return tensor in self._tensors and self.resident(tensor, 0, size) > 0

    def resident(self, tensor: str, start: int, stop: int, dirty_only: bool = False) -> float:
        return self._tensors[tensor].resident(start, stop, self.allocated - self.capacity, dirty_only)

    def insert(self, tensor: str, fill: Fill) -> None:
        self._tensors[tensor].insert(fill)

    def access(self, tensor: str, start: int, size: int, writes: bool, allocates: bool) -> tuple[float, float]:
        """The bytes that are fetched from memory, and the bytes that are written back to it."""
        absent = size - self.resident(tensor, start, start + size, dirty_only=writes)
        if not absent:
            return 0.0, 0.0
        if writes:
            fetched, dirtied = 0.0, absent
        else:
            fetched, dirtied = absent * (1 - self._warm_share.get(tensor, 0.0)), 0.0
        if not allocates:
            return fetched, dirtied
        self.insert(tensor, Fill(start, start + size, self.allocated, absent / size, writes))
        return fetched, self.allocate(absent, dirtied)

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

    def copy(self) -> "L2":
        twin = copy.copy(self)
        twin.generations = deque(map(replace, self.generations))
        twin._tensors = defaultdict(Residency, {tensor: each.copy() for tensor, each in self._tensors.items()})
        return twin
