"""The vendor's `asc.experimental`. It is only another path to the tile language, which asc neither uses nor loads."""

from npusim.jit.unmodelled import stand_ins

_PATHS = {"asctile": "asctile"}
__all__ = list(_PATHS)
__getattr__ = stand_ins("asc.experimental", __all__, **_PATHS)
