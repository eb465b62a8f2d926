"""A queue of buffers between two pipes. Its calls are real flags."""

from collections import deque
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple, NoReturn

from npusim.errors import Location
from npusim.isa import Buffer
from npusim.kernel.block import Block
from npusim.kernel.events import EventIds
from npusim.kernel.layout import ub_position
from npusim.wording import CallName


class QueueEvents(NamedTuple):
    filled: str  # set by enque, and waited for by deque
    freed: str  # set by free, and waited for by alloc


EVENTS_BETWEEN = {
    ("GM", "VECIN"): QueueEvents("MTE2_V", "V_MTE2"),
    ("VECOUT", "GM"): QueueEvents("V_MTE3", "MTE3_V"),
    ("VECIN", "VECOUT"): QueueEvents("MTE2_MTE3", "MTE3_MTE2"),
    ("VECOUT", "VECIN"): QueueEvents("MTE2_MTE3", "MTE3_MTE2"),
}


def queue_ends(position: str) -> tuple[str, str]:
    """The source and destination of a TQue, which names only its position."""
    return ("GM", position) if position == "VECIN" else (ub_position(position), "GM")


@dataclass(slots=True)
class _Slot:
    buffer: Buffer
    state: Literal["free", "allocated", "enqueued"] = "free"
    raised: tuple[str, int] | None = None  # the event and id of the flag that its next user waits for
    since: Location | None = None


class Queue:
    """From the pipe that fills the position `src` to the one that drains `dst`. `depth` buffers can wait in it."""

    def __init__(self, block: Block, name: str, src: str, dst: str, depth: int, where: Location) -> None:
        self._block, self.name, self.depth = block, name, depth
        self.position = ub_position(dst if src == "GM" else src)
        self.events = EVENTS_BETWEEN.get((src, dst if dst == "GM" else ub_position(dst)))
        if self.events is None:
            problem = "The manual forbids a queue that stays in the vector unit, such as TQue(VECCALC)."
            block.report("portability", problem, where, advice="It orders nothing; use a TBuf.")
        self._slots: deque[_Slot] = deque()  # the next to be tried comes first
        self._waiting: deque[_Slot] = deque()

    def attach(self, ids: EventIds, buffers: list[Buffer]) -> None:
        self._ids = ids
        self._slots = deque(map(_Slot, buffers))
        self._waiting.clear()

    @property
    def buffers(self) -> list[Buffer]:
        """The next to be allocated comes first."""
        return [slot.buffer for slot in self._slots]

    @property
    def waiting(self) -> int:
        """How many buffers have been enqueued and not yet dequeued."""
        return len(self._waiting)

    @property
    def has_free_buffer(self) -> bool:
        return any(slot.state == "free" for slot in self._slots)

    def alloc(self, where: Location) -> Buffer:
        """The next free buffer, once its last reader is done."""
        slots = self._slots
        if not slots:
            self._refuse("{queue} has no buffers.", where, advice="Call {init_buffer} first.")
        for _ in range(len(slots)):
            slot = slots[0]
            slots.rotate(-1)
            if slot.state == "free":
                return self._take(slot, where)
        problem = "Every buffer of {queue} is in use ({buffers} in all), so {alloc_tensor} waits forever."
        advice = "Call {free_tensor} first, or give the queue more buffers."
        self._refuse(problem, where, slots[0].since, advice=advice, buffers=len(slots))

    def enque(self, buffer: Buffer, where: Location, events: QueueEvents | None = None) -> None:
        """`events` stand in for the queue's own."""
        if slot := self._allocated(buffer, "enque", where):
            if len(self._waiting) == self.depth > 0:
                problem, advice = "{queue} is full: its depth is {depth}.", "Call {deque} first, or raise the depth."
                self._report(problem, where, self._waiting[0].since, advice=advice, depth=self.depth)
            slot.state, slot.since = "enqueued", where
            if events := events or self.events:
                slot.raised = self._ids.signal(events.filled, where)
            self._waiting.append(slot)

    def deque(self, where: Location) -> Buffer:
        """The oldest buffer, once its producer is done."""
        if not self._waiting:
            self._refuse("{deque} finds {queue} empty.", where, advice="Call {enque} first.")
        return self._take(self._waiting.popleft(), where)

    def free(self, buffer: Buffer, where: Location) -> None:
        if slot := self._allocated(buffer, "free_tensor", where):
            slot.state, slot.since = "free", where
            if self.events:
                slot.raised = self._ids.signal(self.events.freed, where)

    def free_all_events(self, where: Location) -> None:
        """Waits for the flags that `free` left raised."""
        for slot in self._slots:
            if slot.state == "free":
                self._wait_for(slot, where)

    def _allocated(self, buffer: Buffer, call: str, where: Location) -> _Slot | None:
        for slot in self._slots:
            if slot.buffer == buffer:
                break
        else:
            problem, advice = "{call} gives {queue} a tensor of {buffer}.", "Give it to the queue that it came from."
            self._report(problem, where, advice=advice, call=CallName(call), buffer=buffer.name)
            return None
        if slot.state == "allocated":
            return slot
        problem = "{call} gives {queue} a tensor that is already {state}."
        advice = "Get it from {alloc_tensor} first." if slot.state == "free" else "Get it from {deque} first."
        self._report(problem, where, slot.since, advice=advice, call=CallName(call), state=slot.state)
        return None

    def _report(self, problem: str, where: Location, other: Location | None = None, **details: Any) -> None:
        self._block.report("queue-misuse", problem, where, other, queue=self.name, **details)

    def _refuse(self, problem: str, where: Location, other: Location | None = None, **details: Any) -> NoReturn:
        self._block.refuse("queue-misuse", problem, where, other, queue=self.name, **details)

    def _take(self, slot: _Slot, where: Location) -> Buffer:
        slot.state, slot.since = "allocated", where
        self._wait_for(slot, where)
        return slot.buffer

    def _wait_for(self, slot: _Slot, where: Location) -> None:
        if slot.raised:
            event, event_id = slot.raised
            self._ids.consume(event, event_id, where)
            slot.raised = None
