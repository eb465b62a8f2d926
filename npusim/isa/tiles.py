"""The tile library's routines that are not elementwise: comparison, selection, reduction and broadcast.

Each works on dense data. Their lowering is not public, so each is one instruction with an assumed cost.
"""

from collections.abc import Iterator, Sequence
from typing import Literal

import numpy as np

from npusim.chips import Chip
from npusim.errors import Finding
from npusim.isa.instruction import UNSET, Core, Instruction, Pipe
from npusim.isa.lanes import per_repeat
from npusim.isa.operands import Access, Operand, spans_of
from npusim.numerics import Array, ceil_div, decode, encode_scalar, unpack
from npusim.numerics.arithmetic import calculate
from npusim.numerics.formats import float16

_RELATIONS = {
    "eq": np.equal,
    "ne": np.not_equal,
    "gt": np.greater,
    "ge": np.greater_equal,
    "lt": np.less,
    "le": np.less_equal,
}


class _TileRoutine(Instruction, frozen=True):
    def _parts(self) -> list[tuple[Operand, int | None]]:
        """The destination and then each source, with its number of elements; None for a mask of bits."""
        raise NotImplementedError

    def _sizes(self) -> tuple[int, ...]:
        """The fields that count elements. A mask has as many bits as the first."""
        raise NotImplementedError

    def _result(self, core: Core, *inputs: Array) -> Array:
        raise NotImplementedError

    def _unset(self, *inputs: Array) -> Array:
        """Which results are uninitialised, given which inputs are."""
        raise NotImplementedError

    @property
    def pipe(self) -> Pipe:
        return "vector"

    def _nbytes(self, operand: Operand, count: int | None) -> int:
        return ceil_div(self._sizes()[0], 8) if count is None else operand.dtype.nbytes(count)

    def accesses(self) -> Sequence[Access]:
        written, *read = ((operand, spans_of(self._nbytes(operand, count))) for operand, count in self._parts())
        return *(Access(operand, False, spans) for operand, spans in read), Access(written[0], True, written[1])

    def faults(self, chip: Chip) -> Iterator[Finding]:
        operands = [operand for operand, _ in self._parts()]
        types = {operand.dtype for operand, count in self._parts() if count is not None}
        if any(operand.in_gm for operand in operands):
            yield self.fault("unsupported", f"{self.name} works on UB only. Copy the GM tensor in first.")
        if len(types) > 1 or any(dtype.bits < 8 or dtype.part for dtype in types):
            yield self.fault("unsupported", f"{self.name} needs one real type of 8 bits or more. Cast first.")
        if min(self._sizes()) < 1:
            yield self.fault("unsupported", f"{self.name} takes sizes of 1 or more.")
        yield from self.alignment_faults(*operands)

    def _read(self, core: Core) -> Iterator[Array]:
        for operand, count in self._parts()[1:]:
            if count is None:
                yield np.unpackbits(core.view(operand), count=self._sizes()[0], bitorder="little")
            else:
                yield unpack(core.view(operand), operand.dtype, count)

    def _write(self, core: Core, result: Array) -> None:
        dst, count = self._parts()[0]
        data = np.packbits(result, bitorder="little") if count is None else result.ravel().view(np.uint8)
        core.view(dst)[: data.size] = data

    def execute(self, core: Core) -> None:
        self._write(core, self._result(core, *self._read(core)))

    def taint(self, shadow: Core) -> None:
        dst, count = self._parts()[0]
        unset = self._unset(*(codes != 0 for codes in self._read(shadow)))
        self._write(shadow, unset if count is None else np.repeat(unset * np.uint8(UNSET), dst.dtype.sizeof()))

    def _repeats(self) -> int:
        return max(ceil_div(count, per_repeat(operand.dtype)) for operand, count in self._parts() if count is not None)

    def cycles(self, chip: Chip) -> float:
        return chip.vector_startup_cycles + self._repeats()


class Compare(_TileRoutine, frozen=True):
    """Sets one bit of `dst` for each element of `src`, the lowest bit first. Without `other`, it takes `scalar`."""

    dst: Operand
    src: Operand
    relation: Literal["eq", "ne", "gt", "ge", "lt", "le"]
    count: int
    other: Operand | None = None
    scalar: complex = 0

    def _parts(self) -> list[tuple[Operand, int | None]]:
        return [(self.dst, None), *((each, self.count) for each in (self.src, self.other) if each)]

    def _sizes(self) -> tuple[int, ...]:
        return (self.count,)

    def _result(self, core: Core, *inputs: Array) -> Array:
        dtype = self.src.dtype
        right = inputs[1] if self.other else encode_scalar(self.scalar, dtype)
        with np.errstate(invalid="ignore"):
            return _RELATIONS[self.relation](decode(inputs[0], dtype), decode(right, dtype))

    def _unset(self, *inputs: Array) -> Array:
        return inputs[0] | inputs[-1]


class Select(_TileRoutine, frozen=True):
    """Takes each element from `chosen` where its bit of `mask` is set, and from `otherwise` elsewhere."""

    dst: Operand
    mask: Operand
    chosen: Operand
    otherwise: Operand
    count: int

    def _parts(self) -> list[tuple[Operand, int | None]]:
        return [(self.dst, self.count), (self.mask, None), (self.chosen, self.count), (self.otherwise, self.count)]

    def _sizes(self) -> tuple[int, ...]:
        return (self.count,)

    def _result(self, core: Core, *inputs: Array) -> Array:
        return np.where(inputs[0] != 0, inputs[1], inputs[2])

    def _unset(self, *inputs: Array) -> Array:
        """The shadow cannot tell which side is taken, and selecting is how kernels discard padding."""
        return inputs[0] | (inputs[1] & inputs[2])


class Reduce(_TileRoutine, frozen=True):
    """Reduces the middle axis of `src`, whose shape is (outer, length, inner), as a tree that rounds at each level."""

    dst: Operand
    src: Operand
    op: Literal["add", "max", "min"]
    length: int
    outer: int = 1
    inner: int = 1

    def _parts(self) -> list[tuple[Operand, int | None]]:
        return [(self.dst, self.outer * self.inner), (self.src, self.outer * self.length * self.inner)]

    def _sizes(self) -> tuple[int, ...]:
        return self.outer, self.length, self.inner

    def _result(self, core: Core, *inputs: Array) -> Array:
        dtype, codes = self.src.dtype, inputs[0].reshape(self._sizes())
        saturate = core.control.floats and dtype is float16
        while pairs := codes.shape[1] // 2:
            left, right = (codes[:, start : 2 * pairs : 2].flatten() for start in (0, 1))
            level = calculate(self.op, dtype, left, right, saturate=saturate).reshape(self.outer, pairs, self.inner)
            codes = np.concatenate([level, codes[:, 2 * pairs :]], axis=1)
        return codes

    def _unset(self, *inputs: Array) -> Array:
        return inputs[0].reshape(self._sizes()).max(axis=1)

    def cycles(self, chip: Chip) -> float:
        return 2 * super().cycles(chip)  # as for reduce_max: two rounds, and two cycles a repeat


class Broadcast(_TileRoutine, frozen=True):
    """Stretches `src` from the shape (outer, 1, inner) to (outer, length, inner)."""

    dst: Operand
    src: Operand
    length: int
    outer: int = 1
    inner: int = 1

    def _parts(self) -> list[tuple[Operand, int | None]]:
        return [(self.dst, self.outer * self.length * self.inner), (self.src, self.outer * self.inner)]

    def _sizes(self) -> tuple[int, ...]:
        return self.outer, self.length, self.inner

    def _stretched(self, values: Array) -> Array:
        return np.repeat(values.reshape(self.outer, 1, self.inner), self.length, axis=1)

    def _result(self, core: Core, *inputs: Array) -> Array:
        return self._stretched(inputs[0])

    def _unset(self, *inputs: Array) -> Array:
        return self._stretched(inputs[0])
