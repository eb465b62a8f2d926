"""A vector function's cycles: a start-up, and then whichever of its units or its longest chain takes longest."""

from collections import Counter, defaultdict
from collections.abc import Sequence

from npusim.chips import Chip
from npusim.isa.casts import conversion_cost
from npusim.isa.registers.casts import CAST
from npusim.isa.registers.operation import REGISTER_BYTES, Kind, Step
from npusim.numerics import ceil_div

_LEVELS_IN_STARTUP = 3  # a load, an operation and a store


def _cycles_each(kind: Kind, chip: Chip) -> float:
    if kind.operation is CAST:
        dst, src = kind.types
        return conversion_cost(chip, src, dst).cycles
    listed = chip.register_cycles.get(kind.operation.key) or chip.register_cycles["usual"]
    return listed.of(kind.types[-1]) if kind.types else listed.value


def _port_cycles(kind: Kind, chip: Chip) -> float:
    window = kind.operation.window
    return ceil_div(window(kind).length, REGISTER_BYTES) if window else _cycles_each(kind, chip)


def function_cycles(steps: Sequence[Step], levels: Sequence[int], chip: Chip) -> float:
    counts = Counter(step.kind for step in steps)
    loads, stores = (
        sum(count * _port_cycles(kind, chip) for kind, count in counts.items() if kind.operation.access == access)
        for access in ("load", "store")
    )
    # In a cycle UB serves two loads, or a load and a store. A second load beside a store meets it in a bank group.
    memory = max((loads + stores) / 2, stores + min(max(loads - stores, 0), stores) * chip.read_conflict_cycles)

    work = {kind: count * _cycles_each(kind, chip) for kind, count in counts.items() if not kind.operation.access}
    shared = sum(work.values()) / chip.vector_alus
    alone = sum(cycles for kind, cycles in work.items() if kind.operation.issues_alone)
    by_pair: dict[object, float] = defaultdict(float)  # the documented rate of each Cast holds however it is issued
    for kind, cycles in work.items():
        by_pair[kind.types] += cycles if kind.operation is CAST else 0

    chain = (max(levels, default=0) + 1 - _LEVELS_IN_STARTUP) * chip.register_cycles["latency"].value
    has_cast = any(kind.operation is CAST for kind in counts)
    startup = chip.cast_startup_cycles if has_cast else chip.vector_startup_cycles
    return startup + max(memory, shared, alone, chain, *by_pair.values())
