"""DataCopy and its relatives, and the registers that they read."""

import math
from dataclasses import replace
from itertools import product
from typing import Any

import numpy as np

from npusim.chips import BLOCK_BYTES
from npusim.cpp.calls import IN_KERNEL, type_of, unmodelled
from npusim.cpp.device.launch import RunningBlock
from npusim.cpp.device.tensors import Global, Local
from npusim.errors import Finding, Location
from npusim.isa import Copy, CopyView, Operand, Padding, round_up, vector_instruction
from npusim.isa.views import Layout
from npusim.kernel import Block
from npusim.kernel.copies import (
    NO_PADDING,
    Bursts,
    copy_blocks,
    copy_elements,
    copy_padded,
    set_atomic,
    set_atomic_type,
)
from npusim.kernel.events import pipe_barrier
from npusim.kernel.results import hand_over
from npusim.kernel.slices import Slice, copy_slices, sized
from npusim.numerics import DType, decode
from npusim.numerics.formats import uint8, uint16, uint32

Tensor = Local | Global
_FILL_BYTES = 16384  # the most of UB that InitOutput takes


def _loop_modes(block: Block) -> dict[bool, list[list[int]]]:
    """For loads and for stores: the count, source stride and destination stride of each loop, the outer first."""
    return {True: [], False: []}


def _value_of(code: int, dtype: DType) -> Any:
    return decode(np.array([code % 2**dtype.bits], dtype.storage), dtype).item()


def _check_declared_size(run: RunningBlock, dst: Tensor, src: Tensor, where: Location) -> None:
    """The device does not enforce the size that SetGlobalBuffer gives, and many programs give a wrong one."""
    tensor = dst if type(dst) is Global else src
    if not isinstance(tensor, Global) or tensor.declared_end is None:
        return
    copy = run.block.instructions[-1]
    if not isinstance(copy, Copy):
        return
    pitch = copy.dst_pitch if tensor is dst else copy.src_pitch
    start = tensor.operand.offset
    stop = start + (copy.bursts - 1) * pitch + copy.burst_bytes
    if round_up(tensor.declared_end) < stop <= tensor.operand.limit and copy.bursts and copy.burst_bytes:
        problem = "{instruction} uses bytes {start:,} to {stop:,} of {memory}, which was declared to end at {limit:,}."
        facts: dict[str, Any] = {
            "start": start,
            "stop": stop,
            "memory": tensor.operand.memory.name,
            "limit": tensor.declared_end,
        }
        advice = "The device does not check, but correct the size in SetGlobalBuffer."
        finding = Finding.of("out-of-bounds", problem, where, advice=advice, instruction=copy.name, **facts)
        run.block.core.report(replace(finding, severity="warning"))


@IN_KERNEL.named("DataCopy")
def _copy(run: RunningBlock, where: Location, dst: Tensor, src: Tensor, count: int) -> None:
    copy_elements(run.block, dst.operand, src.operand, count, where)
    _check_declared_size(run, dst, src, where)


@IN_KERNEL.named("DataCopyBlocks")
def _copy_blocks(run: RunningBlock, where: Location, dst: Tensor, src: Tensor, bursts: list[int]) -> None:
    copy_blocks(run.block, dst.operand, src.operand, Bursts(*bursts), where)
    _check_declared_size(run, dst, src, where)


@IN_KERNEL.named("DataCopySlices")
def _copy_slices(
    run: RunningBlock,
    where: Location,
    dst: Tensor,
    src: Tensor,
    dst_fields: list[list[int]],
    src_fields: list[list[int]],
    dst_shape: list[int],
    src_shape: list[int],
) -> None:
    dst_slices = sized([Slice(*fields) for fields in dst_fields], dst_shape)
    src_slices = sized([Slice(*fields) for fields in src_fields], src_shape)
    copy_slices(run.block, dst.operand, src.operand, dst_slices, src_slices, where)


@IN_KERNEL.named("DataCopyPad")
def _copy_padded(
    run: RunningBlock, where: Location, dst: Tensor, src: Tensor, fields: list[int], mode: int, pads: Any = None
) -> None:
    block, bursts, padding = run.block, Bursts(*fields), NO_PADDING
    if pads and any(pads):
        has_value, left, right, code = pads
        padding = Padding(left, right, _value_of(code, dst.operand.dtype) if has_value else None)
    loops = block.state(_loop_modes)[type(src) is Global]
    if not loops:
        copy_padded(block, dst.operand, src.operand, bursts, padding, bool(mode), where)
        return _check_declared_size(run, dst, src, where)
    for indices in product(*(range(count) for count, _, _ in loops)):
        source, target = (sum(i * loop[side] for i, loop in zip(indices, loops, strict=True)) for side in (1, 2))
        copy_padded(block, dst.operand.moved(target), src.operand.moved(source), bursts, padding, bool(mode), where)


@IN_KERNEL.named("SetLoopMode")
def _set_loop_mode(run: RunningBlock, where: Location, for_loads: bool, loops: list[list[int]]) -> None:
    _needs_extended_copies(run.block, "loop mode for DataCopyPad", where)
    run.block.state(_loop_modes)[for_loads] = loops


def _needs_extended_copies(block: Block, what: str, where: Location) -> None:
    if not block.chip.extended_copy_pad:
        block.refuse("unsupported", "{chip} has no {what}.", where, chip=block.chip.name, what=what)


@IN_KERNEL.named("MultiCopy")
def _copy_dimensions(
    run: RunningBlock, where: Location, dst: Local, src: Global, loops: list[list[int]], pads: bool
) -> None:
    """One copy gathers the axes that are dense in UB, and is repeated over the others."""
    _needs_extended_copies(run.block, "DataCopy of several dimensions", where)
    sizes, src_strides, dst_strides, left, right = loops
    if pads or any(left + right):
        unmodelled(run, where, "padding in a DataCopy of several dimensions")
    if not all(sizes):
        return
    dense: list[tuple[int, int]] = []
    others = []
    for dst_stride, size, src_stride in sorted(zip(dst_strides, sizes, src_strides, strict=True)):
        if size == 1 or dst_stride == math.prod(count for count, _ in dense):
            dense.insert(0, (size, src_stride))
        else:
            others.append([(index * dst_stride, index * src_stride) for index in range(size)])
    layout = Layout(tuple(size for size, _ in dense), tuple(stride for _, stride in dense))
    dtype = dst.operand.dtype
    for offsets in product(*others):
        target, source = (dtype.nbytes(sum(each[side] for each in offsets)) for side in (0, 1))
        operands = dst.operand.moved(target), src.operand.moved(source)
        run.block.issue(
            CopyView(*operands, dtype.nbytes(layout.size), shape=layout.shape, strides=layout.strides, where=where)
        )


@IN_KERNEL.named("SetPadValue")
def _set_pad_value(run: RunningBlock, where: Location, value: float) -> None:
    run.block.registers.pad_value = value


@IN_KERNEL.named("SetAtomic")
def _set_atomic(run: RunningBlock, where: Location, operation: Any, dtype: int) -> None:
    set_atomic(run.block, operation, type_of(dtype, where), where)


@IN_KERNEL.named("SetAtomicType")
def _set_atomic_type(run: RunningBlock, where: Location, dtype: int) -> None:
    set_atomic_type(run.block, type_of(dtype, where), where)


@IN_KERNEL.named("SetAtomicNone")
def _set_no_atomic(run: RunningBlock, where: Location) -> None:
    set_atomic(run.block, None, None, where)


@IN_KERNEL.named("InitOutput")
def _fill(run: RunningBlock, where: Location, dst: Global, count: int, code: int, top: int) -> None:
    """Fills a piece of the UB beyond the buffers, and copies that out as often as needed."""
    block, dtype = run.block, dst.operand.dtype
    nbytes = dtype.nbytes(count)
    pattern = np.frombuffer(code.to_bytes(8, "little")[: dtype.sizeof()] * 8, np.uint8)[:8]
    if not nbytes:
        return
    if (pattern[:4] != pattern[4:]).any():
        unmodelled(run, where, "InitOutput of a 64-bit value whose halves differ")
    room = max(min(block.chip.ub_bytes - top, _FILL_BYTES, round_up(nbytes)), BLOCK_BYTES)
    scratch = Operand(block.layout.place("InitOutput", top, room, uint8, where), dtype)
    word = uint16 if dtype.bits <= 16 else uint32
    extent, scalar = room // word.sizeof(), int(pattern.view(word.storage)[0])
    pipe_barrier(block, "ALL", where)
    block.issue(
        vector_instruction(block.chip, "duplicate", scratch.viewed_as(word), extent=extent, scalar=scalar, where=where)
    )
    hand_over(block, "V_MTE3", where)
    for start in range(0, nbytes, room):
        target, length = dst.operand.moved(start), min(room, nbytes - start)
        if block.chip.can_pad(dtype):
            copy_padded(block, target, scratch, Bursts(1, length, 0, 0), NO_PADDING, False, where)
        else:
            copy_blocks(block, target, scratch, Bursts(1, round_up(length) // BLOCK_BYTES, 0, 0), where)
    pipe_barrier(block, "ALL", where)
