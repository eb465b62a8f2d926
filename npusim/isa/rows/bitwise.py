"""Logic and shifts."""

from collections.abc import Iterator

import numpy as np

from npusim.chips import Chip
from npusim.errors import Finding
from npusim.isa.legality import listed_types, only_with
from npusim.isa.row import Context, Form, Option, Role, Row
from npusim.isa.rows.elementwise import BINARY, UNARY, Function, elementwise, on_either_side
from npusim.numerics import Array, decode

_DISTANCES = Role("distances", dtype="any")


def _distances(context: Context, codes: Array) -> Array:
    """Their codes, which are unsigned, so that a negative distance is a huge one."""
    form, core, where = context
    if "any-distance" not in form.quirks and codes.max() > form.dtype.bits:
        problem = "{instruction} on {chip} shifts {dtype} by 0 to {most} bits, not by {distance}."
        facts = {"chip": core.chip.name, "dtype": form.dtype, "most": form.dtype.bits}
        core.report(form.fault("unsupported", problem, distance=decode(codes, form.dtype)[0], **facts).at(where))
    return np.minimum(codes, form.dtype.bits)


def _shift_left(context: Context, codes: Array, distances: Array) -> Array:
    form, core, where = context
    shifted: Array = codes << _distances(context, distances)
    if form.dtype.kind == "int" and ((shifted ^ codes) >> form.dtype.bits - 1).any():
        problem = "{instruction} changes the sign of some {dtype} elements. The manual says that the sign bit stays, "
        problem += "but published kernels rely on a plain shift, which npusim does."
        advice = "Shift an unsigned type to be sure."
        core.report(form.fault("portability", problem, advice=advice, dtype=form.dtype).at(where))
    return shifted


def _shift_right(context: Context, codes: Array, distances: Array) -> Array:
    form = context.form
    values, by = decode(codes, form.dtype), _distances(context, distances).view(form.dtype.numpy)
    shifted = values >> by
    if form.options.get("round") and form.dtype.kind == "int" and "can-round" in form.quirks and by[0]:
        shifted += (values >> by - 1) & 1
    return shifted.view(form.dtype.storage)


def _signed_distances(form: Form, chip: Chip) -> Iterator[Finding]:
    if (given := form.given[_DISTANCES].dtype).name != (wanted := f"int{form.dtype.bits}"):
        problem = "{instruction} of {dtype} takes its distances as {wanted}, not as {given}."
        yield form.fault("unsupported", problem, dtype=form.dtype, wanted=wanted, given=given)


def _by_tensor(name: str, cpp: str, function: Function) -> Row:
    checks = listed_types, only_with("any-distance", "a tensor of distances"), _signed_distances
    roles = *UNARY, _DISTANCES
    return elementwise(
        f"{name}_each", cpp, roles, function, asc=name, title=name, key=name, mask_forms=(), checks=checks
    )


def _and(context: Context, left: Array, right: Array) -> Array:
    return left & right


def _or(context: Context, left: Array, right: Array) -> Array:
    return left | right


ROWS = (
    elementwise("bitwise_not", "Not", UNARY, lambda context, codes: ~codes),
    elementwise("bitwise_and", "And", BINARY, _and, accumulates=True),
    elementwise("bitwise_or", "Or", BINARY, _or, accumulates=True),
    *on_either_side(elementwise("ands", "Ands", UNARY, _and, has_scalar=True)),
    *on_either_side(elementwise("ors", "Ors", UNARY, _or, has_scalar=True)),
    elementwise("shift_left", "ShiftLeft", UNARY, _shift_left, has_scalar=True),
    elementwise(
        "shift_right",
        "ShiftRight",
        UNARY,
        _shift_right,
        has_scalar=True,
        options=(Option("round", bool, False, parameter="round_en"),),
    ),
    _by_tensor("shift_left", "ShiftLeft", _shift_left),
    _by_tensor("shift_right", "ShiftRight", _shift_right),
)
