"""The vector, MTE2 and MTE3 pipes: each a SimPy process that drains its queue in order.

Every pipe keeps its own clock, which may run ahead of SimPy's. It goes back to the scheduler only to ask
for shared bandwidth, or when it needs a time that another process has yet to work out.
"""

from collections import defaultdict, deque
from collections.abc import Generator
from dataclasses import dataclass
from enum import IntEnum
from operator import attrgetter
from typing import Any, NamedTuple

import simpy

from npusim.chips import REPEAT_BYTES, Chip
from npusim.isa import PIPES, Barrier, Copy, Flag, Instruction, Pipe, SetFlag, SyncAll, WaitFlag
from npusim.timing.groups import CoreGroup
from npusim.timing.memory import MemorySystem, Transfer

Process = Generator[simpy.Event, Any, None]
Kind = IntEnum("Kind", "WORK MOVE SET WAIT BARRIER SYNC SIGNAL POLL")
WORK, MOVE, SET, WAIT, BARRIER, SYNC, SIGNAL, POLL = Kind

# A pipe's counters, in cycles: busy, held up by shared bandwidth, then waiting for each pipe's flags.
BUSY, HELD_UP = 0, 1
WAITING_FOR = {pipe: 2 + index for index, pipe in enumerate(PIPES)}


class IterationEnd(NamedTuple):
    """When a pipe finished its part of one iteration of a loop, and its counters then."""

    time: float
    counters: tuple[float, ...]


class Op(NamedTuple):
    """An instruction with its costs worked out."""

    kind: Kind
    pipe: Pipe
    issue_cycles: float
    detail: Any  # cycles, a Transfer, a Flag or the event of a store that is polled for
    instruction: Instruction

    @classmethod
    def of(cls, instruction: Instruction, chip: Chip) -> "Op":
        pipe, issue = instruction.pipe, instruction.issue_cycles(chip)
        if isinstance(instruction, SetFlag | WaitFlag):
            return cls(SET if isinstance(instruction, SetFlag) else WAIT, pipe, issue, instruction.flag, instruction)
        if isinstance(instruction, Barrier | SyncAll):
            return cls(BARRIER if isinstance(instruction, Barrier) else SYNC, pipe, issue, None, instruction)
        if isinstance(instruction, Copy) and pipe != "vector":
            transfer = Transfer.of(instruction, chip)
            if transfer.size:
                return cls(MOVE, pipe, issue, transfer, instruction)
            return cls(WORK, pipe, issue, 0.0, instruction)
        return cls(WORK, pipe, issue, work_cycles(instruction, chip), instruction)


def work_cycles(instruction: Instruction, chip: Chip) -> float:
    """A chip's costs are for repeats of 256 bytes. A wider vector unit shortens the repeats, but not the start-up."""
    cycles = instruction.cycles(chip)
    if instruction.pipe != "vector" or chip.vector_bytes_per_cycle == REPEAT_BYTES:
        return cycles
    repeating = instruction.cycles(chip.without_startups)
    return cycles - repeating + repeating * REPEAT_BYTES / chip.vector_bytes_per_cycle


@dataclass(slots=True)
class Site:
    """An op in one core's program. The last of a loop on each pipe adds to `ends`."""

    op: Op
    ends: list[IterationEnd] | None = None
    iteration: int = 0  # in which a copy will next move its bytes, however far ahead the scalar unit is


class Span(NamedTuple):
    """An instruction on the timeline, in cycles from the launch. A wait spans its stall."""

    block: int
    pipe: Pipe
    start: float
    stop: float
    instruction: Instruction
    issued: float = 0.0  # when the scalar unit handed it over


class Simulation:
    """What all cores of a launch have in common."""

    def __init__(self, chip: Chip, memory: MemorySystem, record: bool) -> None:
        self.env = simpy.Environment()
        self.chip, self.memory = chip, memory
        self.spans: list[Span] | None = [] if record else None
        self.skipped = 0.0  # cycles that were extrapolated, and that no clock includes


class Unit:
    """A pipe's clock and counters."""

    def __init__(self, pipe: Pipe, simulation: Simulation, group: CoreGroup, start: float) -> None:
        self.pipe, self.simulation, self.group = pipe, simulation, group
        self.clock = self.done = start  # when it can start more, and when all that it started is complete
        self.counters = [0.0] * (2 + len(PIPES))
        self.skipped_counters = self.counters.copy()  # what extrapolated iterations add to them
        self.peers: dict[Pipe, Unit] = {}
        self.raised: dict[Flag, deque[float]] = defaultdict(deque)  # the times of sets meant for this pipe
        self.awaited: object = None
        self._wakeup: simpy.Event | None = None

    def sleep(self, awaited: object) -> simpy.Event:
        self.awaited, self._wakeup = awaited, simpy.Event(self.simulation.env)
        return self._wakeup

    def wake(self) -> None:
        assert self._wakeup is not None
        self.awaited = None
        self._wakeup.succeed()

    def set_flag(self, flag: Flag, now: float) -> float:
        raised_at = max(now, self.done)
        target = self.peers[flag.target]
        target.raised[flag].append(raised_at + self.simulation.chip.flag_latency_cycles)
        if target.awaited == flag:
            target.wake()
        return raised_at

    def lower_flag(self, flag: Flag, now: float) -> float:
        raised_at = self.raised[flag].popleft()
        if raised_at <= now:
            return now
        if raised_at > self.done:
            self.counters[WAITING_FOR[flag.source]] += raised_at - max(now, self.done)
        return raised_at

    def record(self, op: Op, start: float, stop: float, issued: float) -> None:
        spans, skipped = self.simulation.spans, self.simulation.skipped
        if spans is not None and op.kind is not SIGNAL:
            spans.append(
                Span(self.group.first, self.pipe, start + skipped, stop + skipped, op.instruction, issued + skipped)
            )


class DmaQueue:
    """It takes its next copy once its port is free and it has fewer than `dma_outstanding` in flight."""

    __slots__ = ("_completions", "ready")

    def __init__(self, outstanding: int) -> None:
        self.ready = 0.0
        self._completions: deque[float] = deque(maxlen=outstanding)

    def take(self, port_free: float, complete: float) -> None:
        completions = self._completions
        completions.append(complete)
        is_full = len(completions) == completions.maxlen
        self.ready = completions[0] if is_full and completions[0] > port_free else port_free


_READY = attrgetter("ready")


class QueuedPipe(Unit):
    def __init__(self, pipe: Pipe, simulation: Simulation, group: CoreGroup, start: float) -> None:
        super().__init__(pipe, simulation, group, start)
        self.queue: deque[tuple[Site, float]] = deque()
        self.free_slots = deque([start] * simulation.chip.queue_depth)  # since when each has been free

    def run(self) -> Process:
        env, move, recording = self.simulation.env, self.simulation.memory.move, self.simulation.spans is not None
        queue, counters, scalar, chip = self.queue, self.counters, self.peers["scalar"], self.simulation.chip
        dma_queues = [DmaQueue(chip.dma_outstanding) for _ in range(chip.dma_queues)]
        dma = dma_queues[0]  # the one that is ready first
        while True:
            if not queue:
                yield self.sleep(queue)
            site, issued = queue[0]
            op, ends = site.op, site.ends
            kind, detail = op.kind, op.detail
            start = stop = now = issued if issued > self.clock else self.clock
            if kind is WAIT:
                if not self.raised[detail]:
                    yield self.sleep(detail)
                stop = now = self.lower_flag(detail, now)
            elif kind is SET:
                start = stop = self.set_flag(detail, now)
            elif kind is BARRIER:
                stop = now = max(now, self.done)
            elif kind is SIGNAL:
                detail.succeed(max(now, self.done))
            else:
                if kind is MOVE:
                    yield simpy.Timeout(env, max(0.0, now - env.now))
                    port_free, stop, held_up = move(detail, self.group, site.iteration, start)
                    dma.take(port_free, stop)
                    if len(dma_queues) > 1:
                        dma = min(dma_queues, key=_READY)
                    now = max(start, dma.ready)
                    site.iteration += 1
                    counters[HELD_UP] += held_up
                else:
                    stop = now = now + detail
                if stop > self.done:
                    counters[BUSY] += stop - max(start, self.done)
                    self.done = stop
            queue.popleft()
            self.free_slots.append(min(start, now) if kind is not WAIT else now)
            self.clock = now
            if scalar.awaited is self:
                scalar.wake()
            if ends is not None:
                ends.append(IterationEnd(max(now, self.done), tuple(counters)))
            if recording:
                self.record(op, start, stop, issued)
