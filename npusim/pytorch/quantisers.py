"""torch_npu's quantisers: its arguments, shapes and types, around npusim's operators."""

import math
from typing import Any

import numpy as np
import torch
from torch import Tensor

from npusim.chips import Chip
from npusim.errors import UsageError, unknown_name
from npusim.numerics import Array, DType, convert, decode, parse_type, typed
from npusim.numerics.formats import float32, int4
from npusim.operators.quantisers import Scheme, anti_quantize, quantize
from npusim.operators.quantisers.support import missing_part
from npusim.pytorch.card import card
from npusim.pytorch.own_operators import able_chip, announce, one_kernel
from npusim.pytorch.tensor_types import element_shape, element_type, elements_of, empty, fill

_SCALES = {"pertoken": "row", "pertensor": "tensor", "perchannel": "column"}
_E8M0 = parse_type("float8_e8m0fnu")


def _chip_for(scheme: Scheme, src: DType) -> Chip:
    chip = able_chip(lambda chip: not missing_part(chip, scheme, src))
    if chip is None:
        raise UsageError(f"No chip has this operation. {missing_part(card.chip, scheme, src)}")
    return chip


def _output(x: Tensor, dst: DType) -> Tensor:
    return empty(tuple(x.shape), dst, x, torch.int32 if dst is int4 else None)


def _rows_of_experts(rows: int, group_index: Tensor | None, smooth: Tensor | None) -> list[tuple[slice, Any]]:
    if group_index is None or smooth is None:
        return [(slice(rows), smooth)]
    ends = group_index.tolist()
    if smooth.shape[:-1] != group_index.shape or ends != sorted(ends) or ends[-1:] != [rows] or ends[0] < 0:
        raise UsageError(
            f"group_index must give the end of each expert's rows, rising to {rows:,}, and smooth_scales must have "
            "one row for each expert."
        )
    starts = [0, *ends[:-1]]
    return [(slice(start, end), own) for start, end, own in zip(starts, ends, smooth, strict=True) if start < end]


def _dynamic(
    name: str,
    x: Tensor,
    symmetric: bool,
    smooth_scales: Tensor | None = None,
    group_index: Tensor | None = None,
    dst_type: Any = None,
    quant_mode: str = "pertoken",
    dst_type_max: float = 0.0,
) -> tuple[Tensor, ...]:
    if quant_mode not in _SCALES:
        raise unknown_name("quant_mode", quant_mode, _SCALES)
    if x.dim() < 2:
        raise UsageError(f"{name} takes 2 to 8 dimensions, not {x.dim()}. Add one with unsqueeze(0).")
    if group_index is not None and quant_mode != "pertoken":
        raise UsageError("npusim models group_index only with the quant_mode 'pertoken'.")
    src, dst = parse_type(x.dtype), element_type(torch.int8 if dst_type is None else dst_type)
    options: dict[str, Any] = {"symmetric": symmetric, "dst_type_max": dst_type_max}
    scheme = Scheme.of(dst, _SCALES[quant_mode], smoothed=smooth_scales is not None, **options)
    chip, y = _chip_for(scheme, src), _output(x, dst)
    scale_shape = scheme.blocks(tuple(x.shape))[1] if x.numel() else tuple(x.shape[:-1])
    scale, offset = empty(scale_shape, float32, x), empty(scale_shape, float32, x)
    if not x.is_meta and x.numel():
        rows = x if group_index is None else x.reshape(-1, x.shape[-1])
        results = [
            quantize(rows[own], dst, scale=scheme.scale, smooth=smooth, chip=chip, **options)
            for own, smooth in _rows_of_experts(len(rows), group_index, smooth_scales)
        ]
        fill(y, np.concatenate([np.asarray(result.output) for result in results]), dst)
        fill(scale, np.concatenate([np.asarray(result.scale) for result in results]), float32)
        if not symmetric:
            fill(offset, np.concatenate([np.asarray(result.offset) for result in results]), float32)
    announce(name, x, y, src, dst, scheme)
    return (y, scale) if symmetric else (y, scale, offset)


@one_kernel
def npu_dynamic_quant(input: Tensor, **options: Any) -> tuple[Tensor, ...]:
    """`(y, scale)`. The options are `smooth_scales`, `group_index`, `dst_type`, `quant_mode` and `dst_type_max`."""
    return _dynamic("npu_dynamic_quant", input, True, **options)


@one_kernel
def npu_dynamic_quant_asymmetric(input: Tensor, **options: Any) -> tuple[Tensor, ...]:
    """`(y, scale, offset)`, with the options of `npu_dynamic_quant`."""
    return _dynamic("npu_dynamic_quant_asymmetric", input, False, **options)


def _quantised(name: str, x: Tensor, scheme: Scheme, **arguments: Any) -> tuple[Tensor, Array | None]:
    """The output, and its scales unless `x` has no data."""
    src = parse_type(x.dtype)
    chip, y, scales = _chip_for(scheme, src), _output(x, scheme.dst), None
    if not x.is_meta and x.numel():
        arguments.setdefault("scale", scheme.scale)
        result = quantize(x, scheme.dst, chip=chip, mode=scheme.mode, **arguments)
        fill(y, result.output, scheme.dst)
        scales = result.scale
    announce(name, x, y, src, scheme.dst, scheme)
    return y, scales


@one_kernel
def npu_dynamic_block_quant(
    x: Tensor,
    *,
    min_scale: float = 0.0,
    round_mode: str = "rint",
    dst_type: Any = torch.int8,
    row_block_size: int = 1,
    col_block_size: int = 128,
    dst_type_max: float = 0.0,
) -> tuple[Tensor, Tensor]:
    if x.dim() not in (2, 3):
        raise UsageError(f"npu_dynamic_block_quant takes 2 or 3 dimensions, not {x.dim()}.")
    options: dict[str, Any] = {"min_scale": min_scale, "dst_type_max": dst_type_max}
    scheme = Scheme.of(element_type(dst_type), f"block:{row_block_size}x{col_block_size}", round_mode, **options)
    y, scales = _quantised("npu_dynamic_block_quant", x, scheme, **options)
    grid = math.ceil(x.shape[-2] / row_block_size), math.ceil(x.shape[-1] / col_block_size)
    scale = empty((*x.shape[:-2], *grid), float32, x)
    return y, scale if scales is None else fill(scale, scales, float32)


@one_kernel
def npu_dynamic_mx_quant(
    input: Tensor,
    *,
    axis: int = -1,
    round_mode: str = "rint",
    dst_type: Any = 296,
    block_size: int = 32,
    scale_alg: int = 0,
    dst_type_max: float = 0.0,
    max_low_bound: float = 0.0,
) -> tuple[Tensor, Tensor]:
    """The scales of two blocks that follow each other lie along a new last axis. An odd one is paired with 0."""
    options: dict[str, Any] = {"axis": axis, "algorithm": scale_alg}
    options |= {"dst_type_max": dst_type_max, "max_low_bound": max_low_bound}
    scheme = Scheme.of(element_type(dst_type), f"mx:{block_size}", round_mode, **options)
    shape = list(input.shape)
    shape[axis] = 2 * math.ceil(input.size(axis) / (2 * block_size))
    y, scales = _quantised("npu_dynamic_mx_quant", input, scheme, **options)
    codes, axis = input.new_zeros(shape, dtype=torch.uint8), axis % input.dim()
    if scales is not None:
        codes.narrow(axis, 0, scales.shape[axis]).numpy()[...] = scales.view(np.uint8)
    return y, codes.unflatten(axis, (shape[axis] // 2, 2)).movedim(axis + 1, -1).contiguous()


@one_kernel
def npu_anti_mx_quant(x: Tensor, mxscale: Tensor, *, axis: int = -1, dst_type: Any = 15, src_type: Any = 292) -> Tensor:
    """The values as documented, for blocks of 32. Its kernel is not known, so it is not recorded."""
    is_named = x.dtype == torch.uint8
    src, dst = element_type(src_type if is_named else x.dtype), element_type(dst_type)
    shape, axis = element_shape(x, src), axis % x.dim()
    y = empty(shape, dst, x)
    if x.is_meta:
        return y
    codes = mxscale.view(torch.uint8).movedim(-1, axis + 1).flatten(axis, axis + 1)
    codes = codes.repeat_interleave(32, axis).narrow(axis, 0, shape[axis])
    values = decode(elements_of(x, src).flat_codes(), src).astype(np.float64)
    return fill(y, convert(values * decode(elements_of(codes, _E8M0).flat_codes(), _E8M0), dst), dst)


@one_kernel
def npu_quantize(
    input: Tensor, scales: Tensor, zero_points: Tensor | None, dtype: Any, axis: int = 1, div_mode: bool = True
) -> Tensor:
    """x / scales + zero_points; without `div_mode`, x * scales + zero_points."""
    if (not div_mode and axis >= -1) or input.dim() < 2:
        axis = -1
    is_single = scales.numel() == 1 and (zero_points is None or zero_points.numel() == 1)
    options: dict[str, Any] = {"symmetric": zero_points is None, "multiply": not div_mode}
    scheme = Scheme.of(element_type(dtype), "static", axis=None if is_single else axis, **options)
    arguments = {"scale": scales, "offset": zero_points, "axis": axis, "multiply": not div_mode}
    return _quantised("npu_quantize", input, scheme, **arguments)[0]


@one_kernel
def npu_anti_quant(
    x: Tensor, scale: Tensor, *, offset: Tensor | None = None, dst_dtype: Any = None, src_dtype: Any = None
) -> Tensor:
    """(x + offset) * scale. An int32 input holds eight int4 in each item."""
    src = int4 if x.dtype == torch.int32 else element_type(x.dtype if src_dtype is None else src_dtype)
    dst = element_type(torch.float16 if dst_dtype is None else dst_dtype)
    scheme = Scheme.of(dst, "static", symmetric=offset is None, axis=None if scale.numel() == 1 else -1)
    chip, y = _chip_for(scheme, src), empty(element_shape(x, src), dst, x)
    if not x.is_meta and x.numel():
        fill(y, anti_quantize(elements_of(x, src), typed(scale), dst, offset=offset, chip=chip).output, dst)
    announce("npu_anti_quant", x, y, src, dst, scheme)
    return y


QUANTISERS = (
    npu_dynamic_quant,
    npu_dynamic_quant_asymmetric,
    npu_dynamic_block_quant,
    npu_dynamic_mx_quant,
    npu_anti_mx_quant,
    npu_quantize,
    npu_anti_quant,
)
