"""The vendor's `asc.lib.runtime`. A launch is complete when it returns, so streams have nothing to do."""

from npusim.jit.unmodelled import stand_ins
from npusim.runtime.host import launch_device

__all__ = ["current_platform", "current_stream", "synchronize"]
__getattr__ = stand_ins("asc.lib.runtime", __all__)


def current_stream() -> int:
    return 0


def current_platform() -> str:
    return launch_device().chip.soc


def synchronize(timeout: int = 0) -> None:
    pass
