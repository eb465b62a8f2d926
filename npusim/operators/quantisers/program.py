"""Writes a quantiser's program. Its tensors are `x`, `y` and `scale`, and `offset` and `smooth` where it has them."""

import math
from collections.abc import Callable
from typing import Any

from npusim.chips import BLOCK_BYTES, Chip
from npusim.chips.quantisers import TITLES
from npusim.isa import (
    Copy,
    CopyPad,
    CopyView,
    Instruction,
    Operand,
    ScalarWork,
    SyncAll,
    Tensor,
    round_up,
    vector_instruction,
)
from npusim.numerics import DType, ceil_div
from npusim.numerics.formats import float32
from npusim.operators.pipeline import Items, Pipeline, Stage
from npusim.operators.quantisers.plan import Plan
from npusim.operators.quantisers.tiling import WORKSPACE_FLOATS, Region, Share, Split, Triple
from npusim.program import Body, Group, Program


def quantiser_program(chip: Chip, plan: Plan, split: Split) -> Program:
    scheme = plan.scheme
    tensors = [
        _tensor("x", plan.src, plan.shape),
        _tensor("y", scheme.dst, plan.shape),
        _tensor("scale", plan.scale_type, plan.scale_shape),
    ]
    if not scheme.symmetric:
        tensors.append(_tensor("offset", float32, plan.scale_shape))
    if scheme.smoothed:
        tensors.append(_tensor("smooth", float32, (plan.view.rows if plan.smooths_rows else plan.view.columns,)))
    if plan.spans_cores:
        tensors.append(_tensor("workspace", float32, (split.cores, WORKSPACE_FLOATS)))
    by_name = {tensor.name: tensor for tensor in tensors}
    groups = [Group(share.cores, _Writer(chip, plan, split, by_name, share).body()) for share in split.shares]
    return Program(TITLES[scheme.operator], tuple(tensors), tuple(groups))


def _tensor(name: str, dtype: DType, shape: tuple[int, ...]) -> Tensor:
    return Tensor(name, dtype, shape, round_up(dtype.nbytes(math.prod(shape))))


class _Writer:
    """The body of one share's cores."""

    def __init__(self, chip: Chip, plan: Plan, split: Split, tensors: dict[str, Tensor], share: Share) -> None:
        self.chip, self.plan, self.split, self.tensors, self.share = chip, plan, split, tensors, share
        self.view = plan.view
        self.pipeline = Pipeline(len(split.buffers["x"]))
        self.scale_names = ["scale"] if plan.scheme.symmetric else ["scale", "offset"]
        self.vectors = [] if plan.rule else list(self.scale_names)  # the inputs beside x
        if plan.scheme.smoothed:
            self.vectors.append("smooth")
        varies_by_row = plan.smooths_rows if plan.rule else self.view.grid[1] > 1
        varies_by_column = bool(plan.rule) or self.view.grid[2] > 1
        one_tile_wide = share.region.size[2] <= split.tile[1]
        self.keeps_vectors = not varies_by_row and (one_tile_wide or not varies_by_column)

    def body(self) -> Body:
        region = self.share.region
        kept = [self._copy(name, region, 0, loads=True) for name in self.vectors if self.keeps_vectors]
        work = self._in_two_passes(region) if self.plan.spans_cores else self._each(region, self.split.unit, self._unit)
        set_up = [ScalarWork(self.chip.operator_setup_cycles), *self.pipeline.load_once(kept)]
        return self.pipeline.body(set_up, work)

    def _each(self, region: Region, size: tuple[int, int], write: Callable[[Region], Items], axis: int = 0) -> Items:
        """Loops over the parts of a region, which are of this many rows and columns but at its edges."""
        if axis == 3:
            return write(region)
        step = (1, *size)[axis]
        count, rest = divmod(region.size[axis], step)

        def part(index: int, length: int = step) -> Items:
            start = _with(region.start, axis, region.start[axis] + index * step)
            return self._each(Region(start, _with(region.size, axis, length)), size, write, axis + 1)

        items = self.pipeline.repeat(count, part)
        return items + part(count, rest) if rest else items

    def _unit(self, unit: Region) -> Items:
        if unit.size[1] > self.split.tile[0] or unit.size[2] > self.split.tile[1]:
            return self._in_two_passes(unit)
        loads, stages, source = self._loaded(unit)
        slot = self.pipeline.next_slots.output
        stores = [self._copy("y", unit, slot, loads=False)]
        if self.plan.rule:
            stages += [[self._extrema("extrema", unit, source)], [self._scales(unit, slot)]]
            stores += [self._copy(name, unit, slot, loads=False) for name in self.scale_names]
        return self.pipeline.tile(loads, [*stages, [self._scaled(unit, source, slot)]], stores)

    def _in_two_passes(self, unit: Region) -> Items:
        count = self._block_count(unit) * len(self.scale_names)
        extrema, partial = self._buffer("extrema"), self._buffer("partial")

        def measure(tile: Region) -> Items:
            loads, stages, source = self._loaded(tile)
            merge = vector_instruction(self.chip, "max", extrema, extrema, partial, extent=count)
            return self.pipeline.tile(loads, [*stages, [self._extrema("partial", tile, source)], [merge]], [])

        def convert(tile: Region) -> Items:
            loads, stages, source = self._loaded(tile)
            store = self._copy("y", tile, self.pipeline.next_slots.output, loads=False)
            return self.pipeline.tile(loads, [*stages, [self._scaled(tile, source, scale_slot)]], [store])

        lanes = round_up(count, WORKSPACE_FLOATS)
        items: Items = [vector_instruction(self.chip, "duplicate", extrema, extent=lanes, scalar=-math.inf)]
        items += self._each(unit, self.split.tile, measure)
        if self.plan.spans_cores:
            items += self._agreeing()
        scale_slot = self.pipeline.next_slots.output
        stores_scales = self.share.cores.start == 0 or not self.plan.spans_cores
        stores = [self._copy(name, unit, scale_slot, loads=False) for name in self.scale_names if stores_scales]
        items += self.pipeline.tile([], [[self._scales(unit, scale_slot)]], stores)
        return items + self._each(unit, self.split.tile, convert)

    def _agreeing(self) -> Items:
        """Each core leaves its extrema in the workspace, and after a barrier reduces those of all."""
        workspace, cores = self.tensors["workspace"], self.split.cores
        extrema, gathered = self._buffer("extrema"), self._buffer("gathered")
        publish = Copy(Operand(workspace, float32, core_step=BLOCK_BYTES), extrema, BLOCK_BYTES)
        gather = Copy(gathered, Operand(workspace, float32), cores * BLOCK_BYTES)
        reduce = vector_instruction(
            self.chip, "tile_reduce", extrema, gathered, op="max", length=cores, inner=WORKSPACE_FLOATS
        )
        return [*self.pipeline.store_once([publish]), SyncAll(), *self.pipeline.load_once([gather]), reduce]

    def _loaded(self, tile: Region) -> tuple[list[Copy], list[Stage], Operand]:
        """A tile's loads, the Cast that widens it on a core without registers, and where it then lies."""
        slot = self.pipeline.next_slots.input
        names = ["x"] if self.keeps_vectors else ["x", *self.vectors]
        loads, source = [self._copy(name, tile, slot, loads=True) for name in names], self._buffer("x", slot)
        if "wide" not in self.split.buffers:
            return loads, [], source
        wide = self._buffer("wide")
        widen = vector_instruction(self.chip, "cast", wide, source, extent=math.prod(tile.size), mode="none")
        return loads, [[widen]], wide

    def _extrema(self, into: str, tile: Region, source: Operand) -> Instruction:
        operands = self._buffer(into), source, self._vector("smooth")
        return self._stage("block_extrema", tile, *operands, signed=not self.plan.scheme.symmetric)

    def _scales(self, unit: Region, slot: int) -> Instruction:
        scheme = self.plan.scheme
        return vector_instruction(
            self.chip,
            "block_scales",
            self._buffer("scale", slot),
            self._buffer("factor"),
            self._buffer("extrema"),
            None if scheme.symmetric else self._buffer("offset", slot),
            extent=self._block_count(unit),
            rule=self.plan.rule,
            target=scheme.dst.name,
            source=self.plan.src.name,
            top=float(scheme.dst_type_max),
            bound=float(scheme.min_scale or scheme.max_low_bound),
        )

    def _scaled(self, tile: Region, source: Operand, scale_slot: int) -> Instruction:
        factor, offset = self._vector("scale"), self._vector("offset")
        if self.plan.rule:
            factor = self._buffer("factor")
            offset = None if self.plan.scheme.symmetric else self._buffer("offset", scale_slot)
        operands = self._buffer("y", self.pipeline.next_slots.output), source, factor, offset, self._vector("smooth")
        return self._stage("apply_scales", tile, *operands, arithmetic=self.plan.arithmetic, mode=self.plan.mode)

    def _stage(self, name: str, tile: Region, *operands: Operand | None, **options: Any) -> Instruction:
        view, (_, rows, columns) = self.view, tile.size
        return vector_instruction(
            self.chip,
            name,
            *operands,
            extent=rows * columns,
            columns=columns,
            block_rows=min(view.block_rows, rows),
            block_columns=0 if view.block_columns == view.columns else view.block_columns,
            smooth_rows=self.plan.smooths_rows and self.plan.scheme.smoothed,
            style=self.plan.kernel.style,
            **options,
        )

    def _block_count(self, region: Region) -> int:
        return ceil_div(region.size[1], self.view.block_rows) * ceil_div(region.size[2], self.view.block_columns)

    def _buffer(self, name: str, slot: int = 0) -> Operand:
        dtype = self.tensors[name].dtype if name in self.tensors else float32
        return Operand(self.split.buffers[name][slot], dtype)

    def _vector(self, name: str) -> Operand | None:
        """An input beside x, for the tile that is being written."""
        if name not in self.vectors:
            return None
        return self._buffer(name, 0 if self.keeps_vectors else self.pipeline.next_slots.input)

    def _window(self, name: str, region: Region) -> tuple[int, int, int, int]:
        """The part of a tensor that belongs to a region: its first element, rows, columns, and the rows' pitch."""
        view, (batch, row, column), (_, rows, columns) = self.view, region.start, region.size
        if name in ("x", "y"):
            return (batch * view.rows + row) * view.columns + column, rows, columns, view.columns
        if name == "smooth":
            return (row, 1, rows, 0) if self.plan.smooths_rows else (column, 1, columns, 0)
        _, down, across = view.grid
        block_row = row // view.block_rows + (0 if view.shared else batch * down)
        first = block_row * across + column // view.block_columns
        return first, ceil_div(rows, view.block_rows), ceil_div(columns, view.block_columns), across

    def _copy(self, name: str, region: Region, slot: int, *, loads: bool) -> Copy:
        """Between that part of a tensor and its buffer, where the rows lie side by side."""
        tensor, cores, step = self.tensors[name], self.share.cores, self.share.step
        dtype = tensor.dtype
        first, rows, columns, pitch = self._window(name, region)
        next_start = (region.start[0] + step[0], region.start[1] + step[1], region.start[2] + step[2])
        core_step = dtype.nbytes(self._window(name, region._replace(start=next_start))[0] - first)
        gm = Operand(tensor, dtype, dtype.nbytes(first) - cores.start * core_step, core_step=core_step)
        ub = self._buffer(name, slot)
        dst, src = (ub, gm) if loads else (gm, ub)
        if columns == pitch:
            rows, columns = 1, rows * columns
        length = dtype.nbytes(columns)
        gap = dtype.nbytes(pitch - columns) if rows > 1 else 0
        gaps = (gap, 0) if loads else (0, gap)
        is_aligned = length % BLOCK_BYTES == 0
        if self.chip.can_pad(dtype) and (is_aligned or rows == 1 or self.chip.extended_copy_pad):
            return CopyPad(dst, src, length, rows, *gaps, compact=rows > 1 and not is_aligned)
        if is_aligned and rows == 1:
            return Copy(dst, src, length)
        return CopyView(dst, src, dtype.nbytes(rows * columns), shape=(rows, columns), strides=(pitch, 1))


def _with(triple: Triple, axis: int, value: int) -> Triple:
    changed = list(triple)
    changed[axis] = value
    return changed[0], changed[1], changed[2]
