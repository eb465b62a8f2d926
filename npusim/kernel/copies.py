"""The instructions that DataCopy and DataCopyPad become, from their parameters' units and the block's registers."""

from typing import NamedTuple

from npusim.chips import BLOCK_BYTES
from npusim.errors import Location
from npusim.isa import Copy, CopyPad, Operand, Padding
from npusim.isa.copies import Atomic
from npusim.kernel.block import Block
from npusim.kernel.scalars import from_literal

NO_PADDING = Padding()


class Bursts(NamedTuple):
    """The fields of a DataCopyParams or a DataCopyExtParams, in the units of the call that takes them."""

    number: int
    length: int
    src_gap: int
    dst_gap: int


def _atomic(block: Block, dst: Operand) -> Atomic:
    return block.registers.atomic if dst.in_gm else None


def copy_elements(block: Block, dst: Operand, src: Operand, count: int, where: Location) -> None:
    block.issue(Copy(dst, src, src.dtype.nbytes(count), atomic=_atomic(block, dst), where=where))


def copy_blocks(block: Block, dst: Operand, src: Operand, bursts: Bursts, where: Location) -> None:
    """The length and the gaps count 32-byte blocks."""
    length, src_gap, dst_gap = bursts.length * BLOCK_BYTES, bursts.src_gap * BLOCK_BYTES, bursts.dst_gap * BLOCK_BYTES
    block.issue(Copy(dst, src, length, bursts.number, src_gap, dst_gap, _atomic(block, dst), where=where))


def copy_padded(
    block: Block, dst: Operand, src: Operand, bursts: Bursts, padding: Padding, compact: bool, where: Location
) -> None:
    """The length counts bytes, and a gap bytes in GM but blocks in UB. Padding with no value takes SetPadValue's."""
    number, length, src_gap, dst_gap = bursts
    if src_gap and not src.in_gm:
        src_gap *= BLOCK_BYTES
    if dst_gap and not dst.in_gm:
        dst_gap *= BLOCK_BYTES
    if (padding.left or padding.right) and padding.value is None and block.registers.pad_value is not None:
        padding = padding._replace(value=from_literal(block.registers.pad_value, dst.dtype))
    atomic = _atomic(block, dst)
    block.issue(CopyPad(dst, src, length, number, src_gap, dst_gap, atomic, padding, compact, where=where))
