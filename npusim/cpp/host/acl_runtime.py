"""The ACL runtime: the device, its memory and its clock."""

from npusim.cpp.calls import ON_HOST, TYPES_BY_NUMBER, Answer
from npusim.cpp.host.server import Host
from npusim.cpp.memory import SIZE
from npusim.cpp.toolchains import toolchain_of
from npusim.errors import Location
from npusim.frontends import aclnn
from npusim.frontends.aclnn import constants
from npusim.frontends.aclnn.status import failed
from npusim.operators.views import access_fault

# By their numbers in aclrtDevAttr.
_CUBE_CORES = (101, 102)
_DEVICE_ATTRIBUTES = {201: "cores", 204: "ub_bytes", 301: "gm_bytes", 302: "l2_bytes"}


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
