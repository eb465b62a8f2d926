"""Library calls as routines of rows.

A routine is a short function of `Value`s, whose operators are rows of the table, so each step rounds as that
instruction does on the chip. `routine_row` makes it a row in turn. The same function is run in two ways: on codes for
its results, and on flags that mark uninitialised elements, which also lists its steps and so gives its cost.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import lru_cache, partial
from typing import Any, NamedTuple

import numpy as np

from npusim.chips import BLOCK_BYTES, Chip
from npusim.errors import Finding
from npusim.isa.casts import step_cycles
from npusim.isa.lanes import Lanes, dense_lanes, per_repeat
from npusim.isa.legality import listed_types, share_bytes
from npusim.isa.operands import Buffer, Operand
from npusim.isa.row import Check, Context, Cost, Form, Pass, Role, Row, form_of
from npusim.isa.rows import elementwise
from npusim.isa.shapes import MOST_ELEMENTS
from npusim.numerics import Array, DType, ceil_div, convert_codes, encode_scalar
from npusim.numerics.arithmetic import compute, round_to_integral, tree_reduce
from npusim.numerics.chains import Step
from npusim.numerics.formats import float16, float32, uint8

_ROWS = {row.name: row for row in elementwise.ROWS}
_NOWHERE = Buffer("", 0, 0)
_LEAST_PIECE = 32  # elements


class Work(NamedTuple):
    """One step: the key of its cost in the chip file, and the elements that it covers."""

    key: str
    src: DType
    dst: DType
    elements: int


@dataclass
class Run:
    """Without a context, values hold flags."""

    context: Context | None = None
    steps: list[Work] = field(default_factory=list)

    def saturates(self, dtype: DType) -> bool:
        return self.context is not None and self.context.core.control.floats and dtype is float16


@lru_cache(maxsize=1024)
def _form_of_step(name: str, dtype: DType, chip: Chip) -> Form:
    row = _ROWS[name]
    return form_of(row, (Operand(_NOWHERE, dtype),) * len(row.roles), 0, row.defaults, chip.quirks_of(row.key))


@dataclass(frozen=True)
class Value:
    """Elements of any shape. Two values broadcast against each other, as strides of 0 let instructions do."""

    run: Run
    dtype: DType
    data: Array
    is_constant: bool = False  # the scalar unit works on it, at no cost to the vector pipe

    def step(self, key: str, function: Callable[..., Array], *others: "Value", dtype: DType | None = None) -> "Value":
        """The result of a function of flat codes, at the cost that the chip lists under `key`."""
        inputs = np.broadcast_arrays(self.data, *(other.data for other in others))
        dtype, shape = dtype or self.dtype, inputs[0].shape
        is_constant = all(value.is_constant for value in (self, *others))
        if not is_constant:
            self.run.steps.append(Work(key, self.dtype, dtype, inputs[0].size))
        if self.run.context is None:
            return Value(self.run, dtype, np.logical_or.reduce(inputs), is_constant)
        return Value(self.run, dtype, function(*(each.ravel() for each in inputs)).reshape(shape), is_constant)

    def row(self, name: str, *others: "Value | float") -> "Value":
        def function(*codes: Array) -> Array:
            assert self.run.context
            _, core, where = self.run.context
            result: Array = _ROWS[name].function(
                Context(_form_of_step(name, self.dtype, core.chip), core, where), *codes
            )
            return result

        return self.step(name, function, *(x if isinstance(x, Value) else self.constant(x) for x in others))

    def computed(self, key: str, function: Callable[..., Array], *others: "Value") -> "Value":
        """A function of values, rounded once, for a step whose instructions are not known."""
        return self.step(key, partial(compute, function, self.dtype, saturate=self.run.saturates(self.dtype)), *others)

    def constant(self, number: float, dtype: DType | None = None) -> "Value":
        dtype = dtype or self.dtype
        data = _encoded(number, repr(number), dtype) if self.run.context else np.zeros(1, bool)
        return Value(self.run, dtype, data, is_constant=True)

    def to(self, dtype: DType, mode: str = "rint") -> "Value":
        def cast(codes: Array) -> Array:
            assert self.run.context
            control = self.run.context.core.control
            return convert_codes(
                codes, self.dtype, dtype, mode, control.per_instruction or control.saturation.governing(dtype)
            )

        return self if dtype is self.dtype else self.step("cast", cast, dtype=dtype)

    def rounded(self, mode: str) -> "Value":
        """To a whole number of the same type."""
        return self.to(float32).step("cast", partial(round_to_integral, mode=mode)).to(self.dtype)

    def reduced(self, operation: str) -> "Value":
        """Each row as a tree of neighbours. The result is one column."""
        rows, columns = self.data.shape
        key, width = "whole_reduce_sum" if operation == "add" else "whole_reduce_max", per_repeat(self.dtype)
        if columns > width:  # the repeats of a row are first folded into one
            self.run.steps.append(Work(operation, self.dtype, self.dtype, self.data.size))
        self.run.steps.append(Work(key, self.dtype, self.dtype, rows * width))
        if self.run.context is None:
            return self.holding(np.logical_or.reduce(self.data, axis=1, keepdims=True))
        codes = tree_reduce(operation, self.dtype, self.data[:, :, None], self.run.saturates(self.dtype))
        return self.holding(codes[:, None])

    def in_blocks(self) -> "Value":
        """A column, made ready to broadcast along rows by a Brcb."""
        self.run.steps.append(Work("brcb", self.dtype, self.dtype, self.data.size * BLOCK_BYTES // self.dtype.sizeof()))
        return self

    def holding(self, data: Array) -> "Value":
        return Value(self.run, self.dtype, data)

    def shaped(self, *shape: int) -> "Value":
        return self.holding(self.data.reshape(shape))

    def __getitem__(self, index: Any) -> "Value":
        return self.holding(self.data[index])

    def __add__(self, other: "Value | float") -> "Value":
        return self.row("add", other)

    def __sub__(self, other: "Value | float") -> "Value":
        return self.row("sub", other)

    def __mul__(self, other: "Value | float") -> "Value":
        return self.row("mul", other)

    def __truediv__(self, other: "Value | float") -> "Value":
        return self.row("div", other)

    def __rtruediv__(self, number: float) -> "Value":
        return self.constant(number).row("div", self)


@lru_cache(maxsize=256)
def _encoded(number: float, spelling: str, dtype: DType) -> Array:
    """The spelling is part of the key because -0.0 equals 0."""
    return encode_scalar(number, dtype)


Routine = Callable[..., Any]  # takes the form, then a value for each operand that is read and for the scalar, by name


def _results(routine: Routine, run: Run, form: Form, *inputs: Array) -> Any:
    read, written = Pass.of(form.parts)
    named = [(part.role.name, part.operand.dtype) for part in read]
    if form.row.has_scalar:
        named.append(("scalar", form.dtype))
        inputs = inputs if run.context else (*inputs, np.zeros(1, bool))
    results = routine(
        form, **{name: Value(run, dtype, data) for (name, dtype), data in zip(named, inputs, strict=True)}
    )
    if isinstance(results, Value):
        return results.data.ravel()
    wanted = tuple(results[part.role.name].data.ravel() for part in written)
    return wanted if len(wanted) > 1 else wanted[0]


def _cost(routine: Routine, form: Form, chip: Chip) -> Cost:
    """Always assumed, since the vendor publishes no time for a library call."""
    run = Run()
    if form.parts[0].lanes.size:
        _results(routine, run, form, *(np.zeros(part.lanes.size, bool) for part in Pass.of(form.parts).inputs))
    startups = sum(_cycles(work._replace(elements=0), chip) for work in run.steps)
    streaming = [_cycles(work, chip) - _cycles(work._replace(elements=0), chip) for work in run.steps]
    if not chip.vector_registers:
        return Cost(_pieces(form) * startups + sum(streaming), True)
    # One pass in registers, in which steps of different elements overlap.
    return Cost(chip.vector_startup_cycles + max([sum(streaming) / chip.vector_alus, *streaming]), True)


def _cycles(work: Work, chip: Chip) -> float:
    if work.key == "cast":
        return step_cycles(chip, Step("cvt", work.src, work.dst, "rint"), work.elements)
    return chip.vector_cycles(work.key, work.src, ceil_div(work.elements, per_repeat(work.src)))


def _largest_operand(form: Form) -> int:
    """In elements."""
    return max(role.shape(form, role, x.dtype).size for role, x in form.given.items() if role is not SCRATCH)


def _pieces(form: Form) -> int:
    """A routine works through its scratch buffer in pieces, and starts each instruction again for each."""
    if SCRATCH not in form.given:
        return 1
    scratch = form.given[SCRATCH]
    piece = (scratch.limit - scratch.offset) // float16.sizeof() // _LEAST_PIECE * _LEAST_PIECE
    return ceil_div(_largest_operand(form), max(piece, _LEAST_PIECE))


def _scratch(form: Form, role: Role, dtype: DType) -> Lanes:
    """How much more it takes is not known, but any routine takes 16 bits for each element of a piece."""
    scratch = form.given[role]
    return dense_lanes(uint8, max(min(float16.nbytes(_largest_operand(form)), scratch.limit - scratch.offset), 1))


SCRATCH = Role("scratch", "scratch", _scratch, "any", strided=False, optional=True, parameter="shared_tmp_buffer")


def _usable(form: Form, chip: Chip) -> Iterator[Finding]:
    sizes = [value for value in (form.extent, *form.arguments) if type(value) is int]
    if min(sizes) < 0:
        yield form.fault("unsupported", "{instruction} takes no negative size, such as {size:,}.", size=min(sizes))
    elif (elements := _largest_operand(form)) > MOST_ELEMENTS:
        yield form.fault("unsupported", "{instruction} has {count:,} elements, more than any UB holds.", count=elements)
        return
    for scratch in form.scratch:
        for part in form.parts:
            if part is not scratch and share_bytes(scratch, part):
                problem = "{instruction} overwrites its scratch buffer in {memory}, which overlaps its {operand}."
                advice = "Give it a buffer of its own, or none."
                yield form.fault(
                    "overlap", problem, advice=advice, memory=scratch.operand.memory.name, operand=part.role.name
                )


def not_in_place(form: Form, chip: Chip) -> Iterator[Finding]:
    """Published kernels do it all the same, so it is only a warning."""
    dst, src = (next(part for part in form.parts if part.role.name == name) for name in ("dst", "src"))
    if share_bytes(dst, src):
        problem = "The manual forbids {instruction} to write over its source. npusim reads all of it first."
        yield form.fault("portability", problem, advice="Give the result a buffer of its own.")


def routine_row(
    name: str, cpp: str, roles: tuple[Role, ...], routine: Routine, checks: tuple[Check, ...] = (), **others: Any
) -> Row:
    """A library call, whose name in traces is `adv_` and `name`. It may be given a scratch buffer."""
    usual: dict[str, Any] = {"title": name, "has_count": bool(others.get("signatures"))}
    return Row(
        name=f"adv_{name}",
        cpp=cpp,
        roles=(*roles, SCRATCH),
        mask_forms=(),
        is_sequence=True,
        is_positional=True,
        function=lambda context, *codes: _results(routine, Run(context), context.form, *codes),
        unset=lambda form, *flags: _results(routine, Run(), form, *flags),
        checks=(listed_types, _usable, *checks),
        cost=partial(_cost, routine),
        **usual | others,
    )


def with_scratch(before: str, *endings: str) -> tuple[str, ...]:
    """Signatures with each of these endings, with and without the scratch buffer in front of it."""
    return tuple(f"{before} {scratch} {end}" for scratch in ("shared_tmp_buffer", "") for end in endings)
