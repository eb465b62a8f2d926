"""Where a kernel's time goes: the cycles and the stalls of each source line, in any language.

A line's cycles are the time for which its instructions keep a pipe busy. A stall is the time for which a pipe stands
still, and each is charged to one line:

- A wait on the scalar unit stops all issue, so it is charged to the line that waits. So is a barrier, unless
  it only waits for the end of the kernel.
- Any other wait is charged to the lines that the pipe it waits for was working on meanwhile. Where that pipe was idle
  too, the stall only passes on another, and is left out.

The timing model skips iterations once a loop is steady, so what it records of a line is scaled up to the line's count.
"""

from bisect import bisect_right
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from npusim.errors import Location
from npusim.isa import PIPES, Barrier, Instruction, Pipe, ScalarWork, SetFlag, SyncAll, WaitFlag, WaitForStore
from npusim.program import written_out
from npusim.runtime import Result
from npusim.timing import Span

_ORDERING = (SetFlag, WaitFlag, WaitForStore, Barrier, SyncAll)


@dataclass
class LineTime:
    """Cycles are means per core, summed over the launches. Counts are totals."""

    where: Location
    issued: Counter[type[Instruction]] = field(default_factory=Counter)
    busy: defaultdict[Pipe, float] = field(default_factory=lambda: defaultdict(float))  # the scalar's includes issuing
    stalled: defaultdict[Pipe, float] = field(default_factory=lambda: defaultdict(float))  # by the waiting pipe

    @property
    def count(self) -> int:
        """Its copies, vector instructions and scalar accesses, or if it has none, whatever else it issues."""
        working = (count for kind, count in self.issued.items() if not issubclass(kind, (*_ORDERING, ScalarWork)))
        return sum(working) or self.issued.total()

    @property
    def pipe(self) -> Pipe:
        """The one that it keeps busy longest."""
        return max(PIPES, key=lambda pipe: self.busy.get(pipe, 0.0))

    @property
    def cycles(self) -> float:
        return self.busy.get(self.pipe, 0.0)

    @property
    def stall_cycles(self) -> float:
        """Several pipes may wait for a line at once, so this is the longest that it holds up any one of them."""
        return max(self.stalled.values(), default=0.0)

    @property
    def cost(self) -> float:
        """What lines are ranked by. Other pipes stall during a line's own cycles, but its own pipe only besides."""
        return max(self.cycles + self.stalled.get(self.pipe, 0.0), self.stall_cycles)

    def to_dict(self) -> dict[str, Any]:
        return {
            "file": self.where.file,
            "line": self.where.line,
            "count": self.count,
            "pipe": self.pipe,
            "cycles": self.cycles,
            "stall_cycles": self.stall_cycles,
            "busy": dict(self.busy),
            "stalled": dict(self.stalled),
        }


def by_line(results: Result | Sequence[Result]) -> list[LineTime]:
    """The cycles and stalls of each source line, worst first. A program that npusim generates has no lines."""
    lines: dict[Location, LineTime] = {}
    for result in [results] if isinstance(results, Result) else results:
        _add_launch(result, lines)
    return sorted(lines.values(), key=lambda line: (-line.cost, line.where.file, line.where.line))


def _add_launch(result: Result, lines: dict[Location, LineTime]) -> None:
    issued: Counter[Location | None] = Counter()
    for group in result.program.groups:
        for instruction, count in written_out(group.body):
            if where := instruction.where:
                if where not in lines:
                    lines[where] = LineTime(where)
                lines[where].issued[type(instruction)] += count * len(group.blocks)
                issued[where] += count * len(group.blocks)
    if not issued:
        return

    timing = result.timeline()
    by_block: dict[int, list[Span]] = defaultdict(list)
    recorded: Counter[Location | None] = Counter()
    for span in timing.spans:
        by_block[span.block].append(span)
        recorded[span.instruction.where] += timing.core_groups.get(span.block, 1)
    for block, spans in by_block.items():
        share = timing.core_groups.get(block, 1) / result.cores
        for charge in _charges(spans, result):
            if charge.where and charge.cycles > 0:
                line = lines[charge.where]
                scaled = charge.cycles * share * issued[charge.where] / recorded[charge.where]
                (line.stalled if charge.is_stall else line.busy)[charge.pipe] += scaled


class _Charge(NamedTuple):
    where: Location | None
    pipe: Pipe
    cycles: float
    is_stall: bool = False


def _charges(spans: list[Span], result: Result) -> Iterator[_Charge]:
    """Those of one block."""
    work: dict[Pipe, list[Span]] = {pipe: [] for pipe in PIPES}
    waits = []
    last_issue = max((span.issued for span in spans if _works(span.instruction)), default=0.0)
    for span in spans:
        instruction, earlier = span.instruction, work[span.pipe]
        yield _Charge(instruction.where, "scalar", instruction.issue_cycles(result.chip))
        # A copy starts while the last is still in flight, and a pipe is not stalled while that is so.
        span = span._replace(start=max(span.start, earlier[-1].stop)) if earlier else span
        if span.stop <= span.start:
            continue
        if not isinstance(instruction, _ORDERING):
            earlier.append(span)
            yield _Charge(instruction.where, span.pipe, span.stop - span.start)
        elif span.pipe == "scalar" or not isinstance(instruction, WaitFlag):
            if span.issued <= last_issue:
                yield _Charge(instruction.where, span.pipe, span.stop - span.start, is_stall=True)
        else:
            waits.append((span, instruction.flag.source))
    for wait, source in waits:
        yield from _during(wait, work[source])


def _works(instruction: Instruction) -> bool:
    return not isinstance(instruction, (*_ORDERING, ScalarWork))


def _during(wait: Span, work: list[Span]) -> Iterator[_Charge]:
    for index in range(bisect_right(work, wait.start, key=lambda span: span.stop), len(work)):
        span = work[index]
        if span.start >= wait.stop:
            break
        overlap = min(span.stop, wait.stop) - max(span.start, wait.start)
        yield _Charge(span.instruction.where, wait.pipe, overlap, is_stall=True)
