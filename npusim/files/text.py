""".csv and .txt: a tensor as decimal numbers."""

import math
import re
from collections.abc import Iterator
from contextlib import contextmanager
from decimal import Decimal
from pathlib import Path
from typing import IO

import numpy as np

from npusim.errors import FileError
from npusim.files.cells import Row, fault, find_rows, shown
from npusim.files.disk import read_text
from npusim.files.entries import TYPE_OPTION, Contents, Entry, Stored, Write, checked_shape
from npusim.numerics import Array, DType, TypedArray, convert, decode, largest
from npusim.numerics.formats import STORED_TYPES

# A spreadsheet that saves the file again may quote this line.
_DESCRIPTION = re.compile(r'"?# npusim (\w+) (scalar|\d{1,19}(?:x\d{1,19})*)\b')
_REAL = r"(?:(?:\d+(?:\.\d*)?|\.\d+)(?:e[-+]?\d{1,9})?|nan|inf|infinity)"
_NUMBER = re.compile(rf"[-+]?{_REAL}", re.I)
_COMPLEX = re.compile(rf"[-+]?{_REAL}(?:(?:[-+]{_REAL})?j)?", re.I)
_TRUTH = {"true": "1", "false": "0"}


def read_numbers(path: Path, file: IO[bytes], src: DType | None) -> Contents:
    text = read_text(path)
    rows = find_rows(path, text)
    height, width = len(rows), len(rows[0].cells) if rows else 0
    shape: tuple[int, ...] = (height, width) if min(height, width) > 1 else (height * width,)
    dtype = src or STORED_TYPES["float32"]
    if (described := _DESCRIPTION.match(text)) and described[1] in STORED_TYPES:
        dtype = src or STORED_TYPES[described[1]]
        shape = checked_shape(path, [int(axis) for axis in re.findall(r"\d+", described[2])])
        if math.prod(shape) != height * width:
            found = f"the shape is {described[2]}, but {height * width:,} numbers follow."
            raise fault(path, 1, f"{found} If the file is complete, correct or remove this line.")
    elif not rows:
        raise FileError(f"{path} holds no numbers. Separate them with commas, semicolons, tabs or spaces.")
    tensor = TypedArray(_values(path, rows, dtype).reshape(shape), dtype)
    return [Stored(Entry(path.stem, dtype, shape), lambda: tensor)], {}


def _values(path: Path, rows: list[Row], dtype: DType) -> Array:
    numbers = []
    for row in rows:
        try:
            numbers += [_number(cell, dtype) for cell in row.cells]
        except ValueError as error:
            raise fault(path, row.line, str(error)) from None
    if not (dtype.is_float or dtype.part):
        return convert(np.array(numbers, np.int64 if dtype.kind == "int" else np.uint64), dtype)

    exact = np.array(numbers, np.complex128 if dtype.part else np.float64)
    values = convert(exact, dtype)
    if dtype.bits == 4:  # no infinity or NaN shows an overflow
        lost = ~(np.abs(exact) <= largest(dtype))
    else:
        lost = ~np.isnan(exact) & ~np.isfinite(decode(values.view(dtype.storage), dtype))
        lost &= np.isfinite(exact) | ((dtype.part or dtype).inf_code is None)
    if lost.any():
        row_index, column = divmod(int(lost.argmax()), len(rows[0].cells))
        line, cells = rows[row_index]
        raise fault(path, line, _cannot_hold(cells[column], dtype))
    return values


def _number(cell: str, dtype: DType) -> complex:
    text = _TRUTH.get(cell.lower(), cell)
    if not _NUMBER.fullmatch(text):
        text = text.removeprefix("(").removesuffix(")") if "j" in text.lower() else text
        if not cell:
            raise ValueError("a cell is empty. Fill it in; write nan for a missing value.")
        if not _COMPLEX.fullmatch(text):
            raise ValueError(
                f"{shown(cell)} is not a number. Write numbers such as -1.5e3, nan or inf, with one kind "
                "of separator, and put # before a line that is not data."
            )
        if not dtype.part:
            raise ValueError(f"{shown(cell)} is complex. Read the file with {TYPE_OPTION.get()} complex64.")
    if dtype.part:
        return complex(text)
    if dtype.is_float:
        if math.isinf(real := float(text)) and "inf" not in text.lower():
            raise ValueError(f"{shown(cell)} is too large for any type. Write inf.")
        return real
    low, high = dtype.limits if dtype.is_integer else (0, 1)
    exact = Decimal(text)
    if not (exact.is_finite() and low <= exact <= high and exact == exact.to_integral_value()):
        raise ValueError(_cannot_hold(cell, dtype))
    return int(exact)


def _cannot_hold(cell: str, dtype: DType) -> str:
    wider = "complex128" if dtype.part else "float64"
    return f"{dtype} cannot hold {shown(cell)}. Name a type that can, such as {TYPE_OPTION.get()} {wider}."


@contextmanager
def write_numbers(file: IO[bytes], entries: list[Entry], metadata: dict[str, str], separator: str) -> Iterator[Write]:
    def write(name: str, tensor: TypedArray) -> None:
        shape = tensor.shape
        file.write(f"# npusim {tensor.dtype} {'x'.join(map(str, shape)) or 'scalar'}\n".encode())
        codes, width = tensor.flat_codes(), max(1, shape[-1]) if len(shape) > 1 else 1
        block = width * (1 + 2**16 // width)
        for start in range(0, codes.size, block):
            rows = decode(codes[start : start + block], tensor.dtype).reshape(-1, width).tolist()
            file.write("".join(separator.join(map(_spelt, row)) + "\n" for row in rows).encode())

    yield write


def _spelt(value: complex) -> str:
    return f"{value.real}{value.imag:+}j" if isinstance(value, complex) else repr(value)
