"""The second short cut: once every core's loop runs at a steady pace, skip turns and add their time."""

from collections import defaultdict
from collections.abc import Iterator
from itertools import pairwise
from typing import NamedTuple

from npusim.timing.core import RunningLoop, ScalarUnit
from npusim.timing.l2 import Extent
from npusim.timing.pipes import MOVE, Shared

_LEAST_WINDOW = 2  # turns
_PACE_TOLERANCE = 0.005  # between two windows
_SPREAD_TOLERANCE = 0.01  # between cores
_DIRTY_TOLERANCE = 0.005  # between L2's dirty share and the stream's
_SATURATED = 0.9  # memory that is busier than this sets the pace


class Skip(NamedTuple):
    """Turns that were extrapolated, in cycles from the launch."""

    start: float
    stop: float
    turns: int


class _Stream(NamedTuple):
    writes: bool
    name: str
    start: int
    stop: int
    allocates: bool
    dense: bool  # every byte of the range is moved, and just once


class _Mark(NamedTuple):
    """The memory system's running totals at the end of a turn."""

    allocated: float
    written_back: float
    memory_bytes: float
    memory_busy: float
    channels: list[tuple[float, float]]  # bytes moved, and cycles busy


class SteadyState:
    def __init__(self, shared: Shared) -> None:
        self.running: list[ScalarUnit] = []
        self.skips: list[Skip] = []
        self._shared, self._memory, self._l2 = shared, shared.memory, shared.memory.l2
        self._loops: list[RunningLoop] = []
        self._allocated = self._dirty = 0.0  # by one turn of those loops
        self._regime: int | None = None
        self._first_laps: list[int] = []
        self._marks: list[_Mark] = []
        self._next_try = 0

    def after_turn(self, core: ScalarUnit) -> None:
        if core is not self.running[0]:
            return
        loops = [each.loop for each in self.running if each.loop]
        if len(loops) < len(self.running):
            return
        retired = [min(map(len, loop.laps.values())) for loop in loops]
        if loops != self._loops:
            self._watch(loops)
        if (regime := self._generations_to_go()) != self._regime:
            self._regime, self._first_laps, self._next_try, self._marks = regime, retired, 0, []
        self._mark()
        # The first third lets the last change settle; the other two must agree.
        window = min(last - first for first, last in zip(self._first_laps, retired, strict=True)) // 3
        if window < max(_LEAST_WINDOW, self._next_try):
            return
        period = _steady_period(loops, retired, window)
        if period is not None and not self._try_skip(retired, 2 * window, period):
            self._next_try = window + window // 4

    def _watch(self, loops: list[RunningLoop]) -> None:
        moves = [
            (op.detail.size * core.crew.size, op.detail.writes)
            for core, loop in zip(self.running, loops, strict=True)
            for op in (site.op for site in loop.sites)
            if op.kind is MOVE and self._memory.allocates(op.detail)
        ]
        self._loops, self._regime = loops, None
        self._allocated, self._dirty = sum(size for size, _ in moves), sum(size for size, writes in moves if writes)

    def _mark(self) -> None:
        memory, totals = self._memory.memory_channel, [(each.moved, each.busy) for each in self._memory.channels]
        self._marks.append(_Mark(self._l2.allocated, self._l2.written_back, memory.moved, memory.busy, totals))

    def _generations_to_go(self) -> int:
        """How many must leave L2 before what leaves is as dirty as what comes in. Each is a regime of its own."""
        if not self._allocated:
            return 0
        share, generations = self._dirty / self._allocated, self._l2.generations
        slack = [_DIRTY_TOLERANCE * each.size for each in generations]
        slack[-1] += self._allocated  # its reads are up to a turn ahead of its writes
        unlike = [i for i, each in enumerate(generations) if abs(each.dirty - share * each.size) > slack[i]]
        return unlike[-1] + 1 if unlike else 0

    def _try_skip(self, retired: list[int], window: int, period: float) -> bool:
        turns = min(loop.count - loop.next_turn for loop in self._loops)
        marks = self._marks[-1 - window :]
        if turns < 1 or len(marks) < 2:
            return False
        further = 0.0
        if not self._only_hits(turns, marks):
            if self._regime:
                oldest, *others = self._l2.generations
                turns = min(turns, int(oldest.size // self._allocated)) if others else 0
            if not turns or not self._advance_l2(turns):
                return False
            further = self._settle_write_backs(marks, period)
        self._extrapolate(retired, window, marks, turns)
        start = self._shared.env.now + self._shared.skipped
        self.skips.append(Skip(start, start + turns * period + further, turns))
        self._shared.skipped += turns * period + further
        self._regime = None
        return True

    def _streams(self, turns: int) -> Iterator[_Stream]:
        """The range of each tensor that each core reads or writes in its next turns."""
        for core, loop in zip(self.running, self._loops, strict=True):
            runs = defaultdict(list)
            for transfer, first in ((site.op.detail, site.turn) for site in loop.sites if site.op.kind is MOVE):
                ends = [transfer.l2_address(core.crew, first + turn) for turn in (0, turns - 1)]
                size = transfer.size * core.crew.size
                key = transfer.writes, transfer.gm.memory.name, self._memory.allocates(transfer)
                runs[key].append((min(ends), max(ends) + size, size))
            for (writes, name, allocates), each in runs.items():
                starts, stops, sizes = zip(*each, strict=True)
                dense = max(stops) - min(starts) == turns * sum(sizes)
                yield _Stream(writes, name, min(starts), max(stops), allocates, dense)

    def _only_hits(self, turns: int, marks: list[_Mark]) -> bool:
        """Whether L2 has had everything for a while, and has all that is still to come."""
        first, last = marks[0], marks[-1]
        return (first.allocated, first.memory_bytes) == (last.allocated, last.memory_bytes) and all(
            self._l2.resident(name, start, stop, dirty_only=writes) == stop - start
            for writes, name, start, stop, *_ in self._streams(turns)
        )

    def _advance_l2(self, turns: int) -> bool:
        """Let L2 see the skipped copies at once. That works only for dense streams of bytes that it lacks."""
        l2, streams = self._l2, sorted(self._streams(turns))
        if any(not each.dense or l2.resident(each.name, each.start, each.stop) for each in streams):
            return False
        if any(a[:2] == b[:2] and a.stop > b.start for a, b in pairwise(streams)):
            return False
        allocated = turns * self._allocated
        for writes, name, start, stop, allocates, _ in streams:
            if allocates:
                l2.insert(name, Extent(start, stop, l2.allocated, allocated / (stop - start), writes))
        l2.allocate(allocated, turns * self._dirty)
        return True

    def _settle_write_backs(self, marks: list[_Mark], period: float) -> float:
        """L2 knows what the skipped turns really wrote back. Returns the cycles that the window's rate would miss."""
        first, last, l2, channel = marks[0], marks[-1], self._l2, self._memory.memory_channel
        if last.allocated == first.allocated or not self._allocated:
            return 0.0
        rate = (last.written_back - first.written_back) / (last.allocated - first.allocated)
        missed = l2.written_back - last.written_back - rate * (l2.allocated - last.allocated)
        cycles = missed * (
            1 / channel.bytes_per_cycle + self._memory.write_back_cost * (1 - self._dirty / self._allocated)
        )
        channel.moved += missed
        channel.busy += cycles
        return cycles if last.memory_busy - first.memory_busy > _SATURATED * period * (len(marks) - 1) else 0.0

    def _extrapolate(self, retired: list[int], window: int, marks: list[_Mark], turns: int) -> None:
        """Move the loops on, and add what the skipped turns would have to every tally."""
        for core, loop, last in zip(self.running, self._loops, retired, strict=True):
            loop.next_turn += turns
            for site in loop.sites:
                site.turn += turns
            for pipe, laps in loop.laps.items():
                tallies = core.peers[pipe].tallies
                for index, (old, new) in enumerate(zip(laps[last - 1 - window][1:], laps[last - 1][1:], strict=True)):
                    tallies[index] += (new - old) * turns / window
        scale = turns / (len(marks) - 1)
        for channel, before, after in zip(self._memory.channels, marks[0].channels, marks[-1].channels, strict=True):
            channel.moved += (after[0] - before[0]) * scale
            channel.busy += (after[1] - before[1]) * scale


def _steady_period(loops: list[RunningLoop], retired: list[int], window: int) -> float | None:
    """The cycles of one turn, if all cores have kept the same pace over the last two windows."""
    earlier, later = [], []
    for loop, last in zip(loops, retired, strict=True):
        a, b, c = (max(laps[last - 1 - back * window][0] for laps in loop.laps.values()) for back in (2, 1, 0))
        earlier.append(b - a)
        later.append(c - b)
    both = [first + second for first, second in zip(earlier, later, strict=True)]
    steady = abs(sum(earlier) - sum(later)) <= _PACE_TOLERANCE * sum(later)
    alike = max(both) - min(both) <= _SPREAD_TOLERANCE * max(both)
    return sum(both) / len(both) / (2 * window) if steady and alike else None
