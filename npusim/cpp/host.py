"""Serves a program's host code: the ACL runtime, aclnnCast and launches."""

from collections.abc import Sequence
from typing import Any, NoReturn

import msgspec
import numpy as np

from npusim.cpp.calls import ANYWHERE, ON_HOST, TYPES_BY_NUMBER, Answer, type_of
from npusim.cpp.device import run_launch
from npusim.cpp.errors import CrashError
from npusim.cpp.memory import SIZE, Region
from npusim.cpp.process import HOST, Child
from npusim.cpp.toolchains import toolchain_of
from npusim.errors import Location, UsageError, refusal
from npusim.frontends import aclnn
from npusim.frontends.aclnn import constants
from npusim.frontends.aclnn.cast import run_cast
from npusim.frontends.aclnn.status import failed
from npusim.numerics import decode
from npusim.operators.views import Allocation, Pointer, access_fault
from npusim.runtime import Device
from npusim.runtime.host import announce

_CUBE_CORES = (101, 102)
_DEVICE_ATTRIBUTES = {201: "cores", 204: "ub_bytes", 301: "gm_bytes", 302: "l2_bytes"}


class Host:
    """`extra_calls` are handlers that only this program has."""

    def __init__(self, child: Child, device: Device, extra_calls: dict[str, Any] | None = None) -> None:
        self.child, self.device, self.memory = child, device, child.memory
        self.launching_line = child.sites[0]
        self._handles: list[Any] = [None]  # the program holds an object's position here as a pointer
        self._calls = ANYWHERE | ON_HOST | (extra_calls or {})

    def serve(self) -> int:
        """Until the program ends. Returns its exit status."""
        while (batch := self.child.receive()) is not None:
            returned = None
            for message in batch:
                name, site, arguments = msgspec.msgpack.decode(message)
                where = self.child.sites[site]
                if name not in self._calls:
                    problem = "{call} works only inside a kernel, but the host calls it."
                    raise refusal("unsupported", problem, where, call=name)
                returned = self._calls[name](self, where, *arguments)
            self.child.answer(HOST, *Answer.of(returned))
        return self.child.status()

    def handle(self, thing: object) -> int:
        if thing is None:
            return 0
        self._handles.append(thing)
        return len(self._handles) - 1

    def held(self, handle: int, where: Location) -> Any:
        if handle >= len(self._handles):
            raise CrashError(f"{where}: this passes a pointer that no aclCreate call returned. Initialise it first.")
        return self._handles[handle]

    def region_at(self, address: int) -> Region | None:
        return self.memory.region_near(address - self.child.origin)

    def pointer(self, address: int) -> Pointer | None:
        """An address outside device memory points at no bytes."""
        if not address:
            return None
        region = self.region_at(address)
        return (
            Pointer(region.allocation, address - self.child.origin - region.start) if region else Pointer(Allocation(0))
        )


@ON_HOST.named("configure")
def _configure(host: Host, where: Location) -> None:
    host.launching_line = where


@ON_HOST.named("launch")
def _launch(host: Host, where: Location, name: str, blocks: int, parameters: Sequence[tuple[str, int]]) -> None:
    announce(run_launch(host.child, host.device, name, blocks, parameters, host.launching_line))


@ON_HOST.named("called on the host")
def _called_on_the_host(host: Host, where: Location, name: str) -> NoReturn:
    raise CrashError(
        f"{where}: this is a kernel, but the host calls it as a function. Launch it as {name}<<<blocks>>>(...)."
    )


@ON_HOST.named("unknown kernel")
def _unknown_kernel(host: Host, where: Location, name: str) -> NoReturn:
    raise UsageError(f"{where}: no file defines the kernel {name}. Name its source file, and any template arguments.")


@ON_HOST.named("argument count")
def _argument_count(host: Host, where: Location, name: str, takes: int, given: int) -> NoReturn:
    raise UsageError(f"{where}: the kernel {name} takes {takes} arguments, but this launch gives it {given}.")


@ON_HOST.named("aclInit")
def _initialise(host: Host, where: Location) -> int:
    return aclnn.aclInit()


@ON_HOST.named("aclFinalize")
def _finalise(host: Host, where: Location) -> int:
    return aclnn.aclFinalize()


@ON_HOST.named("aclrtSetDevice")
def _set_device(host: Host, where: Location, number: int) -> int:
    return aclnn.aclrtSetDevice(number)


@ON_HOST.named("aclrtGetDeviceInfo")
def _device_info(host: Host, where: Location, attribute: int) -> Answer | int:
    chip = host.device.chip
    if attribute in _CUBE_CORES:
        return Answer.numbers(chip.cores // toolchain_of(chip).vector_cores_per_core)
    if attribute in _DEVICE_ATTRIBUTES:
        return Answer.numbers(getattr(chip, _DEVICE_ATTRIBUTES[attribute]))
    return failed("aclrtGetDeviceInfo", constants.ACL_ERROR_RT_PARAM_INVALID, f"npusim has no attribute {attribute}.")


@ON_HOST.named("aclrtGetSocName")
def _soc_name(host: Host, where: Location) -> Answer:
    return Answer(0, host.device.chip.soc.encode())


@ON_HOST.named("platform")
def _platform(host: Host, where: Location) -> Answer:
    """In the order of the fields of `npusim::Platform`."""
    chip, toolchain = host.device.chip, toolchain_of(host.device.chip)
    cores = chip.cores, chip.cores // toolchain.vector_cores_per_core
    sizes = chip.ub_bytes, chip.l2_bytes, chip.gm_bytes, toolchain.reserved_workspace_bytes
    return Answer.numbers(*cores, *sizes, toolchain.soc_version, int(chip.architecture))


@ON_HOST.named("nanoseconds")
def _nanoseconds(host: Host, where: Location) -> int:
    return round(sum(result.time_us for result in host.device.results) * 1000)


@ON_HOST.named("aclGetRecentErrMsg")
def _recent_error(host: Host, where: Location) -> Answer:
    return Answer(0, (aclnn.aclGetRecentErrMsg() or "").encode())


@ON_HOST.named("aclDataTypeSize")
def _type_size(host: Host, where: Location, number: int) -> int:
    return TYPES_BY_NUMBER[number].sizeof() if number in TYPES_BY_NUMBER else 0


@ON_HOST.named("aclrtMalloc")
def _allocate(host: Host, where: Location, size: int) -> Answer | int:
    if not size:
        return failed("aclrtMalloc", constants.ACL_ERROR_INVALID_PARAM, "The size must not be 0.")
    if region := host.memory.allocate(host.memory.padded(size)):
        return Answer.numbers(host.child.origin + region.start)
    return failed(
        "aclrtMalloc",
        constants.ACL_ERROR_RT_MEMORY_ALLOCATION,
        f"{size:,} bytes do not fit in the {host.memory.free_bytes:,} left.",
    )


@ON_HOST.named("aclrtGetMemInfo")
def _memory_info(host: Host, where: Location) -> Answer:
    return Answer.numbers(host.memory.free_bytes, host.device.chip.gm_bytes)


@ON_HOST.named("GmAlloc")
def _allocate_for_cpu_build(host: Host, where: Location, size: int) -> int:
    region = host.memory.allocate(host.memory.padded(size))
    return host.child.origin + region.start if region else 0


@ON_HOST.named("aclrtFree")
def _free(host: Host, where: Location, address: int) -> int:
    region = host.region_at(address)
    if region is None or host.child.origin + region.start != address:
        return failed(
            "aclrtFree", constants.ACL_ERROR_INVALID_PARAM, "aclrtMalloc did not return this, or it is freed."
        )
    host.memory.free(region)
    return constants.ACL_SUCCESS


@ON_HOST.named("check copy")
def _check_copy(host: Host, where: Location, call: str, room: int, count: int, *addresses: int) -> int:
    """The program moves the bytes itself."""
    if not count:
        return constants.ACL_SUCCESS
    if count > room:
        return failed(
            call, constants.ACL_ERROR_RT_PARAM_INVALID, f"count, {count:,} bytes, is more than destMax, {room:,}."
        )
    for name, address in zip(("dst", "src"), addresses, strict=False):
        pointer = host.pointer(address)
        if pointer is None:
            return failed(call, constants.ACL_ERROR_INVALID_PARAM, f"{name} is null.")
        is_on_device = 0 <= address - host.child.origin < SIZE
        wanted = range(pointer.offset, pointer.offset + count)
        if is_on_device and (fault := access_fault(name, pointer.allocation, wanted)):
            return failed(call, constants.ACL_ERROR_INVALID_PARAM, fault)
    return constants.ACL_SUCCESS


@ON_HOST.named("aclCreateTensor")
def _create_tensor(host: Host, where: Location, address: int, *description: Any) -> int:
    dims, rank, dtype, strides, offset, format, storage, storage_rank = description
    pointer = host.pointer(address)
    return host.handle(
        aclnn.aclCreateTensor(dims, rank, dtype, strides, offset, format, storage, storage_rank, pointer)
    )


@ON_HOST.named("describe tensor")
def _describe_tensor(host: Host, where: Location, handle: int) -> Answer | int:
    tensor = host.held(handle, where)
    return Answer.numbers(tensor.data_type, *tensor.shape) if tensor else constants.ACLNN_ERR_PARAM_NULLPTR


@ON_HOST.named("aclCreateScalar")
def _create_scalar(host: Host, where: Location, data: bytes, number: int) -> int:
    dtype = type_of(number, where)
    return host.handle(decode(np.frombuffer(data, dtype.storage), dtype).item())


@ON_HOST.named("create list")
def _create_list(host: Host, where: Location, items: list[Any]) -> int:
    return host.handle(items)


@ON_HOST.named("aclDestroyTensor")
def _destroy_tensor(host: Host, where: Location, handle: int) -> int:
    return aclnn.aclDestroyTensor(host.held(handle, where))


@ON_HOST.named("aclSetAclOpExecutorRepeatable")
def _make_repeatable(host: Host, where: Location, handle: int) -> int:
    return aclnn.aclSetAclOpExecutorRepeatable(host.held(handle, where))


@ON_HOST.named("aclDestroyAclOpExecutor")
def _destroy_executor(host: Host, where: Location, handle: int) -> int:
    return aclnn.aclDestroyAclOpExecutor(host.held(handle, where))


@ON_HOST.named("plan cast")
def _plan_cast(host: Host, where: Location, source: int, dtype: int, target: int) -> Answer | int:
    status, size, executor = aclnn.aclnnCastGetWorkspaceSize(host.held(source, where), dtype, host.held(target, where))
    return status or Answer.numbers(size, host.handle(executor))


@ON_HOST.named("run cast")
def _run_cast(host: Host, where: Location, workspace: int, size: int, handle: int) -> int:
    return run_cast(host.pointer(workspace), size, host.held(handle, where), None, where)
