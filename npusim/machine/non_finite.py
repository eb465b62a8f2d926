"""Infinities and NaNs that a kernel makes itself and then casts to an integer, where they pass for numbers.

Each line that makes one out of finite values starts a trail. A Cast to an integer that finds one on such a trail starts
a second trail, which warns if it leaves UB. Those that came in with the kernel's inputs are on no trail.
"""

from collections.abc import Hashable, Sequence
from typing import NamedTuple

import numpy as np

from npusim.errors import Finding, Location
from npusim.isa import Access, Instruction, VectorInstruction
from npusim.isa.row import Part, Pass
from npusim.machine.core import Core
from npusim.machine.trails import Trails, mark, marked
from npusim.numerics import Array, DType, decode
from npusim.numerics.formats import bfloat16, float16, float32, float64

_SIGNED = {float16: np.int16, bfloat16: np.int16, float32: np.int32, float64: np.int64}


class Origin(NamedTuple):
    where: Location
    dtype: DType


def any_non_finite(codes: Array, dtype: DType) -> bool:
    """This runs for most instructions, and on small arrays argmax is several times quicker than max."""
    if dtype not in _SIGNED or not codes.size:
        return False
    signed = codes.view(_SIGNED[dtype])
    if signed.item(signed.argmax()) > dtype.max_code:
        return True
    return codes.item(codes.argmax()) > dtype.max_code + (1 << dtype.bits - 1)


def non_finite(codes: Array, dtype: DType) -> Array:
    if dtype not in _SIGNED:
        return ~np.isfinite(decode(codes, dtype)) if dtype.is_float else np.zeros(codes.size, bool)
    return codes & (1 << dtype.bits - 1) - 1 > dtype.max_code


def cast_warning(origin: Origin, dst: DType, where: Location | None) -> Finding:
    return Finding.of(
        "non-finite-cast",
        "An infinity or NaN reaches this cast to {dst}, which affects {total:,} of the results. The kernel first "
        "produced one at {made_at}, in {dtype}.",
        where,
        origin.where,
        advice="Compute in a wider type or scale down first, and keep divisors away from 0.",
        dst=dst,
        total=1,
        made_at=origin.where,
        dtype=origin.dtype,
    )


class NonFinite:
    """One core's. `in_gm` has the origin of those that any core has stored, by tensor."""

    def __init__(self, core: Core, trails: Trails, in_gm: dict[str, Origin]) -> None:
        self._core, self._trails, self._in_gm = core, trails, in_gm
        self._only_rounded: set[Origin] = set()  # Casts that overflowed, while nothing has computed with the result
        self._scalar_has_one = False  # the scalar unit has loaded one
        self.scalar_origin: Origin | None = None  # that one's, unless it was an input

    def computed(self, instruction: VectorInstruction, step: Pass, inputs: Sequence[Array], result: Array) -> None:
        """Called with what a row's function took and gave, before the result is written."""
        output = step.outputs[0]
        dtype = output.lanes.dtype
        if any_non_finite(result, dtype):
            self._find_new(instruction, step, inputs, np.broadcast_to(non_finite(result, dtype), output.lanes.size))
        elif self._trails.shadows and dtype.is_integer and output.role.dtype == "own" and inputs:
            source = step.inputs[0].lanes.dtype
            if inputs[0].size == output.lanes.size and any_non_finite(inputs[0], source):
                self._check_cast(instruction, output, source, inputs[0])

    def _find_new(self, instruction: VectorInstruction, step: Pass, inputs: Sequence[Array], found: Array) -> None:
        output, form = step.outputs[0], instruction.form
        new = found & ~marked(self._trails.unset, output)
        for part, codes in zip(step.inputs, inputs, strict=False):
            given = non_finite(codes, part.lanes.dtype)
            new &= ~(given if given.size == new.size and form.runs_in_lockstep else given.any(keepdims=True))
        where = instruction.where  # a program that npusim generates has no lines
        origin = Origin(where, output.lanes.dtype) if where and new.any() else None
        if origin and instruction.scalar and self._scalar_has_one and not np.isfinite(instruction.scalar.value):
            origin = self.scalar_origin
        self.note_result(origin, converts=output.role.dtype == "own")
        if origin:
            mark(self._trails.trail(origin), output, new)

    def note_result(self, origin: Origin | None, converts: bool) -> None:
        """An instruction gave some infinity or NaN. It has an origin if that is a new one."""
        if not converts:
            self._only_rounded.clear()
        elif origin:
            self._only_rounded.add(origin)

    def _check_cast(self, cast: VectorInstruction, output: Part, source: DType, codes: Array) -> None:
        left = non_finite(codes, source)
        for origin, shadow in list(self._trails.shadows.items()):
            if isinstance(origin, Origin) and (affected := left & marked(shadow, output)).any():
                left &= ~affected
                if not self.saturates_alike(origin, source, output.lanes.dtype):
                    mark(self._trails.trail(cast_warning(origin, output.lanes.dtype, cast.where)), output, affected)

    def saturates_alike(self, origin: Origin, src: DType, dst: DType) -> bool:
        """Whether the number that overflowed would have given the same integer, as from float32 to int8 by float16."""
        largest = decode(np.array([src.max_code], src.storage), src).item()
        return origin in self._only_rounded and self._core.control.integers and dst.limits[1] <= largest

    def stored(self, store: Access, keys: list[Hashable]) -> None:
        """Values on these trails go to GM."""
        if origin := next((key for key in keys if isinstance(key, Origin)), None):
            self._in_gm.setdefault(store.operand.memory.name, origin)

    def loaded(self, read: Access, written: Access) -> None:
        """A copy from GM. Only infinities and NaNs count at a cast, so marking all of its elements does no harm."""
        if origin := self._in_gm.get(read.operand.memory.name):
            self._trails.mark_all(origin, written)

    def scalar_loaded(self, read: Access, code: Array, keys: list[Hashable]) -> None:
        if any_non_finite(code, read.operand.dtype):
            origins = (key for key in keys if isinstance(key, Origin))
            self._scalar_has_one, self.scalar_origin = True, next(origins, self._in_gm.get(read.operand.memory.name))

    def scalar_stored(self, store: Instruction, written: Access, code: int) -> None:
        dtype = written.operand.dtype
        if dtype not in _SIGNED or code & (1 << dtype.bits - 1) - 1 <= dtype.max_code or store.where is None:
            return
        origin = self.scalar_origin if self._scalar_has_one else Origin(store.where, dtype)
        if origin and written.operand.in_gm:
            self._in_gm.setdefault(written.operand.memory.name, origin)
        elif origin:
            self._trails.mark_all(origin, written)
