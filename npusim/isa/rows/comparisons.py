"""Comparisons, whose result is a bit for each lane, and the CMPMASK register that can hold one repeat's."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from msgspec import structs

from npusim.chips import Chip, products_where
from npusim.errors import Finding
from npusim.isa.costs import sequence_cost, streaming_cost
from npusim.isa.instruction import POISON, Core, offered_by
from npusim.isa.lanes import Extent, Lanes, dense_lanes, enabled_lanes, wrapped
from npusim.isa.legality import dst_aligned_to, listed_types
from npusim.isa.row import Choice, Context, Form, Option, Role, Row
from npusim.isa.rows.elementwise import on_either_side
from npusim.isa.shapes import bit_mask
from npusim.numerics import Array, DType
from npusim.numerics.arithmetic import RELATIONS, compare
from npusim.numerics.formats import uint8

CMP_MASK = "cmp_mask"
REGISTER_BYTES = 16


def _compare(context: Context, left: Array, right: Array) -> Array:
    form, mode = context.form, context.form.options["mode"]
    if mode == "ne" and "nan-is-never-unequal" in form.quirks:
        return compare("lt", form.dtype, left, right) | compare("gt", form.dtype, left, right)
    return compare(mode, form.dtype, left, right)


def _compared_lanes(form: Form) -> Extent:
    extent = wrapped(form.extent)
    if isinstance(extent, int):
        return extent - extent % form.width if "drops-partial-repeat" in form.quirks else extent
    if "ignores-mask" in form.quirks and not extent.counter:
        return structs.replace(extent, mask=form.width)
    return extent


def _comparison_faults(form: Form, chip: Chip) -> Iterator[Finding]:
    result_type, asked, compared = form.parts[0].operand.dtype, form.extent, form.issued_extent
    if result_type.name not in ("int8", "uint8"):
        problem = "{instruction} writes its bits to int8 or uint8, not to {dtype}."
        yield form.fault("unsupported", problem, advice="Reinterpret the tensor.", dtype=result_type)
    kind = "integers" if form.dtype.is_integer else form.dtype.name
    if f"{kind}-equal-only" in form.quirks and form.options["mode"] != "eq":
        problem = "{instruction} on {chip} takes {dtype} with the mode EQ only."
        yield form.fault("unsupported", problem, advice="Cast to float32 first.", chip=chip.name, dtype=form.dtype)
    if isinstance(asked, int) and isinstance(compared, int) and 0 <= compared < asked:
        yield form.fault(
            "dropped-tail",
            "{instruction} on {chip} runs whole repeats, so it compares {compared:,} of these {asked:,} elements.",
            advice="Round the count up to a multiple of {width}.",
            chip=chip.name,
            compared=compared,
            asked=asked,
            width=form.width,
        )


def _compare_to_register(context: Context, left: Array, right: Array) -> None:
    form = context.form
    bits = np.zeros(8 * REGISTER_BYTES, bool)
    bits[enabled_lanes(form.issued_extent, form.width)[1]] = _compare(context, left, right)
    context.core.special[CMP_MASK] = np.packbits(bits, bitorder="little")


def register_bytes(core: Core) -> Array:
    """What CMPMASK holds."""
    held: Array = core.special.get(CMP_MASK, np.full(REGISTER_BYTES, POISON, np.uint8))
    return held


def _set_register(context: Context, codes: Array) -> None:
    context.core.special[CMP_MASK] = codes.copy()


def _register_move(name: str, cpp: str, role: Role, **others: Any) -> Row:
    return Row(
        name=name,
        asc=name,
        cpp=cpp,
        key="compare_to_register",
        roles=(role,),
        has_count=False,
        mask_forms=(),
        checks=(_has_register, dst_aligned_to(lambda form: REGISTER_BYTES)),
        cost=lambda form, chip: sequence_cost(form, chip, 1),
        **others,
    )


def _has_register(form: Form, chip: Chip) -> Iterator[Finding]:
    # Select's first mode reads the register wherever there is a Select, so only reading it back can be missing.
    if form.row.uses and form.row.key not in chip.arithmetic:
        advice = offered_by(products_where(lambda other: form.row.key in other.arithmetic))
        yield form.fault("unsupported", "{chip} has no {instruction}.", advice=advice, chip=chip.name)


def _register_shape(form: Form, role: Role, dtype: DType) -> Lanes:
    return dense_lanes(uint8, REGISTER_BYTES)


_MODE = Option("mode", Choice(tuple(RELATIONS), "CMPMODE"), parameter="cmp_mode")
_BITS = Role("dst", "write", bit_mask, dtype="any")
_COMPARE = Row(
    name="compare",
    asc="compare",
    cpp="Compare",
    roles=(_BITS, Role("src0"), Role("src1")),
    options=(_MODE,),
    function=_compare,
    issued_extent=_compared_lanes,
    checks=(listed_types, _comparison_faults),
    cost=streaming_cost,
)

ROWS = (
    _COMPARE,
    *on_either_side(
        Row(
            name="compare_scalar",
            asc="compare_scalar",
            cpp="Compares",
            cpp_aliases=("CompareScalar",),
            roles=(_BITS, Role("src0")),
            has_scalar=True,
            options=(_MODE,),
            function=_compare,
            issued_extent=_compared_lanes,
            checks=_COMPARE.checks,
            cost=streaming_cost,
        )
    ),
    Row(
        name="compare_to_register",
        asc="compare",
        cpp="Compare",
        title="compare",
        roles=(Role("src0"), Role("src1")),
        options=(_MODE,),
        has_count=False,
        mask_forms=(("mask", "repeat_params"),),
        repeat_params="BinaryRepeatParams",
        sets=CMP_MASK,
        function=_compare_to_register,
        checks=(listed_types,),
        cost=streaming_cost,
    ),
    _register_move(
        "get_cmp_mask",
        "GetCmpMask",
        Role("dst", "write", _register_shape, aligned=False),
        function=lambda context: register_bytes(context.core),
        uses=CMP_MASK,
    ),
    _register_move(
        "set_cmp_mask",
        "SetCmpMask",
        Role("src", shape=_register_shape, aligned=False),
        function=_set_register,
        sets=CMP_MASK,
        # Kernels set only the bytes that their Select needs, such as one scalar.
        unset=lambda form, source: source if source[0] else None,
    ),
)
