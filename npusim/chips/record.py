"""The `Chip` record: every figure and table that tells one chip from another."""

from functools import cached_property
from typing import Annotated, Any, Literal

from msgspec import Meta, Struct, structs

from npusim.chips.quantisers import Operator, Quantiser
from npusim.chips.routes import AclnnTables
from npusim.numerics import DType, Saturation

CastRoutine = Literal[
    "dequantise", "through-float32", "software", "never-saturates", "always-saturates", "nan-gives-largest"
]
Basis = Literal["documented", "measured", "fitted", "assumed"]
_Cycles = Annotated[float, Meta(ge=0, le=1e9)]

BLOCK_BYTES = 32
REPEAT_BYTES = 256
# What `register_based` stands for. The simulator reads only these.
REGISTER_CAPABILITIES = (
    "vector_registers",
    "count_form_keeps_mask",
    "extended_copy_pad",
    "extended_control",
    "pipe_resets_control",
    "mutex_queues",
    "loop_gm_barrier",
    "stock_tiles_by_source",
)


class Evidence(Struct, frozen=True, forbid_unknown_fields=True):
    """Where a figure comes from."""

    basis: Basis
    source: str


class RepeatCycles(Struct, frozen=True, forbid_unknown_fields=True):
    """What one repeat of a vector instruction costs, and where that figure comes from."""

    value: _Cycles
    basis: Basis
    source: str
    by_type: dict[str, _Cycles] = {}  # the types that cost something else
    startups: Annotated[int, Meta(ge=0, le=1000)] = 1  # more than one where it stands for several instructions

    def of(self, dtype: DType) -> float:
        return self.by_type.get(dtype.name, self.value)

    @property
    def is_assumed(self) -> bool:
        return self.basis == "assumed"


class TrackRecord(Struct, frozen=True, forbid_unknown_fields=True):
    """An architecture's errors on silicon measurements that were left out of the fit. None means that there are none.

    Errors are medians, as fractions. A margin is the factor either way that holds nine measurements in ten.
    """

    pairs: str = ""  # casts that were timed on silicon, each as SOURCE>DESTINATION
    socs: str = ""  # that they were timed on
    cast_error: float | None = None
    operator_error: float | None = None  # element-wise operators, where they have to stand in for casts
    margin: float = 2.0
    quantiser_error: float | None = None
    quantiser_margin: float | None = None
    borrowed_error: float = 0.3  # for hardware without a record: about that of one architecture's figures on another


def _figure(unit: str, meaning: str, least: float = 0, most: float = 1e9, **limits: Any) -> Meta:
    return Meta(title=unit, description=meaning, ge=least, le=most, **limits)


def _cycles(meaning: str) -> Meta:
    return _figure("cycles", meaning)


def _rate(unit: str, meaning: str) -> Meta:
    return _figure(unit, meaning, least=0.001)


def _size(meaning: str, least: int, most: int, **limits: Any) -> Meta:
    return _figure("bytes", meaning, least, most, **limits)


def _count(meaning: str, most: int) -> Meta:
    return _figure("count", meaning, 1, most)


def _switch(meaning: str) -> Meta:
    return Meta(title="yes/no", description=meaning)


class Chip(Struct, frozen=True, eq=False, dict=True, kw_only=True, forbid_unknown_fields=True):
    """One chip. Make one with `load_chip`; a field with a unit can be overridden by name."""

    name: str
    title: str
    product: str
    soc: str
    architecture: str
    remark: str = ""  # shown with what the chip supports

    cores: Annotated[int, _count("Cores that run vector kernels", 1024)]
    clock_mhz: Annotated[float, _rate("MHz", "Core clock")]
    ub_bytes: Annotated[int, _size("Usable UB of one core", 1024, 2**24, multiple_of=BLOCK_BYTES)]
    l2_bytes: Annotated[int, _size("L2 capacity", 1024, 2**40)]
    gm_bytes: Annotated[int, _size("GM capacity", 1024, 2**50)]

    memory_gbs: Annotated[float, _rate("GB/s", "Nominal memory bandwidth")]
    memory_efficiency: Annotated[
        float, _figure("ratio", "Share of memory_gbs that a stream of reads sustains", 0.001, 2)
    ]
    turnaround_ns: Annotated[float, _figure("ns", "Memory time lost by each read that forces write-backs")]
    write_back_ns_per_kib: Annotated[
        float, _figure("ns/KiB", "Memory time lost for each KiB that a read evicts from L2")
    ]
    write_through: Annotated[float, _figure("ratio", "Share of a write that L2 passes on to memory at once", 0, 1)]
    l2_gbs: Annotated[float, _rate("GB/s", "Nominal L2 bandwidth")]
    l2_efficiency: Annotated[float, _figure("ratio", "Share of l2_gbs that copies sustain", 0.001, 2)]
    line_bytes: Annotated[int, _size("Line size; a misaligned burst is widened to whole lines", 32, 4096)]
    burst_overhead_bytes: Annotated[float, _figure("bytes", "Shared bandwidth that a burst uses beyond its data")]
    same_line_slowdown: Annotated[float, _figure("ratio", "Slowdown when cores read the same line at once", 1)]
    warm_limit: Annotated[float, _figure("ratio", "Data size / L2 size at which `auto` has a 50% hit rate")]
    auto_dirty_share: Annotated[float, _figure("ratio", "Share of `dirty`'s write-backs that `auto` assumes", 0, 1)]
    reuse_window: Annotated[float, _figure("ratio", "In replay, traffic / L2 size that evicts an output; 0 if unknown")]

    read_bytes_per_cycle: Annotated[float, _rate("bytes/cycle", "Read rate of one DMA queue from L2")]
    miss_bytes_per_cycle: Annotated[float, _rate("bytes/cycle", "One DMA queue's rate on L2 misses")]
    write_bytes_per_cycle: Annotated[float, _rate("bytes/cycle", "Write rate of one DMA queue to L2")]
    hit_latency_ns: Annotated[float, _figure("ns", "Latency of a read that hits L2")]
    miss_latency_ns: Annotated[float, _figure("ns", "Latency of a read that misses L2")]
    write_latency_ns: Annotated[float, _figure("ns", "Latency of a write")]
    hit_latency_cycles: Annotated[float, _cycles("hit_latency_ns in cycles; if set, it holds at any clock")] = 0.0
    miss_latency_cycles: Annotated[float, _cycles("miss_latency_ns in cycles; if set, it holds at any clock")] = 0.0
    write_latency_cycles: Annotated[float, _cycles("write_latency_ns in cycles; if set, it holds at any clock")] = 0.0
    copy_interval_cycles: Annotated[float, _cycles("Shortest interval between copies on one DMA queue")]
    dma_queues: Annotated[int, _count("DMA queues of one core in each direction, each with its own port", 64)]
    dma_outstanding: Annotated[int, _count("Copies in flight on one DMA queue", 4096)]

    queue_depth: Annotated[int, _count("Instructions that can wait in one pipe's queue", 4096)]
    issue_cycles: Annotated[float, _cycles("Scalar time to issue a copy or vector instruction")]
    flag_issue_cycles: Annotated[float, _cycles("Scalar time to issue a flag, barrier or register write")]
    flag_latency_cycles: Annotated[float, _cycles("From a flag's set to the release of its wait")]
    scalar_access_cycles: Annotated[float, _cycles("A scalar load or store")]
    scalar_operation_cycles: Annotated[float, _cycles("One operation of scalar arithmetic in a Python kernel")]
    sync_all_cycles: Annotated[float, _cycles("A barrier across cores, after the last arrives")]

    vector_bytes_per_cycle: Annotated[float, _rate("bytes/cycle", "Width of the vector unit; a repeat is 256 bytes")]
    vector_startup_cycles: Annotated[float, _cycles("Fixed cost of an arithmetic instruction")]
    cast_startup_cycles: Annotated[float, _cycles("Fixed cost of a Cast")]
    narrowing_repeat_cycles: Annotated[float, _cycles("One repeat of a narrowing Cast without a listed rate")]
    read_conflict_cycles: Annotated[float, _cycles("Added to a repeat by each further access to a bank group")]
    write_conflict_cycles: Annotated[float, _cycles("Added to a repeat that reads a bank being written")]
    emulated_startup_cycles: Annotated[float, _cycles("Fixed cost of a step that has no instruction")]
    emulated_repeat_cycles: Annotated[float, _cycles("One repeat of a step that has no instruction")]
    packing_repeat_cycles: Annotated[float, _cycles("Cost of narrowing 128 integers to their low bits")]
    extension_startup_cycles: Annotated[float, _cycles("Fixed cost of widening integers without an instruction")]
    vector_alus: Annotated[int, _count("Arithmetic instructions that a register loop issues in a cycle", 64)]
    ub_bank_groups: Annotated[int, _count("Bank groups that UB's blocks interleave over", 64)]
    ub_banks_per_group: Annotated[int, _count("Banks in a group", 64)]
    ub_bank_stride_bytes: Annotated[int, _size("Distance between the banks of a group", 32, 2**24)]

    launch_ns: Annotated[float, _figure("ns", "Dispatch and completion of a task, outside the cores")]
    core_launch_ns: Annotated[float, _figure("ns", "Interval between the starts of the first two blocks")]
    launch_exponent: Annotated[
        float, _figure("power", "Block n starts at core_launch_ns times n to this power", 0.25, 2)
    ]
    launch_stagger: Annotated[
        float, _figure("ratio", "1: blocks start when dispatched; 0: all start with the last", 0, 1)
    ]
    kernel_start_cycles: Annotated[float, _cycles("From a core's start to a kernel's first instruction")]
    icache_start_cycles: Annotated[float, _cycles("Part of kernel_start_cycles that a warm instruction cache saves")]
    icache_launch_share: Annotated[
        float, _figure("ratio", "Share of the blocks' common wait that a warm instruction cache saves", 0, 1)
    ]
    operator_setup_cycles: Annotated[float, _cycles("The stock operator's own set-up on each core")]
    aicpu_launch_us: Annotated[float, _figure("us", "Fixed cost of an AI CPU task")]
    aicpu_ns_per_element: Annotated[float, _figure("ns", "AI CPU time for one element")]
    calibration_error: Annotated[float, _figure("ratio", "Median error of `calibrate` on cases left out; 0 if none")]

    event_ids: Annotated[int, _count("Flags for each ordered pair of pipes", 64)]
    copy_pad_bits: Annotated[int, _figure("bits", "Widest element of DataCopyPad; 0 if it is absent", 0, 128)]
    switchable_saturation: Annotated[bool, _switch("Whether saturation can be switched off")]
    deq_scale_preset: Annotated[bool, _switch("Whether the deq scale starts at 1")]
    reinterprets_global: Annotated[bool, _switch("Whether a GM tensor can be retyped")]
    ub_to_ub_copy: Annotated[bool, _switch("Whether DataCopy works within UB")]
    register_based: Annotated[bool, _switch("Shorthand that sets the eight capabilities below")]
    vector_registers: Annotated[bool, _switch("Whether vector code keeps values in registers between its steps")]
    count_form_keeps_mask: Annotated[bool, _switch("Whether a call with a count leaves the vector mask as it was")]
    extended_copy_pad: Annotated[bool, _switch("Whether DataCopyPad has compact mode and negative gaps")]
    extended_control: Annotated[bool, _switch("Whether CTRL has the bits for NaN and per-instruction saturation")]
    pipe_resets_control: Annotated[bool, _switch("Whether making or resetting a TPipe resets CTRL")]
    mutex_queues: Annotated[bool, _switch("Whether queues use mutexes, and so leave the low event ids alone")]
    loop_gm_barrier: Annotated[bool, _switch("Whether a Python loop's gm_barrier adds a flag")]
    stock_tiles_by_source: Annotated[bool, _switch("Whether the stock cast tiles by source bytes")]

    casts: dict[str, dict[str, str]]  # source, destination: modes
    cast_routines: dict[str, dict[str, CastRoutine]] = {}  # pairs that are not one plain rounding
    cast_rates: dict[str, dict[str, Annotated[float, Meta(ge=0.001, le=1e9)]]] = {}  # elements per cycle
    scalar_casts: dict[str, dict[str, str]] = {}  # as `casts`, for the scalar unit
    arithmetic: dict[str, str]  # operation: types, starred if they have the count form only
    atomics: dict[Literal["add", "max", "min"], str] = {}  # how a store can combine with GM: types
    repeat_cycles: dict[str, RepeatCycles]  # by operation
    quirks: dict[str, str] = {}  # operation: the ways in which this chip departs from its plain definition
    register_casts: dict[str, dict[str, str]] = {}  # as `casts`, between registers; "any" if a pair never rounds
    register_types: dict[str, str] = {}  # as `arithmetic`, for operations on registers
    register_cycles: dict[str, RepeatCycles] = {}  # of one register, by operation
    aclnn: AclnnTables = AclnnTables()
    quantisers: dict[Operator, Quantiser] = {}

    track_record: TrackRecord = TrackRecord()
    evidence: dict[str, Evidence] = {}
    overrides: dict[str, Any] = {}  # on top of the shipped SoC, so that a trace can name this chip

    def cast_modes(self, src: DType, dst: DType) -> tuple[str, ...]:
        """The modes of the Cast instruction for a pair; none if there is no such instruction."""
        return tuple(self.casts.get(src.name, {}).get(dst.name, "").split())

    def cast_routine(self, src: DType, dst: DType) -> CastRoutine | None:
        return self.cast_routines.get(src.name, {}).get(dst.name)

    def has_type(self, dtype: DType) -> bool:
        """Types of 16 bits or more, and bytes, can be emulated anywhere. Narrower numbers need a Cast."""
        if dtype.bits > 8 or (dtype.bits == 8 and not dtype.is_float):
            return True
        return dtype.name in self.casts or any(dtype.name in row for row in self.casts.values())

    def computes(self, operation: str, dtype: DType | str, count_form: bool = True) -> bool:
        """An operation that converts has its types as `SOURCE>DESTINATION`."""
        types = self.arithmetic.get(operation, "").split()
        return str(dtype) in types or (count_form and f"{dtype}*" in types)

    def vector_cycles(self, operation: str, dtype: DType, repeats: int) -> float:
        """The cost of so many repeats, bank conflicts aside."""
        listed = self.repeat_cycles[operation]
        return listed.startups * self.vector_startup_cycles + repeats * listed.of(dtype)

    def quirks_of(self, operation: str) -> frozenset[str]:
        return frozenset(self.quirks.get(operation, "").split())

    def assumes(self, parameter: str) -> bool:
        return self.evidence[parameter].basis == "assumed"

    def can_pad(self, *types: DType) -> bool:
        """Whether DataCopyPad takes all these types. A complex number moves as its parts."""
        return all((dtype.part or dtype).bits <= self.copy_pad_bits for dtype in types)

    @cached_property
    def default_saturation(self) -> Saturation:
        return Saturation() if self.switchable_saturation else Saturation(floats=True, integers=True)

    @cached_property
    def without_startups(self) -> "Chip":
        """The same chip with no fixed cost for a vector instruction, which leaves the cost of its repeats."""
        startups = [name for name in self.__struct_fields__ if name.endswith("_startup_cycles")]
        return structs.replace(self, **dict.fromkeys(startups, 0.0))

    def cycles_of(self, nanoseconds: float) -> float:
        return nanoseconds * self.clock_mhz / 1000

    def __repr__(self) -> str:
        return f"<Chip {self.name}: {self.soc}, {self.cores} cores at {self.clock_mhz:g} MHz>"
