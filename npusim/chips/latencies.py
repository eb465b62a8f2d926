"""A memory latency is a time. A chip also shows it in core cycles, and a user may give it in either form."""

from collections.abc import Collection
from typing import Any

from msgspec import structs

from npusim.chips.record import Chip

LATENCIES = {f"{access}_latency_ns": f"{access}_latency_cycles" for access in ("hit", "miss", "write")}
_LONGEST = 1e9  # that the record takes


def with_both_forms(chip: Chip, changed: Collection[str] = ()) -> Chip:
    """The form that was given last holds when the clock changes, and the other follows from it."""
    figures: dict[str, Any] = {}
    evidence, overrides = dict(chip.evidence), dict(chip.overrides)
    for in_ns, in_cycles in LATENCIES.items():
        if in_cycles in overrides and in_ns not in changed:
            given, derived, value = in_cycles, in_ns, getattr(chip, in_cycles) * 1000 / chip.clock_mhz
        else:
            given, derived, value = in_ns, in_cycles, chip.cycles_of(getattr(chip, in_ns))
        figures[derived], evidence[derived] = min(round(value, 6), _LONGEST), evidence[given]
        overrides.pop(derived, None)
    return structs.replace(chip, **figures, evidence=evidence, overrides=overrides)
