"""Adds the flags and barriers that a block's instructions need, from the bytes that they touch."""

from collections import defaultdict, deque
from collections.abc import Iterator, Sequence

from npusim.chips import Chip
from npusim.isa import PIPES, Barrier, Flag, Instruction, Pipe, SetFlag, SyncAll, WaitFlag
from npusim.isa.instruction import SELF_ORDERED
from npusim.program.conflicts import Conflict, Touch, conflicts, kind_of, space_of

Clock = dict[Pipe, int]  # for each pipe, the position up to which its work is known to be complete


def block_conflicts(instructions: Sequence[Instruction]) -> Iterator[Conflict[int]]:
    """The pairs of positions that must run in order."""
    spaces: dict[str | None, list[Touch[int]]] = defaultdict(list)
    for position, instruction in enumerate(instructions):
        for access in instruction.accesses():
            if len(access.spans):
                kind, address = kind_of(instruction, access), access.operand.address()
                spaces[space_of(access)].append(Touch(position, instruction.pipe, kind, access, address))
    for touches in spaces.values():
        yield from conflicts(touches)


def with_flags(instructions: Sequence[Instruction], chip: Chip, only_scalar: bool = False) -> list[Instruction]:
    """Each set goes right after its producer and each wait right before its consumer, so that pipes overlap.

    `only_scalar` adds just what the C++ compiler does: the flags to and from the scalar unit.
    """
    producers: dict[int, set[int]] = defaultdict(set)
    for earlier, later, *_ in block_conflicts(instructions):
        if not only_scalar or "scalar" in (earlier.lane, later.lane):
            producers[later.who].add(earlier.who)
    waits = _not_implied(instructions, producers)
    consumers: dict[int, list[Pipe]] = defaultdict(list)
    for position, sources in waits.items():
        for source in sources:
            consumers[source].append(instructions[position].pipe)

    writer = _Writer(chip, {each.flag for each in instructions if isinstance(each, SetFlag | WaitFlag)})
    for position, instruction in enumerate(instructions):
        for source in waits.get(position, ()):
            writer.wait(instructions[source].pipe, instruction)
        writer.written.append(instruction)
        for pipe in consumers.get(position, ()):
            writer.set(instruction, pipe)
    return writer.written


def _not_implied(instructions: Sequence[Instruction], producers: dict[int, set[int]]) -> dict[int, list[int]]:
    """For each consumer, the producers that no earlier wait already covers."""
    known: dict[Pipe, Clock] = {pipe: dict.fromkeys(PIPES, -1) for pipe in PIPES}
    clocks: list[Clock] = []
    waits: dict[int, list[int]] = defaultdict(list)
    for position, instruction in enumerate(instructions):
        pipe = instruction.pipe
        if isinstance(instruction, SyncAll) or (isinstance(instruction, Barrier) and instruction.on is None):
            known = {each: dict.fromkeys(PIPES, position) for each in PIPES}
        for source in sorted(producers.get(position, ()), reverse=True):
            clock, other = known[pipe], instructions[source].pipe
            if clock[other] < source and not (other == pipe and pipe in SELF_ORDERED):
                waits[position].append(source)
                known[pipe] = {each: max(clock[each], clocks[source][each]) for each in PIPES} | {other: source}
        clocks.append(known[pipe])
    return waits


class _Writer:
    """Hands out the ids that the kernel's own flags leave. Between two pipes, waits come in the order of the sets."""

    def __init__(self, chip: Chip, used: set[Flag]) -> None:
        self.written: list[Instruction] = []
        pairs = [(source, target) for source in PIPES for target in PIPES if source != target]
        flags = {pair: [Flag(*pair, number) for number in range(chip.event_ids)] for pair in pairs}
        self._free = {pair: deque(flag for flag in flags[pair] if flag not in used) for pair in pairs}
        self._raised: dict[tuple[Pipe, Pipe], deque[Flag]] = {pair: deque() for pair in pairs}
        self._postponed: dict[tuple[Pipe, Pipe], deque[Instruction]] = {pair: deque() for pair in pairs}

    def set(self, producer: Instruction, target: Pipe) -> None:
        pair = producer.pipe, target
        if producer.pipe == target:
            return
        if self._free[pair]:
            self._raised[pair].append(flag := self._free[pair].popleft())
            self.written.append(SetFlag(flag, where=producer.where))
        else:
            self._postponed[pair].append(producer)

    def wait(self, source: Pipe, consumer: Instruction) -> None:
        pair = source, consumer.pipe
        if source == consumer.pipe:
            self.written.append(Barrier(source, where=consumer.where))
        elif not self._raised[pair]:  # the kernel's own flags take every id
            self.written.append(Barrier(where=consumer.where))
        else:
            self._free[pair].append(flag := self._raised[pair].popleft())
            self.written.append(WaitFlag(flag, where=consumer.where))
            if self._postponed[pair]:
                self.set(self._postponed[pair].popleft(), consumer.pipe)
