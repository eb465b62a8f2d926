"""asc2 under its newest name. Its loops no longer take `parallel`, and its `bool_` is int8."""

from typing import Any

from npusim.frontends import asc2
from npusim.frontends.asc2 import *  # noqa: F403
from npusim.jit.loops import Range
from npusim.jit.unmodelled import stand_ins
from npusim.kernel.errors import KernelTypeError

__all__ = asc2.__all__
bool_ = asc2.int8
__getattr__ = stand_ins("asctile", __all__, profiling="asc.lib.profiling", runtime="asc.lib.runtime")


def range(*bounds: Any, **options: Any) -> Range:  # type: ignore[no-redef]
    if "parallel" in options:
        raise KernelTypeError("asctile.range has no parallel: iterations overlap unless you pass gm_barrier=True.")
    return Range(*bounds, **options)
