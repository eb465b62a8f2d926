"""As much of the ACL runtime as an operator's caller needs. The chip is that of the `npusim.device` around it."""

from dataclasses import dataclass
from numbers import Integral
from typing import Any

import numpy as np

from npusim.errors import name_in
from npusim.frontends.aclnn.constants import ACL_ERROR_BAD_ALLOC, ACL_ERROR_INVALID_PARAM, ACL_SUCCESS, aclrtMemcpyKind
from npusim.frontends.aclnn.status import failed
from npusim.numerics import Array
from npusim.operators.views import Allocation, Pointer, access_fault
from npusim.runtime.host import launch_device


@dataclass(eq=False)
class aclrtStream:
    """Work runs as it is queued, so a stream holds none. None is the default stream."""

    destroyed: bool = False


def stream_fault(stream: object) -> str | None:
    if stream is None or (isinstance(stream, aclrtStream) and not stream.destroyed):
        return None
    return "The stream is destroyed, or is no stream. Use one from aclrtCreateStream, or None for the default."


def _status(call: str, fault: str | None) -> int:
    return failed(call, ACL_ERROR_INVALID_PARAM, fault) if fault else ACL_SUCCESS


def _count_fault(name: str, value: Any, least: int = 0) -> str | None:
    is_valid = isinstance(value, Integral) and int(value) >= least
    return None if is_valid else f"{name} must be a whole number of at least {least}, not {value!r}."


def aclInit(configPath: str | None = None) -> int:
    return ACL_SUCCESS


def aclFinalize() -> int:
    return ACL_SUCCESS


def aclrtSetDevice(deviceId: int) -> int:
    return _status("aclrtSetDevice", _count_fault("deviceId", deviceId))


def aclrtResetDevice(deviceId: int) -> int:
    return _status("aclrtResetDevice", _count_fault("deviceId", deviceId))


def aclrtCreateStream() -> tuple[int, aclrtStream]:
    return ACL_SUCCESS, aclrtStream()


def aclrtSynchronizeStream(stream: aclrtStream | None) -> int:
    return _status("aclrtSynchronizeStream", stream_fault(stream))


def aclrtDestroyStream(stream: aclrtStream | None) -> int:
    fault = "The default stream cannot be destroyed." if stream is None else stream_fault(stream)
    if stream is not None and not fault:
        stream.destroyed = True
    return _status("aclrtDestroyStream", fault)


def aclrtMalloc(size: int, policy: int = 0) -> tuple[int, Pointer | None]:
    """The status and a pointer to `size` bytes of poison. The policy makes no difference."""
    if fault := _count_fault("size", size, least=1):
        return _status("aclrtMalloc", fault), None
    chip = launch_device().chip
    if size > chip.gm_bytes:
        cause = f"{size:,} bytes do not fit in the {chip.gm_bytes:,} of GM that {chip.name} has."
        return failed("aclrtMalloc", ACL_ERROR_BAD_ALLOC, cause), None
    return ACL_SUCCESS, Pointer(Allocation(int(size)))


def aclrtFree(devPtr: Pointer | None) -> int:
    if not isinstance(devPtr, Pointer) or devPtr.offset:
        return _status("aclrtFree", f"devPtr must be what aclrtMalloc returned, not {devPtr!r}.")
    if devPtr.allocation.freed:
        return _status("aclrtFree", "This memory has been freed already.")
    devPtr.allocation.free()
    return ACL_SUCCESS


def aclrtMemcpy(dst: object, destMax: int, src: object, count: int, kind: int) -> int:
    """Copies bytes. Host memory is a C-contiguous array, or any other buffer such as a bytearray."""
    fault = _count_fault("destMax", destMax) or _count_fault("count", count) or _kind_fault(dst, src, kind)
    if not fault and count > destMax:
        fault = f"count, {count:,} bytes, is more than destMax, {destMax:,}."
    if fault:
        return _status("aclrtMemcpy", fault)
    target, source = _bytes_at("dst", dst, count), _bytes_at("src", src, count)
    if isinstance(target, str) or isinstance(source, str):
        return _status("aclrtMemcpy", next(each for each in (target, source) if isinstance(each, str)))
    if not target.flags.writeable:
        return _status("aclrtMemcpy", "dst is read-only. Use a writable array or a bytearray.")
    target[:] = source
    return ACL_SUCCESS


def _kind_fault(dst: object, src: object, kind: int) -> str | None:
    if dst is None or src is None:
        return f"{'dst' if dst is None else 'src'} is null."
    actual = aclrtMemcpyKind(2 * isinstance(src, Pointer) + isinstance(dst, Pointer))
    if kind in (actual, aclrtMemcpyKind.ACL_MEMCPY_DEFAULT):
        return None
    return f"kind is {name_in(aclrtMemcpyKind, kind)}, but dst and src make this {actual.name}. dst comes first."


def _bytes_at(name: str, memory: Any, count: int) -> Array | str:
    """`count` bytes, or why there are none."""
    if isinstance(memory, Pointer):
        start, stop = memory.offset, memory.offset + count
        return access_fault(name, memory.allocation, range(start, stop)) or memory.allocation.data[start:stop]
    try:
        data = np.frombuffer(memory, np.uint8)
    except (TypeError, ValueError, BufferError):
        return f"{name} must be a device pointer, a C-contiguous array or a buffer. Use numpy.ascontiguousarray."
    return data[:count] if count <= data.size else f"{name} has {data.size:,} bytes, fewer than count, {count:,}."
