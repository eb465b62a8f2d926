"""A kernel's views of its tensors: their offsets and bounds, and reading them as another type."""

from msgspec import structs

from npusim.chips import Chip, products_where
from npusim.errors import Location, refusal
from npusim.isa import Operand
from npusim.isa.instruction import offered_by
from npusim.kernel.block import Block
from npusim.numerics import DType


def byte_offset(elements: int, dtype: DType, where: Location | None) -> int:
    """The distance in bytes to an element, which must start a byte."""
    if elements * dtype.bits % 8:
        message = f"Element {elements:,} of a {dtype} tensor is in the middle of a byte. Use an even offset."
        raise refusal("misaligned", message, where)
    return elements * dtype.bits // 8


def bounded(operand: Operand, size: int) -> Operand:
    """The view that SetGlobalBuffer declares, of `size` elements. It never reaches further than it did."""
    end = operand.offset + operand.dtype.nbytes(size)
    return structs.replace(operand, end=max(end, 0)) if end < operand.limit else operand


def reinterpreted_size(size: int, src: DType, dst: DType) -> int:
    return size * src.bits // dst.bits


def reinterpret_refusal(chip: Chip) -> str | None:
    """None if a GlobalTensor can be given another type."""
    if chip.reinterprets_global:
        return None
    others = offered_by(products_where(lambda other: other.reinterprets_global))
    return f"{chip.name} cannot reinterpret a GlobalTensor. Copy it to UB and reinterpret the LocalTensor. {others}"


def check_global_reinterpret(block: Block, size: int, src: DType, dst: DType, where: Location) -> None:
    """Reports what is wrong with viewing a GlobalTensor of `size` elements as `dst`."""
    if reason := reinterpret_refusal(block.chip):
        block.report("unsupported", reason, where)
    new_size = reinterpreted_size(size, src, dst)
    if left_over := size * src.bits - new_size * dst.bits:
        block.report(
            "reinterpret-remainder",
            "{size:,} {src} elements make {new_size:,} of {dst}, with {bits} bits left over "
            "that {get_size} does not count.",
            where,
            advice="Use a size that is a whole number of the new elements.",
            size=size,
            src=src,
            new_size=new_size,
            dst=dst,
            bits=left_over,
        )
