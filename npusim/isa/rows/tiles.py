"""The tile library's routines, which asc2 uses. Their lowering is not public, so each is one row at an assumed cost.

A routine needs no instruction for its type. Its name is `tile_` and its mnemonic.
"""

import math
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from npusim.chips import Chip
from npusim.errors import Finding
from npusim.isa.costs import sequence_cost, streaming_cost
from npusim.isa.legality import listed_types
from npusim.isa.row import Check, Choice, Context, Cost, Form, Option, Role, Row
from npusim.isa.rows import elementwise
from npusim.isa.rows.elementwise import BINARY, UNARY, of_values
from npusim.isa.rows.partial_reductions import saturates
from npusim.isa.shapes import bit_mask, dense
from npusim.numerics import Array, ceil_div
from npusim.numerics.arithmetic import RELATIONS, compare, tree_reduce


def _kinds(*kinds: str) -> Check:
    """It takes any one type of these kinds, and the others that the chip lists."""

    def check(form: Form, chip: Chip) -> Iterator[Finding]:
        if len(set(form.types)) > 1 or form.dtype.kind not in kinds:
            yield from listed_types(form, chip)

    return check


def _listed_or_emulated_cost(form: Form, chip: Chip) -> Cost:
    if chip.computes(form.row.key, form.dtype):
        return streaming_cost(form, chip)
    return Cost(chip.emulated_startup_cycles + form.repeats * chip.emulated_repeat_cycles, True)


def _emulating(name: str, **changes: Any) -> Row:
    """An instruction of the chip's, for the types that the chip lacks too."""
    (row,) = (row for row in elementwise.ROWS if row.name == name)
    usual: dict[str, Any] = {"checks": (_kinds("float", "int"),), "cost": _listed_or_emulated_cost}
    return replace(row, name=f"tile_{name}", asc="", cpp="", library=True, **usual | changes)


def _elementwise(mnemonic: str, roles: tuple[Role, ...], kind: str, function: Callable[..., Array]) -> Row:
    return Row(
        name=f"tile_{mnemonic}",
        mnemonic=mnemonic,
        library=True,
        roles=roles,
        function=of_values(function),
        checks=(_kinds(kind),),
        cost=streaming_cost,
    )


def _sizes(form: Form) -> tuple[int, ...]:
    """The largest operand's shape: its count, or (outer, length, inner) for a routine that works along an axis."""
    if form.row.has_count:
        assert isinstance(form.extent, int)
        return (form.extent,)
    return form.options["outer"], form.options["length"], form.options["inner"]


def _real_and_not_empty(form: Form, chip: Chip) -> Iterator[Finding]:
    if len(set(form.types)) > 1 or form.dtype.bits < 8 or form.dtype.part:
        yield form.fault("unsupported", "{instruction} needs one real type of 8 bits or more.", advice="Cast first.")
    if min(_sizes(form)) < 1:
        yield form.fault("unsupported", "{instruction} takes sizes of 1 or more.")


def _dense_routine(mnemonic: str, *roles: Role, **others: Any) -> Row:
    return Row(
        name=f"tile_{mnemonic}",
        mnemonic=mnemonic,
        title=mnemonic.capitalize(),
        roles=roles,
        mask_forms=(),
        is_sequence=True,
        checks=(_real_and_not_empty,),
        cost=lambda form, chip: sequence_cost(form, chip, ceil_div(math.prod(_sizes(form)), form.width)),
        **others,
    )


def _compare(context: Context, left: Array, right: Array, *unused_scalar: Array) -> Array:
    """`right` is the operand `other`, or the scalar if that is left out."""
    form, core, where = context
    result = compare(form.options["relation"], form.dtype, left, right)
    if form.options["relation"] == "ne" and "nan-is-never-unequal" in core.chip.quirks_of("compare"):
        ordered = compare("lt", form.dtype, left, right) | compare("gt", form.dtype, left, right)
        if (result != ordered).any():
            problem = "npusim finds NaN unequal to every number, but on {chip} each comparison with NaN is false."
            advice = "Test for equality, and swap the two choices."
            core.report(form.fault("portability", problem, advice=advice, chip=core.chip.name).at(where))
    return result


def _reduce(context: Context, codes: Array) -> Array:
    """Reduces the middle axis as a tree that rounds at each level."""
    form = context.form
    return tree_reduce(form.options["op"], form.dtype, codes.reshape(_sizes(form)), saturates(context))


def _stretched(form: Form, values: Array) -> Array:
    outer, length, inner = _sizes(form)
    return np.repeat(values.reshape(outer, 1, inner), length, axis=1).ravel()


def _covered(form: Form) -> Array:
    columns = np.arange(_sizes(form)[0]) % max(form.options["length"], 1)
    covered: Array = (columns < form.options["first"]) | np.isin(columns, form.options["others"])
    return covered


_WHOLE = dense(lambda form: math.prod(_sizes(form)))
_WITHOUT_AXIS = dense(lambda form: form.options["outer"] * form.options["inner"])
_AXIS = (Option("length", int), Option("outer", int, 1), Option("inner", int, 1))

ROWS = (
    *map(_emulating, ("add", "sub", "mul", "div", "max", "min", "adds", "muls", "maxs", "mins", "abs", "sqrt")),
    _emulating("duplicate", checks=(), cost=streaming_cost),
    _elementwise("rsqrt", UNARY, "float", lambda values: 1 / np.sqrt(values)),
    _elementwise("exp", UNARY, "float", np.exp),
    _elementwise("log", UNARY, "float", np.log),
    _elementwise("floor", UNARY, "float", np.floor),
    _elementwise("ceil", UNARY, "float", np.ceil),
    _elementwise("bit_not", UNARY, "int", np.invert),
    _elementwise("bit_and", BINARY, "int", np.bitwise_and),
    _elementwise("bit_or", BINARY, "int", np.bitwise_or),
    _elementwise("bit_xor", BINARY, "int", np.bitwise_xor),
    _elementwise("shift_left", BINARY, "int", np.left_shift),
    _elementwise("shift_right", BINARY, "int", np.right_shift),
    _dense_routine(
        "compare",
        Role("dst", "write", bit_mask, dtype="any"),
        Role("src", shape=_WHOLE),
        Role("other", shape=_WHOLE, optional=True),
        has_scalar=True,
        options=(Option("relation", Choice(tuple(RELATIONS))),),
        function=_compare,
    ),
    _dense_routine(
        "select",
        Role("dst", "write", _WHOLE),
        Role("mask", shape=bit_mask, dtype="any"),
        Role("chosen", shape=_WHOLE),
        Role("otherwise", shape=_WHOLE),
        function=lambda context, mask, chosen, otherwise: np.where(mask, chosen, otherwise),
        # The shadow cannot tell which side is taken, and selecting is how kernels discard padding.
        unset=lambda form, mask, chosen, otherwise: mask | (chosen & otherwise),
    ),
    _dense_routine(
        "move",
        Role("dst", "write", _WHOLE, aligned=False),
        Role("src", shape=_WHOLE, aligned=False),
        key="tile_transpose",
        function=lambda context, codes: codes,
    ),
    # Of each row of `length`, the `first` elements and those at `others` stay, and the rest become the scalar.
    _dense_routine(
        "mask",
        Role("dst", "update", _WHOLE),
        key="tile_select",
        has_scalar=True,
        options=(Option("length", int), Option("first", int, 0), Option("others", tuple[int, ...], ())),
        function=lambda context, codes, scalar: np.where(_covered(context.form), codes, scalar),
        unset=lambda form, unset: unset & _covered(form),
    ),
    _dense_routine(
        "reduce",
        Role("dst", "write", _WITHOUT_AXIS),
        Role("src", shape=_WHOLE),
        has_count=False,
        options=(Option("op", Choice(("add", "max", "min", "mul"))), *_AXIS),
        function=_reduce,
        unset=lambda form, source: source.reshape(_sizes(form)).any(axis=1).ravel(),
    ),
    _dense_routine(
        "broadcast",
        Role("dst", "write", _WHOLE),
        Role("src", shape=_WITHOUT_AXIS),
        has_count=False,
        options=_AXIS,
        function=lambda context, codes: _stretched(context.form, codes),
        unset=_stretched,
    ),
)
