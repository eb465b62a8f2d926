"""Casts a file of tensors, one tensor at a time, so that a checkpoint need not fit in memory."""

from collections.abc import Callable
from contextlib import nullcontext
from dataclasses import dataclass, field, replace
from typing import Any

from npusim.chips import DEFAULT_CHIP, ChipSpec, load_chip
from npusim.files import Entry, open_tensors, refuse_overwriting, write_tensors
from npusim.files.disk import PathLike
from npusim.frontends.operator import cast
from npusim.frontends.operator.launch import plan_cast
from npusim.numerics import DType, parse_type
from npusim.numerics.statistics import Statistics
from npusim.runtime import Result


@dataclass
class FileCast:
    """Its results keep their statistics, but not their data."""

    to: DType
    is_checkpoint: bool
    entries: list[Entry]
    results: dict[str, Result] = field(default_factory=dict)  # a tensor that was left alone has none
    statistics: Statistics = field(default_factory=Statistics)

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
    """`cast` for each tensor in a file. The output is written whole or not at all.

    In a checkpoint, a float target leaves integer and bool tensors alone unless `src` names their type.
    `on_tensor` gets each result while it still has its data, and the share of the work that is done.
    """
    dst, chip, named = parse_type(to), load_chip(chip), None if src is None else parse_type(src)
    refuse_overwriting([path], [output])
    with open_tensors(path, named) as file:
        spared = ("int", "uint", "bool") if file.is_checkpoint and dst.is_float else ()
        chosen = {entry.name: entry for entry in file.entries if entry.dtype.kind not in spared or entry.dtype is named}
        for dtype in dict.fromkeys(entry.dtype for entry in chosen.values()):
            plan_cast(chip, dtype, dst, api, mode, saturate)  # refuse now, not after most of the work
        written = [replace(entry, dtype=dst) if entry.name in chosen else entry for entry in file.entries]
        outcome = FileCast(dst, file.is_checkpoint, file.entries)
        done, total = 0, max(1, sum(entry.size for entry in chosen.values()))
        with write_tensors(output, written, file.metadata) if output else nullcontext() as write:
            for entry in file.entries:
                tensor = file.read(entry.name)
                if entry.name in chosen:
                    result = cast(tensor, dst, chip=chip, mode=mode, api=api, saturate=saturate, **tuning)
                    assert result.data
                    outcome.statistics += result.statistics or Statistics()
                    done += entry.size
                    if on_tensor:
                        on_tensor(result, done / total)
                    tensor, result.data, outcome.results[entry.name] = result.data.after, None, result
                if write:
                    write(entry.name, tensor)
    return outcome
