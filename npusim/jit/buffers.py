"""Gives each expression of a Python kernel its automatic buffers, knowing it by the calls that lead to it."""

import sys
from collections.abc import Hashable
from itertools import islice
from types import CodeType, FrameType

from npusim.isa import Buffer
from npusim.jit.block import current_block, run_as
from npusim.jit.source import assigned_name, caller
from npusim.kernel import Block
from npusim.kernel.buffers import AutomaticBuffers, Claim, Expression
from npusim.numerics import DType

_OUTERMOST = run_as.__code__


class _Expressions:
    def __init__(self, block: Block) -> None:
        self.buffers = block.state(AutomaticBuffers)
        self._by_offsets: dict[tuple[int, ...], Expression] = {}
        self._by_positions: dict[Hashable, Expression] = {}

    def evaluated_in(self, innermost: FrameType) -> Expression:
        """Bytecode offsets are quick to read, but shift when the interpreter specialises a call. Positions do not."""
        frames = []
        offsets: list[int] = []
        frame: FrameType | None = innermost
        while frame and (code := frame.f_code) is not _OUTERMOST:
            frames.append(frame)
            offsets += id(code), frame.f_lasti
            frame = frame.f_back
        key = tuple(offsets)
        if key not in self._by_offsets:
            positions = tuple((each.f_code, id(each.f_code), _position(each.f_code, each.f_lasti)) for each in frames)
            where = caller()
            expression = Expression(assigned_name(where, f"line{where.line}"), where)
            self._by_offsets[key] = self._by_positions.setdefault(positions, expression)
        return self._by_offsets[key]


def _position(code: CodeType, offset: int) -> Hashable:
    return next(islice(code.co_positions(), offset // 2, None))


def claim(count: int, dtype: DType, role: Hashable = None) -> Claim:
    """A buffer for the expression being evaluated. `role` tells apart the iterations of a loop of our own."""
    expressions = current_block().state(_Expressions)
    return expressions.buffers.claim(expressions.evaluated_in(sys._getframe(1)), count, dtype, role)


def claim_constant(count: int, dtype: DType, value: Hashable) -> tuple[Claim, bool]:
    """As `claim`, for a tile of one number. It also says whether the buffer has yet to be filled."""
    expressions = current_block().state(_Expressions)
    return expressions.buffers.constant(expressions.evaluated_in(sys._getframe(1)), count, dtype, value)


def buffer_of(value: Claim) -> Buffer:
    """Where the value is, for the next instruction."""
    if value.eviction:
        value.bring_back(caller())
    return value.use()
