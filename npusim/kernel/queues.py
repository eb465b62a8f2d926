"""A queue of buffers between two pipes. Its calls are real flags."""

from collections import deque
from dataclasses import dataclass
from typing import Literal, NamedTuple

from npusim.errors import Location
from npusim.isa import Buffer
from npusim.kernel.block import Block
from npusim.kernel.events import EventIds
from npusim.kernel.layout import ub_position


class QueueEvents(NamedTuple):
    filled: str  # set by enque, and waited for by deque
    freed: str  # set by free, and waited for by alloc


_EVENTS = {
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
        self.events = _EVENTS.get((src, dst if dst == "GM" else ub_position(dst)))
        if self.events is None:
            message = "The manual forbids a queue that stays in the vector unit, such as TQue(VECCALC). "
            block.report("portability", message + "It orders nothing; use a TBuf.", where)
        self._slots: deque[_Slot] = deque()  # the next to be tried comes first
        self._waiting: deque[_Slot] = deque()

    def attach(self, ids: EventIds, buffers: list[Buffer]) -> None:
        self._ids = ids
        self._slots = deque(map(_Slot, buffers))
        self._waiting.clear()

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
            self._block.refuse("queue-misuse", f"{self.name} has no buffers. Call init_buffer first.", where)
        for _ in range(len(slots)):
            slot = slots[0]
            slots.rotate(-1)
            if slot.state == "free":
                return self._take(slot, where)
        message = f"Every buffer of {self.name} is in use ({len(slots)} in all), so alloc_tensor spins for ever. "
        advice = "Call free_tensor first, or give the queue more buffers."
        self._block.refuse("queue-misuse", message + advice, where, slots[0].since)

    def enque(self, buffer: Buffer, where: Location) -> None:
        if slot := self._allocated(buffer, "enque", where):
            if len(self._waiting) == self.depth > 0:
                message = f"{self.name} is full: its depth is {self.depth}. Call deque first, or raise the depth."
                self._block.report("queue-misuse", message, where, self._waiting[0].since)
            slot.state, slot.since = "enqueued", where
            if self.events:
                slot.raised = self.events.filled, self._ids.signal(self.events.filled, where)
            self._waiting.append(slot)

    def deque(self, where: Location) -> Buffer:
        """The oldest buffer, once its producer is done."""
        if not self._waiting:
            self._block.refuse("queue-misuse", f"deque finds {self.name} empty. Call enque first.", where)
        return self._take(self._waiting.popleft(), where)

    def free(self, buffer: Buffer, where: Location) -> None:
        if slot := self._allocated(buffer, "free_tensor", where):
            slot.state, slot.since = "free", where
            if self.events:
                slot.raised = self.events.freed, self._ids.signal(self.events.freed, where)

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
            message = f"{call} gives {self.name} a tensor of {buffer.name}. Give it to the queue that it came from."
            self._block.report("queue-misuse", message, where)
            return None
        if slot.state == "allocated":
            return slot
        way = "alloc_tensor" if slot.state == "free" else "deque"
        message = f"{call} gives {self.name} a tensor that is already {slot.state}. Get it from {way} first."
        self._block.report("queue-misuse", message, where, slot.since)
        return None

    def _take(self, slot: _Slot, where: Location) -> Buffer:
        slot.state, slot.since = "allocated", where
        self._wait_for(slot, where)
        return slot.buffer

    def _wait_for(self, slot: _Slot, where: Location) -> None:
        if slot.raised:
            event, event_id = slot.raised
            self._ids.consume(event, event_id, where)
            slot.raised = None
