"""The vendor's `asc.runtime.config`: choosing the chip."""

from npusim.jit.platform import (
    Backend,
    CompilationArch,
    KernelType,
    Platform,
    platform_to_arch,
    set_platform,
)
from npusim.jit.unmodelled import stand_ins

__all__ = ["Backend", "CompilationArch", "KernelType", "Platform", "platform_to_arch", "set_platform"]
__getattr__ = stand_ins("asc.runtime.config", __all__)
