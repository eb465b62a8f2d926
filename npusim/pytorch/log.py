"""What a recording holds: the operations in order, and the casts among them. Nothing here depends on a chip."""

from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from npusim.errors import Location
from npusim.isa.views import Layout
from npusim.operators.quantisers import Scheme

Cause = Literal["explicit", "autocast", "promotion", "transfer", "quantiser"]
Waste = Literal["round-trip", "weight", "repeat"]


class Site(NamedTuple):
    """Where an operation comes from. In a backward pass, that is where its forward operation came from."""

    line: Location | None = None  # in the user's code
    library_line: Location | None = None
    module: str = ""
    backward: bool = False


class Condition(NamedTuple):
    """A cast that only the chips with a trait launch, or only those without it. See `aclnn.torch_traits`."""

    trait: str
    present: bool


class Cast(NamedTuple):
    """One launch of Cast, or of a quantiser. Types go by name, since torch has some that no chip has."""

    src: str
    dst: str
    source: Layout  # gathered first if it is not contiguous
    target: Layout  # broadcast or scattered afterwards if it is larger, or not contiguous
    cause: Cause
    operator: str
    site: Site
    of_weight: bool = False
    condition: Condition | None = None
    scheme: Scheme | None = None  # a quantiser's


class Damage(NamedTuple):
    """Counts of elements."""

    elements: int = 0
    overflowed: int = 0
    became_nan: int = 0
    became_zero: int = 0
    not_finite_before: int = 0

    def plus(self, other: "Damage") -> "Damage":
        return Damage(*(ours + theirs for ours, theirs in zip(self, other, strict=True)))

    @property
    def happened(self) -> bool:
        return any(self[1:])


class Span(NamedTuple):
    """Bytes of one block of the card's memory."""

    block: int
    start: int
    size: int


class Step(NamedTuple):
    """One operation. A cast reads its input first."""

    reads: tuple[Span, ...]
    writes: tuple[Span, ...]
    on_card: bool
    cast: Cast | None = None
    waste: Waste | None = None
    damage: Damage | None = None


@dataclass
class Log:
    checks_data: bool = False
    steps: list[Step] = field(default_factory=list)
    uses_card: bool = False  # if no tensor was ever put on the card, all are taken to be there
    notes: dict[str, Site] = field(default_factory=dict)  # each with where it first applied

    def card_steps(self) -> list[Step]:
        return [step for step in self.steps if step.on_card or not self.uses_card]
