"""The build cache: a folder for each thing built, named by a digest of all that went into it.

An entry is made under another name and then renamed, so runs that share the cache never see half of one.
"""

import hashlib
import os
import shutil
import tempfile
import time
from collections.abc import Callable, Mapping
from contextlib import suppress
from pathlib import Path

from npusim.cpp.errors import BuildError

_KEPT_SECONDS = 14 * 24 * 3600


def digest(*parts: object) -> str:
    return hashlib.sha256(repr(parts).encode(errors="surrogateescape")).hexdigest()[:32]


def cache_folder() -> Path:
    """Its programs are run, so nobody else may be able to change them."""
    base = os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache"
    folder = Path(os.environ.get("NPUSIM_CACHE_DIR") or Path(base, "npusim")).absolute()
    advice = "Set NPUSIM_CACHE_DIR to a folder of your own."
    try:
        folder.mkdir(0o700, parents=True, exist_ok=True)
        status = folder.stat()
    except OSError as error:
        raise BuildError(f"Cannot make the build cache {folder}: {error.strerror}. {advice}") from None
    if status.st_uid != os.getuid() or status.st_mode & 0o022:
        raise BuildError(f"Other users can write to the build cache {folder}. Remove it, or: {advice}")
    return folder


def entry(key: str, make: Callable[[Path], object]) -> Path:
    """The entry's folder. If there is none yet, `make` fills an empty one."""
    cache = cache_folder()
    folder = cache / key
    try:
        if folder.is_dir():
            folder.touch()
            return folder
        _remove_unused(cache)
        with tempfile.TemporaryDirectory(prefix="unfinished-", dir=cache) as scratch:
            made = Path(scratch, key)
            made.mkdir()
            make(made)
            try:
                made.rename(folder)
            except OSError:
                if not folder.is_dir():  # otherwise another run was quicker
                    raise
    except OSError as error:
        raise BuildError(
            f"Cannot build in {cache}: {error.strerror}. Set NPUSIM_CACHE_DIR to another folder."
        ) from None
    return folder


def entry_of_files(texts: Mapping[str, str], inside: Path = Path()) -> Path:
    """A folder with a file for each name. Names may lead out of it, as far as `inside` is deep."""

    def write(folder: Path) -> None:
        (folder / inside).mkdir(parents=True, exist_ok=True)
        for name, text in texts.items():
            path = (folder / inside / name).resolve()
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text(text, "utf-8", "surrogateescape")

    return entry(digest(texts, inside), write) / inside


def _remove_unused(cache: Path) -> None:
    for folder in cache.iterdir():
        with suppress(OSError):  # another run may be removing it too
            if folder.stat().st_mtime < time.time() - _KEPT_SECONDS:
                shutil.rmtree(folder.rename(cache / f"unused-{os.urandom(6).hex()}"))
