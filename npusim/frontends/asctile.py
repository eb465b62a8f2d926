"""asc2 under its newest name. The only difference is that its loops no longer take `parallel`."""

from typing import Any

from npusim.frontends import asc2
from npusim.frontends.asc2 import *  # noqa: F403
from npusim.jit.loops import Range
from npusim.jit.unmodelled import stand_ins
from npusim.kernel.errors import KernelTypeError

__all__ = asc2.__all__
__getattr__ = stand_ins("asctile", __all__)


def range(*bounds: Any, **options: Any) -> Range:  # type: ignore[no-redef]
    if "parallel" in options:
        raise KernelTypeError("asctile.range has no parallel: iterations overlap unless you pass gm_barrier=True.")
    return Range(*bounds, **options)
