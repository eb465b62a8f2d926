"""Casts a file of tensors or a model, one tensor at a time, so that a checkpoint need not fit in memory."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass, field, replace
from typing import Any

from npusim.chips import DEFAULT_CHIP, ChipSpec, load_chip
from npusim.errors import ProgramError, in_tensor
from npusim.files import Entry, refuse_overwriting, write_tensors
from npusim.files.disk import PathLike, new_folder
from npusim.files.models import CONFIG, shard_names, write_index, write_json
from npusim.files.tensors import is_tensor_file_name
from npusim.numerics import DType, TypedArray, parse_type
from npusim.numerics.statistics import Statistics
from npusim.operators import cast
from npusim.operators.launch import plan_cast
from npusim.operators.quantisers.scheme import refuse_scheme
from npusim.runtime import Result
from npusim.studies.models.weights import Model, Reader, Weight, open_model
from npusim.studies.overflow import OtherWay, other_way


@dataclass
class FileCast:
    """Its results keep their statistics, but not their data."""

    to: DType
    is_checkpoint: bool
    entries: list[Entry]
    results: dict[str, Result] = field(default_factory=dict)  # a tensor that was left alone has none
    statistics: Statistics = field(default_factory=Statistics)
    other_way: OtherWay | None = None  # only for a file of one tensor
    dequantised: list[str] = field(default_factory=list)  # the tensors whose stored scales were applied first

    @property
    def left_alone(self) -> list[Entry]:
        return [entry for entry in self.entries if entry.name not in self.results]


def cast_file(
    path: PathLike,
    to: object,
    *,
    output: PathLike | None = None,
    src: object = None,
    chip: ChipSpec = DEFAULT_CHIP,
    mode: str | None = None,
    api: str | None = None,
    saturate: bool | None = None,
    on_tensor: Callable[[Result, float], object] | None = None,
    **tuning: Any,
) -> FileCast:
    """`cast` for each tensor in a file, a folder, an index of shards or a Hugging Face model.

    The output is written whole or not at all. It is a file if its suffix names a format, and otherwise a new folder.
    In a checkpoint, a float target leaves integer and bool tensors alone unless `src` names their type. Weights that
    are stored with scales are dequantised to float32 on the host, and cast from there.
    `on_tensor` gets each result while it still has its data, and the share of the work that is done.
    """
    refuse_scheme(to)
    dst, chip, named = parse_type(to), load_chip(chip), None if src is None else parse_type(src)
    refuse_overwriting([path], [output])
    model = open_model(path, named)
    refuse_overwriting(model.files.shards, [output])
    entries = [weight.entry for weight in model.weights]
    chosen = {entry.name: entry for entry in entries if _is_cast(entry, dst, named, model.is_checkpoint)}
    largest_first = sorted(chosen.values(), key=lambda entry: -entry.size)
    for dtype in dict.fromkeys(entry.dtype for entry in largest_first):  # refuse now, not after most of the work
        example = next(entry for entry in largest_first if entry.dtype is dtype)
        with _naming(example.name, when=dtype is not largest_first[0].dtype):
            plan_cast(chip, dtype, dst, api, mode, saturate)
    outcome = FileCast(dst, model.is_checkpoint, entries)
    outcome.dequantised = [weight.entry.name for weight in model.weights if weight.scales]
    done, total = 0, max(1, sum(entry.size for entry in chosen.values()))

    def converted(name: str, tensor: TypedArray) -> TypedArray:
        nonlocal done
        with _naming(name, when=model.is_checkpoint):
            result = cast(tensor, dst, chip=chip, mode=mode, api=api, saturate=saturate, **tuning)
        assert result.data and result.statistics
        outcome.results[name] = result
        outcome.statistics += result.statistics
        if len(entries) == 1:
            outcome.other_way = other_way(result, api, mode, saturate, **tuning)
        done += chosen[name].size
        if on_tensor:
            on_tensor(result, done / total)
        after, result.data = result.data.after, None
        return after

    def stored(weights: list[Weight]) -> list[Entry]:
        return [replace(entry, dtype=dst) if entry.name in chosen else entry for entry, _, _ in weights]

    with _output_files(model, output, dst, stored) as files:
        for target, weights in files:
            writing = write_tensors(target, stored(weights), model.metadata) if target is not None else nullcontext()
            with Reader(named) as reader, writing as write:
                for weight in weights:
                    name = weight.entry.name
                    if name in chosen and write:
                        write(name, converted(name, reader.read(weight)))
                    elif name in chosen:
                        converted(name, reader.read(weight))
                    elif write:
                        write(name, reader.read(weight))
    return outcome


def _is_cast(entry: Entry, dst: DType, named: DType | None, is_checkpoint: bool) -> bool:
    if entry.foreign or (entry.dtype.is_scale and is_checkpoint):
        return False
    is_spared = is_checkpoint and dst.is_float and entry.dtype.kind in ("int", "uint", "bool")
    return not is_spared or entry.dtype is named


@contextmanager
def _output_files(
    model: Model, output: PathLike | None, dst: DType, stored: Callable[[list[Weight]], list[Entry]]
) -> Iterator[list[tuple[PathLike | None, list[Weight]]]]:
    """Each file to write, with its weights. A model's folder keeps its shards, and gets its other files too."""
    if output is None:
        yield [(None, weights) for weights in model.shards]
    elif model.files.folder is None or is_tensor_file_name(output):
        yield [(output, model.weights)]
    else:
        shards = dict(zip(shard_names("model", len(model.shards)), model.shards, strict=True))
        with new_folder(output) as folder:
            model.files.copy_side_files(folder)
            if config := _config_after_cast(model, dst):
                write_json(folder / CONFIG, config)
            write_index(folder, "model", {name: stored(weights) for name, weights in shards.items()})
            yield [(folder / name, weights) for name, weights in shards.items()]


def _config_after_cast(model: Model, dst: DType) -> dict[str, Any]:
    """It goes on describing a quantisation only if the cast has not undone it."""
    dequantises = any(weight.scales for weight in model.weights)
    config = model.plain_config() if dequantises else model.files.document(CONFIG)
    if dst.is_float and dst.bits >= 16:
        config |= {key: dst.name for key in ("dtype", "torch_dtype") if key in config}
    return config


@contextmanager
def _naming(name: str, when: bool) -> Iterator[None]:
    """A refusal says which tensor caused it."""
    try:
        yield
    except ProgramError as error:
        if not when:
            raise
        raise ProgramError(in_tensor(name, finding) for finding in error.findings) from None
