"""Adapters of reductions, broadcasts, norms and other calls."""

import math
from typing import Any

import numpy as np

from npusim.cpp.device.adapting import Adapted, adapts, take_scratch, template_values
from npusim.cpp.device.tensors import Local
from npusim.isa import round_up
from npusim.isa.instruction import elements_per_block
from npusim.numerics.formats import bfloat16, float16, float32, uint16, uint32

_PATTERNS = {-2: "ar", -3: "ra"}  # by their type numbers in `library.h`
_REDUCTIONS = ("sum", "max", "min")
_NAN_WORDS = {float32: uint32, float16: uint16, bfloat16: uint16}
_TO_NHWC, _TO_NCHW = 2, 3


@adapts("ReduceRepeat", "ReduceDataBlock", "ReducePairElem")
def _partial_reduction(name: str, templates: list[Any], arguments: list[Any]) -> Adapted:
    kind, *sets_mask = template_values(templates)
    family = {"ReduceRepeat": "whole", "ReduceDataBlock": "block", "ReducePairElem": "pair"}[name]
    parameters = "dst", "src", "mask", "repeat_times", "dst_rep_stride", "src_blk_stride", "src_rep_stride", "order"
    given = dict(zip(parameters, arguments, strict=False)) | {"is_set_mask": all(sets_mask)}
    return f"{family}_reduce_{_REDUCTIONS[kind]}", given


@adapts("ReduceSum", "ReduceMax", "ReduceMin")
def _pattern_reduction(name: str, templates: list[Any], arguments: list[Any]) -> Adapted:
    pattern = next((word for number, word in _PATTERNS.items() if ["type", number] in templates), None)
    if pattern is None:
        return None
    scratch = arguments.pop(2) if type(arguments[2]) is Local else None
    dst, src, (rows, columns, *_), is_padded = arguments
    pitch = round_up(columns, elements_per_block(src.operand.dtype)) if is_padded else columns
    given = {"dst": dst, "src": src, "shared_tmp_buffer": scratch, "pattern": pattern}
    given |= {"rows": rows, "columns": columns, "pitch": pitch}
    return f"adv_reduce_{name.removeprefix('Reduce').lower()}", given


@adapts("Sum")
def _sum(name: str, templates: list[Any], arguments: list[Any]) -> Adapted:
    scratch = take_scratch(arguments, 2)
    dst, src, (rows, pitch, columns) = arguments
    given = {"dst": dst, "src": src, "shared_tmp_buffer": scratch, "pattern": "ar"}
    return "adv_reduce_sum", given | {"rows": rows, "columns": columns, "pitch": pitch}


@adapts("Broadcast", "BroadCast")
def _broadcast(name: str, templates: list[Any], arguments: list[Any]) -> Adapted:
    scratch = take_scratch(arguments, 4)
    dst, src, dst_shape, src_shape = arguments
    rank = template_values(templates)[0]
    shapes = {"dst_shape": tuple(dst_shape[:rank]), "src_shape": tuple(src_shape[:rank])}
    return "adv_broadcast", {"dst": dst, "src": src, "shared_tmp_buffer": scratch, **shapes}


@adapts("Transpose")
def _transpose(name: str, templates: list[Any], arguments: list[Any]) -> Adapted:
    dst, src, *rest = arguments
    batch, channels, height, width, kind = rest[-1] if rest else [0] * 5
    if kind not in (_TO_NHWC, _TO_NCHW):
        return "transpose", {"dst": dst, "src": src}
    sizes = {"batch": batch, "channels": channels, "plane": height * width}
    return "transpose_layout", {"dst": dst, "src": src, "to_nhwc": kind == _TO_NHWC, **sizes}


@adapts("Exp")
def _exp(name: str, templates: list[Any], arguments: list[Any]) -> Adapted:
    """The library's Exp has the length of a Taylor series where the instruction's has a bool."""
    levels = [each for each in templates if type(each) is int]
    if not levels or len(arguments) > 4:
        return None
    scratch = take_scratch(arguments, 2)
    dst, src, count = arguments
    return "adv_exp" if levels[0] else "exp", {"dst": dst, "src": src, "shared_tmp_buffer": scratch, "count": count}


@adapts("Axpy")
def _axpy(name: str, templates: list[Any], arguments: list[Any]) -> Adapted:
    if take_scratch(arguments, 3) is None:
        return None
    return "axpy", dict(zip(("dst", "src", "scalar", "count"), arguments, strict=True))


@adapts("Duplicate")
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


@adapts("SoftMax")
def _softmax(name: str, templates: list[Any], arguments: list[Any]) -> Adapted:
    tensors = [each for each in arguments if type(each) is Local]
    scratch = take_scratch(tensors, -1)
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


@adapts("RmsNorm", "LayerNorm")
def _norm(name: str, templates: list[Any], arguments: list[Any]) -> Adapted:
    scratch = take_scratch(arguments, -3)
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
