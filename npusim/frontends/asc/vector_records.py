"""The vector calls whose parameters come in records or lists of their own, and those that read a result back."""

from dataclasses import dataclass
from enum import IntEnum
from typing import Any

from npusim.frontends.asc.enums import expect
from npusim.frontends.asc.tensors import LocalTensor, operand_of
from npusim.frontends.asc.vector import issue
from npusim.isa import Operand, SetDeqScale
from npusim.isa.rows.transposes import SIDE
from npusim.jit.block import current_block
from npusim.jit.scalars import PlainValue, converted, whole
from npusim.jit.source import caller
from npusim.jit.types import data_type
from npusim.kernel import calls, results
from npusim.kernel.calls import call_of
from npusim.kernel.errors import KernelTypeError, KernelValueError
from npusim.numerics import DType
from npusim.numerics.formats import float16, float32, uint16, uint64

__all__ = [
    "GatherMaskMode",
    "GatherMaskParams",
    "TransDataTo5HDParams",
    "TransposeParamsExt",
    "TransposeType",
    "VdeqInfo",
    "gather_mask",
    "get_acc_val",
    "get_gather_mask_remain_count",
    "get_reduce_max_min_count",
    "set_deq_scale",
    "trans_data_to_5hd",
    "transpose",
]


class GatherMaskMode(IntEnum):
    DEFAULT = 0


class TransposeType(IntEnum):
    TRANSPOSE_ND2ND_B16 = 10
    TRANSPOSE_NCHW2NHWC = 11
    TRANSPOSE_NHWC2NCHW = 12


@dataclass
class GatherMaskParams:
    src0_block_stride: Any = 1
    repeat_times: Any = 1
    src0_repeat_stride: Any = 0
    src1_repeat_stride: Any = 0


@dataclass
class TransposeParamsExt:
    n_size: Any = 0
    c_size: Any = 0
    h_size: Any = 0
    w_size: Any = 0
    transpose_type: TransposeType = TransposeType.TRANSPOSE_ND2ND_B16


@dataclass
class TransDataTo5HDParams:
    dst_high_half: Any = False
    src_high_half: Any = False
    repeat_times: Any = 1
    dst_rep_stride: Any = 0
    src_rep_stride: Any = 0


@dataclass
class VdeqInfo:
    """Three lists of 16, with an item for each element of a block."""

    scale: Any
    offset: Any
    sign_mode: Any


def gather_mask(
    dst: LocalTensor,
    src0: LocalTensor,
    src1_pattern: Any,
    reduce_mode: Any,
    mask: Any,
    params: GatherMaskParams,
    gather_mask_mode: GatherMaskMode = GatherMaskMode.DEFAULT,
) -> PlainValue:
    """Packs the elements that a tensor of bits, or a built-in pattern from 1 to 7, picks. Returns their number."""
    expect(params, GatherMaskParams, "params")
    arguments = {
        "dst": dst,
        "src": src0,
        "pattern": src1_pattern,
        "reduce_mode": bool(reduce_mode),
        "mask": mask,
        "repeat_times": params.repeat_times,
        "src_blk_stride": params.src0_block_stride,
        "src_rep_stride": params.src0_repeat_stride,
        "pattern_stride": params.src1_repeat_stride,
    }
    row = "gather_mask" if isinstance(src1_pattern, LocalTensor) else "gather_pattern"
    return PlainValue(issue(call_of(row), arguments), uint64)


def get_gather_mask_remain_count() -> PlainValue:
    return PlainValue(results.kept_count(current_block(), caller()), uint64)


def get_acc_val(dtype: DType = float32) -> PlainValue:
    """The total of the latest `reduce_sum`."""
    return PlainValue.from_code(results.sum_code(current_block(), data_type(dtype), caller()), dtype)


def get_reduce_max_min_count(dtype: DType = float32) -> tuple[PlainValue, PlainValue]:
    """The extreme over all the repeats of the latest `whole_reduce_max` or `whole_reduce_min`, and its index."""
    value, index = results.extreme_codes(current_block(), data_type(dtype), caller())
    return PlainValue.from_code(value, dtype), PlainValue(index, uint64)


def transpose(
    dst: LocalTensor, src: LocalTensor, shared_tmp_buffer: Any = None, params: TransposeParamsExt | None = None
) -> None:
    """Of 16 by 16 elements of 16 bits, or with `params` between NCHW and NHWC."""
    params = expect(params or TransposeParamsExt(), TransposeParamsExt, "params")
    kind = expect(params.transpose_type, TransposeType, "transpose_type")
    if kind is TransposeType.TRANSPOSE_ND2ND_B16:
        issue(call_of("transpose"), {"dst": dst, "src": src})
    else:
        sizes = {"batch": params.n_size, "channels": params.c_size, "plane": params.h_size * params.w_size}
        to_nhwc = kind is TransposeType.TRANSPOSE_NCHW2NHWC
        issue(call_of("transpose_layout"), {"dst": dst, "src": src, "to_nhwc": to_nhwc, **sizes})


def _blocks(listed: Any) -> list[Any]:
    """Tensors or addresses."""
    if isinstance(listed, LocalTensor):
        return [listed.reinterpret_cast(uint64).get_value(index) for index in range(SIDE)]
    try:
        return list(listed)
    except TypeError:
        raise KernelTypeError(f"trans_data_to_5hd takes lists of 16 tensors or addresses, not {listed!r}.") from None


def _block_operand(item: Any, dtype: DType | None) -> Operand:
    if isinstance(item, LocalTensor):
        return item.operand
    block = current_block()
    operand = calls.operand_at(block, whole(item, "An address"), "Each block of trans_data_to_5hd")
    return operand.viewed_as(dtype or block.layout.types.get(operand.memory) or uint16)  # type: ignore[arg-type]


def trans_data_to_5hd(dst: Any, src: Any, params: TransDataTo5HDParams, dtype: DType | None = None) -> None:
    """Transposes 16 blocks into 16 others. Addresses take `dtype`, or else the type of the buffer that they are in."""
    expect(params, TransDataTo5HDParams, "params")
    sources = [_block_operand(item, dtype) for item in _blocks(src)]
    targets = [_block_operand(item, sources[0].dtype if sources else dtype) for item in _blocks(dst)]
    calls.trans_data_to_5hd(
        current_block(),
        targets,
        sources,
        caller(),
        times=whole(params.repeat_times, "repeat_times"),
        dst_stride=whole(params.dst_rep_stride, "dst_rep_stride"),
        src_stride=whole(params.src_rep_stride, "src_rep_stride"),
        dst_high_half=bool(params.dst_high_half),
        src_high_half=bool(params.src_high_half),
    )


def _deq_entry(scale: Any, offset: Any, sign_mode: Any) -> tuple[float, int, bool]:
    return converted(scale, float32), whole(offset, "offset"), bool(sign_mode)


def set_deq_scale(
    scale: Any = None, offset: Any = None, sign_mode: Any = None, *, vdeq: Any = None, vdeq_info: Any = None
) -> None:
    """`(scale)` is the float16 factor of a cast from int32 to float16.

    `(scale, offset, sign_mode)` serves `cast_deq` to 8 bits, and `(vdeq, vdeq_info)` its form with `is_vec_deq`.
    """
    block = current_block()
    if isinstance(scale, LocalTensor) or vdeq is not None:
        table, info = scale if vdeq is None else vdeq, expect(vdeq_info or offset, VdeqInfo, "vdeq_info")
        if {len(info.scale), len(info.offset), len(info.sign_mode)} != {SIDE}:
            raise KernelValueError("A VdeqInfo holds three lists of 16 items each.")
        entries = list(map(_deq_entry, info.scale, info.offset, info.sign_mode))
        calls.set_deq_table(block, operand_of(table, "vdeq"), entries, caller())
    elif offset is None and sign_mode is None:
        block.issue(SetDeqScale(converted(scale, float16), where=caller()))
    else:
        calls.set_deq_word(block, *_deq_entry(scale, offset, sign_mode), caller())
