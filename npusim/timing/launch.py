"""Times one launch: a program, a chip and an L2 state in; a time and a new L2 state out."""

from collections import Counter
from dataclasses import dataclass, field

import simpy

from npusim.chips import Chip
from npusim.isa import PIPES, Copy, Pipe, ScalarWork
from npusim.program import Body, Loop, Program, written_out
from npusim.timing.core import Rendezvous, ScalarUnit
from npusim.timing.groups import Crew, crews_of
from npusim.timing.l2 import L2
from npusim.timing.memory import MemorySystem
from npusim.timing.pipes import BUSY, HELD_UP, WAITING_FOR, Op, Process, Shared, Span
from npusim.timing.steady_state import Skip, SteadyState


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
    crews: dict[int, int] = field(default_factory=dict)  # each simulated block, and how many it stands for
    skips: list[Skip] = field(default_factory=list)
    spans: list[Span] = field(default_factory=list)  # only if recorded
    warmth: float = 0.0  # from 0 to 1: how far the inputs were taken to be in L2


def time_launch(program: Program, chip: Chip, l2: L2, *, shortcuts: bool = True, record: bool = False) -> Timing:
    """`l2` is left as the launch leaves it. The program must not deadlock."""
    cache = l2.begin_launch(*_footprint(program))
    if not program.blocks:
        return Timing(0.0, "launch", cache)
    if program.engine == "aicpu":
        cycles = sum(instruction.cycles(chip) for instruction, _ in written_out(program.groups[0].body))
        return Timing(cycles, "launch" if cycles < 2 * chip.cycles_of(1000 * chip.aicpu_launch_us) else "scalar", cache)
    launch = _Launch(program, chip, l2, shortcuts, record)
    launch.shared.env.run()
    l2.pools = tuple(pool for crew in launch.crews if crew.size > 1 for pool in crew.pools())
    return launch.timing(cache)


def start_cycles(chip: Chip, block: float, blocks: int) -> float:
    """When a block can start. Part of an early block's head start is lost while the other cores are set up."""

    def dispatched(index: float) -> float:
        """Past the chip's cores the dispatcher keeps its mean pace."""
        return chip.core_launch_ns * min(index, chip.cores) ** chip.launch_exponent * max(1.0, index / chip.cores)

    head_start = max(0.0, dispatched(min(blocks, chip.cores) - 1) - dispatched(block))
    return chip.cycles_of(chip.launch_ns + dispatched(block) + (1 - chip.launch_stagger) * head_start)


def _footprint(program: Program) -> tuple[dict[str, int], int]:
    """The distinct bytes read of each tensor, and written in all."""
    moved: dict[bool, Counter[str]] = {False: Counter(), True: Counter()}
    for group in program.groups:
        for copy, count in written_out(group.body):
            if isinstance(copy, Copy) and copy.pipe != "vector":
                gm, size = copy.dst if copy.dst.in_gm else copy.src, copy.burst_bytes * copy.issued_bursts
                counter, name = moved[copy.dst.in_gm], gm.memory.name
                counter[name] = min(gm.memory.nbytes, counter[name] + size * count * len(group.blocks))
    return moved[False], moved[True].total()


class _Launch:
    def __init__(self, program: Program, chip: Chip, l2: L2, shortcuts: bool, record: bool) -> None:
        self.program, self.chip = program, chip
        self.shared = Shared(chip, MemorySystem(chip, l2), record)
        self.steady = SteadyState(self.shared)
        self._shortcuts = shortcuts
        self.crews = crews_of(program, chip, shortcuts)
        if len(self.crews) < program.blocks and any(l2.holds_part_of(t.name, t.nbytes) for t in program.tensors):
            self.crews = crews_of(program, chip, False)  # cores differ in what they find there
        self._cores = simpy.Resource(self.shared.env, chip.cores)
        self._rendezvous = Rendezvous(self.shared, len(self.crews))
        self._ops: dict[int, list[tuple[Loop | None, list[Op]]]] = {}
        self._finished: list[tuple[ScalarUnit, float]] = []  # each with its time
        self._unstarted = len(self.crews)
        for crew in self.crews:
            self.shared.env.process(self._run_block(crew))

    def _ops_of(self, body: Body) -> list[tuple[Loop | None, list[Op]]]:
        """Each loop with its ops, and each run of ops between loops."""
        if id(body) not in self._ops:
            ops = self._ops[id(body)] = []
            for item in body:
                if isinstance(item, Loop):
                    ops.append((item, [Op.of(instruction, self.chip) for instruction in item.body]))
                elif ops and ops[-1][0] is None:
                    ops[-1][1].append(Op.of(item, self.chip))
                else:
                    ops.append((None, [Op.of(item, self.chip)]))
        return self._ops[id(body)]

    def _run_block(self, crew: Crew) -> Process:
        chip, shared, env = self.chip, self.shared, self.shared.env
        yield env.timeout(start_cycles(chip, crew.start_slot, self.program.blocks))
        self._unstarted -= 1
        with self._cores.request() as free_core:
            yield free_core
            core = ScalarUnit(shared, crew, env.now + chip.kernel_start_cycles, self._rendezvous)
            self.steady.running.append(core)
            yield from core.run(self._ops_of(crew.body), self._after_turn)
            yield env.timeout(max(0.0, core.clock - env.now))
            self.steady.running.remove(core)
            self._finished.append((core, env.now + shared.skipped))

    def _after_turn(self, core: ScalarUnit) -> None:
        if self._shortcuts and not self._unstarted:
            self.steady.after_turn(core)

    def timing(self, cache: str) -> Timing:
        assert len(self._finished) == len(self.crews), "a deadlock reached the timing model"
        chip, memory, blocks = self.chip, self.shared.memory, self.program.blocks
        cores = min(blocks, chip.cores)

        def mean(pipe: Pipe, tally: int) -> float:
            return sum(core.peers[pipe].tallies[tally] * core.crew.size for core, _ in self._finished) / cores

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
        demands["launch"] = start_cycles(chip, blocks - 1, blocks) + chip.kernel_start_cycles + set_up
        return Timing(
            cycles=max(memory.last_done + self.shared.skipped, *(stop for _, stop in self._finished)),
            bottleneck=max(demands, key=demands.__getitem__),
            cache=cache,
            busy=busy,
            stalls=stalls,
            demands=demands,
            memory_bytes=memory.memory_channel.moved,
            l2_bytes=memory.l2_channel.moved,
            crews={crew.first: crew.size for crew in self.crews},
            skips=self.steady.skips,
            spans=self.shared.spans or [],
            warmth=memory.l2.warmth,
        )
