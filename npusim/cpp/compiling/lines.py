"""Which source line each address of an executable belongs to, from the line table that the compiler left in it.

The table is a program for a small state machine, as section 6.2 of the DWARF 4 standard describes. Reading it here
spares users a debugger's tools, which not every compiler comes with.
"""

import os
import struct
from bisect import bisect_right
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from io import BytesIO

_COPY, _ADVANCE_PC, _ADVANCE_LINE, _SET_FILE, _CONST_ADD_PC, _FIXED_ADVANCE_PC = 1, 2, 3, 4, 8, 9
_END_SEQUENCE, _SET_ADDRESS = 1, 2

Row = tuple[int, str | None, int]  # an address, and the file and line of the code from there on


@dataclass
class LineTable:
    """Only the user's own files have lines."""

    addresses: list[int]
    files: list[str | None]
    lines: list[int]

    @classmethod
    def of(cls, executable: bytes, is_users: Callable[[str], bool]) -> "LineTable":
        table, stream = cls([], [], []), BytesIO(_section(executable, b".debug_line"))
        rows: list[Row] = []
        while length := int.from_bytes(stream.read(4), "little"):
            rows += _rows(BytesIO(stream.read(length)), is_users)
        # Where one sequence ends and another starts, the start must come last.
        for address, file, line in sorted(rows, key=lambda row: (row[0], row[2] >= 0)):
            if table.files[-1:] != [file] or (file and table.lines[-1] != line):
                table.addresses.append(address)
                table.files.append(file)
                table.lines.append(line)
        return table

    def find(self, address: int) -> tuple[str, int] | None:
        position = bisect_right(self.addresses, address) - 1
        file = self.files[position] if position >= 0 else None
        return (file, self.lines[position]) if file else None


def _section(elf: bytes, wanted: bytes) -> bytes:
    start, size, count, names = struct.unpack_from("<Q10xHHH", elf, 0x28)
    sections = [struct.unpack_from("<I20xQQ", elf, start + index * size) for index in range(count)]
    for name, offset, length in sections:
        if elf.startswith(wanted + b"\0", sections[names][1] + name):
            return elf[offset : offset + length]
    return b""


def _number(stream: BytesIO, signed: bool = False) -> int:
    """In LEB128."""
    value = shift = 0
    while True:
        byte = stream.read(1)[0]
        value |= (byte & 0x7F) << shift
        shift += 7
        if byte < 0x80:
            return value - (1 << shift) if signed and byte & 0x40 else value


def _text(stream: BytesIO) -> str:
    return os.fsdecode(b"".join(iter(lambda: stream.read(1), b"\0")))


def _files(header: BytesIO) -> Iterator[str]:
    folders = ["", *iter(lambda: _text(header), "")]
    while name := _text(header):
        folder, _, _ = (_number(header) for _ in range(3))
        yield os.path.join(folders[folder], name)


def _rows(unit: BytesIO, is_users: Callable[[str], bool]) -> Iterator[Row]:
    version, header_length = struct.unpack("<HI", unit.read(6))
    if version > 4:  # a library's, since programs are compiled with version 4
        return
    header = BytesIO(unit.read(header_length))
    step, line_base, line_range, first_special = struct.unpack(
        "<BxxbBB" if version == 4 else "<BxbBB", header.read(6 if version == 4 else 5)
    )
    argument_counts = header.read(first_special - 1)
    files = [None, *(path if is_users(path) else None for path in _files(header))]

    address, file, line, is_kept = 0, 1, 1, False
    while byte := unit.read(1):
        opcode = byte[0]
        if opcode >= first_special:
            advance, line_step = divmod(opcode - first_special, line_range)
            address, line = address + advance * step, line + line_base + line_step
        elif opcode == 0:
            kind, *operand = unit.read(_number(unit))
            if kind == _SET_ADDRESS:
                address = int.from_bytes(operand, "little")
                is_kept = address > 0  # the linker zeroes that of a function which it drops
            elif kind == _END_SEQUENCE:
                yield address, None, -1
                address, file, line = 0, 1, 1
        elif opcode == _ADVANCE_PC:
            address += _number(unit) * step
        elif opcode == _ADVANCE_LINE:
            line += _number(unit, signed=True)
        elif opcode == _SET_FILE:
            file = _number(unit)
        elif opcode == _CONST_ADD_PC:
            address += (255 - first_special) // line_range * step
        elif opcode == _FIXED_ADVANCE_PC:
            address += int.from_bytes(unit.read(2), "little")
        else:
            for _ in range(argument_counts[opcode - 1]):
                _number(unit)
        if is_kept and line and (opcode >= first_special or opcode == _COPY):
            yield address, files[file], line
