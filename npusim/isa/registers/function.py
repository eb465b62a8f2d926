"""A vector function as one instruction of the vector pipe."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property, lru_cache
from typing import Any

import numpy as np
from msgspec import Struct

from npusim.chips import BLOCK_BYTES, Chip, products_where
from npusim.errors import Finding
from npusim.isa.instruction import Core, Instruction, Pipe, offered_by
from npusim.isa.operands import Access, Buffer, Operand
from npusim.isa.registers.casts import CAST, cast_faults, slot_count, slot_of
from npusim.isa.registers.costs import function_cycles
from npusim.isa.registers.execution import BytesOf, Group, Registers, follow_marks, grouped
from npusim.isa.registers.footprints import Footprint, Run, constant_masks, footprints
from npusim.isa.registers.operation import UNDEFINED, Kind, Step
from npusim.isa.registers.ordering import Ordering, ub_runs
from npusim.numerics import Array, DType
from npusim.numerics.formats import uint8


class Body(Struct, frozen=True, dict=True, cache_hash=True):
    """The steps, with all that follows from them, which is worked out on first use."""

    steps: tuple[Step, ...]

    @cached_property
    def masks(self) -> dict[int, bytes]:
        return constant_masks(self.steps)

    @cached_property
    def _reach(self) -> tuple[dict[int, Footprint], dict[int, int]]:
        if not all(kind.makes_sense for kind in {step.kind for step in self.steps}):
            return {}, {}  # it never runs
        return footprints(self.steps, self.masks)

    @property
    def footprints(self) -> dict[int, Footprint]:
        return self._reach[0]

    @cached_property
    def ordering(self) -> Ordering:
        return Ordering(self.steps, self.footprints)

    @cached_property
    def groups(self) -> list[Group]:
        return grouped(self.steps, self.ordering.levels)

    @cached_property
    def value_count(self) -> int:
        return 1 + max((each for step in self.steps for each in step.outputs), default=UNDEFINED)

    @cached_property
    def accesses(self) -> list[Access]:
        """The reads, then the writes."""
        return self.accesses_as(dict.fromkeys(self.footprints, uint8))

    def accesses_as(self, types: Mapping[int, DType]) -> list[Access]:
        """Those of the loads and stores at some positions, each as a type."""
        runs: dict[tuple[bool, Buffer, DType], list[Run]] = defaultdict(list)
        for position, footprint in self.footprints.items():
            step = self.steps[position]
            assert step.buffer is not None
            if position in types:
                is_store = step.kind.operation.access == "store"
                runs[is_store, step.buffer, types[position]] += ub_runs(step, footprint)
        listed = sorted(runs.items(), key=lambda item: item[0][0])
        return [
            Access(Operand(buffer, dtype), writes, _joined(each) - buffer.address)
            for (writes, buffer, dtype), each in listed
            if each
        ]

    @cached_property
    def stores_plainly(self) -> bool:
        """Whether just the bytes of `accesses` are written, and all come from within buffers or from constants."""
        for position, (runs, is_exact) in self.footprints.items():
            step = self.steps[position]
            assert step.buffer is not None
            if not is_exact or (runs and step.offset + runs[-1][1] > step.buffer.nbytes):
                return False
        return not self._reach[1][UNDEFINED]


def _joined(runs: list[Run]) -> Array:
    starts, stops = np.array(sorted(runs), np.int64).T
    stops = np.maximum.accumulate(stops)
    apart = starts[1:] > stops[:-1]
    return np.stack([starts[np.r_[True, apart]], stops[np.r_[apart, True]]], axis=1)


def bytes_in(core: Core) -> BytesOf:
    return lambda buffer: core.view(Operand(buffer, uint8))[: buffer.nbytes]


class VectorFunction(Instruction, frozen=True):
    body: Body

    @property
    def pipe(self) -> Pipe:
        return "vector"

    @property
    def name(self) -> str:
        return "vector function"

    def faults(self, chip: Chip) -> Iterator[Finding]:
        for fault in _faults(self.body, chip):
            yield fault if fault.locations else fault.at(self.where)

    def accesses(self) -> Sequence[Access]:
        return self.body.accesses

    def execute(self, core: Core) -> None:
        registers = Registers(self.body.value_count, bytes_in(core))
        for group in self.body.groups:
            registers.run(group, core.control, core.chip)
        core.computed_in_registers(self, registers)
        for group in registers.out_of_bounds:
            if group.kind.operation.is_indexed and group.buffer:
                problem, advice = "An index of this {instruction} leaves {memory}.", "Indices count elements."
                facts: dict[str, Any] = {"instruction": group.kind.operation.title, "memory": group.buffer.name}
                core.report(Finding.of("out-of-bounds", problem, group.where or self.where, advice=advice, **facts))

    def taint(self, shadow: Core) -> None:
        """Marks follow masks and indices, so the values are computed beside them, on a copy of UB."""
        body, marked = self.body, bytes_in(shadow)
        loaded = (
            shadow.view(operand)[start:stop]
            for operand, writes, spans in body.accesses
            if not writes
            for start, stop in spans.tolist()
        )
        if body.stores_plainly and not any(map(np.count_nonzero, loaded)):
            return super().taint(shadow)
        real = shadow.real
        assert real is not None
        ub = real.view(Operand(Buffer("UB", 0, 0), uint8)).copy()
        values = Registers(body.value_count, lambda buffer: ub[buffer.address : buffer.address + buffer.nbytes])
        marks = Registers(body.value_count, marked, shadow.fill)
        for group in body.groups:
            follow_marks(group, marks, values, real.control, real.chip)
            values.run(group, real.control, real.chip)

    def cycles(self, chip: Chip) -> float:
        return _cycles(self.body, chip)


def _runs(body: Body, chip: Chip) -> bool:
    return all(fault.kind != "unsupported" for fault in _faults(body, chip))


@lru_cache(maxsize=1024)
def _cycles(body: Body, chip: Chip) -> float:
    return function_cycles(body.steps, body.ordering.levels, chip) if _runs(body, chip) else 0.0


@lru_cache(maxsize=1024)
def _faults(body: Body, chip: Chip) -> list[Finding]:
    if not chip.register_casts:
        advice = offered_by(products_where(lambda other: other.register_casts))
        return [Finding.of("unsupported", "{chip} has no register API.", advice=advice, chip=chip.name)]
    firsts = {step.kind: step for step in reversed(body.steps)}
    faults = [fault.at(step.where) for kind, step in firsts.items() for fault in _type_faults(kind, chip)]
    if faults:
        return faults
    for position, footprint in body.footprints.items():
        faults += _address_faults(body.steps[position], footprint)
    casts = {(step.kind, step.inputs[1]): step for step in body.steps if step.kind.operation is CAST}
    faults += [_wide_mask(step) for step in casts.values() if _has_mask_for_wide_type(step, body.masks)]
    return [*faults, *body.ordering.races]


def _type_faults(kind: Kind, chip: Chip) -> Iterator[Finding]:
    operation = kind.operation
    if not kind.makes_sense:
        problem = "This form of Reg::{instruction} does not go with that mode or with lanes of those widths."
        yield Finding.of("unsupported", problem, instruction=operation.title)
        return
    if operation is CAST:
        yield from cast_faults(kind, chip)
        return
    keys = "_".join([operation.key, *kind.modes]), operation.key  # some modes take other types
    if listed := next((chip.register_types[key].split() for key in keys if key in chip.register_types), None):
        types = ">".join(dict.fromkeys(dtype.name for dtype in reversed(kind.types)))
        if types not in listed:
            problem = "Reg::{instruction} takes {takes}, but not {types}."
            yield Finding.of("unsupported", problem, instruction=operation.title, takes=", ".join(listed), types=types)


def _address_faults(step: Step, footprint: Footprint) -> Iterator[Finding]:
    operation, buffer = step.kind.operation, step.buffer
    assert buffer is not None
    alignment = operation.window(step.kind).alignment if operation.window else BLOCK_BYTES
    facts: dict[str, Any] = {"instruction": operation.title, "memory": buffer.name}
    if (buffer.address + step.offset) % alignment:
        problem = "{instruction} uses {memory} at UB address {address:,}, which is not a multiple of {alignment} bytes."
        advice = "Align it, or use LoadUnAlign or StoreUnAlign."
        place: dict[str, Any] = {"address": buffer.address + step.offset, "alignment": alignment}
        yield Finding.of("misaligned", problem, step.where, advice=advice, **facts, **place)
    if not footprint.runs:
        return
    start, stop = step.offset + footprint.runs[0][0], step.offset + footprint.runs[-1][1]
    # A load may run past its buffer. What it finds there counts as uninitialised.
    if operation.access == "store" and (start < 0 or (stop if footprint.is_exact else start + 1) > buffer.nbytes):
        problem = "{instruction} writes bytes {start:,} to {stop:,} of {memory}, which has {limit:,} bytes."
        advice = "Mask the last store with UpdateMask, or enlarge the buffer."
        yield Finding.of(
            "out-of-bounds", problem, step.where, advice=advice, start=start, stop=stop, limit=buffer.nbytes, **facts
        )


def _has_mask_for_wide_type(step: Step, masks: dict[int, bytes]) -> bool:
    (dst, src), mask = step.kind.types, masks.get(step.inputs[1], b"")
    first, lane = slot_of(step.kind) * src.sizeof(), slot_count(dst, src) * src.sizeof()
    return dst.bits > src.bits and any(mask[lane::lane]) and not any(mask[first::lane])


def _wide_mask(step: Step) -> Finding:
    problem = "This Cast widens through a layout other than ZERO under a mask made for {dst}, so no lane is enabled."
    dst, src = step.kind.types
    return Finding.of("portability", problem, step.where, advice="Make the mask for {src}.", dst=dst, src=src)
