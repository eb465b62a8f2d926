"""The TPipe, which places a kernel's buffers in UB and hands out event ids, and the TBuf, a buffer with no flags."""

from collections import Counter
from dataclasses import replace
from typing import Any

from npusim.errors import Finding, Location
from npusim.isa import Buffer, round_up
from npusim.kernel.block import Block
from npusim.kernel.control import reset_control
from npusim.kernel.errors import KernelValueError
from npusim.kernel.events import EventIds, pipe_barrier
from npusim.kernel.queues import Queue
from npusim.numerics import DType

_MOST_BUFFERS = 64


class PlainBuffer:
    """What a TBuf holds."""

    def __init__(self, name: str) -> None:
        self.name = name
        self.buffer: Buffer | None = None

    def get(self, block: Block, where: Location) -> Buffer:
        if self.buffer is None:
            advice = "Call {init_buffer} first."
            block.refuse("queue-misuse", "{buffer} has no memory yet.", where, advice=advice, buffer=self.name)
        return self.buffer

    def check_view(
        self, block: Block, offset: int, size: int, dtype: DType, where: Location, only_warns: bool = False
    ) -> None:
        """Reports what is wrong with a view of `size` elements from byte `offset`. `only_warns` is for its size."""
        nbytes = self.get(block, where).nbytes
        if offset != round_up(offset):
            problem = "{buf_offset} counts bytes, and {offset:,} is not a multiple of 32."
            block.report("misaligned", problem, where, offset=offset)
        if (stop := offset + dtype.nbytes(size)) > nbytes:
            problem = "This view takes bytes {start:,} to {stop:,} of {memory}, which has {limit:,} bytes."
            facts: dict[str, Any] = {"start": offset, "stop": stop, "memory": self.name, "limit": nbytes}
            finding = Finding.of("out-of-bounds", problem, where, advice="Enlarge it in {init_buffer}.", **facts)
            block.core.report(replace(finding, severity="warning") if only_warns else finding)


class _Current:
    """The block's one TPipe, which is destroyed when the block ends."""

    def __init__(self, block: Block) -> None:
        self.manager: BufferManager | None = None
        block.at_end.append(self._destroy)

    def _destroy(self, where: Location) -> None:
        if self.manager:
            self.manager.destroy(where)


class _Allocator:
    """What a TPipe and a TBufPool have in common."""

    def __init__(self, block: Block, event_ids: EventIds) -> None:
        self._block, self.event_ids = block, event_ids
        self._queues: list[Queue] = []

    def _allocate(self, name: str, nbytes: int, event: str | None, where: Location) -> Buffer:
        raise NotImplementedError

    def init_queue(self, queue: Queue, count: int, nbytes: int, where: Location) -> None:
        if count < 1:
            raise KernelValueError(f"A queue needs at least one buffer, not {count}.")
        event = queue.events.filled if queue.events else None
        buffers = [self._allocate(f"{queue.name}_{number}", nbytes, event, where) for number in range(count)]
        queue.attach(self.event_ids, buffers)
        self._queues.append(queue)

    def init_buffer(self, holder: PlainBuffer, nbytes: int, where: Location) -> None:
        holder.buffer = self._allocate(holder.name, nbytes, None, where)

    def init_pool(self, pool: "BufferPool", nbytes: int, shared: "BufferPool | None", where: Location) -> None:
        """Gives the pool bytes of its own, or lays it over another pool."""
        if shared is None:
            pool.attach(self._allocate(pool.name, nbytes, None, where), self.event_ids)
            return
        region = shared.region(where)
        if nbytes > region.nbytes:
            problem = "{pool} takes {nbytes:,} bytes, but {shared}, whose bytes it shares, has only {limit:,}."
            self._block.report(
                "ub-overflow", problem, where, pool=pool.name, nbytes=nbytes, shared=shared.name, limit=region.nbytes
            )
        pool.attach(self._block.layout.place(pool.name, region.address, nbytes, None, where), self.event_ids)

    def _drain(self, where: Location) -> None:
        for queue in self._queues:
            queue.free_all_events(where)
            queue.attach(self.event_ids, [])
        self._queues.clear()


class BufferPool(_Allocator):
    """What a TBufPool holds: a region of UB, in which it places up to `most_buffers`."""

    def __init__(self, block: Block, name: str, most_buffers: int) -> None:
        super().__init__(block, EventIds(block))
        self.name, self._most_buffers = name, most_buffers
        self._region: Buffer | None = None
        self._buffers: list[Buffer] = []
        block.at_end.insert(0, self._drain)

    def attach(self, region: Buffer, event_ids: EventIds) -> None:
        self._region, self.event_ids, self._buffers = region, event_ids, []

    def region(self, where: Location) -> Buffer:
        if self._region is None:
            problem, advice = "{pool} has no memory yet.", "Give it some with {init_buf_pool} first."
            self._block.refuse("queue-misuse", problem, where, advice=advice, pool=self.name)
        return self._region

    def _allocate(self, name: str, nbytes: int, event: str | None, where: Location) -> Buffer:
        block, region, used = self._block, self.region(where), sum(buffer.nbytes for buffer in self._buffers)
        if len(self._buffers) == self._most_buffers:
            problem, advice = "{pool} holds at most {most} buffers.", "Declare it with more ids."
            block.report("queue-misuse", problem, where, advice=advice, pool=self.name, most=self._most_buffers)
        if (needed := used + round_up(nbytes)) > region.nbytes:
            problem, advice = "The buffers of {pool} need {needed:,} bytes, but it has {limit:,}.", "Enlarge it."
            block.report(
                "ub-overflow", problem, where, advice=advice, pool=self.name, needed=needed, limit=region.nbytes
            )
        self._buffers.append(block.layout.place(name, region.address + used, nbytes, None, where))
        return self._buffers[-1]

    def reset(self, where: Location) -> None:
        """Frees its buffers, once all earlier work is complete."""
        self._drain(where)
        pipe_barrier(self._block, "ALL", where)
        self._buffers.clear()


class BufferManager(_Allocator):
    """What a TPipe holds."""

    def __init__(self, block: Block, where: Location) -> None:
        super().__init__(block, EventIds(block))
        self._made_at = where
        self._counts: Counter[str | None] = Counter()  # of buffers, by their queue's event
        self._base = block.layout.top
        current = block.state(_Current)
        if current.manager:
            problem, advice = "Only one TPipe may exist at a time.", "Use that one, or {destroy} it first."
            block.report("queue-misuse", problem, where, current.manager._made_at, advice=advice)
            current.manager._drain(where)
        current.manager = self
        if block.chip.pipe_resets_control:
            reset_control(block, where)

    @property
    def is_destroyed(self) -> bool:
        return self._block.state(_Current).manager is not self

    def _allocate(self, name: str, nbytes: int, event: str | None, where: Location) -> Buffer:
        block, most = self._block, self._block.chip.event_ids
        self._counts[event] += 1
        if self._counts.total() > _MOST_BUFFERS:
            problem = "A kernel may hold {most} buffers in all."
            block.refuse("queue-misuse", problem, where, advice="Use fewer.", most=_MOST_BUFFERS)
        if event and self._counts[event] > most:
            problem = "The queues of one position may hold {most} buffers in all on {chip}, since "
            problem += "each needs an event id; more can hang."
            block.report("queue-misuse", problem, where, advice="Merge some queues.", most=most, chip=block.chip.name)
        return block.layout.allocate(name, nbytes, None, where)

    def reset(self, where: Location) -> None:
        """Frees every buffer and event id."""
        self._drain(where)
        pipe_barrier(self._block, "ALL", where)
        self.event_ids.release_all()
        self._counts.clear()
        self._block.layout.top = self._base
        if self._block.chip.pipe_resets_control:
            reset_control(self._block, where)

    def destroy(self, where: Location) -> None:
        current = self._block.state(_Current)
        if current.manager is self:
            self.reset(where)
            current.manager = None


def current_manager(block: Block, where: Location) -> BufferManager:
    manager = block.state(_Current).manager
    return manager or block.refuse("queue-misuse", "There is no TPipe yet.", where, advice="Make one first.")


def stack_buffer(block: Block, where: Location) -> Buffer:
    """PopStackBuffer: all the UB that has not been handed out."""
    top = round_up(block.layout.top)
    return block.layout.place("stack", top, max(block.chip.ub_bytes - top, 0), None, where)
