"""A launch's arguments: arrays become tensors in GM, and numbers become run-time scalars."""

import sys
import weakref
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import as_strided

from npusim.errors import UsageError
from npusim.isa import Operand, Tensor
from npusim.jit.scalars import PlainValue, whole
from npusim.jit.source import caller
from npusim.kernel.errors import KernelTypeError, KernelValueError, described
from npusim.kernel.layout import unused_name
from npusim.kernel.views import byte_offset
from npusim.machine.shared_bytes import owner_of
from npusim.numerics import Array, DType, TypedArray, typed
from npusim.numerics.formats import int32, uint8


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
            f"The argument {name} is a {described(value)}, but a kernel takes arrays and numbers. "
            "Annotate the parameter with ConstExpr, or pass ConstExpr(value)."
        )
    if isinstance(value, int) and not int32.limits[0] <= value <= int32.limits[1]:
        raise KernelValueError(f"The argument {name} is {value:,}, but an int is passed as int32. Pass np.int64(...).")
    return PlainValue.of(value)


class _Argument:
    """An array, and its bytes as GM holds them: its own memory where that is laid out so, or else a copy."""

    def __init__(self, name: str, value: Any) -> None:
        self.names, self.typed = [name], typed(value)
        array, dtype = self.typed.array, self.typed.dtype
        self.owner = owner_of(array)
        self.view = array.ctypes.data, array.shape, array.strides, dtype
        self.in_place = array.flags.c_contiguous and array.flags.writeable and array.dtype.isnative and dtype.bits > 4
        self.data = self.typed.to_bytes() if self.in_place else self.typed.to_bytes().copy()
        self._before = None if self.in_place else self.data.copy()
        self.start = self.data.ctypes.data
        self.stop = self.start + self.data.size

    def copy_back(self) -> None:
        if self._before is None or np.array_equal(self._before, self.data):
            return
        if not self.typed.array.flags.writeable:
            raise UsageError(f"The kernel stores to {self.names[0]}, which is read-only. Pass a copy.")
        self.typed.array[...] = TypedArray.from_bytes(self.data, self.typed.dtype, self.typed.shape).array


def _overlapping(arguments: Collection[_Argument]) -> Iterator[list[_Argument]]:
    """Runs of arguments that share bytes, each in order of address."""
    run: list[_Argument] = []
    for argument in sorted(arguments, key=lambda argument: argument.start):
        if run and argument.start >= max(other.stop for other in run):
            yield run
            run = []
        run.append(argument)
    if run:
        yield run


class _Names:
    """An array keeps the name of the parameter that first took it, since L2 knows tensors by name."""

    def __init__(self) -> None:
        self._taken: set[str] = set()
        self._given: dict[object, tuple[weakref.ref[Any], str]] = {}

    def of(self, argument: _Argument, nbytes: int, wanted: str) -> str:
        key = (argument.start, nbytes) if argument.in_place else argument.view
        if key not in self._given or self._given[key][0]() is None:
            self._given[key] = weakref.ref(argument.owner), unused_name(wanted, self._taken)
        return self._given[key][1]


_names: weakref.WeakKeyDictionary[object, _Names] = weakref.WeakKeyDictionary()


class GlobalMemory:
    """The arrays of one launch. Arguments that share bytes are one tensor, so that races between them are seen."""

    def __init__(self, arrays: Mapping[str, Any], namespace: object) -> None:
        """Launches with the same `namespace` give an array the same name."""
        self.bytes: dict[str, Array] = {}
        self.addresses: dict[str, GlobalAddress] = {}
        self.tensors: list[Tensor] = []
        distinct: dict[object, _Argument] = {}
        for name, value in arrays.items():
            argument = _Argument(name, value)
            if distinct.setdefault(argument.view if argument.data.size else name, argument) is not argument:
                distinct[argument.view].names.append(name)
        self._arguments, order = distinct.values(), list(arrays)
        names = _names.setdefault(namespace, _Names())
        runs = {min(order.index(each.names[0]) for each in run): run for run in _overlapping(distinct.values())}
        for first, run in sorted(runs.items()):
            self._add(run, names, order[first])

    def _add(self, run: list[_Argument], names: _Names, wanted: str) -> None:
        first = run[0]
        nbytes = max(argument.stop for argument in run) - first.start
        name = names.of(first, nbytes, wanted)
        name = unused_name(name, set(self.bytes))
        layout = (first.typed.dtype, first.typed.shape) if nbytes == first.data.size else (uint8, (nbytes,))
        self.tensors.append(tensor := Tensor(name, *layout, nbytes))
        self.bytes[name] = as_strided(first.data, (nbytes,), (1,))  # overlapping arrays lie in one allocation
        for argument in run:
            end = argument.stop - first.start
            operand = Operand(
                tensor, argument.typed.dtype, argument.start - first.start, end=end if end < nbytes else None
            )
            self.addresses |= dict.fromkeys(argument.names, GlobalAddress(operand, argument.typed.array.size))

    def copy_back(self) -> None:
        for argument in self._arguments:
            argument.copy_back()
