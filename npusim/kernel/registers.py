"""The registers that only decide which instruction a call becomes: the vector mask, padding and atomics."""

from collections.abc import Sequence

from npusim.chips import Chip
from npusim.errors import Location
from npusim.isa import Repeats, Stride
from npusim.isa.copies import Atomic
from npusim.isa.lanes import per_repeat
from npusim.kernel.errors import KernelValueError
from npusim.numerics import DType

_WORD = 2**64 - 1
_FULL_MASK = _WORD, _WORD


class Registers:
    def __init__(self, chip: Chip) -> None:
        self._chip = chip
        self.mask = _FULL_MASK  # the low word first
        self.counts = False  # whether the mask is in counter mode
        self.mask_set_at: Location | None = None
        self.pad_value: complex | None = None
        self.atomic: Atomic = None
        self.atomic_type: DType | None = None  # None stands for the tensor's
        self.atomic_type_set_at: Location | None = None

    def set_counter_mode(self, where: Location) -> None:
        """From here on a mask counts all the elements, and the repeat count is ignored."""
        self.counts, self.mask_set_at = True, where

    def set_normal_mode(self) -> None:
        self.counts = False

    def set_mask_words(self, low: int, high: int, where: Location) -> None:
        self.mask, self.mask_set_at = (low & _WORD, high & _WORD), where

    def set_mask_length(self, length: int, dtype: DType, where: Location) -> None:
        """Enables the first `length` elements of each repeat."""
        self.set_mask_words(*_first_bits(min(length & _WORD, per_repeat(dtype), 128)), where)

    def reset_mask(self, where: Location) -> None:
        self.set_mask_words(*_FULL_MASK, where)

    def counted(self, count: int) -> int:
        """The extent of a count form, which goes through the mask on cores that have one."""
        if not self._chip.count_form_keeps_mask:
            self.mask, self.counts = _FULL_MASK, False
        return count

    def repeats(
        self, mask: int | Sequence[int], times: int, strides: tuple[Stride, ...], sets_mask: bool, width: int
    ) -> Repeats:
        """The extent of a mask form, whose repeats have `width` elements. `mask` is a length, or the mask's words."""
        used: int | tuple[int, int]
        if not sets_mask:
            used = self.mask[0], self.mask[1] if width > 64 else 0
        elif isinstance(mask, int):
            used = mask & _WORD
            self.mask = (used, 0) if self.counts else _first_bits(min(used, width))
        elif 1 <= len(mask) <= 2:
            low, high = (*mask, 0)[:2]
            used = self.mask = low & _WORD, high & _WORD
        else:
            raise KernelValueError(f"A bit mask is two 64-bit words, the low one first, not {len(mask)}.")
        if self.counts:
            count = (used if isinstance(used, int) else used[0]) & 0xFFFFFFFF
            return Repeats(count, 0, strides, True, self.mask_set_at)
        return Repeats(min(used, width) if isinstance(used, int) else used, times, strides)


def _first_bits(count: int) -> tuple[int, int]:
    bits = (1 << count) - 1
    return bits & _WORD, bits >> 64
