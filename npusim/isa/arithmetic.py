"""Elementwise arithmetic and the max reduction."""

from collections.abc import Callable, Iterator, Sequence
from functools import lru_cache

import numpy as np

from npusim.chips import Chip, products_where
from npusim.errors import Finding
from npusim.isa.instruction import UNSET, Core, Instruction, Pipe, offered_by
from npusim.isa.lanes import Extent, Lanes, Repeats, lanes_of, per_repeat, repeat_count
from npusim.isa.operands import Access, Operand, round_up, spans_of
from npusim.isa.vector import VectorInstruction
from npusim.numerics import Array, DType, decode, encode_scalar
from npusim.numerics.arithmetic import OPERATIONS, calculate, encode_result, largest_index
from npusim.numerics.formats import float16

BINARY = ("add", "sub", "mul", "div", "max", "min", "bit_and", "bit_or", "bit_xor", "shift_left", "shift_right")
WITH_SCALAR = ("adds", "muls", "maxs", "mins")
UNARY = ("abs", "sqrt", "rsqrt", "exp", "log", "floor", "ceil", "bit_not")
# Operations that no chip's table lists, with the kind of type that they take. Only the tile library offers them.
_LIBRARY: dict[str, tuple[str, Callable[..., Array]]] = {
    "rsqrt": ("float", lambda values: 1 / np.sqrt(values)),
    "exp": ("float", np.exp),
    "log": ("float", np.log),
    "floor": ("float", np.floor),
    "ceil": ("float", np.ceil),
    "bit_not": ("int", np.invert),
    "bit_and": ("int", np.bitwise_and),
    "bit_or": ("int", np.bitwise_or),
    "bit_xor": ("int", np.bitwise_xor),
    "shift_left": ("int", np.left_shift),
    "shift_right": ("int", np.right_shift),
}
_SLOW_REPEAT_CYCLES = {"div": 4, "sqrt": 4, "rsqrt": 4, "exp": 4, "log": 4}  # assumed


def _type_faults(
    instruction: Instruction, op: str, types: Sequence[DType], extent: Extent, chip: Chip
) -> Iterator[Finding]:
    dtype = types[0]
    if len(set(types)) > 1:
        listing = " and ".join(dict.fromkeys(map(str, types)))
        yield instruction.fault("unsupported", f"{op} needs operands of one type, not {listing}. Cast one first.")
    elif not chip.computes(op, dtype):
        takes = ", ".join(chip.arithmetic.get(op, "").replace("*", "").split()) or "nothing"
        others = offered_by(products_where(lambda other: other.computes(op, dtype)))
        yield instruction.fault("unsupported", f"{op} on {chip.name} takes {takes}, but not {dtype}. {others}")
    elif not chip.computes(op, dtype, count_form=isinstance(extent, int)):
        yield instruction.fault("unsupported", f"{op} of {dtype} has only the count form. Pass a count.")


@lru_cache(maxsize=256)
def _encoded(scalar: complex, spelling: str, dtype: DType) -> Array:
    """The spelling is part of the key because -0.0 equals 0."""
    return encode_scalar(scalar, dtype)


class Elementwise(VectorInstruction, frozen=True):
    """An operation of `BINARY`, `WITH_SCALAR` or `UNARY`, or `duplicate`, which has a scalar and no source.

    With `library` it stands for the tile library's routine, which needs no instruction for the type.
    """

    op: str
    scalar: complex = 0
    library: bool = False

    @property
    def name(self) -> str:
        return self.op

    def faults(self, chip: Chip) -> Iterator[Finding]:
        kinds = (_LIBRARY[self.op][0],) if self.op in _LIBRARY else ("float", "int")
        emulated = self.library and len(set(self.types)) == 1 and self.dst.dtype.kind in kinds
        if not (emulated or (self.library and self.op == "duplicate")):
            yield from _type_faults(self, self.op, self.types, self.extent, chip)
        yield from super().faults(chip)

    def accumulates_into(self, position: int) -> bool:
        assert isinstance(self.extent, Repeats)
        revisits = 0 in (self.extent.strides[0].repeat, self.extent.strides[position].repeat)
        able = self.op in ("add", "sub", "mul", "max", "min") and self.dst.dtype.name in ("float16", "float32", "int32")
        return position == 2 and revisits and able

    def compute(self, core: Core, *inputs: Array) -> Array:
        dtype, op = self.dst.dtype, self.op
        if op == "duplicate":
            return _encoded(self.scalar, repr(self.scalar), dtype)
        if op in WITH_SCALAR:
            op, inputs = op[:-1], (inputs[0], _encoded(self.scalar, repr(self.scalar), dtype))
        if dtype.is_integer and core.control.arithmetic and op in ("add", "sub", "mul", "abs"):
            exact = OPERATIONS[op](*(decode(codes, dtype).astype(object) for codes in inputs))
            return np.clip(exact, *dtype.limits).astype(dtype.numpy).view(dtype.storage)
        saturate = core.control.floats and (dtype.part or dtype) is float16
        if op not in _LIBRARY:
            return calculate(op, dtype, *inputs, saturate=saturate)
        with np.errstate(all="ignore"):
            return encode_result(_LIBRARY[op][1](*(decode(codes, dtype) for codes in inputs)), dtype, saturate)

    def cycles(self, chip: Chip) -> float:
        if self.op not in (*_LIBRARY, "duplicate") and not chip.computes(self.op, self.dst.dtype):
            return chip.emulated_startup_cycles + self.repeats * chip.emulated_repeat_cycles
        computing = self.repeats * _SLOW_REPEAT_CYCLES.get(self.op, 1)
        return chip.vector_startup_cycles + max(computing, self.repeats + self.conflict_cycles(chip))


class ReduceMax(Instruction, frozen=True):
    """Puts the maximum in dst[0] and, if asked, its lowest index in dst[1] as raw integer bits."""

    dst: Operand
    src: Operand
    scratch: Operand | None
    extent: Extent  # in the mask forms, with the source's stride only
    with_index: bool = False

    @property
    def pipe(self) -> Pipe:
        return "vector"

    @property
    def name(self) -> str:
        return "reduce_max"

    def _read(self) -> Lanes:
        return lanes_of(self.extent, (self.src.dtype,))[0]

    def _written(self) -> Lanes:
        return lanes_of((1 + self.with_index) * (self._read().size > 0), (self.dst.dtype,))[0]

    def _rounds(self) -> list[int]:
        """The repeats in each round. Every repeat leaves a value and an index for the next round."""
        width = per_repeat(self.src.dtype)
        rounds = [repeat_count(self.extent, width)]
        while rounds[-1] > 1:
            rounds.append(repeat_count(2 * rounds[-1], width))
        return rounds

    def _scratch_bytes(self) -> int:
        kept = self._rounds() if self.with_index else self._rounds()[:1]
        return sum(round_up(self.src.dtype.nbytes(2 * repeats)) for repeats in kept)

    def faults(self, chip: Chip) -> Iterator[Finding]:
        operands = [self.dst, self.src, *filter(None, [self.scratch])]
        if any(operand.in_gm for operand in operands):
            yield self.fault("unsupported", "reduce_max works on UB only. Copy the GM tensor in first.")
        yield from _type_faults(self, "reduce_max", [each.dtype for each in operands], self.extent, chip)
        yield from self.alignment_faults(*operands[1:])
        if self.scratch is None and not chip.vector_registers:
            message = f"reduce_max on {chip.name} needs a scratch buffer of {self._scratch_bytes()} bytes."
            yield self.fault("unsupported", message)

    def accesses(self) -> Sequence[Access]:
        scratch = [Access(self.scratch, True, spans_of(self._scratch_bytes()))] if self.scratch else []
        return (
            Access(self.src, False, self._read().spans),
            *scratch,
            Access(self.dst, True, self._written().spans),
        )

    def execute(self, core: Core) -> None:
        dtype, lanes = self.src.dtype, self._read()
        if not lanes.size:
            return
        codes = lanes.read(core.view(self.src))
        positions = np.arange(lanes.size)
        if core.control.floats and dtype is float16:  # each repeat's result saturates by itself
            repeat = positions // per_repeat(dtype) if lanes.repeat_numbers is None else lanes.repeat_numbers
            parts = np.split(positions, np.flatnonzero(np.diff(repeat)) + 1)
            positions = np.array([part[largest_index(codes[part], dtype)] for part in parts])
            codes = encode_result(decode(codes[positions], dtype), dtype, saturate=True)
        best = largest_index(codes, dtype)
        result = np.array([int(codes[best]), int(positions[best]) % 2**dtype.bits], dtype.storage)
        self._written().write(core.view(self.dst), result[: 1 + self.with_index])

    def taint(self, shadow: Core) -> None:
        unset = self._read().read(shadow.view(self.src)).any()
        shadow.view(self.dst)[: self.dst.dtype.nbytes(self._written().size)] = UNSET * unset

    def cycles(self, chip: Chip) -> float:
        # A repeat is a tree of comparisons; two cycles for it is assumed.
        return sum(chip.vector_startup_cycles + 2 * repeats for repeats in self._rounds())
