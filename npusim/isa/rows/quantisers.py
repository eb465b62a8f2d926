"""The three stages of the stock quantisers: each block's extrema, its scale, and the scaled cast of its elements.

Each stands for a register loop or a sequence of instructions. A tile of `count` elements lies densely in UB, in rows
of `columns`. A block size of 0 means the whole axis of the tile. Extrema, factors and offsets are float32.
"""

import math
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from npusim.chips import Chip
from npusim.errors import Finding
from npusim.isa.lanes import dense_lanes
from npusim.isa.quantiser_costs import applying_cost, extrema_cost, scales_cost
from npusim.isa.row import Choice, Context, Form, Option, Role, Row, Shape
from npusim.numerics import MODES, TYPES, Array, DType, effective_mode
from npusim.numerics.blocks import Blocks
from npusim.numerics.formats import bfloat16, float8_e8m0fnu, float16, float32, hifloat8
from npusim.numerics.quantising import ARITHMETIC, SCALE_RULES, Target, as_float32, final_codes

_WIDE = (float16, bfloat16, float32)
_NARROW = ("int8", "int4", "float8_e4m3fn", "float8_e5m2", "hifloat8", "float4_e2m1", "float4_e1m2")


def _count(form: Form) -> int:
    assert isinstance(form.extent, int)
    return form.extent


def _blocks(form: Form) -> Blocks:
    columns = max(form.options["columns"], 1)
    rows = max(_count(form) // columns, 1)
    sizes = (form.options["block_rows"], rows), (form.options["block_columns"], columns)
    block_rows, block_columns = (size if 0 < size < most else most for size, most in sizes)
    return Blocks(1, rows, columns, block_rows, block_columns)


def _block_count(form: Form) -> int:
    return math.prod(_blocks(form).grid)


def _smooth_count(form: Form) -> int:
    return _blocks(form).rows if form.options["smooth_rows"] else _blocks(form).columns


def _floats(count: Callable[[Form], int]) -> Shape:
    return lambda form, role, dtype: dense_lanes(float32, count(form))


def _scale_type(form: Form) -> DType:
    return float8_e8m0fnu if SCALE_RULES[form.options["rule"]].arithmetic == "mx" else float32


def _by_name(form: Form, inputs: tuple[Array, ...]) -> dict[str, Array]:
    return dict(zip([role.name for role in form.given if role.access == "read"], inputs, strict=True))


def _smoothed(form: Form, given: dict[str, Array]) -> Array:
    """The tile as float32, cut into its blocks."""
    blocks, x = _blocks(form), as_float32(given["src"], form.dtype)
    if "smooth" in given:
        shape = (-1, blocks.rows, 1) if form.options["smooth_rows"] else (-1, 1, blocks.columns)
        x = x.reshape(-1, blocks.rows, blocks.columns) * given["smooth"].view(np.float32).reshape(shape)
    return blocks.split(x)


def _largest(split: Array) -> Array:
    if split.shape[2] > 1:
        split = split.max(axis=2, keepdims=True)
    while split.shape[4] <= 64 and split.shape[4] % 2 == 0:  # NumPy is slow to reduce many short runs
        split = np.maximum(split[..., 0::2], split[..., 1::2])
    return split.max(axis=4).reshape(-1)


@np.errstate(all="ignore")
def _extrema(context: Context, *inputs: Array) -> Array:
    """The largest magnitudes or, if signed, the greatest value and the negated least, so that Max merges both."""
    form = context.form
    given = _by_name(form, inputs)
    if form.options["signed"]:
        x = _smoothed(form, given)
        return np.stack([_largest(x), _largest(-x)], axis=1).reshape(-1).view(np.uint32)
    if "smooth" in given:
        return _largest(np.abs(_smoothed(form, given))).view(np.uint32)
    magnitudes = given["src"] & (2 ** (form.dtype.bits - 1) - 1)  # codes order as their values, with NaN last
    return as_float32(_largest(_blocks(form).split(magnitudes)), form.dtype).view(np.uint32)


@np.errstate(all="ignore")
def _scales(context: Context, extrema: Array) -> tuple[Array, ...]:
    options = context.form.options
    rule, values = SCALE_RULES[options["rule"]], extrema.view(np.float32)
    target = Target(TYPES[options["target"]], TYPES[options["source"]], options["top"], options["bound"])
    ends = (values[0::2], -values[1::2]) if rule.is_asymmetric else (values,)
    scales = rule.function(target, *ends)
    offset = np.zeros_like(scales.factor) if scales.offset is None else scales.offset
    return scales.stored.view(_scale_type(context.form).storage), scales.factor.view(np.uint32), offset.view(np.uint32)


@np.errstate(all="ignore")
def _apply(context: Context, *inputs: Array) -> Array:
    form = context.form
    (dst, src), blocks, given = form.types, _blocks(form), _by_name(form, inputs)
    factor, offset = (
        blocks.each_block(given[name].view(np.float32)) if name in given else None for name in ("factor", "offset")
    )
    assert factor is not None
    arithmetic = form.options["arithmetic"]
    values = blocks.joined(ARITHMETIC[arithmetic](_smoothed(form, given), factor, offset))
    saturate = context.core.control.floats if dst in _WIDE else True
    return final_codes(values, src, dst, arithmetic, effective_mode(form.options["mode"], float32, dst), saturate)


def _whole_rows(form: Form, chip: Chip) -> Iterator[Finding]:
    columns = form.options["columns"]
    if columns < 1 or _count(form) < 1 or _count(form) % columns:
        yield form.fault("unsupported", "{instruction} takes a count that is a positive multiple of its columns.")


def _wide_source(form: Form, chip: Chip) -> Iterator[Finding]:
    if form.dtype not in _WIDE:
        yield form.fault("unsupported", "{instruction} takes float16, bfloat16 or float32.", advice="Cast first.")


def _scalable(form: Form, chip: Chip) -> Iterator[Finding]:
    dst, src = form.types
    if any(dtype.bits > 32 or dtype.part or dtype.kind == "bool" or dtype.is_scale for dtype in form.types):
        yield form.fault("unsupported", "{instruction} takes real numbers of up to 32 bits.", advice="Cast first.")
    elif form.options["mode"] == "hybrid" and dst is not hifloat8:
        yield form.fault("unsupported", "{instruction} rounds in the hybrid mode only to hifloat8.")
    elif 4 in (dst.bits, src.bits) and _count(form) % 2:
        yield form.fault("misaligned", "{instruction} must take four-bit elements in pairs.")


def _stage(name: str, *roles: Role, **others: Any) -> Row:
    return Row(
        name=name,
        roles=roles,
        mask_forms=(),
        is_sequence=True,
        takes_several_cores=True,
        unset=lambda form, *inputs: np.array([any(each.any() for each in inputs)]),
        **others,
    )


def _extrema_count(form: Form) -> int:
    return _count(form) * (2 if SCALE_RULES[form.options["rule"]].is_asymmetric else 1)


_SMOOTH = Role("smooth", shape=_floats(_smooth_count), dtype="any", optional=True)
_TILE = (
    Option("columns", int),
    Option("block_rows", int, 1),
    Option("block_columns", int, 0),
    Option("smooth_rows", bool, False),  # a factor for each row, not for each column
    Option("style", Choice(("tile", "row", "mx")), "tile"),  # of the vendor's kernel, which decides only the cost
)

ROWS = (
    _stage(
        "block_extrema",
        Role("dst", "write", _floats(lambda form: _block_count(form) * (2 if form.options["signed"] else 1)), "any"),
        Role("src"),
        _SMOOTH,
        options=(*_TILE, Option("signed", bool, False)),
        function=_extrema,
        checks=(_whole_rows, _wide_source),
        cost=lambda form, chip: extrema_cost(form, chip, _block_count(form)),
    ),
    _stage(
        "block_scales",
        Role("scale", "write", lambda form, role, dtype: dense_lanes(_scale_type(form), _count(form)), "any"),
        Role("factor", "write", _floats(_count), "any"),
        Role("extrema", shape=_floats(_extrema_count)),
        Role("offset", "write", _floats(_count), "any", optional=True),
        options=(
            Option("rule", Choice(tuple(SCALE_RULES))),
            Option("target", Choice(_NARROW)),
            Option("source", Choice(tuple(dtype.name for dtype in _WIDE)), "float32"),
            Option("top", float, 0.0),
            Option("bound", float, 0.0),
        ),
        function=_scales,
        checks=(),
        cost=scales_cost,
    ),
    _stage(
        "apply_scales",
        Role("dst", "write", dtype="own"),
        Role("src"),
        Role("factor", shape=_floats(_block_count), dtype="any"),
        Role("offset", shape=_floats(_block_count), dtype="any", optional=True),
        _SMOOTH,
        options=(*_TILE, Option("arithmetic", Choice(tuple(ARITHMETIC))), Option("mode", Choice(MODES), "none")),
        function=_apply,
        checks=(_whole_rows, _scalable),
        cost=applying_cost,
    ),
)
