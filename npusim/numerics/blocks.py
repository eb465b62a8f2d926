"""Which elements of a tensor share a scale."""

from typing import NamedTuple

import numpy as np

from npusim.numerics.formats import Array
from npusim.numerics.sizes import ceil_div


class Blocks(NamedTuple):
    """A tensor seen as `batches` matrices, each cut into blocks. Those at the far edges may be ragged."""

    batches: int
    rows: int
    columns: int
    block_rows: int
    block_columns: int
    shared: bool = False  # every batch has the same scales

    @property
    def shape(self) -> tuple[int, int, int]:
        return self.batches, self.rows, self.columns

    @property
    def grid(self) -> tuple[int, int, int]:
        """The shape of the scales."""
        batches = 1 if self.shared else self.batches
        return batches, ceil_div(self.rows, self.block_rows), ceil_div(self.columns, self.block_columns)

    def split(self, values: Array) -> Array:
        """With the axes (batch, block down, row, block across, column). A ragged block repeats its last elements."""
        _, down, across = self.grid
        matrices = values.reshape(-1, self.rows, self.columns)
        below, beside = down * self.block_rows - self.rows, across * self.block_columns - self.columns
        if below or beside:
            matrices = np.pad(matrices, ((0, 0), (0, below), (0, beside)), mode="edge")
        return matrices.reshape(-1, down, self.block_rows, across, self.block_columns)

    def joined(self, split: Array) -> Array:
        """The flat elements of an array that came from `split`."""
        batches, down, rows, across, columns = split.shape
        matrices = split.reshape(batches, down * rows, across * columns)
        return matrices[:, : self.rows, : self.columns].reshape(-1)

    def each_block(self, scales: Array) -> Array:
        """A value for each block, shaped to broadcast over an array from `split`."""
        _, down, across = self.grid
        return scales.reshape(-1, down, 1, across, 1)
