"""Runs trace files, and writes any run as one."""

import math
import os
import zlib
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import groupby
from typing import Any

import numpy as np

from npusim.chips import ChipSpec
from npusim.errors import UsageError, unknown_name
from npusim.files import read_tensor, write_text
from npusim.files.disk import PathLike
from npusim.isa import SetValue, Tensor
from npusim.numerics import Array, DType, TypedArray, convert, typed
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
    allow: Iterable[str] = (),
    strict: bool = False,
    values: bool = True,
) -> TraceRun:
    """Run a trace with all checks on. `chip` and `cache` replace the trace's own.

    `inputs` maps tensors' names to arrays or to files. An input that is not given is generated from `seed`.
    With `values=False` no data moves, so bounds and uninitialised bytes go unchecked.
    """
    trace = read_trace(path, chip, overrides, parameters)
    programs = [program for recording in trace.recordings for program in recording.programs]
    gm = _initial_memory(programs, inputs or {}, seed) if values else None
    results: list[Result] = []
    for recording in trace.recordings:
        state = cache or recording.cache
        device = Device(recording.chip, allow, strict=strict, cache=state, shortcuts=recording.shortcuts)
        for position, program in enumerate(recording.programs):
            ledger = device.ledger()
            if position in recording.findings:
                ledger.report(recording.findings[position])
            if gm is not None:
                for copy in program.host_copies:
                    gm[copy.dst][copy.dst_offset :][: copy.length] = gm[copy.src][copy.src_offset :][: copy.length]
            results.append(device.launch(program, gm, ledger))
    if gm is None:
        return TraceRun(results, {})
    last = {tensor.name: tensor for program in programs for tensor in program.tensors}
    return TraceRun(results, {name: TypedArray.from_bytes(gm[name], t.dtype, t.shape) for name, t in last.items()})


def write_trace(results: Result | Sequence[Result], path: PathLike, names: Sequence[str] | None = None) -> None:
    """Write launches as a trace that gives the same bytes and cycles.

    Casts that ran on a device each all call their tensors x and y; `names` makes those `NAME.x` and `NAME.y`.
    """
    recordings, prefixes = [], (f"{name}." for name in names or ())
    for start, group in groupby([results] if isinstance(results, Result) else results, lambda result: result.start):
        launches = list(group)
        chip, programs = launches[0].chip, [launch.program for launch in launches]
        recordings.append(Recording(chip, start.cache, start.shortcuts, programs, prefix=next(prefixes, "")))
    write_text(path, trace_text(recordings))


def _initial_memory(programs: list[Program], inputs: Mapping[str, object], seed: int) -> dict[str, Array]:
    tensors: dict[str, Tensor] = {}
    sizes: dict[str, int] = {}
    for tensor in (tensor for program in programs for tensor in program.tensors):
        tensors.setdefault(tensor.name, tensor)
        sizes[tensor.name] = max(tensor.nbytes, sizes.get(tensor.name, 0))
    for name in inputs.keys() - tensors.keys():
        raise unknown_name("tensor", name, tensors)
    if sum(sizes.values()) > MOST_DATA_BYTES:
        raise UsageError(
            f"The trace's tensors take {sum(sizes.values()):,} bytes, and a run with values holds at most "
            f"{MOST_DATA_BYTES >> 30} GiB. Shrink them, or time it without data (--timing-only)."
        )
    gm = {name: np.zeros(size, np.uint8) for name, size in sizes.items()}
    for name, given in inputs.items():
        data = _given(tensors[name], given).to_bytes()
        gm[name][: data.size] = data
    for name in _read_first(programs) - inputs.keys():
        _generate(tensors[name], gm[name], seed)
    return gm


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
