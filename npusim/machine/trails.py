"""Follows suspect values through a core's UB.

A trail is one more shadow of UB, on which instructions move marks as they do for uninitialised bytes. A core has
trails only while it holds something suspect. Kernels compute on padding that they never store, so a suspect value is
reported only if it reaches GM or a scalar.
"""

from collections.abc import Callable, Hashable
from dataclasses import replace

import numpy as np

from npusim.errors import Finding
from npusim.isa import Access, Buffer, Instruction, VectorFunction
from npusim.isa.instruction import UNSET
from npusim.isa.row import Part
from npusim.isa.vector import unset_marks
from npusim.machine.core import Core
from npusim.numerics import Array

_MOST_TRAILS = 8
_STEPS_BETWEEN_SWEEPS = 256


def bytes_of(memory: Array, access: Access) -> Array:
    """`memory` starts at the operand's address."""
    if len(access.spans) == 1:
        return memory[access.spans[0, 0] : access.spans[0, 1]]
    return np.concatenate([memory[start:stop] for start, stop in access.spans.tolist()])


def fill(memory: Array, access: Access, value: int) -> None:
    for start, stop in access.spans.tolist():
        memory[start:stop] = value


def marked(shadow: Core, part: Part) -> Array:
    """Which of an operand's elements a shadow marks."""
    return part.lanes.read(shadow.view(part.operand)) != 0


def mark(shadow: Core, part: Part, elements: Array) -> None:
    """Adds marks to these elements of an operand."""
    marks = unset_marks(elements | marked(shadow, part), part.lanes.dtype)
    part.lanes.write(shadow.view(part.operand), marks)


class Trails:
    """One core's. A trail whose key is a `Finding` reports it, with the number of elements that leave UB."""

    def __init__(self, core: Core, unset: Core, new_shadow: Callable[[int], Core]) -> None:
        self.shadows: dict[Hashable, Core] = {}  # the oldest first
        self.unset = unset  # the shadow of the uninitialised bytes, which have their own warning
        self._core, self._new_shadow = core, new_shadow
        self._steps = 0

    def trail(self, key: Hashable) -> Core:
        if key not in self.shadows:
            if len(self.shadows) >= _MOST_TRAILS:
                self._sweep()
            if len(self.shadows) >= _MOST_TRAILS:
                del self.shadows[next(reversed(self.shadows))]
            self.shadows[key] = self._new_shadow(0)
        return self.shadows[key]

    def follow(self, instruction: Instruction) -> None:
        """Moves the marks. It is called before the instruction runs."""
        self._steps += 1
        if self._steps % _STEPS_BETWEEN_SWEEPS == 0:
            self._sweep()
        if type(instruction) is VectorFunction:
            return  # `register_trails` follows it once it has run
        for shadow in self.shadows.values():
            instruction.taint(shadow)

    def _sweep(self) -> None:
        for key, shadow in list(self.shadows.items()):
            if not shadow.ub.any():
                del self.shadows[key]

    def leaving(self, read: Access) -> list[Hashable]:
        """Reports the suspect values that an access takes out of UB, and returns the keys of their trails."""
        keys = []
        for key, shadow in self.shadows.items():
            marks = bytes_of(shadow.view(read.operand), read)
            if not np.count_nonzero(marks):
                continue
            is_set = bytes_of(self.unset.view(read.operand), read) == 0
            if bits := int(np.bitwise_count(marks[is_set]).sum()):
                keys.append(key)
                if isinstance(key, Finding):
                    self._core.report(replace(key, count=max(bits // read.operand.dtype.bits, 1)))
        return keys

    def saved(self, buffer: Buffer) -> dict[Hashable, Array]:
        return {key: shadow.saved(buffer)[0] for key, shadow in self.shadows.items()}

    def restore(self, buffer: Buffer, saved: dict[Hashable, Array]) -> None:
        for shadow in self.shadows.values():
            shadow.restore(buffer, [np.zeros(1, np.uint8)])
        for key, marks in saved.items():
            if marks.any():
                self.trail(key).restore(buffer, [marks])

    def mark_all(self, key: Hashable, written: Access) -> None:
        fill(self.trail(key).view(written.operand), written, UNSET)
