""".bin: a dump of GM, with no header."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO

from npusim.errors import FileError, UsageError
from npusim.files.entries import TYPE_OPTION, Contents, Entry, Write, packed_at
from npusim.numerics import DType


def read_bin(path: Path, file: IO[bytes], src: DType | None) -> Contents:
    if src is None:
        option = TYPE_OPTION.get()
        raise UsageError(f"{path} is raw bytes, with no type. Name it with {option}, such as {option} float16.")
    size = path.stat().st_size
    if size % src.sizeof():
        raise FileError(
            f"{path} has {size:,} bytes, which is not a whole number of {src.sizeof()}-byte {src} elements. "
            f"It is truncated, or {TYPE_OPTION.get()} names the wrong type."
        )
    return [packed_at(path, file, 0, Entry(path.stem, src, (size * 8 // src.bits,)))], {}


@contextmanager
def write_bin(file: IO[bytes], entries: list[Entry], metadata: dict[str, str]) -> Iterator[Write]:
    if not entries[0].size:
        raise UsageError("A .bin file cannot hold a tensor with no elements. Write .npy instead.")

    yield lambda name, tensor: file.writelines([tensor.to_bytes().data])
