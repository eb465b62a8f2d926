"""What every Python kernel can ask of its block, with run-time scalars for numbers."""

from npusim.isa import Operand
from npusim.jit.block import current_block
from npusim.jit.scalars import PlainValue
from npusim.jit.source import caller
from npusim.numerics.formats import int32


def block_idx() -> PlainValue:
    return PlainValue(current_block().index, int32)


def block_num() -> PlainValue:
    return PlainValue(current_block().block_count, int32)


def sub_block_idx() -> PlainValue:
    """A kernel of vector cores alone has one sub-block."""
    return PlainValue(0, int32)


def sub_block_num() -> PlainValue:
    return PlainValue(1, int32)


def sync_all() -> None:
    """Waits until every block of the launch has come here and finished its earlier work."""
    current_block().sync_all(caller())


def get_value(element: Operand) -> PlainValue:
    return PlainValue.from_code(current_block().get_value(element, caller()), element.dtype)


def set_value(element: Operand, value: PlainValue) -> None:
    current_block().set_value(element, value.code, caller())
