"""The vendor's `asc.runtime.launcher`."""

from dataclasses import dataclass
from typing import Any

from npusim.chips import load_chip
from npusim.jit.launcher import Launcher
from npusim.jit.platform import Platform, member
from npusim.jit.unmodelled import PartlyModelled, stand_ins

__all__ = ["Launcher", "get_platform_info"]
__getattr__ = stand_ins("asc.runtime.launcher", __all__)


@dataclass(frozen=True)
class PlatformInfo(PartlyModelled):
    """The sizes of the matrix unit's buffers are not modelled."""

    ub_size: int


def get_platform_info(platform: Any) -> PlatformInfo:
    return PlatformInfo(load_chip(member(Platform, platform, "platform").value).ub_bytes)
