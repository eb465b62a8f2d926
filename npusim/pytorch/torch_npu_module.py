"""The functions of `torch_npu`. Those that convert give npusim's bits, and are recorded."""

from typing import Any
from unittest.mock import MagicMock

import torch

from npusim.errors import UsageError, unknown_name
from npusim.numerics import DType, convert, parse_type
from npusim.operators import cast
from npusim.pytorch.npu_module import module_of
from npusim.pytorch.own_operators import able_chip, announce, one_kernel
from npusim.pytorch.quantisers import QUANTISERS
from npusim.pytorch.tensor_types import OWN_TYPES, element_shape, element_type, elements_of, empty, fill, holder

_FORMAT_ND = 2  # ACL's number for the plain layout


class _DtypeCast(torch.autograd.Function):
    @staticmethod
    @one_kernel
    def forward(context: Any, x: torch.Tensor, src: DType, dst: DType) -> torch.Tensor:
        context.types = src, dst
        y = empty(element_shape(x, src), dst, x)
        if not x.is_meta and x.numel():
            source = elements_of(x, src)
            chip = able_chip(lambda chip: chip.aclnn.route(src, dst))
            fill(y, cast(source, dst, chip=chip).output if chip else convert(source, dst), dst)
        announce("npu_dtype_cast", x, y, src, dst)
        return y

    @staticmethod
    def backward(context: Any, gradient: torch.Tensor) -> tuple[Any, ...]:
        src, dst = context.types
        return _DtypeCast.apply(gradient, dst, src), None, None


def npu_dtype_cast(input: torch.Tensor, dtype: Any, input_dtype: Any = None) -> torch.Tensor:
    """aclnnCast, with a contiguous result."""
    src = parse_type(input.dtype) if input_dtype is None else element_type(input_dtype)
    if holder(src).itemsize != input.itemsize:
        raise UsageError(f"A tensor of {src} is held as {holder(src)}, not as {input.dtype}. Correct input_dtype.")
    dst = element_type(dtype)
    return input if src is dst else _DtypeCast.apply(input, src, dst)


@one_kernel
def npu_rms_norm(x: torch.Tensor, gamma: torch.Tensor, epsilon: float = 1e-6) -> tuple[torch.Tensor, torch.Tensor]:
    """It launches no Cast. The values are the CPU's."""
    wide = x.float()
    reciprocal = torch.rsqrt(wide.square().mean(tuple(range(-gamma.dim(), 0)), keepdim=True) + epsilon)
    return (wide * reciprocal * gamma).to(x.dtype), reciprocal


@one_kernel
def npu_rotary_mul(input: torch.Tensor, r1: torch.Tensor, r2: torch.Tensor, rotary_mode: str = "half") -> torch.Tensor:
    """Rotary position embedding, with the cosines in `r1` and the sines in `r2`. The values are the CPU's."""
    if rotary_mode == "half":
        first, second = input.chunk(2, -1)
        rotated = torch.cat([-second, first], -1)
    elif rotary_mode == "interleave":
        rotated = torch.stack([-input[..., 1::2], input[..., ::2]], -1).flatten(-2)
    else:
        raise unknown_name("rotary_mode", rotary_mode, ["half", "interleave"])
    return (input * r1 + rotated * r2).to(input.dtype)


def npu_swiglu(x: torch.Tensor, dim: int = -1) -> torch.Tensor:
    gate, value = x.chunk(2, dim)
    return torch.nn.functional.silu(gate) * value


def _unmodelled(name: str) -> Any:
    """Libraries import operators that they may never call, so only a call is refused."""
    if not name.startswith("npu_"):
        raise AttributeError(f"npusim's stand-in for torch_npu has no {name!r}.")

    def refuse(*args: Any, **kwargs: Any) -> None:
        raise UsageError(f"npusim's stand-in for torch_npu has no {name}. Write that step with torch's own operators.")

    return refuse


def submodules() -> dict[str, Any]:
    """By their names within `torch_npu`. The profiler takes any call, and records nothing."""
    fused = {f"NpuFused{name}": getattr(torch.optim, name) for name in ("SGD", "Adam", "AdamW", "Adadelta", "RMSprop")}
    return {"npu": torch.npu, "optim": module_of("torch_npu.optim", fused), "profiler": MagicMock(name="profiler")}


def operators() -> dict[str, Any]:
    """Those of `torch_npu` that `torch.ops.npu` has too."""
    functions = npu_dtype_cast, npu_rms_norm, npu_rotary_mul, npu_swiglu, *QUANTISERS
    return {function.__name__: function for function in functions}


def members() -> dict[str, Any]:
    return {
        **OWN_TYPES,
        **operators(),
        "npu_format_cast": lambda tensor, acl_format: tensor,
        "get_npu_format": lambda tensor: _FORMAT_ND,
        "__version__": torch.__version__.partition("+")[0],
        "__getattr__": _unmodelled,
    }
