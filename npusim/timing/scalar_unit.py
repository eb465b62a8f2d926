"""The scalar unit of one core: it walks the program and feeds the three queues."""

from collections.abc import Callable

import simpy

from npusim.isa import PIPES, Pipe
from npusim.program import Loop
from npusim.timing.groups import CoreGroup
from npusim.timing.pipes import (
    BARRIER,
    BUSY,
    POLL,
    SET,
    SIGNAL,
    WAIT,
    WORK,
    IterationEnd,
    Op,
    Process,
    QueuedPipe,
    Simulation,
    Site,
    Unit,
)


class LoopProgress:
    """A loop on one core. The scalar unit issues iterations some way ahead of their completion."""

    def __init__(self, ops: list[Op], count: int) -> None:
        self.count, self.issued = count, 0
        self.ends: dict[Pipe, list[IterationEnd]] = {op.pipe: [] for op in ops} | {"scalar": []}
        self.sites = [Site(op) for op in ops]
        last_on_pipe = {site.op.pipe: site for site in self.sites}
        for pipe, site in last_on_pipe.items():
            site.ends = self.ends[pipe]

    @property
    def completed(self) -> int:
        """The simulated iterations that every pipe has finished."""
        return min(map(len, self.ends.values()))

    def end_time(self, iteration: int) -> float:
        return max(ends[iteration].time for ends in self.ends.values())

    def longest_pipe_time(self, iterations: int) -> float:
        """The most that any one pipe took over the last so many completed iterations."""
        last = self.completed - 1
        return max(ends[last].time - ends[last - iterations].time for ends in self.ends.values())


class Rendezvous:
    """A SyncAll: everyone leaves a fixed time after the last arrival."""

    def __init__(self, simulation: Simulation, expected: int) -> None:
        self.simulation, self._expected = simulation, expected
        self._arrivals: list[float] = []
        self._released = simulation.env.event()

    def arrive(self, now: float) -> simpy.Event:
        released = self._released
        self._arrivals.append(now)
        if len(self._arrivals) == self._expected:
            released.succeed(max(self._arrivals) + self.simulation.chip.sync_all_cycles)
            self._arrivals, self._released = [], self.simulation.env.event()
        return released


class ScalarUnit(Unit):
    def __init__(self, simulation: Simulation, group: CoreGroup, start: float, rendezvous: Rendezvous) -> None:
        super().__init__("scalar", simulation, group, start)
        self._rendezvous = rendezvous
        self._queued = {pipe: QueuedPipe(pipe, simulation, group, start) for pipe in PIPES[1:]}
        self.peers = {"scalar": self, **self._queued}
        self.loop: LoopProgress | None = None
        for pipe in self._queued.values():
            pipe.peers = self.peers
            simulation.env.process(pipe.run())

    def run(self, ops: list[tuple[Loop | None, list[Op]]], after_iteration: Callable[["ScalarUnit"], None]) -> Process:
        for loop, body in ops:
            if loop is None:
                yield from self._issue([Site(op) for op in body])
                continue
            self.loop = running = LoopProgress(body, loop.count)
            while running.issued < running.count:
                running.issued += 1
                yield from self._issue(running.sites)
                running.ends["scalar"].append(IterationEnd(self.clock, tuple(self.counters)))
                after_iteration(self)
            self.loop = None
        yield from self._drain()

    def _issue(self, sites: list[Site]) -> Process:
        queued, counters = self._queued, self.counters
        for site in sites:
            op = site.op
            self.clock += op.issue_cycles
            counters[BUSY] += op.issue_cycles
            pipe = queued.get(op.pipe)
            if pipe is None:
                yield from self._execute(op)
                continue
            if not pipe.free_slots:
                yield self.sleep(pipe)
            if (free_since := pipe.free_slots.popleft()) > self.clock:
                self.clock = free_since
            pipe.queue.append((site, self.clock))
            if pipe.awaited is pipe.queue:
                pipe.wake()

    def _execute(self, op: Op) -> Process:
        start = self.clock
        if op.kind is WORK:
            self.clock += op.detail
            self.counters[BUSY] += op.detail
        elif op.kind is SET:
            self.set_flag(op.detail, start)
        elif op.kind is WAIT:
            if not self.raised[op.detail]:
                yield self.sleep(op.detail)
            self.clock = self.lower_flag(op.detail, start)
        elif op.kind is SIGNAL:
            op.detail.succeed(start)
        elif op.kind is POLL:
            self.clock = max(start, (yield op.detail))
        else:
            yield from self._drain()
            if op.kind is not BARRIER:
                self.clock = yield self._rendezvous.arrive(self.clock)
        self.record(op, start, self.clock, start)

    def _drain(self) -> Process:
        for pipe in self._queued.values():
            while pipe.queue:
                yield self.sleep(pipe)
            self.clock = max(self.clock, pipe.clock, pipe.done)
