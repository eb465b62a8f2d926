"""The vendor's `asc.adv`: library calls on the vector unit. Each is one of the table's `adv_` rows.

Where a call takes no `count`, it covers all of its source. Its scratch buffer may be left out.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from npusim.frontends.asc.enums import RoundMode, expect
from npusim.frontends.asc.tensors import LocalTensor
from npusim.frontends.asc.vector import issue
from npusim.isa import TABLE, round_up
from npusim.isa.instruction import elements_per_block
from npusim.isa.rows.library_functions import APPROXIMATE
from npusim.jit.block import current_block
from npusim.jit.scalars import converted, whole
from npusim.jit.structs import Field, Struct
from npusim.jit.unmodelled import stand_ins
from npusim.kernel.calls import call_of
from npusim.kernel.errors import KernelValueError, NotModelledError
from npusim.numerics.formats import float32, uint32

_UNARY = """acos acosh asin asinh atan atanh ceil cos cosh digamma erf erfc faster_gelu faster_gelu_v2 floor frac gelu
    lgamma log log2 log10 rint round sigmoid sign silu sin sinh tan tanh trunc"""


def _issue(name: str, temp_buffer: LocalTensor | None, **arguments: Any) -> None:
    given = {name: value for name, value in arguments.items() if value is not None}
    issue(call_of(f"adv_{name}"), given | {"shared_tmp_buffer": temp_buffer})


def _count(count: Any, src: object) -> Any:
    return expect(src, LocalTensor, "src").size if count is None else count


def _unary(name: str) -> Callable[..., None]:
    row = TABLE[f"adv_{name}"]

    def call(
        dst: Any, src: Any, count: Any = None, temp_buffer: Any = None, is_reuse_source: bool = False, **switches: bool
    ) -> None:
        for switch in switches.keys() - {option.name for option in row.options}:
            raise KernelValueError(f"adv.{name} has no parameter {switch}.")
        _issue(name, temp_buffer, dst=dst, src=src, count=_count(count, src), **switches)

    call.__name__ = call.__qualname__ = name
    call.__doc__ = f"{row.cpp}, element by element."
    if row in APPROXIMATE:
        call.__doc__ += " The vendor's steps are not known, so its last bits and its cost are approximate."
    return call


def exp(
    dst: Any, src: Any, count: Any, taylor_expand_level: Any, temp_buffer: Any = None, is_reuse_source: bool = False
) -> None:
    """Level 0 is the plain instruction. Above that, the last bits and the cost are approximate."""
    if whole(taylor_expand_level, "taylor_expand_level"):
        _issue("exp", temp_buffer, dst=dst, src=src, count=count)
    else:
        issue(call_of("exp"), {"dst": dst, "src": src, "count": count})


def power(
    dst: Any, src0: Any, src1: Any, count: Any = None, temp_buffer: Any = None, is_reuse_source: bool = False
) -> None:
    """Either source may be a number. The last bits and the cost are approximate."""
    if not isinstance(src1, LocalTensor):
        _issue("power_scalar", temp_buffer, dst=dst, src=src0, scalar=src1, count=_count(count, src0))
    elif not isinstance(src0, LocalTensor):
        _issue("power_reversed", temp_buffer, dst=dst, src=src1, scalar=src0, count=_count(count, src1))
    else:
        _issue("power", temp_buffer, dst=dst, src0=src0, src1=src1, count=_count(count, src0))


def xor(
    dst: Any, src0: Any, src1: Any, count: Any = None, temp_buffer: Any = None, is_reuse_source: bool = False
) -> None:
    _issue("xor", temp_buffer, dst=dst, src0=src0, src1=src1, count=_count(count, src0))


def axpy(
    dst: Any, src: Any, scalar: Any, count: Any = None, temp_buffer: Any = None, is_reuse_source: bool = False
) -> None:
    """Adds `src` times `scalar` to `dst`."""
    issue(call_of("axpy"), {"dst": dst, "src": src, "scalar": scalar, "count": _count(count, src)})


def clamp_max(dst: Any, src: Any, scalar: Any, count: Any = None, temp_buffer: Any = None) -> None:
    _issue("clamp_max", temp_buffer, dst=dst, src=src, scalar=scalar, count=_count(count, src))


def clamp_min(dst: Any, src: Any, scalar: Any, count: Any = None, temp_buffer: Any = None) -> None:
    _issue("clamp_min", temp_buffer, dst=dst, src=src, scalar=scalar, count=_count(count, src))


def clamp(dst: Any, src: Any, low: Any, high: Any, count: Any = None) -> None:
    """The bounds are two numbers or two tensors."""
    name = "clamp_each" if isinstance(low, LocalTensor) else "clamp"
    _issue(name, None, dst=dst, src=src, low=low, high=high, count=_count(count, src))


def swish(dst: Any, src: Any, count: Any = None, beta: Any = 1.0) -> None:
    _issue("swish", None, dst=dst, src=src, beta=beta, count=_count(count, src))


def swiglu(
    dst_tensor: Any,
    src_tensor0: Any,
    src_tensor1: Any,
    scalar_value: Any = 1.0,
    shared_tmp_buffer: Any = None,
    cal_count: Any = None,
) -> None:
    """The first source times the Swish of the second."""
    tensors = {"dst": dst_tensor, "src0": src_tensor0, "src1": src_tensor1}
    _issue("swiglu", shared_tmp_buffer, beta=scalar_value, count=_count(cal_count, src_tensor0), **tensors)


@dataclass
class QuantConfig:
    calc_count: Any = 0
    offset_count: Any = 0
    scale_count: Any = 0
    work_local_size: Any = 0


def quant(
    dst: Any,
    src: Any,
    scale: Any,
    offset: Any,
    count: Any = None,
    temp_buffer: Any = None,
    reuse_source: bool = False,
    config: QuantConfig | None = None,
) -> None:
    """AscendQuant: `src * scale + offset`, in float16. A tensor of scales has one for each channel."""
    count = _count(count, src)
    config = expect(config or QuantConfig(), QuantConfig, "config")
    if config.calc_count and (config.work_local_size or current_block().chip.vector_registers):
        count = config.calc_count
    if not isinstance(scale, LocalTensor):
        _issue("quant", temp_buffer, dst=dst, src=src, scale=scale, offset=offset, count=count)
        return
    has_offsets = isinstance(offset, LocalTensor)
    parameters = {"scales": scale, "scale_count": scale.size, "offsets" if has_offsets else "offset": offset}
    name = "quant_channels_offsets" if has_offsets else "quant_channels"
    _issue(name, temp_buffer, dst=dst, src=src, count=count, **parameters)


def _grouped(shape: Sequence[Any], group: Sequence[Any], **parameters: Any) -> dict[str, Any]:
    """The arguments of a call whose scale and offset are each a number or a tensor."""
    if len(shape) != 2 or len(group) != 2:
        raise KernelValueError(f"shape and group each give rows and columns, not {list(shape)} and {list(group)}.")
    arguments = dict(zip(("rows", "columns", "group_rows", "group_columns"), (*shape, *group), strict=True))
    return arguments | {f"{name}s" if isinstance(x, LocalTensor) else name: x for name, x in parameters.items()}


def quantize(
    dst: Any,
    src: Any,
    scale: Any,
    offset: Any,
    shape: Sequence[Any],
    group: Sequence[Any] = (0, 1),
    round_mode: RoundMode = RoundMode.CAST_RINT,
    temp_buffer: Any = None,
) -> None:
    """Quantize: `src * scale + offset`, in float32.

    `group` gives the rows and columns that share an element of a tensor of scales, where 0 stands for all. So
    (0, 1) is per channel, (1, 0) per token, and (1, 32) per group of 32.
    """
    arguments = _grouped(shape, group, scale=scale, offset=offset)
    _issue("quantize", temp_buffer, dst=dst, src=src, mode=round_mode, **arguments)


def dequant(
    dst: Any, src: Any, scale: Any, shape: Sequence[Any], group: Sequence[Any] = (0, 1), temp_buffer: Any = None
) -> None:
    """AscendDequant: `src * scale`, in float32. `group` is as for `quantize`."""
    _issue("dequant", temp_buffer, dst=dst, src=src, **_grouped(shape, group, scale=scale))


def anti_quant(
    dst: Any,
    src: Any,
    offset: Any,
    scale: Any,
    shape: Sequence[Any],
    group: Sequence[Any] = (0, 1),
    temp_buffer: Any = None,
) -> None:
    """AscendAntiQuant: `(src + offset) * scale`. `group` is as for `quantize`."""
    _issue("anti_quant", temp_buffer, dst=dst, src=src, **_grouped(shape, group, scale=scale, offset=offset))


def broadcast(dst: Any, src: Any, dst_shape: Sequence[Any], src_shape: Sequence[Any], temp_buffer: Any = None) -> None:
    """Stretches each size of 1. The result is dense."""
    shapes = {"dst_shape": _sizes(dst_shape), "src_shape": _sizes(src_shape)}
    _issue("broadcast", temp_buffer, dst=dst, src=src, **shapes)


def _sizes(shape: Sequence[Any]) -> list[int]:
    return [whole(size, "A size") for size in shape]


def _reduction(name: str) -> Callable[..., None]:
    def call(dst: Any, src: Any, shape: Sequence[Any], axis: Any = 1, temp_buffer: Any = None) -> None:
        """Along one axis of a matrix whose rows are padded to whole blocks. The results are dense."""
        if len(shape) != 2 or axis not in (0, 1, -1):
            raise KernelValueError(f"adv.{name} takes two sizes and the axis 0 or 1, not {list(shape)} and {axis}.")
        rows, columns = _sizes(shape)
        pitch = round_up(columns, elements_per_block(expect(src, LocalTensor, "src").dtype))
        sizes = {"rows": rows, "columns": columns, "pitch": pitch}
        _issue(name, temp_buffer, dst=dst, src=src, pattern="ra" if axis == 0 else "ar", **sizes)

    call.__name__ = call.__qualname__ = name
    return call


def _tiling(name: str, fields: str, **others: Field) -> type[Struct]:
    return type(name, (Struct,), {field: Field(uint32, 0) for field in fields.split()} | others)


SoftmaxTiling = _tiling(
    "SoftmaxTiling",
    """src_m src_k src_size out_max_m out_max_k out_max_size split_m split_k split_size reduce_m reduce_k reduce_size
    range_m tail_m tail_split_size tail_reduce_size""",
)
RmsNormTiling = _tiling(
    "RmsNormTiling",
    """b_length s_length h_length original_h_length main_bsh_length main_bs_length main_bs_length_align loop_round
    input_tail_pos tail_bsh_length tail_bs_length""",
    reciprocal_of_h_length=Field(float32, 0.0),
)


def softmax(
    dst: Any,
    sum: Any,
    max: Any,
    src: Any,
    tiling: Any = None,
    temp_buffer: Any = None,
    reuse_source: bool = False,
    basic_block: bool = False,
    data_format_nz: bool = False,
) -> None:
    """Along the last axis of the source's ShapeInfo. The last bits and the cost are approximate.

    `sum` and `max` get a block for each row, filled with that row's value.
    """
    if data_format_nz:
        raise NotModelledError("npusim does not model softmax in the NZ format, which belongs to the matrix unit.")
    info = expect(src, LocalTensor, "src").get_shape_info()
    if not info.sizes:
        raise KernelValueError("softmax needs the shape of its source. Call set_shape_info on it first.")
    sizes = {"rows": math.prod(info.sizes[:-1]), "columns": info.original_sizes[-1], "pitch": info.sizes[-1]}
    _issue("softmax", temp_buffer, dst=dst, sum=sum, max=max, src=src, **sizes)


def rmsnorm(
    dst: Any, src: Any, gamma: Any, epsilon: Any, tiling: Any, temp_buffer: Any = None, basic_block: bool = False
) -> None:
    """Of `b_length` times `s_length` rows of `h_length`. The last bits and the cost are approximate."""
    expect(tiling, RmsNormTiling, "tiling")
    rows, pitch = tiling.b_length * tiling.s_length, tiling.h_length
    sizes = {"rows": rows, "columns": tiling.original_h_length or pitch, "pitch": pitch}
    numbers = {
        "epsilon": converted(epsilon, expect(src, LocalTensor, "src").dtype),
        "reciprocal": tiling.reciprocal_of_h_length,
    }
    _issue("rms_norm", temp_buffer, dst=dst, src=src, gamma=gamma, **sizes, **numbers)


_MADE = {name: _unary(name) for name in _UNARY.split()}
_MADE |= {name: _reduction(name) for name in ("reduce_sum", "reduce_max", "reduce_min")}
globals().update(_MADE)
__all__ = [
    "QuantConfig",
    "RmsNormTiling",
    "SoftmaxTiling",
    "anti_quant",
    "axpy",
    "broadcast",
    "clamp",
    "clamp_max",
    "clamp_min",
    "dequant",
    "exp",
    "power",
    "quant",
    "quantize",
    "rmsnorm",
    "softmax",
    "swiglu",
    "swish",
    "xor",
]
__all__ += _MADE
__getattr__ = stand_ins("asc.adv", __all__)
