"""torch_npu's type arguments, and its tensors of the types that torch lacks: uint8, with 4-bit elements in pairs."""

import numpy as np
import torch

from npusim.errors import UsageError
from npusim.numerics import DType, TypedArray, parse_type, typed

# torch_npu names a type by 256 plus its aclDataType.
OWN_TYPES = {
    "int4": 285,
    "hifloat8": 290,
    "float8_e5m2": 291,
    "float8_e4m3fn": 292,
    "float8_e8m0fnu": 293,
    "float4_e2m1fn_x2": 296,
    "float4_e1m2fn_x2": 297,
}
_BY_NUMBER = {number: name.removesuffix("fn_x2") for name, number in OWN_TYPES.items()}
_BY_NUMBER |= {256: "float32", 257: "float16", 258: "int8", 259: "int32", 260: "uint8", 283: "bfloat16"}
# Smaller numbers are torch's own.
_BY_NUMBER |= {0: "uint8", 1: "int8", 2: "int16", 3: "int32", 4: "int64", 5: "float16", 6: "float32", 7: "float64"}
_BY_NUMBER |= {11: "bool", 15: "bfloat16", 16: "int4", 23: "float8_e5m2", 24: "float8_e4m3fn"}
_QUANTISED = {torch.qint8: "int8", torch.quint8: "uint8", torch.qint32: "int32", torch.quint4x2: "int4"}
_HELD_AS_BYTES = ("hifloat8", "float8_e8m0fnu")


def type_name(dtype: torch.dtype) -> str:
    return str(dtype).removeprefix("torch.")


def element_type(argument: object) -> DType:
    if isinstance(argument, int):
        if argument not in _BY_NUMBER:
            raise UsageError(f"{argument} names no type. Pass a torch dtype, or one such as torch_npu.hifloat8.")
        return parse_type(_BY_NUMBER[argument])
    return parse_type(_QUANTISED.get(argument, argument))


def holder(dtype: DType) -> torch.dtype:
    """The torch type of a tensor of these elements."""
    return torch.uint8 if dtype.bits == 4 or dtype.name in _HELD_AS_BYTES else getattr(torch, dtype.name)


def element_shape(tensor: torch.Tensor, dtype: DType) -> tuple[int, ...]:
    if dtype.bits != 4:
        return tuple(tensor.shape)
    return *tensor.shape[:-1], (tensor.shape[-1] if tensor.dim() else 1) * tensor.itemsize * 2


def empty(shape: tuple[int, ...], dtype: DType, like: torch.Tensor, held_as: torch.dtype | None = None) -> torch.Tensor:
    """For elements of this shape. 4-bit ones are packed along the last axis."""
    held_as = held_as or holder(dtype)
    if dtype.bits == 4:
        per_item = 2 * held_as.itemsize
        if not shape or shape[-1] % per_item:
            raise UsageError(f"For {dtype} the last axis must be a multiple of {per_item}, unlike in {list(shape)}.")
        shape = *shape[:-1], shape[-1] // per_item
    return like.new_empty(shape, dtype=held_as)


def elements_of(tensor: torch.Tensor, dtype: DType) -> TypedArray:
    data = tensor.detach().contiguous().reshape(-1).view(torch.uint8).numpy()
    return TypedArray.from_bytes(data, dtype, element_shape(tensor, dtype))


def fill(tensor: torch.Tensor, array: object, dtype: DType) -> torch.Tensor:
    """Writes elements into a tensor that `empty` made."""
    data = typed(np.ascontiguousarray(array), dtype).to_bytes()
    tensor.reshape(-1).view(torch.uint8).numpy()[:] = data
    return tensor
