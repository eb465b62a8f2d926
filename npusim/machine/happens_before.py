"""What the flags and barriers of one block order, and whether they can hang it.

The scalar unit issues everything, so whatever it has waited for precedes all that it issues later. So do its loads,
since the program has each value before it goes on. Its stores do not: another pipe needs a flag to see them.
"""

from collections import deque
from collections.abc import Callable
from typing import Any, NamedTuple

from npusim.chips import Chip
from npusim.errors import Finding
from npusim.isa import PIPES, Barrier, Flag, GetValue, Instruction, Pipe, SetFlag, SyncAll, WaitFlag, WaitForStore
from npusim.isa.operands import Iterations
from npusim.program import Body, unrolled

# For each pipe, the position up to which its instructions are known to be complete.
Clock = tuple[int, ...]
PIPE_INDEX = {pipe: index for index, pipe in enumerate(PIPES)}
SCALAR = PIPE_INDEX["scalar"]


class Event(NamedTuple):
    """One run of an instruction. `epoch` counts the SyncAlls before it."""

    block: int
    epoch: int
    position: int
    instruction: Instruction
    iterations: Iterations
    pipe: int
    clock: Clock

    def knowing(self, clock: Clock) -> "Event":
        return Event(*self[:-1], clock)

    def follows(self, earlier: "Event") -> bool:
        if self.block != earlier.block:
            return self.epoch > earlier.epoch
        if self.clock[earlier.pipe] >= earlier.position:
            return True
        is_in_order = earlier.pipe == SCALAR and (self.pipe == SCALAR or isinstance(earlier.instruction, GetValue))
        return is_in_order and earlier.position <= self.position


def _latest(one: Clock, other: Clock) -> Clock:
    (a, b, c, d), (e, f, g, h) = one, other  # written out, as it runs for every instruction
    return a if a > e else e, b if b > f else f, c if c > g else g, d if d > h else h


def _completing(clock: Clock, pipe: int, position: int) -> Clock:
    return *clock[:pipe], position, *clock[pipe + 1 :]


class BlockOrder:
    """Plays a block's pipes as far as each can go. `events` then holds its work in program order."""

    def __init__(self, block: int, body: Body, chip: Chip, note: Callable[[Finding], object]) -> None:
        self.events: list[Event] = []
        self.syncs: list[SyncAll] = []
        self.waits: list[tuple[Event, WaitForStore]] = []
        self.hangs = False
        self._block, self._note = block, note
        self._clocks: dict[Pipe, Clock] = dict.fromkeys(PIPES, (-1,) * len(PIPES))
        self._queues: dict[Pipe, deque[Event]] = {pipe: deque() for pipe in PIPES}
        self._raised: dict[Flag, Event] = {}
        self._lost_set: Instruction | None = None
        for position, (instruction, iterations) in enumerate(unrolled(body)):
            self._issue(position, instruction, iterations, chip.queue_depth)
            if self.hangs:
                return
        self._finish()

    def _issue(self, position: int, instruction: Instruction, iterations: Iterations, depth: int) -> None:
        pipe = instruction.pipe
        if isinstance(instruction, SyncAll) or (isinstance(instruction, Barrier) and instruction.on is None):
            return self._drain_all(position, instruction)
        queue = self._queues[pipe]
        clock = self._clocks["scalar"]
        queue.append(Event(self._block, len(self.syncs), position, instruction, iterations, PIPE_INDEX[pipe], clock))
        self._advance(pipe)
        if self._queues["scalar"] or len(queue) > depth:
            self._hang()

    def _advance(self, pipe: Pipe) -> None:
        queue = self._queues[pipe]
        while queue:
            event = queue[0]
            instruction = event.instruction
            clock = _latest(self._clocks[pipe], event.clock)
            if isinstance(instruction, WaitFlag):
                if instruction.flag not in self._raised:
                    return
                clock = _latest(clock, self._raised.pop(instruction.flag).clock)
            queue.popleft()
            complete = _completing(clock, event.pipe, event.position)
            self._clocks[pipe] = complete if pipe == "vector" or isinstance(instruction, Barrier) else clock
            if isinstance(instruction, SetFlag):
                self._raise(instruction, event.knowing(complete))
            elif isinstance(instruction, WaitForStore):
                self.waits.append((event, instruction))
            elif not isinstance(instruction, WaitFlag):
                self.events.append(event.knowing(clock))

    def _raise(self, instruction: SetFlag, event: Event) -> None:
        flag = instruction.flag
        if flag in self._raised:
            self._lost_set = instruction
            problem = "Flag {event} {id} is set while it is still raised. A flag is a single bit, so this set is lost."
            advice = "Wait for it first, or use another id."
            blamed = instruction, self._raised[flag].instruction
            self._found("unpaired-flag", problem, *blamed, advice=advice, event=flag.event, id=flag.id)
        else:
            self._raised[flag] = event
            self._advance(flag.target)

    def _drain_all(self, position: int, instruction: Instruction) -> None:
        if any(self._queues.values()):
            return self._hang()
        if self._lost_set:
            self.hangs = True
            problem = "This barrier on all pipes hangs, because a flag was set twice before it."
            self._found("deadlock", problem, instruction, self._lost_set, advice="Wait after each set.")
        self._clocks["scalar"] = (position,) * len(PIPES)
        if isinstance(instruction, SyncAll):
            self.syncs.append(instruction)

    def _hang(self) -> None:
        self.hangs = True
        wait = min((queue[0] for queue in self._queues.values() if queue), key=lambda event: event.position).instruction
        assert isinstance(wait, WaitFlag)
        flag = wait.flag
        problem = "The {pipe} pipe waits forever for flag {event} {id}, which nothing can set by then."
        advice = "Put {set_flag_id} before this wait."
        facts: dict[str, Any] = {"pipe": flag.target, "event": flag.event, "id": flag.id}
        if others := [other.id for other in self._raised if other.event == flag.event]:
            advice += " Flag {event} {raised_id} is raised: is the id wrong?"
            facts["raised_id"] = others[0]
        self._found("deadlock", problem, wait, advice=advice, **facts)

    def _finish(self) -> None:
        if any(self._queues.values()):
            return self._hang()
        self.events.sort(key=lambda event: event.position)
        for flag, event in self._raised.items():
            problem = (
                "Flag {event} {id} is still raised when the kernel ends, and would release the next kernel's wait."
            )
            advice = "Add {wait_flag_id}."
            self._found("unpaired-flag", problem, event.instruction, advice=advice, event=flag.event, id=flag.id)

    def _found(self, kind: str, problem: str, *instructions: Instruction, **details: Any) -> None:
        self._note(Finding.of(kind, problem, *(each.where for each in instructions), core=self._block, **details))
