"""A write-back L2: which bytes hit, and how many dirty bytes each allocation pushes out.

It is first in, first out: a byte stays until a capacity's worth of others has come in after it. Two records serve
the two questions. For hits, a `Residency` for each allocation knows when its bytes came in. For write-backs, what
one launch brought in forms a generation, of which only the size and the dirty share are known. New bytes push out the
oldest generation, and with it its share of dirty bytes.
"""

import copy
from collections import defaultdict, deque
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import NamedTuple

from npusim.chips import Chip
from npusim.errors import unknown_name
from npusim.isa import Tensor
from npusim.program import Place, Program
from npusim.program.program import CACHE_STATES as CACHE_STATES
from npusim.timing.residency import Fill, Residency

_MOST_GENERATIONS = 16  # so that thousands of small launches stay cheap
_LONGEST_HISTORY = 16  # launches; older core groups are taken to have filled L2 evenly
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


class History(NamedTuple):
    """L2 before a launch with core groups, and the launches since, each with the state of its instruction cache.

    Groups blur the order in which bytes came in. A later launch that depends on that order has these simulated again.
    """

    start: "L2"
    launches: tuple[tuple[Program, str], ...] = ()

    def after(self, program: Program, icache: str) -> "History | None":
        if len(self.launches) == _LONGEST_HISTORY:
            return None
        return History(self.start, (*self.launches, (program, icache)))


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
        self.kept_dirty = 1 - chip.write_through  # the share of a write that waits in L2
        self.launches = 0
        self.allocated = self.written_back = self.warmth = 0.0
        # Oldest first, and always a capacity in all. The first is what was there before any launch.
        self.generations = deque([Generation(self.capacity)])
        self.group_slices: tuple[GroupSlices, ...] = ()  # of the last launch; taken apart only if another follows
        self.since_grouping: History | None = None
        self._allocations: dict[str, Residency] = defaultdict(Residency)
        self._place_of: Callable[[str], Place] = Place  # for the latest launch's tensors
        self._known: dict[str, Residency] = defaultdict(Residency)  # the tensors that earlier launches touched, whole
        self._warm_share: dict[str, float] = {}  # of each tensor that this launch is the first to read

    def begin_launch(
        self, place_of: Callable[[str], Place], read: Mapping[Tensor, int], written: Mapping[Tensor, int]
    ) -> str:
        """Apply the assumed state, given the bytes that a launch reads and writes of each tensor. Returns its name."""
        self.launches += 1
        self._separate_group_slices()
        self._place_of = place_of
        stored = sum(written.values())
        footprint = sum(read.values()) + stored
        self.warmth = warmth_of(self.state, footprint, self._chip)
        unseen = [tensor for tensor in read if not self._is_known(tensor)]
        for tensor in read.keys() | written.keys():
            allocation, start = place_of(tensor.name)
            self._known[allocation].insert(Fill(start, start + tensor.nbytes, 0.0, 1.0, False))
        fitting = min(1.0, self.capacity / max(1, sum(read[tensor] for tensor in unseen)))
        self._warm_share = {tensor.name: self.warmth * fitting for tensor in unseen}
        if self.state in ("auto", "dirty") and footprint and self.allocated < self.capacity:
            # As a stream of such launches leaves it, so that every byte moved costs memory bandwidth.
            earlier = self.generations[0]
            dirtiness = (1 - self.warmth) * self._chip.auto_dirty_share if self.state == "auto" else 1.0
            earlier.dirty = dirtiness * earlier.size * self.kept_dirty * stored / footprint
        if self.generations[-1].size:
            self.generations.append(Generation())
        if len(self.generations) > _MOST_GENERATIONS:
            self._merge_smallest_generations()
        return self._state_name()

    def _is_known(self, tensor: Tensor) -> bool:
        """Whether most of its bytes belonged to tensors of earlier launches, so that nothing need be assumed."""
        allocation, start = self._place_of(tensor.name)
        return 2 * self._known[allocation].resident(start, start + tensor.nbytes, 0.0, False) > tensor.nbytes

    def _state_name(self) -> str:
        if self.state != "auto":
            return self.state
        if self.warmth > 0.9:
            return "warm"
        return "dirty" if self.warmth < 0.1 else "partly warm"

    def _separate_group_slices(self) -> None:
        taken = []
        for slices in self.group_slices:
            allocation, start = self._place_of(slices.tensor)
            placed, residency = slices._replace(start=start + slices.start), self._allocations[allocation]
            taken.append((placed, residency, residency.take(placed.start, placed.stop)))
        self.group_slices = ()
        for slices, residency, fills in taken:
            staying = [fill for fill in fills if fill.until > self.allocated - self.capacity]
            for real in sorted(real for fill in staying for real in slices.real_fills(fill)):
                residency.insert(real)

    def _merge_smallest_generations(self) -> None:
        generations = self.generations
        index = min(range(1, len(generations) - 2), key=lambda i: generations[i].size + generations[i + 1].size)
        generations[index].size += generations[index + 1].size
        generations[index].dirty += generations[index + 1].dirty
        del generations[index + 1]

    def evicts_from(self, history: History, size: int) -> bool:
        """Whether some of what those launches brought in is gone, once `size` more bytes have come in."""
        return self.allocated - history.start.allocated + size > self.capacity

    def holds_part_of(self, tensor: str, size: int) -> bool:
        return self.resident(tensor, 0, size) > 0

    def resident(self, tensor: str, start: int, stop: int, dirty_only: bool = False) -> float:
        allocation, base = self._place_of(tensor)
        oldest = self.allocated - self.capacity
        return self._allocations[allocation].resident(base + start, base + stop, oldest, dirty_only)

    def insert(self, tensor: str, fill: Fill) -> None:
        allocation, base = self._place_of(tensor)
        if base:
            fill = fill._replace(start=base + fill.start, stop=base + fill.stop)
        self._allocations[allocation].insert(fill)

    def access(self, tensor: str, start: int, size: int, writes: bool, allocates: bool) -> tuple[float, float]:
        """The bytes that are fetched from memory, and the bytes that are written back to it."""
        absent = size - self.resident(tensor, start, start + size, dirty_only=writes)
        if not absent:
            return 0.0, 0.0
        if writes:
            fetched, written = 0.0, absent
        else:
            fetched, written = absent * (1 - self._warm_share.get(tensor, 0.0)), 0.0
        if not allocates:
            return fetched, written
        self.insert(tensor, Fill(start, start + size, self.allocated, absent / size, writes))
        return fetched, self.allocate(absent, written)

    def allocate(self, size: float, written: float) -> float:
        """Take in `size` bytes, of which some are `written`. Returns the bytes that go out to memory."""
        dirty = written * self.kept_dirty
        generations, written_back = self.generations, written - dirty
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
        twin._allocations, twin._known = _copied(self._allocations), _copied(self._known)
        return twin


def _copied(residencies: dict[str, Residency]) -> dict[str, Residency]:
    return defaultdict(Residency, {allocation: each.copy() for allocation, each in residencies.items()})
