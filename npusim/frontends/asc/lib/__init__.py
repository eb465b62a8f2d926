"""The vendor's `asc.lib`."""

from npusim.frontends.asc.lib import profiling, runtime
from npusim.jit.unmodelled import stand_ins

__all__ = ["profiling", "runtime"]
__getattr__ = stand_ins("asc.lib", __all__)
