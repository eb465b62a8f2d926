"""Type objects and compile-time constants, as kernels spell them."""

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
        return parse_type(name)


class DataType(metaclass=_DataTypeClass):
    """`DataType("int32")` is `int32`, and every type object is an instance."""


def data_type(dtype: object) -> DType:
    if not isinstance(dtype, DType):
        raise KernelTypeError(f"dtype must be a DataType such as asc.float16, not {dtype!r}.")
    return dtype


class ConstExpr:
    """Marks an argument as a compile-time constant: as an annotation, or wrapped round the value."""

    def __init__(self, value: Any) -> None:
        self.value = unwrapped(value)

    def __class_getitem__(cls, item: object) -> type["ConstExpr"]:
        return cls

    def __repr__(self) -> str:
        return f"ConstExpr({self.value!r})"


def unwrapped(value: Any) -> Any:
    return value.value if isinstance(value, ConstExpr) else value
