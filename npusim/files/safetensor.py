""".safetensors, a tensor at a time.

The library checks a file, but cannot give float8 to NumPy or write in pieces, so the bytes are moved here.
"""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any

from npusim.errors import FileError, UsageError
from npusim.files.entries import Contents, Entry, Write, checked_shape, packed_at, truncated
from npusim.numerics import DType, TypedArray
from npusim.numerics.formats import STORED_TYPES

_TYPES = {
    f"{dtype.kind[0].upper()}{dtype.bits}": dtype
    for dtype in STORED_TYPES.values()
    if dtype.is_integer and dtype.bits >= 8
} | {
    "F64": STORED_TYPES["float64"],
    "F32": STORED_TYPES["float32"],
    "F16": STORED_TYPES["float16"],
    "BF16": STORED_TYPES["bfloat16"],
    "F8_E4M3": STORED_TYPES["float8_e4m3fn"],
    "F8_E5M2": STORED_TYPES["float8_e5m2"],
    "F8_E8M0": STORED_TYPES["float8_e8m0fnu"],
    "F4": STORED_TYPES["float4_e2m1"],
    "C64": STORED_TYPES["complex64"],
    "BOOL": STORED_TYPES["bool"],
}
_TAGS = {dtype: tag for tag, dtype in _TYPES.items()}
_METADATA = "__metadata__"
_RAW_TENSORS = "npusim.tensors"  # the metadata key for the types and shapes of tensors stored as bytes
_MAX_HEADER_BYTES = 100_000_000  # the library's limit


def read_safetensors(path: Path, file: IO[bytes], src: DType | None) -> Contents:
    header = _header(path, file)
    start = file.tell()
    metadata = header.pop(_METADATA, None) or {}
    try:
        raw = json.loads(metadata.pop(_RAW_TENSORS, "{}"))
        entries = [_entry(path, name, fields, raw.get(name)) for name, fields in header.items()]
    except (ValueError, TypeError, KeyError, AttributeError, RecursionError):
        raise FileError(f"The metadata {_RAW_TENSORS!r} in {path} does not fit its tensors. Remove that key.") from None
    return [packed_at(path, file, start + header[e.name]["data_offsets"][0], e) for e in entries], metadata


def _header(path: Path, file: IO[bytes]) -> dict[str, Any]:
    from safetensors import SafetensorError, safe_open

    size, length = path.stat().st_size, int.from_bytes(file.read(8), "little")
    try:
        if length <= _MAX_HEADER_BYTES and 8 + length > size:
            raise truncated(path, 8 + length, size)
        with safe_open(path, "numpy"):
            return json.loads(file.read(length))
    except SafetensorError as error:
        raise FileError(
            f"{path} is truncated, damaged or not a safetensors file ({error}). Copy or download it again."
        ) from None


def _entry(path: Path, name: str, fields: dict[str, Any], raw: dict[str, Any] | None) -> Entry:
    if fields["dtype"] not in _TYPES:
        start, stop = fields["data_offsets"]
        return Entry(name, _TYPES["U8"], (stop - start,), (fields["dtype"], checked_shape(path, fields["shape"])))
    entry = Entry(name, _TYPES[fields["dtype"]], checked_shape(path, fields["shape"]))
    if raw is None or fields["dtype"] != "U8":
        return entry
    meant = Entry(name, STORED_TYPES[raw["type"]], checked_shape(path, raw["shape"]))
    if meant.nbytes != entry.nbytes:
        raise ValueError(name)
    return meant


def _is_native(entry: Entry) -> bool:
    # torch holds four-bit elements in pairs along the last axis.
    pairs_up = bool(entry.shape) and entry.shape[-1] % 2 == 0
    return entry.dtype in _TAGS and (entry.dtype.bits != 4 or pairs_up)


@contextmanager
def write_safetensors(file: IO[bytes], entries: list[Entry], metadata: dict[str, str]) -> Iterator[Write]:
    if any(entry.name == _METADATA for entry in entries):
        raise UsageError(f"A .safetensors file cannot hold a tensor called {_METADATA}. Write .npz instead.")
    offsets, end = {}, 0
    for entry in sorted(entries, key=lambda entry: -entry.dtype.bits):  # widest first aligns them all
        offsets[entry.name], end = end, end + entry.nbytes

    header: dict[str, Any] = {}
    raw = {}
    for entry in entries:
        tag, shape = entry.foreign or (_TAGS.get(entry.dtype), entry.shape)
        if not _is_native(entry):
            raw[entry.name] = {"type": entry.dtype.name, "shape": shape}
            tag, shape = "U8", shape if entry.dtype.bits == 8 else (entry.nbytes,)
        offset = offsets[entry.name]
        header[entry.name] = {"dtype": tag, "shape": shape, "data_offsets": [offset, offset + entry.nbytes]}
    if metadata := metadata | ({_RAW_TENSORS: json.dumps(raw)} if raw else {}):
        header = {_METADATA: metadata} | header
    text = json.dumps(header, separators=(",", ":")).encode()
    text += b" " * (-len(text) % 8)
    file.write(len(text).to_bytes(8, "little") + text)

    def write(name: str, tensor: TypedArray) -> None:
        file.seek(8 + len(text) + offsets[name])
        file.write(tensor.to_bytes().data)

    yield write
