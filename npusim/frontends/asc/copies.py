"""DataCopy and DataCopyPad."""

from typing import Any

from npusim.chips import BLOCK_BYTES
from npusim.frontends.asc.enums import DataCopyExtParams, DataCopyPadParams, DataCopyParams, PaddingMode, expect
from npusim.frontends.asc.registers import registers
from npusim.frontends.asc.tensors import operand_of
from npusim.isa import Copy, CopyPad, Operand, Padding
from npusim.jit.block import current_block
from npusim.jit.errors import KernelTypeError
from npusim.jit.scalars import converted, whole
from npusim.jit.source import caller


def _fields(params: DataCopyParams | DataCopyExtParams) -> list[int]:
    return [whole(getattr(params, name), name) for name in ("block_len", "block_count", "src_stride", "dst_stride")]


def data_copy(dst: Any, src: Any, count: Any = None, repeat_params: DataCopyParams | None = None) -> None:
    """Copies `count` elements, cut to whole 32-byte blocks, or the bursts of a `DataCopyParams`."""
    target, source = operand_of(dst, "data_copy's dst"), operand_of(src, "data_copy's src")
    atomic, extent = registers().atomic if target.in_gm else None, count if repeat_params is None else repeat_params
    if isinstance(extent, DataCopyParams):
        blocks, bursts, *gaps = _fields(extent)
        src_gap, dst_gap = (gap * BLOCK_BYTES for gap in gaps)
        copy = Copy(target, source, blocks * BLOCK_BYTES, bursts, src_gap, dst_gap, atomic, where=caller())
    else:
        length = source.dtype.nbytes(whole(extent, "data_copy's count, if not a DataCopyParams,"))
        copy = Copy(target, source, length, atomic=atomic, where=caller())
    current_block().issue(copy)


def data_copy_pad(
    dst: Any,
    src: Any,
    data_copy_params: DataCopyExtParams | DataCopyParams,
    pad_params: DataCopyPadParams | None = None,
    mode: PaddingMode = PaddingMode.Normal,
) -> None:
    """Copies bursts of any number of bytes. Towards UB, each is padded to a whole block."""
    target, source = operand_of(dst, "data_copy_pad's dst"), operand_of(src, "data_copy_pad's src")
    if not isinstance(data_copy_params, DataCopyExtParams | DataCopyParams):
        raise KernelTypeError(f"data_copy_pad takes a DataCopyExtParams, not {data_copy_params!r}.")
    length, bursts, *gaps = _fields(data_copy_params)
    src_gap, dst_gap = (
        gap if side.in_gm else gap * BLOCK_BYTES for gap, side in zip(gaps, (source, target), strict=True)
    )
    atomic = registers().atomic if target.in_gm else None
    padding, compact = _padding(pad_params, target), expect(mode, PaddingMode, "mode") is PaddingMode.Compact
    copy = CopyPad(target, source, length, bursts, src_gap, dst_gap, atomic, padding, compact, where=caller())
    current_block().issue(copy)


def _padding(params: DataCopyPadParams | None, target: Operand) -> Padding:
    if params is None:
        return Padding()
    if not isinstance(params, DataCopyPadParams):
        raise KernelTypeError(f"data_copy_pad's padding must be a DataCopyPadExtParams, not {params!r}.")
    left, right = whole(params.left_padding, "left_padding"), whole(params.right_padding, "right_padding")
    value = params.padding_value if params.is_pad else registers().pad_value if left or right else None
    return Padding(left, right, None if value is None else converted(value, target.dtype))
