"""A quantisation scheme as users name it: a type, and which elements share a scale."""

import math
import re
from dataclasses import dataclass, fields
from numbers import Integral, Real
from typing import Any

from npusim.chips.quantisers import Operator
from npusim.errors import UsageError, unknown_name
from npusim.numerics import DType, parse_mode, parse_type
from npusim.numerics.blocks import Blocks
from npusim.numerics.formats import bfloat16, float16

MX_TYPES = {
    "mxfp8": "float8_e4m3fn",
    "mxfp8_e4m3": "float8_e4m3fn",
    "mxfp8_e5m2": "float8_e5m2",
    "mxfp4": "float4_e2m1",
}
SCALE_NAMES = "row, tensor, column, group:N, block:RxC, mx, mx:N or static"
_OTHER_NAMES = {"token": "row", "channel": "row"}
_SIZE = r"([1-9]\d{0,8})"
_SCALE = re.compile(rf"(row|tensor|column|static|mx)|(group|mx):{_SIZE}|(block):{_SIZE}x{_SIZE}")


@dataclass(frozen=True)
class Scheme:
    dst: DType
    kind: str  # row, tensor, column, group, block, mx or static
    size: tuple[int, ...] = ()  # of a group, a block or an MX block
    symmetric: bool = True  # a static scheme is not if it has an offset
    mode: str | None = None
    algorithm: int = 0
    axis: int | None = -1  # that MX blocks or static scales run along; None for one static scale
    smoothed: bool = False
    multiply: bool = False  # a static scale is the reciprocal of the step
    sqrt_mode: bool = False  # a static scale is applied twice
    min_scale: float = 0.0
    dst_type_max: float = 0.0
    max_low_bound: float = 0.0

    @classmethod
    def of(cls, to: object, scale: str | None = None, mode: object = None, **options: Any) -> "Scheme":
        """`to` is a type, mxfp8, mxfp4, a whole scheme such as `int8/row`, or a `Scheme`."""
        if isinstance(to, Scheme):
            return to
        known = [field.name for field in fields(cls) if field.name not in ("dst", "kind", "size")]
        for name in options.keys() - known:
            raise unknown_name("option of a scaled cast", name, known)
        if isinstance(to, str) and "/" in to:
            if scale is not None:
                raise UsageError(f"{to!r} names its scale already. Leave out the scale {scale!r}.")
            to, scale = to.split("/", 1)
        name = to.strip().lower() if isinstance(to, str) else ""
        dst = parse_type(MX_TYPES.get(name, to))
        if scale is None:
            scale = "mx" if name in MX_TYPES or (dst.is_float and dst.bits == 4) else "row"
        kind, size = _parse_scale(scale)
        if name in MX_TYPES and kind != "mx":
            raise UsageError(f"{name} has MX scales, not {scale}. Leave the scale out, or name the type {dst}.")
        scheme = cls(dst, kind, size, mode=None if mode is None else parse_mode(mode), **options)
        scheme._check_options()
        return scheme

    def _check_options(self) -> None:
        for name in ("min_scale", "dst_type_max", "max_low_bound"):
            value = getattr(self, name)
            if not isinstance(value, Real) or not 0 <= float(value) < 1e38:
                raise UsageError(f"{name} must be a finite number of at least 0, not {value!r}.")
        if self.algorithm not in (0, 1, 2):
            raise UsageError(f"algorithm must be 0, 1 or 2, not {self.algorithm!r}.")
        if not isinstance(self.axis, Integral) and not (self.axis is None and self.kind == "static"):
            raise UsageError(f"axis must be a whole number, not {self.axis!r}.")
        dynamic = self.operator == "dynamic"
        misplaced = {
            "An asymmetric scale needs a scale by row, group, tensor or column": (
                not self.symmetric and not dynamic and self.kind != "static"
            ),
            "Smoothing needs a scale by row, group, tensor or column": self.smoothed and not dynamic,
            "An algorithm needs an MX scale": self.algorithm and self.kind != "mx",
            "An axis needs an MX or static scale": self.axis != -1 and self.kind not in ("mx", "static"),
            "multiply needs a static scale": self.multiply and self.kind != "static",
            "sqrt_mode needs a static scale that multiplies": (
                self.sqrt_mode and self.operator not in ("reciprocal", "anti")
            ),
            "min_scale needs a scale by block": self.min_scale and self.kind != "block",
            "max_low_bound needs an MX scale with algorithm 1": self.max_low_bound and self.algorithm != 1,
        }
        for problem, applies in misplaced.items():
            if applies:
                raise UsageError(f"{problem}, but the scheme is {self}. Change one or the other.")

    @property
    def operator(self) -> Operator:
        if self.kind == "block":
            return "block"
        if self.kind == "mx":
            return "mx"
        if self.kind != "static":
            return "dynamic"
        if self.dst in (float16, bfloat16):
            return "anti"
        return "reciprocal" if self.multiply else "static"

    @property
    def scale(self) -> str:
        """As `--scale` spells it."""
        if not self.size or (self.kind, self.size) == ("mx", (32,)):
            return self.kind
        return f"{self.kind}:{'x'.join(map(str, self.size))}"

    def __str__(self) -> str:
        for name, dst in MX_TYPES.items():
            if self.scale == "mx" and self.dst.name == dst:
                return name
        return f"{self.dst}/{self.scale}"

    def blocks(self, shape: tuple[int, ...]) -> tuple[Blocks, tuple[int, ...]]:
        """How it cuts up a tensor, and the shape of the scales."""
        if 0 in shape:
            raise UsageError("The tensor is empty, so it has no scale. Leave it out.")
        if self.kind in ("mx", "static") and self.axis is not None:
            return self._along_axis(shape or (1,), self.axis)
        columns = shape[-1] if shape else 1
        rows = math.prod(shape) // columns
        if self.kind in ("tensor", "static"):
            return Blocks(1, rows, columns, rows, columns), (1,)
        if self.kind == "row":
            return Blocks(1, rows, columns, 1, columns), shape[:-1]
        if self.kind == "group":
            return self._groups(rows, columns), (*shape[:-1], columns // self.size[0])
        if len(shape) < 2:
            raise UsageError(f"A scale by {self.kind} needs two axes or more, but the tensor has {len(shape)}.")
        batches = math.prod(shape[:-2])
        if self.kind == "column":
            return Blocks(batches, shape[-2], columns, shape[-2], 1), (*shape[:-2], columns)
        blocks = Blocks(batches, shape[-2], columns, min(self.size[0], shape[-2]), min(self.size[1], columns))
        return blocks, (*shape[:-2], *blocks.grid[1:])

    def _groups(self, rows: int, columns: int) -> Blocks:
        (size,) = self.size
        if columns % size:
            fitting = math.gcd(columns, size)
            advice = f"group:{fitting} or row" if fitting > 1 else "row"
            raise UsageError(f"A group of {size:,} does not divide rows of {columns:,} elements. Scale by {advice}.")
        if self.smoothed:
            return Blocks(1, rows, columns, 1, size)
        return Blocks(1, rows * columns // size, size, 1, size)

    def _along_axis(self, shape: tuple[int, ...], axis: int) -> tuple[Blocks, tuple[int, ...]]:
        if not -len(shape) <= axis < len(shape):
            raise UsageError(
                f"The tensor has {len(shape)} axes, so axis must be from {-len(shape)} to {len(shape) - 1}."
            )
        axis %= len(shape)
        outer, length, inner = math.prod(shape[:axis]), shape[axis], math.prod(shape[axis + 1 :])
        if self.kind == "static" and inner == 1:
            return Blocks(1, outer, length, outer, 1), (length,)
        if self.kind == "static":
            return Blocks(outer, length, inner, 1, inner, shared=True), (length,)
        size = min(self.size[0], length)
        blocks = Blocks(1, outer, length, 1, size) if inner == 1 else Blocks(outer, length, inner, size, 1)
        return blocks, (*shape[:axis], math.ceil(length / size), *shape[axis + 1 :])


def _parse_scale(scale: object) -> tuple[str, tuple[int, ...]]:
    text = re.sub(r"^per[-_]?|\s", "", str(scale).lower())
    match = _SCALE.fullmatch(_OTHER_NAMES.get(text, text))
    if not match:
        raise UsageError(f"Unknown scale {str(scale)[:40]!r}. Write {SCALE_NAMES}, such as group:64 or block:128x128.")
    kind, *sizes = filter(None, match.groups())
    return kind, tuple(map(int, sizes or (["32"] if kind == "mx" else [])))


def names_a_scheme(to: object) -> bool:
    """Whether a destination type brings its scale with it."""
    return isinstance(to, Scheme) or (isinstance(to, str) and ("/" in to or to.strip().lower() in MX_TYPES))


def refuse_scheme(to: object) -> None:
    if names_a_scheme(to):
        raise UsageError(f"{to} has scales, which a cast does not apply. Use `npusim quantize`, or npusim.quantize().")
