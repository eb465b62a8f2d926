"""What a host program can ask of the vendor's runtime. There is one device, and streams have nothing to do."""

from enum import IntEnum
from typing import Any

from npusim.chips import load_chip
from npusim.errors import UsageError
from npusim.jit.platform import COMPILER_TARGETS, Backend, Platform, member, set_platform
from npusim.kernel.errors import NotModelledError
from npusim.runtime import active_device
from npusim.runtime.host import hosts, launch_device

__all__ = [
    "DeviceInfoType",
    "DeviceModuleType",
    "create_stream",
    "current_device",
    "current_platform",
    "current_stream",
    "current_tick",
    "default_device",
    "destroy_stream",
    "device_count",
    "device_info",
    "get_soc_version",
    "is_available",
    "is_initialized",
    "is_model",
    "reset_device",
    "set_device",
    "set_soc_version",
    "synchronize",
    "synchronize_device",
    "use_model",
    "use_npu",
]


class DeviceModuleType(IntEnum):
    RT_MODULE_TYPE_AICORE = 4
    RT_MODULE_TYPE_VECTOR_CORE = 7


class DeviceInfoType(IntEnum):
    INFO_TYPE_CORE_NUM = 3


def get_soc_version() -> Platform:
    """That of the device on which a launch would run. A SoC that the enumeration lacks gives its nearest relative."""
    if active_device() is None and hosts[-1].chip is None:
        return Platform.Ascend910B1
    chip = launch_device().chip
    same = [each for each in Platform if each.value == chip.soc]
    related = (each for each in Platform if load_chip(each.value).architecture == chip.architecture)
    return same[0] if same else next(related, Platform.Ascend910B1)


def set_soc_version(soc_version: Platform | str) -> None:
    set_platform(Backend.NPU if hosts[-1].on_card else Backend.Model, member(Platform, soc_version, "platform"))


def current_platform() -> str:
    return launch_device().chip.soc


def device_info(module_type: int, info_type: int, device_id: Any = None) -> int:
    """The number of vector cores, or of the AI Cores that hold two of them each."""
    if info_type != DeviceInfoType.INFO_TYPE_CORE_NUM or module_type not in list(DeviceModuleType):
        raise NotModelledError("npusim's device_info gives only INFO_TYPE_CORE_NUM, of vector cores or of AI Cores.")
    chip = launch_device().chip
    is_paired = module_type == DeviceModuleType.RT_MODULE_TYPE_AICORE and chip.architecture in COMPILER_TARGETS
    return chip.cores // 2 if is_paired else chip.cores


def use_model() -> None:
    hosts[-1].on_card = False


def use_npu() -> None:
    hosts[-1].use_card()


def is_model() -> bool:
    return not hosts[-1].on_card


def is_available() -> bool:
    return True


is_initialized = is_available


def device_count() -> int:
    return 1


def current_device() -> int:
    return 0


default_device = current_device


def set_device(device_id: int) -> None:
    if device_id != 0:
        raise UsageError(f"npusim has one device, 0, and not {device_id}.")


def reset_device(device_id: int | None = None) -> None:
    set_device(device_id or 0)


def current_stream(device_id: int | None = None) -> int:
    return 0


def create_stream(priority: int = 0) -> object:
    return object()


def destroy_stream(stream: object) -> None:
    pass


def synchronize(stream_handle: object = None, timeout: int = 0) -> None:
    pass


def synchronize_device() -> None:
    pass


def current_tick() -> None:
    """Only the vendor's own simulator counts ticks. A launch returns its cycles."""
