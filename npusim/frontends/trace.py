"""Runs trace files, and writes any run as one."""

import math
import os
import zlib
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from itertools import groupby
from typing import Any

import numpy as np

from npusim.chips import ChipSpec
from npusim.errors import UsageError, unknown_name
from npusim.files import read_tensor, write_text
from npusim.files.disk import PathLike
from npusim.isa import SetValue, Tensor
from npusim.numerics import Array, DType, TypedArray, convert, typed
from npusim.operators.advice import with_chain
from npusim.program import Program, written_out
from npusim.runtime import Device, Result
from npusim.trace import Recording, read_trace, trace_text

MOST_DATA_BYTES = 1 << 33  # of all tensors, in a run with values
_GENERATED_AT_ONCE = 1 << 22


@dataclass(frozen=True)
class TraceRun:
    """A result for each launch, and each tensor as the last launch left it."""

    results: list[Result]
    tensors: dict[str, TypedArray]


def run_trace(
    path: PathLike,
    *,
    chip: ChipSpec | None = None,
    overrides: Mapping[str, Any] | None = None,
    parameters: Mapping[str, Any] | None = None,
    inputs: Mapping[str, object] | None = None,
    seed: int = 0,
    cache: str | None = None,
    icache: str | None = None,
    allow: Iterable[str] = (),
    strict: bool = False,
    values: bool = True,
) -> TraceRun:
    """Run a trace with all checks on. `chip`, `cache` and `icache` replace the trace's own.

    `inputs` maps tensors' names to arrays or to files. An input that is not given is generated from `seed`.
    With `values=False` no data moves, so bounds and uninitialised bytes go unchecked.
    """
    trace = read_trace(path, chip, overrides, parameters)
    programs = [program for recording in trace.recordings for program in recording.programs]
    memory = _Memory(programs, inputs or {}, seed) if values else None
    results: list[Result] = []
    for recording in trace.recordings:
        l2, code = cache or recording.cache, icache or recording.icache
        device = Device(recording.chip, allow, strict=strict, cache=l2, icache=code, shortcuts=recording.shortcuts)
        for position, program in enumerate(recording.programs):
            ledger = device.ledger()
            ledger.advise = partial(with_chain, device.chip)
            if position in recording.findings:
                ledger.report(recording.findings[position])
            gm = memory.tensors_of(program) if memory else None
            if gm is not None:
                for copy in program.host_copies:
                    gm[copy.dst][copy.dst_offset :][: copy.length] = gm[copy.src][copy.src_offset :][: copy.length]
            results.append(device.launch(program, gm, ledger))
    if memory is None:
        return TraceRun(results, {})
    last = {tensor.name: (program, tensor) for program in programs for tensor in program.tensors}
    tensors = {
        name: TypedArray.from_bytes(memory.bytes_of(program, tensor), tensor.dtype, tensor.shape)
        for name, (program, tensor) in last.items()
    }
    return TraceRun(results, tensors)


def write_trace(results: Result | Sequence[Result], path: PathLike, names: Sequence[str] | None = None) -> None:
    """Write launches as a trace that gives the same bytes and cycles.

    Casts that ran on a device each all call their tensors x and y; `names` makes those `NAME.x` and `NAME.y`.
    """
    recordings, prefixes = [], (f"{name}." for name in names or ())
    for start, group in groupby([results] if isinstance(results, Result) else results, lambda result: result.start):
        launches = list(group)
        chip, programs = launches[0].chip, [launch.program for launch in launches]
        prefix = next(prefixes, "")
        recordings.append(Recording(chip, start.cache, start.shortcuts, programs, prefix=prefix, icache=start.icache))
    write_text(path, trace_text(recordings))


class _Memory:
    """The bytes of a trace's allocations, with its inputs in them."""

    def __init__(self, programs: list[Program], inputs: Mapping[str, object], seed: int) -> None:
        first: dict[str, tuple[Program, Tensor]] = {}  # each tensor as it is first declared
        self._extents: dict[str, range] = {}
        for program in programs:
            for tensor in program.tensors:
                first.setdefault(tensor.name, (program, tensor))
                allocation, start = program.place_of(tensor.name)
                known = self._extents.get(allocation, range(start, start))
                self._extents[allocation] = range(min(known.start, start), max(known.stop, start + tensor.nbytes))
        for name in inputs.keys() - first.keys():
            raise unknown_name("tensor", name, first)
        total = sum(map(len, self._extents.values()))
        if total > MOST_DATA_BYTES:
            raise UsageError(
                f"The trace's tensors take {total:,} bytes, and a run with values holds at most "
                f"{MOST_DATA_BYTES >> 30} GiB. Shrink them, or time it without data (--timing-only)."
            )
        self._bytes = {allocation: np.zeros(len(extent), np.uint8) for allocation, extent in self._extents.items()}

        # Where tensors share bytes, one that is given wins over one that is generated, and then the earlier one.
        generated, latest_first = _read_first(programs) - inputs.keys(), list(reversed(first.values()))
        for program, tensor in latest_first:
            if tensor.name in generated:
                _generate(tensor, self.bytes_of(program, tensor), seed)
        for program, tensor in latest_first:
            if tensor.name in inputs:
                data = _given(tensor, inputs[tensor.name]).to_bytes()
                self.bytes_of(program, tensor)[: data.size] = data

    def bytes_of(self, program: Program, tensor: Tensor) -> Array:
        allocation, start = program.place_of(tensor.name)
        return self._bytes[allocation][start - self._extents[allocation].start :][: tensor.nbytes]

    def tensors_of(self, program: Program) -> dict[str, Array]:
        return {tensor.name: self.bytes_of(program, tensor) for tensor in program.tensors}


def _read_first(programs: list[Program]) -> set[str]:
    """The tensors that are read before they are written."""
    writes_first: dict[str, bool] = {}
    for group in (group for program in programs for group in program.groups):
        for instruction, _ in written_out(group.body):
            # Not by its accesses, which an instruction that is yet to be checked may not have.
            for field, writes in (("src", False), ("dst", True), ("element", isinstance(instruction, SetValue))):
                if (operand := getattr(instruction, field, None)) and operand.in_gm:
                    writes_first.setdefault(operand.memory.name, writes)
    return {name for name, writes in writes_first.items() if not writes}


def _read(path: PathLike, dtype: DType) -> TypedArray:
    """A file keeps its own type where it has one. Text and raw bytes take the tensor's."""
    if not os.fspath(path).lower().endswith((".csv", ".txt")):
        with suppress(UsageError):
            return read_tensor(path)
    return read_tensor(path, dtype)


def _given(tensor: Tensor, given: object) -> TypedArray:
    dtype = tensor.dtype
    origin, data = (given, _read(given, dtype)) if isinstance(given, str | os.PathLike) else ("the array", typed(given))
    if data.dtype.kind == "uint" and data.dtype.bits == max(8, dtype.bits):
        data = typed(data.array, dtype)  # raw codes
    if data.dtype is not dtype:
        raise UsageError(
            f"The trace declares {tensor.name} as {dtype}, but {origin} holds {data.dtype}. Convert it first."
        )
    count = math.prod(tensor.shape)
    if tensor.dtype.nbytes(data.array.size) != tensor.dtype.nbytes(count):
        raise UsageError(
            f"The trace declares {count:,} elements for {tensor.name}, but {origin} has {data.array.size:,}. "
            "Change the declaration, or a parameter with --param."
        )
    return data


def _generate(tensor: Tensor, memory: Array, seed: int) -> None:
    """Standard normal floats, and integers of at most 100. Each tensor has its own stream."""
    random = np.random.default_rng([seed % 2**64, zlib.crc32(tensor.name.encode(errors="replace"))])
    dtype, count = tensor.dtype, math.prod(tensor.shape)
    for start in range(0, count, _GENERATED_AT_ONCE):
        size = min(_GENERATED_AT_ONCE, count - start)
        if dtype.is_float or dtype.part:
            numbers: Array = random.standard_normal(size, np.float32)
        else:
            low, high = dtype.limits if dtype.is_integer else (0, 1)
            numbers = random.integers(max(low, -100), min(high, 100), size, np.int8, endpoint=True)
        data = TypedArray(convert(numbers, dtype), dtype).to_bytes()
        memory[dtype.nbytes(start) :][: data.size] = data
