"""The vendor's names for backends and chips, and choosing one."""

from enum import Enum
from typing import Any, TypeVar

from npusim.chips import Chip, load_chip
from npusim.errors import unknown_name
from npusim.runtime.host import hosts

Member = TypeVar("Member", bound=Enum)


class Backend(Enum):
    Model = "Model"
    NPU = "NPU"


class Platform(Enum):
    Ascend910B1 = "Ascend910B1"
    Ascend910B2 = "Ascend910B2"
    Ascend910B2C = "Ascend910B2C"
    Ascend910B3 = "Ascend910B3"
    Ascend910B4 = "Ascend910B4"
    Ascend910B4_1 = "Ascend910B4-1"
    Ascend910_9362 = "Ascend910_9362"
    Ascend910_9372 = "Ascend910_9372"
    Ascend910_9381 = "Ascend910_9381"
    Ascend910_9382 = "Ascend910_9382"
    Ascend910_9391 = "Ascend910_9391"
    Ascend910_9392 = "Ascend910_9392"
    Ascend950PR_950z = "Ascend950PR_950z"
    Ascend950PR_9579 = "Ascend950PR_9579"
    Ascend950PR_957b = "Ascend950PR_957b"
    Ascend950PR_957c = "Ascend950PR_957c"
    Ascend950PR_957d = "Ascend950PR_957d"
    Ascend950PR_9589 = "Ascend950PR_9589"
    Ascend950PR_958b = "Ascend950PR_958b"
    Ascend950PR_9599 = "Ascend950PR_9599"


class CompilationArch(Enum):
    C220 = "c220"
    C310 = "c310"


class KernelType(Enum):
    AIV_ONLY = 0
    AIC_ONLY = 1
    MIX_AIV_HARD_SYNC = 2
    MIX_AIC_HARD_SYNC = 3
    MIX_AIV_1_0 = 4
    MIX_AIC_1_0 = 5
    MIX_AIC_1_1 = 6
    MIX_AIC_1_2 = 7


# The architectures that the vendor's Python compiler has a target for.
COMPILER_TARGETS = {"2201": CompilationArch.C220, "3510": CompilationArch.C310}


def member(kind: type[Member], value: object, what: str) -> Member:
    """An enum's member, from itself, its value or its name."""
    if isinstance(value, kind):
        return value
    for candidate in kind:
        if value in (candidate.value, candidate.name):
            return candidate
    raise unknown_name(what, value, kind.__members__)


def _chip_of(platform: Platform | str) -> Chip:
    return load_chip(platform.value if isinstance(platform, Platform) else platform)


def platform_to_arch(platform: Platform | str) -> CompilationArch:
    return COMPILER_TARGETS[_chip_of(member(Platform, platform, "platform")).architecture]


def set_platform(
    backend: Backend | str, soc_version: Platform | str | None = None, device_id: Any = None, check: bool = True
) -> None:
    """Picks the chip, unless `npusim.device(...)` or `--chip` has. Either backend is simulated."""
    on_card = member(Backend, backend, "backend") is Backend.NPU
    hosts[-1].choose(_chip_of(soc_version or Platform.Ascend910B1))
    hosts[-1].on_card = False
    if on_card:
        hosts[-1].use_card()
