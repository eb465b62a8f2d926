"""A model's weights, read one at a time. One that is stored with scales is read dequantised, as float32."""

import json
from collections.abc import Iterator
from contextlib import ExitStack
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, NamedTuple

from npusim.errors import FileError
from npusim.files import Entry, TensorFile, open_tensors
from npusim.files.disk import PathLike
from npusim.files.models import ASCEND_DESCRIPTION, CONFIG, ModelFiles, find_model, siblings_listed
from npusim.numerics import DType, TypedArray
from npusim.numerics.formats import float32
from npusim.studies.models.stored_scales import StoredScales, find_stored_scales, scale_names

TRANSPOSED_KEY = "npusim.transposed"  # metadata: the quantised weights that the model holds as [in, out]


class Weight(NamedTuple):
    entry: Entry  # as it is read
    paths: dict[str, Path]  # the file of each stored tensor that it takes
    scales: StoredScales | None = None


@dataclass(frozen=True)
class Model:
    files: ModelFiles
    src: DType | None  # the type of raw codes
    is_checkpoint: bool
    shards: list[list[Weight]]  # a weight goes with the file that holds its codes
    metadata: dict[str, str] = field(default_factory=dict)

    @property
    def weights(self) -> list[Weight]:
        return [weight for shard in self.shards for weight in shard]

    def plain_config(self) -> dict[str, Any]:
        """The folder's configuration, without what describes scales that are applied on reading."""
        config = self.files.document(CONFIG) if self.files.folder else {}
        return {key: value for key, value in config.items() if key != "quantization_config"}


class Reader(ExitStack):
    """Keeps the files that it has opened until its block ends."""

    def __init__(self, src: DType | None = None) -> None:
        super().__init__()
        self._src = src
        self._files: dict[Path, TensorFile] = {}

    def file(self, path: Path) -> TensorFile:
        if path not in self._files:
            self._files[path] = self.enter_context(open_tensors(path, self._src))
        return self._files[path]

    def read(self, weight: Weight) -> TypedArray:
        stored = {name: self.file(path).read(name) for name, path in weight.paths.items()}
        tensor = weight.scales.dequantised(stored) if weight.scales else stored[weight.entry.name]
        tensor.freeze()
        return tensor


def open_model(name: PathLike, src: DType | None = None) -> Model:
    """Reads the headers, and refuses now what could not be read later."""
    files = find_model(name)
    entries: dict[str, Entry] = {}
    paths: dict[str, Path] = {}
    metadata: dict[str, str] = {}
    for path in files.shards:
        with open_tensors(path, src) as file:
            metadata |= file.metadata
            is_checkpoint = file.is_checkpoint
            for entry in file.entries:
                if files.listed.get(entry.name, path) != path:
                    continue  # the index prefers another shard's copy
                if entry.name in paths:
                    raise FileError(f"{paths[entry.name]} and {path} both hold {entry.name!r}. Name one of them.")
                entries[entry.name], paths[entry.name] = entry, path
    if absent := files.listed.keys() - entries.keys():
        tensor = min(absent)
        raise FileError(f"The index lists {tensor!r} in {files.listed[tensor]}, which lacks it. Download both again.")
    if files.folder is None:
        _refuse_parted_scales(files.shards[0], entries)

    def read(tensor: str) -> TypedArray:
        with open_tensors(paths[tensor], src) as file:
            return file.read(tensor)

    def descriptions() -> list[object]:
        return [files.document(CONFIG).get("quantization_config"), files.document(ASCEND_DESCRIPTION)]

    scaled = find_stored_scales(entries, read, descriptions, _transposed_names(name, metadata))
    shards: dict[Path, list[Weight]] = {path: [] for path in files.shards}
    for path, weight in _weights(entries, paths, scaled):
        shards[path].append(weight)
    return Model(files, src, is_checkpoint, [shard for shard in shards.values() if shard] or [[]], metadata)


def _weights(
    entries: dict[str, Entry], paths: dict[str, Path], scaled: dict[str, StoredScales]
) -> Iterator[tuple[Path, Weight]]:
    companions = {part for scales in scaled.values() for part in scales.parts}
    for name, entry in entries.items():
        if scales := scaled.get(name):
            dequantised = replace(entry, name=scales.name, dtype=float32, shape=scales.original_shape)
            yield paths[name], Weight(dequantised, {part: paths[part] for part in scales.parts}, scales)
        elif name not in companions:
            yield paths[name], Weight(entry, {name: paths[name]})


def _transposed_names(model: PathLike, metadata: dict[str, str]) -> set[str]:
    """Takes the list out of the metadata, since it does not hold for what is written from here."""
    try:
        document = json.loads(metadata.pop(TRANSPOSED_KEY, '{"version": 1, "names": []}'))
        if document["version"] == 1:
            return set(document["names"])
    except (ValueError, TypeError, KeyError):
        pass
    raise FileError(f"The metadata {TRANSPOSED_KEY!r} of {model} is damaged, or from a later npusim. Upgrade npusim.")


def _refuse_parted_scales(shard: Path, entries: dict[str, Entry]) -> None:
    elsewhere = siblings_listed(shard).keys() - entries.keys()
    for name in entries:
        if scales := elsewhere.intersection(scale_names(name)):
            raise FileError(
                f"{shard} holds {name!r}, but its scales, {min(scales)!r}, are in another shard. Name the folder."
            )
