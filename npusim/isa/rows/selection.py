"""Select, which takes each element from one of two sources as a bit says, and GatherMask, which packs some."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from npusim.chips import BLOCK_BYTES, Chip
from npusim.errors import Finding
from npusim.isa.costs import sequence_cost, streaming_cost
from npusim.isa.lanes import BitLanes, Lanes, Stride, dense_lanes, enabled_lanes
from npusim.isa.legality import listed_types, type_among
from npusim.isa.row import Choice, Context, Cost, Form, Option, Role, Row
from npusim.isa.rows.comparisons import CMP_MASK, register_bytes
from npusim.isa.rows.elementwise import BINARY, DST, SCALAR_OPERAND, on_either_side
from npusim.numerics import Array, DType, ceil_div

KEPT = "kept"  # the special register that counts what the latest GatherMask kept
BY_REGISTER, WITH_SCALAR, WITH_TENSOR = MODES = "vsel_cmpmask_spr", "vsel_tensor_scalar_mode", "vsel_tensor_tensor_mode"
# GatherMask's built-in patterns: of every so many elements, the one that is kept.
_PATTERNS = {1: (2, 0), 2: (2, 1), 3: (4, 0), 4: (4, 1), 5: (4, 2), 6: (4, 3), 7: (1, 0)}


def _bits_at(places: Array) -> Lanes:
    return BitLanes(int(places.max(initial=-1)) + 1, places)


def _selector(form: Form, role: Role, dtype: DType) -> Lanes:
    """In the first mode every repeat uses the same bits."""
    repeat, lane = enabled_lanes(form.issued_extent, form.width)
    return _bits_at(lane if form.options.get("mode") == BY_REGISTER else repeat * form.width + lane)


def _select(context: Context, bits: Array, chosen: Array, otherwise: Array) -> Array:
    return np.where(bits, chosen, otherwise)


def _selected_unset(form: Form, bits_unset: Array, *others: Array) -> Array:
    *sources, bits = others
    if len(sources) == 1:
        is_reversed = form.row.leading[2:3] == ("scalar",)
        sources.insert(0 if is_reversed else 1, np.zeros(1, bool))
    elif form.options.get("scalar_operand") == 0:
        sources.reverse()
    return bits_unset | np.where(bits, *sources)


def _select_by_register(context: Context, chosen: Array, otherwise: Array) -> Array:
    form, bits = context.form, np.unpackbits(register_bytes(context.core), bitorder="little")
    return np.where(bits[enabled_lanes(form.issued_extent, form.width)[1][: chosen.size]], chosen, otherwise)


def _select_register_scalar(context: Context, bits: Array, chosen: Array) -> Array:
    return np.where(bits, chosen, register_bytes(context.core).view(context.form.dtype.storage)[:1])


def _takes_mode(form: Form, chip: Chip) -> Iterator[Finding]:
    mode = form.options.get("mode", WITH_SCALAR)
    if "first-mode-only" in form.quirks and mode != BY_REGISTER:
        problem = "{instruction} on {chip} has only the mode VSEL_CMPMASK_SPR."
        yield form.fault("unsupported", problem, chip=chip.name)
    has_scalar = BINARY[2] not in form.given
    if not has_scalar and (mode == WITH_SCALAR or form.options.get("scalar_operand") == 0):
        problem = "{instruction} of two whole tensors takes neither a scalar nor the mode VSEL_TENSOR_SCALAR_MODE."
        yield form.fault("unsupported", problem)
    if has_scalar and mode != WITH_SCALAR:
        problem = "{instruction} of a tensor and a scalar needs the mode VSEL_TENSOR_SCALAR_MODE, not {mode}."
        yield form.fault("unsupported", problem, mode=mode.upper())


def _selecting(name: str, *roles: Role, **others: Any) -> Row:
    usual: dict[str, Any] = {"function": _select, "unset": _selected_unset, "options": (_MODE,)}
    return Row(
        name=name,
        asc="select",
        cpp="Select",
        title="select",
        key="select",
        roles=roles,
        repeat_params="BinaryRepeatParams",
        checks=(listed_types, _takes_mode, type_among(_SELECTOR, "uint8", "uint16", "uint32", "uint64")),
        cost=streaming_cost,
        **usual | others,
    )


def pattern_bits(form: Form, role: Role, dtype: DType) -> Lanes:
    """Each repeat starts at a block of its own."""
    repeat, lane = enabled_lanes(form.issued_extent, form.width)
    return _bits_at(repeat * max(form.options["pattern_stride"], 0) * BLOCK_BYTES * 8 + lane)


def _built_in_bits(form: Form) -> Array:
    period, kept = _PATTERNS.get(form.options["pattern"], (1, 0))
    bits: Array = enabled_lanes(form.issued_extent, form.width)[1] % period == kept
    return bits


def _packed(form: Form, role: Role, dtype: DType) -> Lanes:
    """With a tensor of bits, the room that was set aside, or else room for every element."""
    if "pattern" in form.options:
        return dense_lanes(dtype, int(_built_in_bits(form).sum()))
    room = form.options["room"]
    return dense_lanes(dtype, enabled_lanes(form.issued_extent, form.width)[1].size if room < 0 else room)


def _kept(form: Form, values: Array, bits: Array, filler: int) -> Array:
    packed = np.full(form.parts[0].lanes.size, filler, values.dtype)
    kept = values[bits != 0][: packed.size]
    packed[: kept.size] = kept
    return packed


def _gather_mask(context: Context, codes: Array, bits: Array | None = None) -> Array:
    form, core, where = context
    bits = _built_in_bits(form) if bits is None else bits
    kept = core.special[KEPT] = np.count_nonzero(bits)
    if kept > (room := form.parts[0].lanes.size):
        problem = "{instruction} keeps {kept:,} elements, but has room for {room:,}."
        core.report(form.fault("out-of-bounds", problem, advice="Leave out `room=`.", kept=kept, room=room).at(where))
    return _kept(form, codes, bits, 0)


def _takes_pattern(form: Form, chip: Chip) -> Iterator[Finding]:
    last = 6 if "no-seventh-pattern" in form.quirks else 7
    if not 1 <= form.options.get("pattern", 1) <= last:
        problem = "{instruction} on {chip} has the built-in patterns 1 to {last}, not {pattern}."
        yield form.fault("unsupported", problem, chip=chip.name, last=last, pattern=form.options["pattern"])
    yield from type_among(PATTERN, f"uint{form.dtype.bits}")(form, chip)


def _packing_cost(form: Form, chip: Chip) -> Cost:
    return sequence_cost(form, chip, form.repeats * ceil_div(form.dtype.nbytes(form.width), 8 * BLOCK_BYTES))


def _packing(name: str, *roles: Role, **others: Any) -> Row:
    return Row(
        name=name,
        title="gather_mask",
        signatures=("dst src pattern reduce_mode mask src_blk_stride repeat_times src_rep_stride pattern_stride",),
        key="gather_mask",
        roles=(Role("dst", "write", _packed, strided=False), Role("src"), *roles),
        has_count=False,
        mask_forms=(("mask", "repeat_times", "src_blk_stride", "src_rep_stride"),),
        counts_each_repeat=True,
        most_stride=Stride(255, 65535),
        most_repeats=65535,
        sets=KEPT,
        function=_gather_mask,
        checks=(listed_types, _takes_pattern),
        cost=_packing_cost,
        **others,
    )


_MODE = Option("mode", Choice(MODES, "SELMODE"), parameter="sel_mode")
_SELECTOR = Role("selector", shape=_selector, dtype="any", strided=False, parameter="sel_mask", steers=True)
_PRESET: dict[str, Any] = {"has_count": False, "mask_forms": (("repeat_times", "repeat_params"),), "uses": CMP_MASK}
PATTERN = Role("pattern", shape=pattern_bits, dtype="any", strided=False, steers=True)

ROWS = (
    # A call with two tensors comes here. In the mode for a scalar, it goes on to `select_scalar_element`.
    _selecting("select", DST, _SELECTOR, *BINARY[1:], options=(_MODE, SCALAR_OPERAND)),
    *on_either_side(_selecting("select_scalar", DST, _SELECTOR, BINARY[1], has_scalar=True)),
    # The forms that take their bits or their scalar from the CMPMASK register.
    _selecting(
        "select_by_register",
        *BINARY,
        options=(_MODE._replace(default=BY_REGISTER, template=True),),
        function=_select_by_register,
        unset=lambda form, chosen, otherwise: chosen & otherwise,
        is_positional=True,
        **_PRESET,
    ),
    _selecting(
        "select_register_scalar", DST, _SELECTOR, BINARY[1], options=(), function=_select_register_scalar, **_PRESET
    ),
    _packing(
        "gather_mask",
        PATTERN,
        options=(Option("pattern_stride", int, 0), Option("room", int, -1)),
        unset=lambda form, source, bits_unset, bits: _kept(form, source | bits_unset, bits, True),
    ),
    _packing(
        "gather_pattern",
        options=(Option("pattern", int),),
        unset=lambda form, source: _kept(form, source, _built_in_bits(form), True),
    ),
)
