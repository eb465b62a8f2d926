"""The vendor's `asc.codegen`."""

from npusim.frontends.asc.codegen import errors
from npusim.jit.unmodelled import stand_ins

__all__ = ["errors"]
__getattr__ = stand_ins("asc.codegen", __all__)
