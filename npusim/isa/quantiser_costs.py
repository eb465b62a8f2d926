"""What the quantisers' three stages cost: the instructions that the vendor's kernels issue for each.

A core with vector registers runs a stage as a loop, and pays for each register of 64 elements. The others make a pass
over the tile for each instruction. Kernels of the style `row` start every pass again for each row.
"""

from npusim.chips import Chip
from npusim.isa.casts import conversion_cost
from npusim.isa.row import Cost, Form
from npusim.numerics import DType, ceil_div
from npusim.numerics.formats import bfloat16, float16, float32, int16

_LANES = 64
_MX_STEP = 256  # elements in an iteration of the MX loops
# Instructions in such an iteration, by the source type, as read from hicann/ops-nn@e5c3fa9.
_MX_EXTREMA = {bfloat16: 4, float16: 12, float32: 12}
_MX_TO_FLOAT8 = {bfloat16: 13, float16: 16, float32: 14}
_MX_TO_FLOAT4 = {bfloat16: 5, float16: 100, float32: 100}
_MX_SCALES = {"mx_0": 6, "mx_1": 26, "mx_2": 6}  # for 64 blocks
_SCALES = 6  # the other rules' instructions, one of which divides


def _plain(chip: Chip) -> float:
    """One register or repeat of an instruction that neither converts nor divides."""
    return chip.repeat_cycles["apply_scales"].value


def _casts(chip: Chip, src: DType, dst: DType) -> list[float]:
    """A repeat of each Cast between float32 and another type, for 64 elements."""
    if src is dst:
        return []
    if dst.is_integer and dst.bits <= 8:
        narrowing = conversion_cost(chip, float16, dst).cycles
        between = conversion_cost(chip, int16, float16).cycles
        share = 1 if chip.vector_registers else 0.5  # in UB, a repeat holds 128 of these; a register holds 64
        return [conversion_cost(chip, float32, int16).cycles, between * share, narrowing * share]
    if src.is_integer:
        return [conversion_cost(chip, src, float16).cycles, conversion_cost(chip, float16, dst).cycles]
    return [conversion_cost(chip, src, dst).cycles]


def _counts(form: Form) -> tuple[int, int]:
    """The rows of a tile, and the registers that they take."""
    assert isinstance(form.extent, int)
    columns = form.options["columns"]
    rows = form.extent // columns
    if form.options["style"] == "tile":
        return rows, ceil_div(form.extent, _LANES)
    return rows, rows * ceil_div(columns, _LANES)


def _passes(form: Form, chip: Chip, arithmetic: list[float], casts: list[float]) -> float:
    rows, registers = _counts(form)
    streaming = registers * (sum(arithmetic) + sum(casts))
    if chip.vector_registers:
        return chip.vector_startup_cycles + streaming
    startups = len(arithmetic) * chip.vector_startup_cycles + len(casts) * chip.cast_startup_cycles
    return streaming + startups * (rows if form.options["style"] == "row" else 1)


def _mx_loop(form: Form, chip: Chip, instructions: dict[DType, int]) -> Cost:
    assert isinstance(form.extent, int)
    count = ceil_div(form.extent, _MX_STEP) * instructions.get(form.dtype, max(instructions.values()))
    return Cost(chip.vector_startup_cycles + count * chip.repeat_cycles["mx_loop"].value, True)


def _has(form: Form, name: str) -> bool:
    return any(role.name == name for role in form.given)


def extrema_cost(form: Form, chip: Chip, blocks: int) -> Cost:
    """Widen, smooth, then Abs and Max or else Max and Min; then a reduction for each block."""
    if form.options["style"] == "mx":
        return _mx_loop(form, chip, _MX_EXTREMA)
    arithmetic, casts = [_plain(chip), _plain(chip)], _casts(chip, form.dtype, float32)
    if _has(form, "smooth"):
        arithmetic += [_plain(chip), _plain(chip)]  # widened or broadcast, then multiplied
    cycles = _passes(form, chip, arithmetic, casts)
    if form.options["block_columns"] == 1:  # each lane keeps its own
        return Cost(cycles, True)
    each_block = chip.repeat_cycles["block_extrema"].value
    if not chip.vector_registers and form.options["block_columns"] == 0:
        each_block += chip.vector_startup_cycles  # a row is folded into 64 lanes by a call of its own
    return Cost(cycles + blocks * each_block * (2 if form.options["signed"] else 1), True)


def scales_cost(form: Form, chip: Chip) -> Cost:
    assert isinstance(form.extent, int)
    repeats, rule = ceil_div(form.extent, _LANES), form.options["rule"]
    if rule in _MX_SCALES:
        return Cost(chip.vector_startup_cycles + repeats * _MX_SCALES[rule] * chip.repeat_cycles["mx_loop"].value, True)
    each_repeat = (_SCALES - 1) * chip.repeat_cycles["block_scales"].value + chip.repeat_cycles["div"].of(float32)
    startups = 1 if chip.vector_registers else _SCALES
    return Cost(startups * chip.vector_startup_cycles + repeats * each_repeat, True)


def applying_cost(form: Form, chip: Chip) -> Cost:
    """Widen, multiply or divide, add any offset, and cast."""
    dst, src = form.types
    if form.options["style"] == "mx":
        return _mx_loop(form, chip, _MX_TO_FLOAT4 if dst.bits == 4 else _MX_TO_FLOAT8)
    divides = form.options["arithmetic"] in ("divide", "exact_divide")
    arithmetic = [chip.repeat_cycles["div"].of(float32) if divides else _plain(chip)]
    if _has(form, "offset"):
        arithmetic.append(_plain(chip))
    if _has(form, "smooth") and chip.vector_registers:  # elsewhere the smoothed tile is still in UB
        arithmetic += [_plain(chip), _plain(chip)]
    if form.options["style"] == "tile" and not chip.vector_registers:
        arithmetic.append(_plain(chip))  # the factors are broadcast over the tile
    return Cost(_passes(form, chip, arithmetic, _casts(chip, src, float32) + _casts(chip, float32, dst)), True)
