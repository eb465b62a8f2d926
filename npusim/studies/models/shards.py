"""Quantises one shard of a model, a tensor at a time. A job holds no open file, so it can run in another process."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from npusim.chips import Chip
from npusim.errors import Finding, NpusimError, ProgramError, in_tensor
from npusim.files import Entry, write_tensors
from npusim.machine import Ledger
from npusim.numerics import DType, TypedArray, convert, convert_codes
from npusim.numerics.formats import float32, float64
from npusim.operators import quantize
from npusim.operators.quantisers import Scheme
from npusim.runtime import Result
from npusim.studies.models.formats import Format
from npusim.studies.models.packing import transposed
from npusim.studies.models.weights import Reader, Weight

LOST_VALUES = "non-finite-cast"  # the kind of finding
Results = list[dict[str, Result]]  # for each run, by the tensor's name


class Run(NamedTuple):
    """A scheme, the chip whose arithmetic it follows, and the operator's options."""

    scheme: Scheme
    chip: Chip
    tuning: Mapping[str, Any]


@dataclass(frozen=True)
class ShardJob:
    weights: Sequence[Weight]
    src: DType | None
    chosen: Mapping[str, Entry]  # as they are quantised, with the output channels first
    flipped: set[str]  # those that the model holds the other way round
    runs: Sequence[Run]
    format: Format | None = None  # with a path, for the only run
    path: Path | None = None
    metadata: Mapping[str, str] = field(default_factory=dict)

    def stored_entries(self) -> list[Entry]:
        assert self.format
        entries = []
        for weight in self.weights:
            if chosen := self.chosen.get(weight.entry.name):
                step = -1 if self._flips_back(chosen) else 1
                entries += [replace(each, shape=each.shape[::step]) for each in self.format.entries(chosen)]
            else:
                entries.append(replace(weight.entry, dtype=self.format.kept_type(weight.entry)))
        return entries

    def with_absolute_paths(self) -> "ShardJob":
        """For a worker, whose working folder may be another."""
        weights = [
            weight._replace(paths={name: path.absolute() for name, path in weight.paths.items()})
            for weight in self.weights
        ]
        return replace(self, weights=weights)

    def run(self, on_tensor: Callable[[int], object] = lambda elements: None) -> Results:
        results: Results = [{} for _ in self.runs]
        with Reader(self.src) as reader, ExitStack() as stack:
            entries = self.stored_entries() if self.path else []
            write = stack.enter_context(write_tensors(self.path, entries, self.metadata)) if self.path else None
            due = iter(entries)  # in the order in which their tensors come
            for weight in self.weights:
                if chosen := self.chosen.get(weight.entry.name):
                    tensors = self._quantised(chosen, reader.read(weight), results)
                    on_tensor(chosen.size)
                else:
                    tensors = [reader.read(weight)] if write else []
                while write and tensors:  # emptied, so that no tensor outlives its turn
                    entry = next(due)
                    write(entry.name, _as_type(tensors.pop(0), entry.dtype))
        return results

    def _quantised(self, entry: Entry, tensor: TypedArray, results: Results) -> list[TypedArray]:
        """Adds each run's result, without its data, and returns what is to be stored."""
        if entry.name in self.flipped:
            tensor = transposed(tensor)
        tensor, stored = _as_type(tensor, entry.dtype), []
        tensor.freeze()
        for (scheme, chip, tuning), own in zip(self.runs, results, strict=True):
            result = own[entry.name] = quantize(tensor, scheme, chip=chip, **tuning)
            assert result.scaled
            _note_lost_values(entry.name, result, tuning)
            stored = self.format.tensors(entry, result.scaled) if self.format else []
            result.data = result.scaled = None
        return list(map(transposed, stored)) if stored and self._flips_back(entry) else stored

    def _flips_back(self, entry: Entry) -> bool:
        """Codes that are not packed keep the model's own orientation, and their scales follow them."""
        assert self.format
        return entry.name in self.flipped and self.format.entries(entry)[0].shape == entry.shape


def _note_lost_values(name: str, result: Result, tuning: Mapping[str, Any]) -> None:
    """One infinity or NaN spoils all that share its scale, and the SNR counts finite values alone."""
    assert result.scaled and result.statistics
    scales = convert(result.scaled.scale, float32)
    if np.isfinite(scales).all() and not result.statistics.became_nan:
        return
    ledger = Ledger(tuning.get("allow") or (), bool(tuning.get("strict")))
    finding = Finding.of(
        LOST_VALUES,
        "Some scales or offsets are infinite or NaN, so the elements that share them are lost, and no SNR counts them.",
        advice="Look for infinities and NaN in the tensor or, with offsets, for constant rows.",
    )
    if ledger.note(finding):
        raise ProgramError(in_tensor(name, each) for each in ledger.findings)
    result.findings = [*result.findings, *ledger.findings]


def quantiser_type(dtype: DType) -> DType:
    """No quantiser reads float64, so the host rounds it first."""
    return float32 if dtype is float64 else dtype


def _as_type(tensor: TypedArray, dtype: DType) -> TypedArray:
    if tensor.dtype is dtype:
        return tensor
    return TypedArray.from_codes(convert_codes(tensor.flat_codes(), tensor.dtype, dtype), dtype, tensor.shape)


def run_jobs(jobs: Sequence[ShardJob]) -> list[Results | NpusimError]:
    """For an executor, to which an exception means that a worker broke down."""
    outcomes: list[Results | NpusimError] = []
    for job in jobs:
        try:
            outcomes.append(job.run())
        except NpusimError as error:
            outcomes.append(error)
    return outcomes
