"""Reductions of a whole tensor, which are sequences of those in `partial_reductions`."""

from collections.abc import Iterator
from functools import partial, reduce
from typing import Any

import numpy as np

from npusim.chips import Chip
from npusim.errors import Finding
from npusim.isa.costs import sequence_cost
from npusim.isa.lanes import Lanes, enabled_lanes, repeat_count
from npusim.isa.legality import listed_types
from npusim.isa.operands import round_up
from npusim.isa.row import Context, Form, Option, Role, Row, each_lane
from npusim.isa.rows.partial_reductions import EXTREME, INDEX_OF, in_groups, saturates
from npusim.isa.shapes import dense
from npusim.numerics import Array, ceil_div, decode
from npusim.numerics.arithmetic import calculate, encode_result, tree_reduce

SUM = "sum"  # the special register that keeps the latest total
_SRC = Role("src")


def _source_lanes(form: Form) -> Lanes:
    return each_lane(form, _SRC, form.given[_SRC].dtype)


def _result_count(form: Form) -> int:
    if not _source_lanes(form).size:
        return 0
    return 2 if form.options.get("with_index") else 1


def accumulates(form: Form) -> bool:
    """Whether a sum is one instruction, which adds up its repeats in a register that the scalar unit then stores."""
    return "count-form-accumulates" in form.quirks and isinstance(form.extent, int)


def _kept_per_repeat(form: Form) -> int:
    """A repeat leaves its sum for the next round, or its extreme and an index."""
    return 2 if "with_index" in form.options else 1


def _rounds(form: Form) -> list[int]:
    """The repeats in each round."""
    rounds = [form.repeats]
    while rounds[-1] > 1 and not accumulates(form):
        rounds.append(repeat_count(_kept_per_repeat(form) * rounds[-1], form.width))
    return rounds


def _scratch_bytes(form: Form) -> int:
    if accumulates(form):
        return 0
    kept = _rounds(form) if form.options.get("with_index") else _rounds(form)[:1]
    return sum(round_up(form.dtype.nbytes(_kept_per_repeat(form) * repeats)) for repeats in kept)


def _scratch_count(form: Form) -> int:
    return _scratch_bytes(form) * 8 // form.dtype.bits


_SCRATCH = Role(
    "scratch", "scratch", dense(_scratch_count), strided=False, optional=True, parameter="shared_tmp_buffer"
)


def _has_scratch(form: Form, chip: Chip) -> Iterator[Finding]:
    if _SCRATCH not in form.given and not chip.vector_registers and _scratch_bytes(form):
        problem = "{instruction} on {chip} needs a scratch buffer of {nbytes} bytes."
        yield form.fault("unsupported", problem, chip=chip.name, nbytes=_scratch_bytes(form))


def _extreme(operation: str, context: Context, codes: Array) -> Array:
    """The maximum or minimum and, if asked, its lowest index as raw integer bits."""
    form, dtype, index_of = context.form, context.form.dtype, INDEX_OF[operation]
    positions = np.arange(codes.size)
    if saturates(context):  # each repeat's result saturates by itself
        repeat = _source_lanes(form).repeat_numbers(form.width)
        parts = np.split(positions, np.flatnonzero(np.diff(repeat)) + 1)
        positions = np.array([part[index_of(codes[part], dtype)] for part in parts])
        codes = encode_result(decode(codes[positions], dtype), dtype, saturate=True)
    best = index_of(codes, dtype)
    index = int(positions[best])
    if not isinstance(form.extent, int):  # the lanes that a mask disables count too
        repeats, lanes = enabled_lanes(form.issued_extent, form.width)
        index = int(repeats[index] * form.width + lanes[index])
    result = np.array([int(codes[best]), index % 2**dtype.bits], dtype.storage)
    context.core.special[EXTREME] = result
    return result if form.options["with_index"] else result[:1]


def _total(context: Context, codes: Array) -> Array:
    form, dtype, saturate = context.form, context.form.dtype, saturates(context)

    def trees(rows: Array) -> Array:
        return tree_reduce("add", dtype, rows[:, :, None], saturate)

    repeats = in_groups(form, codes, form.width, 0)
    is_counted = isinstance(form.extent, int) or form.extent.counter
    if "adds-few-repeats-first" in form.quirks and is_counted and len(repeats) <= 4:
        repeats = tree_reduce("add", dtype, repeats[None], saturate)[None]
    sums = trees(repeats)
    if accumulates(form):
        sums = reduce(partial(calculate, "add", dtype, saturate=saturate), sums[:, None])
    while sums.size > 1:
        padded = np.zeros(ceil_div(sums.size, form.width) * form.width, dtype.storage)
        padded[: sums.size] = sums
        sums = trees(padded.reshape(-1, form.width))
    context.core.special[SUM] = sums
    return sums


def _whole(name: str, cpp: str, **others: Any) -> Row:
    return Row(
        name=name,
        asc=name,
        cpp=cpp,
        roles=(Role("dst", "write", dense(_result_count), strided=False, aligned=False), _SRC, _SCRATCH),
        mask_forms=(("mask", "repeat_times", "src_rep_stride"),),
        is_sequence=True,
        unset=lambda form, source: source.any(keepdims=True),
        checks=(listed_types, _has_scratch),
        cost=lambda form, chip: sequence_cost(form, chip, *_rounds(form)),
        **others,
    )


_WITH_INDEX = (Option("with_index", bool, False, parameter="cal_index"),)

ROWS = (
    _whole("reduce_max", "ReduceMax", options=_WITH_INDEX, function=partial(_extreme, "max")),
    _whole("reduce_min", "ReduceMin", options=_WITH_INDEX, function=partial(_extreme, "min")),
    _whole("reduce_sum", "ReduceSum", function=_total),
)
