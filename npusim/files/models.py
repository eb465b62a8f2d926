"""Finds a model's files: a tensor file, a folder, the index of its shards, or a name on Hugging Face."""

import json
import os
import re
import shutil
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from pathlib import Path, PureWindowsPath
from typing import Any

from npusim.errors import FileError, UsageError
from npusim.files.disk import PathLike, read_text, reading, write_text
from npusim.files.entries import Entry
from npusim.files.tensors import is_tensor_file_name

CONFIG, ASCEND_DESCRIPTION = "config.json", "quant_model_description.json"
_INDEX_SUFFIX = ".safetensors.index.json"
_SIDE_FILES = ("*.json", "*.txt", "*.model", "*.tiktoken", "*.jinja", "*.py", "LICENSE*")
_OWN_FILES = (f"*{_INDEX_SUFFIX}", "*config.json", ASCEND_DESCRIPTION, "tokenizer*", "vocab*")
_HUB_NAME = re.compile(r"\w[\w.-]*/\w[\w.-]*")
_NUMBERED_SHARD = re.compile(r"(.*)-\d{5}-of-(\d{5})\.safetensors")


@dataclass(frozen=True)
class ModelFiles:
    shards: list[Path]
    folder: Path | None = None  # None for a tensor file that was named by itself
    listed: Mapping[str, Path] = field(default_factory=dict)  # the shard of each tensor, as an index gives it

    def document(self, name: str) -> dict[str, Any]:
        """A JSON file beside the weights; empty if there is none."""
        path = (self.folder or self.shards[0].parent) / name
        return _json_object(path) if path.is_file() else {}

    def copy_side_files(self, target: Path) -> None:
        """The tokenizer's files and the like, but none that describe the weights."""
        if self.folder is None:
            return
        for path in {path for pattern in _SIDE_FILES for path in self.folder.glob(pattern) if path.is_file()}:
            if path.name not in (CONFIG, ASCEND_DESCRIPTION) and not path.name.endswith(".index.json"):
                shutil.copyfile(path, target / path.name)


def model_inputs(name: str) -> list[str]:
    """The name, and the files of its folder that make up the model. No output may replace one."""
    if not os.path.exists(name):
        return [name]
    files = find_model(name)
    described = [path for pattern in _OWN_FILES for path in files.folder.glob(pattern)] if files.folder else []
    return [*map(str, files.shards + described), name]


def find_model(name: PathLike) -> ModelFiles:
    path = Path(name)
    is_index = path.name.lower().endswith(".json")
    if not os.path.exists(path) and not is_index and not is_tensor_file_name(path):
        if not _HUB_NAME.fullmatch(os.fspath(name)) or os.path.exists(path.parts[0]):
            raise FileError(f"{name} does not exist. Name a file, a folder, or a Hugging Face model as OWNER/NAME.")
        path = _download(os.fspath(name))
    if os.path.isdir(path):
        with reading(path):
            return _in_folder(path)
    return _indexed(path) if is_index else ModelFiles([path])


def _download(name: str) -> Path:
    try:
        from huggingface_hub import snapshot_download
    except ImportError:
        raise UsageError(
            f"{name} is no file or folder. To fetch it from Hugging Face, install the hub extra in the npusim folder: "
            'pip install ".[hub]"'
        ) from None
    wanted, unwanted = ["*.safetensors", *_SIDE_FILES], ["*/*", "consolidated*"]
    try:
        return Path(snapshot_download(name, allow_patterns=wanted, ignore_patterns=unwanted))
    except Exception as error:  # the client's errors have no common base
        cause = str(error).strip().partition("\n")[0]
        raise FileError(
            f"{name} is no file or folder, and Hugging Face did not give it: {cause} "
            "Check the name and the connection; a gated model needs `hf auth login`."
        ) from None


def _in_folder(folder: Path) -> ModelFiles:
    if (folder / "model.safetensors").exists():
        return ModelFiles([folder / "model.safetensors"], folder)
    indices = sorted(folder.glob(f"*{_INDEX_SUFFIX}"), key=lambda path: (not path.name.startswith("model."), path))
    if indices:
        return _indexed(indices[0])
    shards = sorted(folder.glob("[!.]*.safetensors"))
    if not shards:
        raise FileError(
            f"{folder} holds no .safetensors file. Name the model's own folder, or save it in that format, as "
            "save_pretrained does; npusim opens no pickles."
        )
    for shard in shards:
        if numbered := _NUMBERED_SHARD.fullmatch(shard.name):
            _check_present([folder / name for name in shard_names(numbered[1], int(numbered[2]), True)], str(folder))
    return ModelFiles(shards, folder)


def _indexed(index: Path) -> ModelFiles:
    listed = weight_map(index)
    shards = sorted(set(listed.values()))
    _check_present(shards, str(index))
    return ModelFiles(shards, index.parent, listed)


def weight_map(index: Path) -> dict[str, Path]:
    names = _json_object(index).get("weight_map")
    if not (names and isinstance(names, dict) and all(isinstance(name, str) for name in names.values())):
        raise FileError(f"{index} is no index of shards: it needs a weight_map of file names. Name the model's folder.")
    for name in set(names.values()):
        parsed = PureWindowsPath(name)  # which knows the separators and roots of every system
        if parsed.anchor or ".." in parsed.parts or "\0" in name:
            raise FileError(f"{index} names {name!r}, a file outside its folder. Correct it, or download it again.")
    return {tensor: index.parent / name for tensor, name in names.items()}


def siblings_listed(shard: Path) -> dict[str, Path]:
    """The whole model's tensors, if this file is one of the shards of an index beside it."""
    for index in shard.parent.glob(f"*{_INDEX_SUFFIX}") if _NUMBERED_SHARD.fullmatch(shard.name) else ():
        if shard in (listed := weight_map(index)).values():
            return listed
    return {}


def _check_present(shards: list[Path], model: str) -> None:
    if missing := [shard for shard in shards if not os.path.exists(shard)]:
        others = f", and so are {len(missing) - 1} more" if len(missing) > 1 else ""
        raise FileError(f"The shard {missing[0].name} of {model} is missing{others}. Finish the download or the copy.")


def _json_object(path: Path) -> dict[str, Any]:
    try:
        document = json.loads(read_text(path))
    except (ValueError, RecursionError) as error:
        raise FileError(f"{path} is not valid JSON: {error}. Correct it, or download it again.") from None
    if not isinstance(document, dict):
        raise FileError(f"{path} is not a JSON object. Correct it, or download it again.")
    return document


def write_json(path: Path, document: Mapping[str, Any]) -> None:
    write_text(path, json.dumps(document, indent=2) + "\n")


def shard_names(stem: str, count: int, numbered: bool = False) -> list[str]:
    if count == 1 and not numbered:
        return [f"{stem}.safetensors"]
    return [f"{stem}-{number:05}-of-{count:05}.safetensors" for number in range(1, count + 1)]


def write_index(folder: Path, stem: str, shards: Mapping[str, Iterable[Entry]]) -> None:
    """A single file needs none."""
    if len(shards) > 1:
        places = [(entry, name) for name, entries in shards.items() for entry in entries]
        total = sum(entry.nbytes for entry, _ in places)
        document = {"metadata": {"total_size": total}, "weight_map": {entry.name: name for entry, name in places}}
        write_json(folder / f"{stem}{_INDEX_SUFFIX}", document)
