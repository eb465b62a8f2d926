"""The library's calls that work along an axis: broadcast, reductions by pattern, softmax and normalisation.

Their data has `rows` of `columns` elements, which start `pitch` elements apart if that is given. The vendor's steps
for those in `APPROXIMATE` are not known here, so they take the textbook's, in float32.
"""

import math
from collections.abc import Iterator
from functools import partial

import numpy as np

from npusim.chips import BLOCK_BYTES, Chip
from npusim.errors import Finding
from npusim.isa.instruction import elements_per_block
from npusim.isa.lanes import Lanes, per_repeat
from npusim.isa.legality import type_among
from npusim.isa.routines import Value, routine_row
from npusim.isa.row import Check, Choice, Form, Option, Role, Row
from npusim.isa.shapes import dense, padded_rows
from npusim.numerics import DType
from npusim.numerics.formats import float32


def _size(form: Form) -> tuple[int, int]:
    return form.options["rows"], form.options["columns"]


def _matrix(form: Form, role: Role, dtype: DType) -> Lanes:
    return padded_rows(dtype, *_size(form), form.options["pitch"] or form.options["columns"])


def _has_rows(form: Form, chip: Chip) -> Iterator[Finding]:
    (rows, columns), pitch = _size(form), form.options["pitch"] or form.options["columns"]
    if min(rows, columns) < 1 or pitch < columns:
        problem = "{instruction} cannot take {rows:,} rows of {columns:,} elements, {pitch:,} apart."
        yield form.fault("unsupported", problem, rows=rows, columns=columns, pitch=pitch)
    elif rows > 1 and form.dtype.nbytes(pitch) % BLOCK_BYTES and not chip.vector_registers:
        problem = "{instruction} on {chip} needs rows that fill whole 32-byte blocks, but these have {nbytes:,} bytes."
        advice = "Pad each row."
        yield form.fault("misaligned", problem, advice=advice, chip=chip.name, nbytes=form.dtype.nbytes(pitch))


def _broadcast(form: Form, src: Value) -> Value:
    source, wanted = form.options["src_shape"], form.options["dst_shape"]
    if source[-1] < wanted[-1]:
        src = src.in_blocks()
    return src.holding(np.broadcast_to(src.data.reshape(source), wanted)).step("vector_copy", lambda codes: codes)


def _stretches(form: Form, chip: Chip) -> Iterator[Finding]:
    source, wanted = form.options["src_shape"], form.options["dst_shape"]
    by_blocks = not chip.vector_registers
    most_axes = 2 if by_blocks else 9
    fits = len(source) == len(wanted) and all(size in (1, goal) for size, goal in zip(source, wanted, strict=True))
    if not (fits and 1 <= len(wanted) <= most_axes and min(wanted) > 0):
        problem = "{instruction} stretches sizes of 1 in at most {most} axes, so not {source} to {wanted}."
        yield form.fault("unsupported", problem, most=most_axes, source=list(source), wanted=list(wanted))
    elif source[0] < wanted[0] and source[-1] > 1 and form.dtype.nbytes(source[-1]) % BLOCK_BYTES and by_blocks:
        problem = "{instruction} on {chip} repeats a row only if it fills whole 32-byte blocks."
        yield form.fault("misaligned", problem, advice="Pad the row.", chip=chip.name)


def _folded(x: Value, operation: str, length: int) -> Value:
    """The first `length` rows, with those beyond them combined into the first ones."""
    beyond = len(x.data) - length
    if not beyond:
        return x
    return x.holding(np.concatenate([x[:beyond].row(operation, x[length:]).data, x.data[beyond:length]]))


def _reduce(operation: str, form: Form, src: Value) -> Value:
    x = src.shaped(*_size(form))
    if form.options["pattern"] == "ra":
        while len(x.data) > 1:
            x = _folded(x, operation, 1 << (len(x.data) - 1).bit_length() - 1)
        return x
    if (columns := x.data.shape[1]) > per_repeat(x.dtype):
        x = _folded(x.holding(x.data.T), operation, 1 << columns.bit_length() - 1)
        x = x.holding(x.data.T)
    return x.reduced(operation)


def _reduction(name: str, operation: str) -> Row:
    results = dense(lambda form: form.options["rows" if form.options["pattern"] == "ar" else "columns"])
    roles = Role("dst", "write", results), _SRC
    options = *_SIZES, Option("pattern", Choice(("ar", "ra")), "ar")  # a result for each row, or for each column
    return routine_row(name, "", roles, partial(_reduce, operation), (_has_rows,), options=options)


def _softmax(form: Form, src: Value) -> dict[str, Value]:
    x = src.shaped(*_size(form)).to(float32)
    largest = x.reduced("max").in_blocks()
    powers = (x - largest).row("exp")
    total = powers.reduced("add").in_blocks()
    results = {"dst": (powers / total).to(src.dtype)}
    for role, operand in form.given.items():
        if column := {"sum": total, "max": largest}.get(role.name):
            stored = column.to(operand.dtype)
            results[role.name] = stored.holding(np.repeat(stored.data, elements_per_block(operand.dtype), axis=1))
    return results


def _mean(form: Form, x: Value) -> Value:
    return x.reduced("add") * (form.options.get("reciprocal") or 1 / x.data.shape[1])


def _rms_norm(form: Form, src: Value, gamma: Value) -> Value:
    x = src.shaped(*_size(form)).to(float32)
    root = (_mean(form, x * x) + form.options["epsilon"]).row("sqrt")
    return (x / root.in_blocks() * gamma.to(float32)).to(src.dtype)


def _layer_norm(form: Form, src: Value, gamma: Value, beta: Value) -> dict[str, Value]:
    x = src.shaped(*_size(form)).to(float32)
    mean = _mean(form, x)
    centred = x - mean.in_blocks()
    variance = _mean(form, centred * centred)
    rstd = 1 / (variance + form.options["epsilon"]).row("sqrt")
    dst = centred * rstd.in_blocks() * gamma.to(float32) + beta.to(float32)
    gives_variance = form.options["gives_variance"] and "always-gives-rstd" not in form.quirks
    return {"dst": dst.to(src.dtype), "mean": mean, "spread": variance if gives_variance else rstd}


def _block_for_each_row(name: str) -> Role:
    def shape(form: Form, role: Role, dtype: DType) -> Lanes:
        return padded_rows(dtype, 1, form.options["rows"] * elements_per_block(dtype), 0)

    return Role(name, "write", shape, "any", optional=True)


def _statistics_are(*names: str) -> Check:
    """The type of the results that a call leaves for each row."""

    def check(form: Form, chip: Chip) -> Iterator[Finding]:
        for role in form.given:
            if role.access == "write" and role.name != "dst":
                yield from type_among(role, *names)(form, chip)

    return check


_SIZES = (Option("rows", int), Option("columns", int), Option("pitch", int, 0))
_DST, _SRC = Role("dst", "write", _matrix), Role("src", shape=_matrix)
_ONE_ROW, _ONE_COLUMN = dense(lambda form: form.options["columns"]), dense(lambda form: form.options["rows"])
_EPSILON = Option("epsilon", float, 0.0)

APPROXIMATE = (
    routine_row(
        "softmax",
        "",
        (_DST, _block_for_each_row("sum"), _block_for_each_row("max"), _SRC),
        _softmax,
        (_has_rows, _statistics_are("float16", "float32")),
        key="adv_math",
        options=_SIZES,
    ),
    routine_row(
        "rms_norm",
        "",
        (_DST, _SRC, Role("gamma", shape=_ONE_ROW)),
        _rms_norm,
        (_has_rows,),
        key="adv_math",
        options=(*_SIZES, _EPSILON, Option("reciprocal", float, 0.0)),  # of the row's length, if not 1 / columns
    ),
    routine_row(
        "layer_norm",
        "",
        (
            _DST,
            Role("mean", "write", _ONE_COLUMN, "any"),
            Role("spread", "write", _ONE_COLUMN, "any"),
            _SRC,
            Role("gamma", shape=_ONE_ROW),
            Role("beta", shape=_ONE_ROW),
        ),
        _layer_norm,
        (_has_rows, _statistics_are("float32")),
        options=(*_SIZES, _EPSILON, Option("gives_variance", bool, False)),
    ),
)

ROWS = (
    routine_row(
        "broadcast",
        "",
        (
            Role("dst", "write", dense(lambda form: math.prod(form.options["dst_shape"]))),
            Role("src", shape=dense(lambda form: math.prod(form.options["src_shape"]))),
        ),
        _broadcast,
        (_stretches,),
        options=(Option("dst_shape", tuple[int, ...]), Option("src_shape", tuple[int, ...])),
    ),
    _reduction("reduce_sum", "add"),
    _reduction("reduce_max", "max"),
    _reduction("reduce_min", "min"),
    *APPROXIMATE,
)
