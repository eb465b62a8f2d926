"""A launch's tensors: the program's views of UB and GM as operands."""

import struct
from collections.abc import Iterable
from typing import NamedTuple

from npusim.cpp.calls import type_of
from npusim.cpp.memory import Region
from npusim.cpp.process import Child
from npusim.errors import Location, refusal
from npusim.isa import Buffer, Operand, Tensor
from npusim.kernel.arrays import GlobalMemory
from npusim.kernel.views import byte_offset
from npusim.numerics import DType
from npusim.numerics.formats import uint8
from npusim.runtime.allocations import Allocations, unused_name

LOCAL_VIEW, GLOBAL_VIEW = 1, 2  # the kinds of extension in a message
_NEAR_NULL = 1 << 26  # a null pointer, and an offset from it
_LOCAL = struct.Struct("<qIIIIii")
_MATRIX = struct.Struct("<III")  # follows a local view that has a ShapeInfo
_GLOBAL = struct.Struct("<QqQii")


class Local(NamedTuple):
    """A LocalTensor. `number` is its buffer's, in the block."""

    operand: Operand
    size: int
    number: int
    matrix: tuple[int, ...] = ()  # its rows, their pitch and their length


class Global(NamedTuple):
    """A GlobalTensor. `declared_end` is the offset at which SetGlobalBuffer said that it ends, if it did."""

    operand: Operand
    declared_end: int | None


def _whole_bytes(bits: int, dtype: DType, where: Location) -> int:
    return byte_offset(bits // dtype.bits, dtype, where) if bits % 8 else bits // 8


def local_view(data: bytes, buffers: dict[int, Buffer], where: Location) -> Local:
    bits, size, number, _, _, type_number, _ = _LOCAL.unpack_from(data)
    if number not in buffers:
        problem, advice = "This uses a LocalTensor that has no memory.", "Assign it from {alloc_tensor} or Get first."
        raise refusal("out-of-bounds", problem, where, advice=advice)
    dtype = type_of(type_number, where)
    matrix = _MATRIX.unpack_from(data, _LOCAL.size) if len(data) > _LOCAL.size else ()
    return Local(Operand(buffers[number], dtype, _whole_bytes(bits, dtype, where)), size, number, matrix)


class LaunchMemory(GlobalMemory):
    """A kernel can reach any allocation through a pointer, so each becomes a tensor when it is first used."""

    def __init__(self, child: Child, allocations: Allocations) -> None:
        super().__init__({}, allocations)
        self._child, self._allocations = child, allocations
        self.aliases = child.memory.aliases
        self._tensors: dict[Region, Tensor] = {}
        self._by_base: dict[int, tuple[Tensor, int]] = {}

    def name_parameters(self, parameters: Iterable[tuple[str, int]]) -> None:
        """An allocation keeps the name of the first parameter that points into it."""
        for name, address in parameters:
            if (region := self._child.memory.region_near(address - self._child.origin)) and region.name is None:
                region.name = name

    def _tensor_of(self, region: Region, dtype: DType) -> Tensor:
        if region not in self._tensors:
            data = region.data
            wanted = region.name or "memory"
            if region.mirrors is None:
                wanted = self._allocations.tensor_name(data, data.ctypes.data, wanted)
            else:
                self._allocations.add_copy(data, region.mirrors)
            name = unused_name(wanted, set(self.bytes))
            region.dtype = region.dtype or (dtype if data.size * 8 % dtype.bits == 0 else uint8)
            shape = (data.size * 8 // region.dtype.bits,) if region.shape is None else region.shape
            self._tensors[region] = Tensor(name, region.dtype, shape, data.size)
            self.tensors.append(self._tensors[region])
            self.bytes[name] = data
        return self._tensors[region]

    def place_of(self, address: int, dtype: DType, where: Location) -> tuple[Tensor, int]:
        """The tensor that an address belongs to, and its offset there."""
        place = address - self._child.origin
        region = self._child.memory.region_near(place)
        if region is None:
            problem = "This uses an address outside device memory: the host's, one that is freed, or one far astray."
            advice = "Pass the kernel memory from aclrtMalloc, and check its offsets."
            if address < _NEAR_NULL:
                problem, advice = "This uses a null address in GM.", "Call SetGlobalBuffer first, with a real one."
            raise refusal("out-of-bounds", problem, where, advice=advice)
        return self._tensor_of(region, dtype), place - region.start

    def global_view(self, data: bytes, where: Location) -> Global:
        base, bits, declared, type_number, bypass_l2 = _GLOBAL.unpack(data)
        dtype = type_of(type_number, where)
        if base not in self._by_base:
            self._by_base[base] = self.place_of(base, dtype, where)
        tensor, start = self._by_base[base]
        operand = Operand(tensor, dtype, start + _whole_bytes(bits, dtype, where), bypass_l2=bool(bypass_l2))
        return Global(operand, start + declared if declared else None)
