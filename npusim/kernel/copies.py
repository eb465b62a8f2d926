"""The instructions that DataCopy and DataCopyPad become, from their parameters' units and the block's registers."""

from msgspec import Struct, structs

from npusim.chips import BLOCK_BYTES
from npusim.errors import Location
from npusim.isa import Copy, CopyPad, Operand, Padding
from npusim.isa.copies import Atomic, atomic_faults
from npusim.kernel.block import Block
from npusim.kernel.scalars import from_literal
from npusim.numerics import DType

NO_PADDING = Padding()


class Bursts(Struct, frozen=True):
    """The fields of a DataCopyParams or a DataCopyExtParams, in the units of the call that takes them."""

    number: int
    length: int
    src_gap: int
    dst_gap: int


def set_atomic(block: Block, atomic: Atomic, dtype: DType | None, where: Location) -> None:
    """Later stores to GM combine with what it holds, computing in `dtype`. No operation ends that."""
    for fault in atomic_faults(block.chip, atomic, dtype):
        block.core.report(fault.at(where))
        return
    block.registers.atomic = atomic
    if atomic:
        block.registers.atomic_type, block.registers.atomic_type_set_at = dtype, where


def set_atomic_type(block: Block, dtype: DType, where: Location) -> None:
    atomic = block.registers.atomic
    set_atomic(block, atomic or "add", dtype, where)
    block.registers.atomic = atomic


def _issue(block: Block, copy: Copy) -> None:
    """A store takes the block's atomic operation, and computes in its type whatever the tensor holds."""
    registers = block.registers
    if registers.atomic and copy.dst.in_gm:
        copy, dtype = structs.replace(copy, atomic=registers.atomic), registers.atomic_type
        if dtype and dtype is not copy.dst.dtype and copy.src.dtype is copy.dst.dtype and copy.where:
            block.report(
                "type-mismatch",
                "This atomic {atomic} computes in {read_as}, as set at {set_at}, but {memory} holds {written_as}.",
                copy.where,
                registers.atomic_type_set_at,
                advice="Give that call the type {written_as}.",
                atomic=registers.atomic,
                read_as=dtype,
                written_as=copy.dst.dtype,
                set_at=registers.atomic_type_set_at,
                memory=copy.dst.memory.name,
            )
            copy = structs.replace(copy, dst=copy.dst.viewed_as(dtype), src=copy.src.viewed_as(dtype))
    block.issue(copy)


def copy_elements(block: Block, dst: Operand, src: Operand, count: int, where: Location) -> None:
    _issue(block, Copy(dst, src, src.dtype.nbytes(count), where=where))


def copy_blocks(block: Block, dst: Operand, src: Operand, bursts: Bursts, where: Location) -> None:
    """The length and the gaps count 32-byte blocks."""
    length, src_gap, dst_gap = bursts.length * BLOCK_BYTES, bursts.src_gap * BLOCK_BYTES, bursts.dst_gap * BLOCK_BYTES
    _issue(block, Copy(dst, src, length, bursts.number, src_gap, dst_gap, where=where))


def copy_padded(
    block: Block, dst: Operand, src: Operand, bursts: Bursts, padding: Padding, compact: bool, where: Location
) -> None:
    """The length counts bytes, and a gap bytes in GM but blocks in UB. Padding with no value takes SetPadValue's."""
    number, length, src_gap, dst_gap = structs.astuple(bursts)
    if src_gap and not src.in_gm:
        src_gap *= BLOCK_BYTES
    if dst_gap and not dst.in_gm:
        dst_gap *= BLOCK_BYTES
    if (padding.left or padding.right) and padding.value is None and block.registers.pad_value is not None:
        padding = padding._replace(value=from_literal(block.registers.pad_value, dst.dtype))
    _issue(block, CopyPad(dst, src, length, number, src_gap, dst_gap, None, padding, compact, where=where))
