"""`with mask(...)`, inside which element-wise operations cover only part of the last dimension."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

from npusim.frontends.asc2.shapes import issue_row, scalar_as
from npusim.frontends.asc2.tile import LocalTensor, listed
from npusim.jit.block import current_block
from npusim.jit.scalars import whole
from npusim.kernel import Block
from npusim.kernel.errors import KernelValueError


class _Mask(NamedTuple):
    first: int  # so many elements are covered
    others: tuple[int, ...]  # and those at these places
    filler: Any


def _masks(block: Block) -> list[_Mask]:
    return []


@contextmanager
def mask(*, count: Any = None, bits: Any = None, other: Any = None) -> Iterator[None]:
    """It covers `count` elements, or those whose bits are set in two words. The rest become `other` or 0."""
    if (count is None) == (bits is None):
        raise KernelValueError("mask takes exactly one of count and bits.")
    words = [] if bits is None else [whole(word, "A mask word") for word in listed(bits, "bits")]
    places = tuple(64 * index + bit for index, word in enumerate(words) for bit in range(64) if word >> bit & 1)
    masks = current_block().state(_masks)
    masks.append(_Mask(0 if count is None else whole(count, "count"), places, 0 if other is None else other))
    try:
        yield
    finally:
        masks.pop()


def apply_mask(block: Block, result: LocalTensor) -> bool:
    """Says whether there is one."""
    if masks := block.state(_masks):
        first, others, filler = masks[-1]
        options = {"length": result.shape[-1], "first": first, "others": others}
        issue_row("tile_mask", result.operand, extent=result.size, scalar=scalar_as(filler, result.dtype), **options)
    return bool(masks)
