"""A tile: a value in UB. The operations are functions elsewhere; this gives them their operator forms."""

import math
import sys
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from enum import Enum
from typing import Any, NamedTuple

import numpy as np

from npusim.errors import Location
from npusim.frontends.asc2.casting import RoundMode
from npusim.isa import Operand
from npusim.jit.buffers import buffer_of, claim
from npusim.jit.scalars import PlainValue, whole
from npusim.jit.types import int1 as int1
from npusim.jit.types import unwrapped
from npusim.jit.unmodelled import PartlyModelled
from npusim.kernel.buffers import Claim
from npusim.kernel.errors import KernelRuntimeError, KernelTypeError, KernelValueError, NotModelledError, described
from npusim.kernel.tile_copies import Shape as Shape
from npusim.numerics import DType, TypedArray
from npusim.numerics.formats import uint8

TensorLocation = Enum("TensorLocation", "Auto UB L1 L0A L0B L0C BT FIX")


class CastOrigin(NamedTuple):
    """The cast that made a tile, which the vendor's compiler may fold with the next."""

    src: DType
    mode: RoundMode
    where: Location


def _method(function: str, reflected: bool = False) -> Callable[..., Any]:
    """The package's function of this name, which imports this module and so is looked up late."""

    def method(self: "LocalTensor", *args: Any, **named: Any) -> Any:
        operation = getattr(sys.modules[__package__], function)
        return operation(*args, self) if reflected else operation(self, *args, **named)

    method.__doc__ = f"The same as `asc2.{function}`."
    return method


def _operators(function: str) -> tuple[Callable[..., Any], Callable[..., Any]]:
    return _method(function), _method(function, reflected=True)


@dataclass(eq=False, repr=False)
class LocalTensor(PartlyModelled):
    dtype: DType
    shape: Shape
    storage: Claim
    origin: CastOrigin | None = None
    is_accumulator: bool = False
    is_loaded: bool = False  # it comes straight from GM
    recast: "Callable[[DType], LocalTensor] | None" = None  # makes it anew in another type, if the compiler would

    __array_ufunc__ = None

    @classmethod
    def new(cls, dtype: DType, shape: Shape, role: object = None) -> "LocalTensor":
        """Take the sources' operands before this, since the result may take over a source's buffer."""
        count = math.prod(shape)
        return cls(dtype, shape, claim(int1.nbytes(count), uint8, role) if dtype is int1 else claim(count, dtype, role))

    @property
    def operand(self) -> Operand:
        dtype = self.dtype
        return Operand(buffer_of(self.storage), uint8 if dtype is int1 else dtype)

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def rank(self) -> int:
        return len(self.shape)

    to, sum, max, min = map(_method, ("cast", "reduce_sum", "reduce_max", "reduce_min"))
    reshape, ravel, expand_dims = map(_method, ("reshape", "ravel", "expand_dims"))
    squeeze, broadcast_to = map(_method, ("squeeze", "broadcast_to"))
    abs, floor, ceil, sqrt, rsqrt = map(_method, ("abs", "floor", "ceil", "sqrt", "rsqrt"))
    exp, log, relu, exp2, log2 = map(_method, ("exp", "log", "relu", "exp2", "log2"))
    erf, tanh, sin, cos, tan, sinh, cosh = map(_method, ("erf", "tanh", "sin", "cos", "tan", "sinh", "cosh"))
    softmax, prod, transpose = map(_method, ("softmax", "reduce_prod", "transpose"))
    T = property(transpose)
    __pow__, __rpow__ = _operators("pow")
    __add__, __radd__ = _operators("add")
    __sub__, __rsub__ = _operators("sub")
    __mul__, __rmul__ = _operators("mul")
    __truediv__, __rtruediv__ = __floordiv__, __rfloordiv__ = _operators("div")
    __and__, __rand__ = _operators("bitwise_and")
    __or__, __ror__ = _operators("bitwise_or")
    __xor__, __rxor__ = _operators("bitwise_xor")
    __lshift__, __rlshift__ = _operators("left_shift")
    __rshift__, __rrshift__ = _operators("right_shift")
    __neg__, __abs__, __invert__, __matmul__ = map(_method, ("negative", "abs", "bitwise_not", "matmul"))
    __eq__, __ne__ = _method("equal"), _method("not_equal")
    __gt__, __ge__, __lt__, __le__ = map(_method, ("greater", "greater_equal", "less", "less_equal"))
    __hash__ = object.__hash__

    def __pos__(self) -> "LocalTensor":
        return self

    def __bool__(self) -> bool:
        raise KernelTypeError("A tile has no truth value. Use where, or reduce it to a scalar.")

    def __repr__(self) -> str:
        """It shows the values, for `print` and debuggers. Looking is not an access."""
        data = self.storage.peek()
        if self.dtype is int1:
            values = np.unpackbits(data, count=self.size, bitorder="little").reshape(self.shape)
        else:
            values = TypedArray.from_bytes(data, self.dtype, self.shape).array
        return f"<{self.dtype} tile {list(self.shape)}: {np.array2string(values, threshold=16)}>"


def tile_of(value: object, function: str) -> LocalTensor:
    if not isinstance(value, LocalTensor):
        raise KernelTypeError(f"{function} takes a tile, not {described(value)}.")
    return value


def check_location(location: object) -> None:
    """A location may be given by its name."""
    if location is not TensorLocation.Auto and getattr(location, "name", location) not in ("Auto", "UB", None):
        raise NotModelledError(f"npusim models UB only, not {location}, which belongs to the matrix unit.")


def listed(values: Any, what: str) -> list[Any]:
    values = unwrapped(values)
    if not isinstance(values, (list, tuple)) and (not isinstance(values, Iterable) or isinstance(values, str)):
        raise KernelTypeError(f"{what} must be a list with one item for each dimension, not {values!r}.")
    return [unwrapped(value) for value in values]


def constant_shape(shape: Any) -> Shape:
    if type(shape) is list and len(shape) == 1 and type(shape[0]) is int and shape[0] > 0:  # most tiles are flat
        return (shape[0],)
    sizes = listed(shape, "A tile's shape")
    if PlainValue in map(type, sizes):
        raise KernelTypeError(
            f"A tile's shape must be constant, but {sizes} is not. Annotate its sizes with ConstExpr."
        )
    checked = tuple([whole(size, "A tile's size") for size in sizes])
    if not checked or min(checked) < 1:
        raise KernelValueError(f"A tile's shape is one or more positive sizes, not {sizes}.")
    return checked


def check_type(function: str, dtype: DType, allowed: tuple[DType, ...]) -> None:
    if dtype not in allowed:
        advice = "A mask is only for where." if dtype is int1 else "Cast it first."
        raise KernelRuntimeError(f"{function} takes tiles of {', '.join(map(str, allowed))}, but not {dtype}. {advice}")
