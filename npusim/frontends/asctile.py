"""asc2 under its newest name. Its loops no longer take `parallel`, and its `bool_` is int8."""

import importlib
from typing import Any

from npusim.frontends import asc2
from npusim.frontends.asc2 import *  # noqa: F403
from npusim.jit.loops import Range
from npusim.jit.unmodelled import stand_ins
from npusim.kernel.errors import KernelTypeError

__all__ = asc2.__all__
bool_ = asc2.int8
_PATHS = {name: f"npusim.frontends.asc.lib.{name}" for name in ("profiling", "runtime")}
_stand_in = stand_ins("asctile", __all__)


def __getattr__(name: str) -> Any:
    return importlib.import_module(_PATHS[name]) if name in _PATHS else _stand_in(name)


def range(*bounds: Any, **options: Any) -> Range:  # type: ignore[no-redef]
    if "parallel" in options:
        raise KernelTypeError("asctile.range has no parallel: iterations overlap unless you pass gm_barrier=True.")
    return Range(*bounds, **options)
