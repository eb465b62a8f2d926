"""Programs as trace text that reads back to the same programs."""

import json
import math
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from npusim.chips import Chip
from npusim.chips.loading import overrides_to_save
from npusim.isa import Buffer, Operand, Tensor, round_up
from npusim.numerics import DType
from npusim.program import Body, Loop, Program
from npusim.trace.fields import spelled
from npusim.trace.limits import VERSION
from npusim.trace.reader import Recording
from npusim.trace.spelling import write_instruction


def trace_text(recordings: Iterable[Recording]) -> str:
    lines = [f"npusim-trace {VERSION}"]
    declared: dict[str, Tensor] = {}
    declarations: dict[str, str] = {}  # the latest line for each tensor
    for recording in recordings:
        lines += ["", *_chip_lines(recording.chip), f"cache {recording.cache}"]
        if recording.icache != "cold":
            lines.append(f"icache {recording.icache}")
        if not recording.shortcuts:
            lines.append("shortcuts off")
        for program in recording.programs:
            tensors = {recording.prefix + tensor.name: tensor for tensor in program.tensors}
            current = {name: _tensor_line(tensor, program, recording.prefix) for name, tensor in tensors.items()}
            new = [line for name, line in current.items() if declarations.get(name) != line]
            declarations |= current
            declared |= tensors
            new += _host_copy_lines(program, declared, recording.prefix)
            if new:
                lines += ["", *new]
            lines += ["", *_LaunchWriter(program, declared, recording.prefix).lines()]
    return "\n".join(lines) + "\n"


def _chip_lines(chip: Chip) -> Iterator[str]:
    yield f"chip {chip.name if chip.name == chip.product else chip.soc}"
    # aclnnCast's routes are already spent on the instructions.
    for key, value in _flattened({key: value for key, value in overrides_to_save(chip).items() if key != "aclnn"}):
        yield f"set {key} = {json.dumps(value)}"


def _flattened(table: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    for key, value in table.items():
        yield from _flattened(value, f"{prefix}{key}.") if isinstance(value, dict) else [(prefix + key, value)]


def _tensor_line(tensor: Tensor, program: Program, prefix: str) -> str:
    line = f"tensor {spelled(prefix + tensor.name)} {tensor.dtype} {list(map(int, tensor.shape))}"
    if tensor.nbytes != tensor.dtype.nbytes(math.prod(tensor.shape)):
        line += f", bytes={tensor.nbytes}"
    allocation, start = program.place_of(tensor.name)
    if allocation != tensor.name:
        line += f", within={spelled(prefix + allocation)}"
    return f"{line}, at={start}" if start else line


def _host_copy_lines(program: Program, declared: Mapping[str, Tensor], prefix: str) -> Iterator[str]:
    for copy in program.host_copies:
        dst, src = prefix + copy.dst, prefix + copy.src
        if src in declared:  # or else its launch is not part of this trace
            yield f"host_copy {spelled(dst)}@{copy.dst_offset}, {spelled(src)}@{copy.src_offset}, length={copy.length}"


class _LaunchWriter:
    def __init__(self, program: Program, tensors: Mapping[str, Tensor], prefix: str) -> None:
        self.program, self.tensors, self.prefix = program, tensors, prefix
        self.taken = set(tensors)
        self.buffers: dict[Buffer, tuple[str, DType]] = {}  # each has the type that it is first used with

    def lines(self) -> Iterator[str]:
        groups = self.program.groups
        body: list[str] = []
        for group in groups:
            if len(groups) == 1:
                body += self._body(group.body, "    ")
            else:
                heading = f"    cores {group.blocks.start}..{group.blocks.stop}"
                body += ["", heading, *self._body(group.body, "        "), "    end"]
        yield f"launch {spelled(self.program.name)}, blocks={self.program.blocks}"
        for buffer, (name, dtype) in sorted(self.buffers.items(), key=lambda item: item[0].address):
            count = buffer.nbytes * 8 // dtype.bits
            size = "" if round_up(dtype.nbytes(count)) == buffer.nbytes else f", bytes={buffer.nbytes}"
            yield f"    buffer {spelled(name)} {dtype} [{count}], at={buffer.address}{size}"
        yield from [*body, "end"]

    def _body(self, body: Body, indent: str, depth: int = 0) -> Iterator[str]:
        for item in body:
            if isinstance(item, Loop):
                yield f"{indent}for {_loop_variable(depth)} in 0..{item.count}"
                yield from self._body(item.body, indent + "    ", depth + 1)
                yield f"{indent}end"
            else:
                yield indent + write_instruction(item, lambda operand: self._operand(operand, depth))

    def _operand(self, operand: Operand, depth: int) -> str:
        memory = operand.memory
        if isinstance(memory, Tensor):
            name = self.prefix + memory.name
            dtype = self.tensors[name].dtype
        else:
            name, dtype = self.buffers.get(memory) or self._name(memory, operand.dtype)
        text = spelled(name) + _offset_text(operand, dtype, depth)
        if operand.dtype is not dtype:
            text += f" as {operand.dtype}"
        if operand.limit < memory.nbytes:
            text += f" until {operand.end}"
        return f"{text} bypass" if operand.bypass_l2 else text

    def _name(self, buffer: Buffer, dtype: DType) -> tuple[str, DType]:
        name = buffer.name
        while name in self.taken:
            name = f"{name}_{len(self.taken)}"
        self.taken.add(name)
        self.buffers[buffer] = name, dtype
        return name, dtype


def _loop_variable(depth: int) -> str:
    return "ijk"[depth] if depth < 3 else f"i{depth}"


def _offset_text(operand: Operand, dtype: DType, depth: int) -> str:
    """In elements where every term is a whole number of them, or else in bytes."""
    steps = zip(map(_loop_variable, reversed(range(depth))), operand.steps, strict=False)
    terms = [("core * ", operand.core_step), *((f"{name} * ", step) for name, step in reversed(list(steps)))]
    terms = [(factor, nbytes) for factor, nbytes in [*terms, ("", operand.offset)] if nbytes]
    if not terms:
        return ""
    if any(nbytes * 8 % dtype.bits for _, nbytes in terms):
        return f"@({' + '.join(f'{factor}{nbytes}' for factor, nbytes in terms)})"
    return f"[{' + '.join(f'{factor}{nbytes * 8 // dtype.bits}' for factor, nbytes in terms)}]"
