"""A launch's recorded spans, arranged for drawing: by core and pipe, with no two bars overlapping."""

import heapq
import math
from collections import defaultdict, deque
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property
from typing import Literal, NamedTuple
from weakref import WeakKeyDictionary

from npusim.chips import Chip
from npusim.isa import PIPES, Barrier, Flag, Instruction, Pipe, SetFlag, SyncAll, WaitFlag, WaitForStore
from npusim.reports.text import counted, microseconds
from npusim.runtime import Result
from npusim.timing import Skip, Span

DRAWING_ORDER: tuple[Pipe, ...] = ("scalar", "mte2", "vector", "mte3")  # the way that data flows
Kind = Literal["work", "wait", "set"]
_KINDS: dict[type, Kind] = {SetFlag: "set", WaitFlag: "wait", WaitForStore: "wait", Barrier: "wait", SyncAll: "wait"}


class Bar(NamedTuple):
    """Times are in microseconds from the launch. A set and the wait that it releases share an `arrow`.

    A bar without an instruction is the scalar unit issuing a run of them.
    """

    start: float
    stop: float
    kind: Kind
    instruction: Instruction | None
    block: int
    arrow: int | None = None


class Gap(NamedTuple):
    """Iterations of a loop that were extrapolated, and so have no bars."""

    start: float
    stop: float
    iterations: int


@dataclass
class Lane:
    """One simulated core. It stands for `group_size` cores, itself included."""

    core: int
    group_size: int
    chip: Chip
    blocks: list[list[Span]] = field(default_factory=list)  # the spans of each that it ran
    stop: float = 0.0

    def add_block(self, spans: list[Span]) -> None:
        self.blocks.append(spans)
        self.stop = max(self.stop, max(span.stop for span in spans) / self.chip.clock_mhz)

    @cached_property
    def bars(self) -> dict[Pipe, list[Bar]]:
        """Made on first use, since the terminal draws only one lane."""
        bars: dict[Pipe, list[Bar]] = {pipe: [] for pipe in PIPES}
        for spans in self.blocks:
            for pipe, own in _bars(spans, self.chip).items():
                for bar in own:
                    _append_bar(bars[pipe], bar)
        return bars

    @property
    def name(self) -> str:
        others = f", standing for {self.core}-{self.core + self.group_size - 1}" if self.group_size > 1 else ""
        return f"core {self.core}{others}"


@dataclass(frozen=True)
class Schedule:
    """Charts leave the gaps out. Their axis is `folded` time, from 0 to `length`."""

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
        iterations = counted(sum(gap.iterations for gap in self.gaps), "loop iteration")
        return f"{iterations} at a steady pace ({microseconds(self.time_us - self.length)}), extrapolated and not drawn"

    def folded(self, bars: list[Bar], kind: Kind) -> Iterator[tuple[float, float, Bar]]:
        for bar in bars:
            if bar.kind == kind and bar.stop > bar.start:
                start, stop = bar.start - self._left_out(bar.start), bar.stop - self._left_out(bar.stop)
                yield start, max(start, stop), bar

    def unfolded(self, position: float) -> float:
        """The time at a place on the folded axis."""
        return position + sum(g.stop - g.start for g, cut in zip(self.gaps, self.cuts, strict=True) if cut < position)

    def shares(self, bars: list[Bar], kind: Kind, columns: int) -> list[float]:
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
    """Recording runs the timing model again, so all charts of a result share one schedule."""
    if result not in _schedules:
        timing, clock = result.timeline(), result.chip.clock_mhz
        lanes = _lanes(timing.spans, timing.core_groups, result.chip)
        _schedules[result] = Schedule(result.time_us, lanes, [_gap(skip, clock) for skip in timing.skips])
    return _schedules[result]


def nothing_to_draw(result: Result) -> str:
    """Why a launch has no lanes."""
    if result.engine == "aicpu":
        return "This launch runs on the AI CPU, which has no pipes to draw."
    return "This launch runs no instructions."


def _gap(skip: Skip, clock_mhz: float) -> Gap:
    return Gap(skip.start / clock_mhz, skip.stop / clock_mhz, skip.iterations)


def _lanes(spans: list[Span], group_sizes: dict[int, int], chip: Chip) -> list[Lane]:
    by_block: dict[int, list[Span]] = defaultdict(list)
    for span in spans:
        by_block[span.block].append(span)
    lanes: list[Lane] = []
    free: list[tuple[float, int]] = []
    for block in sorted(by_block):
        if block < chip.cores or not free:
            lanes.append(Lane(block, group_sizes.get(block, 1), chip))
            index = len(lanes) - 1
        else:  # a block beyond the chip's cores takes the first that is free
            index = heapq.heappop(free)[1]
        lanes[index].add_block(by_block[block])
        heapq.heappush(free, (lanes[index].stop, index))
    return lanes


def _append_bar(bars: list[Bar], bar: Bar) -> None:
    """A copy starts while the last is still in flight. Like a pipe's busy time, its bar starts when that ends."""
    if bars and bars[-1].stop > bar.start:
        bar = bar._replace(start=bars[-1].stop, stop=max(bars[-1].stop, bar.stop))
    bars.append(bar)


def _bars(spans: list[Span], chip: Chip) -> dict[Pipe, list[Bar]]:
    """Those of one block."""
    bars: dict[Pipe, list[Bar]] = {pipe: [] for pipe in PIPES}
    for span, arrow in zip(spans, _arrows(spans), strict=True):
        start, stop = span.start / chip.clock_mhz, span.stop / chip.clock_mhz
        kind = _KINDS.get(type(span.instruction), "work")
        bars[span.pipe].append(Bar(start, stop, kind, span.instruction, span.block, arrow))
    bars["scalar"] = list(heapq.merge(bars["scalar"], _issuing(spans, chip), key=lambda bar: bar.start))
    return bars


def _issuing(spans: list[Span], chip: Chip) -> Iterator[Bar]:
    runs: list[Bar] = []
    for span in sorted(spans, key=lambda span: span.issued):
        stop = span.issued / chip.clock_mhz
        start = stop - span.instruction.issue_cycles(chip) / chip.clock_mhz
        if runs and math.isclose(start, runs[-1].stop, rel_tol=1e-12):
            runs[-1] = runs[-1]._replace(stop=stop)
        elif start < stop:
            runs.append(Bar(start, stop, "work", None, span.block))
        if span.pipe == "scalar":  # it runs here, between two runs of issuing
            yield from runs
            runs.clear()
    yield from runs


def _arrows(spans: list[Span]) -> list[int | None]:
    """A flag's sets and waits pair up in order. Both get the index of the set."""
    arrows: list[int | None] = [None] * len(spans)
    sets: dict[Flag, deque[int]] = defaultdict(deque)
    for index, span in enumerate(spans):
        if isinstance(span.instruction, SetFlag):
            sets[span.instruction.flag].append(index)
    for index, span in enumerate(spans):
        if isinstance(span.instruction, WaitFlag) and (raised := sets[span.instruction.flag]):
            origin = raised.popleft()
            arrows[origin] = arrows[index] = origin
    return arrows
