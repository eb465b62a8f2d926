"""Calls whose C++ form differs from any row's: their records and template arguments become a row's parameters."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from npusim.cpp.device.launch import PREPARERS, Prepared
from npusim.cpp.device.tensors import Local
from npusim.cpp.device.vector import converted, issue_given, prepare_row
from npusim.errors import Location, refusal
from npusim.isa import round_up
from npusim.isa.instruction import elements_per_block
from npusim.kernel.calls import call_of
from npusim.numerics.formats import bfloat16, float16, float32, uint16, uint32

Adapted = tuple[str, dict[str, Any]] | None  # a row's name and its arguments, or None for the row's own form

_PATTERNS = {-2: "ar", -3: "ra"}  # by their type numbers in `library.h`
_REDUCTIONS = ("sum", "max", "min")
_NAN_WORDS = {float32: uint32, float16: uint16, bfloat16: uint16}
_TO_NHWC, _TO_NCHW = 2, 3
_PER_TENSOR, _PER_CHANNEL, _PER_TOKEN, _PER_GROUP = range(4)


def _adapts(*names: str) -> Callable[[Callable[..., Adapted]], None]:
    """The adapter takes the call's name, its template arguments and its arguments."""

    def register(adapter: Callable[..., Adapted]) -> None:
        def prepare(name: str, where: Location, templates: list[Any], *listed: Any) -> Prepared:
            try:
                adapted = adapter(name, templates, [each for each in listed if each is not None])
            except (ValueError, IndexError):  # the arguments did not unpack
                raise refusal("unsupported", "npusim does not model this form of {call}.", where, call=name) from None
            if adapted is None:
                return prepare_row(name, where, templates, *listed)
            call = call_of(adapted[0])
            given = {parameter: value for parameter, value in adapted[1].items() if value is not None}
            return issue_given, where, (call, converted(call, given))

        PREPARERS.update(dict.fromkeys(names, prepare))

    return register


def _take_scratch(arguments: list[Any], position: int) -> Local | None:
    """Removes the optional sharedTmpBuffer, which is a tensor of bytes."""
    candidate = arguments[position] if -len(arguments) <= position < len(arguments) else None
    if type(candidate) is Local and candidate.operand.dtype.name == "uint8":
        return arguments.pop(position)
    return None


def _values(templates: list[Any]) -> list[int]:
    return [each for each in templates if type(each) is not list]


@_adapts("ReduceRepeat", "ReduceDataBlock", "ReducePairElem")
def _partial_reduction(name: str, templates: list[Any], arguments: list[Any]) -> Adapted:
    kind, *sets_mask = _values(templates)
    family = {"ReduceRepeat": "whole", "ReduceDataBlock": "block", "ReducePairElem": "pair"}[name]
    parameters = "dst", "src", "mask", "repeat_times", "dst_rep_stride", "src_blk_stride", "src_rep_stride", "order"
    given = dict(zip(parameters, arguments, strict=False)) | {"is_set_mask": all(sets_mask)}
    return f"{family}_reduce_{_REDUCTIONS[kind]}", given


@_adapts("ReduceSum", "ReduceMax", "ReduceMin")
def _pattern_reduction(name: str, templates: list[Any], arguments: list[Any]) -> Adapted:
    pattern = next((_PATTERNS[each[1]] for each in templates if each in (["type", -2], ["type", -3])), None)
    if pattern is None:
        return None
    scratch = arguments.pop(2) if type(arguments[2]) is Local else None
    dst, src, (rows, columns, *_), is_padded = arguments
    pitch = round_up(columns, elements_per_block(src.operand.dtype)) if is_padded else columns
    given = {"dst": dst, "src": src, "shared_tmp_buffer": scratch, "pattern": pattern}
    return f"adv_reduce_{name.removeprefix('Reduce').lower()}", given | {
        "rows": rows,
        "columns": columns,
        "pitch": pitch,
    }


@_adapts("Sum")
def _sum(name: str, templates: list[Any], arguments: list[Any]) -> Adapted:
    scratch = _take_scratch(arguments, 2)
    dst, src, (rows, pitch, columns) = arguments
    given = {"dst": dst, "src": src, "shared_tmp_buffer": scratch, "pattern": "ar"}
    return "adv_reduce_sum", given | {"rows": rows, "columns": columns, "pitch": pitch}


@_adapts("Broadcast", "BroadCast")
def _broadcast(name: str, templates: list[Any], arguments: list[Any]) -> Adapted:
    scratch = _take_scratch(arguments, 4)
    dst, src, dst_shape, src_shape = arguments
    rank = _values(templates)[0]
    shapes = {"dst_shape": tuple(dst_shape[:rank]), "src_shape": tuple(src_shape[:rank])}
    return "adv_broadcast", {"dst": dst, "src": src, "shared_tmp_buffer": scratch, **shapes}


@_adapts("Transpose")
def _transpose(name: str, templates: list[Any], arguments: list[Any]) -> Adapted:
    dst, src, *rest = arguments
    batch, channels, height, width, kind = rest[-1] if rest else [0] * 5
    if kind not in (_TO_NHWC, _TO_NCHW):
        return "transpose", {"dst": dst, "src": src}
    sizes = {"batch": batch, "channels": channels, "plane": height * width}
    return "transpose_layout", {"dst": dst, "src": src, "to_nhwc": kind == _TO_NHWC, **sizes}


@_adapts("Exp")
def _exp(name: str, templates: list[Any], arguments: list[Any]) -> Adapted:
    """The library's Exp has the length of a Taylor series where the instruction's has a bool."""
    levels = [each for each in templates if type(each) is int]
    if not levels or len(arguments) > 4:
        return None
    scratch = _take_scratch(arguments, 2)
    dst, src, count = arguments
    return "adv_exp" if levels[0] else "exp", {"dst": dst, "src": src, "shared_tmp_buffer": scratch, "count": count}


@_adapts("Axpy")
def _axpy(name: str, templates: list[Any], arguments: list[Any]) -> Adapted:
    if _take_scratch(arguments, 3) is None:
        return None
    return "axpy", dict(zip(("dst", "src", "scalar", "count"), arguments, strict=True))


@_adapts("Duplicate")
def _duplicate(name: str, templates: list[Any], arguments: list[Any]) -> Adapted:
    """Programs fill tensors of floats with bit masks that happen to be NaNs, whose bits no number keeps."""
    dst, scalar, *count = arguments
    if len(count) != 1 or type(scalar) is not float or not math.isnan(scalar) or dst.operand.dtype not in _NAN_WORDS:
        return None
    code = int(np.float32(scalar).view(np.uint32))
    if dst.operand.dtype is float16:
        code = int(np.float16(scalar).view(np.uint16))
    elif dst.operand.dtype is bfloat16:
        code >>= 16
    words = dst._replace(operand=dst.operand.viewed_as(_NAN_WORDS[dst.operand.dtype]))
    return "duplicate", {"dst": words, "scalar": code, "count": count[0]}


@_adapts("SoftMax")
def _softmax(name: str, templates: list[Any], arguments: list[Any]) -> Adapted:
    tensors = [each for each in arguments if type(each) is Local]
    scratch = _take_scratch(tensors, -1)
    names = ("dst", "sum", "max", "src") if len(tensors) == 4 else ("dst", "src")
    tiling, *shapes = [each for each in arguments if type(each) is list]
    if shapes and any(shapes[0]):
        rows, pitch, _, columns = shapes[0]
    else:
        rows, pitch, columns = tensors[-1].matrix or (*tiling, 0)
    if not rows * pitch:
        raise ValueError
    sizes = {"rows": rows, "columns": columns or pitch, "pitch": pitch}
    return "adv_softmax", {**dict(zip(names, tensors, strict=True)), "shared_tmp_buffer": scratch, **sizes}


@_adapts("RmsNorm", "LayerNorm")
def _norm(name: str, templates: list[Any], arguments: list[Any]) -> Adapted:
    scratch = _take_scratch(arguments, -3)
    *tensors, epsilon, (rows, pitch, columns) = arguments
    given = {
        "shared_tmp_buffer": scratch,
        "rows": rows,
        "columns": columns or pitch,
        "pitch": pitch,
        "epsilon": epsilon,
    }
    if name == "RmsNorm":
        given["reciprocal"] = 1 / max(columns or pitch, 1)
        return "adv_rms_norm", given | dict(zip(("dst", "src", "gamma"), tensors, strict=True))
    names = "dst", "mean", "spread", "src", "gamma", "beta"
    return "adv_layer_norm", given | dict(zip(names, tensors, strict=True)) | {"gives_variance": True}


def _parameters(**values: Any) -> dict[str, Any]:
    """A row has one parameter for a number, and its plural for a tensor."""
    return {f"{name}s" if type(value) is Local else name: value for name, value in values.items()}


def _by_policy(name: str, templates: list[Any], arguments: list[Any]) -> Adapted:
    """The forms of the 950, whose configuration says which elements share a scale."""
    _, policy, has_offset, axis, mode = next(each for each in templates if type(each) is list and len(each) == 5)
    policy = templates[-1] if policy < 0 else policy
    quantises = name in ("Quantize", "AscendQuant")
    scratch = _take_scratch(arguments, 2 if quantises else -2)
    dst, src, scale, *offset, (rows, columns, *rest) = arguments
    group = rest[-1] if rest else 0
    groups = {
        _PER_TENSOR: (0, 0),
        _PER_CHANNEL: (0, 1),
        _PER_TOKEN: (1, 0),
        _PER_GROUP: (1, group) if axis else (group, 1),
    }
    given = {"dst": dst, "src": src, "shared_tmp_buffer": scratch, "rows": rows, "columns": columns}
    given |= zip(("group_rows", "group_columns"), groups[policy], strict=True)
    given |= _parameters(scale=scale, offset=offset[0] if has_offset and offset else None)
    if quantises:
        return "adv_quantize", given | {"mode": mode, "in_scale_type": name == "AscendQuant"}
    return "adv_anti_quant" if "Anti" in name else "adv_dequant", given


_adapts("Quantize", "Dequantize", "AntiQuantize")(_by_policy)


def _has_policy(templates: list[Any]) -> bool:
    return len(templates) > 4 and type(templates[-2]) is list and len(templates[-2]) == 5


@_adapts("AscendQuant")
def _quant(name: str, templates: list[Any], arguments: list[Any]) -> Adapted:
    if _has_policy(templates):
        return _by_policy(name, templates, arguments)
    rest = list(arguments)
    scratch = _take_scratch(rest, 2)
    dst, src, scales, offset, *counts = rest
    if type(scales) is not Local:
        return None
    given = {"dst": dst, "src": src, "shared_tmp_buffer": scratch, "scales": scales}
    given |= {"scale_count": counts[0], "count": counts[-1]} if counts else {"scale_count": scales.size}
    row = "adv_quant_channels_offsets" if type(offset) is Local else "adv_quant_channels"
    return row, given | _parameters(offset=offset)


@_adapts("AscendDequant")
def _dequant(name: str, templates: list[Any], arguments: list[Any]) -> Adapted:
    if _has_policy(templates):
        return _by_policy(name, templates, arguments)
    scratch = _take_scratch(arguments, 3)
    dst, src, scale, *extent = arguments
    if extent and type(extent[0]) is list:
        rows, pitch, columns = extent[0]
        fills_blocks = columns % elements_per_block(dst.operand.dtype) == 0
        if rows == 1 and columns and pitch % columns == 0 and fills_blocks and not any(_values(templates)):
            rows, pitch = pitch // columns, columns
    else:
        columns = pitch = extent[0] if extent else scale.size
        rows = max(src.size // max(columns, 1), 1)
    given = {"dst": dst, "src": src, "shared_tmp_buffer": scratch, "rows": rows, "columns": columns, "pitch": pitch}
    return "adv_dequant", given | _parameters(scale=scale) | {"group_rows": 0, "group_columns": 1}


@_adapts("AscendAntiQuant")
def _anti_quant(name: str, templates: list[Any], arguments: list[Any]) -> Adapted:
    if _has_policy(templates):
        return _by_policy(name, templates, arguments)
    shapes = arguments.pop() if type(arguments[-1]) is list else []
    scratch = _take_scratch(arguments, -2)
    dst, src, *offset, scale, depth = arguments
    width, is_transposed = src.size // depth, any(_values(templates))
    scale_count = shapes[2] * shapes[3] if any(shapes) else scale.size if type(scale) is Local else width
    group = depth // max(scale_count // width, 1)
    sizes = (width, depth, 1, group) if is_transposed else (depth, width, group, 1)
    given = dict(zip(("rows", "columns", "group_rows", "group_columns"), sizes, strict=True))
    given |= {"dst": dst, "src": src, "shared_tmp_buffer": scratch}
    return "adv_anti_quant", given | _parameters(scale=scale, offset=offset[0] if offset else None)
