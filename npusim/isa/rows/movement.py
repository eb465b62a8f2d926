"""Instructions that fill, copy, gather and rearrange elements without changing their bits."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from npusim.chips import BLOCK_BYTES, REPEAT_BYTES, Chip
from npusim.errors import Finding
from npusim.isa.costs import streaming_cost, streaming_cycles
from npusim.isa.instruction import elements_per_block
from npusim.isa.lanes import (
    Extent,
    Lanes,
    Repeats,
    Stride,
    dense_lanes,
    element_lanes,
    enabled_lanes,
    per_repeat,
    wrapped,
)
from npusim.isa.legality import listed_types, no_overlap, only_with, type_among
from npusim.isa.row import Context, Cost, Form, Option, Role, Row
from npusim.isa.rows.elementwise import DST, UNARY
from npusim.isa.shapes import dense, elements_at
from npusim.numerics import Array, DType, ceil_div, decode, encode_scalar
from npusim.numerics.arithmetic import calculate, encode_result

_BLOCKS_PER_REPEAT = REPEAT_BYTES // BLOCK_BYTES


def moving(name: str, cpp: str, roles: tuple[Role, ...], move: Callable[..., Any], **others: Any) -> Row:
    """`move` takes the form and the sources. It moves the marks of uninitialised elements as it does their codes."""
    usual: dict[str, Any] = {"asc": name, "unset": move, "checks": (listed_types,), "cost": streaming_cost}
    return Row(
        name=name, cpp=cpp, roles=roles, function=lambda context, *codes: move(context.form, *codes), **usual | others
    )


def _indices(context: Context, first: Array) -> Array:
    form, dtype = context.form, context.form.dtype
    repeat, lane = enabled_lanes(form.issued_extent, form.width)
    if not dtype.is_float or "counts-exactly" in form.quirks:
        return encode_result(decode(first, dtype) + repeat * form.width + lane, dtype)

    def with_later_ones(start: Array, step: int, count: int) -> Array:
        """Each comes from an Adds on the one before, so a float drifts once its sums stop being exact."""
        pieces = [start]
        for _ in range(count - 1):
            pieces.append(calculate("add", dtype, pieces[-1], encode_scalar(step, dtype)))
        return np.concatenate(pieces)

    in_block = elements_per_block(dtype)
    first_block = encode_result(decode(first, dtype) + np.arange(in_block), dtype)
    first_repeat = with_later_ones(first_block, in_block, _BLOCKS_PER_REPEAT)
    return with_later_ones(first_repeat, form.width, form.repeats)[repeat * form.width + lane]


def _copy_cost(form: Form, chip: Chip) -> Cost:
    """A repeat that runs past eight blocks takes as long as several."""
    listed = chip.repeat_cycles[form.row.key]
    cycles = listed.of(form.dtype) * ceil_div(form.width, per_repeat(form.dtype))
    return Cost(chip.vector_startup_cycles + streaming_cycles(form, chip, cycles), listed.is_assumed)


def _has_count_form(form: Form, chip: Chip) -> Iterator[Finding]:
    if isinstance(form.extent, int):
        yield from only_with("count-form", "a count")(form, chip)


def _offsets(form: Form, role: Role, dtype: DType) -> Lanes:
    """One for each lane, with no gap between repeats."""
    return element_lanes(form.issued_extent, dtype, None, form.width)


def _reachable(form: Form, role: Role, dtype: DType) -> Lanes:
    """The bytes from `start` to `stop`, which the offsets stay within. By default that is the rest of the buffer."""
    operand, start, stop = form.given[role], form.options["start"], form.options["stop"]
    stop = operand.limit - operand.offset if stop < 0 else stop
    start, size = max(start, 0), dtype.sizeof()
    if start == 0 or not 0 < stop - start <= operand.memory.nbytes:
        return dense_lanes(dtype, stop // size)
    return elements_at(dtype, np.arange(start // size, stop // size))


def _places(form: Form, offsets: Array, reachable: int, unit: int = 1) -> Array:
    """Where `unit` elements from each byte offset lie among the reachable ones. Those outside go to the ends."""
    size = form.dtype.sizeof()
    firsts = (offsets.astype(np.int64) + form.options.get("base", 0)) // size - max(form.options["start"], 0) // size
    return (firsts[:, None] + np.arange(unit)).ravel().clip(0, max(reachable - 1, 0))


def _check_offsets(context: Context, offsets: Array, reachable: int, unit: int) -> None:
    form, core, where = context
    size, nbytes = form.dtype.sizeof(), form.dtype.nbytes(unit)
    places = offsets.astype(np.int64) + form.options.get("base", 0)
    start = max(form.options["start"], 0) // size * size
    if (misaligned := places[places % nbytes != 0]).size:
        problem = "{instruction}'s offsets count bytes, and {offset:,} is not a multiple of {nbytes}."
        core.report(form.fault("misaligned", problem, offset=int(misaligned[0]), nbytes=nbytes).at(where))
    if (outside := places[(places < start) | (places + nbytes > start + reachable * size)]).size:
        problem = "{instruction} has the offset {offset:,}, which is outside bytes {start:,} to {stop:,}."
        facts = {"offset": int(outside[0]), "start": start, "stop": start + reachable * size}
        core.report(form.fault("out-of-bounds", problem, **facts).at(where))


def _gathered(form: Form, source: Array, offsets: Array) -> Array:
    places = _places(form, offsets, source.size, elements_per_offset(form))
    return source[places] if source.size else np.zeros(places.size, source.dtype)


def elements_per_offset(form: Form) -> int:
    return 1 if form.row.uses_mask else elements_per_block(form.dtype)


def _check_index_width(context: Context, offsets: Array) -> None:
    """Some chips index elements of 8 and 16 bits with 16-bit numbers."""
    form, core, where = context
    limit = form.dtype.nbytes(2**16)
    if "16-bit-indices" in form.quirks and form.dtype.bits <= 16 and offsets.max(initial=0) >= limit:
        problem = "{instruction} of {dtype} on {chip} takes offsets below {limit:,}, not {offset:,}."
        facts = {"dtype": form.dtype, "chip": core.chip.name, "limit": limit, "offset": int(offsets.max())}
        core.report(form.fault("unsupported", problem, advice="Gather from each part in turn.", **facts).at(where))


def _gather(context: Context, source: Array, offsets: Array) -> Array:
    _check_index_width(context, offsets)
    _check_offsets(context, offsets, source.size, elements_per_offset(context.form))
    return _gathered(context.form, source, offsets)


def _gathered_unset(form: Form, source: Array, offsets_unset: Array, offsets: Array) -> Array:
    return _gathered(form, source, offsets) | np.repeat(offsets_unset, elements_per_offset(form))


def _scattered(form: Form, before: Array, source: Array, offsets: Array) -> Array:
    after = before.copy()
    after[_places(form, offsets, before.size)] = source
    return after


def _scatter(context: Context, before: Array, source: Array, offsets: Array) -> Array:
    _check_offsets(context, offsets, before.size, 1)
    return _scattered(context.form, before, source, offsets)


def _with_block_stride(form: Form) -> Extent:
    """Gatherb takes a block stride of 0 for 1."""
    assert isinstance(form.extent, Repeats)
    ((block, repeat),) = form.extent.strides
    return wrapped(Repeats(form.width, form.extent.times, (Stride(block or 1, repeat),)))


def _gathered_blocks(form: Form, role: Role, dtype: DType) -> Lanes:
    assert isinstance(form.issued_extent, Repeats)
    return element_lanes(form.issued_extent, dtype, form.issued_extent.strides[0], form.width)


def _indexed(name: str, cpp: str, roles: tuple[Role, ...], **others: Any) -> Row:
    usual: dict[str, Any] = {"function": _gather, "unset": _gathered_unset}
    return Row(
        name=name,
        asc=name,
        cpp=cpp,
        roles=roles,
        most_stride=Stride(255, 65535),
        checks=(listed_types, type_among(roles[-1], "uint32")),
        cost=streaming_cost,
        **usual | others,
    )


def _halves(values: Array) -> tuple[Array, Array]:
    return values[: values.size // 2], values[values.size // 2 :]


def _alternating(values: Array) -> tuple[Array, Array]:
    return values[0::2].copy(), values[1::2].copy()


def _even_count(form: Form, chip: Chip) -> Iterator[Finding]:
    if isinstance(form.extent, int) and form.extent % 2:
        yield form.fault("unsupported", "{instruction} takes an even count, not {count:,}.", count=form.extent)


def _weaving(name: str, cpp: str, roles: tuple[Role, ...], move: Callable[..., Any], **others: Any) -> Row:
    checks = listed_types, _even_count, no_overlap
    return moving(name, cpp, roles, move, key="interleave", mask_forms=(), is_positional=True, checks=checks, **others)


_EIGHT_PER_REPEAT = dense(lambda form: _BLOCKS_PER_REPEAT * form.repeats)
_HALF = dense(lambda form: form.extent // 2 if isinstance(form.extent, int) else 0)
_WHOLE_REPEATS: dict[str, Any] = {
    "has_count": False,
    "mask_forms": (("repeat_times", "repeat_params"),),
    "uses_mask": False,
}
_REACH = (Option("start", int, 0, implicit=True), Option("stop", int, -1, implicit=True))
_TABLE = Role("src", shape=_reachable, strided=False)
_TWO_RESULTS, _TWO_SOURCES = (Role("dst0", "write"), Role("dst1", "write")), (Role("src0"), Role("src1"))

ROWS = (
    Row(
        name="create_vec_index",
        asc="create_vec_index",
        cpp="CreateVecIndex",
        roles=(DST,),
        has_scalar=True,
        mask_forms=(("mask", "repeat_times", "dst_blk_stride", "dst_rep_stride"),),
        is_positional=True,
        function=_indices,
        checks=(listed_types,),
        cost=streaming_cost,
    ),
    moving(
        "brcb",
        "Brcb",
        (DST, Role("src", shape=_EIGHT_PER_REPEAT, strided=False, parameter="src0")),
        lambda form, source: np.repeat(source, elements_per_block(form.dtype)),
        repeat_params="BrcbRepeatParams",
        most_stride=Stride(65535, 65535),
        checks=(listed_types, no_overlap),
        **_WHOLE_REPEATS,
    ),
    moving(
        "vector_copy",
        "Copy",
        UNARY,
        lambda form, source: source,
        asc="copy",
        title="copy",
        repeat_params="CopyRepeatParams",
        counts_each_repeat=True,
        most_stride=Stride(65535, 4095),
        checks=(listed_types, _has_count_form),
        cost=_copy_cost,
    ),
    _indexed(
        "gather",
        "Gather",
        (DST, _TABLE, Role("offsets", shape=_offsets, dtype="any", strided=False, parameter="src_offset", steers=True)),
        options=(Option("base", int, parameter="src_base"), *_REACH),
        mask_forms=(("mask", "repeat_times", "dst_rep_stride"),),
    ),
    _indexed(
        "gatherb",
        "Gatherb",
        (
            Role("dst", "write", _gathered_blocks),
            Role("src", shape=_reachable, strided=False, parameter="src0"),
            Role("offsets", shape=_EIGHT_PER_REPEAT, dtype="any", strided=False, parameter="offset", steers=True),
        ),
        options=_REACH,
        repeat_params="GatherRepeatParams",
        issued_extent=_with_block_stride,
        **_WHOLE_REPEATS,
    ),
    _indexed(
        "scatter",
        "Scatter",
        (
            Role("dst", "update", _reachable, strided=False),
            Role("src"),
            Role("offsets", shape=_offsets, dtype="any", strided=False, parameter="dst_offset", steers=True),
        ),
        options=(Option("base", int, parameter="dst_base"), *_REACH),
        mask_forms=(("mask", "repeat_times", "src_rep_stride"),),
        function=_scatter,
        unset=lambda form, before, source, unset, offsets: _scattered(form, before, source | unset, offsets),
    ),
    _weaving(
        "interleave",
        "Interleave",
        (*_TWO_RESULTS, *_TWO_SOURCES),
        lambda form, left, right: _halves(np.stack([left, right], axis=1).ravel()),
    ),
    _weaving(
        "de_interleave",
        "DeInterleave",
        (*_TWO_RESULTS, *_TWO_SOURCES),
        lambda form, left, right: _alternating(np.concatenate([left, right])),
    ),
    _weaving(
        "de_interleave_one",
        "DeInterleave",
        (Role("dst0", "write", _HALF), Role("dst1", "write", _HALF), Role("src")),
        lambda form, source: _alternating(source),
        asc="de_interleave",
        title="de_interleave",
    ),
)
