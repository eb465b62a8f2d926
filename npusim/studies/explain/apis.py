"""aclnnCast beside the Cast instruction on one chip: where their results part, and what each costs."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, NamedTuple

from npusim.chips import Chip
from npusim.numerics import Array, DType, effective_mode
from npusim.operators import estimate
from npusim.operators.stock import stock_plan
from npusim.studies.explain.elements import Element, unequal
from npusim.studies.explain.rules import Rule, stock, vector
from npusim.studies.support import route_mode


class ApiOutcome(NamedTuple):
    rule: Rule
    output: Element
    cycles: int
    vector_cycles: int  # for which a core's vector pipe is busy; the cycles may hide them behind the copies


@dataclass(frozen=True)
class ApiDifference:
    """`input` is the first element on which the two differ. They are timed on `timed_elements`."""

    chip: str
    mismatches: int
    input: Element
    timed_elements: int
    both: tuple[ApiOutcome, ApiOutcome]

    def to_dict(self) -> dict[str, Any]:
        rows = [
            rule.to_dict() | output._asdict() | {"cycles": cycles, "vector_cycles": vector_cycles}
            for rule, output, cycles, vector_cycles in self.both
        ]
        counts = {"mismatches": self.mismatches, "timed_elements": self.timed_elements}
        return {"chip": self.chip, **counts, "input": self.input._asdict(), "rows": rows}


def api_difference(
    chips: Iterable[Chip], src: DType, dst: DType, inputs: Array, timed_elements: int
) -> ApiDifference | None:
    """On the first chip that has both, in the mode of aclnnCast's route. None if they agree on `inputs`."""
    for chip in chips:
        if src is not dst and (operator := stock(chip, src, dst)):
            mode = effective_mode(route_mode(stock_plan(chip, src, dst)), src, dst)
            if instruction := vector(chip, src, dst, mode):
                break
    else:
        return None
    results = operator.apply(inputs), instruction.apply(inputs)
    differing = unequal(*results, dst)
    if not differing.size:
        return None

    def way(rule: Rule, codes: Array) -> ApiOutcome:
        timed = estimate(src, dst, timed_elements, chip=chip, mode=rule.mode)
        return ApiOutcome(
            rule, Element.of(codes, differing[0], dst), timed.cycles, round(timed.pipes["vector"].busy_cycles)
        )

    both = way(operator, results[0]), way(instruction, results[1])
    return ApiDifference(chip.name, differing.size, Element.of(inputs, differing[0], src), timed_elements, both)
