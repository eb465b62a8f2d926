"""What makes a form illegal: its types, its alignment, the limits of its fields, and operands that overlap."""

from collections.abc import Callable, Iterator
from itertools import permutations

import numpy as np

from npusim.chips import REPEAT_BYTES, Chip, products_where
from npusim.errors import Finding
from npusim.isa.instruction import alignment_faults, elements_per_block, offered_by
from npusim.isa.lanes import Extent, Repeats, Stride, StridedLanes, enabled_in_repeat
from npusim.isa.operands import Operand, round_up
from npusim.isa.row import Check, Form, Part, Role, each_lane


def listed_types(form: Form, chip: Chip) -> Iterator[Finding]:
    """The usual check of types: the chip's `arithmetic` lists them under the row's key."""
    key = form.row.key
    shared = dict.fromkeys(operand.dtype.name for role, operand in form.given.items() if role.dtype == "shared")
    types = form.dtype.name if form.types[0] is form.dtype else f"{form.dtype}>{form.types[0]}"
    if len(shared) > 1:
        problem = "{instruction} needs operands of one type, not {types}."
        yield form.fault("unsupported", problem, advice="Cast one first.", types=" and ".join(shared))
    elif not chip.computes(key, types):
        yield form.fault(
            "unsupported",
            "{instruction} on {chip} takes {takes}, but not {types}.",
            advice=offered_by(products_where(lambda other: other.computes(key, types))),
            chip=chip.name,
            takes=", ".join(chip.arithmetic.get(key, "").replace("*", "").split()) or "nothing",
            types=types,
        )
    elif not chip.computes(key, types, count_form=isinstance(form.extent, int)):
        problem = "{instruction} of {types} has only the count form."
        yield form.fault("unsupported", problem, advice="Pass a count.", types=types)


def only_with(quirk: str, what: str) -> Check:
    """For a form of an instruction that only the chips with this quirk have. `what` names it in the message."""

    def check(form: Form, chip: Chip) -> Iterator[Finding]:
        if quirk not in form.quirks:
            advice = offered_by(products_where(lambda other: quirk in other.quirks_of(form.row.key)))
            problem = "{instruction} on {chip} cannot take {what}."
            yield form.fault("unsupported", problem, advice=advice, chip=chip.name, what=what)

    return check


def type_among(role: Role, *names: str) -> Check:
    """For an operand that holds bits or offsets rather than numbers."""

    def check(form: Form, chip: Chip) -> Iterator[Finding]:
        if role in form.given and (dtype := form.given[role].dtype).name not in names:
            yield form.fault(
                "unsupported",
                "{instruction} takes {takes} for its {operand}, not {dtype}.",
                advice="Reinterpret the tensor.",
                takes=" or ".join(names),
                operand=role.name,
                dtype=dtype,
            )

    return check


def dst_aligned_to(nbytes: Callable[[Form], int]) -> Check:
    """For a destination that need not start on a block."""

    def check(form: Form, chip: Chip) -> Iterator[Finding]:
        if (address := form.parts[0].operand.address()) % nbytes(form):
            problem = "{instruction} starts at UB address {address:,}, which is not a multiple of {nbytes} bytes."
            yield form.fault("misaligned", problem, address=address, nbytes=nbytes(form))

    return check


def no_overlap(form: Form, chip: Chip) -> Iterator[Finding]:
    """For a row that cannot work in place."""
    parts = [part for part in form.parts if part.lanes.size and not part.operand.in_gm]
    for dst, src in permutations(parts, 2):
        if dst.role.access != "read" and src.role.access == "read" and share_bytes(dst, src):
            problem = "{instruction} cannot work in place, but its {written} in {dst} overlaps its {read} in {src}."
            names = {"dst": dst.operand.memory.name, "src": src.operand.memory.name}
            advice = "Give each a buffer of its own."
            yield form.fault("overlap", problem, advice=advice, written=dst.role.name, read=src.role.name, **names)
            return


def share_bytes(one: Part, other: Part) -> bool:
    spans, others = (part.lanes.spans + part.operand.address() for part in (one, other))
    first_not_below = np.searchsorted(others[:, 1], spans[:, 0], side="right")
    has_one = first_not_below < len(others)
    return bool((others[first_not_below[has_one], 0] < spans[has_one, 1]).any())


def form_faults(form: Form, chip: Chip) -> Iterator[Finding]:
    """The row's own checks, then those that hold for every row. The findings have no location yet."""
    for check in form.row.checks:
        yield from check(form, chip)
    if any(operand.in_gm for operand in form.given.values()):
        yield form.fault("unsupported", "{instruction} works on UB only.", advice="Copy the GM tensor in first.")
        return
    yield from alignment_faults(form.row.title, [operand for role, operand in form.given.items() if role.aligned])
    if not form.row.is_sequence:
        yield from _extent_faults(form)
        yield from _overlap_faults(form)
    elif isinstance(form.extent, Repeats) and min(map(min, form.extent.strides)) < 0:
        yield form.fault("unsupported", "{instruction} takes no negative stride.")


def _extent_faults(form: Form) -> Iterator[Finding]:
    extent = form.extent
    if isinstance(extent, Repeats):
        yield from _repeat_faults(form, extent)
    elif extent < 0:
        problem = "{instruction} has the count {elements}, which wraps to a huge one."
        yield form.fault("out-of-bounds", problem, elements=extent)
    if any(dtype.bits == 4 for dtype in form.types) and not _takes_pairs(extent):
        problem = "{instruction} must take four-bit elements in pairs, since two share a byte."
        yield form.fault("misaligned", problem, advice="Use an even count or mask.")


def _takes_pairs(extent: Extent) -> bool:
    mask = extent if isinstance(extent, int) else extent.mask
    if isinstance(mask, int):
        return mask % 2 == 0
    return all((word ^ word >> 1) & 0x5555555555555555 == 0 for word in mask)


def _repeat_faults(form: Form, repeats: Repeats) -> Iterator[Finding]:
    limit = form.row.most_repeats
    if (form.row.counts_each_repeat or not repeats.counter) and not 0 <= repeats.times <= limit:
        split = "Split it into {full} x {limit} and {rest} repeats"
        yield form.fault(
            "repeat-limit",
            "{instruction} asks for {asked:,} repeats, but the field holds 0 to {limit}, so the device runs {run}.",
            advice=f"{split}, or use the count form." if form.row.has_count else f"{split}.",
            asked=repeats.times,
            limit=limit,
            run=repeats.times & limit,
            full=repeats.times // limit,
            rest=repeats.times % limit,
        )
    most = form.row.most_stride or Stride(255 if len(repeats.strides) > 2 else 65535, 255)
    if not all(0 <= block <= most.block and 0 <= repeat <= most.repeat for block, repeat in repeats.strides):
        problem = "{instruction} takes block strides from 0 to {most:,} and repeat strides from 0 to {most_repeat:,}."
        yield form.fault("unsupported", problem, most=most.block, most_repeat=most.repeat)
    elif _writes_one_block_twice(form, repeats):
        problem = "{instruction} has a destination block stride of 0, which is undefined."
        yield form.fault("overlap", problem, advice="Use 1.")
    if isinstance(repeats.mask, tuple) and repeats.mask[1] and form.width <= 64:
        problem = "{instruction} sets the second mask word, which the manual forbids for elements of 32 bits or more."
        yield form.fault("portability", problem, advice="It is ignored; make it 0.")


def _writes_one_block_twice(form: Form, repeats: Repeats) -> bool:
    dst = form.row.roles[0]
    if dst.shape is not each_lane or dst.access == "read" or repeats.strides[0].block != 0:
        return False
    assert isinstance(form.issued_extent, Repeats)
    blocks = enabled_in_repeat(form.issued_extent.mask, form.width) // elements_per_block(form.types[0])
    return np.unique(blocks).size > 1


def _overlap_faults(form: Form) -> Iterator[Finding]:
    # An operand that leaves its buffer runs into others too, but its fault is that it is out of bounds.
    if any(part.operand.offset + part.lanes.reach > part.operand.limit for part in form.parts):
        return
    dst = form.parts[0].operand
    for position in form.sources_near_dst:
        source = form.parts[position].operand
        if isinstance(form.extent, int):
            is_allowed = _count_may_overlap(dst, source, form.extent)
        else:
            is_allowed = _repeats_may_overlap(form, form.extent, position)
        if not is_allowed:
            yield form.fault(
                "overlap",
                "{instruction} writes {dst} from UB address {dst_address:,} over its own source {src} "
                "at {src_address:,}.",
                advice="Give the result a buffer of its own.",
                dst=dst.memory.name,
                dst_address=dst.address(),
                src=source.memory.name,
                src_address=source.address(),
            )


def _count_may_overlap(dst: Operand, src: Operand, count: int) -> bool:
    widens = dst.dtype.bits > src.dtype.bits
    if dst.address() == src.address():
        return not widens
    lower = min(dst, src, key=Operand.address)
    clear_of_source = src.address() >= round_up(dst.address() + src.dtype.nbytes(count))
    return (widens and clear_of_source) or lower.dtype.nbytes(count) <= REPEAT_BYTES


def _repeats_may_overlap(form: Form, repeats: Repeats, position: int) -> bool:
    """Each repeat must work in place or elsewhere, and read no earlier one's result unless it accumulates."""
    dst, src = form.parts[0], form.parts[position]
    widens = dst.operand.dtype.bits > src.operand.dtype.bits
    accumulates = (
        form.row.accumulates
        and position == 2
        and form.dtype.name in ("float16", "float32", "int32")
        and 0 in (repeats.strides[0].repeat, repeats.strides[position].repeat)
    )
    earlier: set[int] = set()
    for written, read in zip(_bytes_by_repeat(dst), _bytes_by_repeat(src), strict=True):
        in_place = written == read or (not widens and written <= read and min(written) == min(read))
        if (written & read and not in_place) or (earlier & read and not accumulates):
            return False
        earlier |= written
    return True


def _bytes_by_repeat(part: Part) -> Iterator[set[int]]:
    assert isinstance(part.lanes, StridedLanes)
    dtype = part.operand.dtype
    for lanes in part.lanes.by_repeat():
        firsts = part.operand.address() + lanes.indices * dtype.bits // 8
        yield set((firsts[:, None] + np.arange(dtype.sizeof())).ravel().tolist())
