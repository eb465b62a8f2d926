"""The vendor's `asc.lib.runtime`. There is one device, and a launch is complete when it returns."""

from npusim.jit.devices import *  # noqa: F403
from npusim.jit.devices import __all__ as __all__
from npusim.jit.unmodelled import stand_ins

__getattr__ = stand_ins("asc.lib.runtime", __all__, support="asc.lib.runtime")
