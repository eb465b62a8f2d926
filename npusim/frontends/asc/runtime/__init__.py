"""The vendor's `asc.runtime`."""

from npusim.frontends.asc.runtime import config, launcher
from npusim.jit.unmodelled import stand_ins

__all__ = ["config", "launcher"]
__getattr__ = stand_ins("asc.runtime", __all__)
