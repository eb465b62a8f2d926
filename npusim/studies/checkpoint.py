"""Casts a file of tensors, one tensor at a time, so that a checkpoint need not fit in memory."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass, field, replace
from typing import Any

from npusim.chips import DEFAULT_CHIP, ChipSpec, load_chip
from npusim.errors import Finding, ProgramError
from npusim.files import Entry, open_tensors, refuse_overwriting, write_tensors
from npusim.files.disk import PathLike
from npusim.numerics import DType, parse_type
from npusim.numerics.statistics import Statistics
from npusim.operators import cast
from npusim.operators.launch import plan_cast
from npusim.runtime import Result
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
        largest_first = sorted(chosen.values(), key=lambda entry: -entry.size)
        for dtype in dict.fromkeys(entry.dtype for entry in largest_first):  # refuse now, not after most of the work
            example = next(entry for entry in largest_first if entry.dtype is dtype)
            with _naming(example.name, when=dtype is not largest_first[0].dtype):
                plan_cast(chip, dtype, dst, api, mode, saturate)
        written = [replace(entry, dtype=dst) if entry.name in chosen else entry for entry in file.entries]
        outcome = FileCast(dst, file.is_checkpoint, file.entries)
        done, total = 0, max(1, sum(entry.size for entry in chosen.values()))
        with nullcontext() if output is None else write_tensors(output, written, file.metadata) as write:
            for entry in file.entries:
                if entry.name in chosen:
                    tensor = file.read(entry.name)
                    tensor.freeze()
                    with _naming(entry.name, when=file.is_checkpoint):
                        result = cast(tensor, dst, chip=chip, mode=mode, api=api, saturate=saturate, **tuning)
                    assert result.data and result.statistics
                    outcome.results[entry.name] = result
                    outcome.statistics += result.statistics
                    if len(file.entries) == 1:
                        outcome.other_way = other_way(result, api, mode, saturate, **tuning)
                    done += entry.size
                    if on_tensor:
                        on_tensor(result, done / total)
                    if write:
                        write(entry.name, result.data.after)
                    del tensor  # before the next one is read
                    result.data = None
                elif write:
                    write(entry.name, file.read(entry.name))
    return outcome


def in_tensor(name: str, finding: Finding) -> Finding:
    return replace(finding, message=f"In {name!r}: {finding.message}")


@contextmanager
def _naming(name: str, when: bool) -> Iterator[None]:
    """A refusal says which tensor caused it."""
    try:
        yield
    except ProgramError as error:
        if not when:
            raise
        raise ProgramError(in_tensor(name, finding) for finding in error.findings) from None
