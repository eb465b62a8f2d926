"""The cycles that a vector instruction loses to UB's banks, from its real addresses."""

from functools import lru_cache

import numpy as np

from npusim.chips import BLOCK_BYTES, Chip
from npusim.isa.instruction import elements_per_block
from npusim.isa.lanes import Extent, per_repeat, repeat_count
from npusim.numerics import Array, DType

_MOST_SAMPLED = 1024  # repeats; all of UB at dense strides


@lru_cache(maxsize=1024)
def conflict_cycles(chip: Chip, extent: Extent, addresses: tuple[int, ...], types: tuple[DType, ...]) -> float:
    """Cycles beyond one a repeat. The destination comes first in `addresses` and `types`."""
    width = per_repeat(*types)
    repeats = repeat_count(extent, width)
    if not repeats:
        return 0.0
    repeat = np.arange(min(repeats, _MOST_SAMPLED))[:, None]
    blocks = []
    for position, (address, dtype) in enumerate(zip(addresses, types, strict=True)):
        used = max(1, width // elements_per_block(dtype))
        block_stride, repeat_stride = (1, used) if isinstance(extent, int) else extent.strides[position]
        blocks.append(address // BLOCK_BYTES + repeat * repeat_stride + np.arange(used) * block_stride)

    written, read = blocks[0], np.hstack(blocks[1:] or blocks[:1])
    queued = np.maximum(_fullest_group(written, chip), _fullest_group(read, chip)) - 1
    lost = queued * chip.read_conflict_cycles
    if len(blocks) > 1:
        # The write trails the reads by one repeat.
        clash = (_banks(read[1:], chip)[:, :, None] == _banks(written[:-1], chip)[:, None, :]).any(axis=(1, 2))
        lost[1:] = np.maximum(lost[1:], clash * chip.write_conflict_cycles)
    return float(lost.mean()) * repeats


def _fullest_group(blocks: Array, chip: Chip) -> Array:
    """For each repeat, the most distinct blocks that fall in one bank group."""
    ordered = np.sort(blocks, axis=1)
    distinct = np.diff(ordered, axis=1, prepend=-1) != 0
    groups = chip.ub_bank_groups
    slots = np.arange(len(blocks))[:, None] * groups + ordered % groups
    return np.bincount(slots[distinct], minlength=len(blocks) * groups).reshape(-1, groups).max(axis=1)


def _banks(blocks: Array, chip: Chip) -> Array:
    within_group = blocks * BLOCK_BYTES // chip.ub_bank_stride_bytes % chip.ub_banks_per_group
    return within_group * chip.ub_bank_groups + blocks % chip.ub_bank_groups
