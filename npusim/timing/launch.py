"""Times one launch: a program, a chip and an L2 state in; a time and a new L2 state out."""

import gc
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import lru_cache

import simpy

from npusim.chips import Chip
from npusim.isa import PIPES, Copy, Pipe, ScalarWork, Tensor
from npusim.program import Body, Loop, Program, written_out
from npusim.program.loops import without_nesting
from npusim.timing.groups import CoreGroup, core_groups
from npusim.timing.l2 import L2, History
from npusim.timing.memory import MemorySystem
from npusim.timing.pipes import BUSY, HELD_UP, WAITING_FOR, Op, Process, Simulation, Span
from npusim.timing.polling import AwaitedStores
from npusim.timing.scalar_unit import Rendezvous, ScalarUnit
from npusim.timing.steady_state import Skip, SteadyState

_LONGEST_REMEMBERED = 512  # instructions and loops
_IDLE, _SATURATED, _NOTABLE_WAIT = 0.4, 0.975, 0.002  # shares of the time after the launch


@dataclass(frozen=True)
class Timing:
    """All times are in cycles. Those of pipes are means per core."""

    cycles: float
    bottleneck: str
    cache: str  # the L2 state that was assumed
    busy: dict[Pipe, float] = field(default_factory=lambda: dict.fromkeys(PIPES, 0.0))
    stalls: dict[Pipe, dict[str, float]] = field(default_factory=dict)  # on each pipe's flags, and on `memory`
    demands: dict[str, float] = field(default_factory=dict)  # what each possible bottleneck needs by itself
    memory_bytes: float = 0.0  # fetched and written back
    l2_bytes: float = 0.0
    core_groups: dict[int, int] = field(default_factory=dict)  # each simulated block, and how many it stands for
    skips: list[Skip] = field(default_factory=list)
    spans: list[Span] = field(default_factory=list)  # only if recorded
    warmth: float = 0.0  # from 0 to 1: how far the inputs were taken to be in L2
    icache: str = "cold"  # the state of the instruction cache
    memory_limit: str = ""  # the busier shared bandwidth, `L2` or `main memory`; empty if nothing was copied

    @property
    def crews(self) -> dict[int, int]:
        """The first release's name for `core_groups`."""
        return self.core_groups


def time_launch(
    program: Program, chip: Chip, l2: L2, shortcuts: bool = True, record: bool = False, *, icache: str = "cold"
) -> tuple[Timing, L2]:
    """The time, and L2 as the launch leaves it. `shortcuts` allows the fast paths. The program must not deadlock."""
    if not l2.launches and sum(len(group.body) for group in program.groups) <= _LONGEST_REMEMBERED:
        return _first_launch(program, chip, l2.state, icache, shortcuts, record)
    return _simulate(program, chip, l2, icache, shortcuts, record)


@lru_cache(maxsize=256)
def _first_launch(
    program: Program, chip: Chip, state: str, icache: str, fast_paths: bool, record: bool
) -> tuple[Timing, L2]:
    """Equal launches are timed once: a checkpoint casts many tensors of one shape, each on a device of its own."""
    return _simulate(program, chip, L2(chip, state), icache, fast_paths, record)


def _simulate(
    program: Program, chip: Chip, before: L2, icache: str, fast_paths: bool, record: bool, may_group: bool = True
) -> tuple[Timing, L2]:
    l2, (read, written) = before.copy(), _footprint(program)
    cache = l2.begin_launch(program.place_of, read, written)
    if not program.blocks:
        return Timing(0.0, "launch", cache), l2
    if program.engine == "aicpu":
        cycles = sum(instruction.cycles(chip) for instruction, _ in written_out(program.groups[0].body))
        bottleneck = "launch" if cycles < 2 * chip.cycles_of(1000 * chip.aicpu_launch_us) else "scalar"
        return Timing(cycles, bottleneck, cache), l2
    history = before.since_grouping
    if history and l2.evicts_from(history, sum(read.values()) + sum(written.values())) and _reuses(program, l2):
        return _simulate(program, chip, _without_groups(history, chip), icache, fast_paths, record, may_group)
    with _without_collection():
        timing = _Run(program, chip, l2, icache, fast_paths, record, may_group).finish(cache)
    is_grouped = len(timing.core_groups) < program.blocks
    if is_grouped and _turns_matter(timing):
        return _simulate(program, chip, before, icache, fast_paths, record, may_group=False)
    if history or is_grouped:
        l2.since_grouping = (history or History(before)).after(program, icache)
    return timing, l2


def _reuses(program: Program, l2: L2) -> bool:
    return any(l2.holds_part_of(tensor.name, tensor.nbytes) for tensor in program.tensors)


def _without_groups(history: History, chip: Chip) -> L2:
    """L2 as those launches leave it when each core is simulated, and so with the right bytes evicted."""
    l2 = history.start
    for program, icache in history.launches:
        _, l2 = _simulate(program, chip, l2, icache, fast_paths=True, record=False, may_group=False)
    return l2


def _turns_matter(timing: Timing) -> bool:
    """Whether cores queue for bandwidth that is neither idle nor saturated.

    The wait then depends on how their requests interleave, and a group's requests all arrive together.
    """
    working = timing.cycles - timing.demands["launch"]
    held_up = max(stalls["memory"] for stalls in timing.stalls.values())
    return held_up > _NOTABLE_WAIT * working and _IDLE * working < timing.demands["memory"] < _SATURATED * working


@contextmanager
def _without_collection() -> Iterator[None]:
    """A run's objects all die at its end. Collecting before then only ages them, which cost a third of the time."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


def start_cycles(chip: Chip, block: float, blocks: int, icache: str = "cold") -> float:
    """When a block can start.

    It keeps the share `launch_stagger` of its head start over the last block. The rest is a wait that all cores have in
    common. Where that is for the kernel's code, which they all miss at once, a warm instruction cache saves it.
    """

    def dispatched(index: float) -> float:
        """Past the chip's cores the dispatcher keeps its mean pace."""
        return chip.core_launch_ns * min(index, chip.cores) ** chip.launch_exponent * max(1.0, index / chip.cores)

    own, last = dispatched(block), dispatched(min(blocks, chip.cores) - 1)
    common = (1 - chip.launch_stagger) * max(own, last)
    if icache == "warm":
        common *= 1 - chip.icache_launch_share
    return chip.cycles_of(chip.launch_ns + chip.launch_stagger * own + common)


def _footprint(program: Program) -> tuple[dict[Tensor, int], dict[Tensor, int]]:
    """The distinct bytes read of each tensor, and those written."""
    moved: dict[bool, Counter[Tensor]] = {False: Counter(), True: Counter()}
    for group in program.groups:
        for copy, count in written_out(group.body):
            if isinstance(copy, Copy) and copy.pipe != "vector":
                gm, size = copy.dst if copy.dst.in_gm else copy.src, copy.burst_bytes * copy.issued_bursts
                assert isinstance(gm.memory, Tensor)
                counter, tensor = moved[copy.dst.in_gm], gm.memory
                counter[tensor] = min(tensor.nbytes, counter[tensor] + size * count * len(group.blocks))
    return moved[False], moved[True]


class _Run:
    def __init__(
        self, program: Program, chip: Chip, l2: L2, icache: str, fast_paths: bool, record: bool, may_group: bool
    ) -> None:
        self.program, self.chip, self._icache = program, chip, icache
        saved = chip.icache_start_cycles if icache == "warm" else 0.0
        self._kernel_start = max(0.0, chip.kernel_start_cycles - saved)
        self.simulation = Simulation(chip, MemorySystem(chip, l2), record)
        self.steady = SteadyState(self.simulation)
        self._awaited = AwaitedStores(program, chip, self.simulation.env)
        self._fast_paths = fast_paths = fast_paths and not self._awaited.events
        self.groups = core_groups(program, chip, fast_paths and may_group)
        if len(self.groups) < program.blocks and _reuses(program, l2):
            self.groups = core_groups(program, chip, False)  # cores differ in what they find there
        self._cores = simpy.Resource(self.simulation.env, chip.cores)
        self._rendezvous = Rendezvous(self.simulation, len(self.groups))
        self._ops: dict[int, list[tuple[Loop | None, list[Op]]]] = {}
        self._finished: list[tuple[ScalarUnit, float]] = []  # each with its time
        self._unstarted = len(self.groups)
        for group in self.groups:
            self.simulation.env.process(self._run_block(group))

    def _ops_of(self, block: int, body: Body) -> list[tuple[Loop | None, list[Op]]]:
        """Each loop with its ops, and each run of ops between loops."""
        if self._awaited.events:
            return [(None, self._awaited.ops_of(block, body))]
        if id(body) not in self._ops:
            ops = self._ops[id(body)] = []
            for item in without_nesting(body):
                if isinstance(item, Loop):
                    ops.append((item, [Op.of(each, self.chip) for each, _ in written_out(item.body)]))
                elif ops and ops[-1][0] is None:
                    ops[-1][1].append(Op.of(item, self.chip))
                else:
                    ops.append((None, [Op.of(item, self.chip)]))
        return self._ops[id(body)]

    def _run_block(self, group: CoreGroup) -> Process:
        chip, simulation, env = self.chip, self.simulation, self.simulation.env
        yield env.timeout(start_cycles(chip, group.middle, self.program.blocks, self._icache))
        self._unstarted -= 1
        with self._cores.request() as free_core:
            yield free_core
            core = ScalarUnit(simulation, group, env.now + self._kernel_start, self._rendezvous)
            self.steady.running.append(core)
            yield from core.run(self._ops_of(group.first, group.body), self._after_iteration)
            yield env.timeout(max(0.0, core.clock - env.now))
            self.steady.running.remove(core)
            self._finished.append((core, env.now + simulation.skipped))

    def _after_iteration(self, core: ScalarUnit) -> None:
        if self._fast_paths and not self._unstarted:
            self.steady.after_iteration(core)

    def finish(self, cache: str) -> Timing:
        self.simulation.env.run()
        grouped = (group for group in self.groups if group.size > 1)
        self.simulation.memory.l2.group_slices = tuple(each for group in grouped for each in group.slices_in_l2())
        return self._timing(cache)

    def _timing(self, cache: str) -> Timing:
        assert len(self._finished) == len(self.groups), "a deadlock reached the timing model"
        chip, memory, blocks = self.chip, self.simulation.memory, self.program.blocks
        cores = min(blocks, chip.cores)

        def mean(pipe: Pipe, counter: int) -> float:
            units = (core.peers[pipe] for core, _ in self._finished)
            total = sum((unit.counters[counter] + unit.skipped_counters[counter]) * unit.group.size for unit in units)
            return total / cores

        busy = {pipe: mean(pipe, BUSY) for pipe in PIPES}
        stalls: dict[Pipe, dict[str, float]] = {
            pipe: {"memory": mean(pipe, HELD_UP)}
            | {other: mean(pipe, i) for other, i in WAITING_FOR.items() if other != pipe}
            for pipe in PIPES
        }
        first = self.program.groups[0].body[:1]
        set_up = sum(item.duration for item in first if isinstance(item, ScalarWork))
        demands: dict[str, float] = {pipe: busy[pipe] - stalls[pipe]["memory"] for pipe in PIPES}
        demands["scalar"] -= set_up
        demands["memory"] = max(channel.busy for channel in memory.channels)
        demands["launch"] = start_cycles(chip, blocks - 1, blocks, self._icache) + self._kernel_start + set_up
        return Timing(
            cycles=max(memory.last_done + self.simulation.skipped, *(stop for _, stop in self._finished)),
            bottleneck=max(demands, key=demands.__getitem__),
            cache=cache,
            busy=busy,
            stalls=stalls,
            demands=demands,
            memory_bytes=memory.memory_channel.moved,
            l2_bytes=memory.l2_channel.moved,
            core_groups={group.first: group.size for group in self.groups},
            skips=self.steady.skips,
            spans=self.simulation.spans or [],
            warmth=memory.l2.warmth,
            icache=self._icache,
            memory_limit=memory.limit,
        )
