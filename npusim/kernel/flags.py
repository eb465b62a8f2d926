"""Adds the flags and barriers that a block's instructions need, from the bytes that they touch.

Each pair of instructions that touch the same bytes, one of them writing, must run in order. A vector clock for
each pipe tells which of those pairs earlier waits already order. Each of the others gets a flag: the set goes right
after the producer and the wait right before the consumer, so that the pipes overlap as far as they can.
"""

from collections import defaultdict, deque
from collections.abc import Iterator, Sequence
from functools import lru_cache

from msgspec import structs

from npusim.chips import Chip
from npusim.errors import Location
from npusim.isa import PIPES, Barrier, Copy, Flag, Instruction, Pipe, RawLoad, RawStore, SetFlag, SyncAll, WaitFlag
from npusim.isa.instruction import SELF_ORDERED
from npusim.program.conflicts import Conflict, Touch, conflicts, kind_of, space_of

Clock = tuple[int, ...]  # for each of PIPES, the position up to which its work is known to be complete
Placement = list[int | Instruction]  # the positions of a block's instructions, with flags and barriers among them
_PIPE_INDEX = {pipe: index for index, pipe in enumerate(PIPES)}


@lru_cache(maxsize=4096)
def flag_instruction(kind: type[SetFlag | WaitFlag], flag: Flag, where: Location | None) -> SetFlag | WaitFlag:
    """Most of a kernel's instructions are the same few flags, so each is made once."""
    return kind(flag, where=where)


class FlagPlacer:
    """Places the flags of one launch. A block that is like the one before it takes that one's placement."""

    def __init__(self, chip: Chip) -> None:
        self._chip = chip
        self._last: dict[bool, tuple[Sequence[Instruction], Placement]] = {}

    def with_flags(self, instructions: Sequence[Instruction], only_scalar: bool = False) -> list[Instruction]:
        """`only_scalar` adds just what the C++ compiler does: the flags to and from the scalar unit."""
        earlier, placement = self._last.get(only_scalar, ((), []))
        if not _is_shifted(earlier, instructions):
            placement = _placed(instructions, self._chip, only_scalar)
            self._last[only_scalar] = instructions, placement
        return [instructions[item] if isinstance(item, int) else item for item in placement]


def _is_shifted(earlier: Sequence[Instruction], later: Sequence[Instruction]) -> bool:
    """Whether the two differ only in that the accesses to each tensor are all moved by one distance."""
    if len(earlier) != len(later):
        return False
    shifts: dict[str, int] = {}
    for old, new in zip(earlier, later, strict=True):
        if isinstance(old, Copy) and isinstance(new, Copy) and (loads := old.src.in_gm) != old.dst.in_gm:
            before, after = (old.src, new.src) if loads else (old.dst, new.dst)
            moved = before.moved(shifts.setdefault(before.memory.name, after.offset - before.offset))
            if new != (structs.replace(old, src=moved) if loads else structs.replace(old, dst=moved)):
                return False
        elif new != old:
            return False
        elif old.pipe != "vector":  # which cannot reach GM
            tensors = [space for space in map(space_of, old.accesses()) if space is not None]
            if any(shifts.setdefault(tensor, 0) for tensor in tensors):
                return False
    return True


def block_conflicts(instructions: Sequence[Instruction]) -> Iterator[Conflict[int]]:
    """The pairs of positions that must run in order."""
    spaces: dict[str | None, list[Touch[int]]] = defaultdict(list)
    for position, instruction in enumerate(instructions):
        pipe = instruction.pipe
        for access in instruction.accesses():
            if len(access.spans):
                kind, address = kind_of(instruction, access), access.operand.address()
                spaces[space_of(access)].append(Touch(position, pipe, kind, access, address))
    for touches in spaces.values():
        yield from conflicts(touches)


def _placed(instructions: Sequence[Instruction], chip: Chip, only_scalar: bool) -> Placement:
    producers: dict[int, set[int]] = defaultdict(set)
    for earlier, later, _, _ in block_conflicts(instructions):
        is_raw = any(isinstance(instructions[each.who], RawLoad | RawStore) for each in (earlier, later))
        if not only_scalar or ("scalar" in (earlier.lane, later.lane) and not is_raw):
            producers[later.who].add(earlier.who)
    pipes = [instruction.pipe for instruction in instructions]
    waits = _not_implied(instructions, pipes, producers)
    consumers: dict[int, list[Pipe]] = defaultdict(list)
    for position, sources in waits.items():
        for source in sources:
            consumers[source].append(pipes[position])

    writer = _Writer(chip, {each.flag for each in instructions if isinstance(each, (SetFlag, WaitFlag))})
    for position, instruction in enumerate(instructions):
        for source in waits.get(position, ()):
            writer.wait(pipes[source], pipes[position], instruction.where)
        writer.written.append(position)
        for target in consumers.get(position, ()):
            writer.set(pipes[position], target, instruction.where)
    return writer.written


def _not_implied(
    instructions: Sequence[Instruction], pipes: Sequence[Pipe], producers: dict[int, set[int]]
) -> dict[int, list[int]]:
    """For each consumer, the producers that no earlier wait already covers."""
    known: dict[Pipe, Clock] = dict.fromkeys(PIPES, (-1,) * len(PIPES))
    clocks: list[Clock] = []
    waits: dict[int, list[int]] = defaultdict(list)
    for position, instruction in enumerate(instructions):
        pipe = pipes[position]
        if isinstance(instruction, SyncAll) or (isinstance(instruction, Barrier) and instruction.on is None):
            known = dict.fromkeys(PIPES, (position,) * len(PIPES))
        for source in sorted(producers.get(position, ()), reverse=True):
            other = _PIPE_INDEX[pipes[source]]
            if known[pipe][other] < source and not (pipes[source] == pipe and pipe in SELF_ORDERED):
                waits[position].append(source)
                clock = list(map(max, known[pipe], clocks[source]))
                clock[other] = source
                known[pipe] = tuple(clock)
        clocks.append(known[pipe])
    return waits


class _Writer:
    """Hands out the ids that the kernel's own flags leave. Between two pipes, waits come in the order of the sets."""

    def __init__(self, chip: Chip, used: set[Flag]) -> None:
        self.written: Placement = []
        pairs = [(source, target) for source in PIPES for target in PIPES if source != target]
        flags = {pair: [Flag(*pair, number) for number in range(chip.event_ids)] for pair in pairs}
        self._free = {pair: deque(flag for flag in flags[pair] if flag not in used) for pair in pairs}
        self._raised: dict[tuple[Pipe, Pipe], deque[Flag]] = {pair: deque() for pair in pairs}
        self._postponed: dict[tuple[Pipe, Pipe], deque[Location | None]] = {pair: deque() for pair in pairs}

    def set(self, source: Pipe, target: Pipe, where: Location | None) -> None:
        pair = source, target
        if source == target:
            return
        if self._free[pair]:
            flag = self._free[pair].popleft()
            self._raised[pair].append(flag)
            self.written.append(flag_instruction(SetFlag, flag, where))
        else:
            self._postponed[pair].append(where)

    def wait(self, source: Pipe, target: Pipe, where: Location | None) -> None:
        pair = source, target
        if source == target:
            self.written.append(Barrier(source, where=where))
        elif not self._raised[pair]:  # the kernel's own flags take every id
            self.written.append(Barrier(where=where))
        else:
            flag = self._raised[pair].popleft()
            self._free[pair].append(flag)
            self.written.append(flag_instruction(WaitFlag, flag, where))
            if self._postponed[pair]:
                self.set(source, target, self._postponed[pair].popleft())
