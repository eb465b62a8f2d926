"""One call as launches: gather into workspace, cast, and scatter. aclnnCast and DirectML's cast both run here."""

import warnings
from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple, TypeVar

import numpy as np
from msgspec import structs

from npusim.chips import Chip
from npusim.errors import Finding, Location
from npusim.isa import Instruction, Operand, Tensor, round_up
from npusim.isa.views import Layout
from npusim.machine import Ledger
from npusim.operators.cast_program import cast_program
from npusim.operators.launch import describe_cast
from npusim.operators.moving import move_program
from npusim.operators.stock import range_findings, stock_plan
from npusim.operators.tiling import Tiler
from npusim.operators.views import Pointer, View, meet
from npusim.program import Group, Loop, Program
from npusim.runtime import CastData, Device, Result, active_device
from npusim.runtime.host import KernelWarning, announce

Item = TypeVar("Item", bound=Instruction | Loop)


class Stage(NamedTuple):
    name: str  # gather, cast or scatter
    src: View
    dst: View


def _slot(nbytes: int) -> int:
    """What the vendor's allocator sets aside for a temporary."""
    return round_up(nbytes + 32, 512) if nbytes else 0


class Lowering:
    """A valid cast of a tensor that is not empty. `out_storage` counts the elements at the address of `out`."""

    def __init__(self, chip: Chip, source: View, out: View, out_storage: int) -> None:
        self.source, self.out = source, out
        self.plan = stock_plan(chip, source.dtype, out.dtype)
        self._tiler = Tiler(chip, self.plan)
        self._converts = source.dtype is not out.dtype
        self._gathers = not _is_flat(source)
        self._scatters = not self._can_write_directly(out, out_storage)
        count = out.layout.size
        self._gathered_bytes = _slot(source.dtype.nbytes(count)) if self._gathers else 0
        self._converted_bytes = _slot(out.dtype.nbytes(count)) if self._scatters and self._converts else 0
        kernel_bytes = chip.aclnn.kernel_workspace_bytes if self._converts and self.plan.engine == "aicore" else 0
        self.workspace_size = self._gathered_bytes + self._converted_bytes + _slot(kernel_bytes)

    def _can_write_directly(self, out: View, storage: int) -> bool:
        """A kernel that writes whole blocks, or whole bytes, must find nothing but padding past the end."""
        ends_storage = out.layout.stop >= storage
        if not _is_flat(out) or not (self._tiler.exact_copies or ends_storage):
            return False
        return out.layout.size % self._tiler.granule == 0 or (ends_storage and out.bytes.stop >= out.allocation.size)

    def stages(self, workspace: Pointer | None) -> list[Stage]:
        stages, current, dense = [], self.source, Layout.dense(self.out.layout.shape)
        if self._gathers:
            assert workspace is not None
            current = View(workspace, self.source.dtype, dense)
            stages.append(Stage("gather", self.source, current))
        if not self._scatters:
            is_there = not self._converts and _same_place(current, self.out)
            return stages if is_there else [*stages, Stage("cast", current, self.out)]
        if self._converts:
            assert workspace is not None
            stages.append(Stage("cast", current, View(workspace + self._gathered_bytes, self.out.dtype, dense)))
            current = stages[-1].dst
        return [*stages, Stage("scatter", current, self.out)]

    def run(self, device: Device, workspace: Pointer | None, where: Location) -> list[Result]:
        """Raises before the first launch if a finding is an error, so that nothing is half done."""
        stages = self.stages(workspace)
        device.check_fits(sum(each.size for each in {view.allocation for stage in stages for view in stage[1:]}))
        ledgers = [device.ledger() for _ in stages]
        for stage, ledger in zip(stages, ledgers, strict=True):
            for finding in self._findings(device.chip, stage):
                ledger.note(replace(finding, locations=(where,)))
            ledger.raise_errors()
        return [_published(self._launch(device, *each), where) for each in zip(stages, ledgers, strict=True)]

    def _findings(self, chip: Chip, stage: Stage) -> Iterator[Finding]:
        name, src, dst = stage
        if name == "cast" and (src.dtype, dst.dtype) in chip.aclnn.exact_ranges:
            yield from range_findings(chip, self.source.read(), dst.dtype)
        if meet(src.allocation, src.bytes, dst.allocation, dst.bytes) and not _same_place(src, dst):
            yield Finding.of(
                "overlap",
                "The output overlaps the input, so some cores write what others have yet to read. Only types of one "
                "width can be cast in place, at one address. Give the output memory of its own.",
            )
        if dst.layout.overlaps_itself:
            yield Finding.of(
                "portability",
                f"With the strides {dst.layout.strides}, several elements of the output share one place, and nothing "
                "says which of them the device keeps. Give each element a place of its own.",
            )

    def _launch(self, device: Device, stage: Stage, ledger: Ledger) -> Result:
        name, src, dst = stage
        x = src.allocation.tensor(device, "self" if src is self.source else "workspace", src)
        role = "out" if dst is self.out else "workspace"
        y = x if dst.allocation is src.allocation else dst.allocation.tensor(device, role, dst)
        gm = {x.name: src.allocation.data, y.name: dst.allocation.data}
        if name != "cast":
            return device.launch(move_program(name, device.chip, src, x, dst, y), gm, ledger, checked=False)

        split, before = self._tiler.split(dst.layout.size), src.read()
        for tensor, view in ((x, src), (y, dst)):
            if view.bytes.start + view.dtype.nbytes(split.elements) > gm[tensor.name].size:
                gm[tensor.name] = np.pad(gm[tensor.name], (0, tensor.nbytes - view.allocation.size))
                device.allocations.add_copy(gm[tensor.name], view.allocation.data)
        program = _placed(cast_program(device.chip, self.plan, split, dst.layout.shape), (x, src), (y, dst))
        result = device.launch(program, gm, ledger, checked=False)
        if gm[y.name] is not dst.allocation.data:
            dst.allocation.data[dst.bytes.start : dst.bytes.stop] = gm[y.name][dst.bytes.start : dst.bytes.stop]
        describe_cast(result, self.plan, split)
        result.data = CastData(before, dst.read())
        return result


def _published(result: Result, where: Location) -> Result:
    """Outside a `with npusim.device`, nobody would see the findings, so they become Python warnings."""
    announce(result)
    for finding in result.findings if active_device() is None else ():
        warnings.warn_explicit(f"[{finding.kind}] {finding.description}", KernelWarning, where.file, where.line)
    return result


def _is_flat(view: View) -> bool:
    """Whether the cast kernel can take it as it is: contiguous, and from the start of a byte."""
    return view.layout.is_contiguous and view.layout.offset * view.dtype.bits % 8 == 0


def _same_place(src: View, dst: View) -> bool:
    alike = src.dtype.bits == dst.dtype.bits and _is_flat(src) and _is_flat(dst)
    return alike and src.allocation is dst.allocation and src.bytes == dst.bytes


def _placed(program: Program, *homes: tuple[Tensor, View]) -> Program:
    """The operator's program, with its own two tensors replaced by views of the caller's allocations."""
    moves = dict(zip(program.tensors, homes, strict=True))

    def moved(item: Item) -> Item:
        if isinstance(item, Loop):
            return structs.replace(item, body=tuple(map(moved, item.body)))
        for field in ("dst", "src"):
            operand = getattr(item, field, None)
            if isinstance(operand, Operand) and isinstance(operand.memory, Tensor):
                tensor, view = moves[operand.memory]
                item = structs.replace(item, **{field: structs.replace(operand.moved(view.bytes.start), memory=tensor)})
        return item

    groups = tuple(Group(group.blocks, tuple(map(moved, group.body))) for group in program.groups)
    return Program(program.name, tuple(dict.fromkeys(tensor for tensor, _ in homes)), groups)
