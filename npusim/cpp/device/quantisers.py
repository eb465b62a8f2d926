"""Adapters of the library's quantisers."""

from typing import Any

from npusim.cpp.device.adapting import Adapted, adapts, take_scratch, template_values
from npusim.cpp.device.tensors import Local
from npusim.isa.instruction import elements_per_block

_PER_TENSOR, _PER_CHANNEL, _PER_TOKEN, _PER_GROUP = range(4)


def _is_configuration(template: Any) -> bool:
    return type(template) is list and template[:1] == ["quantising"]


def _parameters(**values: Any) -> dict[str, Any]:
    """A row has one parameter for a number, and its plural for a tensor."""
    return {f"{name}s" if type(value) is Local else name: value for name, value in values.items()}


def _by_policy(name: str, templates: list[Any], arguments: list[Any]) -> Adapted:
    """The forms of the 950, whose configuration says which elements share a scale."""
    _, policy, has_offset, axis, mode = next(filter(_is_configuration, templates))
    policy = templates[-1] if policy < 0 else policy
    quantises = name in ("Quantize", "AscendQuant")
    scratch = take_scratch(arguments, 2 if quantises else -2)
    dst, src, scale, *offset, (rows, columns, *rest) = arguments
    group = rest[-1] if rest else 0
    groups = {
        _PER_TENSOR: (0, 0),
        _PER_CHANNEL: (0, 1),
        _PER_TOKEN: (1, 0),
        _PER_GROUP: (1, group) if axis else (group, 1),
    }
    given = {"dst": dst, "src": src, "shared_tmp_buffer": scratch, "rows": rows, "columns": columns}
    given |= zip(("group_rows", "group_columns"), groups[policy], strict=True)
    given |= _parameters(scale=scale, offset=offset[0] if has_offset and offset else None)
    if quantises:
        return "adv_quantize", given | {"mode": mode, "in_scale_type": name == "AscendQuant"}
    return "adv_anti_quant" if "Anti" in name else "adv_dequant", given


adapts("Quantize", "Dequantize", "AntiQuantize")(_by_policy)


def _has_policy(templates: list[Any]) -> bool:
    return len(templates) > 4 and _is_configuration(templates[-2])


@adapts("AscendQuant")
def _quant(name: str, templates: list[Any], arguments: list[Any]) -> Adapted:
    if _has_policy(templates):
        return _by_policy(name, templates, arguments)
    rest = list(arguments)
    scratch = take_scratch(rest, 2)
    dst, src, scales, offset, *counts = rest
    if type(scales) is not Local:
        return None
    given = {"dst": dst, "src": src, "shared_tmp_buffer": scratch, "scales": scales}
    given |= {"scale_count": counts[0], "count": counts[-1]} if counts else {"scale_count": scales.size}
    row = "adv_quant_channels_offsets" if type(offset) is Local else "adv_quant_channels"
    return row, given | _parameters(offset=offset)


@adapts("AscendDequant")
def _dequant(name: str, templates: list[Any], arguments: list[Any]) -> Adapted:
    if _has_policy(templates):
        return _by_policy(name, templates, arguments)
    scratch = take_scratch(arguments, 3)
    dst, src, scale, *extent = arguments
    if extent and type(extent[0]) is list:
        rows, pitch, columns = extent[0]
        fills_blocks = columns % elements_per_block(dst.operand.dtype) == 0
        if rows == 1 and columns and pitch % columns == 0 and fills_blocks and not any(template_values(templates)):
            rows, pitch = pitch // columns, columns
    else:
        columns = pitch = extent[0] if extent else scale.size
        rows = max(src.size // max(columns, 1), 1)
    given = {"dst": dst, "src": src, "shared_tmp_buffer": scratch, "rows": rows, "columns": columns, "pitch": pitch}
    return "adv_dequant", given | _parameters(scale=scale) | {"group_rows": 0, "group_columns": 1}


@adapts("AscendAntiQuant")
def _anti_quant(name: str, templates: list[Any], arguments: list[Any]) -> Adapted:
    if _has_policy(templates):
        return _by_policy(name, templates, arguments)
    shapes = arguments.pop() if type(arguments[-1]) is list else []
    scratch = take_scratch(arguments, -2)
    dst, src, *offset, scale, depth = arguments
    width, is_transposed = src.size // depth, any(template_values(templates))
    scale_count = shapes[2] * shapes[3] if any(shapes) else scale.size if type(scale) is Local else width
    group = depth // max(scale_count // width, 1)
    sizes = (width, depth, 1, group) if is_transposed else (depth, width, group, 1)
    given = dict(zip(("rows", "columns", "group_rows", "group_columns"), sizes, strict=True))
    given |= {"dst": dst, "src": src, "shared_tmp_buffer": scratch}
    return "adv_anti_quant", given | _parameters(scale=scale, offset=offset[0] if offset else None)
