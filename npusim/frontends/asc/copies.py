"""DataCopy and DataCopyPad."""

from typing import Any

from npusim.chips import BLOCK_BYTES
from npusim.frontends.asc.enums import (
    DataCopyExtParams,
    DataCopyPadParams,
    DataCopyParams,
    PaddingMode,
    SliceInfo,
    expect,
)
from npusim.frontends.asc.tensors import operand_of
from npusim.isa import Operand, Padding
from npusim.jit.block import current_block
from npusim.jit.scalars import converted, whole
from npusim.jit.source import caller
from npusim.kernel.copies import NO_PADDING, Bursts, copy_blocks, copy_elements, copy_padded
from npusim.kernel.errors import KernelTypeError
from npusim.kernel.slices import Slice, copy_slices, sized


def _bursts(params: DataCopyParams | DataCopyExtParams) -> Bursts:
    return Bursts(
        whole(params.block_count, "block_count"),
        whole(params.block_len, "block_len"),
        whole(params.src_stride, "src_stride"),
        whole(params.dst_stride, "dst_stride"),
    )


def _slices(tensor: Any, infos: Any, dim_value: Any) -> list[Slice]:
    axes = whole(dim_value, "dim_value")
    if not isinstance(infos, list | tuple) or len(infos) < axes:
        raise KernelTypeError(f"data_copy by slices takes two lists, each of {axes} SliceInfo.")
    return sized([_slice(expect(info, SliceInfo, "A slice")) for info in infos[:axes]], tensor.get_shape_info().sizes)


def _slice(info: SliceInfo) -> Slice:
    end = BLOCK_BYTES - 1 if info.end_index is None else info.end_index
    blocks = BLOCK_BYTES if info.burst_len is None else info.burst_len
    fields = info.start_index, end, info.stride, blocks, info.shape_value
    return Slice(*(whole(field, "A field of SliceInfo") for field in fields))


def data_copy(
    dst: Any,
    src: Any,
    count: Any = None,
    repeat_params: Any = None,
    dim_value: Any = 1,
    *,
    intri_params: DataCopyParams | None = None,
    slice_list1: list[SliceInfo] | None = None,
    slice_list2: list[SliceInfo] | None = None,
) -> None:
    """Copies `count` elements, cut to whole 32-byte blocks, the bursts of a `DataCopyParams`, or slices.

    Slices are two lists of `SliceInfo`, the destination's and then the source's, and the number of their axes.
    """
    target, source = operand_of(dst, "data_copy's dst"), operand_of(src, "data_copy's src")
    extent = repeat_params or intri_params or count
    if isinstance(extent, DataCopyParams):
        copy_blocks(current_block(), target, source, _bursts(extent), caller())
    elif slice_list2 or isinstance(extent, list | tuple):
        slices = _slices(dst, slice_list1 or count, dim_value), _slices(src, slice_list2 or repeat_params, dim_value)
        copy_slices(current_block(), target, source, *slices, caller())
    else:
        elements = whole(extent, "data_copy's count, if not a DataCopyParams,")
        copy_elements(current_block(), target, source, elements, caller())


def data_copy_pad(
    dst: Any,
    src: Any,
    data_copy_params: DataCopyExtParams | DataCopyParams,
    pad_params: DataCopyPadParams | None = None,
    mode: PaddingMode = PaddingMode.Normal,
) -> None:
    """Copies bursts of any number of bytes. Towards UB, each is padded to a whole block."""
    target, source = operand_of(dst, "data_copy_pad's dst"), operand_of(src, "data_copy_pad's src")
    if not isinstance(data_copy_params, (DataCopyExtParams, DataCopyParams)):
        raise KernelTypeError(f"data_copy_pad takes a DataCopyExtParams, not {data_copy_params!r}.")
    padding = NO_PADDING if pad_params is None else _padding(pad_params, target)
    compact = expect(mode, PaddingMode, "mode") is PaddingMode.Compact
    copy_padded(current_block(), target, source, _bursts(data_copy_params), padding, compact, caller())


def _padding(params: DataCopyPadParams, target: Operand) -> Padding:
    if not isinstance(params, DataCopyPadParams):
        raise KernelTypeError(f"data_copy_pad's padding must be a DataCopyPadExtParams, not {params!r}.")
    left, right = whole(params.left_padding, "left_padding"), whole(params.right_padding, "right_padding")
    has_value = params.is_pad and params.padding_value is not None
    if not (left or right or has_value):
        return NO_PADDING
    return Padding(left, right, converted(params.padding_value, target.dtype) if has_value else None)
