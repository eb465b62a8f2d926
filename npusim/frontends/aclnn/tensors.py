"""`aclTensor`: made as in C, or from an array."""

import math
import operator
from collections.abc import Sequence
from dataclasses import dataclass
from weakref import WeakValueDictionary

import numpy as np
from numpy.lib.array_utils import byte_bounds
from numpy.lib.stride_tricks import as_strided

from npusim.errors import UsageError, name_in
from npusim.frontends.aclnn.constants import (
    ACL_ERROR_INVALID_PARAM,
    ACL_SUCCESS,
    DATA_TYPES,
    ELEMENT_TYPES,
    aclDataType,
    aclFormat,
)
from npusim.frontends.aclnn.status import failed
from npusim.isa.views import Layout
from npusim.numerics import Array, DType, pack, parse_type, typed
from npusim.operators.views import Allocation, Pointer, View, access_fault

# Views of one array are views of one allocation, so that the overlap check knows them as such.
# It goes by the array's id. An allocation keeps its array alive, so it lasts only while tensors use it.
_shared: WeakValueDictionary[int, Allocation] = WeakValueDictionary()


@dataclass(eq=False, repr=False)
class aclTensor:
    """A view of device memory. `storage` counts the elements that it says lie at `address`."""

    data_type: int
    layout: Layout
    format: int
    storage: int
    address: Pointer | None
    destroyed: bool = False

    @property
    def shape(self) -> tuple[int, ...]:
        return self.layout.shape

    @property
    def strides(self) -> tuple[int, ...]:
        """In elements."""
        return self.layout.strides

    def numpy(self) -> Array:
        """A copy of the elements as they are now. hifloat8 and float4_e1m2 come as uint8 codes."""
        dtype = ELEMENT_TYPES.get(self.data_type)
        if self.destroyed or dtype is None or min(self.shape, default=0) < 0:
            raise UsageError(f"{self!r} cannot be read: it is destroyed, or has no valid type and shape.")
        if not self.layout.size:
            return np.empty(self.shape, dtype.numpy)
        if self.address is None:
            raise UsageError("The tensor's address is null. Give it memory from aclrtMalloc.")
        view = View(self.address, dtype, self.layout)
        if fault := access_fault("the tensor", view.allocation, view.bytes):
            raise UsageError(fault)
        return view.read().array

    def __repr__(self) -> str:
        return f"<aclTensor {name_in(aclDataType, self.data_type)}, shape {self.shape}, strides {self.strides}>"


def data_type_of(spec: object) -> int:
    """An aclDataType, or any of npusim's spellings of a type."""
    return int(spec) if isinstance(spec, int | np.integer) else DATA_TYPES[parse_type(spec)]


def aclCreateTensor(
    viewDims: Sequence[int] | None,
    viewDimsNum: int,
    dataType: object,
    stride: Sequence[int] | None,
    offset: int,
    format: int,
    storageDims: Sequence[int] | None,
    storageDimsNum: int,
    tensorData: Pointer | None,
) -> aclTensor | None:
    """Strides and offset count elements; null strides are row-major. The operator checks the rest."""
    if (viewDims is None and viewDimsNum > 0) or (storageDims is None and storageDimsNum > 0):
        failed("aclCreateTensor", "null", "viewDims or storageDims is null, but its count is not 0.")
        return None
    if not (tensorData is None or isinstance(tensorData, Pointer)):
        raise UsageError("tensorData must be a device pointer from aclrtMalloc. For an array, use aclnn.from_numpy.")
    shape = _first("viewDims", viewDims, viewDimsNum)
    strides = Layout.dense(shape).strides if stride is None else _first("stride", stride, viewDimsNum)
    layout = Layout(shape, strides, *_first("offset", [offset], 1))
    storage = math.prod(_first("storageDims", storageDims, storageDimsNum))
    return aclTensor(data_type_of(dataType), layout, format, storage, tensorData)


def _first(name: str, numbers: Sequence[int] | None, count: int) -> tuple[int, ...]:
    try:
        taken = tuple(map(operator.index, () if numbers is None else numbers))[:count]
    except TypeError:
        raise UsageError(f"{name} must hold whole numbers, not {numbers!r}.") from None
    if len(taken) != count:
        raise UsageError(f"{name} has {len(taken)} numbers, but its count says {count}.")
    return taken


def aclDestroyTensor(tensor: aclTensor | None) -> int:
    """Ends the descriptor, not its memory."""
    if tensor is not None:
        if not isinstance(tensor, aclTensor) or tensor.destroyed:
            return failed("aclDestroyTensor", ACL_ERROR_INVALID_PARAM, "This is no tensor, or is destroyed already.")
        tensor.destroyed = True
    return ACL_SUCCESS


def from_numpy(array: object, *, format: int = aclFormat.ACL_FORMAT_ND) -> aclTensor:
    """A tensor with an array's shape and strides.

    It shares the array's memory, unless that is read-only or is not as the device lays it out: four-bit types,
    which the device packs, and big-endian ones.
    """
    source = typed(array)
    values, dtype = source.array, source.dtype
    if not values.size or values.dtype != dtype.numpy or any(step % values.itemsize for step in values.strides):
        values = values.astype(dtype.numpy, order="C")
    allocation, first = _shared_allocation(values, dtype) or _copied_allocation(values, dtype)
    layout = Layout(values.shape, tuple(step // values.itemsize for step in values.strides), first)
    # A four-bit array is a copy that ends with its last element, though half a byte may follow.
    storage = layout.stop if dtype.bits == 4 else allocation.size // values.itemsize
    return aclTensor(DATA_TYPES[dtype], layout, format, storage, Pointer(allocation))


def _shared_allocation(values: Array, dtype: DType) -> tuple[Allocation, int] | None:
    """The memory of the array that `values` is a view of, and the place of its first element."""
    owner = values
    base: object = values
    while (base := getattr(base, "base", None)) is not None:
        owner = base if isinstance(base, np.ndarray) else owner
    (low, high), (start, stop) = byte_bounds(values), byte_bounds(owner)
    first, misalignment = divmod(values.ctypes.data - start, values.itemsize)
    is_usable = owner.flags.forc and owner.flags.writeable and values.flags.writeable and values.size
    if dtype.bits == 4 or misalignment or not (is_usable and start <= low and high <= stop):
        return None
    allocation = _shared.get(id(owner))
    if allocation is None or allocation.freed:
        data = np.asarray(owner).ravel("K").view(np.uint8)
        allocation = _shared[id(owner)] = Allocation(data.size, data)
    return allocation, first


def _copied_allocation(values: Array, dtype: DType) -> tuple[Allocation, int]:
    if not values.size:
        return Allocation(0), 0
    values = values[(*(slice(None) if step else slice(1) for step in values.strides), ...)]  # without its repeats
    layout = Layout(values.shape, tuple(step // values.itemsize for step in values.strides))
    codes = np.zeros(layout.stop - layout.start, dtype.storage)
    as_strided(codes[-layout.start :], values.shape, values.strides)[...] = values.view(dtype.storage)
    data = pack(codes & 0xF if dtype.bits == 4 else codes, dtype)
    return Allocation(data.size, data), -layout.start
