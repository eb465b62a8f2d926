"""Tensors of one launch that share bytes. Their accesses are compared by the bytes that they really touch."""

from collections import defaultdict
from typing import NamedTuple

import numpy as np

from npusim.isa import Tensor
from npusim.isa.operands import spans_at
from npusim.numerics import Array, DType, ceil_div
from npusim.numerics.formats import uint8
from npusim.program import Program, written_out
from npusim.program.loops import operand_fields


class Alias(NamedTuple):
    """A tensor that lies from byte `start` of a `space`, which is named after one of the tensors that share it.

    For the dense copy of a strided array, `offsets` has a row for each element: its bytes' distances from `start`.
    """

    space: str
    start: int
    offsets: Array | None = None
    dtype: DType = uint8

    def spans(self, spans: Array) -> Array:
        """Rows of (start, stop) in the tensor, as such rows in the space."""
        if self.offsets is None:
            return spans + self.start
        bits = self.dtype.bits
        rows = [self.offsets[max(start, 0) * 8 // bits : ceil_div(max(stop, 0) * 8, bits)] for start, stop in spans]
        return spans_at(np.concatenate(rows).ravel(), uint8) + self.start


def overlapping_tensors(program: Program) -> dict[str, Alias]:
    """An alias for each tensor that the program uses, if its bytes meet those of another."""
    if not program.places:
        return {}
    by_allocation: dict[str, list[tuple[int, int, str]]] = defaultdict(list)
    for tensor in _used_tensors(program):
        allocation, start = program.place_of(tensor.name)
        by_allocation[allocation].append((start, start + tensor.nbytes, tensor.name))
    aliases = {}
    for ranges in by_allocation.values():
        origin, reach, first = min(ranges)
        for start, stop, name in sorted(ranges)[1:]:
            if start < reach:
                aliases[first], aliases[name] = Alias(first, 0), Alias(first, start - origin)
                reach = max(reach, stop)
            else:
                origin, reach, first = start, stop, name
    return aliases


def _used_tensors(program: Program) -> set[Tensor]:
    instructions = (instruction for group in program.groups for instruction, _ in written_out(group.body))
    memories = (getattr(each, name).memory for each in instructions for name in operand_fields(type(each)))
    return {memory for memory in memories if isinstance(memory, Tensor)}
