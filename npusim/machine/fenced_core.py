"""A core on which an access may leave its tensor or buffer without harm."""

from collections.abc import Callable, Sequence

import numpy as np

from npusim.isa import Access, Operand
from npusim.machine.core import Core
from npusim.numerics import Array


class FencedCore(Core):
    """An operand that is out of bounds works on a padded copy, so that it reads poison and writes nothing outside."""

    def offset_of(self, operand: Operand) -> int:
        """From the start of its tensor or buffer."""
        return operand.address(self.block, self._iterations) if operand.in_gm else operand.offset

    def fenced(self, action: Callable[[Core], Array | None], outside: Sequence[Access]) -> Array | None:
        """Runs `action`, whose accesses in `outside` belong to operands that are out of bounds."""
        write_backs = []
        for operand, writes, _ in outside:
            offset = self.offset_of(operand)
            reach = max(each.reach for each in outside if each.operand == operand)
            copy = self._padded_copies.setdefault(operand, np.full(reach, self.fill, np.uint8))
            first, last = max(0, -offset), min(reach, operand.limit - offset)
            if first < last and (not operand.in_gm or operand.memory.name in self.gm):
                start = operand.address(self.block, self._iterations)
                inside = self.memory_of(operand)[start + first : start + last]
                copy[first:last] = inside
                if writes:
                    write_backs.append((inside, copy[first:last]))
        result = action(self)
        self._padded_copies.clear()
        for inside, changed in write_backs:
            inside[:] = changed
        return result
