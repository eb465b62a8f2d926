"""The scalar unit: elements, raw accesses, its Cast, and DumpTensor."""

from collections.abc import Iterator

import numpy as np

from npusim.cpp.calls import IN_KERNEL, Answer, type_of
from npusim.cpp.device.launch import RunningBlock
from npusim.cpp.device.names import ROUND_MODES
from npusim.cpp.device.tensors import Global, Local
from npusim.cpp.memory import GM_START, UB_START
from npusim.errors import Location
from npusim.isa import GetValue, Operand, RawLoad, RawStore, SetValue
from npusim.kernel.scalars import cast_code
from npusim.kernel.views import check_global_reinterpret
from npusim.numerics import Array, DType, decode, unpack
from npusim.numerics.formats import uint8, uint16, uint32, uint64

_WORDS = {8: uint64, 4: uint32, 2: uint16, 1: uint8}


@IN_KERNEL.named("GetValue")
def _get_value(run: RunningBlock, where: Location, element: Local | Global) -> int:
    return run.block.get_value(element.operand, where)


@IN_KERNEL.named("SetValue")
def _set_value(run: RunningBlock, where: Location, element: Local | Global, code: int) -> None:
    run.block.set_value(element.operand, code, where)


def _operand_at(run: RunningBlock, address: int, where: Location) -> Operand:
    place = address - run.child.origin
    if place < GM_START:
        buffer = run.buffer_at(place - UB_START, where)
        return Operand(buffer, uint8, place - UB_START - buffer.address)
    tensor, offset = run.launch.memory.place_of(address, uint8, where)
    return Operand(tensor, uint8, offset)


def _words(run: RunningBlock, address: int, length: int, where: Location) -> Iterator[tuple[Operand, slice]]:
    """A raw access has no type. It takes that of its tensor or buffer, if that has its size."""
    first = _operand_at(run, address, where)
    known = getattr(first.memory, "dtype", None) or run.block.layout.types.get(first.memory)  # type: ignore[arg-type]
    start = 0
    while start < length:
        size = next(size for size in _WORDS if size <= length - start)
        dtype = known if known and known.bits == 8 * size else _WORDS[size]
        yield first.moved(start).viewed_as(dtype), slice(start, start + size)
        start += size


@IN_KERNEL.named("load")
def _load(run: RunningBlock, where: Location, address: int, length: int, is_element: bool) -> Answer:
    seen = bytearray(length)
    for operand, part in _words(run, address, length, where):
        code = run.block.issue((GetValue if is_element else RawLoad)(operand, where=where))
        if code is not None:
            seen[part] = code.tobytes()
    return Answer(0, bytes(seen))


@IN_KERNEL.named("store")
def _store(run: RunningBlock, where: Location, address: int, data: bytes, is_element: bool) -> None:
    for operand, part in _words(run, address, len(data), where):
        code = int.from_bytes(data[part], "little")
        run.block.issue((SetValue if is_element else RawStore)(operand, code, where=where))


@IN_KERNEL.named("ScalarCast")
def _cast(run: RunningBlock, where: Location, code: int, src: int, dst: int, mode: int) -> int:
    return cast_code(run.block, code, type_of(src, where), type_of(dst, where), ROUND_MODES[mode], where)


@IN_KERNEL.named("ReinterpretGlobal")
def _reinterpret(run: RunningBlock, where: Location, size: int, src: int, dst: int) -> None:
    check_global_reinterpret(run.block, size, type_of(src, where), type_of(dst, where), where)


@IN_KERNEL.named("DumpTensor")
def _dump(run: RunningBlock, where: Location, tensor: Local | Global, tag: int, count: int, shape: list[int]) -> Answer:
    """Looking is not an access."""
    operand, dtype = tensor.operand, tensor.operand.dtype
    data = run.block.core.view(operand)[: max(operand.limit - operand.offset, 0)] if operand.offset >= 0 else None
    shown = 0 if data is None else min(count, data.size * 8 // dtype.bits)
    words = [] if data is None else _spelt(unpack(data, dtype, shown), dtype)
    address, position = operand.address(), "GM" if operand.in_gm else "UB"
    head = f"DumpTensor: desc={tag}, addr={address:x}, data_type={dtype}, position={position}, dump_size={count}"
    return Answer(0, f"{head}\n{_nested(words, shape or [len(words)])}\n".encode())


def _spelt(codes: Array, dtype: DType) -> list[str]:
    values = decode(np.ascontiguousarray(codes), dtype).tolist()
    return [f"{value:.6f}" if dtype.is_float or dtype.part else str(int(value)) for value in values]


def _nested(words: list[str], shape: list[int]) -> str:
    size = int(np.prod(shape[1:]))
    if len(shape) == 1:
        return f"[{', '.join(words[index] if index < len(words) else '-' for index in range(shape[0]))}]"
    rows = [_nested(words[index * size : (index + 1) * size], shape[1:]) for index in range(shape[0])]
    return "[" + ",\n".join(rows) + "]"
