"""A launch's arguments: arrays become addresses in GM, and numbers become run-time scalars."""

import sys
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from npusim.isa import Operand
from npusim.jit.scalars import PlainValue, whole
from npusim.jit.source import caller
from npusim.kernel.errors import KernelTypeError, KernelValueError, described
from npusim.kernel.views import byte_offset
from npusim.numerics import DType, TypedArray, typed
from npusim.numerics.formats import int32


def whole_bytes(elements: int, dtype: DType) -> int:
    """The distance in bytes to an element. Only a four-bit type can need the user's line."""
    return byte_offset(elements, dtype, caller() if dtype.bits % 8 else None)


@dataclass(frozen=True)
class GlobalAddress:
    """An array argument: a pointer into GM. `size` counts the elements from here to the array's end."""

    operand: Operand
    size: int

    @property
    def dtype(self) -> DType:
        return self.operand.dtype

    def __add__(self, elements: Any) -> "GlobalAddress":
        count = whole(elements, "An address's offset")
        return replace(self, operand=self.operand.moved(whole_bytes(count, self.dtype)), size=self.size - count)

    __radd__ = __add__

    def __sub__(self, elements: Any) -> "GlobalAddress":
        return self + -whole(elements, "An address's offset")

    def __repr__(self) -> str:
        return f"<GlobalAddress of {self.dtype}: {self.operand.memory.name} + {self.operand.offset:,} bytes>"


def _is_torch(value: object) -> bool:
    torch = sys.modules.get("torch")
    return torch is not None and isinstance(value, torch.Tensor)


def is_array(value: Any) -> bool:
    return isinstance(value, np.ndarray | TypedArray) or (_is_torch(value) and value.ndim > 0)


def run_time_scalar(name: str, value: Any) -> PlainValue | None:
    if _is_torch(value):
        value = typed(value.reshape(1)).array[0]
    if value is None:
        return None
    if not isinstance(value, int | float | np.generic | PlainValue):
        raise KernelTypeError(
            f"The argument {name} is a {described(value)}, but a kernel takes arrays, numbers and structs. "
            "Annotate the parameter with ConstExpr, or pass ConstExpr(value)."
        )
    if isinstance(value, int) and not int32.limits[0] <= value <= int32.limits[1]:
        raise KernelValueError(f"The argument {name} is {value:,}, but an int is passed as int32. Pass np.int64(...).")
    return PlainValue.of(value)
