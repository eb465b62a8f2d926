"""How to keep a cast off the AI CPU, for the advice of `replay` and `audit`."""

from collections import Counter

from npusim.chips import Chip
from npusim.numerics import TYPES, DType
from npusim.studies.profiled import Case


def way_round(case: Case, chip: Chip) -> Case | None:
    """The pair on the vector cores that is nearest: one type changes, if possible the one with fewer kernels."""
    on_cores = [pair for pair in chip.aclnn.chains if pair[0] is not pair[1]]
    kernels = Counter(dtype for pair in on_cores for dtype in pair)
    src, dst = case.src, case.dst
    changes = [(dst, new, (src, new)) for new in TYPES.values()] + [(src, new, (new, dst)) for new in TYPES.values()]

    def distance(old: DType, new: DType) -> tuple[int, ...]:
        related = old.is_integer == new.is_integer and "bool" not in (old.kind, new.kind)
        leaves_complex = old.kind == "complex" and new.kind != "complex"
        return not related, kernels[old], leaves_complex, not _holds(new, old), abs(new.bits - old.bits)

    ways = [
        (distance(old, new), pair)
        for old, new, pair in changes
        if new is not old and (pair in on_cores or pair[0] is pair[1])
    ]
    return Case(*min(ways, key=lambda way: way[0])[1], case.elements) if ways and (src, dst) not in on_cores else None


def _holds(new: DType, old: DType) -> bool:
    if old.is_integer and new.is_integer:
        return new.limits[0] <= old.limits[0] and old.limits[1] <= new.limits[1]
    return new.bits >= old.bits
