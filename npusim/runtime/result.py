"""What one launch gave."""

from collections.abc import Callable
from dataclasses import asdict, dataclass, field
from functools import cached_property
from typing import Any, NamedTuple

from npusim.chips import Chip
from npusim.errors import Finding, UsageError
from npusim.numerics import Array, TypedArray
from npusim.numerics.scaled import ScaledTensor
from npusim.numerics.statistics import Statistics, compare
from npusim.program import Program
from npusim.runtime.trust import Trust, Work
from npusim.timing import Timing


@dataclass(frozen=True)
class PipeUse:
    """Means per core."""

    busy_cycles: float
    busy_us: float


@dataclass(frozen=True)
class Tiling:
    """How an operator split its work. All but `cores` and `buffers` count elements or tiles of one core."""

    cores: int
    tile: int
    buffers: int
    core_elements: int  # of the busiest core
    tiles: int
    last_tile: int
    last_core_tiles: int
    last_core_last_tile: int
    ub_bytes: int


@dataclass(frozen=True, eq=False)
class Start:
    """How a device began. The results of one device share one, so that a trace can tell devices apart."""

    cache: str
    shortcuts: bool
    icache: str = "cold"


class Scaling(NamedTuple):
    """What a quantiser did."""

    scheme: str
    operator: str  # the vendor's name
    kernel: str
    reads: int  # how often it read its input
    divides: bool  # the result passed through a division, whose last bit the vendor does not specify


class CastData(NamedTuple):
    before: TypedArray
    after: TypedArray


@dataclass(eq=False, repr=False)
class Result:
    """What one launch gave. `chain`, `overflow` and `tiling` describe an operator, and are empty for a kernel."""

    chip: Chip
    """The chip that it ran on, with any overrides."""
    program: Program
    """The instructions that ran, and their tensors."""
    timing: Timing
    findings: list[Finding]
    """The warnings. An error raises `ProgramError` instead, unless its kind was allowed."""
    record: Callable[[], Timing]  # runs the timing model again from the same L2 state, and fills `spans`
    start: Start = field(default_factory=lambda: Start("auto", True))
    chain: list[str] = field(default_factory=list)
    """The steps that each element went through, such as `cvt:float16:rint`."""
    overflow: str = ""
    """What the cast does with a value out of range, in words."""
    tiling: Tiling | None = None
    """How the work was split: `cores`, `tile`, `buffers`, `tiles` and `ub_bytes`."""
    data: CastData | None = None
    convert: Callable[[Array], Array] | None = None  # what the program makes of any codes, if it treats each alike
    scaling: Scaling | None = None
    """A quantiser's `scheme`, `operator` and `kernel`; None for a plain cast."""
    scaled: ScaledTensor | None = None  # a quantiser's output with its scales

    def timeline(self) -> Timing:
        """The timing with its `spans`, which only drawings need."""
        return self.timing if self.timing.spans else self.record()

    @property
    def output(self) -> Array | None:
        """An operator's output as a NumPy array; None for an estimate or your own kernel."""
        return self.data.after.users_copy if self.data else None

    @property
    def scale(self) -> Array | None:
        """A quantiser's scales: float32, or float8_e8m0fnu for MX."""
        return self.scaled.scale.users_copy if self.scaled else None

    @property
    def offset(self) -> Array | None:
        """An asymmetric quantiser's offsets. The input is about (output - offset) * scale."""
        return self.scaled.offset.users_copy if self.scaled and self.scaled.offset else None

    def dequantize(self) -> Array:
        """A quantiser's output as float32, with its scales applied and any smoothing undone."""
        if not self.scaled:
            raise UsageError("Only a result of npusim.quantize has scales and data to dequantise.")
        return self.scaled.dequantize()

    @cached_property
    def statistics(self) -> Statistics | None:
        """What the cast did to the numbers: a `Statistics`, or None without data."""
        if self.data and self.scaled:
            return self.scaled.compared_with(self.data.before)
        return compare(*self.data, self.convert) if self.data else None

    @cached_property
    def trust(self) -> Trust:
        """How far to trust the time: a `Trust`."""
        work: Work = "quantiser" if self.scaling else "cast" if self.chain else "kernel"
        return Trust(self.chip, self.program, work, self.timing, self.start.cache)

    @property
    def cycles(self) -> int:
        """The launch's duration in core cycles, from dispatch to completion."""
        return round(self.timing.cycles)

    @property
    def time_us(self) -> float:
        """The same in microseconds: what the profiler calls the task's duration."""
        return self.cycles / self.chip.clock_mhz

    @property
    def cores(self) -> int:
        """How many cores it used."""
        return min(self.program.blocks, self.chip.cores)

    @property
    def engine(self) -> str:
        """`aicore`, or `aicpu` for a cast that falls back to the AI CPU."""
        return self.program.engine

    @property
    def rough(self) -> bool:
        """Whether the time is an order of magnitude only, as it is on the AI CPU."""
        return self.engine == "aicpu"

    @property
    def bottleneck(self) -> str:
        """What needs the most time by itself: `launch`, `memory`, `scalar`, `vector`, `mte2` or `mte3`."""
        return self.timing.bottleneck

    @property
    def pipes(self) -> dict[str, PipeUse]:
        """Each pipe's `busy_cycles` and `busy_us`, as means over the cores."""
        return {pipe: PipeUse(busy, busy / self.chip.clock_mhz) for pipe, busy in self.timing.busy.items()}

    def to_dict(self) -> dict[str, Any]:
        """Plain data, ready for JSON."""
        return {
            "chip": self.chip.name,
            "soc": self.chip.soc,
            "name": self.program.name,
            "cycles": self.cycles,
            "time_us": self.time_us,
            "rough": self.rough,
            "cores": self.cores,
            "engine": self.engine,
            "chain": self.chain,
            "overflow": self.overflow,
            "scaling": self.scaling and self.scaling._asdict(),
            "tiling": self.tiling and asdict(self.tiling),
            "cache": self.timing.cache,
            "icache": self.timing.icache,
            "bottleneck": self.bottleneck,
            "memory_limit": self.timing.memory_limit or None,
            "trust": self.trust.to_dict(),
            "pipes": {pipe: asdict(use) for pipe, use in self.pipes.items()},
            "findings": [finding.to_dict() for finding in self.findings],
            "statistics": self.statistics and self.statistics.to_dict(),
        }

    def __repr__(self) -> str:
        return (
            f"<Result {self.program.name} on {self.chip.name}: {self.cycles:,} cycles, {self.time_us:,.2f} us, "
            f"bound by {self.bottleneck}, {len(self.findings)} findings>"
        )
