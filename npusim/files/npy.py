""".npy and .npz, without pickle.

A type that only ml_dtypes has is written as a record with one opaque field, named after the type. Plain
NumPy loads that, and `.view` gives the values.
"""

import ast
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from functools import partial
from pathlib import Path
from typing import IO, Any

import numpy as np

from npusim.errors import FileError, UsageError
from npusim.files.entries import Contents, Entry, Stored, Write, checked_shape, read_bytes, truncated
from npusim.numerics import DType, TypedArray
from npusim.numerics.formats import STORED_TYPES

MAGIC = b"\x93NUMPY"
_MAX_HEADER_BYTES = 10_000  # as in np.load
# What np.save writes for those of ml_dtypes' types that it tells apart. The others are all "<V1".
_ML_DTYPES = {"<V2": "bfloat16", "<f1": "float8_e5m2", "<c4": "complex32"}
_COMMENT_PREFIX = "npusim:"  # a member's comment in the archive names the type of its uint8 codes


def read_npy(path: Path, file: IO[bytes], src: DType | None) -> Contents:
    return [_stored(path, path.stem, path.stat().st_size, lambda: nullcontext(file))], {}


def read_npz(path: Path, file: IO[bytes], src: DType | None) -> Contents:
    with _unzipping(path):
        archive = zipfile.ZipFile(file)

    @contextmanager
    def member(info: zipfile.ZipInfo) -> Iterator[IO[bytes]]:
        with _unzipping(path), archive.open(info) as stream:
            yield stream

    tensors = []
    for info in archive.infolist():
        if info.is_dir() or info.filename.startswith("__MACOSX/"):
            continue
        if not info.filename.endswith(".npy"):
            raise FileError(f"{path} holds {info.filename!r}, which is not an array. Save it with np.savez.")
        marked = STORED_TYPES.get(info.comment.decode("latin-1").removeprefix(_COMMENT_PREFIX))
        tensors.append(_stored(path, info.filename[:-4], info.file_size, partial(member, info), marked))
    return tensors, {}


@contextmanager
def _unzipping(path: Path) -> Iterator[None]:
    try:
        yield
    except (zipfile.BadZipFile, zlib.error, EOFError, RuntimeError, UnicodeDecodeError) as error:
        raise FileError(
            f"{path} is truncated, damaged or not an .npz archive ({error}). Copy or save it again."
        ) from None


def _stored(
    path: Path,
    name: str,
    size: int,
    opened: Callable[[], AbstractContextManager[IO[bytes]]],
    marked: DType | None = None,
) -> Stored:
    with opened() as file:
        descr, fortran_order, shape = _header(path, file, size)
        offset = file.tell()
    dtype, item = _element(path, descr)
    untyped = item.kind == "V" and item.names is None
    if marked and marked.numpy == item:
        dtype = marked
    entry = Entry(name, dtype, shape)
    nbytes = entry.size * item.itemsize
    if offset + nbytes > size:
        raise truncated(path, offset + nbytes, size)

    def load() -> TypedArray:
        with opened() as file:
            file.seek(offset)
            data = read_bytes(path, file, nbytes)
        array = (data if item.isnative else data.view(item).byteswap()).view(dtype.numpy)
        return TypedArray(array.reshape(shape, order="F" if fortran_order else "C"), dtype)

    return Stored(entry, load, untyped)


def _header(path: Path, file: IO[bytes], size: int) -> tuple[Any, bool, tuple[int, ...]]:
    """NumPy's own reader refuses the headers that np.save writes for float8_e5m2 and complex32."""
    start = file.read(8)
    if not MAGIC.startswith(start[:6]):
        raise FileError(f"{path} is not in NumPy's format. Save it with np.save, or correct its suffix.")
    width = 2 if start[6:7] == b"\x01" else 4
    length = int.from_bytes(file.read(width), "little")
    if 8 + width + length > size:
        raise truncated(path, 8 + width + length, size)
    try:
        header = ast.literal_eval(file.read(min(length, _MAX_HEADER_BYTES)).decode())
        file.seek(8 + width + length)
        return header["descr"], bool(header["fortran_order"]), checked_shape(path, header["shape"])
    except (SyntaxError, ValueError, TypeError, KeyError, RecursionError):
        raise FileError(f"{path} has a damaged header. Copy or save it again.") from None


def _element(path: Path, descr: Any) -> tuple[DType, np.dtype[Any]]:
    """The type that a header's `descr` stands for, and the NumPy type of the items in the file."""
    if isinstance(descr, str) and descr in _ML_DTYPES:
        dtype = STORED_TYPES[_ML_DTYPES[descr]]
        return dtype, dtype.storage
    try:
        item = np.lib.format.descr_to_dtype(descr)
    except (TypeError, ValueError, IndexError, SyntaxError):
        raise FileError(f"{path} has a damaged header: {descr!r} is not a type. Save it again.") from None
    if item.hasobject:
        raise FileError(
            f"{path} holds pickled Python objects, which can run code when loaded. "
            "Save plain arrays of numbers, with np.save or np.savez."
        )
    name = item.names[0] if item.names else f"uint{8 * item.itemsize}" if item.kind == "V" else item.name
    if name not in STORED_TYPES or (item.names and item != _item_type(STORED_TYPES[name])):
        raise FileError(f"{path} holds {item} items, which npusim cannot cast. Save an array of numbers.")
    return STORED_TYPES[name], item


def _item_type(dtype: DType) -> np.dtype[Any]:
    from_ml_dtypes = dtype.numpy.type.__module__ != "numpy"
    return np.dtype([(dtype.name, f"V{dtype.numpy.itemsize}")]) if from_ml_dtypes else dtype.numpy


def _write_array(file: IO[bytes], tensor: TypedArray) -> None:
    descr = np.lib.format.dtype_to_descr(_item_type(tensor.dtype))
    np.lib.format.write_array_header_1_0(file, {"descr": descr, "fortran_order": False, "shape": tensor.shape})
    file.write(tensor.flat_codes().view(np.uint8).data)


@contextmanager
def write_npy(file: IO[bytes], entries: list[Entry], metadata: dict[str, str]) -> Iterator[Write]:
    yield lambda name, tensor: _write_array(file, tensor)


@contextmanager
def write_npz(file: IO[bytes], entries: list[Entry], metadata: dict[str, str]) -> Iterator[Write]:
    for entry in entries:
        if "\0" in entry.name or len(entry.name.encode()) > 65_000:
            raise UsageError(f"An .npz file cannot hold the name {entry.name[:80]!r}. Write .safetensors.")

    def write(name: str, tensor: TypedArray) -> None:
        info = zipfile.ZipInfo(f"{name}.npy")
        if tensor.dtype.scalar is None:
            info.comment = f"{_COMMENT_PREFIX}{tensor.dtype}".encode()
        with archive.open(info, "w", force_zip64=True) as member:
            _write_array(member, tensor)

    with zipfile.ZipFile(file, "w") as archive:
        yield write
