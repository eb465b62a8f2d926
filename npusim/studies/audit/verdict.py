"""A recording on one chip: its casts with their engines and times, and the totals."""

from dataclasses import dataclass, field
from typing import Any

from npusim.chips import Chip
from npusim.pytorch.log import Cast, Damage, Log, Step, Waste
from npusim.studies.audit.advice import advice_for
from npusim.studies.audit.cache import with_warmth
from npusim.studies.audit.costs import Costs, Refusal

_KEYS = """src dst shape count file line module time_us engine cause operator backward library_line weight contiguous
    moves_us warmth waste wasted wasted_us reason advice"""


@dataclass(eq=False)
class AuditedCast:
    """The equal casts of one line and module. Times are for all `count` of them; unsupported ones take none."""

    cast: Cast = field(repr=False)
    engine: str | None  # aicore or aicpu; None if the chip cannot run it
    refusal: Refusal | None = field(repr=False)
    order: int = field(repr=False)  # of its first launch
    count: int = 0
    time_us: float = 0.0
    moves_us: float = 0.0  # the part that gathers, broadcasts or scatters
    warmth: float = 0.0  # the mean share of the input that was in L2
    waste: Waste | None = None
    wasted: int = 0  # the launches whose result existed before
    wasted_us: float = 0.0
    damage: Damage | None = None  # if data was checked
    first_damage: int | None = field(default=None, repr=False)  # the order of the first launch that had any
    advice: str = ""

    def __post_init__(self) -> None:
        cast, site = self.cast, self.cast.site
        self.src, self.dst, self.shape = cast.src, cast.dst, cast.source.shape
        self.cause, self.operator, self.weight = cast.cause, cast.operator, cast.of_weight
        self.contiguous = cast.source.is_contiguous and cast.target.is_contiguous
        self.location = site.line or site.library_line
        self.file = self.location.file if self.location else None
        self.line = self.location.line if self.location else None
        self.library_line = str(site.library_line) if site.line and site.library_line else None
        self.module, self.backward = site.module, site.backward
        self.reason = self.refusal.reason if self.refusal else ""

    def __repr__(self) -> str:
        place = " in ".join(str(part) for part in (self.location, self.module) if part)
        outcome = f"{self.time_us:.2f} us on {self.engine}" if self.engine else "unsupported"
        return f"<{self.count} x {self.src} to {self.dst} {list(self.shape)} at {place}: {outcome}>"

    def to_dict(self) -> dict[str, Any]:
        fields = {name: getattr(self, name) for name in _KEYS.split()}
        return fields | {"shape": list(self.shape), "data": self.damage and self.damage._asdict()}


@dataclass(frozen=True, eq=False, repr=False)
class ChipAudit:
    chip: Chip
    casts: list[AuditedCast]  # the unsupported first, then by time

    @property
    def count(self) -> int:
        return sum(each.count for each in self.casts)

    @property
    def time_us(self) -> float:
        """Of the casts that the chip can run."""
        return sum((each.time_us for each in self.casts), 0.0)

    @property
    def unsupported(self) -> int:
        return sum(each.count for each in self.casts if each.engine is None)

    @property
    def on_aicpu(self) -> int:
        return sum(each.count for each in self.casts if each.engine == "aicpu")

    @property
    def runs(self) -> bool:
        """As far as its casts go. Other operators are not checked."""
        return not self.unsupported

    def __repr__(self) -> str:
        counts = f"{self.count} casts, {self.on_aicpu} on the AI CPU, {self.unsupported} unsupported"
        return f"<{self.chip.name}: {counts}, {self.time_us:,.2f} us>"

    def to_dict(self) -> dict[str, Any]:
        totals = {name: getattr(self, name) for name in ("runs", "count", "on_aicpu", "unsupported", "time_us")}
        return {"chip": self.chip.name, **totals, "casts": [each.to_dict() for each in self.casts]}


def _is_launched(step: Step, chip: Chip) -> bool:
    condition = step.cast and step.cast.condition
    return not condition or (condition.trait in chip.aclnn.torch_traits.split()) == condition.present


def audit_on(log: Log, chip: Chip) -> ChipAudit:
    costs, rows = Costs(chip), dict[Cast, AuditedCast]()
    steps = (step for step in log.card_steps() if _is_launched(step, chip))
    for order, (step, warmth) in enumerate(with_warmth(steps, chip.l2_bytes)):
        if step.cast is None:
            costs.other_kernel_ran()
            continue
        if step.cast not in rows:
            refusal = costs.refusal(step.cast, warmth)
            rows[step.cast] = AuditedCast(step.cast, None if refusal else costs.engine(step.cast), refusal, order)
        _add_launch(rows[step.cast], step, order, warmth, costs)
    for row in rows.values():
        row.advice = advice_for(row.cast, chip, row.engine, row.refusal, row.waste)
    return ChipAudit(chip, sorted(rows.values(), key=lambda row: (row.engine is not None, -row.time_us)))


def _add_launch(row: AuditedCast, step: Step, order: int, warmth: float, costs: Costs) -> None:
    cast_us, moves_us = costs.launch(row.cast, warmth) if row.engine else (0.0, 0.0)
    row.count += 1
    row.time_us += cast_us + moves_us
    row.moves_us += moves_us
    row.warmth += (warmth - row.warmth) / row.count
    if step.waste:
        row.waste = step.waste
        row.wasted += 1
        row.wasted_us += cast_us + moves_us
    if step.damage:
        row.damage = step.damage.plus(row.damage or Damage())
        if step.damage.happened and row.first_damage is None:
            row.first_damage = order
