"""Stand-ins for the two Direct3D 12 objects that a dispatch needs: a buffer and a command list."""

from collections.abc import Callable
from numbers import Integral

import numpy as np

from npusim.errors import UsageError
from npusim.isa import round_up
from npusim.numerics import Array, typed
from npusim.operators.views import Allocation
from npusim.runtime import Result


class Buffer:
    """An ID3D12Resource: so many zero bytes, or a copy of an array's, padded to a multiple of 4."""

    def __init__(self, size_or_array: object) -> None:
        if isinstance(size_or_array, Integral):
            if (size := int(size_or_array)) < 1:
                raise UsageError(f"A buffer has at least one byte, not {size}.")
            data = np.zeros(size, np.uint8)
        else:
            data = typed(memoryview(size_or_array) if isinstance(size_or_array, bytes) else size_or_array).to_bytes()
            data = np.pad(data, (0, round_up(data.size, 4) - data.size))
        self.allocation = Allocation(data.size, data)

    @property
    def size(self) -> int:
        return self.allocation.size

    def Map(self) -> Array:
        """The bytes themselves, to read or write."""
        return self.allocation.data

    def __repr__(self) -> str:
        return f"<Buffer of {self.size:,} bytes>"


class CommandList:
    """An ID3D12GraphicsCommandList with its queue. Dispatches read their data when it is executed."""

    def __init__(self) -> None:
        self.commands: list[Callable[[], list[Result]]] = []

    def Execute(self) -> list[Result]:
        """Runs what was recorded and waits for it. Returns the launches, and keeps the commands."""
        return [result for command in self.commands for result in command()]

    def Reset(self) -> None:
        self.commands.clear()
