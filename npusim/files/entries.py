"""What the tensor formats have in common."""

import math
from collections.abc import Callable
from contextvars import ContextVar
from dataclasses import dataclass, field
from pathlib import Path
from typing import IO, Any

import numpy as np

from npusim.errors import FileError
from npusim.files.shapes import MAX_AXES
from npusim.numerics import Array, DType, TypedArray

CHUNK_BYTES = 1 << 24
TYPE_OPTION = ContextVar("type_option", default="--from")  # what a reader's advice calls the option that names a type

Write = Callable[[str, TypedArray], None]


@dataclass(frozen=True)
class Entry:
    """A tensor in a file, without its data."""

    name: str
    dtype: DType
    shape: tuple[int, ...]
    # For a type that npusim lacks, the file's name for it and the true shape. The entry then describes its bytes.
    foreign: tuple[str, tuple[int, ...]] | None = field(default=None, compare=False, repr=False)

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def nbytes(self) -> int:
        return self.dtype.nbytes(self.size)


@dataclass(frozen=True)
class Stored:
    """A tensor as its file describes it, before `--from` has had its say."""

    entry: Entry
    load: Callable[[], TypedArray]
    untyped: bool = False  # the file gives only a width, so `entry` has the unsigned type of that width


Contents = tuple[list[Stored], dict[str, str]]  # the tensors and the metadata


def truncated(path: Path, needed: int, present: int) -> FileError:
    return FileError(
        f"{path} is truncated or damaged: its header calls for {needed:,} bytes where there are "
        f"{present:,}. Copy or download it again."
    )


def checked_shape(path: Path, shape: Any) -> tuple[int, ...]:
    """A header's shape, if an array can have it."""
    if (
        isinstance(shape, list | tuple)
        and len(shape) <= MAX_AXES
        and all(type(axis) is int and axis >= 0 for axis in shape)
        and math.prod(filter(None, shape)) < 2**59
    ):
        return tuple(shape)
    raise FileError(f"{path} is damaged: its header gives an impossible shape. Save it again.")


def read_bytes(path: Path, file: IO[bytes], count: int) -> Array:
    """The next `count` bytes, read in chunks so that they are in memory only once."""
    data = np.empty(count, np.uint8)
    done = 0
    while done < count:
        length = file.readinto(data[done : done + CHUNK_BYTES].data)  # type: ignore[attr-defined]
        if not length:
            raise truncated(path, count, done)
        done += length
    return data


def packed_at(path: Path, file: IO[bytes], offset: int, entry: Entry) -> Stored:
    """A tensor that lies in the file as it would in GM."""

    def load() -> TypedArray:
        file.seek(offset)
        return TypedArray.from_bytes(read_bytes(path, file, entry.nbytes), entry.dtype, entry.shape)

    return Stored(entry, load)
