"""Trails through a vector function, whose values stay in registers from its loads to its stores.

A function keeps the result of every step. So once it has run, its steps are walked again to move each trail's marks,
to mark the infinities and NaNs that a step made, and to find those that a Cast made integers of.
"""

from collections.abc import Hashable
from functools import lru_cache

import numpy as np

from npusim.isa import VectorFunction
from npusim.isa.instruction import UNSET
from npusim.isa.registers.execution import Group, Registers, follow_marks
from npusim.isa.registers.function import Body, bytes_in
from npusim.machine.core import Core
from npusim.machine.non_finite import NonFinite, Origin, any_non_finite, cast_warning, non_finite
from npusim.machine.trails import Trails
from npusim.numerics import Array, DType


def _computes(group: Group) -> bool:
    operation = group.kind.operation
    return operation.flow != "moves" and operation.signature.endswith(">r") and bool(group.kind.types)


@lru_cache(maxsize=256)
def _float_results(body: Body) -> dict[DType, Array]:
    """The numbers of the values that its steps compute, for each float type."""
    groups = [group for group in body.groups if _computes(group) and group.kind.types[0].is_float]
    types = {group.kind.types[0] for group in groups}
    return {
        each: np.concatenate([group.outputs[0] for group in groups if group.kind.types[0] is each]) for each in types
    }


class RegisterTrails:
    """One run of a function. `values` are its registers afterwards."""

    def __init__(self, function: VectorFunction, values: Registers, core: Core, trails: Trails, watch: NonFinite):
        self._function, self._values, self._core, self._trails, self._watch = function, values, core, trails, watch
        self._marks: dict[Hashable, Registers] = {}

    def follow(self) -> None:
        body, values = self._function.body, self._values.values
        results = _float_results(body).items()
        if not self._trails.shadows and not any(
            any_non_finite(values[numbers].view(dtype.storage), dtype) for dtype, numbers in results
        ):
            return
        for key in list(self._trails.shadows):
            self._marks_of(key)
        for group in body.groups:
            for marks in self._marks.values():
                follow_marks(group, marks, self._values, self._core.control, self._core.chip)
            if _computes(group) and group.kind.types[0].is_float:
                self._find_new(group)
            elif _computes(group) and group.kind.types[0].is_integer and group.kind.types[-1].is_float:
                self._check_cast(group)

    def _marks_of(self, key: Hashable) -> Array:
        if key not in self._marks:
            self._marks[key] = Registers(len(self._values.values), bytes_in(self._trails.trail(key)), 0)
            self._marks[key].values.fill(0)
        return self._marks[key].values

    def _non_finite(self, group: Group, numbers: Array, dtype: DType) -> Array:
        """For each byte of these registers, whether its lane holds an infinity or a NaN."""
        registers, lane = self._values.values[numbers], group.kind.lane_bytes
        if dtype.bits < 16:
            return np.zeros(registers.shape, bool)
        found = non_finite(registers.view(dtype.storage), dtype).reshape(len(numbers), -1, lane // dtype.sizeof())
        return np.repeat(found.any(axis=2), lane, axis=1)

    def _find_new(self, group: Group) -> None:
        kind, where = group.kind, group.where or self._function.where
        new = self._non_finite(group, group.outputs[0], kind.types[0])
        if not new.any():
            return
        for letter, numbers in zip(kind.operation.takes, group.inputs, strict=True):
            if letter == "r" and kind.types[-1].is_float:
                given = self._non_finite(group, numbers, kind.types[-1])
                new &= ~(given if kind.operation.flow == "lanes" else given.any(axis=1, keepdims=True))
        origin = Origin(where, kind.types[0]) if where and new.any() else None
        self._watch.note_result(origin, converts=kind.operation.name == "cast")
        if origin:
            self._marks_of(origin)[group.outputs[0]] |= new * np.uint8(UNSET)

    def _check_cast(self, group: Group) -> None:
        dst, src = group.kind.types[0], group.kind.types[-1]
        left = self._non_finite(group, group.inputs[0], src)
        for origin, marks in list(self._marks.items()):
            if isinstance(origin, Origin) and (affected := left & (marks.values[group.outputs[0]] != 0)).any():
                left &= ~affected
                if not self._watch.saturates_alike(origin, src, dst):
                    warning = cast_warning(origin, dst, group.where or self._function.where)
                    self._marks_of(warning)[group.outputs[0]] |= affected * np.uint8(UNSET)
