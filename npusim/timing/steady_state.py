"""The second short cut: once every core's loop runs at a steady pace, skip turns and add their time."""

from collections import defaultdict
from collections.abc import Iterator
from itertools import pairwise
from typing import NamedTuple

from npusim.timing.core import RunningLoop, ScalarUnit
from npusim.timing.l2 import Extent
from npusim.timing.pipes import MOVE, Shared

_LEAST_WINDOW = 2  # turns
_PACE_TOLERANCE = 0.002  # between two windows
_SPREAD_TOLERANCE = 0.01  # between cores
_DIRTY_TOLERANCE = 0.005  # between L2's dirty share and the stream's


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


class SteadyState:
    def __init__(self, shared: Shared) -> None:
        self.running: list[ScalarUnit] = []
        self.skips: list[Skip] = []
        self._shared = shared
        self._loops: list[RunningLoop] = []
        self._allocated = self._dirty = 0.0  # by one turn of those loops
        self._regime: int | None = None
        self._first_laps: list[int] = []
        self._next_try = 0
        self._channel_marks: list[list[float]] = []
        self._l2_marks: list[tuple[float, float]] = []

    def after_turn(self, core: ScalarUnit) -> None:
        if core is not self.running[0]:
            return
        loops = [each.loop for each in self.running if each.loop]
        if len(loops) < len(self.running):
            return
        retired = [min(map(len, loop.laps.values())) for loop in loops]
        if loops != self._loops:
            self._loops, self._regime = loops, None
            self._allocated, self._dirty = self._bytes_per_turn(loops)
        if (regime := self._generations_to_go()) != self._regime:
            self._regime, self._first_laps, self._next_try, self._channel_marks = regime, retired, 0, []
            self._l2_marks = []
        memory = self._shared.memory
        channels = memory.channels
        self._l2_marks.append((memory.l2.allocated, memory.memory_channel.moved))
        self._channel_marks.append([tally for channel in channels for tally in (channel.moved, channel.busy)])
        # The first third lets the last change settle; the other two must agree.
        window = min(last - first for first, last in zip(self._first_laps, retired, strict=True)) // 3
        if window < max(_LEAST_WINDOW, self._next_try):
            return
        period = _steady_period(loops, retired, window)
        if period is None:
            return
        turns = min(loop.count - loop.next_turn for loop in loops)
        if (turns > 0 and self._only_hits(loops, turns, 2 * window)) or ((turns := self._turns_in_regime(turns)) > 0 and self._advance_l2(loops, turns)):
            self._skip(loops, retired, 2 * window, turns, period)
        else:
            self._next_try = window + window // 4

    def _bytes_per_turn(self, loops: list[RunningLoop]) -> tuple[float, float]:
        """What one turn of every core allocates in L2, and how much of that is dirty."""
        allocates = self._shared.memory.allocates
        moves = [
            (op.detail.size * core.crew.size, op.detail.writes)
            for core, loop in zip(self.running, loops, strict=True)
            for op in loop.ops
            if op.kind is MOVE and allocates(op.detail)
        ]
        return sum(size for size, _ in moves), sum(size for size, writes in moves if writes)

    def _generations_to_go(self) -> int:
        """How many must leave L2 before what leaves is as dirty as what comes in. Each is a regime of its own."""
        if not self._allocated:
            return 0
        share = self._dirty / self._allocated
        generations = self._shared.memory.l2.generations
        slack = [_DIRTY_TOLERANCE * each.size for each in generations]
        slack[-1] += self._allocated  # the newest holds part of a turn
        unlike = [i for i, each in enumerate(generations) if abs(each.dirty - share * each.size) > slack[i]]
        return unlike[-1] + 1 if unlike else 0

    def _turns_in_regime(self, turns: int) -> int:
        generations = self._shared.memory.l2.generations
        if not self._regime:
            return turns
        return min(turns, int(generations[0].size // self._allocated)) if len(generations) > 1 else 0

    def _streams(self, loops: list[RunningLoop], turns: int) -> Iterator[_Stream]:
        """The range of each tensor that each core reads or writes in its next turns."""
        memory = self._shared.memory
        for core, loop in zip(self.running, loops, strict=True):
            runs = defaultdict(list)
            for transfer in (op.detail for op in loop.ops if op.kind is MOVE):
                ends = [transfer.l2_address(core.crew, loop.next_turn + turn) for turn in (0, turns - 1)]
                size = transfer.size * core.crew.size
                key = transfer.writes, transfer.gm.memory.name, memory.allocates(transfer)
                runs[key].append((min(ends), max(ends) + size, size))
            for (writes, name, allocates), each in runs.items():
                starts, stops, sizes = zip(*each, strict=True)
                dense = max(stops) - min(starts) == turns * sum(sizes)
                yield _Stream(writes, name, min(starts), max(stops), allocates, dense)

    def _only_hits(self, loops: list[RunningLoop], turns: int, window: int) -> bool:
        """Whether L2 has had everything for a while, and has all that is still to come."""
        l2, marks = self._shared.memory.l2, self._l2_marks
        return marks[max(0, len(marks) - 1 - window)] == marks[-1] and all(
            l2.resident(name, start, stop, dirty_only=writes) == stop - start
            for writes, name, start, stop, *_ in self._streams(loops, turns)
        )

    def _advance_l2(self, loops: list[RunningLoop], turns: int) -> bool:
        """Let L2 see the skipped copies at once. That works only for dense streams of bytes that it lacks."""
        l2, streams = self._shared.memory.l2, sorted(self._streams(loops, turns))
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

    def _skip(self, loops: list[RunningLoop], retired: list[int], window: int, turns: int, period: float) -> None:
        shared = self._shared
        for core, loop, last in zip(self.running, loops, retired, strict=True):
            loop.next_turn += turns
            for pipe, laps in loop.laps.items():
                tallies = core.peers[pipe].tallies
                for index, (old, new) in enumerate(zip(laps[last - 1 - window][1:], laps[last - 1][1:], strict=True)):
                    tallies[index] += (new - old) * turns / window
        marks = self._channel_marks[-1 - window :]
        gains = [(new - old) * turns / max(1, len(marks) - 1) for old, new in zip(marks[0], marks[-1], strict=True)]
        for channel, moved, busy in zip(shared.memory.channels, gains[0::2], gains[1::2], strict=True):
            channel.moved += moved
            channel.busy += busy
        start = shared.env.now + shared.skipped
        self.skips.append(Skip(start, start + turns * period, turns))
        shared.skipped += turns * period
        self._regime = None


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
