"""Arithmetic that ends in a cast, and rounding to a whole number."""

from collections.abc import Iterator

import numpy as np

from npusim.chips import BLOCK_BYTES, Chip
from npusim.errors import Finding
from npusim.isa.costs import sequence_cost
from npusim.isa.lanes import MOST_FOLLOWED, Lanes, Stride, dense_lanes, enabled_lanes
from npusim.isa.legality import listed_types, type_among
from npusim.isa.row import ROUND_MODE, Context, Form, Option, Role, Row, each_lane
from npusim.isa.rows.elementwise import (
    CONVERTING,
    MIXED,
    UNARY,
    Function,
    elementwise,
    of_values,
    on_either_side,
    relu,
    then_relu,
)
from npusim.isa.shapes import dense, elements_at
from npusim.numerics import Array, DType, convert_codes
from npusim.numerics.arithmetic import compute, round_to_integral
from npusim.numerics.formats import float16, float32
from npusim.numerics.modes import COMMON_MODES
from npusim.numerics.routines import dequantise

HALF_BLOCK = BLOCK_BYTES // 2  # also the int16 elements of a block, and the words of a table of scales
_OFFSET_SHIFT, _SIGN_SHIFT = 37, 46


def _then_cast(function: Function, mode: str = "rint") -> Function:
    def fused(context: Context, *inputs: Array) -> Array:
        dst, src = context.form.types[0], context.form.dtype
        return convert_codes(function(context, *inputs), src, dst, mode, dst.is_integer or context.core.control.floats)

    return fused


def _dequantised(context: Context, codes: Array) -> Array:
    core = context.core
    if core.deq_scale is None:
        problem = "{instruction} multiplies by a scale that was never set."
        core.report(context.form.fault("scale-unset", problem, advice="{set_deq_scale} first.").at(context.where))
    return dequantise(codes, 1.0 if core.deq_scale is None else core.deq_scale, core.control.floats)


def _add_deq_relu(context: Context, left: Array, right: Array) -> Array:
    return compute(relu, float16, _dequantised(context, left + right))


def _overwritten(source: Role) -> Role:
    def shape(form: Form, role: Role, dtype: DType) -> Lanes:
        return each_lane(form, source, dtype)

    return Role(f"{source.name}_scratch", "scratch", shape, strided=False, optional=True, implicit=True)


def scale_word(scale: float, offset: int, is_signed: bool) -> int:
    """What SetDeqScale makes of CastDequant's parameters."""
    return int(np.float32(scale).view(np.uint32)) | (offset & 0x1FF) << _OFFSET_SHIFT | is_signed << _SIGN_SHIFT


def _fills_repeats(form: Form) -> bool:
    return "count-form-fills-repeats" in form.quirks and isinstance(form.extent, int)


def _half_block_places(form: Form, role: Role) -> Array:
    repeat, lane = enabled_lanes(form.issued_extent, form.width)
    stride = form.stride_of(role) or Stride()
    block = repeat * stride.repeat + lane // HALF_BLOCK * stride.block
    places: Array = block * BLOCK_BYTES + lane % HALF_BLOCK
    return places + HALF_BLOCK if form.options["half_block"] else places


def _half_blocks(form: Form, role: Role, dtype: DType) -> Lanes:
    """An 8-bit result takes one half of the block that its source's block stands for."""
    if dtype.bits != 8:
        return each_lane(form, role, dtype)
    if _fills_repeats(form):
        return dense_lanes(dtype, min(form.repeats, MOST_FOLLOWED) * 2 * form.width)
    return elements_at(dtype, _half_block_places(form, role))


def _as_stored(form: Form, results: Array) -> Array:
    if form.types[0].bits != 8 or not _fills_repeats(form):
        return results
    stored = np.zeros(form.parts[0].lanes.size, results.dtype)
    stored[_half_block_places(form, form.row.roles[0])] = results
    return stored


def _cast_dequant(context: Context, codes: Array, table: Array | None = None) -> Array:
    form, dst = context.form, context.form.types[0]
    if dst is float16:
        return _dequantised(context, codes)
    words = np.array([max(form.options["word"], 0)], np.uint64)
    if table is not None:
        words = table[enabled_lanes(form.issued_extent, form.width)[1] % HALF_BLOCK]
    scales = (words & 0xFFFFE000).astype(np.uint32).view(np.float32)  # ten mantissa bits are kept
    offsets = ((words >> _OFFSET_SHIFT & 0x1FF).astype(np.int32) ^ 0x100) - 0x100
    for fault in _word_faults(form, words, offsets):
        context.core.report(fault.at(context.where))
    with np.errstate(all="ignore"):
        scaled = np.nan_to_num(np.rint(codes.view(np.int16).astype(np.float32) * scales))
    results = np.clip(np.clip(scaled, -256, 255) + offsets, *dst.limits)
    return _as_stored(form, results.astype(dst.numpy).view(dst.storage))


def _word_faults(form: Form, words: Array, offsets: Array) -> Iterator[Finding]:
    dst = form.types[0]
    if _TABLE not in form.given and form.options["word"] < 0:
        advice = "Set a scale, an offset and a sign mode first, or a table of them for its vector form."
        yield form.fault("scale-unset", "{instruction} to {dst} has no scale.", advice=advice, dst=dst)
    elif ((words >> _SIGN_SHIFT & 1) != (dst.kind == "int")).any():
        problem = "{instruction} writes {dst}, but its scale's sign mode asks for the other 8-bit type."
        yield form.fault("unsupported", problem, advice="Make it true for int8 and false for uint8.", dst=dst)
    if "offset-may-be-unsigned" in form.quirks and (offsets < 0).any():
        problem = "{instruction} has a negative offset. npusim follows the manual, but this chip's header reads its "
        yield form.fault("portability", problem + "9 bits as unsigned.")


def _truncate(context: Context, codes: Array) -> Array:
    dtype = context.form.dtype
    whole = round_to_integral(convert_codes(codes, dtype, float32), context.form.options["mode"])
    return convert_codes(whole, float32, dtype)


def _rounds_to_whole(form: Form, chip: Chip) -> Iterator[Finding]:
    if form.options["mode"] not in COMMON_MODES:
        problem = "{instruction} takes {modes}, but not {mode}."
        yield form.fault("unsupported", problem, modes=", ".join(COMMON_MODES), mode=form.options["mode"])


_TABLE = Role("table", shape=dense(lambda form: HALF_BLOCK), dtype="any", strided=False, optional=True, implicit=True)
_multiply = of_values(np.multiply)

ROWS: tuple[Row, ...] = (
    elementwise("add_relu_cast", "AddReluCast", MIXED, _then_cast(then_relu(of_values(np.add)))),
    elementwise("sub_relu_cast", "SubReluCast", MIXED, _then_cast(then_relu(of_values(np.subtract)))),
    elementwise("mul_cast", "MulCast", MIXED, _then_cast(_multiply)),
    *on_either_side(
        elementwise("muls_cast", "MulsCast", CONVERTING, _then_cast(_multiply, "round"), has_scalar=True, mask_forms=())
    ),
    elementwise(
        "add_deq_relu",
        "AddDeqRelu",
        (*MIXED, *map(_overwritten, MIXED[1:])),
        _add_deq_relu,
        cost=lambda form, chip: sequence_cost(form, chip, form.repeats),
    ),
    elementwise(
        "cast_deq",
        "CastDequant",
        (Role("dst", "write", _half_blocks, "own"), Role("src"), _TABLE),
        _cast_dequant,
        cpp_aliases=("CastDeq",),
        options=(
            Option("is_vec_deq", bool, True, template=True),
            Option("half_block", bool, True, template=True),
            Option("word", int, -1, implicit=True),
        ),
        unset=lambda form, source, *table: _as_stored(form, source | any(words.any() for words in table)),
        checks=(listed_types, type_among(_TABLE, "uint64")),
    ),
    elementwise(
        "truncate",
        "Truncate",
        UNARY,
        _truncate,
        options=(Option("mode", ROUND_MODE, "rint", "round_mode", template=True),),
        mask_forms=(),
        checks=(listed_types, _rounds_to_whole),
    ),
)
