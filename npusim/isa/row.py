"""A row of the instruction table, and a form: one use of a row, with its operands and extent.

A row only declares. Everything that follows from a form, such as the elements that each operand covers, is worked
out on first use and kept with the form. Equal forms are one object, so a kernel's loop pays for that once.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import Any, Literal, NamedTuple

from msgspec import Struct

from npusim.chips import Chip
from npusim.errors import Finding, Location
from npusim.isa.instruction import Core, elements_per_block
from npusim.isa.lanes import (
    MOST_REPEATS,
    Extent,
    Lanes,
    Repeats,
    Stride,
    StridedLanes,
    counter_of,
    element_lanes,
    per_repeat,
    repeat_count,
    wrapped,
)
from npusim.isa.operands import Access, Operand
from npusim.numerics import MODES, Array, DType, parse_mode
from npusim.wording import Title

REQUIRED: Any = object()  # the default of an option that has none
USUAL_MASK_FORM = ("mask", "repeat_times", "repeat_params")
_LONGEST_REPEAT = 1 << 17  # elements; more than any UB holds of 16 bits

Shape = Callable[["Form", "Role", DType], Lanes]  # which elements of an operand a form covers
Check = Callable[["Form", Chip], Iterator[Finding]]


def each_lane(form: "Form", role: "Role", dtype: DType) -> Lanes:
    """The usual shape: an element for each enabled lane, placed by the operand's strides."""
    return element_lanes(form.issued_extent, dtype, form.stride_of(role), form.width)


@dataclass(frozen=True, eq=False)
class Role:
    """What a row does with one operand."""

    name: str
    access: Literal["read", "write", "update", "scratch"] = "read"
    shape: Shape = each_lane
    # Operands that are "shared" have one type. One with its "own" makes the row convert. A bit mask takes "any".
    dtype: Literal["shared", "own", "any"] = "shared"
    strided: bool = True  # a mask form gives it strides
    aligned: bool = True  # it starts on a block
    optional: bool = False  # it may be None, and goes by its name in a trace
    parameter: str = ""  # its name in a kernel's call, if that differs
    implicit: bool = False  # a call does not name it, because the running block supplies it
    steers: bool = False  # its values decide which elements move, so the row's `unset` gets them too
    dense_stride: Stride | None = None  # for a trace that gives none, if its strides do not count blocks


class Choice(NamedTuple):
    """The words that an option takes, in the order of the vendor's enumeration."""

    words: tuple[str, ...]
    enum: str = ""
    parse: Callable[[str], str] | None = None  # for words that have other spellings


ROUND_MODE = Choice(MODES, "RoundMode", parse_mode)


class Option(NamedTuple):
    """An argument that is neither an operand nor the scalar. Its kind is a `Choice` or a type."""

    name: str
    kind: Any
    default: Any = REQUIRED
    parameter: str = ""  # its name in a kernel's call, if that differs
    template: bool = False  # C++ takes it as a template argument, and Python by keyword
    implicit: bool = False  # a call does not name it, because the running block supplies it


class Cost(NamedTuple):
    cycles: float
    is_assumed: bool  # its rate is neither documented, measured nor fitted


class Context(NamedTuple):
    """What a row's function may need beside its inputs."""

    form: "Form"
    core: Core
    where: Location | None


def in_any_input(form: "Form", first: Array, *others: Array) -> Array:
    for other in others:
        first = first | other
    return first


@dataclass(frozen=True, eq=False, kw_only=True, repr=False)
class Row:
    """One vector instruction.

    `function` takes a `Context`, the codes of each operand that is read, and the scalar's code if there is one. It
    returns the codes of the operand that is written, or a tuple of them for several.

    `unset` takes the form, which elements of each operand that is read are uninitialised, and then the codes of those
    that steer. It returns the same for the results.
    """

    name: str
    roles: tuple[Role, ...]  # the destination first
    function: Callable[..., Any]
    checks: tuple[Check, ...]  # its types, and whatever else `legality` does not ask of every row
    cost: Callable[["Form", Chip], Cost]

    asc: str = ""  # the call in Python kernels, if there is one
    cpp: str = ""  # the same in C++; rows with one name are its overloads
    cpp_aliases: tuple[str, ...] = ()  # older names with the same parameters
    mnemonic: str = ""  # in traces; the name if left out
    title: str = ""  # in messages; the mnemonic if left out
    key: str = ""  # in the tables of chip files; the name if left out
    library: bool = False  # a trace asks for it with `library=true`, since an instruction may have its mnemonic

    has_scalar: bool = False
    options: tuple[Option, ...] = ()
    leading: tuple[str, ...] = ()  # a call's first parameters, if they are not in the usual order
    signatures: tuple[str, ...] = ()  # all the parameters of each overload, if they follow no pattern
    repeat_params: str = ""  # the record of strides, if it is not the unary or binary one that the roles imply
    has_count: bool = True
    mask_forms: tuple[tuple[str, ...], ...] = (USUAL_MASK_FORM,)  # the parameters of each, in order
    uses_mask: bool = True  # if not, it runs whole repeats; if so, a form without a mask takes the register's
    counts_each_repeat: bool = False  # in counter mode the mask is the length of a repeat, and the repeats still count
    counts_source_lanes: bool = False  # a repeat is eight blocks of the source, even if the result is wider
    most_repeats: int = MOST_REPEATS  # the field wraps beyond it
    most_stride: Stride | None = None  # if its fields are wider than usual
    is_positional: bool = False  # a result depends on where its lane is, or on a register
    sets: str = ""  # the special register that its function sets
    uses: str = ""  # the special register that its function reads
    is_sequence: bool = False  # it stands for several instructions, so the limits of one's fields do not bind it
    takes_several_cores: bool = False  # its operands are dense, and its function takes several cores' end to end
    accumulates: bool = False  # a repeat may read, as its second source, what an earlier one wrote
    issued_extent: Callable[["Form"], Extent] | None = None  # where a chip runs other lanes than were asked for
    unset: Callable[..., Any] = in_any_input

    def __post_init__(self) -> None:
        object.__setattr__(self, "mnemonic", self.mnemonic or self.name)
        object.__setattr__(self, "title", Title(self.title or self.mnemonic).called(self.cpp))
        object.__setattr__(self, "key", self.key or self.name)

    @cached_property
    def defaults(self) -> tuple[Any, ...]:
        return tuple(option.default for option in self.options)

    def __repr__(self) -> str:
        return f"<Row {self.name}>"


class Part(NamedTuple):
    """An operand with the elements that a form covers."""

    role: Role
    operand: Operand
    lanes: Lanes

    @property
    def range(self) -> tuple[int, int]:
        start = self.operand.address()
        return start, start + self.lanes.reach


class Pass(NamedTuple):
    """What one call of a row's function reads and writes."""

    inputs: tuple[Part, ...]
    outputs: tuple[Part, ...]

    @classmethod
    def of(cls, parts: list[Part]) -> "Pass":
        inputs = tuple(part for part in parts if part.role.access in ("read", "update"))
        return cls(inputs, tuple(part for part in parts if part.role.access in ("write", "update")))


class Form(Struct, frozen=True, dict=True, cache_hash=True):
    """A vector instruction without its scalar and its source line. Make one with `form_of`."""

    row: Row
    operands: tuple[Operand | None, ...]  # one for each role
    extent: Extent
    arguments: tuple[Any, ...]  # one for each option
    quirks: frozenset[str]  # the row's, on the chip that it was written for

    @cached_property
    def options(self) -> dict[str, Any]:
        return {option.name: value for option, value in zip(self.row.options, self.arguments, strict=True)}

    @cached_property
    def given(self) -> dict[Role, Operand]:
        """The operands that were not left out."""
        return {role: operand for role, operand in zip(self.row.roles, self.operands, strict=True) if operand}

    @cached_property
    def types(self) -> tuple[DType, ...]:
        """Those of the operands that hold numbers, the destination's first."""
        return numeric_types(self.row, self.operands)

    @cached_property
    def dtype(self) -> DType:
        """The type that it computes in, which is also its scalar's."""
        return self.types[-1]

    @cached_property
    def width(self) -> int:
        """The lanes of one repeat."""
        if self.row.counts_each_repeat and isinstance(self.extent, Repeats) and self.extent.counter:
            return min(max(counter_of(self.extent), 1), _LONGEST_REPEAT)
        return repeat_width(self.row, self.types)

    @cached_property
    def issued_extent(self) -> Extent:
        """The lanes that the device runs."""
        if self.row.issued_extent:
            return self.row.issued_extent(self)
        most = self.row.most_repeats
        if isinstance(self.extent, Repeats):
            if self.row.counts_each_repeat and self.extent.counter:
                return wrapped(Repeats(counter_of(self.extent), self.extent.times, self.extent.strides), most)
            if not self.row.uses_mask:
                return wrapped(Repeats(self.width, self.extent.times, self.extent.strides))
        return self.extent if self.row.is_sequence else wrapped(self.extent, most)

    @cached_property
    def repeats(self) -> int:
        return repeat_count(self.issued_extent, self.width)

    def fault(self, kind: str, problem: str, **details: Any) -> Finding:
        """As `Instruction.fault`, but with no location yet."""
        return Finding.of(kind, problem, instruction=self.row.title, **details)

    def stride_of(self, role: Role) -> Stride | None:
        if not (role.strided and isinstance(self.extent, Repeats)):
            return None
        strided = [each for each in self.row.roles if each.strided]
        return self.extent.strides[strided.index(role)]

    def repeat_strides(self, operand: Operand) -> tuple[int, int] | None:
        """The operand's repeat stride, and the one that would be dense. None if it has none."""
        for role, given in self.given.items():
            if given == operand and role.shape is each_lane and (stride := self.stride_of(role)):
                return stride.repeat, self.width // elements_per_block(operand.dtype)
        return None

    @cached_property
    def parts(self) -> list[Part]:
        return [Part(role, operand, role.shape(self, role, operand.dtype)) for role, operand in self.given.items()]

    @cached_property
    def accesses(self) -> tuple[Access, ...]:
        """The reads, then the writes, with the destination's last."""
        reads = [Access(part.operand, False, part.lanes.spans) for part in Pass.of(self.parts).inputs]
        written = [part for part in reversed(self.parts) if part.role.access != "read"]
        return *reads, *(Access(part.operand, True, part.lanes.spans) for part in written)

    @cached_property
    def scratch(self) -> list[Part]:
        return [part for part in self.parts if part.role.access == "scratch"]

    @cached_property
    def sources_near_dst(self) -> list[int]:
        """The positions in `parts` of the element-wise sources whose range meets an element-wise destination's."""
        dst = self.parts[0]
        if dst.role.shape is not each_lane or dst.role.access == "read" or not dst.lanes.size:
            return []
        start, stop = dst.range
        return [
            position
            for position, part in enumerate(self.parts)
            if position and part.role.shape is each_lane and part.range[0] < stop and start < part.range[1]
        ]

    @cached_property
    def runs_in_lockstep(self) -> bool:
        """Whether its function can take the elements of several cores at once, as it can if it treats each alone."""
        is_element_wise = not self.row.is_positional and all(role.shape is each_lane for role in self.given)
        has_one_result = sum(role.access != "read" for role in self.given) == 1
        in_pairs = isinstance(self.extent, int) and self.extent % 2 == 0
        whole_bytes = in_pairs or all(dtype.bits >= 8 for dtype in self.types)
        return whole_bytes and (self.row.takes_several_cores or (is_element_wise and has_one_result))

    @cached_property
    def passes(self) -> list[Pass]:
        """All the lanes at once, unless one repeat may read what another wrote."""
        if not self.parts[0].lanes.size and not self.row.sets:
            return []
        strided = [part.lanes for part in self.parts if isinstance(part.lanes, StridedLanes)]
        if len(strided) < len(self.parts) or all(map(self._is_in_place, self.sources_near_dst)):
            return [Pass.of(self.parts)]
        return [
            Pass.of([part._replace(lanes=lanes) for part, lanes in zip(self.parts, repeat, strict=True)])
            for repeat in zip(*(lanes.by_repeat() for lanes in strided), strict=True)
        ]

    def _is_in_place(self, position: int) -> bool:
        """Whether each element of this source is read once, by the lane that writes it."""
        dst, source = self.parts[0], self.parts[position]
        same_elements = source.lanes is dst.lanes and source.range == dst.range
        return same_elements and isinstance(dst.lanes, StridedLanes) and dst.lanes.are_distinct


form_of = lru_cache(maxsize=4096)(Form)


def numeric_types(row: Row, operands: tuple[Operand | None, ...]) -> tuple[DType, ...]:
    pairs = zip(row.roles, operands, strict=True)
    return tuple([operand.dtype for role, operand in pairs if operand and role.dtype != "any"])


def repeat_width(row: Row, types: tuple[DType, ...]) -> int:
    return per_repeat(types[-1]) if row.counts_source_lanes else per_repeat(*types)
