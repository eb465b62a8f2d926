"""Tensor files of every format, chosen by suffix."""

import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import AbstractContextManager, ExitStack, contextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import IO, NamedTuple, Self

from npusim.errors import FileError, UsageError, unknown_name
from npusim.files import npy, raw, safetensor, text
from npusim.files.disk import PathLike, reading, replacing
from npusim.files.entries import TYPE_OPTION, Contents, Entry, Stored, Write
from npusim.numerics import DType, TypedArray, parse_type, typed


class _Format(NamedTuple):
    read: Callable[[Path, IO[bytes], DType | None], Contents]
    write: Callable[[IO[bytes], list[Entry], dict[str, str]], AbstractContextManager[Write]]
    is_checkpoint: bool = False


_FORMATS = {
    ".npy": _Format(npy.read_npy, npy.write_npy),
    ".npz": _Format(npy.read_npz, npy.write_npz, True),
    ".safetensors": _Format(safetensor.read_safetensors, safetensor.write_safetensors, True),
    ".bin": _Format(raw.read_bin, raw.write_bin),
    ".csv": _Format(text.read_numbers, partial(text.write_numbers, separator=",")),
    ".txt": _Format(text.read_numbers, partial(text.write_numbers, separator=" ")),
}
_PICKLE_SUFFIXES = (".pt", ".pth", ".ckpt", ".pkl", ".pickle")
# A raw dump can start with any bytes, so each pattern is long enough not to occur by chance.
_PICKLE = re.compile(
    rb"PK\x03\x04.{26}[^/]*/data\.pkl"  # torch.save
    rb"|\x80\x02\x8a\x0al\xfc\x9c"  # torch.save before 1.6
    rb"|\x80[\x04\x05]\x95...\x00{5}[\x8c}\](]"
    rb"|\x80[\x02\x03](?:c[\w.]{4,}\n\w+\n|[}\]]q\x00[(X])",
    re.DOTALL,
)


class TensorFile:
    """An open file of tensors, which are read one at a time."""

    def __init__(self, path: PathLike, src: object = None) -> None:
        self.path = Path(path)
        dtype = None if src is None else parse_type(src)
        with ExitStack() as stack, reading(path):
            if self.path.exists() and not (self.path.is_file() or self.path.is_dir()):
                raise FileError(f"{path} is a device or pipe. Save its data to a file first.")
            file = stack.enter_context(open(path, "rb"))
            _refuse_impostors(self.path, file.read(512))
            file.seek(0)
            format = _format(self.path)
            tensors, self.metadata = format.read(self.path, file, dtype)
            self.is_checkpoint = format.is_checkpoint
            self._stored = {stored.entry.name: stored for stored in tensors}
            self._types = _resolve_types(self.path, self._stored, dtype)
            self.entries = [replace(stored.entry, dtype=self._types[name]) for name, stored in self._stored.items()]
            self.close = stack.pop_all().close

    def read(self, name: str) -> TypedArray:
        if name not in self._stored:
            raise unknown_name("tensor", name, self._stored)
        with reading(self.path):
            tensor = self._stored[name].load()
        try:
            return tensor if tensor.dtype is self._types[name] else typed(tensor.array, self._types[name])
        except UsageError as error:
            raise FileError(f"{self.path}, tensor {name!r}: {error} Save packed codes as .bin.") from None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()


def is_tensor_file_name(path: PathLike) -> bool:
    return Path(path).suffix.lower() in (*_FORMATS, *_PICKLE_SUFFIXES)


def _format(path: Path) -> _Format:
    if path.suffix.lower() not in _FORMATS:
        raise UsageError(f"Cannot tell the format of {path}. Its name must end in one of {' '.join(_FORMATS)}")
    return _FORMATS[path.suffix.lower()]


def _refuse_impostors(path: Path, start: bytes) -> None:
    suffix = path.suffix.lower()
    if not start:
        raise FileError(f"{path} is empty. Copy or save it again.")
    if start.startswith(b"version https://git-lfs"):
        raise FileError(f"{path} is a Git LFS pointer, not the data. Fetch the data with `git lfs pull`.")
    if suffix in _PICKLE_SUFFIXES or _PICKLE.match(start):
        raise FileError(
            f"{path} is a pickle, which can run code when loaded, so npusim does not open it. "
            "Use the model's .safetensors file, or save one with safetensors.torch.save_file."
        )
    if start.startswith(npy.MAGIC) and suffix != ".npy":
        raise FileError(f"{path} is in NumPy's format. Rename it to end in .npy.")


def _resolve_types(path: Path, tensors: dict[str, Stored], src: DType | None) -> dict[str, DType]:
    """Each tensor's type, once `src` has named the raw codes."""
    # Among other tensors, signed integers are more likely indices or quantised weights than codes.
    raw_kinds = ("uint", "int") if len(tensors) == 1 else ("uint",)
    # If some tensors have that type already, `src` means those: uint8 beside int8 is not int8 in disguise.
    is_held = any(stored.entry.dtype is src and not stored.untyped for stored in tensors.values())
    types = {}
    for name, stored in tensors.items():
        own = stored.entry.dtype
        may_be_codes = stored.untyped or (own.kind in raw_kinds and not is_held and not stored.entry.foreign)
        if src and may_be_codes and own.bits == max(8, src.bits):
            own = src
        elif stored.untyped:
            example = {8: "float8_e4m3fn", 16: "bfloat16"}.get(own.bits, f"float{own.bits}")
            raise UsageError(
                f"{path} does not say which type the {own.sizeof()}-byte items of {name!r} have. "
                f"Name one of that width with {TYPE_OPTION.get()}, such as {TYPE_OPTION.get()} {example}."
            )
        types[name] = own
    if src and types and src not in types.values():
        held = ", ".join(sorted({dtype.name for dtype in types.values()}))
        raise UsageError(
            f"{path} holds {held} values, not {src} codes. {TYPE_OPTION.get()} names the type of raw codes of the "
            "same width; leave it out."
        )
    return types


def open_tensors(path: PathLike, src: object = None) -> TensorFile:
    """Open a tensor file. `src` names the type of raw codes, or the type that text is read into."""
    return TensorFile(path, src)


def read_tensor(path: PathLike, src: object = None) -> TypedArray:
    """The only tensor in a file."""
    with open_tensors(path, src) as file:
        if len(file.entries) != 1:
            raise FileError(
                f"{path} holds {len(file.entries):,} tensors, where one is needed. Save that one by itself."
            )
        _refuse_foreign(file.entries, f"{path} stores", "Convert it to float32 first.")
        return file.read(file.entries[0].name)


def _refuse_foreign(entries: Iterable[Entry], subject: str, advice: str) -> None:
    for entry in entries:
        if entry.foreign:
            raise FileError(f"{subject} {entry.name!r} as {entry.foreign[0]}, a type that npusim lacks. {advice}")


@contextmanager
def write_tensors(
    path: PathLike, entries: Iterable[Entry], metadata: Mapping[str, str] | None = None
) -> Iterator[Write]:
    """Yields `write(name, tensor)`, to be called for each entry in turn. The file appears after the last."""
    format, expected = _format(Path(path)), list(entries)
    if len(expected) != 1 and not format.is_checkpoint:
        raise UsageError(f"{path} can hold one tensor, not {len(expected):,}. Write .safetensors or .npz.")
    if len({entry.name for entry in expected}) < len(expected):
        raise UsageError(f"Two tensors for {path} have the same name. Rename one.")
    if format is not _FORMATS[".safetensors"]:
        _refuse_foreign(expected, f"{path} cannot hold", "Write .safetensors, which keeps it unchanged.")
    pending = iter(expected)

    def write(name: str, tensor: TypedArray) -> None:
        given, due = Entry(name, tensor.dtype, tensor.shape), next(pending, None)
        if given != due:
            raise UsageError(f"{path} expects {due or 'no more tensors'}, but was given {given}.")
        store(name, tensor)

    with (
        replacing(path) as temporary,
        open(temporary, "wb") as file,
        format.write(file, expected, dict(metadata or {})) as store,
    ):
        yield write
        if missing := next(pending, None):
            raise UsageError(f"{path} was not written, because the tensor {missing.name!r} never came.")


def write_tensor(path: PathLike, tensor: TypedArray) -> None:
    """Write one tensor. In a checkpoint it is named after the file."""
    name = Path(path).stem
    with write_tensors(path, [Entry(name, tensor.dtype, tensor.shape)]) as write:
        write(name, tensor)
