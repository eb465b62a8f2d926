"""The card's memory as torch's caching allocator uses it, and what has been converted from each block."""

from collections import defaultdict
from itertools import count

import torch

from npusim.pytorch.card import storage_of
from npusim.pytorch.log import Span, Waste

WORKSPACE = 0  # the block that operators keep their temporaries in


class Allocation:
    """Belongs to a storage. When that is freed, the next storage of its size gets its block."""

    def __init__(self, memory: "Memory", block: int, free_list: list[int]) -> None:
        self.memory, self.block, self._free_list = memory, block, free_list
        self.converted_from: str | None = None  # the type that its contents had, if a cast wrote them
        self.conversions: set[object] = set()  # made of its present contents

    def __del__(self) -> None:
        self._free_list.append(self.block)


class Memory:
    def __init__(self) -> None:
        self._free: dict[int, list[int]] = defaultdict(list)
        self._blocks = count(WORKSPACE + 1)

    def allocation(self, tensor: torch.Tensor) -> Allocation:
        storage = storage_of(tensor)
        if storage is None:
            return Allocation(self, WORKSPACE, [])
        known: Allocation | None = getattr(storage, "npusim_allocation", None)
        if known is None or known.memory is not self:
            free_list = self._free[storage.nbytes()]
            block = free_list.pop() if free_list else next(self._blocks)
            known = storage.npusim_allocation = Allocation(self, block, free_list)
        return known

    def read(self, tensor: torch.Tensor, most_elements: int | None = None) -> Span:
        if tensor.layout != torch.strided or tensor.is_nested:
            return Span(WORKSPACE, 0, 0)
        elements = tensor.numel()
        for length, stride in zip(tensor.shape, tensor.stride(), strict=True):
            if stride == 0 and length:
                elements //= length
        if most_elements is not None:
            elements = min(elements, most_elements)
        return Span(
            self.allocation(tensor).block, tensor.storage_offset() * tensor.itemsize, elements * tensor.itemsize
        )

    def write(self, tensor: torch.Tensor, converted_from: str | None = None) -> Span:
        allocation = self.allocation(tensor)
        allocation.conversions.clear()
        span = self.read(tensor)
        is_whole = converted_from and span.size and span.size == storage_of(tensor).nbytes()
        allocation.converted_from = converted_from if is_whole else None
        return span

    def note_conversion(self, tensor: torch.Tensor, dst: str, of_weight: bool) -> Waste | None:
        """Whether the result existed before."""
        allocation = self.allocation(tensor)
        conversion = dst, tensor.dtype, tensor.storage_offset(), tensor.shape, tensor.stride()
        is_repeat = conversion in allocation.conversions
        allocation.conversions.add(conversion)
        if allocation.converted_from == dst:
            return "round-trip"
        if is_repeat:
            return "weight" if of_weight else "repeat"
        return None
