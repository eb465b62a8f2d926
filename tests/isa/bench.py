"""One checked core to run single instructions on."""

import numpy as np

import npusim
from npusim.isa import Buffer, Operand, Tensor, round_up, vector_instruction
from npusim.machine import Ledger, Machine
from npusim.numerics import TYPES, pack, typed, unpack

FILL = 0xEE


class Bench:
    def __init__(self, chip="atlas-a2", overrides=None):
        self.machine = Machine(npusim.load_chip(chip, overrides), {}, Ledger())
        self.core, self._next = self.machine.core(0), 0

    def ub(self, data, type_name=None):
        """A buffer that holds an array, or so many elements of FILL bytes."""
        dtype, raw = _bytes(data, type_name)
        buffer = Buffer(f"b{self._next}", self._next, round_up(raw.size))
        self.core.ub[buffer.address :][: raw.size] = raw
        self._next += buffer.nbytes
        return Operand(buffer, dtype)

    def gm(self, data, type_name=None):
        dtype, raw = _bytes(data, type_name)
        name = f"t{len(self.machine.gm)}"
        self.machine.gm[name] = raw.copy()
        return Operand(Tensor(name, dtype, (raw.size * 8 // dtype.bits,), raw.size), dtype)

    def row(self, name, *operands, **arguments):
        return vector_instruction(self.core.chip, name, *operands, **arguments)

    def run(self, *instructions):
        for instruction in instructions:
            self.core.step(instruction)
        self.machine.ledger.raise_errors()

    def codes(self, operand, count=None):
        count = operand.memory.nbytes * 8 // operand.dtype.bits if count is None else count
        return unpack(self.core.view(operand), operand.dtype, count).copy()

    def values(self, operand, count=None):
        return self.codes(operand, count).view(operand.dtype.numpy)

    def refusal(self, *instructions):
        """The kind and message of the error that they must raise."""
        try:
            self.run(*instructions)
        except npusim.ProgramError as error:
            return f"{error.findings[0].kind}: {error.findings[0].message}"
        raise AssertionError("nothing was refused")

    @property
    def warnings(self):
        return [finding.kind for finding in self.machine.ledger.findings if finding.kind != "uninitialised-read"]


def _bytes(data, type_name):
    if isinstance(data, int):
        return TYPES[type_name], np.full(TYPES[type_name].nbytes(data), FILL, np.uint8)
    array = typed(data, type_name)
    return array.dtype, pack(array.flat_codes(), array.dtype)
