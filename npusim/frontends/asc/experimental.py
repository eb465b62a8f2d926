"""The vendor's `asc.experimental`. It is only another path to the tile language, which asc neither uses nor loads."""

import importlib
from typing import Any

from npusim.jit.unmodelled import stand_ins

_PATHS = {"asctile": "npusim.frontends.asctile"}
__all__ = list(_PATHS)
_stand_in = stand_ins("asc.experimental", __all__)


def __getattr__(name: str) -> Any:
    return importlib.import_module(_PATHS[name]) if name in _PATHS else _stand_in(name)
