"""Reductions that leave a result for each repeat, each block or each pair of elements.

The lanes of a repeat fall into groups of one of those sizes. Disabled lanes are filled with the operation's identity,
and each group is reduced as a balanced tree of neighbours.
"""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np

from npusim.chips import BLOCK_BYTES, Chip
from npusim.errors import Finding
from npusim.isa.costs import streaming_cost
from npusim.isa.instruction import elements_per_block
from npusim.isa.lanes import MOST_FOLLOWED, Lanes, Stride, enabled_lanes
from npusim.isa.legality import dst_aligned_to, listed_types
from npusim.isa.row import Choice, Context, Form, Option, Role, Row
from npusim.isa.shapes import elements_at
from npusim.numerics import Array, DType, convert_codes, decode, encode_scalar
from npusim.numerics.arithmetic import encode_result, largest_index, smallest_index, tree_reduce
from npusim.numerics.formats import float16

EXTREME = "extreme"  # the special register that keeps the latest maximum or minimum, and its index
INDEX_OF = {"max": largest_index, "min": smallest_index}
_ORDERS = ("order_value_index", "order_index_value", "order_only_value", "order_only_index")

GroupSize = Callable[[Form], int]


def saturates(context: Context) -> bool:
    return context.core.control.floats and context.form.dtype is float16


def in_groups(form: Form, values: Array, size: int, filler: Any) -> Array:
    """The enabled lanes' values as rows of `size` lanes, with `filler` in the disabled ones."""
    lanes = min(form.repeats, MOST_FOLLOWED) * form.width
    if values.size == lanes:
        return values.reshape(-1, size)
    repeat, lane = enabled_lanes(form.issued_extent, form.width)
    padded = np.full(lanes, filler, values.dtype)
    padded[repeat * form.width + lane] = values
    return padded.reshape(-1, size)


def _written_groups(form: Form, size: int) -> Array:
    """The numbers of the groups that get a result. Most chips skip one that has no enabled lane."""
    if "writes-empty-groups" in form.quirks:
        return np.arange(min(form.repeats, MOST_FOLLOWED) * form.width // size)
    repeat, lane = enabled_lanes(form.issued_extent, form.width)
    return np.unique((repeat * form.width + lane) // size)


def _elements_per_result(form: Form) -> int:
    order = form.options.get("order", "order_only_value")
    if order == "order_only_index":
        return 32 // min(form.dtype.bits, 32)
    return 1 if order == "order_only_value" else 2


def _results(size: GroupSize, form: Form, role: Role, dtype: DType) -> Lanes:
    """The destination's repeat stride counts the results of whole repeats."""
    per_repeat, elements = form.width // size(form), _elements_per_result(form)
    repeat, place = np.divmod(_written_groups(form, size(form)), per_repeat)
    stride = form.stride_of(role) or Stride(1, 1)
    firsts = (repeat * stride.repeat * per_repeat + place) * elements
    return elements_at(dtype, firsts[:, None] + np.arange(elements))


def _identity(operation: str, dtype: DType) -> int:
    low, high = (-np.inf, np.inf) if dtype.is_float else dtype.limits
    return int(encode_scalar({"add": 0, "max": low, "min": high}[operation], dtype)[0])


def _reduced(operation: str, size: GroupSize, context: Context, codes: Array) -> Array:
    form, dtype = context.form, context.form.types[0]
    groups = in_groups(form, convert_codes(codes, form.dtype, dtype), size(form), _identity(operation, dtype))
    # Only a sum saturates on the way. An extreme does at the end.
    results = tree_reduce(operation, dtype, groups[:, :, None], saturates(context) and operation == "add")
    if saturates(context):
        results = encode_result(decode(results, dtype), dtype, saturate=True)
    return results[_written_groups(form, size(form))]


def _extremes(operation: str, context: Context, codes: Array) -> Array:
    """Each repeat's extreme, and its lowest index as raw bits, in the order that was asked for."""
    form, dtype = context.form, context.form.dtype
    values = _reduced(operation, _repeat, context, codes)
    written = _written_groups(form, form.width)
    repeats = in_groups(form, codes, form.width, _identity(operation, dtype))[written]
    is_enabled = in_groups(form, np.ones(codes.size, bool), form.width, False)[written]
    extremes = tree_reduce(operation, dtype, repeats[:, :, None])[:, None]
    indices = np.argmax(is_enabled & ((repeats == extremes) | np.isnan(decode(repeats, dtype))), axis=1)
    best = INDEX_OF[operation](values, dtype)
    overall_index = int(written[best] * form.width + indices[best]) % 2**dtype.bits
    context.core.special[EXTREME] = np.array([values[best], overall_index], dtype.storage)
    match form.options["order"]:
        case "order_only_value":
            return values
        case "order_only_index":
            return indices.astype(np.uint32).view(dtype.storage)
        case "order_index_value":
            return np.stack([indices.astype(dtype.storage), values], axis=1).ravel()
    return np.stack([values, indices.astype(dtype.storage)], axis=1).ravel()


def _unset(size: GroupSize, form: Form, source: Array) -> Array:
    groups = np.logical_or.reduce(in_groups(form, source, size(form), False), axis=1)
    return np.repeat(groups[_written_groups(form, size(form))], _elements_per_result(form))


def _has_order(form: Form, chip: Chip) -> Iterator[Finding]:
    orders = [order for order in _ORDERS if f"no-{order.replace('_', '-')}" not in form.quirks]
    if form.options.get("order", orders[0]) not in orders:
        takes, order = ", ".join(orders).upper(), form.options["order"].upper()
        problem = "{instruction} on {chip} takes {takes}, but not {order}."
        yield form.fault("unsupported", problem, chip=chip.name, takes=takes, order=order)


def _has_stride(form: Form, chip: Chip) -> Iterator[Finding]:
    stride = form.stride_of(form.row.roles[0])
    if "needs-dst-stride" in form.quirks and stride and stride.repeat == 0:
        problem = "{instruction} on {chip} takes no destination repeat stride of 0."
        yield form.fault("unsupported", problem, advice="Use 1.", chip=chip.name)


def _repeat(form: Form) -> int:
    return form.width


def _block(form: Form) -> int:
    return elements_per_block(form.dtype)


def _pair(form: Form) -> int:
    return 2


def _partial(name: str, cpp: str, operation: str, size: GroupSize, signature: str, **others: Any) -> Row:
    def result_bytes(form: Form) -> int:
        return min(form.types[0].nbytes(form.width // size(form) * _elements_per_result(form)), BLOCK_BYTES)

    converts = operation == "add" and size is _repeat  # 16-bit integers are summed into 32 bits
    shape = partial(_results, size)
    dst = Role("dst", "write", shape, "own" if converts else "shared", aligned=False, dense_stride=Stride(1, 1))
    usual: dict[str, Any] = {"function": partial(_reduced, operation, size)}
    return Row(
        name=name,
        asc=name,
        cpp=cpp,
        roles=(dst, Role("src")),
        has_count=False,
        mask_forms=(tuple(signature.split()),),
        most_stride=Stride(65535, 65535),
        counts_source_lanes=True,
        unset=partial(_unset, size),
        checks=(listed_types, _has_order, _has_stride, dst_aligned_to(result_bytes)),
        cost=streaming_cost,
        **usual | others,
    )


_STRIDES = "dst_rep_stride src_blk_stride src_rep_stride"
_MASK_FIRST, _REPEATS_FIRST = f"mask repeat_times {_STRIDES}", f"repeat_times mask {_STRIDES}"
_ORDER = (Option("order", Choice(_ORDERS, "ReduceOrder"), _ORDERS[0]),)

ROWS = (
    _partial("whole_reduce_sum", "WholeReduceSum", "add", _repeat, _MASK_FIRST),
    _partial(
        "repeat_reduce_sum",
        "RepeatReduceSum",
        "add",
        _repeat,
        "repeat_times mask dst_blk_stride src_blk_stride dst_rep_stride src_rep_stride",
        key="whole_reduce_sum",
    ),
    *(
        _partial(
            f"whole_reduce_{operation}",
            f"WholeReduce{operation.capitalize()}",
            operation,
            _repeat,
            _MASK_FIRST,
            options=_ORDER,
            function=partial(_extremes, operation),
        )
        for operation in INDEX_OF
    ),
    _partial("block_reduce_sum", "BlockReduceSum", "add", _block, _REPEATS_FIRST, key="block_reduce"),
    _partial("block_reduce_max", "BlockReduceMax", "max", _block, _REPEATS_FIRST, key="block_reduce"),
    _partial("block_reduce_min", "BlockReduceMin", "min", _block, _REPEATS_FIRST, key="block_reduce"),
    _partial("pair_reduce_sum", "PairReduceSum", "add", _pair, _REPEATS_FIRST),
)
