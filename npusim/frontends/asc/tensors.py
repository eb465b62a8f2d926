"""GlobalTensor and LocalTensor: typed views of GM and UB."""

import math
from collections.abc import Iterable
from typing import Any, Self

import numpy as np
from msgspec import structs

from npusim.files.disk import replacing
from npusim.frontends.asc.enums import CacheMode, Hardware, TPosition, expect
from npusim.frontends.asc.shape_info import ShapeInfo
from npusim.isa import Buffer, Operand
from npusim.jit import intrinsics
from npusim.jit.arguments import GlobalAddress, whole_bytes
from npusim.jit.block import current_block, running_block
from npusim.jit.buffers import buffer_of, claim
from npusim.jit.scalars import PlainValue, converted, number, whole
from npusim.jit.source import assigned_name, caller
from npusim.jit.types import data_type, unwrapped
from npusim.jit.unmodelled import PartlyModelled
from npusim.kernel import Block, layout
from npusim.kernel.buffers import Claim
from npusim.kernel.errors import KernelRuntimeError, KernelTypeError, KernelValueError, NotModelledError
from npusim.kernel.views import bounded, check_global_reinterpret, reinterpreted_size
from npusim.numerics import Array, DType, TypedArray
from npusim.numerics.formats import int32, int64, uint64


def position_name(position: object) -> str:
    return expect(position, TPosition, "A position").name


def ub_position(position: object) -> TPosition:
    return TPosition[layout.ub_position(position_name(position))]


def amount(value: object, what: str) -> int:
    if (number := whole(value, what)) < 0:
        raise KernelValueError(f"{what} must not be negative, but is {number:,}.")
    return number


def constant_sizes(shape: Any) -> tuple[int, ...] | None:
    """None if any is a run-time value."""
    sizes = _listed_sizes(shape)
    return None if any(isinstance(size, PlainValue) for size in sizes) else tuple(amount(x, "A size") for x in sizes)


def _listed_sizes(shape: Any) -> list[Any]:
    return list(unwrapped(shape)) if isinstance(unwrapped(shape), Iterable) else [shape]


def _user_tags(block: Block) -> dict[Buffer, PlainValue]:
    return {}


class _View(PartlyModelled):
    """`size` elements from `operand` on."""

    size: int = 0
    shape: tuple[int, ...] | None = None  # where a constant one was given
    _shape_info = ShapeInfo()

    @property
    def operand(self) -> Operand:
        raise NotImplementedError

    def _changed(self, size: int, offset: int, dtype: DType) -> Self:
        raise NotImplementedError

    @property
    def dtype(self) -> DType:
        return self.operand.dtype

    def __getitem__(self, index: Any) -> Self:
        """`t[i]` and `t[i:]` are both the view from element `i`."""
        if isinstance(index, slice):
            if index.stop is not None or index.step is not None:
                raise KernelTypeError("A tensor's slice has only a start, as in t[offset:]. Counts go in the call.")
            index = 0 if index.start is None else index.start
        offset = whole(index, "A tensor's offset")
        dtype = self.dtype
        return self._changed(self.size - offset, whole_bytes(offset, dtype), dtype)

    def __iter__(self) -> Any:
        raise KernelTypeError("A tensor cannot be iterated, since t[i] is a view. Use get_value(i).")

    def set_shape_info(self, shape_info: ShapeInfo) -> None:
        self._shape_info = expect(shape_info, ShapeInfo, "shape_info")

    def get_shape_info(self) -> ShapeInfo:
        return self._shape_info

    def get_size(self) -> PlainValue:
        return PlainValue(max(self.size, 0), int64)

    def _element(self, index: object) -> Operand:
        return self.operand.moved(whole(index, "An element's index") * self.dtype.sizeof())

    def get_value(self, index: Any = None, *, offset: Any = None) -> PlainValue:
        """Element `index`, or `offset`. For a four-bit type, that byte, whose value is its low half's."""
        return intrinsics.get_value(self._element(offset if index is None else index))

    def set_value(self, index: Any = None, value: Any = None, *, offset: Any = None) -> None:
        index = offset if index is None else index
        if not (isinstance(value, PlainValue) and value.dtype is self.dtype):
            value = PlainValue(converted(value, self.dtype), self.dtype)
        intrinsics.set_value(self._element(index), value)

    def _reinterpreted(self, dtype: DType) -> Self:
        return self._changed(reinterpreted_size(self.size, self.dtype, data_type(dtype)), 0, dtype)

    def _shown(self, name: str, data: Array | None, offset: int) -> str:
        """With the values, for `print` and debuggers. Looking is not an access."""
        head = f"{type(self).__name__} {name}, {self.size:,} {self.dtype}"
        if data is None or offset < 0:
            return f"<{head}>"
        count = max(0, min(self.size, (data.size - offset) * 8 // self.dtype.bits))
        values = TypedArray.from_bytes(data[offset:], self.dtype, (count,)).array
        return f"<{head}: {np.array2string(values, threshold=16)}>"


class GlobalTensor(_View):
    def __init__(self) -> None:
        self._operand: Operand | None = None

    @property
    def operand(self) -> Operand:
        if self._operand is None:
            raise KernelRuntimeError("This GlobalTensor has no address yet. Call set_global_buffer first.")
        return self._operand

    def set_global_buffer(self, address: Any = None, buffer_size: Any = None, *, buffer: Any = None) -> None:
        """Without a size in elements, the tensor reaches to the end of the array. `buffer` also names the address."""
        current_block()
        buffer = buffer if address is None else address
        operand = expect(buffer, GlobalAddress, "set_global_buffer's address").operand
        self.size = buffer.size if buffer_size is None else amount(buffer_size, "buffer_size")
        self._operand = bounded(operand, self.size)

    def _changed(self, size: int, offset: int, dtype: DType) -> Self:
        view, operand = object.__new__(type(self)), self.operand
        view.size, view._operand = size, structs.replace(operand, offset=operand.offset + offset, dtype=dtype)
        return view

    def get_phy_addr(self, offset: Any = 0) -> GlobalAddress:
        return GlobalAddress(self.operand, self.size) + offset

    def set_l2_cache_hint(self, mode: CacheMode = CacheMode.CACHE_MODE_NORMAL, rw_mode: Any = None) -> None:
        disabled = expect(mode, CacheMode, "The cache hint") is CacheMode.CACHE_MODE_DISABLE
        self._operand = structs.replace(self.operand, bypass_l2=disabled)

    def reinterpret_cast(self, dtype: DType) -> Self:
        """The same bytes as another type. The size rounds down."""
        check_global_reinterpret(current_block(), self.size, self.dtype, data_type(dtype), caller())
        return self._reinterpreted(dtype)

    def __repr__(self) -> str:
        if self._operand is None:
            return "<GlobalTensor without an address>"
        name, block = self._operand.memory.name, running_block()
        return self._shown(name, block.core.gm.get(name) if block else None, self._operand.offset)


class LocalTensor(_View):
    """`tile_size` elements at byte `addr` of UB."""

    def __init__(self, dtype: DType, pos: TPosition = TPosition.VECIN, addr: Any = 0, tile_size: Any = 0) -> None:
        size, where = amount(tile_size, "tile_size"), caller()
        name, nbytes = assigned_name(where, "local"), data_type(dtype).nbytes(size)
        buffer = current_block().layout.place(name, amount(addr, "addr"), nbytes, dtype, where)
        self._bind(buffer, dtype, ub_position(pos), size)

    def _bind(self, home: Buffer | Claim, dtype: DType, position: TPosition, size: int) -> None:
        self._home, self._dtype, self._position, self.size, self._offset = home, dtype, position, size, 0

    @classmethod
    def over(cls, buffer: Buffer, dtype: DType, position: TPosition) -> "LocalTensor":
        """All of a buffer that something else has placed."""
        size = buffer.nbytes * 8 // data_type(dtype).bits
        tensor = object.__new__(cls)
        tensor._bind(buffer, dtype, position, size)
        current_block().layout.used_as(buffer, dtype)
        return tensor

    @property
    def buffer(self) -> Buffer:
        return self._home if isinstance(self._home, Buffer) else buffer_of(self._home)

    @property
    def dtype(self) -> DType:
        return self._dtype

    @property
    def operand(self) -> Operand:
        home = self._home
        return Operand(home if type(home) is Buffer else self.buffer, self._dtype, self._offset)

    def _changed(self, size: int, offset: int, dtype: DType) -> Self:
        view = object.__new__(type(self))
        vars(view).update(vars(self))
        view.shape = None
        view.size, view._offset, view._dtype = size, self._offset + offset, dtype
        return view

    def reinterpret_cast(self, dtype: DType) -> Self:
        """The same bytes as another type. The size rounds down."""
        return self._reinterpreted(dtype)

    def get_length(self) -> PlainValue:
        """In bytes."""
        return PlainValue(self.dtype.nbytes(max(self.size, 0)), int64)

    def set_size(self, size: Any) -> None:
        self.size = amount(size, "A tensor's size")

    def set_buffer_len(self, data_len: Any) -> None:
        """In bytes."""
        self.size = amount(data_len, "data_len") * 8 // self.dtype.bits

    def set_user_tag(self, tag: Any = 0) -> None:
        """A number of the user's, which is kept with the buffer."""
        current_block().state(_user_tags)[self.buffer] = number(tag, int32)

    def get_user_tag(self) -> PlainValue:
        return current_block().state(_user_tags).get(self.buffer, PlainValue(0, int32))

    def set_addr_with_offset(self, src: "LocalTensor", offset: Any) -> None:
        """Points this tensor at an element of `src`. It keeps its type, and takes the length of `src`."""
        dtype, view = self.dtype, expect(src, LocalTensor, "src")[offset]
        self._bind(view._home, dtype, view._position, reinterpreted_size(src.size, src.dtype, dtype))
        self._offset = view._offset

    def print(self, data_len: Any = None) -> None:
        print(values_of(self, self.size if data_len is None else amount(data_len, "data_len")).tolist())

    def to_file(self, file_name: str) -> None:
        """Writes its raw bytes."""
        with replacing(file_name) as path:
            path.write_bytes(TypedArray(values_of(self, self.size), self.dtype).to_bytes().tobytes())

    @property
    def claim(self) -> Claim | None:
        """Its automatic buffer, if it starts one."""
        return self._home if isinstance(self._home, Claim) and not self._offset else None

    def get_position(self) -> TPosition:
        return self._position

    def get_phy_addr(self, offset: Any = 0) -> PlainValue:
        return PlainValue(self[offset].operand.address(), uint64)

    def __repr__(self) -> str:
        home, block = self._home, running_block()
        if isinstance(home, Claim):
            return self._shown(home.storage.buffer.name, home.peek(), self._offset)
        return self._shown(home.name, block.core.saved(home)[0] if block else None, self._offset)


class LocalTensorAuto(LocalTensor):
    """A tensor whose address is chosen for it. A kernel that makes one also gets its flags placed."""

    def __init__(self, dtype: DType, size_or_shape: Any = None, *, shape: Any = None) -> None:
        sizes = _listed_sizes(size_or_shape if shape is None else shape)
        size = math.prod([amount(each, "A size") for each in sizes])
        self._bind(claim(size, data_type(dtype)), dtype, TPosition.VECCALC, size)
        self.shape = constant_sizes(sizes)

    @classmethod
    def holding(cls, value: Claim, dtype: DType, shape: tuple[int, ...]) -> "LocalTensorAuto":
        """A tile's own bytes."""
        tensor = object.__new__(cls)
        tensor._bind(value, dtype, TPosition.VECCALC, math.prod(shape))
        tensor.shape = shape
        return tensor


class LocalMemAllocator:
    """Places tensors one right after another, so that one of an odd size leaves the next misaligned."""

    def __init__(self, hardware: Hardware = Hardware.UB, *, hard: Hardware | None = None) -> None:
        hardware = hardware if hard is None else hard
        if expect(hardware, Hardware, "The allocator's memory") is not Hardware.UB:
            raise NotModelledError(f"npusim models UB only, not Hardware.{hardware.name}.")

    def alloc(self, pos: TPosition, data_type: DType, tile_size: Any) -> LocalTensor:
        tensor = LocalTensor(data_type, pos, current_block().layout.top, tile_size)
        current_block().layout.top += data_type.nbytes(tensor.size)
        return tensor

    def get_cur_addr(self) -> PlainValue:
        return PlainValue(current_block().layout.top, int64)


def operand_of(tensor: object, what: str) -> Operand:
    if not isinstance(tensor, _View):
        hint = " Wrap it with GlobalTensor().set_global_buffer." if isinstance(tensor, GlobalAddress) else ""
        raise KernelTypeError(f"{what} must be a LocalTensor or a GlobalTensor, not {tensor!r}.{hint}")
    return tensor.operand


def values_of(tensor: object, count: int) -> Array:
    """Its first elements, as far as its memory goes. Looking is not an access."""
    operand = operand_of(tensor, "What is shown")
    count = max(0, min(count, (operand.limit - operand.offset) * 8 // operand.dtype.bits))
    return TypedArray.from_bytes(current_block().core.view(operand), operand.dtype, (count,)).array
