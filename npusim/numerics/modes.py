"""Rounding modes and the two saturation flags."""

from typing import NamedTuple

from npusim.errors import UsageError, unknown_name
from npusim.numerics.formats import Array, DType, float16, float32, hifloat8

MODES = ("none", "rint", "floor", "ceil", "round", "trunc", "odd", "hybrid")
COMMON_MODES = ("rint", "floor", "ceil", "round", "trunc")  # those that most casts take


class Saturation(NamedTuple):
    """The core's overflow flags. The defaults are the hardware's."""

    floats: bool = False
    integers: bool = True

    @classmethod
    def of(cls, saturate: bool | None) -> "Saturation":
        if saturate not in (None, True, False):
            raise UsageError(f"saturate must be True, False or None, not {saturate!r}.")
        return cls() if saturate is None else cls(bool(saturate), bool(saturate))

    def governing(self, dst: DType) -> bool:
        return self.integers if dst.is_integer else self.floats


def parse_mode(spec: object) -> str:
    name = str(getattr(spec, "name", spec)).strip().lower().removeprefix("cast_")
    if name not in MODES:
        raise unknown_name("rounding mode", spec, MODES)
    return name


def effective_mode(mode: object, src: DType, dst: DType) -> str:
    """The rounding that `mode`, which may be None or `none`, means for a pair."""
    name = "none" if mode is None else parse_mode(mode)
    if name == "none":
        return "round" if dst is hifloat8 else "rint"
    if name == "hybrid" and not (dst is hifloat8 and src in (float32, float16)):
        raise UsageError(
            f"hybrid rounding takes only float32 or float16 to hifloat8, not {src} to {dst}. "
            "Use rint, floor, ceil, round, trunc or odd."
        )
    return name


def steps_away(mode: str, whole: Array, fraction: Array, negative: Array) -> Array:
    """Whether a magnitude of `whole + fraction` grid steps rounds to `whole + 1`."""
    match mode:
        case "rint":
            return (fraction > 0.5) | ((fraction == 0.5) & (whole & 1 == 1))
        case "round":
            return fraction >= 0.5
        case "floor":
            return (fraction > 0) & negative
        case "ceil":
            return (fraction > 0) & ~negative
        case "odd":
            return (fraction > 0) & (whole & 1 == 0)
        case _:
            return fraction < 0  # trunc: never


def overflows_to_largest(mode: str, negative: Array) -> Array | bool:
    """Where the mode rounds toward zero, so that a finite value cannot become infinite."""
    return {"floor": ~negative, "ceil": negative}.get(mode, mode in ("trunc", "odd"))
