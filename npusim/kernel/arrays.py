"""The host's arrays as the tensors of a launch."""

from collections.abc import Collection, Iterator, Mapping
from itertools import combinations

import numpy as np
from numpy.lib.array_utils import byte_bounds
from numpy.lib.stride_tricks import as_strided

from npusim.errors import UsageError
from npusim.isa import Operand, Tensor
from npusim.isa.views import Layout
from npusim.machine.aliases import Alias
from npusim.numerics import Array, TypedArray
from npusim.numerics.formats import uint8
from npusim.runtime.allocations import Allocations, unused_name


class _Argument:
    """An array, and its bytes as GM holds them: its own memory where that is laid out so, or else a copy."""

    def __init__(self, name: str, typed: TypedArray) -> None:
        self.names, self.typed = [name], typed
        array, dtype = typed.array, typed.dtype
        self.view = array.ctypes.data, array.shape, array.strides, dtype
        self.is_dense = array.flags.c_contiguous and array.dtype.isnative and dtype.bits > 4
        self.in_place = self.is_dense and array.flags.writeable
        self.data = typed.to_bytes() if self.in_place else typed.to_bytes().copy()
        self._before = None if self.in_place else self.data.copy()
        self.start = self.data.ctypes.data
        self.stop = self.start + self.data.size

    def copy_back(self) -> None:
        if self._before is None or np.array_equal(self._before, self.data):
            return
        if not self.typed.array.flags.writeable:
            raise UsageError(f"The kernel stores to {self.names[0]}, which is read-only. Pass a copy.")
        self.typed.array[...] = TypedArray.from_bytes(self.data, self.typed.dtype, self.typed.shape).array

    def alias(self, space: str, origin: int) -> Alias:
        """Where its bytes are on the host, counted from the address `origin`."""
        array = self.typed.array
        start = array.ctypes.data - origin
        if self.is_dense:
            return Alias(space, start)
        offsets = np.add.outer(Layout(array.shape, array.strides).places(), np.arange(array.itemsize))
        return Alias(space, start, offsets, self.typed.dtype)


def _overlapping(arguments: Collection[_Argument]) -> Iterator[list[_Argument]]:
    """Runs of arguments whose bytes in GM overlap, each in order of address."""
    run: list[_Argument] = []
    for argument in sorted(arguments, key=lambda argument: argument.start):
        if run and argument.start >= max(other.stop for other in run):
            yield run
            run = []
        run.append(argument)
    if run:
        yield run


class GlobalMemory:
    """The arrays of one launch, by the names of its parameters. `operands` has the first element of each.

    Arrays that are used in place and overlap are one tensor. One that has to be copied is a tensor by itself, and
    if it shares bytes with another, `aliases` says how. Either way, races between them are seen.
    """

    def __init__(self, arrays: Mapping[str, TypedArray], allocations: Allocations) -> None:
        self.bytes: dict[str, Array] = {}
        self.operands: dict[str, Operand] = {}
        self.tensors: list[Tensor] = []
        distinct: dict[object, _Argument] = {}
        for name, typed in arrays.items():
            argument = _Argument(name, typed)
            key = argument.view if argument.data.size else name
            if key in distinct:
                distinct[key].names.append(name)
            else:
                distinct[key] = argument
        self._arguments, order = list(distinct.values()), list(arrays)
        runs = {min(order.index(each.names[0]) for each in run): run for run in _overlapping(self._arguments)}
        lowest = {self._add(run, allocations, order[first]): run[0] for first, run in sorted(runs.items())}
        self.aliases = self._aliases(lowest)

    def _add(self, run: list[_Argument], allocations: Allocations, wanted: str) -> str:
        """Makes one tensor of a run, and returns its name."""
        first = run[0]
        nbytes = max(argument.stop for argument in run) - first.start
        if not first.in_place:
            allocations.add_copy(first.data, first.typed.array, None if first.is_dense else first.view)
        part = (first.start, nbytes) if first.in_place else first.view
        name = unused_name(allocations.tensor_name(first.typed.array, part, wanted), set(self.bytes))
        layout = (first.typed.dtype, first.typed.shape) if nbytes == first.data.size else (uint8, (nbytes,))
        tensor = Tensor(name, *layout, nbytes)
        self.tensors.append(tensor)
        self.bytes[name] = as_strided(first.data, (nbytes,), (1,))  # overlapping arrays lie in one allocation
        for argument in run:
            start, end = argument.start - first.start, argument.stop - first.start
            operand = Operand(tensor, argument.typed.dtype, start, end=end if end < nbytes else None)
            self.operands |= dict.fromkeys(argument.names, operand)
        return name

    def _aliases(self, lowest: dict[str, _Argument]) -> dict[str, Alias]:
        """`lowest` has the argument with which each tensor starts."""
        sharing: set[str] = set()
        for one, other in combinations(self._arguments, 2):
            if not (one.in_place and other.in_place) and np.shares_memory(one.typed.array, other.typed.array):
                sharing |= {self.operands[each.names[0]].memory.name for each in (one, other)}
        if not sharing:
            return {}
        origin, space = min((byte_bounds(lowest[name].typed.array)[0], name) for name in sharing)
        return {name: lowest[name].alias(space, origin) for name in sharing}

    def copy_back(self) -> None:
        for argument in self._arguments:
            argument.copy_back()
