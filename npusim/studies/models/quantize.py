"""Quantises a whole model for a chip, or compares several schemes on it in one pass."""

import math
from collections.abc import Sequence
from concurrent.futures import Executor
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from npusim.chips import DEFAULT_CHIP, Chip, ChipSpec, load_chip, products
from npusim.errors import Finding, UsageError, refusal, unknown_name
from npusim.files import Entry, refuse_overwriting
from npusim.files.disk import PathLike, check_new_folder
from npusim.files.tensors import is_tensor_file_name
from npusim.machine import Ledger
from npusim.numerics.statistics import Statistics
from npusim.operators.quantisers import Scheme
from npusim.runtime import Result
from npusim.studies.models.formats import FORMATS
from npusim.studies.models.shards import Run
from npusim.studies.models.work import ModelWork, Progress


@dataclass
class QuantisedModel:
    """One scheme on a model. Its results keep their statistics, but not their data."""

    scheme: Scheme
    chip: Chip
    chosen: list[Entry]  # with their output channels first
    left_alone: list[Entry]
    results: dict[str, Result] = field(default_factory=dict)
    findings: list[Finding] = field(default_factory=list)  # about the model as a whole
    reason: str | None = None  # why the chip cannot run it; any results are then another chip's
    transposed: int = 0  # weights that the model holds as [in, out]
    format: str | None = None

    @cached_property
    def statistics(self) -> Statistics:
        return sum((result.statistics or Statistics() for result in self.results.values()), Statistics())

    @property
    def time_us(self) -> float | None:
        return None if self.reason else sum(result.time_us for result in self.results.values())

    @property
    def nbytes(self) -> int | None:
        """Of the quantised tensors, with their scales."""
        if not self.results:
            return None
        each_scale = 1 if self.scheme.kind == "mx" else 4
        if not self.scheme.symmetric:
            each_scale *= 2  # with its offset
        scales = sum(math.prod(self.scheme.blocks(entry.shape)[1]) for entry in self.chosen)
        return sum(self.scheme.dst.nbytes(entry.size) for entry in self.chosen) + scales * each_scale

    def to_row(self) -> dict[str, Any]:
        figures = {"snr_db": self.statistics.snr_db, "bytes": self.nbytes, "time_us": self.time_us}
        return {"scheme": str(self.scheme), **figures, "reason": self.reason}


def quantize_model(
    model: PathLike,
    to: object,
    *,
    scale: str | None = None,
    chip: ChipSpec = DEFAULT_CHIP,
    output: PathLike | None = None,
    format: str = "compressed-tensors",
    include: Sequence[str] = (),
    exclude: Sequence[str] = (),
    src: object = None,
    symmetric: bool = True,
    mode: str | None = None,
    algorithm: int = 0,
    jobs: int = 1,
    executor: Executor | None = None,
    progress: Progress | None = None,
    **tuning: Any,
) -> QuantisedModel:
    """`quantize` for each Linear weight of a tensor file, a folder, an index of shards or a Hugging Face model.

    `include` and `exclude` are glob patterns that change the choice. `output` is a new folder, written whole or not at
    all, in the `format` compressed-tensors, ascend or fp8. Shards run in `jobs` local processes, or on an `executor`
    whose workers see the same files.
    """
    if format not in FORMATS:
        raise unknown_name("format", format, FORMATS)
    scheme = _dynamic(Scheme.of(to, scale, mode, symmetric=symmetric, algorithm=algorithm))
    if output is not None:
        _check_output(model, output)
        FORMATS[format].check_holds(scheme)
    work = ModelWork(model, src, include, exclude, jobs, executor, progress)
    outcome = _empty_outcome(work, scheme, load_chip(chip))
    if reason := work.refusal(scheme, outcome.chip):
        raise refusal("unsupported", reason)
    work.check_shapes(scheme, outcome.chip)
    run = Run(scheme, outcome.chip, tuning)
    if output is None:
        (outcome.results,) = work.run(work.jobs([run]))
        return outcome

    layout = FORMATS[format](scheme, work.chosen, work.left_alone)
    ledger = Ledger(tuning.get("allow") or (), bool(tuning.get("strict")))
    for warning in work.loader_warnings(layout):
        ledger.note(Finding.of("portability", warning))
    ledger.raise_errors()
    outcome.findings, outcome.format = ledger.findings, format
    outcome.results = work.write(run, layout, output)
    return outcome


def compare_schemes(
    model: PathLike,
    schemes: Sequence[object] | str,
    *,
    chip: ChipSpec = DEFAULT_CHIP,
    include: Sequence[str] = (),
    exclude: Sequence[str] = (),
    src: object = None,
    jobs: int = 1,
    executor: Executor | None = None,
    progress: Progress | None = None,
    **tuning: Any,
) -> list[QuantisedModel]:
    """Several schemes, such as `int8/row` or `mxfp4`, in one pass over a model; the highest SNR comes first.

    A scheme that the chip lacks has a `reason` and no time, and its errors follow another chip's arithmetic.
    """
    names = [name for name in schemes.split(",") if name.strip()] if isinstance(schemes, str) else schemes
    parsed, chip = dict.fromkeys(_dynamic(Scheme.of(name)) for name in names), load_chip(chip)
    if not parsed:
        raise UsageError("Name the schemes to compare, such as int8/row,mxfp4.")
    work = ModelWork(model, src, include, exclude, jobs, executor, progress)
    outcomes = [_empty_outcome(work, scheme, chip) for scheme in parsed]
    runnable, runs = [], []
    for outcome in outcomes:
        scheme = outcome.scheme
        outcome.reason = work.refusal(scheme, chip)
        runner = next((each for each in _candidates(chip, scheme) if not work.refusal(scheme, each)), None)
        if runner is None:
            continue
        try:
            work.check_shapes(scheme, runner)
        except UsageError as error:
            outcome.reason = str(error)
            continue
        runnable.append(outcome)
        runs.append(Run(scheme, runner, tuning if runner is chip else {}))
    if runs:
        for outcome, results in zip(runnable, work.run(work.jobs(runs)), strict=True):
            outcome.results = results
    return sorted(outcomes, key=lambda each: (not each.results, each.statistics.noise_norm))


def _empty_outcome(work: ModelWork, scheme: Scheme, chip: Chip) -> QuantisedModel:
    return QuantisedModel(scheme, chip, work.chosen, work.left_alone, transposed=len(work.flipped))


def _candidates(chip: Chip, scheme: Scheme) -> list[Chip]:
    """The chip, the products, and last the ablest product as if its operator took this type and block too."""
    shipped = sorted(map(load_chip, products()), key=lambda each: -len(each.quantisers))
    widened = {"targets": scheme.dst.name}
    if scheme.kind == "block":
        widened |= {"block_rows": str(scheme.size[0]), "block_columns": str(scheme.size[1])}
    dst = scheme.dst
    suits_the_scale = dst.is_float or (dst.kind == "int" and scheme.kind != "mx")
    if dst.bits > 8 or dst.is_scale or not suits_the_scale:
        return [chip, *shipped]
    return [chip, *shipped, load_chip(shipped[0], {"quantisers": {scheme.operator: widened}})]


def _dynamic(scheme: Scheme) -> Scheme:
    if scheme.kind == "static":
        raise UsageError("A static scale needs values, which npusim.quantize takes. Scale a model by row or by group.")
    return scheme


def _check_output(model: PathLike, output: PathLike) -> None:
    refuse_overwriting([model], [output])
    if is_tensor_file_name(output):
        raise UsageError(f"The output is a folder, which holds the weights and their description. Rename {output}.")
    check_new_folder(output)
