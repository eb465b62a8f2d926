"""TPipe, and the buffers and queues that it places."""

from typing import Any

from npusim.frontends.asc.enums import HardEvent, TPosition, expect
from npusim.frontends.asc.ordering import event_name
from npusim.frontends.asc.tensors import LocalTensor, amount, constant_sizes, position_name, ub_position
from npusim.isa import Buffer
from npusim.jit.block import current_block
from npusim.jit.scalars import PlainValue, whole
from npusim.jit.source import assigned_name, caller
from npusim.jit.unmodelled import PartlyModelled
from npusim.kernel import Block
from npusim.kernel.errors import KernelTypeError
from npusim.kernel.queues import EVENTS_BETWEEN, Queue, queue_ends
from npusim.kernel.tpipe import BufferManager, BufferPool, PlainBuffer, current_manager, stack_buffer
from npusim.numerics import DType
from npusim.numerics.formats import int32


def _pipes(block: Block) -> dict[BufferManager, "TPipe"]:
    return {}


class _Placing(PartlyModelled):
    _manager: BufferManager | BufferPool

    def init_buffer(self, que: Any = None, num: Any = None, len: Any = None, *, buf: Any = None) -> None:
        """`(que, num, len)` gives a queue `num` buffers of `len` bytes; `(buf, len)` gives a TBuf its one."""
        holder = que if buf is None else buf
        if isinstance(holder, TBuf) and (num is None or len is None):
            self._manager.init_buffer(holder._holder, amount(num if len is None else len, "len"), caller())
        elif isinstance(holder, TQueBind):
            self._manager.init_queue(holder._queue, whole(num, "num"), amount(len, "len"), caller())
        else:
            raise KernelTypeError("init_buffer takes (que, num, len) for a queue, or (buf, len) for a TBuf.")

    def init_buf_pool(self, buf_pool: "TBufPool", len: Any, share_buf: "TBufPool | None" = None) -> None:
        """Gives a pool `len` bytes of its own, or lays it over `share_buf`."""
        pool = expect(buf_pool, TBufPool, "buf_pool")._manager
        shared = None if share_buf is None else expect(share_buf, TBufPool, "share_buf")._manager
        self._manager.init_pool(pool, amount(len, "len"), shared, caller())

    def reset(self) -> None:
        """Frees every buffer and event id."""
        self._manager.reset(caller())


class TBufPool(_Placing):
    """A region of UB with an allocator of its own, for up to `buf_id_size` buffers."""

    _manager: BufferPool

    def __init__(self, pos: TPosition = TPosition.VECCALC, buf_id_size: Any = 4) -> None:
        ub_position(pos)
        self._manager = BufferPool(current_block(), assigned_name(caller(), "pool"), amount(buf_id_size, "buf_id_size"))


class TPipe(_Placing):
    _manager: BufferManager

    def __init__(self) -> None:
        self._start()

    def _start(self) -> None:
        block = current_block()
        self._manager = BufferManager(block, caller())
        block.state(_pipes)[self._manager] = self

    def init(self) -> None:
        """Makes a destroyed pipe usable again."""
        if self._manager.is_destroyed:
            self._start()

    def fetch_event_id(self, event: HardEvent = HardEvent.V_S) -> PlainValue:
        """The lowest free id, without reserving it."""
        return PlainValue(self._manager.event_ids.fetch(event_name(event), caller()), int32)

    def alloc_event_id(self, event: HardEvent = HardEvent.V_S) -> PlainValue:
        return PlainValue(self._manager.event_ids.allocate(event_name(event), caller()), int32)

    def release_event_id(self, id: Any, event: HardEvent = HardEvent.V_S) -> None:
        self._manager.event_ids.release(event_name(event), whole(id, "id"))

    def destroy(self) -> None:
        self._manager.destroy(caller())


def get_tpipe_ptr() -> TPipe:
    block = current_block()
    return block.state(_pipes)[current_manager(block, caller())]


def pop_stack_buffer(dtype: DType, position: TPosition = TPosition.VECCALC) -> LocalTensor:
    """All the UB that the pipe has not handed out."""
    return LocalTensor.over(stack_buffer(current_block(), caller()), dtype, ub_position(position))


class TBuf(PartlyModelled):
    """One buffer, with no flags."""

    def __init__(self, pos: TPosition = TPosition.VECCALC) -> None:
        self._position, self.name = ub_position(pos), assigned_name(caller(), "buf")
        self._holder = PlainBuffer(self.name)

    def get(self, dtype: DType, len: Any = None, shape: Any = None) -> LocalTensor:
        """All of it, or its first `len` elements. `shape` only labels the tensor."""
        if len is None:
            tensor = LocalTensor.over(self._holder.get(current_block(), caller()), dtype, self._position)
        else:
            tensor = self.get_with_offset(len, 0, dtype)
        tensor.shape = None if shape is None else constant_sizes(shape)
        return tensor

    def alloc_tensor(self, dtype: DType) -> LocalTensor:
        return self.get(dtype)

    def free_tensor(self, tensor: LocalTensor) -> None:
        """It has nothing to do."""

    def get_with_offset(self, size: Any, buf_offset: Any, dtype: DType) -> LocalTensor:
        """`size` elements from byte `buf_offset`."""
        tensor, offset = self.get(dtype), amount(buf_offset, "buf_offset")
        view = tensor[offset * 8 // dtype.bits]
        view.set_size(size)
        self._holder.check_view(current_block(), offset, view.size, dtype, caller())
        return view


class _DefaultDepth(int):
    """Tells a depth that was left out from one that was given."""


_DEFAULT_DEPTH = _DefaultDepth(1)
_THROUGH_UB = {("VECIN", "VECIN"): ("VECIN", "VECOUT"), ("VECOUT", "VECOUT"): ("VECOUT", "VECIN")}


class TQueBind(PartlyModelled):
    """A queue from the pipe that fills `src` to the one that drains `dst`. `depth` tensors can wait in it.

    A depth of 0 sets no limit. Nor does one that is left out, which PyAsc takes for 0, but `vacant_in_que` for 1.
    """

    def __init__(
        self,
        src: TPosition = TPosition.VECIN,
        dst: TPosition = TPosition.VECOUT,
        depth: Any = _DEFAULT_DEPTH,
        mask: Any = 0,
    ) -> None:
        where, ends = caller(), (position_name(src), position_name(dst))
        self.name, self._depth = assigned_name(where, "queue"), amount(depth, "depth")
        limit = 0 if depth is _DEFAULT_DEPTH else self._depth
        self._queue = Queue(current_block(), self.name, *_THROUGH_UB.get(ends, ends), limit, where)
        self._position = TPosition[self._queue.position]
        self._enqueued_as: dict[str, DType] = {}  # by the buffer's name

    def alloc_tensor(self, dtype: DType | LocalTensor) -> LocalTensor:
        """The next free buffer, once its last reader is done. Given a tensor, it points that at the buffer."""
        return self._tensor(self._queue.alloc(caller()), dtype)

    def enque(self, tensor: LocalTensor, src_user_pos: Any = None, dst_user_pos: Any = None) -> None:
        """Two positions give this one hand-over the flag of a queue between them."""
        buffer, events = expect(tensor, LocalTensor, "The argument of enque").buffer, None
        if src_user_pos is not None:
            events = EVENTS_BETWEEN.get((position_name(src_user_pos), position_name(dst_user_pos)))
        self._queue.enque(buffer, caller(), events)
        self._enqueued_as[buffer.name] = tensor.dtype

    def deque(
        self, dtype: DType | LocalTensor | None = None, src_user_pos: Any = None, dst_user_pos: Any = None
    ) -> LocalTensor:
        """The oldest tensor, once its producer is done."""
        buffer = self._queue.deque(caller())
        return self._tensor(buffer, self._enqueued_as[buffer.name] if dtype is None else dtype)

    def _tensor(self, buffer: Buffer, kind: DType | LocalTensor) -> LocalTensor:
        if not isinstance(kind, LocalTensor):
            return LocalTensor.over(buffer, kind, self._position)
        vars(kind).update(vars(self._tensor(buffer, kind.dtype)))
        return kind

    def free_tensor(self, tensor: LocalTensor) -> None:
        self._queue.free(expect(tensor, LocalTensor, "The argument of free_tensor").buffer, caller())

    def free_all_event(self) -> None:
        """Waits for the flags that `free_tensor` left raised."""
        self._queue.free_all_events(caller())

    def has_idle_buffer(self) -> bool:
        return self._queue.has_free_buffer

    def has_tensor_in_que(self) -> bool:
        return self._queue.waiting > 0

    def get_tensor_count_in_que(self) -> PlainValue:
        return PlainValue(self._queue.waiting, int32)

    def vacant_in_que(self) -> bool:
        return not self._depth or self._queue.waiting < self._depth


class TQue(TQueBind):
    def __init__(self, pos: TPosition = TPosition.VECIN, depth: Any = 1, mask: Any = 0) -> None:
        src, dst = queue_ends(position_name(pos))
        super().__init__(TPosition[src], TPosition[dst], depth)
