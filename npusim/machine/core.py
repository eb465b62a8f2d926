"""A core as real bytes: its UB, its registers, and the GM that it shares."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from npusim.chips import Chip
from npusim.errors import Finding, Location
from npusim.isa import Buffer, Control, Instruction, Operand
from npusim.isa.instruction import POISON
from npusim.isa.operands import Iterations
from npusim.machine.ledger import Ledger
from npusim.numerics import Array, DType
from npusim.numerics.formats import uint8


class Core:
    """Runs one block's instructions, trusting that they are legal."""

    def __init__(
        self, chip: Chip, gm: dict[str, Array], ledger: Ledger, block: int, fill: int = POISON, ub: Array | None = None
    ) -> None:
        self.chip, self.gm, self.ledger, self.block = chip, gm, ledger, block
        self.ub = np.empty(chip.ub_bytes, np.uint8) if ub is None else ub
        self.ub.fill(fill)
        self.control = Control(*chip.default_saturation)
        self.deq_scale = 1.0 if chip.deq_scale_preset else None
        self.stores_made = 0  # to GM; only a checked core counts them
        self.special: dict[str, Any] = {}
        self.real: Core | None = None
        self.fill = fill
        self._padded_copies: dict[Operand, Array] = {}  # what a FencedCore shows in place of some operands
        self._iterations: Iterations = ()

    def step(self, instruction: Instruction, iterations: Iterations = ()) -> Array | None:
        self._iterations = iterations
        return instruction.execute(self)

    def view(self, operand: Operand) -> Array:
        memory = operand.memory
        if self._padded_copies and operand in self._padded_copies:
            return self._padded_copies[operand]
        if type(memory) is not Buffer:
            return self.gm[memory.name][operand.address(self.block, self._iterations) :]
        ub = self.ub if memory.address + memory.nbytes <= len(self.ub) else self.memory_of(operand)
        return ub[memory.address + operand.offset :]

    def memory_of(self, operand: Operand) -> Array:
        memory = operand.memory
        if not isinstance(memory, Buffer):
            return self.gm[memory.name]
        if (missing := memory.address + memory.nbytes - self.ub.size) > 0:  # an overflow that the user allowed
            self.ub = np.pad(self.ub, (0, missing), constant_values=self.fill)
        return self.ub

    def saved(self, buffer: Buffer) -> list[Any]:
        """A buffer's state, for `restore`: its bytes, then whatever a checker keeps about them."""
        return [self._bytes_of(buffer).copy()]

    def restore(self, buffer: Buffer, saved: list[Any]) -> None:
        self._bytes_of(buffer)[:] = saved[0]

    def _bytes_of(self, buffer: Buffer) -> Array:
        return self.view(Operand(buffer, uint8))[: buffer.nbytes]

    def computed(self, instruction: Any, step: Any, inputs: Sequence[Array], result: Array) -> None:
        pass

    def computed_in_registers(self, function: Any, values: Any) -> None:
        pass

    def casting_scalar(self, dst: DType, where: Location) -> None:
        """The scalar unit casts an infinity or a NaN to an integer."""

    def report(self, finding: Finding) -> None:
        """The launch goes on past an error, to count it and to find others, and fails when it ends."""
        self.ledger.note(replace(finding, core=self.block))
