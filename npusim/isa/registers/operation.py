"""An operation on registers, and a step: one use of it in a vector function.

A register is 256 bytes. A mask has a bit for each of those, and is held as 256 bytes too, each 0 or 1. Every result
gets a new number, so a step names values, not variables. An operation's function computes many steps at once: each of
its arrays has a row for each step.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

import numpy as np

from npusim.chips import REPEAT_BYTES, Chip
from npusim.errors import Location
from npusim.isa.instruction import Control
from npusim.isa.operands import Buffer
from npusim.numerics import Array, DType

REGISTER_BYTES = REPEAT_BYTES
UNDEFINED = 0  # the value of a register that nothing has written


class Kind(NamedTuple):
    """An operation with its template arguments: its types, the destination's first, and its modes."""

    operation: "Operation"
    types: tuple[DType, ...] = ()
    modes: tuple[str, ...] = ()

    @property
    def lane_bytes(self) -> int:
        """Those of its widest type."""
        return max((dtype.sizeof() for dtype in self.types), default=1)

    @property
    def independent_bytes(self) -> int:
        """A lane, or the two lanes of 16 bits that go with a byte of four-bit values."""
        return 4 if any(dtype.bits == 4 for dtype in self.types) else self.lane_bytes

    @property
    def makes_sense(self) -> bool:
        """On any chip."""
        operation = self.operation
        has_modes = all(mode in choices for mode, choices in zip(self.modes, operation.choices, strict=True))
        return has_modes and (operation.fits is None or operation.fits(self))


class Step(NamedTuple):
    kind: Kind
    outputs: tuple[int, ...] = ()
    inputs: tuple[int, ...] = ()
    number: int = 0  # a scalar's code, a count or a stride
    buffer: Buffer | None = None
    offset: int = 0
    variable: int = 0  # which register a load or store goes through
    where: Location | None = None


class Batch(NamedTuple):
    """What a function may need beside its inputs."""

    kind: Kind
    numbers: Array
    control: Control
    chip: Chip

    @property
    def dtype(self) -> DType:
        """The type that it computes in."""
        return self.kind.types[-1]

    def scalars(self, dtype: DType) -> Array:
        """Each step's number as a code, in every lane."""
        return np.repeat(self.numbers.astype(dtype.storage)[:, None], REGISTER_BYTES // dtype.sizeof(), axis=1)


class Window(NamedTuple):
    """The bytes of UB that a load or store spans, and the multiple that its address must be of."""

    length: int
    alignment: int
    is_stretched: bool = True  # its bytes lie in the register in order, evenly spread


@dataclass(frozen=True, eq=False, repr=False)
class Operation:
    """`signature` has a letter for each input and, after `>`, each output: `r` for a register and `m` for a mask.

    A load's function takes the bytes of its window first. A store's returns those bytes, and which are written. Where
    `places` gives the offset of each byte instead, there is no window, and the function sees just those bytes.
    """

    name: str
    title: str
    signature: str
    function: Callable[..., Any]
    type_count: int = 1
    choices: tuple[tuple[str, ...], ...] = ()  # for each mode
    key: str = ""  # in the chip's tables of types and rates, if it has an entry
    # "lanes": each lane comes from the same lane of the inputs. "moves": bytes only change places.
    flow: Literal["lanes", "moves", "mixes"] = "mixes"
    is_gated: bool = False  # lanes that its last input disables play no part
    issues_alone: bool = False  # one in a cycle, not two
    access: Literal["load", "store", None] = None
    window: Callable[[Kind], Window] | None = None
    places: Callable[..., tuple[Array, Array]] | None = None
    is_indexed: bool = False  # its places come from a register
    fits: Callable[[Kind], bool] | None = None  # whether the widths of its types go together, where not all do

    @property
    def takes(self) -> str:
        return self.signature.partition(">")[0]

    @property
    def gives(self) -> str:
        return self.signature.partition(">")[2]

    def __repr__(self) -> str:
        return self.name

    def __reduce__(self) -> tuple[Any, ...]:
        return _named, (self.name,)  # operations are compared by identity, also across processes


def _named(name: str) -> Operation:
    from npusim.isa.registers.table import OPERATIONS

    return OPERATIONS[name]


def words(size: int) -> np.dtype[Any]:
    return np.dtype(f"u{size}")


def lanes_of(registers: Array, size: int) -> Array:
    return np.ascontiguousarray(registers).view(words(size))


def enabled(masks: Array, size: int, slot: int = 0) -> Array:
    """A lane is enabled by the bit of its first byte."""
    return masks[:, slot::size] != 0


def as_registers(lanes: Array) -> Array:
    return np.ascontiguousarray(lanes).view(np.uint8)


def zeroed(lanes: Array, is_enabled: Array) -> Array:
    return as_registers(lanes if is_enabled.all() else np.where(is_enabled, lanes, lanes.dtype.type(0)))


def as_masks(bits: Array) -> Array:
    """From a bit for each lane."""
    return as_registers(bits.astype(words(REGISTER_BYTES // bits.shape[1])))
