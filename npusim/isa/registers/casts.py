"""The Cast between registers. Nothing is packed: a narrow value lies in one slot of a lane of the wider type."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from npusim.chips import Chip
from npusim.errors import Finding
from npusim.isa.registers.operation import Batch, Kind, Operation, as_registers, enabled, lanes_of, words, zeroed
from npusim.numerics import MODES, Array, DType, convert_codes, decode, effective_mode, pack, unpack
from npusim.numerics.formats import bfloat16, float8_e8m0fnu, hifloat8

SLOTS = ("any", "0", "1", "2", "3")
SATURATIONS = ("unknown", "wrap", "saturate")
_E8M0_NAN, _BFLOAT16_NAN = 0xFF, 0x7FC0
_FRACTION_BITS = 7  # of bfloat16, whose exponent is a float8_e8m0


def slot_count(dst: DType, src: DType) -> int:
    return max(dst.bits, src.bits) // min(dst.bits, src.bits)


def slot_of(kind: Kind) -> int:
    return 0 if kind.modes[0] == "any" or slot_count(*kind.types) == 1 else int(kind.modes[0])


def _saturates(batch: Batch) -> bool:
    dst, src = batch.kind.types
    if dst.bits > src.bits and not src.is_float:
        return dst.is_integer  # so that a negative int16 gives 0 in uint32
    if (dst.is_float and dst.bits > src.bits) or batch.chip.cast_routine(src, dst) == "never-saturates":
        return False
    if batch.control.per_instruction:
        return batch.kind.modes[1] == "saturate"
    return batch.control.integers if dst.is_integer else batch.control.floats


def _converted(batch: Batch, codes: Array) -> Array:
    (dst, src), mode = batch.kind.types, batch.kind.modes[2]
    if dst is float8_e8m0fnu:
        return (codes >> _FRACTION_BITS).astype(np.uint8)
    if src is float8_e8m0fnu:
        powers = codes.astype(np.uint16) << _FRACTION_BITS
        return np.where(codes == _E8M0_NAN, _BFLOAT16_NAN, powers).astype(np.uint16)
    rounds = batch.chip.register_casts[src.name][dst.name] != "any"
    result = convert_codes(codes, src, dst, effective_mode(mode if rounds else "none", src, dst), _saturates(batch))
    if batch.control.keep_nan and dst.is_float and dst.bits == 8 and dst is not hifloat8:
        result[np.isnan(decode(codes, src))] = dst.nan_code
    return result


def _cast(batch: Batch, source: Array, masks: Array) -> Array:
    """A byte of two four-bit values goes with a 32-bit lane of two 16-bit ones."""
    (dst, src), slot, rows = batch.kind.types, slot_of(batch.kind), len(source)
    narrow = min(dst.sizeof(), src.sizeof())
    wide = narrow * slot_count(dst, src)
    if dst.bits > src.bits:
        codes = np.ascontiguousarray(lanes_of(source, narrow)[:, slot :: wide // narrow]).ravel()
        result = _converted(batch, unpack(codes, src, 2 * codes.size) if src.bits == 4 else codes)
        return zeroed(result.view(words(wide)).reshape(rows, -1), enabled(masks, wide, slot * narrow))
    result = _converted(batch, lanes_of(source, src.sizeof()).ravel())
    lanes = (pack(result, dst) if dst.bits == 4 else result).astype(words(wide), copy=False).reshape(rows, -1)
    return zeroed(lanes << 8 * narrow * slot if slot else lanes, enabled(masks, wide))


def _spoilt_source(batch: Batch, source: Array, masks: Array) -> Array:
    """What the software routines for float8_e8m0 leave in their source register."""
    slot, lanes = slot_of(batch.kind), lanes_of(source, 2)
    if batch.dtype is bfloat16:
        return zeroed(lanes >> _FRACTION_BITS & 0xFF, enabled(masks, 2))
    return as_registers(np.where(enabled(masks, 2, slot), lanes >> 8 * slot & 0xFF, 0).astype(np.uint16))


def _is_of_e8m0(kind: Kind) -> bool:
    return set(kind.types) == {bfloat16, float8_e8m0fnu} and slot_of(kind) < 2


def cast_faults(kind: Kind, chip: Chip) -> Iterator[Finding]:
    (dst, src), (slot, _, mode) = kind.types, kind.modes
    modes = chip.register_casts.get(src.name, {}).get(dst.name, "").split()
    facts: dict[str, Any] = {
        "src": src,
        "dst": dst,
        "mode": mode,
        "modes": ", ".join(modes),
        "slots": slot_count(dst, src),
    }
    if not modes:
        advice = "Use Truncate to round to whole numbers." if src is dst else "Cast through another type."
        yield Finding.of("unsupported", "No Cast between registers goes from {src} to {dst}.", advice=advice, **facts)
    elif modes != ["any"] and mode not in modes:
        yield Finding.of("unsupported", "Reg::Cast from {src} to {dst} takes {modes}, but not {mode}.", **facts)
    elif slot_count(dst, src) > 1 and slot != "any" and int(slot) >= slot_count(dst, src):
        problem = "Reg::Cast from {src} to {dst} has only {slots} layouts."
        yield Finding.of("unsupported", problem, advice="Use RegLayout::ZERO or ONE.", **facts)


_CHOICES = SLOTS, SATURATIONS, (*MODES, "unknown")
CAST = Operation("cast", "Cast", "rm>r", _cast, 2, _CHOICES, flow="lanes", is_gated=True)
OPERATIONS = (
    CAST,
    Operation(
        "cast_source", "Cast", "rm>r", _spoilt_source, 2, _CHOICES, fits=_is_of_e8m0, flow="lanes", is_gated=True
    ),
)
