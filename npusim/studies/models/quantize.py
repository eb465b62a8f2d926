"""Quantises a whole model for a chip, or compares several schemes on it in one pass."""

import json
import math
from collections.abc import Callable, Sequence
from concurrent.futures import Executor
from contextlib import closing
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

from npusim.chips import DEFAULT_CHIP, Chip, ChipSpec, load_chip, products
from npusim.errors import Finding, NpusimError, UsageError, refusal, unknown_name
from npusim.files import Entry, refuse_overwriting
from npusim.files.disk import PathLike, check_new_folder, new_folder
from npusim.files.models import CONFIG, shard_names, write_index, write_json
from npusim.files.tensors import is_tensor_file_name
from npusim.machine import Ledger
from npusim.numerics import parse_type
from npusim.numerics.statistics import Statistics
from npusim.operators.quantisers import Scheme
from npusim.operators.quantisers.plan import plan_scaled
from npusim.operators.quantisers.support import scheme_refusal
from npusim.runtime import Result
from npusim.studies.executors import run_locally, run_on
from npusim.studies.models.formats import FORMATS, Format
from npusim.studies.models.layers import chosen_tensors, transposed_names
from npusim.studies.models.shards import Results, Run, ShardJob, quantiser_type, run_jobs
from npusim.studies.models.weights import TRANSPOSED_KEY, Model, open_model

Progress = Callable[[float], object]  # gets the share of the work that is done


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
        each_scale = 1 if self.scheme.kind == "mx" else 4 if self.scheme.symmetric else 8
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
    work = _Work(model, src, include, exclude, jobs, executor, progress)
    outcome = work.outcome(scheme, load_chip(chip))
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
    work = _Work(model, src, include, exclude, jobs, executor, progress)
    outcomes = [work.outcome(scheme, chip) for scheme in parsed]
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


class _Work:
    """A model with its chosen tensors, and where its shards are to run."""

    def __init__(
        self,
        name: PathLike,
        src: object,
        include: Sequence[str],
        exclude: Sequence[str],
        processes: int,
        executor: Executor | None,
        progress: Progress | None,
    ) -> None:
        self.model: Model = open_model(name, None if src is None else parse_type(src))
        self.processes, self.executor, self.progress = processes, executor, progress
        entries = [weight.entry for weight in self.model.weights]
        patterns = ([each] if isinstance(each, str) else each for each in (include, exclude))
        chosen = chosen_tensors(entries, *patterns)
        if not chosen:
            raise UsageError(f"{name} has no Linear weight in a float type to quantise. Choose tensors with --include.")
        names = {entry.name for entry in chosen}
        self.flipped = transposed_names(entries) & names
        self.left_alone = [entry for entry in entries if entry.name not in names]
        self.chosen = [
            Entry(each.name, quantiser_type(each.dtype), each.shape[::-1] if each.name in self.flipped else each.shape)
            for each in chosen
        ]

    def outcome(self, scheme: Scheme, chip: Chip) -> QuantisedModel:
        return QuantisedModel(scheme, chip, self.chosen, self.left_alone, transposed=len(self.flipped))

    def refusal(self, scheme: Scheme, chip: Chip) -> str | None:
        """Why the chip cannot run the scheme on all the chosen tensors' types, or None."""
        for dtype in dict.fromkeys(entry.dtype for entry in self.chosen):
            if reason := scheme_refusal(chip, scheme, dtype):
                return reason
        return None

    def check_shapes(self, scheme: Scheme, chip: Chip) -> None:
        """Refuses now, and not after most of the work."""
        first_of_each_kind = {(entry.dtype, entry.shape): entry for entry in reversed(self.chosen)}
        for entry in first_of_each_kind.values():
            try:
                plan_scaled(chip, scheme, entry.dtype, entry.shape)
            except UsageError as error:
                raise UsageError(f"In {entry.name!r}: {error} Or leave it out with --exclude.") from None

    def loader_warnings(self, layout: Format) -> list[str]:
        warnings = list(layout.warnings())
        scheme = layout.scheme
        is_square = scheme.kind == "block" and scheme.size[0] == scheme.size[1]
        if self.flipped and (scheme.dst.bits < 8 or not (is_square or scheme.kind in ("row", "tensor"))):
            warnings.append(
                f"{len(self.flipped):,} weights belong to Conv1D layers, which transformers loads only in 8 bits, by "
                "row, tensor or square block. `npusim cast` turns the folder into plain weights."
            )
        elif self.flipped:
            warnings.append(
                f"{len(self.flipped):,} weights belong to Conv1D layers, which transformers runs only if it loads them "
                "with dequantize=True."
            )
        if self.model.files.folder is None and (self.model.files.shards[0].parent / CONFIG).is_file():
            warnings.append(
                f"The input is one file, so the folder lacks the model's {CONFIG} and tokenizer, which loaders need. "
                "Name the model's folder instead."
            )
        return warnings

    def jobs(self, runs: list[Run], layout: Format | None = None) -> list[ShardJob]:
        by_name, jobs = {entry.name: entry for entry in self.chosen}, []
        for weights in self.model.shards:
            own = {weight.entry.name: by_name[weight.entry.name] for weight in weights if weight.entry.name in by_name}
            jobs.append(ShardJob(weights, self.model.src, own, self.flipped & own.keys(), runs, layout))
        return jobs

    def write(self, run: Run, layout: Format, output: PathLike) -> dict[str, Result]:
        metadata = {"format": "pt"}
        if self.flipped:
            metadata[TRANSPOSED_KEY] = json.dumps({"version": 1, "names": sorted(self.flipped)})
        jobs = dict(zip(shard_names(layout.stem, len(self.model.shards)), self.jobs([run], layout), strict=True))
        stored = {name: job.stored_entries() for name, job in jobs.items()}
        with new_folder(output) as folder:
            self.model.files.copy_side_files(folder)
            for name, document in layout.documents(self.model.plain_config()).items():
                write_json(folder / name, document)
            write_index(folder, layout.stem, stored)
            (results,) = self.run([replace(job, path=folder / name, metadata=metadata) for name, job in jobs.items()])
        return results

    def run(self, jobs: list[ShardJob]) -> Results:
        done, total = 0, sum(entry.size for entry in self.chosen)

        def advance(elements: int) -> None:
            nonlocal done
            done += elements
            if self.progress:
                self.progress(done / total)

        if self.executor is None and min(self.processes, len(jobs)) <= 1:
            shards = [job.run(advance) for job in jobs]
        else:
            shards = self._run_elsewhere(jobs, advance)
        merged: Results = [{} for _ in jobs[0].runs]
        for shard in shards:
            for results, own in zip(merged, shard, strict=True):
                results |= own
        return [{entry.name: results[entry.name] for entry in self.chosen} for results in merged]

    def _run_elsewhere(self, jobs: list[ShardJob], advance: Callable[[int], None]) -> list[Results]:
        jobs, shards = [job.with_absolute_paths() for job in jobs], []
        finished = (
            run_on(self.executor, run_jobs, jobs) if self.executor else run_locally(run_jobs, jobs, self.processes)
        )
        with closing(finished):
            for index, outcome in finished:
                if isinstance(outcome, NpusimError):
                    raise outcome
                shards.append(outcome)
                advance(sum(entry.size for entry in jobs[index].chosen.values()))
        return shards
