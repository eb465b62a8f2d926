"""TPipe, its queues and buffers, and tensors at addresses of their own. The program has chosen the addresses."""

import linecache
import re
from typing import NoReturn

from npusim.cpp.calls import IN_KERNEL, TYPES_BY_NUMBER, type_of
from npusim.cpp.device.launch import RunningBlock
from npusim.cpp.device.names import EVENTS, POSITIONS
from npusim.errors import Location
from npusim.isa import Buffer, round_up
from npusim.kernel import Block
from npusim.kernel.layout import ub_position
from npusim.kernel.queues import EVENTS_BETWEEN, Queue
from npusim.kernel.tpipe import BufferManager, BufferPool, PlainBuffer, current_manager

_PLACED = re.compile(r"InitBuf(?:fer|Pool)\s*\(\s*(?:[\w()]+(?:->|\.))*(\w+)", re.ASCII)
_DECLARED = re.compile(r"(\w+)\s*=|>\s+(\w+)\s*[({]", re.ASCII)
_NO_BUFFER = Buffer("no buffer", 0, 0)


def _variable(pattern: re.Pattern[str], where: Location, otherwise: str) -> str:
    """What a line calls the thing that it places, so that a finding can too."""
    match = pattern.search(linecache.getline(where.file, where.line))
    return match[match.lastindex or 0] if match else otherwise


def _queues(block: Block) -> dict[int, Queue]:
    """By the number of each one's first buffer."""
    return {}


def _queue(run: RunningBlock, number: int, where: Location) -> Queue:
    queue = run.block.state(_queues).get(number)
    if queue is None:
        run.block.refuse("queue-misuse", "This queue has no buffers.", where, advice="Call {init_buffer} first.")
    return queue


@IN_KERNEL.named("TPipe")
def _make_pipe(run: RunningBlock, where: Location) -> None:
    BufferManager(run.block, where)


@IN_KERNEL.named("ResetPipe")
def _reset_pipe(run: RunningBlock, where: Location) -> None:
    current_manager(run.block, where).reset(where)


@IN_KERNEL.named("DestroyPipe")
def _destroy_pipe(run: RunningBlock, where: Location) -> None:
    current_manager(run.block, where).destroy(where)


@IN_KERNEL.named("GetTPipePtr")
def _no_pipe(run: RunningBlock, where: Location) -> None:
    current_manager(run.block, where)


def _pools(block: Block) -> dict[int, BufferPool]:
    return {}


def _owner(run: RunningBlock, pool: int, address: int, where: Location) -> BufferManager | BufferPool:
    """What is about to place a buffer at `address`: a pool, or else the TPipe."""
    if pool:
        return run.block.state(_pools)[pool]
    run.block.layout.top = address
    return current_manager(run.block, where)


@IN_KERNEL.named("InitBufPool")
def _init_pool(
    run: RunningBlock, where: Location, owner: int, number: int, address: int, nbytes: int, most: int, shared: int
) -> None:
    pools = run.block.state(_pools)
    pools[number] = BufferPool(run.block, _variable(_PLACED, where, "pool"), most)
    top = run.block.layout.top if shared else address
    _owner(run, owner, top, where).init_pool(pools[number], nbytes, pools.get(shared), where)


@IN_KERNEL.named("ResetPool")
def _reset_pool(run: RunningBlock, where: Location, number: int) -> None:
    if number:
        run.block.state(_pools)[number].reset(where)


@IN_KERNEL.named("InitQueue")
def _init_queue(
    run: RunningBlock, where: Location, pool: int, first: int, address: int, count: int, nbytes: int, kind: list[int]
) -> None:
    block, (src, dst, depth) = run.block, kind
    name = _variable(_PLACED, where, "queue")
    queue = block.state(_queues)[first] = Queue(block, name, POSITIONS[src], POSITIONS[dst], depth, where)
    _owner(run, pool, address, where).init_queue(queue, count, nbytes, where)
    run.buffers |= dict(enumerate(queue.buffers, first))


@IN_KERNEL.named("InitBuffer")
def _init_buffer(
    run: RunningBlock, where: Location, pool: int, number: int, address: int, count: int, nbytes: int, kind: list[int]
) -> None:
    ub_position(POSITIONS[kind[0]])
    holder = PlainBuffer(_variable(_PLACED, where, "buffer"))
    _owner(run, pool, address, where).init_buffer(holder, nbytes, where)
    run.buffers[number] = holder.get(run.block, where)


@IN_KERNEL.named("LocalTensor")
def _place_tensor(run: RunningBlock, where: Location, number: int, position: int, address: int, nbytes: int) -> None:
    ub_position(POSITIONS[position])
    name = _variable(_DECLARED, where, "local")
    if not nbytes:  # programs give a size of 0 where they do not care to work it out
        nbytes = max(run.block.chip.ub_bytes - round_up(address), 0)
    run.buffers[number] = run.block.layout.place(name, address, nbytes, None, where)


@IN_KERNEL.named("GetUnplaced")
def _get_unplaced(run: RunningBlock, where: Location) -> NoReturn:
    run.block.refuse("queue-misuse", "This TBuf has no memory yet.", where, advice="Call {init_buffer} first.")


@IN_KERNEL.named("GetWithOffset")
def _check_view(run: RunningBlock, where: Location, number: int, offset: int, size: int, dtype: int) -> None:
    """The device does not enforce the size, and programs often give bytes for elements. Each access is checked."""
    holder = PlainBuffer(run.buffers[number].name)
    holder.buffer = run.buffers[number]
    holder.check_view(run.block, offset, size, type_of(dtype, where), where, only_warns=True)


@IN_KERNEL.named("AllocTensor")
def _alloc(run: RunningBlock, where: Location, queue: int, dtype: int) -> None:
    buffer = _queue(run, queue, where).alloc(where)
    if dtype in TYPES_BY_NUMBER:
        run.block.layout.used_as(buffer, TYPES_BY_NUMBER[dtype])


@IN_KERNEL.named("EnQue")
def _enque(run: RunningBlock, where: Location, number: int, buffer: int, src: int, dst: int) -> None:
    """The two positions are the queue's own, unless the call names others."""
    queue = _queue(run, number, where)
    queue.enque(run.buffers.get(buffer, _NO_BUFFER), where, EVENTS_BETWEEN.get((POSITIONS[src], POSITIONS[dst])))


@IN_KERNEL.named("DeQue")
def _deque(run: RunningBlock, where: Location, queue: int) -> None:
    _queue(run, queue, where).deque(where)


@IN_KERNEL.named("FreeTensor")
def _free(run: RunningBlock, where: Location, queue: int, buffer: int) -> None:
    _queue(run, queue, where).free(run.buffers.get(buffer, _NO_BUFFER), where)


@IN_KERNEL.named("FreeAllEvent")
def _free_events(run: RunningBlock, where: Location, queue: int) -> None:
    _queue(run, queue, where).free_all_events(where)


@IN_KERNEL.named("FetchEventID")
def _fetch_event(run: RunningBlock, where: Location, event: int) -> int:
    return current_manager(run.block, where).event_ids.fetch(EVENTS[event], where)


@IN_KERNEL.named("AllocEventID")
def _allocate_event(run: RunningBlock, where: Location, event: int) -> int:
    return current_manager(run.block, where).event_ids.allocate(EVENTS[event], where)


@IN_KERNEL.named("ReleaseEventID")
def _release_event(run: RunningBlock, where: Location, event: int, event_id: int) -> None:
    current_manager(run.block, where).event_ids.release(EVENTS[event], event_id)
