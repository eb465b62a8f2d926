"""Transposes: of 16 by 16 elements, of 16 blocks at any addresses, and of whole tensors."""

import math
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from npusim.chips import BLOCK_BYTES, Chip
from npusim.errors import Finding
from npusim.isa.costs import sequence_cost
from npusim.isa.instruction import elements_per_block
from npusim.isa.lanes import MOST_REPEATS, Lanes, dense_lanes, repeat_count
from npusim.isa.legality import listed_types, no_overlap
from npusim.isa.row import Cost, Form, Option, Role, Row, Shape
from npusim.isa.rows.movement import moving
from npusim.isa.shapes import dense, elements_at
from npusim.numerics import Array, DType

SIDE = 16  # of the matrix, in elements; also the blocks of a list


def _cost(form: Form, chip: Chip) -> Cost:
    return sequence_cost(form, chip, repeat_count(form.parts[0].lanes.size, form.width))


def _listed_blocks(form: Form, role: Role, dtype: DType) -> Lanes:
    blocks, stride, times = (
        form.options[f"{role.name}_blocks"],
        form.options[f"{role.name}_stride"],
        form.options["times"],
    )
    if len(blocks) != SIDE or min(*blocks, stride) < 0 or not 0 <= times <= MOST_REPEATS:
        return dense_lanes(dtype, 0)
    repeats = np.arange(times) if times > 1 else np.ones(times, int)  # a single repeat adds the stride once anyway
    within = np.arange(elements_per_block(dtype))
    if dtype.bits == 8:
        within = within[SIDE:] if form.options[f"{role.name}_high_half"] else within[:SIDE]
    firsts = (repeats[:, None] * stride + np.array(blocks)) * elements_per_block(dtype)
    return elements_at(dtype, firsts[:, :, None] + within)


def _transposed_blocks(form: Form, source: Array) -> Array:
    return source.reshape(form.options["times"], SIDE, -1).transpose(0, 2, 1).flatten()


def _lists_blocks(form: Form, chip: Chip) -> Iterator[Finding]:
    options = form.options
    if any(len(options[side]) != SIDE or min(options[side]) < 0 for side in ("dst_blocks", "src_blocks")):
        yield form.fault("unsupported", "{instruction} takes two lists of 16 blocks.")
    if min(options["dst_stride"], options["src_stride"]) < 0:
        yield form.fault("unsupported", "{instruction} takes no negative stride.")
    if not 0 <= options["times"] <= MOST_REPEATS:
        yield form.fault("repeat-limit", "{instruction} takes 0 to 255 repeats, not {asked:,}.", asked=options["times"])


def _permuted(form: Form, source: Array) -> Array:
    return source.reshape(form.options["shape"]).transpose(form.options["axes"]).flatten()


def _is_permutation(form: Form, chip: Chip) -> Iterator[Finding]:
    shape, axes = form.options["shape"], form.options["axes"]
    if sorted(axes) != list(range(len(shape))) or min(shape, default=0) < 1:
        problem = "{instruction} takes positive sizes and an order of their axes, not {shape} and {axes}."
        yield form.fault("unsupported", problem, shape=list(shape), axes=list(axes))


def _planes_fill_blocks(form: Form, chip: Chip) -> Iterator[Finding]:
    _, channels, plane = _layout(form)
    if not (0 < channels <= 4095 and 0 < plane <= 4095) or form.dtype.nbytes(plane) % BLOCK_BYTES:
        problem = "{instruction} takes 1 to 4,095 channels, and planes of at most 4,095 elements that fill whole "
        problem += "blocks, not {channels:,} and {plane:,}."
        yield form.fault("unsupported", problem, channels=channels, plane=plane)


def _layout(form: Form) -> tuple[int, int, int]:
    return form.options["batch"], form.options["channels"], form.options["plane"]


def _relaid(form: Form, source: Array) -> Array:
    batch, channels, plane = _layout(form)
    shape = (batch, channels, plane) if form.options["to_nhwc"] else (batch, plane, channels)
    return source.reshape(shape).transpose(0, 2, 1).flatten()


def _transposing(name: str, shape: Shape, move: Callable[..., Array], **others: Any) -> Row:
    roles = Role("dst", "write", shape), Role("src", shape=shape)
    usual: dict[str, Any] = {"asc": "", "has_count": False, "mask_forms": (), "is_sequence": True, "cost": _cost}
    return moving(name, others.pop("cpp", ""), roles, move, **usual | others)


ROWS = (
    _transposing(
        "transpose",
        dense(lambda form: SIDE * SIDE),
        lambda form, source: source.reshape(SIDE, SIDE).T.flatten(),
        cpp="Transpose",
    ),
    _transposing(
        "transpose_layout",
        dense(lambda form: math.prod(_layout(form))),
        _relaid,
        title="transpose",
        options=(Option("batch", int), Option("channels", int), Option("plane", int), Option("to_nhwc", bool, True)),
        checks=(listed_types, _planes_fill_blocks, no_overlap),
    ),
    # Each list counts blocks from its operand.
    _transposing(
        "trans_data_to_5hd",
        _listed_blocks,
        _transposed_blocks,
        options=(
            Option("dst_blocks", tuple[int, ...]),
            Option("src_blocks", tuple[int, ...]),
            Option("times", int, 1),
            Option("dst_stride", int, 0),
            Option("src_stride", int, 0),
            Option("dst_high_half", bool, False),
            Option("src_high_half", bool, False),
        ),
        checks=(listed_types, _lists_blocks),
    ),
    # The tile library's, whose lowering is not public.
    _transposing(
        "tile_transpose",
        dense(lambda form: math.prod(form.options["shape"])),
        _permuted,
        title="transpose",
        options=(Option("shape", tuple[int, ...]), Option("axes", tuple[int, ...])),
        checks=(_is_permutation,),
    ),
)
