"""Users' arrays in and out, and the packing of four-bit types."""

import sys
from functools import cached_property
from typing import Any

import numpy as np

from npusim.errors import UsageError
from npusim.numerics.formats import Array, DType, float4_e2m1, parse_type


class TypedArray:
    """An array with its element type, which NumPy cannot name for hifloat8 and float4_e1m2."""

    def __init__(self, array: Array, dtype: DType) -> None:
        self._items, self.dtype = array, dtype
        self._holds_codes = False

    @classmethod
    def from_codes(cls, codes: Array, dtype: DType, shape: tuple[int, ...]) -> "TypedArray":
        tensor = cls(codes.reshape(shape), dtype)
        tensor._holds_codes = True
        return tensor

    @cached_property
    def array(self) -> Array:
        """Made on first use: naming a narrow type loads ml_dtypes, which is slow, and file to file needs no name."""
        return self._items.view(self.dtype.numpy) if self._holds_codes else self._items

    @cached_property
    def users_copy(self) -> Array:
        """For handing out, so that changing it changes nothing that is computed later."""
        return self.array.copy()

    @classmethod
    def from_bytes(cls, data: Array, dtype: DType, shape: tuple[int, ...]) -> "TypedArray":
        """The tensor that starts at `data`, laid out as in GM."""
        return cls.from_codes(unpack(data, dtype, int(np.prod(shape, dtype=np.int64))), dtype, shape)

    @property
    def shape(self) -> tuple[int, ...]:
        return self._items.shape

    def freeze(self) -> None:
        """Promises that the elements will not change, so that nobody needs to copy them."""
        self._items.flags.writeable = False

    def frozen(self) -> "TypedArray":
        """The elements as they are now."""
        if self._items.flags.writeable:
            return TypedArray.from_codes(self.flat_codes().copy(), self.dtype, self.shape)
        return self

    def flat_codes(self) -> Array:
        """The little-endian codes in row-major order; a view where the array allows one."""
        item_type = self.dtype.storage if self._holds_codes else self.dtype.numpy
        flat = np.ascontiguousarray(self._items, item_type).reshape(-1).view(self.dtype.storage)
        return flat & 0xF if self.dtype.bits == 4 else flat

    def to_bytes(self) -> Array:
        return pack(self.flat_codes(), self.dtype)

    def __repr__(self) -> str:
        return f"TypedArray(array={self.array!r}, dtype={self.dtype})"

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        return np.array(self.array, dtype, copy=copy)


def codes(array: object, type: object) -> TypedArray:
    """Name the type of an array of bit patterns. The result shares the array's memory where it can."""
    return typed(array, type)


def typed(x: object, src: object = None) -> TypedArray:
    """`x` as an array of a known type. `src` names the type of raw codes."""
    if isinstance(x, TypedArray):
        if src is None or parse_type(src) is x.dtype:
            return x
        raise UsageError(f"The array is marked as {x.dtype}, but src says {parse_type(src)}. Drop one.")
    torch = sys.modules.get("torch")
    array = _from_torch(x, torch) if torch and isinstance(x, torch.Tensor) else _from_python(x)
    if src is None or array.dtype.name == parse_type(src).name:
        return TypedArray(array, parse_type(array.dtype))
    dtype = parse_type(src)
    return TypedArray(_reinterpret(array, dtype), dtype)


def _from_python(x: object) -> Array:
    try:
        array = np.asarray(x)
    except (ValueError, TypeError, RuntimeError) as error:  # the last two from a list of torch tensors
        raise UsageError(f"The input is not a rectangular array of numbers: {error}") from None
    if array.dtype.kind in "OSUMm":
        raise UsageError(f"The input holds {array.dtype.name} items, not numbers of at most 64 bits.")
    return array


def _from_torch(tensor: Any, torch: Any) -> Array:
    if tensor.device.type != "cpu":
        raise UsageError(f"The tensor is on {tensor.device}. Move it to the host with .cpu().")
    if tensor.is_quantized:
        raise UsageError("The tensor is quantised, with a scale. Pass its .int_repr() or its .dequantize().")
    if tensor.is_nested or tensor.layout != torch.strided:
        raise UsageError("The tensor is sparse or nested. Pass a dense one, such as its .to_dense().")
    dtype = parse_type(tensor.dtype)
    tensor = tensor.detach().resolve_conj().resolve_neg()
    if dtype is float4_e2m1:  # torch holds two in each item of the last axis
        pairs = np.atleast_1d(tensor.view(torch.uint8).numpy())
        unpacked = TypedArray.from_bytes(pairs.ravel(), dtype, (*pairs.shape[:-1], 2 * pairs.shape[-1])).array
        unpacked.flags.writeable = False  # a copy, so a kernel's stores would not reach the tensor
        return unpacked
    if dtype.bits < 8:
        raise UsageError(f"{tensor.dtype} tensors have no defined layout. Pass int8 values, or codes with src=.")
    if dtype.bits > 32:
        return tensor.numpy()
    return tensor.view(getattr(torch, f"int{dtype.bits}")).numpy().view(dtype.numpy)


def _reinterpret(array: Array, dtype: DType) -> Array:
    same_size = array.dtype.itemsize == dtype.storage.itemsize
    if array.dtype == dtype.numpy and dtype.scalar:
        return array
    if array.dtype.kind in "iu" and dtype.bits <= 64:
        fills_item = same_size and dtype.bits != 4
        if not fills_item and array.size and not 0 <= int(array.min()) <= int(array.max()) < 2**dtype.bits:
            raise UsageError(f"{dtype} codes run from 0 to {2**dtype.bits - 1}, one element per item.")
        return (array if same_size and array.dtype.isnative else array.astype(dtype.storage)).view(dtype.numpy)
    if same_size and array.dtype.kind == "V" and array.dtype.names is None and array.dtype.type is np.void:
        return array.view(dtype.numpy)
    raise UsageError(
        f"The array holds {array.dtype.name} values, not {dtype} codes. Naming a source type says how to "
        "read unsigned integers as bit patterns; leave it out, or convert the values first."
    )


def pack(codes: Array, dtype: DType) -> Array:
    """Contiguous codes as bytes. Four-bit elements share one, the even element in the low half."""
    if dtype.bits != 4:
        return codes.view(np.uint8)
    packed = codes[0::2].copy()
    packed[: codes.size // 2] |= codes[1::2] << 4
    return packed


def unpack(data: Array, dtype: DType, count: int) -> Array:
    """The codes of the first `count` elements in `data`; a view unless they are packed."""
    data = data[: dtype.nbytes(count)]
    if dtype.bits != 4:
        return data.view(dtype.storage)
    return np.stack([data & 0xF, data >> 4], axis=1).reshape(-1)[:count]
