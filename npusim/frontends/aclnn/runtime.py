"""As much of the ACL runtime as an operator's caller needs. The chip is that of the `npusim.device` around it."""

from dataclasses import dataclass
from numbers import Integral
from typing import Any
from weakref import WeakKeyDictionary, WeakSet

import numpy as np

from npusim.frontends.aclnn.constants import (
    ACL_ERROR_INVALID_PARAM,
    ACL_ERROR_REPEAT_INITIALIZE,
    ACL_ERROR_RT_INVALID_DEVICEID,
    ACL_ERROR_RT_MEMORY_ALLOCATION,
    ACL_ERROR_RT_PARAM_INVALID,
    ACL_SUCCESS,
)
from npusim.frontends.aclnn.status import failed
from npusim.numerics import Array
from npusim.operators.views import Allocation, Pointer, access_fault
from npusim.runtime import active_device
from npusim.runtime.host import hosts, launch_device

DEVICE_IDS = range(8)  # a server's cards; each id stands for the one simulated device

_initialised: WeakSet[object] = WeakSet()
_allocated: WeakKeyDictionary[object, WeakSet[Allocation]] = WeakKeyDictionary()


def _process() -> object:
    """What stands for the calling process: a `with npusim.device` block starts afresh, as a script does."""
    return active_device() or hosts[-1]


@dataclass(eq=False)
class aclrtStream:
    """Work runs as it is queued, so a stream holds none. None is the default stream."""

    destroyed: bool = False


def stream_fault(stream: object) -> str | None:
    if stream is None or (isinstance(stream, aclrtStream) and not stream.destroyed):
        return None
    return "The stream has been destroyed, or is not a stream. Use one from aclrtCreateStream, or None for the default."


def _status(call: str, fault: str | None) -> int:
    return failed(call, ACL_ERROR_INVALID_PARAM, fault) if fault else ACL_SUCCESS


def _count_fault(name: str, value: Any, least: int = 0) -> str | None:
    is_valid = isinstance(value, Integral) and int(value) >= least
    return None if is_valid else f"{name} must be a whole number of at least {least}, not {value!r}."


def aclInit(configPath: str | None = None) -> int:
    if _process() in _initialised:
        return failed("aclInit", ACL_ERROR_REPEAT_INITIALIZE, "It has been called already. Call aclFinalize first.")
    _initialised.add(_process())
    return ACL_SUCCESS


def aclFinalize() -> int:
    _initialised.clear()
    return ACL_SUCCESS


def _device_status(call: str, deviceId: object) -> int:
    if isinstance(deviceId, Integral) and deviceId in DEVICE_IDS:
        return ACL_SUCCESS
    return failed(
        call, ACL_ERROR_RT_INVALID_DEVICEID, f"deviceId must be from 0 to {DEVICE_IDS[-1]}, not {deviceId!r}."
    )


def aclrtSetDevice(deviceId: int) -> int:
    return _device_status("aclrtSetDevice", deviceId)


def aclrtResetDevice(deviceId: int) -> int:
    return _device_status("aclrtResetDevice", deviceId)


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
    chip, allocations = launch_device().chip, _allocated.setdefault(_process(), WeakSet())
    used = sum(each.size for each in allocations if not each.freed)
    if used + int(size) > chip.gm_bytes:
        cause = f"{size:,} bytes do not fit in the {chip.gm_bytes:,} of GM that {chip.name} has, with {used:,} in use."
        return failed("aclrtMalloc", ACL_ERROR_RT_MEMORY_ALLOCATION, cause), None
    allocations.add(allocation := Allocation(int(size)))
    return ACL_SUCCESS, Pointer(allocation)


def aclrtFree(devPtr: Pointer | None) -> int:
    if not isinstance(devPtr, Pointer) or devPtr.offset:
        return _status("aclrtFree", f"devPtr must be what aclrtMalloc returned, not {devPtr!r}.")
    if devPtr.allocation.freed:
        return _status("aclrtFree", "This memory has been freed already.")
    devPtr.allocation.free()
    return ACL_SUCCESS


def aclrtMemcpy(dst: object, destMax: int, src: object, count: int, kind: int) -> int:
    """Copies bytes. Host memory is a C-contiguous array, or any other buffer such as a bytearray.

    The pointers decide the direction, and `kind` is ignored.
    """
    fault = _count_fault("destMax", destMax) or _count_fault("count", count)
    if fault or count == 0:
        return _status("aclrtMemcpy", fault)
    if dst is None or src is None:
        return _status("aclrtMemcpy", f"{'dst' if dst is None else 'src'} is null.")
    if count > destMax:
        cause = f"count, {count:,} bytes, is more than destMax, {destMax:,}."
        return failed("aclrtMemcpy", ACL_ERROR_RT_PARAM_INVALID, cause)
    target, source = _bytes_at("dst", dst, count), _bytes_at("src", src, count)
    if isinstance(target, str) or isinstance(source, str):
        return _status("aclrtMemcpy", next(each for each in (target, source) if isinstance(each, str)))
    if not target.flags.writeable:
        return _status("aclrtMemcpy", "dst is read-only. Use a writable array or a bytearray.")
    target[:] = source
    return ACL_SUCCESS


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
