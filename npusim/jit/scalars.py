"""Run-time scalars, which have a type and follow C."""

import math
import operator
from collections.abc import Callable
from numbers import Real
from typing import Any

import numpy as np

from npusim.jit.block import running_block
from npusim.jit.source import caller
from npusim.jit.types import ConstExpr, data_type, unwrapped
from npusim.kernel.errors import KernelRuntimeError, KernelTypeError, KernelZeroDivisionError, described
from npusim.kernel.scalars import INT32_VALUES, Number, fitted, from_literal
from npusim.numerics import Array, DType, decode, encode_scalar, parse_type
from npusim.numerics.formats import float32, int8, int32

Operation = Callable[[Number, Number], Number]


def number_of(value: object) -> Number | None:
    """The Python number in any kind of scalar, or None for anything else."""
    if isinstance(value, PlainValue):
        return value.value
    if isinstance(value, np.generic):
        value = value.item()
    if isinstance(value, (int, float, complex)):
        return value
    return number_of(value.value) if isinstance(value, ConstExpr) else None


def whole(value: Any, what: str) -> int:
    """An argument that must be an integer."""
    if type(value) is int:
        return value
    if type(value) is PlainValue and type(value.value) is int:
        return value.value
    try:
        return operator.index(unwrapped(value))
    except TypeError:
        raise KernelTypeError(f"{what} must be an integer, not {value!r}.") from None


def checked_number(value: object) -> Number:
    number = number_of(value)
    if number is None:
        raise KernelTypeError(f"Expected a number, not {described(value)}.")
    return number


def converted(value: object, dtype: DType) -> Number:
    """Any scalar as a number of `dtype`."""
    if type(value) is PlainValue:
        return fitted(value.value, dtype)
    if type(value) is int:
        return fitted(value, dtype)
    number = checked_number(value)
    return from_literal(number, dtype) if isinstance(unwrapped(value), float) else fitted(number, dtype)


def _divide(a: Number, b: Number) -> Number:
    if isinstance(a, int):
        try:
            return abs(a) // abs(b) * (1 if (a < 0) == (b < 0) else -1)
        except ZeroDivisionError:
            raise KernelZeroDivisionError(f"A run-time integer, {a:,}, is divided by 0.") from None
    with np.errstate(all="ignore"):
        return np.divide(a, b).item()


def _remainder(a: Number, b: Number) -> Number:
    if isinstance(a, int):
        return a - b * _divide(a, b)
    return math.fmod(a, b) if b and math.isfinite(a) else math.nan


def _count_operation() -> None:
    if block := running_block():
        block.scalar_operations += 1


def _arithmetic(operation: Operation) -> tuple[Callable[..., Any], Callable[..., Any]]:
    """An operator and its reflection. The left-most run-time operand sets the type."""

    def forward(self: "PlainValue", other: object) -> Any:
        _count_operation()
        if self.dtype is int32:  # a fast path for the arithmetic of offsets, which every tile does
            number = other.value if type(other) is PlainValue else other
            if type(number) is int and number in INT32_VALUES:
                return PlainValue(operation(self.value, number), int32)
        if number_of(other) is None:
            return NotImplemented
        return PlainValue(operation(self.value, converted(other, self.dtype)), self.dtype)

    def reflected(self: "PlainValue", other: object) -> Any:
        if number_of(other) is None:
            return NotImplemented
        _count_operation()
        return PlainValue(operation(converted(other, self.dtype), self.value), self.dtype)

    return forward, reflected


def _as_run_time_bool(method: str) -> Callable[..., Any]:
    return lambda self, *args, **named: getattr(PlainValue.of(self), method)(*args, **named)


class Condition(int):
    """What comparing run-time scalars gives: a bool that has their methods, as in `(i < n).logical_and(ok)`."""

    __slots__ = ()
    logical_and, logical_or, logical_not = map(_as_run_time_bool, ("logical_and", "logical_or", "logical_not"))
    cast = to = _as_run_time_bool("to")

    def __repr__(self) -> str:
        return repr(bool(self))


_TRUE, _FALSE = Condition(True), Condition(False)


def _comparison(operation: Operation) -> Callable[..., Any]:
    def compare(self: "PlainValue", other: object) -> Any:
        if (number := number_of(other)) is None:
            return NotImplemented
        _count_operation()
        both_whole = self.dtype.is_integer and isinstance(number, int)
        return _TRUE if operation(self.value, number if both_whole else converted(other, self.dtype)) else _FALSE

    return compare


class PlainValue:
    """A scalar in a register. Integer `/` and `//` truncate, `%` takes the dividend's sign, and results wrap."""

    __slots__ = ("_code", "dtype", "value")
    __array_priority__ = 100  # so that a NumPy scalar on the left defers to us

    def __init__(self, value: Number, dtype: DType) -> None:
        self.value, self.dtype = fitted(value, dtype), dtype
        self._code: int | None = None

    @classmethod
    def of(cls, value: object) -> "PlainValue":
        """A kernel's argument: int is int32, float is float32, bool is int8, and NumPy scalars keep their type."""
        if isinstance(value, PlainValue):
            return value
        if isinstance(value, bool | np.bool_ | Condition):
            return cls(int(value), int8)
        if isinstance(value, np.generic):
            return cls(value.item(), parse_type(value.dtype))
        dtype = int32 if isinstance(unwrapped(value), int) else float32
        return cls(converted(value, dtype), dtype)

    @classmethod
    def from_code(cls, code: int, dtype: DType) -> "PlainValue":
        """A value read from memory. A four-bit one is a byte, whose low half counts."""
        scalar = cls(0, int32)
        codes = np.array([code & 2**dtype.bits - 1], dtype.storage)
        scalar.value, scalar.dtype, scalar._code = decode(codes, dtype).item(), dtype, code
        return scalar

    @property
    def code(self) -> int:
        """The bit pattern."""
        return int(encode_scalar(self.value, self.dtype)[0]) if self._code is None else self._code

    def to(self, dtype: DType, round_mode: Any = None) -> "PlainValue":
        """The same as `asc2.cast(self, dtype)`."""
        return cast_scalar(self, dtype, round_mode)

    cast = to

    def ceildiv(self, other: Any) -> Any:
        return ceildiv(self, other)

    def max(self, other: Any) -> Any:
        return scalar_max(self, other)

    def min(self, other: Any) -> Any:
        return scalar_min(self, other)

    def logical_and(self, other: Any) -> "PlainValue":
        return PlainValue.of(bool(self) and bool(other))

    def logical_or(self, other: Any) -> "PlainValue":
        return PlainValue.of(bool(self) or bool(other))

    def logical_not(self) -> "PlainValue":
        return PlainValue.of(not self)

    __add__, __radd__ = _arithmetic(operator.add)
    __sub__, __rsub__ = _arithmetic(operator.sub)
    __mul__, __rmul__ = _arithmetic(operator.mul)
    __truediv__, __rtruediv__ = __floordiv__, __rfloordiv__ = _arithmetic(_divide)
    __mod__, __rmod__ = _arithmetic(_remainder)
    __pow__, __rpow__ = _arithmetic(operator.pow)
    __and__, __rand__ = _arithmetic(operator.and_)
    __or__, __ror__ = _arithmetic(operator.or_)
    __xor__, __rxor__ = _arithmetic(operator.xor)
    __lshift__, __rlshift__ = _arithmetic(lambda a, b: a << min(b, 64))
    __rshift__, __rrshift__ = _arithmetic(operator.rshift)
    __eq__, __ne__ = _comparison(operator.eq), _comparison(operator.ne)
    __lt__, __le__ = _comparison(operator.lt), _comparison(operator.le)
    __gt__, __ge__ = _comparison(operator.gt), _comparison(operator.ge)

    def __divmod__(self, other: object) -> tuple["PlainValue", "PlainValue"]:
        return self // other, self % other

    def __rdivmod__(self, other: Any) -> tuple["PlainValue", "PlainValue"]:
        return other // self, other % self

    def __round__(self, digits: int | None = None) -> Number:
        return round(self.value, digits)

    def __trunc__(self) -> int:
        return int(self.value)

    def __neg__(self) -> "PlainValue":
        _count_operation()
        return PlainValue(-self.value, self.dtype)

    def __pos__(self) -> "PlainValue":
        return self

    def __abs__(self) -> "PlainValue":
        _count_operation()
        return PlainValue(abs(self.value), self.dtype)

    def __invert__(self) -> "PlainValue":
        _count_operation()
        return PlainValue(~self.value, self.dtype)

    def __index__(self) -> int:
        if not isinstance(self.value, int):
            raise KernelTypeError(f"Expected an integer, not the {self.dtype} {self.value}.")
        return self.value

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        return np.array(self.value, dtype or self.dtype.scalar)

    def __int__(self) -> int:
        return int(self.value)

    def __float__(self) -> float:
        return float(self.value)

    def __bool__(self) -> bool:
        return bool(self.value)

    def __hash__(self) -> int:
        return hash(self.value)

    def __format__(self, spec: str) -> str:
        return format(self.value, spec)

    def __repr__(self) -> str:
        return repr(self.value)


Real.register(PlainValue)  # for the likes of pytest.approx


def number(value: Any, dtype: DType) -> PlainValue:
    """A run-time scalar of this type."""
    return PlainValue(converted(value, data_type(dtype)), dtype)


def literal(value: object, dtype: DType) -> PlainValue:
    """A number as a constant of `dtype`, which must hold its whole part."""
    number = number_of(value)
    if dtype.is_integer and isinstance(number, int | float):
        low, high = dtype.limits
        if (isinstance(number, float) and not math.isfinite(number)) or not low <= math.trunc(number) <= high:
            raise KernelRuntimeError(f"{number!r} is outside the range of {dtype}, {low:,} to {high:,}.")
    return PlainValue(converted(value, dtype), dtype)


def _compiles(src: DType, dst: DType) -> bool:
    """Whether the vendor's compiler takes this cast of a run-time scalar."""
    if src.is_float != dst.is_float:
        return src.bits == dst.bits
    return not src.is_float or (float32 in (src, dst) and 16 in (src.bits, dst.bits))


def cast_scalar(value: object, dtype: DType, round_mode: Any = None) -> PlainValue:
    dtype = data_type(dtype)
    if round_mode is not None and getattr(round_mode, "name", None) != "Default":
        given = getattr(round_mode, "name", round_mode)
        raise KernelRuntimeError(f"A scalar's cast takes no round_mode, but got {given}. Leave it out.")
    if not isinstance(value, PlainValue):
        return literal(value, dtype)
    if value.dtype is dtype:
        return value
    if (block := running_block()) and not _compiles(value.dtype, dtype):
        way = "float32" if value.dtype.is_float and dtype.is_float else "int32 and float32"
        problem = "The vendor's compiler refuses to cast a run-time scalar from {src} to {dst}."
        block.report("portability", problem, caller(), advice=f"Cast through {way}.", src=value.dtype, dst=dtype)
    return PlainValue(value.value, dtype)


def ceildiv(x: Any, y: Any) -> Any:
    """`x / y` rounded up, for positive numbers. It works on the host too."""
    return (x + y - 1) // y


def _keeping_type(pick: Callable[..., Any]) -> Callable[..., Any]:
    def choose(*values: Any, **options: Any) -> Any:
        for first in values:
            if isinstance(first, PlainValue):
                numbers = [converted(value, first.dtype) for value in values]
                if options:
                    return pick([PlainValue(number, first.dtype) for number in numbers], **options)
                return PlainValue(pick(numbers), first.dtype)
        return pick(*values, **options)

    return choose


scalar_min, scalar_max = _keeping_type(min), _keeping_type(max)
