"""Structs, which carry tiling data into a kernel, and small arrays of scalars in the kernel's own memory."""

import ctypes
from collections.abc import Iterator
from typing import Any, ClassVar, Self

import numpy as np

from npusim.errors import unknown_name
from npusim.jit.block import running_block
from npusim.jit.scalars import PlainValue, converted, number_of, whole
from npusim.jit.types import data_type, int1, unwrapped
from npusim.kernel.errors import KernelRuntimeError, KernelTypeError, KernelValueError
from npusim.numerics import DType
from npusim.numerics.formats import int8

_NO_DEFAULT: Any = object()


class _Member:
    """A descriptor over the struct's C value."""

    c_type: Any
    default: Any

    def __set_name__(self, owner: type, name: str) -> None:
        self.name = name


class Field(_Member):
    """A number, stored as C would. In a kernel it reads as a run-time scalar. `name` and `enum` have no effect."""

    def __init__(self, dtype: DType, default: Any = _NO_DEFAULT, name: str | None = None, enum: Any = None) -> None:
        is_bit = data_type(dtype) is int1
        if not (is_bit or (dtype.is_integer and dtype.bits >= 8) or (dtype.is_float and dtype.bits >= 32)):
            raise KernelTypeError(f"A field is int1, an integer of 8 to 64 bits, float32 or float64, not {dtype}.")
        self.dtype, self.default = int8 if is_bit else dtype, default
        self.c_type = ctypes.c_bool if is_bit else np.ctypeslib.as_ctypes_type(dtype.numpy)

    def __get__(self, struct: "Struct | None", owner: type | None = None) -> Any:
        if struct is None:
            return self
        value = getattr(struct._value, self.name)
        return PlainValue(value, self.dtype) if running_block() else value

    def __set__(self, struct: "Struct", value: Any) -> None:
        setattr(struct._value, self.name, bool(value) if self.c_type is ctypes.c_bool else converted(value, self.dtype))


class StructField(_Member):
    """A struct within a struct. It is copied in on assignment."""

    def __init__(self, struct_cls: type["Struct"], default: "Struct | None" = None, name: str | None = None) -> None:
        if not (isinstance(struct_cls, type) and issubclass(struct_cls, Struct)):
            raise KernelTypeError(f"StructField takes a class derived from Struct, not {struct_cls!r}.")
        self.kind, self.default, self.c_type = struct_cls, default, struct_cls._c_type

    def __get__(self, struct: "Struct | None", owner: type | None = None) -> Any:
        return self if struct is None else self.kind._over(getattr(struct._value, self.name))

    def __set__(self, struct: "Struct", value: "Struct | None") -> None:
        value = self.kind() if value is None else value
        if not isinstance(value, self.kind):
            raise KernelTypeError(f"The field {self.name} takes a {self.kind.__name__}, not {value!r}.")
        setattr(struct._value, self.name, value._value)


class Struct:
    """Derive a class with `Field`s, and construct it by keywords. Each block of a launch gets its own copy."""

    _members: ClassVar[dict[str, _Member]] = {}
    _c_type: ClassVar[Any]

    def __init_subclass__(cls, pack: int = 8) -> None:
        cls._members = cls._members | {name: each for name, each in vars(cls).items() if isinstance(each, _Member)}
        fields = [(name, member.c_type) for name, member in cls._members.items()]
        cls._c_type = type(cls.__name__, (ctypes.Structure,), {"_pack_": pack, "_layout_": "ms", "_fields_": fields})

    def __init__(self, **values: Any) -> None:
        if not self._members:
            raise KernelRuntimeError(f"The struct {type(self).__name__} needs at least one field.")
        for name in values.keys() - self._members.keys():
            raise KernelRuntimeError(str(unknown_name(f"field of {type(self).__name__}", name, self._members)))
        self._value = self._c_type()
        for name, member in self._members.items():
            if (value := values.get(name, member.default)) is _NO_DEFAULT:
                raise KernelRuntimeError(f"The field {name} of {type(self).__name__} has no default. Give it a value.")
            setattr(self, name, value)

    @classmethod
    def _over(cls, value: Any) -> Self:
        struct = object.__new__(cls)
        struct._value = value
        return struct

    def __copy__(self) -> Self:
        return self._over(self._c_type.from_buffer_copy(self._value))

    def pack(self) -> bytes:
        return bytes(self._value)

    def addressof(self) -> int:
        return ctypes.addressof(self._value)

    def __repr__(self) -> str:
        return f"{type(self).__name__}({', '.join(f'{name}={getattr(self, name)!r}' for name in self._members)})"


class ScalarArray:
    """`array(dtype, length, fill_value)` or `array(dtype, values)`."""

    def __init__(self, dtype: DType, length: Any = None, fill_value: Any = None, *, values: Any = None) -> None:
        self.dtype, given = data_type(dtype), unwrapped(length if values is None else values)
        if number_of(given) is not None:
            given = [0 if fill_value is None else fill_value for _ in range(whole(given, "An array's length"))]
        if not isinstance(given, list | tuple | ScalarArray) or not len(given):
            raise KernelValueError(f"An array takes a positive length or a list of numbers, not {given!r}.")
        self._items = [self._item(value) for value in given]

    def _item(self, value: Any) -> PlainValue:
        return PlainValue(converted(value, self.dtype), self.dtype)

    def _position(self, index: Any) -> int:
        if not 0 <= (position := whole(index, "An array's index")) < len(self._items):
            raise KernelValueError(f"The index {position} is outside this array of {len(self._items)}.")
        return position

    def __getitem__(self, index: Any) -> PlainValue:
        return self._items[self._position(index)]

    def __setitem__(self, index: Any, value: Any) -> None:
        self._items[self._position(index)] = self._item(value)

    def __iter__(self) -> Iterator[PlainValue]:
        return iter(self._items)

    def __len__(self) -> int:
        return len(self._items)

    def __repr__(self) -> str:
        return f"array({self.dtype}, {self._items})"
