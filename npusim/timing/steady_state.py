"""The second fast path: once every core's loop runs at a steady pace, skip iterations and add their time.

The pace depends on what leaves L2, since dirty bytes must be written back. So a run is divided into regimes: a new one
starts whenever a generation of L2 has gone whose dirty share differs from the loops' own. Within a regime, the
iterations so far are cut into three windows. The first lets the last change settle. If the other two took the same
time, on every core, then the loops jump to the end of the regime, or to their own end. L2 is told of the skipped copies
all at once, and every counter grows by what it gained in an iteration of those windows.
"""

from collections import defaultdict
from collections.abc import Iterator
from itertools import pairwise
from typing import NamedTuple

from npusim.timing.pipes import MOVE, Simulation
from npusim.timing.residency import Fill
from npusim.timing.scalar_unit import LoopProgress, ScalarUnit

_LEAST_WINDOW = 2  # iterations
_LEAST_WINDOW_CYCLES = 6000  # cores with short iterations take a while to stop getting in each other's way
_PACE_TOLERANCE = 0.005  # between two windows
_SPREAD_TOLERANCE = 0.01  # between cores
_DIRTY_TOLERANCE = 0.005  # between L2's dirty share and the loops'
_SATURATED = 0.9  # memory that is busier than this sets the pace


class Skip(NamedTuple):
    """Iterations that were extrapolated, in cycles from the launch."""

    start: float
    stop: float
    iterations: int

    @property
    def turns(self) -> int:
        """The first release's name for `iterations`."""
        return self.iterations


class _Stream(NamedTuple):
    """A range of a tensor that the next iterations read or write, and the bytes of it that they move."""

    writes: bool
    tensor: str
    start: int
    stop: int
    allocates: bool
    moved: int

    @property
    def is_dense(self) -> bool:
        return self.moved == self.stop - self.start


class _Totals(NamedTuple):
    """The memory system's running totals at the end of an iteration."""

    allocated: float
    written_back: float
    memory_bytes: float
    memory_busy: float
    channels: list[tuple[float, float]]  # bytes moved, and cycles busy


class SteadyState:
    def __init__(self, simulation: Simulation) -> None:
        self.running: list[ScalarUnit] = []
        self.skips: list[Skip] = []
        self._simulation, self._memory, self._l2 = simulation, simulation.memory, simulation.memory.l2
        self._loops: list[LoopProgress] = []
        self._allocated = self._dirty = 0.0  # by one iteration of those loops
        self._regime: int | None = None
        self._completed_before: list[int] = []  # by each loop, when the regime began
        self._totals: list[_Totals] = []
        self._next_window = 0  # to try, after a skip was not possible

    def after_iteration(self, core: ScalarUnit) -> None:
        if core is not self.running[0]:
            return
        loops = [each.loop for each in self.running if each.loop]
        if len(loops) < len(self.running):
            return
        if loops != self._loops:
            self._watch(loops)
        completed = [loop.completed for loop in loops]
        regime = self._generations_to_go()
        if regime != self._regime:
            self._regime, self._completed_before = regime, completed
            self._next_window, self._totals = 0, []
        self._note_totals()
        window = min(now - before for before, now in zip(self._completed_before, completed, strict=True)) // 3
        if window < max(_LEAST_WINDOW, self._next_window):
            return
        period = _steady_period(loops, window)
        if period is None or window * period < _LEAST_WINDOW_CYCLES:
            return
        if not self._try_skip(2 * window, period):
            self._next_window = window + window // 4

    def _watch(self, loops: list[LoopProgress]) -> None:
        self._loops, self._regime = loops, None
        self._allocated = self._dirty = 0
        for core, loop in zip(self.running, loops, strict=True):
            for site in loop.sites:
                transfer = site.op.detail
                if site.op.kind is MOVE and self._memory.allocates(transfer):
                    self._allocated += transfer.size * core.group.size
                    if transfer.writes:
                        self._dirty += transfer.size * core.group.size

    def _note_totals(self) -> None:
        memory = self._memory.memory_channel
        channels = [(each.moved, each.busy) for each in self._memory.channels]
        self._totals.append(_Totals(self._l2.allocated, self._l2.written_back, memory.moved, memory.busy, channels))

    def _generations_to_go(self) -> int:
        """How many must leave L2 before what leaves is as dirty as what comes in."""
        if not self._allocated:
            return 0
        share, generations = self._l2.kept_dirty * self._dirty / self._allocated, self._l2.generations
        to_go = 0
        for number, generation in enumerate(generations, 1):
            slack = _DIRTY_TOLERANCE * generation.size
            if number == len(generations):
                slack += self._allocated  # its reads are up to an iteration ahead of its writes
            if abs(generation.dirty - share * generation.size) > slack:
                to_go = number
        return to_go

    def _try_skip(self, window: int, period: float) -> bool:
        iterations = min(loop.count - loop.issued for loop in self._loops)
        totals = self._totals[-1 - window :]
        if iterations < 1 or len(totals) < 2:
            return False
        correction = 0.0
        if not self._only_hits(iterations, totals):
            iterations = min(iterations, self._left_in_regime(iterations))
            if not iterations or not self._advance_l2(iterations):
                return False
            correction = self._settle_write_backs(totals, period)
        self._extrapolate(window, totals, iterations)
        start, duration = self._simulation.env.now + self._simulation.skipped, iterations * period + correction
        self.skips.append(Skip(start, start + duration, iterations))
        self._simulation.skipped += duration
        self._regime = None
        return True

    def _left_in_regime(self, left_in_loops: int) -> int:
        if not self._regime:
            return left_in_loops
        oldest, *others = self._l2.generations
        return int(oldest.size // self._allocated) if others else 0

    def _streams(self, iterations: int) -> Iterator[_Stream]:
        """One for each core, tensor and direction."""
        for core, loop in zip(self.running, self._loops, strict=True):
            ranges = defaultdict(list)
            for site in loop.sites:
                if site.op.kind is MOVE:
                    transfer, size = site.op.detail, site.op.detail.size * core.group.size
                    ends = [transfer.l2_address(core.group, site.iteration + ahead) for ahead in (0, iterations - 1)]
                    key = transfer.writes, transfer.gm.memory.name, self._memory.allocates(transfer)
                    ranges[key].append((min(ends), max(ends) + size, size))
            for (writes, tensor, allocates), each in ranges.items():
                starts, stops, sizes = zip(*each, strict=True)
                yield _Stream(writes, tensor, min(starts), max(stops), allocates, iterations * sum(sizes))

    def _only_hits(self, iterations: int, totals: list[_Totals]) -> bool:
        """Whether L2 has had everything for a while, and has all that is still to come."""
        first, last = totals[0], totals[-1]
        if (first.allocated, first.memory_bytes) != (last.allocated, last.memory_bytes):
            return False
        return all(
            self._l2.resident(each.tensor, each.start, each.stop, dirty_only=each.writes) == each.stop - each.start
            for each in self._streams(iterations)
        )

    def _advance_l2(self, iterations: int) -> bool:
        """Let L2 see the skipped copies at once. That works only if they move each byte once, and L2 lacks them."""
        l2, streams = self._l2, _disjoint(list(self._streams(iterations)))
        if streams is None or any(l2.resident(each.tensor, each.start, each.stop) for each in streams):
            return False
        allocated = iterations * self._allocated
        for each in streams:
            if each.allocates:
                pace = allocated / (each.stop - each.start)
                l2.insert(each.tensor, Fill(each.start, each.stop, l2.allocated, pace, each.writes))
        l2.allocate(allocated, iterations * self._dirty)
        return True

    def _settle_write_backs(self, totals: list[_Totals], period: float) -> float:
        """L2 knows what the skipped iterations wrote back. Returns the cycles that the window's rate would miss."""
        first, last, l2, channel = totals[0], totals[-1], self._l2, self._memory.memory_channel
        if last.allocated == first.allocated or not self._allocated:
            return 0.0
        rate = (last.written_back - first.written_back) / (last.allocated - first.allocated)
        missed = l2.written_back - last.written_back - rate * (l2.allocated - last.allocated)
        read_share = 1 - self._dirty / self._allocated
        cycles = missed * (1 / channel.bytes_per_cycle + self._memory.write_back_cost * read_share)
        channel.moved += missed
        channel.busy += cycles
        sets_the_pace = last.memory_busy - first.memory_busy > _SATURATED * period * (len(totals) - 1)
        return cycles if sets_the_pace else 0.0

    def _extrapolate(self, window: int, totals: list[_Totals], iterations: int) -> None:
        """Move the loops on, and add what the skipped iterations would have to every counter."""
        for core, loop in zip(self.running, self._loops, strict=True):
            loop.issued += iterations
            for site in loop.sites:
                site.iteration += iterations
            latest = loop.completed - 1
            for pipe, ends in loop.ends.items():
                counters = core.peers[pipe].skipped_counters
                for index, (old, new) in enumerate(
                    zip(ends[latest - window].counters, ends[latest].counters, strict=True)
                ):
                    counters[index] += (new - old) * iterations / window
        scale = iterations / (len(totals) - 1)
        for channel, before, after in zip(self._memory.channels, totals[0].channels, totals[-1].channels, strict=True):
            channel.moved += (after[0] - before[0]) * scale
            channel.busy += (after[1] - before[1]) * scale


def _disjoint(streams: list[_Stream]) -> list[_Stream] | None:
    """The same bytes as ranges that do not meet, or None if the streams leave gaps or move a byte twice."""
    alike = defaultdict(list)
    for stream in sorted(streams):
        alike[stream.writes, stream.tensor].append(stream)
    ranges = []
    for each in alike.values():
        if all(stream.is_dense for stream in each) and all(a.stop <= b.start for a, b in pairwise(each)):
            ranges += each
        elif joined := _interleaved(each):
            ranges.append(joined)
        else:
            return None
    return ranges


def _interleaved(streams: list[_Stream]) -> _Stream | None:
    """Cores that take tiles in rotation fill a range between them. Its ragged ends, where some lag, are left out."""
    moved, length = sum(stream.moved for stream in streams), streams[0].stop - streams[0].start
    start, stop = max(stream.start for stream in streams), min(stream.stop for stream in streams)
    are_alike = all(stream.stop - stream.start == length and not stream.is_dense for stream in streams)
    are_apart = len({stream.start for stream in streams}) == len(streams)
    if are_alike and are_apart and start < stop and length < moved < length + streams[0].moved:
        return streams[0]._replace(start=start, stop=stop, moved=moved)
    return None


def _steady_period(loops: list[LoopProgress], window: int) -> float | None:
    """The cycles of one iteration, if all cores have kept the same pace over the last two windows."""
    earlier, later = [], []
    for loop in loops:
        start, middle, stop = (loop.end_time(loop.completed - 1 - back * window) for back in (2, 1, 0))
        earlier.append(middle - start)
        later.append(stop - middle)
    both = [first + second for first, second in zip(earlier, later, strict=True)]
    is_steady = abs(sum(earlier) - sum(later)) <= _PACE_TOLERANCE * sum(later)
    are_alike = max(both) - min(both) <= _SPREAD_TOLERANCE * max(both)
    if not (is_steady and are_alike):
        return None
    # While stores work off a backlog, iterations end faster than the pipe before them can go on feeding them.
    slowest_pipes = sum(loop.longest_pipe_time(2 * window) for loop in loops)
    if slowest_pipes > (1 + _PACE_TOLERANCE) * sum(both):
        return None
    return sum(both) / len(both) / (2 * window)
