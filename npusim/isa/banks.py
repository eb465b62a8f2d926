"""The cycles that a vector instruction loses to UB's banks, from its real addresses."""

import numpy as np

from npusim.chips import BLOCK_BYTES, Chip
from npusim.isa.instruction import elements_per_block
from npusim.isa.row import Form, each_lane
from npusim.numerics import Array

_MOST_SAMPLED = 1024  # repeats; all of UB at dense strides


def conflict_cycles(form: Form, chip: Chip) -> float:
    """Cycles beyond one a repeat. Only element-wise operands move enough blocks in a repeat to count."""
    if not form.repeats or all(role.shape is not each_lane for role in form.given):
        return 0.0
    repeat = np.arange(min(form.repeats, _MOST_SAMPLED))[:, None]
    reads, writes = [], []
    for role, operand in form.given.items():
        if role.shape is each_lane:
            used = max(1, form.width // elements_per_block(operand.dtype))
            block_stride, repeat_stride = form.stride_of(role) or (1, used)
            blocks = operand.address() // BLOCK_BYTES + repeat * repeat_stride + np.arange(used) * block_stride
            if role.access in ("read", "update"):
                reads.append(blocks)
            if role.access in ("write", "update"):
                writes.append(blocks)

    sides = [np.hstack(side) for side in (reads, writes) if side]
    queued = np.max([_fullest_group(side, chip) for side in sides], axis=0) - 1
    lost = queued * chip.read_conflict_cycles
    if reads and writes:
        read, written = sides
        # The write trails the reads by one repeat.
        clash = (_banks(read[1:], chip)[:, :, None] == _banks(written[:-1], chip)[:, None, :]).any(axis=(1, 2))
        lost[1:] = np.maximum(lost[1:], np.where(clash, chip.write_conflict_cycles, 0))
    return float(lost.mean()) * form.repeats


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
