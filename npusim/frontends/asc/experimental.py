"""The vendor's `asc.experimental`."""

from npusim.frontends import asctile
from npusim.jit.unmodelled import stand_ins

__all__ = ["asctile"]
__getattr__ = stand_ins("asc.experimental", __all__)
