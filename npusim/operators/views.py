"""Device memory: allocations, pointers into them, and strided views of their bytes."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from npusim.isa import Tensor, round_up
from npusim.isa.instruction import POISON
from npusim.isa.views import Layout
from npusim.numerics import Array, DType, TypedArray
from npusim.numerics.formats import uint8
from npusim.runtime import Device

# A kernel that moves whole blocks of its narrowest type runs at most this far past the end of a tensor.
_OVERSHOOT_BYTES = 512
_MOST_POISONED = 1 << 30  # a larger pool starts as zeros, which cost the host nothing until they are written


class Allocation:
    """Bytes of GM. They take host memory only once they are used, and start out as poison."""

    def __init__(self, size: int, data: Array | None = None) -> None:
        self.size, self.freed, self._data = size, False, data

    @property
    def data(self) -> Array:
        if self._data is None:
            self._data = np.zeros(self.size, np.uint8)
            if self.size <= _MOST_POISONED:
                self._data[:] = POISON
        return self._data

    def free(self) -> None:
        self.freed, self._data = True, None

    def tensor(self, device: Device, role: str, view: "View") -> Tensor:
        """All of it, as a launch's tensor. It keeps the name of its first role."""
        dtype = uint8 if role == "workspace" else view.dtype
        is_whole = dtype is view.dtype and view.layout.is_contiguous and view.bytes == range(self.size)
        shape = view.layout.shape if is_whole else (self.size * 8 // dtype.bits,)
        nbytes = round_up(self.size) + (0 if device.chip.copy_pad_bits >= 64 else _OVERSHOOT_BYTES)
        name = device.allocations.tensor_name(self.data, self.data.ctypes.data, role, numbered=True)
        return Tensor(name, dtype, shape, nbytes)


@dataclass(frozen=True, repr=False)
class Pointer:
    """A device address. Adding a number moves it by that many bytes, and None is the null pointer."""

    allocation: Allocation
    offset: int = 0

    def __add__(self, nbytes: int) -> "Pointer":
        return Pointer(self.allocation, self.offset + int(nbytes))

    def __sub__(self, nbytes: int) -> "Pointer":
        return self + -nbytes

    def __repr__(self) -> str:
        state = "freed " if self.allocation.freed else ""
        return f"<device pointer to byte {self.offset:,} of {self.allocation.size:,} {state}bytes>"


def access_fault(name: str, allocation: Allocation, touched: range) -> str | None:
    """Why these bytes of an allocation must not be touched."""
    if allocation.freed:
        return f"The memory of {name} has been freed. Call aclrtFree only after its last use."
    if touched.start < 0 or touched.stop > allocation.size:
        return (
            f"{name} takes bytes {touched.start:,} to {touched.stop:,} of an allocation of {allocation.size:,}. "
            "Allocate more, or correct the size or offset."
        )
    return None


class View(NamedTuple):
    """Elements of one type, laid out from an address."""

    address: Pointer
    dtype: DType
    layout: Layout

    @property
    def allocation(self) -> Allocation:
        return self.address.allocation

    @property
    def bytes(self) -> range:
        """From its lowest byte in the allocation to its highest."""
        base, bits = self.address.offset, self.dtype.bits
        return range(base + self.layout.start * bits // 8, base + self.dtype.nbytes(self.layout.stop))

    def read(self) -> TypedArray:
        """A copy of the elements."""
        codes = np.empty(0, self.dtype.storage)
        if self.layout.size:
            per_byte = 2 if self.dtype.bits == 4 else 1
            skipped = self.layout.start // per_byte * per_byte
            layout = self.layout._replace(offset=self.layout.offset - skipped)
            codes = layout.read(self.allocation.data[self.bytes.start :], self.dtype)
        return TypedArray.from_codes(codes, self.dtype, self.layout.shape)


def meet(first: Allocation, first_bytes: range, second: Allocation, second_bytes: range) -> bool:
    return first is second and max(first_bytes.start, second_bytes.start) < min(first_bytes.stop, second_bytes.stop)
