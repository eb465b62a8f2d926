"""DataCopy by slices: a pattern of runs along each axis, the innermost axis first."""

from collections.abc import Sequence
from typing import NamedTuple

from npusim.chips import BLOCK_BYTES
from npusim.errors import Location
from npusim.isa import Operand
from npusim.kernel.block import Block
from npusim.kernel.copies import Bursts, copy_blocks
from npusim.kernel.errors import KernelValueError


class Slice(NamedTuple):
    """Runs from `start` to `end`, which is included, with `gap` indices between them, on an axis of `size`.

    Along the innermost axis a run is `blocks` blocks of 32 bytes. Along the others it is one index.
    """

    start: int
    end: int
    gap: int
    blocks: int
    size: int


def sized(slices: Sequence[Slice], shape: Sequence[int]) -> list[Slice]:
    """Slices that give no sizes take those of the tensor's ShapeInfo, in the same order."""
    if slices and not slices[0].size and len(shape) >= len(slices):
        return [each._replace(size=size) for each, size in zip(slices, shape, strict=False)]
    return list(slices)


def copy_slices(
    block: Block, dst: Operand, src: Operand, dst_slices: Sequence[Slice], src_slices: Sequence[Slice], where: Location
) -> None:
    """Copies the source's runs to the destination's, in order."""
    (targets, length), (sources, src_length) = _runs(dst, dst_slices), _runs(src, src_slices)
    if (len(targets), length) != (len(sources), src_length):
        raise KernelValueError(
            f"The slices select {len(sources)} runs of {src_length} bytes in the source, "
            f"but {len(targets)} runs of {length} bytes in the destination. Make them agree."
        )
    for target, source in zip(targets, sources, strict=True):
        copy_blocks(block, dst.moved(target), src.moved(source), Bursts(1, length // BLOCK_BYTES, 0, 0), where)


def _runs(operand: Operand, slices: Sequence[Slice]) -> tuple[list[int], int]:
    """The offset of each run, and the length of one, in bytes."""
    if not slices or slices[0].blocks < 1 or any(each.gap < 0 for each in slices):
        raise KernelValueError(
            "A copy by slices needs at least one axis, a burst length of 1 or more, and no negative stride."
        )
    if not all(each.size for each in slices[:-1]):
        raise KernelValueError(
            "The slices give no size for an axis. Give each its shape value, or the tensor its shape."
        )
    length = slices[0].blocks * BLOCK_BYTES
    offsets, pitch = [0], 1
    for axis, each in enumerate(slices):
        run = 8 * length // operand.dtype.bits if axis == 0 else 1
        starts = range(each.start, each.end + 2 - run, run + each.gap)
        offsets = [start * pitch + inner for start in starts for inner in offsets]
        pitch *= each.size
    return [operand.dtype.nbytes(offset) for offset in offsets], length
