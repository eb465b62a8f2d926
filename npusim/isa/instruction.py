"""What every instruction declares: its legality, its effect, the bytes it touches and its cost."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any, Literal, NamedTuple, Protocol

from msgspec import Struct

from npusim.chips import BLOCK_BYTES, Chip
from npusim.errors import Finding, Location
from npusim.isa.operands import Access, Operand
from npusim.numerics import Array, DType, Saturation

Pipe = Literal["scalar", "vector", "mte2", "mte3"]
PIPES: tuple[Pipe, ...] = ("scalar", "vector", "mte2", "mte3")
VENDOR_PIPE_NAMES: dict[Pipe, str] = {"scalar": "S", "vector": "V", "mte2": "MTE2", "mte3": "MTE3"}
SELF_ORDERED: tuple[Pipe, ...] = ("scalar", "vector")  # by the hardware, or by barriers that the compiler adds

POISON = 0xCD  # what fresh UB, and memory outside a tensor, reads as
UNSET = 0xFF  # marks an uninitialised byte in the shadow of UB


class Control(NamedTuple):
    """The bits of the CTRL register that affect values."""

    floats: bool  # bit 48 clear: narrow floats saturate
    integers: bool  # bit 59 clear: casts to integers saturate
    arithmetic: bool = False  # bit 53: integer arithmetic saturates
    keep_nan: bool = False  # bit 50: NaN survives a saturating cast to float8
    per_instruction: bool = False  # bit 60 clear: Cast ignores the first two

    @property
    def saturation(self) -> Saturation:
        return Saturation(self.floats, self.integers)


class Core(Protocol):
    """The state that an instruction runs against."""

    chip: Chip
    control: Control
    deq_scale: float | None
    special: dict[str, Any]  # the special registers that rows set, by name; in a shadow, whether each is marked
    fill: int  # what a byte holds before anything writes it

    @property
    def real(self) -> "Core | None":
        """The core that a shadow stands for."""

    def view(self, operand: Operand) -> Array:
        """The bytes from the operand's address on."""

    def report(self, finding: Finding) -> None: ...

    def computed(self, instruction: Any, step: Any, inputs: Sequence[Array], result: Array) -> None:
        """Shows a checker what one pass of a vector instruction read, and its first result before that is written."""

    def computed_in_registers(self, function: Any, values: Any) -> None:
        """Shows a checker every value of a vector function that has just run."""


class Cores(Core, Protocol):
    """Several cores that run the same instructions."""

    def views(self, operand: Operand) -> Array:
        """A row for each core, of the bytes from the operand's address on."""


class Instruction(Struct, frozen=True, kw_only=True, gc=False):  # launches hold millions, and none is in a cycle
    where: Location | None = None

    @property
    def pipe(self) -> Pipe:
        return "scalar"

    @property
    def name(self) -> str:
        """What to call it in a message."""
        return type(self).__name__

    def faults(self, chip: Chip) -> Iterator[Finding]:
        """What is illegal about it, wherever and whenever it runs."""
        yield from ()

    def accesses(self) -> Sequence[Access]:
        return ()

    def execute(self, core: Core) -> Array | None:
        """Change the core's bytes or registers. A scalar load returns the code that it read."""
        return None

    @property
    def runs_in_lockstep(self) -> bool:
        """Whether it has `execute_in_lockstep`."""
        return False

    def execute_in_lockstep(self, cores: Cores) -> None:
        raise NotImplementedError

    def taint(self, shadow: Core) -> None:
        """Update a shadow of UB whose nonzero bytes are the uninitialised ones."""
        for operand, writes, spans in self.accesses():
            if writes and not operand.in_gm:
                view = shadow.view(operand)
                for start, stop in spans.tolist():
                    view[start:stop] = 0

    def cycles(self, chip: Chip) -> float:
        """How long it holds its pipe. Copies to and from GM are priced by the memory model."""
        return 0.0

    def issue_cycles(self, chip: Chip) -> float:
        """How long the scalar unit takes to hand it over."""
        return chip.issue_cycles

    def fault(self, kind: str, problem: str, **details: Any) -> Finding:
        """A finding at its line, with its name as the fact `instruction`. The rest is as for `Finding.of`."""
        return Finding.of(kind, problem, self.where, instruction=self.name, **details)


def alignment_faults(name: str, operands: Iterable[Operand], where: Location | None = None) -> Iterator[Finding]:
    for operand in operands:
        if not operand.in_gm and operand.address() % BLOCK_BYTES:
            yield Finding.of(
                "misaligned",
                "{instruction} uses {memory} at UB address {address:,}, which is not a multiple of 32 bytes.",
                where,
                advice="Start at a multiple of {elements} elements.",
                instruction=name,
                memory=operand.memory.name,
                address=operand.address(),
                elements=elements_per_block(operand.dtype),
            )


def elements_per_block(dtype: DType) -> int:
    return BLOCK_BYTES * 8 // dtype.bits


def offered_by(products: Sequence[str]) -> str:
    return f"Products that have it: {', '.join(products)}." if products else "No product has it."
