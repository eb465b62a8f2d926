"""Reading with clear errors, and writing that never leaves half a file."""

import errno
import os
import shutil
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from npusim.errors import FileError, UsageError

PathLike = str | os.PathLike[str]


class WriteError(FileError):
    """The system refused a write, as it does when the disk is full."""

    def __init__(self, path: PathLike, cause: OSError) -> None:
        super().__init__(path, cause)
        self.path, self.cause = path, cause

    def __str__(self) -> str:
        advice = " Free some space, or write to another disk." if self.cause.errno == errno.ENOSPC else ""
        return f"Cannot write {self.path}: {self.cause.strerror or self.cause}. It was left as it was.{advice}"


@contextmanager
def reading(path: PathLike) -> Iterator[None]:
    """Turns the system's errors into ours."""
    try:
        yield
    except FileNotFoundError:
        raise FileError(f"{path} does not exist. Check the name and the folder.") from None
    except MemoryError:
        raise FileError(f"{path} holds a tensor that does not fit in memory. Split it up.") from None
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
        raise WriteError(path, error) from None


def check_new_folder(path: PathLike) -> None:
    """A folder is written only where there is none, or an empty one, so that nothing is lost."""
    target = Path(os.path.realpath(path))
    with reading(path):
        is_taken = target.exists() and (not target.is_dir() or any(target.iterdir()))
    if is_taken or not os.fspath(path):
        raise FileError(f"Cannot write the folder {path}: that name is taken. Remove it, or name another.")
    if not target.parent.is_dir():
        raise FileError(f"Cannot write {path}: the folder that would hold it does not exist. Create it first.")


@contextmanager
def new_folder(path: PathLike) -> Iterator[Path]:
    """An empty folder beside `path`, which gets that name if the block ends without an exception."""
    check_new_folder(path)
    target = Path(os.path.realpath(path))
    temporary = target.parent / f".npusim-{os.urandom(6).hex()}"
    try:
        temporary.mkdir()
        yield temporary
        if target.exists():
            target.rmdir()
        temporary.rename(target)
    except (OSError, WriteError) as error:
        raise WriteError(path, error.cause if isinstance(error, WriteError) else error) from None
    finally:
        shutil.rmtree(temporary, ignore_errors=True)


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
