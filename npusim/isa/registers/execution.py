"""Runs a vector function's steps, a group of like and independent ones at a time."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import as_strided

from npusim.chips import Chip
from npusim.errors import Location
from npusim.isa.instruction import POISON, Control
from npusim.isa.operands import Buffer
from npusim.isa.registers.operation import REGISTER_BYTES, UNDEFINED, Batch, Kind, Step, as_registers, enabled, zeroed
from npusim.numerics import Array

BytesOf = Callable[[Buffer], Array]


class Group(NamedTuple):
    kind: Kind
    buffer: Buffer | None
    outputs: Array  # a row for each output, and a column for each step
    inputs: Array
    numbers: Array
    offsets: Array
    where: Location | None


def grouped(steps: Sequence[Step], levels: Sequence[int]) -> list[Group]:
    alike: dict[tuple[int, Kind, Buffer | None], list[Step]] = defaultdict(list)
    for step, level in zip(steps, levels, strict=True):
        alike[level, step.kind, step.buffer].append(step)
    groups = []
    for (_, kind, buffer), members in sorted(alike.items(), key=lambda item: item[0][0]):
        _, outputs, inputs, numbers, _, offsets, _, wheres = zip(*members, strict=True)
        made, taken = np.array(outputs, np.intp).T, np.array(inputs, np.intp).T
        groups.append(Group(kind, buffer, made, taken, np.array(numbers, np.uint64), np.array(offsets), wheres[0]))
    return groups


def _windows(memory: Array, offsets: Array, length: int) -> Array | None:
    """A row for each offset of the buffer. None if one of these leaves it."""
    if offsets.min() < 0 or offsets.max() + length > memory.size:
        return None
    return as_strided(memory, (memory.size - length + 1, length), (1, 1))


class Registers:
    """The value of every result, with the bytes of UB that they come from and go to.

    Bytes outside a step's buffer read as `fill`, and are not written.
    """

    def __init__(self, count: int, bytes_of: BytesOf, fill: int = POISON) -> None:
        self.values = np.empty((count, REGISTER_BYTES), np.uint8)
        self.values[UNDEFINED] = fill
        self.out_of_bounds: list[Group] = []  # whose indices left their buffers
        self._bytes_of, self._fill = bytes_of, fill

    def run(self, group: Group, control: Control, chip: Chip) -> None:
        inputs = [self.values[each] for each in group.inputs]
        self.apply(group, Batch(group.kind, group.numbers, control, chip), inputs, inputs)

    def apply(self, group: Group, batch: Batch, inputs: list[Array], real_inputs: list[Array]) -> None:
        operation = group.kind.operation
        if group.buffer is None:
            results = operation.function(batch, *inputs)
        else:
            memory = self._bytes_of(group.buffer)
            places, chosen = operation.places(batch, *real_inputs) if operation.places else (None, None)
            if operation.access == "store":
                data, written = operation.function(batch, *inputs)
                return self._store(group, memory, data, places, written if chosen is None else chosen)
            results = operation.function(batch, self._load(group, memory, places, chosen), *inputs)
        for numbers, result in zip(group.outputs, results if isinstance(results, tuple) else [results], strict=True):
            self.values[numbers] = result

    def _addresses(self, group: Group, memory: Array, places: Array, chosen: Array | None) -> tuple[Array, Array]:
        addresses = group.offsets[:, None] + places
        inside = (addresses >= 0) & (addresses < memory.size)
        if chosen is None:
            return addresses, inside
        if (chosen & ~inside).any():
            self.out_of_bounds.append(group)
        return addresses, inside & chosen

    def _load(self, group: Group, memory: Array, places: Array | None, chosen: Array | None) -> Array:
        if places is None:
            assert group.kind.operation.window is not None
            length = group.kind.operation.window(group.kind).length
            if (windows := _windows(memory, group.offsets, length)) is not None:
                return windows[group.offsets]
            places = np.arange(length)
        addresses, inside = self._addresses(group, memory, places, chosen)
        data = np.full(addresses.shape, self._fill, np.uint8)
        data[inside] = memory[addresses[inside]]
        return data if chosen is None else np.where(chosen, data, np.uint8(0))

    def _store(self, group: Group, memory: Array, data: Array, places: Array | None, chosen: Array | None) -> None:
        if places is None:
            if chosen is None and (windows := _windows(memory, group.offsets, data.shape[1])) is not None:
                windows[group.offsets] = data
                return
            places = np.arange(data.shape[1])
        addresses, inside = self._addresses(group, memory, places, chosen)
        memory[addresses[inside]] = data[inside]


def follow_marks(group: Group, marks: Registers, real: Registers, control: Control, chip: Chip) -> None:
    """Moves marks on bytes as the group moves or mixes the bytes themselves. Masks carry none."""
    operation, batch = group.kind.operation, Batch(group.kind, group.numbers, control, chip)
    real_inputs = [real.values[each] for each in group.inputs]
    pairs = list(zip(operation.takes, group.inputs, real_inputs, strict=True))
    if operation.name == "store_mask":
        return marks.apply(group, batch, [np.zeros_like(real_inputs[0])], real_inputs)
    if operation.flow == "moves":
        inputs = [marks.values[numbers] if letter == "r" else value for letter, numbers, value in pairs]
        return marks.apply(group, batch, inputs, real_inputs)
    merged = np.zeros((len(group.numbers), REGISTER_BYTES), np.uint8)
    for letter, numbers, _ in pairs:
        merged |= marks.values[numbers] if letter == "r" else 0
    merged = _spread(group.kind, merged, real_inputs[-1] if operation.is_gated else None)
    for numbers in group.outputs:
        marks.values[numbers] = merged


def _spread(kind: Kind, marks: Array, masks: Array | None) -> Array:
    """Over each enabled lane, or else over the whole register."""
    size = kind.independent_bytes
    lanes = np.bitwise_or.reduce(marks.reshape(len(marks), -1, size), axis=2)
    if masks is not None:
        is_enabled = np.any([enabled(masks, size, slot) for slot in range(size)], axis=0)
        lanes = zeroed(lanes, is_enabled)
    if kind.operation.flow != "lanes":
        return np.bitwise_or.reduce(lanes, axis=1, keepdims=True)
    return as_registers(np.repeat(lanes, size, axis=1))
