"""Whether a chip has a scheme, and the nearest one that it does have."""

from dataclasses import replace

from npusim.chips import Chip, products_where
from npusim.chips.quantisers import TITLES
from npusim.isa.instruction import offered_by
from npusim.numerics import TYPES, DType, effective_mode
from npusim.numerics.formats import float4_e2m1, float16, float32, hifloat8
from npusim.operators.quantisers.scheme import Scheme

_BLOCK_TOPS = (15, 56, 224, 32768)


def modes_of(scheme: Scheme, chip: Chip | None = None) -> tuple[str, ...]:
    """The rounding modes that its operator takes, the default first."""
    dst = scheme.dst
    if chip and scheme.operator == "dynamic" and chip.quantisers["dynamic"].arithmetic == "half":
        return ("round",)
    if scheme.operator == "mx" and dst.bits == 4:
        return "rint", "round", "floor"
    if scheme.operator == "reciprocal" and dst.is_integer:
        return "rint", "floor", "ceil", "trunc"
    if scheme.operator == "reciprocal" and dst is hifloat8:
        return "round", "hybrid"
    return (effective_mode(None, float32, dst),)


def missing_part(chip: Chip, scheme: Scheme, src: DType) -> str | None:
    """What the chip lacks for a scheme, as a sentence, or None. A float32 source runs in a kernel of our own."""
    title = TITLES[scheme.operator]
    quantiser = chip.quantisers.get(scheme.operator)
    if quantiser is None:
        return f"{chip.name} has no {title}."
    name = f"{title} on {chip.name}"
    sources, targets = quantiser.sources.split(), quantiser.targets.split()
    if scheme.dst.name not in targets:
        return f"{name} gives {_either(targets)}, not {scheme.dst}."
    if src.name not in sources and (src is not float32 or scheme.operator == "anti"):
        return f"{name} takes {_either(sources)}, not {src}."
    if scheme.operator == "dynamic" and scheme.kind not in quantiser.scales.split():
        return f"{name} scales by {_either(quantiser.scales.split())}, not by {scheme.kind}."
    if scheme.operator == "block":
        rows, columns = quantiser.block_rows.split(), quantiser.block_columns.split()
        if str(scheme.size[0]) not in rows or str(scheme.size[1]) not in columns:
            return f"{name} takes blocks of {_either(rows)} by {_either(columns)}, not {scheme.scale}."
    modes = modes_of(scheme, chip)
    if scheme.mode not in (None, "none", *modes):
        return f"{title} to {scheme.dst} rounds by {_either(list(modes))}, not by {scheme.mode}."
    return _mx_limits(scheme) if scheme.operator == "mx" else _top_limits(scheme)


def _mx_limits(scheme: Scheme) -> str | None:
    (size,), top = scheme.size, scheme.dst_type_max
    if size % 32 or size > 1024:
        return f"DynamicMxQuant takes blocks of 32 to 1,024 elements in steps of 32, not of {size:,}."
    if scheme.algorithm == 1 and scheme.dst.bits != 8:
        return "DynamicMxQuant has algorithm 1 only for 8-bit floats."
    if scheme.algorithm == 2 and (scheme.dst is not float4_e2m1 or size != 32):
        return "DynamicMxQuant has algorithm 2 only for float4_e2m1 in blocks of 32."
    if top and (scheme.algorithm != 2 or not 6 <= top <= 12):
        return "DynamicMxQuant takes a dst_type_max from 6 to 12, and only with algorithm 2."
    return None


def _top_limits(scheme: Scheme) -> str | None:
    top, title = scheme.dst_type_max, TITLES[scheme.operator]
    if not top:
        return None
    if scheme.dst is not hifloat8 or scheme.kind == "static" or top > 32768:
        return f"{title} takes a dst_type_max only for a dynamic scale to hifloat8, and only up to 32,768."
    if scheme.operator == "block" and top not in _BLOCK_TOPS:
        return f"{title} takes a dst_type_max of {_either(list(map(str, _BLOCK_TOPS)))}."
    return None


def nearest_scheme(chip: Chip, scheme: Scheme, src: DType) -> Scheme | None:
    """The one that this chip has with the closest width, then the same type, then the same grain."""
    grains = [(scheme.kind, scheme.size)]
    if scheme.kind == "mx":
        grains += [("mx", (32,)), ("group", scheme.size)]
    elif scheme.kind == "block":
        grains += [("block", (128, 128)), ("block", (1, 128))]
    grains += [("row", ()), ("mx", (32,))]
    narrow = [dtype for dtype in TYPES.values() if dtype.bits <= 8]
    types = sorted(narrow, key=lambda dtype: (abs(dtype.bits - scheme.dst.bits), dtype is not scheme.dst))
    for dst in types:
        for kind, size in grains:
            other = Scheme(dst, kind, size)
            if other.operator == scheme.operator:
                other = replace(other, symmetric=scheme.symmetric)
            if not missing_part(chip, other, src):
                return other
    return None


def scheme_refusal(chip: Chip, scheme: Scheme, src: DType) -> str | None:
    """Why the chip cannot run a scheme, and the ways out. None if it can."""
    if (cause := missing_part(chip, scheme, src)) is None:
        return None
    products = products_where(lambda other: not missing_part(other, scheme, src))
    way_out = ""
    if src is not float16 and not missing_part(chip, scheme, float16):
        way_out = " Convert the input to float16 first."
        if not products:  # the scheme is common enough, and only the input is at fault
            return cause + way_out
    elif nearest := nearest_scheme(chip, scheme, src):
        way_out = f" The nearest scheme on {chip.name} is {nearest}."
    elif nearest := nearest_scheme(chip, scheme, float16):
        way_out = f" The nearest scheme on {chip.name} is {nearest}, from float16."
    return f"{cause} {offered_by(products)}{way_out}"


def _either(words: list[str]) -> str:
    *others, last = words or ["nothing"]
    return f"{', '.join(others)} or {last}" if others else last
