"""Comparisons, whose result is a bit for each lane."""

from collections.abc import Iterator

from msgspec import structs

from npusim.chips import Chip
from npusim.errors import Finding
from npusim.isa.costs import streaming_cost
from npusim.isa.lanes import Extent, wrapped
from npusim.isa.legality import listed_types
from npusim.isa.row import Choice, Context, Form, Option, Role, Row
from npusim.isa.shapes import bit_mask
from npusim.numerics import Array
from npusim.numerics.arithmetic import RELATIONS, compare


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
    if form.dtype.is_integer and "integers-equal-only" in form.quirks and form.options["mode"] != "eq":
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


ROWS = (
    Row(
        name="compare",
        asc="compare",
        cpp="Compare",
        roles=(Role("dst", "write", bit_mask, dtype="any"), Role("src0"), Role("src1")),
        options=(Option("mode", Choice(tuple(RELATIONS), "CMPMODE"), parameter="cmp_mode"),),
        function=_compare,
        issued_extent=_compared_lanes,
        checks=(listed_types, _comparison_faults),
        cost=streaming_cost,
    ),
)
