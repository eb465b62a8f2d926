"""Type objects and compile-time constants, as kernels spell them."""

import operator
from collections.abc import Callable
from types import SimpleNamespace
from typing import Any

from npusim.kernel.errors import KernelTypeError
from npusim.numerics import TYPES, DType, parse_type
from npusim.numerics.formats import float8_e8m0fnu

int1 = DType("int1", "bool", 1)  # what a comparison gives
void = DType("void", "complex", 0)
KnownTypes = SimpleNamespace(
    **{name: dtype for name, dtype in TYPES.items() if name != "bool"},
    float8_e8m0fnuz=float8_e8m0fnu,
    half=TYPES["float16"],
    float_=TYPES["float32"],
    double=TYPES["float64"],
    int_=TYPES["int32"],
    bool_=TYPES["int8"],
    int1=int1,
    bit=int1,
    void=void,
)


class _DataTypeClass(type):
    def __instancecheck__(cls, instance: object) -> bool:
        return isinstance(instance, DType)

    def __call__(cls, name: object) -> DType:
        return vars(KnownTypes).get(str(name)) or parse_type(name)


class DataType(metaclass=_DataTypeClass):
    """`DataType("int32")` is `int32`, and every type object is an instance."""


def data_type(dtype: object) -> DType:
    if not isinstance(dtype, DType):
        raise KernelTypeError(f"dtype must be a DataType such as asc.float16, not {dtype!r}.")
    return dtype


def _of_value(operation: Callable[..., Any]) -> Callable[..., Any]:
    return lambda *operands: operation(*map(unwrapped, operands))


def _on_either_side(operation: Callable[[Any, Any], Any]) -> tuple[Callable[..., Any], Callable[..., Any]]:
    return _of_value(operation), _of_value(lambda right, left: operation(left, right))


class ConstExpr:
    """Marks an argument as a compile-time constant: as an annotation, or wrapped round the value.

    One that a kernel finds elsewhere, such as in a global variable, computes as its value does.
    """

    def __init__(self, value: Any) -> None:
        self.value = unwrapped(value)

    def __class_getitem__(cls, item: object) -> type["ConstExpr"]:
        return cls

    def __repr__(self) -> str:
        return f"ConstExpr({self.value!r})"

    __add__, __radd__ = _on_either_side(operator.add)
    __sub__, __rsub__ = _on_either_side(operator.sub)
    __mul__, __rmul__ = _on_either_side(operator.mul)
    __truediv__, __rtruediv__ = _on_either_side(operator.truediv)
    __floordiv__, __rfloordiv__ = _on_either_side(operator.floordiv)
    __mod__, __rmod__ = _on_either_side(operator.mod)
    __lt__, __gt__ = _on_either_side(operator.lt)
    __le__, __ge__ = _on_either_side(operator.le)
    __eq__, __getitem__ = _of_value(operator.eq), _of_value(operator.getitem)
    __neg__, __index__ = _of_value(operator.neg), _of_value(operator.index)
    __bool__, __int__, __float__, __hash__ = _of_value(bool), _of_value(int), _of_value(float), _of_value(hash)


def unwrapped(value: Any) -> Any:
    return value.value if isinstance(value, ConstExpr) else value
