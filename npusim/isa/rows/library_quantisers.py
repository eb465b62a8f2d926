"""The library's calls that quantise and dequantise. The steps follow the headers of asc-devkit@82b89a1.

Their data has `rows` by `columns` elements, of which `group_rows` by `group_columns` share a scale and an offset.
A group of 0 covers its whole axis. So per channel is (0, 1), per token (1, 0), and per group (1, N) or (N, 1). Where
the tensor `scales` or `offsets` is left out, the number `scale` or `offset` serves every element.
"""

from collections.abc import Iterator
from typing import Any

import numpy as np

from npusim.chips import Chip
from npusim.errors import Finding
from npusim.isa.instruction import elements_per_block
from npusim.isa.lanes import Lanes, dense_lanes
from npusim.isa.operands import round_up
from npusim.isa.routines import Value, not_in_place, routine_row, with_scratch
from npusim.isa.row import ROUND_MODE, Form, Option, Role
from npusim.isa.rows.elementwise import CONVERTING
from npusim.isa.shapes import dense, padded_rows
from npusim.numerics import DType, ceil_div
from npusim.numerics.formats import bfloat16, float16, float32, hifloat8, int8, int16, uint64
from npusim.numerics.modes import COMMON_MODES


def _quant(form: Form, src: Value, scales: Value | None = None, offsets: Value | None = None) -> Value:
    """Per tensor or per channel. Only a float8 result is computed in more than float16."""
    dst = form.types[0]
    working = float16 if dst in (int8, hifloat8) else float32

    def parameter(tensor: Value | None, name: str) -> Value:
        return src.constant(form.options[name]) if tensor is None else tensor

    x = src.shaped(-1, scales.data.size) if scales else src
    scaled = x.to(working) * parameter(scales, "scale").to(working) + parameter(offsets, "offset").to(working)
    return _narrowed(scaled, dst, "rint")


def _narrowed(x: Value, dst: DType, mode: str) -> Value:
    """A mode that the pair lacks falls back to its usual one."""
    if dst is hifloat8:
        return x.to(dst, "hybrid" if mode == "hybrid" and x.dtype is not bfloat16 else "round")
    mode = mode if mode in COMMON_MODES else "rint"
    if dst.bits == 4:
        return x.to(bfloat16).to(dst, mode)
    if dst is not int8:
        return x.to(float32).to(dst)
    return x.to(int8, mode) if x.dtype is float16 else x.to(float32).to(int16, mode).to(float16).to(int8)


def _channels(form: Form, role: Role, dtype: DType) -> Lanes:
    """Without a count, the rest of the tensor of scales."""
    scales = form.given[_CHANNEL_SCALES]
    return dense_lanes(dtype, form.options["channels"] or (scales.limit - scales.offset) // scales.dtype.sizeof())


def _channels_divide(form: Form, chip: Chip) -> Iterator[Finding]:
    channels = _channels(form, _CHANNEL_SCALES, form.dtype).size
    if "per-tensor-only" in form.quirks:
        yield form.fault("unsupported", "{instruction} on {chip} takes one scale, not a tensor.", chip=chip.name)
    if not channels or channels % 32 or form.parts[0].lanes.size % channels:
        problem = "{instruction} needs a multiple of 32 scales that divides its {count:,} elements, not {channels:,}."
        yield form.fault("unsupported", problem, count=form.parts[0].lanes.size, channels=channels)


def _size(form: Form) -> tuple[int, int]:
    return form.options["rows"], form.options["columns"]


def _group(form: Form) -> tuple[int, int]:
    rows, columns = _size(form)
    return max(form.options["group_rows"] or rows, 1), max(form.options["group_columns"] or columns, 1)


def _groups(form: Form) -> tuple[int, int]:
    """How many there are, down and across."""
    (rows, columns), (group_rows, group_columns) = _size(form), _group(form)
    return ceil_div(rows, group_rows), ceil_div(columns, group_columns)


def _for_each_element(form: Form, src: Value, tensor: Value | None, name: str, working: DType) -> Value:
    if tensor is None:
        return src.constant(form.options[name], working)
    if tensor.dtype is uint64:  # its low half holds a float32
        tensor = Value(tensor.run, float32, tensor.data.astype(np.uint32) if tensor.run.context else tensor.data)
    (rows, columns), (group_rows, group_columns) = _size(form), _group(form)
    groups = tensor.to(working).shaped(*_groups(form))
    if group_columns > 1:
        groups = groups.in_blocks()
    return groups[np.arange(rows)[:, None] // group_rows, np.arange(columns) // group_columns]


def _quantize(form: Form, src: Value, scales: Value | None = None, offsets: Value | None = None) -> Value:
    dst = form.types[0]
    is_float8 = dst.is_float and dst.bits == 8 and dst is not hifloat8
    working = scales.dtype if scales and form.options["in_scale_type"] and not is_float8 else float32
    x = src.shaped(*_size(form)).to(working) * _for_each_element(form, src, scales, "scale", working)
    if dst.bits > 4 and (offsets or form.options["offset"]):
        x += _for_each_element(form, src, offsets, "offset", working)
    return _narrowed(x, dst, form.options["mode"])


def _dequant(form: Form, src: Value, scales: Value | None = None) -> Value:
    x = src.shaped(*_size(form)).to(float32, "round" if "ties-away" in form.quirks else "rint")
    return (x * _for_each_element(form, src, scales, "scale", float32)).to(form.types[0])


def _anti_quant(form: Form, src: Value, scales: Value | None = None, offsets: Value | None = None) -> Value:
    dst = form.types[0]
    is_float8 = src.dtype.is_float and src.dtype.bits == 8
    working = float16 if dst is float16 and not is_float8 and (not scales or scales.dtype is dst) else float32

    def parameter(tensor: Value | None, name: str) -> Value:
        return _for_each_element(form, src, tensor, name, working if tensor else dst).to(working)

    x = src.shaped(*_size(form)).to(working)
    if offsets or form.options["offset"]:
        x += parameter(offsets, "offset")
    return (x * parameter(scales, "scale")).to(dst)


def _rows_in_blocks(form: Form, role: Role, dtype: DType) -> Lanes:
    """AscendDequant takes the first `columns` of rows that are `pitch` long, and pads its own to whole blocks."""
    rows, columns = _size(form)
    pitch = form.options["pitch"] or columns
    return padded_rows(
        dtype, rows, columns, round_up(pitch, elements_per_block(dtype)) if role.name == "dst" else pitch
    )


def _parameters(name: str) -> Role:
    count = dense(lambda form: _groups(form)[0] * _groups(form)[1])
    return Role(name, shape=count, dtype="any", strided=False, optional=True)


_CHANNEL_SCALES = Role("scales", shape=_channels, strided=False)
_CHANNELS = Option("channels", int, 0, parameter="scale_count")
_WHOLE = dense(lambda form: _size(form)[0] * _size(form)[1])
_MATRICES = (Role("dst", "write", _WHOLE, "own"), Role("src", shape=_WHOLE), _parameters("scales"))
_GROUPED = (
    Option("rows", int),
    Option("columns", int),
    Option("group_rows", int, 0),
    Option("group_columns", int, 0),
    Option("scale", float, 1.0),
)
_OFFSET = Option("offset", float, 0.0)
_BY_CHANNEL: dict[str, Any] = {"title": "quant", "key": "adv_quant", "checks": (_channels_divide,)}

ROWS = (
    routine_row(
        "quant",
        "AscendQuant",
        CONVERTING,
        _quant,
        options=(Option("scale", float), Option("offset", float)),
        signatures=with_scratch("dst src", "scale offset count", "scale offset"),
    ),
    routine_row(
        "quant_channels",
        "AscendQuant",
        (*CONVERTING, _CHANNEL_SCALES),
        _quant,
        options=(Option("offset", float), _CHANNELS),
        signatures=with_scratch("dst src", "scales offset scale_count count", "scales offset"),
        **_BY_CHANNEL,
    ),
    routine_row(
        "quant_channels_offsets",
        "AscendQuant",
        (*CONVERTING, _CHANNEL_SCALES, Role("offsets", shape=_channels, strided=False)),
        _quant,
        options=(_CHANNELS, Option("offset_count", int, 0)),
        signatures=with_scratch("dst src", "scales offsets scale_count offset_count count", "scales offsets"),
        **_BY_CHANNEL,
    ),
    # Quantize, and with `in_scale_type` AscendQuant per token or per group.
    routine_row(
        "quantize",
        "",
        (*_MATRICES, _parameters("offsets")),
        _quantize,
        options=(
            *_GROUPED,
            _OFFSET,
            Option("mode", ROUND_MODE, "rint"),
            Option("in_scale_type", bool, False),
        ),
    ),
    # AscendDequant and Dequantize.
    routine_row(
        "dequant",
        "",
        (Role("dst", "write", _rows_in_blocks, "own"), Role("src", shape=_rows_in_blocks), _MATRICES[2]),
        _dequant,
        (not_in_place,),
        options=(*_GROUPED, Option("pitch", int, 0)),
    ),
    # AscendAntiQuant and AntiQuantize.
    routine_row(
        "anti_quant",
        "",
        (*_MATRICES, _parameters("offsets")),
        _anti_quant,
        (not_in_place,),
        options=(*_GROUPED, _OFFSET),
    ),
)
