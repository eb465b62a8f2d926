"""Reading with clear errors, and writing that never leaves half a file."""

import os
import shutil
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from npusim.errors import FileError, UsageError

PathLike = str | os.PathLike[str]


@contextmanager
def reading(path: PathLike) -> Iterator[None]:
    """Turns the system's errors into ours."""
    try:
        yield
    except FileNotFoundError:
        raise FileError(f"{path} does not exist. Check the name and the folder.") from None
    except MemoryError:
        raise FileError(f"{path} holds more at once than fits in memory. Split it up.") from None
    except OSError as error:
        if os.path.isdir(path):
            raise FileError(f"{path} is a folder. Name a file inside it.") from None
        raise FileError(f"Cannot read {path}: {error.strerror or error}.") from None


def read_text(path: PathLike) -> str:
    try:
        with reading(path):
            return Path(path).read_text(encoding="utf-8-sig")
    except UnicodeDecodeError:
        raise FileError(
            f'{path} is not UTF-8 text. Save it again as UTF-8 (in a spreadsheet, as "CSV UTF-8").'
        ) from None


def check_writable(path: PathLike) -> None:
    """Refuse an output that plainly cannot be written, so that no work is spent on it."""
    if not os.fspath(path):
        raise FileError("An output's name is empty. Name a file.")
    target = Path(os.path.realpath(path))
    if os.path.exists(path) and not os.path.isfile(path):
        what = "a folder" if target.is_dir() else "a device or pipe"
        raise FileError(f"Cannot write {path}: it is {what}. Name a file.")
    if not os.path.isdir(target.parent):
        raise FileError(f"Cannot write {path}: its folder does not exist. Create it first.")
    if os.path.exists(target) and not os.access(target, os.W_OK):
        raise FileError(f"Cannot write {path}: it is read-only. Name another file.")


@contextmanager
def replacing(path: PathLike) -> Iterator[Path]:
    """An empty file beside `path`, which takes its place if the block ends without an exception."""
    target = Path(os.path.realpath(path))  # write through a link, as open() does
    temporary = target.parent / f".npusim-{os.urandom(6).hex()}{target.suffix}"
    try:
        check_writable(path)
        temporary.touch(exist_ok=False)
        try:
            yield temporary
            if target.exists():
                shutil.copymode(target, temporary)
            temporary.replace(target)
        finally:
            temporary.unlink(missing_ok=True)
    except OSError as error:
        raise FileError(f"Cannot write {path}: {error.strerror or error}. It was left as it was.") from None


def write_text(path: PathLike, text: str) -> None:
    with replacing(path) as temporary:
        temporary.write_text(text, encoding="utf-8", newline="")


def refuse_overwriting(inputs: Iterable[PathLike], outputs: Iterable[PathLike | None]) -> None:
    """Raise if an output is an input or another output, under any name."""
    taken = {_identity(path): f"the input {path}" for path in inputs}
    for path in outputs:
        if path is not None:
            identity = _identity(path)
            if identity in taken:
                raise UsageError(f"The output {path} would replace {taken[identity]}. Name another file.")
            taken[identity] = f"the other output, {path}"


def _identity(path: PathLike) -> object:
    try:
        status = os.stat(path)
    except OSError:
        return os.path.normcase(os.path.realpath(path))
    return status.st_dev, status.st_ino
