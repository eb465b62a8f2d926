"""Divides a model into a job for each shard, runs the jobs here or elsewhere, and writes the folder."""

import json
from collections.abc import Callable, Sequence
from concurrent.futures import Executor
from contextlib import closing
from dataclasses import replace

from npusim.chips import Chip
from npusim.errors import NpusimError, UsageError
from npusim.files import Entry
from npusim.files.disk import PathLike, new_folder
from npusim.files.models import CONFIG, shard_names, write_index, write_json
from npusim.numerics import parse_type
from npusim.operators.quantisers import Scheme
from npusim.operators.quantisers.plan import plan_scaled
from npusim.operators.quantisers.support import scheme_refusal
from npusim.runtime import Result
from npusim.studies.executors import run_locally, run_on
from npusim.studies.models.formats import Format
from npusim.studies.models.layers import chosen_tensors, transposed_names
from npusim.studies.models.shards import Results, Run, ShardJob, quantiser_type, run_jobs
from npusim.studies.models.weights import TRANSPOSED_KEY, Model, open_model

Progress = Callable[[float], object]  # gets the share of the work that is done


class ModelWork:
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
