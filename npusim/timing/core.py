"""The scalar unit of one core: it walks the program and feeds the three queues."""

from collections.abc import Callable

import simpy

from npusim.isa import PIPES, Pipe
from npusim.program import Loop
from npusim.timing.groups import Crew
from npusim.timing.pipes import BARRIER, BUSY, SET, WAIT, WORK, Lap, Op, Process, QueuedPipe, Shared, Site, Unit


class RunningLoop:
    def __init__(self, ops: list[Op], count: int) -> None:
        self.count, self.next_turn = count, 0
        self.laps: dict[Pipe, list[Lap]] = {op.pipe: [] for op in ops} | {"scalar": []}
        closing = {op.pipe: index for index, op in enumerate(ops)}
        self.sites = [Site(op, self.laps[op.pipe] if closing[op.pipe] == i else None) for i, op in enumerate(ops)]


class Rendezvous:
    """A SyncAll: everyone leaves a fixed time after the last arrival."""

    def __init__(self, shared: Shared, expected: int) -> None:
        self._shared, self._expected = shared, expected
        self._arrivals: list[float] = []
        self._released = shared.env.event()

    def arrive(self, now: float) -> simpy.Event:
        released = self._released
        self._arrivals.append(now)
        if len(self._arrivals) == self._expected:
            released.succeed(max(self._arrivals) + self._shared.chip.sync_all_cycles)
            self._arrivals, self._released = [], self._shared.env.event()
        return released


class ScalarUnit(Unit):
    def __init__(self, shared: Shared, crew: Crew, start: float, rendezvous: Rendezvous) -> None:
        super().__init__("scalar", shared, crew, start)
        self._rendezvous = rendezvous
        self._queued = {pipe: QueuedPipe(pipe, shared, crew, start) for pipe in PIPES[1:]}
        self.peers = {"scalar": self, **self._queued}
        self.loop: RunningLoop | None = None
        for pipe in self._queued.values():
            pipe.peers = self.peers
            shared.env.process(pipe.run())

    def run(self, ops: list[tuple[Loop | None, list[Op]]], each_turn: Callable[["ScalarUnit"], None]) -> Process:
        for loop, body in ops:
            if loop is None:
                yield from self._issue([Site(op) for op in body])
                continue
            self.loop = running = RunningLoop(body, loop.count)
            while running.next_turn < running.count:
                running.next_turn += 1
                yield from self._issue(running.sites)
                running.laps["scalar"].append((self.clock, *self.tallies))
                each_turn(self)
            self.loop = None
        yield from self._drain()

    def _issue(self, sites: list[Site]) -> Process:
        queued, tallies = self._queued, self.tallies
        for site in sites:
            op = site.op
            self.clock += op.issue_cycles
            tallies[BUSY] += op.issue_cycles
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
            self.tallies[BUSY] += op.detail
        elif op.kind is SET:
            self.set_flag(op.detail, start)
        elif op.kind is WAIT:
            if not self.raised[op.detail]:
                yield self.sleep(op.detail)
            self.clock = self.lower_flag(op.detail, start)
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
