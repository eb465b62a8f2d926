"""TPipe, and the buffers and queues that it places. A queue's calls are real flags."""

from collections import Counter, deque
from dataclasses import dataclass
from typing import Any

from npusim.errors import Location
from npusim.frontends.asc.enums import HardEvent, PipeID, TPosition, expect
from npusim.frontends.asc.ordering import flag_of, pipe_barrier
from npusim.frontends.asc.registers import reset_control
from npusim.frontends.asc.tensors import LocalTensor, amount, ub_position
from npusim.isa import Buffer, SetFlag, WaitFlag, round_up
from npusim.jit.block import Block, current_block
from npusim.jit.errors import KernelTypeError, KernelValueError
from npusim.jit.scalars import PlainValue, whole
from npusim.jit.source import assigned_name, caller
from npusim.jit.unmodelled import PartlyModelled
from npusim.numerics import DType
from npusim.numerics.formats import int32

_MOST_BUFFERS = 64
# For a queue's two ends: the event that enque sets, and the one that free_tensor sets.
_EVENTS = {
    (TPosition.GM, TPosition.VECIN): (HardEvent.MTE2_V, HardEvent.V_MTE2),
    (TPosition.VECOUT, TPosition.GM): (HardEvent.V_MTE3, HardEvent.MTE3_V),
    (TPosition.VECIN, TPosition.VECOUT): (HardEvent.MTE2_MTE3, HardEvent.MTE3_MTE2),
    (TPosition.VECOUT, TPosition.VECIN): (HardEvent.MTE2_MTE3, HardEvent.MTE3_MTE2),
}


class _Owner:
    """Knows the block's one TPipe."""

    def __init__(self, block: Block) -> None:
        self.pipe: TPipe | None = None
        block.at_end.append(lambda: self.pipe.destroy() if self.pipe else None)


class TPipe(PartlyModelled):
    def __init__(self) -> None:
        self._block, self._made_at = current_block(), caller()
        self._queues: list[TQueBind] = []
        self._held: set[tuple[HardEvent, int]] = set()
        self._counts: Counter[HardEvent | None] = Counter()  # of buffers, by their queue's event
        self._base = self._block.layout.top
        owner = self._block.state(_Owner)
        if owner.pipe:
            message = "Only one TPipe may exist at a time. Use that one, or destroy() it first."
            self._block.report("queue-misuse", message, owner.pipe._made_at)
            owner.pipe._drain()
        owner.pipe = self
        if self._block.chip.pipe_resets_control:
            reset_control()

    def init_buffer(self, que: Any = None, num: Any = None, len: Any = None, *, buf: Any = None) -> None:
        """`(que, num, len)` gives a queue `num` buffers of `len` bytes; `(buf, len)` gives a TBuf its one."""
        holder = que if buf is None else buf
        if isinstance(holder, TBuf) and (num is None or len is None):
            holder.buffer = self._allocate(holder.name, num if len is None else len, None)
        elif isinstance(holder, TQueBind):
            if (count := whole(num, "num")) < 1:
                raise KernelValueError(f"A queue needs at least one buffer, not {count}.")
            event = holder.events[0] if holder.events else None
            holder.attach(self, [self._allocate(f"{holder.name}_{i}", len, event) for i in range(count)])
            self._queues.append(holder)
        else:
            raise KernelTypeError("init_buffer takes (que, num, len) for a queue, or (buf, len) for a TBuf.")

    def _allocate(self, name: str, length: Any, event: HardEvent | None) -> Buffer:
        self._counts[event] += 1
        most = self._block.chip.event_ids
        if self._counts.total() > _MOST_BUFFERS:
            self._block.refuse("queue-misuse", f"A kernel may hold {_MOST_BUFFERS} buffers in all. Use fewer.")
        if event and self._counts[event] > most:
            message = f"The queues of one position may hold {most} buffers in all on {self._block.chip.name}, since "
            self._block.report("queue-misuse", message + "each needs an event id; more can hang. Merge some queues.")
        return self._block.layout.allocate(name, amount(length, "len"))

    def _first_free(self, event: HardEvent, order: range) -> int:
        for number in order:
            if (expect(event, HardEvent, "event"), number) not in self._held:
                return number
        self._block.refuse("queue-misuse", f"All {len(order)} ids of {event.name} are taken. Release one first.")

    def fetch_event_id(self, event: HardEvent) -> PlainValue:
        """The lowest free id, without reserving it."""
        return PlainValue(self._first_free(event, range(self._block.chip.event_ids)), int32)

    def alloc_event_id(self, event: HardEvent) -> PlainValue:
        number = self.fetch_event_id(event)
        self._held.add((event, number.value))
        return number

    def release_event_id(self, id: Any, event: HardEvent) -> None:
        self._held.discard((expect(event, HardEvent, "event"), whole(id, "id")))

    def signal(self, event: HardEvent, where: Location) -> int:
        """Sets a flag for a queue. Register-based cores use mutexes, so theirs keep clear of the kernel's low ids."""
        ids = range(self._block.chip.event_ids)
        number = self._first_free(event, ids[::-1] if self._block.chip.mutex_queues else ids)
        self._held.add((event, number))
        self._block.issue(SetFlag(flag_of(event, number), where=where))
        return number

    def consume(self, event: HardEvent, number: int, where: Location) -> None:
        self._block.issue(WaitFlag(flag_of(event, number), where=where))
        self._held.discard((event, number))

    def _drain(self) -> None:
        for queue in self._queues:
            queue.free_all_event()
            queue.attach(None, [])
        self._queues.clear()

    def reset(self) -> None:
        """Frees every buffer and event id."""
        self._drain()
        pipe_barrier(PipeID.PIPE_ALL)
        self._held.clear()
        self._counts.clear()
        self._block.layout.top = self._base
        if self._block.chip.pipe_resets_control:
            reset_control()

    def destroy(self) -> None:
        if (owner := self._block.state(_Owner)).pipe is self:
            self.reset()
            owner.pipe = None


def get_tpipe_ptr() -> TPipe:
    block = current_block()
    return block.state(_Owner).pipe or block.refuse("queue-misuse", "There is no TPipe yet. Make one first.")


class TBuf(PartlyModelled):
    """One buffer, with no flags."""

    def __init__(self, pos: TPosition = TPosition.VECCALC) -> None:
        self._position, self.name = ub_position(pos), assigned_name(caller(), "buf")
        self.buffer: Buffer | None = None

    def get(self, dtype: DType, len: Any = None) -> LocalTensor:
        """All of it, or its first `len` elements."""
        return self._whole(dtype) if len is None else self.get_with_offset(len, 0, dtype)

    def get_with_offset(self, size: Any, buf_offset: Any, dtype: DType) -> LocalTensor:
        """`size` elements from byte `buf_offset`."""
        block, tensor, offset = current_block(), self._whole(dtype), amount(buf_offset, "buf_offset")
        if offset != round_up(offset):
            block.report("misaligned", f"buf_offset counts bytes, and {offset:,} is not a multiple of 32.")
        view = tensor[offset * 8 // dtype.bits]
        view.set_size(size)
        if (stop := offset + dtype.nbytes(view.size)) > tensor.buffer.nbytes:
            message = f"This view takes bytes {offset:,} to {stop:,} of {self.name}, which has "
            block.report("out-of-bounds", message + f"{tensor.buffer.nbytes:,} bytes. Enlarge it in init_buffer.")
        return view

    def _whole(self, dtype: DType) -> LocalTensor:
        if self.buffer is None:
            current_block().refuse("queue-misuse", f"{self.name} has no memory yet. Call init_buffer first.")
        return LocalTensor.over(self.buffer, dtype, self._position)


@dataclass
class _Slot:
    buffer: Buffer
    state: str = "free"  # or allocated, enqueued
    event_id: int | None = None  # of the flag that its next user waits for
    since: Location | None = None


class TQueBind(PartlyModelled):
    """A queue from the pipe that fills `src` to the one that drains `dst`. `depth` tensors can wait in it."""

    def __init__(self, src: TPosition = TPosition.VECIN, dst: TPosition = TPosition.VECOUT, depth: Any = 1) -> None:
        self._position = ub_position(dst if src is TPosition.GM else src)
        self.name, self._depth = assigned_name(caller(), "queue"), amount(depth, "depth")
        self.events = _EVENTS.get((src, dst if dst is TPosition.GM else ub_position(dst)))
        if self.events is None:
            message = "The manual forbids a queue that stays in the vector unit, such as TQue(VECCALC). "
            current_block().report("portability", message + "It orders nothing; use a TBuf.")
        self.attach(None, [])

    def attach(self, pipe: TPipe | None, buffers: list[Buffer]) -> None:
        self._pipe, self._slots = pipe, deque(map(_Slot, buffers))
        self._waiting: deque[tuple[_Slot, LocalTensor]] = deque()

    def alloc_tensor(self, dtype: DType | LocalTensor) -> LocalTensor:
        """The next free buffer, once its last reader is done. Given a tensor, it points that at the buffer."""
        if not self._slots:
            current_block().refuse("queue-misuse", f"{self.name} has no buffers. Call init_buffer first.")
        for _ in range(len(self._slots)):
            slot = self._slots[0]
            self._slots.rotate(-1)
            if slot.state == "free":
                self._take(slot, 1)
                return self._tensor(slot, dtype)
        message = f"Every buffer of {self.name} is in use ({len(self._slots)} in all), so alloc_tensor spins for ever. "
        current_block().refuse(
            "queue-misuse", message + "Call free_tensor first, or give the queue more buffers.", self._slots[0].since
        )

    def enque(self, tensor: LocalTensor) -> None:
        if slot := self._allocated(tensor, "enque"):
            if len(self._waiting) == self._depth > 0:
                message = f"{self.name} is full: its depth is {self._depth}. Call deque first, or raise the depth."
                current_block().report("queue-misuse", message, self._waiting[0][0].since)
            self._hand_over(slot, "enqueued", 0)
            self._waiting.append((slot, tensor))

    def deque(self, dtype: DType | LocalTensor | None = None) -> LocalTensor:
        """The oldest tensor, once its producer is done."""
        if not self._waiting:
            current_block().refuse("queue-misuse", f"deque finds {self.name} empty. Call enque first.")
        slot, tensor = self._waiting.popleft()
        self._take(slot, 0)
        return self._tensor(slot, dtype or tensor.dtype)

    def _tensor(self, slot: _Slot, kind: DType | LocalTensor) -> LocalTensor:
        if not isinstance(kind, LocalTensor):
            return LocalTensor.over(slot.buffer, kind, self._position)
        vars(kind).update(vars(self._tensor(slot, kind.dtype)))
        return kind

    def free_tensor(self, tensor: LocalTensor) -> None:
        if slot := self._allocated(tensor, "free_tensor"):
            self._hand_over(slot, "free", 1)

    def free_all_event(self) -> None:
        """Waits for the flags that `free_tensor` left raised."""
        for slot in self._slots:
            if slot.state == "free":
                self._consume(slot, 1, caller())

    def has_idle_buffer(self) -> bool:
        return any(slot.state == "free" for slot in self._slots)

    def has_tensor_in_que(self) -> bool:
        return bool(self._waiting)

    def get_tensor_count_in_que(self) -> PlainValue:
        return PlainValue(len(self._waiting), int32)

    def vacant_in_que(self) -> bool:
        return len(self._waiting) < self._depth

    def _allocated(self, tensor: LocalTensor, call: str) -> _Slot | None:
        buffer = expect(tensor, LocalTensor, f"The argument of {call}").buffer
        slot = next((slot for slot in self._slots if slot.buffer == buffer), None)
        if slot is None:
            message = f"{call} gives {self.name} a tensor of {buffer.name}. Give it to the queue that it came from."
            current_block().report("queue-misuse", message)
        elif slot.state != "allocated":
            way = "alloc_tensor" if slot.state == "free" else "deque"
            message = f"{call} gives {self.name} a tensor that is already {slot.state}. Get it from {way} first."
            current_block().report("queue-misuse", message, slot.since)
        return slot if slot and slot.state == "allocated" else None

    def _hand_over(self, slot: _Slot, state: str, direction: int) -> None:
        slot.state, slot.since = state, caller()
        if self._pipe and self.events:
            slot.event_id = self._pipe.signal(self.events[direction], slot.since)

    def _take(self, slot: _Slot, direction: int) -> None:
        slot.state, slot.since = "allocated", caller()
        self._consume(slot, direction, slot.since)

    def _consume(self, slot: _Slot, direction: int, where: Location) -> None:
        if self._pipe and self.events and slot.event_id is not None:
            self._pipe.consume(self.events[direction], slot.event_id, where)
            slot.event_id = None


class TQue(TQueBind):
    def __init__(self, pos: TPosition = TPosition.VECIN, depth: Any = 1) -> None:
        ends = (TPosition.GM, pos) if pos is TPosition.VECIN else (ub_position(pos), TPosition.GM)
        super().__init__(*ends, depth)
