"""Reductions."""

from collections.abc import Iterator

import numpy as np

from npusim.chips import Chip
from npusim.errors import Finding
from npusim.isa.costs import sequence_cost
from npusim.isa.lanes import Lanes, repeat_count
from npusim.isa.legality import listed_types
from npusim.isa.operands import round_up
from npusim.isa.row import Context, Form, Option, Role, Row, each_lane
from npusim.isa.shapes import dense
from npusim.numerics import Array, decode
from npusim.numerics.arithmetic import encode_result, largest_index
from npusim.numerics.formats import float16

_SRC = Role("src")


def _source_lanes(form: Form) -> Lanes:
    return each_lane(form, _SRC, form.given[_SRC].dtype)


def _result_count(form: Form) -> int:
    if not _source_lanes(form).size:
        return 0
    return 2 if form.options["with_index"] else 1


def _rounds(form: Form) -> list[int]:
    """The repeats in each round. Every repeat leaves a value and an index for the next round."""
    rounds = [form.repeats]
    while rounds[-1] > 1:
        rounds.append(repeat_count(2 * rounds[-1], form.width))
    return rounds


def _scratch_bytes(form: Form) -> int:
    kept = _rounds(form) if form.options["with_index"] else _rounds(form)[:1]
    return sum(round_up(form.dtype.nbytes(2 * repeats)) for repeats in kept)


def _scratch_count(form: Form) -> int:
    return _scratch_bytes(form) * 8 // form.dtype.bits


_SCRATCH = Role(
    "scratch", "scratch", dense(_scratch_count), strided=False, optional=True, parameter="shared_tmp_buffer"
)


def _has_scratch(form: Form, chip: Chip) -> Iterator[Finding]:
    if _SCRATCH not in form.given and not chip.vector_registers:
        problem = "{instruction} on {chip} needs a scratch buffer of {nbytes} bytes."
        yield form.fault("unsupported", problem, chip=chip.name, nbytes=_scratch_bytes(form))


def _largest(context: Context, codes: Array) -> Array:
    """The maximum and, if asked, its lowest index as raw integer bits."""
    form, dtype = context.form, context.form.dtype
    positions = np.arange(codes.size)
    if context.core.control.floats and dtype is float16:  # each repeat's result saturates by itself
        repeat = _source_lanes(form).repeat_numbers(form.width)
        parts = np.split(positions, np.flatnonzero(np.diff(repeat)) + 1)
        positions = np.array([part[largest_index(codes[part], dtype)] for part in parts])
        codes = encode_result(decode(codes[positions], dtype), dtype, saturate=True)
    best = largest_index(codes, dtype)
    result = np.array([int(codes[best]), int(positions[best]) % 2**dtype.bits], dtype.storage)
    return result if form.options["with_index"] else result[:1]


ROWS = (
    Row(
        name="reduce_max",
        asc="reduce_max",
        cpp="ReduceMax",
        roles=(Role("dst", "write", dense(_result_count), strided=False, aligned=False), _SRC, _SCRATCH),
        options=(Option("with_index", bool, False, parameter="cal_index"),),
        mask_forms=(("mask", "repeat_times", "src_rep_stride"),),
        is_sequence=True,
        function=_largest,
        unset=lambda form, source: source.any(keepdims=True),
        checks=(listed_types, _has_scratch),
        cost=lambda form, chip: sequence_cost(form, chip, *_rounds(form)),
    ),
)
