"""A launch's recorded spans, arranged for drawing: by core and pipe, with no two bars overlapping."""

import heapq
from collections import defaultdict, deque
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Literal, NamedTuple
from weakref import WeakKeyDictionary

from npusim.program import PIPES, Barrier, Flag, Instruction, Pipe, SetFlag, SyncAll, WaitFlag
from npusim.reports.text import counted, microseconds
from npusim.runtime import Result
from npusim.timing import Skip, Span

DRAWING_ORDER: tuple[Pipe, ...] = ("scalar", "mte2", "vector", "mte3")  # the way that data flows


class Bar(NamedTuple):
    """Times are in microseconds from the launch. A set and the wait that it releases share an `arrow`."""

    start: float
    stop: float
    kind: Literal["work", "wait", "set"]
    instruction: Instruction
    block: int
    arrow: int | None = None


class Gap(NamedTuple):
    """Turns of a loop that were extrapolated, and so have no bars."""

    start: float
    stop: float
    turns: int


@dataclass
class Lane:
    """One simulated core. It stands for `crew` cores, itself included."""

    core: int
    crew: int
    bars: dict[Pipe, list[Bar]] = field(default_factory=lambda: {pipe: [] for pipe in PIPES})
    stop: float = 0.0

    @property
    def name(self) -> str:
        others = f", standing for {self.core}-{self.core + self.crew - 1}" if self.crew > 1 else ""
        return f"core {self.core}{others}"


@dataclass(frozen=True)
class Schedule:
    """Pictures leave the gaps out. Their axis is `folded` time, from 0 to `length`."""

    time_us: float
    lanes: list[Lane]
    gaps: list[Gap]

    @property
    def last_lane(self) -> Lane:
        """The core that decides when the launch ends."""
        return max(self.lanes, key=lambda lane: lane.stop)

    @property
    def length(self) -> float:
        return self.time_us - sum(gap.stop - gap.start for gap in self.gaps)

    @property
    def cuts(self) -> list[float]:
        """Where each gap lies on the folded axis."""
        return [gap.start - self._left_out(gap.start) for gap in self.gaps]

    @property
    def extrapolated(self) -> str:
        turns = counted(sum(gap.turns for gap in self.gaps), "loop turn")
        return f"{turns} at a steady pace ({microseconds(self.time_us - self.length)}), extrapolated and not drawn"

    def folded(self, bars: list[Bar], kind: str) -> Iterator[tuple[float, float, Bar]]:
        for bar in bars:
            if bar.kind == kind and bar.stop > bar.start:
                start, stop = bar.start - self._left_out(bar.start), bar.stop - self._left_out(bar.stop)
                yield start, max(start, stop), bar

    def unfolded(self, position: float) -> float:
        """The time at a place on the folded axis."""
        return position + sum(g.stop - g.start for g, cut in zip(self.gaps, self.cuts, strict=True) if cut < position)

    def shares(self, bars: list[Bar], kind: str, columns: int) -> list[float]:
        """How much of each equal slice of the folded axis bars of this kind cover."""
        shares, scale = [0.0] * columns, columns / self.length
        for start, stop, _ in self.folded(bars, kind):
            left, right = start * scale, stop * scale
            for column in range(max(0, int(left)), min(columns, int(right) + 1)):
                shares[column] += min(right, column + 1) - max(left, column)
        return shares

    def _left_out(self, time: float) -> float:
        # Work in flight reaches a little way into a gap from either side, so its middle divides before from after.
        return sum(gap.stop - gap.start for gap in self.gaps if gap.start + gap.stop < 2 * time)


_schedules: WeakKeyDictionary[Result, Schedule] = WeakKeyDictionary()


def schedule_of(result: Result) -> Schedule:
    """Recording runs the timing model again, so all pictures of a result share one schedule."""
    if result not in _schedules:
        timing, clock = result.timeline(), result.chip.clock_mhz
        lanes = _lanes(timing.spans, timing.crews, result.chip.cores, clock)
        _schedules[result] = Schedule(result.time_us, lanes, [_gap(skip, clock) for skip in timing.skips])
    return _schedules[result]


def nothing_to_draw(result: Result) -> str:
    """Why a launch has no lanes."""
    if result.engine == "aicpu":
        return "This launch runs on the AI CPU, which has no pipes to draw."
    return "This launch runs no instructions."


def _gap(skip: Skip, clock_mhz: float) -> Gap:
    return Gap(skip.start / clock_mhz, skip.stop / clock_mhz, skip.turns)


def _lanes(spans: list[Span], crews: dict[int, int], cores: int, clock_mhz: float) -> list[Lane]:
    by_block: dict[int, list[tuple[Span, int | None]]] = defaultdict(list)
    for span, arrow in zip(spans, _arrows(spans), strict=True):
        by_block[span.block].append((span, arrow))
    lanes: list[Lane] = []
    free: list[tuple[float, int]] = []
    for block in sorted(by_block):
        if block < cores or not free:
            lanes.append(Lane(block, crews.get(block, 1)))
            index = len(lanes) - 1
        else:  # a block beyond the chip's cores takes the first that is free
            index = heapq.heappop(free)[1]
        for span, arrow in by_block[block]:
            _add(lanes[index], span, arrow, clock_mhz)
        heapq.heappush(free, (lanes[index].stop, index))
    return lanes


def _arrows(spans: list[Span]) -> list[int | None]:
    """A flag's sets and waits pair up in order. Both get the index of the set."""
    arrows: list[int | None] = [None] * len(spans)
    sets: dict[tuple[int, Flag], deque[int]] = defaultdict(deque)
    for index, span in enumerate(spans):
        if isinstance(span.instruction, SetFlag):
            sets[span.block, span.instruction.flag].append(index)
    for index, span in enumerate(spans):
        if isinstance(span.instruction, WaitFlag) and (raised := sets[span.block, span.instruction.flag]):
            origin = raised.popleft()
            arrows[origin] = arrows[index] = origin
    return arrows


def _add(lane: Lane, span: Span, arrow: int | None, clock_mhz: float) -> None:
    """A copy starts while the last is still in flight. Like a pipe's busy time, its bar starts when that ends."""
    bars, instruction = lane.bars[span.pipe], span.instruction
    start = max(span.start / clock_mhz, bars[-1].stop if bars else 0.0)
    stop = max(start, span.stop / clock_mhz)
    waits = isinstance(instruction, WaitFlag | Barrier | SyncAll)
    kind: Literal["work", "wait", "set"] = "wait" if waits else "set" if isinstance(instruction, SetFlag) else "work"
    bars.append(Bar(start, stop, kind, instruction, span.block, arrow))
    lane.stop = max(lane.stop, stop)
